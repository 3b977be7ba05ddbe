//! Passes over a tile, in terms that hide which way its vectors run.
//!
//! A *line* is a run of groups of vectors: one row if they run along it, or a row in each lane if they run across.
//! Either way, what a pass finds out about a line is a group whose every lane suits the values in that lane. A kernel
//! takes each of its passes over all the lines, which stay in cache, so that none waits for its own result.

use strida_simd::{CACHE_LINE, Select, Simd, SimdBase, SimdFloat, prefetch};

use crate::float::{Float, Vector};
use crate::group::{ABREAST, Group};
use crate::{Ahead, Tile};

/// Groups that are summed plainly. Fewer lose less to rounding; more spread the cost of compensating.
const LEAF_GROUPS: usize = 32;

/// The lines of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Lines<S: Simd, T: Float, const ACROSS: bool> {
    first: Line<S, T, ACROSS>,
    count: usize,
    /// Elements from one line to the next, in the input and in the output.
    strides: [isize; 2],
}

impl<S: Simd, T: Float, const ACROSS: bool> Lines<S, T, ACROSS> {
    /// # Safety
    ///
    /// As for a [`Kernel`](crate::Kernel), while the lines are used. They are written only if the output is new rows.
    #[inline(always)]
    pub(crate) unsafe fn of(simd: S, tile: &Tile) -> Self {
        let (Tile { rows, len, .. }, lanes, width) = (*tile, Vector::<S, T>::LEN, Group::<S, T>::LEN);
        let (count, groups, strides) = if ACROSS {
            (rows.div_ceil(width), len, [width as isize; 2])
        } else {
            (rows, len / width, [tile.stride, len as isize])
        };
        let counts = Vector::<S, T>::from_fn(simd, |lane| T::from(lane as u8));
        let mut rest =
            Rest { offsets: Group::<S, T>::offsets(groups * width), fresh: [counts.simd_eq(counts); ABREAST] };
        for (offset, fresh) in rest.offsets.iter_mut().zip(&mut rest.fresh) {
            let overhang = (*offset + lanes).saturating_sub(len);
            (*offset, *fresh) = (offset.wrapping_sub(overhang), counts.simd_ge(T::from(overhang.min(lanes) as u8)));
        }
        let first = Line {
            simd,
            number: 0,
            from: tile.input.cast(),
            to: tile.outputs[0].cast(),
            groups,
            pitch: if ACROSS { count * width } else { width },
            is_ragged: !ACROSS && groups * width < len,
            rest,
            ahead: tile.ahead,
            fetches: false,
        };
        Lines { first, count, strides }
    }

    #[inline(always)]
    pub(crate) fn iter(self) -> impl Iterator<Item = Line<S, T, ACROSS>> {
        (0..self.count).map(inlined!(move |number| self.line(number)))
    }

    #[inline(always)]
    fn line(self, number: usize) -> Line<S, T, ACROSS> {
        let (first, [input, output]) = (self.first, self.strides);
        let (input, output) = (number as isize * input, number as isize * output);
        Line { number, from: first.from.wrapping_offset(input), to: first.to.wrapping_offset(output), ..first }
    }
}

/// A run of groups in the input, and its place in the output.
#[derive(Clone, Copy)]
pub(crate) struct Line<S: Simd, T: Float, const ACROSS: bool> {
    simd: S,
    /// Its place in the tile.
    pub(crate) number: usize,
    from: *const T,
    to: *mut T,
    /// The whole groups, and the elements from each to the next.
    groups: usize,
    pitch: usize,
    /// Whether they leave something of a row, for `rest`.
    is_ragged: bool,
    rest: Rest<S, T>,
    ahead: [Ahead; 2],
    fetches: bool,
}

/// The last group of a ragged row. Its vectors overlap or repeat to stay within the row.
#[derive(Clone, Copy)]
struct Rest<S: Simd, T: Float> {
    offsets: [usize; ABREAST],
    /// The lanes that no earlier vector holds.
    fresh: [<Vector<S, T> as SimdBase<S>>::Mask; ABREAST],
}

/// Where a group lies in its line.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    group: usize,
    offsets: [usize; ABREAST],
}

impl<S: Simd, T: Float, const ACROSS: bool> Line<S, T, ACROSS> {
    /// The same line, whose next pass also fetches for the next tile. That suits a pass with much arithmetic.
    #[inline(always)]
    pub(crate) fn fetching(self) -> Self {
        Line { fetches: true, ..self }
    }

    /// The line that an earlier pass wrote.
    #[inline(always)]
    pub(crate) fn written(self) -> Self {
        Line { from: self.to, ..self }
    }

    /// The largest value. With a NaN, it may be any.
    #[inline(always)]
    pub(crate) fn peak(self) -> Group<S, T> {
        let mut peaks = self.read(if self.is_ragged { self.end() } else { self.place(0) });
        for group in 0..self.groups {
            peaks = peaks.zip(self.read(self.place(group)), inlined!(|a, b| a.max(b)));
        }
        if ACROSS { peaks } else { Group::splat(self.simd, peaks.reduce(inlined!(|a, b| a.max(b))).reduce_max()) }
    }

    /// Some sums, to which `add` adds what `f` of a group contributes. Zero must contribute nothing.
    #[inline(always)]
    pub(crate) fn sums<const N: usize>(
        self,
        f: impl Fn(Group<S, T>) -> Group<S, T>,
        add: impl Fn([Group<S, T>; N], Group<S, T>) -> [Group<S, T>; N],
    ) -> [Group<S, T>; N] {
        self.walk::<false, N>(inlined!(|x, _| f(x)), add)
    }

    /// The sum of `f` of each group, which is also written if `WRITES`.
    #[inline(always)]
    pub(crate) fn sum<const WRITES: bool>(self, f: impl Fn(Group<S, T>) -> Group<S, T>) -> Group<S, T> {
        self.walk::<WRITES, 1>(inlined!(|x, _| f(x)), inlined!(|[sum], term| [sum + term]))[0]
    }

    /// Writes `f` of each group and its place.
    #[inline(always)]
    pub(crate) fn map(self, f: impl Fn(Group<S, T>, Place) -> Group<S, T>) {
        self.walk::<true, 0>(f, inlined!(|none, _| none));
    }

    /// For each lane at `place`, the one of `numbers` that belongs to its element of the row.
    ///
    /// # Safety
    ///
    /// There are as many numbers as a row has elements.
    #[inline(always)]
    pub(crate) unsafe fn look_up(self, numbers: *const T, place: Place) -> Group<S, T> {
        // SAFETY: a place lies within a row.
        unsafe {
            if ACROSS {
                Group::splat(self.simd, *numbers.add(place.group))
            } else {
                Group::load(self.simd, numbers, place.offsets)
            }
        }
    }

    /// Takes `f` of each group, perhaps writes it, and gives it to `add`.
    #[inline(always)]
    fn walk<const WRITES: bool, const N: usize>(
        self,
        f: impl Fn(Group<S, T>, Place) -> Group<S, T>,
        add: impl Fn([Group<S, T>; N], Group<S, T>) -> [Group<S, T>; N],
    ) -> [Group<S, T>; N] {
        let zero = Group::<S, T>::splat(self.simd, T::default());
        let (mut totals, mut leaves, mut last, mut done) = ([zero; N], [zero; N], zero, 0);
        // The last group is read first and written last, since it overlaps others and the output may be the input.
        if self.is_ragged {
            self.fetch::<WRITES>(self.groups);
            last = f(self.read(self.end()), self.end());
            let fresh = self.rest.fresh;
            leaves = add(leaves, Group::from_fn(inlined!(|index| fresh[index].select(last.0[index], zero.0[0]))));
        }
        loop {
            let end = if N == 0 { self.groups } else { self.groups.min(done + LEAF_GROUPS) };
            for group in done..end {
                self.fetch::<WRITES>(group);
                let values = f(self.read(self.place(group)), self.place(group));
                self.write::<WRITES>(self.place(group), values);
                leaves = add(leaves, values);
            }
            if end == self.groups {
                break;
            }
            // Kahan's summation: the next leaf starts with what this one loses, unless the total is infinite.
            for (total, leaf) in totals.iter_mut().zip(&mut leaves) {
                let next = *total + *leaf;
                let lost = (*leaf - (next - *total)).map(inlined!(|lost| lost.is_finite().select(lost, zero.0[0])));
                (*total, *leaf) = (next, lost);
            }
            done = end;
        }
        if self.is_ragged {
            self.write::<WRITES>(self.end(), last);
        }
        for (leaf, total) in leaves.iter_mut().zip(totals) {
            *leaf = if done > 0 { total + *leaf } else { *leaf };
            if !ACROSS {
                *leaf = Group::splat(self.simd, leaf.reduce(inlined!(|a, b| a + b)).reduce_sum());
            }
        }
        leaves
    }

    #[inline(always)]
    fn place(self, group: usize) -> Place {
        Place { group, offsets: Group::<S, T>::offsets(group * self.pitch) }
    }

    /// The place of the rest of a ragged row.
    #[inline(always)]
    fn end(self) -> Place {
        Place { group: self.groups, offsets: self.rest.offsets }
    }

    #[inline(always)]
    fn read(self, place: Place) -> Group<S, T> {
        // SAFETY: whoever made the lines vouches for them, and a place lies within its line.
        unsafe { Group::load(self.simd, self.from, place.offsets) }
    }

    #[inline(always)]
    fn write<const WRITES: bool>(self, place: Place, values: Group<S, T>) {
        if WRITES {
            // SAFETY: as for reading.
            unsafe { values.store(self.to, place.offsets) }
        }
    }

    /// Fetches what has the place of group number `group` in the next tile.
    #[inline(always)]
    fn fetch<const WRITES: bool>(self, group: usize) {
        let (run, along) = if ACROSS { (group, self.number) } else { (self.number, group) };
        for side in 0..if self.fetches { 1 + usize::from(WRITES) } else { 0 } {
            let Ahead { start, step } = self.ahead[side];
            let start =
                start.wrapping_offset(step.wrapping_mul(run as isize)).wrapping_add(along * size_of::<Group<S, T>>());
            for line in 0..size_of::<Group<S, T>>() / CACHE_LINE {
                prefetch(start.wrapping_add(line * CACHE_LINE));
            }
        }
    }
}
