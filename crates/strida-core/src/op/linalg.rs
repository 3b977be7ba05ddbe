//! The shape rules of decompositions and solves.
//!
//! A matrix is the last two axes of an operand, which has a dtype of `f32`, `f64`, `c64` or `c128`. The axes before them
//! are the batch, and the batches of two operands broadcast. Below, `a` is m × n, and k is the smaller of m and n.
//! Results are row-major.

pub use strida_element::Refusal;

use super::{Inferred, Rule, operands};
use crate::layout::broadcast_shapes;
use crate::{DType, Error, Layout, PerAxis, Result, Spec, error};

/// A decomposition or a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Linalg {
    /// The triangular factor of a Hermitian, positive definite matrix, from the same triangle of it.
    Cholesky(Triangle),
    /// The solution of a triangular system: the operands are `a` and `b`.
    TriangularSolve(Triangular),
    /// Elimination with row pivoting, which accepts a singular matrix. The results are m × n, with U and, below its
    /// diagonal, L; the m rows of `a` in the order that they were taken, as `i64`; and that order's parity, ±1 in the
    /// dtype of `a`.
    Lu,
    /// The determinant. It is a composite of [`Lu`](Self::Lu), which a backend need not have.
    Determinant,
    /// The `x` for which `a x = b`.
    Solve,
    /// The inverse.
    Inverse,
    /// Q and R, or without vectors the k × n R alone.
    Qr(Vectors),
    /// U, the real and descending S, and Vᴴ; or without vectors S alone.
    Svd(Vectors),
    /// The real and ascending eigenvalues of a Hermitian matrix, from one triangle of it, and then perhaps orthonormal
    /// eigenvectors as columns.
    Eigh { triangle: Triangle, vectors: bool },
    /// The complex eigenvalues, and then perhaps complex eigenvectors of unit length as columns.
    Eig { vectors: bool },
}

/// Half of a square matrix, with its diagonal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and below the diagonal.
    #[default]
    Lower,
    /// On and above the diagonal.
    Upper,
}

/// How many columns a decomposition's orthonormal factors have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vectors {
    /// None: the factors are not computed.
    None,
    /// As many as the shorter side of the matrix.
    Thin,
    /// Enough to make the factors square.
    Full,
}

/// What is done to a matrix before it is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Transpose {
    /// Nothing.
    #[default]
    None,
    /// Rows become columns.
    Transpose,
    /// Rows become columns, and elements their conjugates.
    Adjoint,
}

/// The side on which a matrix multiplies the unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// `a x = b`.
    #[default]
    Left,
    /// `x a = b`.
    Right,
}

/// The form of a triangular system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Triangular {
    /// The part of `a` that is read, before it is transposed.
    pub triangle: Triangle,
    /// Where `a` stands.
    pub side: Side,
    /// What is done to `a` first.
    pub transpose: Transpose,
    /// Whether the diagonal is taken to be ones, and is not read.
    pub unit_diagonal: bool,
}

impl Linalg {
    /// The name that errors give.
    pub fn name(self) -> &'static str {
        match self {
            Linalg::Cholesky(_) => "cholesky",
            Linalg::TriangularSolve(_) => "triangular_solve",
            Linalg::Lu => "lu",
            Linalg::Determinant => "det",
            Linalg::Solve => "solve",
            Linalg::Inverse => "inv",
            Linalg::Qr(_) => "qr",
            Linalg::Svd(_) => "svd",
            Linalg::Eigh { .. } => "eigh",
            Linalg::Eig { .. } => "eig",
        }
    }

    /// The error for matrix number `number`, in row-major order, of a batch with the shape `batch`.
    #[cold]
    pub fn refuse(self, refusal: Refusal, batch: &[usize], mut number: usize) -> Error {
        let mut index = PerAxis::from_slice(batch);
        for place in index.iter_mut().rev() {
            (number, *place) = (number / *place, number % *place);
        }
        let which = if batch.is_empty() { "the matrix".to_owned() } else { format!("the matrix at {index:?}") };
        match refusal {
            Refusal::Singular => error!(Linalg, self.name(), "{which} is singular"),
            Refusal::Indefinite => error!(Linalg, self.name(), "{which} is not positive definite"),
            Refusal::NotFinite => error!(Linalg, self.name(), "{which} holds NaN or an infinity"),
            Refusal::NoConvergence => error!(Linalg, self.name(), "the iteration did not converge for {which}"),
        }
    }

    /// The batch, rows and columns of `x`.
    fn matrices(self, x: Spec<'_>) -> Result<(&[usize], usize, usize)> {
        if !matches!(x.dtype, DType::F32 | DType::F64 | DType::C64 | DType::C128) {
            return Err(error!(DType, self.name(), "expected f32, f64 or a complex dtype"));
        }
        match *x.layout.shape() {
            [ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
            _ => Err(error!(Shape, self.name(), "expected at least two axes")),
        }
    }

    fn solution(self, [a, b]: [Spec<'_>; 2], side: Side) -> Result<Inferred> {
        let (name, (a_batch, n, columns), b_sides) = (self.name(), self.matrices(a)?, self.matrices(b)?);
        if a.dtype != b.dtype {
            return Err(error!(DType, name, "expected one dtype"));
        } else if n != columns {
            return Err(error!(Shape, name, "expected a square matrix"));
        }
        let (met, what) = if side == Side::Left { (b_sides.1, "rows") } else { (b_sides.2, "columns") };
        if met != n {
            return Err(error!(Shape, name, "expected the right-hand side to have {n} {what}"));
        }
        let mut shape = broadcast_shapes([a_batch, b_sides.0].into_iter())
            .ok_or_else(|| error!(Shape, name, "the batch axes do not broadcast together"))?;
        shape.extend_from_slice(&[b_sides.1, b_sides.2]);
        Ok(Inferred { dtype: a.dtype, layout: Layout::contiguous(name, &shape)? })
    }
}

impl Rule for Linalg {
    fn name(&self) -> &'static str {
        Linalg::name(*self)
    }

    fn results(&self) -> usize {
        match *self {
            Linalg::Lu | Linalg::Svd(Vectors::Thin | Vectors::Full) => 3,
            Linalg::Qr(Vectors::Thin | Vectors::Full) => 2,
            Linalg::Eigh { vectors, .. } | Linalg::Eig { vectors } => 1 + usize::from(vectors),
            _ => 1,
        }
    }

    fn infer(&self, inputs: &[Spec<'_>], result: usize) -> Result<Inferred> {
        let name = Linalg::name(*self);
        let [a] = match *self {
            Linalg::Solve => return self.solution(operands(name, inputs)?, Side::Left),
            Linalg::TriangularSolve(form) => return self.solution(operands(name, inputs)?, form.side),
            _ => operands(name, inputs)?,
        };
        let (batch, m, n) = self.matrices(a)?;
        if m != n && !matches!(self, Linalg::Lu | Linalg::Qr(_) | Linalg::Svd(_)) {
            return Err(error!(Shape, name, "expected a square matrix"));
        }
        let (k, complex) = (m.min(n), if a.dtype.real() == DType::F32 { DType::C64 } else { DType::C128 });
        let (dtype, sides): (_, &[usize]) = match (*self, result) {
            (Linalg::Lu, 1) => (DType::I64, &[m]),
            (Linalg::Lu, 2) | (Linalg::Determinant, _) => (a.dtype, &[]),
            (Linalg::Qr(Vectors::Thin) | Linalg::Svd(Vectors::Thin), 0) => (a.dtype, &[m, k]),
            (Linalg::Qr(Vectors::Full) | Linalg::Svd(Vectors::Full), 0) => (a.dtype, &[m, m]),
            (Linalg::Qr(Vectors::None | Vectors::Thin), _) | (Linalg::Svd(Vectors::Thin), 2) => (a.dtype, &[k, n]),
            (Linalg::Svd(Vectors::Full), 2) => (a.dtype, &[n, n]),
            (Linalg::Svd(_), _) | (Linalg::Eigh { .. }, 0) => (a.dtype.real(), &[k]),
            (Linalg::Eig { .. }, 0) => (complex, &[n]),
            (Linalg::Eig { .. }, _) => (complex, &[n, n]),
            _ => (a.dtype, &[m, n]),
        };
        let shape: PerAxis<usize> = batch.iter().chain(sides).copied().collect();
        Ok(Inferred { dtype, layout: Layout::contiguous(name, &shape)? })
    }
}
