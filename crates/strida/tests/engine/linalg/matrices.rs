//! Matrices that trouble decompositions, and LAPACK's standard for what is made of them.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Context, Kind, Result, c128, stack};

use crate::draw::with_threads;
use crate::naive::epsilon;

pub(super) const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];

/// LAPACK's tests accept an error of this many times n ε.
const THRESHOLD: f64 = 30.0;

/// Sides on both sides of every size at which a kernel changes its method.
const SIDES: &[usize] =
    &[1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 21, 22, 23, 26, 27, 32, 33, 54, 55, 64, 65];
/// The same for sizes at which only a few matrices are tried.
const LARGE_SIDES: &[usize] = &[96, 97, 128, 129, 160, 161, 257];
/// Tall shapes, which are tried wide too.
const OBLONGS: &[[usize; 2]] =
    &[[2, 1], [3, 2], [7, 4], [16, 3], [16, 15], [17, 16], [40, 1], [40, 5], [45, 33], [90, 20], [1500, 7], [700, 70]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    Random,
    /// Singular values that fall geometrically from 1 to ε.
    IllConditioned,
    /// Rows and columns whose sizes rise from √ε to 1.
    Graded,
    /// Half of the singular values are zero.
    Deficient,
    /// Two clusters of singular values, each a few ε wide.
    Clustered,
    Zero,
    Ones,
    Identity,
    /// Elements whose squares underflow.
    Tiny,
    /// Elements whose squares overflow.
    Huge,
}

use Family::*;

pub(super) const ANY: &[Family] =
    &[Random, Tiny, Huge, Deficient, Clustered, Graded, IllConditioned, Zero, Ones, Identity];
/// The families whose matrices no rounding makes singular.
pub(super) const REGULAR: &[Family] = &[Random, Tiny, Huge, Clustered, Graded, Identity];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Any,
    Square,
    Hermitian,
    Definite,
}

/// Elements from −1 to 1, in double precision and complex if `dtype` is.
pub(super) fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let mut part = || Tensor::from_vec((0..shape.iter().product()).map(|_| rng.f64() * 2.0 - 1.0).collect(), shape);
    if dtype.kind() == Kind::Complex { part().complex(part()) } else { part() }
}

/// A dense unitary matrix: a product of reflections.
pub(super) fn unitary(rng: &mut Rng, n: usize, dtype: DType) -> Result<Tensor> {
    (0..3).try_fold(Tensor::eye(n, DType::F64)?, |product, _| {
        let v = random(rng, &[n, 1], dtype)?;
        &product - product.matmul(&v).matmul(&adjoint(&v)?).multiply(2.0 / v.abs().square().sum(..)?)
    })
}

/// An m × n matrix in double precision, with singular values `s`.
pub(super) fn with_singular_values(rng: &mut Rng, [m, n]: [usize; 2], s: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut columns = |len: usize| {
        let v = random(rng, &[len, 1], dtype)?;
        let start = Tensor::shifted_eye([len, s.len()], 0, DType::F64).matmul(&unitary(rng, s.len(), dtype)?)?;
        &start - v.matmul(&adjoint(&v).matmul(&start)?).multiply(2.0 / v.abs().square().sum(..)?)
    };
    (columns(m) * s).matmul(&adjoint(&columns(n)?)?)
}

fn matrix(rng: &mut Rng, family: Family, form: Form, [m, n]: [usize; 2], dtype: DType) -> Result<Tensor> {
    let (eps, is_hermitian) = (epsilon(dtype), matches!(form, Form::Hermitian | Form::Definite));
    let far = if dtype.real() == DType::F32 { 1e28 } else { 1e200 };
    let ramp = |len: usize, at: &dyn Fn(f64) -> f64| {
        Tensor::from_vec((0..len).map(|i| at(i as f64 / len as f64)).collect(), [len])
    };
    let mut with_spectrum = |at: &dyn Fn(f64) -> f64| {
        if !is_hermitian {
            return with_singular_values(rng, [m, n], &ramp(m.min(n), at)?, dtype);
        }
        let q = unitary(rng, n, dtype)?;
        (&q * ramp(n, at)).matmul(&adjoint(&q)?)
    };
    let a = match family {
        IllConditioned => with_spectrum(&|t| eps.powf(t)),
        Deficient => with_spectrum(&|t| if t < 0.5 { 1.0 - t } else { 0.0 }),
        Clustered => with_spectrum(&|t| if t < 0.5 { 1.0 } else { 0.25 } + 4.0 * eps * t),
        Zero => Tensor::zeros([m, n], DType::F64),
        Ones => Tensor::ones([m, n], DType::F64),
        Identity => Tensor::shifted_eye([m, n], 0, DType::F64),
        _ if form == Form::Definite => with_spectrum(&|t| 0.01 + t),
        _ => random(rng, &[m, n], dtype),
    }?;
    let a = if is_hermitian { (&a + adjoint(&a))? * 0.5 } else { Ok(a) };
    let rising = |len| ramp(len, &|t| eps.sqrt().powf(1.0 - t));
    match family {
        Graded => a.multiply(rising(m).unsqueeze(1).multiply(rising(n))),
        Tiny => a? / far,
        Huge => a? * far,
        _ => a,
    }
    .cast(dtype)
}

/// The same values through a view that may be column-major, reversed, or have gaps.
pub(super) fn disguise(rng: &mut Rng, x: &Tensor) -> Result<Tensor> {
    match rng.usize(..5) {
        0 => x.swap_axes(-2, -1).contiguous().swap_axes(-2, -1),
        1 => x.flip([0, -1]).contiguous().flip([0, -1]),
        2 => stack(&[&x.multiply(f64::NAN)?, x], -1).slice(s![Ellipsis, 1]),
        _ => x.contiguous(),
    }
}

/// Some matrices, and the words that a failure describes them with.
pub(super) struct Case {
    pub(super) a: Tensor,
    pub(super) rng: Rng,
    name: String,
}

/// Runs `test` on matrices of each size, dtype and family: alone, and mixed in a batch.
pub(super) fn sweep(form: Form, families: &[Family], test: impl Fn(&mut Case) -> Result<()>) {
    let context = with_threads(2);
    let squares = SIDES.iter().chain(LARGE_SIDES).map(|&n| [n, n]);
    let oblongs = OBLONGS.iter().filter(|_| form == Form::Any).flat_map(|&[m, n]| [[m, n], [n, m]]);
    for (number, shape) in squares.chain(oblongs).enumerate() {
        for (turn, dtype) in DTYPES.into_iter().enumerate() {
            // Large matrices take two families in turn, and are not batched.
            let (is_large, first) = (shape[0] * shape[1] > 5000, 2 * (4 * number + turn + number / 3));
            let chosen = [first, first + 1].map(|place| families[place % families.len()]);
            let families = if is_large { &chosen } else { families };
            for mut case in cases(form, families, shape, dtype, !is_large, &context).unwrap() {
                test(&mut case).unwrap_or_else(|error| panic!("{}: {error}", case.name));
            }
        }
    }
}

fn cases(
    form: Form,
    families: &[Family],
    shape: [usize; 2],
    dtype: DType,
    batched: bool,
    context: &Context,
) -> Result<Vec<Case>> {
    let mut rng = Rng::with_seed((shape[0] * 10_000 + shape[1]) as u64);
    let mut named = Vec::new();
    for &family in families {
        named.push((format!("{family:?}"), matrix(&mut rng, family, form, shape, dtype)?));
    }
    if batched {
        // Enough matrices to fill the widest vector once or twice, and then part of it.
        let count = if shape[0].max(shape[1]) <= 17 { 38 } else { 18 };
        let members: Vec<_> = named.iter().map(|(_, a)| a).cycle().take(count).collect();
        named.push((
            format!("a batch of {families:?}"),
            stack(&members, 0).reshape([2, count / 2, shape[0], shape[1]])?,
        ));
    }
    let case = |(name, a): (String, Tensor)| {
        let a = disguise(&mut rng, &a.to_context(context)?)?;
        Ok(Case { name: format!("{name}, {dtype}, {:?}", a.layout()), a, rng: rng.fork() })
    };
    named.into_iter().map(case).collect()
}

impl Case {
    pub(super) fn sides(&self) -> [usize; 2] {
        [2, 1].map(|back| self.a.shape()[self.a.rank() - back])
    }

    /// Random matrices with the batch and the dtype of `a`.
    pub(super) fn partner(&mut self, sides: [usize; 2]) -> Result<Tensor> {
        let shape = [&self.a.shape()[..self.a.rank() - 2], &sides].concat();
        let b = random(&mut self.rng, &shape, self.a.dtype()).cast(self.a.dtype())?;
        disguise(&mut self.rng, &b)
    }

    /// Asserts that each matrix of `got` is that of `expected`, to a small multiple of n ε `scale`.
    #[track_caller]
    pub(super) fn close(&self, what: &str, got: &Tensor, expected: &Tensor, scale: Result<Tensor>) -> Result<()> {
        let [m, n] = self.sides();
        let unit = (scale? * (m.max(n) as f64 * epsilon(self.a.dtype())))?;
        let error = size(&wide(got).subtract(wide(expected))?)?;
        let ratios = error.equal(0.0).select(0.0, &error / unit)?;
        let (worst, place) = (ratios.max(..).item::<f64>()?, ratios.argmax(..).item::<i64>()?);
        assert!(worst < THRESHOLD, "{what} is off by {worst:.1e} n ε in matrix {place}: {}", self.name);
        Ok(())
    }

    /// Asserts that the product of `factors` is `a`.
    #[track_caller]
    pub(super) fn is_product_of(&self, factors: &[&Tensor]) -> Result<()> {
        self.close("the product", &product(factors)?, &self.a, size(&self.a))
    }

    #[track_caller]
    pub(super) fn has_orthonormal_columns(&self, q: &Tensor) -> Result<()> {
        let identity = Tensor::eye(q.shape()[q.rank() - 1], DType::F64)?;
        self.close("orthogonality", &product(&[&adjoint(q)?, q])?, &identity, Tensor::new(1.0))
    }

    #[track_caller]
    pub(super) fn holds(&self, what: &str, truth: Result<Tensor>) -> Result<()> {
        assert!(truth.all(..).item::<bool>()?, "expected {what}: {}", self.name);
        Ok(())
    }
}

pub(super) fn wide(x: &Tensor) -> Result<Tensor> {
    x.cast(if x.dtype().kind() == Kind::Complex { DType::C128 } else { DType::F64 })
}

pub(super) fn adjoint(x: &Tensor) -> Result<Tensor> {
    x.swap_axes(-2, -1).conj()
}

/// The largest column sum of each matrix, in double precision.
pub(super) fn size(x: &Tensor) -> Result<Tensor> {
    wide(x).abs().sum(-2).max(-1)
}

/// The product of matrices, in double precision.
pub(super) fn product(factors: &[&Tensor]) -> Result<Tensor> {
    factors[1..].iter().try_fold(wide(factors[0])?, |product, factor| product.matmul(&wide(factor)?))
}

/// Asserts that each element of `got` is within the fraction `error` of the one in `expected`, or is the same.
#[track_caller]
pub(super) fn assert_near(got: Result<Tensor>, expected: Result<Tensor>, error: f64) {
    let (got, expected) = (got.unwrap(), expected.unwrap());
    let values = |x: &Tensor| x.cast(DType::C128).to_vec::<c128>().unwrap();
    let is_near = |(x, y): (c128, c128)| {
        x == y || (y.is_finite() && (x - y).norm() <= error * y.norm()) || (x.is_nan() && y.is_nan())
    };
    let agree = got.shape() == expected.shape() && values(&got).into_iter().zip(values(&expected)).all(is_near);
    assert!(agree, "{:?} is not {:?}", values(&got), values(&expected));
}
