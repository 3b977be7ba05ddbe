//! What DLPack's descriptors mean, in both directions and both versions of its struct. `dlpark` owns the structs and
//! their deleters.

use std::any::Any;
use std::fmt::Display;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::tensor::{self, TensorRef};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use strida::{Access, DType, Error, Kind, Layout, Result, Tensor};
use strida_core::{PerAxis, error};

const NAME: &str = "DLPack";
/// The device of every export.
pub const CPU: DLDevice = DLDevice { device_type: DLDeviceType::CPU, device_id: 0 };
/// Devices whose memory the host can read directly.
pub const ON_HOST: [DLDeviceType; 3] = [DLDeviceType::CPU, DLDeviceType::CUDAHOST, DLDeviceType::ROCMHOST];

/// The elements that a producer describes, which are on the host and have a dtype of ours.
pub struct Import {
    first: *const u8,
    dtype: DType,
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
}

impl Import {
    /// From the outcome of [`Managed::validate`].
    pub fn new(described: Result<TensorRef<'_>, tensor::Error>) -> Result<Import> {
        let described = described.map_err(failure)?;
        let (device, given) = (described.device().device_type, described.dtype());
        if !ON_HOST.contains(&device) {
            return Err(error!(Device, NAME, "the memory is on a device of type {}, not the host", device.0));
        }
        let Some(dtype) = DType::ALL.into_iter().find(|&dtype| data_type(dtype) == given) else {
            let (code, bits, lanes) = (given.code.0, given.bits, given.lanes);
            return Err(error!(DType, NAME, "no dtype matches type code {code} with {bits} bits and {lanes} lanes"));
        };
        let (shape, strides) = (narrow(described.shape())?, narrow(&described.strides_or_compact().map_err(failure)?)?);
        let (data, offset) = (described.data_ptr().cast::<u8>(), described.byte_offset());
        let first = match usize::try_from(offset) {
            _ if data.is_null() => data,
            Ok(offset) if data.addr().checked_add(offset).is_some() => data.wrapping_add(offset),
            _ => return Err(failure(format_args!("the offset of {offset} bytes leaves the address space"))),
        };
        Ok(Import { first, dtype, shape, strides })
    }

    /// A tensor over the elements, as [`Tensor::from_foreign`] makes it.
    ///
    /// # Safety
    ///
    /// The description is true, its producer allows `access`, and its deleter is not called before `release` is dropped.
    pub unsafe fn tensor(self, access: Access, release: impl Any + Send + Sync) -> Result<Tensor> {
        // SAFETY: DLPack keeps the memory in place until the deleter is called.
        let tensor =
            unsafe { Tensor::from_foreign(self.first, self.dtype, &self.shape, &self.strides, access, release) };
        tensor.map_err(|error| error.during(NAME))
    }
}

/// Describes the elements of `layout`, of which the one at index zero is at `first`. The deleter drops `keeper`.
///
/// # Safety
///
/// `keeper` keeps those elements in place on the host, and `flags` are true of them.
pub unsafe fn export<M: ManagedTensorBase>(
    first: *const u8,
    dtype: DType,
    layout: &Layout,
    flags: DlpackFlags,
    keeper: impl Send + 'static,
) -> Result<Managed<M>> {
    let first = if layout.is_empty() { std::ptr::null_mut() } else { first.cast_mut() };
    let axes = Dynamic::new(layout.shape(), layout.strides());
    let mut managed = axes.initialize_as::<M>(Box::new(keeper)).map_err(failure)?;
    managed.set_data(first.cast()).set_device(CPU).set_dtype(data_type(dtype));
    // SAFETY: the caller's conditions.
    unsafe {
        managed.set_flags_unchecked(flags);
        Ok(managed.finish())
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

/// Lengths or strides in the width of an address.
fn narrow<T: TryFrom<i64>>(numbers: &[i64]) -> Result<PerAxis<T>> {
    let narrowed = numbers.iter().map(|&number| T::try_from(number).ok()).collect::<Option<_>>();
    narrowed.ok_or_else(|| error!(Shape, NAME, "{numbers:?} are too large to address"))
}

fn failure(problem: impl Display) -> Error {
    error!(Value, NAME, "{problem}")
}
