//! Elementwise kernels against exact integer and double-precision arithmetic.

use strida_element::op::{BinaryOp, ElementOp, UnaryOp};
use strida_element::{DType, Kind};
use strida_kernels::{Operand, element};

use crate::fenced::Fenced;
use crate::value::Value::{self, *};
use crate::value::{Random, decode, encode};

const LENGTHS: [usize; 16] = [0, 1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 100, 1100];

fn operations() -> impl Iterator<Item = ElementOp> {
    let unary = UnaryOp::ALL.iter().map(|&op| ElementOp::Unary(op));
    let binary = BinaryOp::ALL.iter().map(|&op| ElementOp::Binary(op));
    unary.chain(binary).chain([ElementOp::Select]).chain(DType::ALL.map(ElementOp::Cast))
}

fn is_required(op: ElementOp, dtype: DType) -> bool {
    use {BinaryOp::*, ElementOp::*, UnaryOp::*};
    let takes_halves =
        matches!(op, Cast(_) | Select | Unary(Negative | Abs) | Binary(NextAfter | Add | Subtract | Multiply | Divide));
    op.result(dtype).is_some() && (takes_halves || dtype.compute() == dtype)
}

/// The unrounded result, or `None` for a function that `strida-math` computes and tests.
fn unary(op: UnaryOp, x: Value) -> Option<Value> {
    use UnaryOp as Op;
    let (re, im) = x.parts();
    Some(match (op, x) {
        (Op::IsNan, _) => (re.is_nan() || im.is_nan()).into(),
        (Op::IsInf, _) => (re.is_infinite() || im.is_infinite()).into(),
        (Op::IsFinite, _) => (re.is_finite() && im.is_finite()).into(),
        (Op::SignBit, _) => re.is_sign_negative().into(),
        (Op::LogicalNot, _) => (re == 0.0).into(),
        (Op::Imag, _) => Real(im),
        (Op::Negative, Complex(..)) => Complex(-re, -im),
        (Op::Conj, Complex(..)) => Complex(re, -im),
        (Op::Round, Complex(..)) => Complex(re.round_ties_even(), im.round_ties_even()),
        (Op::Real, Complex(..)) => Real(re),
        (Op::Positive | Op::Conj | Op::Real, _) | (Op::Floor | Op::Ceil | Op::Round | Op::Trunc, Int(_)) => x,
        (Op::Negative, Int(x)) => Int(-x),
        (Op::Abs, Int(x)) => Int(x.abs()),
        (Op::Sign, Int(x)) => Int(x.signum()),
        (Op::Square, Int(x)) => Int(x.wrapping_mul(x)),
        (Op::Relu, Int(x)) => Int(x.max(0)),
        (Op::BitwiseInvert, Int(x)) => Int(!x),
        (Op::Negative, Real(x)) => Real(-x),
        (Op::Abs, Real(x)) => Real(x.abs()),
        (Op::Sign, Real(x)) => Real(if x == 0.0 { 0.0 } else { x.signum() }),
        (Op::Square, Real(x)) => Real(x * x),
        (Op::Reciprocal, Real(x)) => Real(1.0 / x),
        (Op::Sqrt, Real(x)) => Real(x.sqrt()),
        (Op::Relu, Real(x)) => Real(if x > 0.0 || x.is_nan() { x } else { 0.0 }),
        (Op::Floor, Real(x)) => Real(x.floor()),
        (Op::Ceil, Real(x)) => Real(x.ceil()),
        (Op::Round, Real(x)) => Real(x.round_ties_even()),
        (Op::Trunc, Real(x)) => Real(x.trunc()),
        (Op::Angle, Real(x)) => Real(0f64.atan2(x)),
        _ => return None,
    })
}

fn binary(op: BinaryOp, x: Value, y: Value, dtype: DType) -> Option<Value> {
    use BinaryOp as Op;
    let order = match (x, y) {
        (Int(x), Int(y)) => Some(x.cmp(&y)),
        _ => x.parts().partial_cmp(&y.parts()),
    };
    let is = |test: fn(std::cmp::Ordering) -> bool| order.is_some_and(test);
    let bits = 8 * dtype.size() as i128;
    let floor = |x: i128, y: i128| if y > 0 { x.div_euclid(y) } else { (-x).div_euclid(-y) };
    Some(match (op, x, y) {
        (Op::Equal, ..) => is(|order| order.is_eq()).into(),
        (Op::NotEqual, ..) => (!is(|order| order.is_eq())).into(),
        (Op::Less, ..) => is(|order| order.is_lt()).into(),
        (Op::LessEqual, ..) => is(|order| order.is_le()).into(),
        (Op::Greater, ..) => is(|order| order.is_gt()).into(),
        (Op::GreaterEqual, ..) => is(|order| order.is_ge()).into(),
        (Op::Maximum, ..) => [y, x][usize::from(is(|order| order.is_gt()) || x.parts().0.is_nan())],
        (Op::Minimum, ..) => [y, x][usize::from(is(|order| order.is_lt()) || x.parts().0.is_nan())],
        (_, Int(x), Int(y)) => Int(match op {
            Op::Add => x + y,
            Op::Subtract => x - y,
            Op::Multiply => x.wrapping_mul(y),
            Op::FloorDivide | Op::Remainder | Op::TruncDivide | Op::Fmod if y == 0 => 0,
            Op::FloorDivide => floor(x, y),
            Op::Remainder => x - y * floor(x, y),
            Op::TruncDivide => x / y,
            Op::Fmod => x % y,
            Op::Pow if y < 0 => 0,
            Op::Pow => (0..2)
                .fold(x.wrapping_pow((y >> 32) as u32), |x, _| x.wrapping_pow(1 << 16))
                .wrapping_mul(x.wrapping_pow(y as u32)),
            Op::BitwiseAnd | Op::LogicalAnd => x & y,
            Op::BitwiseOr | Op::LogicalOr => x | y,
            Op::BitwiseXor | Op::LogicalXor => x ^ y,
            Op::LeftShift => x << if (0..bits).contains(&y) { y } else { bits },
            Op::RightShift => x >> if (0..bits).contains(&y) { y } else { bits },
            _ => unreachable!("{op:?} takes no integers"),
        }),
        (Op::Add, Real(x), Real(y)) => Real(x + y),
        (Op::Subtract, Real(x), Real(y)) => Real(x - y),
        (Op::Multiply, Real(x), Real(y)) => Real(x * y),
        (Op::Divide, Real(x), Real(y)) => Real(x / y),
        (Op::CopySign, Real(x), Real(y)) => Real(x.copysign(y)),
        (Op::Complex, Real(x), Real(y)) => Complex(x, y),
        (Op::NextAfter, Real(x), Real(y)) => Real(next_after(x, y, dtype)),
        (Op::Add, Complex(a, b), Complex(c, d)) => Complex(a + c, b + d),
        (Op::Subtract, Complex(a, b), Complex(c, d)) => Complex(a - c, b - d),
        _ => return None,
    })
}

/// Steps further and further from `x` until rounding no longer brings it back.
fn next_after(x: f64, y: f64, dtype: DType) -> f64 {
    if x == y || x.is_nan() || y.is_nan() {
        return if x.is_nan() { x } else { y };
    }
    let near = if x < y { x.next_up() } else { x.next_down() };
    if dtype == DType::F64 {
        return near;
    }
    let limit = if dtype == DType::F16 { 65536.0 } else { 2f64.powi(128) };
    let (start, step) = (x.clamp(-limit, limit), (x.abs().min(limit) * 1e-9).max(1e-46).copysign(y - x));
    (0..).map(|n| Real(start + step * 1.5f64.powi(n)).to(dtype).parts().0).find(|&next| next != x).unwrap()
}

fn expected(op: ElementOp, dtype: DType, operands: &[Value]) -> Option<Value> {
    let exact = match op {
        ElementOp::Unary(UnaryOp::BitwiseInvert) if dtype == DType::Bool => unary(UnaryOp::LogicalNot, operands[0])?,
        ElementOp::Unary(op) => unary(op, operands[0])?,
        ElementOp::Binary(op) => binary(op, operands[0], operands[1], dtype)?,
        ElementOp::Select => operands[if operands[0] == Int(0) { 2 } else { 1 }],
        ElementOp::Cast(_) => operands[0],
    };
    Some(exact.to(op.result(dtype)?))
}

struct Rig {
    operands: [Fenced; 3],
    out: Fenced,
}

impl Rig {
    fn new() -> Self {
        Rig { operands: [(); 3].map(|_| Fenced::new(1 << 20)), out: Fenced::new(1 << 20) }
    }

    /// Runs a kernel on operands of `len` values or of one, into operand `donor` if its elements allow.
    fn check(&mut self, op: ElementOp, dtype: DType, values: &[Vec<Value>], len: usize, donor: usize, high: bool) {
        let result = op.result(dtype).unwrap();
        let mut out = self.out.place(&vec![0xa5; len * result.size()], high).as_mut_ptr();
        let mut operands = vec![];
        for (index, (values, memory)) in values.iter().zip(&mut self.operands).enumerate() {
            let dtype = operand_dtype(op, dtype, index);
            let ptr = memory.place(&encode(values, dtype), high).as_mut_ptr();
            let repeats = values.len() != len;
            if index == donor && !repeats && dtype.size() == result.size() {
                out = ptr;
            }
            operands.push(Operand { ptr, repeats });
        }
        unsafe { element(op, dtype).unwrap()(out, operands.as_ptr(), len) };
        let results = decode(unsafe { std::slice::from_raw_parts(out, len * result.size()) }, result);
        for (at, got) in results.into_iter().enumerate() {
            let inputs: Vec<_> = values.iter().map(|values| values[at % values.len()]).collect();
            let Some(want) = expected(op, dtype, &inputs) else { return };
            assert_eq!(got, want, "{op:?} of {dtype} {inputs:?}, at {at} of {len}");
        }
    }
}

fn operand_dtype(op: ElementOp, dtype: DType, index: usize) -> DType {
    if op == ElementOp::Select && index == 0 { DType::Bool } else { dtype }
}

#[test]
fn every_admitted_dtype_has_a_kernel() {
    for (op, dtype) in operations().flat_map(|op| DType::ALL.map(|dtype| (op, dtype))) {
        assert!(!is_required(op, dtype) || element(op, dtype).is_some(), "{op:?} of {dtype}");
    }
}

#[test]
fn results_are_exact_at_any_length_repeating_or_in_place() {
    let (mut rig, mut random) = (Rig::new(), Random(1));
    for (op, dtype) in operations().flat_map(|op| DType::ALL.map(|dtype| (op, dtype))) {
        for len in LENGTHS.into_iter().filter(|_| is_required(op, dtype)) {
            for repeating in 0..1 << op.arity() {
                let operand = |index: usize| {
                    let len = if repeating >> index & 1 == 1 { 1 } else { len };
                    (0..len).map(|_| random.awkward(operand_dtype(op, dtype, index))).collect()
                };
                let values: Vec<Vec<_>> = (0..op.arity()).map(operand).collect();
                rig.check(op, dtype, &values, len, random.below(op.arity() + 1), random.below(2) == 0);
            }
        }
    }
}

#[test]
fn division_by_a_repeating_divisor_is_exact_beside_its_multiples() {
    let (mut rig, mut random) = (Rig::new(), Random(2));
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.kind() == Kind::Integer) {
        let (low, high) = dtype.integer_range().unwrap();
        for _ in 0..400 {
            let Int(divisor) = random.awkward(dtype) else { unreachable!() };
            let multiples = [low, high, high / 3, 0].map(|x| x - x.checked_rem(divisor).unwrap_or(0));
            let dividends = multiples.into_iter().chain([low, high]).flat_map(|x| [x - 1, x, x + 1]);
            let values = [dividends.map(|x| Int(x).to(dtype)).collect(), vec![Int(divisor)]];
            for op in [BinaryOp::FloorDivide, BinaryOp::Remainder, BinaryOp::TruncDivide, BinaryOp::Fmod] {
                rig.check(ElementOp::Binary(op), dtype, &values, values[0].len(), 0, true);
            }
        }
    }
}

#[test]
fn doubles_beside_every_tie_round_once_to_the_half_types() {
    let mut rig = Rig::new();
    for dtype in [DType::F16, DType::BF16] {
        let all = decode(&(0..0x8000).flat_map(u16::to_le_bytes).collect::<Vec<_>>(), dtype);
        rig.check(ElementOp::Cast(DType::F64), dtype, std::slice::from_ref(&all), all.len(), 1, true);
        let ties = all.windows(2).map(|pair| (pair[0].parts().0 + pair[1].parts().0) / 2.0);
        let values: Vec<_> = ties.flat_map(|tie| [tie.next_down(), tie, -tie.next_up()]).map(Real).collect();
        rig.check(ElementOp::Cast(dtype), DType::F64, std::slice::from_ref(&values), values.len(), 1, true);
    }
}
