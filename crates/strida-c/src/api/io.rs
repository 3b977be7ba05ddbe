//! Files.

use std::ffi::CString;
use std::path::Path;

use strida::io::{Archive, npy};
use strida::quantized::QuantizedTensor;
use strida::{Context, Result, Tensor};
use strida_core::error;

use super::context::within;
use crate::boundary::{Char, List, Output, Param, c_string, invalid};

section! {
    "Files": "A path is in the system's encoding. With `map`, tensors borrow the file's bytes instead of reading them,
        and no program may change or shorten it while any of them lives. A save that fails leaves the old file whole.",

    structs {
        /// A tensor to save. Exactly one of `tensor` and `quantized` is not NULL.
        Named as named_tensor {
            /// Its name in the file.
            name: String,
            /// A plain tensor.
            tensor: Option<Tensor>,
            /// A quantised one, which `.npz` cannot hold.
            quantized: Option<QuantizedTensor>,
        }

        /// A note about a file, for which `.npz` has no place.
        Note as note {
            /// What it is about.
            key: String,
            /// What it says.
            value: String,
        }
    }

    queries {
        /// The number of tensors, plain and quantised.
        fn archive_count(archive: &Contents) -> usize { archive.names.len() }

        /// The number of notes.
        fn archive_note_count(archive: &Contents) -> usize { archive.notes.len() }
    }

    functions {
        /// The tensor in a `.npy` file.
        fn npy_load(context: Option<&Context>, path: &Path, map: bool) -> (out: Tensor) {
            // SAFETY: the caller asked for a mapping, and its condition is in the header.
            within(context, || if map { unsafe { npy::map(path) } } else { npy::load(path) })
        }

        /// Writes a `.npy` file.
        fn npy_save(path: &Path, x: &Tensor) { npy::save(path, x) }

        /// The contents of a `.safetensors`, `.npz` or `.bpk` file, or of the shards in a `.safetensors.index.json`.
        fn archive_load(context: Option<&Context>, path: &Path, map: bool) -> (out: Contents) {
            // SAFETY: as above.
            within(context, || if map { unsafe { Archive::map(path) } } else { Archive::load(path) }).map(Contents::new)
        }

        /// The name of tensor `index`, in ascending order. The string lives as long as `archive`.
        fn archive_name(archive: &Contents, index: usize) -> (name: *const Char) {
            Ok(nth(&archive.names, index)?.as_c_str().into_c())
        }

        /// The tensor called `name`. The result for the kind that it is not is NULL.
        fn archive_get(archive: &Contents, name: &str) -> (tensor: Option<Tensor>, quantized: Option<QuantizedTensor>) {
            match (archive.archive.tensors.get(name), archive.archive.quantized.get(name)) {
                (None, None) => Err(error!(Index, "", "no tensor is called {name:?}")),
                (tensor, quantized) => Ok((tensor.cloned(), quantized.cloned())),
            }
        }

        /// Note `index`, in ascending order of keys. The strings live as long as `archive`.
        fn archive_note(archive: &Contents, index: usize) -> (key: *const Char, value: *const Char) {
            nth(&archive.notes, index).map(|[key, value]| (key.as_c_str().into_c(), value.as_c_str().into_c()))
        }

        /// Writes a file of the format that `path` ends in. Only `.npz` can be compressed.
        fn archive_save(
            path: &Path, tensors + tensor_count: List<Named>, notes + note_count: List<Note>, compress: bool,
        ) {
            let metadata = notes.into_iter().map(|note| (note.key, note.value)).collect();
            let mut archive = Archive { metadata, ..Archive::default() };
            for Named { name, tensor, quantized } in tensors {
                if archive.tensors.contains_key(&name) || archive.quantized.contains_key(&name) {
                    return Err(invalid("tensors", format_args!("has the name {name:?} twice")));
                }
                match (tensor, quantized) {
                    (Some(tensor), None) => archive.tensors.extend([(name, tensor)]),
                    (None, Some(quantized)) => archive.quantized.extend([(name, quantized)]),
                    _ => return Err(invalid("tensors", format_args!("needs exactly one tensor for {name:?}"))),
                }
            }
            if compress { archive.save_compressed(path) } else { archive.save(path) }
        }
    }
}

/// An archive, with its strings as C reads them.
pub(crate) struct Contents {
    archive: Archive,
    names: Vec<CString>,
    notes: Vec<[CString; 2]>,
}

impl Contents {
    fn new(archive: Archive) -> Contents {
        let mut names: Vec<_> =
            archive.tensors.keys().chain(archive.quantized.keys()).map(|name| c_string(name)).collect();
        names.sort();
        let notes = archive.metadata.iter().map(|(key, value)| [c_string(key), c_string(value)]).collect();
        Contents { archive, names, notes }
    }
}

impl Param for Option<QuantizedTensor> {
    type Raw = *mut QuantizedTensor;
    type Extra = ();

    unsafe fn from_c(handle: *mut QuantizedTensor, (): (), _: &'static str) -> Result<Self> {
        // SAFETY: the caller's reference keeps it alive.
        Ok(unsafe { handle.as_ref() }.cloned())
    }
}

pub(super) fn nth<T>(items: &[T], index: usize) -> Result<&T> {
    items.get(index).ok_or_else(|| error!(Index, "", "`index` is {index}, and there are only {}", items.len()))
}
