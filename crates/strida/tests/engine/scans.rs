//! Scans along random axes of random views, and their accuracy.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Element, ErrorKind, Kind, Result, Scalar, Scan, bf16, f16};

use crate::draw::{self, fusing_from, pick, with_threads};
use crate::naive::{cast, complex, elements, epsilon, identical};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Running {
    Sum,
    Prod,
    Min,
    Max,
}
use Running::*;

impl Running {
    fn run(self, x: &Tensor, scan: Scan) -> Result<Tensor> {
        match self {
            Sum => x.cumulative_sum(scan),
            Prod => x.cumulative_prod(scan),
            Min => x.cumulative_min(scan),
            Max => x.cumulative_max(scan),
        }
    }

    /// One step of a scan in `dtype`.
    fn step(self, a: Scalar, b: Scalar, dtype: DType) -> Scalar {
        let whole = |x| if let Scalar::Integer(x) = x { x } else { i128::from(x == Scalar::Bool(true)) };
        match (self, dtype.kind()) {
            (Sum, Kind::Float) => cast((a.to_f64() + b.to_f64()).into(), dtype.compute()),
            (Sum, _) => cast(Scalar::Integer(whole(a) + whole(b)), dtype),
            (Prod, Kind::Float) => cast((a.to_f64() * b.to_f64()).into(), dtype.compute()),
            (Prod, _) if dtype == DType::C64 => (strida::c64::from_scalar(a) * strida::c64::from_scalar(b)).into(),
            (Prod, Kind::Complex) => (complex(a) * complex(b)).into(),
            (Prod, _) => cast(Scalar::Integer(whole(a).wrapping_mul(whole(b))), dtype),
            (_, Kind::Float) if a.to_f64().is_nan() || b.to_f64().is_nan() => f64::NAN.into(),
            (_, Kind::Float) => [b, a][usize::from(a != b && (a.to_f64() > b.to_f64()) == (self == Max))],
            _ => [b, a][usize::from((whole(a) > whole(b)) == (self == Max))],
        }
    }

    fn check(self, x: &Tensor, scan: Scan, result: &Tensor, case: &str) {
        let lines = |x: &Tensor| {
            let forwards = x.flip(&[scan.axis][..usize::from(scan.reverse)]).unwrap();
            elements(&forwards.swap_axes(scan.axis, -1).unwrap())
        };
        let (len, dtype) = (x.shape()[scan.axis as usize], result.dtype());
        for (line, results) in lines(x).chunks(len).zip(lines(result).chunks(len)) {
            let line: Vec<_> = line.iter().map(|&element| cast(element, dtype)).collect();
            if self == Sum && dtype.kind() >= Kind::Float {
                for part in [|x| complex(x).re, |x| complex(x).im] {
                    check_sums(line.iter().zip(results).map(|(&x, &got)| (part(x), part(got))), dtype.real(), case);
                }
                continue;
            }
            let mut total = None;
            for (element, &got) in line.into_iter().zip(results) {
                let exact = *total.insert(total.map_or(element, |total| self.step(total, element, dtype)));
                // A GPU may flush a subnormal, or a term of a complex product that is one.
                if draw::on_gpu()
                    && self == Prod
                    && [complex(exact).re, complex(exact).im].iter().any(|part| (1e-320..1e-29).contains(&part.abs()))
                {
                    break;
                }
                assert!(identical(got, cast(exact, dtype)), "{case}: {got} is not {exact}");
            }
        }
    }
}

/// Compares the sums that follow each element with ones in twice double precision, until they could overflow.
fn check_sums(pairs: impl Iterator<Item = (f64, f64)>, dtype: DType, case: &str) {
    let (mut sum, mut lost, mut scale) = (0.0f64, 0.0, 0.0);
    for (x, got) in pairs {
        lost += if sum.abs() >= x.abs() { sum - (sum + x) + x } else { x - (sum + x) + sum };
        (sum, scale) = (sum + x, scale + if x.is_finite() { x.abs() } else { 0.0 });
        if scale > f32::MAX.into() && dtype != DType::F64 {
            return;
        }
        let error = 8.0 * epsilon(dtype.compute()) * scale + epsilon(dtype) * sum.abs();
        let is_right = identical(got.into(), cast(sum.into(), dtype)) || (got - (sum + lost)).abs() <= error;
        assert!(is_right, "{case}: {got} is not {sum}");
    }
}

#[test]
fn every_scan_matches_the_reference_with_any_number_of_threads() {
    let (serial, threaded) = (with_threads(1), fusing_from(0, 3));
    for seed in 0..1500 {
        let draw = |context| {
            let mut rng = Rng::with_seed(seed);
            let mut shape = draw::shape(&mut rng, if seed % 8 == 0 { 150_000 } else { 4000 });
            if shape.is_empty() {
                shape = vec![rng.usize(1..3), rng.usize(1..40_000), pick(&mut rng, &[1, 1, 3])];
            }
            let (dtype, other) = (pick(&mut rng, &DType::ALL), pick(&mut rng, &DType::ALL));
            let option = (rng.usize(..4) == 0 && dtype.kind() < Kind::Complex).then_some(other);
            let scan = Scan {
                axis: rng.isize(0..shape.len() as isize),
                reverse: rng.bool(),
                dtype: option,
                ..Scan::default()
            };
            (draw::view(&mut rng, &shape, dtype, context), scan, pick(&mut rng, &[Sum, Sum, Prod, Min, Max]))
        };
        let (x, scan, running) = draw(&threaded);
        let (result, case) = (running.run(&x, scan), format!("seed {seed}: {running:?} of {:?}", x.layout()));
        if matches!(running, Min | Max) && scan.dtype.unwrap_or(x.dtype()).kind() == Kind::Complex {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::DType);
            continue;
        }
        let (result, alone) = (result.unwrap(), running.run(&draw(&serial).0, scan).unwrap());
        running.check(&x, scan, &result, &case);
        assert!(elements(&result).into_iter().zip(elements(&alone)).all(|(a, b)| identical(a, b)), "{case}");
    }
}

#[test]
fn threads_that_share_a_line_give_the_bits_of_one() {
    let (mut rng, contexts) = (Rng::with_seed(3), [1, 2, 5].map(with_threads));
    for (shape, dtype) in [([400_003, 1], DType::F32), ([90_001, 3], DType::F64), ([200_000, 1], DType::BF16)] {
        let values = (0..shape[0] * shape[1]).map(|_| rng.f64() - 0.4).collect();
        let x = Tensor::from_vec(values, shape).cast(dtype).unwrap();
        for (running, reverse) in [(Sum, false), (Sum, true), (Max, false)] {
            let scan = Scan { axis: 0, reverse, ..Scan::default() };
            let results =
                contexts.each_ref().map(|context| running.run(&x.to_context(context).unwrap(), scan).unwrap());
            running.check(&x, scan, &results[1], "one long line");
            assert!(results.iter().all(|result| result.equal(&results[0]).all(..).item().unwrap()));
        }
    }
}

#[test]
fn small_integers_widen_unless_a_dtype_is_given() {
    let x = Tensor::full([3], 100, DType::I8).unwrap();
    assert_eq!(x.cumulative_sum(0).to_vec::<i64>().unwrap(), [100, 200, 300]);
    assert_eq!(x.cast(DType::U8).unwrap().cumulative_prod(0).to_vec::<u64>().unwrap(), [100, 10_000, 1_000_000]);
    assert_eq!(x.cumulative_max(0).to_vec::<i8>().unwrap(), [100; 3]);
    let narrow = Scan { dtype: Some(DType::I8), ..Scan::default() };
    assert_eq!(x.cumulative_sum(narrow).to_vec::<i8>().unwrap(), [100, -56, 44]);
    let bytes = Tensor::from_bytes(&[0, 7, 255, 0], DType::Bool, [4]).unwrap();
    assert_eq!(bytes.cumulative_sum(0).to_vec::<i64>().unwrap(), [0, 1, 2, 2]);
}

#[test]
fn the_initial_value_is_the_result_for_no_elements() {
    let (x, initial) = (Tensor::new([[2, 3], [4, 5]]).unwrap(), Scan { include_initial: true, ..Scan::default() });
    assert_eq!(x.cumulative_sum(initial).to_vec::<i64>().unwrap(), [0, 2, 5, 0, 4, 9]);
    let backwards = Scan { axis: 0, reverse: true, ..initial };
    assert_eq!(x.cumulative_prod(backwards).to_vec::<i64>().unwrap(), [8, 15, 4, 5, 1, 1]);
    assert_eq!(x.slice(s![0]).unwrap().cumulative_max(initial).to_vec::<i32>().unwrap(), [i32::MIN, 2, 3]);

    let empty = Tensor::zeros([2, 0], DType::F32).unwrap();
    assert_eq!(empty.cumulative_sum(1).unwrap().shape(), [2, 0]);
    assert_eq!(empty.cumulative_min(initial).to_vec::<f32>().unwrap(), [f32::INFINITY; 2]);
}

#[test]
fn bad_arguments_are_named() {
    let message = |result: Result<Tensor>| result.unwrap_err().to_string();
    let x = Tensor::zeros([2, 3], DType::C64).unwrap();
    assert_eq!(message(x.cumulative_sum(2)), "cumulative_sum: axis 2 is out of range for rank 2: complex64[2, 3]");
    assert_eq!(message(x.cumulative_max(0)), "cumulative_max: expected a real dtype: complex64[2, 3]");
    assert_eq!(Tensor::new(1.0).unwrap().cumulative_prod(0).unwrap_err().kind(), ErrorKind::Axis);
    let huge = Tensor::new(true).broadcast_to([1 << 50]).unwrap();
    assert_eq!(huge.cumulative_sum(0).unwrap_err().kind(), ErrorKind::Memory);
}

#[test]
fn error_does_not_grow_with_the_length() {
    let last = |value: f64, shape: [usize; 2], dtype| {
        let x = Tensor::full([], value, dtype).broadcast_to(shape).unwrap();
        x.contiguous().unwrap().cumulative_sum(0).slice(s![-1, -1]).unwrap()
    };
    assert_eq!(last(1.0, [1 << 25, 1], DType::F32).item::<f32>().unwrap(), (1 << 25) as f32);
    assert_eq!(last(1.0, [4096, 1], DType::F16).item::<f16>().unwrap().to_f32(), 4096.0);
    assert_eq!(last(1.0, [4096, 40], DType::BF16).item::<bf16>().unwrap().to_f32(), 4096.0);
    for shape in [[4_000_000, 1], [1_000_000, 3], [300_000, 17]] {
        let mean = f64::from(last(0.1, shape, DType::F32).item::<f32>().unwrap()) / shape[0] as f64;
        assert!((mean / 0.1 - 1.0).abs() < 1e-6, "{shape:?}: {mean}");
    }
}

#[test]
fn a_sum_never_falls_on_a_positive_number_nor_moves_on_zero() {
    let mut rng = Rng::with_seed(5);
    for shape in [[100_000, 1], [20_000, 3], [3000, 20]] {
        let values = (0..shape[0] * shape[1]).map(|_| if rng.bool() { 0.0 } else { (rng.f32() * 20.0).exp() });
        let x = Tensor::from_vec(values.collect(), shape).unwrap();
        let sums = x.cumulative_sum(0).unwrap();
        let steps = sums.slice(s![1..]).subtract(sums.slice(s![..-1])).unwrap();
        let is_right = x.slice(s![1..]).equal(0).select(steps.equal(0), steps.greater_equal(0));
        assert!(is_right.all(..).item::<bool>().unwrap(), "{shape:?}");
    }
}

#[test]
fn special_values_spread_as_in_a_loop() {
    const INF: f32 = f32::INFINITY;
    let cases = [
        (Sum, -0.0, [-0.0, -0.0, 1.0]),
        (Sum, 1.0, [INF, 2.0, -INF]),
        (Sum, 1.0, [f32::NAN, INF, 1.0]),
        (Sum, 0.0, [3e38, 3e38, 1.0]),
        (Prod, 1.0, [0.0, 1e30, 1e30]),
        (Prod, 1.0, [1e-30, 1e30, 1e30]),
        (Max, 1.0, [2.0, f32::NAN, INF]),
        (Min, 1.0, [-INF, f32::NAN, 0.0]),
    ];
    for (running, filler, special) in cases {
        for (len, gap, cols) in [(7, 1, 1), (100, 1, 1), (100, 23, 1), (300, 70, 20), (20_000, 4500, 1)] {
            let mut line = vec![filler; len];
            (0..3).for_each(|index| line[(index + 1) * gap] = special[index]);
            let x = Tensor::from_slice(&line, [len, 1]).broadcast_to([len, cols]).contiguous().unwrap();
            let got = elements(&running.run(&x, 0.into()).slice(s![.., -1]).unwrap());
            let mut total = Scalar::from(filler);
            for (element, got) in line.into_iter().zip(got).skip(1) {
                total = running.step(total, element.into(), DType::F32);
                assert!(identical(got, total), "{running:?} of {special:?} in {len}: {got} is not {total}");
            }
        }
    }
}
