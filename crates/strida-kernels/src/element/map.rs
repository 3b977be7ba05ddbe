//! The loop that turns a function of scalars into a vectorised [`Kernel`](crate::Kernel).
//!
//! The loop moves a chunk at a time: it reads all of a chunk's operands before it writes any result, so the compiler
//! can vectorise it although the output may be an operand. Repeating operands and the ragged end go through that same
//! body, which is therefore compiled once per instruction set. An absent operand has type `()`.
//!
//! A function that takes a kernel's arguments has a kernel's safety contract.

use std::mem::MaybeUninit;

use strida_simd::{Simd, SimdBase, dispatch};

use crate::Operand;
use crate::vector::MAX_WIDTH;

/// Bytes in a chunk without run-time dispatch. NEON needs two registers a step to keep its store ports busy.
const BASELINE_WIDTH: usize = if cfg!(target_arch = "aarch64") { 32 } else { 16 };

/// Room for a chunk of any width.
type Chunk<T> = MaybeUninit<[T; 2 * MAX_WIDTH]>;

/// Makes a [`Kernel`](crate::Kernel) from a closure of one to three typed scalars.
macro_rules! kernel {
    (|$x:tt: $X:ty| $body:expr) => {
        kernel!(|$x: $X, (): (), (): ()| $body)
    };
    (|$x:tt: $X:ty, $y:tt: $Y:ty| $body:expr) => {
        kernel!(|$x: $X, $y: $Y, (): ()| $body)
    };
    (|$x:tt: $X:ty, $y:tt: $Y:ty, $z:tt: $Z:ty| $body:expr) => {{
        unsafe fn kernel(out: *mut u8, operands: *const $crate::Operand, len: usize) {
            let f = $crate::element::map::inlined(
                #[inline(always)]
                |$x: $X, $y: $Y, $z: $Z| $body,
            );
            // SAFETY: the contracts are the same.
            unsafe { $crate::element::map::map(out, operands, len, f) }
        }
        kernel as $crate::Kernel
    }};
}
pub(super) use kernel;

/// Returns its argument: stable Rust allows `#[inline(always)]` on a closure only in a call.
#[inline(always)]
pub(super) fn inlined<F>(closure: F) -> F {
    closure
}

/// Applies `f` at every position. It must give the same bits on every instruction set.
#[inline(always)]
pub(super) unsafe fn map<X: Copy, Y: Copy, Z: Copy, R: Copy>(
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    f: impl Fn(X, Y, Z) -> R + Copy,
) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => map_wide(simd, out, operands, len, f)) }
}

#[inline(always)]
unsafe fn map_wide<S: Simd, X: Copy, Y: Copy, Z: Copy, R: Copy>(
    _: S,
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    f: impl Fn(X, Y, Z) -> R + Copy,
) {
    // With one register a step, the loop itself would be the limit.
    let lanes = const { lanes::<X, Y, R>(2 * S::u8s::LEN) };
    // SAFETY: the contracts are the same, and `len` is checked.
    unsafe {
        if const { S::u8s::LEN > 16 } {
            if len >= lanes { map_chunks(lanes, out, operands, len, f) } else { map_baseline(out, operands, len, f) }
        } else {
            map_baseline(out, operands, len, f);
        }
    }
}

/// Serves the instruction sets with 16-byte vectors, and runs too short for the wider ones.
#[inline(never)]
unsafe fn map_baseline<X: Copy, Y: Copy, Z: Copy, R: Copy>(
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    f: impl Fn(X, Y, Z) -> R + Copy,
) {
    let lanes = const { lanes::<X, Y, R>(BASELINE_WIDTH) };
    // SAFETY: the contracts are the same, and `len` is checked.
    unsafe { if len >= lanes { map_chunks(lanes, out, operands, len, f) } else { map_scalar(out, operands, len, f) } }
}

/// Applies `f` to one element at a time, for work that vectors cannot do.
#[inline(always)]
pub(super) unsafe fn map_scalar<X: Copy, Y: Copy, Z: Copy, R: Copy>(
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    f: impl Fn(X, Y, Z) -> R,
) {
    // SAFETY: each operand is read at `at`, or at 0 if it repeats.
    unsafe {
        let (x, y, z) = (operand::<X>(operands, 0), operand::<Y>(operands, 1), operand::<Z>(operands, 2));
        let masks = [x.repeats, y.repeats, z.repeats].map(|repeats| usize::from(repeats).wrapping_sub(1));
        let (x, y, z) = (x.ptr.cast::<X>(), y.ptr.cast::<Y>(), z.ptr.cast::<Z>());
        for at in 0..len {
            out.cast::<R>().add(at).write(f(*x.add(at & masks[0]), *y.add(at & masks[1]), *z.add(at & masks[2])));
        }
    }
}

/// Elements in a chunk: the widest type fills `width` bytes, or more until the narrowest fills a small register.
const fn lanes<X, Y, R>(width: usize) -> usize {
    let (x, y, r) = (size_of::<X>(), size_of::<Y>(), size_of::<R>());
    let narrowest = if x < r { x } else { r };
    let widest = if x > y { x } else { y };
    let widest = if widest > r { widest } else { r };
    if width / widest > 16 / narrowest { width / widest } else { 16 / narrowest }
}

#[inline(always)]
unsafe fn map_chunks<X: Copy, Y: Copy, Z: Copy, R: Copy>(
    lanes: usize,
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    f: impl Fn(X, Y, Z) -> R,
) {
    // SAFETY: the contracts are the same, and each pointer that the closure gets is valid for `lanes` elements.
    unsafe {
        each_chunk(
            lanes,
            out,
            operands,
            len,
            #[inline(always)]
            |to: *mut R, x: *const X, y: *const Y, z: *const Z| {
                // Copies prove to the compiler that nothing aliases. They end up as registers.
                let mut copies = (Chunk::uninit(), Chunk::uninit(), Chunk::uninit(), Chunk::<R>::uninit());
                let (x, y, z) =
                    (hold(&mut copies.0, x, lanes), hold(&mut copies.1, y, lanes), hold(&mut copies.2, z, lanes));
                let results = copies.3.as_mut_ptr().cast::<R>();
                let mut lane = 0;
                while lane < lanes {
                    results.add(lane).write(f(*x.add(lane), *y.add(lane), *z.add(lane)));
                    lane += 1;
                }
                to.copy_from_nonoverlapping(results, lanes);
            },
        );
    }
}

/// Copies `lanes` elements into `chunk`.
#[inline(always)]
unsafe fn hold<T>(chunk: &mut Chunk<T>, from: *const T, lanes: usize) -> *const T {
    let to = chunk.as_mut_ptr().cast::<T>();
    // SAFETY: the caller vouches for `from`, and `lanes` is at most a chunk's capacity.
    unsafe { to.copy_from_nonoverlapping(from, lanes) };
    to
}

/// Calls `chunk` on runs of `lanes` elements that cover all `len`, which is at least `lanes`.
#[inline(always)]
pub(super) unsafe fn each_chunk<X: Copy, Y: Copy, Z: Copy, R>(
    lanes: usize,
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    chunk: impl Fn(*mut R, *const X, *const Y, *const Z),
) {
    let mut spares = (Chunk::uninit(), Chunk::uninit(), Chunk::uninit());
    // SAFETY: whole chunks stay within `len`, and the ragged last one reads the spares.
    unsafe {
        let mut x = Cursor::<X>::new(operand::<X>(operands, 0), &mut spares.0, lanes, len);
        let mut y = Cursor::<Y>::new(operand::<Y>(operands, 1), &mut spares.1, lanes, len);
        let mut z = Cursor::<Z>::new(operand::<Z>(operands, 2), &mut spares.2, lanes, len);
        let mut to = out.cast::<R>();
        let last = to.add(len - lanes);
        loop {
            while to <= last {
                chunk(to, x.at, y.at, z.at);
                (x.at, y.at, z.at) = (x.at.add(x.step), y.at.add(y.step), z.at.add(z.step));
                to = to.add(lanes);
            }
            if to == last.add(lanes) {
                return;
            }
            (to, x.at, y.at, z.at) = (last, x.spare, y.spare, z.spare);
        }
    }
}

/// The operand at `index`, or a stand-in if `T` says that there is none.
#[inline(always)]
unsafe fn operand<T>(operands: *const Operand, index: usize) -> Operand {
    if const { size_of::<T>() == 0 } {
        return Operand { ptr: std::ptr::dangling(), repeats: true };
    }
    // SAFETY: the operation has this operand.
    unsafe { *operands.add(index) }
}

/// Where an operand's next chunk is.
struct Cursor<T> {
    at: *const T,
    step: usize,
    /// A copy of the last chunk, taken before an overlapping store can change it. For a repeat, it is every chunk.
    spare: *const T,
}

impl<T: Copy> Cursor<T> {
    #[inline(always)]
    unsafe fn new(operand: Operand, spare: &mut Chunk<T>, lanes: usize, len: usize) -> Self {
        let (from, spare) = (operand.ptr.cast::<T>(), spare.as_mut_ptr().cast::<T>());
        if const { size_of::<T>() == 0 } {
            return Cursor { at: spare, step: 0, spare };
        }
        // SAFETY: `lanes` is at most a chunk's capacity and at most `len`.
        unsafe {
            if operand.repeats {
                let value = *from;
                for lane in 0..lanes {
                    spare.add(lane).write(value);
                }
                Cursor { at: spare, step: 0, spare }
            } else {
                spare.copy_from_nonoverlapping(from.add(len - lanes), lanes);
                Cursor { at: from, step: lanes, spare }
            }
        }
    }
}
