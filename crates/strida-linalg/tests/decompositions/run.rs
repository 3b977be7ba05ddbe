//! Runs routines on a [`Matrix`], in any dtype and layout.

use std::sync::LazyLock;

use bytemuck::{cast_slice, cast_slice_mut};
use strida_element::{DType, c128};
use strida_linalg::{Basis, Operands, Problem, Refusal, Routine, Sides, Strided};
use strida_threads::Pool;

use crate::matrix::Matrix;

pub(crate) const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];
/// The most that an error's Frobenius norm may be, in units of nε. LAPACK's own tests allow a 1-norm of 10 to 25.
const LIMIT: f64 = 10.0;

static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(3));

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    RowMajor,
    ColumnMajor,
    /// Backwards along both axes, with gaps.
    Scattered,
}

/// How a routine is run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    pub(crate) threads: usize,
}

/// Aligned memory that starts as NaN, so that reading it before it is written shows.
struct Memory(Vec<Line>);

#[derive(Clone, Copy, PartialEq)]
#[repr(align(64))]
struct Line([u64; 8]);

const POISON: Line = Line([u64::MAX; 8]);

impl Memory {
    fn new(bytes: usize) -> Memory {
        Memory(vec![POISON; bytes.div_ceil(64) + 1])
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    fn element(&mut self, dtype: DType, index: usize) -> &mut [u8] {
        let offset = index * dtype.size();
        &mut cast_slice_mut(&mut self.0[offset / 64].0)[offset % 64..][..dtype.size()]
    }

    fn write(&mut self, dtype: DType, index: usize, value: c128) {
        let (wide, narrow) = ([value.re, value.im], [value.re as f32, value.im as f32]);
        let bytes: &[u8] = if dtype.real() == DType::F32 { cast_slice(&narrow) } else { cast_slice(&wide) };
        self.element(dtype, index).copy_from_slice(&bytes[..dtype.size()]);
    }

    fn read(mut self, (dtype, rows, columns): (DType, usize, usize)) -> Matrix {
        assert!(self.0.last() == Some(&POISON), "a result overran");
        Matrix::new(rows, columns, |i, j| {
            let bytes = &*self.element(dtype, i * columns + j);
            let part = |index: usize| match dtype.real() {
                DType::F32 => cast_slice::<_, f32>(bytes).get(index).map(|&part| part.into()),
                DType::F64 => cast_slice::<_, f64>(bytes).get(index).copied(),
                _ => cast_slice::<_, i64>(bytes).get(index).map(|&part| part as f64),
            };
            c128::new(part(0).unwrap(), part(1).unwrap_or(0.0))
        })
    }
}

impl Setup {
    /// Every dtype. The layout and the number of threads vary with `seed`.
    pub(crate) fn each(seed: usize) -> impl Iterator<Item = Setup> {
        DTYPES.into_iter().zip(seed..).map(|(dtype, seed)| {
            let layout = [Layout::RowMajor, Layout::ColumnMajor, Layout::Scattered][seed % 3];
            Setup { dtype, layout, threads: 1 + seed / 2 % 3 }
        })
    }

    pub(crate) fn is_complex(self) -> bool {
        self.dtype != self.dtype.real()
    }

    pub(crate) fn is_single(self) -> bool {
        self.dtype.real() == DType::F32
    }

    pub(crate) fn epsilon(self) -> f64 {
        if self.is_single() { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// A magnitude whose square overflows.
    pub(crate) fn huge(self) -> f64 {
        if self.is_single() { 1e25 } else { 1e200 }
    }

    /// `a` as the dtype holds it.
    pub(crate) fn round(self, a: &Matrix) -> Matrix {
        let round = |part: f64| if self.is_single() { f64::from(part as f32) } else { part };
        a.map(|_, _, x| c128::new(round(x.re), if self.is_complex() { round(x.im) } else { 0.0 }))
    }

    /// Requires `found` to be `expected`, within a few nε of `scale`.
    #[track_caller]
    pub(crate) fn assert_near(self, found: &Matrix, expected: &Matrix, scale: f64, what: &str) {
        let (error, n) = ((found - expected).norm(), found.rows.max(found.columns));
        let ratio = if error == 0.0 { 0.0 } else { error / scale / self.epsilon() / n as f64 };
        assert!(ratio <= LIMIT, "{what}, {self:?}: the error is {ratio:.1} nε");
    }

    #[track_caller]
    pub(crate) fn assert_orthonormal(self, q: &Matrix, what: &str) {
        let scale = q.rows as f64 / q.columns as f64;
        self.assert_near(&(&q.adjoint() * q), &Matrix::identity(q.columns), scale, &format!("orthogonality, {what}"));
    }

    fn place(self, a: &Matrix) -> (Memory, [isize; 3]) {
        let (m, n) = (a.rows as isize, a.columns as isize);
        let [first, down, across] = match self.layout {
            Layout::RowMajor => [0, n, 1],
            Layout::ColumnMajor => [0, 1, m],
            Layout::Scattered => [3 * m * n, -3 * n, -2],
        };
        let mut memory = Memory::new((3 * a.elements.len() + 1) * self.dtype.size());
        for (at, &x) in (0..).zip(&a.elements) {
            memory.write(self.dtype, (first + at / n * down + at % n * across) as usize, x);
        }
        (memory, [first * self.dtype.size() as isize, down, across])
    }

    /// The results of a routine that takes no sides.
    pub(crate) fn run<const N: usize>(self, routine: Routine, a: &Matrix) -> Result<[Matrix; N], Refusal> {
        self.run_with(routine, a, &[]).map(|results| results.try_into().unwrap())
    }

    /// The results, or a solution for each side.
    pub(crate) fn run_with(self, routine: Routine, a: &Matrix, sides: &[Matrix]) -> Result<Vec<Matrix>, Refusal> {
        let Setup { dtype, threads, .. } = self;
        let (m, n, k, real) = (a.rows, a.columns, a.rows.min(a.columns), dtype.real());
        let (complex, columns) =
            (if self.is_single() { DType::C64 } else { DType::C128 }, sides.first().map_or(0, |b| b.columns));
        let width = |basis, side| if basis == Basis::Full { side } else { k };
        let shapes = match routine {
            Routine::Cholesky { .. } | Routine::Inverse => vec![(dtype, n, n)],
            Routine::Solve { .. } | Routine::TriangularSolve { .. } => vec![(dtype, n, columns); sides.len()],
            Routine::Lu => vec![(dtype, m, n), (DType::I64, 1, m), (dtype, 1, 1)],
            Routine::Qr(None) => vec![(dtype, k, n)],
            Routine::Qr(Some(basis)) => vec![(dtype, m, width(basis, m)), (dtype, width(basis, m), n)],
            Routine::Svd(None) | Routine::Eigh { vectors: false, .. } => vec![(real, 1, k)],
            Routine::Svd(Some(basis)) => vec![(dtype, m, width(basis, m)), (real, 1, k), (dtype, width(basis, n), n)],
            Routine::Eigh { .. } => vec![(real, 1, n), (dtype, n, n)],
            Routine::Eig { vectors: false } => vec![(complex, 1, n)],
            Routine::Eig { .. } => vec![(complex, 1, n), (complex, n, n)],
        };
        let mut results: Vec<_> = shapes.iter().map(|(dtype, m, n)| Memory::new(m * n * dtype.size())).collect();
        let mut inputs: Vec<_> = [a].into_iter().chain(sides).map(|matrix| self.place(matrix)).collect();
        let inputs: Vec<_> = inputs
            .iter_mut()
            .map(|(memory, [first, down, across])| (memory.start().wrapping_offset(*first) as usize, [*down, *across]))
            .collect();
        let starts: Vec<_> = results.iter_mut().map(Memory::start).collect();
        let outputs: Vec<_> = starts.iter().map(|&start| (start as usize, [columns as isize, 1])).collect();
        let strided = |(start, strides): (usize, _)| Strided { start: start as *mut u8, strides };
        let sides = Sides { columns, at: &|index| [inputs[index + 1], outputs[index]].map(strided) };

        let problem = Problem { routine, dtype, rows: m, columns: n, threads };
        let mut scratch = Memory::new(problem.scratch_bytes());
        // SAFETY: each operand has the type and shape that the routine names.
        unsafe { problem.run(&Operands { a: strided(inputs[0]), results: &starts, sides }, scratch.start(), &POOL) }?;
        assert!(scratch.0.last() == Some(&POISON), "the scratch overran");
        Ok(results.into_iter().zip(shapes).map(|(memory, shape)| memory.read(shape)).collect())
    }
}
