//! Random numbers.

use strida::random::{self, Key};
use strida::{Context, DType, Result, Scalar, Tensor};

use super::context::within;
use crate::boundary::{Param, invalid};

section! {
    "Random numbers": "A draw depends only on its key, its shape and its dtype, and is made in its key's context. A key
        is a tensor of two `u32`. Use each once, either to draw or to make more keys.",

    functions {
        /// The key whose words are the high and low halves of `seed`.
        fn random_key(context: Option<&Context>, seed: u64) -> (key: Tensor) {
            within(context, || Key::new(seed).map(Tensor::from))
        }

        /// As many independent keys as `shape` has elements, with a last axis of 2.
        fn random_split(key: Key, shape + rank: &[usize]) -> (keys: Tensor) { key.split_stacked(shape) }

        /// The key that a split would have in place `index`, such as the number of a step.
        fn random_fold_in(key: Key, index: u64) -> (out: Tensor) { key.fold_in(index).map(Tensor::from) }

        /// Threefry-2x32 with 20 rounds. Both operands are `u32` or both `i32`; they broadcast, and end in an axis of
        /// 2.
        fn threefry(keys: &Tensor, counters: &Tensor) -> (out: Tensor) { random::threefry(keys, counters) }

        /// Integers with every bit random.
        fn random_bits(key: Key, shape + rank: &[usize], dtype: DType) -> (out: Tensor) {
            random::bits(&key, shape, dtype)
        }

        /// Floats that are spread evenly from `low` up to `high`, which is excluded.
        fn random_uniform(key: Key, shape + rank: &[usize], low: f64, high: f64, dtype: DType) -> (out: Tensor) {
            random::uniform(&key, shape, low..high, dtype)
        }

        /// Normal values, with a mean of zero and a variance of one.
        fn random_normal(key: Key, shape + rank: &[usize], dtype: DType) -> (out: Tensor) {
            random::normal(&key, shape, dtype)
        }

        /// Integers that are spread evenly from `low` up to `high`, which is excluded.
        fn random_integers(
            key: Key, shape + rank: &[usize], low: Scalar, high: Scalar, dtype: DType,
        ) -> (out: Tensor) {
            let integer = |bound, name| match bound {
                Scalar::Integer(value) => Ok(value),
                _ => Err(invalid(name, "is not an integer")),
            };
            random::integers(&key, shape, integer(low, "low")?..integer(high, "high")?, dtype)
        }

        /// Bools that are true with the chance `p`.
        fn random_bernoulli(key: Key, shape + rank: &[usize], p: f64) -> (out: Tensor) {
            random::bernoulli(&key, p, shape)
        }

        /// `i64` positions along `axis`, with chances that are the softmax of `logits`. The other axes broadcast to
        /// `shape`, and are the shape if that is empty.
        fn random_categorical(key: Key, logits: &Tensor, axis: isize, shape + rank: &[usize]) -> (out: Tensor) {
            random::categorical(&key, logits, axis, (!shape.is_empty()).then_some(shape))
        }

        /// The `i64` numbers below `length`, in a random order.
        fn random_permutation(key: Key, length: usize) -> (out: Tensor) { random::permutation(&key, length) }

        /// The slices of `x` along `axis`, in a random order.
        fn random_shuffle(key: Key, x: &Tensor, axis: isize) -> (out: Tensor) { random::shuffle(&key, x, axis) }
    }
}

impl Param for Key {
    type Raw = *mut Tensor;
    type Extra = ();

    unsafe fn from_c(words: *mut Tensor, (): (), name: &'static str) -> Result<Key> {
        // SAFETY: the same conditions.
        unsafe { Tensor::from_c(words, (), name) }?.try_into()
    }
}
