//! Operations that move elements without changing them.

use std::borrow::Borrow;

use strida_core::layout::{elementwise_layout, resolve_axis};
use strida_core::op::{Concat, Op, Take};
use strida_core::{Contents, Context, DType, Error, Kind, Layout, Result, error};

use crate::Tensor;
use crate::arg::{Term, common_dtype};

/// # Moving elements
///
/// ```
/// use strida::prelude::*;
///
/// let table = Tensor::new([[0, 1], [10, 11], [20, 21]])?;
/// let rows = table.take(&Tensor::new([2, -3])?, 0)?;
/// assert_eq!(strida::concat(&[&rows, &rows], 1).to_vec::<i32>()?, [20, 21, 20, 21, 0, 1, 0, 1]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The same values, adjacent and in row-major order. If they are so already, nothing is copied.
    pub fn contiguous(&self) -> Result<Tensor> {
        if self.layout.is_contiguous() {
            return Ok(self.clone());
        }
        Tensor::copy_of(
            "contiguous",
            self.context(),
            Term::Tensor(self),
            Layout::contiguous("contiguous", self.shape())?,
        )
    }

    /// The same values in memory of their own, packed in this tensor's order of axes.
    pub fn copy(&self) -> Result<Tensor> {
        Tensor::copy_of(
            "copy",
            self.context(),
            Term::Tensor(self),
            elementwise_layout("copy", [&self.layout].into_iter())?,
        )
    }

    /// The same values in `context`. If they are there already, nothing is copied.
    pub fn to_context(&self, context: &Context) -> Result<Tensor> {
        if self.context() == context {
            return Ok(self.clone());
        }
        let packed = if self.data.is_covered_by(self.dtype, &self.layout) { self.clone() } else { self.copy()? };
        let storage = packed.data.storage()?;
        let upload = |bytes: &[u8]| {
            Tensor::upload("to_context", context, self.dtype, packed.layout.clone(), Contents::Copy(bytes))
        };
        storage.as_bytes().map(upload).unwrap_or_else(|| {
            let mut bytes =
                bytemuck::try_zeroed_vec(storage.size()).map_err(|()| Error::out_of_memory(storage.size()))?;
            self.context().download(storage, 0, &mut bytes)?;
            upload(&bytes)
        })
    }

    /// The slices along `axis` that the integers in `indices` name. The axes of `indices` take that axis's place.
    ///
    /// Negative indices count from the end, and one out of range is an error.
    pub fn take(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let operands = [self.spec(), indices.spec()];
        let axis = resolve_axis("take", axis, self.rank()).map_err(|error| error.with(operands))?;
        let positions = match indices.dtype {
            // Wrapping would turn a huge index into a valid negative one.
            DType::U64 => indices.minimum(i64::MAX)?.cast(DType::I64)?,
            dtype if dtype.kind() == Kind::Integer => indices.cast(DType::I64)?,
            _ => return Err(error!(DType, "take", "expected integer indices").with(operands)),
        };
        let take = |data: &Tensor, axis| {
            Tensor::apply(&Op::Take(Take { axis }), &[data, &positions.contiguous()?])
                .map_err(|error| error.with(operands))
        };
        if self.is_empty() {
            // An empty result is never run, so the indices are tried on a stand-in.
            take(&Tensor::zeroed("take", self.context(), &[], DType::U8)?.broadcast_to([self.shape()[axis]])?, 0)?;
        }
        take(self, axis)
    }
}

/// Joins `tensors` along `axis`. They promote to one dtype, and have the same lengths on every other axis.
pub fn concat(tensors: &[impl Borrow<Tensor>], axis: isize) -> Result<Tensor> {
    join(&tensors.iter().map(Borrow::borrow).collect::<Vec<_>>(), axis)
}

fn join(tensors: &[&Tensor], axis: isize) -> Result<Tensor> {
    let first = tensors.first().ok_or_else(|| error!(Value, "concat", "expected at least one tensor"))?;
    let axis = resolve_axis("concat", axis, first.rank()).map_err(|error| error.with([first.spec()]))?;
    let dtype = common_dtype("concat", tensors)?;
    let parts = tensors.iter().map(|tensor| tensor.converted(dtype, "concat")).collect::<Result<Vec<_>>>()?;
    let joined = Tensor::apply(&Op::Concat(Concat { axis }), &parts.iter().map(|part| &**part).collect::<Vec<_>>());
    joined.map_err(|error| error.with(tensors.iter().map(|tensor| tensor.spec())))
}
