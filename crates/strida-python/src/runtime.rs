//! Where and when arrays are computed: devices, evaluation and memory.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyTuple};
use strida::{Context, MemoryUse};

use crate::add_functions;
use crate::array::Array;
use crate::error::{Error, Result, refuse, type_name};
use crate::gil::Work;

/// A `device` argument, which is a name.
#[derive(Clone)]
pub(crate) struct Device(pub(crate) Context);

impl Device {
    /// Runs `job`, which makes an array, on `device` if one is given.
    #[inline]
    pub(crate) fn run<T>(device: Option<Device>, job: impl FnOnce() -> T) -> T {
        match device {
            Some(Device(context)) => context.enter(job),
            None => job(),
        }
    }

    /// `device`, or else that of the first array among the `numbers` that an array is made from.
    #[inline]
    pub(crate) fn or_of(device: Option<Device>, numbers: &[Option<&Bound<'_, PyAny>>]) -> Option<Device> {
        let array = || numbers.iter().flatten().find_map(|number| number.cast_exact::<Array>().ok());
        device.or_else(|| array().map(|array| Device(array.get().home())))
    }

    /// The context of `device`, or else that of new arrays.
    fn or_current(device: Option<Device>) -> Context {
        device.map_or_else(Context::current, |device| device.0)
    }
}

impl FromPyObject<'_, '_> for Device {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<Device> {
        let Ok(name) = object.extract::<&str>() else {
            refuse!(Device, "device", "expected a name, such as 'cpu' or 'gpu', not {}", object.repr()?)
        };
        Ok(Device(Context::named(name)?))
    }
}

impl Array {
    /// The context that holds the array.
    pub(crate) fn home(&self) -> Context {
        self.read().context().clone()
    }

    /// `array` in `context`, which is itself if it is on that device already.
    pub(crate) fn moved<'py>(array: Bound<'py, Array>, context: &Context) -> Result<Bound<'py, Array>> {
        let (py, x) = (array.py(), array.get().read());
        if x.context().device() == context.device() {
            return Ok(array);
        }
        let job = || x.to_context(context).map_err(|error| error.during("to_device"));
        Ok(Array::compute(py, Work::UNBOUNDED, job)?.into_bound(py))
    }
}

#[pymethods]
impl Array {
    /// The name of the device that holds the array.
    #[getter]
    pub(crate) fn device(&self) -> String {
        self.home().device().to_owned()
    }

    /// The array on `device`, which is this one if it is there already.
    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device<'py>(
        slf: Bound<'py, Self>,
        device: Device,
        stream: Option<Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, Self>> {
        if stream.is_some() {
            refuse!(Value, "to_device", "a device has no streams: expected None");
        }
        Array::moved(slf, &device.0)
    }

    /// The array on the best GPU.
    fn to_gpu(slf: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        Array::moved(slf, &Context::named("gpu")?)
    }

    /// The array in the host's memory.
    pub(crate) fn to_cpu(slf: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        Array::moved(slf, &Context::default())
    }
}

/// The names of the devices: "cpu", and then any GPUs, best first: "gpu", "gpu:1" and so on.
#[pyfunction]
pub(crate) fn devices(py: Python<'_>) -> Vec<String> {
    Work::UNBOUNDED.run(py, strida::devices)
}

/// For each GPU's name, what its maker calls it, with the interface and the driver that reach it.
#[pyfunction]
fn adapters(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let adapters = Work::UNBOUNDED.run(py, strida::adapters);
    adapters.into_iter().map(|adapter| (adapter.device, adapter.description)).into_py_dict(py)
}

/// Returns `x`, an array or a tuple or list of them, once its values are in memory.
///
/// No result ever depends on this; a benchmark's honesty does. Arrays that share work are computed in one pass.
/// On a GPU it waits for the device, and raises any error that the values depend on.
#[pyfunction(signature = (x, /))]
fn eval<'py>(x: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    let mut pending = Vec::new();
    let mut note = |item: &Bound<'py, PyAny>| -> Result<()> {
        let Ok(array) = item.cast_exact::<Array>() else {
            refuse!(
                DType,
                "eval",
                "expected an array, alone or as each item of one tuple or list, not {}",
                type_name(item)
            );
        };
        if !array.get().is_ready() {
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
        Work::UNBOUNDED.run(x.py(), || {
            strida::eval(&pending)?;
            pending.iter().try_for_each(|x| x.wait().map(drop))
        })?;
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

/// The most threads that one operation on the CPU runs on, the caller's included.
///
/// It is `STRIDA_NUM_THREADS`, else `OMP_NUM_THREADS`, else the cores that the process may use.
#[pyfunction]
fn num_threads() -> usize {
    Context::default().threads()
}

/// The bytes that are "live" in arrays, "pooled" for reuse, and were live at the "peak". The CPU does not count
/// small arrays.
#[pyfunction(signature = (device=None))]
fn memory_use(py: Python<'_>, device: Option<Device>) -> PyResult<Bound<'_, PyDict>> {
    let MemoryUse { live, pooled, peak } = Device::or_current(device).memory_use();
    [("live", live), ("pooled", pooled), ("peak", peak)].into_py_dict(py)
}

/// Returns pooled memory to the system, and restarts the peak from what is live.
#[pyfunction(signature = (device=None))]
fn release_memory(py: Python<'_>, device: Option<Device>) {
    Work::UNBOUNDED.run(py, || Device::or_current(device).release_memory());
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; adapters, devices, eval, instruction_set, memory_use, num_threads, release_memory);
    Ok(())
}
