//! Results: from Rust's types to what C receives.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use smallvec::SmallVec;
use strida::{Result, Tensor};
use strida_core::reserve::retry;
use strida_threads::sync::{Lazy, Mutex};

use super::{CType, Char, Flag, Handle, Param, check_list, invalid};

/// The type of a result.
pub(crate) trait Output {
    /// What C receives.
    type Raw: CType;
    /// Whether C gets something to keep, which an exhausted heap must not be made to give.
    const IS_KEPT: bool = false;

    /// Converts it. An object gets a handle, with one reference.
    fn into_c(self) -> Self::Raw;
}

macro_rules! outputs {
    ($($([$($generics:tt)*])? ($type:ty) into $Raw:ty $(, kept: $is_kept:literal)? = |$value:ident| $convert:expr;)*) => {$(
        impl$(<$($generics)*>)? Output for $type {
            type Raw = $Raw;
            $(const IS_KEPT: bool = $is_kept;)?

            #[inline]
            fn into_c(self) -> $Raw {
                let $value = self;
                $convert
            }
        }
    )*};
}

outputs! {
    (()) into () = |value| value;
    (bool) into Flag = |value| Flag(value.into());
    (i64) into i64 = |value| value;
    (usize) into i64 = |value| value as i64;
    [T: CType] (*const T) into *const T = |value| value;
    [T: CType] (*mut T) into *mut T, kept: true = |value| value;
    [T: Handle] (T) into *mut T, kept: true = |value| Arc::into_raw(Arc::new(value)).cast_mut();
    [T: Handle] (Option<T>) into *mut T, kept: true = |value| value.map_or(ptr::null_mut(), T::into_c);
    (String) into *mut Char, kept: true = |value| c_string(&value).into_raw().cast();
    // These borrow from an argument, or are static.
    (&CStr) into *const Char = |value| value.as_ptr().cast();
    (Option<&CStr>) into *const Char = |value| value.map_or(ptr::null(), Output::into_c);
    (&[usize]) into *const i64 = |value| value.as_ptr().cast();
    (&[isize]) into *const i64 = |value| value.as_ptr().cast();
}

/// `text` for C, in which a zero byte has to be spelled out.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// A lasting copy of `name`, which is one of a few.
pub(crate) fn intern(name: &str) -> &'static CStr {
    static NAMES: Lazy<Mutex<BTreeMap<String, &CStr>>> = Lazy::new(Mutex::default);
    let mut names = NAMES.lock();
    names.entry(name.to_owned()).or_insert_with(|| Box::leak(c_string(name).into_boxed_c_str()))
}

/// All the results of a function.
pub(crate) trait Results {
    /// Where the caller wants each.
    type Places;

    /// Puts each in its place, and drops those that have none.
    ///
    /// # Safety
    ///
    /// Each place is null or may be written.
    unsafe fn store(self, places: Self::Places);
}

macro_rules! results {
    ($(($($T:ident $index:tt),*))*) => {$(
        impl<$($T: Output),*> Results for ($($T,)*) {
            type Places = ($(*mut $T::Raw,)*);

            #[inline(always)]
            unsafe fn store(self, _places: Self::Places) {
                $(if !_places.$index.is_null() {
                    // SAFETY: the caller's condition.
                    unsafe { _places.$index.write(self.$index.into_c()) };
                })*
            }
        }
    )*};
}

results!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// The caller's array for a number of new tensors. It is written last, since it may also hold the operands, and
/// gets nulls if this is dropped unfilled.
pub(crate) struct Slots {
    first: *mut *mut Tensor,
    pub(crate) count: usize,
    name: &'static str,
    /// The addresses of the list of operands, whose places get no nulls.
    spared: Range<usize>,
}

impl Param for Slots {
    type Raw = *mut *mut Tensor;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(first: *mut *mut Tensor, count: i64, name: &'static str) -> Result<Slots> {
        Ok(Slots { first, count: check_list(first, count, name)?, name, spared: 0..0 })
    }
}

impl Slots {
    /// Keeps a failure from writing over the `count` references at `operands`, which the caller could then not release.
    #[inline]
    pub(crate) fn sparing(mut self, operands: *const *mut Tensor, count: i64) -> Slots {
        self.spared = operands.addr()..operands.wrapping_add(count.try_into().unwrap_or(0)).addr();
        self
    }

    #[inline]
    pub(crate) fn fill(self, tensors: impl IntoIterator<Item = Tensor, IntoIter: ExactSizeIterator>) -> Result<()> {
        let tensors = tensors.into_iter();
        if tensors.len() != self.count {
            return Err(invalid(self.name, format_args!("has {} places, for {} results", self.count, tensors.len())));
        }
        // No place is written until every handle has been made.
        let mut handles = SmallVec::<[_; 4]>::new();
        retry(|| handles.try_reserve_exact(self.count).map_err(|_| self.count * size_of::<usize>()))?;
        for tensor in tensors {
            crate::HEAP.check()?;
            handles.push(Arc::new(tensor));
        }
        for (index, handle) in handles.into_iter().enumerate() {
            // SAFETY: the array has this many places.
            unsafe { self.first.add(index).write(Arc::into_raw(handle).cast_mut()) };
        }
        std::mem::forget(self);
        Ok(())
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        let places = (0..self.count).map(|index| self.first.wrapping_add(index));
        for place in places.filter(|place| !self.spared.contains(&place.addr())) {
            // SAFETY: the array has this many places.
            unsafe { place.write(ptr::null_mut()) };
        }
    }
}
