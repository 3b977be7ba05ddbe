//! What reaches the device, and when.

use strida::prelude::*;
use strida::{Activity, Context, ErrorKind, Result, TensorType, compile, prepare, profile};

use super::{context, wavy};
use crate::naive::assert_identical;

fn chain(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    x.multiply(y).add(0.5).tanh().subtract(x).square().add(1).sqrt().maximum(y).multiply(2).negative()
}

#[test]
#[ignore = "needs a GPU adapter"]
fn ten_elementwise_operations_and_a_sum_are_at_most_two_dispatches() -> Result<()> {
    for shape in [&[3][..], &[70, 33], &[3_000_001]] {
        let x = wavy(shape, DType::F32).to_context(&context())?;
        let y = x.flip([0]).copy()?;
        let (sum, activity) = Activity::of(|| chain(&x, &y).sum(..).item::<f32>());
        assert!(activity.dispatches <= 2 && activity.waits == 1, "{shape:?}: {activity:?}");
        let expected = chain(&x.to_cpu()?, &y.to_cpu()?).sum(..).item::<f32>()?;
        assert!((sum? / expected - 1.0).abs() < 1e-6);

        let terms = (0..11).map(|_| x.copy()).collect::<Result<Vec<_>>>()?;
        let total = || terms[1..].iter().try_fold(terms[0].clone(), |sum, term| sum + term).sum(..).wait();
        assert!(Activity::of(total).1.dispatches <= 2, "{shape:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn only_a_read_waits_and_launches_share_submissions() -> Result<()> {
    let gpu = context();
    let ((x, places), queued) = Activity::of(|| {
        let [mut x, places] =
            [wavy(&[40, 40], DType::F32), wavy(&[40], DType::I32)].map(|x| x.to_context(&gpu).unwrap());
        let places = places.remainder(places.abs().minimum(39).add(1)).unwrap();
        for _ in 0..100 {
            x = nn::softmax(&x.matmul(&x).take(&places, 0).unwrap(), 1).unwrap();
        }
        (x, places)
    });
    assert_eq!((queued.waits, queued.downloaded_bytes, queued.host_runs), (0, 0, 0));
    assert!(queued.dispatches >= 300 && queued.submissions <= queued.dispatches / 32, "{queued:?}");
    let (values, read) = Activity::of(|| x.to_vec::<f32>());
    assert_eq!((read.waits, read.downloaded_bytes, values?.len()), (1, 6400, 1600));
    assert_eq!(Activity::of(|| places.broadcast_to([1000, 40]).unwrap().to_string()).1.waits, 1);
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn changing_sizes_compiles_nothing_new() -> Result<()> {
    // Abilities of its own make the first size rehearse the others, whatever other tests have done.
    let gpu = Context::gpu(&strida::GpuOptions { window_limit: Some(64 << 20), ..super::options() })?;
    let run = |rows: usize, columns: usize| {
        let [x, y] = [[rows, columns], [1, columns]].map(|shape| wavy(&shape, DType::F32).to_context(&gpu));
        let (x, y, places) = (x?, y?, wavy(&[rows], DType::I64).remainder(rows).to_context(&gpu)?);
        let results = [
            chain(&x, &y),
            chain(&x, &y).sum(0),
            x.argmax(1),
            x.cumulative_sum(1),
            x.matmul(&x.transpose()),
            nn::layer_norm(&x, Default::default()),
            nn::attention(&x, &x, &x, Default::default()),
            x.take(&places, 0),
            x.index_add(&places, &y, 0),
        ];
        results.into_iter().try_for_each(|result| result.wait().map(drop))
    };
    run(2, 3)?;
    for (rows, columns) in [(5, 4), (1, 1), (3, 20_001), (131, 64), (1500, 2)] {
        let (outcome, activity) = Activity::of(|| run(rows, columns));
        assert_eq!((outcome, activity.compilations), (Ok(()), 0), "{rows} × {columns}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_profile_shows_what_went_through_the_host() -> Result<()> {
    let x = wavy(&[6, 6], DType::F32).to_context(&context())?;
    let (result, profile) = profile(|| fft::rfft(&x.exp().sort(1)?, 1).abs().cast(DType::F64).sin().wait());
    let through_host = profile.entries().iter().filter(|entry| entry.through_host);
    assert_eq!(
        through_host.map(|entry| entry.operations.join(" ")).collect::<Vec<_>>(),
        ["sort", "rfft", "abs cast sin"]
    );
    let bytes = |name| {
        profile.entries().iter().filter(|entry| entry.operations == [name]).map(|entry| entry.bytes).sum::<usize>()
    };
    assert_eq!([bytes("download"), bytes("upload")], [144 + 144 + 192, 144 + 192 + 192]);
    assert_eq!((profile.entries()[0].dispatches, profile.to_string().matches("(through the host)").count()), (1, 3));
    assert_eq!(result?.context(), x.context());
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_function_on_two_devices_runs_as_plain_code_and_cannot_be_prepared() -> Result<()> {
    let (gpu, x) = (context(), wavy(&[50], DType::F32));
    let there_and_back = |x: Tensor| x.add(1).to_context(&gpu).square().to_cpu().add(&x);
    let compiled = compile(there_and_back);
    for _ in 0..3 {
        assert_identical(&compiled.call(&[&x])?, &there_and_back(x.clone())?, "compiled");
    }
    let refusal = Context::default().enter(|| prepare(TensorType::of(&x), there_and_back).err()).unwrap();
    assert_eq!(refusal.to_string(), "prepare: a prepared kernel runs on one device, and this function works on two");
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn threads_share_a_device() {
    let gpu = context();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let gpu = &gpu;
            scope.spawn(move || {
                for step in 0..150 {
                    let x = gpu.enter(|| Tensor::from_vec(vec![thread + step; 500], [500])).unwrap();
                    let quotients = x.floor_divide(x.subtract(thread)).sum(..).item::<i64>();
                    match step {
                        0 => assert_eq!(quotients.unwrap_err().kind(), ErrorKind::ZeroDivision),
                        _ => assert_eq!(quotients, Ok(500 * i64::from((thread + step) / step))),
                    }
                }
            });
        }
    });
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_step_on_the_host_leaves_no_working_memory_to_another_thread() {
    let gpu = context();
    std::thread::scope(|scope| {
        for computes in [true, false, true, false] {
            let gpu = &gpu;
            scope.spawn(move || {
                for _ in 0..80 {
                    let x = gpu.enter(|| Tensor::from_vec(vec![f64::from(!computes); 20_000], [20_000])).unwrap();
                    let ones = if computes { x.multiply(3).add(x.exp()) } else { Ok(x) };
                    assert_eq!(ones.sum(..).item::<f64>(), Ok(20_000.0));
                }
            });
        }
    });
}
