//! What deferral promises about memory, old values, long runs and threads.

use strida::prelude::*;
use strida::{Arg, BinaryOp, Context, CpuOptions, ElementOp, ErrorKind, Result, UnaryOp, binary, only_records};

use crate::draw::with_threads;

const MILLION: usize = 1 << 20;

fn ramp(shape: &[usize], dtype: DType, context: &Context) -> Tensor {
    let values = Tensor::arange(0, shape.iter().product::<usize>(), 1, DType::I64).remainder(1009).cast(dtype);
    values.reshape(shape).unwrap().to_context(context).unwrap()
}

/// What `work` returns, and the most bytes that it had in use at once.
fn with_peak<T>(context: &Context, work: impl FnOnce() -> strida::Result<T>) -> (T, usize) {
    context.release_memory();
    let before = context.memory_use().live;
    (work().unwrap(), context.memory_use().peak - before)
}

#[test]
fn a_mean_squared_error_stores_no_intermediate() {
    let context = with_threads(2);
    let a = ramp(&[4 * MILLION], DType::F32, &context);
    let b = (&a + 3).eval().unwrap();
    let (error, peak) = with_peak(&context, || (&a - &b).pow(2).mean(..).item::<f32>());
    assert_eq!(error, 9.0);
    assert!(peak < a.len() * 4 / 50, "{peak} bytes");
}

#[test]
fn a_nearest_centre_search_stores_only_the_distances() {
    let context = with_threads(2);
    let centres = ramp(&[32, 16], DType::F64, &context);
    let wanted = Tensor::arange(0, 20_000, 1, DType::I64).remainder(32).unwrap();
    let points = centres.take(&wanted, 0).add(0.25).eval().unwrap();
    let search =
        || (points.slice(s![.., NewAxis])? - centres.slice(s![NewAxis])).pow(2).sum(-1).argmin(1).to_vec::<i64>();
    let (nearest, peak) = with_peak(&context, search);
    assert_eq!(nearest, wanted.to_vec::<i64>().unwrap());
    assert!(peak < 20_000 * 32 * 16 * 8 / 10, "{peak} bytes");
}

#[test]
fn a_chain_stores_only_its_result() {
    let context = with_threads(2);
    let x = ramp(&[MILLION], DType::F32, &context);
    let (_, peak) = with_peak(&context, || {
        let doubled = (&x * 2)?;
        (&doubled + 1).tanh().multiply(&x).cast(DType::F64).cast(DType::F32).eval()
    });
    assert!(peak < 5 * MILLION, "{peak} bytes");
}

#[test]
fn an_operand_that_nothing_else_holds_takes_the_result() {
    let context = with_threads(2);
    let mut x = ramp(&[MILLION], DType::F32, &context);
    let (_, peak) = with_peak(&context, || {
        x = (&x + 1).sqrt()?;
        x.eval()
    });
    assert!(peak < MILLION, "{peak} bytes");
    assert_eq!(x.slice(s![8]).item::<f32>().unwrap(), 3.0);
}

#[test]
fn an_optimiser_step_updates_its_state_in_one_pass_and_in_place() {
    let context = with_threads(2);
    let [mut weights, gradient, mut momentum] = [(); 3].map(|()| ramp(&[MILLION], DType::F32, &context));
    // The two exchange roles, since either may be the first in memory.
    for expected in [[-5.0, 15.0], [7.5, 7.5]] {
        let ((), peak) = with_peak(&context, || {
            momentum = ((0.5 * &momentum)? + &gradient)?;
            weights = (&weights - &momentum)?;
            weights.eval().map(drop)
        });
        assert!(!momentum.is_pending() && peak < MILLION, "{peak} bytes");
        assert_eq!([&weights, &momentum].map(|x| x.slice(s![10]).item::<f32>().unwrap()), expected);
        std::mem::swap(&mut weights, &mut momentum);
    }
}

#[test]
fn results_that_bypass_the_cache_are_whole() {
    let (len, context) = (5 * MILLION + 37, with_threads(3));
    let x = ramp(&[len], DType::F64, &context);
    let expect = |y: strida::Result<Tensor>, skipped: usize, value: fn(f64) -> f64| {
        let y = y.eval().cast(DType::F64).to_cpu().unwrap();
        assert!((skipped..len).zip(y.as_slice::<f64>().unwrap()).all(|(index, &y)| y == value((index % 1009) as f64)));
    };
    expect((&x * 2).add(1), 0, |x| 2.0 * x + 1.0);
    expect(x.cast(DType::I64).add(3), 0, |x| x + 3.0);
    expect(x.slice(s![3..]).copy(), 3, |x| x);
    let mut shifted = Tensor::zeros([len + 1], DType::F64).unwrap();
    shifted.slice_assign(s![1..], x.floor().sqrt()).unwrap();
    expect(shifted.slice(s![1..]), 0, f64::sqrt);
}

#[test]
fn work_that_is_used_again_is_stored() {
    let x = ramp(&[MILLION], DType::F32, &strida::Context::default());
    let waves = x.sin().unwrap();
    let first = waves.sum(..).item::<f32>().unwrap();
    assert!(waves.is_pending());
    assert_eq!(waves.sum(..).item::<f32>().unwrap(), first);
    assert!(!waves.is_pending());
}

#[test]
fn a_stencil_on_short_rows_writes_nothing_between_them() -> Result<()> {
    for (dtype, width) in [(DType::F32, 7), (DType::F64, 61), (DType::I32, 130), (DType::U8, 400)] {
        let (grid, rows) = (ramp(&[3, 50_000 / width, width], dtype, &with_threads(2)), 50_000 / width);
        let (old, mut new) = (grid.cast(DType::I64).to_vec::<i64>()?, grid.copy()?);
        let [up, left, right] = [s![.., ..-1, 1..-1], s![.., 1.., ..-2], s![.., 1.., 2..]].map(|part| grid.slice(part));
        new.slice_assign(s![.., 1.., 1..-1], up.maximum(left).minimum(right))?;
        let expected = (0..old.len()).map(|at| match (at / width % rows, at % width) {
            (row, column) if row == 0 || column == 0 || column == width - 1 => old[at],
            _ => old[at - width].max(old[at - 1]).min(old[at + 1]),
        });
        assert!(new.cast(DType::I64).to_vec::<i64>()?.into_iter().eq(expected), "{dtype}");
    }
    Ok(())
}

#[test]
fn turns_of_a_loop_that_share_their_state_share_a_pass() -> Result<()> {
    let start = ramp(&[MILLION], DType::F32, &Context::current());
    let turns = |count| (0..count).try_fold((start.clone(), start.clone()), |(x, y), _| Ok(((&x + &y)?, (&x - &y)?)));
    let profile = strida::profile(|| turns(20).and_then(|(x, y)| x.eval().and(strida::eval(&[y])))).1;
    assert!(profile.entries().iter().map(|entry| entry.calls).sum::<usize>() <= 2, "{profile}");
    // Two turns double the state, so a hundred are exact, and take several passes.
    assert_eq!(turns(100)?.0.slice(s![3]).item::<f32>()?, 3.0 * 2f32.powi(50));
    Ok(())
}

#[test]
fn neither_other_threads_nor_forecasts_shorten_a_pass() -> Result<()> {
    let start = ramp(&[MILLION], DType::F32, &Context::current());
    let (mut x, mut y) = (start.clone(), start.clone());
    for _ in 0..20 {
        (x, y) = ((&x + &y)?, (&x - &y)?);
        std::thread::scope(|scope| _ = scope.spawn(|| (0..200).for_each(|_| drop(start.exp()))));
        assert!((0..200).all(|_| only_records(ElementOp::Unary(UnaryOp::Exp), &[Arg::Tensor(&x)])));
    }
    assert!(x.pending_work() >= 39 * MILLION);
    Ok(())
}

#[test]
fn a_result_never_sees_a_later_write() {
    let mut x = Tensor::zeros([MILLION], DType::F32).unwrap();
    let (y, address) = ((&x + 1).unwrap(), x.as_bytes().ok().map(<[u8]>::as_ptr));
    x.slice_assign(s![..], 5).unwrap();
    assert_eq!([y.max(..), x.min(..)].map(|value| value.item::<f32>().unwrap()), [1.0, 5.0]);
    assert_eq!(x.as_bytes().ok().map(<[u8]>::as_ptr), address, "the reader ran, so the write needed no copy");
}

#[test]
fn a_long_run_stays_flat_in_memory_and_stack() {
    let context = with_threads(1);
    let len = context.fusion_threshold().max(10_000);
    let start = Tensor::zeros([len], DType::F32).unwrap().to_context(&context).unwrap();
    let run = || (0..200_000).try_fold(start.clone(), |x, _| x + 1);
    let (end, peak) = with_peak(&context, || run().min(..).item::<f32>());
    assert!(end == 200_000.0 && peak < 20 * len, "{peak} bytes");
    drop(run());
}

#[test]
fn an_expression_lets_go_of_operands_that_were_dropped() {
    let context = with_threads(2);
    let x = ramp(&[4 * MILLION], DType::F32, &context);
    let (_, peak) = with_peak(&context, || (0..30).try_fold(x.clone(), |total, _| total + x.copy()).eval());
    assert!(peak <= if crate::draw::on_gpu() { 14 } else { 10 } * 16 * MILLION, "{peak} bytes");
}

#[test]
fn a_small_result_does_not_keep_a_large_operand_alive() {
    let context = with_threads(1);
    let frame = ramp(&[50, 20_000], DType::F32, &context);
    let rows: Vec<_> = (0..20).map(|_| frame.copy().slice(s![0]).multiply(2).unwrap()).collect();
    assert!(context.memory_use().live < 2 * frame.len() * 4, "{:?}", context.memory_use());
    assert_eq!(rows[19].slice(s![3]).item::<f32>().unwrap(), 6.0);
}

#[test]
fn different_views_of_a_node_do_not_multiply_the_work() {
    let first = Tensor::ones([2; 18], DType::F32).unwrap();
    let total = (0..18).try_fold(first, |x, axis| &x + x.flip([axis])).min(..);
    assert_eq!(total.item::<f32>().unwrap(), (1 << 18) as f32);
}

#[test]
fn changing_shapes_leave_a_bounded_pool() {
    let context =
        strida::Context::cpu(strida::CpuOptions { threads: 1, pool_limit: 2 * MILLION, ..Default::default() });
    let x = ramp(&[200_000], DType::F32, &context);
    for len in (10_000..200_000).step_by(997) {
        x.slice(s![..len]).add(1).eval().unwrap();
    }
    drop(x);
    let used = context.memory_use();
    assert!(used.live == 0 && (1..=2 * MILLION).contains(&used.pooled), "{used:?}");
    context.release_memory();
    assert_eq!(context.memory_use(), strida::MemoryUse::default());
}

#[test]
fn refused_memory_leaves_a_tensor_pending() {
    let column = Tensor::ones([1], DType::F32).broadcast_to([1 << 24, 1 << 24]).unwrap();
    let huge = (&column + 1).unwrap();
    for _ in 0..2 {
        assert_eq!(huge.eval().unwrap_err().kind(), ErrorKind::Memory);
        assert!(huge.is_pending());
    }
}

#[test]
fn threads_can_share_pending_tensors() {
    for _ in 0..100 {
        let shared = (Tensor::ones([20_000], DType::F64).unwrap() + 1).unwrap();
        let left = (&shared * 3).unwrap();
        let sums = std::thread::scope(|scope| {
            let (own, other) = (shared.clone(), left.clone());
            let threads = [
                scope.spawn(move || (own + 1).eval().sum(..)),
                scope.spawn(move || (other + 1).sum(..)),
                scope.spawn(move || (shared + left).eval().sum(..)),
            ];
            threads.map(|thread| thread.join().unwrap().item::<f64>().unwrap())
        });
        assert_eq!(sums, [60_000.0, 140_000.0, 160_000.0]);
    }
}

#[cfg(unix)]
#[test]
fn threaded_work_finishes_in_a_forked_child() {
    let x = ramp(&[MILLION], DType::F64, &with_threads(2));
    let work = || x.sin().sum(..).item::<f64>().unwrap();
    let expected = work();
    crate::forked::assert_in_forked_child(|| work() == expected);
}

/// Whatever runs takes memory for its result, since the test keeps every operand.
#[test]
fn what_only_records_takes_no_memory() -> Result<()> {
    let (context, mut random) = (Context::cpu(CpuOptions::default()), fastrand::Rng::with_seed(1));
    let ones = |shape: &[usize], dtype| context.scope(|| Tensor::ones(shape, dtype));
    let mut starts = vec![ones(&[2, 1], DType::F32)?, ones(&[16, 1 << 14], DType::F32)?.slice(s![0])?];
    for dtype in [DType::F32, DType::F32, DType::F32, DType::I32, DType::Bool] {
        starts.extend([ones(&[1 << 14], dtype)?, ones(&[2, 1 << 14], dtype)?]);
    }
    let mut recorded = 0;
    for _ in 0..20 {
        let mut tensors = starts.clone();
        for _ in 0..100 {
            let x = &tensors[if random.u8(..10) > 0 { tensors.len() - 1 } else { random.usize(..tensors.len()) }];
            let operands = [Arg::Tensor(x), Arg::Tensor(&tensors[random.usize(..tensors.len())])];
            let (unary, op) = (*random.choice(UnaryOp::ALL).unwrap(), *random.choice(BinaryOp::ALL).unwrap());
            let before = context.memory_use().live;
            let (is_promised, result) = match random.bool() {
                true => (only_records(ElementOp::Unary(unary), &operands[..1]), x.unary(unary)),
                false => (only_records(ElementOp::Binary(op), &operands), binary(op, operands[0], operands[1])),
            };
            if is_promised {
                assert!(result.as_ref().is_ok_and(|result| result.pending_work() >= result.len()));
                assert_eq!(context.memory_use().live, before);
                recorded += 1;
            }
            tensors.extend(result);
        }
    }
    assert!(recorded > 200, "only {recorded} operations were promised");
    Ok(())
}
