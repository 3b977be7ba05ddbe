//! Joins tensors by copying each into its part of the result.

use strida_core::op::ElementOp;
use strida_core::{Layout, Result, Spec};
use strida_threads::SharedPtr;

use crate::map::Map;
use crate::task::{Job, Task};

pub(crate) struct Concat {
    /// For each input that has elements: its number, where its part starts in bytes, and the copy.
    parts: Vec<(usize, usize, Map)>,
}

impl Concat {
    pub(crate) fn new(inputs: &[Spec<'_>], output: Spec<'_>, axis: usize, threads: usize) -> Result<Concat> {
        let step = output.layout.broadcast_stride(axis, output.layout.rank()) as usize * output.dtype.size();
        let (mut parts, mut start) = (Vec::with_capacity(inputs.len()), 0);
        for (number, &input) in inputs.iter().enumerate().filter(|(_, input)| !input.layout.is_empty()) {
            let layout = &Layout::new("concat", input.layout.shape(), output.layout.strides(), 0)?;
            parts.push((
                number,
                start,
                Map::of_step(ElementOp::Cast(output.dtype), &[input], Spec { layout, ..output }, threads),
            ));
            start += input.layout.shape()[axis] * step;
        }
        Ok(Concat { parts })
    }
}

impl Task for Concat {
    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        self.parts.iter().try_for_each(|(number, start, copy)| {
            // SAFETY: the part lies within the output, and a copy needs no scratch.
            unsafe {
                let part = SharedPtr::new(job.outputs[0].get().add(*start));
                copy.run(Job { inputs: &[job.inputs[*number]], outputs: &[part], ..job })
            }
        })
    }
}
