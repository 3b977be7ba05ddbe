//! Cutting a long sum into pieces, each with a partial result, which a second pass combines.
//!
//! That puts more workgroups to work on a few results, bounds each one's loop and its rounding error, and lets the summed
//! axes reach over more than a window.

use std::ops::Range;

use strida_core::{DType, PerAxis, Result};

use crate::job::Job;
use crate::space::Space;
use crate::view::View;

/// The partial results of a space, in which the last axis numbers the pieces.
pub(super) struct Partials {
    pub(super) views: Vec<View>,
    /// The axes that the results keep, outermost first.
    pub(super) kept: PerAxis<usize>,
    /// Where the results go. They have the same axes.
    pub(super) outputs: Vec<View>,
}

/// Cuts `space` into sections, whose summed axes fit a window and have at most `depth` indices, and each of those into
/// `count` pieces.
///
/// The last group of axes is summed. The one before is empty, and in each section numbers its pieces. The last operands
/// are the outputs. If there are several pieces in all, the sections write partial results of `dtypes` in their place.
pub(super) fn split(
    job: &mut Job<'_>,
    space: Space,
    dtypes: &[DType],
    depth: usize,
    count: impl Fn(&Space) -> usize,
) -> Result<(Vec<Space>, Option<Partials>)> {
    let (groups, window) = (space.groups.len(), job.abilities().window);
    let (pieces, summed): (usize, Range<usize>) = (groups - 2, groups - 1..groups);
    let depth = depth.min(window);
    let mut sections = match space.fits(0..groups, window) && space.points(summed.clone()) <= depth {
        true => vec![space.clone()],
        // Half of a window is left for the other axes.
        false => space.clone().cut(summed.clone(), summed.clone(), window / 2, depth),
    };
    let counts: Vec<_> = sections.iter().map(count).collect();
    if counts == [1] {
        return Ok((sections, None));
    }

    let (mut shape, first_output) = (space.shape.clone(), space.operands.len() - dtypes.len());
    space.groups[summed.start].iter().for_each(|&axis| shape[axis] = 1);
    let last = shape.len();
    let kept: PerAxis<usize> = space.groups[..pieces].iter().flatten().copied().collect();
    let outputs =
        space.operands[first_output..].iter().map(|output| View { shape: shape.clone(), ..output.view.clone() });
    let outputs = outputs.map(|output| output.with_axis(1, 0)).collect();
    shape.push(counts.iter().sum());
    let order = [&kept[..], &[last]].concat();
    let views = dtypes.iter().map(|&dtype| job.scratch(dtype, &shape, &order)).collect::<Result<Vec<_>>>()?;

    let mut start = 0;
    for (section, count) in sections.iter_mut().zip(counts) {
        section.push_axis(pieces, count);
        for (output, partials) in section.operands[first_output..].iter_mut().zip(&views) {
            output.view = partials.clone().narrow(last, start, count).broadcast_to(&section.shape);
        }
        start += count;
    }
    Ok((sections, Some(Partials { views, kept, outputs })))
}
