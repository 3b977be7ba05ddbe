//! The scan along a row: a prefix within each register, after the last lane of the register before.

use strida_simd::{Bytes, ExtractToken, Simd, SimdBase, dispatch, load, store};

use super::{Regroup, Target};
use crate::Block;
use crate::blocks::unrolled;
use crate::reduce::Vector;
use crate::vector::{Lane, MAX_WIDTH};

/// Vectors that a float sum adds up before it starts again from zero. Error grows with this and with the count of runs.
const RUN_VECTORS: usize = 16;
/// Vectors whose prefixes are taken side by side: more hide the latency of the shuffles, fewer need fewer registers.
const GROUP: usize = 4;

pub(super) unsafe fn scan<C: Regroup>(out: Target, block: Block) {
    // SAFETY: each row is one of the caller's.
    unsafe {
        dispatch!(simd => for row in 0..block.rows {
            along::<_, C>(simd, out.row(row), block.row(row), block.cols);
        });
    }
}

#[inline(always)]
unsafe fn along<S: Simd, C: Regroup>(simd: S, out: *mut C::Lane, from: *const C::Lane, len: usize) {
    let (lanes, neutral) = (Vector::<S, C>::LEN, Vector::<S, C>::splat(simd, C::NEUTRAL));
    let (whole, mut at, mut earlier) = (len / lanes * lanes, 0, neutral);
    // SAFETY: the groups, the single vectors and the last elements make up the row.
    unsafe {
        while at < whole {
            let (end, mut run) = (if C::ROUNDS { whole.min(at + RUN_VECTORS * lanes) } else { whole }, neutral);
            while at + GROUP * lanes <= end {
                run = vectors::<S, C, GROUP>(out.add(at), from.add(at), earlier, run);
                at += GROUP * lanes;
            }
            while at < end {
                run = vectors::<S, C, 1>(out.add(at), from.add(at), earlier, run);
                at += lanes;
            }
            earlier = C::vector(earlier, run);
        }
        let mut last = earlier[0];
        for at in whole..len {
            last = C::scalar(last, from.add(at).read());
            out.add(at).write(last);
        }
        // Adding zero loses the sign of a sum of negative zeros.
        for at in (0..whole).take_while(|&at| C::ROUNDS && is_negative_zero(from.add(at).read())) {
            out.add(at).write(C::NEUTRAL);
        }
    }
}

/// Scans `COUNT` vectors that continue a `run`, which follows the `earlier` runs, and gives the run's new total.
#[inline(always)]
unsafe fn vectors<S: Simd, C: Regroup, const COUNT: usize>(
    out: *mut C::Lane,
    from: *const C::Lane,
    earlier: Vector<S, C>,
    mut run: Vector<S, C>,
) -> Vector<S, C> {
    let (simd, lanes, mut group) = (run.token(), Vector::<S, C>::LEN, [run; COUNT]);
    // SAFETY: the caller vouches for the vectors.
    unrolled!(index < COUNT => group[index] = unsafe { load(simd, from.add(index * lanes)) });
    unrolled!(level < Vector::<S, C>::LEN.ilog2() => {
        for x in &mut group {
            *x = join_halves::<S, C>(*x, level);
        }
    });
    for (index, prefix) in group.into_iter().enumerate() {
        let results = C::vector(run, prefix);
        // SAFETY: as above.
        unsafe { store(out.add(index * lanes), if C::ROUNDS { C::vector(earlier, results) } else { results }) };
        // This is the last lane of `results`, without the wait for a shuffle of them.
        run = C::vector(run, SimdBase::splat(simd, prefix[lanes - 1]));
    }
    run
}

/// A level of Sklansky's prefix: each second stretch of `2^level` lanes is combined with the last lane before it.
#[inline(always)]
fn join_halves<S: Simd, C: Regroup>(x: Vector<S, C>, level: usize) -> Vector<S, C> {
    if const { S::u8s::LEN == MAX_WIDTH } {
        // At this width the compiler does not find the shuffle below, and moves single lanes.
        let sources = &const { sources(size_of::<C::Lane>(), C::IDEMPOTENT) }[level];
        let bytes: S::u8s = x.to_bytes();
        return C::vector(Bytes::from_bytes(bytes.swizzle_dyn_precise(S::u8s::from_slice(x.token(), sources))), x);
    }
    let half = 1 << level;
    // The other lanes are combined with themselves or with zero, which a shuffle gives for nothing.
    let mut lower = if C::IDEMPOTENT { x } else { SimdBase::splat(x.token(), Default::default()) };
    unrolled!(lane < Vector::<S, C>::LEN => if lane & half != 0 {
        lower[lane] = x[(lane & !(half - 1)) - 1];
    });
    C::vector(lower, x)
}

/// For each level, the bytes of the widest vector that [`join_halves`] combines it with. One out of range gives zero.
const fn sources(size: usize, is_idempotent: bool) -> [[u8; MAX_WIDTH]; MAX_WIDTH.ilog2() as usize] {
    let (mut levels, mut at) = ([[u8::MAX; MAX_WIDTH]; MAX_WIDTH.ilog2() as usize], 0);
    while at < levels.len() * MAX_WIDTH {
        let (level, byte) = (at / MAX_WIDTH, at % MAX_WIDTH);
        let half = size << level;
        if byte & half != 0 {
            levels[level][byte] = (byte / half * half - size + byte % size) as u8;
        } else if is_idempotent {
            levels[level][byte] = byte as u8;
        }
        at += 1;
    }
    levels
}

#[inline(always)]
fn is_negative_zero<T: Lane>(x: T) -> bool {
    x == T::default() && T::from(true) / x < x
}
