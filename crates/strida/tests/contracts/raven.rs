//! Raven's `Nx_c`. A tensor is a mutable view, so it is a [`Buffer`]. Results keep their operands' dtype, truth values
//! are `u8`, shapes may be symbolic, and Fourier transforms do not scale.

use std::f64::consts::TAU;

use strida::fft::{Over, Scaling};
use strida::linalg::{Eigen, Extent, Qr, Svd, Transpose, Triangle, Triangular};
use strida::nn::{Pad, Sliding};
use strida::prelude::*;
use strida::{
    AsArg, Axes, Bindings, Buffer, Combine, Context, CpuOptions, Element, ErrorKind, Guard, Index, Layout, Padding,
    Result, Scalar, Scan, Size, Update, c64, c128, random,
};

use crate::check::{self, Matrix, c, refused};
use crate::{computed, signed, t};

/// A symbolic shape, with the values that its variables have now.
type Shape<'a> = (&'a [Size], &'a Bindings);

#[derive(Clone, Copy)]
enum ScanOp {
    Sum,
    Prod,
    Max,
    Min,
}

fn create_context() -> Context {
    Context::cpu(CpuOptions::default())
}

fn view(t: &Buffer) -> &Layout {
    t.layout()
}

fn dtype(t: &Buffer) -> DType {
    t.dtype()
}

fn context(t: &Buffer) -> Result<Context> {
    t.context()
}

/// All the storage, which the view's offset and strides index.
fn data(t: &Buffer) -> Result<Guard> {
    t.base()?.acquire()
}

fn op_buffer(context: &Context, dtype: DType, size_in_elements: usize) -> Result<Buffer> {
    Buffer::new(context.scope(|| Tensor::empty([size_in_elements], dtype))?)
}

fn op_const_scalar(context: &Context, value: impl Into<Scalar>, dtype: DType) -> Result<Buffer> {
    Buffer::new(context.scope(|| Tensor::full([], value, dtype))?)
}

fn op_const_array<T: Element>(context: &Context, array: &[T]) -> Result<Buffer> {
    Buffer::new(context.scope(|| Tensor::from_slice(array, [array.len()]))?)
}

computed! {
    fn op_add(x, y) = x + y;
    fn op_mul(x, y) = x * y;
    fn op_idiv(x, y) = x.trunc_divide(y);
    fn op_fdiv(x, y) = x / y;
    fn op_max(x, y) = x.maximum(y);
    fn op_mod(x, y) = x % y;
    fn op_pow(x, y) = x.pow(y);
    fn op_cmplt(x, y) = x.less(y).cast(DType::U8);
    fn op_cmpne(x, y) = x.not_equal(y).cast(DType::U8);
    fn op_xor(x, y) = x ^ y;
    fn op_or(x, y) = x | y;
    fn op_and(x, y) = x & y;
    fn op_neg(x) = if x.dtype() == DType::Bool { !x } else { -x };
    fn op_log2(x) = x.log2();
    fn op_exp2(x) = x.exp2();
    fn op_sin(x) = x.sin();
    fn op_sqrt(x) = x.sqrt();
    fn op_recip(x) = x.reciprocal();
    fn op_where(condition, if_true, if_false) = condition.cast(DType::Bool).select(if_true, if_false);

    fn op_reduce_sum(x; axes: &[usize], keep: bool) = x.sum_as(reduced(axes, keep), x.dtype());
    fn op_reduce_prod(x; axes: &[usize], keep: bool) = x.prod_as(reduced(axes, keep), x.dtype());
    fn op_reduce_max(x; axes: &[usize], keep: bool) = x.max(reduced(axes, keep));
    fn op_associative_scan(x; axis: isize, op: ScanOp) = {
        let scan = Scan { axis, dtype: Some(x.dtype()), ..Scan::default() };
        match op {
            ScanOp::Sum => x.cumulative_sum(scan),
            ScanOp::Prod => x.cumulative_prod(scan),
            ScanOp::Max => x.cumulative_max(scan),
            ScanOp::Min => x.cumulative_min(scan),
        }
    };

    fn op_pad(x; edges: &[(isize, isize)], fill: impl AsArg) =
        x.pad(&edges.iter().map(|&edge| Padding::from(edge)).collect::<Vec<_>>(), fill);
    fn op_cast(x; target: DType) = x.cast(target);
    fn op_copy(x) = x.copy();
    fn op_threefry(key, counter) = random::threefry(&key, &counter);
    fn op_gather(data, indices; axis: isize) = data.gather_along(&indices, axis);
    fn op_scatter(template, indices, updates; axis: isize, combine: Combine, unique_indices: bool) =
        template.scatter_along(&indices, updates, axis, Update { combine, unique_indices });
    fn op_unfold(x; kernel_size: &[usize], sliding: Sliding) = nn::unfold(&x, kernel_size, sliding);
    fn op_fold(x; output_size: &[usize], kernel_size: &[usize], sliding: Sliding) =
        nn::fold(&x, output_size, kernel_size, sliding);
    fn op_matmul(x, y) = x.matmul(&y);

    fn op_fft(x; axes: &[usize]) = fft::fft(&x, unscaled(axes));
    fn op_ifft(x; axes: &[usize]) = fft::ifft(&x, unscaled(axes));
    fn op_rfft(x; dtype: DType, axes: &[usize]) = fft::rfft(&x, unscaled(axes)).cast(dtype);
    fn op_irfft(x; dtype: DType, axes: &[usize], s: Option<&[usize]>) = match s {
        Some(s) => fft::irfft(&x, unscaled(axes).lengths(s.iter().copied())).cast(dtype),
        None => fft::irfft(&x, unscaled(axes)).cast(dtype),
    };

    fn op_cholesky(a; upper: bool) = linalg::cholesky(&a, triangle(upper));
    fn op_triangular_solve(a, b; upper: bool, transpose: bool, unit_diagonal: bool) = {
        let transpose = if transpose { Transpose::Transpose } else { Transpose::None };
        let form = Triangular { triangle: triangle(upper), transpose, unit_diagonal, ..Triangular::default() };
        linalg::triangular_solve(&a, &b, form)
    };
}

fn reduced(axes: &[usize], keep: bool) -> Axes {
    if keep { keepdims(signed(axes)) } else { signed(axes).into() }
}

fn unscaled(axes: &[usize]) -> Over {
    fft::over(&signed(axes)[..]).scaling(Scaling::None)
}

fn triangle(upper: bool) -> Triangle {
    if upper { Triangle::Upper } else { Triangle::Lower }
}

fn extent(full: bool) -> Extent {
    if full { Extent::Full } else { Extent::Thin }
}

fn op_expand(t: &Buffer, (shape, bindings): Shape) -> Result<Buffer> {
    t.view(|layout| layout.broadcast_to(&bindings.shape(shape)?))
}

fn op_reshape(t: &Buffer, (shape, bindings): Shape) -> Result<Buffer> {
    let shape = signed(&bindings.shape(shape)?);
    t.reshape(&shape)?.map_or_else(|| Buffer::new(t.read().reshape(&shape)?), Ok)
}

fn op_permute(t: &Buffer, axes: &[usize]) -> Result<Buffer> {
    t.view(|layout| layout.permute(&signed(axes)))
}

fn op_shrink(t: &Buffer, bounds: &[(usize, usize)]) -> Result<Buffer> {
    t.slice(bounds.iter().map(|&(start, stop)| Index::from(start..stop)).collect::<Vec<_>>())
}

fn op_flip(t: &Buffer, flags: &[bool]) -> Result<Buffer> {
    t.slice(flags.iter().map(|&flip| Index::stepped(.., if flip { -1 } else { 1 })).collect::<Vec<_>>())
}

fn op_as_strided(t: &Buffer, (shape, bindings): Shape, strides: &[isize], offset: isize) -> Result<Buffer> {
    t.as_strided(&bindings.shape(shape)?, strides, offset)
}

fn op_contiguous(t: &Buffer) -> Result<Buffer> {
    if t.layout().is_contiguous() { Ok(t.clone()) } else { Buffer::new(t.read().contiguous()?) }
}

fn op_cat(parts: &[&Buffer], axis: isize) -> Result<Buffer> {
    Buffer::new(strida::concat(&parts.iter().map(|part| part.read()).collect::<Result<Vec<_>>>()?, axis)?)
}

fn op_assign(dst: &Buffer, src: &Buffer) -> Result<()> {
    dst.write(src.read())
}

fn op_qr(a: &Buffer, reduced: bool) -> Result<[Buffer; 2]> {
    let Qr { q, r } = linalg::qr(&a.read()?, extent(!reduced))?;
    Ok([Buffer::new(q)?, Buffer::new(r)?])
}

fn op_svd(a: &Buffer, full_matrices: bool) -> Result<[Buffer; 3]> {
    let Svd { u, s, vh } = linalg::svd(&a.read()?, extent(full_matrices))?;
    Ok([Buffer::new(u)?, Buffer::new(s.cast(DType::F64)?)?, Buffer::new(vh)?])
}

/// OCaml's `complex64` has parts of 64 bits.
fn op_eig(a: &Buffer, vectors: bool) -> Result<(Buffer, Option<Buffer>)> {
    let wide = |x: Tensor| Buffer::new(x.cast(DType::C128)?);
    if !vectors {
        return Ok((wide(linalg::eigvals(&a.read()?)?)?, None));
    }
    let Eigen { values, vectors } = linalg::eig(&a.read()?)?;
    Ok((wide(values)?, Some(wide(vectors)?)))
}

fn op_eigh(a: &Buffer, vectors: bool) -> Result<(Buffer, Option<Buffer>)> {
    let wide = |x: Tensor| Buffer::new(x.cast(DType::F64)?);
    if !vectors {
        return Ok((wide(linalg::eigvalsh(&a.read()?, Triangle::Lower)?)?, None));
    }
    let Eigen { values, vectors } = linalg::eigh(&a.read()?, Triangle::Lower)?;
    Ok((wide(values)?, Some(Buffer::new(vectors)?)))
}

#[track_caller]
fn is<T: Element + PartialEq + std::fmt::Debug>(x: Result<Buffer>, shape: &[usize], expected: &[T]) {
    check::exact(x.unwrap().read(), shape, expected);
}

#[track_caller]
fn near<T: Element + Into<c128>>(x: Result<Buffer>, shape: &[usize], expected: &[T]) {
    check::near(x.unwrap().read(), shape, expected);
}

#[test]
fn tensors_are_made_in_a_context_and_show_their_view_and_data() -> Result<()> {
    let own = create_context();
    let (blank, scalar) = (op_buffer(&own, DType::I16, 3)?, op_const_scalar(&own, 7, DType::I16)?);
    data(&blank)?.elements::<i16>()?.copy_from_slice(&[1, 2, 3]);
    let sum = op_add(&blank, &scalar)?;
    assert_eq!((dtype(&sum), context(&sum)?, view(&scalar).rank()), (DType::I16, own.clone(), 0));
    assert_ne!(own, create_context());
    is(Ok(sum), &[3], &[8i16, 9, 10]);

    let array = op_const_array(&own, &[10, 11, 12, 13, 14])?;
    let part = op_flip(&op_shrink(&array, &[(1, 4)])?, &[true])?;
    assert_eq!((view(&part).shape(), view(&part).strides(), view(&part).offset()), (&[3][..], &[-1][..], 3));
    assert_eq!(data(&part)?.elements::<i32>()?, [10, 11, 12, 13, 14]);
    data(&part)?.elements::<i32>()?[3] = 0;
    is(Ok(part), &[3], &[0, 12, 11]);
    is(Ok(array), &[5], &[10, 11, 12, 0, 14]);
    Ok(())
}

#[test]
fn integer_arithmetic_truncates_and_keeps_its_dtype() {
    let (x, y) = (t([7, -7, 7, -7]), t([2, 2, -2, -2]));
    is(op_add(&x, &y), &[4], &[9, -5, 5, -9]);
    is(op_mul(&x, &y), &[4], &[14, -14, -14, 14]);
    is(op_idiv(&x, &y), &[4], &[3, -3, -3, 3]);
    is(op_mod(&x, &y), &[4], &[1, -1, 1, -1]);
    is(op_max(&x, &y), &[4], &[7, 2, 7, -2]);
    is(op_pow(&y, &t([0, 1, 2, 3])), &[4], &[1, 2, 4, -8]);
    is(op_neg(&x), &[4], &[-7, 7, -7, 7]);
    refused(op_idiv(&x, &t([1, 1, 0, 1])), ErrorKind::ZeroDivision);

    let (x, y) = (t([0b1100u8]), t([0b1010u8]));
    is(op_xor(&x, &y), &[1], &[0b0110u8]);
    is(op_or(&x, &y), &[1], &[0b1110u8]);
    is(op_and(&x, &y), &[1], &[0b1000u8]);
    is(op_neg(&t([true, false])), &[2], &[false, true]);
}

#[test]
fn float_functions_and_casts() {
    let x = t([0.25, 4.0]);
    near(op_fdiv(&t([1.0, -7.0]), &x), &[2], &[4.0, -1.75]);
    near(op_pow(&x, &t([-0.5, 1.5])), &[2], &[2.0, 8.0]);
    near(op_log2(&x), &[2], &[-2.0, 2.0]);
    near(op_exp2(&x), &[2], &[2f64.sqrt().sqrt(), 16.0]);
    near(op_sin(&t([TAU / 12.0, -TAU / 4.0])), &[2], &[0.5, -1.0]);
    near(op_sqrt(&x), &[2], &[0.5, 2.0]);
    near(op_recip(&x), &[2], &[4.0, 0.25]);
    is(op_cast(&t([1.9, -1.9]), DType::I32), &[2], &[1, -1]);
}

#[test]
fn truth_values_are_bytes() {
    let (x, y) = (t([1.0, 2.0, 3.0, f64::NAN]), t([2.0; 4]));
    is(op_cmplt(&x, &y), &[4], &[1u8, 0, 0, 0]);
    is(op_cmpne(&x, &y), &[4], &[1u8, 0, 1, 1]);
    is(op_where(&t([1u8, 0, 200]), &t([1, 2, 3]), &t([4, 5, 6])), &[3], &[1, 5, 3]);
}

#[test]
fn reductions_and_scans_do_not_widen() {
    let x = t([[2i8, -1, 3], [100, 50, 1]]);
    is(op_reduce_sum(&x, &[1], true), &[2, 1], &[4i8, -105]);
    is(op_reduce_prod(&x, &[0], false), &[3], &[-56i8, -50, 3]);
    is(op_reduce_max(&x, &[0, 1], true), &[1, 1], &[100i8]);
    is(op_associative_scan(&x, 1, ScanOp::Sum), &[2, 3], &[2i8, 1, 4, 100, -106, -105]);
    is(op_associative_scan(&x, 0, ScanOp::Prod), &[2, 3], &[2i8, -1, 3, -56, -50, 3]);
    is(op_associative_scan(&x, 1, ScanOp::Max), &[2, 3], &[2i8, 2, 3, 100, 100, 100]);
    is(op_associative_scan(&x, 1, ScanOp::Min), &[2, 3], &[2i8, -1, -1, 100, 50, 1]);
}

#[test]
fn symbolic_shapes_follow_their_bindings() {
    let (x, n) = (t([1, 2, 3, 4, 5, 6]), Size::variable("n", 1..=3));
    let [two, three, six] = [2, 3, 6].map(|value| Bindings::from([("n", value)]));
    let (matrix, windows) = ([n.clone(), 6 / &n], [5 - &n, n.clone()]);
    is(op_reshape(&x, (&matrix, &two)), &[2, 3], &[1, 2, 3, 4, 5, 6]);
    is(op_reshape(&x, (&matrix, &three)), &[3, 2], &[1, 2, 3, 4, 5, 6]);
    is(op_expand(&t([[1], [2]]), (&[2.into(), n], &three)), &[2, 3], &[1, 1, 1, 2, 2, 2]);
    is(op_as_strided(&x, (&windows, &two), &[1, 1], 2), &[3, 2], &[3, 4, 4, 5, 5, 6]);
    is(op_as_strided(&x, (&windows, &three), &[-1, 2], 1), &[2, 3], &[2, 4, 6, 1, 3, 5]);
    refused(op_as_strided(&x, (&windows, &two), &[1, 1], 3), ErrorKind::Shape);
    refused(op_reshape(&x, (&matrix, &six)), ErrorKind::Shape);
    refused(op_reshape(&x, (&matrix, &Bindings::default())), ErrorKind::Shape);
}

#[test]
fn movement() -> Result<()> {
    let x = t([[1, 2, 3], [4, 5, 6]]);
    is(op_permute(&x, &[1, 0]), &[3, 2], &[1, 4, 2, 5, 3, 6]);
    is(op_reshape(&op_permute(&x, &[1, 0])?, (&[6.into()], &Bindings::default())), &[6], &[1, 4, 2, 5, 3, 6]);
    is(op_shrink(&x, &[(0, 2), (1, 3)]), &[2, 2], &[2, 3, 5, 6]);
    is(op_flip(&x, &[false, true]), &[2, 3], &[3, 2, 1, 6, 5, 4]);
    is(op_pad(&t([[1, 2]]), &[(1, 0), (0, 1)], 9), &[2, 3], &[9, 9, 9, 1, 2, 9]);
    is(op_cat(&[&x, &t([[7], [8]])], 1), &[2, 4], &[1, 2, 3, 7, 4, 5, 6, 8]);
    Ok(())
}

#[test]
fn an_assignment_shows_through_every_alias_and_no_copy() -> Result<()> {
    let (x, none) = (t([[1, 2, 3], [4, 5, 6]]), Bindings::default());
    let (flat, transposed) = (op_reshape(&x, (&[6.into()], &none))?, op_permute(&x, &[1, 0])?);
    let (diagonal, same) = (op_as_strided(&x, (&[2.into()], &none), &[4], 1)?, op_contiguous(&x)?);
    let (copy, packed, doubled) = (op_copy(&x)?, op_contiguous(&transposed)?, op_add(&x, &x)?);
    assert!(view(&packed).is_contiguous());

    op_assign(&op_shrink(&transposed, &[(2, 3), (0, 2)])?, &t([[30, 60]]))?;
    is(Ok(same), &[2, 3], &[1, 2, 30, 4, 5, 60]);
    is(Ok(diagonal), &[2], &[2, 60]);
    is(Ok(copy), &[2, 3], &[1, 2, 3, 4, 5, 6]);
    is(Ok(packed), &[3, 2], &[1, 4, 2, 5, 3, 6]);
    is(Ok(doubled), &[2, 3], &[2, 4, 6, 8, 10, 12]);

    op_assign(&flat, &op_flip(&flat, &[true])?)?;
    is(Ok(x), &[2, 3], &[60, 5, 4, 30, 2, 1]);
    Ok(())
}

#[test]
fn threefry_on_signed_words_gives_the_answers_of_random123() {
    let expected = [0x6b20_0159, 0x99ba_4efe, 0x1cb9_96fc, 0xbb00_2be7].map(u32::cast_signed);
    is(op_threefry(&t([[0, 0], [-1, -1]]), &t([[0, 0], [-1, -1]])), &[2, 2], &expected);
}

#[test]
fn gather_and_scatter_take_indices_smaller_than_the_data() {
    let (x, repeats, updates) = (t([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), t([[2, 2]]), t([[10, 20]]));
    is(op_gather(&x, &t([[2, 0], [1, 1]]), 0), &[2, 2], &[7, 2, 4, 5]);
    is(op_gather(&x, &t([[2, 0, 0, 1]]), 1), &[1, 4], &[3, 1, 1, 2]);
    refused(op_gather(&x, &t([[0; 4]]), 0), ErrorKind::Shape);
    refused(op_gather(&x, &t([[3]]), 0), ErrorKind::Index);
    is(op_scatter(&x, &repeats, &updates, 1, Combine::Set, false), &[3, 3], &[1, 2, 20, 4, 5, 6, 7, 8, 9]);
    is(op_scatter(&x, &repeats, &updates, 1, Combine::Add, false), &[3, 3], &[1, 2, 33, 4, 5, 6, 7, 8, 9]);
    is(op_scatter(&x, &repeats, &updates, 0, Combine::Set, true), &[3, 3], &[1, 2, 3, 4, 5, 6, 10, 20, 9]);
    is(Ok(x), &[3, 3], &[1, 2, 3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn unfold_and_fold_take_any_number_of_spatial_axes() -> Result<()> {
    // Each channel is padded to [0, a, b, c, d], and the windows are (0, b) and (b, d).
    let sliding = Sliding { stride: &[2], dilation: &[2], padding: Pad::Uneven(&[[1, 0]]) };
    let columns = op_unfold(&t([[[1, 2, 3, 4], [5, 6, 7, 8]]]), &[2], sliding)?;
    is(op_fold(&columns, &[4], &[2], sliding), &[1, 2, 4], &[0, 4, 0, 4, 0, 12, 0, 8]);
    is(Ok(columns), &[1, 4, 2], &[0, 2, 2, 4, 0, 6, 6, 8]);

    let volume = t([[[[[1, 2, 3]], [[4, 5, 6]]]]]);
    let columns = op_unfold(&volume, &[2, 1, 2], Sliding::default())?;
    is(op_fold(&columns, &[2, 1, 3], &[2, 1, 2], Sliding::default()), &[1, 1, 2, 1, 3], &[1, 4, 3, 4, 10, 6]);
    is(Ok(columns), &[1, 4, 2], &[1, 2, 2, 3, 4, 5, 5, 6]);
    Ok(())
}

#[test]
fn matmul_broadcasts_its_batch() {
    let (rows, columns) = (t([[[[1, 2]]], [[[3, 4]]]]), t([[[1], [0]], [[0], [1]], [[10], [100]]]));
    is(op_matmul(&rows, &columns), &[2, 3, 1, 1], &[1, 2, 210, 3, 4, 430]);
    refused(op_matmul(&rows, &rows), ErrorKind::Shape);
}

/// The plain sums of a transform over both axes, whose exponent has `sign`.
fn dft(x: [[c128; 3]; 2], sign: f64) -> Vec<c128> {
    let turns = |j: usize, k: usize| (j / 3 * (k / 3)) as f64 / 2.0 + (j % 3 * (k % 3)) as f64 / 3.0;
    (0..6).map(|k| (0..6).map(|j| x[j / 3][j % 3] * c128::cis(sign * TAU * turns(j, k))).sum()).collect()
}

#[test]
#[cfg_attr(not(feature = "fft"), ignore = "needs the feature `fft`")]
fn fourier_transforms_do_not_scale() -> Result<()> {
    let x = [[1.0, 2.0, 4.0], [-3.0, 0.5, 7.0]];
    let z = x.map(|row| row.map(|x| c(x, x * x)));
    near(op_fft(&t(z), &[0, 1]), &[2, 3], &dft(z, -1.0));
    near(op_ifft(&t(z), &[0, 1]), &[2, 3], &dft(z, 1.0));

    let (half, whole) = (op_rfft(&t(x), DType::C128, &[0, 1])?, dft(x.map(|row| row.map(c128::from)), -1.0));
    near(op_irfft(&half, DType::F64, &[0, 1], Some(&[2, 3])), &[2, 3], &[6.0, 12.0, 24.0, -18.0, 3.0, 42.0]);
    near(Ok(half), &[2, 2], &[0, 1, 3, 4].map(|k| whole[k]));

    let half = op_rfft(&t([1.0, 2.0, 3.0, 4.0]), DType::C64, &[0])?;
    is(op_irfft(&half, DType::F64, &[0], None), &[4], &[4.0, 8.0, 12.0, 16.0]);
    is(Ok(half), &[3], &[c64::new(10.0, 0.0), c64::new(-2.0, 2.0), c64::new(-2.0, 0.0)]);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "linalg"), ignore = "needs the feature `linalg`")]
fn cholesky_and_triangular_solves_take_either_triangle() -> Result<()> {
    let a = t([[[4.0, 2.0], [2.0, 10.0]], [[1.0, -1.0], [-1.0, 5.0]]]);
    near(op_cholesky(&a, false), &[2, 2, 2], &[2.0, 0.0, 1.0, 3.0, 1.0, 0.0, -1.0, 2.0]);
    near(op_cholesky(&a, true), &[2, 2, 2], &[2.0, 1.0, 0.0, 3.0, 1.0, -1.0, 0.0, 2.0]);
    refused(op_cholesky(&t([[1.0, 2.0], [2.0, 1.0]]), false), ErrorKind::Linalg);

    let (a, b) = (t([[2.0, 3.0], [5.0, 4.0]]), t([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    for bits in 0..8 {
        let [upper, transpose, unit_diag] = [1, 2, 4].map(|bit| bits & bit != 0);
        let x = Matrix::of(&op_triangular_solve(&a, &b, upper, transpose, unit_diag)?.read()?);
        let a = Matrix::of(&a.read()?).triangle(!upper, unit_diag);
        if transpose { a.transposed() } else { a }.times(&x).assert_is(&Matrix::of(&b.read()?));
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "linalg"), ignore = "needs the feature `linalg`")]
fn decompositions_are_thin_or_full_and_their_values_have_double_precision() -> Result<()> {
    // The columns are orthogonal, so their lengths are the singular values.
    let tall = t([[1.0, 4.0], [2.0, 2.0], [2.0, -4.0]]);
    for (full, columns) in [(false, 2), (true, 3)] {
        let ([q, r], [u, s, vh]) = (op_qr(&tall, !full)?, op_svd(&tall, full)?);
        assert_eq!([q.shape(), u.shape()], [[3, columns]; 2]);
        check::is_qr(&tall.read()?, &q.read()?, &r.read()?);
        check::is_svd(&tall.read()?, &u.read()?, &s.read()?, &vh.read()?);
        near(Ok(s), &[2], &[6.0, 3.0]);
    }

    let (general, symmetric) = (t([[1.0, -2.0], [2.0, 1.0]]), t([[2.0, 1.0], [1.0, 2.0]]));
    for wanted in [false, true] {
        let (eig, eigh) = (op_eig(&general, wanted)?, op_eigh(&symmetric, wanted)?);
        check::is_spectrum(&eig.0.read()?, &[c(1.0, -2.0), c(1.0, 2.0)]);
        check::near(eigh.0.read(), &[2], &[1.0, 3.0]);
        for (a, (values, vectors)) in [(&general, eig), (&symmetric, eigh)] {
            assert_eq!(vectors.is_some(), wanted);
            if let Some(vectors) = vectors {
                check::is_eigen(&a.read()?, &values.read()?, &vectors.read()?);
            }
        }
    }

    let singles = t([[[-2.0f32]], [[4.0]]]);
    let ([u, s, _], eig, eigh) = (op_svd(&singles, false)?, op_eig(&singles, true)?, op_eigh(&singles, true)?);
    assert_eq!([u, eig.1.unwrap(), eigh.1.unwrap()].each_ref().map(dtype), [DType::F32, DType::C128, DType::F32]);
    near(Ok(s), &[2, 1], &[2.0, 4.0]);
    near(Ok(eig.0), &[2, 1], &[c(-2.0, 0.0), c(4.0, 0.0)]);
    near(Ok(eigh.0), &[2, 1], &[-2.0, 4.0]);
    Ok(())
}
