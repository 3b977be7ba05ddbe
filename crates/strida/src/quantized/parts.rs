//! A quantised tensor as ordinary tensors, and the changes that only rearrange those.

use strida_core::layout::resolve_axis;
use strida_core::op::Op;
use strida_core::op::quantized::{Blocked, Format, Packing, Quantized};
use strida_core::{DType, Layout, PerAxis, Result, error};

use super::{QuantizedTensor, Scheme, decode, dense_rows, packing, scales};
use crate::{Context, Tensor, TensorResult};

/// What a [`QuantizedTensor`] is made of. Both tensors have its order of axes, and may be any views.
#[derive(Clone, Debug)]
pub struct Parts {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// How it is quantised.
    pub scheme: Scheme,
    /// The axis along which neighbouring codes share a byte, or 0 if there are no axes.
    pub packed_axis: usize,
    /// `u8`, of `shape` but for the packed axis, which has [`Format::bytes`] of its length. The first code of a byte is
    /// in its lowest bits, and the bits after the last code mean nothing.
    pub codes: Tensor,
    /// Floats of [`Scheme::scale_shape`], which are values of the scheme's scale type or NaN, and are not negative.
    pub scales: Tensor,
}

impl QuantizedTensor {
    /// Checks `parts`, and joins them. The codes are copied only if they are not adjacent along the packed axis.
    pub fn from_parts(mut parts: Parts) -> Result<QuantizedTensor> {
        const NAME: &str = "from_parts";
        let Parts { shape, scheme, packed_axis, codes, scales } = &parts;
        Layout::contiguous(NAME, shape)?;
        resolve_axis(NAME, isize::try_from(*packed_axis).unwrap_or(isize::MAX), shape.len().max(1))?;
        let scale_shape = scheme.scale_shape(shape).map_err(|error| error.during(NAME))?;
        let mut code_shape = shape.clone();
        code_shape.get_mut(*packed_axis).into_iter().for_each(|len| *len = scheme.format().bytes(*len));
        if codes.dtype != DType::U8 {
            return Err(error!(DType, NAME, "expected codes of u8").with([codes.spec()]));
        }
        if codes.shape() != code_shape || scales.shape() != scale_shape {
            let expected = format!("codes of the shape {code_shape:?} and scales of the shape {scale_shape:?}");
            let problem = error!(Shape, NAME, "{}{shape:?} needs {expected}", scheme.format());
            return Err(problem.with([codes.spec(), scales.spec()]));
        }
        parts.scales = scales::exact(NAME, scales, scheme.scale_type())?;
        parts.join().map_err(|error| error.during(NAME))
    }

    /// The same codes and scales in `context`. If they are there already, nothing is copied.
    pub fn to_context(&self, context: &Context) -> Result<QuantizedTensor> {
        let parts = self.parts();
        Parts { codes: parts.codes.to_context(context)?, scales: parts.scales.to_context(context)?, ..parts }.join()
    }

    /// Views of the codes and of the scales, which are `f32`.
    pub fn parts(&self) -> Parts {
        let restored = |stored: &Tensor| match stored.rank() {
            0 => stored.clone(),
            _ => self.in_own_order(stored.clone()).expect("the packed axis exists"),
        };
        let (codes, scales) = (restored(&self.codes), restored(&self.scales));
        Parts { shape: self.shape.to_vec(), scheme: self.scheme.clone(), packed_axis: self.packed_axis, codes, scales }
    }

    /// Reorders the axes without a copy: axis `i` of the result is axis `axes[i]`.
    pub fn permute(&self, axes: impl AsRef<[isize]>) -> Result<QuantizedTensor> {
        let (axes, Parts { codes, scales, .. }) = (axes.as_ref(), self.parts());
        let codes = codes.permute(axes)?;
        let order =
            axes.iter().map(|&axis| resolve_axis("permute", axis, self.rank())).collect::<Result<PerAxis<_>>>()?;
        let permuted = |lengths: &[usize]| order.iter().map(|&axis| lengths[axis]).collect::<Vec<_>>();
        let parts = Parts {
            shape: permuted(&self.shape),
            scheme: self.scheme.reblocked(&permuted(&self.scheme.lengths("permute", self.rank())?)),
            packed_axis: order.iter().position(|&axis| axis == self.packed_axis).unwrap_or(0),
            codes,
            scales: if scales.rank() == 0 { scales } else { scales.permute(axes)? },
        };
        parts.join()
    }

    /// Reverses the order of all the axes, without a copy.
    pub fn transpose(&self) -> QuantizedTensor {
        self.permute((0..self.rank() as isize).rev().collect::<PerAxis<_>>()).expect("nothing is copied")
    }

    /// The same codes and scales, packed along `axis`. If they are so already, nothing is copied.
    pub fn packed_along(&self, axis: isize) -> Result<QuantizedTensor> {
        let packed_axis = resolve_axis("packed_along", axis, self.rank().max(1))?;
        if packed_axis == self.packed_axis {
            return Ok(self.clone());
        }
        let mut parts = Parts { packed_axis, ..self.parts() };
        if self.scheme.format().bits() < 8 {
            parts.codes = self.repacked_codes(axis).map_err(|error| error.during("packed_along"))?;
        }
        parts.join().map_err(|error| error.during("packed_along"))
    }

    /// Any bits pass unchanged through an integer format with the full range, and a scale of 1.
    fn repacked_codes(&self, axis: isize) -> Result<Tensor> {
        let format = if self.scheme.format().bits() == 4 { Format::Int4Full } else { Format::Int2Full };
        let one = Tensor::filled("packed_along", self.context(), &[], 1.into(), DType::F32)?;
        let unscaled = |shape: &[usize]| -> Result<_> {
            let packing =
                Packing { format, axes: shape.iter().map(|&len| Blocked { len, block: usize::MAX }).collect() };
            Ok((one.broadcast_to(packing.scale_shape())?, packing))
        };
        let (scales, packing) = unscaled(&self.packing.shape())?;
        let values =
            self.in_own_order(decode(packing, &self.codes, &scales)?)?.move_axes([axis], [-1])?.contiguous()?;
        let (scales, packing) = unscaled(values.shape())?;
        Tensor::apply(&Op::Quantized(&Quantized::Quantize(packing)), &[&values, &scales])?.move_axes([-1], [axis])
    }
}

impl Parts {
    /// The parts agree, and the scales are `f32`.
    fn join(self) -> Result<QuantizedTensor> {
        let Parts { shape, scheme, packed_axis, codes, scales } = self;
        let packing = packing("from_parts", &shape, &scheme, packed_axis)?;
        let stored = |part: Tensor| match part.rank() {
            0 => part.eval(),
            _ => dense_rows(&part.move_axes([packed_axis as isize], [-1])?)?.eval(),
        };
        let (codes, scales) = (stored(codes).reshape(packing.code_shape())?, stored(scales)?);
        let grid = scales.broadcast_to(packing.scale_shape())?;
        Ok(QuantizedTensor { shape: shape.into(), scheme, packed_axis, packing, codes, scales, grid })
    }
}
