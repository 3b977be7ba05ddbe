//! Copies of a tensor: packed, in memory of their own, or in another context.

use strida_core::layout::elementwise_layout;
use strida_core::{Array, Contents, Layout, Result};

use crate::arg::Term;
use crate::compile::Recorder;
use crate::{Context, Tensor, grad};

/// # Copies
///
/// ```
/// use strida::prelude::*;
///
/// let columns = Tensor::new([[1, 2, 3], [4, 5, 6]])?.transpose();
/// assert_eq!(columns.copy()?.layout().strides(), [1, 3]);
/// assert_eq!(columns.contiguous()?.layout().strides(), [2, 1]);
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
        if self.is_tracked() {
            return grad::transfer(self, context);
        }
        if let Some(trace) = self.data.recorder() {
            [self.context(), context].into_iter().try_for_each(|side| Recorder::of(&trace).check_device(side))?;
        }
        let packed = if self.data.is_covered_by(self.dtype, &self.layout) { self.clone() } else { self.copy()? };
        let storage = packed.readable("to_context")?;
        if let Some(bytes) = storage.as_bytes() {
            return Tensor::upload("to_context", context, self.dtype, packed.layout.clone(), Contents::Copy(bytes));
        }
        let host = if context.is_host() { context.clone() } else { Context::default() };
        let mut arrived =
            (*host).upload(&host, Contents::Zeros(storage.size())).map_err(|error| error.during("to_context"))?;
        storage.context().download(storage, 0, arrived.as_mut_bytes().expect("it is new, and on the host"))?;
        Tensor::from(Array { dtype: self.dtype, layout: packed.layout.clone(), storage: arrived }).to_context(context)
    }
}
