//! Reductions that leave NaN out, histograms and covariances, against plain loops.

use fastrand::Rng;
use strida::prelude::*;
use strida::{Bins, ErrorKind, Interpolation, Result};

use crate::draw::refusal;

/// Rows of quarters, which add up exactly, with about a third of them NaN.
fn rows_with_gaps(rng: &mut Rng, count: usize, len: usize) -> Vec<Vec<f64>> {
    let mut value = || if rng.u8(..3) == 0 { f64::NAN } else { f64::from(rng.i8(-40..40)) / 4.0 };
    (0..count).map(|_| (0..len).map(|_| value()).collect()).collect()
}

fn tensor(rows: &[Vec<f64>]) -> Result<Tensor> {
    Tensor::from_vec(rows.concat(), [rows.len(), rows[0].len()])
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let (a_mean, b_mean) = (mean(a), mean(b));
    a.iter().zip(b).map(|(a, b)| (a - a_mean) * (b - b_mean)).sum::<f64>() / a.len().saturating_sub(1) as f64
}

fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let Some(top) = sorted.len().checked_sub(1) else { return f64::NAN };
    let rank = fraction * top as f64;
    sorted[rank as usize] + rank.fract() * (sorted[rank.ceil() as usize] - sorted[rank as usize])
}

fn assert_near(name: &str, got: Result<Tensor>, expected: impl Iterator<Item = f64>) -> Result<()> {
    let (got, expected) = (got.to_vec::<f64>()?, expected.collect::<Vec<_>>());
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-12 * (1.0 + b.abs()) || (a.is_nan() && b.is_nan());
    assert!(got.len() == expected.len() && got.iter().zip(&expected).all(is_near), "{name}: {got:?} for {expected:?}");
    Ok(())
}

#[test]
fn leaving_nan_out_is_reducing_what_remains() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for (count, len) in [(40, 1), (40, 3), (5, 5000)] {
        let mut rows = rows_with_gaps(&mut rng, count, len);
        let x = tensor(&rows)?.transpose();
        for row in &mut rows {
            row.retain(|value| !value.is_nan());
            row.sort_by(f64::total_cmp);
        }
        let each = |reduce: fn(&[f64]) -> f64| rows.iter().map(move |row| reduce(row));
        assert_near("nansum", x.nansum(0), each(|row| row.iter().sum()))?;
        assert_near("nanmean", x.nanmean(0), each(mean))?;
        assert_near("nanstd", x.nanstd(0, 1.0), each(|row| covariance(row, row).sqrt()))?;
        assert_near("nanmin", x.nanmin(0), each(|row| quantile(row, 0.0)))?;
        assert_near("nanmax", x.nanmax(0), each(|row| quantile(row, 1.0)))?;
        assert_near("nanmedian", x.nanmedian(0), each(|row| quantile(row, 0.5)))?;
        assert_near("nanquantile", x.nanquantile(0.3, 0, Interpolation::Linear), each(|row| quantile(row, 0.3)))?;
    }
    Ok(())
}

#[test]
fn a_position_is_never_that_of_nan() -> Result<()> {
    let x = Tensor::new([[f64::NAN, f64::INFINITY], [f64::NAN, 1.0]])?;
    assert_eq!(x.nanargmin(1).to_vec::<i64>()?, [1, 1]);
    assert_eq!(refusal(x.nanargmin(0)).kind(), ErrorKind::Value);
    Ok(())
}

#[test]
fn a_histogram_counts_what_lies_between_its_edges() -> Result<()> {
    let rows = rows_with_gaps(&mut Rng::with_seed(2), 20, 1000);
    let (x, values) = (tensor(&rows)?, rows.concat());
    for bins in
        [Bins::Between(12, [-3.0, 6.0]), Bins::Between(7, [0.0, 1.0]), Bins::Edges(&Tensor::new([-9, 0, 0, 2])?)]
    {
        let found = x.histogram(bins, None)?;
        let edges = found.edges.cast(DType::F64).to_vec::<f64>()?;
        let holds = |bin: usize, value: f64| {
            (edges[bin]..edges[bin + 1]).contains(&value) || (bin + 2 == edges.len() && value == edges[bin + 1])
        };
        let counts = (0..edges.len() - 1).map(|bin| values.iter().filter(|&&value| holds(bin, value)).count() as i64);
        assert_eq!(found.counts.to_vec::<i64>()?, counts.collect::<Vec<_>>(), "{bins:?}");
    }
    Ok(())
}

#[test]
fn integer_weights_add_up_as_in_a_sum() -> Result<()> {
    let (x, large) = (Tensor::new([0, 0, 1])?, (1i64 << 53) + 1);
    let counts = |weights: Tensor| x.histogram(Bins::Count(2), Some(&weights)).map(|found| found.counts);
    assert_eq!(counts(Tensor::new([100i8, 100, -128])?).to_vec::<i64>()?, [200, -128]);
    assert_eq!(counts(Tensor::new([200u8, 200, 1])?).to_vec::<u64>()?, [400, 1]);
    assert_eq!(counts(Tensor::new([large, 0, -large])?).to_vec::<i64>()?, [large, -large]);
    Ok(())
}

#[test]
fn covariances_do_not_cancel() -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let rows: Vec<Vec<f64>> = (0..4).map(|_| (0..64).map(|_| f64::from(rng.i8(..))).collect()).collect();
    let pairs = || rows.iter().flat_map(|a| rows.iter().map(move |b| (a, b)));
    let x = tensor(&rows).add(1e12)?;
    assert_near("cov", x.cov(1.0), pairs().map(|(a, b)| covariance(a, b)))?;
    let correlations = pairs().map(|(a, b)| covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt());
    assert_near("corrcoef", x.corrcoef(), correlations)
}
