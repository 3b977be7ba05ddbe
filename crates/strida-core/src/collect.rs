//! Lists whose length a caller chooses. Growing a vector aborts when memory is refused; this gives an error.

use crate::{Error, Result, reserve};

/// The `items` of `operation`, whose iterator knows their number, or the first error among them.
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
