//! Matrix products.

use std::sync::LazyLock;

use strida_element::DType::{self, *};
use strida_element::c128;
use strida_gemm::{Axis, Gemm, Product};
use strida_threads::Pool;

use crate::array::{Array, Memory, Order, Random};

const NUMERIC: [DType; 14] = [I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128];
const PLAIN: [Order; 2] = [Order::Rows, Order::Columns];

fn plan(a: &Array, b: &Array, threads: usize) -> Gemm {
    let rank = a.shape.len() - 2;
    let batch: Vec<_> = (0..rank).map(|i| Axis { len: a.shape[i], strides: [a.strides[i], b.strides[i]] }).collect();
    let m = Axis { len: a.shape[rank], strides: [a.strides[rank]] };
    let n = Axis { len: b.shape[rank + 1], strides: [b.strides[rank + 1]] };
    let k = Axis { len: b.shape[rank], strides: [a.strides[rank + 1], b.strides[rank]] };
    Gemm::new(&Product { dtype: a.dtype, batch: &batch, m, n, k }, threads)
}

fn multiply(a: &Array, b: &Array, threads: usize) -> Array {
    static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(3));
    let rank = a.shape.len();
    let out = Array::blank(a.dtype, &[&a.shape[..rank - 1], &b.shape[rank - 1..]].concat(), Order::Rows);
    let gemm = plan(a, b, threads);
    let scratch = Memory::new(gemm.scratch_bytes());
    // SAFETY: the plan describes these arrays.
    unsafe { gemm.run(a.start(), b.start(), out.start(), scratch.start, &POOL) };
    out
}

/// Checks a product against naive loops, and that other numbers of threads give the same bits.
fn check(a: &Array, b: &Array) {
    let case = format!("{} {:?} {:?} @ {:?} {:?}", a.dtype, a.shape, a.strides, b.shape, b.strides);
    let out = multiply(a, b, 1);
    for threads in [2, 7] {
        assert!(multiply(a, b, threads).memory.bytes() == out.memory.bytes(), "{case} on {threads} threads");
    }
    let (&[.., m, k], &[.., n]) = (&a.shape[..], &b.shape[..]) else { unreachable!() };
    let terms = |index: usize| {
        let (row, first) = (index / n * k, index / (m * n) * k * n + index % n);
        (0..k).map(move |p| (row + p, first + p * n))
    };
    if a.dtype.integer_range().is_some() {
        let (x, y, unused_bits) = (a.bits(), b.bits(), 64 - 8 * a.dtype.size());
        for (index, got) in out.bits().into_iter().enumerate() {
            let sum = terms(index).fold(0u64, |sum, (i, j)| sum.wrapping_add(x[i].wrapping_mul(y[j])));
            assert_eq!(got, sum << unused_bits >> unused_bits, "{case} at {index}");
        }
        return;
    }
    let epsilon = if a.dtype.real() == F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let last_rounding = match a.dtype {
        F16 => 0.5f64.powi(11),
        BF16 => 0.5f64.powi(8),
        _ => 0.0,
    };
    // Rounding errors mostly cancel, unless an operand repeats its elements along k.
    let repeats = a.strides[a.shape.len() - 1] == 0 || b.strides[b.shape.len() - 2] == 0;
    let roundings = if repeats { k as f64 + 2.0 } else { 8.0 };
    let (x, y) = (a.values(), b.values());
    for (index, got) in out.values().into_iter().enumerate() {
        let products = terms(index).map(|(i, j)| x[i] * y[j]);
        let (want, size) = products.fold((c128::ZERO, 0.0), |(sum, size), term| (sum + term, size + term.l1_norm()));
        if want.re.is_finite() {
            let bound =
                roundings * epsilon * size + last_rounding * want.norm().max(f64::from(half::f16::MIN_POSITIVE));
            assert!((got - want).norm() <= bound, "{case} at {index}: {got}, not {want}");
        } else {
            assert!(got.re == want.re || (got.re.is_nan() && want.re.is_nan()), "{case} at {index}: {got}, not {want}");
        }
    }
}

fn operands(
    dtype: DType,
    batch: &[usize],
    [m, k, n]: [usize; 3],
    orders: [Order; 2],
    random: &mut Random,
) -> [Array; 2] {
    [([m, k], orders[0]), ([k, n], orders[1])]
        .map(|(sides, order)| Array::random(dtype, &[batch, &sides].concat(), order, random))
}

/// Checks random cases, in which the three sizes are drawn from `sizes` and rotated.
fn check_random(seed: u64, cases: usize, batches: &[&[usize]], sizes: [&[usize]; 3]) {
    let random = &mut Random(seed);
    for case in 0..cases {
        let mut sides = sizes.map(|choices| random.pick(choices));
        sides.rotate_left(case % 3);
        let dtype = if case % 2 == 0 { random.pick(&NUMERIC) } else { random.pick(&[F32, F64]) };
        let orders = [random.pick(&Order::MIX), random.pick(&Order::MIX)];
        let [a, b] = operands(dtype, random.pick(batches), sides, orders, random);
        check(&a, &b);
    }
}

#[test]
fn every_edge_of_a_register_tile_is_right() {
    let random = &mut Random(1);
    for dtype in [U32, U64, F32, F64, C64, C128] {
        for (m, n) in (1..=13).flat_map(|m| (1..=35).chain([63, 64, 65, 113]).map(move |n| (m, n))) {
            let [a, b] = operands(dtype, &[], [m, 5, n], [Order::Rows; 2], random);
            check(&a, &b);
        }
    }
}

#[test]
fn small_products_take_any_dtype_strides_and_batch() {
    let sizes = &[1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 40];
    check_random(2, 2500, &[&[], &[], &[3], &[2, 1, 3], &[2, 2, 1, 2, 2, 2]], [sizes; 3]);
}

#[test]
fn stacks_of_tiny_products_are_right() {
    check_random(3, 200, &[&[3001], &[37, 101]], [&[1, 2, 3, 4, 4, 6]; 3]);
}

#[test]
fn skinny_products_are_right() {
    check_random(4, 240, &[&[], &[], &[2]], [&[1, 1, 2, 3, 4, 7, 8, 16, 32], &[50, 129, 385], &[257, 770]]);
}

#[test]
fn narrow_matrices_are_right_where_they_lie() {
    let random = &mut Random(9);
    for (dtype, thin) in [I8, U16, F16, BF16].into_iter().flat_map(|dtype| (1..=5).map(move |thin| (dtype, thin))) {
        for sides in [[thin, 37, 211], [211, 37, thin], [thin, 131, 64], [64, 131, thin]] {
            let [a, b] = operands(dtype, &[], sides, [Order::Rows; 2], random);
            check(&a, &b);
        }
    }
}

#[test]
fn products_with_one_long_side_are_right() {
    check_random(5, 240, &[&[], &[], &[3]], [&[1, 1, 2, 3, 9], &[1, 1, 4, 5, 35], &[4097, 20_011]]);
}

#[test]
fn products_of_several_blocks_are_right() {
    check_random(6, 40, &[&[]], [&[33, 49, 97], &[130, 263], &[385, 801, 1601]]);
}

#[test]
fn a_large_product_is_right_in_each_layout() {
    let random = &mut Random(7);
    for (dtype, orders) in [(F32, [0, 0]), (F64, [0, 1]), (F32, [1, 0]), (BF16, [1, 1])] {
        let [a, b] = operands(dtype, &[], [530, 400, 270], orders.map(|order| PLAIN[order]), random);
        check(&a, &b);
    }
}

#[test]
fn empty_products_write_nothing_and_empty_sums_are_zero() {
    check_random(8, 200, &[&[], &[0], &[2], &[3, 0]], [&[0], &[0, 1, 5, 70], &[1, 40]]);
}

#[test]
fn nan_and_infinity_reach_only_their_rows_and_columns() {
    let random = &mut Random(9);
    for sides in [[3, 3, 3], [9, 7, 11], [1, 99, 45], [45, 99, 1], [3, 301, 70], [50, 70, 53]] {
        for (dtype, order, special) in [F16, F32, F64].into_iter().flat_map(|dtype| {
            PLAIN.into_iter().flat_map(move |order| [f64::NAN, f64::INFINITY].map(|special| (dtype, order, special)))
        }) {
            let [mut a, mut b] = operands(dtype, &[], sides, [Order::Rows, order], random);
            // Each special value meets a zero, which a kernel must not skip.
            a.set(a.len() - 1, special.into());
            b.set(b.len() - 1, c128::ZERO);
            a.set(0, c128::ZERO);
            b.set(0, special.into());
            check(&a, &b);
        }
    }
}

#[test]
fn long_sums_do_not_drift() {
    let k = 1 << 21;
    for n in [1, 2] {
        let [mut a, mut b] = [[1, k], [k, n]].map(|shape| Array::blank(F32, &shape, Order::Rows));
        (0..a.len()).for_each(|index| a.set(index, 0.1.into()));
        (0..b.len()).for_each(|index| b.set(index, 1.0.into()));
        let error = multiply(&a, &b, 2).values()[0].re / (f64::from(0.1f32) * k as f64) - 1.0;
        assert!(error.abs() < 1e-5, "{n} columns are off by {error}");
    }
}

#[test]
fn small_products_need_no_scratch() {
    for (dtype, order) in NUMERIC.into_iter().flat_map(|dtype| Order::MIX.map(|order| (dtype, order))) {
        let [a, b] = operands(dtype, &[], [16; 3], [order; 2], &mut Random(10));
        assert_eq!(plan(&a, &b, 8).scratch_bytes(), 0, "{dtype} {order:?}");
    }
}
