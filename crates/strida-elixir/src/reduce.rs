//! Reductions, scans and sorting.

use strida::{Axes, DType, Interpolation, Scan, Side, Sort, Top, Unique};

use crate::argument::{Argument, choices};
use crate::call::{Call, Outcome, operations};
use crate::handle::Shared;
use crate::number::Operand;
use crate::work::{MATH, MOVE, SEARCH, Work, extent};

choices! {
    Interpolation { linear: Linear, lower: Lower, higher: Higher, nearest: Nearest, midpoint: Midpoint }
    Side { left: Left, right: Right }
}

/// Three arguments: the axis, whether to run backwards, and a dtype or `nil`.
impl<'a> Argument<'a> for Scan {
    fn read(term: rustler::Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let axis = isize::read(term, call)?;
        Ok(Scan { axis, reverse: call.argument()?, dtype: call.argument()?, include_initial: false })
    }
}

operations! {
    sum(x: Shared, axes: Axes, dtype: Option<DType>) [Work::over(&x, MOVE)] => match dtype {
        Some(dtype) => x.sum_as(axes, dtype),
        None => x.sum(axes),
    };
    prod(x: Shared, axes: Axes, dtype: Option<DType>) [Work::over(&x, MOVE)] => match dtype {
        Some(dtype) => x.prod_as(axes, dtype),
        None => x.prod(axes),
    };
    mean(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.mean(axes);
    min(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.min(axes);
    max(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.max(axes);
    argmin(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.argmin(axes);
    argmax(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.argmax(axes);
    any(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.any(axes);
    all(x: Shared, axes: Axes) [Work::over(&x, MOVE)] => x.all(axes);
    var(x: Shared, axes: Axes, correction: f64) [Work::over(&x, 2 * MOVE)] => x.var(axes, correction);
    std(x: Shared, axes: Axes, correction: f64) [Work::over(&x, 2 * MOVE)] => x.std(axes, correction);
    logsumexp(x: Shared, axes: Axes) [Work::over(&x, MATH)] => strida::nn::logsumexp(&x, axes);
    median(x: Shared, axes: Axes) [Work::over(&x, SEARCH)] => x.median(axes);
    quantile(x: Shared, q: Operand, axes: Axes, method: Interpolation)
        [Work::over(&x, SEARCH).times(extent(q.shape()))]
        => x.quantile(&q, axes, method);

    cumulative_sum(x: Shared, scan: Scan) [Work::over(&x, 2 * MOVE)] => x.cumulative_sum(scan);
    cumulative_prod(x: Shared, scan: Scan) [Work::over(&x, 2 * MOVE)] => x.cumulative_prod(scan);
    cumulative_min(x: Shared, scan: Scan) [Work::over(&x, 2 * MOVE)] => x.cumulative_min(scan);
    cumulative_max(x: Shared, scan: Scan) [Work::over(&x, 2 * MOVE)] => x.cumulative_max(scan);

    sort(x: Shared, axis: isize, descending: bool) [Work::over(&x, SEARCH)]
        => x.sort(Sort { axis, descending, stable: true });
    argsort(x: Shared, axis: isize, descending: bool) [Work::over(&x, SEARCH)]
        => x.argsort(Sort { axis, descending, stable: true });
    top_k(x: Shared, k: usize, axis: isize, smallest: bool) [Work::over(&x, SEARCH)]
        => x.top_k(k, axis, if smallest { Top::Smallest } else { Top::Largest });
    searchsorted(x: Shared, values: Operand, side: Side)
        [Work::over(&x, MOVE).and(Work::filling(values.shape(), SEARCH))]
        => x.searchsorted(&values, side, None);
    unique(x: Shared, axis: Option<isize>) [Work::over(&x, 2 * SEARCH)] => {
        let found = x.unique(Unique { axis, counts: true, ..Unique::default() })?;
        Ok((found.values, found.counts.expect("they were asked for")))
    };
}
