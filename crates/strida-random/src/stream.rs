//! A key's stream, a batch at a time.

use std::mem::MaybeUninit;
use std::slice;

use strida_simd::{CACHE_LINE, prefetch};

use crate::threefry::count_up;

/// Bytes of the stream in a batch: more spread the cost of the calls, fewer let the output's prefetches all be in flight.
/// It is a multiple of the longest step of the generator.
pub(crate) const BATCH_BYTES: usize = 2048;

/// The elements that a [`Part`] starts at a multiple of, so that it starts with a batch.
pub const GRAIN: usize = BATCH_BYTES;

/// Some consecutive elements of a draw.
///
/// # Safety
///
/// Every kernel needs `out` to be aligned for the elements and to have room for `len` of them, and `first` to be a
/// multiple of [`GRAIN`].
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// The key of the whole draw.
    pub key: [u32; 2],
    /// The number of the first element.
    pub first: usize,
    /// The number of elements.
    pub len: usize,
    /// Where they go.
    pub out: *mut u8,
}

/// Room for a batch.
#[repr(align(64))]
pub(crate) struct Batch(MaybeUninit<[u8; BATCH_BYTES]>);

impl Batch {
    pub(crate) const fn new() -> Batch {
        Batch(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub(crate) fn ptr<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

impl Part {
    /// Has `convert` make elements `T` from words `W`, which any bits are valid for. It is told where in the part a
    /// batch starts, and is given words to the end of a pair of vectors, or further.
    #[inline(always)]
    pub(crate) unsafe fn in_batches<W, T>(self, mut convert: impl FnMut(usize, &[W], &mut [MaybeUninit<T>])) {
        let (mut batch, most) = (Batch::new(), BATCH_BYTES / size_of::<W>());
        for at in (0..self.len).step_by(most) {
            let (len, words) = (most.min(self.len - at), batch.ptr::<W>());
            let block = (self.first + at) as u64 / most as u64 * (BATCH_BYTES as u64 / 8);
            // SAFETY: the batch lies within the part. It starts on a step, and the buffer holds whole steps.
            unsafe {
                let out = self.out.cast::<MaybeUninit<T>>().add(at);
                // The output then arrives while the words are computed.
                (0..len * size_of::<T>()).step_by(CACHE_LINE).for_each(|byte| prefetch(out.byte_add(byte)));
                let bytes = count_up(self.key, block, words.cast(), len * size_of::<W>());
                convert(at, slice::from_raw_parts(words, bytes / size_of::<W>()), slice::from_raw_parts_mut(out, len));
            }
        }
    }

    /// Makes each element from its own word, in a loop that the compiler vectorises.
    #[inline(always)]
    pub(crate) unsafe fn map<W: Copy, T>(self, element: impl Fn(W) -> T) {
        // SAFETY: the contracts are the same.
        unsafe {
            self.in_batches(
                #[inline(always)]
                |_, words: &[W], out| {
                    for (slot, &word) in out.iter_mut().zip(words) {
                        slot.write(element(word));
                    }
                },
            );
        }
    }
}
