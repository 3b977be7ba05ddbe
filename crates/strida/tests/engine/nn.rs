//! Operations for neural networks against naive loops in double precision, on random views.

use fastrand::Rng;
use strida::nn::{Attention, BatchNorm, CrossEntropy, LayerNorm, Reduction, RmsNorm, Rope, Statistics};
use strida::prelude::*;
use strida::random::Key;
use strida::{Context, ErrorKind, Result};

use crate::draw::{self, fusing_from, pick, with_threads};

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const INF: f64 = f64::INFINITY;

fn reals(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Values from −4 to 4, the same in every dtype.
fn wavy(shape: &[usize], phase: f64, dtype: DType) -> Tensor {
    let value = |index: usize| (((index % 1009).pow(2) as f64 + phase).sin() * 32.0).round() / 8.0;
    Tensor::from_vec((0..shape.iter().product()).map(value).collect(), shape).cast(dtype).eval().unwrap()
}

/// Each value is `expected`'s, to `roundings` in the computation and one in the result, of its size plus `scale`.
#[track_caller]
fn assert_close(got: &Tensor, expected: &[f64], roundings: f64, scale: f64) {
    let (epsilon, tiny) = match got.dtype() {
        DType::F16 => (0.5f64.powi(11) + roundings * f64::from(f32::EPSILON), 6e-8),
        DType::BF16 => (0.5f64.powi(8) + roundings * f64::from(f32::EPSILON), 1e-38),
        DType::F32 => (roundings * f64::from(f32::EPSILON), 1e-38),
        _ => (roundings * f64::EPSILON, 0.0),
    };
    let slack = roundings * scale * if got.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    assert_eq!(got.len(), expected.len());
    for (index, (ours, &want)) in reals(got).into_iter().zip(expected).enumerate() {
        let agrees = ours == want || (ours.is_nan() && want.is_nan());
        let is_near = want.is_finite() && (ours - want).abs() <= epsilon * want.abs() + slack + tiny;
        assert!(agrees || is_near, "{} {:?} at {index}: {ours}, not {want}", got.dtype(), got.shape());
    }
}

/// Kahan's compensated sum, where that is finite.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let step = |(total, lost): (f64, f64), x: f64| {
        let next = total + (x + lost);
        (next, if next.is_finite() { (x + lost) - (next - total) } else { 0.0 })
    };
    terms.fold((0.0, 0.0), step).0
}

/// The largest value, and the logarithm of the sum of the exponentials less that.
fn shifted_log_sum(row: &[f64]) -> (f64, f64) {
    let peak = row.iter().copied().fold(f64::MIN, f64::max).min(f64::MAX);
    (peak, sum(row.iter().map(|x| (x - peak).exp())).ln())
}

fn log_softmax(row: &[f64]) -> Vec<f64> {
    let (peak, rest) = shifted_log_sum(row);
    row.iter().map(|x| if rest.is_finite() { x - peak - rest } else { f64::NAN }).collect()
}

fn standardised(row: &[f64], epsilon: f64) -> Vec<f64> {
    let mean = sum(row.iter().map(|x| x - row[0])) / row.len() as f64;
    let variance = sum(row.iter().map(|x| (x - row[0] - mean).powi(2))) / row.len() as f64;
    row.iter().map(|x| (x - row[0] - mean) / (variance + epsilon).sqrt()).collect()
}

/// `f` of each row of `x` along `axis`, in row-major order with that axis last.
fn by_rows(x: &Tensor, axis: isize, f: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    let moved = x.move_axes([axis], [-1]).unwrap();
    reals(&moved).chunks(moved.shape()[x.rank() - 1]).flat_map(f).collect()
}

/// Checks every operation on the rows of `x` along `axis`, and returns their results.
fn check_rows(x: &Tensor, axis: isize, weight: &Tensor, bias: &Tensor) -> Vec<Tensor> {
    let (weights, biases, mut results) = (reals(weight), reals(bias), Vec::new());
    let mut check = |got: Result<Tensor>, roundings, scale, f: &dyn Fn(&[f64]) -> Vec<f64>| {
        let got = got.unwrap();
        assert_eq!(got.dtype(), x.dtype());
        assert_close(&got.move_axes([axis], [-1]).unwrap(), &by_rows(x, axis, f), roundings, scale);
        results.push(got);
    };
    check(nn::softmax(x, axis), 12.0, 0.0, &|row| {
        let (peak, rest) = shifted_log_sum(row);
        let total = if rest.is_finite() { sum(row.iter().map(|x| (x - peak).exp())) } else { f64::NAN };
        row.iter().map(|x| (x - peak).exp() / total).collect()
    });
    check(nn::log_softmax(x, axis), 4.0, 1.0, &log_softmax);
    check(nn::logsumexp(x, keepdims(axis)), 4.0, 2.0, &|row| {
        let (peak, rest) = shifted_log_sum(row);
        vec![peak + rest]
    });
    // A square beyond the range of `f32` is not promised.
    if reals(x).iter().any(|x| x.is_finite() && x.abs() > 1e18) {
        return results;
    }
    for (has_weight, has_bias) in [(true, true), (x.len().is_multiple_of(2), x.len().is_multiple_of(3))] {
        let (weight, bias) = (has_weight.then_some(weight), has_bias.then_some(bias));
        let affine = |(at, x): (usize, f64)| {
            x * if has_weight { weights[at] } else { 1.0 } + if has_bias { biases[at] } else { 0.0 }
        };
        check(nn::layer_norm(x, LayerNorm { axis, weight, bias, epsilon: 0.25 }), 8.0, 8.0, &|row| {
            standardised(row, 0.25).into_iter().enumerate().map(affine).collect()
        });
    }
    check(nn::rms_norm(x, RmsNorm { axis, weight: Some(weight), epsilon: 0.25 }), 8.0, 0.0, &|row| {
        let root = (sum(row.iter().map(|x| x * x)) / row.len() as f64 + 0.25).sqrt();
        row.iter().zip(&weights).map(|(x, weight)| x / root * weight).collect()
    });
    results
}

#[test]
fn row_operations_match_their_formulas_on_any_view() {
    let (rng, context) = (&mut Rng::with_seed(1), fusing_from(64, 3));
    for _ in 0..400 {
        let (shape, dtype) = (draw::shape(rng, 12_000), pick(rng, &FLOATS));
        let Some(axis) = rng.choice(0..shape.len()) else { continue };
        let x = draw::view(rng, &shape, dtype, &context);
        let [weight, bias] = [1.0, 2.0].map(|phase| wavy(&[shape[axis]], phase, dtype).flip([0]).unwrap());
        check_rows(&x, axis as isize, &weight, &bias);
    }
}

#[test]
fn long_rows_stay_accurate_and_threads_change_no_bit() {
    for (shape, axis) in [([1, 300_001], 1), ([2, 100_003], 1), ([2100, 130], 0), ([40, 3001], 0), ([30_011, 3], 1)] {
        let vector = wavy(&[shape[axis]], 1.0, DType::F32);
        let x = wavy(&shape, 0.0, DType::F32);
        let [one, three] = [1, 3].map(|threads| {
            let results = check_rows(&x.to_context(&with_threads(threads)).unwrap(), axis as isize, &vector, &vector);
            results.iter().map(reals).collect::<Vec<_>>()
        });
        assert!(one == three, "{shape:?}");
    }
}

#[test]
fn layer_norm_does_not_cancel_far_from_zero() {
    for (shape, axis) in [([50, 3], 1), ([9, 1001], 1), ([300, 40], 0), ([1, 300_001], 1), ([3000, 300], 0)] {
        let x = wavy(&shape, 0.0, DType::F32).add(10_000).unwrap();
        let got = nn::layer_norm(&x, LayerNorm { axis, ..LayerNorm::default() }).unwrap();
        assert_close(
            &got.move_axes([axis], [-1]).unwrap(),
            &by_rows(&x, axis, |row| standardised(row, 1e-5)),
            8.0,
            4.0,
        );
    }
}

#[test]
fn infinities_and_nan_have_their_limits() {
    for (len, dtype) in [3, 40, 300_000].into_iter().flat_map(|len| [(len, DType::F32), (len, DType::F64)]) {
        let of_ends = |[first, last]: [f64; 2]| {
            let mut row = vec![-INF; len];
            (row[0], row[len - 1]) = (first, last);
            let x = Tensor::from_vec(row, [len]).cast(dtype).unwrap();
            let starts = [nn::softmax(&x, 0), nn::log_softmax(&x, 0)].map(|y| reals(&y.slice(s![..2]).unwrap()));
            format!("{starts:?} {:?}", reals(&nn::logsumexp(&x, ..).unwrap()))
        };
        assert_eq!(of_ends([1000.0, -INF]), "[[1.0, 0.0], [0.0, -inf]] [1000.0]");
        assert_eq!(of_ends([-INF, -INF]), "[[NaN, NaN], [NaN, NaN]] [-inf]");
        assert_eq!(of_ends([1.0, INF]), "[[NaN, NaN], [NaN, NaN]] [inf]");
        assert_eq!(of_ends([f64::NAN, INF]), "[[NaN, NaN], [NaN, NaN]] [NaN]");
    }
    let x = Tensor::new([0.0f32, -200.0]).unwrap();
    assert_eq!(nn::log_softmax(&x, 0).to_vec::<f32>().unwrap(), [0.0, -200.0]);
    assert_eq!(Tensor::new([-INF, INF]).silu().to_vec::<f64>().unwrap(), [0.0, INF]);
}

#[test]
fn logsumexp_takes_any_axes() {
    let x = wavy(&[3, 40, 5], 0.0, DType::F64);
    for axes in [&[][..], &[1], &[0, 2], &[-1, 0, 1]] {
        let (got, want) = (nn::logsumexp(&x, axes).unwrap(), x.exp().sum(axes).log().unwrap());
        assert_eq!(got.shape(), want.shape());
        assert_close(&got, &reals(&want), 4.0, 1.0);
    }
    assert_eq!(nn::logsumexp(&Tensor::new(3).unwrap(), ..).item::<f64>().unwrap(), 3.0);
    let empty = Tensor::zeros([2, 0], DType::F16).unwrap();
    assert_eq!(reals(&nn::logsumexp(&empty, 1).unwrap()), [-INF; 2]);
    assert_eq!(nn::logsumexp(&empty, keepdims(0)).unwrap().shape(), [1, 0]);
}

#[test]
fn batch_norm_uses_given_statistics_or_the_batch_s_own() {
    for (dtype, axis) in FLOATS.into_iter().zip([1, 0, -1, 1]) {
        let x = wavy(&[6, 6, 500, 6], 0.0, dtype).flip([0]).unwrap();
        let [weight, bias, mean] = [1.0, 2.0, 3.0].map(|phase| wavy(&[6], phase, dtype));
        let channels = |x: &Tensor| x.move_axes([axis], [0]).reshape([6, -1]).unwrap();
        let (weights, biases, means) = (reals(&weight), reals(&bias), reals(&mean));
        let check = |statistics, normal: Vec<f64>| {
            let options = BatchNorm { axis, statistics, weight: Some(&weight), bias: Some(&bias), epsilon: 0.5 };
            let got = nn::batch_norm(&x, options).unwrap();
            let affine = |(at, x): (usize, f64)| x * weights[at / 18_000] + biases[at / 18_000];
            assert_eq!(got.dtype(), dtype);
            assert_close(&channels(&got), &normal.into_iter().enumerate().map(affine).collect::<Vec<_>>(), 8.0, 4.0);
        };
        let own = by_rows(&channels(&x), 1, |row| standardised(row, 0.5));
        check(None, own.clone());
        let statistics = nn::batch_statistics(&x, axis).unwrap();
        check(Some(&statistics), own);
        let given = Statistics { mean, variance: Tensor::full([6], 3.5, DType::F64).unwrap() };
        check(
            Some(&given),
            reals(&channels(&x)).iter().enumerate().map(|(at, x)| (x - means[at / 18_000]) / 2.0).collect(),
        );
    }
}

#[test]
fn rope_turns_each_pair_by_its_position() {
    let (rng, context) = (&mut Rng::with_seed(2), fusing_from(64, 3));
    for round in 0..120 {
        let (length, depth) =
            if round < 2 { (1, 300_000) } else { (pick(rng, &[1, 3, 70]), pick(rng, &[2, 7, 12, 20, 64])) };
        let (dtype, interleaved, width) =
            (pick(rng, &FLOATS[2 * usize::from(round < 2)..]), round % 2 == 0, 2 * rng.usize(..=depth / 2));
        let x = draw::view(rng, &[2, 1 + round % 3, length, depth], dtype, &context).clamp(-4, 4).eval().unwrap();
        let places = Tensor::from_vec((0..2 * length).map(|_| rng.i32(-9..1000)).collect(), [2, 1, length]).unwrap();
        let (positions, offset) = (rng.bool().then_some(&places), pick(rng, &[0, 5, 1_000_000]));
        let got = nn::rope(&x, Rope { positions, offset, base: 500.0, interleaved, width: Some(width) }).unwrap();

        let counted = Tensor::arange(0, length, 1, DType::I32).unwrap();
        let positions = reals(&positions.unwrap_or(&counted).broadcast_to(&x.shape()[..3]).unwrap());
        let mut expected = reals(&x);
        for (row, position) in expected.chunks_mut(depth).zip(positions) {
            for pair in 0..width / 2 {
                let (sin, cos) =
                    ((position + offset as f64) * 500f64.powf(-2.0 * pair as f64 / width as f64)).sin_cos();
                let (a, b) = if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, width / 2 + pair) };
                (row[a], row[b]) = (row[a] * cos - row[b] * sin, row[a] * sin + row[b] * cos);
            }
        }
        // Only double precision can see the rounding of an angle.
        assert_close(&got, &expected, 2.0, if dtype == DType::F64 { 4.0 * (offset + 1000) as f64 } else { 4.0 });
    }
}

#[test]
fn cross_entropy_takes_indices_or_probabilities() {
    for (shape, dtype) in [&[7][..], &[300, 10], &[5, 1003], &[3, 21, 4, 9]].into_iter().zip(FLOATS) {
        let (axis, logits) = (isize::from(shape.len() > 1), wavy(shape, 0.0, dtype));
        let (classes, logs) = (shape[axis as usize], by_rows(&logits, axis, log_softmax));
        let indices: Vec<_> = (0..logs.len() / classes).map(|sample| ((sample * 5 + 1) % classes) as i16).collect();
        let targets = Tensor::from_slice(&indices, logits.sum(axis).unwrap().shape()).unwrap();
        let check = |targets: &Tensor, ignore_index, losses: Vec<Option<f64>>| {
            let (total, count) = (sum(losses.iter().flatten().copied()), losses.iter().flatten().count() as f64);
            let each = losses.iter().map(|loss| loss.unwrap_or(0.0)).collect();
            for (reduction, want) in
                [(Reduction::None, each), (Reduction::Sum, vec![total]), (Reduction::Mean, vec![total / count])]
            {
                let got = nn::cross_entropy(&logits, targets, CrossEntropy { reduction, ignore_index }).unwrap();
                assert_eq!(got.dtype(), dtype);
                assert_close(&got, &want, 8.0, 1.0);
            }
        };
        let losses = |ignored| {
            let loss = |(row, &index): (&[f64], &i16)| (index != ignored).then(|| -row[index as usize]);
            logs.chunks(classes).zip(&indices).map(loss).collect()
        };
        check(&targets, None, losses(-1));
        check(&targets.equal(1).select(-100, &targets).unwrap(), Some(-100), losses(1));
        let chances = wavy(shape, 1.0, dtype).relu().unwrap();
        let weights = by_rows(&chances, axis, <[f64]>::to_vec);
        let loss = |(logs, weights): (&[f64], &[f64])| Some(-sum(logs.iter().zip(weights).map(|(log, p)| log * p)));
        check(&chances, None, logs.chunks(classes).zip(weights.chunks(classes)).map(loss).collect());
    }
    let (logits, sure) = (Tensor::new([[1e30, -INF]]).unwrap(), Tensor::new([[1.0, 0.0]]).unwrap());
    assert_eq!(nn::cross_entropy(&logits, &sure, CrossEntropy::default()).item::<f64>().unwrap(), 0.0);
}

#[test]
fn mse_of_half_precision_is_summed_without_overflow() {
    let (a, b) = (Tensor::new([[300.0, 0.0], [1.0, 1.0]]).cast(DType::F16).unwrap(), Tensor::new([0u8, 1]).unwrap());
    let losses = [Reduction::Mean, Reduction::Sum, Reduction::None].map(|how| reals(&nn::mse(&a, &b, how).unwrap()));
    assert_eq!(losses, [vec![22496.0], vec![INF], vec![INF, 1.0, 1.0, 0.0]]);
}

#[test]
fn dropout_keeps_the_mean_and_takes_both_extremes() {
    let (x, [key, other]) = (Tensor::ones([200, 500], DType::BF16).unwrap(), Key::new(1).unwrap().split().unwrap());
    let thinned = reals(&nn::dropout(&x, 0.75, &key).unwrap());
    assert!(thinned.iter().all(|&x| x == 0.0 || x == 4.0));
    assert!((sum(thinned.iter().copied()) / 1e5 - 1.0).abs() < 0.03);
    assert!(
        thinned == reals(&nn::dropout(&x, 0.75, &key).unwrap())
            && thinned != reals(&nn::dropout(&x, 0.75, &other).unwrap())
    );
    let x = Tensor::new([INF, 0.0, -3.0]).unwrap();
    assert_eq!([0.0, 1.0].map(|p| reals(&nn::dropout(&x, p, &key).unwrap())), [[INF, 0.0, -3.0], [0.0; 3]]);
}

#[test]
fn grouped_heads_attend_as_repeated_ones_do() {
    for ([heads, groups, queries, keys], dtype) in
        [[6, 2, 1, 1200], [8, 2, 3, 70], [4, 2, 50, 50], [80, 2, 1, 9]].into_iter().zip(FLOATS.into_iter().rev())
    {
        let q = wavy(&[2, queries, heads, 12], 0.0, dtype).swap_axes(1, 2).unwrap();
        let (k, v) = (wavy(&[2, groups, keys, 12], 1.0, dtype), wavy(&[groups, keys, 5], 2.0, dtype));
        let each =
            Tensor::from_vec((0..heads).map(|head| (head / (heads / groups)) as i64).collect(), [heads]).unwrap();
        let [wide_q, wide_k, wide_v] =
            [Ok(q.clone()), k.take(&each, -3), v.take(&each, -3)].map(|x| x.cast(DType::F64).unwrap());
        let masks =
            [wavy(&[heads, queries, keys], 3.0, DType::F16), wavy(&[2, 1, 1, keys], 4.0, dtype).greater(0).unwrap()];
        for (mask, causal) in [(None, true), (Some(&masks[0]), false), (Some(&masks[1]), true)] {
            let options = Attention { mask, causal, scale: Some(0.125) };
            let (got, want) = (nn::attention(&q, &k, &v, options), nn::attention(&wide_q, &wide_k, &wide_v, options));
            assert_eq!(got.as_ref().unwrap().shape(), [2, heads, queries, 5]);
            assert_close(&got.unwrap(), &reals(&want.unwrap()), 16.0, 4.0);
        }
    }
}

/// The most memory that `work` takes beyond its result.
fn working_memory(context: &Context, work: impl FnOnce() -> Result<Tensor>) -> usize {
    context.release_memory();
    let (before, result) = (context.memory_use().live, work().eval().unwrap());
    (context.memory_use().peak - before).saturating_sub(result.len() * result.dtype().size())
}

#[test]
fn attention_copies_neither_its_operands_nor_its_mask() {
    const LENGTH: usize = 1024;
    let context = with_threads(2);
    let here = |shape: &[usize], dtype| wavy(shape, 0.0, dtype).to_context(&context).unwrap();
    let masks = [
        here(&[LENGTH, LENGTH], DType::F16),
        here(&[LENGTH], DType::F64).broadcast_to([LENGTH, LENGTH]).unwrap(),
        here(&[LENGTH, LENGTH], DType::Bool).transpose(),
    ];
    for (mask, dtype) in masks.iter().zip([DType::F32, DType::BF16, DType::F64]) {
        let (q, kv) = (here(&[4, LENGTH], dtype).transpose(), here(&[LENGTH, 4], dtype));
        let bytes = working_memory(&context, || {
            nn::attention(&q, &kv, &kv, Attention { mask: Some(mask), ..Default::default() })
        });
        assert!(bytes < LENGTH * LENGTH / 8, "{bytes} bytes");
    }
    let (q, cache) = (here(&[8, 1, 32], DType::F16), here(&[2, 16 * LENGTH, 32], DType::F16));
    let bytes = working_memory(&context, || nn::attention(&q, &cache, &cache, Attention::default()));
    assert!(bytes < cache.len() / 8, "{bytes} bytes");
}

#[test]
fn half_precision_rows_are_widened_a_tile_at_a_time() {
    let context = with_threads(2);
    for (shape, axis) in [([1000, 1000], 1), ([1, 1_000_000], 1), ([100, 10_000], 0)] {
        let x = wavy(&shape, 0.0, DType::BF16).to_context(&context).unwrap();
        let options = LayerNorm { axis, ..LayerNorm::default() };
        assert!(working_memory(&context, || nn::softmax(&x, axis)) < x.len(), "{shape:?}");
        assert!(working_memory(&context, || nn::layer_norm(&x, options)) < x.len(), "{shape:?}");
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_operation() {
    use ErrorKind::{Axis, DType as Type, Index, Shape, Value};
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32).unwrap();
    let (x, three, complex) = (zeros(&[3, 4]), zeros(&[3]), zeros(&[3, 4]).cast(DType::C64).unwrap());
    let (classes, ignoring) =
        (Tensor::new([0, 4, 1]).unwrap(), CrossEntropy { ignore_index: Some(1), ..Default::default() });
    let (q, kv) = (zeros(&[6, 2, 4]), zeros(&[4, 2, 4]));
    let cases = [
        (nn::log_softmax(&x, 2), Axis, "log_softmax: axis 2 is out of range for rank 2: f32[3, 4]"),
        (nn::logsumexp(&complex, ..), Type, "logsumexp: expected a real float dtype: complex64[3, 4]"),
        (
            nn::rms_norm(&x, RmsNorm { weight: Some(&three), ..Default::default() }),
            Shape,
            "rms_norm: expected the weight",
        ),
        (
            nn::batch_norm(&x, BatchNorm { bias: Some(&three), ..Default::default() }),
            Shape,
            "batch_norm: expected each",
        ),
        (nn::dropout(&x, f64::NAN, &Key::new(0).unwrap()), Value, "dropout: expected a chance from 0 to 1, not NaN"),
        (nn::rope(&three, Rope::default()), Shape, "rope: expected at least two axes: f32[3]"),
        (
            nn::rope(&x, Rope { width: Some(3), ..Default::default() }),
            Shape,
            "rope: expected an even width of at most 4",
        ),
        (nn::rope(&x, Rope { base: f64::NAN, ..Default::default() }), Value, "rope: expected a positive, finite base"),
        (nn::rope(&x, Rope { positions: Some(&x), ..Default::default() }), Shape, "rope: the positions do not"),
        (nn::cross_entropy(&x, &classes, CrossEntropy::default()), Index, "cross_entropy: index 4 is out of range"),
        (nn::cross_entropy(&x, &classes, ignoring), Index, "cross_entropy: index 4 is out of range"),
        (nn::cross_entropy(&x.transpose(), &classes, ignoring), Shape, "cross_entropy: expected class indices of"),
        (nn::cross_entropy(&x, &three, CrossEntropy::default()), Shape, "cross_entropy: expected probabilities"),
        (nn::cross_entropy(&x, &x, ignoring), Value, "cross_entropy: only class indices can be ignored"),
        (nn::mse(&x, &three, Reduction::Mean), Shape, "mse: the shapes do not broadcast together: f32[3, 4], f32[3]"),
        (
            nn::attention(&q, &kv, &kv, Attention::default()),
            Shape,
            "attention: the queries' 6 heads are not a multiple",
        ),
    ];
    for (result, kind, start) in cases {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().starts_with(start), "{error}");
    }
    let endless = zeros(&[1]).broadcast_to([1, 1 << 56]).unwrap();
    let error = nn::attention(&endless, &endless, &zeros(&[1, 1]), Attention::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory);
}

#[test]
fn batch_norm_does_not_cancel_far_from_zero() -> strida::Result<()> {
    let (x, bias) = (Tensor::new([[1e6f32, 1234.5], [1e6 + 2.0, 1234.5]])?, Tensor::new([0.0f32, 0.1])?);
    let y = nn::batch_norm(&x, nn::BatchNorm { bias: Some(&bias), ..Default::default() });
    assert!(y.subtract(Tensor::new([[-1.0f32, 0.1], [1.0, 0.1]])).abs().less(1e-5).all(..).item::<bool>()?);
    Ok(())
}
