//! Writes: to a tensor, through a buffer's aliases, and to memory that is borrowed or handed out.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

use strida::prelude::*;
use strida::{Access, BinaryOp, Buffer, ErrorKind, Result};

fn buffer<N: strida::Nested>(values: N) -> Buffer {
    Buffer::new(Tensor::new(values).unwrap()).unwrap()
}

fn listed(buffer: &Buffer) -> Vec<i32> {
    buffer.read().unwrap().to_vec().unwrap()
}

fn address(tensor: &Tensor) -> *const u8 {
    tensor.as_bytes().unwrap().as_ptr()
}

#[test]
fn a_cache_with_one_owner_is_written_in_place() {
    let mut cache = Tensor::zeros([4, 300, 64], DType::F32).unwrap();
    let start = address(&cache);
    for place in 0..300 {
        cache.slice_assign(s![.., place], Tensor::full([4, 64], place, DType::F32)).unwrap();
        assert_eq!(cache.slice(s![.., ..=place]).multiply(2).max(..).item::<f32>().unwrap(), 2.0 * place as f32);
        assert!(cache.can_mut() && address(&cache) == start);
    }
    cache.slice_assign(s![0], cache.slice(s![1, ..;-1])).unwrap();
    assert_eq!((cache.slice(s![0, 0, 0]).item::<f32>().unwrap(), address(&cache)), (299.0, start));
}

#[test]
fn a_shared_or_broadcast_tensor_is_copied_on_its_first_write() {
    let original = Tensor::new([1, 2]).unwrap();
    for (mut x, expected) in
        [(original.unsqueeze(0), vec![9, 2]), (original.copy().broadcast_to([2, 2]), vec![9, 2, 1, 2])]
            .map(|(x, y)| (x.unwrap(), y))
    {
        assert!(!x.can_mut());
        x.slice_assign(s![0, 0], 9).unwrap();
        assert_eq!((x.to_vec::<i32>().unwrap(), x.can_mut()), (expected, true));
    }
    assert_eq!(original.to_vec::<i32>().unwrap(), [1, 2]);
}

#[test]
fn static_bytes_are_borrowed_until_written() {
    static VALUES: [u16; 3] = [1, 2, 3];
    let bytes: &[u8] = bytemuck::cast_slice(&VALUES);
    let mut x = Tensor::from_owner(bytes, DType::U16, [3]).unwrap();
    assert!(x.is_borrowed() && !x.can_mut() && address(&x) == bytes.as_ptr());
    x.slice_assign(s![0], 7).unwrap();
    assert_eq!((x.is_borrowed(), x.to_vec::<u16>().unwrap(), VALUES), (false, vec![7, 2, 3], [1, 2, 3]));
    assert!(!Tensor::from_owner(&bytes[1..5], DType::U16, [2]).unwrap().is_borrowed());
}

#[test]
fn overlapping_operands_are_read_first() {
    let a = buffer([[1, 2], [3, 4]]);
    a.write(a.read().unwrap() + a.read().unwrap().transpose()).unwrap();
    assert_eq!(listed(&a), [2, 5, 5, 8]);

    for len in [3, 100_000] {
        let x = Buffer::new(Tensor::arange(1, len + 1, 1, DType::I32).unwrap()).unwrap();
        let (head, tail) = (x.slice(s![..-1]).unwrap(), x.slice(s![1..]).unwrap());
        tail.write(head.read().unwrap()).unwrap();
        assert_eq!(listed(&x), [1].into_iter().chain(1..len).collect::<Vec<_>>());
        tail.write(head.read().unwrap() * 0).unwrap();
        assert_eq!(x.read().unwrap().sum(..).item::<i64>().unwrap(), 1);
    }
}

#[test]
fn updates_of_any_part_read_their_operand_first_and_stay_in_place() {
    for len in [6, 60_000] {
        let counting = Tensor::arange(0, 3 * len, 1, DType::I32).reshape([3, len]).unwrap();
        let parts = [
            (s![1, ..], s![0, ..]),
            (s![1, 1..], s![1, ..-1]),
            (s![.., 1], s![.., 2]),
            (s![.., ..], s![1, ..]),
            (s![2, ..;-2], s![2, 0]),
        ];
        for ((target, source), op) in
            parts.into_iter().flat_map(|part| [BinaryOp::Subtract, BinaryOp::Maximum].map(|op| (part, op)))
        {
            let (x, mut expected) = (Buffer::new(counting.copy().unwrap()).unwrap(), counting.clone());
            expected.slice_assign(target, strida::binary(op, counting.slice(target), counting.slice(source))).unwrap();
            let start = address(&x.read().unwrap());
            x.slice(target).unwrap().update(op, x.slice(source).unwrap().read().unwrap()).unwrap();
            assert_eq!(listed(&x), expected.to_vec::<i32>().unwrap(), "{op:?} {target:?}");
            assert!(target == s![.., ..] || address(&x.read().unwrap()) == start);
        }
    }
}

#[test]
fn an_update_may_narrow_but_keeps_kind_and_shape() {
    let x = buffer([1, 2]);
    x.update(BinaryOp::Add, Tensor::new([1i64 << 32, 1])).unwrap();
    assert_eq!(
        x.update(BinaryOp::Divide, 2).unwrap_err().to_string(),
        "divide: the result cannot be written in place: f64[2] into i32[2]"
    );
    assert_eq!(x.update(BinaryOp::Add, Tensor::new([[1], [2]])).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(x.update(BinaryOp::Add, 1i64 << 40).unwrap_err().kind(), ErrorKind::Overflow);
    assert_eq!(listed(&x), [1, 3]);
}

#[test]
fn a_write_copies_a_borrowed_value() {
    let x = buffer([0u8, 0]);
    x.write(Tensor::from_owner([1, 2], DType::U8, [2])).unwrap();
    assert_eq!((x.read().unwrap().is_borrowed(), x.read().unwrap().to_vec::<u8>().unwrap()), (false, vec![1, 2]));
}

#[test]
fn writes_survive_exports_that_come_and_go() {
    let x = buffer([0; 4]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..50_000 {
                // SAFETY: neither the pointer nor the snapshot is used.
                let (export, snapshot) = (unsafe { x.export() }, x.read().unwrap());
                drop((export, snapshot));
            }
        });
        (0..50_000).for_each(|_| x.slice(s![1]).unwrap().update(BinaryOp::Add, 1).unwrap());
    });
    assert_eq!(listed(&x), [0, 50_000, 0, 0]);
}

#[test]
fn views_write_through_and_snapshots_do_not_change() {
    let x = Buffer::new(Tensor::zeros([1000, 1000], DType::I32).unwrap()).unwrap();
    let corner = x.view(|layout| layout.transpose().slice(&s![-1, ..2])).unwrap();
    let (snapshot, pending, version) = (x.read().unwrap(), (x.read().unwrap() + 1).unwrap(), x.version());
    corner.write(Tensor::new([5, 6])).unwrap();
    x.write(x.read().unwrap() * 2).unwrap();
    assert_eq!((listed(&corner), x.version() - version), (vec![10, 12], 2));
    assert_eq!([snapshot, pending].map(|x| x.max(..).item::<i32>().unwrap()), [0, 1]);
}

#[test]
fn a_view_that_repeats_elements_is_not_written() {
    let x = buffer([1, 2]);
    assert_eq!(x.view(|layout| layout.broadcast_to(&[2, 2])).unwrap().write(0).unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(x.view(|_| strida::Layout::contiguous("test", &[3])).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(listed(&x), [1, 2]);
}

#[test]
fn exported_memory_stays_put_and_is_read_at_the_call() {
    let x = Buffer::new(Tensor::zeros([100_000], DType::I32).unwrap()).unwrap();
    let before = x.read().unwrap();
    // SAFETY: the pointer is used only between operations.
    let export = unsafe { x.export() }.unwrap();
    let (during, copy) = ((x.read().unwrap() + 1).unwrap(), Buffer::new(x.read().unwrap()).unwrap());
    let outer = (x.read().unwrap().slice(s![..200, NewAxis]).unwrap() + x.read().unwrap().slice(s![..200])).unwrap();
    // SAFETY: as above.
    unsafe { export.as_ptr().cast::<i32>().write(7) };
    x.write(x.read().unwrap() + 1).unwrap();

    // SAFETY: as above.
    assert_eq!(unsafe { export.as_ptr().cast::<[i32; 2]>().read() }, [8, 1]);
    assert_eq!([before, during, copy.read().unwrap(), outer].map(|x| x.max(..).item::<i32>().unwrap()), [0, 1, 0, 0]);
}

#[test]
fn foreign_memory_is_written_through_a_buffer_and_released_once() {
    let (mut values, release) = (vec![1, 2, 3, 4], Arc::new(()));
    let first = values.as_mut_ptr().cast::<u8>();
    let import = || {
        // SAFETY: the vector outlives the tensors, and is not used while they live.
        unsafe { Tensor::from_foreign(first, DType::I32, &[4], &[1], Access::Shared, Arc::clone(&release)) }.unwrap()
    };
    let tail = Buffer::adopt(import()).slice(s![1..]).unwrap();
    tail.write(import().slice(s![..3])).unwrap();
    import().slice_assign(s![0], 9).unwrap();
    assert_eq!(Arc::strong_count(&release), 2);
    drop(tail);
    assert_eq!((Arc::strong_count(&release), values), (1, vec![1, 1, 2, 3]));
}

#[test]
fn an_acquired_buffer_makes_other_threads_wait_and_spares_snapshots() {
    let buffer = Buffer::new(Tensor::zeros([2, 20_000], DType::I32).unwrap()).unwrap();
    let (row, before, pending) =
        (buffer.slice(s![1]).unwrap(), buffer.read().unwrap(), (buffer.read().unwrap() + 1).unwrap());
    let mut guard = row.acquire().unwrap();
    for outcome in [buffer.write(1), buffer.free(), buffer.acquire().map(drop), buffer.read().map(drop)] {
        assert!(outcome.unwrap_err().to_string().contains("this thread has acquired the buffer"));
    }
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| buffer.read().sum(1).to_vec::<i64>().unwrap());
        assert!(guard.elements::<f32>().is_err());
        guard.elements::<i32>().unwrap().fill(2);
        guard.release();
        assert_eq!(reader.join().unwrap(), [0, 40_000]);
    });
    assert_eq!([before, pending].map(|x| x.max(..).item::<i32>().unwrap()), [0, 1]);
    assert!(buffer.slice(s![.., 0]).unwrap().acquire().is_err());
}

#[test]
fn the_thread_that_gave_a_lease_away_waits_for_it_like_any_other() {
    let buffer = buffer([0, 0]);
    let mut lease = buffer.acquire().unwrap().detach();
    let holder = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        lease.fill(0xff);
    });
    assert_eq!(listed(&buffer), [-1, -1]);
    holder.join().unwrap();
}

#[test]
fn every_use_of_a_freed_buffer_is_an_error() {
    let context = crate::draw::with_threads(1);
    let other = Buffer::new(Tensor::new([1, 2]).unwrap()).unwrap();
    let buffer = other.to_context(&context).unwrap();
    let (view, snapshot) = (buffer.slice(s![..;-1]).unwrap(), buffer.read().unwrap());
    view.free().unwrap();
    let outcomes = [
        buffer.read().map(drop),
        buffer.write(0),
        view.update(BinaryOp::Add, 1),
        buffer.write_at(at![Tensor::new([0]).unwrap()], 0),
        buffer.acquire().map(drop),
        buffer.copy_to(&other),
        other.copy_to(&buffer),
        buffer.copy_to_bytes(&mut [0; 8]),
        buffer.to_context(&context).map(drop),
        buffer.free(),
    ];
    for outcome in outcomes {
        assert!(outcome.unwrap_err().to_string().contains("the buffer has been freed"));
    }
    assert_eq!(snapshot.to_vec::<i32>().unwrap(), [1, 2]);
    drop(snapshot);
    assert_eq!(context.memory_use().live, 0);
}

#[test]
fn copies_between_buffers_read_first_and_check_their_targets() {
    let buffer = Buffer::new(Tensor::new([1u8, 2, 3, 4]).unwrap()).unwrap();
    buffer.slice(s![..3]).unwrap().copy_to(&buffer.as_strided(&[3], &[-1], 3).unwrap()).unwrap();
    let mut bytes = [0; 4];
    buffer.slice(s![..;-1]).unwrap().copy_to_bytes(&mut bytes).unwrap();
    assert_eq!(bytes, [1, 2, 3, 1]);
    assert!(buffer.copy_to_bytes(&mut [0; 3]).is_err() && buffer.slice(s![..1]).unwrap().copy_to(&buffer).is_err());
}

#[test]
fn single_elements_are_read_and_written_at_once_or_not_at_all() {
    let on_host = strida::Context::default();
    let matrix = Buffer::new(on_host.enter(|| Tensor::new([[1u8, 2, 3], [4, 5, 6]])).unwrap()).unwrap();
    let view = matrix.slice(s![..;-1, 1..]).unwrap();
    assert_eq!([view.peek(&[0, -1]), view.peek(&[0, 2]), view.peek(&[0])], [Some(6.into()), None, None]);

    let (snapshot, version) = (matrix.read().unwrap(), matrix.version());
    assert!(!view.poke(&[0, 0], 9.into()));
    drop(snapshot);
    assert!(view.poke(&[0, 0], 9.into()) && !view.poke(&[0, 0], 256.into()) && matrix.version() == version + 1);

    // Memory is reused only if nothing else shows it.
    let [first, second] = [[0, 0], [1, 0]].map(|index| view.pluck(&index).unwrap());
    let (snapshot, clone) = (first.read().unwrap(), second.clone());
    [first, second].into_iter().for_each(Buffer::recycle);
    for _ in 0..3 {
        let other = view.pluck(&[1, 1]).unwrap();
        assert_eq!(other.peek(&[]), Some(3.into()));
        other.recycle();
    }
    assert_eq!([snapshot.item::<u8>(), clone.read().item()], [Ok(9), Ok(2)]);
}

/// A pending expression, and then a buffer, have the last handle, and let go of it under their locks.
#[test]
fn an_owner_may_use_what_released_it_as_it_is_dropped() -> Result<()> {
    struct Owner(Vec<u8>, Arc<OnceLock<Buffer>>, Sender<u8>);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            self.2.send(self.1.get().unwrap().read().unwrap().max(..).item().unwrap()).unwrap();
        }
    }
    for is_pending in [true, false] {
        let (slot, (sender, seen)) = (Arc::new(OnceLock::new()), channel());
        let x = Tensor::from_owner(Owner(vec![1; 1 << 20], Arc::clone(&slot), sender), DType::U8, [1 << 20])?;
        let buffer = Buffer::new(if is_pending { (x + 1)? } else { x })?;
        slot.get_or_init(|| buffer).write_at(at![0], 7)?;
        assert_eq!(seen.try_recv(), Ok(7));
    }
    Ok(())
}
