//! Arguments: from what C passes to Rust's types, with every check that can be made.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, ptr, slice};

use smallvec::SmallVec;
use strida::{Error, ErrorKind, Result, Tensor};

use super::{CType, Char, Flag, Handle};

/// The type of an argument, or of a field of one.
pub(crate) trait Param: Sized {
    /// What C passes.
    type Raw: CType + Copy;
    /// What it passes next for the same value, such as a list's length; or `()`.
    type Extra: CType + Copy;

    /// Checks and converts the argument `name`.
    ///
    /// # Safety
    ///
    /// Pointers are null or as the header requires, for as long as the result lives.
    unsafe fn from_c(raw: Self::Raw, extra: Self::Extra, name: &'static str) -> Result<Self>;
}

/// The error for a bad argument. It names no operation, so it gets the name of the C function.
#[cold]
pub(crate) fn invalid(name: &str, problem: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Value, "", format!("`{name}` {problem}"))
}

#[inline]
fn length(raw: i64, name: &str) -> Result<usize> {
    raw.try_into().map_err(|_| invalid(name, format_args!("may not be negative: {raw}")))
}

/// Implements [`Param`] for types that C passes as one value.
macro_rules! params {
    ($($([$($generics:tt)*])? ($type:ty) from |$raw:ident: $Raw:ty, $name:pat_param| $convert:expr;)*) => {$(
        impl$(<$($generics)*>)? Param for $type {
            type Raw = $Raw;
            type Extra = ();

            #[inline]
            unsafe fn from_c($raw: $Raw, (): (), $name: &'static str) -> Result<Self> {
                $convert
            }
        }
    )*};
}

params! {
    (bool) from |raw: Flag, _| Ok(raw.0 != 0);
    (i64) from |raw: i64, _| Ok(raw);
    (u64) from |raw: u64, _| Ok(raw);
    (f64) from |raw: f64, _| Ok(raw);
    (isize) from |raw: i64, _| Ok(raw as isize);
    (usize) from |raw: i64, name| length(raw, name);
    [T: CType] (*const T) from |raw: *const T, _| Ok(raw);
    [T: CType] (*mut T) from |raw: *mut T, _| Ok(raw);

    // SAFETY: the caller's reference keeps the object alive.
    [T: Handle] (Option<&T>) from |raw: *mut T, _| Ok(unsafe { raw.as_ref() });
    // SAFETY: as above.
    [T: Handle] (&T) from |raw: *mut T, name| unsafe { raw.as_ref() }.ok_or_else(|| invalid(name, "is null"));
    // SAFETY: as above.
    (Option<Tensor>) from |raw: *mut Tensor, _| Ok(unsafe { raw.as_ref() }.cloned());
    // SAFETY: as above.
    (Tensor) from |raw: *mut Tensor, name| unsafe { <&Tensor>::from_c(raw, (), name) }.cloned();
    [T: Handle] (Shared<T>) from |raw: *mut T, name| match raw.is_null() {
        true => Err(invalid(name, "is null")),
        // SAFETY: a handle is the pointer of an `Arc`, and the caller's reference is not given up.
        false => Ok(Shared(ManuallyDrop::new(unsafe { Arc::from_raw(raw) }))),
    };

    (&CStr) from |raw: *const Char, name| match raw.is_null() {
        true => Err(invalid(name, "is null")),
        // SAFETY: strings end with a zero.
        false => Ok(unsafe { CStr::from_ptr(raw.cast()) }),
    };
    (&str) from |raw: *const Char, name| {
        // SAFETY: the same condition.
        unsafe { <&CStr>::from_c(raw, (), name) }?.to_str().map_err(|_| invalid(name, "is not UTF-8"))
    };
    // SAFETY: as above.
    (String) from |raw: *const Char, name| unsafe { <&str>::from_c(raw, (), name) }.map(str::to_owned);
}

#[cfg(unix)]
params! {
    (&Path) from |raw: *const Char, name| {
        use std::os::unix::ffi::OsStrExt;
        // SAFETY: the same condition.
        Ok(std::ffi::OsStr::from_bytes(unsafe { <&CStr>::from_c(raw, (), name) }?.to_bytes()).as_ref())
    };
}

#[cfg(not(unix))]
params! {
    // SAFETY: the same condition.
    (&Path) from |raw: *const Char, name| unsafe { <&str>::from_c(raw, (), name) }.map(Path::new);
}

/// The caller's reference to an object, with its count.
pub(crate) struct Shared<T>(pub(crate) ManuallyDrop<Arc<T>>);

/// A pointer to one value, or null for none.
pub(crate) struct Pointed<T>(pub(crate) Option<T>);

/// A pointer to a struct, for which null stands for all zeros.
pub(crate) struct Options<T>(pub(crate) T);

impl<T> Deref for Options<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

params! {
    [T: Param<Extra = ()>] (Pointed<T>) from |raw: *const T::Raw, name| {
        // SAFETY: the pointer is null or valid, and so are those that it leads to.
        unsafe { raw.as_ref().map(|&raw| T::from_c(raw, (), name)) }.transpose().map(Pointed)
    };
    [T: Param<Extra = ()>] (Options<T>) from |raw: *const T::Raw, name| {
        // SAFETY: as above, and zeros are a value of every C type.
        unsafe { T::from_c(raw.as_ref().copied().unwrap_or_else(|| std::mem::zeroed()), (), name) }.map(Options)
    };
}

/// A pointer and a count, converted item by item. Short lists are on the stack.
pub(crate) type List<T> = SmallVec<[T; 4]>;

/// The length of the list `name`, if `count` items can be at `first`.
#[inline]
pub(crate) fn check_list<T>(first: *const T, count: i64, name: &str) -> Result<usize> {
    match usize::try_from(count) {
        Ok(0) => Ok(0),
        Ok(count) if count <= isize::MAX as usize / size_of::<T>() => match first.is_null() {
            true => Err(invalid(name, format_args!("is null, and its length is {count}"))),
            false => Ok(count),
        },
        _ => Err(invalid(name, format_args!("cannot have the length {count}"))),
    }
}

impl<T: Param<Extra = ()>> Param for List<T> {
    type Raw = *const T::Raw;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: *const T::Raw, count: i64, name: &'static str) -> Result<List<T>> {
        // SAFETY: the list has this many items.
        let (items, mut list) = (unsafe { in_place(first, count, name) }?, List::new());
        strida_core::reserve::retry(|| list.try_reserve_exact(items.len()).map_err(|_| size_of_val(items)))?;
        for &item in items {
            // SAFETY: each is as the header requires.
            list.push(unsafe { T::from_c(item, (), name) }?);
        }
        Ok(list)
    }
}

/// The list `name`, in place.
///
/// # Safety
///
/// Unless it is null, `first` leads to `count` valid items.
#[inline]
pub(crate) unsafe fn in_place<'a, T>(first: *const T, count: i64, name: &str) -> Result<&'a [T]> {
    Ok(match check_list(first, count, name)? {
        0 => &[],
        // SAFETY: the caller's condition.
        count => unsafe { slice::from_raw_parts(first, count) },
    })
}

impl Param for &[isize] {
    type Raw = *const i64;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: *const i64, count: i64, name: &'static str) -> Result<Self> {
        // SAFETY: the list has this many items.
        unsafe { in_place(first.cast(), count, name) }
    }
}

impl Param for &[usize] {
    type Raw = *const i64;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: *const i64, count: i64, name: &'static str) -> Result<Self> {
        // SAFETY: the list has this many items.
        let lengths: &[usize] = unsafe { in_place(first.cast(), count, name) }?;
        lengths.iter().try_for_each(|&raw| length(raw as i64, name).map(drop))?;
        Ok(lengths)
    }
}

impl Param for &[&Tensor] {
    type Raw = *const *mut Tensor;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: Self::Raw, count: i64, name: &'static str) -> Result<Self> {
        // SAFETY: the list has this many handles, and one that is not null is a reference.
        unsafe {
            if in_place(first, count, name)?.contains(&ptr::null_mut()) {
                return Err(invalid(name, "has a null pointer"));
            }
            in_place(first.cast(), count, name)
        }
    }
}

impl Param for &[u8] {
    type Raw = *const c_void;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: *const c_void, size: i64, name: &'static str) -> Result<Self> {
        // SAFETY: the memory has this many bytes.
        unsafe { in_place(first.cast(), size, name) }
    }
}

impl Param for &mut [u8] {
    type Raw = *mut c_void;
    type Extra = i64;

    unsafe fn from_c(first: *mut c_void, size: i64, name: &'static str) -> Result<Self> {
        Ok(match check_list(first.cast::<u8>(), size, name)? {
            0 => &mut [],
            // SAFETY: the memory has this many bytes, and overlaps no operand.
            size => unsafe { slice::from_raw_parts_mut(first.cast(), size) },
        })
    }
}
