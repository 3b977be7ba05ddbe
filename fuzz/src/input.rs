//! Choices drawn from the fuzzer's bytes. Most bytes give something plain, and a few an extreme.

use strida::Tensor;

use crate::{Model, count};

/// Bytes from this one on choose an extreme.
const EXTREME: u8 = 240;
/// The elements that operands are views of.
const STORED: usize = 509;

/// The bytes that are left. After the last, each is zero.
pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        let random = if limit > 256 { usize::from_le_bytes([0; _].map(|_| self.byte())) } else { self.byte().into() };
        random % limit.max(1)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() % 2 == 1
    }

    pub fn rarely(&mut self) -> bool {
        self.byte() >= EXTREME
    }

    /// From −5 to 6, or near a power of two of either sign.
    pub fn integer(&mut self) -> isize {
        match self.byte() {
            plain @ ..EXTREME => (isize::from(plain) + 5) % 12 - 5,
            extreme => {
                let near = (1isize << self.below(64)).wrapping_add(isize::from(extreme % 4) - 2);
                if extreme & 4 == 0 { near } else { near.wrapping_neg() }
            }
        }
    }

    /// From 0 to 4, or near a power of two.
    pub fn length(&mut self) -> usize {
        match self.byte() {
            plain @ ..EXTREME => [1, 2, 3, 1, 2, 4, 0][usize::from(plain) % 7],
            extreme => (1usize << self.below(64)).wrapping_add_signed(isize::from(extreme % 4) - 2),
        }
    }

    /// A few items, or about as many as a tensor may have axes.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let len = if self.rarely() { 60 + self.below(7) } else { self.below(5) };
        (0..len).map(|_| item(self)).collect()
    }

    pub fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut left: Vec<_> = (0..len).collect();
        (0..len).map(|_| left.remove(self.below(left.len()))).collect()
    }

    /// A view with any strides, if a tensor can have `shape`. Its storage has `value` of each position.
    pub fn operand(&mut self, shape: &[usize], value: impl Fn(usize) -> i64) -> Option<(Tensor, Model)> {
        count(shape)?;
        let (mut strides, mut offset, mut span) = (vec![0; shape.len()], self.below(3), 1usize);
        for axis in self.permutation(shape.len()).into_iter().rev() {
            let (step, last) = (span * [1, 1, 1, 2, 0][self.below(5)], shape[axis].saturating_sub(1));
            if step.saturating_mul(last) < STORED - span {
                let is_reversed = self.flag();
                strides[axis] = if is_reversed { -(step as isize) } else { step as isize };
                offset += if is_reversed { step * last } else { 0 };
                span += step * last;
            }
        }
        let values: Vec<_> = (0..span + 2).map(value).collect();
        let stored = Tensor::from_slice(&values, [values.len()]).unwrap();
        let tensor = stored.as_strided(shape, &strides, offset as isize).unwrap();
        let positions = Model::strided(shape, &strides, offset);
        Some((tensor, Model::new(shape, move |index| values[positions.at(index) as usize])?))
    }
}
