//! Matrix products and attention, on any strides.
//!
//! A problem is planned once, from its shape and strides, and then runs any number of times in scratch memory that the
//! caller supplies. Planning and threading work on bytes and are compiled once; only the leaves in `kernel` know types
//! and instruction sets. On one instruction set, a result's bits depend on nothing but values, shape and strides.
//!
//! ```
//! use strida_element::DType;
//! use strida_gemm::{Axis, Gemm, Product};
//!
//! let (a, b, mut out) = ([1f32, 2., 3., 4.], [1f32, 10.], [0f32; 2]);
//! let (m, n, k) = (Axis { len: 2, strides: [2] }, Axis { len: 1, strides: [0] }, Axis { len: 2, strides: [1, 1] });
//! let gemm = Gemm::new(&Product { dtype: DType::F32, batch: &[], m, n, k }, 1);
//! assert_eq!(gemm.scratch_bytes(), 0);
//! let pool = strida_threads::Pool::new(1);
//! // SAFETY: the axes describe the arrays, and no scratch is needed.
//! unsafe { gemm.run(a.as_ptr().cast(), b.as_ptr().cast(), out.as_mut_ptr().cast(), std::ptr::null_mut(), &pool) };
//! assert_eq!(out, [21., 43.]);
//! ```

mod attention;
mod block;
mod gate;
mod gemm;
mod job;
mod kernel;
mod layout;
mod packed;
mod plan;
mod scratch;

pub use attention::{Attention, AttentionProblem};
pub use block::{Block, Multiplier, Start};
pub use gate::{Gate, GateLayout};
pub use gemm::{Finish, Finishing, Gemm, Product};
pub use layout::Axis;
pub use packed::Packing;
