//! Contractions, against a loop over every index.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Context, DotAxes, Einsum, Element, ErrorKind, Kind, Result, c128, einsum, f16};

use crate::draw::{self, pick, with_threads};
use crate::naive::{self, cast, complex, elements, identical, within};

/// The lengths of the labels, and the labels of each operand and of the result.
#[derive(Debug)]
struct Case {
    lens: Vec<usize>,
    operands: Vec<Vec<usize>>,
    result: Vec<usize>,
}

impl Case {
    fn shape(&self, labels: &[usize]) -> Vec<usize> {
        labels.iter().map(|&label| self.lens[label]).collect()
    }

    fn einsum(&self) -> Einsum<'static> {
        let numbers = |labels: &[usize]| labels.iter().map(|&label| label as i64 * 7 - 20).collect::<Vec<_>>();
        Einsum::labelled(self.operands.iter().map(|labels| numbers(labels))).result(numbers(&self.result))
    }

    /// Views of finite values.
    fn draw(&self, rng: &mut Rng, dtype: DType, context: &Context) -> Vec<Tensor> {
        let finite = |labels: &Vec<usize>| loop {
            // Steps and margins on many axes would take too much memory.
            let (shape, flipped) = (self.shape(labels), [rng.isize(0..5)]);
            let tensor = match labels.len() {
                0..5 => draw::view(rng, &shape, dtype, context),
                _ => draw::values(rng, &shape, dtype).to_context(context).flip(flipped).unwrap(),
            };
            if dtype.kind() == Kind::Integer || elements(&tensor).into_iter().all(|x| complex(x).norm() < 10.0) {
                return tensor;
            }
        };
        self.operands.iter().map(finite).collect()
    }

    /// Calls `visit` with the place in the result and in each operand, for every value of the labels.
    fn for_each_term(&self, operands: &[Tensor], mut visit: impl FnMut(usize, &[usize])) {
        let shapes = operands.iter().map(|operand| operand.shape().to_vec()).chain([self.shape(&self.result)]);
        let mut steps = vec![vec![0; operands.len() + 1]; self.lens.len()];
        for (tensor, (labels, shape)) in self.operands.iter().chain([&self.result]).zip(shapes).enumerate() {
            for (axis, &label) in labels.iter().enumerate().filter(|&(axis, _)| shape[axis] > 1) {
                steps[label][tensor] += shape[axis + 1..].iter().product::<usize>();
            }
        }
        let (mut at, mut places) = (vec![0; self.lens.len()], vec![0; operands.len() + 1]);
        for _ in 0..self.lens.iter().product() {
            visit(places[operands.len()], &places[..operands.len()]);
            for label in 0..at.len() {
                at[label] += 1;
                places.iter_mut().zip(&steps[label]).for_each(|(place, step)| *place += step);
                if at[label] < self.lens[label] {
                    break;
                }
                places.iter_mut().zip(&steps[label]).for_each(|(place, step)| *place -= step * at[label]);
                at[label] = 0;
            }
        }
    }

    #[track_caller]
    fn check(&self, operands: &[Tensor], result: Result<Tensor>) -> Tensor {
        let (result, dtype) = (result.unwrap(), operands[0].dtype());
        assert_eq!((result.dtype(), result.shape()), (dtype, &self.shape(&self.result)[..]), "{self:?}");
        let (values, got) = (operands.iter().map(elements), elements(&result));
        if dtype.kind() == Kind::Integer {
            let values: Vec<Vec<_>> = values.map(|own| own.into_iter().map(i64::from_scalar).collect()).collect();
            let mut sums = vec![0i64; result.len()];
            self.for_each_term(operands, |to, from| {
                let term = values.iter().zip(from).fold(1i64, |term, (own, &place)| term.wrapping_mul(own[place]));
                sums[to] = sums[to].wrapping_add(term);
            });
            assert!(got.into_iter().eq(sums.into_iter().map(|sum| cast(sum.into(), dtype))), "{dtype} {self:?}");
            return result;
        }
        let values: Vec<Vec<_>> = values.map(|own| own.into_iter().map(complex).collect()).collect();
        let mut sums = vec![(c128::ZERO, 0.0); result.len()];
        self.for_each_term(operands, |to, from| {
            let term: c128 = values.iter().zip(from).map(|(own, &place)| own[place]).product();
            sums[to] = (sums[to].0 + term, sums[to].1 + term.l1_norm());
        });
        // A broadcast operand repeats its rounding errors, which then do not cancel.
        let roundings = 8.0 + (self.lens.iter().product::<usize>() / result.len().max(1)).min(512) as f64 / 4.0;
        for (got, (sum, size)) in got.into_iter().zip(sums) {
            let error = sum.norm() * naive::epsilon(dtype) + size * roundings * naive::epsilon(dtype.compute());
            let want = cast(sum.into(), dtype);
            let floor = if dtype == DType::F16 { 1e-7 } else { 1e-36 };
            assert!(got == want || within(got, want, error + floor), "{dtype} {self:?}: {got}, not {sum}");
        }
        result
    }
}

/// Two operands whose labels each take a random role, with at most `most` terms.
fn pair(rng: &mut Rng, lengths: &[usize], count: usize, most: usize) -> Case {
    let mut case = Case { lens: Vec::new(), operands: vec![Vec::new(); 2], result: Vec::new() };
    for _ in 0..count {
        let len = pick(rng, lengths);
        if case.lens.iter().product::<usize>() * len <= most {
            let lists = pick(rng, &[0b011, 0b011, 0b011, 0b101, 0b101, 0b101, 0b110, 0b110, 0b110, 0b111]);
            for (bit, list) in case.operands.iter_mut().chain([&mut case.result]).enumerate() {
                list.extend((lists >> bit & 1 == 1).then_some(case.lens.len()));
            }
            case.lens.push(len);
        }
    }
    case.operands.iter_mut().chain([&mut case.result]).for_each(|list| rng.shuffle(list));
    case
}

/// Checks `case` on views, and that threads change no bit.
fn check_with_threads(case: &Case, dtype: DType, seed: u64, contexts: &[Context; 2]) {
    let [threaded, serial] = contexts.each_ref().map(|context| case.draw(&mut Rng::with_seed(seed), dtype, context));
    let run = |operands: &[Tensor]| case.einsum().run(&Vec::from_iter(operands));
    let (shared, alone) = (elements(&case.check(&threaded, run(&threaded))), elements(&run(&serial).unwrap()));
    assert!(shared.into_iter().zip(alone).all(|(shared, alone)| identical(shared, alone)), "{dtype} {case:?}");
}

#[test]
fn small_pairs_match_the_loop_on_any_dtype_and_view() {
    let contexts = [with_threads(3), with_threads(1)];
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let count = rng.usize(..8);
        let case = pair(rng, &[1, 2, 2, 3, 4, 5, 8, 9, 17, 33], count, 5000);
        check_with_threads(&case, pick(rng, &DType::ALL[1..]), seed, &contexts);
    }
}

#[test]
fn pairs_of_many_boxes_match_the_loop_on_any_number_of_threads() {
    let contexts = [with_threads(3), with_threads(1)];
    let styles: [(&[usize], usize); 3] = [(&[2], 18), (&[2, 3, 4, 7, 16], 9), (&[2, 3, 13, 37, 130, 1031], 7)];
    for seed in 0..90 {
        let (rng, (lengths, count)) = (&mut Rng::with_seed(seed), styles[seed as usize % 3]);
        let case = pair(rng, lengths, count, 1 << 19);
        let dtype = pick(rng, &[DType::I16, DType::I64, DType::BF16, DType::F32, DType::F64, DType::C128]);
        check_with_threads(&case, dtype, seed, &contexts);
    }
}

#[test]
fn gates_long_sums_and_large_boxes_match_the_loop() {
    let contexts = [with_threads(3), with_threads(1)];
    let cases: [(&[usize], [&[usize]; 3]); 6] = [
        (&[37, 2, 29, 2, 9, 2, 2], [&[0, 1, 2, 3, 4], &[5, 6, 1, 3], &[0, 5, 2, 6, 4]]),
        (&[301, 2, 33, 2, 2, 2], [&[0, 1, 2, 3], &[4, 5, 1, 3], &[0, 4, 2, 5]]),
        (&[61, 3, 1001, 3], [&[0, 1, 2], &[0, 3, 2], &[1, 3]]),
        (&[5, 6, 23, 29, 7, 9], [&[0, 2, 1, 3], &[5, 3, 4, 2], &[0, 4, 1, 5]]),
        (&[18, 19, 17, 45], [&[0, 1, 3], &[1, 2, 3], &[0, 2, 3]]),
        (&[3, 2, 4, 4099], [&[0, 1, 3], &[1, 2, 3], &[0, 2, 3]]),
    ];
    for (seed, (lens, [a, b, result])) in cases.into_iter().enumerate() {
        let case = Case { lens: lens.to_vec(), operands: vec![a.to_vec(), b.to_vec()], result: result.to_vec() };
        for dtype in [DType::U8, DType::I32, DType::C64] {
            check_with_threads(&case, dtype, seed as u64, &contexts);
        }
    }
}

#[test]
fn small_operands_on_large_ones_match_the_loop_wherever_their_axes_lie() {
    let contexts = [with_threads(3), with_threads(1)];
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut lens = vec![pick(rng, &[67, 128]), pick(rng, &[5, 8, 33]), pick(rng, &[1, 2, 3, 4])];
        let (mut large, mut small, mut result) = (vec![0, 1, 2], vec![], vec![0, 1, 2]);
        for _ in 0..rng.usize(1..3) {
            let (place, label) = (rng.usize(..=large.len()), lens.len());
            lens.extend([pick(rng, &[1, 2, 2, 3]), pick(rng, &[2, 2, 3, 5])]);
            small.extend([label, label + 1]);
            large.insert(place, label);
            result.insert(place, label + 1);
        }
        let case = Case { lens, operands: if rng.bool() { vec![large, small] } else { vec![small, large] }, result };
        check_with_threads(&case, pick(rng, &[DType::F32, DType::F64, DType::C64, DType::C128]), seed, &contexts);
    }
}

/// Operands whose labels are drawn freely, so that they repeat, stand alone and join more than two.
fn network(rng: &mut Rng, operands: usize, labels: usize, lengths: &[usize]) -> Case {
    let lens: Vec<_> = (0..labels).map(|_| pick(rng, lengths)).collect();
    let mut operands: Vec<Vec<_>> =
        (0..operands).map(|_| (0..rng.usize(..4)).map(|_| rng.usize(..labels)).collect()).collect();
    for label in 0..labels {
        if !operands.iter().any(|own| own.contains(&label)) {
            let operand = rng.usize(..operands.len());
            operands[operand].push(label);
        }
    }
    let mut result: Vec<_> = (0..labels).filter(|_| rng.usize(..3) == 0).collect();
    rng.shuffle(&mut result);
    Case { lens, operands, result }
}

#[test]
fn networks_match_the_loop_in_the_chosen_order_and_in_any_given_one() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (count, labels) = (pick(rng, &[1, 1, 2, 3, 3, 4, 6, 11, 15]), rng.usize(1..7));
        let case = network(rng, count, labels, if seed % 20 == 0 { &[0, 2, 3] } else { &[1, 2, 3, 4] });
        let dtypes = [DType::I8, DType::U64, DType::F64, DType::C128, DType::F32, DType::F16];
        let dtype = pick(rng, &dtypes[..if count > 4 { 4 } else { 6 }]);
        let operands = case.draw(rng, dtype, &strida::Context::default());
        let tensors = Vec::from_iter(&operands);
        case.check(&operands, case.einsum().run(&tensors));

        let order = (2..=count).rev().map(|left| {
            let first = rng.usize(..left);
            [first, (first + rng.usize(1..left)) % left]
        });
        case.check(&operands, case.einsum().order(order).run(&tensors));
    }
}

#[test]
fn a_few_operands_get_the_cheapest_of_all_orders() {
    /// The multiplications, and eight for each element written, of the cheapest order.
    fn cheapest(case: &Case, tensors: Vec<Vec<usize>>, given: Option<&[Vec<usize>]>) -> f64 {
        let all = (0..tensors.len()).flat_map(|second| (0..second).map(move |first| vec![first, second]));
        let cost = |step: Vec<usize>| {
            let mut rest = tensors.clone();
            let mut both = [rest.remove(step[1]), rest.remove(step[0])].concat();
            both.sort_unstable();
            both.dedup();
            let size = |labels: &[usize]| case.shape(labels).iter().product::<usize>() as f64;
            let multiplications = size(&both);
            both.retain(|label| case.result.contains(label) || rest.iter().any(|other| other.contains(label)));
            let cost = multiplications + 8.0 * size(&both);
            rest.push(both);
            cost + cheapest(case, rest, given.map(|order| &order[1..]))
        };
        all.filter(|step| given.is_none_or(|order| order[0] == *step)).map(cost).reduce(f64::min).unwrap_or(0.0)
    }
    for seed in 0..100 {
        let mut case = network(&mut Rng::with_seed(seed), 5, 7, &[2, 3, 10, 50]);
        let is_alone = |label: &usize| case.operands.iter().filter(|own| own.contains(label)).count() == 1;
        let alone: Vec<_> = (0..7).filter(|label| is_alone(label) && !case.result.contains(label)).collect();
        case.result.extend(alone);
        let shapes: Vec<_> = case.operands.iter().map(|labels| case.shape(labels)).collect();
        let path = case.einsum().path(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap();
        let cost = |order| cheapest(&case, case.operands.clone(), order);
        assert_eq!(cost(Some(&path.order)), cost(None), "{case:?}");
    }
}

#[test]
fn a_lattice_of_hundreds_of_indices_counts_its_domino_tilings() {
    // A square's tensor is one where exactly one of its edges holds a domino.
    const SIDE: i64 = 12;
    let (mut labels, mut squares) = (Vec::new(), Vec::new());
    for (row, column) in (0..SIDE).flat_map(|row| (0..SIDE).map(move |column| (row, column))) {
        let (right, below) = (2 * (row * SIDE + column), 2 * (row * SIDE + column) + 1);
        let edges =
            [(column > 0, right - 2), (column + 1 < SIDE, right), (row > 0, below - 2 * SIDE), (row + 1 < SIDE, below)];
        let edges: Vec<_> = edges.into_iter().filter(|edge| edge.0).map(|edge| edge.1).collect();
        let values = (0..1u32 << edges.len()).map(|bits| i64::from(bits.is_power_of_two())).collect();
        squares.push(Tensor::from_vec(values, vec![2; edges.len()]).unwrap());
        labels.push(edges);
    }
    let lattice = Einsum::labelled(labels);
    assert_eq!(lattice.run(&Vec::from_iter(&squares)).item::<i64>().unwrap(), 53_060_477_521_960_000);
    let path = lattice.path(&squares.iter().map(Tensor::shape).collect::<Vec<_>>()).unwrap();
    assert!(path.largest <= 262_144.0, "{path:?}");
}

#[test]
fn ellipses_and_single_elements_broadcast_and_the_result_may_be_implied() {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::I32).unwrap();
    type Shape = &'static [usize];
    let cases: [(&str, &[Shape], Shape, i32); 9] = [
        ("...ij,...jk", &[&[5, 1, 2, 3], &[4, 3, 6]], &[5, 4, 2, 6], 3),
        ("i...j -> j...", &[&[2, 3, 4, 5]], &[5, 3, 4], 2),
        ("ba", &[&[2, 3]], &[3, 2], 1),
        ("aB", &[&[2, 3]], &[3, 2], 1),
        ("ij,ij->i", &[&[2, 1], &[1, 7]], &[2], 7),
        ("...ii->...i", &[&[4, 3, 3]], &[4, 3], 1),
        (",", &[&[], &[]], &[], 1),
        ("αβ,β×", &[&[2, 3], &[3, 4]], &[4, 2], 3),
        ("ij,jk", &[&[2, 0], &[0, 3]], &[2, 3], 0),
    ];
    for (subscripts, shapes, shape, value) in cases {
        let operands: Vec<_> = shapes.iter().map(|shape| ones(shape)).collect();
        let result = einsum(subscripts, &Vec::from_iter(&operands)).unwrap();
        assert_eq!(
            (result.shape(), result.to_vec::<i32>().unwrap()),
            (shape, vec![value; result.len()]),
            "{subscripts}"
        );
    }
}

#[test]
fn half_precision_is_rounded_once_and_an_empty_sum_ignores_nan() {
    let (large, small) = (Tensor::full([4096], 1000, DType::F16).unwrap(), Tensor::full([], 1e-4, DType::F16).unwrap());
    let total = Einsum::new("i,i,,->").order([[0, 1], [0, 2], [0, 1]]).run(&[&large, &large, &small, &small]);
    assert_eq!(total.item::<f16>().unwrap(), f16::from_f64(4096e6 * f16::from_f64(1e-4).to_f64().powi(2)));
    let (nothing, nan) = (Tensor::zeros([0], DType::F64).unwrap(), Tensor::new([f64::NAN]).unwrap());
    assert_eq!(einsum("i,j->j", &[&nothing, &nan]).to_vec::<f64>().unwrap(), [0.0]);
}

#[test]
fn the_paired_products_order_their_axes_as_stablehlo_does() {
    let case = Case {
        lens: vec![2, 3, 4, 5, 6, 7],
        operands: vec![vec![2, 0, 4, 1, 5], vec![5, 1, 3, 4, 0]],
        result: vec![1, 0, 2, 3],
    };
    let x = case.draw(&mut Rng::with_seed(0), DType::I32, &strida::Context::default());
    case.check(&x, x[0].dot_general(&x[1], DotAxes { contract: [&[-1, 2], &[0, 3]], batch: [&[3, 1], &[1, -1]] }));
    let case = Case { result: vec![2, 3], ..case };
    case.check(&x, x[0].tensordot(&x[1], [1, 2, 3, 4], [4, 3, 1, 0]));

    let z = Tensor::new([[c128::new(0.0, 1.0), c128::new(2.0, 0.0)]]).unwrap();
    assert_eq!(z.vecdot(&z, -1).to_vec::<c128>().unwrap(), [c128::new(5.0, 0.0)]);
    let (m, v) = (Tensor::new([[1u8, 2], [3, 4]]).unwrap(), Tensor::new([1.0, 10.0]).unwrap());
    assert_eq!(m.vecdot(&v, -1).to_vec::<f64>().unwrap(), [21.0, 43.0]);
    assert_eq!(m.vecdot(&v, 0).to_vec::<f64>().unwrap(), [31.0, 42.0]);
}

#[test]
fn a_contraction_never_copies_an_operand() {
    let cases: [(&str, [&[usize]; 2]); 5] = [
        ("aibjc,klij->akblc", [&[64, 2, 1024, 2, 16], &[2; 4]]),
        ("aebf,dfce->abcd", [&[16, 128, 16, 128], &[4, 128, 4, 128]]),
        ("aib,ajb->ij", [&[1024, 4, 1024], &[1024, 4, 1024]]),
        ("ij,ji->", [&[2048, 2048], &[2048, 2048]]),
        ("ijb,jb->ib", [&[4, 4, 1 << 18], &[4, 1 << 18]]),
    ];
    for (subscripts, shapes) in cases {
        let context = with_threads(2);
        let [a, b] = shapes.map(|shape| Tensor::ones(shape, DType::F32).unwrap().to_context(&context).unwrap());
        context.release_memory();
        let result = einsum(subscripts, &[&a, &b]).eval().unwrap();
        let usage = context.memory_use();
        assert!(usage.peak - usage.live < a.len(), "{subscripts} took {usage:?} for {} results", result.len());
    }

    let context = with_threads(2);
    let ones = |dtype| Tensor::ones([2000], dtype).unwrap().to_context(&context).unwrap();
    let repeated = ones(DType::F32).broadcast_to([8000, 2000]).unwrap();
    einsum("ij,j", &[&repeated, &ones(DType::F64)]).unwrap();
    repeated.tensordot(&ones(DType::F64), [1], [0]).unwrap();
    assert!(context.memory_use().peak < repeated.len());
}

#[test]
fn errors_say_what_is_wrong_and_where() {
    let x = Tensor::ones([2, 3], DType::F32).unwrap();
    let refusals = [
        ("ij,j1", ErrorKind::Value, "not '1', at position 4 of \"ij,j1\""),
        ("i..j,ij", ErrorKind::Value, "expected three dots, at position 1"),
        ("...i...,ij", ErrorKind::Value, "second '...' in one term, at position 4"),
        ("ij,ij-i", ErrorKind::Value, "expected '>' after '-', at position 5"),
        ("ij,ij->i->j", ErrorKind::Value, "second '->', at position 8"),
        ("ij,ij->i,j", ErrorKind::Value, "expected one result"),
        ("ij", ErrorKind::Value, "for 1 operands, and there are 2"),
        ("ij,ij->ii", ErrorKind::Value, "the result repeats label 'i'"),
        ("ij,ij->k", ErrorKind::Value, "label 'k', which no operand has"),
        ("...j,...j->j", ErrorKind::Value, "the result needs '...' too"),
        ("ij,ijk", ErrorKind::Shape, "the labels ['i', 'j', 'k'] do not suit operand 1"),
        ("ij,jk", ErrorKind::Shape, "label 'j' has length 3 in operand 0, and 2 in operand 1: f32[2, 3], f32[2, 3]"),
        ("ij,kk", ErrorKind::Shape, "operand 1 repeats label 'k' on axes of lengths 2 and 3"),
    ];
    let refused = |result: Result<Tensor>, kind, text: &str| {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(text), "{error}");
    };
    for (subscripts, kind, text) in refusals {
        refused(einsum(subscripts, &[&x, &x]), kind, text);
    }
    refused(einsum("", &[]), ErrorKind::Value, "there are 0");
    refused(Einsum::new("ij,ij").order([[0, 2]]).run(&[&x, &x]), ErrorKind::Value, "step 0 of the order is [0, 2]");
    refused(Einsum::new("ij,ij").order([[1]]).run(&[&x, &x]), ErrorKind::Value, "leaves 2 tensors");
    refused(einsum("ij->", &[&x.cast(DType::Bool).unwrap()]), ErrorKind::DType, "expected a numeric dtype");
    refused(
        x.tensordot(&x, [0], [1]),
        ErrorKind::Shape,
        "tensordot: axis 0 on the left and axis 1 on the right differ",
    );
    refused(x.tensordot(&x, [0], [0, 1]), ErrorKind::Axis, "as many summed axes");
    refused(x.dot_general(&x, DotAxes { contract: [&[0]; 2], batch: [&[0]; 2] }), ErrorKind::Axis, "repeated");
    refused(x.vecdot(&x.transpose(), -1), ErrorKind::Shape, "vecdot: the vectors differ in length");

    let long = Tensor::new(1.0).broadcast_to([1 << 40]).unwrap();
    refused(einsum("i,j", &[&long, &long]), ErrorKind::Shape, "too many elements");
    let wasteful = Einsum::new("i,j,i,j").order([[0, 1], [0, 2], [0, 1]]);
    refused(wasteful.run(&[&long; 4]), ErrorKind::Shape, "step 0 would give 1.2e24 elements");
}
