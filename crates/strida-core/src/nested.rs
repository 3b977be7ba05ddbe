//! Rust's nested arrays as tensor literals.

use crate::Element;

/// An element, or arrays of them nested to any depth.
pub trait Nested: Sized {
    /// The type of the elements.
    type Element: Element;

    /// Appends the length of each level of nesting to `shape`.
    fn push_shape(shape: &mut Vec<usize>);

    /// The elements of `values`, in order.
    fn flatten(values: &[Self]) -> &[Self::Element];
}

impl<T: Element> Nested for T {
    type Element = T;

    fn push_shape(_: &mut Vec<usize>) {}

    fn flatten(values: &[T]) -> &[T] {
        values
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Element = T::Element;

    fn push_shape(shape: &mut Vec<usize>) {
        shape.push(N);
        T::push_shape(shape);
    }

    fn flatten(values: &[[T; N]]) -> &[T::Element] {
        T::flatten(values.as_flattened())
    }
}
