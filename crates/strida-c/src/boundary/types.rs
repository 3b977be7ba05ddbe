//! The types that cross the boundary, and how C spells them.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;

/// A type with the layout of a C type. Every bit pattern that C can give it is valid.
pub(crate) trait CType {
    /// Its name in C.
    fn spelling() -> String;

    /// The declaration of `name` with this type.
    fn declaring(name: &str) -> String {
        let spelling = Self::spelling();
        if spelling.ends_with('*') { format!("{spelling}{name}") } else { format!("{spelling} {name}") }
    }
}

/// A C `bool`, of which any byte but zero is true.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Flag(pub(crate) u8);

/// A C `char`, which Rust would take for one of its integers.
#[repr(transparent)]
pub(crate) struct Char(c_char);

macro_rules! spellings {
    ($($type:ty: $spelling:literal),*) => {$(
        impl CType for $type {
            fn spelling() -> String {
                $spelling.into()
            }
        }
    )*};
}

spellings!(
    (): "void", c_void: "void", Flag: "bool", Char: "char",
    i64: "int64_t", u64: "uint64_t", usize: "size_t", f64: "double"
);

impl<T: CType> CType for *mut T {
    fn spelling() -> String {
        T::declaring("*")
    }
}

impl<T: CType> CType for *const T {
    fn spelling() -> String {
        let pointee = T::spelling();
        if pointee.ends_with('*') { format!("{pointee}const *") } else { format!("const {pointee} *") }
    }
}

/// What C holds by an opaque pointer, which is that of an `Arc`.
pub(crate) trait Handle: CType + Send + Sync {}

/// What C chooses by a number.
pub(crate) trait Enum: Copy + 'static {
    /// The name of the C type.
    const NAME: &str;
    /// Each value, at the place of its number.
    const VALUES: &[Self];
}

/// The number of an `E`, or any other number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Code<E>(pub(crate) i32, PhantomData<E>);

impl<E: Enum> Code<E> {
    #[inline]
    pub(crate) fn of(value: E) -> Code<E>
    where
        E: PartialEq,
    {
        Code(E::VALUES.iter().position(|known| *known == value).map_or(-1, |place| place as i32), PhantomData)
    }

    #[inline]
    pub(crate) fn value(self) -> Option<E> {
        E::VALUES.get(usize::try_from(self.0).ok()?).copied()
    }
}

impl<E: Enum> CType for Code<E> {
    fn spelling() -> String {
        E::NAME.into()
    }
}
