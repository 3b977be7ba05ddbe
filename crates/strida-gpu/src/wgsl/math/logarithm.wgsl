// Logarithms: `log(x) = e log(2) + log(1 + f)`, with `1 + f` from `sqrt(1/2)` to `sqrt(2)`.
//
// Near 1 the builtins bound only their absolute error, so none is used.

const SQRT_HALF_BITS: i32 = 0x3f3504f3;

// `f` and `e` such that `|x| = 2^e (1 + f)`, for a finite `x` other than zero.
fn binade_of(x: f32) -> vec2<f32> {
    let shifted = unbounded_bits(x) - SQRT_HALF_BITS;
    return vec2(opaque_f32(bitcast<f32>((shifted & 0x7fffff) + SQRT_HALF_BITS) - 1.0), f32(shifted >> 23u));
}

// `log(1 + f) - f`.
fn log_excess(f: f32) -> f32 {
    let rest = cubic_at(f, vec4(-0.16570084, 0.14916882, -0.14309199, 0.087389395));
    return f * f * quartic_at(f, vec4(-0.4999999, 0.33333948, -0.25001785, 0.19962157), rest);
}

// The natural logarithm of `2^e (1 + f)`, plus a `correction` of about its last bit. Small terms are added first.
fn log_of_binade(f: f32, e: f32, correction: f32) -> f32 {
    return fma(e, LN_2_HIGH, opaque_f32(f + opaque_f32(fma(e, LN_2_LOW, correction) + log_excess(f))));
}

// `result`, or the logarithm of `x` to any base where that is not finite.
fn log_limits(x: f32, result: f32) -> f32 {
    let limit = select(select(x, nan_f32(), signbit_f32(x)), negative_f32(infinity_f32()), is_zero(x));
    return select(limit, result, is_positive_finite(x));
}

fn log_f32(x: f32) -> f32 {
    let parts = binade_of(x);
    return log_limits(x, log_of_binade(parts.x, parts.y, 0.0));
}

fn log2_f32(x: f32) -> f32 {
    let parts = binade_of(x);
    return log_limits(x, fma(parts.x + log_excess(parts.x), LOG2_E, parts.y));
}

fn log10_f32(x: f32) -> f32 {
    // log10(2) is in two parts, the first with an exact product. Powers of ten come out as integers.
    let parts = binade_of(x);
    let low = opaque_f32(fma(parts.x + log_excess(parts.x), LOG10_E, parts.y * 4.605039e-6));
    return log_limits(x, fma(parts.y, 0.301025390625, low));
}

fn log1p_f32(x: f32) -> f32 {
    let sum = opaque_f32(opaque_f32(x) + 1.0);
    // What the sum lost enters through the derivative. The bound keeps the divisor in range, long after that matters.
    let correction = opaque_f32(x - opaque_f32(sum - 1.0)) / min(sum, 0x1p100f);
    let parts = binade_of(sum);
    return log_limits(sum, copysign_f32(log_of_binade(parts.x, parts.y, correction), x));
}

fn logaddexp_f32(x: f32, y: f32) -> f32 {
    // Equal infinities have no difference.
    let gap = select(abs(x - y), 0.0, bitcast<u32>(x) == bitcast<u32>(y));
    return keep_nan(x, keep_nan(y, max(x, y) + log1p_f32(exp_f32(-gap))));
}
