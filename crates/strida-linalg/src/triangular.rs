//! Triangular systems, by halving: all but a small triangle's work is matrix products.

use crate::kernel::{SUBSTITUTE_ROWS, substitute};
use crate::product::{self, conjugated_if};
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// How a square matrix is read as a triangular one.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// Whether the upper triangle is read, and not the lower.
    pub upper: bool,
    /// Whether the elements stand for their conjugates.
    pub conjugate: bool,
    /// Whether the diagonal is taken to be ones.
    pub unit_diagonal: bool,
}

impl Form {
    pub(crate) const LOWER: Form = Form { upper: false, conjugate: false, unit_diagonal: false };
    pub(crate) const UNIT_LOWER: Form = Form { unit_diagonal: true, ..Form::LOWER };
    pub(crate) const UPPER: Form = Form { upper: true, ..Form::LOWER };

    /// Replaces `x` with `a⁻¹ x`. It is fastest when the rows of `x` are dense, and whole cache lines.
    pub(crate) fn solve<T: Scalar>(self, a: MatRef<'_, T>, x: MatMut<'_, T>) {
        let n = a.rows();
        if n <= SUBSTITUTE_ROWS {
            let (a, x) = if self.upper { (a.reverse_rows().reverse_columns(), x.reverse_rows()) } else { (a, x) };
            return substitute(a, self.conjugate, self.unit_diagonal, x);
        }
        let half = (n / 2).next_multiple_of(SUBSTITUTE_ROWS / 2);
        let ((upper, lower), (top, bottom)) = (a.split_at_row(half), x.split_at_row(half));
        let ((top_left, top_right), (bottom_left, bottom_right)) =
            (upper.split_at_column(half), lower.split_at_column(half));
        let ([first, between, second], mut solved, mut rest) = match self.upper {
            true => ([bottom_right, top_right, top_left], bottom, top),
            false => ([top_left, bottom_left, bottom_right], top, bottom),
        };
        self.solve(first, solved.as_mut());
        product::subtract(rest.as_mut(), conjugated_if(self.conjugate, between), solved.as_ref());
        self.solve(second, rest);
    }
}
