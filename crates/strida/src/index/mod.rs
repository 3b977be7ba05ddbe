//! Reading and writing by index. Each way to ask for it becomes an [`Indexing`], which gathers or scatters.

mod along;
pub(crate) mod few;
mod mask;
mod selector;
mod stablehlo;

use smallvec::SmallVec;
use strida_core::layout::broadcast_shapes;
use strida_core::op::{Addressing, Bounds, Combine, Gather, Op, Scatter};
use strida_core::{DType, Kind, Operand, PerAxis, Result, Spec, error};

pub(crate) use self::mask::{only_mask, spread_mask};
pub(crate) use self::selector::Selection;
pub use self::selector::Selector;
pub use self::stablehlo::{GatherConfig, ScatterConfig};
use crate::arg::Term;
use crate::assign::Writer;
use crate::{Arg, Tensor};

/// The options of a scatter. A [`Combine`] alone converts to these.
#[derive(Clone, Copy, Debug, Default)]
pub struct Update {
    /// How an update meets the element that it lands on. The default is to replace it.
    pub combine: Combine,
    /// A promise that no two updates share an element, which a device may use. The CPU's result never depends on it.
    pub unique_indices: bool,
}

impl From<Combine> for Update {
    fn from(combine: Combine) -> Update {
        Update { combine, unique_indices: false }
    }
}

/// An [`Addressing`] with its indices, on behalf of a named operation.
#[derive(Clone)]
pub(crate) struct Indexing {
    pub(crate) name: &'static str,
    pub(crate) addressing: Addressing,
    /// Of `i64`, and computed.
    pub(crate) indices: SmallVec<[Tensor; 2]>,
}

impl Indexing {
    /// A space whose `axes` each have a length, and perhaps an axis of the data to walk.
    fn new(name: &'static str, axes: impl IntoIterator<Item = (usize, Option<usize>)>, bounds: Bounds) -> Indexing {
        let (shape, walks) = axes.into_iter().unzip();
        Indexing {
            name,
            addressing: Addressing { shape, walks, indexed: PerAxis::new(), bounds },
            indices: SmallVec::new(),
        }
    }

    /// Indexes the data's `axis` by `indices`, which broadcast to the space but for its last `after` axes.
    fn by(&mut self, axis: usize, indices: &Tensor, after: usize) -> Result<()> {
        let mut aligned = positions(self.name, indices)?;
        aligned.data.storage()?;
        aligned.data.settle();
        for _ in 0..after {
            aligned.layout = aligned.layout.unsqueeze(-1).map_err(|error| error.during(self.name))?;
        }
        self.addressing.indexed.push(axis);
        self.indices.push(aligned);
        Ok(())
    }

    /// `first`, and then the indices.
    fn inputs<'a>(&'a self, first: &[Operand<'a>]) -> Result<SmallVec<[Operand<'a>; 4]>> {
        let mut inputs = SmallVec::from_slice(first);
        for indices in &self.indices {
            inputs.push(indices.operand()?);
        }
        Ok(inputs)
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.addressing.shape
    }

    pub(crate) fn gather(&self, data: &Tensor) -> Result<Tensor> {
        self.check_if_never_run(data.spec())?;
        self.apply(&Op::Gather(Gather(&self.addressing)), &[Term::Tensor(data)])
    }

    /// Runs `op` on `first`, and then the indices.
    fn apply(&self, op: &Op<'_>, first: &[Term<'_>]) -> Result<Tensor> {
        let inputs = first.iter().copied().chain(self.indices.iter().map(Term::Tensor));
        Tensor::apply_terms(op, inputs).map_err(|error| error.during(self.name))
    }

    /// Half precision is combined in `f32`, and rounded once.
    pub(crate) fn scatter(
        &self,
        data: &Tensor,
        updates: Arg<'_>,
        Update { combine, unique_indices }: Update,
    ) -> Result<Tensor> {
        updates.check_kind(data.dtype, self.name)?;
        self.check_if_never_run(data.spec())?;
        let dtype = if combine == Combine::Set { data.dtype } else { data.dtype.compute() };
        let (widened, updates) = (data.converted(dtype, self.name)?, updates.to_held(dtype, self.name)?);
        let op = Op::Scatter(Scatter { addressing: &self.addressing, combine, unique: unique_indices });
        self.apply(&op, &[Term::Tensor(&widened), updates.term()])?.into_dtype(data.dtype)
    }

    /// Combines the elements of `target` with `value`, in place.
    pub(crate) fn update(&self, writer: Writer<'_>, target: Spec<'_>, value: Term<'_>, combine: Combine) -> Result<()> {
        self.check_if_never_run(target)?;
        let op = Op::Scatter(Scatter { addressing: &self.addressing, combine, unique: false });
        writer
            .update(target, &op, &self.inputs(&[writer.operand(target), value.operand()?])?)
            .map_err(|error| error.during(self.name))
    }

    /// An operation with no elements is not run, so its indices are tried on a stand-in.
    fn check_if_never_run(&self, data: Spec<'_>) -> Result<()> {
        let Addressing { shape, indexed, bounds, .. } = &self.addressing;
        if *bounds != Bounds::Check || !(data.layout.is_empty() || shape.contains(&0)) {
            return Ok(());
        }
        let Some(count) = broadcast_shapes(self.indices.iter().map(Tensor::shape)) else {
            return Ok(());
        };
        for (&axis, indices) in indexed.iter().zip(&self.indices).filter(|_| !count.contains(&0)) {
            let mut lengths = PerAxis::from_elem(1, axis + 1);
            lengths[axis] = data.layout.shape()[axis];
            let stand_in = Tensor::zeroed(self.name, indices.context(), &[], DType::U8)?.broadcast_to(lengths)?;
            let mut alone = Indexing::new(self.name, indices.shape().iter().map(|&len| (len, None)), *bounds);
            alone.by(axis, indices, 0)?;
            alone
                .apply(&Op::Gather(Gather(&alone.addressing)), &[Term::Tensor(&stand_in)])
                // No result depends on it, so a GPU would never report it later.
                .and_then(|tried| tried.wait())
                .map_err(|error| error.during(self.name))?;
        }
        Ok(())
    }
}

/// Integers of any dtype, as `i64`.
fn positions(operation: &'static str, indices: &Tensor) -> Result<Tensor> {
    let widen = |narrow: Tensor| narrow.cast(DType::I64)?.broadcast_to(indices.shape());
    match indices.dtype {
        DType::I64 => Ok(indices.clone()),
        // Wrapping would turn a huge index into a valid negative one.
        DType::U64 => widen(indices.unbroadcast().minimum(i64::MAX)?),
        dtype if dtype.kind() == Kind::Integer => widen(indices.unbroadcast()),
        _ => Err(error!(DType, operation, "expected integer indices")),
    }
}
