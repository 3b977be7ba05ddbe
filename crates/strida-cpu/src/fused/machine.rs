//! The accumulator machine: one loop with one `match`, whose vectors stay in registers between instructions.
//!
//! It holds only operations of a few processor instructions. A call in any arm would spill the accumulator in all.

use strida_core::DType;
use strida_core::op::{BinaryOp, ElementOp, UnaryOp};
use strida_simd::{Select, Simd, SimdFloat, SimdFloatElement, dispatch, stream};

/// Vectors in the accumulator, by their width. More spread the cost of each dispatch, until they run out of registers
/// or a pass reads more cache lines of each operand than can be in flight.
const UNROLL_WIDE: usize = 8;
const UNROLL_NARROW: usize = 12;
/// Vectors in the accumulator for what is left of a row after the whole passes.
const UNROLL_END: usize = 4;

/// What an instruction does with the accumulator, `a`, and its operand: dense elements `x`, or one repeated `s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    Load,
    LoadScalar,
    Store,
    /// A store that bypasses the cache.
    Stream,
    Negative,
    Abs,
    Square,
    Sqrt,
    Relu,
    Add,
    AddScalar,
    Subtract,
    SubtractScalar,
    /// `x - a`
    SubtractFrom,
    SubtractFromScalar,
    Multiply,
    MultiplyScalar,
    Divide,
    DivideScalar,
    /// `x / a`
    DivideInto,
    DivideIntoScalar,
    Maximum,
    MaximumScalar,
    Minimum,
    MinimumScalar,
}

/// How the machine does a step.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Unary(Opcode),
    /// The opcodes for a dense and a repeated operand when the accumulator is on the left, and when on the right.
    Binary([Opcode; 2], Option<[Opcode; 2]>),
}

/// The form of `op` on `dtype`, if the machine has one.
pub(super) fn form(op: ElementOp, dtype: DType) -> Option<Form> {
    use Opcode::*;
    if !matches!(dtype, DType::F32 | DType::F64) {
        return None;
    }
    Some(match op {
        ElementOp::Unary(UnaryOp::Negative) => Form::Unary(Negative),
        ElementOp::Unary(UnaryOp::Abs) => Form::Unary(Abs),
        ElementOp::Unary(UnaryOp::Square) => Form::Unary(Square),
        ElementOp::Unary(UnaryOp::Sqrt) => Form::Unary(Sqrt),
        ElementOp::Unary(UnaryOp::Relu) => Form::Unary(Relu),
        ElementOp::Binary(BinaryOp::Add) => Form::Binary([Add, AddScalar], Some([Add, AddScalar])),
        ElementOp::Binary(BinaryOp::Subtract) => {
            Form::Binary([Subtract, SubtractScalar], Some([SubtractFrom, SubtractFromScalar]))
        }
        ElementOp::Binary(BinaryOp::Multiply) => {
            Form::Binary([Multiply, MultiplyScalar], Some([Multiply, MultiplyScalar]))
        }
        ElementOp::Binary(BinaryOp::Divide) => {
            Form::Binary([Divide, DivideScalar], Some([DivideInto, DivideIntoScalar]))
        }
        // Exchanging their operands could change the sign of a zero.
        ElementOp::Binary(BinaryOp::Maximum) => Form::Binary([Maximum, MaximumScalar], None),
        ElementOp::Binary(BinaryOp::Minimum) => Form::Binary([Minimum, MinimumScalar], None),
        _ => return None,
    })
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub(super) opcode: Opcode,
    pub(super) operand: *mut u8,
}

/// Runs `code` on `len` elements. If `repeatable`, running it twice on an element does no harm.
///
/// # Safety
///
/// Each operand is valid for `len` elements, or for one where its opcode says so. That of a `Stream` is aligned to a
/// cache line, and the thread fences its streams before the memory is used.
pub(super) type Machine = unsafe fn(code: &mut [Instruction], len: usize, repeatable: bool);

/// The machine for `f32` or `f64`.
pub(super) fn machine(dtype: DType) -> Machine {
    unsafe fn entry<T: SimdFloatElement>(code: &mut [Instruction], len: usize, repeatable: bool) {
        // SAFETY: the conditions are those of `Machine`.
        dispatch!(simd => unsafe { run::<_, T::Native<_>>(simd, code, len, repeatable) });
    }
    if dtype == DType::F32 { entry::<f32> } else { entry::<f64> }
}

#[inline(always)]
unsafe fn run<S: Simd, V: SimdFloat<S>>(simd: S, code: &mut [Instruction], len: usize, repeatable: bool) {
    let (mut at, width) = (0, UNROLL_END * V::LEN);
    // SAFETY: every pass stays below `len`, and only those that start on a multiple of a cache line stream.
    unsafe {
        if size_of::<V::Array>() == 64 {
            passes::<S, V, UNROLL_WIDE>(simd, code, &mut at, len);
        } else {
            passes::<S, V, UNROLL_NARROW>(simd, code, &mut at, len);
        }
        loop {
            passes::<S, V, UNROLL_END>(simd, code, &mut at, len);
            if at == len {
                return;
            }
            for instruction in code.iter_mut().filter(|instruction| instruction.opcode == Opcode::Stream) {
                instruction.opcode = Opcode::Store;
            }
            if !repeatable || len < width {
                break;
            }
            // The ragged end is cheapest as one more pass that overlaps the last.
            at = len - width;
        }
        for at in (at..len).step_by(V::LEN) {
            pass::<S, V, 1>(simd, code, at, V::LEN.min(len - at));
        }
    }
}

/// Runs as many whole passes of `N` vectors as fit between `at` and `len`.
#[inline(always)]
unsafe fn passes<S: Simd, V: SimdFloat<S>, const N: usize>(simd: S, code: &[Instruction], at: &mut usize, len: usize) {
    while *at + N * V::LEN <= len {
        // SAFETY: the pass stays below `len`.
        unsafe { pass::<S, V, N>(simd, code, *at, V::LEN) };
        *at += N * V::LEN;
    }
}

/// Runs `code` on `N` vectors from element `at`, touching `lanes` elements of each.
#[inline(always)]
unsafe fn pass<S: Simd, V: SimdFloat<S>, const N: usize>(simd: S, code: &[Instruction], at: usize, lanes: usize) {
    let zero = V::splat(simd, V::Element::default());
    let mut accumulator = [zero; N];
    for instruction in code {
        let operand = instruction.operand.cast::<V::Element>();
        let address = |vector: usize| operand.wrapping_add(at + vector * V::LEN);
        macro_rules! update {
            (|$a:pat_param| $value:expr) => {
                for vector in &mut accumulator {
                    let $a = *vector;
                    *vector = $value;
                }
            };
            (|$a:pat_param, $x:ident: dense| $value:expr) => {
                for (index, vector) in accumulator.iter_mut().enumerate() {
                    // SAFETY: the operand has `lanes` elements there.
                    let ($a, $x) = (*vector, unsafe { load::<S, V>(simd, address(index), lanes) });
                    *vector = $value;
                }
            };
            (|$a:pat_param, $s:ident: scalar| $value:expr) => {{
                // SAFETY: the operand is one element.
                let $s = V::splat(simd, unsafe { *operand });
                update!(|$a| $value)
            }};
        }
        match instruction.opcode {
            Opcode::Load => update!(|_, x: dense| x),
            Opcode::LoadScalar => update!(|_, s: scalar| s),
            Opcode::Store => {
                for (index, vector) in accumulator.into_iter().enumerate() {
                    // SAFETY: the operand has `lanes` elements there.
                    unsafe { store(address(index), vector, lanes) };
                }
            }
            Opcode::Stream => {
                for (index, vector) in accumulator.into_iter().enumerate() {
                    // SAFETY: only whole, aligned passes stream.
                    unsafe { stream(address(index), vector) };
                }
            }
            Opcode::Negative => update!(|a| -a),
            Opcode::Abs => update!(|a| a.abs()),
            Opcode::Square => update!(|a| a * a),
            Opcode::Sqrt => update!(|a| a.sqrt()),
            Opcode::Relu => update!(|a| a.simd_le(zero).select(zero, a)),
            Opcode::Add => update!(|a, x: dense| a + x),
            Opcode::AddScalar => update!(|a, s: scalar| a + s),
            Opcode::Subtract => update!(|a, x: dense| a - x),
            Opcode::SubtractScalar => update!(|a, s: scalar| a - s),
            Opcode::SubtractFrom => update!(|a, x: dense| x - a),
            Opcode::SubtractFromScalar => update!(|a, s: scalar| s - a),
            Opcode::Multiply => update!(|a, x: dense| a * x),
            Opcode::MultiplyScalar => update!(|a, s: scalar| a * s),
            Opcode::Divide => update!(|a, x: dense| a / x),
            Opcode::DivideScalar => update!(|a, s: scalar| a / s),
            Opcode::DivideInto => update!(|a, x: dense| x / a),
            Opcode::DivideIntoScalar => update!(|a, s: scalar| s / a),
            Opcode::Maximum => update!(|a, x: dense| (a.simd_gt(x) | a.is_nan()).select(a, x)),
            Opcode::MaximumScalar => update!(|a, s: scalar| (a.simd_gt(s) | a.is_nan()).select(a, s)),
            Opcode::Minimum => update!(|a, x: dense| (a.simd_lt(x) | a.is_nan()).select(a, x)),
            Opcode::MinimumScalar => update!(|a, s: scalar| (a.simd_lt(s) | a.is_nan()).select(a, s)),
        }
    }
}

/// Reads `lanes` elements, and repeats the last to fill the vector.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdFloat<S>>(simd: S, from: *const V::Element, lanes: usize) -> V {
    // SAFETY: the caller vouches for `lanes` elements.
    unsafe {
        if lanes == V::LEN {
            V::load_array(simd, from.cast::<V::Array>().read_unaligned())
        } else {
            V::from_fn(
                simd,
                #[inline(always)]
                |lane| *from.add(lane.min(lanes - 1)),
            )
        }
    }
}

#[inline(always)]
unsafe fn store<S: Simd, V: SimdFloat<S>>(to: *mut V::Element, vector: V, lanes: usize) {
    // SAFETY: the caller vouches for `lanes` elements.
    unsafe {
        if lanes == V::LEN {
            to.cast::<V::Array>().write_unaligned(vector.to_array());
        } else {
            to.copy_from_nonoverlapping(vector.as_slice().as_ptr(), lanes);
        }
    }
}
