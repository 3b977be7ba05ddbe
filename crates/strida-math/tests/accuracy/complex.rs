//! The complex functions' errors, special values and branch cuts.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use crate::harness::Precision::Double;
use crate::harness::{Function, PRECISIONS, Precision, Random, assert_within, complex, same, special_numbers};
use crate::wide::{Wide, wide};

const SAMPLES: usize = 2_500;
const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

type Z = [Wide; 2];

fn abs([x, y]: Z) -> Wide {
    (x * x + y * y).sqrt()
}

fn multiply([a, b]: Z, [c, d]: Z) -> Z {
    [a * c - b * d, a * d + b * c]
}

fn divide(z: Z, [c, d]: Z) -> Z {
    multiply(z, [c, -d]).map(|part| part / (c * c + d * d))
}

fn reciprocal(z: Z) -> Z {
    divide([wide(1.0), wide(0.0)], z)
}

fn sqrt([x, y]: Z) -> Z {
    let large = ((abs([x, y]) + x.abs()) * 0.5).sqrt();
    let small = y.abs() / large * 0.5;
    let [re, im] = if x.is_negative() { [small, large] } else { [large, small] };
    [re, im.negated_if(y.is_negative())]
}

fn exp([x, y]: Z) -> Z {
    let (sin, cos) = y.sin_cos();
    [x.exp() * cos, x.exp() * sin]
}

fn expm1([x, y]: Z) -> Z {
    let half = (y * 0.5).sin_cos().0;
    [x.expm1() * y.sin_cos().1 - half * half * 2.0, exp([x, y])[1]]
}

fn log([x, y]: Z) -> Z {
    [abs([x, y]).log(), y.atan2(x)]
}

fn log1p([x, y]: Z) -> Z {
    let [re, im] = log([x + 1.0, y]);
    [if abs([x, y]).order() < -1 { (x * (x + 2.0) + y * y).log1p() * 0.5 } else { re }, im]
}

fn sinh([x, y]: Z) -> Z {
    let ((sinh, cosh), (sin, cos)) = (x.sinh_cosh(), y.sin_cos());
    [sinh * cos, cosh * sin]
}

fn cosh([x, y]: Z) -> Z {
    let ((sinh, cosh), (sin, cos)) = (x.sinh_cosh(), y.sin_cos());
    [cosh * cos, sinh * sin]
}

fn tanh(z: Z) -> Z {
    divide(sinh(z), cosh(z))
}

/// `log(z + sqrt(z^2 + 1))`, in the right half-plane, where the sum does not cancel.
fn asinh(z: Z) -> Z {
    let flip = z[0].is_negative();
    let z = z.map(|part| part.negated_if(flip));
    let square = multiply(z, z);
    let [a, b] = sqrt([z[0] * z[0] + (-(z[1] * z[1]) + 1.0), square[1]]);
    let [c, d] = divide(square, [a + 1.0, b]);
    log1p([z[0] + c, z[1] + d]).map(|part| part.negated_if(flip))
}

fn acosh([x, y]: Z) -> Z {
    let [a, b] = multiply(sqrt([x - 1.0, y]), sqrt([x + 1.0, y]));
    log1p([x - 1.0 + a, y + b])
}

fn acos(z: Z) -> Z {
    let [re, im] = acosh(z);
    [im.abs(), re.negated_if(!z[1].is_negative())]
}

fn atanh([x, y]: Z) -> Z {
    let ([a, b], [c, d]) = (log1p([x, y]), log1p([-x, -y]));
    [(a - c) * 0.5, (b - d) * 0.5]
}

/// `-i function(iz)`.
fn turned(function: fn(Z) -> Z, [x, y]: Z) -> Z {
    let [re, im] = function([-y, x]);
    [im, -re]
}

/// A function, which part of its operand is an angle, and its reference.
type Unary = (Function, Option<usize>, fn(Z) -> Z);

pub(crate) const UNARY: [Unary; 25] = [
    (complex!(sqrt), None, sqrt),
    (complex!(rsqrt), None, |z| reciprocal(sqrt(z))),
    (complex!(reciprocal), None, reciprocal),
    (complex!(sign), None, |z| z.map(|part| part / abs(z))),
    (complex!(exp), Some(1), exp),
    (complex!(exp2), Some(1), |z| exp(z.map(|part| part * wide(2.0).log()))),
    (complex!(expm1), Some(1), expm1),
    (complex!(log), None, log),
    (complex!(log2), None, |z| log(z).map(|part| part / wide(2.0).log())),
    (complex!(log10), None, |z| log(z).map(|part| part / wide(10.0).log())),
    (complex!(log1p), None, log1p),
    (complex!(sin), Some(0), |z| turned(sinh, z)),
    (complex!(cos), Some(0), |[x, y]| cosh([-y, x])),
    (complex!(tan), Some(0), |z| turned(tanh, z)),
    (complex!(asin), None, |z| turned(asinh, z)),
    (complex!(acos), None, acos),
    (complex!(atan), None, |z| turned(atanh, z)),
    (complex!(sinh), Some(1), sinh),
    (complex!(cosh), Some(1), cosh),
    (complex!(tanh), Some(1), tanh),
    (complex!(asinh), None, asinh),
    (complex!(acosh), None, acosh),
    (complex!(atanh), None, atanh),
    (complex!(abs), None, |z| [abs(z), wide(0.0)]),
    (complex!(angle), None, |[x, y]| [y.atan2(x), wide(0.0)]),
];

pub(crate) const BINARY: [Function; 3] = [complex!(multiply), complex!(divide), complex!(pow)];

fn widen(z: &[f64]) -> Z {
    [wide(z[0]), wide(z[1])]
}

/// The larger of the parts' errors, in ULP of the modulus.
fn error(precision: Precision, got: &[f64], exact: Z) -> f64 {
    got.iter().zip(exact).map(|(&got, part)| precision.error(got, part, abs(exact))).fold(0.0, f64::max)
}

#[test]
fn unary_functions_are_within_4_ulp_of_the_modulus() {
    for precision in PRECISIONS {
        let zs = Random(1).numbers(precision, 2 * SAMPLES);
        for (function, angle, reference) in UNARY {
            let results = function.call(precision, &[&zs]);
            let errors = (zs.chunks(2).zip(results.chunks(function.parts.1)))
                .filter(|(z, _)| angle.is_none_or(|part| z[part].abs() < 1e15))
                .map(|(z, got)| (error(precision, got, reference(widen(z))), z));
            assert_within(function, precision, 4.0, errors);
        }
    }
}

#[test]
fn tanh_meets_its_bound_where_roundings_pile_up() {
    let hard = [
        [0.00652259262278676, 3.9132628440856934],
        [0.006259538900327738, 5.507900219640734],
        [0.24356387555599213, 6.240015983581543],
        [0.2428413964573454, 487815898563291.9],
    ];
    for precision in PRECISIONS {
        let mut random = Random(7);
        let samples = (0..4 * SAMPLES).map(|_| [random.between(-8.0, 0.0).exp2(), random.between(-PI, PI)]);
        let zs: Vec<_> = samples.chain(hard).flatten().map(|part| precision.round(part)).collect();
        let results = complex!(tanh).call(precision, &[&zs]);
        let errors = zs.chunks(2).zip(results.chunks(2)).map(|(z, got)| (error(precision, got, tanh(widen(z))), z));
        assert_within(complex!(tanh), precision, 4.0, errors);
    }
}

#[test]
fn the_imaginary_part_of_tanh_keeps_its_sign_as_it_vanishes() {
    for precision in PRECISIONS {
        for (x, y) in [1000.0, INF].into_iter().flat_map(|x| [1.0_f64, 2.0, -1.0, -2.0].map(|y| (x, y))) {
            let got = complex!(tanh).call(precision, &[&[x, y]]);
            assert!(got[0] == 1.0 && same(got[1], 0.0 * (2.0 * y).sin()), "tanh({x} + {y}i) = {got:?}");
        }
    }
}

#[test]
fn the_logarithm_keeps_its_real_part_near_the_unit_circle() {
    for precision in PRECISIONS {
        let mut random = Random(2);
        let zs: Vec<_> = (0..SAMPLES)
            .flat_map(|_| {
                let (angle, radius) = (random.between(-PI, PI), 1.0 + random.between(-18.0, 0.0).exp2());
                [angle.cos(), angle.sin()].map(|part| precision.round(radius * part))
            })
            .collect();
        let results = complex!(log).call(precision, &[&zs]);
        let errors = zs.chunks(2).zip(results.chunks(2)).map(|(z, got)| {
            let exact = log(widen(z))[0];
            (precision.error(got[0], exact, exact), z)
        });
        assert_within(complex!(log), precision, 4.0, errors);
    }
}

#[test]
fn quotients_and_powers_meet_their_bounds() {
    for precision in PRECISIONS {
        let mut random = Random(3);
        let (zs, ws) = (random.numbers(precision, 8 * SAMPLES), random.numbers(precision, 8 * SAMPLES));
        let results = complex!(divide).call(precision, &[&zs, &ws]);
        let errors = (zs.chunks(2).zip(ws.chunks(2)).zip(results.chunks(2)))
            .map(|((z, w), got)| (error(precision, got, divide(widen(z), widen(w))), (z, w)));
        assert_within(complex!(divide), precision, 4.0, errors);

        let ws: Vec<_> = (0..4 * SAMPLES)
            .flat_map(|i| match i % 2 {
                0 => [random.between(-70.0, 70.0).round(), 0.0],
                _ => [random.between(-5.0, 5.0), random.between(-5.0, 5.0)].map(|part| precision.round(part)),
            })
            .collect();
        let results = complex!(pow).call(precision, &[&zs, &ws]);
        let errors = zs.chunks(2).zip(ws.chunks(2)).zip(results.chunks(2)).map(|((z, w), got)| {
            let exponent = multiply(widen(w), log(widen(z)));
            let condition = precision.pick(1.0, 1.0 + abs(widen(w)).to_f64() + abs(exponent).to_f64());
            let overflows = precision.round(exponent[0].exp().to_f64()) == INF && got.iter().any(|x| x.is_infinite());
            (if overflows { 0.0 } else { error(precision, got, exp(exponent)) / condition }, (z, w))
        });
        assert_within(complex!(pow), precision, 4.0, errors);
    }
}

#[test]
fn products_follow_the_plain_formula_and_commute() {
    for precision in PRECISIONS {
        let mut random = Random(4);
        let zs = [special_numbers(precision), random.numbers(precision, 2 * SAMPLES)].concat();
        let ws = random.numbers(precision, zs.len());
        let times = |a: f64, b: f64| precision.round(a * b);
        let plain = zs.chunks(2).zip(ws.chunks(2)).flat_map(|(z, w)| {
            [times(z[0], w[0]) - times(z[1], w[1]), times(z[0], w[1]) + times(z[1], w[0])].map(|x| precision.round(x))
        });
        for operands in [[&zs[..], &ws], [&ws, &zs]] {
            assert!(plain.clone().zip(complex!(multiply).call(precision, &operands)).all(|(a, b)| same(a, b)));
        }
    }
}

fn assert_gives(function: Function, precision: Precision, operands: &[&[f64]], expected: [f64; 2]) {
    let got = function.call(precision, operands);
    let agree = got.iter().zip(expected).all(|(&got, expected)| same(got, precision.round(expected)));
    assert!(agree, "{}{operands:?} = {got:?} in {precision:?}, not {expected:?}", function.name);
}

/// Operands in the upper half-plane, and their results. The conjugates follow.
type Cases = &'static [([f64; 2], [f64; 2])];

#[rustfmt::skip]
const ANNEX_G: [(Function, Cases); 11] = [
    (complex!(sqrt), &[
        ([0.0, 0.0], [0.0, 0.0]), ([-0.0, 0.0], [0.0, 0.0]), ([-4.0, 0.0], [0.0, 2.0]), ([NAN, INF], [INF, INF]),
        ([-INF, 1.0], [0.0, INF]), ([INF, 1.0], [INF, 0.0]), ([INF, NAN], [INF, NAN]), ([1.0, NAN], [NAN, NAN]),
    ]),
    (complex!(exp), &[
        ([-0.0, 0.0], [1.0, 0.0]), ([1.0, INF], [NAN, NAN]), ([INF, 0.0], [INF, 0.0]), ([-INF, 2.0], [-0.0, 0.0]),
        ([INF, 2.0], [-INF, INF]), ([INF, INF], [INF, NAN]), ([NAN, 0.0], [NAN, 0.0]), ([NAN, 1.0], [NAN, NAN]),
    ]),
    (complex!(exp2), &[([3.0, 0.0], [8.0, 0.0]), ([INF, 2.0], [INF, INF]), ([NAN, 0.0], [NAN, 0.0])]),
    (complex!(expm1), &[
        ([-0.0, 0.0], [0.0, 0.0]), ([INF, 0.0], [INF, 0.0]), ([-INF, 1.0], [-1.0, 0.0]), ([NAN, 0.0], [NAN, 0.0]),
    ]),
    (complex!(log), &[
        ([-0.0, 0.0], [-INF, PI]), ([0.0, 0.0], [-INF, 0.0]), ([-1.0, 0.0], [0.0, PI]), ([1.0, INF], [INF, FRAC_PI_2]),
        ([-INF, 1.0], [INF, PI]), ([INF, INF], [INF, FRAC_PI_4]), ([NAN, INF], [INF, NAN]), ([1.0, NAN], [NAN, NAN]),
    ]),
    (complex!(log1p), &[([-1.0, 0.0], [-INF, 0.0]), ([-2.0, 0.0], [0.0, PI]), ([INF, NAN], [INF, NAN])]),
    (complex!(sinh), &[
        ([-0.0, 0.0], [-0.0, 0.0]), ([0.0, INF], [0.0, NAN]), ([0.0, NAN], [0.0, NAN]), ([1.0, INF], [NAN, NAN]),
        ([INF, 0.0], [INF, 0.0]), ([-INF, 2.0], [INF, INF]), ([INF, NAN], [INF, NAN]), ([NAN, 0.0], [NAN, 0.0]),
    ]),
    (complex!(cosh), &[
        ([0.0, 0.0], [1.0, 0.0]), ([1.0, INF], [NAN, NAN]), ([INF, 0.0], [INF, 0.0]), ([-INF, 2.0], [-INF, -INF]),
        ([INF, NAN], [INF, NAN]), ([NAN, 0.0], [NAN, 0.0]),
    ]),
    (complex!(tanh), &[
        ([-0.0, 0.0], [-0.0, 0.0]), ([0.0, INF], [0.0, NAN]), ([1.0, INF], [NAN, NAN]), ([INF, 1.0], [1.0, 0.0]),
        ([-INF, INF], [-1.0, 0.0]), ([NAN, 0.0], [NAN, 0.0]), ([1000.0, 1.0], [1.0, 0.0]),
    ]),
    (complex!(asinh), &[
        ([-0.0, 0.0], [-0.0, 0.0]), ([1.0, INF], [INF, FRAC_PI_2]), ([INF, 1.0], [INF, 0.0]), ([NAN, 0.0], [NAN, 0.0]),
        ([INF, INF], [INF, FRAC_PI_4]), ([INF, NAN], [INF, NAN]), ([0.0, 1.0], [0.0, FRAC_PI_2]),
    ]),
    (complex!(atanh), &[
        ([-0.0, 0.0], [-0.0, 0.0]), ([0.0, NAN], [0.0, NAN]), ([1.0, 0.0], [INF, 0.0]), ([1.0, INF], [0.0, FRAC_PI_2]),
        ([-INF, 1.0], [-0.0, FRAC_PI_2]), ([INF, NAN], [0.0, NAN]), ([NAN, 1.0], [NAN, NAN]),
    ]),
];

#[rustfmt::skip]
const ARC_COSINES: Cases = &[
    ([0.0, 0.0], [FRAC_PI_2, -0.0]), ([1.0, 0.0], [0.0, -0.0]), ([1.0, INF], [FRAC_PI_2, -INF]),
    ([-INF, 1.0], [PI, -INF]), ([INF, INF], [FRAC_PI_4, -INF]), ([NAN, INF], [NAN, -INF]), ([1.0, NAN], [NAN, NAN]),
];

#[test]
fn special_values_follow_annex_g() {
    for precision in PRECISIONS {
        for side in [1.0, -1.0] {
            for (function, cases) in ANNEX_G {
                for &([x, y], [re, im]) in cases {
                    assert_gives(function, precision, &[&[x, side * y]], [re, side * im]);
                }
            }
            for &([x, y], [re, im]) in ARC_COSINES {
                assert_gives(complex!(acos), precision, &[&[x, side * y]], [re, side * im]);
                assert_gives(complex!(acosh), precision, &[&[x, side * y]], [-im, side * re]);
            }
        }
    }
}

#[test]
fn a_zero_on_a_branch_cut_chooses_its_side() {
    for precision in PRECISIONS {
        for (function, _, reference) in UNARY {
            for (along, zero) in [(3.0, 0.0), (3.0, -0.0), (-3.0, 0.0), (-3.0, -0.0), (-0.5, 0.0), (-0.5, -0.0)] {
                let (on, beside) = (wide(along), wide(1_f64.copysign(zero)).scaled(-2000));
                for (z, near) in [([along, zero], [on, beside]), ([zero, along], [beside, on])] {
                    let got = function.call(precision, &[&z]);
                    assert!(error(precision, &got, reference(near)) <= 4.0, "{}{z:?} = {got:?}", function.name);
                }
            }
        }
    }
}

#[test]
fn nothing_overflows_on_the_way_to_a_result_in_range() {
    let length = complex!(abs).call(Double, &[&[3e200, 4e200]])[0];
    assert!(Double.error(length, wide(5e200), wide(5e200)) <= 1.0);
    for size in [1e300, 1e-310, 3.0] {
        assert_gives(complex!(divide), Double, &[&[size, size], &[size, size]], [1.0, 0.0]);
    }
}

#[test]
fn simple_quotients_and_powers_are_exact() {
    let cases = [
        (complex!(divide), [-5.0, 10.0], [3.0, 4.0], [1.0, 2.0]),
        (complex!(divide), [1.0, -2.0], [0.0, 0.0], [INF, -INF]),
        (complex!(divide), [1.0, 2.0], [INF, 0.0], [0.0, 0.0]),
        (complex!(divide), [INF, 1.0], [1.0, 1.0], [INF, -INF]),
        (complex!(pow), [1.0, 2.0], [2.0, 0.0], [-3.0, 4.0]),
        (complex!(pow), [1.0, 1.0], [-3.0, 0.0], [-0.25, -0.25]),
        (complex!(pow), [INF, -0.0], [1.0, 0.0], [INF, -0.0]),
        (complex!(pow), [NAN, NAN], [0.0, 0.0], [1.0, 0.0]),
        (complex!(pow), [0.0, 0.0], [0.0, 0.0], [1.0, 0.0]),
        (complex!(pow), [0.0, 0.0], [0.5, 1.0], [0.0, 0.0]),
    ];
    for precision in PRECISIONS {
        for (function, z, w, expected) in cases {
            assert_gives(function, precision, &[&z, &w], expected);
        }
    }
}
