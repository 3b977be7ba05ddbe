//! Small operations go straight to their kernel, with nothing planned. The bits are those of the planned route.

use std::mem::MaybeUninit;

use strida_core::op::{ElementOp, Op, Reduce, Step};
use strida_core::{Layout, Operand, Output};
use strida_kernels::{self as kernels, Block};

use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Split, input_address, output_address};
use crate::{FUSION_THRESHOLD, reduce};

/// The most bytes of an operand that are gathered on the stack. More would be slower than walking it by plan.
const GATHER_BYTES: usize = 1024;

#[repr(align(64))]
struct Gathered(MaybeUninit<[u8; GATHER_BYTES]>);

/// Runs `op` if it is small and simple, and says whether it did.
///
/// # Safety
///
/// As for [`Backend::execute`](strida_core::Backend::execute).
#[inline(always)]
pub(crate) unsafe fn try_run(op: &Op<'_>, inputs: &[Operand<'_>], output: &Output<'_>) -> bool {
    // SAFETY: the caller's conditions are passed on.
    unsafe {
        match (op, inputs) {
            (Op::Element(op), _) => map(*op, inputs, output),
            (Op::Fused(program), _) => match (program.steps().split_last(), program.results()) {
                (Some(((Step::Apply(op, values), _), earlier)), [(result, _)])
                    if earlier.len() == inputs.len() && result.index() == earlier.len() =>
                {
                    map(
                        *op,
                        &[0, 1, 2].map(|place| inputs[values[place.min(values.len() - 1)].index()])[..values.len()],
                        output,
                    )
                }
                _ => false,
            },
            (Op::Reduce(reduce @ Reduce { producer: None, .. }), [input]) => fold(reduce, input, output),
            (Op::Concat(concat), _) => join(concat.axis, inputs, output),
            _ => false,
        }
    }
}

#[inline(always)]
unsafe fn map(op: ElementOp, inputs: &[Operand<'_>], output: &Output<'_>) -> bool {
    let (result, dtype) = (output.spec().layout, inputs[inputs.len() - 1].spec().dtype);
    let bytes = || (2 * inputs.len() + op.cost(dtype)) * dtype.size() / 2 + output.spec().dtype.size();
    if !result.is_contiguous()
        || (result.len() > GATHER_BYTES && Split::new(result.len(), bytes() * BYTE_COST, 2).threads > 1)
    {
        return false;
    }
    let Some(kernel) = kernels::element(op, dtype) else { return false };
    let mut buffers = [const { Gathered(MaybeUninit::uninit()) }; 3];
    let mut operands = [kernels::Operand { ptr: std::ptr::null(), repeats: false }; 3];
    for ((operand, input), buffer) in operands.iter_mut().zip(inputs).zip(&mut buffers) {
        let (layout, ptr) = (input.spec().layout, input_address(input).get());
        *operand = kernels::Operand { ptr, repeats: layout.len() == 1 };
        if !(operand.repeats || (layout.is_contiguous() && layout.len() == result.len())) {
            let size = input.spec().dtype.size();
            if result.len() * size > GATHER_BYTES {
                return false;
            }
            operand.ptr = buffer.0.as_mut_ptr().cast();
            // SAFETY: the input broadcasts to the result, which the buffer has room for.
            unsafe { gather(size, ptr, layout, operand.ptr.cast_mut(), result) };
        }
    }
    // SAFETY: each operand is one element, or a dense run as long as the result.
    unsafe { kernel(output_address(output).get(), operands.as_ptr(), result.len()) };
    true
}

#[inline(never)]
unsafe fn gather(size: usize, from: *const u8, layout: &Layout, to: *mut u8, result: &Layout) {
    let edge = |(axis, (len, to))| Edge { len, from: layout.broadcast_stride(axis, result.rank()), to };
    // SAFETY: the caller vouches for both sides.
    unsafe { copy_box(size, from, to, result.axes().enumerate().map(edge)) }
}

/// Folds a contiguous input whose reduced axes come last, if each result is one piece.
#[inline(always)]
unsafe fn fold(reduce: &Reduce<'_>, input: &Operand<'_>, output: &Output<'_>) -> bool {
    let (layout, rows) = (input.spec().layout, output.spec().layout.len());
    let trailing = layout.shape().iter().enumerate().rev().take_while(|&(axis, _)| reduce.axes.contains(axis));
    let cols: usize = trailing.map(|(_, len)| len).product();
    let is_simple = layout.is_contiguous() && rows * cols == layout.len() && !reduce.reduction.is_positional();
    if !is_simple || !(2..=reduce::PIECE).contains(&cols) || layout.len() >= FUSION_THRESHOLD {
        return false;
    }
    let block = Block { ptr: input_address(input).get(), rows, cols, row_stride: cols as isize };
    // SAFETY: the input is one dense row for each element of the result.
    unsafe { (reduce::fold_kernels(reduce.reduction, input.spec().dtype).rows)(output_address(output).get(), block) };
    true
}

/// Joins contiguous inputs, if one thread would.
#[inline(never)]
unsafe fn join(axis: usize, inputs: &[Operand<'_>], output: &Output<'_>) -> bool {
    let (result, size) = (output.spec().layout, output.spec().dtype.size());
    if Split::new(result.len(), 2 * size * BYTE_COST, 2).threads > 1
        || !(result.is_contiguous() && inputs.iter().all(|input| input.spec().layout.is_contiguous()))
    {
        return false;
    }
    let (rows, mut to) = (result.shape()[..axis].iter().product(), output_address(output).get());
    let pitch = result.shape()[axis..].iter().product::<usize>() as isize;
    for input in inputs.iter().filter(|input| !input.spec().layout.is_empty()) {
        let cols: usize = input.spec().layout.shape()[axis..].iter().product();
        // SAFETY: the input is a dense matrix, and the next columns of the result.
        unsafe {
            kernels::copy_matrix(size, input_address(input).get(), [cols as isize, 1], to, [pitch, 1], [rows, cols]);
            to = to.add(cols * size);
        }
    }
    true
}
