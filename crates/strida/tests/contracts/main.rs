//! Strida as the backend of five frameworks. Each module is an adapter with one framework's names and conventions,
//! built on the public API alone, and tests of each of those names. `docs/porting.md` has the same mapping as tables.

mod burn;
mod check;
mod exburn;
mod gx;
mod raven;
mod tenferro;

use strida::{Buffer, Nested, Tensor};

/// Defines functions that read the buffers before the semicolon, and give their result as a new one.
macro_rules! computed {
    ($(fn $name:ident($($tensor:ident),* $(; $($option:ident: $Type:ty),*)?) = $body:expr;)*) => {$(
        fn $name($($tensor: &Buffer,)* $($($option: $Type),*)?) -> Result<Buffer> {
            $(let $tensor = $tensor.read()?;)*
            Buffer::new($body?)
        }
    )*};
}
use computed;

/// Axes as the frameworks count them, in the type that lets Strida's count from the end too.
fn signed(axes: &[usize]) -> Vec<isize> {
    axes.iter().map(|axis| axis.cast_signed()).collect()
}

/// A buffer of the nested `values`.
fn t(values: impl Nested) -> Buffer {
    Buffer::new(Tensor::new(values).unwrap()).unwrap()
}
