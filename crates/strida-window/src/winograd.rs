//! The transforms of Winograd's convolution in `f32`, for kernels of 2 to 5 elements a side.
//!
//! Along one axis, six inputs and a kernel of `k` each become six values. Their products, summed over the input
//! channels, become `7 - k` results. So a 3 × 3 kernel takes 36 multiplications for 4 × 4 results, instead of 144. It
//! is Toom–Cook multiplication at the points 0, ±5/8, ±3/2 and ∞, which round less than the usual whole numbers and
//! still leave the constants of the input's and the result's transforms exact.
//!
//! Lanes run across channels. Steps are in bytes, and every function reads and writes whole vectors.

use strida_simd::{Simd, SimdBase, SimdFloat, SimdMask, dispatch, load, store};

/// The side of a tile of inputs, and of every transformed tile.
const SIDE: usize = 6;

const P: f32 = 0.625;
const Q: f32 = 1.5;

/// A row of tiles, each element of which is a dense run of channels.
#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    /// The first channel of the first element of the first tile.
    pub start: *mut u8,
    /// From one tile to the next.
    pub next: isize,
    /// From one row of a tile to the next.
    pub down: isize,
    /// From one column of a tile to the next.
    pub across: isize,
}

impl Tiles {
    /// Transformed tiles, whose points lie `step` apart.
    pub fn points(start: *mut u8, next: isize, step: isize) -> Tiles {
        Tiles { start, next, down: SIDE as isize * step, across: step }
    }

    /// The tile at `index`, from `channel` on.
    #[inline(always)]
    fn from(self, index: usize, channel: usize) -> Tiles {
        Tiles { start: self.start.wrapping_offset(index as isize * self.next).wrapping_add(4 * channel), ..self }
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_offset(row as isize * self.down + column as isize * self.across).cast()
    }
}

/// Transforms `count` tiles.
///
/// # Safety
///
/// Both sides are valid for `channels` rounded up to whole vectors, and nothing else uses `to`.
pub type ToPoints = unsafe fn(count: usize, channels: usize, from: Tiles, to: Tiles);

/// Turns `count` tiles of summed products into results, adds the `bias`, and says whether all of them are finite.
///
/// # Safety
///
/// As for [`ToPoints`], and `bias` is valid for as many channels.
pub type FromPoints = unsafe fn(count: usize, channels: usize, from: Tiles, bias: *const f32, to: Tiles) -> bool;

/// The transforms for one shape of kernel.
#[derive(Clone, Copy, Debug)]
pub struct Transforms {
    /// The rows and columns in a tile of results.
    pub tile: [usize; 2],
    /// The values in a transformed tile.
    pub points: usize,
    /// Of tiles of inputs.
    pub inputs: ToPoints,
    /// Of kernels.
    pub kernels: ToPoints,
    /// Of summed products.
    pub outputs: FromPoints,
}

impl Transforms {
    /// The transforms for a kernel of `rows` by `columns`, if it is a small square or a short row.
    pub fn of(rows: usize, columns: usize) -> Option<Transforms> {
        fn sized<const SQUARE: bool, const KERNEL: usize, const TILE: usize>() -> Transforms {
            Transforms {
                tile: [if SQUARE { TILE } else { 1 }, TILE],
                points: if SQUARE { SIDE * SIDE } else { SIDE },
                inputs: to_points::<Input, SQUARE, SIDE>,
                kernels: to_points::<Kernel, SQUARE, KERNEL>,
                outputs: from_points::<SQUARE, TILE>,
            }
        }
        Some(match (rows, columns) {
            (2, 2) => sized::<true, 2, 5>(),
            (3, 3) => sized::<true, 3, 4>(),
            (4, 4) => sized::<true, 4, 3>(),
            (5, 5) => sized::<true, 5, 2>(),
            (1, 2) => sized::<false, 2, 5>(),
            (1, 3) => sized::<false, 3, 4>(),
            (1, 4) => sized::<false, 4, 3>(),
            (1, 5) => sized::<false, 5, 2>(),
            _ => return None,
        })
    }
}

/// A linear map from `FROM` values to `TO`, along one axis of a tile.
trait Transform<const FROM: usize, const TO: usize> {
    fn apply<S: Simd>(values: [S::f32s; FROM]) -> [S::f32s; TO];
}

struct Input;
struct Kernel;
struct Output;

impl Transform<SIDE, SIDE> for Input {
    #[inline(always)]
    fn apply<S: Simd>([d0, d1, d2, d3, d4, d5]: [S::f32s; SIDE]) -> [S::f32s; SIDE] {
        let (p2, q2) = (P * P, Q * Q);
        let (even_p, odd_p) = (d2.mul_add(-q2, d4), d1.mul_add(-q2, d3));
        let (even_q, odd_q) = (d2.mul_add(-p2, d4), d1.mul_add(-p2, d3));
        [
            d0.mul_add(-q2, d2).mul_add(-p2, even_p),
            odd_p.mul_add(P, even_p),
            odd_p.mul_add(-P, even_p),
            odd_q.mul_add(Q, even_q),
            odd_q.mul_add(-Q, even_q),
            odd_p.mul_add(-p2, d3.mul_add(-q2, d5)),
        ]
    }
}

impl<const KERNEL: usize> Transform<KERNEL, SIDE> for Kernel {
    /// The kernel's polynomial at each point, over the product of that point's distances from the others.
    #[inline(always)]
    fn apply<S: Simd>(g: [S::f32s; KERNEL]) -> [S::f32s; SIDE] {
        let mut values = [g[KERNEL - 1]; SIDE];
        values[0] = g[0] * (1.0 / (P * P * Q * Q));
        for (at, point, other) in [(1, P, Q), (3, Q, P)] {
            // The even powers and the odd ones, by Horner's rule in the point's square.
            let mut parts = [g[(KERNEL - 1) & !1], g[(KERNEL - 2) | 1]];
            for power in (0..KERNEL - 2).rev() {
                parts[power % 2] = parts[power % 2].mul_add(point * point, g[power]);
            }
            let scale = 1.0 / (2.0 * point * point * (point * point - other * other));
            let (even, odd) = (parts[0] * scale, parts[1]);
            (values[at], values[at + 1]) = (odd.mul_add(point * scale, even), odd.mul_add(-point * scale, even));
        }
        values
    }
}

impl<const TILE: usize> Transform<SIDE, TILE> for Output {
    /// Result `i` weighs each value by its point to the power `i`.
    #[inline(always)]
    fn apply<S: Simd>([m0, m1, m2, m3, m4, m5]: [S::f32s; SIDE]) -> [S::f32s; TILE] {
        let (at_p, at_q) = ([m1 + m2, m1 - m2], [m3 + m4, m3 - m4]);
        let (mut results, mut p, mut q) = ([m0 + at_p[0] + at_q[0]; TILE], 1.0, 1.0);
        for i in 1..TILE {
            (p, q) = (p * P, q * Q);
            let rest = if i == TILE - 1 { at_q[i % 2].mul_add(q, m5) } else { at_q[i % 2] * q };
            results[i] = at_p[i % 2].mul_add(p, rest);
        }
        results
    }
}

/// Transforms one vector of channels of a tile, which is `SQUARE` or else one row, and hands each result to `put` with
/// its row and column.
#[inline(always)]
unsafe fn transform<S: Simd, T: Transform<FROM, TO>, const SQUARE: bool, const FROM: usize, const TO: usize>(
    simd: S,
    tile: Tiles,
    mut put: impl FnMut(usize, usize, S::f32s),
) {
    let zero = S::f32s::splat(simd, 0.0);
    let mut half = [[zero; FROM]; TO];
    for column in 0..FROM {
        let mut values = [zero; FROM];
        for row in 0..if SQUARE { FROM } else { 1 } {
            // SAFETY: the caller vouches for the tile.
            values[row] = unsafe { load(simd, tile.at(row, column)) };
        }
        let values = if SQUARE { T::apply::<S>(values) } else { [values[0]; TO] };
        for row in 0..TO {
            half[row][column] = values[row];
        }
    }
    for row in 0..if SQUARE { TO } else { 1 } {
        let values = T::apply::<S>(half[row]);
        for column in 0..TO {
            put(row, column, values[column]);
        }
    }
}

unsafe fn to_points<T: Transform<FROM, SIDE>, const SQUARE: bool, const FROM: usize>(
    count: usize,
    channels: usize,
    from: Tiles,
    to: Tiles,
) {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Transform<FROM, SIDE>, const SQUARE: bool, const FROM: usize>(
        simd: S,
        count: usize,
        channels: usize,
        from: Tiles,
        to: Tiles,
    ) {
        for index in 0..count {
            for channel in (0..channels).step_by(S::f32s::LEN) {
                let to = to.from(index, channel);
                // SAFETY: the caller vouches for both tiles.
                unsafe {
                    transform::<S, T, SQUARE, FROM, SIDE>(
                        simd,
                        from.from(index, channel),
                        #[inline(always)]
                        |row, column, value| store(to.at(row, column), value),
                    );
                }
            }
        }
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { run::<_, T, SQUARE, FROM>(simd, count, channels, from, to) })
}

unsafe fn from_points<const SQUARE: bool, const TILE: usize>(
    count: usize,
    channels: usize,
    from: Tiles,
    bias: *const f32,
    to: Tiles,
) -> bool {
    #[inline(always)]
    unsafe fn run<S: Simd, const SQUARE: bool, const TILE: usize>(
        simd: S,
        count: usize,
        channels: usize,
        from: Tiles,
        bias: *const f32,
        to: Tiles,
    ) -> bool {
        // Zero times a finite number is zero, and times any other is NaN.
        let mut checks = [S::f32s::splat(simd, 0.0); 2];
        for index in 0..count {
            for channel in (0..channels).step_by(S::f32s::LEN) {
                let to = to.from(index, channel);
                // SAFETY: the caller vouches for both tiles and the bias.
                unsafe {
                    let bias: S::f32s = load(simd, bias.add(channel));
                    transform::<S, Output, SQUARE, SIDE, TILE>(
                        simd,
                        from.from(index, channel),
                        #[inline(always)]
                        |row, column, value| {
                            checks[column % 2] = value.mul_add(0.0, checks[column % 2]);
                            store(to.at(row, column), value + bias);
                        },
                    );
                }
            }
        }
        !(checks[0] + checks[1]).is_nan().any_true()
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { run::<_, SQUARE, TILE>(simd, count, channels, from, bias, to) })
}

/// Raises each of `peaks` to the largest magnitude among the first `channels` of the next `pitch` values.
///
/// A peak is the bits of a magnitude. They order as it does, and as integers their maximum is vectorised.
pub fn raise_peaks(peaks: &mut [u32], values: &[f32], pitch: usize, channels: usize) {
    dispatch!(_simd => for (peak, values) in peaks.iter_mut().zip(values.chunks(pitch)) {
        for value in &values[..channels] {
            *peak = value.abs().to_bits().max(*peak);
        }
    });
}
