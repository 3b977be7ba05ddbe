//! Small operations go straight to their kernel, with nothing planned. The bits are those of the planned route.

use std::mem::MaybeUninit;

use strida_core::op::{ElementOp, Op, Reduce, Step};
use strida_core::{DType, Layout, Operand, Output, Place, Source, Spec};
use strida_kernels::{self as kernels, Block, Kernel};

use crate::copy::{Edge, copy_box};
use crate::task::{Address, BYTE_COST, Split, address};
use crate::{FUSION_THRESHOLD, reduce};

/// The most bytes of an operand that are gathered on the stack. More would be slower than walking it by plan.
const GATHER_BYTES: usize = 4096;
/// The most bytes that are copied as one box. More would leave the first-level cache, and need tiles.
const COPY_BYTES: usize = 16 << 10;

/// The elements that no operation shares among threads, so that its cost need not be reckoned.
const SURELY_SMALL: usize = 1024;

#[repr(align(64))]
struct Gathered(MaybeUninit<[u8; GATHER_BYTES]>);

/// An input or an output, with its address.
pub(crate) trait Located: Copy {
    fn spec(&self) -> Spec<'_>;
    fn address(&self) -> Address;
}

impl Located for Operand<'_> {
    #[inline(always)]
    fn spec(&self) -> Spec<'_> {
        Operand::spec(self)
    }

    #[inline(always)]
    fn address(&self) -> Address {
        address(Place::of(self.spec(), self.source()))
    }
}

impl Located for Output<'_> {
    #[inline(always)]
    fn spec(&self) -> Spec<'_> {
        Output::spec(self)
    }

    #[inline(always)]
    fn address(&self) -> Address {
        address(Place::of(self.spec(), Source::Stored(self.storage())))
    }
}

/// False if [`try_run`] is sure to decline.
pub(crate) fn might_run(op: &Op<'_>, output: Spec<'_>) -> bool {
    let is_simple = match op {
        Op::Fused(program) => program.steps().iter().filter(|(step, _)| matches!(step, Step::Apply(..))).count() == 1,
        _ => matches!(op, Op::Element(_) | Op::Reduce(Reduce { producer: None, .. }) | Op::Concat(_)),
    };
    is_simple && is_one_run(output.layout)
}

/// Runs `op` if it is small and simple, and says whether it did.
///
/// # Safety
///
/// As for [`Backend::execute`](strida_core::Backend::execute).
#[inline(always)]
pub(crate) unsafe fn try_run(op: &Op<'_>, inputs: &[impl Located], output: &impl Located) -> bool {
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

/// The kernel of `op` on `inputs` operands, the last of `dtype`, if one call of it is best for the whole `output`.
#[inline(always)]
pub(crate) fn kernel(op: ElementOp, inputs: usize, dtype: DType, output: Spec<'_>) -> Option<Kernel> {
    let (len, bytes) = (output.layout.len(), || (2 * inputs + op.cost(dtype)) * dtype.size() / 2 + output.dtype.size());
    if !is_one_run(output.layout) || (len > SURELY_SMALL && Split::new(len, bytes() * BYTE_COST, 2).threads > 1) {
        return None;
    }
    kernels::element(op, dtype)
}

/// Whether the elements of `layout` are adjacent, and follow the one at index zero.
#[inline(always)]
fn is_one_run(layout: &Layout) -> bool {
    layout.is_contiguous() || (layout.start() == layout.offset() && layout.is_packed())
}

/// Whether an operand with `layout` lies as the `result` does, which is one run.
#[inline(always)]
pub(crate) fn is_dense(layout: &Layout, result: &Layout) -> bool {
    let steps_alike = |(axis, (len, stride))| len == 1 || layout.broadcast_stride(axis, result.rank()) == stride;
    layout.len() == result.len()
        && if result.is_contiguous() { layout.is_contiguous() } else { result.axes().enumerate().all(steps_alike) }
}

#[inline(always)]
unsafe fn map(op: ElementOp, inputs: &[impl Located], output: &impl Located) -> bool {
    let (result, dtype) = (output.spec().layout, inputs[inputs.len() - 1].spec().dtype);
    let Some(kernel) = kernel(op, inputs.len(), dtype, output.spec()) else { return false };
    if op == ElementOp::Cast(dtype) && dtype != DType::Bool && result.len() * dtype.size() <= COPY_BYTES {
        let layout = inputs[0].spec().layout;
        if layout.len() > 1 && !is_dense(layout, result) {
            // SAFETY: the input broadcasts to the result, and does not overlap it, since it lies otherwise.
            unsafe { gather(dtype.size(), inputs[0].address().get(), layout, output.address().get(), result) };
            return true;
        }
    }
    let mut buffers = [const { Gathered(MaybeUninit::uninit()) }; 3];
    let mut operands = [kernels::Operand { ptr: std::ptr::null(), repeats: false }; 3];
    for ((operand, input), buffer) in operands.iter_mut().zip(inputs).zip(&mut buffers) {
        let (layout, ptr) = (input.spec().layout, input.address().get());
        *operand = kernels::Operand { ptr, repeats: layout.len() == 1 };
        if !(operand.repeats || is_dense(layout, result)) {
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
    unsafe { kernel(output.address().get(), operands.as_ptr(), result.len()) };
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
unsafe fn fold(reduce: &Reduce<'_>, input: &impl Located, output: &impl Located) -> bool {
    let (layout, rows) = (input.spec().layout, output.spec().layout.len());
    let trailing = layout.shape().iter().enumerate().rev().take_while(|&(axis, _)| reduce.axes.contains(axis));
    let cols: usize = trailing.map(|(_, len)| len).product();
    let is_simple = layout.is_contiguous() && rows * cols == layout.len() && !reduce.reduction.is_positional();
    if !is_simple || !(2..=reduce::PIECE).contains(&cols) || layout.len() >= FUSION_THRESHOLD {
        return false;
    }
    let block = Block { ptr: input.address().get(), rows, cols, row_stride: cols as isize };
    // SAFETY: the input is one dense row for each element of the result.
    unsafe { (reduce::fold_kernels(reduce.reduction, input.spec().dtype).rows)(output.address().get(), block) };
    true
}

/// Joins contiguous inputs, if one thread would.
#[inline(never)]
unsafe fn join(axis: usize, inputs: &[impl Located], output: &impl Located) -> bool {
    let (result, size) = (output.spec().layout, output.spec().dtype.size());
    if Split::new(result.len(), 2 * size * BYTE_COST, 2).threads > 1
        || !(result.is_contiguous() && inputs.iter().all(|input| input.spec().layout.is_contiguous()))
    {
        return false;
    }
    let (rows, mut to) = (result.shape()[..axis].iter().product(), output.address().get());
    let pitch = result.shape()[axis..].iter().product::<usize>() as isize;
    for input in inputs.iter().filter(|input| !input.spec().layout.is_empty()) {
        let cols: usize = input.spec().layout.shape()[axis..].iter().product();
        // SAFETY: the input is a dense matrix, and the next columns of the result.
        unsafe {
            kernels::copy_matrix(size, input.address().get(), [cols as isize, 1], to, [pitch, 1], [rows, cols]);
            to = to.add(cols * size);
        }
    }
    true
}
