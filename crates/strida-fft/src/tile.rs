//! Moving lines into the lanes of a tile, and out again.
//!
//! Neighbouring lines move as whole vectors, dense lines through transposes in registers, and others one number at a
//! time. Lanes that have no line are filled, but never stored.

use std::ops::Range;

use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, load, prefetch, store};
use strida_threads::{piece, pieces};

use crate::Lines;
use crate::points::{Float, MAX_LANES, Points, Vector, lanes};

/// How many elements ahead neighbouring lines are prefetched. Their strides are too long for the hardware to follow.
const AHEAD: isize = 8;

/// The most tiles that neighbouring lines fill together. With fewer, a stride of a power of two crowds the few cache
/// sets that it visits; more take more of the cache.
pub const MAX_TILES: usize = 8;
/// The most bytes of such tiles, which is about the second-level cache.
const TILES_BYTES: usize = 1152 << 10;

/// Tiles that lie one after another.
#[derive(Clone, Copy)]
pub(crate) struct Tiles<T> {
    pub(crate) at: *mut T,
    /// The numbers in each.
    pub(crate) len: usize,
}

impl<T: Float> Tiles<T> {
    /// How many tiles of `len` numbers to fill together with neighbouring lines.
    pub(crate) fn count(len: usize) -> usize {
        (TILES_BYTES / size_of::<T>() / len).clamp(1, MAX_TILES)
    }

    #[inline(always)]
    pub(crate) fn get(self, index: usize) -> *mut T {
        self.at.wrapping_add(index * self.len)
    }
}

/// Lines that fill the lanes of some tiles. Strides count numbers of `T`.
#[derive(Clone, Copy)]
pub(crate) struct Bundle<T> {
    at: *mut T,
    /// The numbers in an element: two if it is complex.
    parts: usize,
    len: usize,
    step: isize,
    count: usize,
    pitch: isize,
}

impl<T: Float> Bundle<T> {
    /// The `chosen` ones of `lines`, whose elements have `parts` numbers.
    pub(crate) fn of(lines: Lines, parts: usize, chosen: Range<usize>) -> Self {
        let (step, pitch) = (lines.step * parts as isize, lines.pitch * parts as isize);
        Bundle { at: lines.at.cast(), parts, len: lines.len, step, count: 0, pitch }.lines(chosen)
    }

    #[inline(always)]
    fn lines(self, chosen: Range<usize>) -> Self {
        Bundle { at: self.at.wrapping_offset(chosen.start as isize * self.pitch), count: chosen.len(), ..self }
    }

    /// Puts number `i` of each line in vector `i * spacing` of its tile, and zeros in the others of the first `slots`.
    ///
    /// # Safety
    ///
    /// The lines can be read, and fit those slots. The spacing of complex lines is one.
    #[inline(never)]
    pub(crate) unsafe fn load(&self, tiles: Tiles<T>, spacing: usize, slots: usize) {
        let lanes = lanes::<T>();
        // SAFETY: the contracts are the same.
        unsafe {
            for (tile, lines) in pieces(0..self.count, lanes).enumerate() {
                let has_gaps = spacing > 1 || lines.len() < lanes && !self.is_dense(lanes);
                let filled = if has_gaps { 0 } else { self.len * self.parts };
                if filled < 2 * slots {
                    tiles.get(tile).add(filled * lanes).write_bytes(0, (2 * slots - filled) * lanes);
                }
            }
            dispatch!(simd => self.load_with(simd, tiles, spacing));
        }
    }

    /// Sets number `i` of each line to vector `places[i]` of its tile, times `scale`.
    ///
    /// # Safety
    ///
    /// The lines can be written, and each of their numbers has a place that is initialised.
    #[inline(never)]
    pub(crate) unsafe fn store(&self, tiles: Tiles<T>, places: &[u32], scale: T) {
        // SAFETY: the contracts are the same.
        unsafe { dispatch!(simd => self.store_with(simd, tiles, places.as_ptr(), scale)) }
    }

    /// How many tiles are full of neighbouring lines.
    #[inline(always)]
    fn neighbouring(&self, lanes: usize) -> usize {
        if self.pitch == self.parts as isize { self.count / lanes } else { 0 }
    }

    #[inline(always)]
    fn is_dense(&self, lanes: usize) -> bool {
        self.step == self.parts as isize && self.len * self.parts >= lanes
    }

    /// Where element `index` of `line` is, having asked for one further on.
    #[inline(always)]
    fn visit(&self, line: usize, index: usize) -> *mut T {
        let at = self.at.wrapping_offset(line as isize * self.pitch + index as isize * self.step);
        let ahead = at.wrapping_offset(AHEAD * self.step);
        prefetch(ahead);
        prefetch(ahead.wrapping_byte_add(CACHE_LINE));
        at
    }

    /// Asks for one `square` of the next tile's dense lines, if they are close enough to be fetched in one run.
    #[inline(always)]
    fn prefetch_following(&self, square: usize, lanes: usize) {
        if self.pitch as usize <= self.len * self.parts + lanes {
            let following = self.at.wrapping_offset(lanes as isize * self.pitch).wrapping_add(square * lanes * lanes);
            for line in 0..lanes * lanes * size_of::<T>() / CACHE_LINE {
                prefetch(following.wrapping_byte_add(line * CACHE_LINE));
            }
        }
    }

    #[inline(always)]
    unsafe fn load_with<S: Simd>(self, simd: S, tiles: Tiles<T>, spacing: usize) {
        let lanes = Vector::<S, T>::LEN;
        let whole = self.neighbouring(lanes);
        // SAFETY: every path reads only the lines' own numbers, and writes the vectors that they belong in.
        unsafe {
            for index in 0..if whole > 0 { self.len } else { 0 } {
                for tile in 0..whole {
                    let (from, to) = (self.visit(tile * lanes, index), tiles.get(tile));
                    match self.parts {
                        1 => store(to.add(index * spacing * lanes), load::<S, Vector<S, T>>(simd, from)),
                        _ => Points::<S, T>::read(simd, from.cast()).put(to, index),
                    }
                }
            }
            for tile in whole..self.count.div_ceil(lanes) {
                self.lines(piece(tile, lanes, self.count)).load_one(simd, tiles.get(tile), spacing);
            }
        }
    }

    #[inline(always)]
    unsafe fn load_one<S: Simd>(self, simd: S, tile: *mut T, spacing: usize) {
        let (lanes, Bundle { at, parts, len, count, pitch, .. }) = (Vector::<S, T>::LEN, self);
        // SAFETY: as in `load_with`.
        unsafe {
            if self.is_dense(lanes) {
                for square in 0..(len * parts).div_ceil(lanes) {
                    let start = (square * lanes).min(len * parts - lanes);
                    let (mut vectors, mut from) =
                        ([Vector::<S, T>::splat(simd, T::default()); MAX_LANES], at.add(start));
                    self.prefetch_following(square, lanes);
                    for (line, vector) in vectors[..lanes].iter_mut().enumerate() {
                        *vector = load(simd, from);
                        from = from.offset(if line + 1 < count { pitch } else { 0 });
                    }
                    for (index, &vector) in transposed(vectors)[..lanes].iter().enumerate() {
                        store(tile.add((start + index) * spacing * lanes), vector);
                    }
                }
            } else {
                for index in 0..len {
                    let (from, to) = (self.visit(0, index), tile.add(index * parts * spacing * lanes));
                    for line in 0..count {
                        let from = from.offset(line as isize * pitch);
                        *to.add(line) = *from;
                        if parts == 2 {
                            *to.add(lanes + line) = *from.add(1);
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_with<S: Simd>(self, simd: S, tiles: Tiles<T>, places: *const u32, scale: T) {
        let lanes = Vector::<S, T>::LEN;
        let whole = self.neighbouring(lanes);
        // SAFETY: every path writes only the lines' own numbers, and reads their places. The parts of a complex
        // number are one slot.
        unsafe {
            for index in 0..if whole > 0 { self.len } else { 0 } {
                let place = *places.add(index * self.parts) as usize * lanes;
                for tile in 0..whole {
                    let (from, to) = (tiles.get(tile).add(place), self.visit(tile * lanes, index));
                    match self.parts {
                        1 => store(to, load::<S, Vector<S, T>>(simd, from) * scale),
                        _ => Points::<S, T>::get(simd, from, 0).scale(scale).write(to.cast()),
                    }
                }
            }
            for tile in whole..self.count.div_ceil(lanes) {
                self.lines(piece(tile, lanes, self.count)).store_one(simd, tiles.get(tile), places, scale);
            }
        }
    }

    #[inline(always)]
    unsafe fn store_one<S: Simd>(self, simd: S, tile: *const T, places: *const u32, scale: T) {
        let (lanes, Bundle { at, parts, len, count, pitch, .. }) = (Vector::<S, T>::LEN, self);
        // SAFETY: as in `store_with`.
        unsafe {
            let place = |number: usize| tile.add(*places.add(number) as usize * lanes);
            if self.is_dense(lanes) {
                for square in 0..(len * parts).div_ceil(lanes) {
                    let start = (square * lanes).min(len * parts - lanes);
                    self.prefetch_following(square, lanes);
                    let mut vectors = [Vector::<S, T>::splat(simd, T::default()); MAX_LANES];
                    for (index, vector) in vectors[..lanes].iter_mut().enumerate() {
                        *vector = load::<S, Vector<S, T>>(simd, place(start + index)) * scale;
                    }
                    for (line, &vector) in transposed(vectors)[..lanes].iter().enumerate() {
                        if line < count {
                            store(at.offset(line as isize * pitch).add(start), vector);
                        }
                    }
                }
            } else {
                for index in 0..len {
                    let (from, to) = (place(index * parts), self.visit(0, index));
                    for line in 0..count {
                        let to = to.offset(line as isize * pitch);
                        *to = *from.add(line) * scale;
                        if parts == 2 {
                            *to.add(1) = *from.add(lanes + line) * scale;
                        }
                    }
                }
            }
        }
    }
}

/// Transposes the square in the first `V::LEN` vectors.
#[inline(always)]
fn transposed<S: Simd, V: SimdBase<S>>(vectors: [V; MAX_LANES]) -> [V; MAX_LANES] {
    /// A perfect shuffle, if the square has more than `WIDTH` rows.
    #[inline(always)]
    fn round<S: Simd, V: SimdBase<S>, const WIDTH: usize>(before: [V; MAX_LANES]) -> [V; MAX_LANES] {
        let mut after = before;
        if const { WIDTH < V::LEN } {
            for index in 0..V::LEN / 2 {
                (after[2 * index], after[2 * index + 1]) = before[index].interleave(before[index + V::LEN / 2]);
            }
        }
        after
    }
    round::<S, V, 8>(round::<S, V, 4>(round::<S, V, 2>(round::<S, V, 1>(vectors))))
}
