//! The transforms of Winograd's F(4 × 4, 3 × 3) in `f32`, which needs a quarter of a convolution's multiplications.
//!
//! A tile of 6 × 6 inputs and a 3 × 3 kernel each become 36 values. Their products, summed over the input channels,
//! become 4 × 4 results. It is Toom–Cook multiplication at the points 0, ±5/8, ±3/2 and ∞, which round less than the
//! usual whole numbers and still leave the constants of the input's and the result's transforms exact.
//!
//! Lanes run across channels. Steps are in bytes, and every function reads and writes whole vectors.

use strida_simd::{Simd, SimdBase, SimdFloat, SimdMask, dispatch, load, store};

/// The side of a kernel.
pub const KERNEL: usize = 3;
/// The side of a tile of results.
pub const TILE: usize = 4;
/// The side of a tile of inputs, and of every transformed tile.
pub const SIDE: usize = TILE + KERNEL - 1;
/// The values in a transformed tile.
pub const POINTS: usize = SIDE * SIDE;

const P: f32 = 0.625;
const Q: f32 = 1.5;

/// A row of square tiles, each element of which is a dense run of channels.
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
    /// Transformed tiles, whose [`POINTS`] lie `step` apart.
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

/// A linear map from `FROM` values to `TO`, which is applied along both axes of a tile.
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

impl Transform<KERNEL, SIDE> for Kernel {
    /// The kernel's polynomial at each point, over the product of that point's distances from the others.
    #[inline(always)]
    fn apply<S: Simd>([g0, g1, g2]: [S::f32s; KERNEL]) -> [S::f32s; SIDE] {
        let (p2, q2) = (P * P, Q * Q);
        let (at_p, at_q) = (1.0 / (2.0 * p2 * (p2 - q2)), 1.0 / (2.0 * q2 * (q2 - p2)));
        let (even_p, even_q) = (g2.mul_add(p2, g0) * at_p, g2.mul_add(q2, g0) * at_q);
        [
            g0 * (1.0 / (p2 * q2)),
            g1.mul_add(P * at_p, even_p),
            g1.mul_add(-P * at_p, even_p),
            g1.mul_add(Q * at_q, even_q),
            g1.mul_add(-Q * at_q, even_q),
            g2,
        ]
    }
}

impl Transform<SIDE, TILE> for Output {
    #[inline(always)]
    fn apply<S: Simd>([m0, m1, m2, m3, m4, m5]: [S::f32s; SIDE]) -> [S::f32s; TILE] {
        let (even_p, odd_p, even_q, odd_q) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            m0 + even_p + even_q,
            odd_p.mul_add(P, odd_q * Q),
            even_p.mul_add(P * P, even_q * (Q * Q)),
            odd_p.mul_add(P * P * P, odd_q.mul_add(Q * Q * Q, m5)),
        ]
    }
}

/// Transforms one vector of channels of a tile, and hands each result to `put` with its row and column.
#[inline(always)]
unsafe fn transform<S: Simd, T: Transform<FROM, TO>, const FROM: usize, const TO: usize>(
    simd: S,
    tile: Tiles,
    mut put: impl FnMut(usize, usize, S::f32s),
) {
    let zero = S::f32s::splat(simd, 0.0);
    let mut half = [[zero; FROM]; TO];
    for column in 0..FROM {
        let mut values = [zero; FROM];
        for row in 0..FROM {
            // SAFETY: the caller vouches for the tile.
            values[row] = unsafe { load(simd, tile.at(row, column)) };
        }
        let values = T::apply::<S>(values);
        for row in 0..TO {
            half[row][column] = values[row];
        }
    }
    for row in 0..TO {
        let values = T::apply::<S>(half[row]);
        for column in 0..TO {
            put(row, column, values[column]);
        }
    }
}

#[inline(always)]
unsafe fn to_points<S: Simd, T: Transform<FROM, SIDE>, const FROM: usize>(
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
                transform::<S, T, FROM, SIDE>(
                    simd,
                    from.from(index, channel),
                    #[inline(always)]
                    |row, column, value| store(to.at(row, column), value),
                );
            }
        }
    }
}

/// Transforms `count` tiles of inputs.
///
/// # Safety
///
/// Both sides are valid for `channels` rounded up to whole vectors, and nothing else uses `to`.
pub unsafe fn inputs(count: usize, channels: usize, from: Tiles, to: Tiles) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { to_points::<_, Input, SIDE>(simd, count, channels, from, to) })
}

/// Transforms `count` kernels.
///
/// # Safety
///
/// As for [`inputs`].
pub unsafe fn kernels(count: usize, channels: usize, from: Tiles, to: Tiles) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { to_points::<_, Kernel, KERNEL>(simd, count, channels, from, to) })
}

/// Turns `count` tiles of summed products into results, adds the `bias`, and says whether all of them are finite.
///
/// # Safety
///
/// As for [`inputs`], and `bias` is valid for as many channels.
pub unsafe fn outputs(count: usize, channels: usize, from: Tiles, bias: *const f32, to: Tiles) -> bool {
    #[inline(always)]
    unsafe fn run<S: Simd>(simd: S, count: usize, channels: usize, from: Tiles, bias: *const f32, to: Tiles) -> bool {
        // Zero times a finite number is zero, and times any other is NaN.
        let mut checks = [S::f32s::splat(simd, 0.0); TILE];
        for index in 0..count {
            for channel in (0..channels).step_by(S::f32s::LEN) {
                let to = to.from(index, channel);
                // SAFETY: the caller vouches for both tiles and the bias.
                unsafe {
                    let bias: S::f32s = load(simd, bias.add(channel));
                    transform::<S, Output, SIDE, TILE>(
                        simd,
                        from.from(index, channel),
                        #[inline(always)]
                        |row, column, value| {
                            checks[column] = value.mul_add(0.0, checks[column]);
                            store(to.at(row, column), value + bias);
                        },
                    );
                }
            }
        }
        !(checks[0] + checks[1] + checks[2] + checks[3]).is_nan().any_true()
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { run(simd, count, channels, from, bias, to) })
}
