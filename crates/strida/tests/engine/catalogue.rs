//! A call of every family of operations, on two matrices and a vector of indices.

use strida::linalg::{Extent, MatrixNorm, Tolerance, Triangle};
use strida::prelude::*;
use strida::quantized::{Format, Scheme};
use strida::random::{self, Key};
use strida::{Combine, Interpolation, Result, Side, Top, concat, einsum, stack};

/// It takes two square matrices of `f32` or `f64`, and as many indices into them as they have rows.
pub(crate) type Operation = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

fn key(indices: &Tensor) -> Result<Key> {
    indices.slice(s![..2]).cast(DType::U32)?.try_into()
}

fn image(a: &Tensor) -> Result<Tensor> {
    a.slice(s![NewAxis, NewAxis])
}

fn filters(b: &Tensor) -> Result<Tensor> {
    stack(&[b.slice(s![NewAxis, ..3, ..3])?, b.slice(s![NewAxis, 1..4, ..3])?], 0)
}

fn definite(a: &Tensor) -> Result<Tensor> {
    a.matmul(&a.transpose())? + a.context().enter(|| Tensor::eye(a.shape()[0], a.dtype()))
}

macro_rules! operations {
    ($a:ident, $b:ident, $i:ident; $($body:expr,)*) => {
        &[$((stringify!($body), |$a, $b, $i| {
            let _ = ($a, $b, $i);
            $body
        }),)*]
    };
}

/// Those that run wholly from plans.
pub(crate) const PLANNED: &[(&str, Operation)] = operations! { a, b, i;
    a + b,
    a.multiply(b.slice(s![0])).add(0.5).tanh(),
    a.greater(b).select(a, b.transpose()).clamp(-1, 1),
    a.cast(DType::F16).exp().pow(b.abs()),
    a.cast(DType::C128).multiply(strida::c128::new(0.5, 1.0)).log().conj().imag(),
    i.floor_divide(i + 1).add(i.pow(i.remainder(3))),
    a.map_elements(|x: f64| x.cbrt()).or_else(|_| a.map_elements(|x: f32| x.cbrt())),
    a.sum(0),
    a.prod(1).add(a.max(..)),
    a.argmin(1),
    a.var(0, 1.0).add(a.mean(1)),
    a.greater(0).any(0),
    a.log().nanmean(0).add(a.sqrt().nanstd(1, 0.0)).fmax(a.log().nanmin(1)),
    a.log().nanmedian(1).nan_to_num(0.0, None, None),
    a.isclose(b.round_to(1), Default::default()),
    a.average(&b.exp()?, 0).map(|(mean, _)| mean),
    a.histogram(strida::Bins::Between(3, [-1.0, 1.0]), Some(b)).map(|found| found.counts),
    a.cov(1.0).dot(b),
    a.greater(0).count_nonzero(1),
    a.diff(0).diff(1),
    i.isin(i.slice(s![..2])).logical_or(a.isin(b)),
    a.cumulative_sum(1).cumulative_max(0),
    a.reshape([-1]),
    a.slice(s![1.., ..;-2]),
    a.transpose().contiguous(),
    a.copy(),
    a.broadcast_in_dim([a.shape()[0], 2, a.shape()[0]], [0, 2]).contiguous(),
    a.slice(s![..0]).sum(0),
    a.slice(s![..0]).exp(),
    concat(&[a, &a.slice(s![..0])?, b], 0),
    stack(&[a, b], -1),
    a.pad(&[(1, 2).into(), (-1, 0).into()], 7),
    a.tile([2, 1]).repeat(2, 1).roll([1], [0]),
    a.tril(0).add(b.triu(1)),
    a.extract_diagonal(0, 1).embed_diagonal(0, 1),
    a.take(i, 1),
    a.index(at![i.clone(), i.flip([0])?]),
    a.take_along_axis(&i.unsqueeze(0)?, 0),
    a.index_add(i, b, 0),
    a.scatter_along(&i.unsqueeze(0)?, b.slice(s![..1]), 0, Combine::Max),
    a.dynamic_slice(&i.slice(s![..2])?, [2, 3]),
    a.dynamic_update_slice(&b.slice(s![..2, ..2])?, &i.slice(s![..2])?),
    a.sort(1),
    a.argsort(0),
    a.top_k(2, 1, Top::default()).map(|(values, _)| values),
    a.slice(s![0]).sort(0).searchsorted(b, Side::default(), None),
    a.median(0).add(a.quantile(0.3, 1, Interpolation::Linear)),
    a.matmul(b),
    (a.matmul(&b.transpose())? + b.slice(s![0])).gelu(),
    a.matmul(&b.slice(s![0])?),
    einsum("ij,jk,ki->j", &[a, b, a]),
    a.vecdot(b, 0),
    linalg::kron(&a.slice(s![..3])?, &b.slice(s![..2, ..2])?),
    linalg::cholesky(&definite(a)?, Triangle::Lower),
    linalg::solve(&definite(a)?, b),
    linalg::inv(&definite(a)?),
    linalg::lu(a).and_then(|lu| lu.p + lu.l + lu.u),
    linalg::qr(a, Extent::Thin).and_then(|qr| qr.q + qr.r),
    linalg::svd(a, Extent::Thin).and_then(|svd| svd.u * svd.s),
    linalg::eigvalsh(a, Triangle::Upper),
    linalg::eigvals(a),
    linalg::det(a),
    linalg::slogdet(a).map(|det| det.log_abs),
    linalg::pinv(a, Tolerance::Rounding),
    linalg::lstsq(&a.slice(s![.., ..3])?, b, Tolerance::Rounding).map(|fit| fit.solution),
    linalg::matrix_rank(a, Tolerance::PerMatrix(&b.slice(s![0, 0]).abs().multiply(0.01)?)),
    linalg::matrix_power(a, 3),
    linalg::norm(a).add(linalg::vector_norm(a, 3.0, 0)),
    linalg::cond(a, MatrixNorm::MaxRow),
    fft::fft(a, [0, 1]),
    fft::irfft(&fft::rfft(a, 1)?, 1),
    nn::softmax(a, 0).add(nn::log_softmax(a, 1)).add(nn::logsumexp(a, 1)),
    nn::layer_norm(a, nn::LayerNorm { weight: Some(&b.slice(s![0])?), ..Default::default() }),
    nn::rms_norm(a, Default::default()),
    nn::attention(a, b, a, nn::Attention { causal: true, ..Default::default() }),
    nn::rope(&a.slice(s![.., ..4])?, Default::default()),
    nn::cross_entropy(a, i, Default::default()),
    nn::mse(a, b, Default::default()),
    nn::dropout(a, 0.25, &key(i)?),
    nn::conv(&image(a)?, &filters(b)?, Default::default()),
    nn::conv_transpose(&image(a)?, &filters(b).swap_axes(0, 1)?, Default::default(), &[0, 0]),
    nn::max_pool(&image(a)?, &[2, 2], Default::default()).add(nn::avg_pool(&image(a)?, &[2, 2], Default::default())),
    nn::fold(&nn::unfold(&image(a)?, &[2, 2], Default::default())?, a.shape(), &[2, 2], Default::default()),
    random::normal(&key(i)?, a.shape(), a.dtype()),
    random::integers(&key(i)?.fold_in(3)?, [9], 0..100, DType::I32),
    random::bernoulli(&key(i)?, a.sigmoid(), a.shape()),
    random::categorical(&key(i)?, a, 1, None),
    random::shuffle(&key(i)?, a, 0),
    a.quantize(&Scheme::per_tensor(Format::Int8))?.dequantize(),
    a.matmul_quantized(&b.quantize_with(&Scheme::per_tensor(Format::Int8), &b.abs().max(..)?)?),
};

/// Those whose work depends on values, which call eager code for that part, or for values that are out of range.
pub(crate) const PARTLY_EAGER: &[(&str, Operation)] = operations! { a, b, i;
    linalg::expm(a),
    linalg::norm(&(a * 1e30)?),
    a.quantile(b.slice(s![0, ..2]).sigmoid(), 1, Interpolation::Linear),
};

/// All that can be prepared, less the closure on a GPU.
pub(crate) fn for_device(is_gpu: bool) -> impl Iterator<Item = &'static (&'static str, Operation)> {
    PLANNED.iter().chain(PARTLY_EAGER).filter(move |(name, _)| !(is_gpu && name.contains("map_elements")))
}

/// Those whose shapes depend on values, by the names that their errors give.
pub(crate) const SHAPED_BY_VALUES: &[(&str, Operation)] = &[
    ("nonzero", |a, _, _| a.nonzero()),
    ("unique", |a, _, _| a.unique(Default::default()).map(|distinct| distinct.values)),
    ("bincount", |_, _, i| i.bincount(None, 0)),
    ("repeat", |a, _, i| a.repeat(i, 0)),
    ("compress", |a, _, i| a.compress(&i.greater(1)?, 0)),
    ("index", |a, _, _| a.index(at![a.greater(0)?])),
];
