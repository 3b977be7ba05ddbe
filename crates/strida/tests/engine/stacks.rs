//! Large batches of small matrices, which threads share. `strida-stacks` tests the numerics.

use fastrand::Rng;
use strida::linalg::{Extent, Triangle};
use strida::prelude::*;
use strida::{Context, Result};

use crate::draw::with_threads;
use crate::naive::{elements, identical};

/// The results of every routine, on a batch of positive definite matrices.
fn results(context: &Context, n: usize, dtype: DType) -> Result<Vec<Tensor>> {
    let (mut rng, count) = (Rng::with_seed(n as u64), 3001);
    let noise = Tensor::from_vec((0..count * n * n).map(|_| rng.f64()).collect::<Vec<_>>(), [count, n, n])?;
    let a = (noise + Tensor::eye(n, DType::F64)? * n as f64).cast(dtype)?.to_context(context)?;
    let (first, wide) = (a.slice(s![0])?, a.reshape([n, count * n])?);
    let (svd, eigh) = (linalg::svd(&a, Extent::Thin)?, linalg::eigh(&a, Triangle::Upper)?);
    Ok(vec![
        linalg::cholesky(&a, Triangle::Lower)?,
        linalg::inv(&a)?,
        linalg::det(&a)?,
        linalg::solve(&first, &a)?,
        linalg::solve(&a, &first)?,
        linalg::solve(&first, &wide)?,
        linalg::qr(&a, Extent::Thin)?.q,
        svd.u,
        svd.s,
        eigh.vectors,
    ])
}

#[test]
fn a_batch_has_the_same_bits_on_any_number_of_threads() -> Result<()> {
    for (n, dtype) in [(2, DType::F32), (3, DType::F32), (2, DType::F64), (5, DType::C128)] {
        let [alone, shared] = [1, 5].map(|threads| results(&with_threads(threads), n, dtype));
        for (index, (alone, shared)) in alone?.iter().zip(&shared?).enumerate() {
            let same = elements(alone).into_iter().zip(elements(shared)).all(|(x, y)| identical(x, y));
            assert!(same, "result {index} of {n} × {n} in {dtype}");
        }
    }
    Ok(())
}

#[test]
fn threads_agree_on_the_first_singular_matrix() -> Result<()> {
    let context = with_threads(4);
    for first in [0, 4999, 12_345, 19_999] {
        let mut a = Tensor::eye(3, DType::F32).broadcast_to([20_000, 3, 3]).contiguous()?.to_context(&context)?;
        a.slice_assign(s![first.., 1, 1], 0.0)?;
        let error = linalg::inv(&a).unwrap_err().to_string();
        assert!(error.contains(&format!("the matrix at [{first}] is singular")), "{error}");
    }
    Ok(())
}
