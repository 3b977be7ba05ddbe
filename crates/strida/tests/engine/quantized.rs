//! Quantised tensors against a search of each format's values, and products against sums in `f64`.

use fastrand::Rng;
use strida::prelude::*;
use strida::quantized::{Format, Parts, QuantizedTensor, ScaleType, Scheme};
use strida::{ErrorKind, Result};

use crate::draw::{self, pick};

const WHOLE: usize = Scheme::WHOLE;

/// The value of a code, from the formats' definitions.
fn value(format: Format, code: u8) -> f32 {
    let float = |mantissa_bits: i32, bias: i32| {
        let sign = 1 << (format.bits() - 1);
        let (exponent, mantissa) = (i32::from(code % sign) >> mantissa_bits, i32::from(code) % (1 << mantissa_bits));
        let significand = (mantissa + (exponent.min(1) << mantissa_bits)) as f32;
        significand * 2f32.powi(exponent.max(1) - bias - mantissa_bits) * if code >= sign { -1.0 } else { 1.0 }
    };
    match (format, code & 0x7f) {
        (Format::E4M3, 0x7f) | (Format::E5M2, 0x7d..) => f32::NAN,
        (Format::E5M2, 0x7c) => f32::INFINITY.copysign(float(2, 15)),
        (Format::E4M3, _) => float(3, 7),
        (Format::E5M2, _) => float(2, 15),
        (Format::E2M1, _) => float(1, 1),
        _ => ((code << (8 - format.bits())) as i8 >> (8 - format.bits())).into(),
    }
}

/// The values that quantising may give, in rising order, with their codes.
fn ladder(format: Format) -> Vec<(f32, u8)> {
    let [low, high] = format.range();
    let codes = (0..=u8::MAX >> (8 - format.bits())).map(|code| (value(format, code), code));
    let mut ladder: Vec<_> = codes.filter(|(value, _)| (low..=high).contains(value)).collect();
    ladder.sort_by(|a, b| a.0.total_cmp(&b.0));
    ladder
}

fn nearest(ladder: &[(f32, u8)], x: f32) -> f32 {
    let above = ladder.partition_point(|&(value, _)| value < x).clamp(1, ladder.len() - 1);
    let (low, high) = (ladder[above - 1], ladder[above]);
    let middle = (low.0 + high.0) / 2.0;
    if x < middle || (x == middle && low.1 % 2 == 0) { low.0 } else { high.0 }
}

/// The number of each element's block.
fn block_numbers(shape: &[usize], scheme: &Scheme) -> Vec<usize> {
    let length = |axis: usize| match scheme.block() {
        Some(block) => (axis + block.len()).checked_sub(shape.len()).map_or(1, |axis| block[axis]),
        None => WHOLE,
    };
    shape.iter().enumerate().fold(vec![0], |outer, (axis, &len)| {
        let block = length(axis);
        outer.iter().flat_map(|outer| (0..len).map(move |index| outer * len.div_ceil(block) + index / block)).collect()
    })
}

fn scheme(rng: &mut Rng, rank: usize) -> Scheme {
    let format = pick(rng, &Format::ALL);
    let block: Vec<_> = (0..rng.usize(..=rank)).map(|_| pick(rng, &[1, 1, 1, 3, 8, 16, 32, 48, WHOLE])).collect();
    if rng.usize(..5) == 0 { Scheme::per_tensor(format) } else { Scheme::per_block(format, block) }
}

fn finite(rng: &mut Rng, shape: &[usize]) -> Result<Tensor> {
    Tensor::from_vec((0..shape.iter().product()).map(|_| rng.f32() * 4.0 - 2.0).collect(), shape)
}

#[track_caller]
fn assert_same(actual: Result<Tensor>, expected: &[f32], about: impl std::fmt::Debug) {
    let actual: Vec<f32> = actual.to_vec().unwrap();
    assert_eq!(actual.len(), expected.len(), "{about:?}");
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!(a == e || (a.is_nan() && e.is_nan()), "element {index} is {a}, not {e}: {about:?}");
    }
}

#[test]
fn every_code_has_its_format_s_value() -> Result<()> {
    for format in Format::ALL {
        let (bits, scheme) = (format.bits(), Scheme::per_tensor(format));
        let fields = |byte: u8| (0..8).step_by(bits).map(move |shift| (byte >> shift) & (u8::MAX >> (8 - bits)));
        let expected: Vec<_> = (0..=255).flat_map(fields).map(|code| 0.5 * value(format, code)).collect();
        let (codes, scales) = (Tensor::arange(0, 256, 1, DType::U8)?, Tensor::new(0.5f32)?);
        let q =
            QuantizedTensor::from_parts(Parts { shape: vec![expected.len()], scheme, packed_axis: 0, codes, scales })?;
        assert_same(q.dequantize(), &expected, format);
    }
    Ok(())
}

#[test]
fn values_round_to_the_nearest_code_with_ties_to_even_and_saturate() -> Result<()> {
    for format in Format::ALL {
        let ladder = ladder(format);
        let middles = ladder.windows(2).map(|pair| (pair[0].0 + pair[1].0) / 2.0);
        let mut values: Vec<_> = middles.flat_map(|x| [x.next_down(), x, x.next_up()]).collect();
        values.extend(ladder.iter().map(|rung| rung.0).chain([1e9, -1e9, f32::INFINITY, f32::NEG_INFINITY]));
        let mut expected: Vec<_> = values.iter().map(|&x| nearest(&ladder, x)).collect();
        values.push(f32::NAN);
        expected.push(if matches!(format, Format::E4M3 | Format::E5M2) { f32::NAN } else { 0.0 });
        let x = Tensor::from_slice(&values, [values.len()])?;
        assert_same(x.quantize_with(&Scheme::per_tensor(format), &Tensor::new(1.0)?)?.dequantize(), &expected, format);
    }
    Ok(())
}

#[test]
fn any_view_is_calibrated_block_by_block() -> Result<()> {
    let (mut rng, context) = (Rng::with_seed(1), draw::fusing_from(1000, 3));
    for _ in 0..250 {
        let shape = draw::shape(&mut rng, 40_000);
        let (scheme, dtype) =
            (scheme(&mut rng, shape.len()), pick(&mut rng, &[DType::F32, DType::F16, DType::BF16, DType::F64]));
        let x = draw::view(&mut rng, &shape, dtype, &context);
        let (values, blocks) = (x.cast(DType::F32).to_vec::<f32>()?, block_numbers(&shape, &scheme));

        let mut scales = vec![0.0f32; blocks[blocks.len() - 1] + 1];
        let ([low, high], ladder) = (scheme.format().range(), ladder(scheme.format()));
        for (value, &block) in values.iter().zip(&blocks) {
            let scale = if value.is_finite() { value.abs() / ((high - low) / 2.0) } else { f32::NAN };
            scales[block] = if scale > scales[block] || scale.is_nan() { scale } else { scales[block] };
        }
        scales.iter_mut().filter(|scale| **scale == 0.0).for_each(|scale| *scale = 1.0);
        let rounded = |(value, &block): (&f32, &usize)| nearest(&ladder, value / scales[block]) * scales[block];

        let q = x.quantize(&scheme)?;
        assert_eq!((q.shape(), q.scheme(), q.dequantize()?.shape()), (&shape[..], &scheme, &shape[..]));
        assert_same(Ok(q.parts().scales), &scales, &q);
        assert_same(q.dequantize(), &values.iter().zip(&blocks).map(rounded).collect::<Vec<_>>(), &q);
    }
    Ok(())
}

#[test]
fn scales_round_up_to_their_type() -> Result<()> {
    let (x, scales) = (Tensor::zeros([5], DType::F32)?, Tensor::new([1.0f32, 1.0001, 1e-42, 3e38, f32::NAN])?);
    let two = |power| 2f64.powi(power) as f32;
    for (kind, [above_one, least, greatest]) in [
        (ScaleType::F32, [1.0001, 1e-42, 3e38]),
        (ScaleType::F16, [1.0 + two(-10), two(-24), 65504.0]),
        (ScaleType::BF16, [1.0 + two(-7), two(-133), 226.0 * two(120)]),
        (ScaleType::UE8M0, [2.0, two(-127), two(127)]),
        (ScaleType::UE4M3, [1.125, two(-9), 448.0]),
    ] {
        let parts = x.quantize_with(&Scheme::per_block(Format::Int8, [1]).with_scale_type(kind), &scales)?.parts();
        assert_same(Ok(parts.scales.clone()), &[1.0, above_one, least, greatest, f32::NAN], kind);
        QuantizedTensor::from_parts(parts)?;
    }
    Ok(())
}

#[test]
fn codes_are_packed_from_the_lowest_bits_and_rows_start_on_bytes() -> Result<()> {
    let (x, one) = (Tensor::new([[1.0, -1.0, -2.0], [0.0, 1.0, -1.0]])?, Tensor::new(1.0)?);
    let codes = |format| x.quantize_with(&Scheme::per_tensor(format), &one)?.parts().codes.to_vec::<u8>();
    assert_eq!(codes(Format::Int8)?, [1, 0xff, 0xfe, 0, 1, 0xff]);
    assert_eq!(codes(Format::Int4)?, [0xf1, 0x0e, 0x10, 0x0f]);
    assert_eq!(codes(Format::Int2Full)?, [0b10_11_01, 0b11_01_00]);
    assert_eq!(codes(Format::E2M1)?, [0xa2, 0x0c, 0x20, 0x0a]);
    Ok(())
}

#[test]
fn permuting_repacking_rebuilding_and_taking_keep_the_values() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let shape = draw::shape(&mut rng, 3000);
        let mut axes: Vec<_> = (0..shape.len() as isize).collect();
        rng.shuffle(&mut axes);
        let stored = finite(&mut rng, &shape)?.quantize(&scheme(&mut rng, shape.len()))?;
        let (q, plain) = (stored.permute(&axes)?, stored.dequantize().permute(&axes)?);
        let (expected, axis) = (plain.to_vec::<f32>()?, rng.usize(..shape.len().max(1)));
        assert_eq!(q.shape(), plain.shape());
        assert_same(q.dequantize(), &expected, &q);
        assert_same(q.packed_along(axis as isize)?.dequantize(), &expected, &q);
        assert_eq!(q.transpose().transpose().scheme(), q.scheme());

        let mut parts = q.parts();
        (parts.codes, parts.scales) = (parts.codes.contiguous()?, parts.scales.cast(DType::F64)?);
        assert_same(QuantizedTensor::from_parts(parts)?.dequantize(), &expected, &q);

        if let Some(&len) = q.shape().get(axis) {
            let lengths = pick(&mut rng, &[&[][..], &[0], &[5], &[2, 3]]);
            let indices = (0..lengths.iter().product()).map(|_| rng.i32(-(len as i32)..len as i32)).collect();
            let indices = Tensor::from_vec(indices, lengths)?;
            let (taken, expected) = (q.take(&indices, axis as isize)?, plain.take(&indices, axis as isize)?);
            assert_eq!(taken.shape(), expected.shape());
            assert_same(Ok(taken), &expected.to_vec()?, (&q, axis));
        }
    }
    Ok(())
}

#[test]
fn products_equal_those_of_the_dequantised_matrix_on_any_threads() -> Result<()> {
    let (mut rng, contexts) = (Rng::with_seed(3), [draw::with_threads(1), draw::fusing_from(1000, 3)]);
    for _ in 0..300 {
        let m = pick(&mut rng, &[1, 1, 1, 2, 3, 4, 7, 8, 9, 20, 21, 40, 401]);
        let long = pick(&mut rng, &[1, 3, 15, 16, 17, 64, 130, 515, 1030, 4200, 8300]).min(40_000 / m);
        let short = pick(&mut rng, &[1, 2, 5, 16, 35, 100, 290]).min((1_000_000 / m / long).max(1)).min(200_000 / long);
        let [k, n] = if rng.bool() { [long, short] } else { [short, long] };
        let (scheme, transposed, on_left) = (scheme(&mut rng, 2), rng.bool(), rng.bool());
        let weights = finite(&mut rng, &if transposed { [n, k] } else { [k, n] })?;
        let x = finite(&mut rng, &[m, k + 1])?;
        let view = pick(&mut rng, &[s![.., 1..], s![..;-1, ..k], s![.., -2..;-1]]);

        let [(q, product), (_, threaded)] = [0, 1].map(|index| {
            let q = weights.to_context(&contexts[index]).unwrap().quantize(&scheme).unwrap();
            let (q, x) =
                (if transposed { q.transpose() } else { q }, x.to_context(&contexts[index]).slice(view).unwrap());
            let product = match on_left {
                true => q.transpose().matmul(&x.transpose()).swap_axes(0, 1),
                false => x.matmul_quantized(&q),
            };
            (q, product.to_vec::<f32>().unwrap())
        });
        assert_eq!(product, threaded, "{m} rows by {q:?}");

        let (x, weights) = (x.slice(view).cast(DType::F64)?, q.dequantize().cast(DType::F64)?);
        let (exact, size) = (x.matmul(&weights).to_vec::<f64>()?, x.abs().matmul(&weights.abs()?).to_vec::<f64>()?);
        assert_eq!(product.len(), exact.len());
        for ((&actual, exact), size) in product.iter().zip(exact).zip(size) {
            assert!((f64::from(actual) - exact).abs() <= 1e-6 * size, "{actual} is not {exact}: {m} rows by {q:?}");
        }
    }
    Ok(())
}

#[test]
fn products_have_the_shapes_and_dtypes_of_matmul() -> Result<()> {
    let mut rng = Rng::with_seed(4);
    let shapes: [&[usize]; 8] = [&[], &[3], &[3, 3], &[2, 3, 3], &[0, 3], &[3, 0], &[0], &[2, 1, 1, 3]];
    for (plain, quantized) in shapes.iter().flat_map(|a| shapes.iter().map(move |b| (a, b))) {
        let dtype = pick(&mut rng, &DType::ALL);
        // Whole numbers make every sum exact.
        let x = finite(&mut rng, plain).round().cast(dtype)?;
        let q = finite(&mut rng, quantized)?.quantize_with(&Scheme::per_tensor(Format::Int4), &Tensor::new(1.0)?)?;
        let weights = q.dequantize()?;
        let summary = |product: Result<Tensor>| {
            let product = product.map_err(|error| error.kind())?;
            Ok::<_, ErrorKind>((product.dtype(), product.shape().to_vec(), (&product + 0).unwrap().to_string()))
        };
        assert_eq!(summary(x.matmul_quantized(&q)), summary(x.matmul(&weights)), "{plain:?} @ {q}");
        assert_eq!(summary(q.matmul(&x)), summary(weights.matmul(&x)), "{q} @ {plain:?}");
    }
    Ok(())
}

#[test]
fn a_block_that_is_not_finite_spoils_only_its_own_results() -> Result<()> {
    let mut weights = Tensor::ones([37, 37], DType::F32)?;
    weights.slice_assign(s![36, 35], f32::INFINITY)?;
    let (q, x) = (weights.quantize(&Scheme::per_block(Format::Int4, [16]))?, Tensor::ones([37], DType::F32)?);
    let spoilt = |product: Result<Tensor>| product.isnan().sum(..).item::<i64>();
    assert_eq!((spoilt(x.matmul_quantized(&q))?, spoilt(q.matmul(&x))?), (5, 1));
    Ok(())
}

#[test]
fn empty_tensors_have_empty_parts() -> Result<()> {
    for shape in [[0, 5], [5, 0]] {
        for scheme in [Scheme::per_tensor(Format::Int4), Scheme::per_block(Format::Int4, [2, 2])] {
            let q = Tensor::zeros(shape, DType::F32)?.quantize(&scheme)?;
            assert_eq!(q.bytes(), if scheme.block().is_some() { 0 } else { 4 });
            assert_eq!(QuantizedTensor::from_parts(q.parts())?.packed_along(0)?.dequantize()?.shape(), shape);
            for axis in 0..2 {
                let indices = Tensor::zeros([shape[axis as usize].min(2)], DType::I64)?;
                assert_eq!(q.take(&indices, axis)?.shape(), q.dequantize().take(&indices, axis)?.shape());
            }
        }
    }
    Ok(())
}

#[test]
fn refusals_name_the_operation_and_the_cause() -> Result<()> {
    #[track_caller]
    fn refused<T>(outcome: Result<T>, message: &str) {
        assert_eq!(outcome.err().expect("an error").to_string(), message);
    }
    let (x, scheme) = (Tensor::ones([2, 5], DType::F32)?, Scheme::per_block(Format::Int4, [4]));
    let q = x.quantize(&scheme)?;
    refused(x.cast(DType::I8)?.quantize(&scheme), "quantize: expected a real float dtype: i8[2, 5]");
    for block in [&[0][..], &[2, 2, 2]] {
        let message = format!("quantize: expected a block of at most 2 lengths above 0, not {block:?}: f32[2, 5]");
        refused(x.quantize(&Scheme::per_block(Format::Int8, block)), &message);
    }
    refused(x.quantize_with(&scheme, &x), "quantize: expected scales that broadcast to [2, 2]: f32[2, 5], f32[2, 5]");
    for scale in [0.0, -1.0, f64::INFINITY, 1e-60, 1e60] {
        refused(
            x.quantize_with(&scheme, &Tensor::new(scale)?),
            "quantize: expected scales that are positive and finite: f64[]",
        );
    }
    refused(x.matmul_quantized(&q), "matmul: inner sizes differ: f32[2, 5] @ int4[2, 5]");
    refused(q.matmul(&x), "matmul: inner sizes differ: int4[2, 5] @ f32[2, 5]");
    refused(q.take(&Tensor::new([5])?, 1), "take: index 5 is out of range for axis 1: int4[2, 5], i32[1]");
    refused(q.take(&x, 0), "take: expected integer indices: int4[2, 5], f32[2, 5]");

    let kind = |parts| QuantizedTensor::from_parts(parts).unwrap_err().kind();
    let scales = |scale| Tensor::full([2, 2], scale, DType::F64).unwrap();
    assert_eq!(kind(Parts { shape: vec![2, 7], ..q.parts() }), ErrorKind::Shape);
    assert_eq!(kind(Parts { shape: vec![usize::MAX; 2], ..q.parts() }), ErrorKind::Shape);
    assert_eq!(kind(Parts { packed_axis: 2, ..q.parts() }), ErrorKind::Axis);
    assert_eq!(kind(Parts { codes: q.parts().codes.cast(DType::I8)?, ..q.parts() }), ErrorKind::DType);
    for scale in [-1.0, 0.1, f64::INFINITY] {
        assert_eq!(kind(Parts { scales: scales(scale), ..q.parts() }), ErrorKind::Value);
    }
    let scheme = scheme.with_scale_type(ScaleType::UE8M0);
    assert_eq!(kind(Parts { scheme, scales: scales(3.0), ..q.parts() }), ErrorKind::Value);

    let huge = Tensor::new(1.0f32).broadcast_to([1 << 25, 1 << 25])?;
    assert_eq!(huge.quantize(&Scheme::per_tensor(Format::Int8)).unwrap_err().kind(), ErrorKind::Memory);
    Ok(())
}
