//! The one way through: infer the result, then have the backend plan and run.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use crate::op::{Inferred, Op, element};
use crate::{Constant, Context, DType, Layout, Result, Storage, error, is_watched, profile, trace};

/// What is known of an operand without its data. It prints as `f32[3, 4]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spec<'a> {
    /// The type of the elements.
    pub dtype: DType,
    /// Where the elements lie.
    pub layout: &'a Layout,
}

impl fmt::Display for Spec<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.layout.shape())
    }
}

impl Spec<'_> {
    /// The bytes of its storage from the lowest element to the end of the highest.
    #[inline]
    pub fn byte_range(&self) -> Range<usize> {
        self.layout.start() * self.dtype.size()..self.layout.end() * self.dtype.size()
    }

    /// Panics unless every element lies in `storage`, aligned.
    #[inline(always)]
    fn assert_within(&self, storage: &Storage) {
        let fits = self.layout.end() * self.dtype.size() <= storage.size();
        assert!(fits && storage.as_ptr().addr() & (self.dtype.align() - 1) == 0, "a layout does not suit its storage");
    }
}

/// Where an input's elements come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Storage, which the layout lies within.
    Stored(&'a Storage),
    /// One value, at every index.
    Constant(&'a Constant),
}

/// An input of an operation.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    spec: Spec<'a>,
    source: Source<'a>,
}

impl<'a> Operand<'a> {
    /// Elements of `storage`.
    ///
    /// # Panics
    ///
    /// An element lies outside the storage, or is not aligned.
    #[inline(always)]
    pub fn stored(spec: Spec<'a>, storage: &'a Storage) -> Self {
        spec.assert_within(storage);
        Operand { spec, source: Source::Stored(storage) }
    }

    /// One value, with no axes.
    #[inline]
    pub fn constant(constant: &'a Constant) -> Self {
        static NO_AXES: Layout = Layout::SCALAR;
        Operand { spec: Spec { dtype: constant.dtype(), layout: &NO_AXES }, source: Source::Constant(constant) }
    }

    /// The dtype and layout.
    #[inline]
    pub fn spec(&self) -> Spec<'a> {
        self.spec
    }

    /// Where the elements come from.
    #[inline]
    pub fn source(&self) -> Source<'a> {
        self.source
    }
}

/// A place for a result of an operation.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    spec: Spec<'a>,
    storage: &'a Storage,
}

impl<'a> Output<'a> {
    /// Elements of `storage`.
    ///
    /// # Panics
    ///
    /// An element lies outside the storage, or is not aligned.
    #[inline]
    pub fn new(spec: Spec<'a>, storage: &'a Storage) -> Self {
        spec.assert_within(storage);
        Output { spec, storage }
    }

    /// The dtype and layout.
    #[inline]
    pub fn spec(&self) -> Spec<'a> {
        self.spec
    }

    /// The storage to write.
    #[inline]
    pub fn storage(&self) -> &'a Storage {
        self.storage
    }
}

/// A new result.
#[expect(missing_docs, reason = "the names say it all")]
pub struct Array {
    pub dtype: DType,
    pub layout: Layout,
    pub storage: Storage,
}

/// Runs `op`, which has one result, into new storage.
///
/// A layout is large enough that moving it about would dominate a small operation. So it stays where the rule left it
/// until the end, and the caller's own type is built in place.
#[inline(always)]
pub fn apply<T: From<Array>>(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>]) -> Result<T> {
    if !is_routine(context, inputs) {
        return apply_with_care(context, op, inputs);
    }
    if let Op::Element(step) = op
        && let Some(spec) = element::like_operand(*step, inputs)
    {
        let storage = run_into_new(context, op, inputs, spec)?;
        return Ok(Array { dtype: spec.dtype, layout: spec.layout.clone(), storage }.into());
    }
    assert_eq!(op.results(), 1, "`apply_all` runs an operation with several results");
    match &op.apply_rule(inputs, 0) {
        &Ok(Inferred { dtype, ref layout }) => {
            let storage = run_into_new(context, op, inputs, Spec { dtype, layout })?;
            Ok(Array { dtype, layout: layout.clone(), storage }.into())
        }
        Err(error) => Err(op.blame(error.clone(), inputs)),
    }
}

#[cold]
#[inline(never)]
fn apply_with_care<T: From<Array>>(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>]) -> Result<T> {
    apply_all(context, op, inputs).map(|[result]| result)
}

/// Runs `op`, which has `N` results, into new storage.
pub fn apply_all<T: From<Array>, const N: usize>(
    context: &Context,
    op: &Op<'_>,
    inputs: &[Operand<'_>],
) -> Result<[T; N]> {
    let mut results = apply_each(context, op, inputs)?.into_iter();
    assert_eq!(results.len(), N, "the operation has `N` results");
    Ok(std::array::from_fn(|_| results.next().expect("they were counted").into()))
}

/// Runs `op`, which has any number of results, into new storage.
pub fn apply_each(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>]) -> Result<SmallVec<[Array; 3]>> {
    let context = &*runner(context, op, inputs)?;
    let mut results = SmallVec::<[Array; 3]>::new();
    // SAFETY: the layouts are packed, so the run writes every byte, and nothing else has seen the storage.
    unsafe {
        for result in 0..op.results() {
            let Inferred { dtype, layout } = op.infer(inputs, result)?;
            let storage = allocate(context, op, Spec { dtype, layout: &layout })?;
            results.push(Array { dtype, layout, storage });
        }
        let outputs = results
            .iter()
            .map(|Array { dtype, layout, storage }| Output { spec: Spec { dtype: *dtype, layout }, storage });
        execute(context, op, inputs, &outputs.collect::<SmallVec<[_; 3]>>())?;
    }
    Ok(results)
}

/// Uninitialised storage for a result of `op`.
#[inline(always)]
unsafe fn allocate(context: &Context, op: &Op<'_>, spec: Spec<'_>) -> Result<Storage> {
    // SAFETY: the caller initialises the storage.
    let storage = unsafe { context.allocate(context, spec.layout.len() * spec.dtype.size()) };
    storage.map_err(|error| error.during(op.name()).with([spec]))
}

/// `spec` is what `op` infers from `inputs`.
#[inline(always)]
fn run_into_new(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>], spec: Spec<'_>) -> Result<Storage> {
    // SAFETY: an inferred layout is packed, so the run writes every byte, and nothing else has seen the storage.
    unsafe {
        let storage = allocate(context, op, spec)?;
        if !spec.layout.is_empty() {
            context.execute(context, op, inputs, &[Output { spec, storage: &storage }])?;
        }
        Ok(storage)
    }
}

/// Runs `op` into `outputs`.
///
/// An elementwise result is broadcast to its output, which may have any layout without overlap, as may a scatter's.
/// Other outputs have the layout that [`Op::infer`] gives.
///
/// # Safety
///
/// The outputs are writable, and nothing else uses them meanwhile. An output overlaps no other operand, except that an
/// elementwise one may have exactly the positions of an input that no later step reads, and a scatter's those of its
/// data.
pub unsafe fn apply_into(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>], outputs: &[Output<'_>]) -> Result<()> {
    let context = &*runner(context, op, inputs)?;
    if outputs.len() != op.results() {
        return Err(error!(Value, op.name(), "expected {} outputs, not {}", op.results(), outputs.len()));
    }
    for (index, Output { spec, storage }) in outputs.iter().enumerate() {
        check_device(context, op, storage)?;
        assert!(context.is_trace() || !storage.context().is_trace(), "traced storage is written in its trace");
        let Inferred { dtype, layout } = op.infer(inputs, index)?;
        let suits = match op {
            Op::Element(_) => layout.broadcasts_to(spec.layout.shape()) && !spec.layout.may_overlap(),
            Op::Fused(_) | Op::Scatter(_) => layout.same_shape(spec.layout) && !spec.layout.may_overlap(),
            _ => layout == *spec.layout,
        };
        if !suits || dtype != spec.dtype {
            let result = Spec { dtype, layout: &layout };
            return Err(error!(Shape, op.name(), "the result, {result}, does not suit the output, {spec}"));
        }
    }
    // SAFETY: the operands passed their checks, and the caller vouches for access.
    unsafe { execute(context, op, inputs, outputs) }
}

/// [`Backend::execute`](crate::Backend::execute), unless there is nothing to compute, in sight of any profiler.
#[inline(always)]
unsafe fn execute(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>], outputs: &[Output<'_>]) -> Result<()> {
    if outputs.iter().all(|output| output.spec.layout.is_empty()) {
        return Ok(());
    }
    // SAFETY: the caller's conditions are passed on.
    let run = || unsafe { context.execute(context, op, inputs, outputs) };
    let is_real = || outputs[0].storage.handle::<trace::Unknown>().is_none();
    if is_watched() && is_real() { profile::measure(op, inputs, outputs, run) } else { run() }
}

/// Whether every operand is in `context`, and nothing looks on.
#[inline(always)]
fn is_routine(context: &Context, inputs: &[Operand<'_>]) -> bool {
    !is_watched() && storages(inputs).all(|storage| storage.context() == context)
}

#[inline(always)]
fn storages<'a>(inputs: &[Operand<'a>]) -> impl Iterator<Item = &'a Storage> {
    inputs.iter().filter_map(|input| if let Source::Stored(storage) = input.source { Some(storage) } else { None })
}

/// What runs `op`: the trace that records one of `inputs`, or else `context`.
#[inline]
fn runner<'a>(context: &'a Context, op: &Op<'_>, inputs: &[Operand<'_>]) -> Result<Cow<'a, Context>> {
    if is_routine(context, inputs) {
        return Ok(Cow::Borrowed(context));
    }
    storages(inputs).try_for_each(|storage| check_device(context, op, storage))?;
    Ok(storages(inputs).find_map(trace::recorder).map_or(Cow::Borrowed(context), Cow::Owned))
}

fn check_device(context: &Context, op: &Op<'_>, storage: &Storage) -> Result<()> {
    let (ours, theirs) = (context.device(), storage.context().device());
    if ours == theirs { Ok(()) } else { Err(error!(Device, op.name(), "the operands are on {ours} and on {theirs}")) }
}
