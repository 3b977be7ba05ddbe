//! Burn's `.bpk` format: a short prefix, a table in CBOR, then each tensor's bytes on a multiple of 256.
//!
//! It has every dtype but the complex ones. Its parameter identities and typed scalars are not read.

mod quantized;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use burn_pack::{
    DType as BurnDType, FORMAT_VERSION, HEADER_SIZE, Header, MAX_CBOR_RECURSION_DEPTH, MAX_METADATA_SIZE,
    TENSOR_ALIGNMENT, aligned_data_section_start,
};
use burn_std::BoolStore;
use serde::{Deserialize, Serialize};
use strida_core::layout::Order;
use strida_core::{DType, Result};

use self::quantized::Stored;
use super::archive::{Archive, Format};
use super::fault::{Outcome, bad_header, damage, fault, on_part};
use super::sink::{advance, replace, size_of_elements, write_elements};
use super::source::{Mode, Region, Source};
use super::unique::{Unique, insert_new};
use crate::Tensor;

const NAME: &str = "burnpack";

/// How each of Burn's dtypes is stored. Saving takes the first that fits.
const DTYPES: [(DType, BurnDType); 16] = [
    (DType::Bool, BurnDType::Bool(BoolStore::Native)),
    (DType::I8, BurnDType::I8),
    (DType::I16, BurnDType::I16),
    (DType::I32, BurnDType::I32),
    (DType::I64, BurnDType::I64),
    (DType::U8, BurnDType::U8),
    (DType::U16, BurnDType::U16),
    (DType::U32, BurnDType::U32),
    (DType::U64, BurnDType::U64),
    (DType::F16, BurnDType::F16),
    (DType::BF16, BurnDType::BF16),
    (DType::F32, BurnDType::F32),
    (DType::F64, BurnDType::F64),
    (DType::F32, BurnDType::Flex32),
    (DType::Bool, BurnDType::Bool(BoolStore::U8)),
    (DType::U32, BurnDType::Bool(BoolStore::U32)),
];

pub(super) const FORMAT: Format = Format { read, metadata, write };

/// Reads every tensor in the file into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    FORMAT.tensors(path.as_ref(), Mode::Load)
}

/// Maps the file, and gives tensors that borrow its bytes.
///
/// # Safety
///
/// No program changes or shortens the file while any of the tensors, or a view of one, is alive.
#[expect(unsafe_code, reason = "only the caller can know that the file will be left alone")]
pub unsafe fn map(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    FORMAT.tensors(path.as_ref(), Mode::Map)
}

/// Writes `tensors` under their names, or leaves the old file whole.
pub fn save(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    FORMAT.save(path.as_ref(), tensors)
}

/// What the file holds. `burn_pack` keeps its own copy of this private, and its reader and writer pass whole tensors in
/// their own buffers: only the offsets let overlaps be refused, and bytes go straight to and from storage.
#[derive(Serialize, Deserialize)]
struct Table {
    tensors: Unique<Entry>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    dtype: BurnDType,
    shape: Vec<usize>,
    /// From the start of the data.
    data_offsets: (u64, u64),
}

/// The table, in which no tensors overlap, and where the data starts.
fn read_table(source: &Source) -> Outcome<(Table, u64)> {
    let header = Header::from_bytes(&source.prefix::<HEADER_SIZE>(NAME)?);
    let Header { version, metadata_size, .. } = header.map_err(|_| fault!(Format, "it is not a {NAME} file"))?;
    if version > FORMAT_VERSION {
        return Err(fault!(Format, "version {version} of the format is not supported"));
    }
    let bytes = source.header(NAME, HEADER_SIZE, metadata_size.into(), MAX_METADATA_SIZE.into())?;
    let table: Table =
        ciborium::de::from_reader_with_recursion_limit(&bytes[..], MAX_CBOR_RECURSION_DEPTH).map_err(bad_header)?;

    let mut spans: Vec<_> = table.tensors.0.iter().map(|(name, entry)| (entry.data_offsets, name)).collect();
    spans.sort_unstable();
    let mut taken = 0;
    for ((start, end), name) in spans {
        if start < taken || end < start {
            return Err(fault!(Format, "`{name}` has offsets that overlap another tensor's, or run backwards"));
        }
        taken = end;
    }
    Ok((table, aligned_data_section_start(bytes.len()) as u64))
}

fn metadata(path: &Path) -> Outcome<BTreeMap<String, String>> {
    Ok(read_table(&Source::open(path, Mode::Load)?)?.0.metadata)
}

fn read(path: &Path, mode: Mode) -> Outcome<Archive> {
    let source = Source::open(path, mode)?;
    let (Table { tensors: Unique(entries), metadata }, data_start) = read_table(&source)?;
    let mut regions = Vec::new();
    let schemes = entries.iter().map(|(name, entry)| on_part(name, || entry.locate(data_start, &mut regions)));
    let schemes = schemes.collect::<Outcome<Vec<_>>>()?;

    let (mut archive, mut parts) = (Archive { metadata, ..Archive::default() }, source.tensors(&regions)?.into_iter());
    for ((name, entry), stored) in entries.into_iter().zip(schemes) {
        if let Some(stored) = stored {
            let tensor = on_part(&name, || stored.join(&mut parts).map_err(damage))?;
            archive.quantized.insert(name, tensor);
        } else {
            let tensor = parts.next().expect("each region was read");
            let is_wide_bool = entry.dtype == BurnDType::Bool(BoolStore::U32);
            archive.tensors.insert(name, if is_wide_bool { tensor.not_equal(0)?.eval()? } else { tensor });
        }
    }
    Ok(archive)
}

impl Entry {
    /// Adds the tensor's parts to `regions`, and tells how they go together if it is quantised.
    fn locate(&self, data_start: u64, regions: &mut Vec<Region>) -> Outcome<Option<Stored>> {
        let (start, size) = (data_start.saturating_add(self.data_offsets.0), self.data_offsets.1 - self.data_offsets.0);
        let (parts, stored) = if let BurnDType::QFloat(scheme) = self.dtype {
            let stored = Stored::new(&self.shape, scheme, size)?;
            (stored.regions(start)?, Some(stored))
        } else {
            let (dtype, _) = DTYPES.iter().find(|(_, theirs)| *theirs == self.dtype).expect("the table is complete");
            (vec![Region::new(*dtype, &self.shape, Order::RowMajor, start)?], None)
        };
        let needed: u64 = parts.iter().map(Region::size).sum();
        if needed != size {
            return Err(fault!(Format, "it has {size} bytes, and its shape needs {needed}"));
        }
        regions.extend(parts);
        Ok(stored)
    }
}

fn write(path: &Path, archive: &Archive) -> Outcome<()> {
    archive.check_room_to_write()?;
    let (mut entries, mut end) = (BTreeMap::new(), 0u64);
    let mut add = |name: &String, dtype, shape: &[usize], size| {
        let start = end.next_multiple_of(TENSOR_ALIGNMENT);
        end = advance(start, size)?;
        insert_new(&mut entries, name.clone(), Entry { dtype, shape: shape.to_vec(), data_offsets: (start, end) })
    };
    for (name, tensor) in &archive.tensors {
        let known = DTYPES.iter().find(|(ours, _)| *ours == tensor.dtype);
        let &(_, dtype) = known.ok_or_else(|| fault!(DType, "`{name}`: {NAME} has no {}; .npz has", tensor.dtype))?;
        add(name, dtype, tensor.shape(), size_of_elements(tensor))?;
    }
    for (name, tensor) in &archive.quantized {
        let stored = on_part(name, || Stored::of(tensor))?;
        add(name, BurnDType::QFloat(stored.theirs), tensor.shape(), stored.size()?)?;
    }
    let table = Table { tensors: Unique(entries), metadata: archive.metadata.clone() };
    let head = table.to_bytes()?;

    replace(path, head.len() as u64 + end, |sink| {
        sink.write_all(&head)?;
        let mut written = 0;
        for name in archive.tensors.keys().chain(archive.quantized.keys()) {
            let (start, end) = table.tensors.0[name].data_offsets;
            sink.write_all(&[0; TENSOR_ALIGNMENT as usize][..(start - written) as usize])?;
            on_part(name, || match archive.quantized.get(name) {
                Some(tensor) => {
                    Stored::of(tensor)?.split(tensor)?.iter().try_for_each(|part| write_elements(part, sink))
                }
                None => write_elements(&archive.tensors[name], sink),
            })?;
            written = end;
        }
        Ok(())
    })
}

impl Table {
    /// All that comes before the data.
    fn to_bytes(&self) -> Outcome<Vec<u8>> {
        let mut table = Vec::new();
        ciborium::into_writer(self, &mut table).map_err(bad_header)?;
        if table.len() > MAX_METADATA_SIZE as usize {
            return Err(fault!(Value, "the header needs {} bytes, and {NAME} allows {MAX_METADATA_SIZE}", table.len()));
        }
        let mut bytes = [&Header::new(table.len() as u32).into_bytes()[..], &table].concat();
        bytes.resize(aligned_data_section_start(table.len()), 0);
        Ok(bytes)
    }
}
