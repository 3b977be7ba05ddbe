//! The secular equation `1 + Σ wᵢ² / (pᵢ - λ) = 0`, with one root in each lane of a vector.
//!
//! Its poles ascend, and a root follows each. For singular values, `p` and `λ` stand for the squares of what is stored.
//! A root is held as an offset from the nearer pole, so its distance from every pole has full relative precision. The
//! vectors come from the weights for which the computed roots are exact, which makes them orthogonal however close the
//! roots are.

use strida_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch};

use crate::arena::Arena;
use crate::list::List;
use crate::scalar::Real;
use crate::team::Team;
use crate::view::MatMut;

/// The least weight, and the least gap between poles, where the largest are about 1. It is far below rounding error.
pub(super) const FLOOR: f64 = 1e-21;
/// Less than the least offset that such weights and gaps can give.
const LEAST_OFFSET: f64 = 1e-120;
/// After this many steps every other one is a bisection, which bounds their number. Most roots take four.
const PATIENCE: usize = 16;
/// Enough steps for those bisections to find every bit.
const MAX_STEPS: usize = PATIENCE + 2 * 64;
/// The most lanes in a vector. Lists are padded to a multiple.
const LANES: usize = 8;
/// The pole in the padding, which is far beyond every root.
const FAR: f64 = 1024.0;
/// The time that a term of a root takes over all its steps, in multiply-adds.
const TERM_WORK: usize = 48;

pub(super) struct Secular<'a> {
    equation: Equation<'a>,
    /// Each root's nearer pole.
    origins: List<'a, f64>,
    offsets: List<'a, f64>,
    /// The poles in the order of the vectors' elements.
    row_poles: List<'a, f64>,
    /// Their weights, corrected to suit the roots.
    row_weights: List<'a, f64>,
}

struct Equation<'a> {
    is_squared: bool,
    /// The relative precision that is wanted.
    epsilon: f64,
    /// Each pole, and the square of its weight.
    terms: List<'a, [f64; 2]>,
}

type Terms<'a> = &'a mut dyn Iterator<Item = (f64, f64)>;

impl<'a> Secular<'a> {
    /// For up to `n` poles.
    pub(super) fn new(arena: &mut Arena<'a>, n: usize) -> Self {
        let equation = Equation { is_squared: false, epsilon: 0.0, terms: arena.list(n) };
        let mut list = || arena.list(n.saturating_add(LANES));
        Secular { equation, origins: list(), offsets: list(), row_poles: list(), row_weights: list() }
    }

    /// Finds the roots for two or more poles and weights, given in `ascending` order and in that of the vectors'
    /// `rows`.
    pub(super) fn solve(
        &mut self,
        is_squared: bool,
        epsilon: f64,
        ascending: Terms<'_>,
        rows: Terms<'_>,
        team: Team<'_>,
    ) {
        let Secular { equation, origins, offsets, row_poles, row_weights } = self;
        (equation.is_squared, equation.epsilon) = (is_squared, epsilon);
        equation.terms.refill(ascending.map(|(pole, weight)| [pole, weight * weight]));
        let (equation, count) = (&*equation, equation.terms.len());
        for (list, padding) in [(&mut *origins, 0.0), (offsets, 0.0), (row_poles, FAR), (row_weights, 0.0)] {
            list.refill(std::iter::repeat_n(padding, count.next_multiple_of(LANES)));
        }
        rows.enumerate().for_each(|(i, term)| (row_poles[i], row_weights[i]) = term);

        let team = team.for_work::<f64>(count * count * TERM_WORK);
        let step = team.step(count, count, LANES);
        team.each(origins.chunks_mut(step).zip(offsets.chunks_mut(step)).enumerate(), |(index, (origins, offsets))| {
            dispatch!(simd => equation.find_roots(simd, index * step, origins, offsets));
        });
        team.each(row_poles.chunks(step).zip(row_weights.chunks_mut(step)), |(poles, weights)| {
            dispatch!(simd => equation.correct_weights(simd, [origins, offsets], poles, weights));
        });
    }

    /// The eigenvalue or singular value that root `j` stands for.
    pub(super) fn value(&self, j: usize) -> f64 {
        let (origin, offset) = (self.origins[j], self.offsets[j]);
        if self.equation.is_squared { (origin * origin + offset).sqrt() } else { origin + offset }
    }

    /// Fills the working matrix `to` with the unit vectors of the roots from `first` on: the left singular ones if
    /// `is_left`.
    #[inline(never)]
    pub(super) fn vectors<R: Real>(&self, first: usize, is_left: bool, mut to: MatMut<'_, R>) {
        dispatch!(simd => for j in 0..to.columns() {
            self.vector(simd, first + j, is_left, &mut to.column_mut(j)[..self.row_poles.len()]);
        });
    }

    #[inline(always)]
    fn vector<S: Simd, R: Real>(&self, simd: S, root: usize, is_left: bool, to: &mut [R]) {
        let (lanes, splat) = (S::f64s::LEN, |value| S::f64s::splat(simd, value));
        let (origin, offset, mut squares) = (splat(self.origins[root]), self.offsets[root], splat(0.0));
        // Elements lie within a few powers of the precision, once they are multiplied by this. So `f32` can hold them.
        let unit = offset.abs().sqrt();
        for ((poles, weights), to) in
            self.row_poles.chunks_exact(lanes).zip(self.row_weights.chunks_exact(lanes)).zip(to.chunks_exact_mut(lanes))
        {
            let (poles, weights) = (S::f64s::from_slice(simd, poles), S::f64s::from_slice(simd, weights));
            let mut elements = weights * unit / (self.equation.gap::<S>(poles, origin) - offset);
            if is_left {
                elements = poles.simd_eq(0.0).select(splat(-unit), elements * poles);
            }
            squares = elements.mul_add(elements, squares);
            for (lane, to) in to.iter_mut().enumerate() {
                *to = R::of(elements[lane]);
            }
        }
        let factor = R::of(squares.reduce_sum().sqrt().recip());
        for lanes in to.as_chunks_mut::<LANES>().0 {
            *lanes = lanes.map(|element| element * factor);
        }
    }
}

/// The sum of some of an equation's terms, and its derivative.
#[derive(Clone, Copy)]
struct Side<V> {
    sum: V,
    slope: V,
}

impl Equation<'_> {
    /// The distance from `origin` to `pole`.
    #[inline(always)]
    fn gap<S: Simd>(&self, pole: S::f64s, origin: S::f64s) -> S::f64s {
        if self.is_squared { (pole - origin) * (pole + origin) } else { pole - origin }
    }

    /// Finds the roots from `first` on.
    #[inline(always)]
    fn find_roots<S: Simd>(&self, simd: S, first: usize, origins: &mut [f64], offsets: &mut [f64]) {
        let lanes = S::f64s::LEN;
        let places = origins.chunks_exact_mut(lanes).zip(offsets.chunks_exact_mut(lanes));
        for (first, (origins, offsets)) in (first..self.terms.len()).step_by(lanes).zip(places) {
            let (origin, offset) = self.iterate(simd, first);
            origin.store_slice(origins);
            offset.store_slice(offsets);
        }
    }

    /// The origins and offsets of a vector of roots. Lanes past the last root repeat it.
    ///
    /// Each step stands one pole in for all those on its side, with the value and slope of their sum, and solves the
    /// quadratic that results (Li's middle way, 1993). The last root has both of its poles on the left.
    #[inline(always)]
    fn iterate<S: Simd>(&self, simd: S, first: usize) -> (S::f64s, S::f64s) {
        let (count, zero) = (self.terms.len(), S::f64s::splat(simd, 0.0));
        let (mut index, mut lower, mut upper) = (zero, [zero; 2], [zero; 2]);
        for lane in 0..S::f64s::LEN {
            let pair = (first + lane).min(count - 2);
            index[lane] = (first + lane) as f64;
            [lower[0][lane], lower[1][lane]] = self.terms[pair];
            [upper[0][lane], upper[1][lane]] = self.terms[pair + 1];
        }
        let (is_last, width) = (index.simd_ge((count - 1) as f64), self.gap::<S>(upper[0], lower[0]));
        let total = if is_last.any_true() { self.terms.iter().map(|term| term[1]).sum() } else { 0.0 };
        let (mut origin, mut x) = (is_last.select(upper[0], lower[0]), is_last.select(zero + total, width) * 0.5);
        let (mut low, mut high) = (zero + LEAST_OFFSET, is_last.select(zero + 2.0 * total, width));
        let (mut is_upper, mut is_done) = (is_last, zero.simd_ne(zero));
        for step in 0..MAX_STEPS {
            let [left, right] = self.evaluate(simd, first, lower[0], origin, x);
            let value = left.sum + right.sum + 1.0;
            let is_short = value.simd_lt(zero);
            if step == 0 {
                let flips = is_short & !is_last;
                (is_upper, origin, x) = (is_last | flips, flips.select(upper[0], origin), flips.select(-x, x));
                (low, high) = (flips.select(-high, low), flips.select(-low, high));
            }
            (low, high) = (is_short.select(x, low), is_short.select(high, x));
            is_done |= value.abs().simd_le((left.sum.abs() + right.sum.abs() + 1.0) * self.epsilon);

            let other = is_upper.select(-width, width);
            let distances = [-x, other - x];
            let mut slopes = [is_upper.select(right.slope, left.slope), is_upper.select(left.slope, right.slope)];
            if step == 0 {
                // From the middle, the two poles' own weights give a better start.
                slopes[0] = is_upper.select(upper[1], lower[1]) / (distances[0] * distances[0]);
                slopes[1] = is_upper.select(lower[1], upper[1]) / (distances[1] * distances[1]);
            }
            let terms = [slopes[0] * distances[0], slopes[1] * distances[1]];
            let (constant, near, far) = (value - terms[0] - terms[1], terms[0] * distances[0], terms[1] * distances[1]);
            let (linear, difference) = (constant * other + near + far, constant * other - near + far);
            let lead = linear + difference.mul_add(difference, near * far * 4.0).sqrt().copysign(linear);
            let is_small_root = lead.simd_gt(zero) ^ is_last;
            let mut next = is_small_root.select(near * other * 2.0, lead) / is_small_root.select(lead, constant * 2.0);

            // The error after a step is the square of the step.
            let precision = if step == 0 { -1.0 } else { self.epsilon.sqrt() * 0.5 };
            let settles = (next - x).abs().simd_le(x.abs() * precision);
            let must_bisect = step > PATIENCE && step % 2 == 0;
            let is_trusted = if must_bisect { settles } else { settles | (next.simd_ge(low) & next.simd_le(high)) };
            if !is_trusted.all_true() {
                next = is_trusted.select(next, (low * high).sqrt().copysign(x));
            }
            x = is_done.select(x, next);
            is_done |= settles;
            if is_done.all_true() {
                break;
            }
        }
        (origin, x)
    }

    /// The terms up to the pole `split`, and those after it, at the offset `x`. Each side adds its far terms first.
    #[inline(always)]
    fn evaluate<S: Simd>(
        &self,
        simd: S,
        first: usize,
        split: S::f64s,
        origin: S::f64s,
        x: S::f64s,
    ) -> [Side<S::f64s>; 2] {
        let (count, zero) = (self.terms.len(), S::f64s::splat(simd, 0.0));
        let [mut left, mut right] = [Side { sum: zero, slope: zero }; 2];
        let mixed = first.min(count - 2)..count.min(first + S::f64s::LEN);
        for (side, terms, is_reversed) in
            [(&mut left, &self.terms[..mixed.start], false), (&mut right, &self.terms[mixed.end..], true)]
        {
            for i in 0..terms.len() {
                let [pole, square] = terms[if is_reversed { terms.len() - 1 - i } else { i }];
                let inverse = (self.gap::<S>(S::f64s::splat(simd, pole), origin) - x).recip();
                let term = inverse * square;
                *side = Side { sum: side.sum + term, slope: term.mul_add(inverse, side.slope) };
            }
        }
        for &[pole, square] in &self.terms[mixed] {
            let pole = S::f64s::splat(simd, pole);
            let (inverse, is_left) = ((self.gap::<S>(pole, origin) - x).recip(), pole.simd_le(split));
            let (on_left, on_right) = (is_left.select(inverse * square, zero), is_left.select(zero, inverse * square));
            left = Side { sum: left.sum + on_left, slope: on_left.mul_add(inverse, left.slope) };
            right = Side { sum: right.sum + on_right, slope: on_right.mul_add(inverse, right.slope) };
        }
        [left, right]
    }

    /// Replaces the weights of some poles with those for which the roots are exact, by Löwner's formula.
    #[inline(always)]
    fn correct_weights<S: Simd>(&self, simd: S, [origins, offsets]: [&[f64]; 2], poles: &[f64], weights: &mut [f64]) {
        let (lanes, one) = (S::f64s::LEN, S::f64s::splat(simd, 1.0));
        for (poles, weights) in poles.chunks_exact(lanes).zip(weights.chunks_exact_mut(lanes)) {
            let (poles, mut square) = (S::f64s::from_slice(simd, poles), one);
            for ((&[other, _], &origin), &offset) in self.terms.iter().zip(origins).zip(offsets) {
                let to_other = self.gap::<S>(S::f64s::splat(simd, other), poles);
                let to_root = self.gap::<S>(S::f64s::splat(simd, origin), poles) + offset;
                square *= to_root / to_other.simd_eq(0.0).select(one, to_other);
            }
            let old = S::f64s::from_slice(simd, weights);
            old.simd_eq(0.0).select(old, square.abs().sqrt().copysign(old)).store_slice(weights);
        }
    }
}
