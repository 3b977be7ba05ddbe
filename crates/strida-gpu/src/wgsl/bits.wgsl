// What is particular to each floating-point format, and the reporting of faults.
//
// A driver may assume that there is no NaN or infinity, and may flush subnormals. So numbers are classified, and those of
// single precision are compared, by their bits.

alias c64 = vec2<f32>;
alias c128 = vec2<f64>;

const SIGN = 0x80000000u;
const MAGNITUDE = 0x7fffffffu;

// Records the launch's first fault.
fn raise(code: u32, index: vec2<u32>) {
    if atomicOr(&faults[0], 1u) == 0u {
        atomicStore(&faults[1], code);
        atomicStore(&faults[2], index.x);
        atomicStore(&faults[3], index.y);
    }
}

// The same number, but one that the compiler knows nothing of, and so cannot fold into the arithmetic around it.
fn opaque_f32(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + params.zero);
}

fn opaque_f64(x: f64) -> f64 {
    return decode_f64(encode_f64(x) + params.zero);
}

// WGSL has no literal for either, and refuses a constant expression that gives one.
fn nan_f32() -> f32 {
    return bitcast<f32>(0x7fc00000u ^ params.zero);
}

fn infinity_f32() -> f32 {
    return bitcast<f32>(0x7f800000u ^ params.zero);
}

// The word that holds the sign and the exponent.
fn top_f32(x: f32) -> u32 {
    return bitcast<u32>(x);
}

fn top_f64(x: f64) -> u32 {
    return encode_f64(x).y;
}

fn with_top_f32(x: f32, top: u32) -> f32 {
    return bitcast<f32>(top);
}

fn with_top_f64(x: f64, top: u32) -> f64 {
    return decode_f64(vec2(encode_f64(x).x, top));
}

// A word that is zero for zero, the limit for infinity, and above that for NaN. With a constant mask, a compiler would
// recognise the tests on it, and fold them.
fn rank_f32(x: f32) -> u32 {
    return top_f32(x) & (MAGNITUDE ^ params.zero);
}

fn rank_f64(x: f64) -> u32 {
    return (top_f64(x) & MAGNITUDE) | u32(encode_f64(x).x != 0u);
}

const LIMIT_f32 = 0x7f800000u;
const LIMIT_f64 = 0x7ff00000u;

// A number that is ordered as the float is, unless that is NaN.
fn key_f32(x: f32) -> i32 {
    return select(i32(rank_f32(x)), -i32(rank_f32(x)), signbit_f32(x));
}

fn key_f64(x: f64) -> f64 {
    return x;
}

// The builtin that packs half precision may truncate. This rounds to the nearest, and ties to even.
fn round_to_f16(x: f32) -> u32 {
    let size = rank_f32(x);
    let normal = min((size - (112u << 23u) + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    // Beside one half, the last bit of an f32 is worth the smallest subnormal f16.
    let subnormal = bitcast<u32>(bitcast<f32>(size) + 0.5) - 0x3f000000u;
    let rounded = select(select(normal, subnormal, size < (113u << 23u)), 0x7e00u, size > LIMIT_f32);
    return ((top_f32(x) >> 16u) & 0x8000u) | rounded;
}

fn round_to_bf16(x: f32) -> u32 {
    let bits = top_f32(x);
    return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, (bits >> 16u) | 0x40u, isnan_f32(x));
}

// These two keep subnormals, which the conversions of some adapters flush.
fn to_f64(x: f32) -> f64 {
    let zero = with_top_f64(0.0, top_f32(x) & SIGN);
    return select(f64(x), copysign_f64(f64(rank_f32(x)) * 0x1p-149, zero), rank_f32(x) < (1u << 23u));
}

fn to_f32(x: f64) -> f32 {
    let subnormal = u32(round(min(abs_f64(x), 0x1p-126) * 0x1p149)) | (top_f64(x) & SIGN);
    return select(f32(x), bitcast<f32>(subnormal), less_f64(abs_f64(x), 0x1p-126));
}

// An f32 that is odd if it is inexact, so that rounding it again is like rounding once.
fn to_odd_f32(x: f64) -> f32 {
    let near = opaque_f32(to_f32(x));
    let back = abs(to_f64(near));
    let towards_zero = top_f32(near) - u32(back > abs(x));
    return select(bitcast<f32>(towards_zero | 1u), near, back == abs(x) || !isfinite_f64(x));
}

fn decode_f64(bits: Wide) -> f64 {
    return bitcast<f64>(decode_u64(bits));
}

fn encode_f64(x: f64) -> Wide {
    return encode_u64(bitcast<u64>(x));
}

fn decode_c128(bits: vec4<u32>) -> c128 {
    return c128(decode_f64(bits.xy), decode_f64(bits.zw));
}

fn encode_c128(z: c128) -> vec4<u32> {
    return vec4(encode_f64(z.x), encode_f64(z.y)) + params.zero;
}

// The bits of the neighbour of `x` towards `y`, which differ and are not NaN, in a format with this sign bit.
fn neighbour(bits: u32, x: f32, y: f32, sign_bit: u32) -> u32 {
    let is_falling = less_f32(y, x);
    if rank_f32(x) == 0u {
        return select(1u, sign_bit | 1u, is_falling);
    }
    return select(bits - 1u, bits + 1u, is_falling == signbit_f32(x));
}

fn or_neighbour(x: f32, y: f32, next: f32) -> f32 {
    return select(select(next, y, equal_f32(x, y)), nan_f32(), isnan_f32(x) || isnan_f32(y));
}

fn nextafter_f32(x: f32, y: f32) -> f32 {
    return or_neighbour(x, y, bitcast<f32>(neighbour(top_f32(x), x, y, SIGN)));
}

fn nextafter_bf16(x: f32, y: f32) -> f32 {
    return or_neighbour(x, y, bitcast<f32>(neighbour(top_f32(x) >> 16u, x, y, 0x8000u) << 16u));
}

fn nextafter_f16(x: f32, y: f32) -> f32 {
    return or_neighbour(x, y, unpack2x16float(neighbour(round_to_f16(x), x, y, 0x8000u)).x);
}

// Double precision has these in hardware, and nothing beyond them.
fn divide_f64(x: f64, y: f64) -> f64 {
    return x / y;
}

fn reciprocal_f64(x: f64) -> f64 {
    return 1.0 / x;
}

fn sqrt_f64(x: f64) -> f64 {
    return sqrt(x);
}

fn rsqrt_f64(x: f64) -> f64 {
    return 1.0 / opaque_f64(sqrt(x));
}
