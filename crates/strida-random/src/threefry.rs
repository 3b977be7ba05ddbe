//! Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

use strida_simd::{Simd, SimdBase, dispatch, store};

/// What the key's two words are combined with to make its third.
const PARITY: u32 = 0x1bd1_1bda;
/// The most vectors of blocks that are computed side by side.
const MAX_CHAINS: usize = 8;

/// A key, a counter or a block in each lane.
pub(crate) type Words<S> = [<S as Simd>::u32s; 2];

/// The vectors of blocks that are computed side by side. Each round waits for the last, so it takes several to keep the
/// processor busy, and each takes two registers.
#[inline(always)]
pub(crate) const fn chains<S: Simd>() -> usize {
    if cfg!(target_arch = "aarch64") || S::u32s::LEN == 16 { MAX_CHAINS } else { MAX_CHAINS / 2 }
}

/// Replaces each of `counters` by its block under `key`.
#[inline(always)]
pub(crate) fn encrypt<S: Simd>(key: Words<S>, counters: &mut [Words<S>]) {
    let schedule = [key[0], key[1], key[0] ^ key[1] ^ PARITY];
    macro_rules! rounds {
        ($($injection:literal: $($rotation:literal)*;)*) => {$(
            $(for [x, y] in &mut *counters {
                *x += *y;
                *y = (*y << $rotation | *y >> (32 - $rotation)) ^ *x;
            })*
            for [x, y] in &mut *counters {
                *x += schedule[$injection % 3];
                *y += schedule[($injection + 1) % 3] + $injection;
            }
        )*};
    }
    rounds! {
        0: ;
        1: 13 15 26 6;
        2: 17 29 16 24;
        3: 13 15 26 6;
        4: 17 29 16 24;
        5: 13 15 26 6;
    }
}

/// Writes the blocks whose counters count up from `first`, in steps of [`chains`] vectors, and gives their bytes.
///
/// # Safety
///
/// `out` has room for `bytes`, rounded up to a whole step. `first` is a multiple of a step's blocks, so that the
/// counters of a step share their high word.
#[inline(never)]
pub(crate) unsafe fn count_up(key: [u32; 2], first: u64, out: *mut u32, bytes: usize) -> usize {
    #[inline(always)]
    unsafe fn steps<S: Simd>(simd: S, key: [u32; 2], first: u64, out: *mut u32, bytes: usize) -> usize {
        let (lanes, key) = (S::u32s::LEN, [S::u32s::splat(simd, key[0]), S::u32s::splat(simd, key[1])]);
        let mut blocks = 0;
        while 8 * blocks < bytes {
            let (number, mut words) = (first + blocks as u64, [key; MAX_CHAINS]);
            let words = &mut words[..chains::<S>()];
            for (chain, counters) in words.iter_mut().enumerate() {
                let offsets = S::u32s::from_fn(simd, |lane| (chain * lanes + lane) as u32);
                *counters = [S::u32s::splat(simd, (number >> 32) as u32), offsets + number as u32];
            }
            encrypt::<S>(key, words);
            for &mut [x, y] in words {
                let (low, high) = x.interleave(y);
                // SAFETY: these are two vectors of a step that the caller has room for.
                unsafe {
                    store(out.add(2 * blocks), low);
                    store(out.add(2 * blocks + lanes), high);
                }
                blocks += lanes;
            }
        }
        8 * blocks
    }
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => steps(simd, key, first, out, bytes)) }
}

/// The most keys or counters that [`threefry`] takes: more spread the cost of a call, fewer that of clearing them.
pub const PAIRS: usize = 256;

/// The first words of some keys or counters, and their second words.
pub type Pairs = [[u32; PAIRS]; 2];

/// Replaces the first `len` of `counters`, and perhaps a few more, by their blocks under the same places of `keys`.
pub fn threefry(keys: &Pairs, counters: &mut Pairs, len: usize) {
    #[inline(always)]
    fn each<S: Simd>(simd: S, keys: &Pairs, counters: &mut Pairs, len: usize) {
        for at in (0..len).step_by(S::u32s::LEN) {
            let lanes = at..at + S::u32s::LEN;
            let read = |[x, y]: &Pairs| {
                [S::u32s::from_slice(simd, &x[lanes.clone()]), S::u32s::from_slice(simd, &y[lanes.clone()])]
            };
            let mut words = [read(counters)];
            encrypt::<S>(read(keys), &mut words);
            words[0][0].store_slice(&mut counters[0][lanes.clone()]);
            words[0][1].store_slice(&mut counters[1][lanes]);
        }
    }
    dispatch!(simd => each(simd, keys, counters, len));
}
