//! A list of fixed capacity in borrowed memory, from the arena or the stack. It never allocates, and panics when full.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

pub(crate) struct List<'a, T> {
    room: &'a mut [MaybeUninit<T>],
    /// This many places at the start of the room are written.
    len: usize,
}

impl<'a, T> List<'a, T> {
    /// An empty list, of items that need no dropping.
    pub(crate) fn new(room: &'a mut [MaybeUninit<T>]) -> Self {
        const { assert!(!std::mem::needs_drop::<T>()) };
        List { room, len: 0 }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) {
        self.room.get_mut(self.len).expect("a list has room for all its items").write(item);
        self.len += 1;
    }

    /// Forgets the last item, if there is one.
    pub(crate) fn remove_last(&mut self) {
        self.len = self.len.saturating_sub(1);
    }

    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    pub(crate) fn extend(&mut self, items: impl IntoIterator<Item = T>) {
        items.into_iter().for_each(|item| self.push(item));
    }

    /// Replaces the contents with `items`.
    pub(crate) fn refill(&mut self, items: impl IntoIterator<Item = T>) {
        self.clear();
        self.extend(items);
    }

    pub(crate) fn into_slice(self) -> &'a mut [T] {
        // SAFETY: these places are written.
        unsafe { self.room[..self.len].assume_init_mut() }
    }
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        List::new(&mut [])
    }
}

impl<T> Deref for List<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: these places are in the room, and written.
        unsafe { self.room.get_unchecked(..self.len).assume_init_ref() }
    }
}

impl<T> DerefMut for List<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: these places are in the room, and written.
        unsafe { self.room.get_unchecked_mut(..self.len).assume_init_mut() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a list has room")]
    fn a_full_list_takes_no_more() {
        List::new(&mut [MaybeUninit::uninit(); 3]).extend(0..4);
    }
}
