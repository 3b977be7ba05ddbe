//! Views.

use strida::{Order, Pieces, Tensor};

use crate::boundary::Slots;

section! {
    "Views": "These copy no elements, except where `strida_reshape` must. For slices, see the section on indexing.",

    functions {
        /// The same elements as `shape`, read and laid out in `order`. One length may be -1, and is inferred.
        fn reshape(x: &Tensor, shape + rank: &[isize], order: Order) -> (out: Tensor) { x.reshape_in(shape, order) }

        /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
        fn permute(x: &Tensor, axes + rank: &[isize]) -> (out: Tensor) { x.permute(axes) }

        /// Reverses the order of all the axes.
        fn transpose(x: &Tensor) -> (out: Tensor) { Ok(x.transpose()) }

        /// Exchanges two axes.
        fn swap_axes(x: &Tensor, a: isize, b: isize) -> (out: Tensor) { x.swap_axes(a, b) }

        /// Moves axis `from[i]` to the place `to[i]`. The other axes keep their order.
        fn move_axes(x: &Tensor, from + from_count: &[isize], to + to_count: &[isize]) -> (out: Tensor) {
            x.move_axes(from, to)
        }

        /// Reverses the elements along `axes`.
        fn flip(x: &Tensor, axes + axis_count: &[isize]) -> (out: Tensor) { x.flip(axes) }

        /// Removes `axes`, which have one element each.
        fn squeeze(x: &Tensor, axes + axis_count: &[isize]) -> (out: Tensor) { x.squeeze(axes) }

        /// Inserts an axis of one element, which becomes `axis` of the result.
        fn unsqueeze(x: &Tensor, axis: isize) -> (out: Tensor) { x.unsqueeze(axis) }

        /// Repeats elements to fill `shape`, with the last axes aligned.
        fn broadcast_to(x: &Tensor, shape + rank: &[usize]) -> (out: Tensor) { x.broadcast_to(shape) }

        /// Repeats elements to fill `shape`, with axis `i` becoming axis `axes[i]`, as in StableHLO.
        fn broadcast_in_dim(x: &Tensor, shape + rank: &[usize], axes + axis_count: &[isize]) -> (out: Tensor) {
            x.broadcast_in_dim(shape, axes)
        }

        /// Any view of the storage of `x`. `offset` counts from its first element. Leaving the storage is an error.
        fn as_strided(
            x: &Tensor, shape + rank: &[usize], strides + stride_count: &[isize], offset: isize,
        ) -> (out: Tensor) {
            x.as_strided(shape, strides, offset)
        }

        /// The elements whose indices on two axes are equal. The lower axis remains, and the other is removed.
        fn extract_diagonal(x: &Tensor, axis_a: isize, axis_b: isize) -> (out: Tensor) {
            x.extract_diagonal(axis_a, axis_b)
        }

        /// Cuts `axis` into `pieces` of these `sizes`; or, with no sizes, of one length.
        fn split(x: &Tensor, axis: isize, sizes + size_count: &[usize], pieces + piece_count: Slots) {
            let cuts = if sizes.is_empty() { Pieces::Equal(pieces.count) } else { Pieces::Sizes(sizes) };
            pieces.fill(x.split(cuts, axis)?)
        }

        /// The slice at each index along `axis`, without that axis.
        fn unstack(x: &Tensor, axis: isize, pieces + piece_count: Slots) { pieces.fill(x.unstack(axis)?) }
    }
}
