//! Where each element of an operand lies, in memory and in the workspace.
//!
//! Memory is measured in *words*, which are the real numbers that elements are made of, and the workspace in vectors.

use crate::lanes::MAX_LANES;
use crate::{Axis, Stack};

/// The workspace starts with a complex zero, which is never written.
pub(crate) const ZERO_SLOT: usize = 0;
/// Then comes a vector that takes the words that a tile reads but nothing needs.
pub(crate) const SPARE_SLOT: usize = 2;
const SPARE: u32 = SPARE_SLOT as u32;

/// An element or a word: how far it is from its matrix's origin, and its vector in the workspace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Link {
    pub(crate) offset: isize,
    pub(crate) slot: usize,
}

/// As many consecutive words of each matrix as there are lanes, which are transposed at once.
pub(crate) struct Tile {
    pub(crate) offset: isize,
    pub(crate) slots: [u32; MAX_LANES],
}

/// The way between one operand and the workspace.
pub(crate) struct Route {
    /// The words in an element.
    pub(crate) parts: usize,
    /// Every word that moves. Those of one element are together.
    pub(crate) words: Vec<Link>,
    /// Tiles that cover `words`, or none if they would overwrite something else.
    pub(crate) tiles: Vec<Tile>,
    /// How far the tiles reach past the last word of a matrix that is shorter than one.
    pub(crate) overhang: usize,
    /// The highest origin of any matrix.
    pub(crate) last_origin: isize,
    outer: Vec<Axis>,
    inner: Axis,
    /// The multiples of the inner stride.
    steps: [isize; MAX_LANES],
}

/// The origins of a group's matrices. Lanes beyond the group's last matrix repeat it.
pub(crate) struct Places<'a> {
    pub(crate) first: isize,
    /// From `first`.
    pub(crate) lanes: &'a [isize; MAX_LANES],
    /// The distance from each lane to the next, if it is always the same.
    pub(crate) step: Option<isize>,
    pub(crate) count: usize,
}

impl Route {
    /// A route without tiles, for the elements that `slot` gives a place to.
    pub(crate) fn new(stack: &Stack, parts: usize, slot: &dyn Fn(usize, usize) -> Option<usize>) -> Route {
        let (&Stack { rows, columns, .. }, mut words) = (stack, Vec::new());
        for (i, j) in (0..rows.0).flat_map(|i| (0..columns.0).map(move |j| (i, j))) {
            let offset = (i as isize * rows.1 + j as isize * columns.1) * parts as isize;
            if let Some(slot) = slot(i, j) {
                words.extend((0..parts).map(|part| Link { offset: offset + part as isize, slot: slot + part }));
            }
        }
        let mut outer: Vec<Axis> = Vec::new();
        for &(len, stride) in stack.batch.iter().filter(|axis| axis.0 > 1) {
            let stride = stride * parts as isize;
            match outer.last_mut() {
                Some(axis) if axis.1 == stride * len as isize => *axis = (axis.0 * len, stride),
                _ => outer.push((len, stride)),
            }
        }
        let last_origin = outer.iter().map(|&(len, stride)| (len as isize - 1) * stride.max(0)).sum();
        let inner = outer.pop().unwrap_or((1, 0));
        let steps = std::array::from_fn(|lane| inner.1.wrapping_mul(lane as isize));
        Route { parts, words, tiles: Vec::new(), overhang: 0, last_origin, outer, inner, steps }
    }

    /// Covers the words with tiles, which also span the gaps between them.
    pub(crate) fn tiled(mut self, lanes: usize) -> Route {
        let mut words = self.words.clone();
        words.sort_unstable();
        let (Some(first), Some(last)) = (words.first(), words.last()) else { return self };
        let last_start = first.offset.max(last.offset + 1 - lanes as isize);
        self.overhang = (last_start + lanes as isize - 1 - last.offset) as usize;
        for Link { offset, slot } in words {
            let is_free = |tile: &Tile| tile.slots[..lanes].get((offset - tile.offset) as usize) == Some(&SPARE);
            if !self.tiles.last().is_some_and(is_free) {
                self.tiles.push(Tile { offset: offset.min(last_start), slots: [SPARE; MAX_LANES] });
            }
            let tile = self.tiles.last_mut().expect("there is a tile");
            tile.slots[(offset - tile.offset) as usize] = slot as u32;
        }
        self
    }

    /// As [`tiled`](Self::tiled) for a result, if the words have no gaps and whatever a tile overhangs is the matrices
    /// that come next.
    pub(crate) fn tiled_for_writing(self, lanes: usize) -> Route {
        let len = self.words.len() as isize;
        let is_dense = self.words.iter().all(|word| (0..len).contains(&word.offset));
        if !is_dense || (self.words.len() < lanes && !(self.outer.is_empty() && self.inner.1 == len)) {
            return self;
        }
        let mut route = self.tiled(lanes);
        // The last tile may overlap the one before, so it must write those words too.
        if let [.., before, last] = &mut route.tiles[..] {
            let distance = (last.offset - before.offset) as usize;
            last.slots[..lanes - distance].copy_from_slice(&before.slots[distance..lanes]);
        }
        route
    }

    /// The origin of matrix `number`, and how many matrices from it on are evenly spaced.
    #[inline(always)]
    fn locate(&self, number: usize) -> (isize, usize) {
        let (mut rest, place) =
            if number < self.inner.0 { (0, number) } else { (number / self.inner.0, number % self.inner.0) };
        let mut origin = place as isize * self.inner.1;
        for &(len, stride) in self.outer.iter().rev() {
            origin += (rest % len) as isize * stride;
            rest /= len;
        }
        (origin, self.inner.0 - place)
    }

    /// The places of `count` matrices from `number` on, in a group of `lanes`. `list` holds them if they are uneven.
    #[inline(always)]
    pub(crate) fn places<'a>(
        &'a self,
        (number, count): (usize, usize),
        lanes: usize,
        list: &'a mut [isize; MAX_LANES],
    ) -> Places<'a> {
        let (first, mut run) = self.locate(number);
        if count == 1 || (self.inner.1 == 0 && count <= run) {
            return Places { first, lanes: &[0; MAX_LANES], step: Some(0), count };
        } else if count == lanes && count <= run {
            return Places { first, lanes: &self.steps, step: Some(self.inner.1), count };
        }
        let mut origin = first;
        for (lane, place) in list[..lanes].iter_mut().enumerate() {
            *place = origin - first;
            if lane + 1 < count {
                (origin, run) = if run > 1 { (origin + self.inner.1, run - 1) } else { self.locate(number + lane + 1) };
            }
        }
        Places { first, lanes: list, step: None, count }
    }
}
