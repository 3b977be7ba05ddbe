//! DLPack, in both directions and both versions of its struct.

use dlpark::ffi::{DLManagedTensor, DLManagedTensorVersioned};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use strida::{Access, Buffer, Context, Result, Tensor};
use strida_core::error;
use strida_dlpack::{Import, export};

use super::borrow::{as_buffer, as_tensor};
use super::buffer::Lockable;
use super::read::address;
use crate::boundary::{CType, Param, invalid};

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
            // SAFETY: a tensor keeps its elements in place.
            unsafe { export(address(x)?.cast(), x.dtype(), x.layout(), DlpackFlags::READ_ONLY, x.eval()?) }
                .map(Managed::into_raw)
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
        unsafe { Managed::from_raw(managed) }.map_err(|problem| error!(Value, "", "{problem}"))
    }
}

fn import<M: ManagedTensorBase + 'static>(managed: Managed<M>, access: Access) -> Result<Tensor> {
    // SAFETY: the header asks for a true description, and dropping `managed` calls its deleter.
    let tensor = Import::new(managed.validate()).and_then(|import| unsafe { import.tensor(access, managed) });
    tensor.map_err(|error| error.during(""))
}

fn export_buffer<M: ManagedTensorBase>(buffer: &Buffer) -> Result<*mut M> {
    // SAFETY: the header passes the conditions on.
    let pin = unsafe { buffer.export() }?;
    // Writes to a view that repeats elements would collide.
    let is_writable = pin.is_writable() && !buffer.layout().may_overlap();
    let flags = if is_writable { DlpackFlags::empty() } else { DlpackFlags::READ_ONLY };
    // SAFETY: the pin keeps the elements in place.
    unsafe { export(pin.as_ptr(), buffer.dtype(), buffer.layout(), flags, pin) }.map(Managed::into_raw)
}
