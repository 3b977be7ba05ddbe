// Complex quotients, moduli and square roots, with the special values of C99's Annex G.
//
// Operands are scaled by a power of two first, so nothing overflows or underflows on the way.

fn abs_c64(z: vec2<f32>) -> f32 {
    return hypot_f32(z.x, z.y);
}

fn angle_c64(z: vec2<f32>) -> f32 {
    return atan2_f32(z.y, z.x);
}

fn sign_c64(z: vec2<f32>) -> vec2<f32> {
    let point = direction_of(z);
    let unit = select(point / sqrt(squared_modulus(point)), vec2(0.0), both_zero(point));
    return select(unit, vec2(nan_f32()), isnan_c64(z));
}

fn divide_c64(z: vec2<f32>, w: vec2<f32>) -> vec2<f32> {
    // A compiler that knew a part to be zero would drop its products, with their signs and their NaN.
    let top = direction_of(opaque_pair(z));
    let bottom = direction_of(opaque_pair(w));
    // The products are rounded apart, so that `z / z` is real.
    let product = vec2(
        opaque_f32(top.x * bottom.x) + opaque_f32(top.y * bottom.y),
        opaque_f32(top.y * bottom.x) - opaque_f32(top.x * bottom.y),
    );
    if both_zero(bottom) {
        return opaque_pair(z) * infinity_f32();
    }
    if !(isfinite_c64(z) & isfinite_c64(w)) {
        let vanishes = isfinite_c64(z) & isinf_c64(w);
        let explodes = isfinite_c64(w) & isinf_c64(z);
        return product * select(select(nan_f32(), infinity_f32(), explodes), opaque_f32(0.0), vanishes);
    }
    let ratio = product / squared_modulus(bottom);
    let e = common_exponent(z) - common_exponent(w);
    let quotient = vec2(times_two_to(ratio.x, e), times_two_to(ratio.y, e));
    // A real divisor divides each part, however much their sizes differ. Zeros keep the signs of the general formula.
    let direct = vec2(is_zero(w.y)) & vec2(!is_zero(z.x), !is_zero(z.y));
    return select(quotient, vec2(divide_f32(z.x, w.x), divide_f32(z.y, w.x)), direct);
}

fn reciprocal_c64(z: vec2<f32>) -> vec2<f32> {
    return divide_c64(vec2(1.0, 0.0), z);
}

fn sqrt_c64(z: vec2<f32>) -> vec2<f32> {
    let e = common_exponent(z) >> 1u;
    let point = scaled_down(z, 2 * e);
    let root = opaque_f32(sqrt(0.5 * (sqrt(squared_modulus(point)) + abs(point.x)))) * two_to(e);
    // The root's larger and smaller part.
    var parts = vec2(root, select(abs(z.y) / opaque_f32(root + root), 0.0, both_zero(point)));
    if !isfinite_c64(z) {
        let small = select(select(nan_f32(), 0.0, isfinite_f32(z.y) & isinf_f32(z.x)), infinity_f32(), isinf_f32(z.y));
        parts = vec2(select(nan_f32(), infinity_f32(), isinf_c64(z)), small);
    }
    parts = select(parts, parts.yx, signbit_f32(z.x));
    return vec2(parts.x, copysign_f32(parts.y, z.y));
}

fn rsqrt_c64(z: vec2<f32>) -> vec2<f32> {
    let inverse = reciprocal_c64(sqrt_c64(z));
    return vec2(inverse.x, copysign_f32(inverse.y, negative_f32(z.y)));
}
