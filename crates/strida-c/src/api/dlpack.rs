//! DLPack, in both directions and both versions of its struct. `dlpark` owns the structs and their deleters.

use std::ffi::c_void;
use std::fmt;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use strida::{Access, Buffer, Context, DType, Error, Kind, Layout, Result, Tensor};
use strida_core::error;

use super::borrow::{as_buffer, as_tensor};
use super::buffer::Lockable;
use super::read::address;
use crate::boundary::{CType, List, Param, invalid};

const CPU: DLDevice = DLDevice { device_type: DLDeviceType::CPU, device_id: 0 };
/// Devices whose memory the host can read directly.
const ON_HOST: [DLDeviceType; 3] = [DLDeviceType::CPU, DLDeviceType::CUDAHOST, DLDeviceType::ROCMHOST];

section! {
    "DLPack": "Memory on the host is shared without a copy. An import takes `managed` over, and calls its deleter
        exactly once, even if it fails. Whoever receives an export calls its deleter.",

    verbatim {
        /// The struct of DLPack 1, which dlpack.h defines.
        "struct DLManagedTensorVersioned;";
        /// The struct of earlier versions, which cannot say whether its memory may be written.
        "struct DLManagedTensor;";
    }

    functions {
        /// A tensor over the memory of `managed`, as `STRIDA_ACCESS_READ_ONLY`.
        fn from_dlpack(context: Option<&Context>, managed: Managed<DLManagedTensorVersioned>) -> (out: Tensor) {
            as_tensor(context, || import(managed, Access::ReadOnly))
        }

        /// Like `strida_from_dlpack`, for the earlier struct.
        fn from_dlpack_legacy(context: Option<&Context>, managed: Managed<DLManagedTensor>) -> (out: Tensor) {
            as_tensor(context, || import(managed, Access::ReadOnly))
        }

        /// A buffer whose writes reach the memory of `managed`, which must not be marked as read-only.
        fn buffer_from_dlpack(
            context: Option<&Context>, managed: Managed<DLManagedTensorVersioned>,
        ) -> (out: Lockable) {
            if managed.flags().contains(DlpackFlags::READ_ONLY) {
                return Err(invalid("managed", "is read-only; import it as a tensor"));
            }
            as_buffer(context, || import(managed, Access::Shared))
        }

        /// Shares the memory of `x`, marked as read-only.
        fn to_dlpack(x: &Tensor) -> (out: *mut DLManagedTensorVersioned) {
            export(address(x)?, x.dtype(), x.layout(), DlpackFlags::READ_ONLY, x.eval()?)
        }

        /// A copy of `x` in the earlier struct, whose receiver may write it.
        fn to_dlpack_legacy(x: &Tensor) -> (out: *mut DLManagedTensor) { export_buffer(&Buffer::new(x.copy()?)?) }

        /// Shares the memory of `buffer`, on the terms of `strida_buffer_pin`. It is marked if it is read-only.
        fn buffer_to_dlpack(buffer: &Lockable) -> (out: *mut DLManagedTensorVersioned) { export_buffer(buffer) }
    }
}

impl CType for DLManagedTensorVersioned {
    fn spelling() -> String {
        "struct DLManagedTensorVersioned".into()
    }
}

impl CType for DLManagedTensor {
    fn spelling() -> String {
        "struct DLManagedTensor".into()
    }
}

impl<M: ManagedTensorBase + CType> Param for Managed<M> {
    type Raw = *mut M;
    type Extra = ();

    unsafe fn from_c(managed: *mut M, (): (), _: &'static str) -> Result<Managed<M>> {
        // SAFETY: the caller gives it up.
        unsafe { Managed::from_raw(managed) }.map_err(failure)
    }
}

fn import<M: ManagedTensorBase + 'static>(managed: Managed<M>, access: Access) -> Result<Tensor> {
    let described = managed.validate().map_err(failure)?;
    let (device, given) = (described.device().device_type, described.dtype());
    if !ON_HOST.contains(&device) {
        return Err(error!(Device, "", "the memory is on a device of type {}, not the host", device.0));
    }
    let Some(dtype) = DType::ALL.into_iter().find(|&dtype| data_type(dtype) == given) else {
        let (code, bits, lanes) = (given.code.0, given.bits, given.lanes);
        return Err(error!(DType, "", "no dtype matches type code {code} with {bits} bits and {lanes} lanes"));
    };
    let shape: List<_> = described.shape().iter().map(|&len| len as usize).collect();
    let strides: List<_> = described.strides_or_compact().map_err(failure)?.iter().map(|&step| step as isize).collect();
    let first = described.data_ptr().cast::<u8>();
    let first = if first.is_null() { first } else { first.wrapping_add(described.byte_offset() as usize) };
    // SAFETY: DLPack keeps the memory in place until the deleter is called, which dropping `managed` does.
    unsafe { Tensor::from_foreign(first, dtype, &shape, &strides, access, managed) }.map_err(|error| error.during(""))
}

fn export_buffer<M: ManagedTensorBase>(buffer: &Buffer) -> Result<*mut M> {
    // SAFETY: the header passes the conditions on.
    let pin = unsafe { buffer.export() }?;
    // Writes to a view that repeats elements would collide.
    let is_writable = pin.is_writable() && !buffer.layout().may_overlap();
    let flags = if is_writable { DlpackFlags::empty() } else { DlpackFlags::READ_ONLY };
    export(pin.as_ptr().cast(), buffer.dtype(), buffer.layout(), flags, pin)
}

/// Describes the elements from `first`, which `keeper` keeps in place.
fn export<M: ManagedTensorBase>(
    first: *const c_void,
    dtype: DType,
    layout: &Layout,
    flags: DlpackFlags,
    keeper: impl Send + 'static,
) -> Result<*mut M> {
    let first = if layout.is_empty() { std::ptr::null_mut() } else { first.cast_mut() };
    let axes = Dynamic::new(layout.shape(), layout.strides());
    let mut managed = axes.initialize_as::<M>(Box::new(keeper)).map_err(failure)?;
    managed.set_data(first).set_device(CPU).set_dtype(data_type(dtype));
    // SAFETY: the struct describes these elements, and the flags do not claim a copy.
    unsafe {
        managed.set_flags_unchecked(flags);
        Ok(managed.finish().into_raw())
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

fn failure(problem: impl fmt::Display) -> Error {
    error!(Value, "", "{problem}")
}
