//! Each thread's most recent plans. Loops repeat their shapes, and finding a plan is quicker than making it.
//!
//! A task depends on its operation, its operands' dtypes and strides and the thread count, and never on data, addresses
//! or offsets.

use std::hash::Hash;
use std::rc::Rc;

use strida_core::op::Op;
use strida_core::recent::{Key, Recent};
use strida_core::{Operand, Output, Result};

use crate::task::{self, Task};

/// Plans kept by each thread.
const CAPACITY: usize = 1024;
/// The most operands of a plan that is kept, which bounds the size of each.
const MAX_OPERANDS: usize = 64;
/// The same for the elements of a sliding window, of which its plan has tables. Making them is quick beside using them.
const MAX_TAPS: usize = 1 << 10;

thread_local! {
    static PLANS: Recent<Rc<dyn Task>, CAPACITY> = Recent::default();
}

pub(crate) fn find_or_plan(
    op: &Op<'_>,
    inputs: &[Operand<'_>],
    outputs: &[Output<'_>],
    threads: usize,
) -> Result<Rc<dyn Task>> {
    let plan = || {
        let inputs: Vec<_> = inputs.iter().map(Operand::spec).collect();
        task::plan(op, &inputs, &outputs.iter().map(Output::spec).collect::<Vec<_>>(), threads).map(Rc::from)
    };
    let is_large = inputs.len() + outputs.len() > MAX_OPERANDS || matches!(op, Op::Window(op) if op.taps() > MAX_TAPS);
    // A kept plan would keep a user's closure alive.
    if is_large || matches!(op, Op::Closure(_)) {
        return plan();
    }
    let describe = |key: &mut Key| {
        (op, threads, inputs.len()).hash(key);
        inputs.iter().for_each(|input| input.spec().hash(key));
        outputs.iter().for_each(|output| output.spec().hash(key));
    };
    Recent::find_or_make(&PLANS, describe, plan)
}
