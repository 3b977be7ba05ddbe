//! Decompositions and solves of one matrix of any size.
//!
//! A [`Problem`] names its scratch memory, and then runs any number of times on matrices with any strides, without
//! allocating. Each routine copies its matrix into padded columns, and works on them with the vector loops of `kernel`
//! and the products of `strida-gemm`. Generic code is instantiated in this crate alone.
//!
//! ```
//! use strida_element::DType;
//! use strida_linalg::{Operands, Problem, Routine, Sides, Strided};
//!
//! #[derive(Clone)]
//! #[repr(align(64))]
//! struct Line([u8; 64]);
//!
//! let (a, mut values) = ([0f64, 2., -3., 0.], [0f64; 2]);
//! let problem = Problem { routine: Routine::Svd(None), dtype: DType::F64, rows: 2, columns: 2, threads: 1 };
//! let mut scratch = vec![Line([0; 64]); problem.scratch_bytes() / 64];
//! let a = Strided { start: a.as_ptr().cast_mut().cast(), strides: [2, 1] };
//! let operands = Operands { a, results: &[values.as_mut_ptr().cast()], sides: Sides::NONE };
//! // SAFETY: the problem describes the arrays, and the scratch has the size that it asked for.
//! unsafe { problem.run(&operands, scratch.as_mut_ptr().cast(), &strida_threads::Pool::new(1)) }.unwrap();
//! assert_eq!(values, [3., 2.]);
//! ```

mod arena;
mod cholesky;
mod condense;
mod divide;
mod eig;
mod eigh;
mod householder;
mod kernel;
mod list;
mod lu;
mod matrix;
mod problem;
mod product;
mod qr;
mod scalar;
mod solve;
mod strips;
mod svd;
mod team;
mod triangular;
mod view;

pub use problem::{Basis, Operands, Problem, Routine, Sides, Strided};
pub use strida_element::Refusal;
pub use triangular::Form;
