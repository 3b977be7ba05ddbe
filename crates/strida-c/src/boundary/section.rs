//! The macros that declare the interface.
//!
//! A [`section!`] has a title and groups of items. Each group is given twice to the macro of its name: to `define` the
//! items in Rust, and to `declare` them in the header. Names get the prefix `strida_`, and doc comments go to the
//! header. An argument or a field that C passes as two values is written `shape + rank: List<usize>`.

/// Defines its items, and a function `declare` that adds them to a header.
macro_rules! section {
    ($title:literal $(: $about:literal)?, $($group:ident { $($items:tt)* })*) => {
        $($group! { define $($items)* })*

        pub(crate) fn declare(header: &mut $crate::boundary::Header) {
            header.section($title, concat!("" $(, $about)?));
            $($group! { declare header $($items)* })*
        }
    };
}

/// The C name of an item.
macro_rules! c_name {
    ($($part:ident)*) => { concat!("strida" $(, "_", stringify!($part))*) };
}

/// The C declarations of one argument or field.
macro_rules! declarations {
    ($name:ident $(+ $extra:ident)?: $type:ty) => {
        vec![
            <<$type as $crate::boundary::Param>::Raw as $crate::boundary::CType>::declaring(stringify!($name)),
            $(<<$type as $crate::boundary::Param>::Extra as $crate::boundary::CType>::declaring(stringify!($extra)),)?
        ]
    };
}

/// Converts every argument or field before it looks at any error, so that what one of them owns is always let go.
macro_rules! convert {
    ($($name:ident $(+ $extra:ident)?: $type:ty),*) => {
        $(
            // SAFETY: the header asks this of the caller.
            let $name = unsafe { <$type as $crate::boundary::Param>::from_c($name, ($($extra)?), stringify!($name)) };
        )*
        $(let $name = $name?;)*
    };
}

/// Opaque types, each with its functions `retain` and `release`.
macro_rules! handles {
    (define $($(#[doc = $doc:literal])+ $type:ty as $name:ident;)*) => {$(const _: () = {
        impl $crate::boundary::Handle for $type {}

        impl $crate::boundary::CType for $type {
            fn spelling() -> String {
                c_name!($name).into()
            }
        }

        #[unsafe(export_name = c_name!($name retain))]
        unsafe extern "C" fn retain(handle: *mut $type) -> *mut $type {
            if !handle.is_null() {
                // SAFETY: a handle is the pointer of an `Arc`, to which the caller has a reference.
                unsafe { std::sync::Arc::increment_strong_count(handle) };
            }
            handle
        }

        #[unsafe(export_name = c_name!($name release))]
        unsafe extern "C" fn release(handle: *mut $type) {
            if !handle.is_null() {
                $crate::boundary::attempt(|| {
                    // SAFETY: as above, and the caller gives that reference up.
                    drop(unsafe { std::sync::Arc::from_raw(handle) });
                    Ok(())
                });
            }
        }
    };)*};
    (declare $header:ident $($(#[doc = $doc:literal])+ $type:ty as $name:ident;)*) => {
        $($header.handle(&[$($doc),+], stringify!($name));)*
    };
}

/// Lines that go to the header as they are.
macro_rules! verbatim {
    (define $($items:tt)*) => {};
    (declare $header:ident $($(#[doc = $doc:literal])+ $text:expr;)*) => { $($header.item(&[$($doc),+], $text);)* };
}

/// Choices, which are numbered from zero. A new value goes last.
macro_rules! enums {
    (define $(
        $(#[doc = $doc:literal])+
        $type:ty as $name:ident $(with $prefix:ident)? {
            $($(#[doc = $about:literal])+ $constant:ident => $value:expr,)+
        }
    )*) => {$(
        impl $crate::boundary::Enum for $type {
            const NAME: &str = c_name!($name);
            const VALUES: &[Self] = &[$($value),+];
        }

        impl $crate::boundary::Param for $type {
            type Raw = $crate::boundary::Code<Self>;
            type Extra = ();

            #[inline]
            unsafe fn from_c(code: Self::Raw, (): (), name: &'static str) -> strida::Result<Self> {
                code.value().ok_or_else(|| {
                    $crate::boundary::invalid(name, format_args!("is {}, which is no {}", code.0, c_name!($name)))
                })
            }
        }
    )*};
    (declare $header:ident $(
        $(#[doc = $doc:literal])+
        $type:ty as $name:ident $(with $prefix:ident)? {
            $($(#[doc = $about:literal])+ $constant:ident => $value:expr,)+
        }
    )*) => {$(
        let constants: &[(&[&str], &str)] = &[$((&[$($about),+], stringify!($constant))),+];
        $header.enumeration(&[$($doc),+], c_name!($name), c_name!($($prefix)?), constants);
    )*};
}

/// Structs. Each is a Rust struct of checked fields, whose [`Raw`](super::Param::Raw) type is the C one.
macro_rules! structs {
    (define $(
        $(#[doc = $doc:literal])+
        $Struct:ident as $name:ident { $($(#[doc = $about:literal])+ $field:ident $(+ $extra:ident)?: $type:ty,)+ }
    )*) => {$(
        pub(crate) struct $Struct {
            $(pub(crate) $field: $type,)+
        }

        const _: () = {
            use $crate::boundary::{CType, Param};

            #[derive(Clone, Copy)]
            #[repr(C)]
            pub(crate) struct Raw {
                $(pub(crate) $field: <$type as Param>::Raw, $(pub(crate) $extra: <$type as Param>::Extra,)?)+
            }

            impl CType for Raw {
                fn spelling() -> String {
                    c_name!($name).into()
                }
            }

            impl Param for $Struct {
                type Raw = Raw;
                type Extra = ();

                #[inline]
                unsafe fn from_c(raw: Raw, (): (), _: &'static str) -> strida::Result<Self> {
                    let Raw { $($field, $($extra,)?)+ } = raw;
                    convert!($($field $(+ $extra)?: $type),+);
                    Ok($Struct { $($field),+ })
                }
            }
        };
    )*};
    (declare $header:ident $(
        $(#[doc = $doc:literal])+
        $Struct:ident as $name:ident { $($(#[doc = $about:literal])+ $field:ident $(+ $extra:ident)?: $type:ty,)+ }
    )*) => {$(
        $header.structure(&[$($doc),+], c_name!($name), &[
            $((&[$($about),+], declarations!($field $(+ $extra)?: $type)),)+
        ]);
    )*};
}

/// Pointers to the caller's functions, in C's own types. One may be null where it is taken as an `Option`.
macro_rules! callbacks {
    (define $(
        $(#[doc = $doc:literal])+ $Callback:ident as $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty;
    )*) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $Callback(pub(crate) unsafe extern "C" fn($($type),*) -> $result);

        impl $crate::boundary::CType for Option<$Callback> {
            fn spelling() -> String {
                c_name!($name).into()
            }
        }

        impl $crate::boundary::Param for Option<$Callback> {
            type Raw = Self;
            type Extra = ();

            unsafe fn from_c(callback: Self, (): (), _: &'static str) -> strida::Result<Self> {
                Ok(callback)
            }
        }

        impl $crate::boundary::Param for $Callback {
            type Raw = Option<Self>;
            type Extra = ();

            unsafe fn from_c(callback: Option<Self>, (): (), name: &'static str) -> strida::Result<Self> {
                callback.ok_or_else(|| $crate::boundary::invalid(name, "is null"))
            }
        }
    )*};
    (declare $header:ident $(
        $(#[doc = $doc:literal])+ $Callback:ident as $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty;
    )*) => {$(
        let head = <$result as $crate::boundary::CType>::declaring(concat!("(*", c_name!($name), ")"));
        let arguments = [$(vec![<$type as $crate::boundary::CType>::declaring(stringify!($arg))]),*];
        $header.function(&[$($doc),+], &format!("typedef {head}"), &arguments);
    )*};
}

/// Functions that can fail. The body gives a `Result` of the named results, and C gets a status, with each result and
/// the error through a pointer.
macro_rules! functions {
    (define $(
        $(#[doc = $doc:literal])+
        fn $name:ident($($arg:ident $(+ $extra:ident)?: $type:ty),* $(,)?) $(-> ($($out:ident: $Out:ty),+))? $body:block
    )*) => {$(#[allow(unused_parens, clippy::too_many_arguments)] const _: () = {
        use $crate::api::error::{Failure, Status};
        use $crate::boundary::{Code, Results};

        #[inline(always)]
        fn body($($arg: $type),*) -> strida::Result<($($($Out),+)?)> $body

        #[unsafe(export_name = c_name!($name))]
        unsafe extern "C" fn exported(
            $($arg: <$type as $crate::boundary::Param>::Raw, $($extra: <$type as $crate::boundary::Param>::Extra,)?)*
            $($($out: *mut <$Out as $crate::boundary::Output>::Raw,)+)?
            error: *mut *mut Failure,
        ) -> Code<Status> {
            let mut run = || {
                convert!($($arg $(+ $extra)?: $type),*);
                $(if let [(true, name)] = [$(($out.is_null(), stringify!($out))),+][..] {
                    return Err($crate::boundary::invalid(name, "is null"));
                })?
                if false $($(|| <$Out as $crate::boundary::Output>::IS_KEPT)+)? {
                    $crate::HEAP.check()?;
                }
                let places = ($($($out,)+)?);
                let ($($($out),+)?) = body($($arg),*)?;
                // SAFETY: the header asks for places that are null or may be written.
                unsafe { ($($($out,)+)?).store(places) };
                Ok(())
            };
            // SAFETY: as above.
            let status = unsafe { $crate::boundary::call(c_name!($name), error, &mut run) };
            $($(if status != Status::Ok && !$out.is_null() {
                // SAFETY: as above, and zeros are a value of every C type.
                unsafe { $out.write_bytes(0, 1) };
            })+)?
            Code::of(status)
        }
    };)*};
    (declare $header:ident $(
        $(#[doc = $doc:literal])+
        fn $name:ident($($arg:ident $(+ $extra:ident)?: $type:ty),* $(,)?) $(-> ($($out:ident: $Out:ty),+))? $body:block
    )*) => {$(
        $header.function(&[$($doc),+], concat!("strida_status ", c_name!($name)), &[
            $(declarations!($arg $(+ $extra)?: $type),)*
            $($(declarations!($out: *mut <$Out as $crate::boundary::Output>::Raw),)+)?
            declarations!(error: *mut *mut $crate::api::error::Failure),
        ]);
    )*};
}

/// Functions that return their result itself, or zeros for a bad argument.
macro_rules! queries {
    (define $($(#[doc = $doc:literal])+ fn $name:ident($($arg:ident: $type:ty),*) -> $Out:ty $body:block)*) => {$(
        const _: () = {
            #[unsafe(export_name = c_name!($name))]
            unsafe extern "C" fn exported(
                $($arg: <$type as $crate::boundary::Param>::Raw),*
            ) -> <$Out as $crate::boundary::Output>::Raw {
                let result = $crate::boundary::attempt(|| {
                    convert!($($arg: $type),*);
                    Ok(<$Out as $crate::boundary::Output>::into_c($body))
                });
                // SAFETY: zeros are a value of every C type.
                result.unwrap_or_else(|| unsafe { std::mem::zeroed() })
            }
        };
    )*};
    (declare $header:ident $(
        $(#[doc = $doc:literal])+ fn $name:ident($($arg:ident: $type:ty),*) -> $Out:ty $body:block
    )*) => {$(
        let head = <<$Out as $crate::boundary::Output>::Raw as $crate::boundary::CType>::declaring(c_name!($name));
        $header.function(&[$($doc),+], &head, &[$(declarations!($arg: $type)),*]);
    )*};
}
