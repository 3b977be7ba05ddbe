//! Eigenvectors, by back substitution in the Schur form.
//!
//! Rotations first make a real Schur form complex and triangular, so that one substitution serves every case. A vector
//! is scaled down whenever it grows large, as those of a defective matrix do.

use std::mem::MaybeUninit;

use num_traits::{Float, One, Zero};

use super::Cx;
use super::balance::Balance;
use super::block::Block;
use crate::arena::Arena;
use crate::kernel::{self, Outer};
use crate::list::List;
use crate::matrix::{clear, cut, largest, load, padded, rescale};
use crate::product;
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// The vectors that are found together, or one more to complete a pair. More reread the matrices less often; fewer stay
/// in the cache.
const SLAB: usize = 32;

pub(super) struct Vectors<'a, T: Scalar> {
    /// The triangular form, without its diagonal. It is reused for the matrix itself, to find the residual.
    triangle: MatMut<'a, Cx<T>>,
    /// Its diagonal.
    values: &'a mut [Cx<T>],
    /// What takes its vectors to those of the Schur form: one for each 2 × 2 block.
    rotations: List<'a, Rotation<Cx<T>>>,
    /// Each slab's share of the residual's square.
    sums: &'a mut [T::Re],
    desks: &'a mut [Desk<'a, T>],
}

/// A slab of vectors, in three bases. If `T` is real, a pair's two columns of the last two are one vector's two parts.
struct Desk<'a, T: Scalar> {
    triangular: MatMut<'a, Cx<T>>,
    schur: MatMut<'a, T>,
    balanced: MatMut<'a, T>,
}

/// The unitary matrix with the first column `(x, y)`, in the plane of `row` and the next.
#[derive(Clone, Copy)]
struct Rotation<C> {
    row: usize,
    x: C,
    y: C,
}

impl<C: Scalar> Rotation<C> {
    fn times(self, a: C, b: C) -> (C, C) {
        (self.x * a - self.y.conj() * b, self.y * a + self.x.conj() * b)
    }

    fn transposed(self) -> Self {
        Rotation { y: -self.y.conj(), ..self }
    }

    fn adjoint(self) -> Self {
        Rotation { x: self.x.conj(), y: -self.y, ..self }
    }

    fn apply(self, vector: &mut [C]) {
        (vector[self.row], vector[self.row + 1]) = self.times(vector[self.row], vector[self.row + 1]);
    }
}

impl<'a, T: Scalar> Vectors<'a, T> {
    pub(super) fn new(arena: &mut Arena<'a>, n: usize, threads: usize) -> Self {
        let width = n.min(SLAB + 1);
        Vectors {
            triangle: arena.matrix(n, n),
            values: arena.filled(n, Zero::zero()),
            rotations: arena.list(n.div_ceil(2)),
            sums: arena.filled(n.div_ceil(SLAB), Zero::zero()),
            desks: arena.per_thread(threads, |arena| Desk {
                triangular: arena.matrix(n, width),
                schur: arena.matrix(n, width),
                balanced: arena.matrix(n, width),
            }),
        }
    }

    /// Writes the eigenvectors of the matrix whose balanced form is `z t zᴴ`.
    pub(super) fn find(
        &mut self,
        t: MatRef<'_, T>,
        z: MatRef<'_, T>,
        balance: &Balance<'_, T::Re>,
        result: MatMut<'_, Cx<T>>,
        team: Team<'_>,
    ) {
        let n = result.columns();
        self.triangulate(t);
        let (values, rotations) = (&*self.values, &*self.rotations);
        let (triangle, starts_pair) = (self.triangle.as_ref(), |j: usize| j < n && !t[(j + 1, j)].is_zero());
        let slabs = cut(result, |first| first + SLAB + usize::from(starts_pair(first + SLAB - 1)));
        team.for_work::<T>(n * n * n).each_at(self.desks, slabs, |desk, (first, mut result)| {
            let (width, end) = (result.columns(), first + result.columns());
            let mut room = [MaybeUninit::uninit(); SLAB + 1];
            let mut leads = List::new(&mut room);
            leads.extend((first..end).filter(|&j| j == first || !starts_pair(j - 1)));
            substitute(triangle, values, &leads, desk.triangular.as_mut());
            for (index, &j) in leads.iter().enumerate() {
                let x = &mut desk.triangular.column_mut(index)[..end];
                rotations.iter().take_while(|rotation| rotation.row <= j).for_each(|rotation| rotation.apply(x));
                // Both parts of a real eigenvalue's vector are eigenvectors, and the larger is the more accurate.
                let peak = x[kernel::pivot(x)];
                let is_imaginary = !T::IS_COMPLEX && !starts_pair(j) && peak.im().size() > peak.re().size();
                let unit = peak.size().unit_scale();
                for part in 0..=usize::from(starts_pair(j)) {
                    for (to, x) in desk.schur.column_mut(j - first + part).iter_mut().zip(&*x) {
                        *to = if is_imaginary || part == 1 { T::real(x.im() * unit) } else { x.scale(unit).cast() };
                    }
                }
            }
            product::set(
                desk.balanced.as_mut().get(..n, ..width),
                z.get(..n, ..end),
                desk.schur.as_ref().get(..end, ..width),
            );
            for &j in leads.iter() {
                let (x, place) = (desk.triangular.column_mut(0), j - first);
                let parts = [0, usize::from(starts_pair(j))].map(|part| desk.balanced.as_ref().column(place + part));
                x[n..].fill(Zero::zero());
                for (i, (&row, &factor)) in balance.order.iter().zip(&*balance.factors).enumerate() {
                    let im = if starts_pair(j) { parts[1][i].re() } else { parts[0][i].im() };
                    x[row] = Cx::<T>::new(parts[0][i].re(), im).scale(factor);
                }
                make_unit(x);
                for (i, &x) in x[..n].iter().enumerate() {
                    result[(i, place)] = x;
                    if starts_pair(j) {
                        result[(i, place + 1)] = x.conj();
                    }
                }
            }
        });
    }

    /// The Frobenius norm of `A V - V Λ`, as a fraction of that of `a`, which is finite and not zero.
    pub(super) fn residual(
        &mut self,
        a: MatRef<'_, T>,
        values: MatRef<'_, Cx<T>>,
        v: MatRef<'_, Cx<T>>,
        team: Team<'_>,
    ) -> T::Re {
        let (n, scaled) = (a.rows(), &mut self.triangle);
        let squares = |a: MatRef<'_, Cx<T>>| {
            (0..a.columns()).fold(T::Re::zero(), |sum, j| sum + kernel::dot(a.column(j), a.column(j), 0).re())
        };
        for j in 0..n {
            scaled.column_mut(j)[..n].iter_mut().enumerate().for_each(|(i, to)| *to = a[(i, j)].cast());
        }
        let unit = largest(scaled.as_ref()).map_or(T::Re::one(), Real::unit_scale);
        rescale(scaled.as_mut(), unit);
        let slabs = (0..n).step_by(SLAB).zip(&mut *self.sums);
        team.for_work::<Cx<T>>(n * n * n).each_at(self.desks, slabs, |desk, (first, sum)| {
            let v = v.slab(first, SLAB.min(n - first));
            let mut error = desk.triangular.as_mut().slab(0, v.columns());
            load(error.as_mut(), v, team.alone());
            (0..v.columns()).for_each(|j| kernel::scale(error.column_mut(j), values[(0, first + j)].scale(unit)));
            product::subtract(error.as_mut().get(..n, ..), scaled.as_ref().get(..n, ..), v);
            *sum = squares(error.as_ref());
        });
        (self.sums.iter().fold(T::Re::zero(), |total, &sum| total + sum) / squares(scaled.as_ref())).sqrt()
    }

    /// Finds the triangle, its diagonal and the rotations from the Schur form `t`.
    fn triangulate(&mut self, t: MatRef<'_, T>) {
        let Vectors { triangle, values, rotations, .. } = self;
        rotations.clear();
        for j in 0..triangle.columns() {
            let to = triangle.column_mut(j);
            to.iter_mut().zip(t.column(j)).for_each(|(to, from)| *to = from.cast());
            values[j] = to[j];
            if let Some((row, block)) = Block::around(t, j).filter(|&(row, _)| row == j) {
                let (x, y) = (block.far_offset(), block.c.cast::<Cx<T>>());
                let unit = (x.size() + y.size()).unit_scale();
                let (x, y) = (x.scale(unit), y.scale(unit));
                let unit = (x.norm_sqr() + y.norm_sqr()).sqrt().recip();
                rotations.push(Rotation { row, x: x.scale(unit), y: y.scale(unit) });
            }
            rotations.iter().for_each(|rotation| rotation.adjoint().apply(to));
        }
        for rotation in rotations.iter() {
            let j = rotation.row;
            for i in 0..=j {
                (triangle[(i, j)], triangle[(i, j + 1)]) =
                    rotation.transposed().times(triangle[(i, j)], triangle[(i, j + 1)]);
            }
            values[j] = Block::at(t, j).upper_eigenvalue();
            values[j + 1] = values[j].conj();
        }
        (0..triangle.columns()).for_each(|j| triangle.column_mut(j)[j..].fill(Zero::zero()));
    }
}

/// Fills the first columns of `x` with the triangle's eigenvectors for the ascending indices `leads`.
#[inline(never)]
fn substitute<C: Scalar>(triangle: MatRef<'_, C>, values: &[C], leads: &[usize], x: MatMut<'_, C>) {
    let (mut x, mut row) = (x.get(.., ..leads.len()), [C::zero(); SLAB + 1]);
    let (epsilon, least) = (C::Re::epsilon(), C::Re::min_positive_value());
    let large = least.sqrt().sqrt().recip();
    clear(x.as_mut());
    for i in (0..=leads[leads.len() - 1]).rev() {
        let first = leads.partition_point(|&j| j < i);
        for (index, &j) in leads.iter().enumerate().skip(first) {
            let x = &mut x.column_mut(index)[..=j];
            // Equal eigenvalues are moved apart by a rounding error.
            let (gap, least_gap) = (values[i] - values[j], (values[j].size() * epsilon).max(least / epsilon));
            let gap = if gap.size() < least_gap { C::real(least_gap) } else { gap };
            if x[i].size() > gap.size() * large {
                let (unit, gap_unit) = (x[i].size().unit_scale(), gap.size().unit_scale());
                let quotient = x[i].scale(unit).over(gap.scale(gap_unit));
                kernel::scale_parts(x, unit / gap_unit);
                x[i] = quotient;
            } else {
                x[i] = if i == j { C::one() } else { x[i].over(gap) };
            }
            row[index] = x[i].conj();
        }
        let above = x.as_mut().get(..padded::<C>(i), first..);
        kernel::subtract(above, 0, [Outer { column: triangle.column(i), row: &row[first..] }]);
    }
}

/// Gives a working column unit length, and makes its largest element real and positive.
#[inline(never)]
fn make_unit<C: Scalar>(x: &mut [C]) {
    kernel::scale_parts(x, kernel::largest_part(x).unit_scale());
    let peak = (0..x.len()).fold(0, |peak, i| if x[i].norm_sqr() > x[peak].norm_sqr() { i } else { peak });
    let length = (kernel::dot(x, x, 0).re() * x[peak].norm_sqr()).sqrt();
    kernel::scale(x, x[peak].conj().scale(C::Re::one() / length));
    x[peak] = C::real(x[peak].re());
}
