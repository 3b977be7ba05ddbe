//! Where and when arrays are computed: devices, evaluation and memory.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyTuple};
use strida::{Context, MemoryUse};

use crate::add_functions;
use crate::array::Array;
use crate::error::{Error, Result, refuse, type_name};
use crate::gil::Work;

/// A `device` argument that is the name of a device. The default context's is the only one.
pub(crate) struct Device;

impl Device {
    /// Takes the argument of a function that makes an array. Extracting it was the whole check.
    pub(crate) fn accept(_: Option<Device>) {}
}

impl FromPyObject<'_, '_> for Device {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<Device> {
        if object.extract::<&str>().is_ok_and(|name| name == Context::default().device()) {
            return Ok(Device);
        }
        refuse!(Device, "device", "expected one of {:?}, not {}", devices(), object.repr()?)
    }
}

#[pymethods]
impl Array {
    /// The name of the device that holds the array.
    #[getter]
    fn device(&self) -> String {
        self.read().context().device().to_owned()
    }

    /// The array on `device`, which is this one if it is there already.
    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device<'py>(
        slf: Bound<'py, Self>,
        device: Device,
        stream: Option<Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, Self>> {
        Device::accept(Some(device));
        if stream.is_some() {
            refuse!(Value, "to_device", "the CPU has no streams: expected None");
        }
        Ok(slf)
    }
}

/// The names of the devices, with "cpu" first.
#[pyfunction]
fn devices() -> Vec<String> {
    vec![Context::default().device().to_owned()]
}

/// Returns `x`, an array or a tuple or list of them, once its values are in memory.
///
/// No result ever depends on this; a benchmark's honesty does. Arrays that share work are computed in one pass.
#[pyfunction(signature = (x, /))]
fn eval<'py>(x: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    let mut pending = Vec::new();
    let mut note = |item: &Bound<'py, PyAny>| -> Result<()> {
        let Ok(array) = item.cast_exact::<Array>() else {
            refuse!(DType, "eval", "expected an array, or a tuple or list of arrays, not {}", type_name(item));
        };
        if array.get().is_pending() {
            pending.push(array.get().read());
        }
        Ok(())
    };
    if let Ok(tuple) = x.cast::<PyTuple>() {
        tuple.as_slice().iter().try_for_each(note)?;
    } else if let Ok(list) = x.cast::<PyList>() {
        list.iter().try_for_each(|item| note(&item))?;
    } else {
        note(&x)?;
    }
    if !pending.is_empty() {
        Work::UNBOUNDED.run(x.py(), || strida::eval(&pending))?;
    }
    Ok(x)
}

/// The instruction set that CPU kernels use: "avx512", "avx2", "neon" or "portable".
///
/// It is the widest that the processor has, unless the environment variable `STRIDA_ISA` names a narrower one.
#[pyfunction]
fn instruction_set() -> &'static str {
    strida::instruction_set()
}

/// The bytes that are "live" in arrays, "pooled" for reuse, and were live at the "peak". Small arrays are not counted.
#[pyfunction]
fn memory_use(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let MemoryUse { live, pooled, peak } = Context::default().memory_use();
    [("live", live), ("pooled", pooled), ("peak", peak)].into_py_dict(py)
}

/// Returns pooled memory to the system, and restarts the peak from what is live.
#[pyfunction]
fn release_memory(py: Python<'_>) {
    Work::UNBOUNDED.run(py, || Context::default().release_memory());
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; devices, eval, instruction_set, memory_use, release_memory);
    Ok(())
}
