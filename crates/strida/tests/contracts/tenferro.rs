//! tenferro's `TensorBackend`. Data is column-major, a matrix is the first two axes, and batch axes come last.

use strida::linalg::{Eigen, Extent, Lu, Qr, Side, Svd, Transpose, Triangle, Triangular};
use strida::prelude::*;
use strida::{
    BinaryOp, Combine, Context, CpuOptions, DotAxes, Element, ErrorKind, GatherConfig, Index, Order, Padding, Result,
    ScatterConfig, c64, c128,
};

use crate::check::{self, Matrix, c, refused};
use crate::signed;

struct Backend(Context);

#[derive(Clone, Copy)]
enum CompareDir {
    Eq,
    Lt,
    Le,
    Gt,
    Ge,
}

/// Each field has the left operand's axes and then the right one's.
struct DotGeneralConfig<'a> {
    contracting_dims: [&'a [usize]; 2],
    batch_dims: [&'a [usize]; 2],
}

/// A start, a limit and a stride for each axis.
type SliceConfig = [(usize, usize, isize)];

/// Methods that only rename one of Strida's.
macro_rules! renamed {
    ($($theirs:ident($($argument:ident),*) = $ours:ident;)*) => {$(
        fn $theirs(&self, x: &Tensor $(, $argument: &Tensor)*) -> Result<Tensor> {
            x.$ours($($argument),*)
        }
    )*};
}

/// A view in which the leading matrix has moved behind its batch.
fn batch_first(x: &Tensor) -> Result<Tensor> {
    x.move_axes([0, 1], [-2, -1])
}

/// Views in which the leading batch of each result has moved to the end.
fn batch_last<const N: usize>(batch_rank: usize, results: [Tensor; N]) -> Result<Vec<Tensor>> {
    let rotated = |rank| (batch_rank..rank).chain(0..batch_rank).collect::<Vec<_>>();
    results.iter().map(|x| x.permute(signed(&rotated(x.rank())))).collect()
}

fn on_matrices(x: &Tensor, operation: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    operation(&batch_first(x)?).move_axes([-2, -1], [0, 1])
}

impl Backend {
    fn new() -> Backend {
        Backend(Context::cpu(CpuOptions { threads: 2, ..CpuOptions::default() }))
    }

    renamed! {
        add(y) = add; mul(y) = multiply; div(y) = divide; pow(y) = pow; maximum(y) = maximum; minimum(y) = minimum;
        neg() = negative; conj() = conj; abs() = abs; sign() = sign; sqrt() = sqrt; rsqrt() = rsqrt;
        exp() = exp; log() = log; expm1() = expm1; log1p() = log1p; sin() = sin; cos() = cos; tanh() = tanh;
        select(on_true, on_false) = select; clamp(lower, upper) = clamp;
    }

    fn compare(&self, x: &Tensor, y: &Tensor, dir: CompareDir) -> Result<Tensor> {
        let op = match dir {
            CompareDir::Eq => BinaryOp::Equal,
            CompareDir::Lt => BinaryOp::Less,
            CompareDir::Le => BinaryOp::LessEqual,
            CompareDir::Gt => BinaryOp::Greater,
            CompareDir::Ge => BinaryOp::GreaterEqual,
        };
        strida::binary(op, x, y)
    }

    fn transpose(&self, x: &Tensor, perm: &[usize]) -> Result<Tensor> {
        x.permute(signed(perm))
    }

    fn reshape(&self, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
        x.reshape_in(shape, Order::ColumnMajor)
    }

    fn broadcast_in_dim(&self, x: &Tensor, shape: &[usize], dims: &[usize]) -> Result<Tensor> {
        x.broadcast_in_dim(shape, signed(dims))
    }

    fn convert(&self, x: &Tensor, to: DType) -> Result<Tensor> {
        if to == to.real() { x.real().cast(to) } else { x.cast(to) }
    }

    fn extract_diagonal(&self, x: &Tensor, axis_a: isize, axis_b: isize) -> Result<Tensor> {
        x.extract_diagonal(axis_a, axis_b)
    }

    fn embed_diagonal(&self, x: &Tensor, axis_a: isize, axis_b: isize) -> Result<Tensor> {
        x.embed_diagonal(axis_a, axis_b)
    }

    fn tril(&self, x: &Tensor, k: isize) -> Result<Tensor> {
        on_matrices(x, |x| x.tril(k))
    }

    fn triu(&self, x: &Tensor, k: isize) -> Result<Tensor> {
        on_matrices(x, |x| x.triu(k))
    }

    fn reduce_sum(&self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        x.sum(signed(axes))
    }

    fn reduce_prod(&self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        x.prod(signed(axes))
    }

    fn reduce_max(&self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        x.max(signed(axes))
    }

    fn reduce_min(&self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        x.min(signed(axes))
    }

    fn dot_general(&self, x: &Tensor, y: &Tensor, config: &DotGeneralConfig) -> Result<Tensor> {
        let ([a, b], [m, n]) = (config.contracting_dims.map(signed), config.batch_dims.map(signed));
        let product = x.dot_general(y, DotAxes { contract: [&a, &b], batch: [&m, &n] })?;
        Ok(batch_last(m.len(), [product])?.remove(0))
    }

    fn gather(&self, x: &Tensor, start_indices: &Tensor, config: GatherConfig) -> Result<Tensor> {
        x.gather(start_indices, config)
    }

    fn scatter(&self, x: &Tensor, indices: &Tensor, updates: &Tensor, config: ScatterConfig) -> Result<Tensor> {
        x.scatter(indices, updates, config, Combine::Add)
    }

    fn slice(&self, x: &Tensor, config: &SliceConfig) -> Result<Tensor> {
        x.slice(config.iter().map(|&(start, limit, stride)| Index::stepped(start..limit, stride)).collect::<Vec<_>>())
    }

    fn dynamic_slice(&self, x: &Tensor, starts: &Tensor, slice_sizes: &[usize]) -> Result<Tensor> {
        x.dynamic_slice(starts, slice_sizes)
    }

    fn pad(&self, x: &Tensor, config: &[Padding]) -> Result<Tensor> {
        x.pad(config, 0)
    }

    fn concatenate(&self, inputs: &[&Tensor], axis: isize) -> Result<Tensor> {
        strida::concat(inputs, axis)
    }

    fn reverse(&self, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        x.flip(signed(axes))
    }

    fn cholesky(&self, a: &Tensor) -> Result<Tensor> {
        on_matrices(a, |a| linalg::cholesky(a, Triangle::Lower))
    }

    fn triangular_solve(&self, a: &Tensor, b: &Tensor, flags: [bool; 4]) -> Result<Tensor> {
        let [left_side, lower, transpose_a, unit_diagonal] = flags;
        let form = Triangular {
            side: if left_side { Side::Left } else { Side::Right },
            triangle: if lower { Triangle::Lower } else { Triangle::Upper },
            transpose: if transpose_a { Transpose::Transpose } else { Transpose::None },
            unit_diagonal,
        };
        on_matrices(b, |b| linalg::triangular_solve(&batch_first(a)?, b, form))
    }

    fn solve(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        on_matrices(b, |b| linalg::solve(&batch_first(a)?, b))
    }

    fn lu(&self, a: &Tensor) -> Result<Vec<Tensor>> {
        let Lu { p, l, u, parity } = linalg::lu(&batch_first(a)?)?;
        batch_last(a.rank() - 2, [p, l, u, parity])
    }

    fn svd(&self, a: &Tensor) -> Result<Vec<Tensor>> {
        let Svd { u, s, vh } = linalg::svd(&batch_first(a)?, Extent::Thin)?;
        batch_last(a.rank() - 2, [u, s, vh])
    }

    fn qr(&self, a: &Tensor) -> Result<Vec<Tensor>> {
        let Qr { q, r } = linalg::qr(&batch_first(a)?, Extent::Thin)?;
        batch_last(a.rank() - 2, [q, r])
    }

    fn eigh(&self, a: &Tensor) -> Result<Vec<Tensor>> {
        let Eigen { values, vectors } = linalg::eigh(&batch_first(a)?, Triangle::Lower)?;
        batch_last(a.rank() - 2, [values, vectors])
    }

    fn eig(&self, a: &Tensor) -> Result<Vec<Tensor>> {
        let Eigen { values, vectors } = linalg::eig(&batch_first(a)?)?;
        batch_last(a.rank() - 2, [values, vectors])
    }

    fn with_exec_session<R>(&self, session: impl FnOnce(&Backend) -> R) -> R {
        self.0.scope(|| session(self))
    }

    fn download_to_host(&self, x: &Tensor) -> Result<Tensor> {
        self.0.download(x)
    }

    fn upload_host_tensor(&self, x: &Tensor) -> Result<Tensor> {
        self.0.upload(x)
    }

    fn reclaim_buffer(&self, x: Tensor) {
        self.0.reclaim(x);
    }
}

fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_vec_in(values.to_vec(), shape, Order::ColumnMajor).unwrap()
}

/// 1, 2, 3 and so on, down the columns.
fn counting(shape: &[usize]) -> Tensor {
    tensor(shape, &(1..=shape.iter().product::<usize>()).map(|i| i as f64).collect::<Vec<_>>())
}

/// Checks the shape, and the elements in column-major order.
#[track_caller]
fn is<T: Element + Into<c128>>(x: Result<Tensor>, shape: &[usize], expected: &[T]) {
    assert_eq!(x.as_ref().unwrap().shape(), shape);
    check::near(x.to_vec_in::<T>(Order::ColumnMajor).map(|x| tensor(&[x.len()], &x)), &[expected.len()], expected);
}

/// Element `index` of the batch of each tensor.
fn pick<const N: usize>(tensors: &[Tensor], index: usize) -> [Tensor; N] {
    assert_eq!(tensors.len(), N);
    std::array::from_fn(|i| tensors[i].slice(s![Ellipsis, index]).unwrap())
}

/// A method, and what it should give for each element.
type Unary = (fn(&Backend, &Tensor) -> Result<Tensor>, fn(c128) -> c128);
type Binary = (fn(&Backend, &Tensor, &Tensor) -> Result<Tensor>, fn(c128, c128) -> c128);

#[test]
fn arithmetic_and_analytic_functions_take_real_and_complex_numbers() {
    let (backend, x, y) = (Backend::new(), [0.5, 1.0, 2.5, 4.0], [3.0, -1.0, 0.5, 2.0]);
    let (z, w) = (x.map(|x| c(1.0 - x, x)), y.map(|y| c(y, 0.25)));
    let unary: [Unary; _] = [
        (Backend::neg, |z| -z),
        (Backend::conj, |z| z.conj()),
        (Backend::sign, |z| z / z.norm()),
        (Backend::exp, c128::exp),
        (Backend::log, c128::ln),
        (Backend::sin, c128::sin),
        (Backend::cos, c128::cos),
        (Backend::tanh, c128::tanh),
        (Backend::sqrt, c128::sqrt),
        (Backend::rsqrt, |z| 1.0 / z.sqrt()),
        (Backend::expm1, |z| z.exp() - 1.0),
        (Backend::log1p, |z| (z + 1.0).ln()),
    ];
    for (operation, reference) in unary {
        is(operation(&backend, &tensor(&[2, 2], &x)), &[2, 2], &x.map(|x| reference(x.into()).re));
        is(operation(&backend, &tensor(&[2, 2], &z)), &[2, 2], &z.map(reference));
    }
    let binary: [Binary; _] = [
        (Backend::add, |z, w| z + w),
        (Backend::mul, |z, w| z * w),
        (Backend::div, |z, w| z / w),
        (Backend::pow, c128::powc),
    ];
    for (operation, reference) in binary {
        let expected = [0, 1, 2, 3].map(|i| reference(x[i].into(), y[i].into()).re);
        is(operation(&backend, &tensor(&[2, 2], &x), &tensor(&[2, 2], &y)), &[2, 2], &expected);
        let expected = [0, 1, 2, 3].map(|i| reference(z[i], w[i]));
        is(operation(&backend, &tensor(&[2, 2], &z), &tensor(&[2, 2], &w)), &[2, 2], &expected);
    }
    is(backend.abs(&tensor(&[2], &[c(3.0, -4.0), c(-1.0, 0.0)])), &[2], &[5.0, 1.0]);
    is(backend.abs(&tensor(&[2], &[-2.0, 3.0])), &[2], &[2.0, 3.0]);
    is(backend.sign(&tensor(&[3], &[-2.0, 0.0, 3.0])), &[3], &[-1.0, 0.0, 1.0]);
}

#[test]
fn elementwise_results_stay_column_major() -> Result<()> {
    let backend = Backend::new();
    for rows in [3, 300] {
        let x = counting(&[rows, 100]);
        assert_eq!(backend.add(&backend.sqrt(&x)?, &x)?.layout().strides(), [1, rows as isize]);
    }
    Ok(())
}

#[test]
fn comparisons_select_and_clamp() -> Result<()> {
    use CompareDir::*;
    let (backend, x, y) = (Backend::new(), counting(&[3]), tensor(&[3], &[2.0; 3]));
    for (dir, expected) in [(Eq, [0, 1, 0]), (Lt, [1, 0, 0]), (Le, [1, 1, 0]), (Gt, [0, 0, 1]), (Ge, [0, 1, 1])] {
        check::exact(backend.compare(&x, &y, dir), &[3], &expected.map(|bit| bit == 1));
    }
    is(backend.select(&backend.compare(&x, &y, Lt)?, &x, &backend.neg(&x)?), &[3], &[1.0, -2.0, -3.0]);
    is(backend.maximum(&x, &y), &[3], &[2.0, 2.0, 3.0]);
    is(backend.minimum(&x, &y), &[3], &[1.0, 2.0, 2.0]);
    is(backend.clamp(&x, &tensor(&[3], &[1.5, 0.0, 0.0]), &tensor(&[3], &[9.0, 9.0, 2.5])), &[3], &[1.5, 2.0, 2.5]);
    Ok(())
}

#[test]
fn shapes_change_in_column_major_order() -> Result<()> {
    let (backend, x) = (Backend::new(), counting(&[2, 3]));
    is(backend.transpose(&x, &[1, 0]), &[3, 2], &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    is(backend.transpose(&counting(&[2, 1, 3]), &[2, 0, 1]), &[3, 2, 1], &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    is(backend.reshape(&x, &[3, 2]), &[3, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    is(backend.reshape(&backend.transpose(&x, &[1, 0])?, &[2, 3]), &[2, 3], &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]);
    let address = |x: &Tensor| x.transpose().as_bytes().map(<[u8]>::as_ptr);
    assert_eq!(address(&backend.reshape(&x, &[3, 2])?)?, address(&x)?);
    is(backend.broadcast_in_dim(&counting(&[2]), &[2, 2], &[0]), &[2, 2], &[1.0, 2.0, 1.0, 2.0]);
    is(backend.broadcast_in_dim(&counting(&[2]), &[2, 2], &[1]), &[2, 2], &[1.0, 1.0, 2.0, 2.0]);
    is(backend.reverse(&x, &[1]), &[2, 3], &[5.0, 6.0, 3.0, 4.0, 1.0, 2.0]);
    is(backend.concatenate(&[&counting(&[1, 3]), &x], 0), &[3, 3], &[1.0, 1.0, 2.0, 2.0, 3.0, 4.0, 3.0, 5.0, 6.0]);
    is(backend.slice(&x, &[(1, 2, 1), (0, 3, 2)]), &[1, 2], &[2.0, 6.0]);
    let config = [Padding { low: 1, high: 0, interior: 1 }, Padding { low: -1, high: -1, interior: 0 }];
    is(backend.pad(&x, &config), &[4, 1], &[0.0, 3.0, 0.0, 4.0]);
    Ok(())
}

#[test]
fn conversions_go_between_precisions_and_to_and_from_complex() {
    let (backend, x, z) = (Backend::new(), tensor(&[1], &[0.1]), tensor(&[1], &[c(0.1, -2.0)]));
    check::exact(backend.convert(&x, DType::F32), &[1], &[0.1f32]);
    check::exact(backend.convert(&x, DType::C128), &[1], &[c(0.1, 0.0)]);
    check::exact(backend.convert(&z, DType::C64), &[1], &[c64::new(0.1, -2.0)]);
    check::exact(backend.convert(&z, DType::F32), &[1], &[0.1f32]);
}

#[test]
fn diagonals_and_triangles() {
    let (backend, x) = (Backend::new(), counting(&[2, 2, 2]));
    is(backend.extract_diagonal(&x, 0, 2), &[2, 2], &[1.0, 6.0, 3.0, 8.0]);
    is(backend.embed_diagonal(&counting(&[2, 2]), 0, 2), &[2, 2, 2], &[1.0, 0.0, 3.0, 0.0, 0.0, 2.0, 0.0, 4.0]);
    is(backend.tril(&x, 0), &[2, 2, 2], &[1.0, 2.0, 0.0, 4.0, 5.0, 6.0, 0.0, 8.0]);
    is(backend.triu(&counting(&[2, 3]), 1), &[2, 3], &[0.0, 0.0, 3.0, 0.0, 5.0, 6.0]);
}

#[test]
fn reductions_take_any_set_of_axes() {
    let (backend, x) = (Backend::new(), counting(&[2, 2, 2]));
    is(backend.reduce_sum(&x, &[0, 2]), &[2], &[14.0, 22.0]);
    is(backend.reduce_prod(&x, &[0, 1, 2]), &[], &[40320.0]);
    is(backend.reduce_max(&x, &[1]), &[2, 2], &[3.0, 4.0, 7.0, 8.0]);
    is(backend.reduce_min(&x, &[2, 1]), &[2], &[1.0, 2.0]);
    is(backend.reduce_sum(&counting(&[2]), &[]), &[2], &[1.0, 2.0]);
    is(backend.reduce_prod(&tensor(&[2], &[c(1.0, 1.0), c(0.0, 2.0)]), &[0]), &[], &[c(-2.0, 2.0)]);
}

#[test]
fn dot_general_puts_the_batch_last() {
    // The operands are x[i, k, b] and y[b, j, k].
    let (backend, [m, n, depth, batch]) = (Backend::new(), [2, 3, 4, 5]);
    let x: Vec<_> = (0..m * depth * batch).map(|i| c(i as f64, 1.0)).collect();
    let y: Vec<_> = (0..batch * n * depth).map(|i| c(2.0, -(i as f64))).collect();
    let element = |at: usize| {
        let (i, j, b) = (at % m, at / m % n, at / (m * n));
        (0..depth).map(|k| x[i + m * (k + depth * b)] * y[b + batch * (j + n * k)]).sum()
    };
    let config = DotGeneralConfig { contracting_dims: [&[1], &[2]], batch_dims: [&[2], &[0]] };
    let product = backend.dot_general(&tensor(&[m, depth, batch], &x), &tensor(&[batch, n, depth], &y), &config);
    is(product, &[m, n, batch], &(0..m * n * batch).map(element).collect::<Vec<c128>>());
}

#[test]
fn configured_indexing_clamps_starts_and_drops_stray_updates() {
    let (backend, x) = (Backend::new(), counting(&[3, 3]));
    let config = GatherConfig {
        offset_dims: &[0],
        collapsed_slice_dims: &[1],
        start_index_map: &[0, 1],
        index_vector_dim: 1,
        slice_sizes: &[2, 1],
        ..GatherConfig::default()
    };
    // The starts are (0, 2), and (9, 0), which moves to (1, 0).
    is(backend.gather(&x, &tensor(&[2, 2], &[0i64, 9, 2, 0]), config), &[2, 2], &[7.0, 8.0, 2.0, 3.0]);
    is(backend.dynamic_slice(&x, &tensor(&[2], &[5i64, 0]), &[2, 2]), &[2, 2], &[2.0, 3.0, 5.0, 6.0]);

    let config = ScatterConfig {
        update_window_dims: &[0],
        inserted_window_dims: &[1],
        scatter_dims_to_operand_dims: &[1],
        index_vector_dim: 1,
        ..ScatterConfig::default()
    };
    let scattered = backend.scatter(&counting(&[2, 2]), &tensor(&[3, 1], &[1i64, 7, 1]), &counting(&[2, 3]), config);
    is(scattered, &[2, 2], &[1.0, 2.0, 9.0, 12.0]);
}

#[test]
#[cfg_attr(not(feature = "linalg"), ignore = "needs the feature `linalg`")]
fn solves_take_a_trailing_batch() -> Result<()> {
    let (backend, a) = (Backend::new(), tensor(&[2, 2, 2], &[4.0, 2.0, 2.0, 10.0, 1.0, -1.0, -1.0, 5.0]));
    is(backend.cholesky(&a), &[2, 2, 2], &[2.0, 1.0, 0.0, 3.0, 1.0, -1.0, 0.0, 2.0]);
    is(backend.solve(&a, &tensor(&[2, 1, 2], &[8.0, 22.0, -1.0, 17.0])), &[2, 1, 2], &[1.0, 2.0, 3.0, 4.0]);
    refused(backend.cholesky(&counting(&[2, 2])), ErrorKind::Linalg);
    refused(backend.solve(&tensor(&[2, 2], &[1.0; 4]), &counting(&[2, 1])), ErrorKind::Linalg);

    let a = tensor(&[2, 2, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0].map(|x| c(x, 3.0 - x)));
    let b = counting(&[2, 2, 2]).cast(DType::C128)?;
    for bits in 0..16 {
        let flags @ [left_side, lower, transpose_a, unit_diagonal] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        let system = [a.clone(), backend.triangular_solve(&a, &b, flags)?, b.clone()];
        for index in 0..2 {
            let [a, x, b] = pick(&system, index).each_ref().map(Matrix::of);
            let a = a.triangle(lower, unit_diagonal);
            let a = if transpose_a { a.transposed() } else { a };
            if left_side { a.times(&x) } else { x.times(&a) }.assert_is(&b);
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "linalg"), ignore = "needs the feature `linalg`")]
fn decompositions_take_a_trailing_batch() -> Result<()> {
    let backend = Backend::new();
    let lu = backend.lu(&tensor(&[2, 2, 2], &[1.0, 2.0, 3.0, 4.0, 4.0, 1.0, 8.0, 5.0]))?;
    let [p, l, u, parity] = lu.try_into().unwrap();
    is(Ok(p), &[2, 2, 2], &[0.0, 1.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    is(Ok(l), &[2, 2, 2], &[1.0, 0.5, 0.0, 1.0, 1.0, 0.25, 0.0, 1.0]);
    is(Ok(u), &[2, 2, 2], &[2.0, 0.0, 4.0, 1.0, 4.0, 0.0, 8.0, 3.0]);
    is(Ok(parity), &[2], &[-1.0, 1.0]);

    // The columns of each tall matrix are orthogonal, so their lengths are its singular values.
    let real = tensor(&[3, 2, 2], &[1.0, 2.0, 2.0, 4.0, 2.0, -4.0, 3.0, 4.0, 0.0, 0.0, 0.0, 2.0]);
    for tall in [(&real * c(0.6, 0.8))?, real] {
        let (qr, svd) = (backend.qr(&tall)?, backend.svd(&tall)?);
        is(Ok(svd[1].clone()), &[2, 2], &[6.0, 3.0, 5.0, 2.0]);
        for index in 0..2 {
            let ([a], [q, r], [u, s, vh]) =
                (pick(std::slice::from_ref(&tall), index), pick(&qr, index), pick(&svd, index));
            assert_eq!([q.shape(), u.shape()], [[3, 2]; 2]);
            check::is_qr(&a, &q, &r);
            check::is_svd(&a, &u, &s, &vh);
        }
    }

    let hermitian = [c(2.0, 0.0), c(0.0, 1.0), c(0.0, -1.0), c(2.0, 0.0)];
    let hermitian = [tensor(&[2, 2, 2], &[hermitian, hermitian.map(|z| -z)].concat())];
    let general = [tensor(&[2, 2, 2], &[1.0, 2.0, -2.0, 1.0, 5.0, 0.0, 1.0, 3.0])];
    let (eigh, eig) = (backend.eigh(&hermitian[0])?, backend.eig(&general[0])?);
    is(Ok(eigh[0].clone()), &[2, 2], &[1.0, 3.0, -3.0, -1.0]);
    for (index, spectrum) in [[c(1.0, -2.0), c(1.0, 2.0)], [c(3.0, 0.0), c(5.0, 0.0)]].iter().enumerate() {
        let ([a], [values, vectors]) = (pick(&hermitian, index), pick(&eigh, index));
        check::is_eigen(&a, &values, &vectors);
        let ([a], [values, vectors]) = (pick(&general, index), pick(&eig, index));
        check::is_eigen(&a, &values, &vectors);
        check::is_spectrum(&values, spectrum);
    }
    Ok(())
}

#[test]
fn a_session_runs_on_uploaded_tensors_and_reuses_reclaimed_memory() -> Result<()> {
    const BYTES: usize = 128 * 128 * 8;
    let (backend, host) = (Backend::new(), counting(&[128, 128]));
    let x = backend.upload_host_tensor(&host)?;
    let sum = backend.with_exec_session(|exec| exec.reduce_sum(&exec.mul(&counting(&[]), &x)?, &[0, 1]))?;
    let total = backend.download_to_host(&sum)?;
    assert_eq!([x.context(), sum.context(), total.context()], [&backend.0, &backend.0, host.context()]);
    is(Ok(total), &[], &[16384.0 * 16385.0 / 2.0]);

    backend.0.release_memory();
    backend.reclaim_buffer(x);
    assert_eq!(backend.0.memory_use().pooled, BYTES);
    let _again = backend.upload_host_tensor(&host)?;
    assert_eq!(backend.0.memory_use().pooled, 0);
    Ok(())
}
