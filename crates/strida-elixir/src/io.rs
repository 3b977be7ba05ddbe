//! Files.

use std::collections::BTreeMap;

use strida::io::{self, Archive, npy};
use strida::{Result, Tensor};
use strida_core::error;

use crate::argument::List;
use crate::call::operations;
use crate::handle::Shared;
use crate::work::Work;

operations! {
    load_one(path: String, mmap: bool) [Work::Waiting] => {
        // SAFETY: the caller asked for a mapping by name, and its condition is in the documentation.
        if mmap { unsafe { npy::map(path) } } else { npy::load(path) }
    };
    load(path: String, mmap: bool, dequantize: bool) [Work::Waiting] => {
        // SAFETY: as above.
        plain_tensors(if mmap { unsafe { Archive::map(&path) } } else { Archive::load(&path) }?, &path, dequantize)
    };
    load_metadata(path: String) [Work::Waiting] => io::metadata(path);
    save_one(path: String, x: Shared) [Work::Waiting] => npy::save(path, &x);
    save(path: String, tensors: List<(String, Shared)>, metadata: List<(String, String)>, compress: bool) [Work::Waiting] => {
        let mut archive = Archive { metadata: metadata.iter().cloned().collect(), ..Archive::default() };
        for (name, tensor) in tensors.iter() {
            if archive.tensors.insert(name.clone(), Tensor::clone(tensor)).is_some() {
                return Err(error!(Value, "save", "{path}: two tensors are named `{name}`"));
            }
        }
        if compress { archive.save_compressed(path) } else { archive.save(path) }
    };
}

fn plain_tensors(archive: Archive, path: &str, dequantize: bool) -> Result<BTreeMap<String, Tensor>> {
    let mut tensors = archive.tensors;
    for (name, quantized) in archive.quantized {
        if !dequantize {
            return Err(error!(DType, "load", "{path}: `{name}` is quantised; pass `dequantize: true`"));
        }
        tensors.insert(name, quantized.dequantize()?);
    }
    Ok(tensors)
}
