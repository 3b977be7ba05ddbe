//! Symbolic sizes.

use strida::{Bindings, Result, Size};

use crate::boundary::{List, Param, invalid};

/// The most operations in one size. Evaluating, printing and dropping recurse, so more would need a deeper stack.
const MOST_OPERATIONS: usize = 1000;

section! {
    "Symbolic sizes": "Parts of an expression may be negative, and the whole may not. Written out, it may have at
        most 1000 operations, which also limits its depth.",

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
        fn size_constant(value: usize) -> (out: Expression) { Ok(Expression::leaf(value.into())) }

        /// A variable, which may be bound to any value from `min` to `max`. Those with one name are the same variable.
        fn size_variable(name: &str, min: usize, max: usize) -> (out: Expression) {
            Ok(Expression::leaf(Size::variable(name, min..=max)))
        }

        /// `a + b`.
        fn size_add(a: &Expression, b: &Expression) -> (out: Expression) { a.join(b, |a, b| a + b) }

        /// `a - b`.
        fn size_subtract(a: &Expression, b: &Expression) -> (out: Expression) { a.join(b, |a, b| a - b) }

        /// `a * b`.
        fn size_multiply(a: &Expression, b: &Expression) -> (out: Expression) { a.join(b, |a, b| a * b) }

        /// `a / b`, rounded down.
        fn size_divide(a: &Expression, b: &Expression) -> (out: Expression) { a.join(b, |a, b| a / b) }

        /// Gives variables these values.
        fn bindings_new(values + count: List<Binding>) -> (out: Bindings) {
            let mut bindings = Bindings::default();
            values.iter().for_each(|binding| bindings.bind(&binding.name, binding.value));
            Ok(bindings)
        }

        /// The value of `size`. A variable that is unbound or out of its bounds is an error.
        fn size_evaluate(size: Size, bindings: &Bindings) -> (out: usize) {
            let value = bindings.size(&size)?;
            let overflow = |_| strida_core::error!(Shape, "bind", "`{size}` overflows");
            i64::try_from(value).map(|_| value).map_err(overflow)
        }
    }
}

/// A size, and the number of operations in it. A part that is used twice counts twice, as it is evaluated twice.
pub(crate) struct Expression {
    size: Size,
    operations: usize,
}

impl Expression {
    fn leaf(size: Size) -> Expression {
        Expression { size, operations: 0 }
    }

    fn join(&self, other: &Expression, operator: fn(&Size, &Size) -> Size) -> Result<Expression> {
        let operations = self.operations + other.operations + 1;
        if operations > MOST_OPERATIONS {
            return Err(invalid("out", format_args!("would have more than {MOST_OPERATIONS} operations")));
        }
        Ok(Expression { size: operator(&self.size, &other.size), operations })
    }
}

impl Param for Size {
    type Raw = *mut Expression;
    type Extra = ();

    unsafe fn from_c(handle: *mut Expression, (): (), name: &'static str) -> Result<Size> {
        // SAFETY: the same conditions.
        unsafe { <&Expression>::from_c(handle, (), name) }.map(|expression| expression.size.clone())
    }
}
