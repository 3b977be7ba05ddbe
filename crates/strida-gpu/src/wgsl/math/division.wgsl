// Division, and division with a remainder. The remainder is exact, and so is a quotient that the significand can hold.

// The device's own quotient. That is defined only for divisors from 2^-126 to 2^126, so others are scaled first.
fn divide_f32(x: f32, y: f32) -> f32 {
    let bits = rank_f32(y);
    let factor = select(select(1.0, 0x1p24f, bits < MIN_NORMAL_BITS), 0.25, bits > 0x7e800000u);
    return opaque_f32(x * factor) / opaque_f32(y * factor);
}

fn reciprocal_f32(x: f32) -> f32 {
    return divide_f32(1.0, x);
}

// The quotient and the remainder. If `floored`, the first is rounded down and the second has the sign of `y`. Otherwise
// the first is rounded towards zero and the second has the sign of `x`.
fn long_division(x: f32, y: f32, floored: bool) -> vec2<f32> {
    let away = floored & (signbit_f32(x) != signbit_f32(y)) & !is_zero(x);
    var quotient = abs(divide_f32(x, y));
    var left = nan_f32();
    if (rank_f32(x) < rank_f32(y)) & !isnan_f32(y) {
        quotient = f32(away);
        left = select(x, x + y, away);
    } else if is_positive_finite(abs(x)) & is_positive_finite(abs(y)) {
        // The significands are divided by the 8 bits at a time that a word has to spare, in at most 35 steps.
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
        if away & (rest != 0u) {
            rest = divisor - rest;
            digits += 1u;
        }
        quotient = select(quotient, f32(digits), gap < 32);
        left = times_two_to(f32(rest), (bottom >> 23u) - 150);
    }
    return vec2(copysign_f32(quotient, times_sign(x, y)), copysign_f32(left, select(x, y, floored)));
}

fn fmod_f32(x: f32, y: f32) -> f32 {
    return long_division(x, y, false).y;
}

fn trunc_divide_f32(x: f32, y: f32) -> f32 {
    return long_division(x, y, false).x;
}

fn remainder_f32(x: f32, y: f32) -> f32 {
    return long_division(x, y, true).y;
}

// With an infinite operand this is the plain quotient.
fn floor_divide_f32(x: f32, y: f32) -> f32 {
    return long_division(x, y, !isinf_f32(y)).x;
}
