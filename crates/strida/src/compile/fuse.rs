//! Fuses a trace by running it as eager code would run, on a recorder.
//!
//! So compiled code is fused by the same rules as plain code, and reuses memory by them. They do better here, because
//! each value is dropped right after its last use, and small tensors are worth fusing too.

use strida_core::op::{ElementOp, HasSpec, Op};
use strida_core::{Context, DType, Operand, Result};

use super::recorder::{Recorder, Recording};
use super::tape::{Action, Id, Origin, Read, Step, Tape, Value, View, Write};
use super::values::record_call;
use crate::arg::Held;
use crate::tensor::Data;
use crate::{Buffer, Tensor, defer};

/// A tape with the results of `trace`. Where its steps write over a value, that value is never used again.
pub(super) fn fuse(trace: &Tape, home: &Context) -> Result<Tape> {
    let recording = Recording::new(home, None);
    let mut player = Player { trace, context: &recording.0, data: vec![None; trace.values.len()], uses: trace.uses() };
    for (id, value) in trace.values.iter().enumerate() {
        if player.uses[id] > 0 && !matches!(value.origin, Origin::Step) {
            player.data[id] = Some(Data::Stored(recording.storage(value.origin.clone(), value.bytes)?));
            // A handle that is never given up keeps inputs and constants from being written.
            player.uses[id] += 1;
        }
    }
    trace.steps.iter().try_for_each(|step| player.play(step))?;
    let outputs: Vec<_> = trace.outputs.iter().map(|view| player.tensor(view)).collect();
    crate::eval(&outputs)?;
    drop(player);
    recording.finish(&outputs)
}

struct Player<'a> {
    trace: &'a Tape,
    context: &'a Context,
    data: Vec<Option<Data>>,
    /// The uses that each value has left.
    uses: Vec<usize>,
}

impl Player<'_> {
    /// Spends one use of `value`.
    fn take(&mut self, value: Id) -> Data {
        self.uses[value] -= 1;
        let data = if self.uses[value] == 0 { self.data[value].take() } else { self.data[value].clone() };
        data.expect("a value is made before it is used")
    }

    fn tensor(&mut self, view: &View) -> Tensor {
        Tensor { dtype: view.dtype, layout: view.layout.clone(), data: self.take(view.value) }
    }

    fn play(&mut self, step: &Step) -> Result<()> {
        let mut operands: Vec<_> = (step.reads.iter())
            .map(|read| match read {
                Read::View(view) => Held::Tensor(self.tensor(view)),
                Read::Scalar(constant) => Held::Constant(*constant),
            })
            .collect();
        match (step.op(), &step.writes[..]) {
            (Some(Op::Element(ElementOp::Cast(dtype))), [write]) if dtype == step.reads[0].spec().dtype => {
                self.copy(operands.remove(0), write)
            }
            (Some(op @ Op::Scatter(_)), [write @ Write { over: Some(_), .. }]) => {
                // The first operand is what is written, and must not count as another owner.
                drop(operands.remove(0));
                let updates = operands.remove(0);
                let indices = inputs(&operands)?;
                self.write_over(write, |target| {
                    target.modify(updates, &[], |writer, updates| {
                        let inputs = [&[writer.operand(target.spec()), updates.operand()?], &indices[..]].concat();
                        writer.update(target.spec(), &op, &inputs)
                    })
                })
            }
            _ => {
                let results = self.compute(step, &operands)?;
                drop(operands);
                results.into_iter().zip(&step.writes).try_for_each(|(result, write)| match write {
                    Write { view, over: None } if result.layout == view.layout => {
                        self.keep(view, result.data);
                        Ok(())
                    }
                    _ => self.copy(Held::Tensor(result), write),
                })
            }
        }
    }

    /// The results of `step`, as new tensors.
    fn compute(&self, step: &Step, operands: &[Held]) -> Result<Vec<Tensor>> {
        let context = self.context;
        match step.op() {
            Some(op) => defer::run(context, &op, &operands.iter().map(Held::term).collect::<Vec<_>>()),
            None if matches!(step.action, Action::Assume) => {
                Recorder::of(context).record(context, step.action.clone(), &inputs(operands)?, &[])?;
                Ok(Vec::new())
            }
            None => {
                let tensors: Vec<_> = operands.iter().filter_map(Held::tensor).collect();
                Ok(vec![record_call(context, step.action.clone(), &tensors, step.writes[0].view.spec())?])
            }
        }
    }

    /// Makes `write` with the elements of `value`.
    fn copy(&mut self, value: Held, write: &Write) -> Result<()> {
        if write.over.is_some() {
            return self.write_over(write, |target| target.assign(value));
        }
        let copy = Tensor::copy_of("copy", self.context, value.term(), write.view.layout.clone())?;
        self.keep(&write.view, copy.data);
        Ok(())
    }

    /// Makes `write` by `change`, which is in place if nothing else needs the value beneath.
    fn write_over(&mut self, Write { view, over }: &Write, change: impl FnOnce(&Buffer) -> Result<()>) -> Result<()> {
        let before = View { value: over.expect("the write is over a value"), ..view.clone() };
        let mut target = self.tensor(&before);
        // Zeros that the function made to fill in are quicker to make again than to copy.
        if let Value { origin: Origin::Constant(storage), bytes } = &self.trace.values[before.value]
            && !storage.is_volatile()
            && storage.as_bytes().is_some_and(|bytes| bytes.chunks(64).all(|line| line == &[0; 64][..line.len()]))
        {
            target.data =
                Tensor::filled("zeros", crate::Context::wrapping(self.context), &[*bytes], 0.into(), DType::U8)?.data;
        }
        let target = Buffer::adopt(target);
        change(&target)?;
        self.keep(view, target.read()?.data);
        Ok(())
    }

    fn keep(&mut self, view: &View, data: Data) {
        self.data[view.value] = (self.uses[view.value] > 0).then_some(data);
    }
}

fn inputs(operands: &[Held]) -> Result<Vec<Operand<'_>>> {
    operands.iter().map(|operand| operand.term().operand()).collect()
}
