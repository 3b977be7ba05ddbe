//! Quantised tensors.

use strida::Tensor;
use strida::quantized::{Format, Parts, QuantizedTensor, ScaleType, Scheme};

use crate::boundary::{Code, List, Options, Output, Param};

/// The same bits as in Rust, so that a block can be handed out in place.
const WHOLE_AXIS: i64 = Scheme::WHOLE as i64;

section! {
    "Quantisation": "A quantised tensor acts as one of `f32`, in which each element is its code times its block's
        scale.",

    enums {
        /// The type of the codes.
        Format as quant_format with quant {
            /// Integers from -127 to 127.
            INT8 => Format::Int8,
            /// Integers from -128 to 127.
            INT8_FULL => Format::Int8Full,
            /// Integers from -7 to 7.
            INT4 => Format::Int4,
            /// Integers from -8 to 7.
            INT4_FULL => Format::Int4Full,
            /// Integers from -1 to 1.
            INT2 => Format::Int2,
            /// Integers from -2 to 1.
            INT2_FULL => Format::Int2Full,
            /// Floats with 4 bits of exponent and 3 of mantissa.
            E4M3 => Format::E4M3,
            /// Floats with 5 bits of exponent and 2 of mantissa.
            E5M2 => Format::E5M2,
            /// Floats with 2 bits of exponent and 1 of mantissa.
            E2M1 => Format::E2M1,
        }

        /// The values that a scale may have, so that a file can hold it in fewer bytes.
        ScaleType as scale_type with scale {
            /// Those of `f32`.
            F32 => ScaleType::F32,
            /// Those of `f16`.
            F16 => ScaleType::F16,
            /// Those of `bf16`.
            BF16 => ScaleType::BF16,
            /// Powers of two.
            UE8M0 => ScaleType::UE8M0,
            /// Those of `STRIDA_QUANT_E4M3`.
            UE4M3 => ScaleType::UE4M3,
        }
    }

    verbatim {
        /// The length of a block that covers its whole axis.
        &format!("#define STRIDA_WHOLE_AXIS ({WHOLE_AXIS})");
    }

    structs {
        /// How a tensor is quantised.
        Choices as scheme {
            /// The type of the codes.
            format: Format,
            /// The type of the scales.
            scale_type: ScaleType,
            /// The lengths along the last axes of a block that shares a scale. If it is NULL, the whole tensor does.
            block + block_rank: Block,
        }
    }

    queries {
        /// The number of axes.
        fn quantized_rank(q: &QuantizedTensor) -> usize { q.rank() }

        /// The length of each axis. The array lives as long as `q`.
        fn quantized_shape(q: &QuantizedTensor) -> &'static [usize] { q.shape() }

        /// The bytes that the codes and the scales take.
        fn quantized_byte_size(q: &QuantizedTensor) -> usize { q.bytes() }

        /// How it is quantised. The block lives as long as `q`.
        fn quantized_scheme(q: &QuantizedTensor) -> &'static Scheme { q.scheme() }
    }

    functions {
        /// Quantises real floats. If `scales` is NULL, each block gets the one that lets its codes just reach its
        /// largest magnitude.
        fn quantize(x: &Tensor, scheme: Options<Choices>, scales: Option<&Tensor>) -> (out: QuantizedTensor) {
            scales.map_or_else(|| x.quantize(&scheme.scheme()), |scales| x.quantize_with(&scheme.scheme(), scales))
        }

        /// The elements, as `f32`.
        fn dequantize(q: &QuantizedTensor) -> (out: Tensor) { q.dequantize() }

        /// Views of the codes, as `u8` that are filled from their lowest bits along `packed_axis`, and of the scales.
        fn quantized_parts(q: &QuantizedTensor) -> (codes: Tensor, scales: Tensor, packed_axis: usize) {
            let Parts { codes, scales, packed_axis, .. } = q.parts();
            Ok((codes, scales, packed_axis))
        }

        /// The inverse of `strida_quantized_parts`.
        fn quantized_from_parts(
            shape + rank: &[usize], scheme: Options<Choices>, codes: Tensor, scales: Tensor, packed_axis: usize,
        ) -> (out: QuantizedTensor) {
            let (shape, scheme) = (shape.to_vec(), scheme.scheme());
            QuantizedTensor::from_parts(Parts { shape, scheme, packed_axis, codes, scales })
        }

        /// Reorders the axes without a copy: axis `i` of the result is axis `axes[i]`.
        fn quantized_permute(q: &QuantizedTensor, axes + rank: &[isize]) -> (out: QuantizedTensor) {
            q.permute(axes)
        }

        /// The same codes and scales, packed along `axis`.
        fn quantized_pack_along(q: &QuantizedTensor, axis: isize) -> (out: QuantizedTensor) { q.packed_along(axis) }

        /// The matrix product of `x` and `q`, which reads the codes where they lie.
        fn matmul_quantized(x: &Tensor, q: &QuantizedTensor) -> (out: Tensor) { x.matmul_quantized(q) }

        /// The matrix product of `q` and `x`.
        fn quantized_matmul(q: &QuantizedTensor, x: &Tensor) -> (out: Tensor) { q.matmul(x) }

        /// Like `strida_take`, without dequantising the rest.
        fn quantized_take(q: &QuantizedTensor, indices: &Tensor, axis: isize) -> (out: Tensor) { q.take(indices, axis) }
    }
}

/// The lengths of a block. No lengths at a pointer that is not null are a block of one element.
pub(crate) struct Block(Option<List<usize>>);

impl Param for Block {
    type Raw = *const i64;
    type Extra = i64;

    unsafe fn from_c(first: *const i64, rank: i64, name: &'static str) -> strida::Result<Block> {
        // SAFETY: the same conditions.
        let lengths = unsafe { List::<i64>::from_c(first, rank, name) }?.into_iter().map(|len| match len {
            WHOLE_AXIS => Ok(Scheme::WHOLE),
            // SAFETY: it is no pointer.
            _ => unsafe { usize::from_c(len, (), name) },
        });
        Ok(Block((!first.is_null()).then_some(lengths.collect::<strida::Result<_>>()?)))
    }
}

impl Choices {
    fn scheme(&self) -> Scheme {
        let scheme = match &self.block.0 {
            Some(block) => Scheme::per_block(self.format, block),
            None => Scheme::per_tensor(self.format),
        };
        scheme.with_scale_type(self.scale_type)
    }
}

type RawChoices = <Choices as Param>::Raw;

impl Output for &Scheme {
    type Raw = RawChoices;

    fn into_c(self) -> RawChoices {
        let (block, block_rank) =
            self.block().map_or((std::ptr::null(), 0), |block| (block.into_c(), block.len() as i64));
        RawChoices { format: Code::of(self.format()), scale_type: Code::of(self.scale_type()), block, block_rank }
    }
}
