//! NumPy's `.npy` format: a header that is a Python dictionary, then the bytes of one tensor.
//!
//! It has every dtype but bf16. A column-major tensor is loaded and saved as it lies.

use std::io::{Read, Write};
use std::path::Path;

use npyz::{Endianness, NpyHeader, TypeStr, WriteOptions, WriterBuilder};
use strida_core::layout::Order;
use strida_core::{DType, Kind, Result};

use super::fault::{Outcome, bad_header, fault, on_file};
use super::sink::{replace, size_of_elements, write_elements};
use super::source::{Mode, Region, Source};
use crate::Tensor;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header that is read. NumPy has the same limit.
const MAX_HEADER: usize = 10_000;
/// The most brackets that a header may open. The parser's time doubles with each one that nests.
const MAX_BRACKETS: usize = 4;

/// Reads the tensor into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<Tensor> {
    read(path.as_ref(), Mode::Load)
}

/// Maps the file, and gives a tensor that borrows its bytes, unless those are big-endian or unaligned.
///
/// # Safety
///
/// No program changes or shortens the file while the tensor, or a view of it, is alive.
#[expect(unsafe_code, reason = "only the caller can know that the file will be left alone")]
pub unsafe fn map(path: impl AsRef<Path>) -> Result<Tensor> {
    read(path.as_ref(), Mode::Map)
}

/// Writes `tensor`, or leaves the old file whole.
pub fn save(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    on_file("save", path.as_ref(), |path| {
        let encoded = Encoded::new(tensor)?;
        replace(path, encoded.size(), |sink| encoded.write(sink))
    })
}

fn read(path: &Path, mode: Mode) -> Result<Tensor> {
    on_file(mode.name(), path, |path| {
        let source = Source::open(path, mode)?;
        let region = read_header(&mut source.cursor(0))?;
        Ok(source.tensors(&[region])?.remove(0))
    })
}

/// NumPy's name for `dtype`, without the byte order.
fn code(dtype: DType) -> Option<String> {
    let letter = match dtype.kind() {
        Kind::Bool => 'b',
        Kind::Integer if dtype.is_unsigned() => 'u',
        Kind::Integer => 'i',
        Kind::Float if dtype == DType::BF16 => return None,
        Kind::Float => 'f',
        Kind::Complex => 'c',
    };
    Some(format!("{letter}{}", dtype.size()))
}

/// Reads the header, and tells what follows it.
pub(super) fn read_header(reader: &mut dyn Read) -> Outcome<Region> {
    let bytes = header_bytes(reader)?;
    let header = NpyHeader::from_reader(&bytes[..]).map_err(bad_header)?;
    let npyz::DType::Plain(described) = header.dtype() else { return Err(bad_header("it describes no dtype")) };
    if described.uses_pickled_array() {
        return Err(fault!(Format, "it holds an object array, not numbers"));
    }
    let theirs = format!("{}{}", described.type_char(), described.size_field());
    let dtype = DType::ALL.into_iter().find(|&dtype| code(dtype).is_some_and(|ours| ours == theirs));
    let dtype = dtype.ok_or_else(|| fault!(Format, "it has the unsupported dtype {described}"))?;

    let shape: Vec<_> = header.shape().iter().map(|&len| len.try_into().unwrap_or(usize::MAX)).collect();
    let order = if header.order() == npyz::Order::Fortran { Order::ColumnMajor } else { Order::RowMajor };
    let mut region = Region::new(dtype, &shape, order, bytes.len() as u64)?;
    region.is_big_endian = described.endianness() == Endianness::Big && dtype.size() > 1;
    Ok(region)
}

/// The whole header, checked for what `npyz` takes on trust: its length, its depth, and a product that does not overflow.
fn header_bytes(reader: &mut dyn Read) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAGIC.len() as u64 + 2).read_to_end(&mut bytes)?;
    let Some(&[version, _]) = bytes.strip_prefix(MAGIC) else { return Err(fault!(Format, "it is not a .npy file")) };
    let width = match version {
        1 => size_of::<u16>(),
        2 | 3 => size_of::<u32>(),
        _ => return Err(fault!(Format, "version {version} of the format is not supported")),
    };
    let mut len = [0; size_of::<u32>()];
    reader.read_exact(&mut len[..width])?;
    bytes.extend(&len[..width]);
    let (start, len) = (bytes.len(), u32::from_le_bytes(len) as usize);
    bytes.resize(start + len.min(MAX_HEADER), 0);
    reader.read_exact(&mut bytes[start..])?;

    // Python 2 ended a long integer with this letter, which has no other use here.
    bytes[start..].iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let text = String::from_utf8_lossy(&bytes[start..]);
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
    // The parser also takes other bases, underscores and sums, which would hide a length from the product.
    let mut after_digits = text.split(|c: char| c.is_ascii_digit()).skip(1);
    if text.contains("[(") {
        Err(fault!(Format, "it holds a structured array, not numbers"))
    } else if len > MAX_HEADER || text.matches(['(', '[', '{']).count() > MAX_BRACKETS {
        Err(bad_header("it is too long or too deeply nested"))
    } else if after_digits.any(|rest| rest.trim_start().starts_with(|c| "bBoOxX_+-".contains(c))) {
        Err(bad_header("a length is not a plain decimal number"))
    } else if numbers.try_fold(1u64, |product, number| product.checked_mul(number.max(1))).is_none() {
        Err(bad_header("the shape has too many elements to address"))
    } else {
        Ok(bytes)
    }
}

/// A tensor that is ready to be written.
pub(super) struct Encoded {
    header: Vec<u8>,
    /// In the file's order.
    elements: Tensor,
}

impl Encoded {
    pub(super) fn new(tensor: &Tensor) -> Outcome<Encoded> {
        let dtype = tensor.dtype;
        let code = code(dtype).ok_or_else(|| fault!(DType, "NumPy's formats have no {dtype}; .safetensors has"))?;
        let byte_order = if dtype.size() == 1 { Endianness::Irrelevant } else { Endianness::Little };
        let described: TypeStr = format!("{byte_order}{code}").parse().expect("NumPy has this dtype");
        let (order, elements) = match tensor.transpose() {
            columns if columns.layout.is_contiguous() && !tensor.layout.is_contiguous() => {
                (npyz::Order::Fortran, columns)
            }
            _ => (npyz::Order::C, tensor.clone()),
        };
        let shape: Vec<_> = tensor.shape().iter().map(|&len| len as u64).collect();
        let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(described)).order(order).shape(&shape);
        Ok(Encoded { header: options.writer(Vec::new()).write_header_only()?, elements })
    }

    pub(super) fn size(&self) -> u64 {
        self.header.len() as u64 + size_of_elements(&self.elements)
    }

    pub(super) fn write(&self, sink: &mut dyn Write) -> Outcome<()> {
        sink.write_all(&self.header)?;
        write_elements(&self.elements, sink)
    }
}
