//! Sliding windows: unfolding, convolution and pooling.

use strida::nn::{self, Conv, Pad, Pool, Sliding};
use strida::{Result, Tensor};

use crate::boundary::{List, Options, invalid};

section! {
    "Sliding windows": "An image is `[batch, channels, ...]`, with any number of spatial axes. A `bias` may be NULL.",

    structs {
        /// What is added to one spatial axis.
        Edges as edges {
            /// Elements before the first.
            before: usize,
            /// Elements after the last.
            after: usize,
        }

        /// How a window moves. A list has an entry for each spatial axis, one for all of them, or none for the default.
        Window as window_options {
            /// The distance from one window to the next. By default 1, or for pooling the size of the kernel.
            stride + stride_count: List<usize>,
            /// The distance between the elements of a window. By default 1.
            dilation + dilation_count: List<usize>,
            /// What surrounds the image. By default, nothing.
            padding + padding_count: List<Edges>,
            /// Whether, in place of that, to pad just enough for one window in each stride of the image.
            pad_same: bool,
        }
    }

    functions {
        /// Every window as a column: `[batch, channels * kernel elements, windows]`. The channel varies slowest.
        fn unfold(x: &Tensor, kernel + kernel_rank: &[usize], options: Options<Window>) -> (out: Tensor) {
            options.with(|sliding| nn::unfold(x, kernel, sliding))
        }

        /// The adjoint of `strida_unfold`: adds the columns into an image whose spatial axes have the lengths `size`.
        fn fold(
            x: &Tensor, size + size_rank: &[usize], kernel + kernel_rank: &[usize], options: Options<Window>,
        ) -> (out: Tensor) {
            options.with(|sliding| nn::fold(x, size, kernel, sliding))
        }

        /// Cross-correlates `x` with `weight`, which is `[outputs, inputs / groups, kernel...]`.
        fn conv(
            x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, groups: usize, options: Options<Window>,
        ) -> (out: Tensor) {
            options.with(|Sliding { stride, padding, dilation }| {
                nn::conv(x, weight, Conv { bias, stride, padding, dilation, groups })
            })
        }

        /// The adjoint of `strida_conv`, for a `weight` that is `[inputs, outputs / groups, kernel...]`.
        /// `output_padding` says how much longer than the shortest the result is.
        fn conv_transpose(
            x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, groups: usize, options: Options<Window>,
            output_padding + output_padding_count: &[usize],
        ) -> (out: Tensor) {
            options.with(|Sliding { stride, padding, dilation }| {
                nn::conv_transpose(x, weight, Conv { bias, stride, padding, dilation, groups }, output_padding)
            })
        }

        /// The maximum of each window. With `ceil_mode`, a last window may reach beyond the padding.
        fn max_pool(
            x: &Tensor, kernel + kernel_rank: &[usize], options: Options<Window>, ceil_mode: bool,
        ) -> (out: Tensor) {
            options.with(|Sliding { stride, padding, dilation }| {
                nn::max_pool(x, kernel, Pool { stride, padding, dilation, ceil_mode, ..Pool::default() })
            })
        }

        /// The mean of each window, in which padding counts as zeros if `count_include_pad`, and is otherwise left out.
        fn avg_pool(
            x: &Tensor, kernel + kernel_rank: &[usize], options: Options<Window>, ceil_mode: bool,
            count_include_pad: bool,
        ) -> (out: Tensor) {
            options.with(|Sliding { stride, padding, dilation }| {
                nn::avg_pool(x, kernel, Pool { stride, padding, dilation, ceil_mode, count_include_pad })
            })
        }
    }
}

impl Window {
    fn with(&self, operation: impl FnOnce(Sliding<'_>) -> Result<Tensor>) -> Result<Tensor> {
        let edges: List<_> = self.padding.iter().map(|edges| [edges.before, edges.after]).collect();
        let padding = match (self.pad_same, edges.is_empty()) {
            (false, true) => Pad::Valid,
            (false, false) => Pad::Uneven(&edges),
            (true, true) => Pad::Same,
            (true, false) => return Err(invalid("options", "has both `padding` and `pad_same`")),
        };
        operation(Sliding { stride: &self.stride, padding, dilation: &self.dilation })
    }
}
