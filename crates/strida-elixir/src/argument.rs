//! Terms as arguments: numbers, lists, options and dtypes.

use std::ops::Deref;

use rustler::{Atom, Binary, Term};
use smallvec::SmallVec;
use strida::{Axes, DType};

use crate::call::{Call, Outcome, Stop};
use crate::work::TERM;

/// What a term can be read as.
pub(crate) trait Argument<'a>: Sized {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self>;
}

macro_rules! plain {
    ($($type:ty: $expected:literal,)*) => {$(
        impl<'a> Argument<'a> for $type {
            #[inline]
            fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
                term.decode().map_err(|_| Stop::Expected($expected, term))
            }
        }
    )*};
}

plain! {
    bool: "true or false",
    isize: "an integer that fits 64 bits",
    i64: "an integer that fits 64 bits",
    usize: "a non-negative integer that fits 64 bits",
    u64: "a non-negative integer that fits 64 bits",
    Binary<'a>: "a binary",
}

/// Lets each `Enum` be an argument, given as the atom beside a variant.
macro_rules! choices {
    ($($Enum:ident { $first:ident: $First:ident $(, $atom:ident: $Variant:ident)* })*) => {$(
        impl<'a> crate::argument::Argument<'a> for $Enum {
            fn read(term: rustler::Term<'a>, _: &mut crate::call::Call<'a>) -> crate::call::Outcome<'a, Self> {
                const EXPECTED: &str = concat!("one of :", stringify!($first) $(, ", :", stringify!($atom))*);
                match term.atom_to_string().as_deref() {
                    Ok(stringify!($first)) => Ok($Enum::$First),
                    $(Ok(stringify!($atom)) => Ok($Enum::$Variant),)*
                    _ => Err(crate::call::Stop::Expected(EXPECTED, term)),
                }
            }
        }
    )*};
}
pub(crate) use choices;

impl<'a> Argument<'a> for String {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let refusal = || Stop::Expected("a string", term);
        let bytes = Binary::from_term(term).map_err(|_| refusal())?;
        call.afford(bytes.len().saturating_mul(TERM))?;
        str::from_utf8(&bytes).map(str::to_owned).map_err(|_| refusal())
    }
}

/// `nil` is `None`.
impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    #[inline]
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        if rustler::types::atom::nil() == term { Ok(None) } else { T::read(term, call).map(Some) }
    }
}

impl<'a, A: Argument<'a>, B: Argument<'a>> Argument<'a> for (A, B) {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let (a, b) = term.decode().map_err(|_| Stop::Expected("a pair", term))?;
        Ok((A::read(a, call)?, B::read(b, call)?))
    }
}

/// Passes each item of `list` to `visit`, and moves the call if there are many.
pub(crate) fn each<'a>(
    list: Term<'a>,
    call: &mut Call<'a>,
    mut visit: impl FnMut(Term<'a>, &mut Call<'a>) -> Outcome<'a, ()>,
) -> Outcome<'a, usize> {
    let (mut rest, mut count) = (list, 0);
    while let Ok((item, after)) = rest.list_get_cell() {
        (rest, count) = (after, count + 1);
        call.afford(count * TERM)?;
        visit(item, call)?;
    }
    if rest.is_empty_list() { Ok(count) } else { Err(Stop::Expected("a list", list)) }
}

/// The items of a list.
pub(crate) struct List<T>(SmallVec<[T; 6]>);

impl<'a, T: Argument<'a>> Argument<'a> for List<T> {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let mut items = SmallVec::new();
        each(term, call, |item, call| T::read(item, call).map(|item| items.push(item)))?;
        Ok(List(items))
    }
}

/// The items of a list, or one item alone.
pub(crate) struct Several<T>(List<T>);

impl<'a, T: Argument<'a>> Argument<'a> for Several<T> {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let one = |item| List(SmallVec::from_iter([item]));
        if term.is_list() { List::read(term, call) } else { T::read(term, call).map(one) }.map(Several)
    }
}

/// The lengths of axes, as a list or, as Nx has them, a tuple.
pub(crate) struct Shape<T = usize>(List<T>);

impl<'a, T: Argument<'a>> Argument<'a> for Shape<T> {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        if term.is_list() {
            return List::read(term, call).map(Shape);
        }
        let lengths = rustler::types::tuple::get_tuple(term).map_err(|_| Stop::Expected("a list of lengths", term))?;
        call.afford(lengths.len() * TERM)?;
        lengths.into_iter().map(|len| T::read(len, call)).collect::<Outcome<_>>().map(|items| Shape(List(items)))
    }
}

macro_rules! slices {
    ($($List:ident),*) => {$(
        impl<T> Deref for $List<T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                &self.0
            }
        }

        impl<T> AsRef<[T]> for $List<T> {
            fn as_ref(&self) -> &[T] {
                self
            }
        }
    )*};
}

slices!(List, Several, Shape);

/// Two arguments: an axis, a list of them or `nil` for all; and whether they stay.
impl<'a> Argument<'a> for Axes {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let axes = Option::<Several<isize>>::read(term, call)?.map_or(Axes::from(..), |list| Axes::from(&*list));
        Ok(if call.argument()? { strida::keepdims(axes) } else { axes })
    }
}

mod dtypes {
    rustler::atoms!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128);
}

pub(crate) fn dtype_atom(dtype: DType) -> Atom {
    match dtype {
        DType::Bool => dtypes::bool(),
        DType::I8 => dtypes::i8(),
        DType::I16 => dtypes::i16(),
        DType::I32 => dtypes::i32(),
        DType::I64 => dtypes::i64(),
        DType::U8 => dtypes::u8(),
        DType::U16 => dtypes::u16(),
        DType::U32 => dtypes::u32(),
        DType::U64 => dtypes::u64(),
        DType::F16 => dtypes::f16(),
        DType::BF16 => dtypes::bf16(),
        DType::F32 => dtypes::f32(),
        DType::F64 => dtypes::f64(),
        DType::C64 => dtypes::c64(),
        DType::C128 => dtypes::c128(),
    }
}

impl<'a> Argument<'a> for DType {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        const EXPECTED: &str = "a type: :bool, :i8 to :i64, :u8 to :u64, :f16, :bf16, :f32, :f64, :c64 or :c128";
        let named = |term: Term<'_>| DType::ALL.into_iter().find(|&dtype| dtype_atom(dtype) == term);
        named(term).or_else(|| named(from_nx_spelling(term)?)).ok_or(Stop::Expected(EXPECTED, term))
    }
}

/// Our atom for a type that Nx spells as `{:f, 32}`, `{:s, 8}` or `:s8`.
#[cold]
fn from_nx_spelling(term: Term<'_>) -> Option<Term<'_>> {
    let name = match term.decode::<(Term<'_>, u8)>() {
        Ok((letters, bits)) => format!("{}{bits}", letters.atom_to_string().ok()?),
        Err(_) => term.atom_to_string().ok()?,
    };
    let name = name.strip_prefix('s').map(|bits| format!("i{bits}")).unwrap_or(name);
    Some(Atom::existing_from_str(term.get_env(), &name).ok()?.to_term(term.get_env()))
}
