//! Tensors that hold a code of 8, 4 or 2 bits for each element, and a scale for each block of elements.
//!
//! ```
//! use strida::prelude::*;
//! use strida::quantized::{Format, Scheme};
//!
//! let weights = Tensor::new([[7.0f32, -3.2], [0.5, 14.0]])?.quantize(&Scheme::per_block(Format::Int4, [2]))?;
//! assert_eq!(weights.dequantize().to_vec::<f32>()?, [7.0, -3.0, 0.0, 14.0]);
//!
//! let x = Tensor::new([1.0f32, 2.0])?;
//! assert_eq!(x.matmul_quantized(&weights).to_vec::<f32>()?, [7.0, 25.0]);
//! # Ok::<(), strida::Error>(())
//! ```

mod matmul;
mod parts;
mod scales;
mod scheme;
mod take;

use std::borrow::Cow;
use std::fmt;

use strida_core::op::Op;
pub use strida_core::op::quantized::Format;
use strida_core::op::quantized::{Blocked, Packing, Quantized, has_dense_rows};
use strida_core::{DType, PerAxis, Result, error};

pub use self::parts::Parts;
pub use self::scheme::{ScaleType, Scheme};
use crate::grad::no_derivative;
use crate::{Context, Tensor, TensorResult};

/// A quantised tensor. It acts as a tensor of `f32`, in which each element is its code times its block's scale.
///
/// It never changes, and clones and transposes share its memory. It prints as `int4[768, 3072]`.
#[derive(Clone)]
pub struct QuantizedTensor {
    shape: PerAxis<usize>,
    scheme: Scheme,
    /// The axis along which codes share bytes. The fields below have it last, and have an axis even if `shape` has none.
    packed_axis: usize,
    packing: Packing,
    codes: Tensor,
    /// With no axes if there is one for the whole tensor.
    scales: Tensor,
    /// The same, with an element for each block of `packing`.
    grid: Tensor,
}

impl Tensor {
    /// Quantises real floats, with the scale for each block that lets the codes just reach its largest magnitude.
    ///
    /// A block of zeros gets the scale 1. A block with a NaN or an infinity becomes all NaN.
    pub fn quantize(&self, scheme: &Scheme) -> Result<QuantizedTensor> {
        self.quantized(scheme, |x, packing, shape| match x.is_empty() {
            true => Tensor::filled("quantize", x.context(), shape, 1.into(), DType::F32),
            false => scales::calibrate(x, &packing.axes, scheme).reshape(shape),
        })
    }

    /// Quantises real floats with `scales`, which are positive and broadcast to [`Scheme::scale_shape`].
    ///
    /// The scales are rounded up to the scheme's type. Elements beyond the codes' range saturate, and NaN becomes zero
    /// in a format that lacks it.
    pub fn quantize_with(&self, scheme: &Scheme, scales: &Tensor) -> Result<QuantizedTensor> {
        self.quantized(scheme, |_, _, shape| {
            if !scales.layout.broadcasts_to(shape) {
                let problem = error!(Shape, "quantize", "expected scales that broadcast to {shape:?}");
                return Err(problem.with([self.spec(), scales.spec()]));
            }
            scales::given(scales, scheme.scale_type()).broadcast_to(shape)
        })
    }

    /// `find_scales` is given the values as the kernel reads them, and the shape that it must return.
    fn quantized(
        &self,
        scheme: &Scheme,
        find_scales: impl FnOnce(&Tensor, &Packing, &[usize]) -> Result<Tensor>,
    ) -> Result<QuantizedTensor> {
        scales::require_floats("quantize", self)?;
        if self.is_tracked() {
            return Err(no_derivative("quantize").with([self.spec()]));
        }
        let packed_axis = self.rank().saturating_sub(1);
        let packing =
            packing("quantize", self.shape(), scheme, packed_axis).map_err(|error| error.with([self.spec()]))?;
        let encode = || {
            let x = dense_rows(&self.cast(DType::F32).reshape(packing.shape())?)?.eval()?;
            let scales = find_scales(&x, &packing, &scheme.scale_shape(self.shape())?).contiguous().eval()?;
            let grid = scales.broadcast_to(packing.scale_shape())?;
            let codes = Tensor::apply(&Op::Quantized(&Quantized::Quantize(packing.clone())), &[&x, &grid])?;
            Ok((codes, scales, grid))
        };
        let (codes, scales, grid) = encode().map_err(|error: crate::Error| error.during("quantize"))?;
        let (shape, scheme) = (self.shape().into(), scheme.clone());
        Ok(QuantizedTensor { shape, scheme, packed_axis, packing, codes, scales, grid })
    }
}

impl QuantizedTensor {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// How it is quantised. The lengths of a block follow their axes through a transpose.
    pub fn scheme(&self) -> &Scheme {
        &self.scheme
    }

    /// The bytes that the codes and the scales take.
    pub fn bytes(&self) -> usize {
        self.codes.len() + self.scales.len() * DType::F32.size()
    }

    /// The context that holds the codes.
    pub fn context(&self) -> &Context {
        self.codes.context()
    }

    /// The elements, as `f32`.
    pub fn dequantize(&self) -> Result<Tensor> {
        self.in_own_order(decode(self.packing.clone(), &self.codes, &self.grid)?)
    }

    /// A view of `stored`, which has the packed axis last, with the axes in this tensor's order.
    fn in_own_order(&self, stored: Tensor) -> Result<Tensor> {
        match self.rank() {
            0 => stored.reshape::<usize>([]),
            _ => stored.move_axes([-1], [self.packed_axis as isize]),
        }
    }
}

impl fmt::Display for QuantizedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.scheme.format(), self.shape())
    }
}

impl fmt::Debug for QuantizedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuantizedTensor")
            .field("shape", &self.shape)
            .field("scheme", &self.scheme)
            .finish_non_exhaustive()
    }
}

/// How a tensor of `shape` is stored. `packed_axis` is one of its axes, or 0.
fn packing(operation: &'static str, shape: &[usize], scheme: &Scheme, packed_axis: usize) -> Result<Packing> {
    let blocks = scheme.lengths(operation, shape.len())?;
    let mut axes: PerAxis<_> = shape.iter().zip(blocks).map(|(&len, block)| Blocked { len, block }).collect();
    let packed = if axes.is_empty() { Blocked { len: 1, block: 1 } } else { axes.remove(packed_axis) };
    axes.push(packed);
    Ok(Packing { format: scheme.format(), axes })
}

fn decode(packing: Packing, codes: &Tensor, scales: &Tensor) -> Result<Tensor> {
    Tensor::apply(&Op::Quantized(&Quantized::Dequantize(packing)), &[codes, scales])
}

/// The same values, copied only if they are not adjacent along the last axis.
fn dense_rows(x: &Tensor) -> Result<Cow<'_, Tensor>> {
    if has_dense_rows(&x.layout) { Ok(Cow::Borrowed(x)) } else { x.contiguous().map(Cow::Owned) }
}
