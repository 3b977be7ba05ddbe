//! The caller's threads: many on the same tensors, another pool's, more than there are cores, and those that a fork loses.

use std::cell::Cell;
use std::thread;

use rayon::prelude::*;
use strida::prelude::*;
use strida::{BinaryOp, Buffer, Context, Result};

use crate::catalogue::PLANNED;
use crate::draw::with_threads;
use crate::naive::assert_identical;
use crate::prepared::operands;

/// Enough elements to be deferred, and shared among workers.
const LEN: usize = 1 << 17;

/// The value that every element has, if there is one.
fn only_value(tensor: &Tensor) -> Result<Option<i32>> {
    let (least, most) = (tensor.min(..).item::<i32>()?, tensor.max(..).item::<i32>()?);
    Ok((least == most).then_some(least))
}

/// One of the things that a thread may do to a shared vector, each of which leaves all its elements equal.
fn use_shared(buffer: &Buffer, choice: u8) -> Result<()> {
    match choice % 6 {
        0 => buffer.write(choice),
        1 => buffer.update(BinaryOp::Add, 1),
        2 => buffer.write((buffer.read()? * 3).remainder(1000)),
        3 => buffer.acquire()?.elements::<i32>().map(|values| values.fill(-1)),
        _ => {
            let snapshot = buffer.read()?;
            let (pending, value) = ((&snapshot + 1)?, only_value(&snapshot)?.expect("a write is whole"));
            drop(snapshot);
            assert_eq!(only_value(&pending)?, Some(value + 1));
            Ok(())
        }
    }
}

fn shared_vector() -> Buffer {
    with_threads(3).enter(|| Tensor::zeros([LEN], DType::I32)).and_then(Buffer::new).unwrap()
}

#[test]
fn many_threads_read_write_and_acquire_one_buffer() {
    let buffer = &shared_vector();
    thread::scope(|scope| {
        for mut random in (0..16).map(fastrand::Rng::with_seed) {
            scope.spawn(move || (0..100).for_each(|_| use_shared(buffer, random.u8(..)).unwrap()));
        }
    });
}

#[test]
fn every_operation_has_its_usual_bits_inside_rayon_on_more_threads_than_cores() {
    let expected = with_threads(1).enter(|| operands(1, 140, DType::F32));
    let [a, b, i] = with_threads(32).enter(|| operands(1, 140, DType::F32));
    let (a, b) = ((a * 1).unwrap(), (b * 1).unwrap());
    rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap().install(|| {
        PLANNED.par_iter().for_each(|(name, operation)| {
            let (got, expected) =
                rayon::join(|| operation(&a, &b, &i).unwrap(), || operation(&expected[0], &expected[1], &expected[2]));
            // The bits of a decomposition may depend on the threads.
            if !name.contains("linalg") {
                assert_identical(&got, &expected.unwrap(), name);
            }
        });
    });
}

#[test]
fn a_closure_may_wait_for_another_pool_that_uses_the_same_context() -> Result<()> {
    let x = with_threads(2).enter(|| Tensor::arange(0, LEN, 1, DType::I64))?;
    let pending = (&x + 1)?;
    let y = x.map_elements(move |place: i64| {
        let total = || pending.sum(..).item::<i64>().unwrap();
        if place % 10_000 == 0 { rayon::join(total, total).1 } else { 0 }
    })?;
    assert_eq!(y.sum(..).item::<i64>()?, 14 * (1..=LEN as i64).sum::<i64>());
    Ok(())
}

#[test]
fn a_thread_may_compute_while_it_ends() {
    struct LastWords;
    impl Drop for LastWords {
        fn drop(&mut self) {
            assert_eq!(Context::default().scope(work), Ok(Some(2)));
        }
    }
    fn work() -> Result<Option<i32>> {
        only_value(&Buffer::new((Tensor::ones([LEN], DType::I32)? + 1)?)?.read()?)
    }
    thread_local!(static FIRST: Cell<Option<LastWords>> = const { Cell::new(None) });
    let ending = thread::spawn(|| {
        // What is made first is dropped last.
        FIRST.set(Some(LastWords));
        work()
    });
    assert_eq!(ending.join().unwrap(), Ok(Some(2)));
}

#[cfg(unix)]
mod forks {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;
    use crate::forked::assert_in_forked_child;

    #[test]
    fn a_child_can_use_all_that_other_threads_were_using() {
        let (buffer, is_done) = (shared_vector(), AtomicBool::new(false));
        let compiled = strida::compile(|x: Tensor| (x + 1).sum(..));
        let step = |choice: u8| {
            compiled.call(&[&buffer.read().slice(s![..usize::from(choice)])?])?;
            use_shared(&buffer, [0, 1, 2, 4][usize::from(choice % 4)])?;
            fft::rfft(&buffer.read().slice(s![..=usize::from(choice)]).cast(DType::F32)?, 0).map(drop)
        };
        thread::scope(|scope| {
            for mut random in (0..3).map(fastrand::Rng::with_seed) {
                let (step, is_done) = (&step, &is_done);
                scope.spawn(move || {
                    while !is_done.load(Relaxed) {
                        step(random.u8(..)).unwrap();
                    }
                });
            }
            let forks =
                scope.spawn(|| (0..20).for_each(|_| assert_in_forked_child(|| (0..4).try_for_each(step).is_ok())));
            let outcome = forks.join();
            is_done.store(true, Relaxed);
            outcome.unwrap();
        });
    }

    #[test]
    fn a_child_does_not_wait_for_bytes_that_a_lost_thread_acquired() {
        let (buffer, meeting) = (shared_vector(), Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(|| {
                let _guard = buffer.acquire().unwrap();
                meeting.wait();
                meeting.wait();
            });
            meeting.wait();
            scope.spawn(|| buffer.read().unwrap());
            let forks = scope.spawn(|| {
                let refusal = "read: the buffer was acquired when this process was forked";
                assert_in_forked_child(|| buffer.read().is_err_and(|error| error.to_string() == refusal));
            });
            let outcome = forks.join();
            meeting.wait();
            outcome.unwrap();
        });
    }
}
