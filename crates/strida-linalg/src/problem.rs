//! The crate's interface, which is not generic: what to compute, and where the operands lie.

use strida_element::{DType, c64, c128};
use strida_threads::{MAX_THREADS, Pool};

use crate::Refusal;
use crate::arena::Arena;
use crate::scalar::Scalar;
use crate::team::Team;
use crate::triangular::Form;
use crate::view::{MatMut, MatRef, View};
use crate::{cholesky, eig, eigh, lu, qr, solve, svd};

/// What is computed from an m × n matrix, where k is the smaller of the two. Each variant lists its results.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Routine {
    /// The triangular factor, from the same triangle of a Hermitian matrix.
    Cholesky { upper: bool },
    /// The solutions of a triangular system, for [`Sides`] with this many columns in all.
    TriangularSolve { form: Form, sides: usize },
    /// L and U in one matrix; the rows in the order that they were taken, as `i64`; and the parity of that order.
    Lu,
    /// The solutions for [`Sides`] with this many columns in all.
    Solve { sides: usize },
    /// The inverse.
    Inverse,
    /// Q and R, or the k × n R alone.
    Qr(Option<Basis>),
    /// U, the real and descending S, and Vᴴ; or S alone.
    Svd(Option<Basis>),
    /// The real and ascending eigenvalues, from one triangle of a Hermitian matrix, and perhaps the eigenvectors.
    Eigh { upper: bool, vectors: bool },
    /// The complex eigenvalues, and perhaps the complex eigenvectors.
    Eig { vectors: bool },
}

/// How many columns an orthonormal factor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// As many as the shorter side of the matrix.
    Thin,
    /// As many as it has rows.
    Full,
}

/// Where a matrix lies.
#[derive(Clone, Copy, Debug)]
pub struct Strided {
    /// Its first element.
    pub start: *mut u8,
    /// The elements from one row to the next, and from one column to the next.
    pub strides: [isize; 2],
}

/// The right-hand sides of a solve, which may be several matrices.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    /// The columns in each.
    pub columns: usize,
    /// The side with an index, and the place for its solution.
    pub at: &'a (dyn Fn(usize) -> [Strided; 2] + Sync),
}

impl Sides<'_> {
    /// For a routine that takes none.
    pub const NONE: Sides<'static> = Sides { columns: 0, at: &|_| unreachable!("there are no sides") };
}

/// The addresses for one run.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    /// The matrix.
    pub a: Strided,
    /// The results that [`Routine`] lists, each dense and row-major. Solutions go where the sides say instead.
    pub results: &'a [*mut u8],
    /// The right-hand sides.
    pub sides: Sides<'a>,
}

/// A routine for matrices of one dtype and shape.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// What is computed. Only LU, QR and the SVD take a matrix that is not square.
    pub routine: Routine,
    /// `f32`, `f64` or a complex dtype. Any other panics.
    pub dtype: DType,
    /// The rows of the matrix.
    pub rows: usize,
    /// Its columns.
    pub columns: usize,
    /// The most threads to use, from 1. The last bits of a large result depend on it.
    pub threads: usize,
}

impl Problem {
    /// The scratch memory that [`Problem::run`] needs, in whole cache lines, or `usize::MAX` if that overflows.
    pub fn scratch_bytes(&self) -> usize {
        let mut arena = Arena::measuring();
        self.start(&mut arena, None).expect("only a run can fail");
        arena.used()
    }

    /// Writes every element of the results, unless it fails.
    ///
    /// # Safety
    ///
    /// The operands are aligned, and valid for the shapes that the problem implies. `scratch` is aligned to 64 bytes
    /// and valid for [`Problem::scratch_bytes`]. Nothing else uses it or the results. Both are initialised, to any
    /// bytes.
    pub unsafe fn run(&self, operands: &Operands<'_>, scratch: *mut u8, pool: &Pool) -> Result<(), Refusal> {
        // SAFETY: the caller vouches for the scratch.
        self.start(&mut unsafe { Arena::new(scratch) }, Some((operands, pool)))
    }

    fn start(&self, arena: &mut Arena<'_>, run: Option<(&Operands<'_>, &Pool)>) -> Result<(), Refusal> {
        match self.dtype {
            DType::F32 => self.start_as::<f32>(arena, run),
            DType::F64 => self.start_as::<f64>(arena, run),
            DType::C64 => self.start_as::<c64>(arena, run),
            DType::C128 => self.start_as::<c128>(arena, run),
            dtype => panic!("{dtype} matrices cannot be decomposed"),
        }
    }

    /// Takes the routine's memory from `arena`, and runs it if there are operands.
    fn start_as<T: Scalar>(&self, arena: &mut Arena<'_>, run: Option<(&Operands<'_>, &Pool)>) -> Result<(), Refusal> {
        let Problem { rows: m, columns: n, .. } = *self;
        let threads = self.threads.min(MAX_THREADS);
        let go = |driver: &mut dyn Driver<T>| {
            let Some((&Operands { a, results, sides }, pool)) = run else { return Ok(()) };
            // SAFETY: the caller of `run` vouches for the matrix.
            let a = unsafe { a.view(m, n) };
            driver.run(Call { a, results: Results(results.iter()), sides, team: Team::new(pool, threads) })
        };
        match self.routine {
            Routine::Cholesky { upper } => go(&mut cholesky::Cholesky::new(arena, n, upper)),
            Routine::TriangularSolve { form, sides } => go(&mut solve::Triangular::new(arena, n, form, sides, threads)),
            Routine::Lu => go(&mut lu::Lu::new(arena, m, n, threads)),
            Routine::Solve { sides } => go(&mut solve::General::new(arena, n, sides, threads)),
            Routine::Inverse => go(&mut solve::Inverse::new(arena, n, threads)),
            Routine::Qr(basis) => go(&mut qr::Qr::new(arena, m, n, basis, threads)),
            Routine::Svd(basis) => go(&mut svd::Svd::new(arena, m, n, basis, threads)),
            Routine::Eigh { upper, vectors } => go(&mut eigh::Eigh::new(arena, n, upper, vectors, threads)),
            Routine::Eig { vectors } => go(&mut eig::Eig::new(arena, n, vectors, threads)),
        }
    }
}

impl Strided {
    /// # Safety
    ///
    /// A matrix of this type and shape lies here, and may be borrowed as `B` says.
    pub(crate) unsafe fn view<T, B>(self, rows: usize, columns: usize) -> View<T, B> {
        let start = if rows == 0 || columns == 0 { std::ptr::dangling_mut() } else { self.start.cast() };
        // SAFETY: the caller's promise is passed on.
        unsafe { View::new(start, [rows, columns], self.strides) }
    }
}

/// A routine with its working memory, which is good for one run.
pub(crate) trait Driver<T> {
    fn run(&mut self, call: Call<'_, T>) -> Result<(), Refusal>;
}

/// What a [`Driver`] runs on.
pub(crate) struct Call<'a, T> {
    pub(crate) a: MatRef<'a, T>,
    pub(crate) results: Results<'a>,
    pub(crate) sides: Sides<'a>,
    pub(crate) team: Team<'a>,
}

/// The results that are still to be claimed.
pub(crate) struct Results<'a>(std::slice::Iter<'a, *mut u8>);

impl<'a> Results<'a> {
    /// Claims the next result.
    ///
    /// # Safety
    ///
    /// It has this type and shape, according to [`Routine`].
    pub(crate) unsafe fn next<T>(&mut self, rows: usize, columns: usize) -> MatMut<'a, T> {
        let start = *self.0.next().expect("each result has an address");
        // SAFETY: the caller of `Problem::run` gave up this memory, and it is claimed once.
        unsafe { Strided { start, strides: [columns as isize, 1] }.view(rows, columns) }
    }
}
