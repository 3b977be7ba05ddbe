//! The [safetensors](https://huggingface.co/docs/safetensors) format: a JSON header, then each tensor's bytes.
//!
//! ```
//! # let directory = tempfile::tempdir().unwrap();
//! # let path = directory.path().join("model.safetensors");
//! # let header = br#"{"bias":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}"#;
//! # std::fs::write(&path, [&(header.len() as u64).to_le_bytes()[..], header, &[7, 9]].concat()).unwrap();
//! let weights = strida::io::safetensors::load(&path)?;
//! assert_eq!(weights["bias"].to_vec::<u8>()?, [7, 9]);
//! # Ok::<(), strida::Error>(())
//! ```

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use strida_core::{Access, DType, Error, ErrorKind, Layout, Result, Storage};

use crate::tensor::Data;
use crate::{Tensor, default_context};

/// The longest header that the format allows.
const MAX_HEADER: u64 = 100_000_000;

const _: () =
    assert!(cfg!(target_endian = "little"), "the format is little-endian, and its bytes are used as they are");

/// Reads every tensor in the file into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Source { operation: "load", path: path.as_ref() }.load()
}

/// Maps the file, and gives tensors that borrow its bytes. The system reads them in when they are first used.
///
/// A tensor is copied when it is first written, or at once if its bytes are not aligned for its dtype.
///
/// # Safety
///
/// No program changes or shortens the file while any of the tensors, or a view of one, is alive.
#[expect(unsafe_code, reason = "only the caller can know that the file will be left alone")]
pub unsafe fn map(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    let source = Source { operation: "map", path: path.as_ref() };
    let (file, entries) = source.open()?;
    // SAFETY: the caller promises that the file does not change.
    let mapping = Arc::new(unsafe { Mmap::map(&file) }.map_err(|error| source.unreadable(error))?);
    let borrow = |Entry { name, dtype, shape, bytes }| {
        let (layout, bytes) = (Layout::contiguous(source.operation, &shape)?, &mapping[bytes]);
        // SAFETY: the mapping keeps the bytes valid. As read-only memory, nothing is deferred over them, so no result
        // reads the file after the caller has dropped its tensors.
        let storage = unsafe {
            Storage::from_raw(default_context(), bytes.as_ptr(), bytes.len(), Access::ReadOnly, Arc::clone(&mapping))
        }?;
        Ok((name, Tensor::aligned(source.operation, dtype, layout, storage)?))
    };
    entries.into_iter().map(borrow).collect()
}

/// A tensor, as the header describes it.
struct Entry {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    /// Where it is in the file.
    bytes: Range<usize>,
}

/// A file, and what is being done with it.
struct Source<'a> {
    operation: &'static str,
    path: &'a Path,
}

impl Source<'_> {
    fn load(&self) -> Result<BTreeMap<String, Tensor>> {
        let (mut file, entries) = self.open()?;
        let read = |Entry { name, dtype, shape, .. }| {
            let mut tensor = Tensor::zeroed(self.operation, default_context(), &shape, dtype)?;
            let Data::Stored(storage) = &mut tensor.data else { unreachable!("zeros are not deferred") };
            file.read_exact(storage.as_mut_bytes().expect("the storage is new"))
                .map_err(|error| self.unreadable(error))?;
            Ok((name, tensor))
        };
        entries.into_iter().map(read).collect()
    }

    /// The file, positioned after its header, and the entries, which fill the rest of it in order.
    fn open(&self) -> Result<(File, Vec<Entry>)> {
        let unreadable = |error| self.unreadable(error);
        let mut file = File::open(self.path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let mut prefix = [0; size_of::<u64>()];
        let Some(rest) = size.checked_sub(prefix.len() as u64) else {
            return Err(self.damaged(format_args!("{size} bytes are too few for a safetensors file")));
        };
        file.read_exact(&mut prefix).map_err(unreadable)?;
        let header_size = u64::from_le_bytes(prefix);
        if header_size > rest.min(MAX_HEADER) {
            let problem =
                format_args!("its header claims {header_size} bytes of {size}: it is truncated, or not safetensors");
            return Err(self.damaged(problem));
        }
        let mut header = vec![0; header_size as usize];
        file.read_exact(&mut header).map_err(unreadable)?;

        // Parsing also checks that the tensors follow each other without gap or overlap, and fit their shapes.
        let metadata: Metadata =
            serde_json::from_slice(&header).map_err(|error| self.damaged(format_args!("bad header: {error}")))?;
        let (described, present) = (metadata.data_len() as u64, rest - header_size);
        if described != present {
            let verdict = if described > present { "is truncated" } else { "has bytes left over" };
            return Err(self.damaged(format_args!(
                "it {verdict}: the header describes {described} bytes of data, and there are {present}"
            )));
        }
        let start = prefix.len() + header.len();
        let entry = |name: String| {
            let info = metadata.info(&name).expect("the name is the header's own");
            let dtype = dtype_of(info.dtype)
                .ok_or_else(|| self.damaged(format_args!("`{name}` has the unsupported dtype {}", info.dtype)))?;
            Ok(Entry {
                name,
                dtype,
                shape: info.shape.clone(),
                bytes: start + info.data_offsets.0..start + info.data_offsets.1,
            })
        };
        Ok((file, metadata.offset_keys().into_iter().map(entry).collect::<Result<_>>()?))
    }

    fn unreadable(&self, error: io::Error) -> Error {
        Error::new(ErrorKind::Io(error.kind()), self.operation, format!("{}: {error}", self.path.display()))
    }

    fn damaged(&self, problem: std::fmt::Arguments<'_>) -> Error {
        Error::new(ErrorKind::Format, self.operation, format!("{}: {problem}", self.path.display()))
    }
}

fn dtype_of(dtype: Dtype) -> Option<DType> {
    Some(match dtype {
        Dtype::BOOL => DType::Bool,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::U8 => DType::U8,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        Dtype::C64 => DType::C64,
        _ => return None,
    })
}
