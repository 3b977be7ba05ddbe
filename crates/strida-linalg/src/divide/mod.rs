//! Divide and conquer, for the eigenvectors of a symmetric tridiagonal matrix and the singular vectors of a bidiagonal
//! one.
//!
//! Either matrix is two smaller ones and a link of rank one (Gu and Eisenstat, 1995). Small blocks go to the QR
//! iteration. If that stalls, the halving goes on down to single elements, so nothing can fail to converge. Values are
//! always `f64`; only the vectors have the matrix's own precision.

mod leaf;
mod merge;
mod secular;

use std::mem::MaybeUninit;

use strida_threads::MAX_THREADS;

use self::leaf::LEAF;
use self::merge::{Merge, PRODUCT_COLUMNS};
use crate::arena::Arena;
use crate::condense::Band;
use crate::list::List;
use crate::matrix::{COPY_WORK, set_identity, slabs};
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// The time to find all the values, for each element of a square matrix, in multiply-adds.
const SECULAR_WORK: usize = 64;

/// The most columns in a bidiagonal leaf, whose sweeps take twice as long as a tridiagonal one's.
const SVD_LEAF: usize = 8;

/// The levels of halving that give the largest team a subtree for each thread.
const MAX_DEPTH: usize = MAX_THREADS.next_power_of_two().ilog2() as usize;

/// Smaller elements of a normalised matrix count as zero. In a block of them, [`secular::FLOOR`] would underflow.
const NEGLIGIBLE: f64 = 1e-280;

/// What a [`Band`] stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Tridiagonal,
    Bidiagonal,
}

pub(crate) struct Divide<'a, R> {
    kind: Kind,
    has_vectors: bool,
    /// The eigenvectors, or the right singular vectors. If only values are wanted, just their first and last rows.
    right: MatMut<'a, R>,
    left: Option<MatMut<'a, R>>,
    spare: MatMut<'a, R>,
    desks: &'a mut [MatMut<'a, R>],
    merges: &'a mut [Merge<'a>],
    order: List<'a, usize>,
}

/// The values, and perhaps the vectors, in no particular order.
pub(crate) struct Spectrum<'a, R> {
    pub(crate) values: &'a mut [f64],
    /// The indices of the values: ascending for eigenvalues, and descending for singular values.
    order: &'a [usize],
    pub(crate) right: MatRef<'a, R>,
    pub(crate) left: Option<MatRef<'a, R>>,
}

impl<'a, R: Real> Divide<'a, R> {
    pub(crate) fn new(arena: &mut Arena<'a>, kind: Kind, n: usize, has_vectors: bool, threads: usize) -> Self {
        let rows = if has_vectors { n } else { 2 };
        Divide {
            kind,
            has_vectors,
            right: arena.matrix(rows, n),
            left: (has_vectors && kind == Kind::Bidiagonal).then(|| arena.matrix(n, n)),
            spare: arena.matrix(rows, n),
            desks: arena.desks(threads, n, PRODUCT_COLUMNS.min(n)),
            merges: arena.per_thread(threads, |arena| Merge::new(arena, n)),
            order: arena.list(n),
        }
    }

    pub(crate) fn solve<'b>(&'b mut self, band: Band<'b>, team: Team<'_>) -> Spectrum<'b, R> {
        let Band { diagonal: values, beside } = band;
        values.iter_mut().chain(&mut *beside).filter(|x| x.abs() < NEGLIGIBLE).for_each(|x| *x = 0.0);
        let (kind, has_vectors, n) = (self.kind, self.has_vectors, values.len());
        let Divide { right, left, spare, desks, merges, order, .. } = self;
        let team = team.for_work::<f64>(n * n * SECULAR_WORK);
        if has_vectors {
            let slabs =
                left.iter_mut().chain([&mut *right]).flat_map(|all| slabs(all.as_mut(), team.step(n, n.max(1), 1)));
            team.each(slabs, |(first, slab)| set_identity(slab, first));
        } else {
            (0..n).for_each(|j| right.column_mut(j).fill(R::one()));
        }

        let mut root = Node {
            kind,
            first_row: has_vectors.then_some(0),
            values,
            beside,
            right: right.as_mut(),
            left: left.as_mut().map(MatMut::as_mut),
            spare: spare.as_mut(),
        };
        // Threads first take whole subtrees, and then share each of the merges above them.
        let depth = team.threads().next_power_of_two().ilog2() as usize;
        let mut room = [const { MaybeUninit::uninit() }; MAX_THREADS];
        let mut seats = List::new(&mut room);
        seats.extend(merges.iter_mut().zip(desks.iter_mut()));
        team.each_at(&mut seats, root.as_mut().subtrees(depth), |(merge, desk), subtree| {
            subtree.solve(merge, desk, team.alone());
        });
        root.conquer(depth, &mut merges[0], desks, team);

        order.refill(0..n);
        sort(order, values);
        if kind == Kind::Bidiagonal {
            order.reverse();
        }
        Spectrum { values, order, right: right.as_ref(), left: left.as_ref().map(|left| left.as_ref()) }
    }
}

impl<R: Real> Spectrum<'_, R> {
    /// Writes the values in order to a row, times `scale`.
    pub(crate) fn store_values(&self, mut to: MatMut<'_, R>, scale: R) {
        self.order.iter().enumerate().for_each(|(j, &index)| to[(0, j)] = R::of(self.values[index] * scale.wide()));
    }

    /// Writes `vectors` in order to the top left of a working matrix, and makes the rest of it the identity.
    pub(crate) fn load_vectors<T: Scalar<Re = R>>(&self, to: MatMut<'_, T>, vectors: MatRef<'_, R>, team: Team<'_>) {
        let ((rows, columns), n) = (to.shape(), self.order.len());
        let team = team.for_work::<T>(rows * columns * COPY_WORK);
        team.each(slabs(to, team.step(columns, columns.max(1), 1)), |(first, mut slab)| {
            for j in first..first + slab.columns() {
                let to = slab.column_mut(j - first);
                let from = self.order.get(j).map_or(&[][..], |&index| &vectors.column(index)[..n]);
                to.iter_mut().zip(from).for_each(|(to, &from)| *to = T::real(from));
                to[from.len()..].fill(T::zero());
                if j >= n {
                    to[j] = T::one();
                }
            }
        });
    }
}

/// Puts indices in the ascending order of their `values`, and in their own where those are equal. A stable sort would
/// allocate.
fn sort(indices: &mut [usize], values: &[f64]) {
    indices.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]).then(a.cmp(&b)));
}

/// A diagonal block of the matrix, with its columns of the vectors. A bidiagonal block that does not reach the end of
/// the matrix has one more column than rows, and its last right vector spans its null space.
struct Node<'a, R> {
    kind: Kind,
    /// Where the block's rows of the vectors start, if they are kept.
    first_row: Option<usize>,
    /// The diagonal, which becomes the values.
    values: &'a mut [f64],
    beside: &'a [f64],
    right: MatMut<'a, R>,
    left: Option<MatMut<'a, R>>,
    spare: MatMut<'a, R>,
}

impl<'a, R: Real> Node<'a, R> {
    fn as_mut(&mut self) -> Node<'_, R> {
        let (right, left, spare) = (self.right.as_mut(), self.left.as_mut().map(MatMut::as_mut), self.spare.as_mut());
        Node {
            kind: self.kind,
            first_row: self.first_row,
            values: self.values,
            beside: self.beside,
            right,
            left,
            spare,
        }
    }

    fn is_small(&self) -> bool {
        self.right.columns() <= if self.kind == Kind::Tridiagonal { LEAF } else { SVD_LEAF }
    }

    /// The columns of the first half. A bidiagonal block's link is the row that ends there, which is in neither half.
    fn half(&self) -> usize {
        self.values.len() / 2 + usize::from(self.kind == Kind::Bidiagonal)
    }

    fn split(self) -> [Node<'a, R>; 2] {
        let (half, rows) = (self.half(), self.values.len() / 2);
        let Node { kind, first_row, beside, .. } = self;
        let (values, right, spare) =
            (self.values.split_at_mut(half), self.right.split_at_column(half), self.spare.split_at_column(half));
        let left = self.left.map(|left| left.split_at_column(half)).unzip();
        let (later_row, later) = (first_row.map(|row| row + half), beside.get(half..).unwrap_or_default());
        [
            Node {
                kind,
                first_row,
                values: &mut values.0[..rows],
                beside,
                right: right.0,
                left: left.0,
                spare: spare.0,
            },
            Node {
                kind,
                first_row: later_row,
                values: values.1,
                beside: later,
                right: right.1,
                left: left.1,
                spare: spare.1,
            },
        ]
    }

    /// Takes a tridiagonal block's link out of the two diagonal elements that it also covers.
    fn unlink(&mut self) {
        let half = self.half();
        if self.kind == Kind::Tridiagonal {
            self.values[half - 1..=half].iter_mut().for_each(|value| *value -= self.beside[half - 1].abs());
        }
    }

    fn solve(mut self, merge: &mut Merge<'_>, desk: &mut MatMut<'_, R>, team: Team<'_>) {
        let is_solved = self.values.len() <= usize::from(self.kind == Kind::Tridiagonal);
        if is_solved || (self.is_small() && self.solve_leaf()) {
            return;
        }
        self.unlink();
        for half in self.as_mut().split() {
            half.solve(merge, desk, team);
        }
        merge.run(self, std::slice::from_mut(desk), team);
    }

    /// The nodes that lie `depth` levels down, or are small sooner.
    fn subtrees(self, depth: usize) -> impl Iterator<Item = Self> {
        // The second halves that are still to be visited, by the levels that are left below them.
        let mut waiting = [const { None }; MAX_DEPTH + 1];
        waiting[depth] = Some(self);
        std::iter::from_fn(move || {
            let (mut depth, mut node) = (0..=depth).find_map(|depth| Some((depth, waiting[depth].take()?)))?;
            while depth > 0 && !node.is_small() {
                node.unlink();
                let [first, second] = node.split();
                depth -= 1;
                (node, waiting[depth]) = (first, Some(second));
            }
            Some(node)
        })
    }

    /// Solves the block, given that those from [`Node::subtrees`] are solved.
    fn conquer(mut self, depth: usize, merge: &mut Merge<'_>, desks: &mut [MatMut<'_, R>], team: Team<'_>) {
        if depth > 0 && !self.is_small() {
            for half in self.as_mut().split() {
                half.conquer(depth - 1, merge, desks, team);
            }
            merge.run(self, desks, team);
        }
    }
}
