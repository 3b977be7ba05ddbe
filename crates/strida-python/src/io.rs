//! Files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use pyo3::types::PyMapping;
use strida::io::{self, Archive, npy};
use strida::{Buffer, Context, Tensor};

use crate::arguments::check_room_for;
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::quantized::QuantizedArray;
use crate::runtime::Device;
use crate::{add_functions, convert, object};

fn holds_one_array(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "npy")
}

/// The array in a `.npy` file, or a dict of those in a `.safetensors`, `.npz` or `.bpk` file. The path of a
/// `.safetensors.index.json` gives those of all its shards.
///
/// With `mmap`, the arrays borrow the file's bytes until they are first written, and no program may change or shorten
/// the file while any of them lives. `save` does neither: it makes a new file.
#[pyfunction(signature = (path, mmap=false, *, device=None))]
fn load(py: Python<'_>, path: PathBuf, mmap: bool, device: Option<Device>) -> Result<Py<PyAny>> {
    Device::run(device, || read(py, path, mmap))
}

fn read(py: Python<'_>, path: PathBuf, mmap: bool) -> Result<Py<PyAny>> {
    let array = |tensor: Tensor| object::new(py, Buffer::adopt(tensor));
    if holds_one_array(&path) {
        // SAFETY: the caller asked for a mapping by name, and its condition is in the documentation.
        let tensor = Work::UNBOUNDED.run(py, || if mmap { unsafe { npy::map(path) } } else { npy::load(path) })?;
        return Ok(array(tensor)?.into_any());
    }
    // SAFETY: as above.
    let archive = Work::UNBOUNDED.run(py, || if mmap { unsafe { Archive::map(path) } } else { Archive::load(path) })?;
    let mut arrays = BTreeMap::new();
    for (name, tensor) in archive.tensors {
        arrays.insert(name, array(tensor)?.into_any());
    }
    for (name, tensor) in archive.quantized {
        arrays.insert(name, Py::new(py, QuantizedArray(tensor))?.into_any());
    }
    Ok(arrays.into_pyobject(py)?.into_any().unbind())
}

/// The metadata of a `.safetensors` or `.bpk` file, or of a model's shards, as a dict of strings. No array is read.
#[pyfunction]
fn load_metadata(py: Python<'_>, path: PathBuf) -> Result<BTreeMap<String, String>> {
    Ok(Work::UNBOUNDED.run(py, || io::metadata(path))?)
}

/// Saves an array in a `.npy` file, or a dict of them in a `.safetensors`, `.npz` or `.bpk` file.
///
/// Quantised arrays and `metadata`, a dict of strings, are for `.safetensors` and `.bpk`; `compress` is for `.npz`.
/// A save that fails leaves the old file whole.
#[pyfunction(signature = (path, data, *, metadata=None, compress=false))]
fn save(
    path: PathBuf,
    data: &Bound<'_, PyAny>,
    metadata: Option<BTreeMap<String, String>>,
    compress: bool,
) -> Result<()> {
    const NAME: &str = "save";
    let (py, file, metadata) = (data.py(), path.display(), metadata.unwrap_or_default());
    let tensor = |value: &Bound<'_, PyAny>| convert::tensor_in(Context::default, value, None);
    let named = data.cast::<PyMapping>().ok();
    if holds_one_array(&path) {
        if named.is_some() || data.is_instance_of::<QuantizedArray>() || !metadata.is_empty() || compress {
            let others = "for names, metadata or quantised arrays use .safetensors, and for compression .npz";
            refuse!(Value, NAME, "{file}: a .npy file holds one array; {others}");
        }
        let tensor = tensor(data)?;
        return Ok(Work::UNBOUNDED.run(py, || npy::save(path, &tensor))?);
    }
    let Some(named) = named else {
        refuse!(DType, NAME, "{file}: expected a dict of arrays, not {}; one array goes in .npy", type_name(data));
    };
    check_room_for(NAME, named.len()?)?;
    let mut archive = Archive { metadata, ..Archive::default() };
    for item in named.items()? {
        let (name, value): (String, Bound<'_, PyAny>) = item.extract()?;
        if let Ok(quantized) = value.cast_exact::<QuantizedArray>() {
            archive.quantized.insert(name, quantized.get().0.clone());
        } else {
            archive.tensors.insert(name, tensor(&value)?);
        }
    }
    Ok(Work::UNBOUNDED.run(py, || if compress { archive.save_compressed(path) } else { archive.save(path) })?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; load, load_metadata, save);
    Ok(())
}
