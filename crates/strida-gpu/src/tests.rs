//! What only the backend's own crate can reach. These need an adapter, so they run only when asked for by `--ignored`.

use strida_core::op::{BinaryOp, ElementOp, Op, UnaryOp};
use strida_core::{Activity, Array, ErrorKind, Kind};
use strida_cpu::{Cpu, CpuOptions};

use super::*;
use crate::shader::{element, program};

/// A device that no other test shares.
fn private() -> (Gpu, Context) {
    let host = Context::new(Cpu::new(CpuOptions::default()));
    let gpu = Gpu::on(adapters::start(0).unwrap(), &GpuOptions::default(), host);
    (gpu.clone(), Context::new(gpu))
}

fn vector(context: &Context, values: &[f32]) -> Result<Array> {
    let storage = context.upload(context, Contents::Copy(bytemuck::cast_slice(values)))?;
    Ok(Array { dtype: DType::F32, layout: Layout::contiguous("test", &[values.len()])?, storage })
}

fn negated(x: &Array) -> Result<Array> {
    let operand = Operand::stored(Spec { dtype: x.dtype, layout: &x.layout }, &x.storage);
    strida_core::apply(x.storage.context(), &Op::Element(ElementOp::Unary(UnaryOp::Negative)), &[operand])
}

fn first(x: &Array) -> Result<f32> {
    let mut bytes = [0; 4];
    x.storage.context().download(&x.storage, 0, &mut bytes).map(|()| f32::from_ne_bytes(bytes))
}

fn every_step() -> impl Iterator<Item = (ElementOp, DType)> {
    let unary = UnaryOp::ALL.iter().map(|&op| ElementOp::Unary(op));
    let ops = unary.chain(BinaryOp::ALL.iter().map(|&op| ElementOp::Binary(op))).chain(DType::ALL.map(ElementOp::Cast));
    ops.flat_map(|op| DType::ALL.map(|dtype| (op, dtype))).filter(|&(op, dtype)| op.result(dtype).is_some())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn only_double_precision_lacks_elementwise_kernels_and_the_cache_stays_bounded() {
    let (gpu, _) = private();
    let ((), activity) = Activity::of(|| {
        for (op, dtype) in every_step().filter(|&(_, dtype)| gpu.abilities.computes(dtype)) {
            if !element::has_kernel(op, dtype, &gpu.abilities) {
                assert!(
                    op.result(dtype).is_some_and(|result| !gpu.abilities.computes(result))
                        || dtype.real() == DType::F64
                );
                assert!(
                    dtype.kind() == Kind::Complex || op.cost(dtype) > 5 || op.name() == "nextafter",
                    "{op:?} of {dtype}"
                );
                continue;
            }
            let program = program::build(vec![dtype; op.arity()], |program, inputs| program.apply(op, inputs));
            let mut job = Job::new(&gpu, &[]);
            let [x, output] = [dtype, op.result(dtype).unwrap()].map(|dtype| job.scratch(dtype, &[], &[]).unwrap());
            let constant = View::constant(strida_core::Constant::from_bytes(dtype, &[1; 16]));
            // The job is never queued, so its shaders are only compiled.
            for input in [x, constant] {
                kernels::run(&mut job, &Op::Fused(&program), &vec![input; op.arity()], std::slice::from_ref(&output))
                    .unwrap();
            }
        }
    });
    assert!(activity.compilations > pipelines::CAPACITY && activity.dispatches == 0);
    assert_eq!(gpu.device.pipelines.len(), pipelines::CAPACITY);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_lost_device_gives_errors() {
    for has_noticed in [false, true] {
        let (gpu, context) = private();
        let x = vector(&context, &[2.0]).unwrap();
        assert_eq!(first(&negated(&x).unwrap()), Ok(-2.0));
        let queued = negated(&x).unwrap();

        gpu.device.raw.destroy();
        if has_noticed {
            _ = gpu.device.wait();
        }
        let outcomes = [first(&queued), negated(&x).and_then(|y| first(&y)), vector(&context, &[1.0]).map(|_| 1.0)];
        for error in outcomes.map(Result::unwrap_err) {
            assert!(error.kind() == ErrorKind::Device && error.to_string().contains("gpu was lost"), "{error}");
        }
        assert!(gpu.is_lost() && context.wait(&x.storage).is_err());
        context.release_memory();
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_buffer_that_the_driver_refuses_leaves_the_device_usable() {
    let (gpu, context) = private();
    let refused = gpu.device.attempt(|| queue::create_buffer(&gpu.device.raw, usize::MAX & !255, memory::USAGE));
    assert!(refused.is_err());
    assert_eq!(first(&negated(&vector(&context, &[2.0]).unwrap()).unwrap()), Ok(-2.0));
}
