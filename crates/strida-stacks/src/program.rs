//! A planned routine: a workspace, stages that read an operand and compute, and results to write. None of it is generic.

use std::ops::Range;

use strida_element::DType;

use crate::lanes::{ForWidth, MAX_LANES, Mask, Real, Width, vector_bytes, with_width};
use crate::matrix::{Area, Work};
use crate::number::{Complex, Number};
use crate::route::{Route, SPARE_SLOT, ZERO_SLOT};
use crate::transfer::{Choose, Transfer, Transfers};
use crate::{Failure, Refusal, Stack, group_len};

/// The picoseconds of one step on vectors: a multiply-add with its loads and stores.
const STEP_COST: usize = 400;
/// The steps that it takes to move a vector in or out.
const STEPS_PER_WORD: usize = 3;
/// The steps that it takes to start a stage or a result.
const STEPS_PER_CALL: usize = 40;
/// The shortest rows that repay packing and unpacking.
const MIN_PACKED_COLUMNS: usize = 8;

/// The first lane that an algorithm refused, and why.
pub(crate) struct Refused(usize, Refusal);

/// Refuses `lanes`, if there are any.
#[inline(always)]
pub(crate) fn refuse<W: Width>(lanes: Mask<W>, refusal: Refusal) -> Result<(), Refused> {
    lanes.first().map_or(Ok(()), |lane| Err(Refused(lane, refusal)))
}

/// A computation on areas of the workspace.
pub(crate) trait Algorithm: Send + Sync + 'static {
    /// It is `#[inline(always)]`, as is all that it calls without [`Width::enter`].
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused>;
}

/// An algorithm for one dtype. It takes the workspace of the program that it was made for.
type Kernel = Box<dyn Fn(*mut u8) -> Result<(), Refused> + Send + Sync>;

struct Compile<A> {
    algorithm: A,
    is_complex: bool,
}

impl<A: Algorithm> ForWidth for Compile<A> {
    type Output = Kernel;

    fn make<W: Width>(self) -> Kernel {
        fn kernel<W: Width, T: Number<W>>(algorithm: impl Algorithm) -> Kernel {
            Box::new(move |work| {
                W::enter(
                    #[inline(always)]
                    // SAFETY: only a `Worker` calls a kernel, with a workspace that holds every area of its program.
                    || algorithm.run::<W, T>(unsafe { Work::new(work) }),
                )
            })
        }
        if self.is_complex { kernel::<W, Complex<W>>(self.algorithm) } else { kernel::<W, Real<W>>(self.algorithm) }
    }
}

/// Reads the next operand, and computes.
struct Stage {
    route: Route,
    kernels: Vec<Kernel>,
}

/// A routine with every decision made but the addresses.
pub struct Program {
    dtype: DType,
    lanes: usize,
    /// The problems to solve, each in one lane, and how many of them each matrix of the batch makes.
    problems: usize,
    problems_per_matrix: usize,
    /// The vectors in the workspace.
    slots: usize,
    steps: usize,
    transfers: Transfers,
    stages: Vec<Stage>,
    results: Vec<(Route, Transfer)>,
}

impl Program {
    pub(crate) fn new(dtype: DType, a: &Stack) -> Program {
        assert!(matches!(dtype.real(), DType::F32 | DType::F64));
        Program {
            dtype,
            lanes: group_len(dtype),
            problems: a.count(),
            problems_per_matrix: 1,
            slots: SPARE_SLOT + 1,
            steps: 0,
            transfers: with_width(dtype.real().size(), Choose),
            stages: Vec::new(),
            results: Vec::new(),
        }
    }

    /// The groups in the batch, which threads may share.
    pub fn groups(&self) -> usize {
        self.problems.div_ceil(self.lanes)
    }

    /// A rough figure for one group, in picoseconds.
    pub fn group_cost(&self) -> usize {
        self.steps * STEP_COST
    }

    /// The size of each thread's workspace.
    pub fn workspace_bytes(&self) -> usize {
        self.slots * vector_bytes()
    }

    fn parts(&self) -> usize {
        self.dtype.size() / self.dtype.real().size()
    }

    /// Whether to [`pack`](crate::packing::pack) rows of `columns` elements, which takes a batch of one matrix.
    pub(crate) fn packs(&self, columns: usize) -> bool {
        self.problems == 1 && columns >= MIN_PACKED_COLUMNS
    }

    /// Makes each matrix of the batch into `problems` consecutive problems.
    pub(crate) fn spread(&mut self, problems: usize) {
        (self.problems, self.problems_per_matrix) = (self.problems * problems, problems);
    }

    /// Adds an area of the program's dtype, which starts as zeros and keeps its values from group to group.
    pub(crate) fn numbers(&mut self, rows: usize, columns: usize) -> Area {
        Area { parts: self.parts(), ..self.reals(rows, columns * self.parts()) }
    }

    /// As [`numbers`](Self::numbers), of real numbers.
    pub(crate) fn reals(&mut self, rows: usize, columns: usize) -> Area {
        let start = self.slots;
        self.slots += rows * columns;
        Area { start, rows, row_len: columns, parts: 1 }
    }

    /// Reads the next operand's elements to wherever `slot` puts them, and then runs `algorithm`.
    pub(crate) fn stage(
        &mut self,
        stack: &Stack,
        slot: impl Fn(usize, usize) -> Option<usize>,
        algorithm: impl Algorithm,
        steps: usize,
    ) {
        let route = Route::new(stack, self.parts(), &slot).tiled(self.lanes);
        self.steps += STEPS_PER_WORD * route.words.len();
        self.stages.push(Stage { route, kernels: Vec::new() });
        self.then(algorithm, steps);
    }

    /// Adds to the last stage an algorithm that takes about `steps` multiply-adds.
    pub(crate) fn then(&mut self, algorithm: impl Algorithm, steps: usize) {
        let kernel = with_width(self.dtype.real().size(), Compile { algorithm, is_complex: self.parts() == 2 });
        self.steps += STEPS_PER_CALL + steps * self.parts();
        self.stages.last_mut().expect("a stage comes first").kernels.push(kernel);
    }

    /// Writes the next result from wherever `slot` finds its elements, and zeros where it finds none.
    pub(crate) fn write(&mut self, stack: &Stack, slot: impl Fn(usize, usize) -> Option<usize>) {
        self.add_result(stack, self.parts(), &slot, self.transfers.write);
    }

    /// As [`write`](Self::write), for a real result.
    pub(crate) fn write_reals(&mut self, stack: &Stack, slot: impl Fn(usize, usize) -> Option<usize>) {
        self.add_result(stack, 1, &slot, self.transfers.write);
    }

    /// Writes an area that holds the numbers of rows, as `i64`.
    pub(crate) fn write_indices(&mut self, stack: &Stack, area: Area) {
        self.add_result(stack, 1, &|i, j| Some(area.slot(i, j)), self.transfers.write_indices);
    }

    fn add_result(
        &mut self,
        stack: &Stack,
        parts: usize,
        slot: &dyn Fn(usize, usize) -> Option<usize>,
        write: Transfer,
    ) {
        let route = Route::new(stack, parts, &|i, j| slot(i, j).or(Some(ZERO_SLOT))).tiled_for_writing(self.lanes);
        self.steps += STEPS_PER_CALL + STEPS_PER_WORD * route.words.len();
        self.results.push((route, write));
    }
}

/// One thread's part in a run of a [`Program`].
pub struct Worker<'a> {
    program: &'a Program,
    inputs: [*const u8; 2],
    outputs: [*mut u8; 3],
    work: *mut u8,
    /// The places of the matrices that a solve's first stage last ran on, whose outcome is still in the workspace.
    prepared: Option<(isize, isize)>,
}

impl<'a> Worker<'a> {
    /// A worker on operands and results whose elements at index zero are at `inputs` and `outputs`. Addresses beyond
    /// those that the routine has are ignored.
    ///
    /// # Safety
    ///
    /// While the worker lives, everything from each operand's lowest element to its highest can be read, and the results
    /// of the groups that it is given are its own to write. So are the [`Program::workspace_bytes`] at `work`, which is
    /// aligned to a cache line.
    pub unsafe fn new(program: &'a Program, inputs: [*const u8; 2], outputs: [*mut u8; 3], work: *mut u8) -> Self {
        // SAFETY: the caller vouches for the workspace.
        unsafe { work.write_bytes(0, program.workspace_bytes()) };
        Worker { program, inputs, outputs, work, prepared: None }
    }

    /// Computes `groups`, or stops at the first matrix that it refuses.
    pub fn run(&mut self, groups: Range<usize>) -> Result<(), Failure> {
        let &Program { lanes, problems, problems_per_matrix, ref stages, ref results, .. } = self.program;
        let (end, mut list) = (problems.min(groups.end * lanes), [0; MAX_LANES]);
        for number in (groups.start * lanes..end).step_by(lanes) {
            let group = (number, lanes.min(end - number));
            for (index, Stage { route, kernels }) in stages.iter().enumerate() {
                let places = route.places(group, lanes, &mut list);
                let (is_preparation, key) = (index + 1 < stages.len(), places.step.map(|step| (places.first, step)));
                if is_preparation {
                    if key.is_some() && key == self.prepared {
                        continue;
                    }
                    self.prepared = None;
                }
                let highest = match places.step {
                    Some(_) => places.lanes[lanes - 1].max(0),
                    None => places.lanes[..lanes].iter().fold(0, |highest, &place| place.max(highest)),
                };
                let has_room = places.first + highest + route.overhang as isize <= route.last_origin;
                // SAFETY: the places are in the batch, and with room a tile ends no later than the last matrix does.
                unsafe {
                    (self.program.transfers.read)(route, &places, self.inputs[index].cast_mut(), self.work, has_room)
                };
                for kernel in kernels {
                    kernel(self.work).map_err(|Refused(lane, refusal)| Failure {
                        matrix: (number + lane) / problems_per_matrix,
                        refusal,
                    })?;
                }
                if is_preparation {
                    self.prepared = key;
                }
            }
            for ((route, write), &output) in results.iter().zip(&self.outputs) {
                let has_room = route.overhang <= (end - number - group.1) * route.words.len();
                // SAFETY: the results are this worker's, as with room are those that a tile overhangs.
                unsafe { write(route, &route.places(group, lanes, &mut list), output, self.work, has_room) };
            }
        }
        Ok(())
    }
}
