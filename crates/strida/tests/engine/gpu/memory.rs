//! A GPU's buffers: their pool, their limits, and their way to and from the host.

use strida::prelude::*;
use strida::{Buffer, Context, ErrorKind, GpuOptions, Result};

use super::{context, options};

#[test]
#[ignore = "needs a GPU adapter"]
fn a_buffer_is_made_from_values_read_back_and_freed() -> Result<()> {
    let gpu = context();
    let buffer = Buffer::new(gpu.enter(|| Tensor::from_vec(vec![1u8, 2, 3, 4, 5, 6, 7], [7]))?)?;
    assert_eq!((buffer.shape(), buffer.byte_len(), buffer.context()?), (&[7][..], 7, gpu.clone()));
    buffer.slice(s![1..;3])?.write(0)?;
    let mut bytes = [9; 5];
    buffer.slice(s![1..6])?.copy_to_bytes(&mut bytes)?;
    assert_eq!(bytes, [0, 3, 4, 0, 6]);

    assert!(gpu.memory_use().live > 0);
    buffer.free()?;
    assert_eq!((gpu.memory_use().live, buffer.read().unwrap_err().kind()), (0, ErrorKind::Value));
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_loop_reuses_its_buffers_and_an_upload_never_overtakes_their_last_use() -> Result<()> {
    let gpu = context();
    let mut sum = gpu.enter(|| Tensor::zeros([1 << 14], DType::I32))?;
    for step in 0..500 {
        sum = (sum + gpu.enter(|| Tensor::from_vec(vec![step; 1 << 14], [1 << 14]))).eval()?;
    }
    assert!(sum.equal(499 * 250).all(..).item::<bool>()?);
    let usage = gpu.memory_use();
    assert!(usage.live + usage.pooled < 4 << 16, "{usage:?}");
    gpu.release_memory();
    assert_eq!((gpu.memory_use().pooled, gpu.memory_use().peak), (0, 1 << 16));
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn too_much_memory_is_an_error_that_leaves_the_operand_pending() -> Result<()> {
    let gpu = Context::gpu(&GpuOptions { memory_limit: Some(3 << 20), ..options() })?;
    let ones = || gpu.enter(|| Tensor::ones([1 << 18], DType::F32));
    let (x, mut others) = (ones()?, vec![ones()?, ones()?]);
    let y = (&x + 1)?;
    let error = y.eval().unwrap_err();
    assert!(error.kind() == ErrorKind::Memory && error.to_string().contains("limit of 3145728"), "{error}");
    others.pop();
    assert_eq!(y.eval().min(..).map(drop).unwrap_err().kind(), ErrorKind::Memory);
    others.pop();
    assert_eq!(y.min(..).item::<f32>()?, 2.0);

    let error = context().enter(|| Tensor::zeros([1 << 53], DType::U8)).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Memory && error.to_string().contains("more than the largest buffer of gpu"),
        "{error}"
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn setting_a_few_elements_of_a_large_buffer_takes_little_memory() -> Result<()> {
    let gpu = context();
    gpu.enter(|| {
        let (x, places) = (Buffer::new(Tensor::zeros([32 << 20], DType::U8)?)?, Tensor::new([1, -1, 1, 20 << 20])?);
        x.write_at(at![&places], Tensor::new([1u8, 2, 3, 4]))?;
        assert_eq!(x.read().take(&places, 0).to_vec::<u8>()?, [3, 2, 3, 4]);
        assert!(gpu.memory_use().peak < 64 << 20);
        Ok(())
    })
}

#[cfg(unix)]
#[test]
#[ignore = "needs a GPU adapter"]
fn a_forked_child_that_drops_everything_leaves_the_parents_memory_alone() -> Result<()> {
    let context = Context::gpu(&GpuOptions { pool_limit: Some(0), ..options() })?;
    let mut x = Some(context.scope(|| Tensor::ones([1 << 20], DType::F32)).add(1).wait()?);
    let mut context = Some(context);
    crate::forked::assert_in_forked_child(|| {
        context.take().is_some() && x.take().unwrap().sum(..).item::<f32>().is_err()
    });
    assert_eq!(x.unwrap().sum(..).item::<f32>()?, (1 << 21) as f32);
    Ok(())
}

#[cfg(unix)]
#[test]
#[ignore = "needs a GPU adapter"]
fn a_child_inherits_no_lock_from_a_thread_that_is_using_the_gpu() -> Result<()> {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    let gpu = context();
    let (mut x, is_done) = (Some(gpu.enter(|| Tensor::ones([4], DType::F32)).wait()?), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                (0..1000).for_each(|_| _ = gpu.memory_use());
                gpu.enter(|| Tensor::zeros([0], DType::F32)).unwrap();
            }
        });
        let forks = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..20 {
                crate::forked::assert_in_forked_child(|| {
                    x = None;
                    gpu.release_memory();
                    gpu.memory_use().pooled == 0 && Context::named("gpu").is_err()
                });
            }
        }));
        is_done.store(true, Relaxed);
        forks.unwrap();
    });
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_product_of_halves_needs_little_more_memory_than_its_result() -> Result<()> {
    // The sums of small whole numbers are exact.
    let [a, b] = [&[2, 300, 16][..], &[16, 430]].map(|shape| super::wavy(shape, DType::F16).multiply(4).round().eval());
    let (a, b) = (a?, b?);
    for (memory_limit, window_limit) in [(Some(1 << 20), None), (None, Some(256 << 10))] {
        let gpu = Context::gpu(&GpuOptions { memory_limit, window_limit, ..options() })?;
        let product = a.to_context(&gpu).matmul(&b.to_context(&gpu)?).wait()?;
        assert!(product.to_cpu().equal(a.matmul(&b)).all(..).item::<bool>()?);
        assert!(gpu.memory_use().peak <= 1 << 20, "{:?}", gpu.memory_use());
    }
    Ok(())
}
