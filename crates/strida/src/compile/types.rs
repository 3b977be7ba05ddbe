//! How the operands and results of a traced function are described and grouped.

use std::fmt;

use strida_core::{DType, Result, error};

use super::Size;
use crate::Tensor;

/// The dtype and the shape of a tensor. The lengths are numbers, or symbolic [`Size`]s. It prints as `f32[3, 4]`.
#[derive(Clone, PartialEq, Eq)]
pub struct TensorType<L = usize> {
    /// The type of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<L>,
}

impl TensorType {
    /// The type of tensors with `dtype` and `shape`.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> TensorType {
        TensorType { dtype, shape: shape.as_ref().to_vec() }
    }

    /// The type of `tensor`.
    pub fn of(tensor: &Tensor) -> TensorType {
        TensorType::new(tensor.dtype, tensor.shape())
    }
}

impl TensorType<Size> {
    /// The type of tensors with `dtype` and any shape that `shape` can stand for.
    pub fn symbolic(dtype: DType, shape: impl IntoIterator<Item: Into<Size>>) -> TensorType<Size> {
        TensorType { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }
}

impl<L: fmt::Debug> fmt::Display for TensorType<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl<L: fmt::Debug> fmt::Debug for TensorType<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What a traced function takes or returns: a tensor, an array of them, or a vector of them.
pub trait Tensors: Sized {
    /// The number of tensors, unless it can be any.
    const COUNT: Option<usize>;

    /// The group of `tensors`, of which there are the right number.
    fn from_list(tensors: impl Iterator<Item = Tensor>) -> Self;

    /// The tensors, in order.
    fn into_list(self) -> Vec<Tensor>;

    /// The tensors, in place.
    fn as_mut_list(&mut self) -> &mut [Tensor];
}

impl Tensors for Tensor {
    const COUNT: Option<usize> = Some(1);

    #[inline(always)]
    fn from_list(mut tensors: impl Iterator<Item = Tensor>) -> Tensor {
        tensors.next().expect("the tensors were counted")
    }

    fn into_list(self) -> Vec<Tensor> {
        vec![self]
    }

    #[inline]
    fn as_mut_list(&mut self) -> &mut [Tensor] {
        std::slice::from_mut(self)
    }
}

impl<const N: usize> Tensors for [Tensor; N] {
    const COUNT: Option<usize> = Some(N);

    #[inline(always)]
    fn from_list(mut tensors: impl Iterator<Item = Tensor>) -> Self {
        std::array::from_fn(|_| Tensor::from_list(&mut tensors))
    }

    fn into_list(self) -> Vec<Tensor> {
        self.into()
    }

    #[inline]
    fn as_mut_list(&mut self) -> &mut [Tensor] {
        self
    }
}

impl Tensors for Vec<Tensor> {
    const COUNT: Option<usize> = None;

    fn from_list(tensors: impl Iterator<Item = Tensor>) -> Self {
        tensors.collect()
    }

    fn into_list(self) -> Vec<Tensor> {
        self
    }

    #[inline]
    fn as_mut_list(&mut self) -> &mut [Tensor] {
        self
    }
}

/// `tensors` as a group.
#[inline(always)]
pub(crate) fn gather<T: Tensors>(tensors: impl IntoIterator<Item = Tensor, IntoIter: ExactSizeIterator>) -> Result<T> {
    let tensors = tensors.into_iter();
    match T::COUNT.filter(|&count| count != tensors.len()) {
        None => Ok(T::from_list(tensors)),
        Some(count) => Err(error!(Value, "call", "the function takes {count} tensors, not {}", tensors.len())),
    }
}

/// The types of a kernel's operands: one, an array or a vector. Its function takes tensors grouped alike.
pub trait Operands<L> {
    /// What the function takes.
    type Tensors: Tensors;

    /// The types, in order.
    fn into_list(self) -> Vec<TensorType<L>>;
}

impl<L> Operands<L> for TensorType<L> {
    type Tensors = Tensor;

    fn into_list(self) -> Vec<TensorType<L>> {
        vec![self]
    }
}

impl<L, const N: usize> Operands<L> for [TensorType<L>; N] {
    type Tensors = [Tensor; N];

    fn into_list(self) -> Vec<TensorType<L>> {
        self.into()
    }
}

impl<L> Operands<L> for Vec<TensorType<L>> {
    type Tensors = Vec<Tensor>;

    fn into_list(self) -> Vec<TensorType<L>> {
        self
    }
}
