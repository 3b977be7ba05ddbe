//! A planned copy of a box with many axes, between an operand and a buffer.

use std::cmp::Reverse;

use strida_core::{DType, PerAxis};
use strida_kernels::copy_matrix;
use strida_kernels::index::{Mover, Runs, Side, mover};
use strida_threads::{Pool, SharedPtr};

use crate::axes::take_digit;
use crate::blocks::offsets;
use crate::copy::{Edge, as_matrices};
use crate::task::{BYTE_COST, Split};

/// The fewest elements that repay a call of [`copy_matrix`].
const MATRIX_LEN: usize = 64;
/// The runs that a table should list. More share the cost of a call, and take longer to plan.
const TABLE_LEN: usize = 128;

pub(super) struct Transfer {
    size: usize,
    /// The loops around the leaf, outermost first.
    loops: PerAxis<Edge>,
    leaf: Leaf,
    split: Split,
}

enum Leaf {
    Matrix([Edge; 2]),
    /// For axes that are all short: the offsets of each run on both sides, in bytes.
    Table {
        mover: Mover,
        bytes: usize,
        from: Vec<isize>,
        to: Vec<isize>,
    },
}

impl Transfer {
    /// `edges` are in the order of the destination. The loops follow the source if it is the one that `is_far`.
    pub(super) fn new(dtype: DType, edges: impl Iterator<Item = Edge>, is_far: bool, threads: usize) -> Transfer {
        let size = dtype.size();
        let (mut loops, [rows, columns]) = as_matrices(edges);
        let len = loops.iter().fold(rows.len * columns.len, |len, edge| len * edge.len);
        let mut leaf = Leaf::Matrix([rows, columns]);
        if rows.len * columns.len < MATRIX_LEN && !loops.is_empty() {
            let is_run = (columns.from, columns.to) == (1, 1);
            let mut listed: PerAxis<_> = [rows].into_iter().chain((!is_run).then_some(columns)).collect();
            // Each side in turn adds its densest axis, so that both use the whole of the cache lines that they touch.
            while listed.iter().map(|edge| edge.len).product::<usize>() < TABLE_LEN {
                let step =
                    |edge: &Edge| if listed.len().is_multiple_of(2) { edge.to } else { edge.from }.unsigned_abs();
                let Some(next) = (0..loops.len()).min_by_key(|&axis| step(&loops[axis])) else { break };
                listed.push(loops.remove(next));
            }
            listed.sort_by_key(|edge| Reverse(edge.to.unsigned_abs()));
            let table = |stride: fn(&Edge) -> isize| {
                offsets(listed.iter().map(|edge| (0..edge.len).map(move |at| (at * size) as isize * stride(edge))))
            };
            let (mover, bytes) =
                (mover(None, dtype).expect("any dtype moves"), if is_run { columns.len } else { 1 } * size);
            leaf = Leaf::Table { mover, bytes, from: table(|edge| edge.from), to: table(|edge| edge.to) };
        }
        if is_far {
            loops.sort_by_key(|edge| Reverse(edge.from.unsigned_abs()));
        }
        let leaves: usize = loops.iter().map(|edge| edge.len).product();
        Transfer { size, loops, leaf, split: Split::new(leaves, len / leaves * 4 * size * BYTE_COST, threads) }
    }

    /// # Safety
    ///
    /// Both sides are valid at every position of the box, and nothing else uses the destination.
    pub(super) unsafe fn run(&self, from: *const u8, to: *mut u8, pool: &Pool) {
        let (from, to) = (SharedPtr::new(from), SharedPtr::new(to));
        self.split.run(pool, |_, claims| {
            for mut number in claims.flatten() {
                let (mut from, mut to) = (from.get(), to.get());
                for edge in self.loops.iter().rev() {
                    let bytes = (take_digit(&mut number, edge.len) * self.size) as isize;
                    (from, to) = (from.wrapping_offset(bytes * edge.from), to.wrapping_offset(bytes * edge.to));
                }
                // SAFETY: each leaf is a part of the box, which one thread claims.
                unsafe { self.copy_leaf(from, to) };
            }
        });
    }

    unsafe fn copy_leaf(&self, from: *mut u8, to: *mut u8) {
        // SAFETY: the caller vouches for the leaf.
        unsafe {
            match &self.leaf {
                Leaf::Matrix(edges) => {
                    let shape = edges.map(|edge| edge.len);
                    copy_matrix(self.size, from, edges.map(|edge| edge.from), to, edges.map(|edge| edge.to), shape);
                }
                Leaf::Table { mover, bytes, from: sources, to: targets } => {
                    let side = |origin, offsets| Side { origin, offsets, is_dense: false };
                    mover(&Runs { to: side(to, targets), from: side(from, sources), bytes: *bytes, repeats: false });
                }
            }
        }
    }
}
