//! Polynomials with one set of coefficients per precision.

use crate::lanes::Lanes;

/// The most coefficients that a polynomial has.
const CAPACITY: usize = 24;
/// With more coefficients than this, the upper ones form two chains: half the latency, for twice the registers.
const LONG: usize = 20;
/// The lowest terms of a long polynomial, which stay in one chain, since they decide its rounding error.
const LEADING: usize = 4;

/// Coefficients, lowest power first: those for `f64` lanes at index 0, and those for `f32` lanes at index 1.
pub(crate) struct Polynomial {
    terms: [[f64; CAPACITY]; 2],
    len: [usize; 2],
}

impl Polynomial {
    pub(crate) const fn new(single: &[f64], double: &[f64]) -> Self {
        let mut terms = [[0.0; CAPACITY]; 2];
        terms[0].split_at_mut(double.len()).0.copy_from_slice(double);
        terms[1].split_at_mut(single.len()).0.copy_from_slice(single);
        Self { terms, len: [double.len(), single.len()] }
    }

    /// The same coefficients at either precision.
    pub(crate) const fn uniform(terms: &[f64]) -> Self {
        Self::new(terms, terms)
    }

    /// The coefficients for `f32`, at either precision.
    pub(crate) const fn single(self) -> Self {
        Self { terms: [self.terms[1]; 2], len: [self.len[1]; 2] }
    }

    /// The polynomial `x => gain * self(scale * x)`.
    pub(crate) const fn stretched(mut self, mut gain: f64, scale: f64) -> Self {
        let mut power = 0;
        while power < CAPACITY {
            self.terms[0][power] *= gain;
            self.terms[1][power] *= gain;
            gain *= scale;
            power += 1;
        }
        self
    }

    /// The value at `x`.
    #[inline(always)]
    pub(crate) fn at<V: Lanes>(&self, x: V) -> V {
        self.tail_at(0, x)
    }

    /// The terms from `x^first` on, divided by that power. Horner's rule has the fewest operations and the least error,
    /// and its latency is hidden by interleaving vectors.
    #[inline(always)]
    pub(crate) fn tail_at<V: Lanes>(&self, first: usize, x: V) -> V {
        let terms = &self.terms[V::SINGLE as usize];
        let mut power = self.len[V::SINGLE as usize] - 1;
        let mut sum = x.splat(terms[power]);
        if power >= LONG {
            power -= 1;
            let (square, mut lower) = (x * x, x.splat(terms[power]));
            while power >= first + LEADING + 2 {
                power -= 2;
                (sum, lower) = (horner_step(sum, square, terms[power + 1]), horner_step(lower, square, terms[power]));
            }
            sum = sum.mul_add(x, lower);
        }
        while power > first {
            power -= 1;
            sum = horner_step(sum, x, terms[power]);
        }
        sum
    }
}

#[inline(always)]
fn horner_step<V: Lanes>(sum: V, x: V, term: f64) -> V {
    let sum = sum.mul_add(x, term);
    if const { V::LEN > V::REGISTER } { sum.in_step() } else { sum }
}
