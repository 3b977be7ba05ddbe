//! The functions that are built on the decompositions.

use fastrand::Rng;
use strida::linalg::{LeastSquares, LogDet, Qr, Tolerance, TruncatedSvd, Truncation};
use strida::prelude::*;
use strida::{Result, c128, stack};

use super::matrices::Family::*;
use super::matrices::{
    DTYPES, Form, adjoint, assert_near, product, random, size, sweep, unitary, with_singular_values,
};
use crate::naive::epsilon;

fn diagonal_matrix(values: Result<Tensor>) -> Result<Tensor> {
    values.embed_diagonal(-1, -1)
}

#[test]
fn determinants_are_products_of_eigenvalues() -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [1, 2, 3, 9, 40].map(|n| (dtype, n))) {
        let (q, noise) = (unitary(rng, n, dtype)?, random(rng, &[20, n], dtype)?);
        let values = (noise.sign() * (noise.abs()? + 0.5)?)?;
        let a = (&q * values.unsqueeze(-2)).matmul(&adjoint(&q)?).cast(dtype)?;
        let (LogDet { sign, log_abs }, error) = (linalg::slogdet(&a)?, 30.0 * n as f64 * epsilon(dtype));
        assert_near(linalg::det(&a), values.prod(-1), error);
        assert_near(linalg::det(&a.slice(s![3])?), values.slice(s![3]).prod(-1), error);
        assert_near(sign * log_abs.exp(), values.prod(-1), error);
    }
    Ok(())
}

#[test]
fn a_determinant_is_right_whenever_it_is_in_range() -> Result<()> {
    let pivots = Tensor::new([
        [1e300, 1e300, 1e-300, -2e-300],
        [1e-160, 1e-160, 1e160, 3e160],
        [1e300, 1e300, 1e300, 0.0],
        [5e-324, 1e300, 1e30, 1.0],
        [1e300, -1e300, 1.0, 1.0],
        [1e-300, 1e-300, 1.0, 1.0],
        [1.0, 2.0, 3.0, 4.0],
    ]);
    let a = diagonal_matrix(pivots)?;
    let expected = [-2.0, 3.0, 0.0, 5e-324 * 1e300 * 1e30, f64::NEG_INFINITY, 0.0, 24.0];
    for dtype in [DType::F64, DType::C128] {
        assert_near(linalg::det(&a.cast(dtype)?), Tensor::new(expected), 1e-15);
    }
    assert_near(linalg::slogdet(&a)?.log_abs.slice(s![4..6]), Tensor::new([600.0, -600.0])? * 10f64.ln(), 1e-15);

    // So many pivots that even the product of their mantissas is out of range.
    let long = diagonal_matrix(Tensor::new([1.375f32, 0.75]).repeat(400, 0))?;
    assert_near(linalg::det(&long), Tensor::new((1.375f64 * 0.75).powi(400)), 1e-7);
    Ok(())
}

#[test]
fn pinv_and_lstsq_give_the_shortest_best_solution_at_any_rank() {
    sweep(Form::Any, &[Deficient, Clustered, Zero, Ones, Identity], |case| {
        let ([m, n], a) = (case.sides(), case.a.clone());
        let tolerance = Tolerance::Relative(1e-3);
        let inverse = linalg::pinv(&a, tolerance)?;
        // Penrose's conditions, on the smaller of the two projections where there is a choice.
        let [first, second] = if m < n { [&a, &inverse] } else { [&inverse, &a] };
        let (projection, both) = (product(&[first, second])?, (size(&a)? * size(&inverse))?);
        case.close("the projection", &projection, &adjoint(&projection)?, Ok(both.clone()))?;
        case.close("the first factor", &product(&[&projection, first])?, first, size(first) * &both)?;
        case.close("the second factor", &product(&[second, &projection])?, second, size(second) * &both)?;

        for columns in [1, n + 1].map(|columns| columns.min(80)) {
            let b = case.partner([m, columns])?;
            let LeastSquares { solution, residuals, rank, singular_values } = linalg::lstsq(&a, &b, tolerance)?;
            case.close("the solution", &solution, &product(&[&inverse, &b])?, size(&inverse)? * size(&b))?;
            let left = product(&[&a, &solution]).subtract(&b).abs().square().sum(keepdims(-2))?;
            case.close("the residuals", &residuals.unsqueeze(-2)?, &left, size(&b).square())?;
            case.close("the values", &singular_values.unsqueeze(-2)?, &linalg::svdvals(&a).unsqueeze(-2)?, size(&a))?;
            case.holds("the projection's rank", linalg::trace(&projection, 0).real().round().equal(&rank))?;
            case.holds("one rank", linalg::matrix_rank(&a, tolerance).equal(rank))?;
        }
        Ok(())
    });
}

#[test]
fn lstsq_does_not_mind_the_scale_of_either_side() -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    for shape in [&[9, 4][..], &[20, 9, 4], &[300, 40], &[30, 30]] {
        let (a, x) = (random(rng, shape, DType::F64)?, (random(rng, &[shape[shape.len() - 1], 1], DType::F64)? + 2)?);
        for (of_a, of_b) in
            [(1e-200, 1.0), (1e200, 1.0), (1.0, 1e-200), (1.0, 1e200), (1e-200, 1e-200), (1e150, 1e-150)]
        {
            let found = linalg::lstsq(&(&a * of_a)?, &(a.matmul(&x)? * of_b)?, Tolerance::Rounding)?.solution;
            let expected = (&x * (of_b / of_a)).broadcast_to(found.shape());
            assert_near(Ok(found), expected, 1e-11);
        }
    }
    Ok(())
}

#[test]
fn the_tolerance_decides_the_rank() -> Result<()> {
    let s = Tensor::new([2.0, 1e-3, 1e-9, 1e-20])?;
    let a = with_singular_values(&mut Rng::with_seed(0), [7, 4], &s, DType::F64)?;
    assert_eq!(linalg::matrix_rank(&a, Tolerance::Rounding).item::<i64>()?, 3);
    assert_eq!(linalg::matrix_rank(&a.cast(DType::F32)?, Tolerance::Rounding).item::<i64>()?, 2);
    let each = Tensor::new([1e-12, 1e-6, 6e-4, 1.0])?;
    let ranks = linalg::matrix_rank(&a.broadcast_to([4, 7, 4])?, Tolerance::PerMatrix(&each));
    assert_eq!(ranks.to_vec::<i64>()?, [3, 2, 1, 0]);
    Ok(())
}

#[test]
fn powers_of_integers_are_exact_and_negative_ones_invert() -> Result<()> {
    let step = Tensor::new([[1i64, 1], [1, 0]])?;
    assert_eq!(linalg::matrix_power(&step, 90).slice(s![0, 1]).item::<i64>()?, 2_880_067_194_370_816_120);
    assert_eq!(linalg::matrix_power(&step.broadcast_to([2, 2, 2])?, 0).to_vec::<i64>()?, [1, 0, 0, 1, 1, 0, 0, 1]);
    assert_eq!(linalg::matrix_power(&step, -5).to_vec::<f64>()?, [-3.0, 5.0, 5.0, -8.0]);
    assert_eq!(linalg::matrix_power(&Tensor::new([[0, 1], [1, 0]])?, i64::MIN).to_vec::<f64>()?, [1.0, 0.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn expm_exponentiates_the_eigenvalues_of_each_matrix_on_its_own() -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    let scales = Tensor::new([0.0, 1e-9, 0.3, 1.39, 1.41, 5.0, 60.0])?;
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [1, 2, 3, 8, 50].map(|n| (dtype, n))) {
        let (q, values) = (unitary(rng, n, dtype)?, (random(rng, &[n], dtype) * scales.unsqueeze(1)?)?);
        let compose = |values: &Tensor| (&q * values.unsqueeze(-2)).matmul(&adjoint(&q)?);
        let (a, exact) = (compose(&values).cast(dtype)?, compose(&values.exp()?)?);
        let together = linalg::expm(&a)?;
        let errors = (size(&(&together - &exact)?)? / size(&exact) / (&scales + 1)?).max(..).item::<f64>()?;
        assert!(errors < 30.0 * epsilon(dtype), "{dtype}, {n}: {errors:e}");

        let with_neighbours = stack(&[a.slice(s![2])?, (a.slice(s![2])? * 1e30)?, (a.slice(s![2])? * f64::NAN)?], 0)?;
        assert_near(linalg::expm(&with_neighbours).slice(s![0]), together.slice(s![2]), 0.0);
        assert!(linalg::expm(&with_neighbours).slice(s![2]).isnan().all(..).item::<bool>()?);
    }
    Ok(())
}

#[test]
fn expm_keeps_its_digits_on_stiff_and_far_from_normal_matrices() -> Result<()> {
    let e = 1f64.exp();
    for b in [1e3, 1e8, 1e17] {
        let a = Tensor::new([[1.0, b], [0.0, -1.0]])?;
        assert_near(linalg::expm(&a), Tensor::new([[e, b * 1f64.sinh()], [0.0, 1.0 / e]]), 1e-15);
        assert_near(linalg::expm(&Tensor::new([[1.0, b], [0.0, 1.0]])?), Tensor::new([[e, b * e], [0.0, e]]), 1e-13);
        let nilpotent = Tensor::new([[1.0, -1.0], [1.0, -1.0]])? * b.log2().round().exp2();
        assert_near(linalg::expm(&nilpotent.clone()?), nilpotent + Tensor::eye(2, DType::F64)?, 0.0);
    }
    for fastest in [-1e4, -1e12, -1e200] {
        let rates = Tensor::new([fastest, -600.0, -30.0, 1e-3, 1.0]);
        assert_near(linalg::expm(&diagonal_matrix(rates.clone())?), diagonal_matrix(rates.exp()), 2e-12);
    }
    let rates = Tensor::new([-1e20f32, -50.0, 1.0]);
    assert_near(linalg::expm(&diagonal_matrix(rates.clone())?), diagonal_matrix(rates.exp()), 5e-5);
    Ok(())
}

#[test]
fn products_of_vectors_and_blocks() -> Result<()> {
    let (a, b) = (Tensor::new([[[1, 2]], [[3, 4]]])?, Tensor::new([[1, 100], [10, 1000]])?.transpose());
    let blocks = linalg::kron(&a, &b)?;
    assert_eq!(blocks.shape(), [2, 2, 4]);
    assert_eq!(blocks.slice(s![1]).to_vec::<i32>()?, [3, 30, 4, 40, 300, 3000, 400, 4000]);

    let (x, y) = (Tensor::new([1, 2, 3])?, Tensor::new([[0, 0, 1], [4, 5, 6]])?);
    assert_eq!(linalg::kron(&x, &x)?.shape(), [9]);
    assert_eq!(linalg::cross(&x, &y, -1).to_vec::<i32>()?, [2, -1, 0, -3, 6, -3]);
    assert_eq!(linalg::outer(&x, &y.slice(s![1, 1..])?).to_vec::<i32>()?, [5, 6, 10, 12, 15, 18]);
    assert_eq!(linalg::trace(&y, 1).item::<i64>()?, 6);
    assert_eq!(linalg::adjoint(&Tensor::new([[c128::I, c128::ONE]])?).to_vec::<c128>()?, [-c128::I, c128::ONE]);
    Ok(())
}

#[test]
fn splits_keep_the_order_of_the_left_axes() -> Result<()> {
    let x = random(&mut Rng::with_seed(0), &[2, 3, 4, 5], DType::C128)?;
    let rejoined = |left: &Tensor, right: &Tensor| left.reshape([10, 10]).matmul(&right.reshape([10, 12])?);
    let expected = x.permute([3, 0, 1, 2]).reshape([10, 12]);

    let Qr { q, r } = linalg::qr_split(&x, [-1, 0])?;
    assert_eq!((q.shape(), r.shape()), (&[5, 2, 10][..], &[10, 3, 4][..]));
    assert_near(rejoined(&q, &r), expected.clone(), 1e-13);
    let TruncatedSvd { u, s, vh, discarded } = linalg::svd_split(&x, [-1, 0], Truncation::default())?;
    assert_near(rejoined(&(u * s)?, &vh), expected, 1e-13);
    assert_eq!(discarded.item::<f64>()?, 0.0);

    assert_eq!(linalg::qr_split(&x, [])?.r.shape(), [1, 2, 3, 4, 5]);
    assert_eq!(linalg::qr_split(&x, [3, 2, 1, 0])?.q.shape(), [5, 4, 3, 2, 1]);
    Ok(())
}

#[test]
fn truncation_discards_the_weight_that_it_reports() -> Result<()> {
    let weights = Tensor::new([0.9, 0.09, 0.006, 0.004])?;
    let unit = with_singular_values(&mut Rng::with_seed(0), [4, 6], &weights.sqrt()?, DType::C128)?;
    for (max_rank, cutoff, rank, weight) in [
        (None, Some(0.003), 4, 0.0),
        (None, Some(0.007), 3, 0.004),
        (Some(9), Some(0.011), 2, 0.01),
        (Some(2), Some(0.0), 2, 0.01),
        (Some(3), None, 3, 0.004),
        (None, Some(2.0), 1, 0.1),
    ] {
        for scale in [1.0, 1e-200, 1e200] {
            let TruncatedSvd { u, s, vh, discarded } =
                linalg::svd_split(&(&unit * scale)?, [0], Truncation { max_rank, cutoff })?;
            assert_eq!(s.shape(), [rank]);
            assert_near(Ok(discarded), Tensor::new(weight), 1e-13);
            let lost = (u * (s / scale)).matmul(&vh).subtract(&unit).abs().square().sum(..).item::<f64>()?;
            assert!((lost - weight).abs() < 1e-14);
        }
    }
    let nothing = Tensor::zeros([3, 3], DType::F32)?;
    let found = linalg::svd_split(&nothing, [0], Truncation { max_rank: None, cutoff: Some(0.0) })?;
    assert_eq!((found.s.to_vec::<f32>()?, found.discarded.item::<f32>()?), (vec![0.0], 0.0));
    Ok(())
}
