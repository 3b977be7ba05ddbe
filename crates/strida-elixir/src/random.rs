//! Random draws.

use rustler::Term;
use strida::random::{self, Key};
use strida::{DType, Result, Tensor, nn};

use crate::argument::{Argument, Shape};
use crate::call::{Call, Outcome, operations};
use crate::handle::Shared;
use crate::number::Operand;
use crate::work::{MATH, SEARCH, Work};

operations! {
    key(seed: u64) [Work::Free] => Key::new(seed).map(Tensor::from);
    split_key(key: Source, count: usize) [Work::filling(&[count], MATH)] => key.get()?.split_stacked([count]);
    fold_in(key: Source, index: u64) [Work::Additions(0)] => key.get()?.fold_in(index).map(Tensor::from);
    uniform(key: Source, shape: Shape, dtype: DType, low: f64, high: f64) [Work::filling(&shape, MATH)]
        => random::uniform(&key.get()?, &shape, low..high, dtype);
    normal(key: Source, shape: Shape, dtype: DType) [Work::filling(&shape, 2 * MATH)]
        => random::normal(&key.get()?, &shape, dtype);
    integers(key: Source, shape: Shape, low: i128, high: i128, dtype: DType) [Work::filling(&shape, 2 * MATH)]
        => random::integers(&key.get()?, &shape, low..=high, dtype);
    bernoulli(key: Source, p: Operand, shape: Shape) [Work::filling(&shape, MATH).and(Work::filling(p.shape(), MATH))]
        => random::bernoulli(&key.get()?, &p, &shape);
    categorical(key: Source, logits: Shared, axis: isize) [Work::over(&logits, SEARCH)]
        => random::categorical(&key.get()?, &logits, axis, None);
    permutation(key: Source, len: usize) [Work::filling(&[len], 2 * SEARCH)] => random::permutation(&key.get()?, len);
    shuffle(key: Source, x: Shared, axis: isize) [Work::over(&x, 2 * SEARCH)]
        => random::shuffle(&key.get()?, &x, axis);
    dropout(key: Source, x: Shared, p: f64) [Work::over(&x, MATH)] => nn::dropout(&x, p, &key.get()?);
}

/// What decides a draw.
enum Source {
    Key(Shared),
    /// A process's seed, and the number of draws that it has made since it was set.
    Process(u64, u64),
}

impl Source {
    fn get(&self) -> Result<Key> {
        match self {
            Source::Key(words) => Tensor::clone(words).try_into(),
            Source::Process(seed, draws) => Key::new(*seed)?.fold_in(*draws),
        }
    }
}

impl<'a> Argument<'a> for Source {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        match term.decode() {
            Ok((seed, draws)) => {
                call.meet_default_device();
                Ok(Source::Process(seed, draws))
            }
            Err(_) => Shared::read(term, call).map(Source::Key),
        }
    }
}
