// Exponentials: `exp(x) = 2^n exp(r)`, with `n` the integer nearest to `x / log(2)`.
//
// The builtins may lose two ULP for each unit of their argument, so none is used.

// `r` and `n` such that `x = n log(2) + r`, for `|x|` up to 350.
fn reduce_by_ln_2(x: f32) -> vec2<f32> {
    let n = round(x * LOG2_E);
    return vec2(opaque_f32(fma(n, -LN_2_LOW, opaque_f32(fma(n, -LN_2_HIGH, x)))), n);
}

// `(exp(r) - 1 - r) / r^2` for `|r| <= 0.35`.
fn exp_curvature(r: f32) -> f32 {
    return quartic_at(r, vec4(0.49999997, 0.16666542, 0.04166743, 0.008366873), 0.0013871866);
}

// `exp(r) - 1` for `|r| <= 0.35`.
fn expm1_reduced(r: f32) -> f32 {
    return fma(r * r, exp_curvature(r), r);
}

// `2^r` for `|r| <= 1/2`.
fn exp2_reduced(r: f32) -> f32 {
    let rest = fma(fma(0.00015326469, r, 0.0013390805), r, 0.009618506);
    return quartic_at(r, vec4(1.0, 0.6931472, 0.24022648, 0.0555036), rest);
}

// `p` and `n` such that `exp(x) = p 2^n`, for `|x|` up to 350.
fn exp_parts(x: f32) -> vec2<f32> {
    let reduced = reduce_by_ln_2(x);
    return vec2(1.0 + opaque_f32(expm1_reduced(reduced.x)), reduced.y);
}

// The same for `2^x`.
fn exp2_parts(x: f32) -> vec2<f32> {
    let n = round(x);
    return vec2(exp2_reduced(opaque_f32(x - n)), n);
}

fn exp_f32(x: f32) -> f32 {
    let parts = exp_parts(clamp(x, -110.0, 110.0));
    return keep_nan(x, times_two_to(parts.x, i32(parts.y)));
}

fn exp2_f32(x: f32) -> f32 {
    let parts = exp2_parts(clamp(x, -160.0, 160.0));
    return keep_nan(x, times_two_to(parts.x, i32(parts.y)));
}

fn expm1_f32(x: f32) -> f32 {
    let reduced = reduce_by_ln_2(clamp(x, -20.0, 90.0));
    // Beyond 2^64 the 1 makes no difference, so the rest of the power comes last, where it may overflow.
    let n = i32(reduced.y);
    let power = two_to(min(n, 64));
    let growth = opaque_f32(fma(expm1_reduced(reduced.x), power, opaque_f32(power - 1.0)));
    return keep_nan(x, copysign_f32(growth * two_to(max(n - 64, 0)), x));
}
