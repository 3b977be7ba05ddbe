//! The loop that turns a function of vectors into a [`Kernel`].
//!
//! Each kernel holds one copy of its function, and no masked or scalar tail: the last vector steps back to end with the
//! operands, and computes some results a second time. Only a run shorter than one register is padded.

use std::mem::MaybeUninit;

use crate::lanes::Lanes;
use crate::{Kernel, Operand};

/// Several elements of an operand or a result, in registers.
pub(crate) trait Group: Copy {
    type Token: Copy;

    /// Bytes in an element.
    const SIZE: usize;
    /// The fewest elements that can be loaded.
    const LEAST: usize;
    /// Elements in the group.
    const LEN: usize;

    /// Reads `min(LEN, last + LEAST)` elements, and fills the group with repeats of them.
    ///
    /// # Safety
    ///
    /// `from` is valid for that many elements.
    unsafe fn read(token: Self::Token, from: *const u8, last: usize) -> Self;

    /// Writes where [`Group::read`] reads, under the same condition.
    unsafe fn write(self, to: *mut u8, last: usize);
}

impl<V: Lanes> Group for V {
    type Token = V::Token;

    const SIZE: usize = V::SIZE;
    const LEAST: usize = V::REGISTER;
    const LEN: usize = V::LEN;

    #[inline(always)]
    unsafe fn read(token: V::Token, from: *const u8, last: usize) -> Self {
        // SAFETY: the caller's promise is the same.
        unsafe { V::load(token, from, 0, last) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut u8, last: usize) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.store(to, 0, last) }
    }
}

/// The arguments of a call of `kernel`.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) kernel: Kernel,
    pub(crate) out: *mut u8,
    pub(crate) operands: *const Operand,
    pub(crate) len: usize,
}

/// Where an operand's groups come from.
struct Source {
    first: *const u8,
    /// Bytes from one element to the next: zero if the operand repeats.
    step: usize,
}

impl Source {
    /// A repeating operand is spread over `spread`, which then stands in for it.
    ///
    /// # Safety
    ///
    /// `operand` holds elements of `G`.
    #[inline(always)]
    unsafe fn new<G: Group>(operand: Operand, spread: &mut MaybeUninit<G>) -> Self {
        if !operand.repeats {
            return Self { first: operand.ptr, step: G::SIZE };
        }
        let first = spread.as_mut_ptr().cast::<u8>();
        // SAFETY: a group is as large as its elements together.
        unsafe {
            match G::SIZE {
                4 => fill::<u32>(first, operand.ptr, G::LEN),
                8 => fill::<u64>(first, operand.ptr, G::LEN),
                _ => fill::<[u64; 2]>(first, operand.ptr, G::LEN),
            }
        }
        Self { first, step: 0 }
    }

    /// # Safety
    ///
    /// As for [`Group::read`], from element `index` on.
    #[inline(always)]
    unsafe fn read<G: Group>(&self, token: G::Token, index: usize, last: usize) -> G {
        // SAFETY: the caller's promise is the same.
        unsafe { G::read(token, self.first.add(index * self.step), last) }
    }
}

/// Writes `len` copies of the `T` at `from`.
///
/// # Safety
///
/// Both pointers are valid for that, and `to` is aligned.
#[inline(always)]
unsafe fn fill<T: Copy>(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        let value = MaybeUninit::new(from.cast::<T>().read_unaligned());
        std::slice::from_raw_parts_mut(to.cast::<MaybeUninit<T>>(), len).fill(value);
    }
}

/// Runs `call` by applying `function` to each group of its `ARITY` operands. A unary function gets its operand twice.
///
/// # Safety
///
/// `call` meets the contract of [`Kernel`], for operands of `G`'s elements and results of `R`'s.
#[inline(always)]
pub(crate) unsafe fn map<G: Group, R: Group, const ARITY: usize>(
    token: G::Token,
    call: Call,
    function: impl Fn(G, G) -> R,
) {
    let Call { kernel, out, operands, len } = call;
    // SAFETY: a group starts at `final_group` at the latest, and from there `last` keeps it within `len` elements.
    unsafe {
        if len < G::LEAST {
            return padded(out, operands, len, kernel, &const { Padding::of::<G, R>(ARITY) });
        }
        let (last, final_group) = (len - G::LEAST, len.saturating_sub(G::LEN));
        let mut spread = [MaybeUninit::<G>::uninit(); ARITY];
        let left = Source::new(*operands, &mut spread[0]);
        let right = if ARITY == 2 { Some(Source::new(*operands.add(1), &mut spread[ARITY - 1])) } else { None };

        let mut index = 0;
        let mut x: G = left.read(token, 0, last);
        let mut y = if let Some(right) = &right { right.read(token, 0, last) } else { x };
        loop {
            let result = function(x, y);
            // The final group may overlap the one before it, so it is read before that one is written.
            let next = final_group.min(index + G::LEN);
            x = left.read(token, next, last);
            y = if let Some(right) = &right { right.read(token, next, last) } else { x };
            result.write(out.add(index * R::SIZE), last);
            if index == final_group {
                return;
            }
            index = next;
        }
    }
}

/// What [`padded`] needs to know of a kernel.
struct Padding {
    arity: usize,
    least: usize,
    operand_size: usize,
    result_size: usize,
}

impl Padding {
    const fn of<G: Group, R: Group>(arity: usize) -> Self {
        assert!(G::LEAST * G::SIZE <= size_of::<Buffer>() && R::SIZE <= G::SIZE);
        Self { arity, least: G::LEAST, operand_size: G::SIZE, result_size: R::SIZE }
    }
}

/// Two of the widest registers.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Buffer(#[expect(dead_code, reason = "it is read through pointers")] [[u32; 4]; 8]);

/// Runs `kernel` on fewer elements than it can load, by way of buffers that are filled up with the first element.
///
/// # Safety
///
/// As for [`Kernel`], and `padding` describes `kernel`.
#[inline(never)]
unsafe fn padded(out: *mut u8, operands: *const Operand, len: usize, kernel: Kernel, padding: &Padding) {
    if len == 0 {
        return;
    }
    let mut buffers = [MaybeUninit::<Buffer>::uninit(); 3];
    let buffers = buffers.as_mut_ptr();
    let mut copies = [Operand { ptr: std::ptr::null(), repeats: false }; 2];
    // SAFETY: a buffer holds `least` elements, which is more than `len`.
    unsafe {
        for (i, copy) in copies.iter_mut().enumerate().take(padding.arity) {
            *copy = *operands.add(i);
            copy.repeats |= len == 1;
            if !copy.repeats {
                let buffer = buffers.add(i).cast::<u8>();
                match padding.operand_size {
                    4 => fill::<u32>(buffer, copy.ptr, size_of::<Buffer>() / 4),
                    8 => fill::<u64>(buffer, copy.ptr, size_of::<Buffer>() / 8),
                    _ => fill::<[u64; 2]>(buffer, copy.ptr, size_of::<Buffer>() / 16),
                }
                copy_short(buffer, copy.ptr, len * padding.operand_size);
                copy.ptr = buffer;
            }
        }
        let results = buffers.add(2).cast::<u8>();
        kernel(results, copies.as_ptr(), padding.least);
        copy_short(out, results, len * padding.result_size);
    }
}

/// Copies from 4 to 128 bytes, as two pieces of fixed size that may overlap.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_short(to: *mut u8, from: *const u8, bytes: usize) {
    let ends = |piece: usize| {
        // SAFETY: `piece` is at most `bytes`.
        unsafe {
            to.copy_from_nonoverlapping(from, piece);
            to.add(bytes - piece).copy_from_nonoverlapping(from.add(bytes - piece), piece);
        }
    };
    match bytes {
        ..8 => ends(4),
        8..16 => ends(8),
        16..32 => ends(16),
        32..64 => ends(32),
        _ => ends(64),
    }
}
