//! DLPack, in both directions and both versions of its capsule. `dlpark` owns the capsules and their deleters.

use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION,
};
use dlpark::metadata::Dynamic;
use dlpark::python::ImportedDlpack;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use pyo3::{IntoPyObjectExt, intern};
use strida::{Access, DType, Export, Kind, Tensor};

use super::Owner;
use crate::array::Array;
use crate::error::{Error, Result, refuse};

const CPU: DLDevice = DLDevice { device_type: DLDeviceType::CPU, device_id: 0 };
/// Devices whose memory the host can read directly.
const ON_HOST: [DLDeviceType; 3] = [DLDeviceType::CPU, DLDeviceType::CUDAHOST, DLDeviceType::ROCMHOST];

/// Calls a producer's deleter when it is dropped.
#[pyclass(frozen, module = "strida")]
struct Producer(ImportedDlpack);

/// A tensor over the memory of `object`. Only a versioned capsule can say that its memory may be written.
pub(crate) fn import(object: &Bound<'_, PyAny>) -> Result<Tensor> {
    let producer = Bound::new(object.py(), Producer(request(object)?))?;
    let managed = &producer.get().0;
    let described = managed.validate().map_err(failure)?;
    let device = described.device().device_type;
    if !ON_HOST.contains(&device) {
        return Err(failure(format_args!("the memory is on a device of type {}, not the host", device.0)));
    }
    let given = described.dtype();
    let Some(dtype) = DType::ALL.into_iter().find(|&dtype| data_type(dtype) == given) else {
        let (code, bits, lanes) = (given.code.0, given.bits, given.lanes);
        return Err(failure(format_args!("no dtype matches type code {code} with {bits} bits and {lanes} lanes")));
    };
    let shape: Vec<_> = described.shape().iter().map(|&len| len as usize).collect();
    let strides: Vec<_> = described.strides_or_compact().map_err(failure)?.iter().map(|&step| step as isize).collect();
    let first = described.data_ptr().cast::<u8>();
    let first = if first.is_null() { first } else { first.wrapping_add(described.byte_offset() as usize) };
    let access = match managed {
        ImportedDlpack::Versioned(_) if !managed.flags().contains(DlpackFlags::READ_ONLY) => Access::Shared,
        _ => Access::ReadOnly,
    };
    // SAFETY: DLPack keeps the memory in place until the deleter is called, which dropping the producer does.
    let tensor = unsafe { Tensor::from_foreign(first, dtype, &shape, &strides, access, Owner::new(producer)) };
    Ok(tensor.map_err(|error| error.during("from_dlpack"))?)
}

/// Asks for a versioned capsule, and for any if the producer does not know the question; then consumes it.
fn request(object: &Bound<'_, PyAny>) -> Result<ImportedDlpack> {
    let py = object.py();
    let method = object.getattr(intern!(py, "__dlpack__"))?;
    let options = [(intern!(py, "max_version"), (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))].into_py_dict(py)?;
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
    /// An array on a GPU is copied to the host, if `dl_device` asks for that. A capsule from before version 1 cannot mark memory as read-only, so it gets a copy of any that is.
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
            if is_versioned || export.is_writable() {
                let flags = if array.allows_writes(&export) { DlpackFlags::empty() } else { DlpackFlags::READ_ONLY };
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
        let first = if self.size() == 0 { std::ptr::null_mut() } else { export.as_ptr() };
        let axes = Dynamic::new(self.layout().shape(), self.layout().strides());
        let mut managed = axes.initialize_as::<M>(Box::new(export)).map_err(failure)?;
        managed.set_data(first.cast()).set_device(CPU).set_dtype(data_type(self.dtype()));
        // SAFETY: the export keeps these elements in place, and `IS_COPIED` is given only for a copy made for this.
        unsafe {
            managed.set_flags_unchecked(flags);
            Ok(managed.finish())
        }
    }
}

fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype.kind() {
        Kind::Bool => DLDataTypeCode::BOOL,
        Kind::Integer if dtype.is_unsigned() => DLDataTypeCode::UINT,
        Kind::Integer => DLDataTypeCode::INT,
        Kind::Float if dtype == DType::BF16 => DLDataTypeCode::BFLOAT,
        Kind::Float => DLDataTypeCode::FLOAT,
        Kind::Complex => DLDataTypeCode::COMPLEX,
    };
    DLDataType { code, bits: 8 * dtype.size() as u8, lanes: 1 }
}

/// The exception that the standard names for an exchange that cannot be made.
fn failure(problem: impl std::fmt::Display) -> Error {
    PyBufferError::new_err(format!("DLPack: {problem}")).into()
}
