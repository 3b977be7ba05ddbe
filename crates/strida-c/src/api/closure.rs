//! The caller's function of scalars as an elementwise kernel.

use std::ffi::c_void;

use strida::{DType, Tensor};

use super::context::UserData;

section! {
    "Callbacks as kernels": "The function is called for each element, in no fixed order and from all the threads of the
        operand's context; in a context of one thread, that is the caller's. The calls are made before the operation
        returns, except that a prepared kernel keeps the function. The GPU cannot call one. The results are cast to
        `dtype`, for which `STRIDA_DTYPE_AUTO` means that of `x`.",

    callbacks {
        /// A function of one real number.
        Map as map_fn(user_data: *mut c_void, x: f64) -> f64;

        /// A function of two.
        Zip as zip_fn(user_data: *mut c_void, x: f64, y: f64) -> f64;

        /// A function of one integer.
        MapInt as map_int_fn(user_data: *mut c_void, x: i64) -> i64;
    }

    functions {
        /// `function` of each element, which is first cast to `f64`.
        fn map(x: &Tensor, function: Map, user_data + release: UserData, dtype: Option<DType>) -> (out: Tensor) {
            // SAFETY: the callback is given what its type promises.
            let each = move |x| unsafe { function.0(user_data.get(), x) };
            x.cast(DType::F64)?.map_elements(each)?.cast(dtype.unwrap_or(x.dtype()))
        }

        /// `function` of each pair of elements, which are first cast to `f64`. The operands broadcast together.
        fn zip(
            x: &Tensor, y: &Tensor, function: Zip, user_data + release: UserData, dtype: Option<DType>,
        ) -> (out: Tensor) {
            // SAFETY: as above.
            let each = move |x, y| unsafe { function.0(user_data.get(), x, y) };
            x.cast(DType::F64)?.zip_elements(&y.cast(DType::F64)?, each)?.cast(dtype.unwrap_or(x.dtype()))
        }

        /// `function` of each element, which is first cast to `i64`, so that no bit of an integer is lost.
        fn map_int(x: &Tensor, function: MapInt, user_data + release: UserData, dtype: Option<DType>) -> (out: Tensor) {
            // SAFETY: as above.
            let each = move |x| unsafe { function.0(user_data.get(), x) };
            x.cast(DType::I64)?.map_elements(each)?.cast(dtype.unwrap_or(x.dtype()))
        }
    }
}
