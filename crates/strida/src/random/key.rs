//! Keys, and the ways to make more of them. They are the keys that JAX makes from the same seeds.

use strida_core::op::random::check_key;
use strida_core::{DType, Error, PerAxis, Result, s};

use super::{bits, threefry};
use crate::Tensor;

/// What decides a draw: a `u32[2]` tensor. Use each key once, either to draw or to make more keys.
#[derive(Clone, Debug)]
pub struct Key(Tensor);

impl Key {
    /// The key whose words are the high and low halves of `seed`.
    pub fn new(seed: u64) -> Result<Key> {
        Ok(Key(words(seed)?))
    }

    /// `N` keys whose draws are independent, for `let [key, other] = key.split()?`.
    pub fn split<const N: usize>(&self) -> Result<[Key; N]> {
        let keys = self.split_stacked([N])?;
        Ok(std::array::from_fn(|index| Key(keys.slice(s![index]).expect("there are `N` keys"))))
    }

    /// The words of as many keys as `shape` has elements, with a last axis of 2.
    pub fn split_stacked(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let shape: PerAxis<usize> = shape.as_ref().iter().copied().chain([2]).collect();
        bits(self, shape, DType::U32).map_err(|error| error.during("split"))
    }

    /// The key that a [`split`](Self::split) would have in place `index`, such as the number of a step.
    pub fn fold_in(&self, index: u64) -> Result<Key> {
        threefry(&self.0, &self.0.context().enter(|| words(index))?).map(Key)
    }

    /// The same key on the device of `tensor`, where it draws the same values.
    pub(crate) fn beside(&self, tensor: &Tensor) -> Result<Key> {
        if self.0.context().device() == tensor.context().device() {
            Ok(self.clone())
        } else {
            self.0.to_context(tensor.context()).map(Key)
        }
    }

    /// The two words. Draws are made in their context.
    pub fn words(&self) -> &Tensor {
        &self.0
    }
}

impl TryFrom<Tensor> for Key {
    type Error = Error;

    #[inline]
    fn try_from(words: Tensor) -> Result<Key> {
        check_key("key", words.spec()).map_err(|error| error.with([words.spec()]))?;
        Ok(Key(words))
    }
}

impl From<Key> for Tensor {
    #[inline]
    fn from(key: Key) -> Tensor {
        key.0
    }
}

fn words(number: u64) -> Result<Tensor> {
    Tensor::from_slice(&[(number >> 32) as u32, number as u32], [2])
}
