//! What the whole process holds after long use, and how it fares when the system limits its memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use strida::prelude::*;
use strida::{Buffer, Context, CpuOptions, ErrorKind, Result, einsum};

use crate::{all_operations, operands};

const MIB: usize = 1 << 20;

/// The bytes that are in use on the heap.
struct Heap(AtomicUsize);

#[global_allocator]
static HEAP: Heap = Heap(AtomicUsize::new(0));

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's conditions are passed on.
        let memory = unsafe { System.alloc(layout) };
        self.0.fetch_add(if memory.is_null() { 0 } else { layout.size() }, Relaxed);
        memory
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A number from the system's account of this process. Sizes are in KiB.
fn status(field: &str) -> usize {
    let text = std::fs::read_to_string("/proc/self/status").unwrap();
    text.split(field).nth(1).and_then(|rest| rest.split_whitespace().nth(1)?.parse().ok()).unwrap()
}

#[test]
fn a_million_operations_on_changing_shapes_stay_in_flat_memory() -> Result<()> {
    const STEPS: usize = 100_000;
    let context = Context::cpu(CpuOptions { threads: 2, pool_limit: 8 * MIB, ..CpuOptions::default() });
    let source = Buffer::new(context.enter(|| Tensor::ones([300, 300], DType::F32))?)?;
    let mut random = fastrand::Rng::with_seed(0);
    // Ten operations.
    let mut step = || {
        let x = source.read().slice(s![..random.usize(1..300), ..random.usize(1..300)])?;
        let (row, pending) = (x.slice(s![0])?, (&x * 2).add(1)?);
        source.slice(s![0, ..row.len()])?.write(pending.mean(0).minimum(1))?;
        fft::rfft(&row.sort(0)?, 0).and(einsum("ij,j", &[&x, &row])).and(x.tanh().sum(0)).and(nn::softmax(&row, 0))
    };
    let mut after = |steps| -> Result<_> {
        (0..steps).try_for_each(|_| step().map(drop))?;
        context.release_memory();
        Ok([HEAP.0.load(Relaxed), status("VmRSS") << 10])
    };
    let (early, late) = (after(STEPS / 10)?, after(STEPS)?);
    println!("heap and resident bytes: {early:?}, then {late:?}");
    assert!(late[0] < early[0] + 2 * MIB && late[1] < early[1] + 8 * MIB, "{early:?}, then {late:?}");
    Ok(())
}

#[test]
fn the_plans_of_long_filters_are_not_kept() -> Result<()> {
    let signal = Tensor::ones([1, 2, 100_000], DType::F32)?;
    let held_after = |cuts: std::ops::Range<usize>| -> Result<_> {
        for cut in cuts {
            nn::conv(&signal, &signal.slice(s![.., .., cut..])?, Default::default())?;
        }
        signal.context().release_memory();
        Ok(HEAP.0.load(Relaxed))
    };
    let (first, later) = (held_after(20..21)?, held_after(21..40)?);
    assert!(later < first + MIB, "{first}, then {later}");
    Ok(())
}

#[test]
fn a_dropped_context_leaves_no_thread_and_no_memory() {
    let one_life = || {
        let context = Context::cpu(CpuOptions { threads: 8, ..CpuOptions::default() });
        let [a, b, i] = context.scope(|| operands(130)).unwrap();
        all_operations().for_each(|(_, operation)| drop(context.scope(|| operation(&a, &b, &i)).unwrap()));
        // Its last tensor, which is pending and over a mapping, is what ends it.
        context.enter(|| Tensor::ones([4 * MIB], DType::F32)).exp().unwrap()
    };
    let held = |lives| {
        // A thread keeps plans until it ends.
        std::thread::spawn(move || (0..lives).for_each(|_| drop(one_life()))).join().unwrap();
        // The system lists a thread for a moment after it has been joined.
        std::thread::sleep(std::time::Duration::from_millis(200));
        [status("Threads"), HEAP.0.load(Relaxed), status("VmRSS") << 10]
    };
    let (threads, first, later) = (status("Threads"), held(2), held(20));
    println!("threads, heap and resident bytes: {first:?}, then {later:?}");
    assert!(
        later[0] <= threads && later[1] < first[1] + 1024 && later[2] < first[2] + 16 * MIB,
        "{first:?}, {later:?}"
    );
}

#[test]
fn a_limit_on_the_address_space_gives_errors_and_the_process_lives() -> Result<()> {
    let limit = |bytes| {
        // SAFETY: the call only reads the limit.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: bytes, rlim_max: !0 }) }, 0);
    };
    let (mut refused, mut granted) = (0, 0);
    for (name, operation) in all_operations() {
        // From no room at all, past what the workers' stacks take, to enough.
        for room in std::iter::successors(Some(0), |room| Some(room + room / 2 + 300_000)) {
            let context = Context::cpu(CpuOptions { threads: 4, ..CpuOptions::default() });
            let [a, b, i] = operands(520)?.map(|operand| context.upload(&operand).unwrap());
            limit(((status("VmSize") << 10) + room) as u64);
            let outcome = context.enter(|| operation(&a, &b, &i).eval());
            limit(libc::RLIM_INFINITY);
            let Err(error) = outcome else { break };
            assert_eq!(error.kind(), ErrorKind::Memory, "{name}: {error}");
            refused += 1;
        }
        granted += 1;
    }
    println!("{refused} refusals in {granted} operations");
    assert!(refused > granted);
    Ok(())
}
