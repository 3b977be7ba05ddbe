//! Runs a routine on matrices that it lays out in memory.

use num_complex::Complex64;
use strida_element::DType;
use strida_stacks::{Failure, Routine, Stack, Worker, plan};

use crate::matrix::Matrix;

/// The byte that fills memory at first. As a float it is NaN.
const UNWRITTEN: u8 = 0xff;
/// The bytes after each result that must stay unwritten.
const GUARD: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    RowMajor,
    ColumnMajor,
    /// With gaps, and with every axis reversed.
    Sparse,
    /// With the batch as the densest axis.
    Interleaved,
    /// With a batch of two axes that do not merge, the second of length 3.
    Uneven,
    /// The first matrix, at every place in the batch.
    Broadcast,
    /// The first row of each matrix, in every row.
    RepeatedRow,
}

struct Memory {
    dtype: DType,
    words: Vec<u64>,
}

impl Memory {
    fn new(dtype: DType, bytes: usize) -> Memory {
        Memory { dtype, words: vec![u64::from_ne_bytes([UNWRITTEN; 8]); bytes.div_ceil(8)] }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: any words are also bytes.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), 8 * self.words.len()) }
    }

    fn parts(&mut self, index: usize) -> impl Iterator<Item = &mut [u8]> {
        let dtype = self.dtype;
        self.bytes()[index * dtype.size()..][..dtype.size()].chunks_mut(dtype.real().size())
    }

    fn set(&mut self, index: usize, value: Complex64) {
        for (bytes, part) in self.parts(index).zip([value.re, value.im]) {
            match bytes.len() {
                4 => bytes.copy_from_slice(&(part as f32).to_ne_bytes()),
                _ => bytes.copy_from_slice(&part.to_ne_bytes()),
            }
        }
    }

    fn get(&mut self, index: usize) -> Complex64 {
        let dtype = self.dtype.real();
        let mut parts = self.parts(index).map(|bytes| match dtype {
            DType::F32 => f32::from_ne_bytes(bytes.try_into().unwrap()).into(),
            DType::F64 => f64::from_ne_bytes(bytes.try_into().unwrap()),
            _ => i64::from_ne_bytes(bytes.try_into().unwrap()) as f64,
        });
        Complex64::new(parts.next().unwrap(), parts.next().unwrap_or(0.0))
    }
}

/// The memory, the byte that its element at index zero starts at, and its layout.
fn lay_out(dtype: DType, matrices: &[Matrix], layout: Layout) -> (Memory, usize, Stack) {
    let [count, m, n] = [matrices.len(), matrices[0].rows, matrices[0].columns].map(|len| len as isize);
    let (inner, [outer_stride, inner_stride, down, across]) = match layout {
        Layout::RowMajor => (count, [0, m * n, n, 1]),
        Layout::ColumnMajor => (count, [0, m * n, 1, m]),
        Layout::Sparse => (count, [0, -m * (2 * n + 1) - 3, -2 * n - 1, -2]),
        Layout::Interleaved => (count, [0, 1, n * count, count]),
        Layout::Uneven => (3, [m * n, count / 3 * m * n, n, 1]),
        Layout::Broadcast => (count, [0, 0, n, 1]),
        Layout::RepeatedRow => (count, [0, n, 0, 1]),
    };
    let axes = [(count / inner, outer_stride), (inner, inner_stride), (m, down), (n, across)];
    let origin: isize = axes.iter().map(|(len, stride)| (1 - len) * stride.min(&0)).sum();
    let len = 1 + axes.iter().map(|(len, stride)| (len - 1) * stride.abs()).sum::<isize>();
    let mut memory = Memory::new(dtype, len as usize * dtype.size());
    // Last to first, so that the first of several elements in one place is the one that stays.
    for (number, matrix) in (0..count).rev().zip(matrices.iter().rev()) {
        for index in (0..m * n).rev() {
            let start = origin + number / inner * outer_stride + number % inner * inner_stride;
            memory.set((start + index / n * down + index % n * across) as usize, matrix.elements[index as usize]);
        }
    }
    let [outer, inner, rows, columns] = axes.map(|(len, stride)| (len as usize, stride));
    (memory, origin as usize * dtype.size(), Stack { batch: vec![outer, inner], rows, columns })
}

fn result_shapes(routine: Routine, dtype: DType, a: &Matrix, b: Option<&Matrix>) -> Vec<(DType, usize, usize)> {
    let (m, n, k) = (a.rows, a.columns, a.rows.min(a.columns));
    let (values, side) = ((dtype.real(), 1, k), |full, len| if full { len } else { k });
    match routine {
        Routine::Lu => vec![(dtype, m, n), (DType::I64, m, 1), (dtype, 1, 1)],
        Routine::Determinant => vec![(dtype, 1, 1)],
        Routine::Qr { vectors: true, full } => vec![(dtype, m, side(full, m)), (dtype, side(full, m), n)],
        Routine::Qr { .. } => vec![(dtype, k, n)],
        Routine::Svd { vectors: true, full } => vec![(dtype, m, side(full, m)), values, (dtype, side(full, n), n)],
        Routine::Eigh { vectors: true, .. } => vec![values, (dtype, n, n)],
        Routine::Svd { .. } | Routine::Eigh { .. } => vec![values],
        _ => vec![(dtype, b.unwrap_or(a).rows, b.unwrap_or(a).columns)],
    }
}

/// Each matrix's results. The groups run two at a time from last to first, so that a stray write would stay.
pub(crate) fn run_laid_out(
    routine: Routine,
    dtype: DType,
    operands: &[(&[Matrix], Layout)],
) -> Result<Vec<Vec<Matrix>>, Failure> {
    let count = operands[0].0.len();
    let mut inputs: Vec<_> = operands.iter().map(|&(matrices, layout)| lay_out(dtype, matrices, layout)).collect();
    let program = plan(routine, dtype, &inputs[0].2, inputs.get(1).map(|input| &input.2));
    let shapes = result_shapes(routine, dtype, &operands[0].0[0], operands.get(1).map(|b| &b.0[0]));
    let result_bytes = |&(dtype, m, n): &(DType, usize, usize)| count * m * n * dtype.size();
    let mut outputs: Vec<_> = shapes.iter().map(|shape| Memory::new(shape.0, result_bytes(shape) + GUARD)).collect();
    let mut work = vec![UNWRITTEN; program.workspace_bytes() + 64];

    let from = [0, operands.len() - 1].map(|index| {
        let (memory, origin, _) = &mut inputs[index];
        memory.words.as_ptr().cast::<u8>().wrapping_add(*origin)
    });
    let to = [0, 1, 2].map(|index| outputs.get_mut(index).map_or(std::ptr::null_mut(), |to| to.bytes().as_mut_ptr()));
    let work = work.as_mut_ptr().map_addr(|address| address.next_multiple_of(64));
    // SAFETY: the operands, results and workspace were all made for this program.
    let mut worker = unsafe { Worker::new(&program, from, to, work) };
    let runs = (0..program.groups()).step_by(2).rev().map(|first| first..program.groups().min(first + 2));
    if let Some(failure) = runs.filter_map(|groups| worker.run(groups).err()).min() {
        return Err(failure);
    }

    for (output, shape) in outputs.iter_mut().zip(&shapes) {
        assert!(output.bytes()[result_bytes(shape)..].iter().all(|&byte| byte == UNWRITTEN), "{routine:?} overran");
    }
    let results = |number: usize| {
        let read =
            |(output, &(_, m, n)): (&mut Memory, _)| Matrix::new(m, n, |i, j| output.get((number * m + i) * n + j));
        outputs.iter_mut().zip(&shapes).map(read).collect()
    };
    Ok((0..count).map(results).collect())
}

/// As [`run_laid_out`], on row-major operands.
pub(crate) fn run(routine: Routine, dtype: DType, operands: &[&[Matrix]]) -> Result<Vec<Vec<Matrix>>, Failure> {
    run_laid_out(routine, dtype, &operands.iter().map(|&matrices| (matrices, Layout::RowMajor)).collect::<Vec<_>>())
}
