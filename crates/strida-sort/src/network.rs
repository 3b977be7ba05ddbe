//! Sorts up to sixteen vectors in registers, with Batcher's bitonic network.
//!
//! The vectors are the rows of a matrix that is sorted in column-major order, and then transposed. That way most
//! comparisons are between whole vectors, and need no shuffle.

use strida_simd::{Select, Simd, SimdBase, SimdInt, SimdMask, dispatch, load, store};

use crate::int::{Int, Word};

/// Expands `$body` for each `$index` below the constant `$count`, so that arrays stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident, $count:expr, $body:expr; $($value:literal)*) => {{
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body;
        })*
    }};
}

/// The most vectors that are sorted at once. More save partitions; but two lanes gain too little for the code they take.
const fn most_vectors(lanes: usize) -> usize {
    if lanes > 2 { 16 } else { 8 }
}

/// The most words that [`sort`] takes.
#[inline]
pub(crate) fn capacity<W: Word>() -> usize {
    let lanes = lanes::<W>();
    lanes * most_vectors(lanes)
}

#[inline]
fn lanes<W: Word>() -> usize {
    #[inline(always)]
    fn of<S: Simd, W: Word>(_: S) -> usize {
        W::Vector::<S>::LEN
    }
    dispatch!(simd => of::<_, W>(simd))
}

/// Sorts `len` words, at most [`capacity`], from `from` into `to`.
///
/// # Safety
///
/// Both are valid for `len` words, and are the same or do not overlap.
pub(crate) unsafe fn sort<W: Word>(from: *const W, to: *mut W, len: usize) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => sort_with::<_, W::Vector<_>>(simd, from, to, len)) }
}

/// Sorts each row of `len` words, at most [`capacity`]. `spare` is as long as `words`.
pub(crate) fn sort_rows<W: Word>(words: &mut [W], spare: &mut [W], len: usize) {
    let mut done = 0;
    if len < lanes::<W>() && words.len() > len {
        done = dispatch!(simd => sort_narrow_rows::<_, W::Vector<_>>(simd, words, spare, len));
        words[..done].copy_from_slice(&spare[..done]);
    }
    for row in words[done..].chunks_exact_mut(len).map(<[W]>::as_mut_ptr) {
        // SAFETY: the row has `len` words.
        unsafe { sort(row, row, len) };
    }
}

/// Sorts rows that are shorter than a vector, as long as a whole one is in bounds. Gives the number of words done.
#[inline(always)]
fn sort_narrow_rows<S: Simd, V: SimdInt<S, Element: Word>>(
    simd: S,
    from: &[V::Element],
    to: &mut [V::Element],
    len: usize,
) -> usize {
    let (is_own, padding) = (V::Mask::from_bitmask(simd, (1 << len) - 1), V::splat(simd, Int::MAX));
    let mut at = 0;
    while let Some(row) = from.get(at..at + V::LEN) {
        sort_vector(simd, is_own.select(V::from_slice(simd, row), padding)).store_slice(&mut to[at..at + V::LEN]);
        at += len;
    }
    at
}

#[inline(always)]
unsafe fn sort_with<S: Simd, V: SimdInt<S, Element: Word>>(
    simd: S,
    from: *const V::Element,
    to: *mut V::Element,
    len: usize,
) {
    // SAFETY: each network gets at least one vector of words, and enough to fill half of it.
    unsafe {
        match len.div_ceil(V::LEN) {
            _ if len < V::LEN => insert(from, to, len),
            ..=2 => sort_padded::<S, V, 2>(simd, from, to, len),
            3..=4 => sort_padded::<S, V, 4>(simd, from, to, len),
            9.. if const { most_vectors(V::LEN) == 16 } => sort_padded::<S, V, 16>(simd, from, to, len),
            _ => sort_padded::<S, V, 8>(simd, from, to, len),
        }
    }
}

/// An insertion sort without a branch on the words.
#[inline(never)]
unsafe fn insert<W: Word>(from: *const W, to: *mut W, len: usize) {
    for count in 0..len {
        // SAFETY: the caller vouches for `len` words, and each is read before its place is written.
        unsafe {
            let mut carried = *from.add(count);
            for place in (0..count).map(|at| to.add(at)) {
                (*place, carried) = (carried.min(*place), carried.max(*place));
            }
            *to.add(count) = carried;
        }
    }
}

/// Sorts from `R / 2` to `R` vectors of words. A vector that would overhang the end is moved back to meet it.
#[inline(always)]
pub(crate) unsafe fn sort_padded<S: Simd, V: SimdInt<S, Element: Word>, const R: usize>(
    simd: S,
    from: *const V::Element,
    to: *mut V::Element,
    len: usize,
) {
    let padding = V::splat(simd, Int::MAX);
    let (lane, last) = (V::from_fn(simd, |lane| Int::wrap(lane as i64)), len - V::LEN);
    let mut matrix = Matrix { simd, rows: [padding; R] };
    // SAFETY: no vector starts after `last`, and what is read of `staged` has been written.
    unsafe {
        unrolled!(row < R => matrix.rows[row] = if row < R / 2 {
            load(simd, from.add(row * V::LEN))
        } else {
            let at = last.min(row * V::LEN);
            let repeats = V::splat(simd, Int::wrap((row * V::LEN - at) as i64));
            lane.simd_lt(repeats).select(padding, load(simd, from.add(at)))
        });
        matrix.sort();
        let mut staged = std::mem::MaybeUninit::<[V::Array; R]>::uninit();
        let staged = staged.as_mut_ptr().cast::<V::Element>();
        unrolled!(row < R => if row + 1 >= R / 2 { store(staged.add(row * V::LEN), matrix.rows[row]) });
        unrolled!(row < R => if row < R / 2 { store(to.add(row * V::LEN), matrix.rows[row]) });
        for at in (R / 2..R).map(|row| last.min(row * V::LEN)) {
            store(to.add(at), load::<S, V>(simd, staged.add(at)));
        }
    }
}

/// Sorts the lanes of one vector.
#[inline(always)]
pub(crate) fn sort_vector<S: Simd, V: SimdInt<S>>(simd: S, vector: V) -> V {
    let mut matrix = Matrix { simd, rows: [vector] };
    matrix.sort();
    matrix.rows[0]
}

/// `R` vectors, a power of two. Every argument of its methods is a constant once they are inlined.
struct Matrix<S, V, const R: usize> {
    simd: S,
    rows: [V; R],
}

impl<S: Simd, V: SimdInt<S>, const R: usize> Matrix<S, V, R> {
    #[inline(always)]
    fn sort(&mut self) {
        self.merge_rows::<2>();
        self.merge_rows::<4>();
        self.merge_rows::<8>();
        self.merge_rows::<16>();
        self.merge_columns::<2>();
        self.merge_columns::<4>();
        self.merge_columns::<8>();
        self.merge_columns::<16>();
        // A perfect shuffle moves one bit of the row's number to the bottom of the position.
        unrolled!(_round < R.ilog2() => {
            let before = self.rows;
            unrolled!(row < R / 2 => (self.rows[2 * row], self.rows[2 * row + 1]) = before[row].interleave(before[row + R / 2]));
        });
    }

    /// Merges sorted runs down each column into runs of `N` rows.
    #[inline(always)]
    fn merge_rows<const N: usize>(&mut self) {
        if const { N <= R } {
            self.exchange_rows(N - 1);
            unrolled!(step < N.ilog2() - 1 => self.exchange_rows(N >> (step + 2)));
        }
    }

    /// Merges sorted runs of whole columns into runs of `N` columns.
    #[inline(always)]
    fn merge_columns<const N: usize>(&mut self) {
        if const { N <= V::LEN } {
            self.exchange_mirrored(N);
            unrolled!(step < N.ilog2() - 1 => self.exchange_columns(N >> (step + 2)));
            unrolled!(step < R.ilog2() => self.exchange_rows(R >> (step + 1)));
        }
    }

    /// Orders each row with the one whose number differs in the bits of `pattern`.
    #[inline(always)]
    fn exchange_rows(&mut self, pattern: usize) {
        let bit = pattern.ilog2();
        unrolled!(pair < R / 2 => {
            let row = pair + (pair >> bit << bit);
            let (a, b) = (self.rows[row], self.rows[row ^ pattern]);
            (self.rows[row], self.rows[row ^ pattern]) = (a.min(b), a.max(b));
        });
    }

    /// Orders each column with the one that is `distance` away.
    #[inline(always)]
    fn exchange_columns(&mut self, distance: usize) {
        let is_later = self.lanes_with(distance);
        if const { R == 1 } {
            let (a, b) = (self.rows[0], self.swap_lanes(self.rows[0], distance));
            self.rows[0] = is_later.select(a.max(b), a.min(b));
        }
        // Two rows trade lanes, so that all the earlier words are in one vector and no lane compares in vain.
        unrolled!(row < R / 2 => {
            let (a, b) = self.trade_lanes(self.rows[2 * row], self.rows[2 * row + 1], distance);
            (self.rows[2 * row], self.rows[2 * row + 1]) = self.trade_lanes(a.min(b), a.max(b), distance);
        });
    }

    /// Orders each word with the one that is as far from the other end of its run of `columns` columns.
    #[inline(always)]
    fn exchange_mirrored(&mut self, columns: usize) {
        let is_later = self.lanes_with(columns / 2);
        unrolled!(row < R.div_ceil(2) => {
            let (a, b) = (self.rows[row], self.swap_lanes(self.rows[R - 1 - row], columns - 1));
            let (low, high) = (a.min(b), a.max(b));
            self.rows[R - 1 - row] = self.swap_lanes(is_later.select(low, high), columns - 1);
            self.rows[row] = is_later.select(high, low);
        });
    }

    /// Swaps the lanes of `a` whose number has `bit` with the lanes of `b` that lack it.
    #[inline(always)]
    fn trade_lanes(&self, a: V, b: V, bit: usize) -> (V, V) {
        let has_bit = self.lanes_with(bit);
        (has_bit.select(self.swap_lanes(b, bit), a), has_bit.select(b, self.swap_lanes(a, bit)))
    }

    /// The lanes whose number has `bit`.
    #[inline(always)]
    fn lanes_with(&self, bit: usize) -> V::Mask {
        V::Mask::from_bitmask(self.simd, [0xaaaa, 0xcccc, 0xf0f0, 0xff00][bit.ilog2() as usize])
    }

    /// Swaps each lane with the one whose number differs in the bits of `pattern`.
    #[inline(always)]
    fn swap_lanes(&self, vector: V, pattern: usize) -> V {
        let mut swapped = vector;
        unrolled!(lane < V::LEN => swapped[lane] = vector[lane ^ pattern]);
        swapped
    }
}
