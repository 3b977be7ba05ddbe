//! Fourier transforms.

use strida::fft::{self, Over, Scaling};
use strida::{Context, DType, Tensor};

use super::context::within;
use super::reduce::Along;
use crate::boundary::{List, Options};

section! {
    "Fourier transforms": "They take any lengths, and keep their operand's precision.",

    enums {
        /// Which transforms divide their result by `n`, the product of their lengths.
        Scaling as scaling with scaling {
            /// The inverse ones.
            BACKWARD => Scaling::Backward,
            /// Both divide by the square root of `n`.
            ORTHO => Scaling::Ortho,
            /// The forward ones.
            FORWARD => Scaling::Forward,
            /// Neither.
            NONE => Scaling::None,
        }
    }

    structs {
        /// The options of a transform.
        FftOptions as fft_options {
            /// The number of points along each of the axes, to which the operand is cropped or filled with zeros. One
            /// that is zero is inferred, and by default they all are.
            lengths + length_count: List<usize>,
            /// What the result is divided by.
            scaling: Scaling,
        }
    }

    functions {
        /// The spectrum of real or complex values: bin `k` is the sum of `x[j] * exp(-2 pi i j k / n)`, along each
        /// axis.
        fn fft(x: &Tensor, axes + axis_count: Along, options: Options<FftOptions>) -> (out: Tensor) {
            fft::fft(x, options.over(axes))
        }

        /// The inverse of `strida_fft`.
        fn ifft(x: &Tensor, axes + axis_count: Along, options: Options<FftOptions>) -> (out: Tensor) {
            fft::ifft(x, options.over(axes))
        }

        /// The spectrum of real values, with only the first `n / 2 + 1` bins along the last of the axes.
        fn rfft(x: &Tensor, axes + axis_count: Along, options: Options<FftOptions>) -> (out: Tensor) {
            fft::rfft(x, options.over(axes))
        }

        /// The inverse of `strida_rfft`. Lengths are those of the result, and the last is even unless it is given.
        fn irfft(x: &Tensor, axes + axis_count: Along, options: Options<FftOptions>) -> (out: Tensor) {
            fft::irfft(x, options.over(axes))
        }

        /// The real spectrum of a Hermitian signal, given its first half. Lengths are as in `strida_irfft`.
        fn hfft(x: &Tensor, axes + axis_count: Along, options: Options<FftOptions>) -> (out: Tensor) {
            fft::hfft(x, options.over(axes))
        }

        /// The inverse of `strida_hfft`.
        fn ihfft(x: &Tensor, axes + axis_count: Along, options: Options<FftOptions>) -> (out: Tensor) {
            fft::ihfft(x, options.over(axes))
        }

        /// Rolls `axes` so that bin zero is in the middle.
        fn fftshift(x: &Tensor, axes + axis_count: Along) -> (out: Tensor) { fft::fftshift(x, axes.keeping(false)) }

        /// The inverse of `strida_fftshift`.
        fn ifftshift(x: &Tensor, axes + axis_count: Along) -> (out: Tensor) { fft::ifftshift(x, axes.keeping(false)) }

        /// The frequency of each bin of the `strida_fft` of `length` samples that are `spacing` apart.
        fn fftfreq(context: Option<&Context>, length: usize, spacing: f64, dtype: DType) -> (out: Tensor) {
            within(context, || fft::fftfreq(length, spacing, dtype))
        }

        /// The same for `strida_rfft`.
        fn rfftfreq(context: Option<&Context>, length: usize, spacing: f64, dtype: DType) -> (out: Tensor) {
            within(context, || fft::rfftfreq(length, spacing, dtype))
        }
    }
}

impl FftOptions {
    fn over(&self, axes: Along<'_>) -> Over {
        let over = axes.0.map_or_else(|| fft::over(..), fft::over).scaling(self.scaling);
        if self.lengths.is_empty() {
            over
        } else {
            over.lengths(self.lengths.iter().map(|&len| (len > 0).then_some(len)))
        }
    }
}
