//! Rotary embeddings: each pair `(a, b)` of a row's elements becomes `(a cos − b sin, a sin + b cos)`.

use strida_simd::{Simd, SimdBase, load, store};

use crate::float::{Float, Vector};
use crate::{Table, Tile};

#[inline(always)]
pub(crate) unsafe fn rotate<S: Simd, T: Float, const INTERLEAVED: bool>(simd: S, tile: &Tile) {
    let Tile { input, outputs, rows, len, stride, tables: [cos, sin], table_len: pairs, .. } = *tile;
    for number in 0..rows {
        let start = |table: Table| table.start.cast::<T>().wrapping_offset(number as isize * table.stride);
        let (from, to) = (start(Table { start: input, stride }), outputs[0].cast::<T>().wrapping_add(number * len));
        let row = Row::<T, INTERLEAVED> { from, to, cos: start(cos), sin: start(sin), pairs };
        // SAFETY: the caller vouches for the row and its tables, and the pairs fill the vectors that they are given to.
        unsafe {
            if pairs >= Vector::<S, T>::LEN {
                row.turn::<S, Vector<S, T>>(simd);
            } else if pairs >= <Vector<S, T> as SimdBase<S>>::Block::LEN {
                row.turn::<S, <Vector<S, T> as SimdBase<S>>::Block>(simd);
            } else {
                row.turn_singly();
            }
            if 2 * pairs < len {
                to.add(2 * pairs).copy_from_nonoverlapping(from.add(2 * pairs), len - 2 * pairs);
            }
        }
    }
}

/// The part of a row that turns.
struct Row<T, const INTERLEAVED: bool> {
    from: *const T,
    to: *mut T,
    cos: *const T,
    sin: *const T,
    pairs: usize,
}

impl<T: Float, const INTERLEAVED: bool> Row<T, INTERLEAVED> {
    /// Where the two runs of `count` elements start that hold as many pairs, from number `pair`.
    #[inline(always)]
    fn places(&self, pair: usize, count: usize) -> [usize; 2] {
        if INTERLEAVED { [2 * pair, 2 * pair + count] } else { [pair, self.pairs + pair] }
    }

    /// The pairs fill at least one vector. The last overlaps the one before.
    #[inline(always)]
    unsafe fn turn<S: Simd, V: SimdBase<S, Element = T>>(&self, simd: S) {
        for vector in 0..self.pairs.div_ceil(V::LEN) {
            let pair = (vector * V::LEN).min(self.pairs - V::LEN);
            let [first, second] = self.places(pair, V::LEN);
            // SAFETY: a vector's worth of pairs starts there.
            unsafe {
                let (cos, sin): (V, V) = (load(simd, self.cos.add(pair)), load(simd, self.sin.add(pair)));
                let (a, b): (V, V) = (load(simd, self.from.add(first)), load(simd, self.from.add(second)));
                let (a, b) = if INTERLEAVED { a.deinterleave(b) } else { (a, b) };
                let (a, b) = (a * cos - b * sin, a * sin + b * cos);
                let (a, b) = if INTERLEAVED { a.interleave(b) } else { (a, b) };
                store(self.to.add(first), a);
                store(self.to.add(second), b);
            }
        }
    }

    #[inline(always)]
    unsafe fn turn_singly(&self) {
        for pair in 0..self.pairs {
            let [first, second] = self.places(pair, 1);
            // SAFETY: the row has this pair.
            unsafe {
                let (cos, sin) = (*self.cos.add(pair), *self.sin.add(pair));
                let (a, b) = (*self.from.add(first), *self.from.add(second));
                self.to.add(first).write(a * cos - b * sin);
                self.to.add(second).write(a * sin + b * cos);
            }
        }
    }
}
