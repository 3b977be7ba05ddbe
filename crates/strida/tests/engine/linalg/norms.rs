//! Norms and condition numbers.

use fastrand::Rng;
use strida::linalg::MatrixAxes;
use strida::linalg::MatrixNorm::{self, *};
use strida::prelude::*;
use strida::{Result, c128};

use super::matrices::{DTYPES, assert_near, disguise, random, wide};
use crate::naive::epsilon;

const INFINITY: f64 = f64::INFINITY;
const NORMS: [MatrixNorm; 8] = [Frobenius, Nuclear, Spectral, MinSingular, MaxColumn, MinColumn, MaxRow, MinRow];

fn by_definition(row: &[c128], order: f64) -> f64 {
    let sizes = row.iter().map(|x| x.norm());
    match order {
        INFINITY => sizes.fold(0.0, f64::max),
        f64::NEG_INFINITY => sizes.fold(INFINITY, f64::min),
        _ => sizes.map(|size| size.powf(order)).sum::<f64>().powf(1.0 / order),
    }
}

#[test]
fn vector_norms_are_right_to_rounding_at_any_scale() -> Result<()> {
    let rng = &mut Rng::with_seed(0);
    for (dtype, len) in DTYPES.into_iter().flat_map(|dtype| [1, 3, 70, 4000].map(|len| (dtype, len))) {
        let exponents = if dtype.real() == DType::F32 { [0, -100, -60, 64, 90] } else { [0, -950, -520, 512, 950] };
        let (scales, unit) = (Tensor::new(exponents).exp2()?, random(rng, &[5, len], dtype).cast(dtype)?);
        let x = disguise(rng, &(wide(&unit)? * scales.unsqueeze(1)).cast(dtype)?)?;
        let rows = unit.cast(DType::C128).to_vec::<c128>()?;
        for order in [2.0, 1.0, INFINITY, -INFINITY, 3.0, 0.5, -1.5] {
            let expected = rows.chunks(len).map(|row| by_definition(row, order)).collect();
            let (expected, error) =
                (Tensor::from_vec(expected, [5]) * &scales, 8.0 * epsilon(dtype) + len as f64 * 1e-17);
            assert_near(linalg::vector_norm(&x, order, 1), expected.clone(), error);
            assert_near(linalg::vector_norm(&x.transpose(), order, keepdims(0)), expected.clone().unsqueeze(0), error);
            assert_near(linalg::vector_norm(&x.slice(s![1])?, order, ..), expected.slice(s![1]), error);
        }
    }
    Ok(())
}

#[test]
fn vector_norms_of_zeros_infinities_nan_and_nothing() -> Result<()> {
    let x = Tensor::new([[0.0, 0.0], [-INFINITY, 3.0], [f64::NAN, 3.0], [0.0, 5e-324], [0.0, f64::MAX]])?;
    for dtype in [DType::F64, DType::C128] {
        for order in [1.0, 2.0, 2.5, INFINITY] {
            let expected = Tensor::new([0.0, INFINITY, f64::NAN, 5e-324, f64::MAX]);
            assert_near(linalg::vector_norm(&x.cast(dtype)?, order, 1), expected, 0.0);
            assert_near(linalg::vector_norm(&Tensor::zeros([2, 0], dtype)?, order, 1), Tensor::new([0, 0]), 0.0);
        }
    }
    assert_near(linalg::vector_norm(&x, -2.0, 1), Tensor::new([0.0, 3.0, f64::NAN, 0.0, 0.0]), 0.0);
    assert_near(linalg::vector_norm(&x, 0.0, 1), Tensor::new([0, 2, 2, 1, 1]), 0.0);
    assert_near(linalg::norm(&Tensor::new([300, -400]).cast(DType::F16)?), Tensor::new(500), 0.0);
    Ok(())
}

#[test]
fn matrix_norms_have_their_closed_forms_at_any_scale_and_keep_nan_to_its_matrix() -> Result<()> {
    // The singular values are √45 and √5.
    let (a, root) = (Tensor::new([[3.0, 0.0], [-4.0, 5.0]])?, 5f64.sqrt());
    let scales = Tensor::new([1.0, 1e-200, 1e200, f64::NAN])?;
    let batch = (a.unsqueeze(1)? * scales.unsqueeze(1))?;
    let norms = [50f64.sqrt(), 4.0 * root, 3.0 * root, root, 7.0, 5.0, 9.0, 3.0];
    let conditions = [50.0 / 15.0, 80.0 / 15.0, 3.0, 1.0 / 3.0, 4.2, 1.0, 4.2, 1.0];
    for (norm, (size, condition)) in NORMS.into_iter().zip(norms.into_iter().zip(conditions)) {
        let found = linalg::matrix_norm_over(&batch, norm, MatrixAxes { rows: 0, columns: -1, keepdims: true });
        assert_near(found, (&scales * size).reshape([1, 4, 1]), 2e-15);
        assert_near(linalg::cond(&batch.swap_axes(0, 1)?, norm), scales.sign()? * condition, 4e-15);
    }
    Ok(())
}

#[test]
fn a_singular_matrix_has_an_infinite_condition_number() -> Result<()> {
    let a = Tensor::new([[[2, 0], [0, 0]], [[0, 0], [0, 0]], [[2, 0], [0, 1]]])?;
    for norm in [Spectral, MaxColumn, MaxRow] {
        assert_near(linalg::cond(&a, norm), Tensor::new([INFINITY, INFINITY, 2.0]), 0.0);
    }
    Ok(())
}
