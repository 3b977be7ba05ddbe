//! What only the backend's own crate can reach. These need an adapter, so they run only when asked for by `--ignored`.

use strida_core::layout::AxisSet;
use strida_core::op::{Attention, BinaryOp, ElementOp, Op, Real, Reduce, Reduction, UnaryOp};
use strida_core::{Activity, Array, ErrorKind, Kind};
use strida_cpu::{Cpu, CpuOptions};

use super::*;
use crate::shader::{Shader, Slot, element, program};
use crate::space::Space;

/// A device that no other test shares.
fn private() -> (Gpu, Context) {
    let host = Context::new(Cpu::new(CpuOptions::default()));
    let gpu = Gpu::on(adapters::start(0).unwrap(), &GpuOptions::default(), host);
    (gpu.clone(), Context::new(gpu))
}

fn array(context: &Context, values: &[f32], shape: &[usize]) -> Result<Array> {
    let storage = context.upload(context, Contents::Copy(bytemuck::cast_slice(values)))?;
    Ok(Array { dtype: DType::F32, layout: Layout::contiguous("test", shape)?, storage })
}

fn vector(context: &Context, values: &[f32]) -> Result<Array> {
    array(context, values, &[values.len()])
}

fn operand(x: &Array) -> Operand<'_> {
    Operand::stored(Spec { dtype: x.dtype, layout: &x.layout }, &x.storage)
}

fn negated(x: &Array) -> Result<Array> {
    strida_core::apply(x.storage.context(), &Op::Element(ElementOp::Unary(UnaryOp::Negative)), &[operand(x)])
}

fn first(x: &Array) -> Result<f32> {
    let mut bytes = [0; 4];
    x.storage.context().download(&x.storage, 0, &mut bytes).map(|()| f32::from_ne_bytes(bytes))
}

/// The result of `op` on operands of `shapes` that hold small multiples of a quarter, whose sums are exact.
fn computed(context: &Context, op: &Op<'_>, shapes: &[&[usize]]) -> Vec<f32> {
    let quarters = |shape: &&[usize]| {
        let values: Vec<_> = (0..shape.iter().product::<usize>()).map(|i| (i * i % 13) as f32 / 4.0 - 1.5).collect();
        array(context, &values, shape).unwrap()
    };
    let inputs: Vec<_> = shapes.iter().map(quarters).collect();
    let result: Array = strida_core::apply(context, op, &inputs.iter().map(operand).collect::<Vec<_>>()).unwrap();
    let mut values = vec![0.0; result.layout.len()];
    context.download(&result.storage, 0, bytemuck::cast_slice_mut(&mut values)).map(|()| values).unwrap()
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
fn a_checked_shader_loses_the_device_at_a_stray_index_and_names_it() {
    #[derive(Hash)]
    struct Storing(&'static str);
    impl Shader for Storing {
        fn source(&self, _: &[Slot]) -> String {
            let run = format!("var own = vec2(thread); store_0(thread % 4u, {});", self.0);
            format!("var<workgroup> tile: array<u32, THREADS>; fn run(workgroup: u32, thread: u32) {{ {run} }}")
        }
    }
    let cases = [
        ("tile[own[thread % 2u]] + load_0(thread % 4u)", None),
        ("tile[own[thread % 2u] + 1u]", Some("index 256 of 256 at `tile[own[thread`")),
        ("own[min(thread, 2u)]", Some("index 2 of 2 at `own[min(thread,`")),
        ("load_0(thread % 5u)", Some("index 4 of 4 at `data_0[position`")),
    ];
    for (value, finding) in cases {
        let mut device = adapters::start(0).unwrap();
        Arc::get_mut(&mut device).unwrap().checks_shaders = true;
        let gpu = Gpu::on(device, &GpuOptions::default(), Context::new(Cpu::new(CpuOptions::default())));
        let mut job = Job::new(&gpu, &[]);
        let output = job.scratch(DType::U32, &[4], &[0]).unwrap();
        job.launch(&Storing(value), &Space::new(&[4], [[0][..].into()], [output.written()]), &[], 1).unwrap();
        let error = job.commit().and_then(|()| gpu.device.finish()).err().map(|error| error.to_string());
        assert_eq!(error.as_ref().and_then(|error| error.split("a shader took ").nth(1)), finding, "{error:?}");
        assert_eq!(gpu.is_lost(), finding.is_some());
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

#[test]
#[ignore = "needs a GPU adapter"]
fn an_upload_without_staging_memory_is_refused_and_loses_nothing() {
    let (gpu, context) = private();
    let queued = negated(&vector(&context, &[2.0]).unwrap()).unwrap();
    let usage = wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC;
    let refused = transfer::staging(&gpu.device, gpu.device.raw.limits().max_buffer_size as usize / 4 * 4 + 4, usage);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!((first(&queued), first(&vector(&context, &[3.0]).unwrap())), (Ok(-2.0), Ok(3.0)));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn long_work_is_cut_into_launches_that_a_driver_has_the_patience_for() {
    const PATIENCE: usize = 1 << 20;
    let (gpu, _) = private();
    let impatient = Context::new(Gpu { abilities: Abilities { patience: PATIENCE, ..gpu.abilities }, ..gpu.clone() });
    let attention = |causal| Op::Attention(Attention { causal, scale: Real(0.25) });
    let sum = Reduce { reduction: Reduction::Sum, axes: AxisSet::all(1), keepdims: false, producer: None };
    let cases: [(Op<'_>, &[&[usize]], usize); 8] = [
        (Op::Matmul, &[&[256, 128], &[128, 256]], 8),
        (Op::Matmul, &[&[20, 2048], &[2048, 20]], 8),
        (Op::Matmul, &[&[32, 20, 64], &[32, 64, 20]], 8),
        (attention(false), &[&[2, 300, 16], &[2, 200, 16], &[2, 200, 8]], 6),
        (attention(true), &[&[2, 300, 16], &[2, 200, 16], &[2, 200, 8]], 6),
        (attention(true), &[&[200, 16], &[300, 16], &[300, 8]], 4),
        (Op::Reduce(sum), &[&[1 << 19]], 4),
        (Op::Element(ElementOp::Unary(UnaryOp::Negative)), &[&[1 << 15]], 8),
    ];
    for (op, shapes, launches) in cases {
        let (got, activity) = Activity::of(|| computed(&impatient, &op, shapes));
        let expected = computed(&gpu.host, &op, shapes);
        assert!(got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-5), "{shapes:?}");
        assert!(activity.dispatches >= launches, "{shapes:?}: {activity:?}");
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_long_launches_of_one_operation_are_submitted_apart() {
    let (gpu, _) = private();
    let abilities = Abilities { patience: queue::SUBMISSION_WORK, ..gpu.abilities };
    let (impatient, shapes) = (Context::new(Gpu { abilities, ..gpu.clone() }), [&[2048, 32][..], &[32, 2048]]);
    let (got, activity) = Activity::of(|| computed(&impatient, &Op::Matmul, &shapes));
    assert!(got == computed(&gpu.host, &Op::Matmul, &shapes) && activity.submissions > 4, "{activity:?}");
}
