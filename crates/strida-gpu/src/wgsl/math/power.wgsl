// Powers and roots.
//
// `pow` is `exp(y log(x))` with each intermediate value carried as a sum of two numbers, so that the error before the
// last rounding is under half an ULP and a power that can be represented is exact.

// A positive `x`, times 2^150 if it is subnormal.
fn lifted_radicand(x: f32) -> f32 {
    return select(x, f32(bitcast<i32>(x) << 1u), bitcast<u32>(x) < MIN_NORMAL_BITS);
}

fn sqrt_f32(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    let root = sqrt(lifted_radicand(x)) * select(1.0, 0x1p-75f, bits < MIN_NORMAL_BITS);
    return select(select(x, nan_f32(), bits > SIGN), root, is_positive_finite(x));
}

fn rsqrt_f32(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    let root = inverseSqrt(lifted_radicand(x)) * select(1.0, 0x1p75f, bits < MIN_NORMAL_BITS);
    // Flipping the exponent's bits exchanges zero and infinity.
    let limit = select(bitcast<f32>(bits ^ LIMIT_f32), nan_f32(), (bits > LIMIT_f32) & (bits != SIGN));
    return select(limit, root, is_positive_finite(x));
}

// `|z|^2`. The products are rounded apart, so that the order of the parts does not matter.
fn squared_modulus(z: vec2<f32>) -> f32 {
    return opaque_f32(z.x * z.x) + opaque_f32(z.y * z.y);
}

fn hypot_f32(x: f32, y: f32) -> f32 {
    let z = vec2(x, y);
    let e = common_exponent(z);
    let modulus = opaque_f32(sqrt(squared_modulus(scaled_down(z, e)))) * two_to(e);
    return select(select(nan_f32(), infinity_f32(), isinf_c64(z)), modulus, isfinite_c64(z));
}

// `log(|x|)` as a sum of two numbers, good to 2^-33, for a finite `x` other than zero.
fn extended_log(x: f32) -> vec2<f32> {
    // log(1 + f) = s + s^3 k, where s = 2f / (2 + f) and k = 1/12 + s^2/80 + s^4/448 + ...
    let parts = binade_of(x);
    let f = parts.x;
    let divisor = sum_and_error(1.0, 0.5 * f);
    let inverse = 1.0 / divisor.x;
    let s = opaque_f32(f * inverse);
    let back = product_and_error(s, divisor.x);
    let s_low = (opaque_f32(f - back.x) - fma(s, divisor.y, back.y)) * inverse;
    let z = product_and_error(s, s);
    let cube = product_and_error(z.x, s);
    let series = quartic_at(z.x, vec4(1.0 / 80.0, 1.0 / 448.0, 1.0 / 2304.0, 1.0 / 11264.0), 1.0 / 53248.0);
    let k = sum_and_error(0.083333336, z.x * series);
    let term = product_and_error(cube.x, k.x);
    let term_low = fma(fma(z.y, s, cube.y), k.x, fma(cube.x, k.y - 2.4835269e-9, term.y));
    let slope = fma(z.x, fma(z.x, 0.0625, 0.25), 1.0);
    let head = sum_and_error(parts.y * LN_2_HIGH, s);
    let total = sum_and_error(head.x, term.x);
    return vec2(total.x, opaque_f32(fma(parts.y, LN_2_LOW, fma(s_low, slope, term_low) + (head.y + total.y))));
}

// `|x|^y` for a finite `x` other than zero, and `|y|` up to 2^32.
fn pow_magnitude(x: f32, y: f32) -> f32 {
    let logarithm = extended_log(x);
    let product = product_and_error(y, logarithm.x);
    let exponent = clamp(product.x, -110.0, 110.0);
    let exponent_low = clamp(fma(y, logarithm.y, product.y), -0.01, 0.01);
    let n = round(exponent * LOG2_E);
    let r_high = opaque_f32(fma(n, -LN_2_HIGH, exponent));
    let r_low = opaque_f32(fma(n, -LN_2_LOW, exponent_low));
    let r = r_high + r_low;
    let head = sum_and_error(1.0, r_high);
    return times_two_to(opaque_f32(head.x + opaque_f32(fma(r * r, exp_curvature(r), head.y + r_low))), i32(n));
}

fn pow_f32(x: f32, y: f32) -> f32 {
    // Like infinity, this bound is even, and takes every base but 1 out of range.
    let bounded = clamp(y, -0x1p32f, 0x1p32f);
    let whole = trunc(bounded) == bounded;
    let odd = whole & (trunc(0.5 * bounded) != 0.5 * bounded);
    let regular = is_positive_finite(abs(x));
    let limit = select(0.0, infinity_f32(), is_zero(x) == signbit_f32(y));
    let magnitude = select(limit, pow_magnitude(x, bounded), regular);
    let power = select(magnitude, copysign_f32(magnitude, x), odd);
    let undefined = isnan_c64(vec2(x, y)) | (regular & signbit_f32(x) & !whole);
    return select(select(power, nan_f32(), undefined), 1.0, is_zero(y) | (bitcast<u32>(x) == ONE_BITS));
}
