//! Prepared kernels and symbolic sizes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use strida::prelude::*;
use strida::random::{self, Key};
use strida::{Bindings, ErrorKind, Result, Size, TensorType, prepare, prepare_symbolic};

use crate::catalogue::{PLANNED, SHAPED_BY_VALUES};
use crate::draw::with_threads;
use crate::naive::assert_identical;
use crate::{allocations, catalogue, draw};

pub(crate) fn operands(seed: u64, side: usize, dtype: DType) -> [Tensor; 3] {
    let [first, second, third] = Key::new(seed).unwrap().split().unwrap();
    let matrix = |key| match random::normal(key, [side, side], dtype) {
        // A GPU's scatter adds in any order, so its sums must be exact.
        values if draw::on_gpu() => values.multiply(4096).round().multiply(1.0 / 4096.0).eval().unwrap(),
        values => values.unwrap(),
    };
    [matrix(&first), matrix(&second), random::integers(&third, [side], 0..side as i128, DType::I64).unwrap()]
}

fn message<T>(outcome: Result<T>) -> String {
    outcome.err().expect("an error").to_string()
}

#[test]
fn every_operation_can_be_prepared_and_has_the_eager_bits_on_any_layout() {
    for &(name, operation) in catalogue::for_device(draw::on_gpu()) {
        for (side, dtype) in [(4, DType::F64), (21, DType::F32), (140, DType::F32)] {
            let types = operands(0, side, dtype).each_ref().map(TensorType::of);
            let kernel =
                prepare(types, |[a, b, i]| operation(&a, &b, &i)).unwrap_or_else(|error| panic!("{name}: {error}"));
            let mut output = kernel.outputs().and_then(|types| Tensor::zeros(&types[0].shape, types[0].dtype)).unwrap();
            for seed in 1..4 {
                let [mut a, mut b, i] = operands(seed, side, dtype);
                if seed == 2 {
                    (a, b) = (a.transpose(), b.flip([0]).unwrap());
                }
                let (what, expected) = (format!("{name}, side {side}, seed {seed}"), operation(&a, &b, &i).unwrap());
                assert_identical(&kernel.run(&[&a, &b, &i]).unwrap(), &expected, &what);
                kernel.run_into(&[&a, &b, &i], &mut output).unwrap();
                assert_identical(&output, &expected, &what);
            }
        }
    }
}

#[test]
fn a_run_into_the_callers_output_allocates_nothing() {
    with_threads(1).scope(|| {
        let mut allocating = Vec::new();
        for &(name, operation) in PLANNED {
            for side in [4, 21, 140] {
                let [a, b, i] = operands(0, side, DType::F32);
                let kernel = prepare([&a, &b, &i].map(TensorType::of), |[a, b, i]| operation(&a, &b, &i)).unwrap();
                let mut output = operation(&a, &b, &i).copy().unwrap();
                let mut run = || kernel.run_into(&[&a, &b, &i], &mut output).unwrap();
                run();
                allocating.extend(Some((name, side, allocations::during(run))).filter(|&(.., count)| count > 0));
            }
        }
        assert_eq!(allocating, []);
    });
}

#[test]
fn a_small_sum_allocates_nothing_even_the_first_time() {
    let x = Tensor::arange(0, 16, 1, DType::F32).unwrap();
    let add = prepare([TensorType::of(&x), TensorType::of(&x)], |[a, b]| a + b).unwrap();
    let mut sum = Tensor::zeros([16], DType::F32).unwrap();
    assert!(allocations::during(|| drop(add.run(&[&x, &x]))) > 0);
    assert_eq!(allocations::during(|| add.run_into(&[&x, &x], &mut sum).unwrap()), 0);
    assert_identical(&sum, &(&x * 2).unwrap(), "the sum");
}

#[test]
fn an_operation_whose_shape_depends_on_values_says_so() {
    for &(name, operation) in SHAPED_BY_VALUES {
        let types = operands(0, 5, DType::F32).each_ref().map(TensorType::of);
        let error = prepare(types, |[a, b, i]| operation(&a, &b, &i)).err().unwrap();
        assert_eq!((error.kind(), error.operation()), (ErrorKind::Trace, name));
        assert!(error.to_string().contains("let a shape depend on them"), "{error}");
    }
}

#[test]
fn preparing_gives_the_errors_of_the_eager_call() {
    let [a, b] = [[3, 4], [5, 6]].map(|shape| Tensor::ones(shape, DType::F32).unwrap());
    assert_eq!(message(prepare([&a, &b].map(TensorType::of), |[a, b]| a.matmul(&b))), message(a.matmul(&b)));
    assert_eq!(message(prepare([&a, &b].map(TensorType::of), |[a, b]| a + b)), message(&a + &b));
    assert!(message(prepare(TensorType::new(DType::F32, [1 << 40, 1 << 40]), Ok)).contains("too many elements"));
}

#[test]
fn operands_and_outputs_that_do_not_match_are_refused_and_the_kernel_still_runs() {
    let (x, wide, doubles) =
        (Tensor::ones([2], DType::F32), Tensor::ones([3], DType::F32), Tensor::ones([2], DType::F64));
    let (x, mut wide, mut doubles) = (x.unwrap(), wide.unwrap(), doubles.unwrap());
    let add = prepare([TensorType::of(&x), TensorType::of(&x)], |[a, b]| a + b).unwrap();
    assert_eq!(message(add.run(&[&x])), "run: the kernel takes 2 operands, not 1");
    assert_eq!(message(add.run(&[&x, &wide])), "run: expected operand 1 to be f32[2]: f32[3]");
    assert_eq!(add.run(&[&doubles, &x]).unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(message(add.run_into(&[&x, &x], &mut wide)), "run: expected output 0 to be f32[2]: f32[3]");
    assert_eq!(add.run_into(&[&x, &x], &mut doubles).unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(wide.to_vec::<f32>().unwrap(), [1.0; 3]);
    assert_eq!(add.run(&[&x, &x]).to_vec::<f32>().unwrap(), [2.0; 2]);
}

#[test]
fn errors_that_depend_on_values_come_from_the_run() {
    let [x, zero, far] = [[6, 9], [3, 0], [0, 2]].map(|values| Tensor::new(values).unwrap());
    let types = || [TensorType::of(&x), TensorType::of(&x)];
    let (divide, take) =
        (prepare(types(), |[a, b]| a.floor_divide(b)).unwrap(), prepare(types(), |[a, i]| a.take(&i, 0)).unwrap());
    assert_eq!(message(divide.run(&[&x, &zero])), message(x.floor_divide(&zero)));
    assert_eq!(message(take.run_into(&[&x, &far], &mut x.clone())), message(x.take(&far, 0)));
    assert_eq!(divide.run(&[&x, &x]).to_vec::<i32>().unwrap(), [1, 1]);
}

#[test]
fn an_output_that_is_shared_is_not_written_through() {
    let x = Tensor::new([1, 2]).unwrap();
    let double = prepare(TensorType::of(&x), |x| x * 2).unwrap();
    let mut output = x.clone();
    double.run_into(&[&x], &mut output).unwrap();
    assert_eq!([x, output].map(|x| x.to_vec::<i32>().unwrap()), [[1, 2], [2, 4]]);
}

#[test]
fn operands_may_lie_anywhere_in_their_storage() {
    let table = Tensor::arange(0, 12, 1, DType::I32).reshape([3, 4]).unwrap();
    let kernel = prepare(TensorType::new(DType::I32, [4]), |x| Ok([x.slice(s![1..;2])?, (&x + x.flip([0]))?])).unwrap();
    for row in table.unstack(0).unwrap() {
        let ([odd, sums], first) = (kernel.run(&[&row]).unwrap(), row.slice(s![0]).item::<i32>().unwrap());
        assert_eq!(odd.to_vec::<i32>().unwrap(), [first + 1, first + 3]);
        assert_eq!(sums.to_vec::<i32>().unwrap(), [2 * first + 3; 4]);
    }
}

#[test]
fn threads_share_a_kernel() {
    let step = |a: &Tensor| nn::softmax(&(a.matmul(a) + a)?, 0).sum(1);
    let kernel = prepare(TensorType::new(DType::F32, [70, 70]), |a| step(&a)).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let kernel = &kernel;
            scope.spawn(move || {
                let a = draw::values(&mut Rng::with_seed(seed), &[70, 70], DType::F32);
                let expected = step(&a).unwrap();
                (0..50).for_each(|_| assert_identical(&kernel.run(&[&a]).unwrap(), &expected, "a shared kernel"));
            });
        }
    });
}

#[test]
fn one_symbolic_kernel_serves_every_batch_and_length() {
    let (batch, length) = (Size::variable("batch", 1..=8), Size::variable("length", 0..=40));
    let types = [
        TensorType::symbolic(DType::F32, [&batch, &length, &6.into()]),
        TensorType::symbolic(DType::F32, [&batch * &length + 1]),
    ];
    let eager = |x: &Tensor, y: &Tensor, rows: usize| x.reshape([rows, 6]).mean(1)? + y.slice(s![1..]);
    let kernel = prepare_symbolic(types, |[x, y], sizes| eager(&x, &y, sizes.size(&(&batch * &length))?));
    let mut rng = Rng::with_seed(1);
    for (b, n) in (1..=8).flat_map(|b| (0..=40).map(move |n| (b, n))).chain([(1, 1)]) {
        let (x, y) = (draw::values(&mut rng, &[b, n, 6], DType::F32), draw::values(&mut rng, &[b * n + 1], DType::F32));
        assert_identical(&kernel.run(&[&x, &y]).unwrap(), &eager(&x, &y, b * n).unwrap(), "a symbolic kernel");
    }

    let run = |x: [usize; 3], y| kernel.run(&[&Tensor::ones(x, DType::F32)?, &Tensor::ones([y], DType::F32)?]);
    assert_eq!(message(run([9, 1, 6], 10)), "run: `batch` is 9, outside its bounds 1..=8: f32[9, 1, 6]");
    assert_eq!(message(run([2, 3, 6], 6)), "run: expected operand 1 to be f32[7]: f32[6]");
    assert_eq!(message(kernel.outputs()), "bind: the size `batch` is not bound");
    let bound = kernel.bind([("batch", 2)]).and_then(|kernel| kernel.bind([("length", 5)])).unwrap();
    assert_eq!(bound.outputs().unwrap(), [TensorType::new(DType::F32, [10])]);
    let [x, y] = [&[2, 4, 6][..], &[9]].map(|shape| Tensor::ones(shape, DType::F32).unwrap());
    assert!(kernel.run(&[&x, &y]).is_ok());
    assert_eq!(message(bound.run(&[&x, &y])), "run: expected operand 0 to be f32[2, 5, 6]: f32[2, 4, 6]");
}

#[test]
fn a_symbolic_kernel_is_traced_once_for_each_length_and_serves_more_than_it_keeps() {
    let (traces, x) = (AtomicUsize::new(0), Tensor::arange(0, 3000, 1, DType::I64).unwrap());
    let sum = prepare_symbolic(TensorType::symbolic(DType::I64, [Size::variable("n", 0..=3000)]), |x, _| {
        traces.fetch_add(x.is_traced().into(), Relaxed);
        x.sum(..)
    });
    let check = |n: i64| assert_eq!(sum.run(&[&x.slice(s![..n]).unwrap()]).item::<i64>().unwrap(), n * (n - 1) / 2);
    (1..=512).chain(1..=512).for_each(check);
    assert_eq!(traces.load(Relaxed), 512);
    (0..3000).for_each(check);
    assert!(traces.load(Relaxed) < 1100, "{traces:?}");
}

#[test]
fn a_size_that_no_operand_shows_must_be_bound() {
    let (count, x) = (Size::variable("count", 0..=3), Tensor::new([5, 6, 7]).unwrap());
    let head = prepare_symbolic(TensorType::symbolic(DType::I32, [3]), |x, sizes| x.slice(s![..sizes.size(&count)?]));
    assert_eq!(message(head.run(&[&x])), "bind: the size `count` is not bound");
    assert_eq!(message(head.bind([("count", 4)])), "bind: `count` is 4, outside its bounds 0..=3");
    for count in 0..=3 {
        assert_eq!(head.bind([("count", count)]).unwrap().run(&[&x]).to_vec::<i32>().unwrap(), [5, 6, 7][..count]);
    }
}

#[test]
fn sizes_floor_and_refuse_what_is_no_length() {
    let (n, sizes) = (Size::variable("n", 0..=usize::MAX), Bindings::from([("n", 3)]));
    assert_eq!(sizes.shape(&[(&n - 10) / 2 + 4, 7 / &n, &n * &n - &n]).unwrap(), [0, 2, 6]);
    assert_eq!(message(sizes.size(&(&n - 4))), "bind: `n - 4` is -1, which is not a length");
    assert_eq!(sizes.size(&(1 / (&n - 3))).unwrap_err().kind(), ErrorKind::ZeroDivision);
    assert_eq!(message(Bindings::from([("n", usize::MAX)]).size(&(&n * &n))), "bind: `n * n` overflows");
}
