//! Attention.

use std::sync::LazyLock;

use strida_element::DType::{self, *};
use strida_gemm::{Attention, AttentionProblem, Axis};
use strida_threads::Pool;

use crate::array::{Array, Memory, Order, Random};

/// Arrays with two batch axes.
struct Case {
    q: Array,
    k: Array,
    v: Array,
    mask: Option<Array>,
    causal: bool,
    scale: f64,
    out_order: Order,
}

impl Case {
    fn new(
        dtype: DType,
        [queries, keys, depth, value_depth]: [usize; 4],
        orders: &[Order],
        random: &mut Random,
    ) -> Case {
        let [q, k, v] = [[queries, depth], [keys, depth], [keys, value_depth]]
            .map(|[rows, columns]| Array::random(dtype, &[2, 2, rows, columns], random.pick(orders), random));
        Case { q, k, v, mask: None, causal: false, scale: 0.7, out_order: Order::Rows }
    }

    /// Adds a mask of bools or floats, which hides the keys for which `hides(query, key)`.
    fn mask(&mut self, dtype: DType, order: Order, mut hides: impl FnMut(usize, usize) -> bool) {
        let (queries, keys, random) = (self.q.shape[2], self.k.shape[2], &mut Random(0));
        let mut mask = Array::blank(dtype, &[2, 2, queries, keys], order);
        for index in 0..mask.len() {
            match (dtype, hides(index / keys % queries, index % keys)) {
                (Bool, hidden) => mask.set_bits(index, if hidden { 0 } else { random.pick(&[1, 2, 255]) }),
                (_, hidden) => mask.set(index, if hidden { f64::NEG_INFINITY } else { 3.0 * random.real() }.into()),
            }
        }
        self.mask = Some(mask);
    }

    fn run(&self, threads: usize) -> Array {
        static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(3));
        let Case { q, k, v, .. } = self;
        let mask = self.mask.as_ref().unwrap_or(q);
        let out = Array::blank(q.dtype, &[2, 2, q.shape[2], v.shape[3]], self.out_order);
        let problem = AttentionProblem {
            dtype: q.dtype,
            batch: &[0, 1].map(|axis| Axis { len: 2, strides: [q, k, v, mask].map(|array| array.strides[axis]) }),
            queries: Axis { len: q.shape[2], strides: [q.strides[2], mask.strides[2]] },
            keys: Axis { len: k.shape[2], strides: [k.strides[2], v.strides[2], mask.strides[3]] },
            depth: Axis { len: q.shape[3], strides: [q.strides[3], k.strides[3]] },
            value_depth: Axis { len: v.shape[3], strides: [v.strides[3]] },
            out_strides: &out.strides[..3],
            mask: self.mask.as_ref().map(|mask| mask.dtype),
            causal: self.causal,
            scale: self.scale,
        };
        let attention = Attention::new(&problem, threads);
        let scratch = Memory::new(attention.scratch_bytes());
        let inputs = [q, k, v, mask].map(|array| array.start().cast_const());
        // SAFETY: the plan describes these arrays.
        unsafe { attention.run(inputs, out.start(), scratch.start, &POOL) };
        out
    }

    /// The definition, in f64.
    fn expected(&self) -> Vec<f64> {
        let reals = |array: &Array| array.values().into_iter().map(|value| value.re).collect::<Vec<_>>();
        let (q, k, v) = (reals(&self.q), reals(&self.k), reals(&self.v));
        let [queries, depth, keys, width] = [self.q.shape[2], self.q.shape[3], self.v.shape[2], self.v.shape[3]];
        let bias = match &self.mask {
            None => vec![0.0; 4 * queries * keys],
            Some(mask) if mask.dtype == Bool => mask.bits().iter().map(|&keep| f64::from(keep != 0).ln()).collect(),
            Some(mask) => reals(mask),
        };
        let mut out = Vec::new();
        for row in 0..4 * queries {
            let mut scores = Vec::new();
            for key in (0..keys).filter(|key| !self.causal || key + queries <= row % queries + keys) {
                let (bias, key) = (bias[row * keys + key], row / queries * keys + key);
                let dot: f64 = (0..depth).map(|d| q[row * depth + d] * k[key * depth + d]).sum();
                scores.extend((bias != f64::NEG_INFINITY).then_some((key, dot * self.scale + bias)));
            }
            let peak = scores.iter().fold(f64::MIN, |peak, (_, score)| peak.max(*score));
            scores.iter_mut().for_each(|(_, score)| *score = (*score - peak).exp());
            let total: f64 = scores.iter().map(|(_, weight)| weight).sum();
            out.extend((0..width).map(|d| scores.iter().map(|(key, w)| w / total * v[key * width + d]).sum::<f64>()));
        }
        out
    }

    /// Checks against the definition, and that more threads give the same bits. Returns the result.
    fn check(&self) -> Vec<f64> {
        let arrays = [&self.q, &self.k, &self.v].into_iter().chain(&self.mask);
        let case = (arrays.map(|array| (array.dtype, &array.shape, &array.strides)).collect::<Vec<_>>(), self.causal);
        let out = self.run(1);
        assert!(self.run(5).memory.bytes() == out.memory.bytes(), "{case:?}");
        let epsilon = if out.dtype == F64 { f64::EPSILON } else { f32::EPSILON.into() };
        // Results are below 1, and half precision rounds them once.
        let rounding = match out.dtype {
            F16 => 0.5f64.powi(12),
            BF16 => 0.5f64.powi(9),
            _ => 0.0,
        };
        let bound = 64.0 * epsilon * self.scale.abs().max(1.0) + rounding;
        let out: Vec<f64> = out.values().into_iter().map(|value| value.re).collect();
        for (index, (got, want)) in out.iter().zip(self.expected()).enumerate() {
            let agrees = (got - want).abs() <= bound || (got.is_nan() && want.is_nan());
            assert!(agrees, "{case:?} at {index}: {got}, not {want}");
        }
        out
    }
}

/// A few queries and several tiles of them, in each dtype, over several blocks and parts of the keys.
fn long_cases() -> impl Iterator<Item = Case> {
    [(F32, 1), (F32, 9), (F32, 37), (F64, 1), (F64, 37)]
        .into_iter()
        .map(|(dtype, queries)| Case::new(dtype, [queries, 1100, 8, 5], &[Order::Rows], &mut Random(1)))
}

#[test]
fn attention_matches_its_definition_on_any_strides() {
    let random = &mut Random(2);
    for index in 0..500 {
        let dtype = random.pick(&[F32, F32, F64, F64, F16, BF16]);
        let sizes = [
            random.pick(&[0, 1, 1, 1, 2, 3, 8, 17, 32, 33, 70]),
            random.pick(&[0, 1, 5, 16, 95, 96, 97, 257, 300]),
            random.pick(&[0, 1, 7, 16, 33]),
            random.pick(&[0, 1, 6, 16, 35]),
        ];
        let orders: &[Order] = if index % 2 == 0 { &Order::MIX } else { &[Order::Rows, Order::Interleaved] };
        let mut case = Case::new(dtype, sizes, orders, random);
        case.causal = random.pick(&[false, true]);
        case.scale = random.pick(&[0.25, 0.7, -0.5]);
        case.out_order = random.pick(&[Order::Rows, Order::Interleaved, Order::Padded]);
        let other = random.pick(&[F16, BF16, F32, F64]);
        if let Some(dtype) = random.pick(&[None, None, Some(Bool), Some(Bool), Some(dtype), Some(other)]) {
            case.mask(dtype, random.pick(&Order::MIX), |_, _| random.real() > 0.3);
        }
        case.check();
    }
}

#[test]
fn heads_that_share_their_keys_match_the_definition() {
    let random = &mut Random(3);
    for _ in 0..100 {
        let dtype = random.pick(&[F32, F64, BF16]);
        let (queries, keys) = (random.pick(&[1, 1, 2, 3, 5, 16, 17]), random.pick(&[1, 4, 130, 1100]));
        let mut case = Case::new(dtype, [queries, keys, 9, 5], &Order::MIX, random);
        [case.k, case.v] =
            [9, 5].map(|depth| Array::random(dtype, &[2, 2, keys, depth], Order::RepeatedMatrix, random));
        case.causal = random.pick(&[false, true]);
        if let Some(dtype) = random.pick(&[None, Some(Bool), Some(dtype)]) {
            case.mask(dtype, random.pick(&Order::MIX), |_, _| random.real() > 0.3);
        }
        case.check();
    }
}

#[test]
fn masks_that_hide_or_show_whole_blocks_match_the_definition() {
    for mut case in long_cases() {
        for order in [Order::Rows, Order::Columns, Order::RepeatedRow, Order::Stepped] {
            case.mask(Bool, order, |query, key| !(20 * query + 100..20 * query + 700).contains(&key));
            case.check();
            let keep = case.mask.take().unwrap();
            for dtype in [Bool, F16, case.q.dtype] {
                let mut mask = Array::blank(dtype, &keep.shape, order);
                for (index, bits) in keep.bits().into_iter().enumerate() {
                    match dtype {
                        Bool => mask.set_bits(index, bits.min(1)),
                        _ => mask.set(index, f64::from(bits != 0).ln().into()),
                    }
                }
                case.mask = Some(mask);
                case.check();
            }
        }
    }
}

#[test]
fn a_query_that_sees_nothing_gives_zeros() {
    for mut case in long_cases() {
        case.v.set(3, f64::NAN.into());
        case.mask(Bool, Order::Rows, |query, _| query == 0);
        assert_eq!(case.check()[..5], [0.0; 5]);
    }
}

#[test]
fn leading_hidden_blocks_leave_no_nan() {
    for mut case in long_cases() {
        for dtype in [Bool, case.q.dtype] {
            case.mask(dtype, Order::RepeatedRow, |_, key| key < 600);
            assert!(case.check().iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn a_nan_score_spreads_unless_it_is_hidden() {
    for mut case in long_cases() {
        case.k.set(300 * 8, f64::NAN.into());
        assert!(case.check()[0].is_nan());
        case.mask(Bool, Order::Rows, |_, key| key == 300);
        assert!(case.check()[0].is_finite());
    }
}

#[test]
fn large_scores_do_not_overflow() {
    for mut case in long_cases() {
        case.scale = 1000.0;
        assert!(case.check().iter().all(|value| value.is_finite()));
    }
}
