//! Small dense operations go straight to their kernel, with nothing planned. The bits are those of the planned route.

use strida_core::op::{Op, Reduce};
use strida_core::{Operand, Output};
use strida_kernels::{self as kernels, Block};

use crate::task::{input_address, output_address};
use crate::{FUSION_THRESHOLD, reduce};

/// Runs `op` if it is small and dense, and says whether it did.
///
/// # Safety
///
/// As for [`Backend::execute`](strida_core::Backend::execute).
#[inline]
pub(crate) unsafe fn try_run(op: &Op<'_>, inputs: &[Operand<'_>], output: &Output<'_>) -> bool {
    let (result, out) = (output.spec().layout, output_address(output).get());
    match *op {
        Op::Element(op) if result.len() < FUSION_THRESHOLD && result.is_contiguous() => {
            let mut operands = [kernels::Operand { ptr: std::ptr::null(), repeats: false }; 3];
            for (operand, input) in operands.iter_mut().zip(inputs) {
                let layout = input.spec().layout;
                let repeats = layout.len() != result.len();
                if !layout.is_contiguous() || (repeats && layout.len() != 1) {
                    return false;
                }
                *operand = kernels::Operand { ptr: input_address(input).get(), repeats };
            }
            let Some(kernel) = kernels::element(op, inputs[inputs.len() - 1].spec().dtype) else { return false };
            // SAFETY: each operand is one element, or a dense run as long as the result.
            unsafe { kernel(out, operands.as_ptr(), result.len()) };
            true
        }
        Op::Reduce(Reduce { reduction, producer: None, .. }) if result.len() == 1 && !reduction.is_positional() => {
            let input = inputs[0].spec();
            if !input.layout.is_contiguous() || input.layout.len() > reduce::PIECE {
                return false;
            }
            let block =
                Block { ptr: input_address(&inputs[0]).get(), rows: 1, cols: input.layout.len(), row_stride: 0 };
            // SAFETY: the input is one dense row, and the result one element.
            unsafe { (reduce::fold_kernels(reduction, input.dtype).rows)(out, block) };
            true
        }
        _ => false,
    }
}
