// What the math functions share: constants, tests on bits, powers of two, polynomials and exact arithmetic.
//
// The functions ask little of a device. Sums and products are IEEE's, and division and square roots are good to a few
// ULP on operands of moderate size. Arithmetic may flush subnormals, and `fma` may round twice. A compiler may regroup
// whatever `opaque_f32` does not fence, and may assume that no comparison sees NaN, so special values are recognised by
// their bits and their results are selected last.

const PI: f32 = 3.1415927;
const HALF_PI: f32 = 1.5707964;
const QUARTER_PI: f32 = 0.7853982;
const LN_2: f32 = 0.6931472;
const LOG2_E: f32 = 1.442695;
const LOG10_E: f32 = 0.4342945;

// `log(2)` as a part so short that its product with any exponent is exact, and the rest.
const LN_2_HIGH: f32 = 0.693145751953125;
const LN_2_LOW: f32 = 1.4286068e-6;

const ONE_BITS: u32 = 0x3f800000u;
const MIN_NORMAL_BITS: u32 = 0x00800000u;

fn is_zero(x: f32) -> bool {
    return rank_f32(x) == 0u;
}

// Whether `x` is above zero and finite.
fn is_positive_finite(x: f32) -> bool {
    return bitcast<u32>(x) - 1u < LIMIT_f32 - 1u;
}

// `x`, negated if the sign bit of `y` is set.
fn times_sign(x: f32, y: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ (bitcast<u32>(y) & SIGN));
}

// `result`, unless `x` is NaN.
fn keep_nan(x: f32, result: f32) -> f32 {
    return select(result, x, isnan_f32(x));
}

// `2^n`, for `n` from -126 to 127.
fn two_to(n: i32) -> f32 {
    return bitcast<f32>((n + 127) << 23u);
}

// `x * 2^n`. Two factors reach the subnormal numbers and infinity, which `ldexp` need not.
fn times_two_to(x: f32, n: i32) -> f32 {
    let bounded = clamp(n, -252, 254);
    let first = bounded >> 1u;
    return opaque_f32(x * two_to(first)) * two_to(bounded - first);
}

// The bits that a finite `|x|` other than zero would have if exponents went on below those of the normal numbers. A
// subnormal's bits are its multiple of 2^-149, so converting them normalises it even where arithmetic would flush it.
fn unbounded_bits(x: f32) -> i32 {
    let bits = rank_f32(x);
    return select(i32(bits), bitcast<i32>(f32(i32(bits))) - (149 << 23u), bits < MIN_NORMAL_BITS);
}

// The polynomial with coefficients `c`, lowest power first.
fn cubic_at(x: f32, c: vec4<f32>) -> f32 {
    return fma(fma(fma(c.w, x, c.z), x, c.y), x, c.x);
}

// `cubic_at(x, c) + x^4 * rest`, by Horner's rule.
fn quartic_at(x: f32, c: vec4<f32>, rest: f32) -> f32 {
    return cubic_at(x, vec4(c.xyz, fma(rest, x, c.w)));
}

// The rounded sum and its error, if `|a| >= |b|` or `a` is zero.
fn sum_and_error(a: f32, b: f32) -> vec2<f32> {
    let sum = opaque_f32(a + b);
    return vec2(sum, opaque_f32(b - opaque_f32(sum - a)));
}

// The first 12 bits of `x` and the other 12. Any product of two such halves is exact.
fn significand_halves(x: f32) -> vec2<f32> {
    let high = bitcast<f32>(bitcast<u32>(x) & 0xfffff000u);
    return vec2(high, opaque_f32(x - high));
}

// The rounded product and its error, by Dekker's method.
fn product_and_error(a: f32, b: f32) -> vec2<f32> {
    let product = opaque_f32(a * b);
    let p = significand_halves(a);
    let q = significand_halves(b);
    let error = opaque_f32(fma(p.y, q.x, opaque_f32(fma(p.x, q.y, opaque_f32(fma(p.x, q.x, -product))))));
    return vec2(product, opaque_f32(fma(p.y, q.y, error)));
}

// The exponent of the larger part of `z`, within the range where a power of two and its reciprocal are both normal.
// Dividing by that power leaves the larger part from 1 to 4, or at least 2^-23 if it is subnormal.
fn common_exponent(z: vec2<f32>) -> i32 {
    return clamp(i32(max(rank_f32(z.x), rank_f32(z.y)) >> 23u) - 127, -126, 126);
}

fn opaque_pair(z: vec2<f32>) -> vec2<f32> {
    return vec2(opaque_f32(z.x), opaque_f32(z.y));
}

// `z / 2^e`.
fn scaled_down(z: vec2<f32>, e: i32) -> vec2<f32> {
    return opaque_pair(z * two_to(-e));
}

fn both_zero(z: vec2<f32>) -> bool {
    return (rank_f32(z.x) | rank_f32(z.y)) == 0u;
}

// A point of moderate size in the direction of `z`. Beside an infinite part, any other counts as zero.
fn direction_of(z: vec2<f32>) -> vec2<f32> {
    let limit = vec2(copysign_f32(f32(isinf_f32(z.x)), z.x), copysign_f32(f32(isinf_f32(z.y)), z.y));
    return select(scaled_down(z, common_exponent(z)), limit, isinf_c64(z));
}
