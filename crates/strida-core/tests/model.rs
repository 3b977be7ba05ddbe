//! The counts of storage under loom, which reports any two accesses to the bytes that they do not order.
#![cfg(loom)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::cell::UnsafeCell;
use loom::thread;
use strida_core::op::Op;
use strida_core::{Backend, Contents, Context, MemoryUse, Operand, Output, Plan, Result, Spec, Storage};

/// Stands for the bytes, and counts the times that they are freed.
struct Bytes(UnsafeCell<()>, Arc<AtomicUsize>);

// SAFETY: the cell holds nothing.
unsafe impl Sync for Bytes {}

impl Drop for Bytes {
    fn drop(&mut self) {
        self.0.with_mut(drop);
        self.1.fetch_add(1, Relaxed);
    }
}

fn read(storage: &Storage) {
    storage.handle::<Bytes>().unwrap().0.with(drop);
}

fn write(storage: &Storage) {
    storage.handle::<Bytes>().unwrap().0.with_mut(drop);
}

/// A device that is never asked for anything.
struct Idle;

// SAFETY: it makes no storage, and runs nothing.
unsafe impl Backend for Idle {
    fn device(&self) -> &str {
        "idle"
    }
    fn fusion_threshold(&self) -> usize {
        unreachable!()
    }
    unsafe fn allocate(&self, _: &Context, _: usize) -> Result<Storage> {
        unreachable!()
    }
    fn upload(&self, _: &Context, _: Contents<'_>) -> Result<Storage> {
        unreachable!()
    }
    fn download(&self, _: &Storage, _: usize, _: &mut [u8]) -> Result<()> {
        unreachable!()
    }
    fn overrides(&self, _: &Op<'_>, _: &[Spec<'_>]) -> bool {
        unreachable!()
    }
    fn plan(&self, _: &Op<'_>, _: &[Spec<'_>], _: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        unreachable!()
    }
    unsafe fn execute(&self, _: &Context, _: &Op<'_>, _: &[Operand<'_>], _: &[Output<'_>]) -> Result<()> {
        unreachable!()
    }
    fn memory_use(&self) -> MemoryUse {
        unreachable!()
    }
    fn release_memory(&self) {
        unreachable!()
    }
}

/// Checks `scenario` in every schedule, and that its storage is freed once.
fn check(scenario: fn(Storage)) {
    loom::model(move || {
        let frees = Arc::new(AtomicUsize::new(0));
        let bytes = Bytes(UnsafeCell::new(()), Arc::clone(&frees));
        // SAFETY: the backend expects nothing of a handle.
        scenario(unsafe { Storage::from_handle(&Context::permanent(&Idle), 0, bytes) }.unwrap());
        assert_eq!(frees.load(Relaxed), 1);
    });
}

#[test]
fn the_last_handle_writes_and_frees_only_after_the_others_have_read() {
    check(|storage| {
        let work = |storage: Storage| {
            read(&storage.clone());
            if storage.can_mut() {
                write(&storage);
            }
        };
        let others = [storage.clone(), storage.clone()].map(|storage| thread::spawn(move || work(storage)));
        work(storage);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn storage_that_has_stopped_being_volatile_is_not_written_again() {
    check(|storage| {
        // SAFETY: the other holder reads only once it has seen that nothing may write.
        let (export, snapshot) = (unsafe { storage.pin() }, storage.clone());
        let exporter = thread::spawn(move || drop(export));
        let reader = thread::spawn(move || {
            if !snapshot.is_volatile() {
                read(&snapshot);
            }
        });
        if let Some(_pin) = storage.pin_if_shared() {
            write(&storage);
        }
        drop(storage);
        [exporter, reader].into_iter().for_each(|other| other.join().unwrap());
    });
}
