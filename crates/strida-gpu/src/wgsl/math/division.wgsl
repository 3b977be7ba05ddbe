// Division, and division with a remainder. The remainder is exact, and so is a quotient that the significand can hold.

// The device's own quotient. That is defined only for divisors from 2^-126 to 2^126, so others are scaled first.
fn divide_f32(x: f32, y: f32) -> f32 {
    let bits = magnitude_bits(y);
    let factor = select(select(1.0, 0x1p24f, bits < MIN_NORMAL_BITS), 0.25, bits > 0x7e800000u);
    return opaque_f32(x * factor) / opaque_f32(y * factor);
}

fn reciprocal_f32(x: f32) -> f32 {
    return divide_f32(1.0, x);
}

// The truncated quotient, and the remainder with the sign of `x`.
fn truncating_division(x: f32, y: f32) -> vec2<f32> {
    var quotient = abs(divide_f32(x, y));
    var left = nan_f32();
    if (magnitude_bits(x) < magnitude_bits(y)) & !isnan_f32(y) {
        quotient = 0.0;
        left = x;
    } else if is_positive_finite(abs(x)) & is_positive_finite(abs(y)) {
        // Long division of the significands, by the 8 bits at a time that a word has to spare: at most 35 steps.
        let top = unbounded_bits(x);
        let bottom = unbounded_bits(y);
        let gap = (top >> 23u) - (bottom >> 23u);
        let divisor = u32(bottom & 0x7fffff) | MIN_NORMAL_BITS;
        var rest = u32(top & 0x7fffff) | MIN_NORMAL_BITS;
        var digits = 0u;
        for (var places = gap; places >= 0; places -= 8) {
            let shift = u32(min(places, 8));
            let digit = (rest << shift) / divisor;
            rest = (rest << shift) - digit * divisor;
            digits = (digits << shift) + digit;
        }
        quotient = select(quotient, f32(digits), gap < 32);
        left = times_two_to(f32(rest), (bottom >> 23u) - 150);
    }
    return vec2(copysign_f32(quotient, times_sign(x, y)), copysign_f32(left, x));
}

// The floored quotient, and the remainder with the sign of `y`.
fn flooring_division(x: f32, y: f32) -> vec2<f32> {
    let truncated = truncating_division(x, y);
    let rounded_up = !is_zero(truncated.y) & (signbit_f32(x) != signbit_f32(y));
    let floored = select(truncated, truncated + vec2(-1.0, y), rounded_up);
    return vec2(floored.x, copysign_f32(floored.y, y));
}

fn fmod_f32(x: f32, y: f32) -> f32 {
    return truncating_division(x, y).y;
}

fn trunc_divide_f32(x: f32, y: f32) -> f32 {
    return truncating_division(x, y).x;
}

fn remainder_f32(x: f32, y: f32) -> f32 {
    return flooring_division(x, y).y;
}

fn floor_divide_f32(x: f32, y: f32) -> f32 {
    return select(flooring_division(x, y).x, nan_f32(), isinf_f32(x) & !is_zero(y));
}
