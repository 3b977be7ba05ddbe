//! Decompositions, solves and norms.

use strida::Tensor;
use strida::linalg::{self, Extent, MatrixNorm, Side, Tolerance, Transpose, Triangle, Triangular, Truncation};

use super::reduce::Along;
use crate::boundary::{Options, Pointed};

section! {
    "Linear algebra": "The matrices are on the last two axes, and the axes before them are a batch, which broadcasts.
        `rcond` points to the fraction of the largest singular value up to which the others count as zero, or is NULL
        for the size of rounding errors.",

    enums {
        /// Half of a square matrix, with its diagonal.
        Triangle as triangle {
            /// On and below the diagonal.
            LOWER => Triangle::Lower,
            /// On and above the diagonal.
            UPPER => Triangle::Upper,
        }

        /// How many columns the orthonormal factors of a decomposition have.
        Extent as extent with extent {
            /// As many as the shorter side of the matrix.
            THIN => Extent::Thin,
            /// Enough to make them square.
            FULL => Extent::Full,
        }

        /// The side on which a matrix multiplies the unknown.
        Side as side {
            /// `a x = b`.
            LEFT => Side::Left,
            /// `x a = b`.
            RIGHT => Side::Right,
        }

        /// What is done to a matrix before it is used.
        Transpose as transposition {
            /// Nothing.
            NO_TRANSPOSE => Transpose::None,
            /// Rows become columns.
            TRANSPOSE => Transpose::Transpose,
            /// Rows become columns, and elements their conjugates.
            ADJOINT => Transpose::Adjoint,
        }

        /// A measure of a matrix.
        MatrixNorm as norm with norm {
            /// The Euclidean length of all the elements.
            FROBENIUS => MatrixNorm::Frobenius,
            /// The sum of the singular values.
            NUCLEAR => MatrixNorm::Nuclear,
            /// The largest singular value.
            SPECTRAL => MatrixNorm::Spectral,
            /// The smallest singular value.
            MIN_SINGULAR => MatrixNorm::MinSingular,
            /// The largest sum of the absolute values in a column.
            MAX_COLUMN => MatrixNorm::MaxColumn,
            /// The smallest such sum.
            MIN_COLUMN => MatrixNorm::MinColumn,
            /// The largest sum of the absolute values in a row.
            MAX_ROW => MatrixNorm::MaxRow,
            /// The smallest such sum.
            MIN_ROW => MatrixNorm::MinRow,
        }
    }

    structs {
        /// The form of a triangular system.
        Form as triangular_options {
            /// The part of `a` that is read, before it is transposed.
            triangle: Triangle,
            /// Where `a` stands.
            side: Side,
            /// What is done to `a` first.
            transpose: Transpose,
            /// Whether the diagonal is taken to be ones, and is not read.
            unit_diagonal: bool,
        }

        /// How many singular values `strida_svd_split` keeps. By default, all of them.
        Cut as truncation {
            /// The most that are kept.
            max_rank: usize,
            /// The smallest are dropped while their squares add up to at most this fraction of all the squares.
            cutoff: f64,
        }
    }

    functions {
        /// The lower L of A = L L^H, or the upper U of A = U^H U. Only that `triangle` of `a` is read. A matrix that is
        /// not positive definite is an error.
        fn cholesky(a: &Tensor, triangle: Triangle) -> (out: Tensor) { linalg::cholesky(a, triangle) }

        /// The factors of P A = L U, and the determinant of P. A singular matrix has them too.
        fn lu(a: &Tensor) -> (p: Tensor, l: Tensor, u: Tensor, parity: Tensor) {
            linalg::lu(a).map(|lu| (lu.p, lu.l, lu.u, lu.parity))
        }

        /// The same in one matrix, with L below the diagonal of U; and for each row of L U, the row of A that it is.
        fn lu_packed(a: &Tensor) -> (factors: Tensor, rows: Tensor, parity: Tensor) {
            linalg::lu_packed(a).map(|lu| (lu.factors, lu.rows, lu.parity))
        }

        /// The factors of A = Q R.
        fn qr(a: &Tensor, extent: Extent) -> (q: Tensor, r: Tensor) { linalg::qr(a, extent).map(|qr| (qr.q, qr.r)) }

        /// The R of a thin `strida_qr`, without the cost of forming Q.
        fn qr_r(a: &Tensor) -> (r: Tensor) { linalg::qr_r(a) }

        /// The factors of A = U diag(S) V^H. The singular values are real, and descend.
        fn svd(a: &Tensor, extent: Extent) -> (u: Tensor, s: Tensor, vh: Tensor) {
            linalg::svd(a, extent).map(|svd| (svd.u, svd.s, svd.vh))
        }

        /// The singular values, without the cost of the vectors.
        fn svdvals(a: &Tensor) -> (s: Tensor) { linalg::svdvals(a) }

        /// The real, ascending eigenvalues of a Hermitian matrix, from one `triangle` of it; and its eigenvectors, as
        /// columns.
        fn eigh(a: &Tensor, triangle: Triangle) -> (values: Tensor, vectors: Tensor) {
            linalg::eigh(a, triangle).map(|eigen| (eigen.values, eigen.vectors))
        }

        /// The values of `strida_eigh`, without the cost of the vectors.
        fn eigvalsh(a: &Tensor, triangle: Triangle) -> (values: Tensor) { linalg::eigvalsh(a, triangle) }

        /// The eigenvalues of any square matrix, and its right eigenvectors, as columns. Both are complex.
        fn eig(a: &Tensor) -> (values: Tensor, vectors: Tensor) {
            linalg::eig(a).map(|eigen| (eigen.values, eigen.vectors))
        }

        /// The values of `strida_eig`, without the cost of the vectors.
        fn eigvals(a: &Tensor) -> (values: Tensor) { linalg::eigvals(a) }

        /// The thin QR factorisation of `x` between the `left` axes and the others. The new axis is the last of Q, and
        /// the first of R.
        fn qr_split(x: &Tensor, left + left_count: &[isize]) -> (q: Tensor, r: Tensor) {
            linalg::qr_split(x, left).map(|qr| (qr.q, qr.r))
        }

        /// The singular value decomposition between the same axes, cut short; and the square of its relative error.
        fn svd_split(x: &Tensor, left + left_count: &[isize], truncation: Options<Cut>)
            -> (u: Tensor, s: Tensor, vh: Tensor, discarded: Tensor)
        {
            let Cut { max_rank, cutoff } = truncation.0;
            let (max_rank, cutoff) = ((max_rank > 0).then_some(max_rank), (cutoff != 0.0).then_some(cutoff));
            linalg::svd_split(x, left, Truncation { max_rank, cutoff }).map(|svd| (svd.u, svd.s, svd.vh, svd.discarded))
        }

        /// The `x` for which `a x = b`, where `b` is one vector or a batch of matrices. A singular matrix is an error.
        fn solve(a: &Tensor, b: &Tensor) -> (out: Tensor) { linalg::solve(a, b) }

        /// Like `strida_solve`, for a triangular system.
        fn triangular_solve(a: &Tensor, b: &Tensor, options: Options<Form>) -> (out: Tensor) {
            let Form { triangle, side, transpose, unit_diagonal } = options.0;
            linalg::triangular_solve(a, b, Triangular { triangle, side, transpose, unit_diagonal })
        }

        /// The shortest `x` among those that bring `a x` nearest to `b`; the squared length of each column of
        /// `b - a x`; and the rank and the singular values of `a`.
        fn lstsq(a: &Tensor, b: &Tensor, rcond: Pointed<f64>)
            -> (solution: Tensor, residuals: Tensor, rank: Tensor, singular_values: Tensor)
        {
            let fit = linalg::lstsq(a, b, tolerance(rcond))?;
            Ok((fit.solution, fit.residuals, fit.rank, fit.singular_values))
        }

        /// The inverse. A singular matrix is an error.
        fn inv(a: &Tensor) -> (out: Tensor) { linalg::inv(a) }

        /// The Moore-Penrose pseudo-inverse.
        fn pinv(a: &Tensor, rcond: Pointed<f64>) -> (out: Tensor) { linalg::pinv(a, tolerance(rcond)) }

        /// The number of singular values that count, as `i64`.
        fn matrix_rank(a: &Tensor, rcond: Pointed<f64>) -> (out: Tensor) { linalg::matrix_rank(a, tolerance(rcond)) }

        /// The determinant.
        fn det(a: &Tensor) -> (out: Tensor) { linalg::det(a) }

        /// The determinant as `sign * exp(log_abs)`, which stay in range when it does not.
        fn slogdet(a: &Tensor) -> (sign: Tensor, log_abs: Tensor) {
            linalg::slogdet(a).map(|det| (det.sign, det.log_abs))
        }

        /// `sum(abs(x) ^ order) ^ (1 / order)` over `axes`. An infinite order gives the largest or the smallest
        /// absolute value, and 0 the number of elements that are not zero.
        fn vector_norm(x: &Tensor, order: f64, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            linalg::vector_norm(x, order, axes.keeping(keepdims))
        }

        /// The `norm` of each matrix.
        fn matrix_norm(a: &Tensor, norm: MatrixNorm) -> (out: Tensor) { linalg::matrix_norm(a, norm) }

        /// The condition number: the `norm` of each matrix times that of its inverse.
        fn cond(a: &Tensor, norm: MatrixNorm) -> (out: Tensor) { linalg::cond(a, norm) }

        /// The conjugate transpose of each matrix.
        fn adjoint(a: &Tensor) -> (out: Tensor) { linalg::adjoint(a) }

        /// The view of the diagonal of each matrix that is `offset` places above the main one.
        fn diagonal(a: &Tensor, offset: isize) -> (out: Tensor) { linalg::diagonal(a, offset) }

        /// The sum of that diagonal.
        fn trace(a: &Tensor, offset: isize) -> (out: Tensor) { linalg::trace(a, offset) }

        /// The product of `exponent` copies of each matrix, or of its inverse if that is negative.
        fn matrix_power(a: &Tensor, exponent: i64) -> (out: Tensor) { linalg::matrix_power(a, exponent) }

        /// The exponential of each matrix.
        fn expm(a: &Tensor) -> (out: Tensor) { linalg::expm(a) }

        /// The Kronecker product of each pair of matrices.
        fn kron(a: &Tensor, b: &Tensor) -> (out: Tensor) { linalg::kron(a, b) }

        /// The matrix of the products `a[i] * b[j]` of two vectors.
        fn outer(a: &Tensor, b: &Tensor) -> (out: Tensor) { linalg::outer(a, b) }

        /// The cross products of the vectors of three elements along `axis`.
        fn cross(a: &Tensor, b: &Tensor, axis: isize) -> (out: Tensor) { linalg::cross(a, b, axis) }
    }
}

fn tolerance(rcond: Pointed<f64>) -> Tolerance<'static> {
    rcond.0.map_or(Tolerance::Rounding, Tolerance::Relative)
}
