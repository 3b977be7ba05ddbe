//! Copies, joins and padding.

use strida::{Padding, Scalar, Tensor};

use crate::boundary::List;

section! {
    "Copying, joining and padding",

    structs {
        /// How one axis is padded.
        Amounts as padding {
            /// Elements added before the first. A negative number removes that many.
            low: isize,
            /// Elements added after the last. A negative number removes that many.
            high: isize,
            /// Elements added between each two, before the edges change.
            interior: usize,
        }
    }

    functions {
        /// The same values, adjacent and in row-major order. If they are so already, nothing is copied.
        fn contiguous(x: &Tensor) -> (out: Tensor) { x.contiguous() }

        /// The same values in memory of their own, packed in the order of axes that `x` has.
        fn copy(x: &Tensor) -> (out: Tensor) { x.copy() }

        /// Joins `tensors` along `axis`. They promote to one dtype.
        fn concat(tensors + count: &[&Tensor], axis: isize) -> (out: Tensor) { strida::concat(tensors, axis) }

        /// Joins `tensors`, which have one shape, along a new axis.
        fn stack(tensors + count: &[&Tensor], axis: isize) -> (out: Tensor) { strida::stack(tensors, axis) }

        /// Puts `value` around and between the elements. Each axis has a padding.
        fn pad(x: &Tensor, paddings + rank: List<Amounts>, value: Scalar) -> (out: Tensor) {
            let padding = |Amounts { low, high, interior }| Padding { low, high, interior };
            x.pad(&paddings.into_iter().map(padding).collect::<List<_>>(), value)
        }

        /// The whole tensor `counts[i]` times along axis `i`, with the last axes aligned.
        fn tile(x: &Tensor, counts + rank: &[usize]) -> (out: Tensor) { x.tile(counts) }

        /// Each slice along `axis` several times over. `counts` has one integer, or one for each slice.
        fn repeat(x: &Tensor, counts: &Tensor, axis: isize) -> (out: Tensor) { x.repeat(counts, axis) }

        /// Moves the elements `shifts[i]` places along `axes[i]`. Those that pass the end come back at the start.
        fn roll(x: &Tensor, shifts + shift_count: &[isize], axes + axis_count: &[isize]) -> (out: Tensor) {
            x.roll(shifts, axes)
        }

        /// Zeroes what is above the diagonal that is `k` places above the main one, in the last two axes.
        fn tril(x: &Tensor, k: isize) -> (out: Tensor) { x.tril(k) }

        /// Zeroes what is below that diagonal.
        fn triu(x: &Tensor, k: isize) -> (out: Tensor) { x.triu(k) }

        /// Inserts an axis as long as `axis_a`, which becomes `axis_b` of the result. An element is zero unless its
        /// indices on the two are equal.
        fn embed_diagonal(x: &Tensor, axis_a: isize, axis_b: isize) -> (out: Tensor) {
            x.embed_diagonal(axis_a, axis_b)
        }
    }
}
