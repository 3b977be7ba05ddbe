//! A quantised tensor as Burn stores it: lines of codes, the scales, and perhaps a scale for those, all without gaps.

use burn_std::{BlockSize, QuantMode, QuantScheme, QuantStore, QuantValue, ScaleDtype};
use strida_core::layout::Order;
use strida_core::{DType, Result, error, s};

use crate::io::fault::{Outcome, bad_header, damage, fault};
use crate::io::quantized::{decode, decode_scales, encode, encode_scales, scale_dtype, swap_packed_axis};
use crate::io::source::Region;
use crate::quantized::{Format, Parts, QuantizedTensor, ScaleType, Scheme};
use crate::{Tensor, TensorResult};

const FORMATS: [(Format, QuantValue); 9] = [
    (Format::Int8, QuantValue::Q8S),
    (Format::Int8Full, QuantValue::Q8F),
    (Format::Int4, QuantValue::Q4S),
    (Format::Int4Full, QuantValue::Q4F),
    (Format::Int2, QuantValue::Q2S),
    (Format::Int2Full, QuantValue::Q2F),
    (Format::E4M3, QuantValue::E4M3),
    (Format::E5M2, QuantValue::E5M2),
    (Format::E2M1, QuantValue::E2M1),
];

const SCALE_TYPES: [(ScaleType, ScaleDtype); 5] = [
    (ScaleType::F32, ScaleDtype::F32),
    (ScaleType::F16, ScaleDtype::F16),
    (ScaleType::BF16, ScaleDtype::BF16),
    (ScaleType::UE8M0, ScaleDtype::UE8M0),
    (ScaleType::UE4M3, ScaleDtype::UE4M3),
];

fn to_ours<A: Copy, B: PartialEq>(pairs: &[(A, B)], theirs: B) -> A {
    pairs.iter().find(|pair| pair.1 == theirs).expect("the table is complete").0
}

fn to_theirs<A: PartialEq, B: Copy>(pairs: &[(A, B)], ours: A) -> B {
    pairs.iter().find(|pair| pair.0 == ours).expect("the table is complete").1
}

/// How one tensor is stored.
pub(super) struct Stored {
    shape: Vec<usize>,
    pub(super) theirs: QuantScheme,
    scheme: Scheme,
    packed_axis: usize,
    /// The type of the scale that the other scales are multiples of.
    outer_scale: Option<ScaleType>,
}

impl Stored {
    /// What a file says, checked. The tensor has `size` bytes there.
    pub(super) fn new(shape: &[usize], mut theirs: QuantScheme, size: u64) -> Outcome<Stored> {
        // Parsing does not check a block's private length, and Burn's methods panic on one that is too great.
        if serde_json::to_value(theirs.block_size()).map_err(bad_header)?["len"].as_u64()
            > Some(BlockSize::MAX_DIMS as u64)
        {
            return Err(bad_header("a block has too many axes"));
        }
        let format = to_ours(&FORMATS, theirs.value);
        let from_last = match theirs.store {
            QuantStore::Native => 0,
            QuantStore::PackedU32(axis) | QuantStore::PackedNative(axis) => axis,
        };
        let is_known = theirs.mode == QuantMode::Symmetric && (format != Format::E2M1 || theirs.num_quants() > 1);
        let packed_axis = shape.len().saturating_sub(1).checked_sub(from_last).filter(|_| is_known);
        let packed_axis = packed_axis.ok_or_else(|| fault!(Format, "it has the unsupported scheme {theirs:?}"))?;
        let scheme = match theirs.block_size() {
            Some(block) => Scheme::per_block(format, block.iter().map(|&len| len.into()).collect::<Vec<_>>()),
            None => Scheme::per_tensor(format),
        };
        let scheme = scheme.with_scale_type(to_ours(&SCALE_TYPES, theirs.scale_dtype()));
        let outer_scale = burn_std::global_scale_dtype(&theirs).map(|dtype| to_ours(&SCALE_TYPES, dtype));
        let stored =
            |theirs| Stored { shape: shape.to_vec(), theirs, scheme: scheme.clone(), packed_axis, outer_scale };

        // Where whole bytes are packed, Burn's CPU backends leave out the padding that ends a line.
        if format.bits() == 8 && stored(theirs).size()? != size {
            theirs.store = QuantStore::PackedNative(from_last);
        }
        Ok(stored(theirs))
    }

    /// How to store `tensor` so that the most of Burn's backends can read it.
    pub(super) fn of(tensor: &QuantizedTensor) -> Outcome<Stored> {
        let (shape, scheme) = (tensor.shape().to_vec(), tensor.scheme().clone());
        let store = match scheme.format() {
            format if shape.last().is_some_and(|len| len.is_multiple_of(32 / format.bits())) => {
                QuantStore::PackedU32(0)
            }
            Format::E2M1 => QuantStore::PackedNative(0),
            _ => QuantStore::Native,
        };
        let theirs = QuantScheme::default().with_value(to_theirs(&FORMATS, scheme.format())).with_store(store);
        let dtype = to_theirs(&SCALE_TYPES, scheme.scale_type());
        let theirs = match scheme.block() {
            Some(block) => theirs.per_block(narrow_block(block, &shape)?, dtype),
            None => theirs.per_tensor(dtype),
        };
        Ok(Stored { packed_axis: shape.len().saturating_sub(1), shape, theirs, scheme, outer_scale: None })
    }

    /// Whether codes of under 8 bits take a byte each.
    fn is_spread(&self) -> bool {
        self.theirs.num_quants() == 1 && self.scheme.format().bits() < 8
    }

    /// The codes, the scales and any outer scale, from `start` on.
    pub(super) fn regions(&self, mut start: u64) -> Outcome<Vec<Region>> {
        let mut codes = if self.shape.is_empty() { vec![1] } else { self.shape.clone() };
        let mut scales = self.scheme.scale_shape(&self.shape).map_err(damage)?;
        let words = codes[self.packed_axis].div_ceil(self.theirs.num_quants());
        codes[self.packed_axis] = words.saturating_mul(self.theirs.size_bits_stored().div_ceil(8));
        for shape in [&mut codes, &mut scales].into_iter().filter(|shape| !shape.is_empty()) {
            let last = shape.len() - 1;
            shape.swap(self.packed_axis, last);
        }
        let code_dtype = if self.is_spread() { DType::I8 } else { DType::U8 };
        let parts = [(code_dtype, codes), (scale_dtype(self.scheme.scale_type()), scales)];
        let place = |(dtype, shape): (DType, Vec<usize>)| {
            Region::new(dtype, &shape, Order::RowMajor, start).inspect(|region| start = region.end())
        };
        parts.into_iter().chain(self.outer_scale.map(|kind| (scale_dtype(kind), Vec::new()))).map(place).collect()
    }

    pub(super) fn size(&self) -> Outcome<u64> {
        Ok(self.regions(0)?.last().map_or(0, Region::end))
    }

    /// The tensor whose [`regions`](Self::regions) come next in `parts`.
    pub(super) fn join(self, parts: &mut dyn Iterator<Item = Tensor>) -> Result<QuantizedTensor> {
        let (mut next, format) = (|| parts.next().expect("each region was read"), self.scheme.format());
        let (lines, len) = (next(), self.shape.get(self.packed_axis).map_or(1, |&len| format.bytes(len)));
        let codes = if self.is_spread() { pack(&lines, format)? } else { lines.slice(s![Ellipsis, ..len])? };
        let codes = if self.shape.is_empty() { codes.squeeze([0])? } else { codes };

        let Stored { shape, mut scheme, packed_axis, outer_scale, .. } = self;
        let mut scales = decode_scales(next(), scheme.scale_type())?;
        if let Some(kind) = outer_scale {
            (scales, scheme) = ((scales * decode_scales(next(), kind))?, scheme.with_scale_type(ScaleType::F32));
        }
        let (codes, scales) = (swap_packed_axis(codes, packed_axis)?, swap_packed_axis(scales, packed_axis)?);
        QuantizedTensor::from_parts(Parts { shape, scheme, packed_axis, codes, scales })
    }

    /// What goes in the regions of `tensor`, which this was made [`of`](Self::of).
    pub(super) fn split(&self, tensor: &QuantizedTensor) -> Result<[Tensor; 2]> {
        let Parts { shape, scheme, mut codes, scales, .. } = tensor.packed_along(-1)?.parts();
        if self.is_spread() {
            codes = decode(codes, &shape, scheme.format()).cast(DType::I8)?;
        }
        Ok([codes, encode_scales(&scales, scheme.scale_type())?])
    }
}

/// Packs integer codes of `format` that have a byte each. The most negative is kept even where quantising avoids it.
fn pack(spread: &Tensor, format: Format) -> Result<Tensor> {
    let (bits, reach) = (format.bits(), 1 << (format.bits() - 1));
    if spread.less(-reach).logical_or(spread.greater_equal(reach)).any(..).item()? {
        return Err(error!(Value, "load", "a code does not fit in {bits} bits"));
    }
    encode(spread, if bits == 4 { Format::Int4Full } else { Format::Int2Full })
}

/// The same block of a tensor of `shape`, with a byte for each length.
fn narrow_block(block: &[usize], shape: &[usize]) -> Outcome<Vec<u8>> {
    let lengths = block.iter().zip(&shape[shape.len() - block.len()..]).map(|(&block, &len)| block.min(len.max(1)));
    let narrow = lengths.map(|len| len.try_into().ok()).collect::<Option<Vec<u8>>>();
    narrow.filter(|narrow| narrow.len() <= BlockSize::MAX_DIMS).ok_or_else(|| {
        let limit = format!("{} axes of at most {} elements", BlockSize::MAX_DIMS, u8::MAX);
        fault!(Value, "burnpack's blocks have at most {limit}; .safetensors holds any block")
    })
}
