//! Composed functions whose steps would leave the range of their dtype, although their results do not.

use strida::Result;
use strida::linalg::{MatrixNorm, Tolerance, Truncation};
use strida::prelude::*;

#[track_caller]
fn assert_close(got: Result<Tensor>, expected: &[f64], tolerance: f64) {
    let got = got.cast(DType::F64).to_vec::<f64>().unwrap();
    let is_close = |(got, want): (&f64, &f64)| (got - want).abs() <= tolerance * want.abs();
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(is_close), "{got:?}, not {expected:?}");
}

#[test]
fn expm_keeps_the_small_elements_of_an_unbalanced_matrix() -> Result<()> {
    for (dtype, large, tolerance) in [(DType::F64, 1e200, 1e-14), (DType::F32, 1e28, 1e-6)] {
        let a = Tensor::new([[0.0, large], [1.0 / large, 0.0]]).cast(dtype)?;
        assert_close(
            linalg::expm(&a),
            &[1f64.cosh(), 1f64.sinh() * large, 1f64.sinh() / large, 1f64.cosh()],
            tolerance,
        );
    }
    Ok(())
}

#[test]
fn least_squares_work_at_both_ends_of_the_range() -> Result<()> {
    let (a, b) = (Tensor::new([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]])?, Tensor::new([1.0, 3.0, 5.0])?);
    let fit = linalg::lstsq(&(&a * 8e307)?, &(&b * 8e300)?, Tolerance::Rounding)?;
    assert_eq!(fit.rank.item::<i64>()?, 2);
    assert_close(Ok(fit.solution), &[1e-7, 2e-7], 1e-14);

    let ones = Tensor::ones([3, 2], DType::F64)?;
    let fit = linalg::lstsq(&(&ones * 1e-310)?, &(&b * 1e-310)?, Tolerance::Rounding)?;
    assert_close(Ok(fit.solution), &[1.5, 1.5], 1e-12);
    assert_close(fit.singular_values.slice(s![0]), &[6f64.sqrt() * 1e-310], 1e-12);
    let fit = linalg::lstsq(&ones, &(&b * 1e-155)?, Tolerance::Rounding)?;
    assert_close(Ok(fit.residuals), &[8e-310], 1e-12);

    let huge = (&ones * 1e308)?;
    assert_close(linalg::pinv(&huge, Tolerance::Rounding), &[1e-308 / 6.0; 6], 1e-13);
    assert_eq!(linalg::matrix_rank(&huge, Tolerance::Rounding)?.item::<i64>()?, 1);
    Ok(())
}

#[test]
fn ratios_and_logarithms_of_huge_matrices_are_finite() -> Result<()> {
    assert_close(
        linalg::cond(&(Tensor::new([[2.0, 1.0], [1.0, 3.0]])? * 5e307)?, MatrixNorm::MaxColumn),
        &[3.2],
        1e-14,
    );
    let a = (Tensor::new([[1.0, 1.0], [-1.0, 1.0]])? * 1.5e308)?;
    assert_close(Ok(linalg::slogdet(&a)?.log_abs), &[2f64.ln() + 2.0 * 1.5e308f64.ln()], 1e-15);
    let half = linalg::svd_split(&a, [0], Truncation { max_rank: Some(1), cutoff: None })?;
    assert_close(Ok(half.discarded), &[0.5], 1e-14);
    Ok(())
}

#[test]
fn norms_of_small_order_count_every_element() -> Result<()> {
    assert_close(linalg::vector_norm(&Tensor::full([1000], 1e-30, DType::F32)?, 0.05, ..), &[1e30], 1e-4);
    assert_close(linalg::vector_norm(&Tensor::new([1e30f32, 1e-30])?, 0.05, ..), &[1e30 * 1.001f64.powi(20)], 1e-4);
    Ok(())
}

#[test]
fn an_empty_batch_of_huge_matrices_takes_no_memory_and_a_bad_tolerance_is_refused() -> Result<()> {
    let none = Tensor::zeros([0, 1 << 20, 1 << 20], DType::F64)?;
    assert_eq!(linalg::matrix_power(&none, 0)?.shape(), none.shape());
    assert_eq!(linalg::cond(&none, MatrixNorm::MaxRow)?.shape(), [0]);
    assert_eq!(linalg::lu(&none)?.u.shape(), none.shape());
    for fraction in [f64::NAN, -1.0] {
        let error = linalg::pinv(&Tensor::eye(2, DType::F64)?, Tolerance::PerMatrix(&Tensor::new(fraction)?));
        assert!(error.unwrap_err().to_string().contains("not negative"));
    }
    Ok(())
}
