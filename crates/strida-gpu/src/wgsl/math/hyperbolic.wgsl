// The hyperbolic functions and their inverses. The builtins may be the textbook formulas, which cancel and overflow.

// `s`, `c` and `e` such that `sinh(x) = s 2^e` and `cosh(x) = c 2^e`, by the addition formulas for
// `|x| = n log(2) + r`. Both are below 2^32 unless `x` is NaN, so a small factor can bring a huge result back in range.
fn hyperbolic_parts(x: f32) -> vec3<f32> {
    let reduced = reduce_by_ln_2(min(abs(x), 200.0));
    let n = min(i32(reduced.y), 32);
    let sinh_n = opaque_f32(two_to(n - 1) - two_to(-n - 1));
    let cosh_n = opaque_f32(two_to(n - 1) + two_to(-n - 1));
    let r = keep_nan(x, reduced.x);
    let z = r * r;
    let sinh_r = fma(r * z, fma(0.008367148, z, 0.16666539), r);
    let cosh_r_less_one = z * fma(fma(0.0013936283, z, 0.04166645), z, 0.5);
    let odd = fma(cosh_n, sinh_r, sinh_n * cosh_r_less_one) + sinh_n;
    let even = fma(sinh_n, sinh_r, cosh_n * cosh_r_less_one) + cosh_n;
    return vec3(copysign_f32(odd, x), even, reduced.y - f32(n));
}

fn sinh_f32(x: f32) -> f32 {
    let parts = hyperbolic_parts(x);
    return times_two_to(parts.x, i32(parts.z));
}

fn cosh_f32(x: f32) -> f32 {
    let parts = hyperbolic_parts(x);
    return times_two_to(parts.y, i32(parts.z));
}

fn tanh_f32(x: f32) -> f32 {
    let a = min(abs(x), 10.0);
    // A minimax fit up to 0.625, with an error of 4.5e-9. Beyond it the quotient is the smaller term.
    let z = a * a;
    let near = fma(a * z, quartic_at(z, vec4(-0.3333328, 0.13331406, -0.053736515, 0.020628167), -0.0056922967), a);
    let parts = exp_parts(a + a);
    let far = 1.0 - 2.0 / fma(parts.x, two_to(i32(parts.y)), 1.0);
    return keep_nan(x, copysign_f32(select(far, near, a < 0.625), x));
}

// `log1p(excess)`, which is `log(2a)` to working precision where `a` is so large that `excess` may have overflowed.
fn hyperbolic_area(a: f32, excess: f32) -> f32 {
    // These are the bits of 2^32, which NaN's exceed too.
    let large = rank_f32(a) > 0x4f800000u;
    return log1p_f32(select(excess, a, large)) + select(0.0, LN_2, large);
}

fn asinh_f32(x: f32) -> f32 {
    let a = abs(x);
    return copysign_f32(hyperbolic_area(a, a + a * a / (sqrt(fma(a, a, 1.0)) + 1.0)), x);
}

fn acosh_f32(x: f32) -> f32 {
    let t = opaque_f32(x - 1.0);
    return select(hyperbolic_area(x, t + sqrt(fma(t, t, t + t))), nan_f32(), bitcast<i32>(x) < i32(ONE_BITS));
}

fn atanh_f32(x: f32) -> f32 {
    let a = abs(x);
    let limit = select(nan_f32(), infinity_f32(), rank_f32(x) == ONE_BITS);
    return copysign_f32(select(limit, 0.5 * log1p_f32((a + a) / (1.0 - a)), rank_f32(x) < ONE_BITS), x);
}
