//! The transforms of every line along one axis, shared among threads.
//!
//! One of the other axes is cut into groups of lines, which is what `strida-fft` takes at a call. Threads take whole
//! groups, or all work on each line if those are few and long. A pass holds no tables, so remembering it pins none.

use std::sync::Arc;

use strida_core::{Layout, Result};
use strida_fft::{Form, Lines, MAX_TILES, Method, Plan, Refused, Team, Transform};
use strida_kernels::copy_matrix;
use strida_threads::{Pool, piece};

use crate::axes::{self, Axes, Axis};
use crate::task::{Address, Scratch, Split};

/// The fewest elements in a group, which spreads the cost of finding it over short lines.
const GROUP_ELEMENTS: usize = 2048;
/// The strided lines that are made dense together. Fewer would use part of each cache line; more would leave the cache.
const STAGED_LINES: usize = 16;
/// The most bytes of such lines, unless one is longer.
const STAGED_BYTES: usize = 4 << 20;
/// The picoseconds of a line that earn it a thread, which must fetch half of it from another core's cache. Where that
/// is on another die, a shorter line takes up to twice as long on two threads as on one.
const SHARED_LINE_COST: usize = 25_000_000;
/// The lines for each thread from which taking them whole balances well enough.
const LINES_PER_THREAD: usize = 4;
/// The most scratch that each thread has to itself. Longer lines are shared, however many there are.
const SEAT_BYTES: usize = 16 << 20;

/// What a pass must do.
pub(super) struct Request<'a> {
    pub(super) name: &'static str,
    pub(super) transform: Transform,
    pub(super) scale: f64,
    /// The part of the source that has values and is needed.
    pub(super) shape: &'a [usize],
    pub(super) axis: usize,
    /// The layouts of the source and the destination.
    pub(super) sides: [&'a Layout; 2],
    pub(super) in_place: bool,
}

/// The source or the destination.
#[derive(Clone, Copy)]
struct Side {
    /// The bytes in an element.
    size: usize,
    len: usize,
    step: isize,
    pitch: isize,
    /// Where a dense copy of a group is in a seat's scratch, if the method needs one.
    staged: Option<usize>,
}

impl Side {
    /// The lines that the transform sees, for a group that starts `at`.
    fn lines(&self, at: *mut u8, scratch: *mut u8) -> Lines {
        match self.staged {
            Some(offset) => {
                Lines { at: scratch.wrapping_add(offset), len: self.len, step: 1, pitch: self.len as isize }
            }
            None => Lines { at, len: self.len, step: self.step, pitch: self.pitch },
        }
    }
}

pub(super) struct Pass {
    name: &'static str,
    transform: Transform,
    method: Method,
    scale: f64,
    sides: [Side; 2],
    /// The length of the axis that is cut into groups.
    lines: usize,
    group: usize,
    outer: Axes,
    split: Split,
    /// The threads that share each line.
    team: usize,
    seat_bytes: usize,
}

fn find_plan(name: &'static str, transform: Transform, method: Method) -> Result<Arc<dyn Plan>> {
    let plan = || strida_fft::plan(transform, method).map_err(|Refused(bytes)| bytes);
    strida_core::reserve::retry(plan).map_err(|error| error.during(name))
}

/// Takes the axis to cut into groups: one whose lines are neighbours and fill half the `lanes`, or else the longest.
fn take_grouped(axes: &mut Axes, lanes: usize) -> Axis {
    let merit = |axis: &Axis| (axis.strides[1] == 1 && 2 * axis.len >= lanes, axis.len);
    (0..axes.len()).max_by_key(|&index| merit(&axes[index])).map_or_else(|| Axis::unit(2), |index| axes.remove(index))
}

impl Pass {
    pub(super) fn new(request: Request<'_>, threads: usize) -> Result<Pass> {
        let Request { name, transform, scale, shape, axis, sides: layouts, in_place } = request;
        let axis_of =
            |axis: usize| Axis { len: shape[axis], strides: layouts.iter().map(|side| side.strides()[axis]).collect() };
        let mut outer = axes::merge(layouts[1].axis_order().into_iter().filter(|&other| other != axis).map(axis_of));
        let lanes = transform.lanes();
        let (along, grouped) = (axis_of(axis), take_grouped(&mut outer, lanes));
        let lens = [along.len, if transform.form == Form::RealToHalf { transform.len / 2 + 1 } else { transform.len }];
        let mut sides = [0, 1].map(|side| Side {
            size: transform.form.parts()[side] * if transform.double { size_of::<f64>() } else { size_of::<f32>() },
            len: lens[side],
            step: if lens[side] > 1 { along.strides[side] } else { 1 },
            pitch: grouped.strides[side],
            staged: None,
        });

        let method = transform.method(grouped.len, sides.iter().all(|side| side.step == 1));
        let is_staged = [sides[0].step != 1 || in_place, sides[1].step != 1].map(|is| is && method == Method::Along);
        let group = match method {
            Method::Across => {
                let tiles = if sides.iter().any(|side| side.pitch == 1) { MAX_TILES } else { 1 };
                let share = (axes::volume(&outer) * grouped.len).div_ceil(threads).max(1);
                (GROUP_ELEMENTS / transform.len).max(tiles * lanes).min(share).next_multiple_of(lanes)
            }
            Method::Along if is_staged == [false; 2] => (GROUP_ELEMENTS / transform.len).max(1),
            Method::Along => (STAGED_BYTES / sides[1].size / lens[1]).clamp(1, STAGED_LINES),
        };
        let group = group.min(grouped.len.max(1));
        let groups = axes::volume(&outer) * grouped.len.div_ceil(group);

        let plan = find_plan(name, transform, method)?;
        let are_few = groups < LINES_PER_THREAD * threads && !groups.is_multiple_of(threads);
        let is_shared = method == Method::Along && (are_few || plan.scratch_bytes(1) > SEAT_BYTES);
        let team = if is_shared { (transform.cost() / SHARED_LINE_COST).clamp(1, threads) } else { 1 };
        let split = Split::new(groups, transform.cost().saturating_mul(group), if team > 1 { 1 } else { threads });

        let mut seat = Scratch { bytes: plan.scratch_bytes(team) };
        for (side, is_staged) in sides.iter_mut().zip(is_staged) {
            side.staged = is_staged.then(|| seat.reserve(group * side.len * side.size));
        }
        let (lines, seat_bytes) = (grouped.len, seat.bytes);
        Ok(Pass { name, transform, method, scale, sides, lines, group, outer, split, team, seat_bytes })
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.seat_bytes.saturating_mul(self.split.threads)
    }

    /// # Safety
    ///
    /// The addresses are those of the source, the destination and the scratch that were planned for.
    pub(super) unsafe fn run(&self, pool: &Pool, from: Address, to: Address, scratch: Address) -> Result<()> {
        let plan = find_plan(self.name, self.transform, self.method)?;
        self.split.run(pool, |seat, claims| {
            let scratch = Address::new(scratch.get().wrapping_add(seat * self.seat_bytes));
            for group in claims.flatten() {
                // SAFETY: the group's lines, and the seat's scratch, are this thread's alone.
                unsafe { self.run_group(&*plan, [from, to], group, Team { pool, threads: self.team, scratch }) };
            }
        });
        Ok(())
    }

    unsafe fn run_group(&self, plan: &dyn Plan, origins: [Address; 2], mut number: usize, team: Team<'_>) {
        let lines = piece(axes::take_digit(&mut number, self.lines.div_ceil(self.group)), self.group, self.lines);
        let [from, to] = [0, 1].map(|side| {
            let offset = axes::offset(&self.outer, side, number) + lines.start as isize * self.sides[side].pitch;
            origins[side].get().wrapping_offset(offset * self.sides[side].size as isize)
        });
        let ([source, target], count) = (&self.sides, lines.len());
        let (input, output) = (source.lines(from, team.scratch.get()), target.lines(to, team.scratch.get()));
        // SAFETY: a staged side has room for a group after the plan's own scratch, and staging makes the lines dense
        // and apart from their results wherever the method needs that.
        unsafe {
            if source.staged.is_some() && source.len > 0 {
                copy_matrix(
                    source.size,
                    from,
                    [source.pitch, source.step],
                    input.at,
                    [input.pitch, 1],
                    [count, source.len],
                );
            }
            plan.run(input, output, count, self.scale, team);
            if target.staged.is_some() {
                copy_matrix(
                    target.size,
                    output.at,
                    [output.pitch, 1],
                    to,
                    [target.pitch, target.step],
                    [count, target.len],
                );
            }
        }
    }
}
