//! Memory that runs out at each allocation of each operation in turn.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use strida::prelude::*;
use strida::{BinaryOp, Buffer, Context, CpuOptions, ErrorKind, Result};

use crate::allocations;
use crate::catalogue::{self, Operation, SHAPED_BY_VALUES};
use crate::naive::assert_identical;
use crate::prepared::operands;

/// The side of the large operands. They are deferred, and as `f32` they take twice `BOOKKEEPING`.
const LARGE: usize = 182;
/// The heap may refuse any request from this size on, and the process must live.
const BOOKKEEPING: usize = 64 << 10;

/// Grants so many more requests, and refuses the rest.
struct Rationed(AtomicUsize);

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            // SAFETY: the caller's conditions are passed on.
            Ok(_) => unsafe { System.alloc(layout) },
            Err(_) => std::ptr::null_mut(),
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A context with no pool, so that its allocator sees every request.
fn rationed() -> (Context, Arc<Rationed>) {
    let ration = Arc::new(Rationed(usize::MAX.into()));
    let options = CpuOptions { threads: 2, pool_limit: 0, memory_limit: None, allocator: Some(ration.clone()) };
    (Context::cpu(options), ration)
}

/// Gives `attempt` one more allocation each time, until it no longer runs out. `after_refusal` has no limit.
fn until_granted<T>(ration: &Rationed, what: &str, attempt: impl Fn() -> Result<T>, after_refusal: impl Fn()) -> T {
    let with = |granted| {
        ration.0.store(granted, Relaxed);
        let outcome = attempt();
        ration.0.store(usize::MAX, Relaxed);
        let refused = |error: strida::Error| {
            assert_eq!(error.kind(), ErrorKind::Memory, "{what}, with {granted} allocations: {error}");
            after_refusal();
        };
        outcome.map_err(refused).ok()
    };
    (0..).find_map(with).expect("the range has no end")
}

/// Those that work on all the elements as one vector, so that what is kept for each index is large too.
const ON_VECTORS: &[(&str, Operation)] = &[
    ("argsort", |a, _, _| a.reshape([-1]).argsort(0)),
    ("top_k", |a, _, _| a.reshape([-1])?.top_k(a.len() / 2, 0, Default::default()).map(|(_, places)| places)),
    ("quantile", |a, b, _| a.quantile(b.reshape([-1]).sigmoid(), .., strida::Interpolation::Linear)),
    ("take", |a, b, _| a.reshape([-1])?.take(&b.reshape([-1]).argsort(0)?, 0)),
    ("shuffle", |a, _, _| strida::random::shuffle(&strida::random::Key::new(0)?, &a.reshape([-1])?, 0)),
    ("fft", |a, _, _| fft::fft(&a.reshape([-1]).slice(s![1..])?, 0)),
    ("qr", |a, _, _| linalg::qr(&a.reshape([-1, 2])?, linalg::Extent::Thin).map(|qr| qr.q)),
    ("inv", |a, _, _| linalg::inv(&a.reshape([-1, 2, 2])?)),
    ("avg_pool", |a, _, _| {
        let options = nn::Pool { stride: &[1], padding: nn::Pad::Same, count_include_pad: false, ..Default::default() };
        nn::avg_pool(&a.reshape([1, 1, -1])?, &[3], options)
    }),
    ("unstack", |a, _, _| a.reshape([-1])?.slice(s![..1000])?.unstack(0).map(|views| views[7].clone())),
    ("array_split", |a, _, _| a.array_split(1000, 0).map(|views| views[3].clone())),
    ("to_vec", |a, _, _| Tensor::from_vec(a.transpose().to_vec::<f32>()?, a.shape())),
];

fn all_operations() -> impl Iterator<Item = &'static (&'static str, Operation)> {
    catalogue::for_device(false).chain(SHAPED_BY_VALUES).chain(ON_VECTORS)
}

#[test]
fn a_refusal_anywhere_is_an_error_that_leaks_nothing_and_changes_no_operand() {
    let (context, ration) = rationed();
    let check = |name: &str, side, operation: Operation| {
        let [a, b, i] = operands(1, side, DType::F32);
        let (expected, live) = (operation(&a, &b, &i).eval().unwrap(), context.memory_use().live);
        let leaks_nothing = || assert_eq!(context.memory_use().live, live, "{name}");
        assert_identical(
            &until_granted(&ration, name, || operation(&a, &b, &i).eval(), leaks_nothing),
            &expected,
            name,
        );

        let compiled = || strida::compile(|[a, b, i]: [Tensor; 3]| operation(&a, &b, &i)).call(&[&a, &b, &i]).eval();
        if side < LARGE && catalogue::for_device(false).any(|&(traceable, _)| traceable == name) {
            assert_identical(&until_granted(&ration, name, compiled, leaks_nothing), &expected, name);
        }
    };
    for &(name, operation) in all_operations() {
        // A decomposition allocates in the same places at any size, and each attempt would repeat it.
        let sides = if name.contains("linalg") { [6, 40] } else { [6, LARGE] };
        context.enter(|| sides.into_iter().for_each(|side| check(name, side, operation)));
    }
}

#[test]
fn a_refused_write_leaves_its_target_and_its_readers_as_they_were() -> Result<()> {
    let writes: [fn(&Buffer) -> Result<()>; 5] = [
        |x| x.slice(s![1..])?.write(x.read().slice(s![..-1])),
        |x| x.slice(s![..;2])?.update(BinaryOp::Multiply, x.read().slice(s![1..;2])),
        |x| x.write_at(at![x.read().greater(0)?], 7),
        |x| x.write_at(at![x.read().argmax(0)?], x.read()?.transpose()),
        |x| x.acquire().map(|mut bytes| bytes.fill(0)),
    ];
    let (context, ration) = rationed();
    for (write, side) in writes.into_iter().flat_map(|write| [(write, 6), (write, LARGE)]) {
        let [start, ..] = context.enter(|| operands(1, side, DType::F32));
        let (expected, buffer) = (Buffer::new(start.copy()?)?, Buffer::new(start.copy()?)?);
        write(&expected)?;
        let reader = (buffer.read()? * 1)?;
        let is_unchanged = || assert_identical(&buffer.read().unwrap(), &start, "the target");
        until_granted(&ration, "a write", || write(&buffer), is_unchanged);
        assert_identical(&buffer.read()?, &expected.read()?, "the target");
        assert_identical(&reader, &start, "the reader");
    }
    Ok(())
}

#[test]
fn nothing_as_large_as_an_operand_comes_from_the_heap_without_a_check() {
    let (context, _) = rationed();
    let [a, b, i] = context.enter(|| operands(1, LARGE, DType::F32));
    for &(name, operation) in all_operations() {
        for spared in 0.. {
            let attempt = || context.enter(|| operation(&a, &b, &i).eval());
            let Err(error) = allocations::refusing_from(BOOKKEEPING, spared, attempt) else { break };
            assert_eq!(error.kind(), ErrorKind::Memory, "{name}");
        }
    }
}
