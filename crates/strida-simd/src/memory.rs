//! Vectors at raw addresses, prefetches, and stores that bypass the cache.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use fearless_simd::prelude::*;

/// The bytes in a cache line, which is also the alignment that suits every vector.
pub const CACHE_LINE: usize = 64;

/// Reads a vector.
///
/// # Safety
///
/// `from` is valid for that read. It need not be aligned.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller vouches for `from`.
    V::load_array(simd, unsafe { from.cast::<V::Array>().read_unaligned() })
}

/// Writes a vector.
///
/// # Safety
///
/// `to` is valid for that write. It need not be aligned.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(to: *mut V::Element, vector: V) {
    // SAFETY: the caller vouches for `to`.
    unsafe { to.cast::<V::Array>().write_unaligned(vector.to_array()) }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of the baseline.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Stores `vector` without first reading its cache line, where the processor can.
///
/// # Safety
///
/// `to` is valid for the write and aligned to the vector's size, and the vector is no wider than `S`'s registers.
/// The thread calls [`fence_streams`] before anything else touches that memory.
#[inline(always)]
pub unsafe fn stream<S: Simd, V: SimdBase<S>>(to: *mut V::Element, vector: V) {
    // SAFETY: the caller vouches for `to`. The vector's token proves the instruction set that has its width.
    unsafe {
        match size_of::<V::Array>() {
            #[cfg(target_arch = "x86_64")]
            64 => _mm512_stream_ps(to.cast(), transmute_copy(&vector.to_array())),
            #[cfg(target_arch = "x86_64")]
            32 => _mm256_stream_ps(to.cast(), transmute_copy(&vector.to_array())),
            #[cfg(target_arch = "x86_64")]
            16 => _mm_stream_ps(to.cast(), transmute_copy(&vector.to_array())),
            _ => to.cast::<V::Array>().write(vector.to_array()),
        }
    }
}

/// Orders this thread's earlier calls of [`stream`] before its later writes.
#[inline(always)]
pub fn fence_streams() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of the baseline.
    unsafe {
        _mm_sfence();
    }
}
