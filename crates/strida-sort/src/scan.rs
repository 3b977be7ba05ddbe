//! Vector scans that stop at the first word, or pair of neighbours, that needs a closer look.

use strida_simd::{Simd, SimdInt, SimdMask, dispatch};

use crate::int::Word;

/// The first place whose word is at most `bound`.
pub(crate) fn first_at_most<W: Word>(words: &[W], bound: W) -> Option<usize> {
    #[inline(always)]
    fn skip<S: Simd, V: SimdInt<S>>(simd: S, words: &[V::Element], bound: V::Element) -> usize {
        let mut at = 0;
        while let Some(pair) = words.get(at..at + 2 * V::LEN) {
            let (a, b) = (V::from_slice(simd, &pair[..V::LEN]), V::from_slice(simd, &pair[V::LEN..]));
            if a.min(b).simd_gt(bound).any_false() {
                let above = a.simd_gt(bound).to_bitmask() | b.simd_gt(bound).to_bitmask() << V::LEN;
                return at + above.trailing_ones() as usize;
            }
            at += 2 * V::LEN;
        }
        at
    }
    let start = dispatch!(simd => skip::<_, W::Vector<_>>(simd, words, bound));
    (start..words.len()).find(|&at| words[at] <= bound)
}

/// The first place whose word differs from the next only in its low `bits`, or if `is_tie` is false, the first that
/// differs in more.
pub(crate) fn first_pair<W: Word>(words: &[W], bits: usize, is_tie: bool) -> Option<usize> {
    #[inline(always)]
    fn skip<S: Simd, V: SimdInt<S, Element: Word>>(
        simd: S,
        words: &[V::Element],
        high: V::Element,
        flip: u64,
    ) -> usize {
        let mut at = 0;
        while let Some(window) = words.get(at..=at + V::LEN) {
            let (a, b) = (V::from_slice(simd, &window[..V::LEN]), V::from_slice(simd, &window[1..]));
            let found = ((a & high).simd_eq(b & high).to_bitmask() ^ flip) & ((1 << V::LEN) - 1);
            if found != 0 {
                return at + found.trailing_zeros() as usize;
            }
            at += V::LEN;
        }
        at
    }
    let (high, flip) = (!W::ZERO << bits, if is_tie { 0 } else { u64::MAX });
    let start = dispatch!(simd => skip::<_, W::Vector<_>>(simd, words, high, flip));
    (start..words.len().saturating_sub(1)).find(|&at| (words[at] & high == words[at + 1] & high) == is_tie)
}

/// Whether `holds` for each word and the next.
#[inline]
pub(crate) fn all_pairs<W: Word>(words: &[W], holds: impl Fn(W, W) -> bool) -> bool {
    /// The pairs that are tested without a branch. More suit wider vectors; fewer give up sooner.
    const STRIDE: usize = 32;
    let mut rest = words;
    dispatch!(_simd => {
        while let Some(window) = rest.first_chunk::<{ STRIDE + 1 }>() {
            let mut all = true;
            for at in 0..STRIDE {
                all &= holds(window[at], window[at + 1]);
            }
            if !all {
                return false;
            }
            rest = &rest[STRIDE..];
        }
        rest.is_sorted_by(|&a, &b| holds(a, b))
    })
}
