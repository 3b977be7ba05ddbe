//! What [`Kernel`](strida_math::Kernel) promises: results that depend on nothing but their own operands, in place or
//! not, and no write beyond them.

use strida_math::Operand;

use crate::harness::{Function, PRECISIONS, Precision, Random, same, special_numbers};
use crate::{complex, real};

/// Elements in a run: more than two of the widest groups.
const LEN: usize = 150;

/// Calls `check` with each kernel, operands that are usual at first and then of every kind, and the result of computing
/// each element alone.
fn for_each_kernel(check: impl Fn(Function, Precision, &[&[f64]], &[f64])) {
    let unary = real::UNARY.map(|row| row.0).into_iter().chain(complex::UNARY.map(|row| row.0)).map(|f| (f, 1));
    for (function, arity) in unary.chain(real::BINARY.into_iter().chain(complex::BINARY).map(|f| (f, 2))) {
        for precision in PRECISIONS {
            let (mut random, special, parts) = (Random(1), special_numbers(precision), function.parts.0);
            let mut number = |i: usize| match i % 3 {
                0 if i > LEN * parts / 2 => special[random.between(0.0, 19.9) as usize],
                1 if i > LEN * parts / 2 => random.number(precision),
                _ => precision.round(random.between(0.1, 1.5)),
            };
            let operands: Vec<Vec<_>> = (0..arity).map(|_| (0..LEN * parts).map(&mut number).collect()).collect();
            let operands: Vec<_> = operands.iter().map(Vec::as_slice).collect();
            let alone: Vec<_> =
                (0..LEN).flat_map(|i| function.call(precision, &run(function, &operands, i, 1))).collect();
            check(function, precision, &operands, &alone);
        }
    }
}

/// The `len` elements of each operand from `start` on.
fn run<'a>(function: Function, operands: &[&'a [f64]], start: usize, len: usize) -> Vec<&'a [f64]> {
    operands.iter().map(|numbers| &numbers[start * function.parts.0..][..len * function.parts.0]).collect()
}

fn assert_same(function: Function, precision: Precision, got: &[f64], expected: &[f64]) {
    assert_eq!(got.len(), expected.len());
    for (&got, &expected) in got.iter().zip(expected) {
        assert!(same(got, expected), "{} {precision:?}: {got:e} instead of {expected:e}", function.name);
    }
}

#[test]
fn a_result_depends_on_neither_position_nor_length() {
    for_each_kernel(|function, precision, operands, alone| {
        for len in 0..=LEN {
            for start in [0, LEN - len] {
                let got = function.call(precision, &run(function, operands, start, len));
                assert_same(function, precision, &got, &alone[start * function.parts.1..][..len * function.parts.1]);
            }
        }
    });
}

#[test]
fn a_repeating_operand_acts_as_its_copies() {
    for_each_kernel(|function, precision, operands, _| {
        for (which, element, len) in (0..operands.len()).flat_map(|which| [(which, 0, 3), (which, LEN - 1, LEN)]) {
            let one = run(function, operands, element, 1)[which];
            let copies = one.repeat(len);
            let [got, expected] = [one, &copies].map(|replacement| {
                let mut operands = run(function, operands, 0, len);
                operands[which] = replacement;
                function.call_on(precision, &operands, len)
            });
            assert_same(function, precision, &got, &expected);
        }
    });
}

#[test]
fn a_result_may_replace_an_operand_and_nothing_after_it() {
    for_each_kernel(|function, precision, operands, alone| {
        let (parts, result_parts) = function.parts;
        for which in (0..operands.len()).filter(|_| parts == result_parts) {
            for len in (0..20).chain([63, 65, LEN - 1]) {
                let mut memory: Vec<_> = operands.iter().map(|numbers| precision.encode(numbers)).collect();
                let pointers: Vec<_> = memory.iter_mut().map(|words| words.as_mut_ptr().cast::<u8>()).collect();
                let inputs: Vec<_> = pointers.iter().map(|&ptr| Operand { ptr, repeats: false }).collect();
                // SAFETY: every operand has `LEN` elements, and the result takes the place of one.
                unsafe { function.kernels[precision as usize](pointers[which], inputs.as_ptr(), len) };
                let expected = [&alone[..len * parts], &operands[which][len * parts..]].concat();
                assert_same(function, precision, &precision.decode(&memory[which], LEN * parts), &expected);
            }
        }
    });
}
