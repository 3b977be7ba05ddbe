//! Tensors as plain arrays that are read by coordinates, for operations that are defined element by element.

use strida::{DType, Result, Scalar, Tensor};

use crate::naive::{cast, elements, identical};

pub(crate) struct Grid {
    shape: Vec<usize>,
    values: Vec<Scalar>,
}

impl Grid {
    pub(crate) fn of(tensor: &Tensor) -> Grid {
        Grid { shape: tensor.shape().to_vec(), values: elements(tensor) }
    }

    fn place(&self, at: &[usize]) -> usize {
        assert!(at.len() == self.shape.len() && at.iter().zip(&self.shape).all(|(index, len)| index < len));
        at.iter().zip(&self.shape).fold(0, |place, (index, len)| place * len + index)
    }

    pub(crate) fn at(&self, at: &[usize]) -> Scalar {
        self.values[self.place(at)]
    }

    pub(crate) fn at_mut(&mut self, at: &[usize]) -> &mut Scalar {
        let place = self.place(at);
        &mut self.values[place]
    }

    pub(crate) fn cast(self, dtype: DType) -> Grid {
        Grid { values: self.values.into_iter().map(|value| cast(value, dtype)).collect(), ..self }
    }
}

/// Every index of `shape`, in row-major order.
pub(crate) fn coordinates(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut number: usize| {
        let mut at = vec![0; shape.len()];
        for (index, len) in at.iter_mut().zip(shape).rev() {
            (*index, number) = (number % len, number / len);
        }
        at
    })
}

#[track_caller]
pub(crate) fn assert_grid(result: Result<Tensor>, shape: &[usize], seed: u64, expected: impl Fn(&[usize]) -> Scalar) {
    let result = result.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    assert_eq!(result.shape(), shape, "seed {seed}");
    for (at, got) in coordinates(shape).zip(elements(&result)) {
        assert!(identical(got, expected(&at)), "seed {seed}: {got:?} at {at:?} of {shape:?}, not {:?}", expected(&at));
    }
}
