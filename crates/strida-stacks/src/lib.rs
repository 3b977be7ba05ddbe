//! Strida's decompositions of small matrices, one in each lane of a vector.
//!
//! A *group* is as many matrices as a vector has lanes. It is transposed into a workspace where each element is one
//! vector, a textbook algorithm runs on those vectors as if they were numbers, and the results are transposed out.
//! Where the textbook branches, a mask chooses in each lane, so a matrix's bits never depend on the rest of its group.
//!
//! Each routine is planned by a function that lays out the workspace and says where every element comes from and goes.
//! Transposed, upper, wide and right-sided forms are only other such tables, and share one algorithm.

mod cholesky;
mod determinant;
mod eigh;
mod householder;
mod iteration;
mod lanes;
mod lu;
mod matrix;
mod number;
mod packing;
mod pivot;
mod program;
mod qr;
mod route;
mod scaling;
mod solve;
mod svd;
mod transfer;

pub use program::{Program, Worker};
use strida_element::DType;
pub use strida_element::Refusal;

/// The most rows of `a` in [`Routine::Lu`], and the most singular values or eigenvalues.
pub const MAX_SIDE: usize = 64;

/// What is computed from each matrix `a`, which is m × n. Its shorter side is k.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Routine {
    /// The upper or lower Cholesky factor, from the same triangle.
    Cholesky { upper: bool },
    /// The solution of a triangular system.
    Triangular(Triangular),
    /// L and U in one matrix; the order of the rows, as `i64`; and its parity.
    Lu,
    /// The determinant.
    Determinant,
    /// The `x` for which `a x = b`.
    Solve,
    /// The inverse.
    Inverse,
    /// Perhaps Q, and then R.
    Qr { vectors: bool, full: bool },
    /// Perhaps U, then the descending singular values, and then perhaps Vᴴ.
    Svd { vectors: bool, full: bool },
    /// The ascending eigenvalues, from one triangle, and then perhaps the eigenvectors as columns.
    Eigh { upper: bool, vectors: bool },
}

/// The form of a triangular system.
#[derive(Clone, Copy, Debug)]
pub struct Triangular {
    /// Whether the upper triangle of `a` is read, rather than the lower.
    pub upper: bool,
    /// Whether the system is `x a = b`, rather than `a x = b`.
    pub right: bool,
    /// Whether the triangle is transposed first.
    pub transpose: bool,
    /// Whether the triangle is conjugated first.
    pub conjugate: bool,
    /// Whether the diagonal is taken to be ones, and is not read.
    pub unit_diagonal: bool,
}

/// A length, and a stride in elements.
pub type Axis = (usize, isize);

/// The layout of a stack of matrices. No axis is empty.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The axes that count the matrices, outermost first.
    pub batch: Vec<Axis>,
    /// The axis that counts a matrix's rows.
    pub rows: Axis,
    /// The axis that counts its columns.
    pub columns: Axis,
}

/// A matrix that was refused. The least of several is the first in the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure {
    /// Its place in the batch, in row-major order.
    pub matrix: usize,
    /// The reason.
    pub refusal: Refusal,
}

/// Plans `routine` on `a`, and on `b` if it is a solve. Both have the same batch shape, and the results are row-major.
///
/// # Panics
///
/// The dtype is not `f32`, `f64` or complex, the shapes do not suit the routine, or a side exceeds [`MAX_SIDE`].
pub fn plan(routine: Routine, dtype: DType, a: &Stack, b: Option<&Stack>) -> Program {
    let mut program = Program::new(dtype, a);
    let b = || b.expect("a solve has a right-hand side");
    match routine {
        Routine::Cholesky { upper } => cholesky::plan(&mut program, a, upper),
        Routine::Triangular(form) => solve::plan_triangular(&mut program, a, b(), form),
        Routine::Lu => lu::plan(&mut program, a),
        Routine::Determinant => determinant::plan(&mut program, a),
        Routine::Solve => solve::plan_general(&mut program, a, b()),
        Routine::Inverse => solve::plan_inverse(&mut program, a),
        Routine::Qr { vectors, full } => qr::plan(&mut program, a, vectors, full),
        Routine::Svd { vectors, full } => svd::plan(&mut program, a, vectors, full),
        Routine::Eigh { upper, vectors } => eigh::plan(&mut program, a, upper, vectors),
    }
    program
}

/// The matrices of `dtype` in a group.
pub fn group_len(dtype: DType) -> usize {
    lanes::vector_bytes() / dtype.real().size()
}

impl Stack {
    /// Row-major matrices of `[rows, columns]`, one for each of this stack's.
    fn results(&self, [rows, columns]: [usize; 2]) -> Stack {
        let batch = vec![(self.count(), (rows * columns) as isize)];
        Stack { batch, rows: (rows, columns as isize), columns: (columns, 1) }
    }

    fn count(&self) -> usize {
        self.batch.iter().map(|axis| axis.0).product()
    }

    fn shape(&self) -> [usize; 2] {
        [self.rows.0, self.columns.0]
    }

    fn transposed_if(&self, transpose: bool) -> Stack {
        let (rows, columns) = if transpose { (self.columns, self.rows) } else { (self.rows, self.columns) };
        Stack { batch: self.batch.clone(), rows, columns }
    }
}
