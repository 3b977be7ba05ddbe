//! Seeded inputs, the same for every library.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    F32,
    F64,
}

/// A description of an array of random numbers.
#[derive(Clone)]
pub struct Input {
    pub precision: Precision,
    pub shape: Vec<usize>,
    range: Range<f64>,
    is_definite: bool,
    seed: u64,
}

impl Input {
    /// Uniform between −1 and 1.
    pub fn new(precision: Precision, shape: &[usize]) -> Input {
        Input { precision, shape: shape.to_vec(), range: -1.0..1.0, is_definite: false, seed: 0 }
    }

    pub fn within(self, range: Range<f64>) -> Input {
        Input { range, ..self }
    }

    /// Makes a square matrix symmetric and positive definite.
    pub fn definite(self) -> Input {
        Input { is_definite: true, ..self }
    }

    pub fn seeded(self, seed: u64) -> Input {
        Input { seed, ..self }
    }

    /// The elements in row-major order.
    pub fn values(&self) -> Vec<f64> {
        let (mut random, Range { start, end }) = (fastrand::Rng::with_seed(self.seed), &self.range);
        let mut values: Vec<_> =
            (0..self.shape.iter().product()).map(|_| start + (end - start) * random.f64()).collect();
        if self.is_definite {
            let size = self.shape[0];
            for row in 0..size {
                (0..row).for_each(|column| values[row * size + column] = values[column * size + row]);
                values[row * size + row] += size as f64 / 8.0;
            }
        }
        values
    }
}
