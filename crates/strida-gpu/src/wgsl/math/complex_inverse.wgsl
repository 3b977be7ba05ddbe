// The complex inverse circular and hyperbolic functions.
//
// They follow Kahan's "Branch cuts for complex elementary functions": products of `sqrt(1 - z)` and `sqrt(1 + z)`,
// whose terms never cancel. All work in the first quadrant, and the signs then choose the side of each cut.

// Whether a part of `z` is NaN or above 2^48, where 1 is nothing beside it and a square is about to overflow.
fn is_far_out(z: vec2<f32>) -> bool {
    return max(rank_f32(z.x), rank_f32(z.y)) > 0x57800000u;
}

// The magnitudes of the parts of `sqrt(1 - z)` and then of `sqrt(1 + z)`, with `z` mirrored into the first quadrant.
fn kahan_roots(z: vec2<f32>) -> vec4<f32> {
    let point = abs(z);
    return vec4(sqrt_c64(vec2(1.0 - point.x, point.y)), sqrt_c64(vec2(1.0 + point.x, point.y)));
}

// The imaginary part of `asin(z)`. Far out it is `log(2|z|)`, and halving keeps the modulus finite.
fn asin_height(z: vec2<f32>, roots: vec4<f32>) -> f32 {
    let far = is_far_out(z);
    let area = asinh_f32(select(fma(roots.x, roots.w, roots.y * roots.z), abs_c64(0.5 * z), far));
    // Near the subnormal numbers, the roots' parts may be flushed before the result is. These are the bits of 2^-64.
    let tiny = max(rank_f32(z.x), rank_f32(z.y)) < 0x1f800000u;
    return select(copysign_f32(area + select(0.0, LN_2, far), z.y), z.y, tiny);
}

fn asin_c64(z: vec2<f32>) -> vec2<f32> {
    let roots = kahan_roots(z);
    let re = atan2_f32(z.x, select(fma(roots.x, roots.z, roots.y * roots.w), abs(z.y), is_far_out(z)));
    return vec2(select(re, z.x, is_zero(z.x)), asin_height(z, roots));
}

fn acos_c64(z: vec2<f32>) -> vec2<f32> {
    let roots = kahan_roots(z);
    let far = is_far_out(z);
    let point = select(select(roots.zx, roots.xz, signbit_f32(z.x)), vec2(z.x, abs(z.y)), far);
    let re = angle_c64(point) * select(2.0, 1.0, far);
    return vec2(select(re, HALF_PI, is_zero(z.x)), negative_f32(asin_height(z, roots)));
}

fn asinh_c64(z: vec2<f32>) -> vec2<f32> {
    return asin_c64(z.yx).yx;
}

fn acosh_c64(z: vec2<f32>) -> vec2<f32> {
    let angle = acos_c64(z);
    return vec2(abs(angle.y), copysign_f32(angle.x, z.y));
}

fn atanh_c64(z: vec2<f32>) -> vec2<f32> {
    let x = abs(z.x);
    let y = abs(z.y);
    var parts: vec2<f32>;
    if is_far_out(z) {
        // The real part is that of 1 / z.
        let e = common_exponent(z);
        let point = scaled_down(vec2(x, y), e);
        let re = opaque_f32(point.x / squared_modulus(point)) * two_to(-e);
        let undefined = isnan_f32(y) | (isnan_f32(x) & !isinf_f32(y));
        parts = vec2(select(re, 0.0, isinf_c64(z) | is_zero(x)), select(HALF_PI, nan_f32(), undefined));
    } else {
        let gap = opaque_f32(1.0 - x);
        parts.x = 0.25 * log1p_f32(4.0 * x / fma(gap, gap, y * y));
        parts.y = 0.5 * atan2_f32(y + y, fma(gap, 1.0 + x, -y * y));
        // Beside the pole, the squared distance would underflow.
        if is_zero(gap) & (y < 0x1p-48f) {
            parts.x = 0.5 * (LN_2 - log_f32(y));
        }
    }
    return vec2(copysign_f32(parts.x, z.x), copysign_f32(parts.y, z.y));
}

fn atan_c64(z: vec2<f32>) -> vec2<f32> {
    return atanh_c64(z.yx).yx;
}
