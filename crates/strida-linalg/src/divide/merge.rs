//! Joins two solved halves.
//!
//! In the basis of the halves' vectors, the block is a diagonal of *poles* and one vector of *weights*. A pole with a
//! negligible weight is a value already, and is *deflated*. The others give a secular equation, whose vectors are
//! multiplied into those of the halves.

use std::ops::Range;

use super::secular::{FLOOR, Secular};
use super::{Kind, Node, sort};
use crate::arena::Arena;
use crate::kernel;
use crate::list::List;
use crate::matrix::slabs;
use crate::product;
use crate::scalar::Real;
use crate::team::Team;
use crate::view::MatMut;

/// The most new vectors that are formed at once. More repack the old ones less often; fewer stay in the cache.
pub(super) const PRODUCT_COLUMNS: usize = 128;
/// The change to the block, in rounding errors of its largest element, that deflation may make. More deflates more.
const TOLERANCE: f64 = 2.0;

/// The half of the rows in which a vector is not zero.
#[derive(Clone, Copy, PartialEq)]
enum Support {
    Top,
    Both,
    Bottom,
}

/// The lists that a merge works in. The first two are indexed by column.
pub(super) struct Merge<'a> {
    weights: List<'a, f64>,
    supports: List<'a, Support>,
    /// The columns that are not deflated, by ascending pole.
    kept: List<'a, usize>,
    /// The same, by support.
    grouped: List<'a, usize>,
    secular: Secular<'a>,
}

impl<'a> Merge<'a> {
    /// For blocks of up to `n` columns. No list has more than one item for each.
    pub(super) fn new(arena: &mut Arena<'a>, n: usize) -> Self {
        Merge {
            weights: arena.list(n),
            supports: arena.list(n),
            kept: arena.list(n),
            grouped: arena.list(n),
            secular: Secular::new(arena, n),
        }
    }

    pub(super) fn run<R: Real>(&mut self, mut node: Node<'_, R>, desks: &mut [MatMut<'_, R>], team: Team<'_>) {
        let (is_bidiagonal, half) = (node.kind == Kind::Bidiagonal, node.half());
        let unit = self.link(&mut node);
        self.deflate(&mut node, unit);
        let Merge { weights, supports, kept, grouped, secular } = self;
        match kept[..] {
            [] => return,
            [only] if is_bidiagonal => {
                let rows = node.rows(node.right.columns());
                kernel::scale_parts(&mut node.right.into_column(only)[rows], R::of(weights[only].signum()));
                return node.values[only] = weights[only].abs() / unit;
            }
            [only] => return node.values[only] += weights[only] * weights[only] / unit,
            _ => {}
        }
        if is_bidiagonal {
            // The first pole is zero, and cannot be deflated. It only has to be told apart from its root and the next
            // pole.
            weights[kept[0]] = weights[kept[0]].abs().max(FLOOR).copysign(weights[kept[0]]);
            node.values[kept[1]] = node.values[kept[1]].max(FLOOR / unit);
        }

        grouped.clear();
        let ends = [Support::Top, Support::Both, Support::Bottom].map(|support| {
            grouped.extend(kept.iter().copied().filter(|&j| supports[j] == support));
            grouped.len()
        });
        let term = |&j: &usize| (node.values[j] * unit, weights[j]);
        secular.solve(
            is_bidiagonal,
            R::epsilon().wide(),
            &mut kept.iter().map(term),
            &mut grouped.iter().map(term),
            team,
        );

        // The new vectors take the first columns. Deflated ones that are there move to the other columns that fall
        // vacant.
        let count = kept.len();
        let moves = || (0..count).filter(|&j| weights[j] == 0.0).zip(kept.iter().copied().filter(|&j| j >= count));
        moves().for_each(|(from, to)| node.values[to] = node.values[from]);
        (0..count).for_each(|j| node.values[j] = secular.value(j) / unit);

        let rows = [node.rows(node.right.columns()), node.rows(node.values.len())];
        let top = if node.first_row.is_some() { half } else { 1 };
        for (is_left, vectors) in [(false, Some(node.right)), (true, node.left)] {
            let Some(vectors) = vectors else { continue };
            let mut vectors = vectors.get(rows[usize::from(is_left)].clone(), ..);
            let mut old = node.spare.as_mut().get(..vectors.rows(), ..count);
            for (to, &from) in grouped.iter().enumerate() {
                old.column_mut(to).copy_from_slice(vectors.as_ref().column(from));
            }
            for (from, to) in moves() {
                let [from, to] = two_columns(vectors.as_mut(), from, to);
                to.copy_from_slice(from);
            }
            let team = team.for_work::<R>(count * count * (vectors.rows() / 2 + 32));
            let slabs = slabs(vectors.get(.., ..count), team.step(count, PRODUCT_COLUMNS, 4));
            team.each_at(desks, slabs, |desk, (first, slab)| {
                let mut new = desk.as_mut().get(.., ..slab.columns());
                secular.vectors(first, is_left, new.as_mut());
                let (upper, lower) = slab.split_at_row(top);
                product::set(upper, old.as_ref().get(..top, ..ends[1]), new.as_ref().get(..ends[1], ..));
                product::set(lower, old.as_ref().get(top.., ends[0]..), new.as_ref().get(ends[0]..count, ..));
            });
        }
    }

    /// Finds the weights, which are the link times the halves' rows next to it. They are scaled, by the power of two
    /// that this gives, to suit poles of about 1.
    fn link<R: Real>(&mut self, node: &mut Node<'_, R>) -> f64 {
        let (n, columns, half) = (node.values.len(), node.right.columns(), node.half());
        let beside = if half < columns { node.beside[half - 1] } else { 0.0 };
        let corner = if node.kind == Kind::Bidiagonal { std::mem::take(&mut node.values[half - 1]) } else { beside };
        let unit = kernel::largest_part(node.values).max(corner.abs()).max(beside.abs()).unit_scale();
        let factors = match node.kind {
            Kind::Tridiagonal => [1.0, beside.signum()].map(|sign| sign * (beside.abs() * unit).sqrt()),
            Kind::Bidiagonal => [corner * unit, beside * unit],
        };
        let rows = node.first_row.map_or([1, 0], |first| [first + half - 1, first + half]);
        self.weights.refill((0..columns).map(|j| {
            let side = usize::from(j >= half);
            let element = &mut node.right[(rows[side], j)];
            let weight = factors[side] * element.wide();
            if node.first_row.is_none() {
                *element = R::zero();
            }
            weight
        }));
        self.supports.refill((0..n).map(|j| if j < half { Support::Top } else { Support::Bottom }));
        if columns > n {
            // The two halves' null vectors combine into one with a weight, and one without.
            let (own, other) = (self.weights[half - 1], self.weights[n]);
            let unit = own.abs().max(other.abs()).unit_scale();
            let (own, other) = (own * unit, other * unit);
            let length = (own * own + other * other).sqrt();
            if length > 0.0 {
                let rows = node.rows(columns);
                rotate(node.right.as_mut().get(rows, ..), [half - 1, n], own / length, other / length);
            }
            (self.weights[half - 1], self.supports[half - 1]) = (length / unit, Support::Both);
        }
        unit
    }

    /// Lists the columns that are kept, and clears the weights of the others.
    fn deflate<R: Real>(&mut self, node: &mut Node<'_, R>, unit: f64) {
        let Merge { weights, supports, kept, grouped: sorted, .. } = self;
        let (n, tolerance) = (node.values.len(), TOLERANCE * R::epsilon().wide());
        let zero_pole = (node.kind == Kind::Bidiagonal).then_some(node.half() - 1);
        // A tridiagonal block's link is the outer product of the weights, so one of them counts times their norm.
        let norm =
            if zero_pole.is_some() { 1.0 } else { weights.iter().map(|weight| weight * weight).sum::<f64>().sqrt() };
        sorted.refill((0..n).filter(|&j| Some(j) != zero_pole));
        sort(sorted, node.values);
        kept.refill(zero_pole);
        for &j in sorted.iter() {
            if weights[j].abs() * norm <= tolerance {
                weights[j] = 0.0;
                continue;
            }
            // Of two poles that nearly coincide, a rotation leaves one with all the weight.
            if let Some(&last) = kept.last().filter(|&&last| Some(last) != zero_pole) {
                let (gap, square) = (node.values[j] - node.values[last], weights[j].powi(2) + weights[last].powi(2));
                if (gap * unit * weights[j] * weights[last]).abs() <= tolerance * square {
                    let (c, s) = (weights[j] / square.sqrt(), weights[last] / square.sqrt());
                    let rows = [node.rows(node.right.columns()), node.rows(n)];
                    for (vectors, rows) in [&mut node.right].into_iter().chain(&mut node.left).zip(rows) {
                        rotate(vectors.as_mut().get(rows, ..), [j, last], c, s);
                    }
                    node.values[last] += s * s * gap;
                    node.values[j] -= s * s * gap;
                    (weights[last], weights[j]) = (0.0, square.sqrt());
                    if supports[j] != supports[last] {
                        supports[j] = Support::Both;
                    }
                    kept.remove_last();
                }
            }
            kept.push(j);
        }
    }
}

impl<R> Node<'_, R> {
    /// The rows that hold the block's vectors, if those have `len` elements.
    fn rows(&self, len: usize) -> Range<usize> {
        self.first_row.map_or(0..2, |first| first..first + len)
    }
}

fn two_columns<R>(a: MatMut<'_, R>, one: usize, other: usize) -> [&mut [R]; 2] {
    let (before, after) = a.split_at_column(one.max(other));
    let (low, high) = (before.into_column(one.min(other)), after.into_column(0));
    if one < other { [low, high] } else { [high, low] }
}

fn rotate<R: Real>(a: MatMut<'_, R>, [one, other]: [usize; 2], c: f64, s: f64) {
    let [x, y] = two_columns(a, one, other);
    kernel::rotate(x, y, R::of(c), R::of(s));
}
