//! NumPy's `.npz` format: a zip archive with a [`.npy`](super::npy) file for each tensor.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use strida_core::Result;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::archive::{Archive, Format};
use super::fault::{Fault, Outcome, fault, on_part};
use super::npy::{self, Encoded};
use super::sink::{advance, replace};
use super::source::{Cursor, Mode, Source, check_header_room, in_parallel};
use super::unique::insert_new;
use crate::Tensor;

const SUFFIX: &str = ".npy";
/// The most that deflate can expand to: 258 bytes from two bits.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// Members start on a cache line, as their data then does, so that they can be mapped.
const ALIGNMENT: u16 = 64;
/// Members from this size on have Zip64 fields. It is below the 4 GiB that needs them, since deflate may expand data.
const ZIP64_FROM: u64 = 2 << 30;

pub(super) const FORMAT: Format =
    Format { read, metadata, write: |path, archive| write(path, archive, CompressionMethod::Stored) };

/// Reads every tensor in the file into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    FORMAT.tensors(path.as_ref(), Mode::Load)
}

/// Maps the file, and gives tensors that borrow its bytes, unless those are compressed, big-endian or unaligned.
///
/// [`save`] aligns every tensor, and NumPy does not. The checksum of a borrowed tensor is not verified.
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

/// Like [`save`], with each tensor compressed.
pub fn save_compressed(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    let format = Format { write: |path, archive| write(path, archive, CompressionMethod::Deflated), ..FORMAT };
    format.save(path.as_ref(), tensors)
}

impl From<ZipError> for Fault {
    fn from(error: ZipError) -> Fault {
        match error {
            ZipError::Io(error) => error.into(),
            _ => fault!(Format, "{error}"),
        }
    }
}

/// The archive's directory, in which no member shares its name or its bytes with another.
fn open(source: &Source) -> Outcome<ZipArchive<Cursor<'_>>> {
    // Unless a comment follows it, the last record is here. It counts the members, up to 65,535.
    let mut record = [0; 22];
    let is_read = source.cursor(source.size().saturating_sub(22)).read_exact(&mut record).is_ok();
    if is_read && record.starts_with(b"PK\x05\x06") {
        check_header_room(u16::from_le_bytes([record[10], record[11]]).into(), 0)?;
    }
    // Left to find where the archive starts, the library misreads those that NumPy writes between 2 and 4 GiB.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut zip = ZipArchive::with_config(config, source.cursor(0)).map_err(|error| match error {
        ZipError::InvalidArchive(cause) => fault!(Format, "it is truncated, damaged, or not a .npz file: {cause}"),
        _ => error.into(),
    })?;
    if zip.has_duplicate_names() {
        return Err(fault!(Format, "a name appears twice"));
    }
    if zip.has_overlapping_entries()? {
        return Err(fault!(Format, "its members overlap, or claim more bytes than it has"));
    }
    Ok(zip)
}

fn metadata(path: &Path) -> Outcome<BTreeMap<String, String>> {
    open(&Source::open(path, Mode::Load)?).map(|_| BTreeMap::new())
}

fn read(path: &Path, mode: Mode) -> Outcome<Archive> {
    let source = Source::open(path, mode)?;
    let zip = open(&source)?;
    let (mut members, mut size) = (Vec::new(), 0u64);
    for index in 0..zip.len() {
        let member = zip.by_index_data(index)?;
        if !member.is_dir() {
            members.push((index, member.name()?.into_owned(), None));
            size = size.saturating_add(member.size());
        }
    }
    in_parallel(size, members.iter_mut(), |(index, name, tensor)| {
        *tensor = Some(on_part(name, || read_member(&source, zip.clone(), *index))?);
        Ok(())
    })?;

    check_header_room(members.len(), 0)?;
    let mut archive = Archive::default();
    for (_, name, tensor) in members {
        let name = name.strip_suffix(SUFFIX).unwrap_or(&name);
        insert_new(&mut archive.tensors, name.to_owned(), tensor.expect("every member was read"))?;
    }
    Ok(archive)
}

fn read_member(source: &Source, mut zip: ZipArchive<Cursor<'_>>, index: usize) -> Outcome<Tensor> {
    let mut member = zip.by_index(index)?;
    let (size, held) = (member.size(), member.compressed_size());
    let is_stored = member.compression() == CompressionMethod::Stored;
    if size > held.saturating_mul(if is_stored { 1 } else { MAX_DEFLATE_RATIO }) {
        return Err(fault!(Format, "it claims {size} bytes, which its {held} cannot hold"));
    }
    let mut region = npy::read_header(&mut member)?;
    region.check_within(size)?;
    if let Some(start) = member.data_start().filter(|_| is_stored) {
        region.start += start;
        if let Some(tensor) = source.borrow(&region)? {
            return Ok(tensor);
        }
    }
    let tensor = region.read_from(&mut member)?;
    // The checksum is verified at the member's end.
    io::copy(&mut member, &mut io::sink())?;
    Ok(tensor)
}

pub(super) fn write(path: &Path, archive: &Archive, method: CompressionMethod) -> Outcome<()> {
    archive.check_room_to_write()?;
    if !archive.metadata.is_empty() || !archive.quantized.is_empty() {
        return Err(fault!(Value, ".npz has no metadata and no quantised tensors; .safetensors has"));
    }
    let (mut members, mut size) = (Vec::new(), 0);
    for (name, tensor) in &archive.tensors {
        if name.contains('\0') {
            return Err(fault!(Value, "NumPy would cut the name {name:?} at its zero byte"));
        }
        let encoded = on_part(name, || Encoded::new(tensor))?;
        size = advance(size, encoded.size())?;
        members.push((name, encoded));
    }
    let (least_size, alignment) = if method == CompressionMethod::Stored { (size, ALIGNMENT) } else { (0, 1) };
    let options = SimpleFileOptions::default().compression_method(method).with_alignment(alignment);
    replace(path, least_size, |sink| {
        let mut zip = ZipWriter::new(sink);
        for (name, encoded) in members {
            on_part(name, || {
                zip.start_file(format!("{name}{SUFFIX}"), options.large_file(encoded.size() >= ZIP64_FROM))?;
                encoded.write(&mut zip)
            })?;
        }
        zip.finish()?;
        Ok(())
    })
}
