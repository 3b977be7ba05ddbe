//! Sliding windows, against loops over every pair of a window and a tap.

use fastrand::Rng;
use strida::nn::{Conv, Pad, Pool, Sliding};
use strida::prelude::*;
use strida::{Context, ErrorKind, Index, Kind, Result, c128};

use crate::draw::{fusing_from, pick, view, with_threads};

/// A window over an image, with one entry for each spatial axis.
#[derive(Clone, Debug)]
struct Geometry {
    image: Vec<usize>,
    kernel: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    padding: Vec<[usize; 2]>,
}

impl Geometry {
    /// A stride of 1, and padding that keeps the size.
    fn plain(image: &[usize], kernel: usize) -> Geometry {
        let all = |value| vec![value; image.len()];
        let padding = vec![[(kernel - 1) / 2, kernel / 2]; image.len()];
        Geometry { image: image.to_vec(), kernel: all(kernel), stride: all(1), dilation: all(1), padding }
    }

    fn draw(rng: &mut Rng) -> Geometry {
        let lengths: [&[usize]; 3] = [&[1, 5, 33, 130, 600], &[1, 2, 7, 9, 18], &[1, 3, 6]];
        loop {
            let rank = pick(rng, &[1, 2, 2, 3]);
            let mut each = |choices: &[usize]| (0..rank).map(|_| pick(rng, choices)).collect::<Vec<_>>();
            let (image, kernel) = (each(lengths[rank - 1]), each(&[1, 2, 3, 3, 4]));
            let (stride, dilation) = (each(&[1, 1, 1, 2, 2, 3]), each(&[1, 1, 1, 2, 5]));
            let padding = each(&[0, 0, 1, 3]).into_iter().zip(each(&[0, 0, 1, 2])).map(Into::into).collect();
            let geometry = Geometry { image, kernel, stride, dilation, padding };
            if (0..rank).all(|axis| geometry.slack(axis).is_some()) {
                return geometry;
            }
        }
    }

    /// How far the first window can move.
    fn slack(&self, axis: usize) -> Option<usize> {
        let padded = self.image[axis] + self.padding[axis][0] + self.padding[axis][1];
        padded.checked_sub((self.kernel[axis] - 1) * self.dilation[axis] + 1)
    }

    fn windows(&self) -> Vec<usize> {
        (0..self.image.len()).map(|axis| self.slack(axis).unwrap() / self.stride[axis] + 1).collect()
    }

    /// The elements in the image, the windows and the taps.
    fn counts(&self) -> [usize; 3] {
        [&self.image, &self.windows(), &self.kernel].map(|lens| lens.iter().product())
    }

    /// The numbers of an element of the image, a window and a tap, wherever that tap of that window is not padding.
    fn meetings(&self) -> Vec<[usize; 3]> {
        let mut found = vec![[0; 3]];
        for (axis, windows) in self.windows().into_iter().enumerate() {
            let (len, taps) = (self.image[axis], self.kernel[axis]);
            let outer = std::mem::take(&mut found);
            for (window, tap) in (0..windows).flat_map(|window| (0..taps).map(move |tap| (window, tap))) {
                let at = (window * self.stride[axis] + tap * self.dilation[axis]).wrapping_sub(self.padding[axis][0]);
                if at < len {
                    found.extend(outer.iter().map(|[e, w, t]| [e * len + at, w * windows + window, t * taps + tap]));
                }
            }
        }
        found
    }

    fn sliding(&self) -> Sliding<'_> {
        Sliding { stride: &self.stride, padding: Pad::Uneven(&self.padding), dilation: &self.dilation }
    }

    fn conv<'a>(&'a self, bias: Option<&'a Tensor>, groups: usize) -> Conv<'a> {
        let Sliding { stride, padding, dilation } = self.sliding();
        Conv { bias, stride, padding, dilation, groups }
    }

    fn pool(&self) -> Pool<'_> {
        let Sliding { stride, padding, dilation } = self.sliding();
        Pool { stride, padding, dilation, ..Pool::default() }
    }
}

fn joined(first: usize, second: usize, rest: &[usize]) -> Vec<usize> {
    [&[first, second], rest].concat()
}

fn numbers(tensor: &Tensor) -> Vec<c128> {
    tensor.cast(DType::C128).to_vec().unwrap()
}

/// Small values, whole ones for an integer dtype, that are row-major, have their second axis innermost, or are strided.
fn operand(rng: &mut Rng, shape: &[usize], dtype: DType, context: &Context) -> Tensor {
    let (style, mut stored) = (rng.usize(..4), shape.to_vec());
    match style {
        0 if shape.len() > 2 => stored[1..].rotate_left(1),
        1 => stored[shape.len() - 1] *= 2,
        _ => {}
    }
    let mut draw = || Tensor::from_vec((0..stored.iter().product()).map(|_| rng.f64() * 8.0 - 4.0).collect(), &stored);
    let values =
        if dtype.kind() == Kind::Complex { draw().unwrap() + draw().unwrap() * Tensor::new(c128::I) } else { draw() };
    let values = values.cast(dtype).unwrap().to_context(context).unwrap();
    match style {
        0 if shape.len() > 2 => values.move_axes([-1], [1]),
        1 => values.slice([Index::Ellipsis, Index::stepped(.., -2)]),
        _ => Ok(values),
    }
    .unwrap()
}

/// Checks a convolution, or with `transposed` its adjoint, within `tolerance` times the largest sum of magnitudes.
fn check_conv(geometry: &Geometry, [x, weight, bias]: [&Tensor; 3], transposed: bool, tolerance: f64) -> Result<()> {
    let (batch, [elements, windows, taps]) = (x.shape()[0], geometry.counts());
    let (inputs, outputs, part) = (x.shape()[1], bias.len(), weight.shape()[1]);
    let groups = if transposed { outputs } else { inputs } / part;
    let options = geometry.conv(Some(bias), groups);
    let (actual, lens, [reads, writes]) = if transposed {
        let unreached = (0..geometry.image.len()).map(|axis| geometry.slack(axis).unwrap() % geometry.stride[axis]);
        (
            nn::conv_transpose(x, weight, options, &unreached.collect::<Vec<_>>())?,
            geometry.image.clone(),
            [windows, elements],
        )
    } else {
        (nn::conv(x, weight, options)?, geometry.windows(), [elements, windows])
    };
    assert_eq!((actual.shape(), actual.dtype()), (&joined(batch, outputs, &lens)[..], x.dtype()), "{geometry:?}");

    let (values, weights, biases, meetings) = (numbers(x), numbers(weight), numbers(bias), geometry.meetings());
    let (group_inputs, group_outputs) = (inputs / groups, outputs / groups);
    for (plane, actual) in numbers(&actual).chunks(writes).enumerate() {
        let (image, output) = (plane / outputs, plane % outputs);
        let (mut sums, mut sizes) = (vec![biases[output]; writes], vec![biases[output].l1_norm(); writes]);
        for input in (0..group_inputs).map(|own| output / group_outputs * group_inputs + own) {
            let pair = if transposed { input * part + output % part } else { output * part + input % part };
            for &[element, window, tap] in &meetings {
                let (from, to) = if transposed { (window, element) } else { (element, window) };
                let term = values[(image * inputs + input) * reads + from] * weights[pair * taps + tap];
                sums[to] += term;
                sizes[to] += term.l1_norm();
            }
        }
        let bound = tolerance * sizes.into_iter().filter(|size| size.is_finite()).fold(0.0, f64::max);
        for (&actual, expected) in actual.iter().zip(sums) {
            let agrees =
                if expected.re.is_finite() { (actual - expected).l1_norm() <= bound } else { !actual.is_finite() };
            assert!(
                agrees,
                "{actual} for {expected}: {geometry:?} {:?} {:?} {transposed}",
                x.layout(),
                weight.layout()
            );
        }
    }
    Ok(())
}

/// An image or its windows, weights and a bias, for a batch, groups, and the inputs and outputs of each group.
fn operands(rng: &mut Rng, geometry: &Geometry, sizes: [usize; 4], transposed: bool, dtype: DType) -> [Tensor; 3] {
    let ([batch, groups, inputs, outputs], context) = (sizes, fusing_from(1 << 14, 3));
    let (lens, [whole, part]) =
        if transposed { (geometry.windows(), [inputs, outputs]) } else { (geometry.image.clone(), [outputs, inputs]) };
    [joined(batch, groups * inputs, &lens), joined(groups * whole, part, &geometry.kernel), vec![groups * outputs]]
        .map(|shape| operand(rng, &shape, dtype, &context))
}

#[test]
fn convolutions_and_their_adjoints_match_loops() -> Result<()> {
    use DType::*;
    let mut rng = Rng::with_seed(1);
    let dtypes = [
        (F32, 3e-7),
        (F32, 3e-7),
        (F64, 2e-15),
        (C64, 3e-7),
        (C128, 2e-15),
        (F16, 5e-4),
        (I32, 0.),
        (U64, 0.),
        (I16, 0.),
    ];
    for _ in 0..500 {
        let (geometry, transposed, (dtype, tolerance)) =
            (Geometry::draw(&mut rng), rng.bool(), pick(&mut rng, &dtypes));
        let [groups, inputs, outputs] = pick(
            &mut rng,
            &[[1, 1, 1], [1, 3, 7], [2, 2, 5], [1, 23, 4], [3, 1, 2], [3, 1, 1], [16, 1, 1], [37, 1, 1]],
        );
        let sizes = [rng.usize(1..4), groups, inputs, outputs];
        let operands = operands(&mut rng, &geometry, sizes, transposed, dtype);
        check_conv(&geometry, operands.each_ref(), transposed, tolerance)?;
    }
    Ok(())
}

#[test]
fn convolutions_that_take_several_blocks_match_loops() -> Result<()> {
    let mut rng = Rng::with_seed(2);
    let cases: [(&[usize], _, _); 15] = [
        (&[41, 38], 3, [1, 1, 24, 35]),
        (&[7, 6], 3, [3, 1, 70, 33]),
        (&[5, 130], 3, [1, 1, 32, 32]),
        (&[14, 15], 2, [1, 1, 64, 48]),
        (&[12, 11], 4, [1, 1, 32, 48]),
        (&[12, 13], 5, [1, 1, 48, 30]),
        (&[2100], 3, [1, 1, 48, 48]),
        (&[90], 5, [1, 1, 96, 96]),
        (&[6, 9, 9], 2, [1, 2, 23, 32]),
        (&[40, 45], 2, [1, 2, 3, 9]),
        (&[1500], 400, [1, 1, 2, 2]),
        (&[2, 1], 3, [2, 1, 50, 40]),
        (&[70, 90], 3, [2, 3, 1, 1]),
        (&[30, 31], 3, [1, 144, 1, 1]),
        (&[9000], 4, [1, 2, 1, 1]),
    ];
    for (image, kernel, sizes) in cases {
        let (geometry, transposed) = (Geometry::plain(image, kernel), rng.bool());
        let [x, weight, bias] = operands(&mut rng, &geometry, sizes, transposed, DType::F32);
        let channels_last = x.move_axes([1], [-1])?.contiguous()?.move_axes([-1], [1])?;
        for x in [x.contiguous()?, channels_last] {
            check_conv(&geometry, [&x, &weight, &bias], transposed, 1e-6)?;
        }
    }
    Ok(())
}

#[test]
fn few_positions_with_many_weights_match_loops() -> Result<()> {
    let mut rng = Rng::with_seed(8);
    let single = Geometry { padding: vec![[0; 2]; 2], ..Geometry::plain(&[4, 4], 4) };
    let strided = Geometry { stride: vec![4], ..Geometry::plain(&[30], 8) };
    for (geometry, groups) in [(&single, 1), (&single, 2), (&strided, 1)] {
        for transposed in [false, true] {
            let operands = operands(&mut rng, geometry, [3, groups, 60, 40], transposed, DType::F64);
            check_conv(geometry, operands.each_ref(), transposed, 2e-15)?;
        }
    }
    Ok(())
}

#[test]
fn a_value_that_is_not_finite_reaches_only_its_own_windows() -> Result<()> {
    let (mut rng, geometry) = (Rng::with_seed(3), Geometry::plain(&[16, 16], 3));
    for value in [f32::NAN, f32::INFINITY] {
        let [mut x, weight, bias] = operands(&mut rng, &geometry, [2, 1, 32, 32], false, DType::F32);
        x.slice_assign(s![1, 5, 6, 9], value)?;
        check_conv(&geometry, [&x, &weight, &bias], false, 1e-6)?;
    }
    Ok(())
}

#[test]
fn an_outlier_does_not_blur_the_windows_that_lack_it() -> Result<()> {
    let (mut rng, geometry) = (Rng::with_seed(8), Geometry::plain(&[30, 30], 3));
    for (value, row) in [(1e7f32, 6), (-1e30, 29)] {
        let [mut x, mut weight, _] = operands(&mut rng, &geometry, [2, 1, 48, 40], false, DType::F32);
        weight.slice_assign(s![..32, 5], 0)?;
        x.slice_assign(s![1, 5, row, 9], value)?;
        let conv = |x: &Tensor, weight: &Tensor| nn::conv(x, weight, geometry.conv(None, 1));
        let (wide_x, wide_weight) = (x.cast(DType::F64)?, weight.cast(DType::F64)?);
        let error = (conv(&x, &weight)? - conv(&wide_x, &wide_weight)).abs()?;
        assert!(error.less_equal(conv(&wide_x.abs()?, &wide_weight.abs()?).multiply(1e-5)).all(..).item::<bool>()?);
    }
    Ok(())
}

#[test]
fn the_number_of_threads_changes_no_bit() -> Result<()> {
    let mut rng = Rng::with_seed(4);
    for (kernel, sizes) in [(3, [1, 1, 72, 16]), (3, [9, 1, 32, 40]), (1, [2, 1, 200, 50]), (3, [4, 48, 1, 1])] {
        let geometry = Geometry::plain(&[23, 21], kernel);
        let [x, weight, bias] = operands(&mut rng, &geometry, sizes, false, DType::F32);
        let [alone, shared] = [1, 5].map(|threads| {
            nn::conv(&x.to_context(&with_threads(threads))?, &weight, geometry.conv(Some(&bias), sizes[1]))
                .to_vec::<f32>()
        });
        assert_eq!(alone?, shared?);
    }
    Ok(())
}

#[test]
fn integer_convolution_is_exact_and_wraps() -> Result<()> {
    let big = (1i64 << 53) + 1;
    let sums = nn::conv(&Tensor::new([[[big, 2, i64::MAX]]])?, &Tensor::new([[[1i64, 1]]])?, Conv::default());
    assert_eq!(sums.to_vec::<i64>()?, [big + 2, i64::MIN + 1]);
    let sums = nn::conv(&Tensor::new([[[200u8, 100, 1]]])?, &Tensor::new([[[1u8, 2]]])?, Conv::default());
    assert_eq!(sums.to_vec::<u8>()?, [144, 102]);
    Ok(())
}

#[test]
fn pooling_matches_loops_on_every_real_dtype_and_view() -> Result<()> {
    use DType::*;
    let (mut rng, context) = (Rng::with_seed(5), fusing_from(1 << 14, 3));
    for _ in 0..500 {
        let (geometry, dtype) =
            (Geometry::draw(&mut rng), pick(&mut rng, &[F32, F32, F32, F64, BF16, U8, I8, I16, U32, I64, Bool]));
        let (batch, channels, [elements, windows, taps]) =
            (rng.usize(1..3), pick(&mut rng, &[1, 3, 16, 35]), geometry.counts());
        let shape = joined(batch, channels, &geometry.image);
        let (wild, tame) = (view(&mut rng, &shape, dtype, &context), operand(&mut rng, &shape, dtype, &context));
        let options = Pool { count_include_pad: rng.bool(), ..geometry.pool() };
        let (maxima, means) =
            (nn::max_pool(&wild, &geometry.kernel, options)?, nn::avg_pool(&tame, &geometry.kernel, options)?);
        assert_eq!((maxima.dtype(), means.dtype()), (dtype, dtype.inexact()));
        assert!([&maxima, &means].iter().all(|pooled| pooled.shape() == joined(batch, channels, &geometry.windows())));

        let [wild, tame, maxima, means] = [wild, tame, maxima, means].map(|x| x.cast(F64).to_vec::<f64>().unwrap());
        let lowest =
            Tensor::new(f64::NEG_INFINITY).cast(if dtype == Bool { U8 } else { dtype }).cast(F64).item::<f64>()?;
        let meetings = geometry.meetings();
        for plane in 0..batch * channels {
            let mut expected = vec![(lowest, 0.0, 0); windows];
            for &[element, window, _] in &meetings {
                let ((max, sum, count), value) = (&mut expected[window], wild[plane * elements + element]);
                *max = if value > *max || value.is_nan() { value } else { *max };
                (*sum, *count) = (*sum + tame[plane * elements + element], *count + 1);
            }
            for (at, (max, sum, count)) in (plane * windows..).zip(expected) {
                let mean = sum / if options.count_include_pad { taps } else { count } as f64;
                let near = |a: f64, b: f64, within| a == b || (a - b).abs() <= within || (a.is_nan() && b.is_nan());
                assert!(near(maxima[at], max, 0.0), "{dtype} {geometry:?}");
                assert!(near(means[at], mean, if dtype == BF16 { 8e-3 } else { 1e-6 }), "{dtype} {geometry:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn rows_of_every_length_with_a_stride_of_two_match_loops() -> Result<()> {
    let mut rng = Rng::with_seed(9);
    let images = (4..140).map(|len| vec![5, len]).chain([vec![40_001], vec![190, 187]]);
    for (image, kernel) in images.flat_map(|image| [2, 3, 4].map(|kernel| (image.clone(), kernel))) {
        let padding = vec![pick(&mut rng, &[[0, 0], [0, 0], [1, 1]]); image.len()];
        let geometry = Geometry { stride: vec![2; image.len()], padding, ..Geometry::plain(&image, kernel) };
        let ([elements, windows, taps], meetings) = (geometry.counts(), geometry.meetings());
        let [x, weight, bias] = operands(&mut rng, &geometry, [1, 3, 1, 1], false, DType::F32);
        let x = x.contiguous()?;
        check_conv(&geometry, [&x, &weight, &bias], false, 3e-7)?;

        // Whole numbers add exactly, so that a mean has only the rounding of its division.
        let whole = (x.abs()? * 30).cast(DType::U8)?;
        let values = whole.to_vec::<u8>()?;
        let (mut maxima, mut sums) = (vec![0; 3 * windows], vec![0.0f32; 3 * windows]);
        for (plane, &[element, window, _]) in (0..3).flat_map(|plane| meetings.iter().map(move |met| (plane, met))) {
            let (value, at) = (values[plane * elements + element], plane * windows + window);
            (maxima[at], sums[at]) = (maxima[at].max(value), sums[at] + f32::from(value));
        }
        for dtype in [DType::U8, DType::I16, DType::F32, DType::F64] {
            let actual = nn::max_pool(&whole.cast(dtype)?, &geometry.kernel, geometry.pool());
            assert_eq!(actual.cast(DType::U8).to_vec::<u8>()?, maxima, "{dtype} {geometry:?}");
        }
        let means = nn::avg_pool(&whole.cast(DType::F32)?, &geometry.kernel, geometry.pool()).to_vec::<f32>()?;
        assert_eq!(means, sums.iter().map(|sum| sum / taps as f32).collect::<Vec<_>>(), "{geometry:?}");
    }
    Ok(())
}

#[test]
fn a_nan_wins_a_maximum_from_every_lane_and_tap() -> Result<()> {
    for at in 0..120 {
        let x = Tensor::from_vec(
            (0..120).map(|index| if index == at { f32::NAN } else { index as f32 }).collect(),
            [1, 1, 120],
        )?;
        for stride in [1, 2, 3] {
            let maxima = nn::max_pool(&x, &[3], Pool { stride: &[stride], ..Pool::default() }).to_vec::<f32>()?;
            let holds_it = |window: usize| (window * stride..window * stride + 3).contains(&at);
            assert!(maxima.iter().enumerate().all(|(window, max)| max.is_nan() == holds_it(window)));
        }
    }
    Ok(())
}

#[test]
fn ceil_mode_adds_a_window_only_if_it_starts_before_the_image_ends() -> Result<()> {
    let (x, ceil) = (Tensor::new([[[1.0, 2.0, 3.0, 4.0, 5.0]]])?, Pool { ceil_mode: true, ..Pool::default() });
    assert_eq!(nn::avg_pool(&x, &[2], ceil).to_vec::<f64>()?, [1.5, 3.5, 5.0]);
    assert_eq!(nn::avg_pool(&x, &[6], ceil).to_vec::<f64>()?, [3.0]);
    let padded = Pool { padding: Pad::Even(&[1]), ..ceil };
    assert_eq!(nn::max_pool(&x, &[2], padded).to_vec::<f64>()?, [1.0, 3.0, 5.0]);
    assert_eq!(nn::avg_pool(&x, &[4], padded).to_vec::<f64>()?, [1.5, 3.0]);
    Ok(())
}

#[test]
fn unfold_lists_each_window_and_fold_adds_them_back() -> Result<()> {
    let (mut rng, context) = (Rng::with_seed(6), with_threads(2));
    for _ in 0..200 {
        let (geometry, dtype) = (Geometry::draw(&mut rng), pick(&mut rng, &[DType::I16, DType::I64]));
        let [elements, windows, taps] = geometry.counts();
        let x = operand(&mut rng, &joined(2, 3, &geometry.image), dtype, &context);
        let columns = operand(&mut rng, &[2, 3 * taps, windows], dtype, &context);
        let (image, given) = (numbers(&x), numbers(&columns));
        let (mut listed, mut added) = (vec![c128::ZERO; given.len()], vec![c128::ZERO; image.len()]);
        for [element, window, tap] in geometry.meetings() {
            for plane in 0..6 {
                let (element, entry) = (plane * elements + element, (plane * taps + tap) * windows + window);
                listed[entry] = image[element];
                added[element] += given[entry];
            }
        }
        let unfolded = nn::unfold(&x, &geometry.kernel, geometry.sliding())?;
        assert_eq!((unfolded.shape(), numbers(&unfolded)), (columns.shape(), listed), "{geometry:?}");
        let folded = nn::fold(&columns, &geometry.image, &geometry.kernel, geometry.sliding())?;
        assert_eq!((folded.shape(), numbers(&folded)), (x.shape(), added), "{geometry:?}");
    }
    Ok(())
}

#[test]
fn same_padding_gives_one_window_for_each_stride() -> Result<()> {
    let (x, pair) = (Tensor::new([[[1, 2, 3, 4, 5]]])?, Tensor::new([[[1, 10]]])?);
    let same = |stride| Conv { stride, padding: Pad::Same, ..Conv::default() };
    assert_eq!(nn::conv(&x, &pair, same(&[1])).to_vec::<i32>()?, [21, 32, 43, 54, 5]);
    assert_eq!(nn::conv(&x, &pair, same(&[3])).to_vec::<i32>()?, [21, 54]);
    assert_eq!(nn::conv_transpose(&x, &pair, same(&[1]), &[]).to_vec::<i32>()?, [1, 12, 23, 34, 45]);
    assert_eq!(nn::conv_transpose(&pair, &pair, same(&[3]), &[]).to_vec::<i32>()?, [1, 10, 0, 10, 100, 0]);
    Ok(())
}

#[test]
fn empty_axes_give_empty_results_or_the_bias() -> Result<()> {
    let (zeros, bias) = (|shape: &[usize]| Tensor::zeros(shape, DType::F32).unwrap(), Tensor::new([7.0f32])?);
    let options = Conv { bias: Some(&bias), padding: Pad::Even(&[1]), ..Conv::default() };
    assert_eq!(nn::conv(&zeros(&[0, 2, 4]), &zeros(&[1, 2, 3]), options)?.shape(), [0, 1, 4]);
    assert_eq!(nn::conv(&zeros(&[1, 0, 2]), &zeros(&[1, 0, 3]), options).to_vec::<f32>()?, [7.0; 2]);
    assert_eq!(nn::conv(&zeros(&[1, 2, 0]), &zeros(&[1, 2, 1]), options).to_vec::<f32>()?, [7.0; 2]);
    assert_eq!(nn::conv_transpose(&zeros(&[1, 0, 2]), &zeros(&[0, 1, 3]), options, &[]).to_vec::<f32>()?, [7.0; 2]);
    assert_eq!(nn::avg_pool(&zeros(&[2, 0, 4]), &[2], Pool::default())?.shape(), [2, 0, 2]);
    Ok(())
}

#[test]
fn huge_options_give_a_result_or_an_error() -> Result<()> {
    let (x, weight) = (Tensor::new([[[1.0f32, 2.0, 3.0]]])?, Tensor::new([[[1.0f32, 10.0]]])?);
    let (far, padding) = ([1 << 50], Pad::Even(&[1 << 50]));
    let sparse = Conv { stride: &far, dilation: &far, padding, ..Conv::default() };
    assert_eq!(nn::conv(&x, &weight, sparse).to_vec::<f32>()?, [10.0, 1.0]);

    let sizes = [0, 1, 2, 1 << 50, 1 << 58, usize::MAX / 2, usize::MAX];
    let mut rng = Rng::with_seed(7);
    for _ in 0..2000 {
        let [kernel, stride, dilation, amount, extra] = [(); 5].map(|()| [pick(&mut rng, &sizes)]);
        let (stride, dilation, padding) =
            (&stride[..], &dilation[..], pick(&mut rng, &[Pad::Same, Pad::Even(&amount)]));
        let conv = Conv { stride, padding, dilation, ..Conv::default() };
        let pool = Pool { stride, padding, dilation, ceil_mode: rng.bool(), count_include_pad: false };
        let outcomes = [
            nn::conv(&x, &weight, conv),
            nn::conv_transpose(&x, &weight, conv, &extra),
            nn::max_pool(&x, &kernel, pool),
            nn::avg_pool(&x, &kernel, pool),
            nn::unfold(&x, &kernel, Sliding { stride, padding, dilation }),
            nn::fold(&x, &extra, &kernel, Sliding { stride, padding, dilation }),
        ];
        for (outcome, name) in
            outcomes.into_iter().zip(["conv", "conv_transpose", "max_pool", "avg_pool", "unfold", "fold"])
        {
            assert!(outcome.map_or_else(|error| error.operation() == name, |result| result.len() < 20));
        }
    }
    Ok(())
}

#[test]
fn bad_operands_and_options_are_named() -> Result<()> {
    let (x, weight) = (Tensor::zeros([1, 4, 5, 5], DType::F32)?, Tensor::zeros([6, 2, 3, 3], DType::F32)?);
    let refused = |outcome: Result<Tensor>, kind, message: &str| {
        let error = outcome.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(message), "{error}");
    };
    let conv = |options| nn::conv(&x, &weight, options);
    let halves = Conv { groups: 2, ..Conv::default() };
    refused(
        conv(Conv::default()),
        ErrorKind::Shape,
        "conv: expected 2 input channels: f32[1, 4, 5, 5], f32[6, 2, 3, 3]",
    );
    refused(conv(Conv { groups: 0, ..halves }), ErrorKind::Value, "0 groups");
    refused(conv(Conv { stride: &[0], ..halves }), ErrorKind::Value, "at least 1");
    refused(conv(Conv { stride: &[1, 1, 1], ..halves }), ErrorKind::Value, "each of 2 spatial axes");
    refused(conv(Conv { dilation: &[3], ..halves }), ErrorKind::Shape, "spans 7");
    refused(conv(Conv { bias: Some(&x), ..halves }), ErrorKind::Shape, "the shape [6]");
    refused(nn::conv(&x, &weight.slice(s![0])?, halves), ErrorKind::Shape, "as many axes");
    refused(nn::conv(&x.cast(DType::Bool)?, &weight.cast(DType::Bool)?, halves), ErrorKind::DType, "numeric");
    refused(nn::conv_transpose(&x, &weight, halves, &[1]), ErrorKind::Value, "output padding");
    refused(nn::max_pool(&x.cast(DType::C64)?, &[2], Pool::default()), ErrorKind::DType, "real");
    refused(
        nn::avg_pool(&Tensor::new(1.0)?, &[2], Pool::default()),
        ErrorKind::Shape,
        "avg_pool: expected a batch axis",
    );
    refused(
        nn::fold(&x.slice(s![0])?, &[4, 4], &[2], Sliding::default()),
        ErrorKind::Shape,
        "[batch, channels × 4, 9]",
    );
    Ok(())
}
