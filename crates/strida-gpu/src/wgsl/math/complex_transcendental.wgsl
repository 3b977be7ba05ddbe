// Complex exponentials, logarithms, powers, and the circular and hyperbolic functions, with the special values of
// C99's Annex G.
//
// An exponential's power of two is applied last, since a small sine or cosine may bring it back in range.

// 2 log(2) / π in fixed point: a word for the whole part, and seven for the fraction.
const QUADRANTS_PER_OCTAVE_HIGH = vec4(0x00000000u, 0x70f7263du, 0xfa5a6eecu, 0xb608582eu);
const QUADRANTS_PER_OCTAVE_LOW = vec4(0x55fef3ddu, 0x8e13becdu, 0x1d495c36u, 0x1d72013au);

// Whole exponents up to this size are applied by multiplication, so that `(1 + 2i)^2` is exactly `-3 + 4i`. Beyond it
// few results could be exact, and the logarithm is faster.
const MULTIPLIED_POWERS: f32 = 64.0;

// `x * y * 2^e`, where a zero factor wins over NaN, as C99 has it on the axes.
fn axis_product(x: f32, y: f32, e: f32) -> f32 {
    let product = times_two_to(opaque_f32(x * y), i32(e));
    return select(select(product, x, is_zero(x) & isnan_f32(y)), y, is_zero(y) & isnan_f32(x));
}

// An exponential of `z`, from the `parts` of its modulus and from its cosine and sine.
fn from_polar(z: vec2<f32>, parts: vec2<f32>, phase: vec2<f32>) -> vec2<f32> {
    if isinf_f32(z.x) & !isfinite_f32(z.y) {
        return select(vec2(z.x, nan_f32()), vec2(0.0, copysign_f32(0.0, z.y)), signbit_f32(z.x));
    }
    // The headroom keeps the product with the smallest sine normal.
    let fraction = keep_nan(z.x, opaque_f32(parts.x * 0x1p32f));
    return vec2(axis_product(fraction, phase.x, parts.y - 32.0), axis_product(fraction, phase.y, parts.y - 32.0));
}

// `exp(z)`, from the cosine and sine of its imaginary part.
fn exp_turned(z: vec2<f32>, phase: vec2<f32>) -> vec2<f32> {
    return from_polar(z, exp_parts(clamp(z.x, -200.0, 200.0)), phase);
}

fn exp_c64(z: vec2<f32>) -> vec2<f32> {
    return exp_turned(z, turn_by(z.y));
}

fn exp2_c64(z: vec2<f32>) -> vec2<f32> {
    // The product with log(2) is part of the reduction, so the angle is not rounded while it is large.
    var reduced = vec2(abs(z.y) * LN_2, 0.0);
    if rank_f32(z.y) > ONE_BITS {
        reduced = reduce_exactly(z.y, QUADRANTS_PER_OCTAVE_HIGH, QUADRANTS_PER_OCTAVE_LOW);
        reduced.x = select(nan_f32(), reduced.x, isfinite_f32(z.y));
    }
    return from_polar(z, exp2_parts(clamp(z.x, -290.0, 290.0)), turn_by_reduced(reduced, z.y));
}

fn expm1_c64(z: vec2<f32>) -> vec2<f32> {
    let phase = turn_by(z.y);
    let power = exp_turned(z, phase);
    let versine = opaque_f32(select(1.0 - phase.x, phase.y * phase.y / (1.0 + phase.x), phase.x > 0.5));
    let re = select(power.x - 1.0, fma(expm1_f32(z.x), phase.x, -versine), rank_f32(z.x) < ONE_BITS);
    return vec2(select(re, 0.0, is_zero(re)), power.y);
}

// The logarithm of `z + lost`, where `lost` is real and too small to change `z`.
fn log_beside(z: vec2<f32>, lost: f32) -> vec2<f32> {
    let e = common_exponent(z);
    let point = scaled_down(z, e);
    // Near the unit circle, the real part is made of the rounding errors of the squared modulus.
    let a = product_and_error(point.x, point.x);
    let b = product_and_error(point.y, point.y);
    let norm = sum_and_error(max(a.x, b.x), min(a.x, b.x));
    let excess = fma(opaque_f32(lost * two_to(-e)), 2.0 * point.x, norm.y + (a.y + b.y));
    let parts = binade_of(norm.x);
    let regular = 0.5 * log_of_binade(parts.x, parts.y + f32(2 * e), excess / norm.x);
    let finite = select(regular, negative_f32(infinity_f32()), both_zero(point));
    let re = select(select(nan_f32(), infinity_f32(), isinf_c64(z)), finite, isfinite_c64(z));
    return vec2(re, atan2_f32(z.y, z.x));
}

fn log_c64(z: vec2<f32>) -> vec2<f32> {
    return log_beside(z, 0.0);
}

fn log2_c64(z: vec2<f32>) -> vec2<f32> {
    return log_c64(z) * LOG2_E;
}

fn log10_c64(z: vec2<f32>) -> vec2<f32> {
    return log_c64(z) * LOG10_E;
}

fn log1p_c64(z: vec2<f32>) -> vec2<f32> {
    let sum = opaque_f32(opaque_f32(z.x) + 1.0);
    return log_beside(vec2(sum, z.y), opaque_f32(z.x - opaque_f32(sum - 1.0)));
}

fn sinh_c64(z: vec2<f32>) -> vec2<f32> {
    let parts = hyperbolic_parts(z.x);
    let phase = turn_by(z.y);
    let re = select(axis_product(parts.x, phase.x, parts.z), z.x, isinf_f32(z.x) & !isfinite_f32(z.y));
    return vec2(re, axis_product(parts.y, phase.y, parts.z));
}

fn cosh_c64(z: vec2<f32>) -> vec2<f32> {
    let parts = hyperbolic_parts(z.x);
    let phase = turn_by(z.y);
    let re = select(axis_product(parts.y, phase.x, parts.z), infinity_f32(), isinf_f32(z.x) & !isfinite_f32(z.y));
    return vec2(re, axis_product(parts.x, phase.y, parts.z));
}

// `(sinh(x) cosh(x) + i sin(y) cos(y)) / (sinh(x)^2 + cos(y)^2)`, in which nothing cancels.
fn tanh_c64(z: vec2<f32>) -> vec2<f32> {
    let parts = hyperbolic_parts(z.x);
    let phase = turn_by(z.y);
    let norm = fma(parts.x, parts.x, phase.x * phase.x);
    // From 10 on, the real part rounds to 1.
    let re = select(parts.x * parts.y / norm, copysign_f32(1.0, z.x), isfinite_c64(z) & (abs(z.x) > 10.0));
    let im = times_two_to(opaque_f32(phase.x * phase.y / norm), -2 * i32(parts.z));
    // At infinity the angle does not matter, even if it is undefined.
    let limit = vec2(copysign_f32(1.0, z.x), copysign_f32(0.0, select(z.y, im, isfinite_f32(z.y))));
    return select(select(vec2(re, im), z, vec2(is_zero(z.x), is_zero(z.y))), limit, isinf_f32(z.x));
}

fn times_i(z: vec2<f32>) -> vec2<f32> {
    return vec2(negative_f32(z.y), z.x);
}

fn over_i(z: vec2<f32>) -> vec2<f32> {
    return vec2(z.y, negative_f32(z.x));
}

fn sin_c64(z: vec2<f32>) -> vec2<f32> {
    return over_i(sinh_c64(times_i(z)));
}

fn cos_c64(z: vec2<f32>) -> vec2<f32> {
    return cosh_c64(times_i(z));
}

fn tan_c64(z: vec2<f32>) -> vec2<f32> {
    return over_i(tanh_c64(times_i(z)));
}

// `z^n` by repeated squaring.
fn whole_power(z: vec2<f32>, n: u32) -> vec2<f32> {
    var power = vec2(1.0, 0.0);
    var squared = z;
    // The first factor is taken as it is, since multiplying by 1 + 0i can change a zero's sign.
    var empty = true;
    for (var left = n; left > 0u; left >>= 1u) {
        if (left & 1u) == 1u {
            power = select(multiply_c64(power, squared), squared, empty);
            empty = false;
        }
        squared = multiply_c64(squared, squared);
    }
    return power;
}

// `x * y`, where a zero factor wins over infinity and NaN.
fn exponent_term(x: f32, y: f32) -> f32 {
    return select(x * y, 0.0, is_zero(x) | is_zero(y));
}

fn pow_c64(z: vec2<f32>, w: vec2<f32>) -> vec2<f32> {
    if is_zero(w.y) & isfinite_f32(w.x) & (abs(w.x) <= MULTIPLIED_POWERS) & (trunc(w.x) == w.x) {
        let n = i32(w.x);
        let e = common_exponent(z);
        let point = scaled_down(z, e);
        let product = whole_power(point, u32(abs(n)));
        // A product that left the range in spite of the scaling is left to the logarithm.
        if (isfinite_c64(product) & !both_zero(product)) | both_zero(point) | isnan_c64(z) | (n == 1) {
            let power = select(product, reciprocal_c64(product), n < 0);
            return select(vec2(times_two_to(power.x, e * n), times_two_to(power.y, e * n)), z, n == 1);
        }
    }
    let logarithm = log_c64(z);
    var exponent = multiply_c64(opaque_pair(w), logarithm);
    if isinf_c64(z) | isinf_c64(exponent) {
        exponent.x = exponent_term(w.x, logarithm.x) - exponent_term(w.y, logarithm.y);
        exponent.y = exponent_term(w.x, logarithm.y) + exponent_term(w.y, logarithm.x);
    }
    let vanishes = both_zero(z) & less_f32(0.0, w.x);
    return select(exp_c64(exponent), vec2(0.0), vanishes);
}
