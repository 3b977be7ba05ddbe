//! Every rule, and the functions that are composed of them, to second order.

use fastrand::Rng;
use strida::fft::{Scaling, over};
use strida::linalg::{Extent, MatrixNorm, Side, Tolerance, Transpose, Triangle, Triangular, adjoint};
use strida::nn::{Attention, Conv, Pad, Pool, Sliding};
use strida::prelude::*;
use strida::{
    BinaryOp, Buffer, Combine, GatherConfig, Interpolation, Padding, Result, Scan, ScatterConfig, Sort, Top, UnaryOp,
    binary, checkpoint, concat, einsum, stack,
};

use super::differences::{disguised, first_order, random, to_second_order};
use crate::draw::on_gpu;

const REAL: &[DType] = &[DType::F64];
const BOTH: &[DType] = &[DType::F64, DType::C128];
const COMPLEX: &[DType] = &[DType::C128];

type Function = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Sync;

struct Case {
    name: String,
    dtypes: &'static [DType],
    shapes: Vec<Vec<usize>>,
    function: Box<Function>,
}

trait Results {
    fn listed(self) -> Result<Vec<Tensor>>;
}

impl Results for Result<Tensor> {
    fn listed(self) -> Result<Vec<Tensor>> {
        Ok(vec![self?])
    }
}

impl<const N: usize> Results for [Result<Tensor>; N] {
    fn listed(self) -> Result<Vec<Tensor>> {
        self.into_iter().collect()
    }
}

/// Adds a row for each `DTYPES |name: shape, ...| results`, which may use the loop variables that come before `=>`.
macro_rules! cases {
    ($table:ident $(, $variable:ident)* => $($rows:tt)*) => {
        let variables = format!("{:?}", ($(&$variable,)*));
        cases!(@rows $table variables $($rows)*);
    };
    (@rows $table:ident $variables:ident $($dtypes:ident |$($name:ident: $shape:tt),+| $body:expr;)*) => {$(
        $table.push(Case {
            name: format!("{} {}", stringify!($body), $variables),
            dtypes: $dtypes,
            shapes: vec![$(<[usize]>::to_vec(&$shape)),+],
            function: Box::new(move |arguments| {
                let [$($name),+] = arguments else { unreachable!() };
                $body.listed()
            }),
        });
    )*};
}

fn indices<const N: usize>(values: [i64; N], shape: &[usize]) -> Tensor {
    Tensor::from_slice(&values, shape).unwrap()
}

/// `a`, made far from singular.
fn regular(a: &Tensor) -> Result<Tensor> {
    let [.., rows, columns] = *a.shape() else { unreachable!() };
    let ramp = Tensor::arange(2, 2 + columns, 1, DType::F64);
    a + Tensor::shifted_eye([rows, columns], 0, DType::F64).multiply(ramp).multiply(2.0)
}

fn elementwise(table: &mut Vec<Case>) {
    let takes = |domain: strida_core::op::Domain, yields| match (domain.admit(DType::F64), domain.admit(DType::C128)) {
        _ if yields == strida_core::op::Yield::Bool => None,
        (Some(DType::F64), Some(DType::C128)) => Some(BOTH),
        (Some(DType::F64), _) => Some(REAL),
        _ => None,
    };
    for &op in UnaryOp::ALL {
        let Some(dtypes) = takes(op.domain(), op.yields()) else { continue };
        let shift = match op {
            UnaryOp::Sqrt | UnaryOp::Rsqrt | UnaryOp::Log | UnaryOp::Log2 | UnaryOp::Log10 | UnaryOp::Reciprocal => 1.2,
            UnaryOp::Acosh => 2.0,
            _ => 0.0,
        };
        cases!(table, op => dtypes |x: [2, 3]| x.multiply(0.8).add(shift)?.unary(op););
    }
    for &op in BinaryOp::ALL {
        let Some(dtypes) = takes(op.domain(), op.yields()) else { continue };
        let shift = if op == BinaryOp::Pow { 1.5 } else { 0.0 };
        let apart = |y: &Tensor| y + y.real().sign().multiply(0.3);
        cases!(table, op => dtypes |x: [2, 1, 3], y: [4, 1]| {
            let (x, y) = ((x + shift)?, apart(y)?);
            [binary(op, &x, &y), binary(op, &x, 0.7), binary(op, 0.7, &y)]
        };);
    }
    cases! { table =>
        BOTH |x: [3, 4], y: [4]| x.real().greater(0.0).select(x, y);
        REAL |x: [3, 4], y: []| x.clamp(y, 0.6);
        REAL |x: [5]| x.cast(DType::C128).multiply(strida::c128::new(0.5, 2.0)).exp();
        BOTH |x: [5]| [1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 0.5, 0.0, 2.5].map(|power| x.add(1.5).pow(power));
        REAL |x: [3], y: [3]| x.multiply(0.0).pow(y.add(3.0));
        COMPLEX |x: [4]| [UnaryOp::Asin, UnaryOp::Asinh, UnaryOp::Acosh, UnaryOp::Atanh].map(|op| x.multiply(3.0)?.unary(op));
    }
}

fn views_and_writes(table: &mut Vec<Case>) {
    let written = |x: &Tensor, write: &dyn Fn(&Buffer) -> Result<()>| {
        let buffer = Buffer::new(x.clone())?;
        write(&buffer)?;
        buffer.read().square()
    };
    cases! { table =>
        BOTH |x: [3, 4]| [x.slice(s![1.., ..;-2]), x.transpose().reshape([2, 6]), x.flip([0]).reshape([12]).sin()];
        BOTH |x: [2, 3, 4]| x.permute([2, 0, 1]).reshape([4, 6]).exp().reshape([2, 2, 3, 2]).swap_axes(0, 3);
        BOTH |x: [3, 1]| [x.broadcast_to([2, 3, 4]), x.slice(s![..;2]).broadcast_to([2, 5]).square()];
        BOTH |x: [3, 3]| [x.extract_diagonal(0, 1).square(), x.embed_diagonal(0, 2), x.tril(0) * x.triu(-1)?];
        BOTH |x: [9]| x.copy()?.contiguous()?.as_strided([4, 3], [2, 1], 0).square();
        BOTH |x: [3, 2]| x.unstack(0)?.iter().try_fold(x.sum(0)?, |state, row| (state * row).tanh());
        BOTH |x: [2, 3], y: [2, 0], z: [2, 1]| [concat(&[x, y, z, &x.square()?], 1), stack(&[z, z], 0)];
        BOTH |x: [3, 4], y: []| x.pad(&[Padding { low: 1, high: -1, interior: 2 }, (-2, 3).into()], y);
        BOTH |x: [3], y: []| [(-4, 2), (5, -6), (1, 1)].map(|(low, high)| x.pad(&[Padding { low, high, interior: 1 }], y));
        BOTH |x: [2, 3]| [x.tile([2, 2]), x.repeat(2, 1), x.roll([1], [1]), x.diff(1)];
        BOTH |x: [3, 4], y: [2]| written(x, &|b| b.slice(s![1.., ..;2])?.write(y.sin()));
        BOTH |x: [3, 4]| written(x, &|b| b.slice(s![1])?.write(2.0));
        BOTH |y: [4]| written(&Tensor::ones([3, 4], y.dtype())?, &|b| b.slice(s![..;2])?.update(BinaryOp::Multiply, y));
        BOTH |x: [5]| written(x, &|b| (1..5).try_for_each(|i| b.slice(s![i])?.update(BinaryOp::Add, b.slice(s![i - 1])?.read().sin())));
        BOTH |x: [4, 4]| written(x, &|b| b.slice(s![1..])?.write(b.read()?.transpose().slice(s![..3])));
        BOTH |x: [4, 2], y: [3, 1]| written(x, &|b| b.write_at(at![indices([2, 0, 2], &[3])], y));
        BOTH |x: [6]| written(x, &|b| b.write_at(at![x.real().greater(0.0)?], 0.5));
        BOTH |x: [3, 4], y: [3]| {
            let mut part = x.slice(s![.., 1..])?;
            part.slice_assign(s![.., 0], y)?;
            part.index_assign(at![indices([1], &[1])], y.square())?;
            [Ok(part), x.square()]
        };
    }
}

fn reductions_and_scans(table: &mut Vec<Case>) {
    // Columns with no zero, one and two. They move with `x` in a second derivative.
    let with_zeros = |x: &Tensor| x * Tensor::new([[1.0, 1.0, 0.0], [1.0, 0.0, 1.0], [1.0, 1.0, 0.0]]);
    for axes in [vec![1], vec![0, 2], vec![0, 1, 2], vec![]] {
        let [a, b, c] = [(); 3].map(|()| axes.clone());
        cases! { table, axes =>
            BOTH |x: [2, 3, 2]| [x.sum(&a[..]), x.mean(keepdims(&a[..])), x.prod(&a[..]), x.var(&a[..], 0.0)];
            REAL |x: [2, 3, 2]| [x.max(&b[..]), x.min(keepdims(&b[..])), nn::logsumexp(x, &b[..])];
            BOTH |x: [2, 3, 2]| [2.0, 1.0, 3.0, f64::INFINITY].map(|order| linalg::vector_norm(x, order, &c[..]));
        }
    }
    for (axis, reverse) in [(0, false), (1, true), (0, true)] {
        let scan = Scan { axis, reverse, ..Scan::default() };
        cases! { table, scan =>
            BOTH |x: [5, 3]| [x.cumulative_sum(Scan { include_initial: true, ..scan }), x.cumulative_prod(scan)];
            REAL |x: [5, 3]| [x.cumulative_max(scan), x.cumulative_min(scan)];
            BOTH |x: [3, 3]| [with_zeros(x).cumulative_prod(scan), with_zeros(x).prod(axis)];
        }
    }
    cases! { table =>
        BOTH |x: [3, 5]| [x.std(1, 1.0), x.cov(1.0)];
        REAL |x: [3, 4]| {
            let gappy = Tensor::shifted_eye([3, 4], 0, DType::Bool).select(f64::NAN, x)?;
            [gappy.nansum(1), gappy.nanmean(0), gappy.nanmax(1), gappy.nanvar(1, 0.0), gappy.nanmedian(0), gappy.nanprod(1), gappy.fmax(0.1)]
        };
    }
}

fn indexing_and_sorting(table: &mut Vec<Case>) {
    for combine in [Combine::Set, Combine::Add, Combine::Multiply, Combine::Max, Combine::Min] {
        let dtypes = if matches!(combine, Combine::Max | Combine::Min) { REAL } else { BOTH };
        let windows = ScatterConfig {
            update_window_dims: &[1],
            scatter_dims_to_operand_dims: &[0],
            index_vector_dim: 1,
            ..ScatterConfig::default()
        };
        cases! { table, combine =>
            dtypes |x: [3, 2], y: [4, 1]| x.scatter_along(&indices([0, 2, 0, -1, 0, 1, 1, 1], &[4, 2]), y, 0, combine);
            dtypes |x: [5], y: [5, 2]| x.scatter(&indices([1, 2, 4, -1, 1], &[5, 1]), y, windows, combine);
        }
    }
    let windows = GatherConfig {
        offset_dims: &[1, 2],
        start_index_map: &[0],
        index_vector_dim: 1,
        slice_sizes: &[2, 2],
        ..GatherConfig::default()
    };
    cases! { table =>
        BOTH |x: [3, 2]| [x.take(&indices([2, 0, -1, 2], &[2, 2]), 0), x.take_along_axis(&indices([1, 1, 0], &[1, 3]), 1)];
        BOTH |x: [4, 3]| [x.gather(&indices([3, 0, -2, 1], &[4, 1]), windows), x.dynamic_slice(&indices([3, 1], &[2]), [2, 2])];
        BOTH |x: [4, 3], y: [2, 2]| [x.dynamic_update_slice(y, &indices([3, 0], &[2])), x.index_add(&indices([2, 2], &[2]), y.slice(s![0]), 1)];
        BOTH |x: [3, 4]| x.index(at![indices([0, 2, 2], &[3, 1]), indices([3, 3], &[2])]);
        BOTH |x: [3, 4]| x.index(at![x.real().greater(0.0)?]);
        BOTH |x: [2], y: [4]| x.scatter_along(&indices([0, 0, 1, 0], &[4]), y * Tensor::new([0.0, 1.0, 0.0, 0.0]), 0, Combine::Multiply);
        BOTH |x: [3, 4]| [x.sort(0), x.sort(Sort { descending: true, ..Sort::default() })];
        REAL |x: [3, 5]| [Top::Largest, Top::Smallest].map(|top| Ok(x.top_k(2, 1, top)?.0));
        REAL |x: [4, 5]| [x.median(0), x.median(1), x.quantile(Tensor::new([0.0, 0.3]), .., Interpolation::Linear), x.nanmedian(0)];
        REAL |x: [6]| x.unique(Default::default()).map(|distinct| distinct.values);
        REAL |x: [4]| indices([2, 0, 2, 3], &[4]).bincount(Some(x), 5);
    }
}

fn products_and_transforms(table: &mut Vec<Case>) {
    let shapes: [[&[usize]; 2]; 7] = [
        [&[2, 3], &[3, 4]],
        [&[3], &[2, 3, 4]],
        [&[2, 1, 3], &[3]],
        [&[3], &[3]],
        [&[2, 1, 2, 3], &[4, 3, 2]],
        [&[1, 2, 1], &[1, 1, 3]],
        [&[2, 0], &[0, 3]],
    ];
    for [left, right] in shapes {
        cases!(table, left, right => BOTH |a: left, b: right| a.matmul(b););
    }
    for scaling in [Scaling::Backward, Scaling::Ortho, Scaling::Forward, Scaling::None] {
        for lengths in [[3, 4], [2, 7], [4, 3]] {
            let both = move || over([0, 1]).lengths(lengths).scaling(scaling);
            cases! { table, scaling, lengths =>
                BOTH |x: [3, 4]| [fft::fft(x, both()), fft::ifft(x, both()), fft::irfft(x, both()), fft::hfft(x, both())];
                REAL |x: [3, 4]| [fft::rfft(x, both()), fft::ihfft(x, both()), fft::rfft(x, 0)];
            }
        }
    }
    cases! { table =>
        BOTH |a: [2, 3, 3], b: [3, 4], c: [4, 2]| einsum("ijj,jk,ki->ji", &[a, b, c]);
        BOTH |a: [2, 3, 4], b: [4, 2, 3]| [einsum("abc,cad->dab", &[a, b]), einsum("abc,cab->", &[a, b]), a.vecdot(a, 1)];
        BOTH |a: [2, 3], b: [3]| [linalg::kron(a, a), linalg::cross(a, b, -1), linalg::outer(b, b)];
    }
}

fn linear_algebra(table: &mut Vec<Case>) {
    // Phases are arbitrary, so each vector is checked through its outer product with itself or its partner.
    let paired = |u: &Tensor, v: &Tensor| u.unsqueeze(-2) * v.conj().unsqueeze(-3)?;
    for triangle in [Triangle::Lower, Triangle::Upper] {
        for (side, transpose) in [Side::Left, Side::Right].into_iter().flat_map(|side| {
            [Transpose::None, Transpose::Transpose, Transpose::Adjoint].map(|transpose| (side, transpose))
        }) {
            let forms = [false, true].map(|unit_diagonal| Triangular { triangle, side, transpose, unit_diagonal });
            cases!(table, forms => BOTH |a: [3, 3], b: [2, 3, 3]| forms.map(|form| linalg::triangular_solve(&regular(a)?, b, form)););
        }
        cases! { table, triangle =>
            BOTH |a: [2, 3, 3]| [linalg::cholesky(&regular(a)?, triangle), linalg::eigvalsh(&regular(a)?, triangle)];
            BOTH |a: [2, 3, 3]| {
                let found = linalg::eigh(&regular(a)?, triangle)?;
                [paired(&found.vectors, &found.vectors), Ok(found.values)]
            };
        }
    }
    for shape in [[2, 3, 3], [1, 4, 2], [2, 2, 4]] {
        cases! { table, shape =>
            BOTH |a: shape| linalg::lu(&regular(a).flip([-2])?).map(|lu| [Ok(lu.l), Ok(lu.u)])?;
            BOTH |a: shape| linalg::qr(&regular(a)?, Extent::Thin).map(|qr| [Ok(qr.q), Ok(qr.r), linalg::qr_r(a)])?;
            BOTH |a: shape| {
                let found = linalg::svd(&regular(a)?, Extent::Thin)?;
                [paired(&found.u, &adjoint(&found.vh)?), paired(&found.u, &found.u), Ok(found.s), linalg::svdvals(a)]
            };
            BOTH |a: shape| linalg::pinv(&regular(a)?, Tolerance::Rounding);
            BOTH |a: shape, b: [shape[1], 2]| {
                let fit = linalg::lstsq(&regular(a)?, b, Tolerance::Rounding)?;
                [Ok(fit.solution), Ok(fit.singular_values), fit.residuals.multiply(f64::from(shape[1] > shape[2]))]
            };
            BOTH |a: shape| [MatrixNorm::Frobenius, MatrixNorm::Nuclear, MatrixNorm::Spectral, MatrixNorm::MaxRow].map(|norm| linalg::matrix_norm(a, norm));
        }
    }
    cases! { table =>
        BOTH |a: [2, 1, 3, 3], b: [2, 3, 2], c: [3]| [linalg::solve(&regular(a)?, b), linalg::solve(&regular(a)?, c), linalg::inv(&regular(a)?)];
        BOTH |a: [2, 3, 3]| linalg::slogdet(a).map(|det| [Ok(det.sign), Ok(det.log_abs), linalg::det(a)])?;
        BOTH |a: [20, 20]| linalg::det(&regular(a).divide(20.0)?);
        BOTH |a: [3, 3]| {
            let found = linalg::eig(&regular(a)?)?;
            let (order, vectors) = (found.values.real().argsort(-1)?, found.vectors);
            [paired(&vectors, &vectors).take(&order, -1), found.values.take(&order, -1), linalg::eigvals(a).pow(3).sum(..)]
        };
        BOTH |a: [3, 2], b: [2, 4]| linalg::pinv(&regular(a).matmul(&regular(b)?)?, Tolerance::Relative(1e-8));
        BOTH |a: [2, 3, 3]| [linalg::expm(&(a * 2.0)?), linalg::matrix_power(&regular(a)?, -2), linalg::cond(&regular(a)?, MatrixNorm::MaxColumn)];
    }
}

fn networks(table: &mut Vec<Case>) {
    for axis in [0, 1] {
        cases! { table, axis =>
            REAL |x: [4, 4]| [nn::softmax(x, axis), nn::log_softmax(x, axis)];
            REAL |x: [4, 4, 2], w: [4], b: [4]| [(None, None), (Some(w), Some(b)), (None, Some(b))].map(|(weight, bias)| {
                nn::layer_norm(x, nn::LayerNorm { axis, weight, bias, epsilon: 0.01 })
            });
            REAL |x: [4, 4, 2], w: [4]| [None, Some(w)].map(|weight| nn::rms_norm(x, nn::RmsNorm { axis, weight, epsilon: 0.01 }));
        }
    }
    for (causal, queries, keys) in [(false, 3, 4), (true, 3, 4), (true, 4, 2)] {
        cases! { table, causal, queries, keys =>
            REAL |q: [2, 4, queries, 3], k: [2, keys, 3], v: [2, 1, keys, 2], bias: [4, 1, keys]| {
                let some = Tensor::arange(0, queries * keys, 1, DType::I64).reshape([queries, keys]).greater(keys)?;
                [None, Some(bias), Some(&some)].map(|mask| nn::attention(q, k, v, Attention { mask, causal, scale: Some(0.7) }))
            };
        }
    }
    let slidings: [(&[usize], _, &[usize]); 3] = [
        (&[1, 1], Pad::Valid, &[1, 1]),
        (&[2, 3], Pad::Uneven(&[[1, 0], [1, 1]]), &[1, 1]),
        (&[1, 2], Pad::Even(&[1, 1]), &[2, 1]),
    ];
    for (stride, padding, dilation) in slidings {
        let sliding = Sliding { stride, padding, dilation };
        let pool = Pool { stride, padding, dilation, ..Pool::default() };
        cases! { table, sliding =>
            BOTH |x: [2, 4, 5, 6], w: [6, 2, 2, 3], b: [6]| [None, Some(b)].map(|bias| nn::conv(x, w, Conv { bias, stride, padding, dilation, groups: 2 }));
            BOTH |x: [2, 4, 3, 3], w: [4, 1, 2, 3], b: [2]| nn::conv_transpose(x, w, Conv { bias: Some(b), stride, padding, dilation, groups: 2 }, &[usize::from(stride[0].max(dilation[0]) > 1), 0]);
            BOTH |x: [1, 2, 5, 6]| nn::fold(&nn::unfold(x, &[2, 3], sliding).square()?, &[5, 6], &[2, 3], sliding);
            REAL |x: [2, 2, 5, 6]| [pool, Pool { ceil_mode: true, ..pool }].map(|pool| nn::max_pool(x, &[2, 3], pool).square());
            BOTH |x: [2, 2, 5, 6]| [pool, Pool { ceil_mode: true, count_include_pad: false, ..pool }].map(|pool| nn::avg_pool(x, &[2, 3], pool).square());
        }
    }
    cases! { table =>
        REAL |x: [2, 3, 9], w: [3, 1, 3]| nn::conv(x, w, Conv { groups: 3, padding: Pad::Same, ..Conv::default() });
        REAL |x: [1, 2, 3, 4, 3], w: [2, 2, 2, 2, 2]| nn::conv(x, w, Conv::default());
        REAL |x: [2, 3, 6], p: [3]| [(false, None), (true, Some(p))].map(|(interleaved, positions)| {
            nn::rope(x, nn::Rope { interleaved, positions, width: Some(4), ..Default::default() })
        });
        REAL |x: [4, 3, 2], w: [3], b: [3]| nn::batch_norm(x, nn::BatchNorm { weight: Some(w), bias: Some(b), ..Default::default() });
        REAL |x: [4, 3], p: [4, 3]| [
            nn::cross_entropy(x, &indices([2, 0, -100, 1], &[4]), nn::CrossEntropy { ignore_index: Some(-100), ..Default::default() }),
            nn::cross_entropy(x, &nn::softmax(p, 1)?, Default::default()),
            nn::mse(x, p, Default::default()),
            nn::dropout(x, 0.5, &strida::random::Key::new(3)?),
        ];
        BOTH |x: [3], y: [2, 1]| checkpoint(|[x, y]: [Tensor; 2]| (x * y).sin())([x.exp()?, y.clone()]);
    }
}

#[test]
fn every_rule_agrees_with_finite_differences_to_second_order() {
    let families = [
        elementwise,
        views_and_writes,
        reductions_and_scans,
        indexing_and_sorting,
        products_and_transforms,
        linear_algebra,
        networks,
    ];
    let (mut table, mut problems) = (Vec::new(), Vec::new());
    families.iter().for_each(|add| add(&mut table));
    for (number, Case { name, dtypes, shapes, function }) in table.iter().enumerate() {
        for &dtype in *dtypes {
            // A GPU would spend minutes compiling shaders for the same rules, so it gets a share.
            let views = if on_gpu() { number..number + usize::from(dtype == dtypes[0]) } else { 0..4 };
            let check = if on_gpu() && number % 16 != 0 { first_order } else { to_second_order };
            for view in views {
                let rng = &mut Rng::with_seed((4 * number + view) as u64);
                let at: Vec<_> = shapes.iter().map(|shape| random(rng, shape, dtype)).collect();
                let through_views = |arguments: Vec<Tensor>| {
                    let views = arguments.iter().enumerate().map(|(place, x)| disguised(x, view * (place + 1) + place));
                    function(&views.collect::<Result<Vec<_>>>()?)
                };
                let problem = check(rng, &through_views, &at).unwrap_or_else(|error| Some(error.to_string()));
                if let Some(problem) = problem {
                    problems.push(format!("{name} in {dtype}, view {view}: {problem:.400}"));
                    break;
                }
            }
        }
    }
    assert!(problems.is_empty(), "{} of {} cases:\n{}", problems.len(), table.len(), problems.join("\n\n"));
}
