//! Matrix products with packed weights or an epilogue.
//!
//! Both start from the plan of the plain product, so that they sum in its order. Only one that goes to the GEMM whole
//! has either.

use strida_core::op::{Op, Pack, Product};
use strida_core::{DType, Result, Spec};
use strida_gemm::{Axis, Packing};
use strida_threads::SharedPtr;

use super::epilogue::Finisher;
use super::problem::Problem;
use super::{Choice, Whole, choose};
use crate::task::{Address, Job, Scratch, Task, no_kernel};

/// The threads for which an epilogue is compared with a pass of its own. With few, the length of its rows decides. With
/// many, what matters is that it keeps as many of them busy.
const FEW_THREADS: usize = 2;
const MANY_THREADS: usize = 8;

pub(crate) fn packed_bytes(left: Spec<'_>, right: Spec<'_>) -> Option<usize> {
    multiplication([left, right], true, 1)?;
    Some(packing(right, 1)?.bytes())
}

pub(crate) fn overrides(op: &Product, inputs: &[Spec<'_>]) -> bool {
    let passes = |threads, test: &dyn Fn(&Finisher) -> bool| {
        Compiled::new(op, inputs, threads).is_some_and(|task| task.finisher.as_ref().is_none_or(test))
    };
    passes(FEW_THREADS, &|finisher| finisher.has_long_rows(op.packed.is_some()))
        && passes(MANY_THREADS, &|finisher| finisher.is_shared(MANY_THREADS))
}

pub(crate) fn pack(op: Pack, right: Spec<'_>, threads: usize) -> Result<Box<dyn Task>> {
    let packing = packing(right, threads).filter(|packing| packing.bytes() == op.bytes);
    Ok(Box::new(packing.ok_or_else(|| no_kernel("pack", right))?))
}

pub(crate) fn plan(op: &Product, inputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    Ok(Box::new(Compiled::new(op, inputs, threads).ok_or_else(|| no_kernel("matmul", inputs[0]))?))
}

/// The packing of `right`, if it is one matrix that repeats no row or column.
fn packing(right: Spec<'_>, threads: usize) -> Option<Packing> {
    let mut axes = right.layout.axes().rev();
    let [n, k] = [axes.next()?, axes.next()?].map(|(len, stride)| Axis { len, strides: [stride] });
    let is_matrix = axes.all(|(len, stride)| len == 1 || stride == 0) && n.strides != [0] && k.strides != [0];
    (is_matrix && right.dtype != DType::Bool).then(|| Packing::new(right.dtype, k, n, threads))
}

/// The product of two factors, if the GEMM takes it whole and, when the right one `is_packed`, gains from that.
fn multiplication([left, right]: [Spec<'_>; 2], is_packed: bool, threads: usize) -> Option<Whole> {
    let result = Op::Matmul.infer(&[left, right], 0).ok().filter(|result| !result.layout.is_empty())?;
    let Choice::Whole(problem) = choose(Problem::of_matmul(left, right, &result.layout), threads) else { return None };
    let whole = Whole::new(problem, threads);
    if !is_packed {
        return Some(whole);
    }
    packing(right, threads).filter(|_| !whole.swaps && right.layout.shape().last() == Some(&whole.columns))?;
    Some(Whole { gemm: whole.gemm.packed(threads)?, ..whole })
}

/// Packed weights pass for bytes, so nothing else has checked that they are aligned for the numbers in them.
fn assert_aligned(weights: Address) {
    assert!(weights.get().cast::<f64>().is_aligned(), "packed weights are not aligned");
}

impl Task for Packing {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        assert_aligned(outputs[0]);
        // SAFETY: the input is the matrix that was planned for, and the output has the size that the backend gave.
        unsafe { Packing::run(self, inputs[0].get(), outputs[0].get(), pool) };
        Ok(())
    }
}

struct Compiled {
    whole: Whole,
    is_packed: bool,
    finisher: Option<Finisher>,
    /// Where the finisher's scratch starts, after the product's.
    offset: usize,
    scratch_bytes: usize,
}

impl Compiled {
    /// Whether there is one does not depend on `threads`.
    fn new(op: &Product, inputs: &[Spec<'_>], threads: usize) -> Option<Compiled> {
        let result = Op::Product(op).infer(inputs, 0).ok()?;
        let (factors, output) = (op.factors(inputs), Spec { dtype: result.dtype, layout: &result.layout });
        let whole = multiplication(factors, op.packed.is_some(), threads)?;
        let weights = inputs[1].layout;
        if op.packed.is_some() && !(weights.is_contiguous() && weights.len() == packing(factors[1], threads)?.bytes()) {
            return None;
        }
        let finisher = match &op.epilogue {
            Some(epilogue) => Some(Finisher::new(epilogue, inputs, output, whole.columns, whole.gemm.finishing())?),
            None => None,
        };
        let mut scratch = Scratch::default();
        scratch.reserve(whole.scratch_bytes());
        let offset = scratch.reserve(finisher.as_ref().map_or(0, Finisher::scratch_bytes));
        Some(Compiled { whole, is_packed: op.packed.is_some(), finisher, offset, scratch_bytes: scratch.bytes })
    }
}

impl Task for Compiled {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    unsafe fn run(&self, job @ Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        if self.is_packed {
            assert_aligned(inputs[1]);
        }
        // SAFETY: the operands are those that were planned for. Each part of the product is handed to one seat.
        unsafe {
            let Some(finisher) = &self.finisher else { return self.whole.run(job) };
            let (a, b) = (inputs[usize::from(self.whole.swaps)], inputs[usize::from(!self.whole.swaps)]);
            let (operands, seats) =
                (finisher.inputs(inputs, outputs[0]), SharedPtr::new(scratch.get().wrapping_add(self.offset)));
            let finish = |seat, rows, columns| finisher.run(&operands, seats, seat, rows, columns);
            self.whole.gemm.run_then(a.get(), b.get(), outputs[0].get(), scratch.get(), pool, &finish);
        }
        Ok(())
    }
}
