//! A bounded memory of what a thread has worked out lately, such as plans.
//!
//! A key is every word that its description hashes, so a match is exact.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::thread::LocalKey;

use crate::Result;

/// The entries that a key may be in. More keep a long cycle of keys from evicting itself, and take longer to search.
const WAYS: usize = 4;

/// Records what is hashed.
#[derive(Default)]
pub struct Key {
    words: Vec<u64>,
    digest: u64,
}

impl Key {
    /// The words that `value` hashes.
    pub fn words_of(value: impl Hash) -> Vec<u64> {
        let mut key = Key::default();
        value.hash(&mut key);
        key.words
    }
}

impl Hasher for Key {
    fn finish(&self) -> u64 {
        self.digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
    }

    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.write_u64(u64::from_ne_bytes(word)));
        self.write_u64(rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)));
    }

    #[inline]
    fn write_u8(&mut self, word: u8) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.words.push(word);
        self.digest = self.digest.rotate_left(7).wrapping_add(word);
    }
}

/// A key's words, and its value.
type Entry<T> = Option<(Vec<u64>, T)>;

/// Up to `CAPACITY` values, which is a multiple of four. It lives in a `thread_local!`.
pub struct Recent<T, const CAPACITY: usize>(RefCell<Table<T>>);

struct Table<T> {
    key: Key,
    entries: Vec<Entry<T>>,
    misses: usize,
}

impl<T: Clone, const CAPACITY: usize> Default for Recent<T, CAPACITY> {
    fn default() -> Self {
        Recent(RefCell::new(Table { key: Key::default(), entries: vec![None; CAPACITY], misses: 0 }))
    }
}

impl<T: Clone, const CAPACITY: usize> Recent<T, CAPACITY> {
    /// The value for the key that `describe` hashes. If it is not there, it comes from `make`, which must not use
    /// `recent`.
    #[inline]
    pub fn find_or_make(
        recent: &'static LocalKey<Self>,
        describe: impl FnOnce(&mut Key),
        make: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let find = |recent: &Self| {
            let Table { key, entries, misses } = &mut *recent.0.borrow_mut();
            key.words.clear();
            key.digest = 0;
            describe(key);
            let set = &mut entries[key.finish() as usize % (CAPACITY / WAYS) * WAYS..][..WAYS];
            if let Some((_, value)) = set.iter().flatten().find(|(words, _)| *words == key.words) {
                return Ok(value.clone());
            }
            *misses += 1;
            let way = set.iter().position(Option::is_none).unwrap_or(*misses % WAYS);
            make().inspect(|value| set[way] = Some((key.words.clone(), value.clone())))
        };
        // A thread that is exiting may have dropped its table already.
        recent.try_with(find).unwrap_or_else(|_| make())
    }
}
