//! Elementwise programs. One is a single pass, unless it has more operands than a launch can bind or a step with no kernel.

use std::ops::Range;
use std::slice::from_ref;

use strida_core::op::{BinaryOp, ElementOp, Op, Program, Step, Value};
use strida_core::{DType, Kind, Layout, Result};

use super::map::{self, Operands, Point};
use crate::device::Abilities;
use crate::host;
use crate::job::Job;
use crate::shader::program::{self, Steps};
use crate::shader::{MAX_OPERANDS, Slot, each, element};
use crate::view::View;

/// The most steps in a pass that loop over the bits of an operand. More could take a thread of a reduction past
/// [`MAX_TURNS`](crate::shader::MAX_TURNS), and take a driver seconds to compile.
const MAX_LOOPS: usize = 6;

impl Point for Steps<'_> {
    fn statements(&self, slots: &[Slot]) -> String {
        Steps::statements(*self, slots) + &each(self.results().enumerate(), |(y, name)| format!("out.y{y} = {name};"))
    }
}

/// Copies `from`, broadcast, over `to`.
pub(crate) fn copy(job: &mut Job<'_>, from: &View, to: &View) -> Result<()> {
    pass(job, &program::conversion(from.dtype, to.dtype), from_ref(from), from_ref(to))
}

pub(super) fn step(job: &mut Job<'_>, op: ElementOp, inputs: &[View], output: &View) -> Result<()> {
    if op == ElementOp::Cast(inputs[0].dtype) {
        return copy(job, &inputs[0], output);
    }
    let program = program::build(inputs.iter().map(|input| input.dtype), |program, inputs| program.apply(op, inputs));
    run(job, &program, inputs, from_ref(output))
}

pub(super) fn run(job: &mut Job<'_>, program: &Program, inputs: &[View], outputs: &[View]) -> Result<()> {
    if fits(job.abilities(), program, inputs, outputs.len()) {
        pass(job, program, inputs, outputs)
    } else {
        in_stages(job, program, inputs, outputs)
    }
}

fn pass(job: &mut Job<'_>, program: &Program, inputs: &[View], outputs: &[View]) -> Result<()> {
    map::run(job, &Steps(program), Operands { inputs, outputs, tables: &[] }, &[])
}

/// Whether one launch can run `program` on `inputs`, with this many `other` stored operands.
pub(super) fn fits(abilities: &Abilities, program: &Program, inputs: &[View], others: usize) -> bool {
    let all = 0..program.steps().len();
    is_short(program, all.clone())
        && all.into_iter().all(|place| has_kernel(abilities, program, place))
        && has_room(abilities, inputs, others)
}

fn is_short(program: &Program, stage: Range<usize>) -> bool {
    use BinaryOp::{FloorDivide, Fmod, Pow, Remainder, TruncDivide};
    let loops = |(step, dtype): &&(Step, DType)| match step {
        Step::Apply(ElementOp::Binary(Fmod | Remainder | FloorDivide | TruncDivide), _) => dtype.kind() == Kind::Float,
        Step::Apply(ElementOp::Binary(Pow), _) => dtype.kind() == Kind::Integer,
        _ => false,
    };
    program.steps()[stage].iter().filter(loops).count() <= MAX_LOOPS
}

pub(super) fn has_room<'a>(abilities: &Abilities, inputs: impl IntoIterator<Item = &'a View>, others: usize) -> bool {
    let count = |(all, stored), input: &View| (all + 1, stored + usize::from(input.block().is_some()));
    let (all, stored) = inputs.into_iter().fold((others, others), count);
    stored <= abilities.operands && all <= MAX_OPERANDS
}

fn has_kernel(abilities: &Abilities, program: &Program, place: usize) -> bool {
    match &program.steps()[place].0 {
        Step::Input(_) => true,
        Step::Apply(op, operands) => element::has_kernel(*op, program.dtype(operands[operands.len() - 1]), abilities),
    }
}

/// Runs as many steps at a time as fit, and each that has no kernel on the host. Values are known by their places.
fn in_stages(job: &mut Job<'_>, program: &Program, inputs: &[View], outputs: &[View]) -> Result<()> {
    let (steps, abilities) = (program.steps(), job.abilities());
    let given = |(step, _): &(Step, _)| if let Step::Input(input) = *step { Some(inputs[input].clone()) } else { None };
    let mut homes: Vec<Option<View>> = steps.iter().map(given).collect();
    let mut start = 0;
    while let Some(first) = (start..steps.len()).find(|&place| homes[place].is_none()) {
        let fits = |end: usize| {
            let (read, kept) = boundary(program, first..end);
            has_kernel(abilities, program, end - 1)
                && is_short(program, first..end)
                && has_room(abilities, read.iter().flat_map(|&place| &homes[place]), kept.len())
        };
        let end = (first + 1..=steps.len()).take_while(|&end| fits(end)).last();
        let stage = first..end.unwrap_or(first + 1);
        let (read, kept) = boundary(program, stage.clone());
        for &place in &kept {
            // An output may be over an input, so none is written while a later stage can still fail.
            let result = program.results().iter().position(|(value, _)| value.index() == place);
            homes[place] = Some(match result.filter(|_| stage.end == steps.len()) {
                Some(result) => outputs[result].clone(),
                None => job.scratch_like(steps[place].1, &outputs[0])?,
            });
        }
        let views = |places: &[usize]| places.iter().flat_map(|&place| homes[place].clone()).collect::<Vec<_>>();
        match (end, &steps[first].0) {
            _ if kept.is_empty() => {}
            (None, Step::Apply(op, operands)) => {
                let places: Vec<_> = operands.iter().map(|value| value.index()).collect();
                host::run(job, &Op::Element(*op), &views(&places), &views(&kept))?;
            }
            _ => pass(job, &excerpt(program, stage.clone(), &read, &kept)?, &views(&read), &views(&kept))?,
        }
        start = stage.end;
    }
    for ((value, _), output) in program.results().iter().zip(outputs) {
        let home = homes[value.index()].as_ref().expect("every result is kept");
        if !home.coincides(output) {
            copy(job, home, output)?;
        }
    }
    Ok(())
}

/// The values that the steps of `stage` read and do not compute, and those that they compute for a later use.
fn boundary(program: &Program, stage: Range<usize>) -> (Vec<usize>, Vec<usize>) {
    let steps = program.steps();
    let operands = |places: Range<usize>| {
        let operands =
            steps[places].iter().map(|(step, _)| if let Step::Apply(_, operands) = step { &operands[..] } else { &[] });
        operands.flatten().map(|value| value.index())
    };
    let is_computed = |place: &usize| stage.contains(place) && matches!(steps[*place].0, Step::Apply(..));
    let later = operands(stage.end..steps.len()).chain(program.results().iter().map(|(value, _)| value.index()));
    let distinct = |mut places: Vec<usize>| {
        places.sort_unstable();
        places.dedup();
        places
    };
    let read = operands(stage.clone()).filter(|place| !is_computed(place));
    (distinct(read.collect()), distinct(later.filter(is_computed).collect()))
}

/// The steps of `stage` as a program of their own.
fn excerpt(whole: &Program, stage: Range<usize>, read: &[usize], kept: &[usize]) -> Result<Program> {
    let (mut program, mut values) = (Program::default(), vec![Value::default(); whole.steps().len()]);
    read.iter().for_each(|&place| values[place] = program.input(whole.steps()[place].1));
    for place in stage {
        if let Step::Apply(op, operands) = &whole.steps()[place].0 {
            values[place] =
                program.apply(*op, &operands.iter().map(|value| values[value.index()]).collect::<Vec<_>>())?;
        }
    }
    kept.iter().for_each(|&place| program.output(values[place], Layout::SCALAR));
    Ok(program)
}
