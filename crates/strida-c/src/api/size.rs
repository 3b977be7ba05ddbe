//! Symbolic sizes.

use strida::{Bindings, Result, Size};

use crate::boundary::{List, Param};

section! {
    "Symbolic sizes": "Parts of an expression may be negative, and the whole may not.",

    structs {
        /// The value of one variable.
        Binding as binding {
            /// The variable's name.
            name: String,
            /// Its value.
            value: usize,
        }
    }

    functions {
        /// A size that is known.
        fn size_constant(value: usize) -> (out: Size) { Ok(value.into()) }

        /// A variable, which may be bound to any value from `min` to `max`. Those with one name are the same variable.
        fn size_variable(name: &str, min: usize, max: usize) -> (out: Size) { Ok(Size::variable(name, min..=max)) }

        /// `a + b`.
        fn size_add(a: &Size, b: &Size) -> (out: Size) { Ok(a + b) }

        /// `a - b`.
        fn size_subtract(a: &Size, b: &Size) -> (out: Size) { Ok(a - b) }

        /// `a * b`.
        fn size_multiply(a: &Size, b: &Size) -> (out: Size) { Ok(a * b) }

        /// `a / b`, rounded down.
        fn size_divide(a: &Size, b: &Size) -> (out: Size) { Ok(a / b) }

        /// Gives variables these values.
        fn bindings_new(values + count: List<Binding>) -> (out: Bindings) {
            let mut bindings = Bindings::default();
            values.iter().for_each(|binding| bindings.bind(&binding.name, binding.value));
            Ok(bindings)
        }

        /// The value of `size`. A variable that is unbound or out of its bounds is an error.
        fn size_evaluate(size: &Size, bindings: &Bindings) -> (out: usize) {
            let value = bindings.size(size)?;
            let overflow = |_| strida_core::error!(Shape, "bind", "`{size}` overflows");
            i64::try_from(value).map(|_| value).map_err(overflow)
        }
    }
}

impl Param for Size {
    type Raw = *mut Size;
    type Extra = ();

    unsafe fn from_c(handle: *mut Size, (): (), name: &'static str) -> Result<Size> {
        // SAFETY: the same conditions.
        unsafe { <&Size>::from_c(handle, (), name) }.cloned()
    }
}
