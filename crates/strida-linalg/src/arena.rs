//! Carves a routine's working memory out of the caller's scratch.
//!
//! A routine takes all of its memory before it starts. So the same code, given an arena that only counts, measures it.

use std::marker::PhantomData;

use strida_simd::CACHE_LINE;

use crate::list::List;
use crate::matrix::padded;
use crate::scalar::Scalar;
use crate::view::MatMut;

pub(crate) struct Arena<'a> {
    /// None while measuring, when everything handed out is empty.
    start: Option<*mut u8>,
    used: usize,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Arena<'a> {
    pub(crate) fn measuring() -> Self {
        Arena { start: None, used: 0, memory: PhantomData }
    }

    /// # Safety
    ///
    /// `start` is aligned to a cache line, and is this arena's alone for as many bytes as the same requests measured.
    /// They are initialised, to anything.
    pub(crate) unsafe fn new(start: *mut u8) -> Self {
        Arena { start: Some(start), ..Arena::measuring() }
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    fn take<T>(&mut self, lines: usize) -> Option<*mut T> {
        let offset = self.used;
        self.used = offset.saturating_add(lines.saturating_mul(CACHE_LINE));
        self.start.map(|start| start.wrapping_add(offset).cast())
    }

    /// Zeros, padded to whole cache lines.
    pub(crate) fn vector<T: Scalar>(&mut self, len: usize) -> &'a mut [T] {
        let Some(start) = self.take::<T>(len.div_ceil(T::LINE)) else { return &mut [] };
        // SAFETY: these lines are handed out once, and zero bits are a number.
        unsafe {
            start.write_bytes(0, padded::<T>(len));
            std::slice::from_raw_parts_mut(start, padded::<T>(len))
        }
    }

    /// A matrix with dense columns, which are padded to whole cache lines. Its values are arbitrary.
    #[inline(never)]
    pub(crate) fn matrix<T: Scalar>(&mut self, rows: usize, columns: usize) -> MatMut<'a, T> {
        // Long columns lie an odd number of lines apart, so that a row spreads over all the sets of a cache.
        let lines = rows.div_ceil(T::LINE);
        let lines = lines | usize::from(lines >= 8);
        let Some(start) = self.take::<T>(lines.saturating_mul(columns)) else { return MatMut::of_column(&mut []) };
        // SAFETY: these lines are handed out once, and hold all the columns.
        unsafe { MatMut::new(start, [padded::<T>(rows), columns], [1, (lines * T::LINE) as isize]) }
    }

    /// An empty list with room for `capacity` items.
    pub(crate) fn list<T>(&mut self, capacity: usize) -> List<'a, T> {
        const { assert!(align_of::<T>() <= CACHE_LINE) };
        let lines = capacity.saturating_mul(size_of::<T>()).div_ceil(CACHE_LINE);
        let Some(start) = self.take(lines) else { return List::default() };
        // SAFETY: these lines are handed out once, and hold that many aligned places, which need not be initialised.
        List::new(unsafe { std::slice::from_raw_parts_mut(start, capacity) })
    }

    /// Exactly `len` copies of `value`.
    pub(crate) fn filled<T: Copy>(&mut self, len: usize, value: T) -> &'a mut [T] {
        let mut list = self.list(len);
        if self.start.is_some() {
            list.extend(std::iter::repeat_n(value, len));
        }
        list.into_slice()
    }

    /// What `make` gives, once for each of `threads`.
    pub(crate) fn per_thread<T>(&mut self, threads: usize, make: impl Fn(&mut Self) -> T) -> &'a mut [T] {
        let mut list = self.list(threads);
        for _ in 0..threads {
            let item = make(self);
            if self.start.is_some() {
                list.push(item);
            }
        }
        list.into_slice()
    }

    /// One matrix for each of `threads`.
    pub(crate) fn desks<T: Scalar>(&mut self, threads: usize, rows: usize, columns: usize) -> &'a mut [MatMut<'a, T>] {
        self.per_thread(threads, |arena| arena.matrix(rows, columns))
    }
}
