// Sine, cosine and tangent: `x = n π/2 + r`, and the quadrant `n` chooses between `±sin(r)` and `±cos(r)`.
//
// The builtins may be off by 2^-11 from -π to π, and by anything beyond, so none is used.

// The bits of 8192. Below it, `n` has an exact product with an 11-bit part of π/2.
const HUGE_ANGLE_BITS: u32 = 0x46000000u;

// 2/π in fixed point: a word for the whole part, and seven for the fraction.
const QUADRANTS_PER_RADIAN_HIGH = vec4(0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
const QUADRANTS_PER_RADIAN_LOW = vec4(0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);

// `r` and `n` modulo 4 for an angle of `|x| c` quadrants, by Payne and Hanek's method. The eight words of `high` and
// `low` hold `c`, and `|x|` is at least 2^-7.
fn reduce_exactly(x: f32, high: vec4<u32>, low: vec4<u32>) -> vec2<f32> {
    // Only 96 bits of `c` count: earlier ones give whole turns, and later ones too little. They are picked by
    // selection, because an indexed array would cost every invocation memory.
    let start = (rank_f32(x) >> 23u) - 120u;
    let word = start >> 5u;
    let even = select(high, vec4(high.zw, low.xy), word >= 2u);
    let odd = select(vec4(high.yzw, low.x), vec4(high.w, low.xyz), word >= 2u);
    let words = select(select(even, odd, (word & 1u) == 1u), low, word >= 4u);
    let window = (words.xyz << vec3(start & 31u)) | ((words.yzw >> vec3(1u)) >> vec3(~start & 31u));

    // The product has two bits for the quadrant and 62 for its fraction, of which at most 30 cancel.
    let significand = (bitcast<u32>(x) & 0x7fffffu) | MIN_NORMAL_BITS;
    let partial = significand * window.y;
    let lower = partial + wide_product(significand, window.z).y;
    let upper = significand * window.x + wide_product(significand, window.y).y + u32(lower < partial);

    // A fraction above one half counts backwards from the next quadrant.
    let backwards = (upper >> 29u) & 1u;
    let fraction = vec2((upper << 2u) | (lower >> 30u), lower << 2u) ^ vec2(0u - backwards);
    let zeros = countLeadingZeros(fraction.x | 1u);
    let leading = (fraction.x << zeros) | ((fraction.y >> 1u) >> (31u - zeros));
    // The factor is π/2 times 2^31.
    let r = f32(wide_product(leading, 0xc90fdaa2u).y) * two_to(-31 - i32(zeros));
    return vec2(select(r, -r, backwards == 1u), f32((upper >> 30u) + backwards));
}

// `r` and `n` for `|x|`. Where that is not finite, `r` is NaN.
fn reduce_angle(x: f32) -> vec2<f32> {
    if rank_f32(x) >= HUGE_ANGLE_BITS {
        let reduced = reduce_exactly(x, QUADRANTS_PER_RADIAN_HIGH, QUADRANTS_PER_RADIAN_LOW);
        return vec2(select(nan_f32(), reduced.x, isfinite_f32(x)), reduced.y);
    }
    // Cody and Waite's method. The first two steps are exact, and the error of the third joins the last.
    let n = round(abs(x) * 0.63661975);
    let exact = opaque_f32(fma(n, -0x1.fb4p-12f, opaque_f32(fma(n, -0x1.92p0f, abs(x)))));
    let third = sum_and_error(exact, n * -0x1.444p-24f);
    return vec2(opaque_f32(third.x + opaque_f32(fma(n, -0x1.68c234p-39f, third.y))), n);
}

// The cosine and sine of `n π/2 + r`, or of its negative if the sign bit of `x` is set.
fn turn_by_reduced(reduced: vec2<f32>, x: f32) -> vec2<f32> {
    let r = reduced.x;
    let z = r * r;
    let sine = fma(r * z, fma(fma(-0.00019507462, z, 0.008332104), z, -0.16666654), r);
    let cosine = quartic_at(z, vec4(1.0, -0.5, 0.041666646, -0.0013887294), 2.442942e-5);
    let n = u32(reduced.y);
    let swapped = select(vec2(cosine, sine), vec2(sine, cosine), (n & 1u) == 1u);
    let signs = vec2((n + 1u) << 30u, (n << 30u) ^ bitcast<u32>(x)) & vec2(SIGN);
    return bitcast<vec2<f32>>(bitcast<vec2<u32>>(swapped) ^ signs);
}

// `cos(x)` and `sin(x)`.
fn turn_by(x: f32) -> vec2<f32> {
    return turn_by_reduced(reduce_angle(x), x);
}

fn sin_f32(x: f32) -> f32 {
    return turn_by(x).y;
}

fn cos_f32(x: f32) -> f32 {
    return turn_by(x).x;
}

fn tan_f32(x: f32) -> f32 {
    let phase = turn_by(x);
    return phase.y / phase.x;
}
