//! Deferral, buffers and the memory pool under shuttle, which may switch threads at every lock and atomic of theirs.
#![cfg(shuttle)]

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};
use strida::prelude::*;
use strida::{BinaryOp, Buffer, Context, CpuOptions, ErrorKind, Result};

/// The elements in a tensor. In this build any number are deferred.
const LEN: usize = 2;
/// The bytes in the smallest block that is pooled.
const BLOCK: usize = 32 << 10;
/// The schedules that each of the two schedulers tries.
const SCHEDULES: usize = 2000;
/// The most switches on which a fault may depend, for the scheduler that favours those with few.
const DEPTH: usize = 4;

type Task = Box<dyn FnOnce() -> Result<()> + Send>;

macro_rules! tasks {
    ($($body:expr),* $(,)?) => { Ok(vec![$(Box::new(move || $body)),*]) };
}

/// Runs the tasks of `scenario` on a thread each, and checks that they leave no memory behind.
fn check(memory_limit: Option<usize>, scenario: fn() -> Result<Vec<Task>>) {
    let run = move || {
        let context = Context::cpu(CpuOptions { threads: 1, memory_limit, ..CpuOptions::default() });
        let threads: Vec<_> = context.enter(scenario).unwrap().into_iter().map(thread::spawn).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap().unwrap());
        let used = context.memory_use();
        assert!(used.live == 0 && used.pooled.max(used.peak) <= memory_limit.unwrap_or(usize::MAX), "{used:?}");
    };
    let mut config = Config::new();
    config.stack_size = 8 << 20;
    Runner::new(RandomScheduler::new_from_seed(0, SCHEDULES), config.clone()).run(run);
    Runner::new(PctScheduler::new_from_seed(0, DEPTH, SCHEDULES), config).run(run);
}

fn filled(value: i16) -> Result<Tensor> {
    Tensor::full([LEN], value, DType::I16)
}

/// Panics unless the last element is one of `allowed`, and the first is the same.
#[track_caller]
fn expect(tensor: Result<Tensor>, allowed: &[i16]) -> Result<()> {
    let tensor = tensor.eval()?;
    let values = tensor.as_slice::<i16>()?;
    let ends = [values[0], values[values.len() - 1]];
    assert!(ends[0] == ends[1] && allowed.contains(&ends[0]), "{ends:?}");
    Ok(())
}

#[test]
fn expressions_that_share_nodes_never_read_an_operand_that_was_donated() {
    check(None, || {
        let shared = (filled(1)? + 1)?;
        let (left, right) = ((&shared * 3)?, (&shared * 5)?);
        let both = (&left + &right)?;
        tasks![expect(left + 1, &[7]), expect(right - shared, &[8]), expect(Ok(both), &[16])]
    });
}

#[test]
fn a_reduction_absorbs_an_expression_that_others_store() {
    check(None, || {
        let first = ((filled(1)? + 1)? * filled(3)?)?;
        let (second, third) = (first.clone(), first.clone());
        tasks![
            expect(first.max(..), &[6]).and_then(|()| expect(first.min(..), &[6])),
            expect(second.flip([0]).add(1), &[7]),
            expect(Ok(third), &[6]),
        ]
    });
}

#[test]
fn a_write_runs_the_readers_that_another_thread_is_running() {
    check(None, || {
        let mut x = filled(1)?;
        let sum = ((&x + filled(2)?)? * 2)?;
        let other = (&x * 7)?;
        tasks![
            x.slice_assign(s![..], 9).and_then(|()| expect(Ok(x), &[9])),
            expect(Ok(sum), &[6]),
            expect(other + 1, &[8]),
        ]
    });
}

#[test]
fn a_snapshot_shows_all_of_a_write_or_none() {
    check(None, || {
        let first = Buffer::new((filled(0)? + 1)?)?;
        let (second, third) = (first.clone(), first.clone());
        tasks![
            first.write(5),
            second.update(BinaryOp::Add, 1),
            third.read().and_then(|snapshot| {
                let (pending, first) = (&snapshot * 10, snapshot.slice(s![0]).item::<i16>()?);
                drop(snapshot);
                assert!([1, 2, 5, 6].contains(&first));
                expect(pending, &[10 * first])
            }),
        ]
    });
}

#[test]
fn every_thread_that_waits_for_lent_bytes_gets_its_turn() {
    /// Raises both elements, one at a time, and then hands the loan to another thread to end.
    fn raise(buffer: Buffer) -> Result<()> {
        let mut guard = buffer.acquire()?;
        guard.elements::<i16>()?[0] += 1;
        assert_eq!(buffer.read().unwrap_err().kind(), ErrorKind::Value);
        let mut lease = guard.detach();
        let other = thread::spawn(move || lease[2] += 1);
        expect(buffer.read(), &[1, 2])?;
        other.join().unwrap();
        Ok(())
    }
    check(None, || {
        let first = Buffer::new(Tensor::zeros([2], DType::I16)?)?;
        let (second, third) = (first.clone(), first.clone());
        tasks![raise(first), raise(second), expect(third.read(), &[0, 1, 2])]
    });
}

#[test]
fn threads_that_compete_for_the_last_block_stay_within_the_limit() {
    fn try_sizes(context: Context) -> Result<()> {
        for len in [BLOCK, 2 * BLOCK, BLOCK] {
            // Shuttle's threads share the real one's scope, so the backend is asked directly.
            let outcome = (*context).upload(&context, strida_core::Contents::Zeros(len));
            assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Memory));
        }
        Ok(())
    }
    check(Some(2 * BLOCK), || {
        let [first, second, third] = [(); 3].map(|()| Context::current());
        tasks![try_sizes(first), try_sizes(second), Ok(third.release_memory())]
    });
}
