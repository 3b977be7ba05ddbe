//! New tensors.

use strida::{Context, DType, Order, Scalar, Tensor};

use super::context::within;
use crate::boundary::List;

section! {
    "Creation",

    enums {
        /// Which end of a shape varies fastest.
        Order as order {
            /// The last axis, as in C.
            ROW_MAJOR => Order::RowMajor,
            /// The first axis, as in Fortran.
            COLUMN_MAJOR => Order::ColumnMajor,
        }
    }

    functions {
        /// A copy of the `size` bytes at `data`, which hold exactly the elements of `shape`, in `order`.
        fn from_bytes(
            context: Option<&Context>, data + size: &[u8], dtype: DType, shape + rank: &[usize], order: Order,
        ) -> (out: Tensor) {
            within(context, || match order {
                Order::RowMajor => Tensor::from_bytes(data, dtype, shape),
                Order::ColumnMajor => {
                    Ok(Tensor::from_bytes(data, dtype, shape.iter().rev().copied().collect::<List<_>>())?.transpose())
                }
            })
        }

        /// Zeros. This is also the way to allocate: no tensor shows uninitialised memory.
        fn zeros(context: Option<&Context>, shape + rank: &[usize], dtype: DType) -> (out: Tensor) {
            within(context, || Tensor::zeros(shape, dtype))
        }

        /// Ones.
        fn ones(context: Option<&Context>, shape + rank: &[usize], dtype: DType) -> (out: Tensor) {
            within(context, || Tensor::ones(shape, dtype))
        }

        /// `value` everywhere. A `rank` of zero gives a single element.
        fn full(context: Option<&Context>, shape + rank: &[usize], value: Scalar, dtype: DType) -> (out: Tensor) {
            within(context, || Tensor::full(shape, value, dtype))
        }

        /// A matrix of zeros, with ones on the diagonal that is `shift` places above the main one.
        fn eye(context: Option<&Context>, rows: usize, columns: usize, shift: isize, dtype: DType) -> (out: Tensor) {
            within(context, || Tensor::shifted_eye([rows, columns], shift, dtype))
        }

        /// The values from `start`, `step` apart, that come before `stop`.
        fn arange(context: Option<&Context>, start: Scalar, stop: Scalar, step: Scalar, dtype: DType) -> (out: Tensor) {
            within(context, || Tensor::arange(start, stop, step, dtype))
        }
    }
}
