//! Results as terms.

use std::collections::BTreeMap;

use rustler::{Encoder, Term};

use crate::call::{Call, Outcome};

/// What an operation can give.
pub(crate) trait Reply {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>>;
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Reply for $type {
            fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
                Ok(self.encode(call.env()))
            }
        }
    )*};
}

plain!(bool, usize, String, &str);

/// `:ok`.
impl Reply for () {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        Ok(rustler::types::atom::ok().to_term(call.env()))
    }
}

macro_rules! tuples {
    ($(($($T:ident $index:tt),*))*) => {$(
        impl<$($T: Reply),*> Reply for ($($T),*) {
            fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
                Ok(($(self.$index.reply(call)?),*).encode(call.env()))
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl<T: Reply> Reply for Vec<T> {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        let empty = Term::list_new_empty(call.env());
        self.into_iter().rev().try_fold(empty, |list, item| Ok(list.list_prepend(item.reply(call)?)))
    }
}

impl<T: Reply> Reply for BTreeMap<String, T> {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        let pairs =
            self.into_iter().map(|(name, value)| Ok((name, value.reply(call)?))).collect::<Outcome<Vec<_>>>()?;
        Ok(Term::map_from_pairs(call.env(), &pairs).expect("the names differ"))
    }
}
