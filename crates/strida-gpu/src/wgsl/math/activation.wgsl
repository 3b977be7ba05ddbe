// The error function, and the activations of neural networks.
//
// The negative tails decay exponentially. Their power of two is applied last, so they keep their relative accuracy for
// as long as they are normal numbers.

fn erf_f32(x: f32) -> f32 {
    let a = min(abs(x), 4.0);
    let z = a * a;
    let near_rest = fma(-0.00056193885, z, 0.0049148207);
    let near = fma(a, quartic_at(z, vec4(0.12837912, -0.3761232, 0.11280113, -0.02670917), near_rest), a);
    // From 1 on, a polynomial gives log2(erfc).
    let t = max(a - 1.0, 0.0);
    let far_rest = fma(fma(0.00018212166, t, -0.0023308657), t, 0.013892272);
    let parts = exp2_parts(quartic_at(t, vec4(-2.6684167, -3.8072212, -1.2164065, -0.059672922), far_rest));
    let far = fma(-parts.x, two_to(i32(parts.y)), 1.0);
    return keep_nan(x, copysign_f32(select(far, near, a < 1.0), x));
}

// `gain * sigmoid(x)`. Where `x` is negative, `gain` is finite.
fn logistic_gate(gain: f32, x: f32) -> f32 {
    // At this bound the decay is zero.
    let parts = exp_parts(-min(abs(x), 120.0));
    // The decay is `fraction * power`, and `power` is normal however small that is.
    let fraction = opaque_f32(parts.x * 0x1p-64f);
    let power = two_to(i32(parts.y) + 64);
    let top = select(gain, opaque_f32(opaque_f32(gain * power) * fraction), signbit_f32(x));
    return top / fma(fraction, power, 1.0);
}

fn sigmoid_f32(x: f32) -> f32 {
    return keep_nan(x, logistic_gate(1.0, x));
}

fn silu_f32(x: f32) -> f32 {
    // The result is zero well before this bound, which only keeps -∞ from meeting the decay.
    return keep_nan(x, logistic_gate(max(x, -120.0), x));
}

// `x Φ(x) = max(x, 0) - |x| Φ(-|x|)`, where `a Φ(-a) = exp(-a^2/2) u P(u - 1/4)` and `u = a / (a + 2.5)`.
fn gelu_f32(x: f32) -> f32 {
    // At this bound the decay is zero.
    let a = min(abs(x), 14.85);
    let u = a / (a + 2.5);
    let v = u - 0.25;
    let rest = quartic_at(v, vec4(-0.10648876, -0.14850368, -0.02547298, 0.06586638), fma(-0.080427065, v, 0.1012967));
    let tail = quartic_at(v, vec4(0.954404, -1.1028874, 0.38951975, 0.26825485), rest);
    // The square's rounding would be magnified by its size, so its exact leading part is reduced before the rest joins.
    let halves = significand_halves(a);
    let n = round(a * a * (-0.5 * LOG2_E));
    let r_high = opaque_f32(fma(halves.x, -0.5 * halves.x, n * -LN_2_HIGH));
    let r = r_high + opaque_f32(fma(halves.y, -0.5 * (a + halves.x), n * -LN_2_LOW));
    let fraction = opaque_f32(fma(tail, expm1_reduced(r), tail) * 0x1p-64f);
    let loss = opaque_f32(u * two_to(i32(n) + 64)) * fraction;
    // Near the subnormal numbers, `u` may be flushed before the result is.
    return keep_nan(x, select(copysign_f32(max(x, 0.0) - loss, x), 0.5 * x, a < 0x1p-64f));
}

// `x (1 + tanh(sqrt(2/π) (x + 0.044715 x^3))) / 2 = x sigmoid(2 sqrt(2/π) (x + 0.044715 x^3))`.
fn gelu_tanh_f32(x: f32) -> f32 {
    // At this bound the decay is zero.
    let bounded = clamp(x, -12.0, 12.0);
    return keep_nan(x, logistic_gate(max(x, -12.0), bounded * fma(bounded * bounded, 0.07135482, 1.5957692)));
}
