//! Contexts: scopes, counters, limits and allocators; and profiles.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use strida::prelude::*;
use strida::{Context, CpuOptions, ErrorKind, MemoryUse, TensorType};

use crate::draw::with_threads;

fn limited(bytes: usize) -> Context {
    Context::cpu(CpuOptions { memory_limit: Some(bytes), ..CpuOptions::default() })
}

fn bytes(context: &Context, len: usize) -> strida::Result<Tensor> {
    context.scope(|| Tensor::ones([len], DType::U8))
}

#[test]
fn scopes_nest_and_belong_to_their_thread() {
    let (outer, inner) = (with_threads(2), with_threads(1));
    let made_in = || Tensor::new([1]).unwrap().context().clone();
    outer.scope(|| {
        assert_eq!(inner.scope(made_in), inner);
        assert!(
            std::panic::catch_unwind(|| with_threads(1).scope(|| std::panic::resume_unwind(Box::new(())))).is_err()
        );
        assert_eq!((made_in(), Context::current().threads()), (outer.clone(), 2));
        assert_eq!(std::thread::spawn(made_in).join().unwrap(), Context::default());
    });
    assert_eq!(made_in(), Context::default());
}

#[test]
fn counters_follow_every_tensor_and_reclaimed_memory_is_reused() {
    let context = with_threads(1);
    let (small, large) = (bytes(&context, 100).unwrap(), bytes(&context, 1 << 20).unwrap());
    let (address, both) = (large.as_bytes().unwrap().as_ptr(), (1 << 20) + 100);
    assert_eq!(context.memory_use(), MemoryUse { live: both, pooled: 0, peak: both });
    assert!(!context.reclaim(large.clone()) && !context.reclaim(Tensor::new(1).unwrap()));
    assert!(context.reclaim(large) && context.reclaim(small));
    assert_eq!(context.memory_use(), MemoryUse { live: 0, pooled: 1 << 20, peak: both });
    assert_eq!(bytes(&context, 1 << 20).unwrap().as_bytes().unwrap().as_ptr(), address);
    context.release_memory();
    assert_eq!(context.memory_use(), MemoryUse::default());
}

#[test]
fn uploads_and_downloads_keep_the_values_of_any_view() {
    let (context, x) = (with_threads(1), Tensor::arange(0, 6, 1, DType::I16).slice(s![..;-2]).unwrap());
    let there = context.upload(&x).unwrap();
    let back = context.download(&(&there + 1).unwrap()).unwrap();
    assert_eq!((there.context(), back.context()), (&context, &Context::default()));
    assert_eq!(back.to_vec::<i16>().unwrap(), [6, 4, 2]);
}

#[test]
fn the_limit_holds_for_large_small_pooled_and_deferred_memory() {
    let context = limited(1_000_000);
    let error = bytes(&context, 1_000_001).unwrap_err();
    let expected = "ones: 1000001 more bytes would exceed the context's limit of 1000000, with 0 in use: u8[1000001]";
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Memory, expected));
    drop(bytes(&context, 1_000_000).unwrap());

    let small: Vec<_> = std::iter::from_fn(|| bytes(&context, 1000).ok()).collect();
    assert_eq!((small.len(), context.memory_use()), (1000, MemoryUse { live: 1_000_000, pooled: 0, peak: 1_000_000 }));
    drop(small);

    let (x, ballast) = (bytes(&context, 400_000).unwrap(), bytes(&context, 400_000).unwrap());
    let pending = (&x + 1).unwrap();
    assert_eq!(pending.eval().unwrap_err().kind(), ErrorKind::Memory);
    drop(ballast);
    assert_eq!(pending.eval().max(..).item::<u8>().unwrap(), 2);
}

#[test]
fn a_kernel_that_exceeds_the_limit_runs_once_there_is_room() {
    let context = limited(1 << 20);
    let (x, ballast) = (bytes(&context, 1 << 18).unwrap(), bytes(&context, 5 << 17).unwrap());
    let kernel = context.scope(|| strida::prepare(TensorType::of(&x), |x| x.tile([2]).max(..))).unwrap();
    assert_eq!(kernel.run(&[&x]).unwrap_err().kind(), ErrorKind::Memory);
    drop(ballast);
    assert_eq!(kernel.run(&[&x]).item::<u8>().unwrap(), 1);
    drop((kernel, x));
    assert_eq!(context.memory_use().live, 0);
}

/// Hands out dirty memory, up to a megabyte at a time.
#[derive(Default)]
struct Arena(AtomicUsize);

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > 1 << 20 {
            return std::ptr::null_mut();
        }
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's conditions are passed on, and the bytes are ours to spoil.
        unsafe {
            let memory = System.alloc(layout);
            memory.write_bytes(0xa5, layout.size());
            memory
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's conditions are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_users_allocator_gives_all_the_memory_and_gets_it_all_back() {
    let arena = Arc::new(Arena::default());
    let context = Context::cpu(CpuOptions { allocator: Some(arena.clone()), ..CpuOptions::default() });
    let zeros = [3, 1 << 20].map(|len| context.scope(|| Tensor::zeros([len], DType::U8)).unwrap());
    assert_eq!(arena.0.load(Relaxed), (1 << 20) + 3);
    assert!(zeros.iter().all(|x| x.max(..).item::<u8>().unwrap() == 0));
    assert_eq!(bytes(&context, 2 << 20).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(context.memory_use().live, (1 << 20) + 3);
    drop((context, zeros));
    assert_eq!((arena.0.load(Relaxed), Arc::strong_count(&arena)), (0, 1));
}

#[test]
fn a_users_refusal_empties_its_own_pool_and_a_hopeless_request_none() {
    let users = || Context::cpu(CpuOptions { allocator: Some(Arc::new(Arena::default())), ..CpuOptions::default() });
    let (first, second, systems) = (users(), users(), Context::cpu(CpuOptions::default()));
    assert!([&first, &second, &systems].iter().all(|context| bytes(context, 1 << 20).is_ok()));
    assert!(bytes(&first, 2 << 20).is_err());
    assert_eq!([&first, &second].map(|context| context.memory_use().pooled), [0, 1 << 20]);
    assert!(bytes(&Context::default(), 1 << 55).is_err());
    assert_eq!([&second, &systems].map(|context| context.memory_use().pooled), [1 << 20; 2]);
}

#[test]
fn a_profile_counts_its_own_threads_kernels() {
    let (x, y) = (Tensor::ones([8, 4], DType::F64).unwrap(), Tensor::ones([4], DType::F64).unwrap());
    let (inner, outer) = strida::profile(|| {
        std::thread::scope(|scope| scope.spawn(|| x.exp().unwrap()).join().unwrap());
        x.transpose().contiguous().unwrap();
        strida::profile(|| (0..3).for_each(|_| drop(x.matmul(&y)))).1
    });
    let [product] = inner.entries() else { panic!("{inner}") };
    assert_eq!((&*product.signature, product.calls, product.bytes), ("f64[8, 4], f64[4] -> f64[8]", 3, 3 * 44 * 8));
    assert_eq!((outer.calls(), &outer.entries()[0].operations[..]), (4, &["copy"][..]));
    assert!(outer.to_string().ends_with("matmul: f64[8, 4], f64[4] -> f64[8]"), "{outer}");
}
