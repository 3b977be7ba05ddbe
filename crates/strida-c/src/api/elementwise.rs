//! Elementwise operations. Each row of the table gives a function and a constant.

use strida::{BinaryOp, DType, Scalar, Tensor, UnaryOp};

use super::borrow::detached;

pub(super) mod unary {
    use strida::{Tensor, UnaryOp};

    macro_rules! rows {
        ($($(#[doc = $doc:literal])+ $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
            section! {
                "Elementwise operations of one operand": "Functions such as `strida_exp` give `f64` for integers.",

                enums {
                    /// An operation of one operand, for choosing at run time.
                    UnaryOp as unary_op with unary { $($(#[doc = $doc])+ $name => UnaryOp::$variant,)* }
                }

                functions {
                    $($(#[doc = $doc])+ fn $name(x: &Tensor) -> (out: Tensor) { x.$name() })*
                }
            }
        };
    }

    strida_core::unary_table!(rows);
}

pub(super) mod binary {
    use strida::{BinaryOp, Tensor};

    macro_rules! rows {
        ($($(#[doc = $doc:literal])+ $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
            section! {
                "Elementwise operations of two operands": "The operands broadcast together, and promote to one dtype.
                    Comparisons give bools.",

                enums {
                    /// An operation of two operands, for choosing at run time or for a scalar operand.
                    BinaryOp as binary_op with binary { $($(#[doc = $doc])+ $name => BinaryOp::$variant,)* }
                }

                functions {
                    $($(#[doc = $doc])+ fn $name(x: &Tensor, y: &Tensor) -> (out: Tensor) { x.$name(y) })*
                }
            }
        };
    }

    strida_core::binary_table!(rows);
}

section! {
    "Other elementwise operations",

    functions {
        /// Applies `op`.
        fn unary(op: UnaryOp, x: &Tensor) -> (out: Tensor) { x.unary(op) }

        /// Applies `op` to two tensors.
        fn binary(op: BinaryOp, x: &Tensor, y: &Tensor) -> (out: Tensor) { strida::binary(op, x, y) }

        /// Applies `op` to a tensor and a number.
        fn binary_scalar(op: BinaryOp, x: &Tensor, y: Scalar) -> (out: Tensor) { strida::binary(op, x, y) }

        /// Applies `op` to a number and a tensor.
        fn scalar_binary(op: BinaryOp, x: Scalar, y: &Tensor) -> (out: Tensor) { strida::binary(op, x, y) }

        /// Converts to `dtype`. Floats become integers by truncating and saturating, with NaN as zero, and integers
        /// wrap. From complex to real is an error: take `strida_real` first.
        fn cast(x: &Tensor, dtype: DType) -> (out: Tensor) { detached(x.cast(dtype)?) }

        /// `on_true` where `condition`, which holds bools, is true, and `on_false` elsewhere.
        fn select(condition: &Tensor, on_true: &Tensor, on_false: &Tensor) -> (out: Tensor) {
            condition.select(on_true, on_false)
        }

        /// Limits each element to the range from `low` to `high`. NaN in any of the three gives NaN.
        fn clamp(x: &Tensor, low: &Tensor, high: &Tensor) -> (out: Tensor) { x.clamp(low, high) }

        /// Like `strida_clamp`, with numbers for bounds.
        fn clamp_scalar(x: &Tensor, low: Scalar, high: Scalar) -> (out: Tensor) { x.clamp(low, high) }
    }
}
