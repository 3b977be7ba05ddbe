//! Lists whose length a caller chooses.

use std::sync::Weak;

use crate::{Error, Result, reserve};

/// The `items` of `operation`, whose iterator knows their number, or the first error among them.
///
/// Growing a vector aborts when memory is refused; this gives an error.
pub fn try_collect<T, E: From<Error>>(
    operation: &'static str,
    items: impl IntoIterator<Item = Result<T, E>>,
) -> Result<Vec<T>, E> {
    let (items, mut list) = (items.into_iter(), Vec::new());
    let len = items.size_hint().0;
    let grow = || list.try_reserve_exact(len).map_err(|_| len.saturating_mul(size_of::<T>()));
    reserve::retry(grow).map_err(|error| error.during(operation))?;
    for item in items {
        list.push(item?);
    }
    Ok(list)
}

/// Adds `item` to a list that forgets its dead items whenever it is full.
#[inline]
pub(crate) fn push_weak<T: ?Sized>(list: &mut Vec<Weak<T>>, item: Weak<T>) {
    if list.len() == list.capacity() {
        // Keeping half the room free spreads this sweep over many additions.
        list.retain(|item| item.strong_count() > 0);
        list.reserve(list.len());
    }
    list.push(item);
}
