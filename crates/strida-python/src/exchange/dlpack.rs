//! DLPack, in both directions and both versions of its capsule. `dlpark` owns the capsules and their deleters.

use dlpark::ffi::{
    DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION,
};
use dlpark::python::ImportedDlpack;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use pyo3::{IntoPyObjectExt, ffi, intern};
use strida::{Access, Export, Tensor};
use strida_dlpack::{CPU, Import, ON_HOST};

use super::Owner;
use crate::array::Array;
use crate::error::{Error, Result, refuse};

/// Calls a producer's deleter when it is dropped.
#[pyclass(frozen, module = "strida")]
struct Producer(Option<ImportedDlpack>);

impl Drop for Producer {
    #[allow(deprecated, reason = "Python 3.11 has no newer way to set an exception aside")]
    fn drop(&mut self) {
        let [mut class, mut value, mut traceback] = [std::ptr::null_mut(); 3];
        // A deleter may be Python code, which cannot run while an exception is being raised.
        // SAFETY: a producer is dropped only with the GIL, and the references that are taken are given back.
        unsafe {
            ffi::PyErr_Fetch(&mut class, &mut value, &mut traceback);
            self.0 = None;
            ffi::PyErr_Restore(class, value, traceback);
        }
    }
}

/// What is asked of a producer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    /// Whether it should copy to the host what is not there.
    pub(crate) moves: bool,
    /// Whether it should refuse rather than copy.
    pub(crate) shares: bool,
}

/// A tensor over the memory of `object`. Only a versioned capsule can say that its memory may be written.
pub(crate) fn import(object: &Bound<'_, PyAny>, terms: Terms) -> Result<Tensor> {
    let managed = request(object, terms)?;
    let import = Import::new(managed.validate()).map_err(|error| failure(error.problem()))?;
    let access = match managed {
        ImportedDlpack::Versioned(_) if !managed.flags().contains(DlpackFlags::READ_ONLY) => Access::Shared,
        _ => Access::ReadOnly,
    };
    let producer = Bound::new(object.py(), Producer(Some(managed)))?;
    // SAFETY: a producer's description is true, and dropping the producer calls its deleter.
    Ok(unsafe { import.tensor(access, Owner::new(producer)) }.map_err(|error| error.during("from_dlpack"))?)
}

/// Asks for a versioned capsule, and for any if the producer does not know the question; then consumes it.
fn request(object: &Bound<'_, PyAny>, terms: Terms) -> Result<ImportedDlpack> {
    let py = object.py();
    let method = object.getattr(intern!(py, "__dlpack__"))?;
    let options = [(intern!(py, "max_version"), (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))].into_py_dict(py)?;
    if terms.moves {
        let (device, _): (u32, i32) = object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
        if !ON_HOST.contains(&DLDeviceType(device)) {
            options.set_item(intern!(py, "dl_device"), pair(CPU))?;
        }
    }
    if terms.shares {
        options.set_item(intern!(py, "copy"), false)?;
    }
    let capsule = match method.call((), Some(&options)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => method.call0()?,
        capsule => capsule?,
    };
    dlpark::python::from_dlpack(capsule.as_borrowed(), None, None).map_err(|error| failure(error.value(py)))
}

#[pymethods]
impl Array {
    /// A DLPack capsule over the array's memory, or over a copy if `copy` is true.
    ///
    /// An array on a GPU is copied to the host, if `dl_device` asks for that. A capsule from before version 1 cannot mark
    /// memory as read-only, so it gets a copy of any that is.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        slf: Bound<'py, Self>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        if stream.is_some() {
            refuse!(Value, "__dlpack__", "a device has no streams: expected None");
        }
        let (py, array, own) = (slf.py(), slf.get(), slf.get().__dlpack_device__());
        let (is_on_host, is_versioned) = (own == pair(CPU), max_version.is_some_and(|(major, _)| major >= 1));
        match dl_device {
            Some(device) if device != pair(CPU) => {
                return Err(failure(format_args!("cannot export to the device {device:?}")));
            }
            _ if !is_on_host && (dl_device.is_none() || copy == Some(false)) => {
                return Err(failure(format_args!(
                    "memory on {} cannot be shared; call `to_cpu` first",
                    array.device()
                )));
            }
            _ => {}
        }
        if is_on_host && copy != Some(true) {
            let export = array.lend(py)?;
            let is_writable = array.allows_writes(&export);
            if is_versioned || is_writable {
                let flags = if is_writable { DlpackFlags::empty() } else { DlpackFlags::READ_ONLY };
                return array.capsule(py, export, is_versioned, flags);
            }
        }
        if copy == Some(false) {
            return Err(failure("read-only memory can be shared only with a `max_version` of 1.0 or later"));
        }
        let duplicate = if is_on_host { array.copy(py)? } else { Array::to_cpu(slf)?.unbind() };
        duplicate.get().capsule(py, duplicate.get().lend(py)?, is_versioned, DlpackFlags::IS_COPIED)
    }

    /// DLPack's type and number for the array's device.
    fn __dlpack_device__(&self) -> (u32, i32) {
        match self.device().strip_prefix("gpu") {
            None => pair(CPU),
            Some(number) => (DLDeviceType::WEBGPU.0, number.trim_start_matches(':').parse().unwrap_or(0)),
        }
    }
}

fn pair(device: DLDevice) -> (u32, i32) {
    (device.device_type.0, device.device_id)
}

impl Array {
    fn capsule<'py>(
        &self,
        py: Python<'py>,
        export: Export,
        is_versioned: bool,
        flags: DlpackFlags,
    ) -> Result<Bound<'py, PyAny>> {
        Ok(if is_versioned {
            self.managed::<DLManagedTensorVersioned>(export, flags)?.into_bound_py_any(py)?
        } else {
            self.managed::<DLManagedTensor>(export, flags)?.into_bound_py_any(py)?
        })
    }

    fn managed<M: ManagedTensorBase>(&self, export: Export, flags: DlpackFlags) -> Result<Managed<M>> {
        // SAFETY: the export keeps these elements in place, and `IS_COPIED` is given only for a copy made for this.
        Ok(unsafe { strida_dlpack::export(export.as_ptr(), self.dtype(), self.layout(), flags, export) }?)
    }
}

/// The exception that the standard names for an exchange that cannot be made.
fn failure(problem: impl std::fmt::Display) -> Error {
    PyBufferError::new_err(format!("DLPack: {problem}")).into()
}
