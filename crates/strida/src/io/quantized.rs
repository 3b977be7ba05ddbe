//! Quantised tensors as plain ones: scales in the bytes of their type, and the convention that safetensors files follow.
//!
//! In a file, the axis along which codes share bytes has changed places with the last, in codes and scales alike.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strida_core::{DType, Result};

use super::archive::Archive;
use super::fault::{Outcome, bad_header, damage, fault, on_part};
use super::unique::insert_new;
use crate::Tensor;
use crate::quantized::{Format, Parts, QuantizedTensor, ScaleType, Scheme};

/// With a tensor's name after it, the key in the metadata of that tensor's [`Description`].
const KEY_PREFIX: &str = "strida.quantized.";
/// With a tensor's name before it, the name of its scales. The codes have the name itself.
const SCALES_SUFFIX: &str = "_scales";
/// The bits of an `f32` below its exponent.
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// The dtype that holds scales of `kind` in a file.
pub(super) fn scale_dtype(kind: ScaleType) -> DType {
    match kind {
        ScaleType::F32 => DType::F32,
        ScaleType::F16 => DType::F16,
        ScaleType::BF16 => DType::BF16,
        ScaleType::UE8M0 | ScaleType::UE4M3 => DType::U8,
    }
}

/// `scales`, which are values of `kind`, in its [`scale_dtype`].
pub(super) fn encode_scales(scales: &Tensor, kind: ScaleType) -> Result<Tensor> {
    match kind {
        ScaleType::UE4M3 => encode(scales, Format::E4M3),
        ScaleType::UE8M0 => {
            let exponents = scales.iter::<f32>()?.map(|scale| (scale.to_bits() >> FRACTION_BITS) as u8);
            scales.context().enter(|| Tensor::from_vec(exponents.collect(), scales.shape()))
        }
        _ => scales.cast(scale_dtype(kind)),
    }
}

/// The inverse of [`encode_scales`], as `f32`.
pub(super) fn decode_scales(stored: Tensor, kind: ScaleType) -> Result<Tensor> {
    match kind {
        ScaleType::UE4M3 => decode(stored.clone(), stored.shape(), Format::E4M3),
        ScaleType::UE8M0 => {
            let scales = stored.iter::<u8>()?.map(|exponent| match exponent {
                0 => f32::MIN_POSITIVE / 2.0,
                u8::MAX => f32::NAN,
                _ => f32::from_bits(u32::from(exponent) << FRACTION_BITS),
            });
            stored.context().enter(|| Tensor::from_vec(scales.collect(), stored.shape()))
        }
        _ => stored.cast(DType::F32),
    }
}

/// The codes that `values` are in `format`, packed along the last axis.
pub(super) fn encode(values: &Tensor, format: Format) -> Result<Tensor> {
    Ok(values
        .cast(DType::F32)?
        .quantize_with(&Scheme::per_tensor(format), &values.context().enter(|| Tensor::new(1f32))?)?
        .parts()
        .codes)
}

/// The inverse of [`encode`], as `f32` of `shape`.
pub(super) fn decode(codes: Tensor, shape: &[usize], format: Format) -> Result<Tensor> {
    let (scheme, packed_axis) = (Scheme::per_tensor(format), shape.len().saturating_sub(1));
    let scales = codes.context().enter(|| Tensor::new(1f32))?;
    let parts = Parts { shape: shape.to_vec(), scheme, packed_axis, codes, scales };
    QuantizedTensor::from_parts(parts)?.dequantize()
}

/// Takes codes or scales from the tensor's order of axes to the file's, or back.
pub(super) fn swap_packed_axis(part: Tensor, packed_axis: usize) -> Result<Tensor> {
    if part.rank() == 0 { Ok(part) } else { part.swap_axes(packed_axis.try_into().unwrap_or(isize::MAX), -1) }
}

/// What makes two plain tensors a quantised one.
#[derive(Serialize, Deserialize)]
struct Description {
    shape: Vec<usize>,
    format: String,
    /// With `None` for a whole axis.
    block: Option<Vec<Option<usize>>>,
    scale_type: String,
    packed_axis: usize,
}

/// The same contents as plain tensors and metadata.
pub(super) fn flatten(archive: &Archive) -> Outcome<Archive> {
    if let Some(key) = archive.metadata.keys().find(|key| key.starts_with(KEY_PREFIX)) {
        return Err(fault!(Value, "the key `{key}` is reserved"));
    }
    let mut plain = Archive { quantized: BTreeMap::new(), ..archive.clone() };
    for (name, tensor) in &archive.quantized {
        let Parts { shape, scheme, packed_axis, codes, scales } = tensor.parts();
        let scales = encode_scales(&scales, scheme.scale_type())?;
        insert_new(&mut plain.tensors, name.clone(), swap_packed_axis(codes, packed_axis)?)?;
        insert_new(&mut plain.tensors, format!("{name}{SCALES_SUFFIX}"), swap_packed_axis(scales, packed_axis)?)?;

        let block =
            scheme.block().map(|block| block.iter().map(|&len| (len != Scheme::WHOLE).then_some(len)).collect());
        let (format, scale_type) = (scheme.format().to_string(), scheme.scale_type().to_string());
        let description = serde_json::to_string(&Description { shape, format, block, scale_type, packed_axis });
        plain.metadata.insert(format!("{KEY_PREFIX}{name}"), description.map_err(bad_header)?);
    }
    Ok(plain)
}

/// Takes out of `metadata` what [`flatten`] put there, and gives it by the tensors' names.
pub(super) fn take_descriptions(metadata: &mut BTreeMap<String, String>) -> Vec<(String, String)> {
    let taken = metadata.extract_if(.., |key, _| key.starts_with(KEY_PREFIX));
    taken.map(|(mut key, text)| (key.split_off(KEY_PREFIX.len()), text)).collect()
}

/// The inverse of [`flatten`].
pub(super) fn restore(mut archive: Archive) -> Outcome<Archive> {
    for (name, text) in take_descriptions(&mut archive.metadata) {
        let parts = [&name, &format!("{name}{SCALES_SUFFIX}")].map(|part| archive.tensors.remove(part));
        let tensor = on_part(&name, || {
            let [Some(codes), Some(scales)] = parts else { return Err(fault!(Format, "it lacks codes or scales")) };
            let description = serde_json::from_str(&text).map_err(bad_header)?;
            join(description, codes, scales).map_err(damage)
        })?;
        archive.quantized.insert(name, tensor);
    }
    Ok(archive)
}

fn join(description: Description, codes: Tensor, scales: Tensor) -> Result<QuantizedTensor> {
    let Description { shape, format, block, scale_type, packed_axis } = description;
    let (format, scale_type) = (format.parse()?, scale_type.parse()?);
    let lengths = block.map(|block| block.into_iter().map(|len| len.unwrap_or(Scheme::WHOLE)).collect::<Vec<_>>());
    let scheme = lengths.map_or(Scheme::per_tensor(format), |lengths| Scheme::per_block(format, lengths));
    let (codes, scales) = (swap_packed_axis(codes, packed_axis)?, swap_packed_axis(scales, packed_axis)?);
    let (scheme, scales) = (scheme.with_scale_type(scale_type), decode_scales(scales, scale_type)?);
    QuantizedTensor::from_parts(Parts { shape, scheme, packed_axis, codes, scales })
}
