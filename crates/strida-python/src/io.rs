//! Files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use strida::Buffer;
use strida::io::safetensors;

use crate::add_functions;
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;

/// The arrays in a `.safetensors` file, by name.
///
/// With `mmap`, the arrays borrow the file's bytes until they are first written, and no program may change or shorten
/// the file while any of them lives.
#[pyfunction(signature = (path, mmap=false))]
fn load(py: Python<'_>, path: PathBuf, mmap: bool) -> Result<BTreeMap<String, Array>> {
    if path.extension().is_none_or(|extension| extension != "safetensors") {
        refuse!(Format, "load", "{}: expected a name that ends in .safetensors", path.display());
    }
    Work::UNBOUNDED.run(py, || {
        // SAFETY: the caller asked for a mapping by name, and its condition is in the documentation.
        let tensors = if mmap { unsafe { safetensors::map(&path) } } else { safetensors::load(&path) }?;
        Ok(tensors.into_iter().map(|(name, tensor)| (name, Array(Buffer::adopt(tensor)))).collect())
    })
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; load);
    Ok(())
}
