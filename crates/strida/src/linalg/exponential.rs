//! The matrix exponential: halve a matrix until a Taylor polynomial is exact to rounding, and then square the result as
//! many times.
//!
//! Each squaring doubles the error, so every matrix of a batch has its own count, and the count is kept low as Al-Mohy
//! and Higham propose (2009): it comes from the norms of the matrix's powers, which may be far below the powers of its
//! norm. A polynomial needs no solve, so no input is refused.

use strida_core::{DType, Result, s};

use super::call::call;
use super::matrix_norm::measure;
use super::{MatrixNorm, peek};
use crate::{Precision, Tensor, TensorResult, stack};

/// The size of matrix up to which the terms that either polynomial leaves out are below its precision's rounding.
const REACH: f64 = 1.4;

/// The choices that depend on the precision.
#[derive(Clone, Copy)]
struct Scheme {
    /// How many powers of the matrix are formed.
    powers: usize,
    /// The polynomial's degree, in multiples of `powers`. Each beyond the first costs a product. It is one less than
    /// `powers`, so that the degree is a multiple of that too.
    blocks: usize,
    /// How many squarings come after the identity is added. Before that, a part of the result that is near 1 loses no
    /// digits, however stiff the matrix. After it, a part that decays towards 0 loses none. With this many, whatever
    /// decays earlier would underflow in the end.
    late_squarings: usize,
}

const SINGLE: Scheme = Scheme { powers: 4, blocks: 3, late_squarings: 5 };
const DOUBLE: Scheme = Scheme { powers: 5, blocks: 4, late_squarings: 8 };

/// The exponential of each square matrix: the sum of `a^k / k!`. NaN or an infinity spreads through its own matrix.
pub fn expm(a: &Tensor) -> Result<Tensor> {
    call("expm", [a], |[a]| {
        if a.side()? == 1 || a.is_empty() {
            return a.exp();
        }
        let scheme = if a.dtype.real() == DType::F32 { SINGLE } else { DOUBLE };
        let (powers, first_halvings) = scheme.finite_powers(&a.contiguous()?)?;
        let (powers, halvings) = scheme.scaled(&powers)?;
        let squarings = match first_halvings {
            Some(first_halvings) => (halvings + first_halvings)?,
            None => halvings,
        };
        scheme.square(&scheme.taylor_less_one(&powers)?, &squarings)
    })
}

impl Scheme {
    /// The powers of `a` from the first. A matrix whose powers overflow is first halved until they cannot, and then
    /// the second result says how often. No other is, since that would lose the small elements of an unbalanced one.
    fn finite_powers(self, a: &Tensor) -> Result<(Vec<Tensor>, Option<Tensor>)> {
        let (huge, powers) = (Precision::of(a.dtype).huge, self.powers_of(a.clone())?);
        let size = measure(&powers[self.powers - 1], MatrixNorm::MaxRow)?;
        if peek::is_within(&size, 0.0, huge)? {
            return Ok((powers, None));
        }
        let limit = huge.powf(1.0 / self.powers as f64) / (4 * a.side()?) as f64;
        let halvings = size.isfinite().select(0.0, halvings(&a.abs().max([-2, -1])?, limit))?;
        Ok((self.powers_of((a * halvings.negative().exp2()?.per_matrix())?)?, Some(halvings)))
    }

    fn powers_of(self, a: Tensor) -> Result<Vec<Tensor>> {
        let mut powers = vec![a];
        for last in 0..self.powers - 1 {
            powers.push(powers[last].matmul(&powers[0])?);
        }
        Ok(powers)
    }

    /// The `powers` along a new first axis, with each matrix halved until it is within reach; and how often it was.
    fn scaled(self, powers: &[Tensor]) -> Result<(Tensor, Tensor)> {
        let a = &powers[0];
        // Each term that the polynomial leaves out is an earlier one times the power of its degree, which is a power of
        // either of these two. So the smaller bounds them all.
        let size = |power: usize| measure(&powers[power - 1], MatrixNorm::MaxRow).pow(1.0 / power as f64);
        let halvings = halvings(&size(self.powers).minimum(size(self.powers - 1))?, REACH)?;
        let mut shape = vec![1; a.rank() + 1];
        shape[0] = self.powers;
        let exponents = constant(a, (1..=self.powers).map(|power| -(power as f64)), &shape).cast(halvings.dtype);
        Ok((stack(powers, 0).multiply(exponents.multiply(halvings.per_matrix()).exp2())?, halvings))
    }

    /// The Taylor polynomial without its constant term, by Paterson and Stockmeyer's method: Horner's rule in the
    /// highest of `powers`, whose coefficients are sums of them all.
    fn taylor_less_one(self, powers: &Tensor) -> Result<Tensor> {
        let inverse_factorials = (1..=self.powers * self.blocks).scan(1.0, |factorial, k| {
            *factorial *= k as f64;
            Some(1.0 / *factorial)
        });
        let weights = constant(powers, inverse_factorials, &[self.blocks, self.powers]).cast(powers.dtype);
        let shape = [&[self.blocks], &powers.shape()[1..]].concat();
        let mut blocks = weights.matmul(&powers.reshape([self.powers as isize, -1])?).reshape(shape).unstack(0)?;
        let (highest, last) = (powers.slice(s![-1])?, blocks.remove(self.blocks - 1));
        blocks.into_iter().try_rfold(last, |sum, block| highest.matmul(&sum) + block)
    }

    /// The identity plus `less_one`, with each matrix squared as often as `counts` says.
    fn square(self, less_one: &Tensor, counts: &Tensor) -> Result<Tensor> {
        let square = move |[less_one, counts]: [&Tensor; 2]| self.square_by_values(less_one.clone(), counts);
        Tensor::with_values([less_one, counts], less_one.dtype, less_one.shape(), square)
    }

    fn square_by_values(self, less_one: Tensor, counts: &Tensor) -> Result<Tensor> {
        let (fewest, most) = peek::extremes(counts)?;
        let (fewest, most, n) = (fewest as usize, most as usize, less_one.side()?);
        // A matrix joins in when as many squarings are left as it needs.
        let step = |left: usize, squared: Result<Tensor>, x: &Tensor| match left <= fewest {
            true => squared,
            false => counts.greater_equal(left)?.per_matrix().select(squared, x),
        };
        let early = (self.late_squarings + 1..=most)
            .try_rfold(less_one, |x, left| step(left, x.matmul(&x).add(&x * 2.0), &x))?;
        let whole = (&early + early.identity(n, n))?;
        (1..=most.min(self.late_squarings)).try_rfold(whole, |x, left| step(left, x.matmul(&x), &x))
    }
}

/// How often each of `sizes` must be halved to be at most `limit`, or zero if it is not finite.
fn halvings(sizes: &Tensor, limit: f64) -> Result<Tensor> {
    sizes.isfinite().select((sizes / limit).log2().ceil().maximum(0.0), 0.0)
}

/// `values` as `shape`, in the context of `like`.
fn constant(like: &Tensor, values: impl Iterator<Item = f64>, shape: &[usize]) -> Result<Tensor> {
    like.context().enter(|| Tensor::from_vec(values.collect(), shape))
}
