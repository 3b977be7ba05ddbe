//! The GPU against the CPU: on every family of operations, in windows, and with only what every adapter has.

use fastrand::Rng;
use strida::prelude::*;
use strida::quantized::{Format, Scheme};
use strida::random::{self, Key};
use strida::{Activity, BinaryOp, Combine, Context, GpuOptions, Kind, Result, UnaryOp};

use super::{context, options, wavy};
use crate::naive::{self, assert_identical, complex, elements, identical};
use crate::{catalogue, draw, prepared};

/// An ordinary context, one that binds this many KiB at a time, and one that also has the abilities of the least adapter.
fn contexts(window: usize) -> [Context; 3] {
    let narrow = GpuOptions { window_limit: Some(window << 10), ..options() };
    [options(), narrow.clone(), GpuOptions { portable: true, ..narrow }].map(|options| Context::gpu(&options).unwrap())
}

/// Integers and bools must be equal. Floats may differ by `epsilons` of the largest.
#[track_caller]
fn assert_close(got: &Tensor, expected: &Tensor, epsilons: f64, what: &str) {
    if expected.dtype().kind() <= Kind::Integer || epsilons == 0.0 {
        return assert_identical(got, expected, what);
    }
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()), "{what}");
    let (dtype, got, expected) = (got.dtype(), elements(got), elements(expected));
    let largest =
        expected.iter().map(|&value| complex(value).norm()).filter(|size| size.is_finite()).fold(0.0, f64::max);
    let error = (epsilons * naive::epsilon(dtype.compute()) + naive::epsilon(dtype)) * largest;
    let stray =
        got.into_iter().zip(expected).enumerate().find(|&(_, (got, expected))| !naive::within(got, expected, error));
    assert_eq!(stray, None, "{what}");
}

/// Runs `operation` on `inputs` on the CPU and in each of `contexts`.
#[track_caller]
fn compare<const N: usize>(
    contexts: &[Context],
    inputs: [&Tensor; N],
    epsilons: f64,
    what: &str,
    operation: impl Fn([&Tensor; N]) -> Result<Tensor>,
) {
    let run = |context: &Context| {
        let moved = inputs.map(|input| input.to_context(context).unwrap());
        let result = operation(moved.each_ref()).wait().unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_eq!(result.context().device(), context.device(), "{what}");
        result
    };
    let expected = run(&Context::default());
    for (number, context) in contexts.iter().enumerate() {
        assert_close(&run(context), &expected, epsilons, &format!("{what}, in context {number}"));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn every_operation_follows_its_operands_to_the_gpu() {
    let contexts = contexts(16);
    Context::default().enter(|| {
        for &(name, operation) in catalogue::for_device(true).chain(catalogue::SHAPED_BY_VALUES) {
            for (side, dtype) in [(5, DType::F64), (70, DType::F32)] {
                let [a, b, i] = prepared::operands(1, side, dtype);
                // A random matrix magnifies the rounding of what is solved with it.
                let epsilons = if name.contains("linalg") { 3000.0 } else { 30.0 };
                compare(&contexts, [&a, &b.transpose(), &i], epsilons, name, |[a, b, i]| operation(a, b, i));
            }
        }
    });
}

#[test]
#[ignore = "needs a GPU adapter"]
fn special_values_are_the_cpus_throughout_the_table() {
    let values = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 60_000.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let gpu = context();
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let x = Context::default().enter(|| Tensor::new(values).cast(dtype)).unwrap();
        let check = |name: &str, operation: &dyn Fn(&Tensor) -> Result<Tensor>| {
            let Ok(expected) = operation(&x) else { return };
            let got = operation(&x.to_context(&gpu).unwrap()).unwrap();
            for (place, (got, expected)) in elements(&got).into_iter().zip(elements(&expected)).enumerate() {
                let size = complex(expected).norm();
                let is_close = size.is_normal() && naive::within(got, expected, 8.0 * naive::epsilon(dtype) * size);
                let is_flushed = size < 2e-38 && got.to_f64() == 0.0 && expected.to_f64() != 0.0;
                assert!(
                    identical(got, expected) || is_close || is_flushed,
                    "{name} of {dtype}, {place}: {got}, not {expected}"
                );
            }
        };
        UnaryOp::ALL.iter().for_each(|&op| check(op.name(), &|x| x.unary(op)));
        BinaryOp::ALL.iter().for_each(|&op| check(op.name(), &|x| strida::binary(op, x.unsqueeze(1), x)));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn every_cast_gives_the_cpus_bits() {
    let (gpu, mut rng) = ([context()], Rng::with_seed(3));
    let edges = [
        0.5,
        -0.5,
        127.9,
        -128.9,
        255.5,
        65_519.0,
        65_520.0,
        6e-8,
        3e-8,
        -1e-40,
        1.1754943e-38,
        2.1e-45,
        2f64.powi(31),
        -3e9,
        2f64.powi(63),
        2e19,
    ];
    Context::default().enter(|| {
        let floats = Tensor::new(edges)
            .and_then(|edges| strida::concat(&[edges, draw::values(&mut rng, &[3000], DType::F64)], 0));
        let specials = Tensor::new([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]).unwrap();
        let floats = strida::concat(&[floats.unwrap(), specials], 0).unwrap();
        for (from, to) in DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to))) {
            if from.kind() != Kind::Complex || matches!(to.kind(), Kind::Bool | Kind::Complex) {
                let x = floats.cast(from).unwrap();
                compare(&gpu, [&x], 0.0, &format!("{from} to {to}"), |[x]| x.cast(to));
            }
        }
    });
}

#[test]
#[ignore = "needs a GPU adapter"]
fn moving_elements_keeps_every_bit_of_every_dtype() {
    let bytes: Vec<u8> = std::iter::repeat_with({
        let mut rng = Rng::with_seed(4);
        move || rng.u8(..)
    })
    .take(16 * 61 * 67)
    .collect();
    let contexts = contexts(4);
    for dtype in DType::ALL {
        let x =
            Context::default().enter(|| Tensor::from_bytes(&bytes[..dtype.size() * 61 * 67], dtype, [61, 67])).unwrap();
        let shuffle = |x: &Tensor| {
            let rows = x.context().enter(|| Tensor::new([60, 3, 3, -7]))?;
            let mut joined = strida::concat(&[x.transpose().slice(s![..61, ..;-2])?, x.slice(s![.., 5..])?], 1)?;
            joined.slice_assign(s![1..;3, 1..68], x.slice(s![..20]))?;
            joined.index_assign(at![&rows], joined.take(&rows.flip([0])?, 0))?;
            joined.pad(&[(1, -2).into(), (0, 3).into()], x.slice(s![0, 0])).contiguous().to_cpu()
        };
        let expected = shuffle(&x).unwrap();
        for context in &contexts {
            let (got, activity) = Activity::of(|| shuffle(&x.to_context(context).unwrap()).unwrap());
            assert!(got.as_bytes().unwrap() == expected.as_bytes().unwrap() && activity.host_runs == 0, "{dtype}");
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn draws_have_the_cpus_bits() {
    let (contexts, words) = (contexts(4), Context::default().enter(|| Tensor::new([7u32, 0x8000_0001])).unwrap());
    let check = |epsilons, what: &str, draw: &dyn Fn(&Key) -> Result<Tensor>| {
        compare(&contexts, [&words], epsilons, what, |[words]| draw(&words.clone().try_into()?));
    };
    for dtype in [DType::U8, DType::I16, DType::U32, DType::I64] {
        check(0.0, "bits", &|key| random::bits(key, [3, 1001], dtype));
        check(0.0, "few integers", &|key| random::integers(key, [5000], 3..100, dtype));
    }
    for count in [(1 << 28) - 1, 1 << 28, (1 << 28) + 1, 3 << 60] {
        check(0.0, "many integers", &|key| random::integers(key, [5000], -5..count - 5, DType::I64));
    }
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        check(0.0, "uniform", &|key| random::uniform(key, [5000], -0.3..7.1, dtype));
    }
    for dtype in [DType::F16, DType::F32, DType::C64] {
        check(4.0, "normal", &|key| random::normal(key, [5001], dtype));
    }
    for chance in [0.0, 1e-300, 0.0039, 0.3, 0.999, 1.0] {
        check(0.0, "flips", &|key| random::bernoulli(key, chance, [50_000]));
    }
    let chances =
        Context::default().enter(|| Tensor::new([f32::NAN, -1.0, -0.0, 1e-3, 0.7, 2.0, f32::INFINITY])).unwrap();
    compare(&contexts, [&words, &chances], 0.0, "flips", |[words, chances]| {
        random::bernoulli(&words.clone().try_into()?, chances, [9000, 7])
    });
}

#[test]
#[ignore = "needs a GPU adapter"]
fn products_are_right_on_both_sides_of_every_tile() {
    let (all, dtypes) =
        (contexts(128), [DType::F32, DType::F16, DType::BF16, DType::I8, DType::I64, DType::F64, DType::C64]);
    // Large tiles, small ones, a depth in pieces, and a thin product.
    for (shape @ [batch, rows, depth, columns], count) in
        [([33, 130, 19, 257], 4), ([2, 63, 33, 65], 7), ([1, 20, 2100, 70], 7), ([3, 2, 9000, 50], 7)]
    {
        for dtype in dtypes.into_iter().take(count) {
            let (a, b) = (wavy(&[batch, rows, depth], dtype), wavy(&[batch, columns, depth], dtype));
            let (what, contexts) =
                (format!("{dtype} {shape:?}"), &all[..if dtype == DType::F32 && batch < 33 { 3 } else { 1 }]);
            let epsilons = 4.0 * (depth as f64).sqrt();
            compare(contexts, [&a, &b], epsilons, &what, |[a, b]| a.matmul(&b.swap_axes(1, 2)?));
            compare(contexts, [&a, &b], epsilons, &what, |[a, b]| {
                let [a, b] = [a, b].map(|x| x.swap_axes(1, 2).contiguous());
                a.flip([2]).swap_axes(1, 2).matmul(&b?)
            });
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn long_axes_are_right_across_pieces_and_windows() {
    let contexts = contexts(16);
    for shape in [[1, 70_001], [9001, 3], [37, 1500]] {
        let (x, counts) = (wavy(&shape, DType::F32), wavy(&shape, DType::I32));
        for axis in [0, 1] {
            let (what, len) = (format!("{shape:?} along {axis}"), shape[axis as usize]);
            let places = wavy(&[600], DType::I32).multiply(911).remainder(len).unwrap();
            compare(&contexts, [&x], 8.0, &what, |[x]| x.square().sum(axis));
            compare(&contexts, [&x], 0.0, &what, |[x]| x.flip([axis]).argmin(axis));
            compare(&contexts, [&x], 8.0, &what, |[x]| x.abs().cumulative_sum(axis));
            compare(&contexts, [&x], 0.0, &what, |[x]| x.multiply(0.01).add(1).cumulative_prod(axis));
            compare(&contexts, [&counts], 0.0, &what, |[x]| x.cumulative_max(axis));
            compare(&contexts, [&x], 16.0, &what, |[x]| nn::softmax(x, axis));
            if x.len() / len < 100 {
                compare(&contexts, [&x, &places], 0.0, &what, |[x, places]| x.take(places, axis));
                compare(&contexts, [&counts, &places], 0.0, &what, |[x, places]| x.index_add(places, 3, axis));
            }
        }
        compare(&contexts, [&x], 0.0, "nonzero", |[x]| x.greater(0.9).nonzero());
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn many_updates_of_few_elements_all_count() {
    let (contexts, places) = ([context()], wavy(&[20_000], DType::I64).remainder(3).unwrap());
    for dtype in [DType::U8, DType::I16, DType::I32, DType::I64, DType::F32, DType::F64, DType::C64, DType::C128] {
        let (x, updates) =
            (wavy(&[3], DType::I32).cast(dtype).unwrap(), wavy(&[20_000], DType::I32).cast(dtype).unwrap());
        for combine in [Combine::Set, Combine::Add, Combine::Min].into_iter().take(if dtype.kind() == Kind::Complex {
            2
        } else {
            3
        }) {
            let what = format!("{combine:?} of {dtype}");
            compare(&contexts, [&x, &places, &updates], 0.0, &what, |[x, places, updates]| {
                x.scatter_along(places, updates, 0, combine)
            });
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_program_with_more_operands_than_bindings_runs_in_stages() {
    let x = wavy(&[40, 300], DType::F32);
    let chain =
        |x: &Tensor| (1..40).try_fold(x.slice(s![0])?, |sum, row| x.slice(s![row]).eval().multiply(0.5).add(&sum));
    let copies = |x: &Tensor| {
        let rows = (0..30).map(|row| x.slice(s![row]).copy()).collect::<Result<Vec<_>>>()?;
        // The sine of a double is computed on the host, in the middle of the program.
        let first = rows[0].cast(DType::F64).sin().cast(DType::F32)?;
        rows.iter().try_fold(first, |sum, row| sum.maximum(row).add(row))
    };
    compare(&contexts(4), [&x], 0.0, "views", |[x]| chain(x));
    compare(&contexts(4), [&x], 0.0, "copies", |[x]| copies(x));
    compare(&contexts(4), [&x], 8.0, "a sum", |[x]| copies(x).abs().sum(..));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn quantised_values_decode_to_the_cpus_bits_without_leaving_the_device() {
    let (gpu, x) = (context(), wavy(&[9, 70], DType::F32));
    for format in Format::ALL {
        let weights = x.quantize(&Scheme::per_block(format, [2, 32])).unwrap();
        let moved = weights.to_context(&gpu).unwrap();
        let (values, activity) =
            Activity::of(|| moved.dequantize().and_then(|values| moved.matmul(&values.transpose()).and(Ok(values))));
        assert_identical(&values.unwrap(), &weights.dequantize().unwrap(), format.name());
        assert_eq!((activity.host_runs, activity.downloaded_bytes), (0, 0));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_tensor_larger_than_a_software_drivers_binding_works() -> Result<()> {
    let (rows, columns) = (36_000, 1000);
    let table =
        context().enter(|| Tensor::arange(0, rows * columns, 1, DType::I32).reshape([rows, columns]).add(1).eval())?;
    assert_eq!(table.sum(..).item::<i64>()?, 36_000_000 * 36_000_001 / 2);
    assert_eq!(table.argmax(..).item::<i64>()?, 35_999_999);
    let ends = table.take(&table.context().enter(|| Tensor::new([-1, 0, 20_000]))?, 0).slice(s![.., -1]);
    assert_eq!(ends.to_vec::<i32>()?, [36_000_000, 1000, 20_001_000]);
    assert_eq!(table.to_cpu()?.as_slice::<i32>()?.iter().zip(1..).position(|(&got, expected)| got != expected), None);
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn quantised_products_take_a_panel_at_a_time() {
    let gpu = Context::gpu(&GpuOptions { window_limit: Some(64 << 10), ..options() }).unwrap();
    let weights = wavy(&[300, 400], DType::F32).quantize(&Scheme::per_block(Format::Int4, [1, 32])).unwrap();
    for weights in [weights.transpose(), weights] {
        let x = wavy(&[2, 3, weights.shape()[0]], DType::F32);
        let (moved, there) = (weights.to_context(&gpu).unwrap(), x.to_context(&gpu).unwrap());
        let (product, activity) = Activity::of(|| there.matmul_quantized(&moved).eval().unwrap());
        assert!(activity.host_runs == 0 && gpu.memory_use().peak < 300 * 400 * 4, "{:?}", gpu.memory_use());
        assert_close(&product, &x.matmul(&weights.dequantize().unwrap()).unwrap(), 64.0, "a product");
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn attention_on_more_keys_than_a_launch_takes_stores_no_scores() {
    for (queries, keys) in [(70, 60_000), (3, 330_000)] {
        let [q, k] = [queries, keys].map(|len| wavy(&[2, len, 4], DType::F32));
        // The first query sees nothing, and the others only keys of the later launches.
        let limits = Context::default().enter(|| Tensor::arange(0, queries, 1, DType::I64).equal(0).add(0.6));
        let places = Context::default().enter(|| Tensor::arange(0, keys, 1, DType::F64).divide(keys as f64));
        let mask = places.greater(limits.reshape([queries, 1])).unwrap();
        let gpu = [context()];
        compare(&gpu, [&q, &k], 256.0, "causal", |[q, k]| {
            nn::attention(q, k, &k.add(1)?, nn::Attention { causal: true, ..Default::default() })
        });
        assert!(gpu[0].memory_use().peak < (3 * k.len() + 2 * queries * keys / 4) * 4);
        compare(&gpu, [&q, &k, &mask], 256.0, "masked", |[q, k, mask]| {
            nn::attention(q, k, &k.add(1)?, nn::Attention { mask: Some(mask), ..Default::default() })
        });
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_long_chain_of_remainders_is_reduced_whole() {
    let [x, y] = [1e38, 2e-35].map(|size| wavy(&[2, 16384], DType::F32).add(2).multiply(size).eval().unwrap());
    compare(&[context()], [&x, &y], 64.0, "remainders", |[x, y]| {
        (0..31).fold(x.fmod(y), |rest, _| x.copysign(rest).fmod(y)).sum(1)
    });
}
