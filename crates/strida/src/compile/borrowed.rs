//! Notices a traced function writing another library's memory behind the trace's back, as by refilling a NumPy array that
//! it has used. A run would read only the last values.

use strida_core::Storage;

/// The writable foreign memory that a trace has read, each with a checksum of what it held then.
#[derive(Default)]
pub(super) struct Borrowed(Vec<(Storage, u64)>);

impl Borrowed {
    /// Notes the first read of `storage`.
    pub(super) fn note(&mut self, storage: &Storage) {
        if storage.is_shared_mutably() {
            self.0.push((storage.clone(), checksum(storage)));
        }
    }

    pub(super) fn has_changed(&self) -> bool {
        self.0.iter().any(|(storage, before)| checksum(storage) != *before)
    }
}

fn checksum(storage: &Storage) -> u64 {
    let (words, rest) = storage.as_bytes().unwrap_or_default().as_chunks();
    let words = words.iter().map(|&word| u64::from_ne_bytes(word)).chain(rest.iter().map(|&byte| byte.into()));
    words.fold(0, |sum, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}
