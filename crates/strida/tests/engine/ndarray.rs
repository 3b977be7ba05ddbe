//! Conversion to and from `ndarray`.

use fastrand::Rng;
use ndarray::{
    ArcArray, Array, Array2, Array3, ArrayD, ArrayViewD, Ix1, Ix2, IxDyn, ShapeBuilder, arr0, array, s as nd,
};
use strida::prelude::*;
use strida::{Context, ErrorKind};

use crate::draw;

/// Row-major, column-major, permuted, reversed, stepped, stepped from an offset, and empty.
fn arrays() -> [Array3<i32>; 7] {
    let base = || Array::from_shape_vec((3, 4, 5), (0..60).collect()).unwrap();
    [
        base(),
        Array::from_shape_vec((3, 4, 5).f(), (0..60).collect()).unwrap(),
        base().permuted_axes([1, 2, 0]),
        base().slice_move(nd![..;-1, .., ..;-1]),
        base().slice_move(nd![..2, ..;2, ..3;-2]),
        base().slice_move(nd![1.., ..;-2, 1..;3]),
        base().slice_move(nd![.., 2..2, ..]),
    ]
}

#[track_caller]
fn assert_same(tensor: &Tensor, array: ArrayViewD<'_, i32>) {
    assert_eq!(tensor.shape(), array.shape());
    assert!(tensor.iter::<i32>().unwrap().eq(array.iter().copied()));
}

#[track_caller]
fn assert_at(tensor: &Tensor, first: *const i32) {
    assert!(tensor.is_empty() || tensor.as_ndarray::<i32, IxDyn>().unwrap().as_ptr() == first);
}

#[test]
fn an_owned_array_moves_in_and_back_without_a_copy() {
    for (array, comes_back) in arrays().into_iter().zip([true, true, true, true, true, false, false]) {
        let (first, expected) = (array.as_ptr(), array.clone());
        let tensor = Tensor::try_from(array).unwrap();
        assert_same(&tensor, expected.view().into_dyn());
        assert_at(&tensor, first);
        assert!(tensor.can_mut());

        let copy: Array3<i32> = tensor.clone().into_ndarray().unwrap();
        let back: Array3<i32> = tensor.into_ndarray().unwrap();
        assert!(copy == expected && copy.as_ptr() != first && back == expected);
        assert!(back.as_ptr() == first || !comes_back);
    }
    assert_eq!(Tensor::try_from(arr0(1.5f32)).item::<f32>().unwrap(), 1.5);
}

#[test]
fn a_shared_array_stays_shared_until_either_side_writes() {
    for mut shared in arrays().map(ArcArray::from) {
        let (first, expected) = (shared.as_ptr(), shared.to_owned());
        let tensor = Tensor::try_from(shared.clone()).unwrap();
        let mut written = tensor.clone();
        assert_at(&tensor, first);
        written.slice_assign(s![..], -1).unwrap();
        assert_eq!(shared, expected);
        shared.fill(-2);
        assert_same(&tensor, expected.view().into_dyn());

        let first = shared.as_ptr();
        let sole = Tensor::try_from(shared).unwrap();
        assert_at(&sole, first);
        assert!(sole.can_mut());
    }
}

#[test]
fn a_view_is_copied_or_borrowed() {
    let row = array![1, 2, 3];
    let (arrays, repeated) = (arrays(), row.broadcast((2, 4, 3)).unwrap());
    for view in arrays.iter().map(|array| array.view()).chain([repeated]) {
        let copied = Tensor::try_from(view).unwrap();
        // SAFETY: the array outlives the tensor, and is not written.
        let borrowed = unsafe { Tensor::from_ndarray_view(view) }.unwrap();
        assert_same(&copied, view.into_dyn());
        assert_same(&borrowed, view.into_dyn());
        assert_at(&borrowed, view.as_ptr());
        assert!(!copied.is_borrowed());
    }
    assert_eq!(Tensor::try_from(row.broadcast((1 << 40, 3)).unwrap()).unwrap().layout().strides(), [0, 1]);
}

#[test]
fn any_tensor_is_viewed_in_place_or_moved_out() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..200 {
        let shape = draw::shape(rng, 300);
        let x = draw::view(rng, &shape, DType::I32, &Context::default());
        let view = x.as_ndarray::<i32, IxDyn>().unwrap();
        assert!(x.is_empty() || view.strides() == x.layout().strides());
        assert_same(&x, view.view());

        let (expected, mut written) = (view.to_owned(), x.clone());
        written.as_ndarray_mut::<i32, IxDyn>().unwrap().mapv_inplace(|value| !value);
        assert_same(&written, expected.mapv(|value| !value).view());
        let moved: ArrayD<i32> = x.into_ndarray().unwrap();
        assert_eq!(moved, expected);
    }
}

#[test]
fn a_sole_owner_is_written_in_place_even_if_it_is_pending() {
    let mut x = Tensor::ones([200, 200], DType::I32).add(1).unwrap();
    let first = x.as_ndarray::<i32, Ix2>().unwrap().as_ptr();
    x.as_ndarray_mut::<i32, Ix2>().unwrap()[[0, 0]] = 7;
    assert_at(&x, first);
    let doubled: Array2<i32> = (&x * 2).unwrap().into_ndarray().unwrap();
    assert_eq!([doubled[[0, 0]], doubled[[0, 1]]], [14, 4]);
}

#[test]
fn a_wrong_dtype_or_rank_or_a_wide_bool_is_an_error() {
    let x = Tensor::new([1, 2]).unwrap();
    assert_eq!(x.as_ndarray::<f32, Ix1>().unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(x.into_ndarray::<i32, Ix2>().unwrap_err().to_string(), "into_ndarray: expected 2 axes: i32[2]");

    let mut flags = Tensor::from_bytes(&[0, 2], DType::Bool, [2]).unwrap();
    assert_eq!(flags.as_ndarray::<bool, Ix1>().unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(flags.as_ndarray_mut::<bool, Ix1>().unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(flags.into_ndarray::<bool, Ix1>().unwrap(), array![false, true]);
}
