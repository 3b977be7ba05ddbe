// The inverse circular functions. The builtins may be off by thousands of ULP, so none is used.

// `asin(a)` where `a <= 1/2`, and `acos(a) / 2` where it is greater.
fn folded_asin(a: f32) -> f32 {
    let steep = a > 0.5;
    let z = opaque_f32(select(a * a, fma(a, -0.5, 0.5), steep));
    let s = select(a, sqrt(z), steep);
    return fma(s * z, quartic_at(z, vec4(0.16666752, 0.074953094, 0.04546917, 0.024184603), 0.0421587), s);
}

fn asin_f32(x: f32) -> f32 {
    let folded = folded_asin(abs(x));
    let angle = copysign_f32(select(folded, fma(folded, -2.0, HALF_PI), abs(x) > 0.5), x);
    return select(angle, nan_f32(), rank_f32(x) > ONE_BITS);
}

fn acos_f32(x: f32) -> f32 {
    let folded = copysign_f32(folded_asin(abs(x)), x);
    let angle = select(HALF_PI - folded, fma(folded, 2.0, select(0.0, PI, signbit_f32(x))), abs(x) > 0.5);
    return select(angle, nan_f32(), rank_f32(x) > ONE_BITS);
}

// The angle of the point `(x, y)` in the first quadrant, if the larger of the two is of moderate size.
fn quadrant_angle(y: f32, x: f32) -> f32 {
    let small = min(x, y);
    let large = max(x, y);
    // Above a slope of 1/2, turn by π/4. The difference is then exact.
    let turned = small + small > large;
    let t = select(small, small - large, turned) / select(large, large + small, turned);
    let z = t * t;
    let series = quartic_at(z, vec4(-0.33333233, 0.19994166, -0.14174171, 0.10155486), -0.05124304);
    let angle = fma(t * z, series, t) + select(0.0, QUARTER_PI, turned);
    return select(angle, HALF_PI - angle, y > x);
}

fn atan_f32(x: f32) -> f32 {
    return keep_nan(x, copysign_f32(quadrant_angle(min(abs(x), 0x1p32f), 1.0), x));
}

fn atan2_f32(y: f32, x: f32) -> f32 {
    let point = abs(direction_of(vec2(x, y)));
    // The origin has the angle of the axis that its zeros' signs point to.
    let angle = quadrant_angle(point.y, select(point.x, 1.0, both_zero(point)));
    return select(copysign_f32(select(angle, PI - angle, signbit_f32(x)), y), nan_f32(), isnan_c64(vec2(x, y)));
}

fn angle_f32(x: f32) -> f32 {
    return keep_nan(x, select(0.0, PI, signbit_f32(x)));
}
