//! The real functions' errors, exact cases and special values.

use std::f64::consts::FRAC_PI_2;

use strida_math::vector::{self, Real};
use strida_simd::{Simd, SimdBase, dispatch};

use crate::harness::Precision::{Double, Single};
use crate::harness::{Function, PRECISIONS, Precision, Random, assert_within, real, same, special_numbers};
use crate::wide::{Wide, wide};

const SAMPLES: usize = 12_000;

/// A function, its bound in ULP, its reference, and a scalar version that knows its domain and special values.
pub(crate) type Unary = (Function, f64, fn(Wide) -> Wide, fn(f64) -> f64);

fn sigmoid(x: Wide) -> Wide {
    ((-x).exp() + 1.0).recip()
}

fn gelu_tanh(x: Wide) -> Wide {
    x * sigmoid((wide(8.0) / Wide::pi()).sqrt() * (x + x * x * x * 44715.0 / 1e6))
}

fn asinh(x: Wide) -> Wide {
    (x.abs() + x * x / ((x * x + 1.0).sqrt() + 1.0)).log1p().negated_if(x.is_negative())
}

/// `x * gate`, which tends to -0 as `x` falls.
fn gated(x: f64, gate: f64) -> f64 {
    if gate == 0.0 { -0.0 } else { x * gate }
}

pub(crate) const UNARY: [Unary; 25] = [
    (real!(rsqrt), 2.0, |x| x.sqrt().recip(), |x| 1.0 / x.sqrt()),
    (real!(exp), 2.0, Wide::exp, f64::exp),
    (real!(exp2), 2.0, |x| (x * wide(2.0).log()).exp(), f64::exp2),
    (real!(expm1), 3.0, Wide::expm1, f64::exp_m1),
    (real!(log), 2.0, Wide::log, f64::ln),
    (real!(log2), 3.0, |x| x.log() / wide(2.0).log(), f64::log2),
    (real!(log10), 3.0, |x| x.log() / wide(10.0).log(), f64::log10),
    (real!(log1p), 3.0, Wide::log1p, f64::ln_1p),
    (real!(sin), 2.0, |x| x.sin_cos().0, f64::sin),
    (real!(cos), 2.0, |x| x.sin_cos().1, f64::cos),
    (real!(tan), 4.0, |x| x.sin_cos().0 / x.sin_cos().1, f64::tan),
    (real!(asin), 3.0, |x| x.atan2((-(x * x) + 1.0).sqrt()), f64::asin),
    (real!(acos), 3.0, |x| (-(x * x) + 1.0).sqrt().atan2(x), f64::acos),
    (real!(atan), 3.0, |x| x.atan2(wide(1.0)), f64::atan),
    (real!(sinh), 3.0, |x| x.sinh_cosh().0, f64::sinh),
    (real!(cosh), 3.0, |x| x.sinh_cosh().1, f64::cosh),
    (real!(tanh), 2.0, |x| (x + x).expm1() / ((x + x).exp() + 1.0), f64::tanh),
    (real!(asinh), 3.0, asinh, libm::asinh),
    (real!(acosh), 3.0, |x| (x + (x * x - 1.0).sqrt()).log(), |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    (real!(atanh), 3.0, |x| (x.log1p() - (-x).log1p()) * 0.5, libm::atanh),
    (real!(erf), 3.0, |x| if x.order() < 2 { x.erf() } else { -x.erfc() + 1.0 }, libm::erf),
    (real!(sigmoid), 3.0, sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
    (real!(silu), 4.0, |x| x * sigmoid(x), |x| gated(x, 1.0 / (1.0 + (-x).exp()))),
    (real!(gelu), 4.0, |x| x * (-x / wide(2.0).sqrt()).erfc() * 0.5, |x| gated(x, libm::erfc(-x / 2_f64.sqrt()) / 2.0)),
    (real!(gelu_tanh), 4.0, gelu_tanh, |x| {
        gated(x, 1.0 / (1.0 + (-1.5957691216057308 * (x + 0.044715 * x * x * x)).exp()))
    }),
];

pub(crate) const BINARY: [Function; 8] = [
    real!(pow),
    real!(atan2),
    real!(hypot),
    real!(logaddexp),
    real!(fmod),
    real!(remainder),
    real!(floor_divide),
    real!(trunc_divide),
];

pub(crate) fn check_unary((function, bound, reference, scalar): Unary, precision: Precision, xs: &[f64]) {
    let periodic = ["sin", "cos", "tan"].contains(&function.name);
    let errors = std::iter::zip(xs, function.call(precision, &[xs])).map(|(&x, got)| {
        // Beyond the reference's own reduction, the platform's result is good to 1 ULP.
        let exact = match scalar(x) {
            rough if rough.is_nan() || (rough.is_infinite() && x.abs() <= 1.0) => {
                return (if same(got, rough) { 0.0 } else { f64::INFINITY }, x);
            }
            rough if periodic && x.abs() > 1e15 => wide(rough),
            _ => reference(wide(x)),
        };
        (precision.error(got, exact, exact), x)
    });
    assert_within(function, precision, bound, errors);
}

#[test]
fn unary_functions_meet_their_bounds_over_the_whole_range() {
    for precision in PRECISIONS {
        let xs = Random(1).numbers(precision, SAMPLES);
        UNARY.into_iter().for_each(|unary| check_unary(unary, precision, &xs));
    }
}

#[test]
fn circular_functions_keep_their_accuracy_beside_their_zeros() {
    for precision in PRECISIONS {
        let mut random = Random(2);
        let mut multiple = || random.between(0.0, precision.pick(18.0, 46.0)).exp2().round();
        let xs: Vec<_> = (0..SAMPLES).map(|_| precision.round((Wide::pi() * multiple()).to_f64() / 2.0)).collect();
        for unary in UNARY.into_iter().filter(|unary| ["sin", "cos", "tan"].contains(&unary.0.name)) {
            check_unary(unary, precision, &xs);
        }
    }
}

#[test]
fn gelu_and_tanh_meet_their_bounds_where_roundings_pile_up() {
    let hard = [-8.299257278442383, -0.015763015250724217, -11.157089391815097, 8.115035057067871, 18.16569994815633];
    for precision in PRECISIONS {
        let mut random = Random(7);
        let samples = (0..SAMPLES).map(|_| -random.between(-7.0, 4.5).exp2());
        let xs: Vec<_> = samples.chain(hard).map(|x| precision.round(x)).collect();
        for unary in UNARY.into_iter().filter(|unary| ["gelu", "tanh"].contains(&unary.0.name)) {
            check_unary(unary, precision, &xs);
        }
    }
}

fn check_binary(
    function: Function,
    precision: Precision,
    bound: f64,
    (xs, ys): (&[f64], &[f64]),
    reference: fn(Wide, Wide) -> Wide,
) {
    let results = function.call(precision, &[xs, ys]);
    let errors = xs.iter().zip(ys).zip(results).map(|((&x, &y), got)| {
        let exact = reference(wide(x), wide(y));
        // A logarithm near zero comes from terms that cancel.
        let scale = if function.name == "logaddexp" && exact.order() < -1 { wide(0.5) } else { exact };
        (precision.error(got, exact, scale), (x, y))
    });
    assert_within(function, precision, bound, errors);
}

#[test]
fn binary_functions_meet_their_bounds_over_the_whole_range() {
    for precision in PRECISIONS {
        let mut random = Random(3);
        let (xs, ys) = (random.numbers(precision, SAMPLES), random.numbers(precision, SAMPLES));
        check_binary(real!(atan2), precision, 3.0, (&xs, &ys), Wide::atan2);
        check_binary(real!(hypot), precision, 2.0, (&xs, &ys), |x, y| (x * x + y * y).sqrt());
        check_binary(real!(logaddexp), precision, 3.0, (&xs, &ys), |x, y| {
            (if (x - y).is_negative() { y } else { x }) + (-(x - y).abs()).exp().log1p()
        });

        let bases: Vec<_> = xs.iter().map(|x| x.abs()).filter(|&x| x != 1.0).collect();
        let range = (precision.bias() + precision.mantissa() + 5) as f64;
        let spanning: Vec<_> =
            bases.iter().map(|x| precision.round(random.between(-range, range) / x.log2())).collect();
        for exponents in [&ys[..bases.len()], &spanning] {
            check_binary(real!(pow), precision, 1.0, (&bases, exponents), |x, y| (y * x.log()).exp());
        }
    }
}

/// Whether `got` is the zero, infinity or NaN that `expected` is, or else close to it.
fn agrees(precision: Precision, got: f64, expected: f64) -> bool {
    let expected = precision.round(expected);
    let ordinary = expected.is_finite() && expected != 0.0;
    if ordinary { precision.error(got, wide(expected), wide(expected)) <= 64.0 } else { same(got, expected) }
}

fn all_pairs(numbers: &[f64]) -> (Vec<f64>, Vec<f64>) {
    numbers.iter().flat_map(|&x| numbers.iter().map(move |&y| (x, y))).unzip()
}

#[test]
fn special_values_follow_c99() {
    let logaddexp = |x: f64, y: f64| {
        let larger = if x < y { y } else { x };
        larger + if x == y { 2_f64.ln() } else { (-(x - y).abs()).exp().ln_1p() }
    };
    let binary = [
        (real!(pow), f64::powf as fn(f64, f64) -> f64),
        (real!(atan2), f64::atan2),
        (real!(hypot), f64::hypot),
        (real!(logaddexp), logaddexp),
    ];
    for precision in PRECISIONS {
        let xs = special_numbers(precision);
        for (function, _, _, scalar) in UNARY {
            for (&x, got) in xs.iter().zip(function.call(precision, &[&xs])) {
                // Half of the least number is a tie.
                let tie = function.name.starts_with("gelu") && x.abs() == xs[2] && got.abs() <= xs[2];
                assert!(tie || agrees(precision, got, scalar(x)), "{}({x:e}) = {got:e}", function.name);
            }
        }
        let (xs, ys) = all_pairs(&xs);
        for (function, scalar) in binary {
            for ((&x, &y), got) in xs.iter().zip(&ys).zip(function.call(precision, &[&xs, &ys])) {
                assert!(agrees(precision, got, scalar(x, y)), "{}({x:e}, {y:e}) = {got:e}", function.name);
            }
        }
    }
}

#[test]
fn well_known_values_come_out_exactly() {
    assert_eq!(real!(sin).call(Double, &[&[1e22]]), [-0.8522008497671888]);
    assert_eq!(real!(exp).call(Single, &[&[-100.0]]), [f64::from(3.8e-44_f32)]);
    let inf = f64::INFINITY;
    let known = [
        (real!(exp), 0.0, 1.0),
        (real!(cos), 0.0, 1.0),
        (real!(cosh), 0.0, 1.0),
        (real!(sin), FRAC_PI_2, 1.0),
        (real!(asin), 1.0, FRAC_PI_2),
        (real!(acos), 0.0, FRAC_PI_2),
        (real!(acos), -1.0, 2.0 * FRAC_PI_2),
        (real!(atan), 1.0, FRAC_PI_2 / 2.0),
        (real!(atan), inf, FRAC_PI_2),
        (real!(tanh), inf, 1.0),
        (real!(erf), inf, 1.0),
        (real!(sigmoid), 0.0, 0.5),
        (real!(sigmoid), inf, 1.0),
        (real!(silu), 100.0, 100.0),
        (real!(gelu), 100.0, 100.0),
        (real!(gelu_tanh), 100.0, 100.0),
    ];
    for precision in PRECISIONS {
        for (function, x, expected) in known {
            assert_eq!(function.call(precision, &[&[x]]), [precision.round(expected)], "{}({x})", function.name);
        }
    }
}

#[test]
fn powers_of_two_and_ten_have_whole_logarithms() {
    for precision in PRECISIONS {
        let exponents: Vec<_> =
            (1 - precision.bias() - precision.mantissa()..=precision.bias()).map(|n| n as f64).collect();
        let powers: Vec<_> = exponents.iter().map(|&n| libm::scalbn(1.0, n as i32)).collect();
        assert_eq!(real!(exp2).call(precision, &[&exponents]), powers);
        assert_eq!(real!(pow).call(precision, &[&[2.0], &exponents]), powers);
        assert_eq!(real!(log2).call(precision, &[&powers]), exponents);

        let exponents: Vec<_> = precision.pick(-37..=38, -307..=308).map(f64::from).collect();
        let powers: Vec<f64> = exponents.iter().map(|n| format!("1e{n}").parse().unwrap()).collect();
        assert_eq!(real!(log10).call(precision, &[&powers]), exponents);
    }
}

#[test]
fn a_power_that_can_be_represented_is_exact() {
    for precision in PRECISIONS {
        let mut random = Random(4);
        let limit = 2_u128 << precision.mantissa();
        for n in 1..=33 {
            let largest = (limit as f64).powf(1.0 / f64::from(n));
            let bases = (0..2000).map(|_| random.between(1.0, largest) as u128).filter(|base| base.pow(n) < limit);
            let (bases, powers): (Vec<_>, Vec<_>) = bases.map(|base| (base as f64, base.pow(n) as f64)).unzip();
            assert_eq!(real!(pow).call(precision, &[&bases, &[n.into()]]), powers);

            let negate = |xs: &[f64], sign: f64| xs.iter().map(|x| x * sign).collect::<Vec<_>>();
            let signed = negate(&powers, (-1_f64).powi(n as i32));
            assert_eq!(real!(pow).call(precision, &[&negate(&bases, -1.0), &[n.into()]]), signed);
            if n.is_power_of_two() {
                assert_eq!(real!(pow).call(precision, &[&powers, &[1.0 / f64::from(n)]]), bases);
            }
        }
        let xs = random.numbers(precision, 10 * SAMPLES);
        assert_eq!(real!(pow).call(precision, &[&xs, &[1.0]]), xs);
        assert!(real!(pow).call(precision, &[&xs, &[0.0]]).iter().all(|&power| power == 1.0));
    }
}

#[test]
fn remainders_are_exact_and_quotients_go_with_them() {
    for precision in PRECISIONS {
        let mut random = Random(5);
        let (mut xs, mut ys) = all_pairs(&special_numbers(precision));
        for _ in 0..SAMPLES {
            let (x, y) = (random.number(precision), random.number(precision));
            xs.extend([x, precision.round(y * random.between(-100.0, 100.0).round())]);
            ys.extend([y, y]);
        }
        let [fmod, remainder, trunc, floor] = [real!(fmod), real!(remainder), real!(trunc_divide), real!(floor_divide)]
            .map(|function| function.call(precision, &[&xs, &ys]));
        for (i, (&x, &y)) in xs.iter().zip(&ys).enumerate() {
            let left = x % y;
            let wraps = left != 0.0 && (left < 0.0) != (y < 0.0);
            assert!(same(fmod[i], left), "fmod({x:e}, {y:e})");
            assert!(
                same(remainder[i], precision.round(if wraps { left + y } else { left }).copysign(y)),
                "{x:e} % {y:e}"
            );

            let ratio = precision.round(x / y);
            if left.is_nan() || y.is_infinite() {
                assert!(same(trunc[i], ratio) && same(floor[i], ratio), "{x} // {y}");
            } else if ratio.abs() < libm::scalbn(1.0, precision.mantissa() as i32) {
                let whole = ((wide(x) - left) / y).to_f64().round().copysign(ratio);
                assert!(same(trunc[i], whole), "trunc_divide({x:e}, {y:e})");
                assert!(same(floor[i], if wraps { whole - 1.0 } else { whole }), "{x:e} // {y:e}");
            } else {
                assert!(agrees(precision, trunc[i], ratio) && agrees(precision, floor[i], ratio), "{x:e} // {y:e}");
            }
        }
    }
}

#[test]
fn the_inlined_exponentials_give_the_kernels_bits() {
    #[inline(always)]
    fn both<S: Simd, T: Real + Into<f64>>(simd: S, x: T) -> [f64; 2] {
        let x = T::Native::<S>::splat(simd, x);
        [vector::exp::<S, T>(x)[0].into(), vector::exp_nonpositive::<S, T, 4>([x; 4])[3][0].into()]
    }
    for precision in PRECISIONS {
        let xs = [special_numbers(precision), Random(6).numbers(precision, SAMPLES)].concat();
        for (&x, expected) in xs.iter().zip(real!(exp).call(precision, &[&xs])) {
            let [any, nonpositive] = dispatch!(simd => precision.pick(both(simd, x as f32), both(simd, x)));
            assert!(same(any, expected) && (x > 0.0 || same(nonpositive, expected)), "exp({x:e})");
        }
    }
}

#[test]
fn the_flushed_exponential_differs_only_below_the_normal_numbers() {
    #[inline(always)]
    fn flushed<S: Simd, T: Real + Into<f64>>(simd: S, x: T) -> f64 {
        vector::exp2_flushed::<S, T, 1>([T::Native::<S>::splat(simd, x)])[0][0].into()
    }
    for precision in PRECISIONS {
        let xs = [special_numbers(precision), Random(7).numbers(precision, SAMPLES)].concat();
        let bias = precision.bias() as f64;
        for (&x, expected) in xs.iter().zip(real!(exp2).call(precision, &[&xs])) {
            let got = dispatch!(simd => precision.pick(flushed(simd, x as f32), flushed(simd, x)));
            assert!(same(got, expected) || x > bias || (x < 1.0 - bias && got == 0.0), "exp2({x:e})");
        }
    }
}
