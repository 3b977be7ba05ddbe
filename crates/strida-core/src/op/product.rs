//! Matrix products as a compiler leaves them: with constant weights packed, and with the steps that follow fused in.

use smallvec::SmallVec;

use super::matmul::Matmul;
use super::{Inferred, Program, Rule, operands};
use crate::{DType, Layout, Result, Spec, error};

/// The right operand of matrix products, rearranged into bytes that only the backend can interpret.
///
/// They depend on that operand alone, so one result serves every product for which
/// [`Backend::packed_bytes`](crate::Backend::packed_bytes) gives a size.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Pack {
    /// The size that the backend gave.
    pub bytes: usize,
}

impl Rule for Pack {
    fn name(&self) -> &'static str {
        "pack"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let [_] = operands("pack", inputs)?;
        Ok(Inferred { dtype: DType::U8, layout: Layout::contiguous("pack", &[self.bytes])? })
    }
}

/// The bits of [`Op::Matmul`](super::Op::Matmul) on the first two operands, and then of the epilogue.
///
/// A backend runs only those that it [overrides](crate::Backend::overrides). The output overlaps no input.
#[derive(Clone, Debug, Hash)]
pub struct Product {
    /// The layout that the right operand had, if the second input is what [`Pack`] made of it.
    pub packed: Option<Layout>,
    /// The steps that follow.
    pub epilogue: Option<Epilogue>,
}

/// Elementwise steps on a product, whose one result has the product's dtype and layout.
#[derive(Clone, Debug, Hash)]
pub struct Epilogue {
    /// The steps.
    pub program: Program,
    /// Which of the program's inputs is the product. The others are the operation's, from the third on.
    pub product: usize,
}

impl Product {
    /// The two operands that are multiplied, as they were before any packing.
    pub fn factors<'a>(&'a self, inputs: &[Spec<'a>]) -> [Spec<'a>; 2] {
        [inputs[0], self.packed.as_ref().map_or(inputs[1], |layout| Spec { dtype: inputs[0].dtype, layout })]
    }
}

impl Epilogue {
    /// The program's inputs, given the operation's and the `product`.
    pub fn inputs<T: Copy>(&self, inputs: &[T], product: T) -> SmallVec<[T; 16]> {
        let mut all = SmallVec::from_slice(&inputs[2..]);
        all.insert(self.product, product);
        all
    }
}

impl Rule for Product {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        if inputs.len() < 2 + self.epilogue.as_ref().map_or(0, |epilogue| epilogue.product) {
            return Err(super::wrong_count("matmul", inputs.len()));
        }
        let product = Matmul.infer(&self.factors(inputs), 0)?;
        let spec = Spec { dtype: product.dtype, layout: &product.layout };
        if let Some(epilogue @ Epilogue { program, .. }) = &self.epilogue
            && (program.results().len() != 1 || program.result(&epilogue.inputs(inputs, spec), 0)? != spec)
        {
            return Err(error!(Shape, "matmul", "expected an epilogue with one result like the product, {spec}"));
        }
        Ok(product)
    }
}
