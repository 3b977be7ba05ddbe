//! A user's function of scalars, as an elementwise operation.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::{Inferred, Rule};
use crate::{DType, Element, Result, Spec, error};

/// Fills the last argument from a run of as many elements of each operand.
type Kernel = dyn Fn(&[&[u8]], &mut [MaybeUninit<u8>]) + Send + Sync;

/// A function of one element of each operand. The operands are packed alike, and so is the result.
#[derive(Clone)]
pub struct Closure {
    name: &'static str,
    operands: Vec<DType>,
    result: DType,
    kernel: Arc<Kernel>,
}

impl Closure {
    /// A function of one element.
    pub fn unary<X: Element, R: Element>(
        name: &'static str,
        function: impl Fn(X) -> R + Send + Sync + 'static,
    ) -> Self {
        let kernel = move |operands: &[&[u8]], result: &mut [MaybeUninit<u8>]| {
            fill(result, elements(operands[0]).map(&function));
        };
        Closure { name, operands: vec![X::DTYPE], result: R::DTYPE, kernel: Arc::new(kernel) }
    }

    /// A function of two.
    pub fn binary<X: Element, Y: Element, R: Element>(
        name: &'static str,
        function: impl Fn(X, Y) -> R + Send + Sync + 'static,
    ) -> Self {
        let kernel = move |operands: &[&[u8]], result: &mut [MaybeUninit<u8>]| {
            fill(result, elements(operands[0]).zip(elements(operands[1])).map(|(x, y)| function(x, y)));
        };
        Closure { name, operands: vec![X::DTYPE, Y::DTYPE], result: R::DTYPE, kernel: Arc::new(kernel) }
    }

    /// Writes all of `result`, given that each of `operands` has as many elements.
    pub fn call(&self, operands: &[&[u8]], result: &mut [MaybeUninit<u8>]) {
        (self.kernel)(operands, result);
    }
}

#[inline(always)]
fn elements<T: Element>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(T::from_bytes)
}

#[inline(always)]
fn fill<T: Element>(bytes: &mut [MaybeUninit<u8>], values: impl Iterator<Item = T>) {
    for (place, value) in bytes.chunks_exact_mut(size_of::<T>()).zip(values) {
        place.write_copy_of_slice(bytemuck::bytes_of(&value));
    }
}

impl Rule for Closure {
    fn name(&self) -> &'static str {
        self.name
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        if !inputs.iter().map(|input| input.dtype).eq(self.operands.iter().copied()) {
            let dtypes = self.operands.iter().map(DType::to_string).collect::<Vec<_>>().join(" and ");
            return Err(error!(DType, self.name, "the function takes {dtypes}; cast the operands first"));
        }
        let layout = inputs[0].layout.packed_alike(self.name, inputs[0].layout.shape())?;
        if !inputs.iter().all(|input| input.layout.same_arrangement(&layout)) {
            return Err(error!(Shape, self.name, "the operands have not been packed alike"));
        }
        Ok(Inferred { dtype: self.result, layout })
    }
}

/// By identity, which tells closures apart for as long as they are kept.
impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.kernel).addr().hash(state);
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?}) -> {}", self.name, self.operands, self.result)
    }
}
