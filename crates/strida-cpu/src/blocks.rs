//! Cuts an index space into boxes, each of which is a run of it in row-major order.

use std::ops::Range;

use strida_core::PerAxis;
use strida_simd::CACHE_LINE;
use strida_threads::piece;

use crate::axes::take_digit;
use crate::task::Split;

/// Blocks for each thread, where the work allows. More even out the threads' speeds; fewer are larger.
const BLOCKS_PER_THREAD: usize = 4;

/// Boxes that have one index of the axes before `cut`, `step` indices of that one, and all of those after it.
#[derive(Clone, Debug)]
pub(crate) struct Blocks {
    whole: PerAxis<usize>,
    pub(crate) cut: usize,
    step: usize,
}

impl Blocks {
    /// Nearly equal boxes of about `most` elements or fewer. Along the cut they are a multiple of that axis's `unit`.
    pub(crate) fn within(whole: PerAxis<usize>, most: usize, unit: impl Fn(usize) -> usize) -> Blocks {
        let (mut cut, mut room) = (whole.len() - 1, most.max(1));
        while cut > 0 && whole[cut] <= room {
            room /= whole[cut];
            cut -= 1;
        }
        Blocks { step: even_step(whole[cut], room, unit(cut)), whole, cut }
    }

    pub(crate) fn count(&self) -> usize {
        self.whole[..self.cut].iter().product::<usize>() * self.whole[self.cut].div_ceil(self.step)
    }

    /// The shape of every box but the last along the cut, which may be shorter.
    pub(crate) fn shape(&self) -> PerAxis<usize> {
        self.get(0).iter().map(Range::len).collect()
    }

    pub(crate) fn get(&self, mut index: usize) -> PerAxis<Range<usize>> {
        let mut ranges: PerAxis<_> = self.whole.iter().map(|&len| 0..len).collect();
        for (axis, range) in ranges.iter_mut().enumerate().take(self.cut + 1).rev() {
            let step = if axis == self.cut { self.step } else { 1 };
            *range = piece(take_digit(&mut index, range.end.div_ceil(step)), step, range.end);
        }
        ranges
    }
}

/// The number of elements in `block`.
pub(crate) fn volume(block: &[Range<usize>]) -> usize {
    block.iter().map(Range::len).product()
}

/// The length, a multiple of `unit` or all of `len`, of the fewest nearly equal pieces that are about `most` or
/// shorter.
pub(crate) fn even_step(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(1))).next_multiple_of(unit).min(len)
}

/// How many blocks keep the threads evenly busy on `cost` picoseconds of work.
pub(crate) fn wanted(cost: usize, threads: usize) -> usize {
    match Split::new(threads, cost.div_ceil(threads), threads).threads {
        1 => 1,
        threads => threads * BLOCKS_PER_THREAD,
    }
}

/// The steps of a dense array of `shape` whose elements are `unit` apart, and its whole length. They saturate.
pub(crate) fn dense_steps(shape: &[usize], unit: usize) -> (PerAxis<isize>, usize) {
    let (mut steps, mut len) = (PerAxis::from_elem(0, shape.len()), unit);
    for (step, &count) in steps.iter_mut().zip(shape).rev() {
        (*step, len) = (len as isize, len.saturating_mul(count));
    }
    (steps, len)
}

/// Every sum of one offset from each axis, in row-major order.
pub(crate) fn offsets<A: IntoIterator<Item = isize> + Clone>(axes: impl Iterator<Item = A>) -> Vec<isize> {
    axes.fold(vec![0], |outer, axis| {
        outer.iter().flat_map(|&base| axis.clone().into_iter().map(move |own| base + own)).collect()
    })
}

/// Room for `len` elements of `size` bytes in an odd number of cache lines, so that neighbours use different sets.
pub(crate) fn staggered(len: usize, size: usize) -> usize {
    (len.div_ceil(CACHE_LINE / size) | 1) * (CACHE_LINE / size)
}
