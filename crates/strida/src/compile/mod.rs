//! Functions that are traced once and replayed: [`compile`] and [`prepare`].
//!
//! 1. The function runs on tensors without values, and a `recorder` writes its operations on a `tape`. What it reads of
//!    the buffers around it goes through `captures`.
//! 2. `simplify` removes repeated and unused steps.
//! 3. `fuse` plays the tape through the deferral that eager code uses, onto a second tape.
//! 4. `products` packs constant weights, and moves elementwise steps into the matrix product before them.
//! 5. `memory` gives each value a home, and the `executable` plans each step.
//!
//! That makes a `trace`, which the `cache` keeps by the dtypes and layouts of the arguments. Every step runs the kernel
//! that the eager call would, or one with the same bits. Whenever a trace cannot serve, the function itself does.

mod borrowed;
mod cache;
mod captures;
mod cost;
mod executable;
mod fuse;
mod kernel;
mod memory;
mod products;
mod recorder;
mod shared;
mod simplify;
mod size;
mod tape;
mod trace;
mod types;
mod values;

use strida_core::Result;

use self::cache::{Budget, Cache};
pub use self::kernel::{Kernel, prepare, prepare_symbolic};
pub(crate) use self::recorder::Recorder;
pub use self::shared::{BufferTraces, Buffers, Called, Replay};
pub use self::size::{Bindings, Size};
pub use self::trace::Effects;
use self::trace::Traced;
pub(crate) use self::types::gather;
pub use self::types::{Operands, TensorType, Tensors};
use crate::Tensor;

/// Makes `function` faster to call again, with the same results to the bit.
///
/// The first call with each set of dtypes and layouts runs `function` on tensors that have no values, and later ones
/// replay what it did to them. So it cannot read a value that depends on its arguments, and its other effects, such as
/// printing, do not happen at each call. It may capture tensors, which are constants, and [`Buffer`](crate::Buffer)s,
/// which it may write, and whose values are always those at the time of the call.
///
/// ```
/// use strida::prelude::*;
///
/// let weights = Tensor::new([[1.0f32, -1.0], [2.0, 0.5]])?;
/// let layer = strida::compile(|[x, bias]: [Tensor; 2]| (x.matmul(&weights) + bias).relu());
///
/// let (x, bias) = (Tensor::new([[1.0f32, 1.0]])?, Tensor::new([0.5f32, 0.25])?);
/// assert_eq!(layer.call(&[&x, &bias]).to_vec::<f32>()?, [3.5, 0.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn compile<'f, A: Tensors, R: Tensors>(function: impl Fn(A) -> Result<R> + Send + Sync + 'f) -> Compiled<'f, R> {
    Compiled { function: Box::new(move |arguments| function(gather(arguments)?)), cache: Cache::new(Budget::COMPILED) }
}

/// A function of tensors that is traced when it meets new shapes. See [`compile`]. Threads may call it at once.
pub struct Compiled<'f, R = Tensor> {
    function: Box<dyn Fn(Vec<Tensor>) -> Result<R> + Send + Sync + 'f>,
    cache: Cache<()>,
}

impl<R: Tensors> Compiled<'_, R> {
    /// What the function gives for `arguments`.
    pub fn call(&self, arguments: &[&Tensor]) -> Result<R> {
        let record = |arguments| (self.function)(arguments).map(|results| Traced::of(results.into_list()));
        if let Some(trace) = self.cache.select(&[], arguments, |()| true, record)?
            && let Some(results) = self.cache.run(trace, arguments)?
        {
            return Ok(results);
        }
        (self.function)(arguments.iter().copied().cloned().collect())
    }
}
