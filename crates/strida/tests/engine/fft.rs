//! Fourier transforms, against their definition summed with compensation.

use std::f64::consts::TAU;

use fastrand::Rng;
use strida::fft::{Over, Scaling, over};
use strida::prelude::*;
use strida::{Context, ErrorKind, Result, c128};

use crate::draw::{self, fusing_from, pick, with_threads};

/// One of the six transforms.
#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    run: fn(&Tensor, Over) -> Result<Tensor>,
    inverse: bool,
}

const KINDS: [Kind; 6] = [
    Kind { name: "fft", run: fft::fft, inverse: false },
    Kind { name: "ifft", run: fft::ifft, inverse: true },
    Kind { name: "rfft", run: fft::rfft, inverse: false },
    Kind { name: "ihfft", run: fft::ihfft, inverse: true },
    Kind { name: "hfft", run: fft::hfft, inverse: false },
    Kind { name: "irfft", run: fft::irfft, inverse: true },
];

impl Kind {
    fn takes_real(self) -> bool {
        matches!(self.name, "rfft" | "ihfft")
    }

    fn gives_real(self) -> bool {
        matches!(self.name, "hfft" | "irfft")
    }

    fn dtype(self, precision: DType) -> DType {
        if self.takes_real() { precision } else { precision.complex() }
    }

    /// The `bins` of the unscaled transform of `len` points.
    fn definition(self, line: &[c128], len: usize, bins: impl Iterator<Item = usize>) -> Vec<c128> {
        let roots: Vec<_> =
            (0..len).map(|at| turn(if self.inverse { at as f64 } else { -(at as f64) }, len as f64)).collect();
        let given = |at: usize| line.get(at).copied().unwrap_or_default();
        let point = |at: usize| if self.gives_real() && 2 * at > len { given(len - at).conj() } else { given(at) };
        let sum = |bin: usize| {
            let (mut total, mut lost, mut at) = (c128::default(), c128::default(), 0);
            for index in 0..len {
                let term = point(index) * roots[at] - lost;
                (total, lost) = (total + term, (total + term - total) - term);
                at = if at + bin < len { at + bin } else { at + bin - len };
            }
            if self.gives_real() { total.re.into() } else { total }
        };
        bins.map(sum).collect()
    }

    /// The unscaled transform of every line along `axis`.
    fn along(self, x: &Tensor, axis: isize, len: usize) -> Tensor {
        let moved = x.move_axes([axis], [-1]).unwrap();
        let (mut shape, values) = (moved.shape().to_vec(), wide(&moved));
        let (given, bins) = (shape.pop().unwrap(), if self.takes_real() { len / 2 + 1 } else { len });
        let lines = (0..shape.iter().product()).map(|line: usize| &values[line * given..][..given]);
        let results = lines.flat_map(|line| self.definition(line, len, 0..bins)).collect();
        shape.push(bins);
        Tensor::from_vec(results, shape).unwrap().move_axes([-1], [axis]).unwrap()
    }

    /// The unscaled transform over `axes`, of which only the last is real or Hermitian.
    fn over(self, x: &Tensor, axes: &[isize], lengths: &[usize]) -> Tensor {
        let general = KINDS[usize::from(self.inverse)];
        let mut steps: Vec<_> = axes.iter().zip(lengths).map(|(&axis, &len)| (general, axis, len)).collect();
        steps.last_mut().unwrap().0 = self;
        if self.takes_real() {
            steps.reverse();
        }
        steps.into_iter().fold(x.clone(), |x, (kind, axis, len)| kind.along(&x, axis, len))
    }
}

/// `exp(2πi part / whole)`, with the angle in twice the precision. The bias of a rounded 2π would add up over a line.
fn turn(part: f64, whole: f64) -> c128 {
    let (fraction, tau_rest) = (part / whole, -TAU.sin());
    let angle = TAU * fraction;
    let rest = TAU.mul_add(fraction, -angle) + tau_rest * fraction + TAU * fraction.mul_add(-whole, part) / whole;
    c128::cis(angle) * c128::new(1.0, rest)
}

fn wide(x: &Tensor) -> Vec<c128> {
    x.cast(DType::C128).to_vec().unwrap()
}

fn noise(rng: &mut Rng, shape: &[usize], dtype: DType) -> Tensor {
    let mut draw = || rng.f64() * 2.0 - 1.0;
    let values =
        Tensor::from_vec((0..shape.iter().product()).map(|_: usize| c128::new(draw(), draw())).collect(), shape);
    if dtype == dtype.real() { values.real().cast(dtype) } else { values.cast(dtype) }.eval().unwrap()
}

/// Checks that the error in the Euclidean norm, beside `norm`, is within a bound that is logarithmic in `points`.
fn assert_near(got: &[c128], expected: &[c128], norm: f64, dtype: DType, points: usize, what: &str) {
    let epsilon = if dtype.real() == DType::F32 { f64::from(f32::EPSILON) } else { f64::EPSILON };
    let error = got.iter().zip(expected).map(|(a, b)| (a - b).norm_sqr()).sum::<f64>().sqrt();
    let bound = 2.0 + (points as f64).log2() / 4.0;
    assert!(
        got.len() == expected.len() && error <= bound * epsilon * norm,
        "{what}: {} roundings",
        error / norm / epsilon
    );
}

fn norm(values: &[c128]) -> f64 {
    values.iter().map(c128::norm_sqr).sum::<f64>().sqrt()
}

fn check(kind: Kind, x: &Tensor, axes: &[isize], lengths: &[usize], scaling: Scaling) {
    let what = format!("{} of {} {:?} over {axes:?} to {lengths:?}", kind.name, x.dtype(), x.layout());
    let got = (kind.run)(x, over(axes).lengths(lengths.iter().copied()).scaling(scaling)).expect(&what);
    let points: usize = lengths.iter().product();
    let scale = match (scaling, kind.inverse) {
        (Scaling::Backward, true) | (Scaling::Forward, false) => 1.0 / points as f64,
        (Scaling::Ortho, _) => 1.0 / (points as f64).sqrt(),
        _ => 1.0,
    };
    let (expected, precision) =
        (kind.over(x, axes, lengths).multiply(scale).unwrap(), x.dtype().inexact().compute().real());
    let dtype = if kind.gives_real() { precision } else { precision.complex() };
    assert_eq!((got.dtype(), got.shape()), (dtype, expected.shape()), "{what}");
    let expected = wide(&expected);
    assert_near(&wide(&got), &expected, norm(&expected), dtype, points, &what);
}

/// Checks some bins of one line, from both ends, the middle and at random.
fn check_sampled(rng: &mut Rng, kind: Kind, x: &Tensor, len: usize) {
    let got = wide(&(kind.run)(x, over(0).lengths([len]).scaling(Scaling::None)).unwrap());
    let count = got.len();
    let bins: Vec<_> = [0, 1, count / 2, count - 1].into_iter().chain((0..20).map(|_| rng.usize(..count))).collect();
    let (sampled, expected) =
        (Vec::from_iter(bins.iter().map(|&bin| got[bin])), kind.definition(&wide(x), len, bins.into_iter()));
    let what = format!("{} of {}[{}] to {len}", kind.name, x.dtype(), x.len());
    assert_near(&sampled, &expected, norm(&expected), x.dtype(), len, &what);
}

#[test]
fn every_short_length_is_right_alone_in_rows_and_in_columns() {
    let rng = &mut Rng::with_seed(1);
    for len in (1..=66).chain([81, 121, 127, 128, 131, 254, 262, 315]) {
        for (kind, precision) in KINDS.into_iter().flat_map(|kind| [(kind, DType::F32), (kind, DType::F64)]) {
            let given = if kind.gives_real() { len / 2 + 1 } else { len };
            for (shape, axis) in [([1, given], 1), ([29, given], 1), ([given, 19], 0)] {
                // `fft` has real input here, which leaves complex input to `ifft`.
                let dtype = if kind.name == "fft" { precision } else { kind.dtype(precision) };
                check(kind, &noise(rng, &shape, dtype), &[axis], &[len], Scaling::Backward);
            }
        }
    }
}

#[test]
fn any_view_is_transformed_over_any_axes_and_lengths() {
    let rng = &mut Rng::with_seed(2);
    // The second context plans afresh, and spoils all memory first.
    let contexts = [with_threads(3), fusing_from(usize::MAX, 2)];
    let mut done = 0;
    while done < 600 {
        let (kind, shape, dtype) = (pick(rng, &KINDS), draw::shape(rng, 3000), pick(rng, &DType::ALL));
        let dtype = if kind.takes_real() { dtype.real() } else { dtype };
        let x = draw::view(rng, &shape, dtype, &contexts[done % 2]);
        let mut axes: Vec<_> = (0..shape.len() as isize).filter(|_| rng.bool()).collect();
        rng.shuffle(&mut axes);
        let lengths: Vec<_> = axes.iter().map(|&axis| shape[axis as usize]).map(|len| pick_len(rng, len)).collect();
        if !axes.is_empty() && lengths.iter().all(|&len| len < 600) && wide(&x).iter().all(|value| value.norm() < 1e20)
        {
            let scaling = pick(rng, &[Scaling::Backward, Scaling::Ortho, Scaling::Forward, Scaling::None]);
            check(kind, &x, &axes, &lengths, scaling);
            done += 1;
        }
    }
}

/// The same length, a shorter one or a longer one.
fn pick_len(rng: &mut Rng, len: usize) -> usize {
    if rng.bool() { len } else { rng.usize(1..2 * len + 2) }
}

#[test]
fn error_grows_as_the_logarithm_of_long_and_prime_lengths() {
    let rng = &mut Rng::with_seed(3);
    for len in [1021, 2048, 4096, 6144, 8190, 10_007, 127 * 127, 20_014, 3usize.pow(10), 65_537, 1 << 18, 250_007] {
        for (kind, precision) in KINDS.into_iter().flat_map(|kind| [(kind, DType::F32), (kind, DType::F64)]) {
            let needed = if kind.gives_real() { len / 2 + 1 } else { len };
            let given = [needed, needed, rng.usize(1..needed), needed + 3][rng.usize(..4)];
            let dtype = if rng.usize(..4) == 0 { precision } else { kind.dtype(precision) };
            let x = noise(rng, &[given], dtype);
            check_sampled(rng, kind, &x, len);
        }
    }
}

#[test]
fn irfft_undoes_rfft_at_odd_and_even_lengths() {
    let rng = &mut Rng::with_seed(4);
    for len in [1, 5, 6144, 10_007, 1 << 16, 3usize.pow(10), 100_002] {
        let x = noise(rng, &[2, len], DType::F64);
        let back = fft::irfft(&fft::rfft(&x, -1).unwrap(), over(-1).lengths([len])).unwrap();
        assert_near(&wide(&back), &wide(&x), norm(&wide(&x)), DType::F64, len * len, &format!("{len}"));
    }
}

#[test]
fn long_lines_are_right_in_place_and_with_strides() {
    let rng = &mut Rng::with_seed(5);
    for (len, others) in [(4096, 17), (20_000, 18), (5003, 20), (40_000, 2)] {
        let x = noise(rng, &[len, others], DType::C64);
        let by_rows = fft::fft(&fft::fft(&x, 1).unwrap().transpose().contiguous().unwrap(), 1).unwrap().transpose();
        let (got, expected) = (wide(&fft::fft(&x, ..).unwrap()), wide(&by_rows));
        assert_near(&got, &expected, norm(&expected), DType::C64, len * others, &format!("{len}"));
        check_sampled(rng, KINDS[0], &x.slice(s![.., 1]).flip([0]).unwrap(), len);
    }
}

#[test]
fn bits_do_not_depend_on_the_threads() {
    let rng = &mut Rng::with_seed(6);
    let contexts = [1, 2, 5].map(with_threads);
    for shape in [&[1 << 17][..], &[100_003], &[3, 60_000], &[301, 400], &[40, 1009], &[30, 31, 32]] {
        for kind in KINDS {
            let x = noise(rng, shape, kind.dtype(DType::F32));
            let bits = |context: &Context| {
                (kind.run)(&x.to_context(context).unwrap(), over(..)).unwrap().as_bytes().unwrap().to_vec()
            };
            let alone = bits(&contexts[0]);
            assert!(contexts[1..].iter().all(|context| bits(context) == alone), "{} of {shape:?}", kind.name);
        }
    }
}

#[test]
fn a_nan_spoils_only_its_own_line() {
    let rng = &mut Rng::with_seed(7);
    for (kind, len) in KINDS.into_iter().flat_map(|kind| [(kind, 24), (kind, 25)]) {
        let mut x = noise(rng, &[32, len], kind.dtype(DType::F32));
        x.slice_assign(s![5, 3], f32::NAN).unwrap();
        let spoiled = (kind.run)(&x, over(1).lengths([len])).isnan();
        assert_eq!(spoiled.clone().any(1).nonzero().to_vec::<i64>().unwrap(), [5], "{}", kind.name);
        assert!(spoiled.slice(s![5]).all(..).item::<bool>().unwrap(), "{}", kind.name);
    }
}

#[test]
fn empty_operands_give_empty_results_or_zeros() {
    let rng = &mut Rng::with_seed(8);
    let context = fusing_from(usize::MAX, 1);
    for kind in KINDS {
        let x = noise(rng, &[20, 0], kind.dtype(DType::F64)).to_context(&context).unwrap();
        for (axes, lengths) in [(&[0][..], &[20][..]), (&[1], &[6]), (&[0, 1], &[4, 131]), (&[1, 0], &[3, 8])] {
            check(kind, &x, axes, lengths, Scaling::Backward);
        }
    }
    let scalar = fft::fft(&Tensor::new(3).unwrap(), ..).unwrap();
    assert_eq!((scalar.shape(), scalar.item::<c128>().unwrap()), (&[][..], 3.0.into()));
}

#[test]
fn a_result_keeps_the_axis_order_of_its_operand() {
    let x = Tensor::ones([6, 4], DType::F32).unwrap().transpose();
    assert_eq!(fft::rfft(&x, ..).unwrap().layout().strides(), [1, 4]);
}

#[test]
fn padding_takes_no_copy() {
    let context = with_threads(1);
    let x = Tensor::ones([300, 300], DType::C64).unwrap().to_context(&context).unwrap();
    for (x, lengths) in [(x.clone(), &[1024, 1024][..]), (x.reshape([-1]).unwrap(), &[1 << 20])] {
        context.release_memory();
        let (before, result) =
            (context.memory_use().live, fft::fft(&x, over(..).lengths(lengths.iter().copied())).unwrap());
        assert!(context.memory_use().peak - before < result.len() * DType::C64.size() * 5 / 4);
    }
}

#[test]
fn bad_requests_name_their_cause() {
    let x = Tensor::ones([2, 1], DType::I32).unwrap();
    let refusals = [
        (fft::fft(&x, 2), ErrorKind::Axis, "fft: axis 2 is out of range for rank 2: i32[2, 1]"),
        (fft::ifft(&x, [0, -2]), ErrorKind::Axis, "ifft: axis 0 is repeated"),
        (fft::rfft(&x, []), ErrorKind::Axis, "rfft: expected at least one axis"),
        (fft::irfft(&x, 1), ErrorKind::Value, "irfft: expected a length of at least one along axis 1"),
        (fft::fft(&x, over(0).lengths([2, 3])), ErrorKind::Value, "fft: expected one length for each of 1 axes, not 2"),
        (fft::rfft(&x.cast(DType::C64).unwrap(), 0), ErrorKind::DType, "rfft: expected real values: complex64[2, 1]"),
        (fft::fft(&x, over(..).lengths([1 << 40, 1 << 40])), ErrorKind::Shape, "fft: the shape"),
        (fft::rfft(&x, over(0).lengths([usize::MAX])), ErrorKind::Shape, "rfft: the shape"),
        (fft::fft(&x, over(0).lengths([(1 << 46) + 1])), ErrorKind::Memory, "fft: the system refused"),
        (fft::fftshift(&x, 3), ErrorKind::Axis, "fftshift: axis 3 is out of range"),
        (
            fft::fftfreq(4, 0.0, DType::F32),
            ErrorKind::Value,
            "fftfreq: expected a length and a spacing that are not zero",
        ),
        (fft::fftfreq(usize::MAX, 1.0, DType::F32), ErrorKind::Shape, "fftfreq: the shape"),
    ];
    for (result, kind, start) in refusals {
        let error = result.expect_err(start);
        assert!(error.kind() == kind && error.to_string().starts_with(start), "{error}");
    }
}

#[test]
fn shifted_frequencies_ascend() {
    let frequencies = fft::fftfreq(5, 0.1, DType::F64).unwrap();
    assert_eq!(frequencies.to_vec::<f64>().unwrap(), [0.0, 2.0, 4.0, -4.0, -2.0]);
    let shifted = fft::fftshift(&frequencies, ..).unwrap();
    assert_eq!(shifted.to_vec::<f64>().unwrap(), [-4.0, -2.0, 0.0, 2.0, 4.0]);
    assert_eq!(fft::ifftshift(&shifted, 0).to_vec::<f64>().unwrap(), [0.0, 2.0, 4.0, -4.0, -2.0]);
    assert_eq!(fft::rfftfreq(4, 0.5, DType::F32).to_vec::<f32>().unwrap(), [0.0, 0.5, 1.0]);
}
