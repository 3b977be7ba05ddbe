//! Positions that 32 bits cannot hold. Operands are mostly zeros that were never written, which take no memory, so a test
//! needs little more than its one result of 4 GiB.

use strida::prelude::*;
use strida::quantized::{Format, Scheme};
use strida::random::{self, Key};
use strida::{Closeness, Context, CpuOptions, Result, Side, Top, concat};

const SIDE: usize = 1 << 16;
/// Rows of `SIDE`, of which the last two start past 2³².
const ROWS: usize = SIDE + 2;
const LEN: usize = ROWS * SIDE;
/// Where a vector of `LEN` has a 3, a 9 and a 2.
const MARKS: [usize; 3] = [(1 << 31) + 1, (1 << 32) + 1, LEN - 1];

/// Zeros, but for a 3, a 9 and a 2 at `places`.
fn marked(len: usize, places: [usize; 3], dtype: DType) -> Result<Tensor> {
    // The pool keeps a result for the next, which spares the system clearing its pages.
    let context = Context::cpu(CpuOptions { pool_limit: 5 << 30, ..CpuOptions::default() });
    let mut x = context.enter(|| Tensor::zeros([len], dtype))?;
    places.into_iter().zip([3, 9, 2]).try_for_each(|(place, value)| x.slice_assign(s![place], value))?;
    Ok(x)
}

fn listed(x: Result<Tensor>) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// The elements at `places`, in row-major order, read through views.
fn at<const N: usize>(x: Result<Tensor>, places: [usize; N]) -> [f64; N] {
    let x = x.eval().unwrap();
    places.map(|mut place| {
        let next = |view: Tensor, _| {
            let inner = view.len() / view.shape()[0];
            let index = place / inner;
            place %= inner;
            view.slice(s![index]).unwrap()
        };
        listed(Ok((0..x.rank()).fold(x.clone(), next)))[0]
    })
}

#[test]
fn every_operation_reaches_rows_that_are_far_apart() -> Result<()> {
    const FAR: usize = 1 << 28;
    let [a, b, i] = crate::operands(18)?;
    let mut wide = Tensor::zeros([18, FAR], DType::F32)?;
    wide.slice_assign(s![.., ..36], concat(&[&a, &b], 1))?;
    let (far_a, far_b) = (wide.slice(s![.., ..18])?, wide.slice(s![.., 18..36])?);
    let views: [fn(&Tensor) -> Tensor; 3] = [Tensor::clone, Tensor::transpose, |x| x.flip([0]).unwrap()];
    for ((name, operation), view) in crate::all_operations().flat_map(|entry| views.map(|view| (entry, view))) {
        let (got, expected) = (operation(&view(&far_a), &view(&far_b), &i)?, operation(&view(&a), &view(&b), &i)?);
        // The order of a sum depends on the layout.
        let closeness = Closeness { relative: 1e-4, absolute: 1e-5, equal_nan: true };
        assert!(got.isclose(&expected, closeness).all(..).item::<bool>()?, "{name}");
    }
    Ok(())
}

#[test]
fn elementwise_operations_and_writes() -> Result<()> {
    let mut x = marked(LEN, MARKS, DType::U8)?;
    assert_eq!(at((&x * 2).add(1), MARKS), [7.0, 19.0, 5.0]);
    assert_eq!(at(x.greater(2).select(&x, 1).cast(DType::I8), MARKS), [3.0, 9.0, 1.0]);
    assert_eq!(at(x.map_elements(|x: u8| x + 1), MARKS), [4.0, 10.0, 3.0]);
    assert_eq!(at(x.context().enter(|| Tensor::full([LEN], 7, DType::U8)), MARKS), [7.0; 3]);
    x.index_assign(at![Tensor::new([MARKS[1] as i64])?], 5)?;
    assert_eq!(at(Ok(x), MARKS), [3.0, 5.0, 2.0]);
    Ok(())
}

#[test]
fn copies() -> Result<()> {
    let x = marked(LEN, MARKS, DType::U8)?;
    let (rows, values) = (x.reshape([ROWS, SIDE])?, [3.0, 9.0, 2.0]);
    assert_eq!(at(x.flip([0]).contiguous(), MARKS.map(|place| LEN - 1 - place)), values);
    assert_eq!(at(rows.transpose().contiguous(), MARKS.map(|place| place % SIDE * ROWS + place / SIDE)), values);
    assert_eq!(at(concat(&[&x.slice(s![..5])?, &x], 0), MARKS.map(|place| place + 5)), values);
    assert_eq!(at(rows.pad(&[(1, 0).into(), (0, 0).into()], 1), MARKS.map(|place| place + SIDE)), values);
    assert_eq!(at(x.roll([3], [0]), MARKS.map(|place| (place + 3) % LEN)), values);
    assert_eq!(at(rows.tril(-3), MARKS), [3.0, 9.0, 0.0]);
    Ok(())
}

#[test]
fn reductions_and_scans() -> Result<()> {
    let x = marked(LEN, MARKS, DType::U8)?;
    let rows = x.reshape([ROWS, SIDE])?;
    assert_eq!([x.sum(..), x.argmax(..)].map(|value| listed(value)[0]), [14.0, MARKS[1] as f64]);
    assert_eq!(listed(x.equal(0).count_nonzero(..)), [(LEN - 3) as f64]);
    assert_eq!(at(rows.sum(0), [1, SIDE - 1]), [12.0, 2.0]);
    assert_eq!(at(rows.argmax(1), [SIDE, SIDE + 1]), [1.0, (SIDE - 1) as f64]);
    assert_eq!(at(x.cumulative_max(0), [MARKS[0] - 1, MARKS[1] - 1, MARKS[1]]), [0.0, 3.0, 9.0]);
    assert_eq!(at(rows.cumulative_max(0), [MARKS[1] - SIDE, MARKS[1] + SIDE]), [3.0, 9.0]);
    let floats = marked(LEN, MARKS, DType::F32)?;
    assert!((listed(floats.var(.., 0.0))[0] * LEN as f64 - 94.0).abs() < 1e-4);
    Ok(())
}

#[test]
fn indexing() -> Result<()> {
    let (x, places) = (marked(LEN, MARKS, DType::U8)?, Tensor::new(MARKS.map(|place| place as i64))?);
    assert_eq!(listed(x.take(&places, 0)), [3.0, 9.0, 2.0]);
    assert_eq!(listed(x.dynamic_slice(&places.slice(s![1..2])?, [2])), [9.0, 0.0]);
    assert_eq!(listed(x.nonzero()), MARKS.map(|place| place as f64));
    assert_eq!(listed(x.index(at![x.greater(2)?])), [3.0, 9.0]);
    assert_eq!(at(x.index_add(&places, 1, 0), MARKS), [4.0, 10.0, 3.0]);
    let backwards = Tensor::arange(0, ROWS, 1, DType::I32).flip([0])?;
    assert_eq!(at(x.reshape([ROWS, SIDE]).take(&backwards, 0), [SIDE - 1, SIDE + 1]), [2.0, 9.0]);
    Ok(())
}

#[test]
fn order() -> Result<()> {
    let x = marked(LEN, MARKS, DType::U8)?;
    assert_eq!(at(x.bincount(None, 0), [0, 9]), [(LEN - 3) as f64, 1.0]);
    let places = x.reshape([ROWS, SIDE])?.top_k(1, 1, Top::default()).map(|(_, places)| places);
    assert_eq!(at(places, [SIDE, SIDE + 1]), [1.0, (SIDE - 1) as f64]);
    assert_eq!(at(x.reshape([ROWS, SIDE]).sort(1), [LEN - SIDE - 1, LEN - 1]), [9.0, 2.0]);
    // Sorting it as one row would take 32 GiB of working memory.
    let sorted = marked(LEN, [LEN - 2, LEN - 1, LEN - 3], DType::U8)?;
    assert_eq!(listed(sorted.searchsorted(3, Side::default(), None)), [(LEN - 2) as f64]);
    Ok(())
}

#[test]
fn products_windows_and_attention() -> Result<()> {
    let x = marked(LEN, MARKS, DType::F32)?;
    let (rows, ones) = (x.reshape([ROWS, SIDE])?, |shape: &[usize]| Tensor::ones(shape, DType::F32));
    assert_eq!(listed(x.dot(&x)), [94.0]);
    assert_eq!(at(rows.matmul(&ones(&[SIDE])?), MARKS.map(|place| place / SIDE)), [3.0, 9.0, 2.0]);
    assert_eq!(at(ones(&[5, ROWS]).matmul(&rows), [1, 5 * SIDE - 1]), [12.0, 2.0]);

    let image = x.reshape([1, 1, ROWS, SIDE])?;
    let windows = MARKS.map(|place| place / SIDE / 2 * (SIDE / 32) + place % SIDE / 32);
    assert_eq!(at(nn::max_pool(&image, &[2, 32], Default::default()), windows), [3.0, 9.0, 2.0]);
    let channels = x.reshape([1, 32, ROWS / 2, SIDE / 16])?;
    let summed = nn::conv(&channels, &ones(&[1, 32, 1, 1])?, Default::default());
    assert_eq!(at(summed, MARKS.map(|place| place % (LEN / 32))), [3.0, 9.0, 2.0]);

    // The query finds the key with the 9, and all but ignores the others.
    let keys = x.reshape([LEN / 64, 64])?;
    assert_eq!(at(nn::attention(&(ones(&[1, 64])? * 100)?, &keys, &keys, Default::default()), [1]), [9.0]);
    Ok(())
}

#[test]
fn rows_of_networks_past_two_to_the_31() -> Result<()> {
    let (len, marks) = ((1 << 31) + SIDE, [1, 1 << 30, (1 << 31) + 1]);
    let rows = marked(len, marks, DType::F16).reshape([len / 4096, 4096])?;
    let is_near = |got: [f64; 1], expected: f64| (got[0] / expected - 1.0).abs() < 2e-3;
    assert!(is_near(at(nn::softmax(&rows, 1), [marks[2]]), 2f64.exp() / (4095.0 + 2f64.exp())));
    assert!(is_near(at(nn::rms_norm(&rows, Default::default()), [marks[1]]), 64.0));
    assert!(is_near(at(nn::layer_norm(&rows, Default::default()), [marks[2]]), 2.0 / (4.0f64 / 4096.0 + 1e-5).sqrt()));
    Ok(())
}

#[test]
fn quantised_values() -> Result<()> {
    let rows = marked(LEN, MARKS, DType::F16).reshape([ROWS, SIDE])?;
    let codes = rows.quantize_with(&Scheme::per_tensor(Format::Int8), &Tensor::new(1f32)?)?;
    assert_eq!(at(codes.take(&Tensor::new([SIDE as i64, -1])?, 0), [1, 2 * SIDE - 1]), [9.0, 2.0]);
    let sums = Tensor::ones([1, SIDE], DType::F32)?.matmul_quantized(&codes.transpose());
    assert_eq!(at(sums, MARKS.map(|place| place / SIDE)), [3.0, 9.0, 2.0]);
    Ok(())
}

#[test]
fn draws_do_not_start_over() -> Result<()> {
    let bytes = random::bits(&Key::new(0)?, [LEN], DType::U8)?;
    let [first, middle, last] = [0, 1 << 31, 1 << 32].map(|start| listed(bytes.slice(s![start..start + SIDE])));
    assert!(first != middle && first != last && middle != last);
    assert!((last.iter().sum::<f64>() / SIDE as f64 - 127.5).abs() < 1.5);
    Ok(())
}

#[test]
fn files() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (x, path) = (marked(LEN, MARKS, DType::U8)?, folder.path().join("x.npy"));
    strida::io::npy::save(&path, &x)?;
    assert_eq!(at(strida::io::npy::load(&path), MARKS), [3.0, 9.0, 2.0]);
    Ok(())
}
