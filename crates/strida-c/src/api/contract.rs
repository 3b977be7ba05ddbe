//! Matrix products and contractions.

use strida::{DotAxes, Tensor};

use crate::boundary::{List, Options};

section! {
    "Contractions": "Operands are read where they lie, so a transposed one costs no copy.",

    structs {
        /// The axes of `strida_dot_general`.
        Dot as dot_config {
            /// The left operand's axes that are summed.
            lhs_contracting + lhs_contracting_count: List<isize>,
            /// The right operand's, in the same order.
            rhs_contracting + rhs_contracting_count: List<isize>,
            /// The left operand's axes along which each slice meets the same slice of the right.
            lhs_batch + lhs_batch_count: List<isize>,
            /// The right operand's, in the same order.
            rhs_batch + rhs_batch_count: List<isize>,
        }
    }

    functions {
        /// The matrix product over the last two axes, with the axes before them broadcast. A vector acts as a row on
        /// the left, and as a column on the right.
        fn matmul(a: &Tensor, b: &Tensor) -> (out: Tensor) { a.matmul(b) }

        /// StableHLO's general product. The result has the batch axes, then the other axes of `lhs`, then those of
        /// `rhs`. With no batch axes it is NumPy's `tensordot`.
        fn dot_general(lhs: &Tensor, rhs: &Tensor, config: Options<Dot>) -> (out: Tensor) {
            let contract = [&config.lhs_contracting[..], &config.rhs_contracting];
            lhs.dot_general(rhs, DotAxes { contract, batch: [&config.lhs_batch, &config.rhs_batch] })
        }

        /// The dot products along `axis` of the conjugate of `a` and `b`. The other axes broadcast.
        fn vecdot(a: &Tensor, b: &Tensor, axis: isize) -> (out: Tensor) { a.vecdot(b, axis) }

        /// The sum of products that `subscripts` describes in NumPy's notation, such as "ij,jk->ik".
        fn einsum(subscripts: &str, operands + count: &[&Tensor]) -> (out: Tensor) {
            strida::einsum(subscripts, operands)
        }
    }
}
