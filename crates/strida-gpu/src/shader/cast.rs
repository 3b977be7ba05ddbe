//! Conversions between dtypes, in WGSL, from bits to bits.

use strida_core::{DType, Kind};

use super::element::{bits_type, decode, encode, value_type};

/// Whether the conversion needs no arithmetic in either dtype.
pub(super) fn is_bitwise(from: DType, to: DType) -> bool {
    from == to || to == DType::Bool || (from.kind() <= Kind::Integer && to.kind() == Kind::Integer)
}

pub(crate) fn convert(from: DType, to: DType, bits: &str) -> String {
    if from == to {
        return bits.to_owned();
    }
    let (value, source) = (decode(from, bits), value_type(from));
    match (from.kind(), to.kind()) {
        (_, Kind::Bool) => format!("u32(any(({bits} & {}) != {}()))", magnitude_mask(from), bits_type(from)),
        (Kind::Bool | Kind::Integer, Kind::Integer) => match (from.size(), to.size()) {
            (8, 8) => bits.to_owned(),
            (8, _) => encode(to, &format!("{bits}.x")),
            (_, 8) => format!("widen_{source}({value})"),
            _ => encode(to, &value),
        },
        (_, Kind::Integer) => {
            let (low, high) = to.integer_range().expect("it is an integer dtype");
            // Both bounds are powers of two or zero, which a float holds exactly.
            let bounds = format!("{source}({:e}), {source}({:e})", low as f64, (high + 1) as f64);
            let (target, largest) = (value_type(to), literal(to, high));
            let whole = format!("{target}(bounded_{source}({value}, {bounds}))");
            encode(
                to,
                &format!("select({whole}, {largest}, less_equal_{source}({source}({:e}), {value}))", (high + 1) as f64),
            )
        }
        (Kind::Complex, _) => {
            let [re, im] = ["x", "y"].map(|part| real(from.real(), to.real(), &format!("{value}.{part}")));
            encode(to, &format!("vec2({re}, {im})"))
        }
        (_, Kind::Complex) => encode(to, &format!("vec2({}, 0.0)", real(from, to.real(), &value))),
        _ => encode(to, &real(from, to, &value)),
    }
}

/// A real `value` as the value of the float dtype `to`.
fn real(from: DType, to: DType, value: &str) -> String {
    match (value_type(from), value_type(to)) {
        ("f64", "f32") if to != DType::F32 => format!("to_odd_f32({value})"),
        ("f64", target @ "f32") | ("f32", target @ "f64") => format!("to_{target}({value})"),
        (_, target) => format!("{target}({value})"),
    }
}

/// The bits that are all zeros in a number that is zero.
fn magnitude_mask(dtype: DType) -> &'static str {
    use DType::*;
    match dtype {
        F16 | BF16 => "0x7fffu",
        F32 => "MAGNITUDE",
        F64 => "vec2(~0u, MAGNITUDE)",
        C64 => "vec2(MAGNITUDE)",
        C128 => "vec4(~0u, MAGNITUDE, ~0u, MAGNITUDE)",
        I64 | U64 => "vec2(~0u)",
        _ => "~0u",
    }
}

fn literal(dtype: DType, value: i128) -> String {
    format!("{value}{}{}", if dtype.size() == 8 { "l" } else { "" }, if dtype.is_unsigned() { "u" } else { "i" })
}
