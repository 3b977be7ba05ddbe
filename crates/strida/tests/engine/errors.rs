//! Bad input gives an error of the right kind that names the operation, what was expected, and the operands.

use strida::ErrorKind::{self, *};
use strida::prelude::*;
use strida::{DType as D, c128};

fn zeros(shape: &[usize], dtype: D) -> Tensor {
    Tensor::zeros(shape, dtype).unwrap()
}

#[track_caller]
pub(crate) fn refused<T: std::fmt::Debug>(result: strida::Result<T>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (kind, message));
}

#[test]
fn shapes_that_do_not_fit() {
    let (x, y) = (zeros(&[3, 4], D::F32), zeros(&[5, 6], D::I8));
    refused(x.matmul(&zeros(&[5, 6], D::F32)), Shape, "matmul: inner sizes differ: f32[3, 4] @ f32[5, 6]");
    refused(x.matmul(&y), Shape, "matmul: inner sizes differ: f32[3, 4] @ i8[5, 6]");
    refused(&x + &y, Shape, "add: the shapes do not broadcast together: f32[3, 4], i8[5, 6]");
    refused(
        zeros(&[9000], D::U8) * zeros(&[9001], D::U8),
        Shape,
        "multiply: the shapes do not broadcast together: u8[9000], u8[9001]",
    );
    refused(x.reshape([5, -1]), Shape, "reshape: 12 elements do not fill the shape [5, -1]: f32[3, 4]");
    refused(x.reshape([-1, -1]), Shape, "reshape: expected lengths, of which one may be -1, not [-1, -1]: f32[3, 4]");
    refused(x.broadcast_to([4, 4]), Shape, "broadcast_to: the shape does not broadcast to [4, 4]: f32[3, 4]");
    refused(x.squeeze([0]), Shape, "squeeze: expected axes [0] to have length 1: f32[3, 4]");
    refused(
        strida::concat(&[&x, &y], 0),
        Shape,
        "concat: expected the same lengths on every axis but 0, and part 1 has [5, 6]: f32[3, 4], i8[5, 6]",
    );
    refused(
        x.clone().slice_assign(s![0], &y),
        Shape,
        "assign: the value does not broadcast to the target: i8[5, 6] into f32[4]",
    );
    refused(x.item::<f32>(), Shape, "item: expected one element: f32[3, 4]");
    refused(Tensor::from_slice(&[1, 2, 3], [2, 2]), Shape, "from_slice: expected 4 elements, not 3: i32[2, 2]");
    let weight = nn::LayerNorm { weight: Some(&zeros(&[3], D::F32)), ..Default::default() };
    refused(
        nn::layer_norm(&x, weight),
        Shape,
        "layer_norm: expected the weight and the bias to have the shape [4]: f32[3, 4], f32[3]",
    );
    refused(
        nn::attention(&x, &y, &y, Default::default()),
        Shape,
        "attention: the queries and the keys differ in depth: f32[3, 4], i8[5, 6], i8[5, 6]",
    );
}

#[test]
fn axes_and_indices_out_of_range() {
    let x = zeros(&[3, 4], D::F32);
    refused(x.mean(2), Axis, "mean: axis 2 is out of range for rank 2: f32[3, 4]");
    refused(x.sum([0, -2]), Axis, "sum: axis -2 is repeated in [0, -2]: f32[3, 4]");
    refused(x.permute([0]), Axis, "permute: expected every axis once, not [0]: f32[3, 4]");
    refused(nn::softmax(&x, -3), Axis, "softmax: axis -3 is out of range for rank 2: f32[3, 4]");
    refused(x.slice(s![0, -5]), Index, "slice: index -5 is out of range for axis 1: f32[3, 4]");
    refused(x.slice(s![0, 0, 0]), Index, "slice: 3 indices are too many for rank 2: f32[3, 4]");
    refused(x.slice(s![..;0]), Value, "slice: the step must not be zero: f32[3, 4]");
    refused(
        x.take(&Tensor::new([0, 3]).unwrap(), 0),
        Index,
        "take: index 3 is out of range for axis 0: f32[3, 4], i32[2]",
    );
    assert_eq!(zeros(&[3, 0], D::F32).take(&Tensor::new([7]).unwrap(), 0).unwrap_err().kind(), Index);
    assert_eq!(x.take(&Tensor::new([u64::MAX]).unwrap(), 0).unwrap_err().kind(), Index);
}

#[test]
fn dtypes_that_an_operation_does_not_take() {
    let (x, z) = (zeros(&[2], D::F32), zeros(&[2], D::C64));
    refused(z.cast(D::F32), DType, "cast: a complex number has no value in f32; take `real` first: complex64[2]");
    refused(&x & &x, DType, "bitwise_and: expected an integer dtype or bool: f32[2], f32[2]");
    refused(z.less(1), DType, "less: expected a real dtype: complex64[2]");
    refused(z.max(..), DType, "max: expected a real dtype: complex64[2]");
    refused(x.select(1, 0), DType, "where: expected a bool condition: f32[2]");
    refused(x.take(&x, 0), DType, "take: expected integer indices: f32[2], f32[2]");
    refused(x.to_vec::<f64>(), DType, "to_vec: the elements are not f64; cast them first: f32[2]");
    refused(Tensor::full([1], c128::I, D::F32), DType, "full: 0+1i has no value in f32; take `real` first");
}

#[test]
fn sizes_past_the_limits() {
    let too_many = "the shape [1099511627776, 1099511627776] has too many elements to address";
    refused(Tensor::zeros([1 << 40, 1 << 40], D::U8), Shape, &format!("zeros: {too_many}"));
    let long = zeros(&[1], D::U8).broadcast_to([1 << 40]).unwrap();
    assert_eq!((&long + long.unsqueeze(1)).unwrap_err().kind(), Shape);
    refused(Tensor::ones([1; 65], D::U8), Shape, "ones: 65 axes are more than the limit of 64");
    for petabyte in
        [Tensor::zeros([1 << 50], D::U8), Tensor::ones([1 << 50], D::U8), long.broadcast_to([1024, 1 << 40]).copy()]
    {
        assert_eq!(petabyte.unwrap_err().kind(), Memory);
    }
    assert_eq!(long.broadcast_to([1024, 1 << 40]).to_vec::<u8>().unwrap_err().kind(), Memory);
}

#[test]
fn differences_that_leave_nothing_take_no_time() {
    let shape =
        |x: Tensor, order| x.diff(strida::Diff { order, axis: 0, ..Default::default() }).unwrap().shape().to_vec();
    assert_eq!(shape(zeros(&[1 << 40, 0], D::F32), 1 << 39), [1 << 39, 0]);
    assert_eq!(shape(zeros(&[3], D::Bool).broadcast_to([1 << 40, 3]).unwrap(), usize::MAX), [0, 3]);
}

#[test]
fn strides_that_leave_the_storage() {
    let x = zeros(&[6], D::F32);
    let attempts = [
        ([7], [1], 0),
        ([3], [3], 0),
        ([2], [-1], 0),
        ([1], [1], 6),
        ([1], [1], -1),
        ([3], [isize::MAX], 0),
        ([3], [isize::MIN], 5),
    ];
    for (shape, strides, offset) in attempts {
        assert_eq!(x.as_strided(shape, strides, offset).unwrap_err().kind(), Shape, "{shape:?}, {strides:?}, {offset}");
    }
    assert_eq!(x.as_strided([1, 2], [isize::MIN, 5], 0).flip([0, 1]).sum(..).item::<f32>().unwrap(), 0.0);
}

#[test]
fn a_long_list_of_operands_is_cut_short() {
    let mut parts = vec![zeros(&[1, 2], D::F32); 1000];
    parts[700] = zeros(&[1, 3], D::F32);
    let message = strida::concat(&parts, 0).unwrap_err().to_string();
    assert!(message.contains("part 700 has [1, 3]") && message.ends_with("f32[1, 2], and 968 more"), "{message}");
}
