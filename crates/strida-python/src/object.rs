//! A short way for an array to become a Python object, and to be freed.
//!
//! PyO3's own way moves the value several times, calls `object.__new__`, and has the garbage collector track the
//! result, which together take a quarter of a small call. An array is in no reference cycle, so its object need only be
//! a header followed by the value. [`register`] checks that this is the layout that PyO3 reads.

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, ffi};
use strida::Buffer;

use crate::HEAP;
use crate::array::Array;
use crate::error::Result;

#[repr(C)]
struct Object {
    header: ffi::PyObject,
    array: Array,
}

/// A new array over `buffer`.
#[inline(always)]
pub(crate) fn new(py: Python<'_>, buffer: Buffer) -> Result<Py<Array>> {
    HEAP.check()?;
    // SAFETY: the class's instances are `Object`s that the collector does not track, and nothing sees this one before
    // it has its value.
    unsafe {
        let object = ffi::PyObject_New::<Object>(Array::type_object_raw(py));
        if object.is_null() {
            HEAP.note_shortage();
            return Err(PyErr::fetch(py).into());
        }
        (&raw mut (*object).array).write(Array(buffer));
        Ok(Bound::from_owned_ptr(py, object.cast()).cast_into_unchecked().unbind())
    }
}

unsafe extern "C" fn deallocate(object: *mut ffi::PyObject) {
    // SAFETY: Python passes an instance that has no references left. An instance holds one to its class.
    unsafe {
        let class = ffi::Py_TYPE(object);
        let array = &raw mut (*object.cast::<Object>()).array;
        if (*array).ndim() == 0 {
            array.read().0.recycle()
        } else {
            array.drop_in_place()
        }
        ffi::PyObject_Free(object.cast());
        ffi::Py_DECREF(class.cast());
    }
}

/// Adds the class, which has no instances yet.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let class = Array::type_object_raw(module.py());
    // SAFETY: the class is alive, and no other thread has seen it. Its size leaves room for nothing but an `Object`.
    unsafe {
        if (*class).tp_basicsize as usize != size_of::<Object>() {
            return Err(PyImportError::new_err("strida was built with a PyO3 that lays objects out differently"));
        }
        // The field is a plain integer or an atomic one, depending on the interpreter.
        *(&raw mut (*class).tp_flags).cast::<std::ffi::c_ulong>() &= !ffi::Py_TPFLAGS_HAVE_GC;
        (*class).tp_free = Some(ffi::PyObject_Free);
        (*class).tp_dealloc = Some(deallocate);
    }
    module.add_class::<Array>()
}
