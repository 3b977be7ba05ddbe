//! Random programs on random views. Run unfused, each step is checked against the reference; then every other way of
//! running the same program must give the same bits.

use fastrand::Rng;
use strida::prelude::*;
use strida::{BinaryOp, Context, Index, Kind, Scalar, Size, TensorType, UnaryOp};

use crate::draw::{self, fusing_from, pick, with_threads};
use crate::naive::{self, Reduction, assert_identical, assert_matches, elements, spread};

const DTYPES: [DType; 12] = {
    use DType::*;
    [F32, F32, F32, F64, F64, F64, F16, BF16, I32, I64, U8, C64]
};
/// The operations that the reference gets right for any values. The others only join in the comparison of bits.
const UNARY: [UnaryOp; 9] = {
    use UnaryOp::*;
    [Negative, Abs, Square, Sqrt, Relu, Floor, Exp, Sin, IsNan]
};
const BINARY: [BinaryOp; 12] = {
    use BinaryOp::*;
    [Add, Add, Subtract, Subtract, Multiply, Multiply, Divide, Maximum, Minimum, Less, Equal, BitwiseXor]
};
/// Those that refuse some integers on their right.
const FALLIBLE: [BinaryOp; 5] = {
    use BinaryOp::*;
    [FloorDivide, Remainder, TruncDivide, Fmod, Pow]
};

/// One of the `usual`, or now and then any of `all`. On a GPU the shaders for all would take too long to compile.
fn mostly<T: Copy>(rng: &mut Rng, usual: &[T], all: &[T]) -> T {
    let choices = if rng.usize(..4) == 0 && !draw::on_gpu() { all } else { usual };
    pick(rng, choices)
}

struct Run<'a> {
    rng: Rng,
    seed: u64,
    context: &'a Context,
    checks_steps: bool,
    dtype: DType,
    /// The handles that the program holds.
    held: Vec<Tensor>,
    /// Sees each operand that is drawn, and may put another in its place.
    supply: &'a mut dyn FnMut(Tensor) -> Tensor,
}

impl Run<'_> {
    /// One of the latest values, which the program often lets go of, as it would a temporary.
    fn operand(&mut self) -> Tensor {
        let index = self.held.len() - 1 - self.rng.usize(..self.held.len()).min(self.rng.usize(..3));
        if self.held.len() > 1 && self.rng.usize(..3) > 0 { self.held.remove(index) } else { self.held[index].clone() }
    }

    /// Something that broadcasts to `x`: a value that is held, `x` itself, or a new one.
    fn partner(&mut self, x: &Tensor) -> Tensor {
        let fitting: Vec<_> =
            (0..self.held.len()).filter(|&index| self.held[index].broadcast_to(x.shape()).is_ok()).collect();
        match self.rng.usize(..8) {
            0 => x.clone(),
            1..3 if !fitting.is_empty() => self.held[pick(&mut self.rng, &fitting)].clone(),
            3..5 if !fitting.is_empty() => self.held.remove(pick(&mut self.rng, &fitting)),
            _ => (self.supply)(draw::partner(&mut self.rng, x.shape(), self.dtype, self.context)),
        }
    }

    fn check(&self, what: &str, result: &Tensor, expected: impl FnOnce() -> Vec<naive::Expected>) {
        // The reference knows nothing of C99's complex infinities.
        if self.checks_steps && result.dtype().kind() != Kind::Complex {
            assert_matches(result, expected().into_iter(), |_| format!("seed {}, {what}", self.seed));
        }
    }

    fn step(&mut self) {
        let x = self.operand();
        let result = match self.rng.usize(..24) {
            0..3 => self.unary(&x),
            3..12 => self.binary(&x),
            12 => self.select(&x),
            13 => self.cast(&x),
            14..17 => Some(self.view(&x)),
            17 => return self.assign(x),
            18 => return self.scatter(x),
            19..21 => self.product(&x),
            21 => self.twice(&x),
            _ => return self.reduce(x),
        };
        self.held.push(result.unwrap_or(x));
    }

    fn unary(&mut self, x: &Tensor) -> Option<Tensor> {
        let op = mostly(&mut self.rng, &UNARY, UnaryOp::ALL);
        let dtype = op.domain().admit(x.dtype()).filter(|dtype| dtype.kind() != Kind::Complex || op != UnaryOp::Abs)?;
        let result = x.unary(op).unwrap();
        if UNARY.contains(&op) {
            let operands = || spread(x, x.shape(), dtype).into_iter();
            self.check(op.name(), &result, || operands().map(|x| naive::unary(op, x)).collect());
        }
        Some(result)
    }

    fn binary(&mut self, x: &Tensor) -> Option<Tensor> {
        let (op, swapped) = (mostly(&mut self.rng, &BINARY, BinaryOp::ALL), self.rng.bool());
        let y = match self.rng.usize(..3) {
            0 => Tensor::full([], 3, x.dtype()).unwrap().to_context(self.context).unwrap(),
            _ => self.partner(x),
        };
        let dtype = op.domain().admit(x.dtype().promote(y.dtype())?)?;
        let may_fail = dtype.kind() == Kind::Integer && FALLIBLE.contains(&op);
        let y = if may_fail { Tensor::full([], 3, dtype).unwrap().to_context(self.context).unwrap() } else { y };
        let (a, b) = if swapped && !may_fail { (&y, x) } else { (x, &y) };
        let result = strida::binary(op, a, b).unwrap();
        let pairs = || spread(a, x.shape(), dtype).into_iter().zip(spread(b, x.shape(), dtype));
        if BINARY.contains(&op) || dtype.kind() <= Kind::Integer {
            self.check(op.name(), &result, || pairs().map(|(a, b)| naive::binary(op, a, b, dtype)).collect());
        }
        Some(result)
    }

    fn select(&mut self, x: &Tensor) -> Option<Tensor> {
        let (condition, y) = (self.partner(x).cast(DType::Bool).unwrap(), self.partner(x));
        let dtype = x.dtype().promote(y.dtype())?;
        let result = condition.select(x, &y).unwrap();
        self.check("select", &result, || {
            let choices = spread(x, x.shape(), dtype).into_iter().zip(spread(&y, x.shape(), dtype));
            let choose = |(condition, (x, y))| (if condition == Scalar::Bool(true) { x } else { y }, 0.0);
            spread(&condition, x.shape(), DType::Bool).into_iter().zip(choices).map(choose).collect()
        });
        Some(result)
    }

    fn cast(&mut self, x: &Tensor) -> Option<Tensor> {
        let dtype = mostly(&mut self.rng, &DTYPES, &DType::ALL);
        let result = x.cast(dtype).ok()?;
        self.check("cast", &result, || spread(x, x.shape(), dtype).into_iter().map(|x| (x, 0.0)).collect());
        Some(result)
    }

    /// The same step twice over, of which a compiler should keep one.
    fn twice(&mut self, x: &Tensor) -> Option<Tensor> {
        let before = self.rng.clone();
        let first = self.unary(x)?;
        self.rng = before;
        self.held.insert(0, first);
        self.unary(x)
    }

    /// Products and scatters have references of their own, so these two only join in the comparison of bits.
    fn product(&mut self, x: &Tensor) -> Option<Tensor> {
        let depth = *x.shape().last().filter(|&&depth| depth <= 300 && x.dtype() != DType::Bool)?;
        let shape = [depth, if self.rng.bool() { depth } else { self.rng.usize(1..depth + 8) }];
        x.matmul(&(self.supply)(draw::view(&mut self.rng, &shape, x.dtype(), self.context))).ok()
    }

    fn scatter(&mut self, mut x: Tensor) {
        if let Some(&len) = x.shape().first() {
            let rows = (self.supply)(Tensor::new([0; 3].map(|_| self.rng.i64(..) % len as i64)).unwrap());
            let value = self.partner(&x.slice(s![0]).unwrap()).real().unwrap_or_else(|_| x.slice(s![-1]).unwrap());
            x.index_assign(at![rows], value).unwrap();
        }
        self.held.push(x);
    }

    fn view(&mut self, x: &Tensor) -> Tensor {
        let mut axes: Vec<_> = (0..x.rank() as isize).collect();
        self.rng.shuffle(&mut axes);
        match self.rng.usize(..6) {
            0 | 1 => x.permute(axes),
            2 => x.flip(&axes[..axes.len().min(1)]),
            3 => x.reshape(axes.iter().map(|&axis| x.shape()[axis as usize]).collect::<Vec<_>>()),
            4 if self.rng.bool() => x.reshape([-1]),
            4 => x.unsqueeze(0),
            _ => x.slice(self.indices(x)),
        }
        .unwrap()
    }

    fn indices(&mut self, x: &Tensor) -> Vec<Index> {
        let mut range = |len: usize| Index::stepped(self.rng.usize(..len.min(2)).., pick(&mut self.rng, &[1, 1, 2]));
        x.shape().iter().map(|&len| range(len)).collect()
    }

    fn assign(&mut self, mut x: Tensor) {
        let indices = self.indices(&x);
        let value = self.partner(&x.slice(&indices).unwrap());
        let value = if value.dtype().kind() == Kind::Complex { value.real().unwrap() } else { value };
        let expected = self.checks_steps.then(|| {
            let places = Tensor::arange(0, x.len(), 1, DType::I64).reshape(x.shape()).slice(&indices).unwrap();
            let mut expected: Vec<_> = elements(&x).into_iter().map(|x| (x, 0.0)).collect();
            for (place, value) in places.iter::<i64>().unwrap().zip(spread(&value, places.shape(), x.dtype())) {
                expected[place as usize].0 = value;
            }
            expected
        });
        x.slice_assign(&indices, value).unwrap();
        self.check("assign", &x, || expected.unwrap());
        self.held.push(x);
    }

    fn reduce(&mut self, x: Tensor) {
        let reduction = pick(&mut self.rng, &Reduction::ALL);
        let axes: Vec<_> = (0..x.rank() as isize).filter(|_| self.rng.bool()).collect();
        if reduction.takes(x.dtype()) {
            let result = reduction.run(&x, keepdims(&axes[..])).unwrap();
            if self.checks_steps {
                reduction.check(&x, &axes, &result, &format!("seed {}", self.seed));
            }
            self.held.insert(0, result);
        }
        self.held.push(x);
    }
}

fn run(
    seed: u64,
    most: usize,
    context: &Context,
    checks_steps: bool,
    supply: &mut dyn FnMut(Tensor) -> Tensor,
) -> Vec<Tensor> {
    let mut rng = Rng::with_seed(seed);
    let (shape, dtype) = (draw::shape(&mut rng, most), mostly(&mut rng, &DTYPES, &DType::ALL));
    let held = vec![supply(draw::view(&mut rng, &shape, dtype, context))];
    let mut run = Run { rng, seed, context, checks_steps, dtype, held, supply };
    for _ in 0..run.rng.usize(1..20) {
        run.step();
    }
    run.held.reverse();
    run.held
}

fn compare(seeds: std::ops::Range<u64>, most: usize) {
    let unfused = fusing_from(usize::MAX, 1);
    let others =
        [("always fused", fusing_from(0, 1)), ("one thread", with_threads(1)), ("three threads", with_threads(3))];
    for seed in seeds {
        let expected = run(seed, most, &unfused, true, &mut |x| x);
        for (name, context) in &others {
            assert_same(&run(seed, most, context, false, &mut |x| x), &expected, &format!("seed {seed}, {name}"));
        }

        // Two operands in three are arguments, and the rest constants.
        let context = &others[1 + seed as usize % 2].1;
        let is_argument = |count: &mut u64| {
            *count += 1;
            !(*count + seed).is_multiple_of(3)
        };
        let (mut drawn, mut count) = (Vec::new(), 0);
        run(seed, most, context, false, &mut |x| {
            drawn.extend(is_argument(&mut count).then(|| x.clone()));
            x
        });
        let program = |arguments: Vec<Tensor>| {
            let (mut arguments, mut count) = (arguments.into_iter(), 0);
            let mut supply = |x| if is_argument(&mut count) { arguments.next().unwrap() } else { x };
            // Dropping a result leaves steps that nothing uses.
            Ok(run(seed, most, context, false, &mut supply)
                .into_iter()
                .step_by(1 + seed as usize % 2)
                .collect::<Vec<_>>())
        };
        let expected: Vec<_> = expected.into_iter().step_by(1 + seed as usize % 2).collect();
        let (arguments, compiled) = (drawn.iter().collect::<Vec<_>>(), strida::compile(program));
        for call in ["traced", "replayed"] {
            assert_same(&compiled.call(&arguments).unwrap(), &expected, &format!("seed {seed}, {call}"));
        }
        let kernel = strida::prepare_symbolic(drawn.iter().map(symbolic).collect::<Vec<_>>(), |x, _| program(x));
        let mut outputs = kernel.run(&arguments).unwrap();
        assert_same(&outputs, &expected, &format!("seed {seed}, prepared"));
        outputs.iter_mut().for_each(|output| output.slice_assign([], true).unwrap());
        kernel.run_into(&arguments, &mut outputs).unwrap();
        for (got, expected) in outputs.iter().zip(&expected) {
            assert_identical(got, expected, &format!("seed {seed}, written over"));
        }
    }
}

/// A type that `x` has, in which equal lengths are one variable.
fn symbolic(x: &Tensor) -> TensorType<Size> {
    TensorType::symbolic(x.dtype(), x.shape().iter().map(|len| Size::variable(&format!("n{len}"), 0..=usize::MAX)))
}

fn assert_same(got: &[Tensor], expected: &[Tensor], what: &str) {
    assert_eq!(got.len(), expected.len(), "{what}");
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert_eq!(got.layout().starting_at(0), expected.layout().starting_at(0), "{what}, value {index}");
        assert_identical(got, expected, &format!("{what}, value {index}"));
    }
}

/// `STRIDA_TEST_EFFORT` multiplies the number of programs, for a longer search. On a GPU, each is a few dozen shaders.
fn programs(usual: u64) -> u64 {
    let effort = std::env::var("STRIDA_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap());
    usual * effort / if draw::on_gpu() { 20 } else { 1 }
}

#[test]
fn small_programs_are_right_and_give_the_same_bits_however_they_run() {
    compare(0..programs(1500), 600);
}

#[test]
fn large_programs_are_right_and_give_the_same_bits_however_they_run() {
    compare(1 << 32..(1 << 32) + programs(120), 120_000);
}
