//! Products whose `b` was packed beforehand, into panels that each span all of k.
//!
//! That form can be read in blocks of any depth. So a plan takes its order of summation from the plan for `b` as it
//! lay, and gives the same bits. For the order of a dot product, the steps are dealt into a *hand* for each lane, and
//! the hands' sums are added in the tree that adds up a vector.
//!
//! All the strips of a task pass over one *leg* of a panel before the next, and share the prefetching of that next one.
//! So `b` comes from memory in one even stream.

use strida_element::DType;
use strida_simd::CACHE_LINE;
use strida_threads::{Pool, SharedPtr, piece, pieces};

use crate::job::{Job, Part, Seat};
use crate::kernel::{DOT_ROWS, End, Kernels, Leg, Pack, lane_at};
use crate::layout::{Axis, Matrix, Panels, staggered};
use crate::plan::{Extent, Method, Plan, Shape, even_step, step_within, tasks_for, threads_for};
use crate::scratch::Regions;

/// The most rows in a task. More read `b` less often; fewer keep `a` and the result in the second-level cache.
const TASK_ROWS: usize = 144;
/// With fewer panels than this for each thread, the rows are shared too. That evens out the work, and rereads `b`.
const PANELS_PER_THREAD: usize = 3;
/// The most of the result in a task. More reads `a` less often; less is still in cache when it is finished.
const RESULT_BYTES: usize = 256 << 10;
/// The most of `a` that passes over a panel at once. More reads longer runs of `b`, until it leaves the cache.
const LEFT_BYTES: usize = 256 << 10;
/// The part of a panel in a leg, for each strip. More sets sums aside less often; less is prefetched more evenly.
const LEG_BYTES: usize = 12 << 10;
/// The most rows that gain if `b` is converted, which each task does anew.
const CONVERTED_ROWS: usize = 2 * TASK_ROWS;
/// The fewest rows, and the least size of each, that gain on dot products. With less, a tile of those stays in the
/// first-level cache. So it does with vectors narrower than a cache line.
const DOTS_ROWS: usize = 4;
const DOTS_BYTES: usize = 5 << 10;

/// A planned copy of a right factor into the form that [`Gemm::packed`](crate::Gemm::packed) reads.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    copy: Pack,
    k: usize,
    n: usize,
    /// Of the source, in bytes.
    strides: [isize; 2],
    size: usize,
    panel: usize,
    threads: usize,
}

impl Packing {
    /// Plans the copy of `k` rows and `n` columns on up to `threads` threads. Their number does not change the result.
    ///
    /// # Panics
    ///
    /// If the dtype is bool.
    pub fn new(dtype: DType, k: Axis<1>, n: Axis<1>, threads: usize) -> Packing {
        let (kernels, size) = (Kernels::of(dtype), dtype.size());
        let strides = [k, n].map(|axis| axis.strides[0].wrapping_mul(size as isize));
        let threads = threads_for(Shape { m: 1, n: n.len, k: k.len, a: strides, b: strides, size }.cost(), threads);
        Packing { copy: kernels.rearrange, k: k.len, n: n.len, strides, size, panel: kernels.widths().1, threads }
    }

    /// The size of the packed form.
    pub fn bytes(&self) -> usize {
        self.n.div_ceil(self.panel).saturating_mul(staggered(self.k * self.panel * self.size))
    }

    /// Writes every byte of `packed`. It allocates nothing.
    ///
    /// # Safety
    ///
    /// `b` points to the element at index 0, and is valid for reads at every index. `packed` is valid for
    /// [`Packing::bytes`], and nothing else uses it. Both are aligned for the dtype.
    pub unsafe fn run(&self, b: *const u8, packed: *mut u8, pool: &Pool) {
        let Packing { k, n, size, panel, .. } = *self;
        let (b, packed) = (Matrix::new(b, self.strides), SharedPtr::new(packed));
        pool.run(self.threads, n.div_ceil(panel), |_, indices| {
            for index in indices {
                let (columns, all) = (piece(index, panel, n), Panels::packed(packed.get(), k, panel, size));
                let to = Panels { first: all.first.shifted(index as isize * all.step), ..all };
                let filled = if columns.len() == panel { k * panel * size } else { 0 };
                // SAFETY: each panel is one thread's, and lies within the caller's memory.
                unsafe {
                    to.first.start.add(filled).write_bytes(0, to.step as usize - filled);
                    (self.copy)(k, columns.len(), b.from(0, columns.start), to);
                }
            }
        });
    }
}

/// How a plan passes down a packed panel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passage {
    /// The steps along k that are summed apart, and then added to the result.
    period: usize,
    /// One period, or as many short ones as fit a leg.
    run: usize,
    /// Into how many sums the steps of a run are dealt in turn: one, or as many as a dot product has lanes.
    hands: usize,
    /// The most steps in a leg.
    leg: usize,
    /// Where a seat's scratch holds the sums that are set aside.
    held: usize,
}

impl Passage {
    /// The levels of held sums: one for each of the tree over the hands, and the last for a sum between its legs.
    fn levels(hands: usize) -> usize {
        hands.ilog2() as usize + 1
    }
}

impl Plan {
    /// Whether a packed `b` can give this plan's bits, and sooner. `shape` is as it was asked for.
    fn gains(&self, shape: &Shape, kernels: &Kernels) -> bool {
        let (Shape { m, n, k, .. }, size, (lanes, panel)) = (*shape, kernels.size, kernels.widths());
        let beats_method = match self.method {
            Method::Blocks => self.transposed || self.packed_b.is_some(),
            Method::Stream => !self.transposed && m > 1 && !shape.b_is_resident(),
            Method::Dots => {
                // What is left over from the tiles of dot products is summed in yet another order.
                let is_tiled = self.transposed && n.is_multiple_of(DOT_ROWS);
                is_tiled && m >= DOTS_ROWS && k >= DOTS_BYTES / size && lanes * size == CACHE_LINE
            }
        };
        beats_method && n >= panel && !kernels.legs.is_empty() && (shape.size == size || m <= CONVERTED_ROWS)
    }

    /// The plan that gives the bits of this one from a packed `b`, if it is faster. `shape` is as it was asked for.
    pub(crate) fn packed(&self, shape: Shape, count: usize, kernels: &Kernels, threads: usize) -> Option<Plan> {
        if !self.gains(&shape, kernels) {
            return None;
        }
        let (Shape { m, n, .. }, size, (lanes, panel)) = (shape, kernels.size, kernels.widths());
        let (period, splits, converts) = (self.block.depth, self.grid[2], shape.size != size);
        let hands = if self.method == Method::Dots { lanes } else { 1 };
        let reads_narrow = converts && m <= kernels.narrow_legs.len();

        let (cost, strip_rows) = (shape.cost().saturating_mul(count), kernels.legs.len());
        let threads = threads_for(cost, threads);
        let wanted = tasks_for(cost, threads).div_ceil(count * splits);
        let sharing = (PANELS_PER_THREAD * threads).div_ceil(count * splits).min(wanted).div_ceil(n.div_ceil(panel));
        let rows = even_step(m, m.div_ceil(TASK_ROWS).max(sharing.min(m / (2 * strip_rows))), strip_rows);
        let row_parts = m.div_ceil(rows);
        let columns = even_step(n, wanted.div_ceil(row_parts).max((rows * n * size).div_ceil(RESULT_BYTES)), panel);

        let longest = LEG_BYTES / (panel * size) * rows.div_ceil(strip_rows).max(2);
        let run = if hands > 1 { period } else { (longest / period).max(1) * period };
        let runs = if hands > 1 { 1 } else { (LEFT_BYTES / (rows * run * size)).max(1) };
        let depth = (runs * run).min(self.task.depth);
        let leg = step_within(run.div_ceil(hands), longest, 1);
        let grid = [row_parts, n.div_ceil(columns), splits];
        let tasks = count * grid.iter().product::<usize>();
        let threads = threads.min(tasks);

        let mut seat = Regions::default();
        let held = seat.add(rows * Passage::levels(hands) * panel * size);
        let packs_a = converts || hands > 1 || !shape.a_is_near();
        Some(Plan {
            passage: Some(Passage { period, run, hands, leg, held }),
            transposed: false,
            shape,
            reads_narrow,
            task: Extent { rows, columns, depth: self.task.depth },
            block: Extent { rows, columns: panel, depth },
            grid,
            tasks,
            tasks_per_chunk: 1,
            threads,
            packed_a: packs_a.then(|| seat.add(rows * staggered(depth.next_multiple_of(hands) * size))),
            packed_b: (converts && !reads_narrow).then(|| seat.add(leg * panel * size)),
            stage: (converts && splits == 1).then(|| seat.add(rows * staggered(columns * size))),
            seat_bytes: seat.seat_bytes(threads),
            scratch_bytes: threads * seat.seat_bytes(threads) + count * splits * self.partial_bytes,
            ..*self
        })
    }
}

/// Rows of a result, in strips whose heights differ by one at most.
#[derive(Clone, Copy)]
struct Strips {
    kernels: &'static [unsafe fn(&Leg)],
    count: usize,
    height: usize,
    /// How many of the first have one more row.
    taller: usize,
    /// The size of a row of a packed panel, and each strip's share of that and of a cache line.
    row_bytes: usize,
    shares: [usize; 2],
}

impl Strips {
    fn new(kernels: &'static [unsafe fn(&Leg)], rows: usize, row_bytes: usize) -> Strips {
        let count = rows.div_ceil(kernels.len());
        let shares = [row_bytes, CACHE_LINE].map(|bytes| bytes.div_ceil(count));
        Strips { kernels, count, height: rows / count, taller: rows % count, row_bytes, shares }
    }

    /// Computes every strip of `leg`. They share its prefetching: by rows if those are adjacent, and else within each.
    #[inline(always)]
    unsafe fn run(&self, mut leg: Leg) {
        let ([of_row, of_line], pitch) = (self.shares, leg.ahead.down as usize);
        let (down, step) = if pitch == self.row_bytes { (of_row, of_row * leg.depth) } else { (pitch, of_row) };
        leg.ahead = Matrix::new(leg.ahead.start, [down as isize, of_line as isize]);
        for strip in 0..self.count {
            let rows = self.height + usize::from(strip < self.taller);
            // SAFETY: these rows are among the caller's.
            unsafe { self.kernels[rows - 1](&leg) };
            (leg.a, leg.held) = (leg.a.from(rows, 0), leg.held.from(rows, 0));
            leg.ahead = leg.ahead.shifted(step as isize);
            if let End::Written { c, .. } = &mut leg.end {
                *c = c.from(rows, 0);
            }
        }
    }
}

/// One thread's state while it runs a task.
struct Walker<'a> {
    job: &'a Job<'a>,
    passage: Passage,
    strips: Strips,
    held: Matrix,
    /// Where a leg of `b` is converted, if the kernel cannot read it as it is.
    widened: Option<Matrix>,
}

impl Job<'_> {
    /// Sums a task's `part` into `c`. `a` starts at the part's first row, and `c` at its first element.
    ///
    /// # Safety
    ///
    /// As for [`Job::run`], and nothing else uses `c` or the seat.
    #[inline(never)]
    pub(crate) unsafe fn sum_panels(&self, part: &Part, passage: Passage, a: Matrix, c: Matrix, seat: &mut Seat) {
        let (&Plan { shape: Shape { m, n, k, size, .. }, panel, block, .. }, kernels) = (self.plan, self.kernels);
        let legs = if self.plan.reads_narrow { kernels.narrow_legs } else { kernels.legs };
        let walker = Walker {
            job: self,
            passage,
            strips: Strips::new(legs, part.rows.len(), panel * size),
            held: Matrix::dense(
                seat.memory.wrapping_add(passage.held),
                Passage::levels(passage.hands),
                panel * kernels.size,
            ),
            widened: self
                .plan
                .packed_b
                .map(|offset| Matrix::dense(seat.memory.wrapping_add(offset), panel, kernels.size)),
        };
        let all = Panels::packed(self.b.start, k, panel, size);
        let at = |depth: usize, column: usize| all.first.from(depth, 0).shifted((column / panel) as isize * all.step);
        for depths in pieces(part.depths.clone(), block.depth) {
            // SAFETY: the block lies within the task, and the plan sized the seat for it.
            let a = unsafe { walker.block_of_a(a.from(0, depths.start), part.rows.len(), depths.len(), seat) };
            for columns in pieces(part.columns.clone(), panel) {
                let (b, c) = (at(depths.start, columns.start), c.from(0, columns.start - part.columns.start));
                // Where this thread is likely to go on, in this task or the one after it.
                let after = match () {
                    _ if columns.end < part.columns.end => at(depths.start, columns.end),
                    _ if depths.end < part.depths.end => at(depths.end, part.columns.start),
                    _ if columns.end < n => at(part.depths.start, columns.end),
                    _ if part.rows.end < m => at(part.depths.start, 0),
                    _ if depths.end < k => at(depths.end, 0),
                    _ => b,
                };
                for run in pieces(0..depths.len(), passage.run) {
                    let add = depths.start + run.start > part.depths.start || (self.add && part.depths.start == 0);
                    let after = if run.end < depths.len() { b.from(run.end, 0) } else { after };
                    let (a, b) = (a.from(0, run.start), b.from(run.start, 0));
                    // SAFETY: the run lies within the task.
                    unsafe { walker.run([columns.len(), run.len()], a, [b, after], End::Written { c, add }) };
                }
            }
        }
    }
}

impl Walker<'_> {
    /// A block of `a` that the kernel can read. In each row, every hand's elements are together.
    unsafe fn block_of_a(&self, a: Matrix, rows: usize, depth: usize, seat: &mut Seat) -> Matrix {
        let (Job { plan, kernels, .. }, hands) = (self.job, self.passage.hands);
        let Some(offset) = plan.packed_a else { return a };
        let packed = self.job.staggered_rows(seat, offset, depth.next_multiple_of(hands));
        if seat.holds.replace((a, rows, depth)) == Some((a, rows, depth)) {
            return packed;
        }
        // SAFETY: the caller vouches for the block and the seat.
        unsafe {
            if hands == 1 {
                (kernels.pack)(rows, depth, a, Panels::of(packed, depth));
                return packed;
            }
            let (rounds, longest) = (depth / hands, depth.div_ceil(hands));
            for row in 0..rows {
                let from = Matrix::new(a.at(row, 0), [a.across, hands as isize * a.across]);
                let to = Matrix::dense(packed.at(row, 0), longest, kernels.size);
                (kernels.pack)(hands, rounds, from, Panels::of(to, longest));
                (kernels.pack)(depth % hands, 1, from.from(0, rounds), Panels::of(to.from(0, rounds), 1));
            }
        }
        packed
    }

    /// Sums one run of one panel, whose last leg prefetches what comes `after` it.
    #[inline(always)]
    unsafe fn run(&self, [columns, depth]: [usize; 2], a: Matrix, [b, after]: [Matrix; 2], end: End) {
        let (Passage { period, hands, leg, .. }, kernels) = (self.passage, self.job.kernels);
        let hand_at = |place| if hands == 1 { 0 } else { lane_at(place, hands, kernels.size) };
        let dealt = |b: Matrix, hand| Matrix { down: hands as isize * b.down, ..b.from(hand, 0) };
        let steps = |hand: usize| (depth + hands - 1 - hand) >> hands.ilog2();
        let (pause, mut next) = (Passage::levels(hands) - 1, 0);
        for place in 0..hands {
            let (hand, is_last) = (next, place + 1 == hands);
            next = if is_last { 0 } else { hand_at(place + 1) };
            let (a, own, after) =
                (a.from(0, hand * steps(0)), dealt(b, hand), dealt(if is_last { after } else { b }, next));
            // A binary counter: each finished subtree is added to the one beside it.
            let carries = place.trailing_ones() as usize;
            let end = if is_last { end } else { End::Held(carries) };
            let mut done = 0;
            // A hand with no steps still has its place in the tree.
            loop {
                let (depth, mut b) = (leg.min(steps(hand) - done), own.from(done, 0));
                let ends = done + depth == steps(hand);
                let (carries, end, ahead) =
                    if ends { (carries, end, after) } else { (0, End::Held(pause), b.from(depth, 0)) };
                let (a, resumes) = (a.from(0, done), (done > 0).then_some(pause));
                // SAFETY: the leg lies within the run, and the seat has room for it.
                unsafe {
                    if let Some(widened) = self.widened {
                        (kernels.pack)(depth, columns, b, Panels::of(widened, columns));
                        b = widened;
                    }
                    self.strips.run(Leg {
                        columns,
                        depth,
                        period,
                        a,
                        b,
                        held: self.held,
                        resumes,
                        carries,
                        end,
                        ahead,
                    });
                }
                if ends {
                    break;
                }
                done += depth;
            }
        }
    }
}
