// A key's stream, and the draws that are made from it, as `strida-random` defines them.

// Four rounds of Threefry-2x32.
fn threefry_rounds(block: vec2<u32>, rotations: vec4<u32>) -> vec2<u32> {
    let once = threefry_round(block, rotations.x);
    return threefry_round(threefry_round(threefry_round(once, rotations.y), rotations.z), rotations.w);
}

fn threefry_round(block: vec2<u32>, rotation: u32) -> vec2<u32> {
    let sum = block.x + block.y;
    return vec2(sum, ((block.y << rotation) | (block.y >> (32u - rotation))) ^ sum);
}

fn threefry(key: vec2<u32>, counter: vec2<u32>) -> vec2<u32> {
    const ODD = vec4(13u, 15u, 26u, 6u);
    const EVEN = vec4(17u, 29u, 16u, 24u);
    let schedule = vec3(key, key.x ^ key.y ^ 0x1bd11bdau);
    var block = threefry_rounds(counter + key, ODD) + schedule.yz + vec2(0u, 1u);
    block = threefry_rounds(block, EVEN) + schedule.zx + vec2(0u, 2u);
    block = threefry_rounds(block, ODD) + schedule.xy + vec2(0u, 3u);
    block = threefry_rounds(block, EVEN) + schedule.yz + vec2(0u, 4u);
    return threefry_rounds(block, ODD) + schedule.zx + vec2(0u, 5u);
}

// The bytes of the stream from word `number`, in words of `size` bytes, to the end of their block.
fn stream_word(key: vec2<u32>, number: Wide, size: u32) -> Wide {
    let block = threefry(key, wide_shift_right(number, 3u - firstTrailingBit(size)).yx);
    return wide_shift_right(block, number.x * size % 8u * 8u);
}

// The 64 bits that follow an element's word, where that leaves it undecided.
fn further_bits(key: vec2<u32>, number: Wide) -> Wide {
    return threefry(key, vec2(number.y | SIGN, number.x));
}

// The whole part of `count` times a fraction. That is a short word for up to 2^28 integers, and otherwise a long one.
fn draw_below(key: vec2<u32>, number: Wide, count: Wide) -> Wide {
    var whole: Wide;
    // What the further bits must exceed, once multiplied, to carry into the whole part.
    var slack: Wide;
    if wide_less(Wide(1u << 28u, 0u), count) {
        let word = stream_word(key, number, 8u);
        whole = wide_multiply_high(word, count);
        slack = ~wide_multiply(word, count);
    } else {
        let product = wide_product(stream_word(key, number, 4u).x, count.x);
        whole = widen_u32(product.y);
        slack = widen_u32(~product.x);
    }
    if wide_less(slack, count) && wide_less(slack, wide_multiply_high(further_bits(key, number), count)) {
        return wide_add(whole, Wide(1u, 0u));
    }
    return whole;
}

fn draw_fraction_f32(key: vec2<u32>, number: Wide) -> f32 {
    return opaque_f32(f32(stream_word(key, number, 4u).x >> 8u) * 0x1p-24f);
}

fn draw_fraction_f64(key: vec2<u32>, number: Wide) -> f64 {
    let word = stream_word(key, number, 8u);
    return opaque_f64(f64(word.y) * 0x1p-32 + f64(word.x >> 11u) * 0x1p-53);
}

// Each two elements are the coordinates of a point, whose radius and angle come from their two words.
fn draw_normal(key: vec2<u32>, number: Wide, variance: f32) -> f32 {
    let words = stream_word(key, wide_shift_right(number, 1u), 8u);
    let radius = sqrt_f32(-2.0 * variance * log_f32(f32(words.x | 1u) * 0x1p-32f));
    // The angle is a number of quarter turns, and at most an eighth of a turn either way. A sine is a quarter behind.
    let quarters = (words.y + (SIGN >> 2u) - ((number.x % 2u) << 30u)) >> 30u;
    let rest = f32(bitcast<i32>(words.y << 2u)) * 0x1.921fb6p-32f;
    let coordinate = radius * select(cos_f32(rest), -sin_f32(rest), quarters % 2u == 1u);
    return select(coordinate, -coordinate, quarters >= 2u);
}

// The fractions of 61 bits that are below a chance with these bits. NaN counts as zero.
fn threshold_f64(bits: Wide) -> Wide {
    let exponent = bits.y >> 20u;
    if exponent >= 1023u || all(bits == Wide()) {
        return select(Wide(), Wide(0u, 1u << 29u), exponent >= 1023u && !wide_less(Wide(0u, LIMIT_f64), bits));
    }
    let mantissa = Wide(bits.x, (bits.y & 0xfffffu) | 0x100000u);
    if exponent >= 1014u {
        return wide_shift_left(mantissa, exponent - 1014u);
    }
    return wide_add(wide_shift_right(wide_subtract(mantissa, Wide(1u, 0u)), min(1014u - exponent, 63u)), Wide(1u, 0u));
}

fn threshold_f32(bits: u32) -> Wide {
    let widened = Wide(bits << 29u, (bits >> 3u) + ((1023u - 127u) << 20u));
    return threshold_f64(select(widened, Wide(), bits == 0u || bits > LIMIT_f32));
}

// Whether a fraction is below the threshold. Its top byte decides that 255 times in 256.
fn draw_flip(key: vec2<u32>, number: Wide, threshold: Wide) -> bool {
    let top = stream_word(key, number, 1u).x & 0xffu;
    if top != (threshold.y >> 21u) {
        return top < (threshold.y >> 21u);
    }
    return wide_less(wide_shift_right(further_bits(key, number), 11u) | Wide(0u, top << 21u), threshold);
}
