//! The [safetensors](https://huggingface.co/docs/safetensors) format: a JSON header, then each tensor's bytes.
//!
//! It has every dtype but complex128. A path that ends in `.json` is read as the index of a sharded model.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;
use serde::de::IgnoredAny;
use strida_core::layout::Order;
use strida_core::{DType, Result};

use super::archive::{Archive, Format};
use super::fault::{Outcome, bad_header, fault, on_part};
use super::sink::{advance, replace, size_of_elements, write_elements};
use super::source::{Mode, Region, Source};
use super::unique::Unique;
use super::{quantized, shards};
use crate::Tensor;

const NAME: &str = "safetensors";
/// The bytes that give the header's length.
const PREFIX: usize = size_of::<u64>();
/// The longest header that the format allows.
pub(super) const MAX_HEADER: u64 = 100_000_000;
/// The header is padded so that the data starts on a cache line.
const DATA_ALIGNMENT: usize = 64;
const METADATA_KEY: &str = "__metadata__";

const DTYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
];

pub(super) const FORMAT: Format = Format { read, metadata, write };

/// Reads every tensor in the file into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    format_of(path.as_ref()).tensors(path.as_ref(), Mode::Load)
}

/// Maps the file, and gives tensors that borrow its bytes, unless those are not aligned for their dtype.
///
/// # Safety
///
/// No program changes or shortens the file while any of the tensors, or a view of one, is alive.
#[expect(unsafe_code, reason = "only the caller can know that the file will be left alone")]
pub unsafe fn map(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    format_of(path.as_ref()).tensors(path.as_ref(), Mode::Map)
}

/// Writes `tensors` under their names, or leaves the old file whole.
pub fn save(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    format_of(path.as_ref()).save(path.as_ref(), tensors)
}

fn format_of(path: &Path) -> Format {
    if path.extension().is_some_and(|extension| extension == "json") { shards::FORMAT } else { FORMAT }
}

/// The header, whose tensors fill the rest of the file, and where that starts.
fn read_header(source: &Source) -> Outcome<(Metadata, u64)> {
    let text = source.header(NAME, PREFIX, u64::from_le_bytes(source.prefix(NAME)?), MAX_HEADER)?;
    serde_json::from_slice::<Unique<IgnoredAny>>(&text).map_err(bad_header)?;
    // Parsing also checks that the tensors follow each other without gap or overlap, and fit their shapes.
    let header: Metadata = serde_json::from_slice(&text).map_err(bad_header)?;
    let start = (PREFIX + text.len()) as u64;
    let (described, present) = (header.data_len() as u64, source.size() - start);
    if described != present {
        let verdict = if described > present { "is truncated" } else { "has bytes left over" };
        let problem = format!("the header describes {described} bytes of data, and there are {present}");
        return Err(fault!(Format, "it {verdict}: {problem}"));
    }
    Ok((header, start))
}

fn notes(header: &Metadata) -> BTreeMap<String, String> {
    header.metadata().clone().into_iter().flatten().collect()
}

fn metadata(path: &Path) -> Outcome<BTreeMap<String, String>> {
    let mut metadata = notes(&read_header(&Source::open(path, Mode::Load)?)?.0);
    quantized::take_descriptions(&mut metadata);
    Ok(metadata)
}

fn read(path: &Path, mode: Mode) -> Outcome<Archive> {
    quantized::restore(read_flat(path, mode)?)
}

/// The contents as other programs see them, with each quantised tensor in its parts.
pub(super) fn read_flat(path: &Path, mode: Mode) -> Outcome<Archive> {
    let source = Source::open(path, mode)?;
    let (header, start) = read_header(&source)?;
    let region = |name: &String| {
        let info = header.info(name).expect("the name is the header's own");
        let known = DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype);
        let (dtype, _) = known.ok_or_else(|| fault!(Format, "`{name}` has the unsupported dtype {}", info.dtype))?;
        on_part(name, || Region::new(*dtype, &info.shape, Order::RowMajor, start + info.data_offsets.0 as u64))
    };
    let names = header.offset_keys();
    let tensors = source.tensors(&names.iter().map(region).collect::<Outcome<Vec<_>>>()?)?;
    Ok(Archive { tensors: names.into_iter().zip(tensors).collect(), metadata: notes(&header), ..Archive::default() })
}

/// Unlike the library's own header, this is written in a fixed order, so the same tensors give the same file.
#[derive(Serialize)]
struct Header<'a> {
    #[serde(rename = "__metadata__", skip_serializing_if = "BTreeMap::is_empty")]
    metadata: &'a BTreeMap<String, String>,
    #[serde(flatten)]
    tensors: BTreeMap<&'a str, TensorInfo>,
}

fn write(path: &Path, archive: &Archive) -> Outcome<()> {
    archive.check_room_to_write()?;
    let archive = quantized::flatten(archive)?;
    if archive.tensors.contains_key(METADATA_KEY) {
        return Err(fault!(Value, "the name `{METADATA_KEY}` is reserved"));
    }
    // The format allows no gaps, so only the order can keep every tensor aligned.
    let mut tensors: Vec<_> = archive.tensors.iter().collect();
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.size()));

    let (mut header, mut end) = (Header { metadata: &archive.metadata, tensors: BTreeMap::new() }, 0);
    for &(name, tensor) in &tensors {
        let known = DTYPES.iter().find(|(ours, _)| *ours == tensor.dtype);
        let &(_, dtype) = known.ok_or_else(|| fault!(DType, "`{name}`: {NAME} has no {}; .npz has", tensor.dtype))?;
        let start = end;
        end = advance(start, size_of_elements(tensor))?;
        let info = TensorInfo { dtype, shape: tensor.shape().to_vec(), data_offsets: (start as usize, end as usize) };
        header.tensors.insert(name, info);
    }
    let mut text = serde_json::to_vec(&header).map_err(bad_header)?;
    text.resize((PREFIX + text.len()).next_multiple_of(DATA_ALIGNMENT) - PREFIX, b' ');
    if text.len() as u64 > MAX_HEADER {
        return Err(fault!(Value, "the header needs {} bytes, and {NAME} allows {MAX_HEADER}", text.len()));
    }
    replace(path, (PREFIX + text.len()) as u64 + end, |sink| {
        sink.write_all(&(text.len() as u64).to_le_bytes())?;
        sink.write_all(&text)?;
        tensors.iter().try_for_each(|(name, tensor)| on_part(name, || write_elements(tensor, sink)))
    })
}
