//! Softmax and layer norm against their definitions in double precision.

use strida_element::DType;
use strida_kernels::{Block, layer_norm, softmax};

use crate::fenced::Fenced;
use crate::reduce::{lay_out, shapes};
use crate::value::{Random, Value, decode, encode};

const FLOATS: [(DType, f64); 2] = [(DType::F32, f32::EPSILON as f64), (DType::F64, f64::EPSILON)];

fn reals(values: &[f64]) -> Vec<Value> {
    values.iter().copied().map(Value::Real).collect()
}

/// Kahan's compensated sum.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let step = |(total, lost): (f64, f64), x: f64| {
        let next = total + (x + lost);
        (next, (x + lost) - (next - total))
    };
    terms.fold((0.0, 0.0), step).0
}

/// Runs `kernel` on all the rows, and checks that the last one has the same bits alone and in place.
fn run(random: &mut Random, rows: &[Vec<f64>], dtype: DType, kernel: impl Fn(*mut u8, Block)) -> Vec<Vec<f64>> {
    let (values, cols): (Vec<_>, _) = (rows.iter().map(|row| reals(row)).collect(), rows[0].len());
    let [mut memory, mut results] = [(); 2].map(|_| Fenced::new(rows.len() * (cols + 3) * 8));
    let out = results.place(&vec![0; rows.len() * cols * dtype.size()], true);
    kernel(out.as_mut_ptr(), lay_out(&mut memory, random, &values, dtype));
    let out = decode(out, dtype);

    let last = memory.place(&encode(&values[rows.len() - 1], dtype), true);
    let ptr = last.as_mut_ptr();
    kernel(ptr, Block { ptr, rows: 1, cols, row_stride: cols as isize });
    assert!(decode(last, dtype) == out[out.len() - cols..], "{} x {cols} {dtype}", rows.len());
    out.chunks(cols).map(|row| row.iter().map(|value| value.parts().0).collect()).collect()
}

/// Rows of multiples of 2^-10, each near one of `centres`, where they are still exact in `f32`.
fn matrix(random: &mut Random, (rows, cols): (usize, usize), centres: &[f64]) -> Vec<Vec<f64>> {
    let row = |_| {
        let centre = centres[random.below(centres.len())];
        (0..cols).map(|_| centre + (random.unit() * 4096.0).round() / 1024.0).collect()
    };
    (0..rows).map(row).collect()
}

#[test]
fn softmax_is_accurate_at_any_length() {
    let mut random = Random(6);
    for (shape, (dtype, epsilon)) in shapes().chain([(1, 1 << 20)]).flat_map(|shape| FLOATS.map(|float| (shape, float)))
    {
        let rows = matrix(&mut random, shape, &[1000.0]);
        let got = run(&mut random, &rows, dtype, |out, block| unsafe { softmax(dtype).unwrap()(out, block) });
        for (row, got) in rows.iter().zip(got) {
            let total = sum(row.iter().map(|x| (x - 1000.0).exp()));
            for (x, got) in row.iter().zip(got) {
                let want = (x - 1000.0).exp() / total;
                assert!((got - want).abs() <= 6.0 * epsilon * want, "{shape:?} {dtype}: {got} for {want}");
            }
        }
    }
}

#[test]
fn softmax_gives_masked_entries_zero_and_hopeless_rows_nan() {
    for (cols, (dtype, _)) in [3, 10, 40, 200].into_iter().flat_map(|cols| FLOATS.map(|float| (cols, float))) {
        let mut rows = vec![vec![f64::NEG_INFINITY; cols]; 3];
        (rows[0][0], rows[0][cols - 1], rows[1][0], rows[1][1]) = (1000.0, 1000.0, 1.0, f64::NAN);
        let got = run(&mut Random(7), &rows, dtype, |out, block| unsafe { softmax(dtype).unwrap()(out, block) });
        assert_eq!(got[0], rows[0].iter().map(|&x| if x > 0.0 { 0.5 } else { 0.0 }).collect::<Vec<_>>());
        assert!(got[1..].iter().flatten().all(|x| x.is_nan()));
    }
}

#[test]
fn layer_norm_does_not_cancel_far_from_zero() {
    let (mut random, mut memory) = (Random(8), [(); 2].map(|_| Fenced::new(8 << 20)));
    for (shape, (dtype, epsilon)) in shapes().chain([(1, 1 << 20)]).flat_map(|shape| FLOATS.map(|float| (shape, float)))
    {
        let (rows, mut affine) =
            (matrix(&mut random, shape, &[10_000.0, 0.0, 2.0]), matrix(&mut random, (2, shape.1), &[0.0]));
        let [weight, bias] = [0, 1].map(|which| {
            if random.below(3) == 0 {
                affine[which].fill([1.0, 0.0][which]);
                return std::ptr::null();
            }
            memory[which].place(&encode(&reals(&affine[which]), dtype), true).as_ptr()
        });
        let kernel = layer_norm(dtype).unwrap();
        let got = run(&mut random, &rows, dtype, |out, block| unsafe { kernel(out, block, weight, bias, 1e-5) });
        for (row, got) in rows.iter().zip(got) {
            let mean = sum(row.iter().map(|x| x - row[0])) / shape.1 as f64;
            let variance = sum(row.iter().map(|x| (x - row[0] - mean).powi(2))) / shape.1 as f64;
            for (col, got) in got.into_iter().enumerate() {
                let want = (row[col] - row[0] - mean) / (variance + 1e-5).sqrt() * affine[0][col] + affine[1][col];
                assert!((got - want).abs() <= 32.0 * epsilon, "{shape:?} {dtype}: {got} for {want}");
            }
        }
    }
}
