//! What `compile` does beyond giving the eager bits, which `programs` checks.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use strida::prelude::*;
use strida::{Access, BinaryOp, Buffer, Compiled, Context, CpuOptions, ErrorKind, Result, c128, compile};

use crate::draw::{self, with_threads};
use crate::naive::assert_identical;

fn values(x: Result<Tensor>) -> Vec<i32> {
    x.to_vec().unwrap()
}

fn matrix(shape: [usize; 2]) -> Tensor {
    draw::values(&mut Rng::with_seed(shape[0] as u64), &shape, DType::I32).cast(DType::F32).eval().unwrap()
}

/// The operations of each kernel that a warm call runs.
fn kernels(function: &Compiled<'_>, arguments: &[&Tensor]) -> Vec<String> {
    function.call(arguments).unwrap();
    let (_, profile) = strida::profile(|| function.call(arguments).unwrap());
    profile.entries().iter().flat_map(|entry| vec![entry.operations.join(" "); entry.calls]).collect()
}

#[test]
fn a_function_is_traced_once_for_each_dtype_and_layout() {
    let traces = AtomicUsize::new(0);
    let double = compile(|x: Tensor| {
        traces.fetch_add(1, Relaxed);
        x * 2
    });
    let x = Tensor::new([[1, 2], [3, 4]]).unwrap();
    let [first, second] = [0, 1].map(|row| x.slice(s![row]).unwrap());
    for (argument, count) in [(&x, 1), (&x, 1), (&x.transpose(), 2), (&first, 3), (&second, 3), (&x, 3)] {
        assert_eq!(values(double.call(&[argument])), values(argument * 2));
        assert_eq!(traces.load(Relaxed), count);
    }
    assert_eq!(double.call(&[&x, &x]).unwrap_err().to_string(), "call: the function takes 1 tensors, not 2");
}

#[test]
fn repeated_unused_and_constant_steps_do_not_run() {
    let (x, table) = (matrix([300, 200]), matrix([1, 200]));
    let function = compile(|x: Tensor| {
        let _unused = x.sort(0)?;
        (x.cumulative_sum(0)? * x.cumulative_sum(0) + table.exp().sum(0)?).sum(1)
    });
    assert_eq!(kernels(&function, &[&x]), ["cumulative_sum", "multiply add sum"]);
}

#[test]
fn steps_that_follow_a_product_join_it_and_weights_are_packed_once() {
    let context = with_threads(2);
    let (weights, bias) = (matrix([384, 512]).to_context(&context).unwrap(), matrix([1, 512]));
    let layer = |x: &Tensor| (x.matmul(&weights) + &bias).gelu();
    let function = compile(|x: Tensor| layer(&x));
    let (_, profile) = strida::profile(|| {
        for rows in [96, 200, 97] {
            let x = matrix([rows, 384]).to_context(&context).unwrap();
            assert_eq!(kernels(&function, &[&x]), ["matmul add gelu"]);
            assert_identical(&function.call(&[&x]).unwrap(), &layer(&x).unwrap(), "a layer");
        }
    });
    assert_eq!(
        profile.entries().iter().filter(|entry| entry.operations == ["pack"]).map(|entry| entry.calls).sum::<usize>(),
        1
    );
}

#[test]
fn a_long_function_reuses_its_memory() {
    let context = with_threads(1);
    let x = matrix([512, 512]).to_context(&context).unwrap();
    let function = compile(|x: Tensor| (0..30).try_fold(x, |x, axis| x.cumulative_max(axis % 2)));
    context.release_memory();
    drop(function.call(&[&x]).unwrap());
    let (bytes, usage) = (x.len() * 4, context.memory_use());
    assert!(usage.peak < 5 * bytes && usage.live == bytes, "{usage:?}");
}

#[test]
fn the_cache_is_bounded_and_tracing_stops_when_it_does_not_pay() {
    let (context, traces) = (with_threads(1), AtomicUsize::new(0));
    let function = compile(|x: Tensor| {
        traces.fetch_add(x.is_traced().into(), Relaxed);
        &x + Tensor::arange(0, x.len(), 1, DType::I32)
    });
    context.scope(|| {
        for len in 1..2000 {
            assert_eq!(values(function.call(&[&Tensor::ones([len], DType::I32).unwrap()]).slice(s![-1])), [len as i32]);
        }
    });
    assert!((64..80).contains(&traces.load(Relaxed)), "{traces:?}");

    // Each trace of this one keeps 64 MiB of untouched zeros to itself.
    let function = compile(|x: Tensor| Ok([x, Tensor::zeros([64 << 20], DType::U8)?]));
    context
        .scope(|| (0..20).for_each(|len| drop(function.call(&[&Tensor::ones([len], DType::I32).unwrap()]).unwrap())));
    assert_eq!(context.memory_use().live >> 26, 5);
}

#[test]
fn reading_a_traced_value_is_an_error_and_so_is_keeping_one() {
    let (x, kept) = (Tensor::new([1, 2]).unwrap(), Mutex::new(None));
    let branch = compile(|x: Tensor| if x.sum(..).greater(0).item()? { Ok(x) } else { -x });
    let error = branch.call(&[&x]).unwrap_err();
    assert!(error.kind() == ErrorKind::Trace && error.to_string().contains("branch on them"), "{error}");

    let leak = compile(|x: Tensor| {
        assert_eq!(x.to_string(), "<traced i32[2]>");
        *kept.lock().unwrap() = Some(x.clone());
        Ok(x)
    });
    assert_eq!(values(leak.call(&[&x])), [1, 2]);
    let kept = kept.lock().unwrap().take().unwrap();
    let other = compile(|x: Tensor| x + &kept);
    for outcome in [&x + &kept, kept.copy(), kept.sum(..), other.call(&[&x]), kept.to_vec::<i32>().map(|_| x.clone())] {
        assert!(outcome.unwrap_err().to_string().contains("no values outside its function"));
    }
    let buffer = Buffer::new(x.clone()).unwrap();
    let elsewhere =
        compile(|x: Tensor| std::thread::scope(|scope| scope.spawn(|| buffer.write(&x)).join().unwrap()).map(|()| x));
    for outcome in [buffer.write(&kept), buffer.update(BinaryOp::Add, &kept), elsewhere.call(&[&x]).map(drop)] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Trace);
    }
    assert_eq!(values(buffer.read()), [1, 2]);
}

#[test]
fn a_captured_buffer_is_read_afresh_and_retraced_only_once() {
    let (scale, traces) = (Buffer::new(Tensor::new([1, 2]).unwrap()).unwrap(), AtomicUsize::new(0));
    let function = compile(|x: Tensor| {
        traces.fetch_add(1, Relaxed);
        x * scale.read().square().sum(..).cast(DType::I32)
    });
    let x = Tensor::new([1, 10]).unwrap();
    assert_eq!(values(function.call(&[&x])), [5, 50]);
    for first in 2..6 {
        scale.slice(s![0]).unwrap().write(first).unwrap();
        assert_eq!(values(function.call(&[&x])), [first * first + 4, 10 * first * first + 40]);
    }
    scale.acquire().unwrap().fill(0);
    assert_eq!((values(function.call(&[&x])), traces.load(Relaxed)), (vec![0, 0], 2));
    scale.free().unwrap();
    assert_eq!(function.call(&[&x]).unwrap_err().to_string(), "read: the buffer has been freed");
}

#[test]
fn a_branch_on_a_captured_buffer_follows_it() {
    let (flag, x) = (Buffer::new(Tensor::new(true).unwrap()).unwrap(), Tensor::new([3]).unwrap());
    let function = compile(|x: Tensor| if flag.read().item()? { Ok(x) } else { -x });
    for state in [true, false, true, true, false] {
        flag.write(state).unwrap();
        assert_eq!(values(function.call(&[&x])), [if state { 3 } else { -3 }]);
    }
}

#[test]
fn memory_that_its_owner_writes_is_never_folded() {
    let mut memory = vec![1, 2];
    let first = memory.as_mut_ptr();
    // SAFETY: the vector outlives the tensor, and is written only between calls.
    let foreign = unsafe { Tensor::from_foreign(first.cast(), DType::I32, &[2], &[1], Access::ReadOnly, ()) }.unwrap();
    let (function, x) = (compile(|x: Tensor| x + (&foreign * 10)), Tensor::new([0, 1]).unwrap());
    assert_eq!(values(function.call(&[&x])), [10, 21]);
    // SAFETY: as above.
    unsafe { first.write(7) };
    assert_eq!(values(function.call(&[&x])), [70, 21]);
    assert_eq!(
        compile(|x: Tensor| x + foreign.sum(..).item::<i64>()?).call(&[&x]).unwrap_err().kind(),
        ErrorKind::Trace
    );
}

#[test]
fn writes_to_a_captured_buffer_happen_once_in_each_call() {
    let log = Buffer::new(Tensor::zeros([3], DType::I32).unwrap()).unwrap();
    let function = compile(|x: Tensor| {
        log.slice(s![0])?.update(BinaryOp::Add, 1)?;
        log.slice(s![1..])?.update(BinaryOp::Add, strida::binary(BinaryOp::FloorDivide, 12, &x)?)?;
        log.read()
    });
    let x = Tensor::new([2, 3]).unwrap();
    let results: Vec<_> = (0..4).map(|_| function.call(&[&x])).collect();
    assert!(function.call(&[&(&x * 0).unwrap()]).is_err());
    assert_eq!(results.into_iter().map(values).collect::<Vec<_>>(), [1, 2, 3, 4].map(|n| [n, 6 * n, 4 * n]));
    // As in plain code, the call that failed got as far as the division.
    assert_eq!(values(log.read()), [5, 24, 16]);
}

#[test]
fn a_small_write_never_copies_a_large_array() {
    let (log, x) = (Buffer::new(Tensor::ones([1000, 100], DType::I32).unwrap()).unwrap(), Tensor::new([7]).unwrap());
    let append = compile(|x: Tensor| log.slice(s![3])?.write(&x).map(|()| x));
    append.call(&[&x]).unwrap();
    append.call(&[&x]).unwrap();
    let (_, profile) = strida::profile(|| append.call(&[&x]));
    assert_eq!(profile.entries().iter().map(|entry| entry.bytes).sum::<usize>(), 404);
    assert_eq!(log.read().sum(..).item::<i64>().unwrap(), 100_600);

    let context = with_threads(1);
    let spread = compile(|x: Tensor| {
        let mut table = Tensor::zeros([100_000], DType::I32)?;
        table.slice_assign(s![..2], x)?;
        table.sum_as(.., DType::I32)
    });
    assert_eq!(context.scope(|| values(spread.call(&[&x.to_context(&context).unwrap()]))), [14]);
    assert_eq!(context.memory_use().live, 0);
}

#[test]
fn threads_that_write_different_parts_of_a_captured_buffer_lose_nothing() {
    let counts = Buffer::new(Tensor::zeros([2], DType::I32).unwrap()).unwrap();
    std::thread::scope(|scope| {
        for part in (0..2).map(|at| counts.slice(s![at]).unwrap()) {
            scope.spawn(move || {
                // There are enough steps for a replay to pay.
                let count = compile(|x: Tensor| {
                    let one = (0..20).try_fold(x, |x, _| x.square())?;
                    part.update(BinaryOp::Add, &one).map(|()| one)
                });
                let (one, profiler) = (Tensor::new(1).unwrap(), strida::Profiler::start());
                (0..2000).for_each(|_| drop(count.call(&[&one]).unwrap()));
                assert!(
                    profiler
                        .finish()
                        .entries()
                        .iter()
                        .any(|entry| entry.operations == ["where"] && entry.calls == 2000)
                );
            });
        }
    });
    assert_eq!(values(counts.read()), [2000, 2000]);
}

#[test]
fn a_function_that_uses_other_threads_stays_fresh() {
    let (scale, x) = (Buffer::new(Tensor::new(1).unwrap()).unwrap(), Tensor::new([2]).unwrap());
    let function = compile(|x: Tensor| std::thread::scope(|scope| scope.spawn(|| &x * scale.read()).join().unwrap()));
    for factor in 1..4 {
        scale.write(factor).unwrap();
        assert_eq!(values(function.call(&[&x])), [2 * factor]);
    }
}

#[test]
fn values_that_a_trace_did_not_expect_give_the_plain_result() {
    let measure = |a: &Tensor| Ok([linalg::norm(a)?, linalg::det(a)?, linalg::pinv(a, linalg::Tolerance::Rounding)?]);
    let function = compile(|a: Tensor| measure(&a));
    for scale in [1.0, 1e-200, 0.0, 1e200, 1.0] {
        let a =
            (Tensor::new([[c128::new(0.0, -1.0), c128::new(0.3, 0.3)], [c128::new(0.3, 2.0), c128::new(0.3, 1.0)]])
                .unwrap()
                * scale)
                .unwrap();
        for (got, expected) in function.call(&[&a]).unwrap().iter().zip(measure(&a).unwrap()) {
            assert_identical(got, &expected, &format!("scale {scale}"));
        }
    }
    let (solve, singular) = (compile(|a: Tensor| linalg::solve(&a, &a)), Tensor::ones([2, 2], DType::F64).unwrap());
    assert_eq!(solve.call(&[&singular]).unwrap_err(), linalg::solve(&singular, &singular).unwrap_err());
}

#[test]
fn a_function_runs_within_any_limit_that_plain_code_does() {
    for limit in (5..12).map(|halves| (halves << 19) + (100 << 10)) {
        let context = Context::cpu(CpuOptions { threads: 1, memory_limit: Some(limit), ..CpuOptions::default() });
        let [weights, x] = [[640, 640], [64, 640]].map(|shape| matrix(shape).to_context(&context).unwrap());
        let layers = |x: &Tensor| x.matmul(&weights).tanh().matmul(&weights);
        let (function, expected) = (compile(|x: Tensor| layers(&x)), context.download(&layers(&x).unwrap()).unwrap());
        (0..3).for_each(|_| assert_identical(&function.call(&[&x]).unwrap(), &expected, "under a limit"));
    }
}

#[test]
fn arguments_in_different_contexts_keep_them() {
    let (a, b) = (with_threads(1).upload(&Tensor::new([1]).unwrap()).unwrap(), Tensor::new([2]).unwrap());
    let [first, second] = compile(|[a, b]: [Tensor; 2]| Ok([(a + 1)?, (b + 1)?])).call(&[&a, &b]).unwrap();
    assert_eq!([first.context(), second.context()], [a.context(), b.context()]);
}

#[test]
fn compiled_functions_and_kernels_nest() {
    let x = matrix([100, 100]);
    let inner = compile(|x: Tensor| x.exp());
    let kernel = strida::prepare(strida::TensorType::of(&x), |x| x + 1.0).unwrap();
    let outer = compile(|x: Tensor| kernel.run(&[&inner.call(&[&x])?]).sum(0));
    assert_eq!(kernels(&outer, &[&x]), ["exp add sum"]);
    assert_identical(&outer.call(&[&x]).unwrap(), &x.exp().add(1.0).sum(0).unwrap(), "nested calls");
}

#[test]
fn a_panic_in_the_function_leaves_the_thread_as_it_was() {
    let (buffer, x) = (Buffer::new(Tensor::new([1]).unwrap()).unwrap(), Tensor::new([5]).unwrap());
    let function = compile(|x: Tensor| -> Result<Tensor> {
        buffer.write(x)?;
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| function.call(&[&x]))).is_err());
    buffer.update(BinaryOp::Add, 1).unwrap();
    assert_eq!(values(buffer.read()), [2]);
}
