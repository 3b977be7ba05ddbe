//! A product with packed weights or an epilogue has the bits of the plain product followed by the program.

use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;

use strida_core::op::{BinaryOp, ElementOp, Epilogue, Op, Pack, Product, Program, UnaryOp};
use strida_core::{Array, Contents, Context, DType, Layout, Operand, Place, Spec, apply};
use strida_cpu::{Cpu, CpuOptions};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const FLOATS: [DType; 6] = [DType::F32, DType::F32, DType::F32, DType::F64, DType::F16, DType::BF16];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.bits() as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// One of `marks`, or a neighbour.
    fn near(&mut self, marks: &[usize]) -> usize {
        (self.pick(marks) + self.pick(&[0, 1, 1, 1, 2]) - 1).max(1)
    }
}

/// How the axes of an array lie in memory.
#[derive(Clone, Copy, Debug)]
enum Order {
    Rows,
    /// The last two axes exchanged.
    Columns,
    /// With a gap after each axis, so that none merge, and an offset.
    Padded,
    /// Every other element, backwards.
    Stepped,
}

const ORDERS: [Order; 7] = {
    use Order::*;
    [Rows, Rows, Rows, Rows, Columns, Padded, Stepped]
};

fn layout(shape: &[usize], order: Order) -> Layout {
    let mut axes: Vec<usize> = (0..shape.len()).rev().collect();
    if matches!(order, Order::Columns) && axes.len() > 1 {
        axes.swap(0, 1);
    }
    let (mut step, gap) = match order {
        Order::Padded => (1, 3),
        Order::Stepped => (-2, 0),
        _ => (1, 0),
    };
    let mut strides = vec![0; shape.len()];
    for axis in axes {
        (strides[axis], step) = (step, step * shape[axis] as isize + gap);
    }
    Layout::new("test", shape, &strides, if step < 0 { step.unsigned_abs() } else { gap as usize }).unwrap()
}

fn operand(array: &Array) -> Operand<'_> {
    Operand::stored(spec(array), &array.storage)
}

fn spec(array: &Array) -> Spec<'_> {
    Spec { dtype: array.dtype, layout: &array.layout }
}

fn bytes(array: &Array) -> &[u8] {
    &array.storage.as_bytes().unwrap()[..array.layout.len() * array.dtype.size()]
}

/// Backends with different numbers of threads, and how often they took each path.
struct Checker {
    contexts: [Context; 3],
    random: Random,
    packed: usize,
    fused: usize,
}

impl Checker {
    fn new(seed: u64) -> Checker {
        let contexts = [1, 2, 5].map(|threads| Context::new(Cpu::new(CpuOptions { threads, ..CpuOptions::default() })));
        Checker { contexts, random: Random(seed), packed: 0, fused: 0 }
    }

    /// Values between `-scale` and `scale`.
    fn array(&mut self, dtype: DType, shape: &[usize], order: Order, scale: f64) -> Array {
        let (context, layout) = (&self.contexts[0], layout(shape, order));
        let values = (0..layout.end()).map(|_| self.random.bits() as i64 as f64 / i64::MAX as f64 * scale);
        let storage = strida_core::Storage::from_vec(context, values.collect()).unwrap();
        let all = Array { dtype: DType::F64, layout: Layout::contiguous("test", &[layout.end()]).unwrap(), storage };
        let all: Array = apply(context, &Op::Element(ElementOp::Cast(dtype)), &[operand(&all)]).unwrap();
        Array { layout, ..all }
    }

    /// Random steps on a product like `result`, and their other inputs.
    fn epilogue(&mut self, result: &Array) -> (Epilogue, Vec<Array>) {
        let (dtype, others) = (result.dtype, self.random.pick(&[0, 1, 1, 2, 2, 3, 10]));
        let input = |_| {
            let shape = result.layout.shape();
            let shape = shape[self.random.below(shape.len() + 1)..].iter();
            let shape: Vec<_> = shape.map(|&len| self.random.pick(&[len, len, len, 1])).collect();
            let order = self.random.pick(&ORDERS);
            self.array(dtype, &shape, order, 1.0)
        };
        let inputs: Vec<_> = (0..others).map(input).collect();
        let (mut program, product) = (Program::default(), self.random.below(others + 1));
        let values: Vec<_> = (0..=others).map(|_| program.input(dtype)).collect();
        let mut value = values[product];
        // The product is read again by a later step, although the result replaces it.
        for &other in &values {
            if self.random.below(2) == 0 {
                let op = self.random.pick(&[UnaryOp::Gelu, UnaryOp::Tanh, UnaryOp::Abs]);
                value = program.apply(ElementOp::Unary(op), &[value]).unwrap();
            }
            let op = self.random.pick(&[BinaryOp::Add, BinaryOp::Add, BinaryOp::Multiply, BinaryOp::Maximum]);
            value = program.apply(ElementOp::Binary(op), &[other, value]).unwrap();
        }
        program.output(value, result.layout.clone());
        (Epilogue { program, product }, inputs)
    }

    /// Checks every compiled form of `left` times `right` that the backend offers.
    fn check(&mut self, left: &Array, right: &Array) {
        let context = self.contexts[0].clone();
        let plain: Array = apply(&context, &Op::Matmul, &[operand(left), operand(right)]).unwrap();
        let (epilogue, others) = self.epilogue(&plain);
        let mut inputs: Vec<_> = [left, right].into_iter().chain(&others).map(operand).collect();
        let finished: Array =
            apply(&context, &Op::Fused(&epilogue.program), &epilogue.inputs(&inputs, operand(&plain))).unwrap();

        let mut op = Product { packed: None, epilogue: Some(epilogue) };
        self.fused += usize::from(self.compare(&op, &inputs, &finished));
        let Some(size) = context.packed_bytes(spec(left), spec(right)) else { return };
        let [packed, again] = [0, 2].map(|index| {
            let (context, layout) = (&self.contexts[index], Layout::contiguous("test", &[size]).unwrap());
            let storage = context.upload(context, Contents::Copy(&vec![index as u8; size])).unwrap();
            let packed = Array { dtype: DType::U8, layout, storage };
            run(context, &Op::Pack(Pack { bytes: size }), &[operand(right)], &packed);
            packed
        });
        assert!(bytes(&packed) == bytes(&again), "packing depends on threads, or on what its output held");
        (op.packed, inputs[1]) = (Some(right.layout.clone()), operand(&packed));
        self.fused += usize::from(self.compare(&op, &inputs, &finished));
        assert!(self.compare(&Product { epilogue: None, ..op }, &inputs[..2], &plain), "packed weights are refused");
        self.packed += 1;
    }

    /// Checks `op` against `expected`, and says whether the backend runs it.
    fn compare(&self, op: &Product, inputs: &[Operand<'_>], expected: &Array) -> bool {
        let specs: Vec<_> = inputs.iter().map(Operand::spec).collect();
        if !self.contexts[0].overrides(&Op::Product(op), &specs) {
            return false;
        }
        for context in &self.contexts {
            let storage = context.upload(context, Contents::Copy(&vec![0xff; bytes(expected).len()])).unwrap();
            let result = Array { dtype: expected.dtype, layout: expected.layout.clone(), storage };
            run(context, &Op::Product(op), inputs, &result);
            assert!(bytes(&result) == bytes(expected), "other bits from {op:?} on {specs:?}");
        }
        true
    }

    /// Checks about `count` products of random layouts, whose sides are near the marks.
    fn search(&mut self, count: usize, rows: &[usize], depths: &[usize], columns: &[usize]) {
        let effort = std::env::var("STRIDA_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap());
        for _ in 0..count * effort {
            let [m, k, n] = [rows, depths, columns].map(|marks| self.random.near(marks));
            let shape = match self.random.below(8) {
                0 if m.is_multiple_of(2) => vec![2, m / 2, k],
                1 if m < 100 => vec![2, 1, m, k],
                2 if m == 1 => vec![k],
                _ => vec![m, k],
            };
            let (dtype, order) = (self.random.pick(&FLOATS), self.random.pick(&ORDERS));
            let left = self.array(dtype, &shape, order, 1.0);
            let order = if self.random.below(2) == 0 { Order::Columns } else { self.random.pick(&ORDERS) };
            let right = self.array(dtype, &[k, n], order, 1.0);
            self.check(&left, &right);
        }
        let Checker { packed, fused, .. } = *self;
        assert!(packed.min(fused) >= count / 8, "only {packed} were packed, and {fused} fused");
    }
}

/// Plans `op` and runs it in scratch that is full of NaN. Once the threads have started, that allocates nothing.
fn run(context: &Context, op: &Op<'_>, inputs: &[Operand<'_>], result: &Array) {
    let specs: Vec<_> = inputs.iter().map(Operand::spec).collect();
    let plan = context.plan(op, &specs, &[spec(result)]).unwrap();
    let scratch = context.upload(context, Contents::Copy(&vec![0xff; plan.scratch_bytes()])).unwrap();
    let places: Vec<_> = inputs.iter().chain([&operand(result)]).map(|x| Place::of(x.spec(), x.source())).collect();
    let allocations = || {
        let before = ALLOCATIONS.get();
        // SAFETY: these are the operands of the plan, and nothing else uses the result.
        unsafe { plan.run(&places, Some(&scratch)).unwrap() };
        ALLOCATIONS.get() - before
    };
    assert!(allocations() == 0 || allocations() == 0, "{} allocates", op.name());
}

#[test]
fn few_rows_keep_their_bits() {
    let rows = [1, 2, 4, 6, 8, 12, 16, 18, 21, 24, 32, 36];
    Checker::new(1).search(
        400,
        &rows,
        &[8, 16, 32, 64, 100, 128, 200, 384, 600],
        &[8, 16, 32, 64, 100, 128, 176, 300, 512],
    );
}

#[test]
fn many_rows_keep_their_bits() {
    Checker::new(2).search(
        80,
        &[48, 96, 144, 192, 256, 288, 520],
        &[4, 16, 64, 128, 300, 512],
        &[16, 64, 130, 256, 600],
    );
}

#[test]
fn deep_sums_keep_their_bits() {
    Checker::new(3).search(
        80,
        &[2, 5, 8, 16, 20, 40, 150],
        &[640, 1024, 1280, 2048, 2600, 4096, 8200],
        &[32, 64, 80, 132],
    );
}

#[test]
fn sums_that_underflow_keep_the_sign_of_zero() {
    let mut checker = Checker::new(4);
    for (rows, order) in [(8, Order::Columns), (9, Order::Columns), (8, Order::Rows), (48, Order::Columns)] {
        for depth in [1536, 1537] {
            let left = checker.array(DType::F32, &[rows, depth], Order::Rows, 1e-30);
            let right = checker.array(DType::F32, &[depth, 256], order, 1e-30);
            checker.check(&left, &right);
        }
    }
    assert!(checker.packed >= 4);
}

#[test]
fn any_factors_take_an_epilogue_or_decline_it() {
    let mut checker = Checker::new(5);
    let shapes: [[&[usize]; 2]; 9] = [
        [&[3, 4], &[4, 2]],
        [&[5, 0], &[0, 7]],
        [&[300], &[300]],
        [&[9, 300], &[300]],
        [&[70], &[3, 70, 90]],
        [&[3, 40, 70], &[3, 70, 90]],
        [&[40, 70], &[3, 70, 90]],
        [&[2, 1, 20, 70], &[3, 70, 90]],
        [&[3, 20, 300], &[1, 300, 200]],
    ];
    for [left, right] in shapes {
        for order in ORDERS {
            let dtype = checker.random.pick(&FLOATS);
            let (left, right) = (checker.array(dtype, left, Order::Rows, 1.0), checker.array(dtype, right, order, 1.0));
            checker.check(&left, &right);
        }
    }
    assert!(checker.packed > 0 && checker.fused >= 2 * shapes.len());
}

#[test]
fn a_linear_layer_is_packed_and_fused_for_any_batch() {
    let mut checker = Checker::new(6);
    let context = checker.contexts[0].clone();
    let weights = checker.array(DType::F32, &[1536, 384], Order::Columns, 1.0);
    let sizes = [[1, 16], [1, 20], [3, 11], [8, 128]].map(|[batch, tokens]| {
        let [left, result, bias] =
            [&[batch, tokens, 1536][..], &[batch, tokens, 384], &[384]].map(|shape| layout(shape, Order::Rows));
        let size = context.packed_bytes(Spec { dtype: DType::F32, layout: &left }, spec(&weights)).unwrap();
        let mut program = Program::default();
        let terms = [program.input(DType::F32), program.input(DType::F32)];
        let sum = program.apply(ElementOp::Binary(BinaryOp::Add), &terms).unwrap();
        program.output(sum, result);
        let op = Product { packed: Some(weights.layout.clone()), epilogue: Some(Epilogue { program, product: 0 }) };
        let packed = layout(&[size], Order::Rows);
        let inputs = [(DType::F32, &left), (DType::U8, &packed), (DType::F32, &bias)];
        assert!(context.overrides(&Op::Product(&op), &inputs.map(|(dtype, layout)| Spec { dtype, layout })));
        size
    });
    assert_eq!(sizes, [sizes[0]; 4]);
}

#[test]
#[should_panic(expected = "packed weights are not aligned")]
fn packed_weights_at_an_odd_address_are_refused() {
    let mut checker = Checker::new(0);
    let [left, right] = [64, 512].map(|rows| checker.array(DType::F32, &[rows, 512], Order::Rows, 1.0));
    let context = &checker.contexts[0];
    let size = context.packed_bytes(spec(&left), spec(&right)).unwrap();
    let storage = context.upload(context, Contents::Zeros(size + 1)).unwrap();
    let packed = Array { dtype: DType::U8, layout: Layout::new("test", &[size], &[1], 1).unwrap(), storage };
    let op = Product { packed: Some(right.layout.clone()), epilogue: None };
    let _: Array = apply(context, &Op::Product(&op), &[operand(&left), operand(&packed)]).unwrap();
}
