//! Everything that a file of named tensors holds, and the choice of format by the file's extension.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::path::Path;

use strida_core::Result;
use zip::CompressionMethod;

#[cfg(feature = "burnpack")]
use super::burnpack;
use super::fault::{Outcome, fault, on_file};
use super::source::{Mode, check_header_room};
use super::unique::insert_new;
use super::{npz, safetensors, shards};
use crate::Tensor;
use crate::quantized::QuantizedTensor;

/// The contents of a `.safetensors`, `.npz` or `.bpk` file, or of the shards that a `.safetensors.index.json` lists.
///
/// ```
/// use strida::io::Archive;
/// use strida::prelude::*;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let mut model = Archive::default();
/// model.tensors.insert("bias".into(), Tensor::ones([3], DType::BF16)?);
/// model.metadata.insert("format".into(), "pt".into());
/// model.save(&path)?;
/// assert_eq!(Archive::load(&path)?.metadata["format"], "pt");
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Archive {
    /// The plain tensors.
    pub tensors: BTreeMap<String, Tensor>,
    /// The quantised tensors, which `.npz` cannot hold. None has the name of a plain one.
    pub quantized: BTreeMap<String, QuantizedTensor>,
    /// Notes about the file, for which `.npz` has no place.
    pub metadata: BTreeMap<String, String>,
}

impl Archive {
    /// Reads the file into memory of its own.
    pub fn load(path: impl AsRef<Path>) -> Result<Archive> {
        Archive::read(path.as_ref(), Mode::Load)
    }

    /// Maps the file, and gives tensors that borrow its bytes where they can.
    ///
    /// # Safety
    ///
    /// No program changes or shortens the file while any of the tensors, or a view of one, is alive.
    #[expect(unsafe_code, reason = "only the caller can know that the file will be left alone")]
    pub unsafe fn map(path: impl AsRef<Path>) -> Result<Archive> {
        Archive::read(path.as_ref(), Mode::Map)
    }

    /// Writes the file, or leaves the old one whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        on_file("save", path.as_ref(), |path| (Format::of(path)?.write)(path, self))
    }

    /// Like [`save`](Self::save), with compression, which only `.npz` has.
    pub fn save_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        on_file("save", path.as_ref(), |path| match path.extension() {
            Some(extension) if extension == "npz" => npz::write(path, self, CompressionMethod::Deflated),
            _ => Err(fault!(Value, "only a .npz file can be compressed")),
        })
    }

    /// Refuses to make a header without the memory for it.
    pub(super) fn check_room_to_write(&self) -> Outcome<()> {
        let text = self.metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
        check_header_room(self.tensors.len() + 3 * self.quantized.len(), text)
    }

    fn read(path: &Path, mode: Mode) -> Result<Archive> {
        on_file(mode.name(), path, |path| (Format::of(path)?.read)(path, mode))
    }
}

/// The [`metadata`](Archive::metadata) of a file, whose tensors are not read.
pub fn metadata(path: impl AsRef<Path>) -> Result<BTreeMap<String, String>> {
    on_file("metadata", path.as_ref(), |path| (Format::of(path)?.metadata)(path))
}

/// A format that holds tensors by name.
pub(super) struct Format {
    pub(super) read: fn(&Path, Mode) -> Outcome<Archive>,
    pub(super) metadata: fn(&Path) -> Outcome<BTreeMap<String, String>>,
    pub(super) write: fn(&Path, &Archive) -> Outcome<()>,
}

impl Format {
    fn of(path: &Path) -> Outcome<Format> {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("safetensors") => Ok(safetensors::FORMAT),
            Some("json") => Ok(shards::FORMAT),
            Some("npz") => Ok(npz::FORMAT),
            #[cfg(feature = "burnpack")]
            Some("bpk") => Ok(burnpack::FORMAT),
            #[cfg(not(feature = "burnpack"))]
            Some("bpk") => Err(fault!(Format, "Strida was built without its feature `burnpack`")),
            Some("npy") => Err(fault!(Format, "a .npy file holds one tensor, with no name and no metadata")),
            _ => Err(fault!(Format, "expected a name that ends in .safetensors, .index.json, .npy, .npz or .bpk")),
        }
    }

    /// The tensors in the file at `path`, whatever its extension, if they are all plain.
    pub(super) fn tensors(&self, path: &Path, mode: Mode) -> Result<BTreeMap<String, Tensor>> {
        on_file(mode.name(), path, |path| {
            let Archive { tensors, quantized, .. } = (self.read)(path, mode)?;
            let refuse = |name| Err(fault!(DType, "`{name}` is quantised: read the file as an `Archive`"));
            quantized.keys().next().map_or(Ok(tensors), refuse)
        })
    }

    /// Saves `tensors` at `path`, whatever its extension.
    pub(super) fn save(
        &self,
        path: &Path,
        tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
    ) -> Result<()> {
        on_file("save", path, |path| {
            let mut archive = Archive::default();
            for (name, tensor) in tensors {
                insert_new(&mut archive.tensors, name.as_ref().to_owned(), tensor.borrow().clone())?;
            }
            (self.write)(path, &archive)
        })
    }
}
