//! Moves runs of elements between two tables of offsets, in order, replacing or combining with what is there.

use std::sync::atomic::{Ordering, compiler_fence};

use strida_element::DType;
use strida_element::op::BinaryOp;
use strida_simd::{CACHE_LINE, dispatch, prefetch};

use crate::family::families;

/// How many runs ahead to prefetch. The processor cannot guess them, and each is too short to hide its own latency.
const RUNS_AHEAD: usize = 8;
/// How much of a run is prefetched. By then the processor has seen where it is going.
const PREFETCH_BYTES: usize = 8 * CACHE_LINE;
/// Bytes in a run from which the C library's `memcpy` repays its call.
const MEMCPY_MIN_BYTES: usize = 2048;

/// Where each run starts.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// What the offsets count from.
    pub origin: *mut u8,
    /// In bytes.
    pub offsets: &'a [isize],
    /// Whether the offsets are known to be the multiples of a run's size, so that they need not be read.
    pub is_dense: bool,
}

/// Some dense runs of one length.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    /// The destinations, which may coincide or overlap.
    pub to: Side<'a>,
    /// As many sources.
    pub from: Side<'a>,
    /// The bytes in each destination.
    pub bytes: usize,
    /// Whether each source is one element, which stands for a whole run.
    pub repeats: bool,
}

/// Moves each run.
///
/// # Safety
///
/// Every run is valid and aligned, no source overlaps a destination, and nothing else uses the destinations.
pub type Mover = unsafe fn(&Runs<'_>);

/// The kernel that replaces elements of `dtype`, or that combines them by a sum, a product, a maximum or a minimum.
pub fn mover(op: Option<BinaryOp>, dtype: DType) -> Option<Mover> {
    macro_rules! row {
        ($($($family:ident)|+ => [$combine:expr]),+ $(,)?) => {
            // SAFETY: the contracts are the same.
            families!(dtype, T; $($($family)|+ => (|runs| unsafe { combine::<T>(runs, $combine) }) as Mover),+)
        };
    }
    match (op, dtype) {
        (None, _) => families!(dtype, T; bits | complex => replace::<T> as Mover),
        (Some(BinaryOp::Add | BinaryOp::Maximum), DType::Bool) => row!(bool => [|x, y| u8::from(x | y != 0)]),
        (Some(BinaryOp::Multiply | BinaryOp::Minimum), DType::Bool) => row!(bool => [|x, y| u8::from(x.min(y) != 0)]),
        (Some(BinaryOp::Add), _) => row!(wrapping => [T::wrapping_add], float | complex => [|x, y| x + y]),
        (Some(BinaryOp::Multiply), _) => row!(wrapping => [T::wrapping_mul], float | complex => [|x, y| x * y]),
        (Some(BinaryOp::Maximum), _) => {
            row!(signed | unsigned => [T::max], float => [|x, y| if (x > y) | x.is_nan() { x } else { y }])
        }
        (Some(BinaryOp::Minimum), _) => {
            row!(signed | unsigned => [T::min], float => [|x, y| if (x < y) | x.is_nan() { x } else { y }])
        }
        _ => None,
    }
}

impl Runs<'_> {
    /// Calls `visit` with each destination and its source.
    #[inline(always)]
    fn each<T>(self, visit: impl Fn(*mut T, *const T)) {
        let Runs { to, from, .. } = self;
        let pair = |there: isize, here: isize| {
            visit(to.origin.wrapping_offset(there).cast(), from.origin.wrapping_offset(here).cast())
        };
        let dense = (0..to.offsets.len()).map(|run| (run * self.bytes) as isize);
        match (to.is_dense, from.is_dense) {
            (true, _) => dense.zip(from.offsets).for_each(|(there, &here)| pair(there, here)),
            (_, true) => dense.zip(to.offsets).for_each(|(here, &there)| pair(there, here)),
            _ => to.offsets.iter().zip(from.offsets).for_each(|(&there, &here)| pair(there, here)),
        }
    }

    /// Like [`each`](Self::each), for runs so long that the processor would not reach the next ones by itself.
    #[inline(always)]
    fn each_long<T>(self, visit: impl Fn(*mut T, *const T)) {
        let (Runs { to, from, bytes, .. }, count) = (self, self.to.offsets.len());
        let at = |side: Side<'_>, run: usize| side.origin.wrapping_offset(side.offsets[run]);
        for run in 0..count + RUNS_AHEAD {
            if run < count {
                let (to, from) = (at(to, run), at(from, run));
                for line in 0..bytes.min(PREFETCH_BYTES).div_ceil(CACHE_LINE) {
                    prefetch(to.wrapping_add(line * CACHE_LINE));
                    prefetch(from.wrapping_add(line * CACHE_LINE));
                }
            }
            if let Some(run) = run.checked_sub(RUNS_AHEAD) {
                visit(at(to, run).cast(), at(from, run).cast());
            }
        }
    }
}

unsafe fn replace<T: Copy>(runs: &Runs<'_>) {
    // SAFETY: the contracts are the same.
    unsafe { if runs.repeats { combine::<T>(runs, |_, y| y) } else { copy(runs) } }
}

#[inline(never)]
unsafe fn copy(runs: &Runs<'_>) {
    /// Copies a run of `N` to `2 * N` bytes, in moves that may overlap.
    #[inline(always)]
    unsafe fn short<const N: usize>(runs: Runs<'_>) {
        let last = runs.bytes - N;
        // SAFETY: both moves lie within the run.
        unsafe {
            if last == 0 {
                return Runs { bytes: N, ..runs }.each(|to: *mut u8, from| to.copy_from_nonoverlapping(from, N));
            }
            runs.each(|to: *mut u8, from| {
                to.copy_from_nonoverlapping(from, N);
                to.add(last).copy_from_nonoverlapping(from.add(last), N);
            });
        }
    }
    let (runs, bytes) = (*runs, runs.bytes);
    // SAFETY: every move lies within its run.
    unsafe {
        match bytes {
            0..2 => short::<1>(runs),
            2..4 => short::<2>(runs),
            4..8 => short::<4>(runs),
            8..16 => short::<8>(runs),
            16..=32 => short::<16>(runs),
            33..=CACHE_LINE => short::<32>(runs),
            MEMCPY_MIN_BYTES.. => runs.each_long(|to: *mut u8, from| to.copy_from_nonoverlapping(from, bytes)),
            _ => dispatch!(_simd => runs.each_long(#[inline(always)] |to: *mut u8, from| {
                let last = bytes - CACHE_LINE;
                for at in (0..last).step_by(CACHE_LINE) {
                    to.add(at).copy_from_nonoverlapping(from.add(at), CACHE_LINE);
                    // Keeps the compiler from turning the loop back into a call of `memcpy`.
                    compiler_fence(Ordering::Release);
                }
                to.add(last).copy_from_nonoverlapping(from.add(last), CACHE_LINE);
            })),
        }
    }
}

#[inline(always)]
unsafe fn combine<T: Copy>(runs: &Runs<'_>, op: impl Fn(T, T) -> T) {
    #[inline(always)]
    fn one_run<T: Copy>(to: &mut [T], from: &[T], op: impl Fn(T, T) -> T) {
        match from {
            &[only] => to.iter_mut().for_each(|x| *x = op(*x, only)),
            _ => to.iter_mut().zip(from).for_each(|(x, &y)| *x = op(*x, y)),
        }
    }
    let (runs, len) = (*runs, runs.bytes / size_of::<T>());
    let given = if runs.repeats { 1 } else { len };
    // SAFETY: the caller vouches for every run, and a source never overlaps a destination.
    unsafe {
        if len == 1 {
            return Runs { bytes: size_of::<T>(), ..runs }.each(|to: *mut T, from| *to = op(*to, *from));
        }
        dispatch!(_simd => runs.each_long(#[inline(always)] |to, from| {
            one_run(std::slice::from_raw_parts_mut(to, len), std::slice::from_raw_parts(from, given), &op);
        }));
    }
}
