//! The accumulator machine: one loop with one `match`, whose vectors stay in registers between instructions.
//!
//! It holds only operations of a few processor instructions. A call in any arm would spill the accumulator in all.

use strida_core::DType;
use strida_simd::{CACHE_LINE, Select, Simd, SimdFloat, SimdFloatElement, dispatch, stream};

use super::instruction::{Instruction, KINDS, Opcode, steps};

/// Vectors in the accumulator, by their width. More spread the cost of each dispatch, until they run out of registers
/// or a pass reads more cache lines of each operand than can be in flight.
const UNROLL_WIDE: usize = 8;
const UNROLL_NARROW: usize = 12;
/// Vectors in the accumulator for what is left of a row after the whole passes.
const UNROLL_END: usize = 4;
/// The bytes that the largest accumulator takes when it is set aside.
pub(super) const SPILL_BYTES: usize = UNROLL_WIDE * 64;

/// Where an operand's elements are.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) start: *mut u8,
    /// What an element's index is masked with: all ones, or zero for a spill, which every pass uses afresh.
    pub(super) mask: usize,
}

/// What a run may assume about its results.
#[derive(Clone, Copy)]
pub(crate) struct Writes {
    /// None overwrites an input, so computing an element twice does no harm.
    pub(crate) apart: bool,
    /// They are too large to stay in cache.
    pub(crate) stream: bool,
}

/// Runs `code`, which ends with a store that is not part of a pair, on `len` elements.
///
/// # Safety
///
/// Each slot in the code has a place, which is valid for `len` elements, or for one where the opcode says so, or for
/// [`SPILL_BYTES`] if its mask is zero. If results stream, the thread fences its streams before they are used.
pub(super) type Machine = unsafe fn(code: &[Instruction], places: &[Place], len: usize, writes: Writes);

/// The machine for `f32` or `f64`.
pub(super) fn machine(dtype: DType) -> Machine {
    unsafe fn entry<T: SimdFloatElement>(code: &[Instruction], places: &[Place], len: usize, writes: Writes) {
        // SAFETY: the conditions are those of `Machine`.
        dispatch!(simd => unsafe { run::<_, T::Native<_>>(simd, code, places, len, writes) });
    }
    if dtype == DType::F32 { entry::<f32> } else { entry::<f64> }
}

#[inline(always)]
unsafe fn run<S: Simd, V: SimdFloat<S>>(simd: S, code: &[Instruction], places: &[Place], len: usize, writes: Writes) {
    let mut pass = Pass { simd, places, at: 0, lanes: V::LEN, stream: writes.stream };
    let width = UNROLL_END * V::LEN;
    // SAFETY: every pass stays below `len`.
    unsafe {
        if cfg!(debug_assertions) {
            // Unoptimised, every arm of a whole pass would keep a copy of every step, and overflow the stack.
        } else if size_of::<V::Array>() == 64 {
            pass.run_whole::<V, UNROLL_WIDE>(code, len, writes);
        } else {
            pass.run_whole::<V, UNROLL_NARROW>(code, len, writes);
        }
        while pass.at + width <= len || (pass.at < len && writes.apart && width <= len) {
            if pass.at + width > len {
                (pass.at, pass.stream) = (len - width, false);
            }
            pass.run_stepwise::<V, UNROLL_END>(code);
        }
        while pass.at < len {
            (pass.lanes, pass.stream) = (V::LEN.min(len - pass.at), false);
            pass.run_stepwise::<V, 1>(code);
        }
    }
}

/// One trip through the code, on an accumulator's worth of elements.
struct Pass<'a, S> {
    simd: S,
    places: &'a [Place],
    /// The first element.
    at: usize,
    /// The elements of each vector that exist.
    lanes: usize,
    stream: bool,
}

impl<S: Simd> Pass<'_, S> {
    /// Makes as many passes of `N` vectors as end by `len`, with one dispatch for each instruction.
    #[inline(always)]
    unsafe fn run_whole<V: SimdFloat<S>, const N: usize>(&mut self, code: &[Instruction], len: usize, writes: Writes) {
        let mut accumulator = [V::splat(self.simd, V::Element::default()); N];
        // The closing store needs no dispatch.
        let Some((last, body)) = code.split_last() else { return };
        let (closing, result) = last.step();
        while self.at + N * V::LEN <= len {
            for instruction in body {
                let [first, second] = instruction.slots;
                const _: () = assert!(KINDS == 84, "there is one arm for each kind");
                seq_macro::seq!(KIND in 0..84 {
                    match instruction.kind() {
                        // SAFETY: the caller vouches for the slots.
                        #(KIND => unsafe {
                            self.step(const { steps(KIND).0 }, &mut accumulator, first, second);
                            if let Some(opcode) = const { steps(KIND).1 } {
                                self.step(opcode, &mut accumulator, second, second);
                            }
                        })*
                        // SAFETY: an instruction's kind is below `KINDS`.
                        _ => unsafe { std::hint::unreachable_unchecked() },
                    }
                });
            }
            // SAFETY: as above.
            unsafe {
                match closing {
                    Opcode::Stream => self.step(Opcode::Stream, &mut accumulator, result as u32, 0),
                    _ => self.step(Opcode::Store, &mut accumulator, result as u32, 0),
                }
            }
            self.at += N * V::LEN;
            if self.at < len && writes.apart && !writes.stream {
                // The ragged end is cheapest as one more pass that overlaps the last.
                self.at = self.at.min(len - N * V::LEN);
            }
        }
    }

    /// Makes one pass of `N` vectors, with one dispatch for each step, which takes far less code.
    #[inline(always)]
    unsafe fn run_stepwise<V: SimdFloat<S>, const N: usize>(&mut self, code: &[Instruction]) {
        let mut accumulator = [V::splat(self.simd, V::Element::default()); N];
        for instruction in code {
            let ([first, second], (opcode, mut then)) = (instruction.slots, steps(instruction.kind()));
            let mut next = Some((opcode, first));
            while let Some((opcode, slot)) = next {
                // SAFETY: the caller vouches for the slots.
                unsafe { self.step(opcode, &mut accumulator, slot, second) };
                next = then.take().map(|opcode| (opcode, second));
            }
        }
        self.at += N * V::LEN;
    }

    #[inline(always)]
    unsafe fn step<V: SimdFloat<S>, const N: usize>(
        &self,
        opcode: Opcode,
        accumulator: &mut [V; N],
        slot: u32,
        scale: u32,
    ) {
        let Pass { simd, lanes, .. } = *self;
        // SAFETY: the caller vouches that both slots have places.
        let (place, scale) =
            unsafe { (self.places.get_unchecked(slot as usize), self.places.get_unchecked(scale as usize)) };
        let dense = place.start.cast::<V::Element>().wrapping_add(self.at & place.mask);
        let zero = V::splat(simd, V::Element::default());
        macro_rules! update {
            (|$a:pat_param| $value:expr) => {
                for index in 0..N {
                    let $a = accumulator[index];
                    accumulator[index] = $value;
                }
            };
            (|$a:pat_param, $x:ident: dense| $value:expr) => {
                for index in 0..N {
                    // SAFETY: the operand has `lanes` elements there.
                    let $x = unsafe { load::<S, V>(simd, dense.add(index * V::LEN), lanes) };
                    let $a = accumulator[index];
                    accumulator[index] = $value;
                }
            };
            (|$a:pat_param, $s:ident: scalar| $value:expr) => {{
                // SAFETY: the operand is one element.
                let $s = V::splat(simd, unsafe { *place.start.cast::<V::Element>() });
                update!(|$a| $value)
            }};
            (|$a:pat_param, $x:ident * $s:ident| $value:expr) => {{
                // SAFETY: the scale is one element.
                let $s = V::splat(simd, unsafe { *scale.start.cast::<V::Element>() });
                update!(|$a, $x: dense| $value)
            }};
        }
        match opcode {
            Opcode::Load => update!(|_, x: dense| x),
            Opcode::LoadScalar => update!(|_, s: scalar| s),
            Opcode::Stream if self.stream && dense.addr().is_multiple_of(CACHE_LINE) => {
                for (index, &vector) in accumulator.iter().enumerate() {
                    // SAFETY: only passes of whole vectors stream, and this one is aligned.
                    unsafe { stream(dense.add(index * V::LEN), vector) };
                }
            }
            Opcode::Store | Opcode::Stream => {
                for (index, &vector) in accumulator.iter().enumerate() {
                    // SAFETY: the operand has `lanes` elements there.
                    unsafe { store(dense.add(index * V::LEN), vector, lanes) };
                }
            }
            Opcode::Negative => update!(|a| -a),
            Opcode::Abs => update!(|a| a.abs()),
            Opcode::Square => update!(|a| a * a),
            Opcode::Sqrt => update!(|a| a.sqrt()),
            Opcode::Relu => update!(|a| a.simd_le(zero).select(zero, a)),
            Opcode::Add => update!(|a, x: dense| a + x),
            Opcode::AddScalar => update!(|a, s: scalar| a + s),
            Opcode::AddScaled => update!(|a, x * s| a + x * s),
            Opcode::Subtract => update!(|a, x: dense| a - x),
            Opcode::SubtractScalar => update!(|a, s: scalar| a - s),
            Opcode::SubtractScaled => update!(|a, x * s| a - x * s),
            Opcode::SubtractFrom => update!(|a, x: dense| x - a),
            Opcode::SubtractFromScalar => update!(|a, s: scalar| s - a),
            Opcode::Multiply => update!(|a, x: dense| a * x),
            Opcode::MultiplyScalar => update!(|a, s: scalar| a * s),
            Opcode::MultiplyScaled => update!(|a, x * s| a * (x * s)),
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
            strida_simd::load(simd, from)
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
            strida_simd::store(to, vector);
        } else {
            to.copy_from_nonoverlapping(vector.as_slice().as_ptr(), lanes);
        }
    }
}
