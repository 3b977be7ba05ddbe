// Integers of 64 bits as two words, the low one first. Indices and counters need them on every adapter.

alias Wide = vec2<u32>;

// These two are for adapters that have the type itself.
fn decode_u64(a: Wide) -> u64 {
    return u64(a.x) | (u64(a.y) << 32u);
}

fn encode_u64(x: u64) -> Wide {
    return Wide(u32(x), u32(x >> 32u));
}

fn widen_u32(x: u32) -> Wide {
    return Wide(x, 0u);
}

fn widen_i32(x: i32) -> Wide {
    return bitcast<Wide>(vec2(x, x >> 31u));
}

fn wide_is_negative(a: Wide) -> bool {
    return a.y >= SIGN;
}

// As unsigned numbers.
fn wide_less(a: Wide, b: Wide) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn wide_add(a: Wide, b: Wide) -> Wide {
    let low = a.x + b.x;
    return Wide(low, a.y + b.y + u32(low < a.x));
}

fn wide_subtract(a: Wide, b: Wide) -> Wide {
    return Wide(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

// For a count below 64.
fn wide_shift_left(a: Wide, by: u32) -> Wide {
    let near = by % 32u;
    let shifted = Wide(a.x << near, (a.y << near) | ((a.x >> 1u) >> (31u - near)));
    return select(shifted, Wide(0u, shifted.x), by >= 32u);
}

fn wide_shift_right(a: Wide, by: u32) -> Wide {
    let near = by % 32u;
    let shifted = Wide((a.x >> near) | ((a.y << 1u) << (31u - near)), a.y >> near);
    return select(shifted, Wide(shifted.y, 0u), by >= 32u);
}

// The whole product of two words.
fn wide_product(a: u32, b: u32) -> Wide {
    let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return Wide(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u));
}

// The low half of the product.
fn wide_multiply(a: Wide, b: Wide) -> Wide {
    return wide_product(a.x, b.x) + Wide(0u, a.x * b.y + a.y * b.x);
}

// The high half of the product of unsigned numbers.
fn wide_multiply_high(a: Wide, b: Wide) -> Wide {
    let middle = wide_add(wide_product(a.y, b.x), widen_u32(wide_product(a.x, b.x).y));
    let other = wide_add(wide_product(a.x, b.y), widen_u32(middle.x));
    return wide_add(wide_add(wide_product(a.y, b.y), widen_u32(middle.y)), widen_u32(other.y));
}
