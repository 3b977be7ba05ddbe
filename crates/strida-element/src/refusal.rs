//! Elements that a kernel cannot take.

/// Why a decomposition or a solve cannot take a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// A solve met a pivot of exactly zero.
    Singular,
    /// Cholesky's method met a pivot that is not positive.
    Indefinite,
    /// An iterative routine was given NaN or an infinity.
    NotFinite,
    /// An iterative routine ran out of steps.
    NoConvergence,
}
