//! What a derivative keeps alive.

use std::cell::RefCell;

use strida::prelude::*;
use strida::{Buffer, Result, checkpoint, grad, jvp};

use crate::draw::with_threads;

/// The most memory that `work` has at once, beyond what is live when it starts.
fn peak<T>(setup: impl FnOnce() -> Result<T>, work: impl FnOnce(T) -> Result<Tensor>) -> usize {
    let context = with_threads(2);
    context.enter(|| {
        let operands = setup().unwrap();
        context.release_memory();
        let before = context.memory_use().live;
        work(operands).eval().unwrap();
        context.memory_use().peak.saturating_sub(before)
    })
}

const LEN: usize = 1 << 16;
const BYTES: usize = 4 * LEN;

fn vector() -> Result<Tensor> {
    Tensor::full([LEN], 0.5, DType::F32)
}

/// Many steps that each need their operand on the way back.
fn sines(x: Tensor, steps: usize) -> Result<Tensor> {
    (0..steps).try_fold(x, |x, _| x.sin().eval())
}

#[test]
fn attention_stays_linear_in_both_modes_and_to_second_order() {
    let attend = |x: Tensor| nn::attention(&x, &x, &x, Default::default()).square().sum(..);
    let derivatives: [&dyn Fn(Tensor) -> Result<Tensor>; 3] =
        [&grad(attend), &|x| Ok(jvp(attend, x.clone(), x)?.1), &grad(|x| grad(attend)(x).square().sum(..))];
    for derivative in derivatives {
        let [short, long] = [2048, 4096].map(|len| peak(|| Tensor::full([len, 8], 0.1, DType::F32), derivative));
        assert!(long < short * 5 / 2 && long < 4096 * 4096 * 4 / 2, "{short} and {long} bytes");
    }
}

#[test]
fn forward_mode_keeps_nothing() {
    assert!(peak(vector, |x| Ok(jvp(|x| sines(x, 100), x.clone(), x)?.1)) < 16 * BYTES);
}

#[test]
fn a_checkpoint_keeps_only_its_arguments() {
    let block = checkpoint(|x| sines(x, 10));
    assert!(peak(vector, grad(|x| sines(x, 100).sum(..))) > 90 * BYTES);
    assert!(peak(vector, grad(|x| (0..10).try_fold(x, |x, _| block(x)).sum(..))) < 35 * BYTES);
}

#[test]
fn steps_that_the_function_drops_are_freed_at_once() {
    let probing = |x: Tensor| (0..50).try_for_each(|_| sines(x.clone(), 2).sum(..).map(drop)).and_then(|()| x.sum(..));
    assert!(peak(vector, grad(probing)) < 5 * BYTES);
}

#[test]
fn a_value_that_outlives_its_function_holds_no_steps() {
    let log = RefCell::new(Vec::new());
    let logging = |x: Tensor| {
        log.borrow_mut().push(sines(x.clone(), 3).sum(..)?);
        if log.borrow().len() % 2 == 0 { x.sum(..) } else { x.reshape([7]) }
    };
    let train = |x: Tensor| {
        assert_eq!((0..20).filter(|_| grad(logging)(x.clone()).is_ok()).count(), 10);
        Ok(x)
    };
    assert!(peak(vector, train) < 8 * BYTES);
}

#[test]
fn a_loop_that_fills_an_array_never_copies_it() {
    let recurrence = |x: Tensor| {
        let rows = Buffer::new(x.reshape([256, -1]).exp().eval()?)?;
        (1..256).try_for_each(|row| rows.slice(s![row])?.write(rows.slice(s![row - 1])?.read().sin()))?;
        rows.read().sum(..)
    };
    assert!(peak(vector, grad(recurrence)) < 8 * BYTES);
}

#[test]
fn lookups_add_to_one_gradient_of_their_table() {
    let lookups =
        |x: Tensor| (0..9).map(|row| x.take(&Tensor::new([row, 0])?, 0).sum(..)).reduce(TensorResult::add).unwrap();
    assert!(peak(|| vector().eval(), grad(lookups)) < BYTES * 3 / 2);
}

#[test]
fn a_long_chain_takes_no_stack() -> Result<()> {
    let chain = |x: Tensor| (0..200_000).try_fold(x, |x, _| x + 1.0);
    let after_a_dead_end = |x: Tensor| chain(x.clone()).map(drop).and_then(|()| chain(x));
    assert_eq!(grad(after_a_dead_end)(Tensor::new(0.0)?).item::<f64>()?, 1.0);
    Ok(())
}
