//! Evenly spaced points, grids, differences, counts and membership.

use strida::prelude::*;
use strida::{Arg, Diff, Endpoint, ErrorKind, GridOrder, Precision, broadcast_shapes, c64, isin, meshgrid};

fn kind<T: std::fmt::Debug>(result: strida::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn spaced_points_hit_both_ends_over_any_range() {
    let points = |start: f64, stop: f64, len| {
        Tensor::linspace(start, stop, len, Endpoint::Included, DType::F64).to_vec::<f64>().unwrap()
    };
    assert_eq!(points(0.0, 1.0, 50)[49], 1.0);
    assert_eq!(points(-f64::MAX, f64::MAX, 3), [-f64::MAX, 0.0, f64::MAX]);
    assert_eq!([points(3.0, 4.0, 0), points(3.0, 4.0, 1)], [vec![], vec![3.0]]);
    let line = Tensor::linspace(0, c64::new(2.0, -4.0), 2, Endpoint::Excluded, DType::C64);
    assert_eq!(line.to_vec::<c64>().unwrap(), [c64::new(0.0, 0.0), c64::new(1.0, -2.0)]);
    assert_eq!(kind(Tensor::linspace(0, 1, usize::MAX, Endpoint::Included, DType::F32)), ErrorKind::Shape);
}

#[test]
fn a_grid_has_an_axis_for_each_vector() {
    let vectors = [2, 3, 4].map(|len| Tensor::arange(0, len, 1, DType::I32).unwrap());
    for (order, shape, place) in
        [(GridOrder::Matrix, [2, 3, 4], s![1, 2, 3]), (GridOrder::Cartesian, [3, 2, 4], s![2, 1, 3])]
    {
        for (coordinates, last) in meshgrid(&vectors, order).unwrap().iter().zip(1..) {
            assert_eq!((coordinates.shape(), coordinates.slice(place).item::<i32>().unwrap()), (&shape[..], last));
        }
    }
    assert_eq!(kind(meshgrid(&[&vectors[0]; 65], GridOrder::Matrix)), ErrorKind::Shape);
}

#[test]
fn shapes_and_axes_that_do_not_fit_are_refused() {
    assert_eq!(kind(broadcast_shapes(&[[2, 3], [3, 3]])), ErrorKind::Shape);
    let x = Tensor::new([1, 2]).unwrap();
    assert_eq!(x.expand_dims([-1, 0]).unwrap().shape(), [1, 2, 1]);
    assert_eq!(kind(x.expand_dims([2, -1])), ErrorKind::Axis);
    assert_eq!(kind(x.expand_dims((0..200).collect::<Vec<_>>())), ErrorKind::Shape);
    assert_eq!(kind(x.diff(1)), ErrorKind::Axis);
    assert_eq!(
        kind(x.diff(Diff { append: Some(Arg::Tensor(&x.unsqueeze(0).unwrap())), ..Diff::default() })),
        ErrorKind::Shape
    );
}

#[test]
fn differences_undo_a_running_sum() {
    let x = Tensor::arange(0, 60_000, 1, DType::I64).remainder(17).reshape([300, 200]).unwrap();
    for axis in [0, -1] {
        let steps = x.cumulative_sum(axis).diff(Diff { axis, prepend: Some(Arg::Scalar(0.into())), ..Diff::default() });
        assert_eq!(steps.to_vec::<i64>().unwrap(), x.to_vec::<i64>().unwrap());
    }
    assert_eq!(x.diff(Diff { order: usize::MAX, ..Diff::default() }).unwrap().shape(), [300, 0]);
}

#[test]
fn membership_and_counts_go_by_value() {
    let x = Tensor::new([f32::NAN, -0.0, 2.5, 3.0, 99.0, -1.0]).unwrap();
    assert_eq!(x.count_nonzero(..).item::<i64>().unwrap(), 5);
    for len in [4, 15, 16, 50] {
        let integers = Tensor::arange(0, len, 1, DType::F32).unwrap();
        for set in [strida::concat(&[&x.slice(s![..1]).unwrap(), &integers], 0).unwrap(), integers] {
            assert_eq!(x.isin(set).to_vec::<bool>().unwrap(), [false, true, false, true, false, false]);
        }
    }
    assert_eq!(kind(isin(Tensor::new([1u64]), Tensor::new([1i8]))), ErrorKind::DType);
}

#[test]
fn the_limits_of_a_float_are_where_it_stops() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let Precision { epsilon, huge, .. } = Precision::of(dtype);
        let next = |value| Tensor::full([], value, dtype).nextafter(f64::INFINITY).cast(DType::F64).item::<f64>();
        assert_eq!([next(1.0).unwrap(), next(huge).unwrap()], [1.0 + epsilon, f64::INFINITY]);
    }
}
