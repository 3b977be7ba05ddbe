//! Plans that outlive the call that made them. Each takes the route that the eager call would.

use std::sync::Arc;

use smallvec::SmallVec;
use strida_core::op::{Op, OwnedOp};
use strida_core::{DType, Layout, Place, Plan, Result, Spec, Storage};
use strida_kernels::{self as kernels, Kernel};
use strida_threads::Pool;

use crate::small::{self, Located};
use crate::task::{self, Address, Task, address};

pub(crate) fn plan(op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>], pool: &Arc<Pool>) -> Result<Box<dyn Plan>> {
    if let Some(call) = Call::new(op, inputs, outputs[0]) {
        return Ok(Box::new(call));
    }
    let specs = || inputs.iter().chain(outputs).map(|spec| (spec.dtype, spec.layout.clone())).collect();
    Ok(Box::new(Prepared {
        small: small::might_run(op, outputs[0]).then(|| ((*op).into(), specs())),
        task: task::plan(op, inputs, outputs, pool.threads())?,
        inputs: inputs.len(),
        pool: Arc::clone(pool),
    }))
}

/// One step on small, dense operands, with nothing left to decide.
struct Call {
    kernel: Kernel,
    repeats: [bool; 3],
    len: usize,
}

impl Call {
    fn new(op: &Op<'_>, inputs: &[Spec<'_>], output: Spec<'_>) -> Option<Call> {
        let (&Op::Element(op), result) = (op, output.layout) else { return None };
        let is_direct = |input: &Spec<'_>| input.layout.len() == 1 || small::is_dense(input.layout, result);
        let kernel = small::kernel(op, inputs.len(), inputs[inputs.len() - 1].dtype, output)?;
        let repeats = [0, 1, 2].map(|place| inputs.get(place).is_some_and(|input| input.layout.len() == 1));
        inputs.iter().all(is_direct).then_some(Call { kernel, repeats, len: result.len() })
    }
}

impl Plan for Call {
    fn scratch_bytes(&self) -> usize {
        0
    }

    unsafe fn run(&self, places: &[Place<'_>], _: Option<&Storage>) -> Result<()> {
        let (&output, inputs) = places.split_last().expect("there is an output");
        let mut operands = [kernels::Operand { ptr: std::ptr::null(), repeats: false }; 3];
        for ((operand, &input), repeats) in operands.iter_mut().zip(inputs).zip(self.repeats) {
            *operand = kernels::Operand { ptr: address(input).get(), repeats };
        }
        // SAFETY: each operand is one element, or a dense run as long as the result.
        unsafe { (self.kernel)(address(output).get(), operands.as_ptr(), self.len) };
        Ok(())
    }
}

struct Prepared {
    /// The operation and its operands, if the short route is worth a try.
    small: Option<(OwnedOp, Vec<(DType, Layout)>)>,
    task: Box<dyn Task>,
    inputs: usize,
    pool: Arc<Pool>,
}

impl Located for (Spec<'_>, Address) {
    fn address(&self) -> Address {
        self.1
    }

    fn spec(&self) -> Spec<'_> {
        self.0
    }
}

impl Plan for Prepared {
    fn scratch_bytes(&self) -> usize {
        task::scratch_size(&*self.task)
    }

    unsafe fn run(&self, places: &[Place<'_>], scratch: Option<&Storage>) -> Result<()> {
        if let Some((op, specs)) = &self.small {
            let mut operands = SmallVec::<[_; 8]>::new();
            for (&(dtype, ref layout), &place) in specs.iter().zip(places) {
                operands.push((Spec { dtype, layout }, address(place)));
            }
            // SAFETY: the caller's conditions are passed on.
            if unsafe { small::try_run(&op.get(), &operands[..self.inputs], &operands[self.inputs]) } {
                return Ok(());
            }
        }
        // SAFETY: as above.
        unsafe { task::run(&*self.task, &self.pool, places.iter().copied().map(address), self.inputs, scratch) }
    }
}
