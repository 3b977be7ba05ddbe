//! A copy of the weights in the order that a kernel reads them, made at the start of each run.

use strida_core::PerAxis;
use strida_threads::piece;

use super::problem::Problem;
use super::stage::Lanes;
use crate::blocks::{dense_steps, staggered};
use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Job, Split};

/// The output channels that are copied at once: enough to fill cache lines when they become adjacent.
const CHANNELS: usize = 32;

pub(super) struct Packing {
    size: usize,
    /// The groups, the output channels, the input channels, and the kernel's axes.
    edges: PerAxis<Edge>,
    lanes: Lanes,
    /// The copy's size. It is at the start of the scratch.
    pub(super) bytes: usize,
    split: Split,
}

impl Packing {
    /// Gives `problem` the steps of the copy, in which either its output channels or the terms of a sum are adjacent.
    pub(super) fn new(problem: &mut Problem, lanes: Lanes, threads: usize) -> Packing {
        let (size, groups, outputs) = (problem.size(), problem.groups, problem.outputs);
        let terms: PerAxis<_> = [problem.inputs].into_iter().chain(problem.axes.iter().map(|axis| axis.taps)).collect();
        let (steps, len) = dense_steps(&terms, if lanes == Lanes::Row { 1 } else { staggered(outputs, size) });
        let (output_step, group_len) = match lanes {
            Lanes::Row => (staggered(len, size), staggered(len, size).saturating_mul(outputs)),
            Lanes::Channels => (1, len),
        };
        let lens = [groups, outputs].into_iter().chain(terms.iter().copied());
        let new_steps = [group_len as isize, output_step as isize].into_iter().chain(steps);
        let old_steps = problem.w_channels.iter_mut().chain(problem.axes.iter_mut().map(|axis| &mut axis.w));
        let edges = lens.zip(new_steps).zip(old_steps);
        let channel_cost = terms.iter().product::<usize>().saturating_mul(4 * size * BYTE_COST);
        Packing {
            size,
            edges: edges.map(|((len, to), step)| Edge { len, from: std::mem::replace(step, to), to }).collect(),
            lanes,
            bytes: group_len.saturating_mul(groups).saturating_mul(size),
            split: Split::new(
                groups * outputs.div_ceil(CHANNELS),
                channel_cost.saturating_mul(CHANNELS.min(outputs)),
                threads,
            ),
        }
    }

    /// # Safety
    ///
    /// The job is for the problem, and nothing else uses the start of its scratch.
    pub(super) unsafe fn run(&self, job: Job<'_>) {
        let [groups, outputs, ref terms @ ..] = self.edges[..] else { unreachable!("there are two leading edges") };
        let parts = outputs.len.div_ceil(CHANNELS);
        self.split.run(job.pool, |_, claims| {
            for unit in claims.flatten() {
                let channels = piece(unit % parts, CHANNELS, outputs.len);
                let [from, to] = [[groups.from, outputs.from], [groups.to, outputs.to]].map(|[group, channel]| {
                    ((unit / parts) as isize * group + channels.start as isize * channel) * self.size as isize
                });
                let mut edges = PerAxis::from_slice(terms);
                edges.insert(
                    if self.lanes == Lanes::Row { 0 } else { terms.len() },
                    Edge { len: channels.len(), ..outputs },
                );
                // SAFETY: these channels lie within the weights and within the copy, and are this unit's alone.
                unsafe {
                    copy_box(
                        self.size,
                        job.inputs[1].get().offset(from),
                        job.scratch.get().offset(to),
                        edges.into_iter(),
                    )
                };
            }
        });
    }
}
