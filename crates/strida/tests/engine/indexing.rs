//! Gathers, scatters and masks, against loops over coordinates.

use fastrand::Rng;
use strida::prelude::*;
use strida::{BinaryOp, Buffer, Combine, Context, ErrorKind, GatherConfig, Kind, Scalar, ScatterConfig, Update};

use crate::draw::{self, fusing_from, pick, with_threads};
use crate::grid::{Grid, assert_grid, coordinates};
use crate::naive::elements;

const INTEGERS: [DType; 5] = [DType::I64, DType::I64, DType::I32, DType::I16, DType::I64];

/// Indices from `range`, through a view that may be reversed, transposed or broadcast.
fn indices(rng: &mut Rng, shape: &[usize], range: std::ops::Range<i64>, context: &Context) -> Tensor {
    let style = rng.usize(..4);
    let mut stored: Vec<_> = shape.iter().map(|&len| if style == 0 && rng.bool() { len.min(1) } else { len }).collect();
    if style == 1 {
        stored.reverse();
    }
    let values = (0..stored.iter().product()).map(|_| rng.i64(range.clone())).collect();
    let x = Tensor::from_vec(values, stored).cast(pick(rng, &INTEGERS)).unwrap().to_context(context).unwrap();
    let flips: Vec<_> = (0..shape.len() as isize).filter(|_| style == 2).collect();
    if style == 1 { x.transpose() } else { x }.flip(flips).broadcast_to(shape).unwrap()
}

/// Small whole numbers, so that sums are exact in any order.
fn whole(rng: &mut Rng, shape: &[usize], dtype: DType, context: &Context) -> Tensor {
    let x = draw::view(rng, shape, dtype, context);
    if dtype.kind() >= Kind::Float { x.round().unwrap() } else { x }
}

fn integer(value: Scalar) -> i64 {
    let Scalar::Integer(value) = value else { panic!("{value:?} is no index") };
    value as i64
}

fn contexts() -> [Context; 3] {
    [with_threads(1), with_threads(3), fusing_from(usize::MAX, 2)]
}

/// Data with an axis to index, and that axis.
fn subject(rng: &mut Rng, seed: u64, context: &Context) -> (Tensor, usize) {
    let mut shape = draw::shape(rng, if seed.is_multiple_of(8) { 3000 } else { 100 });
    let axis = rng.usize(..=shape.len());
    shape.insert(axis, pick(rng, &[1, 2, 5, 40]));
    let dtype = pick(rng, &DType::ALL);
    (draw::view(rng, &shape, dtype, context), axis)
}

#[test]
fn take_replaces_an_axis_by_those_of_the_indices() {
    let contexts = contexts();
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (x, axis) = subject(&mut rng, seed, &contexts[seed as usize % 3]);
        let (len, listed) = (x.shape()[axis] as i64, draw::shape(&mut rng, 60_000 / x.len() * x.shape()[axis] / 8 + 1));
        let chosen = indices(&mut rng, &listed, -len..len, x.context());
        let (data, places) = (Grid::of(&x), Grid::of(&chosen));
        let shape = [&x.shape()[..axis], &listed, &x.shape()[axis + 1..]].concat();
        assert_grid(x.take(&chosen, axis as isize), &shape, seed, |at| {
            let (place, rest) = at[axis..].split_at(listed.len());
            data.at(&[&at[..axis], &[integer(places.at(place)).rem_euclid(len) as usize], rest].concat())
        });
    }
}

#[test]
fn gathering_along_an_axis_broadcasts_or_takes_a_corner() {
    let contexts = contexts();
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (x, axis) = subject(&mut rng, seed, &contexts[seed as usize % 3]);
        let (len, broadcasts) = (x.shape()[axis] as i64, rng.bool());
        let length = |&own: &usize| match broadcasts {
            true if own == 1 => rng.usize(1..3),
            true => pick(&mut rng, &[1, own, own]),
            false => rng.usize(1..=own).max(pick(&mut rng, &[0, own])),
        };
        let mut listed: Vec<_> = x.shape().iter().map(length).collect();
        listed[axis] = pick(&mut rng, &[1, 3, 20]);
        let chosen = indices(&mut rng, &listed, -len..len, x.context());
        let mut shape: Vec<_> =
            listed.iter().zip(x.shape()).map(|(&a, &b)| if broadcasts { a.max(b) } else { a }).collect();
        shape[axis] = listed[axis];
        let (data, places) = (Grid::of(&x), Grid::of(&chosen.broadcast_to(&shape).unwrap()));
        let result =
            if broadcasts { x.take_along_axis(&chosen, axis as isize) } else { x.gather_along(&chosen, axis as isize) };
        assert_grid(result, &shape, seed, |at| {
            let mut source: Vec<_> = at.iter().zip(x.shape()).map(|(&index, &len)| index.min(len - 1)).collect();
            source[axis] = integer(places.at(at)).rem_euclid(len) as usize;
            data.at(&source)
        });
    }
}

/// `x` with each of `updates` applied, in order, where `place` says. It works a pair of elements at a time, by the
/// elementwise operations, which have tests of their own.
fn scattered(x: &Tensor, updates: &Tensor, combine: Combine, place: impl Fn(&[usize]) -> Option<Vec<usize>>) -> Grid {
    let op = match combine {
        Combine::Set => None,
        Combine::Add => Some(BinaryOp::Add),
        Combine::Multiply => Some(BinaryOp::Multiply),
        Combine::Max => Some(BinaryOp::Maximum),
        Combine::Min => Some(BinaryOp::Minimum),
    };
    let wide = if matches!(x.dtype(), DType::F16 | DType::BF16) { DType::F32 } else { x.dtype() };
    let (mut result, one) = (Grid::of(x), |value| Tensor::full([], value, wide));
    for (at, update) in coordinates(updates.shape()).zip(elements(updates)) {
        if let Some(element) = place(&at).map(|place| result.at_mut(&place)) {
            let combined = |op| elements(&strida::binary(op, one(*element), one(update)).unwrap())[0];
            *element = Context::default().enter(|| op.map_or(update, combined));
        }
    }
    result.cast(x.dtype())
}

/// `x`, with values that combine alike in any order if the device has none: small whole ones, and NaN.
fn orderless(x: Tensor) -> Tensor {
    if !draw::on_gpu() || x.dtype().kind() < Kind::Float {
        return x;
    }
    let on_host = x.to_cpu().unwrap();
    let part = |part: strida::Result<Tensor>| part.clamp(-2, 2).round().add(0);
    let values = match x.dtype().kind() {
        Kind::Complex => part(on_host.real()).complex(part(on_host.imag())),
        _ => part(Ok(on_host)),
    };
    values.to_context(x.context()).unwrap()
}

/// A way to combine that `dtype` has. A complex product that overflows may be infinite in more than one way.
fn combination(rng: &mut Rng, dtype: DType) -> Combine {
    let all = [Combine::Set, Combine::Add, Combine::Multiply, Combine::Max, Combine::Min];
    pick(rng, &all[..if dtype.kind() == Kind::Complex { 2 } else { 5 }])
}

#[test]
fn scatters_along_an_axis_apply_every_update_in_order() {
    let contexts = contexts();
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (x, axis) = subject(&mut rng, seed, &contexts[seed as usize % 3]);
        let (len, combine) = (x.shape()[axis] as i64, combination(&mut rng, x.dtype()));
        let mut listed: Vec<_> =
            x.shape().iter().map(|&own| rng.usize(1..=own).max(pick(&mut rng, &[0, own]))).collect();
        listed[axis] = pick(&mut rng, &[1, 3, 9]);
        let chosen = indices(&mut rng, &listed, -len..len, x.context());
        let (updates, places) = (draw::partner(&mut rng, &listed, x.dtype(), x.context()), Grid::of(&chosen));
        let [x, updates] = [x, updates].map(orderless);
        let expected = scattered(&x, &updates.broadcast_to(&listed).unwrap(), combine, |at| {
            Some([&at[..axis], &[integer(places.at(at)).rem_euclid(len) as usize], &at[axis + 1..]].concat())
        });
        assert_grid(x.scatter_along(&chosen, &updates, axis as isize, combine), x.shape(), seed, |at| expected.at(at));
    }
}

#[test]
fn threads_never_change_a_scatter() {
    for (rows, columns, count) in [(50, 64, 9000), (1_500_000, 1, 60_000), (700, 3, 40_000), (3, 40_000, 7)] {
        let mut rng = Rng::with_seed(count as u64);
        // A GPU adds in any order, so its sums must be exact.
        let draw = if draw::on_gpu() { |x: f32| (x * 256.0).round() } else { |x| x };
        let places: Vec<i64> = (0..count).map(|_| rng.i64(0..rows as i64)).collect();
        let values: Vec<f32> = (0..count * columns).map(|_| draw(rng.f32())).collect();
        let (mut sums, mut lasts) = (vec![0f32; rows * columns], vec![0f32; rows * columns]);
        for (number, &value) in values.iter().enumerate() {
            let element = places[number / columns] as usize * columns + number % columns;
            (sums[element], lasts[element]) = (sums[element] + value, value);
        }
        let (places, updates) =
            (Tensor::from_vec(places, [count]).unwrap(), Tensor::from_vec(values, [count, columns]).unwrap());
        for threads in [1, 2, 5] {
            let mut x = Tensor::zeros([rows, columns], DType::F32).unwrap().to_context(&with_threads(threads)).unwrap();
            assert!(x.index_add(&places, &updates, 0).to_vec::<f32>().unwrap() == sums);
            let across = x.transpose().contiguous().index_add(&places, updates.transpose(), 1).unwrap();
            assert!(across.transpose().to_vec::<f32>().unwrap() == sums);
            x.index_assign(at![&places], &updates).unwrap();
            assert!(x.to_vec::<f32>().unwrap() == lasts);
        }
    }
}

#[test]
fn duplicates_add_up_or_leave_the_last() {
    let (zeros, same, updates) =
        (Tensor::zeros([2], DType::I32).unwrap(), Tensor::new([0, 0, 0]).unwrap(), Tensor::new([1, 2, 3]).unwrap());
    let scatter = |update: Update| zeros.scatter_along(&same, &updates, 0, update).to_vec::<i32>().unwrap();
    assert_eq!(scatter(Combine::Add.into()), [6, 0]);
    assert_eq!(scatter(Update::default()), [3, 0]);
    // Only a GPU takes the promise at its word.
    let promised = scatter(Update { combine: Combine::Add, unique_indices: true });
    assert!(promised == [6, 0] || (draw::on_gpu() && matches!(promised[..], [1..6, 0])));

    let many = Tensor::zeros([4096], DType::U8).unwrap();
    for dtype in [DType::F16, DType::BF16] {
        assert_eq!(Tensor::zeros([1], dtype).index_add(&many, 1, 0).cast(DType::F32).item::<f32>().unwrap(), 4096.0);
    }
    let z = Tensor::new([strida::c64::new(1.0, 2.0)]).unwrap();
    let cubed = z.scatter_along(&Tensor::new([0, 0]).unwrap(), &z, 0, Combine::Multiply);
    assert_eq!(cubed.item::<strida::c64>().unwrap(), strida::c64::new(-11.0, -2.0));
}

/// A random configuration for a gather or a scatter, and where it puts each point, as StableHLO's text has it.
struct Dimensions {
    operand: Vec<usize>,
    sizes: Vec<usize>,
    window: Vec<usize>,
    dropped: Vec<usize>,
    batching: Vec<usize>,
    index_batching: Vec<usize>,
    starts: Vec<usize>,
    vector: usize,
    indices: Tensor,
    space: Vec<usize>,
}

impl Dimensions {
    fn draw(rng: &mut Rng, context: &Context) -> Dimensions {
        let operand: Vec<_> = (0..rng.usize(..5)).map(|_| rng.usize(1..7)).collect();
        let roles: Vec<_> = operand.iter().map(|_| pick(rng, &["window", "window", "dropped", "batching"])).collect();
        let with = |role| (0..operand.len()).filter(|&axis| roles[axis] == role).collect::<Vec<_>>();
        let (sliced, dropped, batching) = (with("window"), with("dropped"), with("batching"));
        let mut starts: Vec<_> =
            (0..operand.len()).filter(|axis| !batching.contains(axis) && rng.usize(..3) > 0).collect();
        rng.shuffle(&mut starts);
        let sizes: Vec<_> = (0..operand.len())
            .map(|axis| if sliced.contains(&axis) { rng.usize(1..=operand[axis]) } else { 1 })
            .collect();

        let mut listed: Vec<_> = batching.iter().map(|&axis| (operand[axis], Some(axis))).collect();
        listed.extend((0..rng.usize(..3)).map(|_| (rng.usize(1..5), None)));
        rng.shuffle(&mut listed);
        let mut space: Vec<_> = listed.iter().map(|axis| axis.0).collect();
        let vector = rng.usize(..=listed.len());
        if vector < listed.len() || starts.len() != 1 || rng.bool() {
            listed.insert(vector, (starts.len(), None));
        }
        let index_batching =
            batching.iter().map(|&axis| listed.iter().position(|own| own.1 == Some(axis)).unwrap()).collect();
        let indices = indices(rng, &listed.iter().map(|axis| axis.0).collect::<Vec<_>>(), -2..8, context);

        let mut window: Vec<_> = (0..space.len() + sliced.len()).collect();
        rng.shuffle(&mut window);
        window.truncate(sliced.len());
        window.sort();
        window.iter().zip(&sliced).for_each(|(&place, &axis)| space.insert(place, sizes[axis]));
        Dimensions { operand, sizes, window, dropped, batching, index_batching, starts, vector, indices, space }
    }

    /// The operand's index for a `point`, once `adjust` has had each start with its axis.
    fn locate(&self, indices: &Grid, point: &[usize], adjust: impl Fn(i64, usize) -> i64) -> Vec<i64> {
        let batch: Vec<_> =
            (0..point.len()).filter(|axis| !self.window.contains(axis)).map(|axis| point[axis]).collect();
        let mut offsets = self.window.iter().map(|&axis| point[axis]);
        let index = |axis| {
            let start = self.starts.iter().position(|&own| own == axis).map_or(0, |component| {
                let mut at = batch.clone();
                if self.vector < self.indices.rank() {
                    at.insert(self.vector, component);
                }
                adjust(integer(indices.at(&at)), axis)
            });
            let paired = self.batching.iter().position(|&own| own == axis).map(|pair| self.index_batching[pair]);
            let walked = match paired {
                Some(paired) => batch[paired - usize::from(paired > self.vector)],
                None if self.dropped.contains(&axis) => 0,
                None => offsets.next().unwrap(),
            };
            start + walked as i64
        };
        (0..self.operand.len()).map(index).collect()
    }
}

#[test]
fn gather_follows_stablehlo() {
    let contexts = contexts();
    for seed in 0..600 {
        let (mut rng, context) = (Rng::with_seed(seed), &contexts[seed as usize % 3]);
        let (d, dtype) = (Dimensions::draw(&mut rng, context), pick(&mut rng, &DType::ALL));
        let x = draw::view(&mut rng, &d.operand, dtype, context);
        let config = GatherConfig {
            offset_dims: &d.window,
            collapsed_slice_dims: &d.dropped,
            operand_batching_dims: &d.batching,
            start_indices_batching_dims: &d.index_batching,
            start_index_map: &d.starts,
            index_vector_dim: d.vector,
            slice_sizes: &d.sizes,
        };
        let (data, indices) = (Grid::of(&x), Grid::of(&d.indices));
        assert_grid(x.gather(&d.indices, config), &d.space, seed, |point| {
            let index =
                d.locate(&indices, point, |start, axis| start.clamp(0, (d.operand[axis] - d.sizes[axis]) as i64));
            data.at(&index.iter().map(|&index| index as usize).collect::<Vec<_>>())
        });
    }
}

#[test]
fn scatter_follows_stablehlo() {
    let contexts = contexts();
    for seed in 0..600 {
        let (mut rng, context) = (Rng::with_seed(seed), &contexts[seed as usize % 3]);
        let (d, dtype) = (Dimensions::draw(&mut rng, context), pick(&mut rng, &DType::ALL));
        let (x, updates) =
            (draw::view(&mut rng, &d.operand, dtype, context), whole(&mut rng, &d.space, dtype, context));
        let [x, updates] = [x, updates].map(orderless);
        let config = ScatterConfig {
            update_window_dims: &d.window,
            inserted_window_dims: &d.dropped,
            input_batching_dims: &d.batching,
            scatter_indices_batching_dims: &d.index_batching,
            scatter_dims_to_operand_dims: &d.starts,
            index_vector_dim: d.vector,
        };
        // Whole windows follow each other, so the reference goes through the updates with their window axes last.
        let mut order: Vec<_> = (0..d.space.len() as isize).collect();
        order.sort_by_key(|&axis| d.window.contains(&(axis as usize)));
        let (combine, indices) = (combination(&mut rng, dtype), Grid::of(&d.indices));
        let expected = scattered(&x, &updates.permute(&order).unwrap(), combine, |at| {
            let mut point = vec![0; at.len()];
            order.iter().zip(at).for_each(|(&axis, &index)| point[axis as usize] = index);
            let inside = |(index, &len): (i64, &usize)| usize::try_from(index).ok().filter(|&index| index < len);
            d.locate(&indices, &point, |start, _| start).into_iter().zip(&d.operand).map(inside).collect()
        });
        assert_grid(x.scatter(&d.indices, &updates, config, combine), &d.operand, seed, |at| expected.at(at));
    }
}

#[test]
fn dynamic_slices_clamp_their_starts() {
    let contexts = contexts();
    for seed in 0..300 {
        let (mut rng, context) = (Rng::with_seed(seed), &contexts[seed as usize % 3]);
        let (shape, dtype) =
            (draw::shape(&mut rng, if seed % 8 == 0 { 60_000 } else { 500 }), pick(&mut rng, &DType::ALL));
        let sizes: Vec<_> = shape.iter().map(|&len| rng.usize(1..=len).max(pick(&mut rng, &[0, len]))).collect();
        let asked: Vec<_> =
            shape.iter().map(|&len| pick(&mut rng, &[i64::MIN, -1, 0, 1, len as i64 / 3, i64::MAX])).collect();
        let starts: Vec<_> =
            (0..shape.len()).map(|axis| asked[axis].clamp(0, (shape[axis] - sizes[axis]) as i64) as usize).collect();
        let (x, update) = (draw::view(&mut rng, &shape, dtype, context), draw::view(&mut rng, &sizes, dtype, context));
        let (asked, data, new) = (Tensor::from_vec(asked, [shape.len()]).unwrap(), Grid::of(&x), Grid::of(&update));
        assert_grid(x.dynamic_slice(&asked, &sizes), &sizes, seed, |at| {
            data.at(&at.iter().zip(&starts).map(|(index, start)| index + start).collect::<Vec<_>>())
        });
        assert_grid(x.dynamic_update_slice(&update, &asked), &shape, seed, |at| {
            let within = |axis: usize| at[axis].checked_sub(starts[axis]).filter(|&index| index < sizes[axis]);
            (0..at.len()).map(within).collect::<Option<Vec<_>>>().map_or_else(|| data.at(at), |within| new.at(&within))
        });
    }
}

#[test]
fn nonzero_lists_coordinates_in_row_major_order() {
    let contexts = contexts();
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let shape = draw::shape(&mut rng, if seed % 8 == 0 { 300_000 } else { 9000 });
        let density = pick(&mut rng, &[0.0, 0.001, 0.3, 1.0]);
        let bytes: Vec<u8> =
            (0..shape.iter().product()).map(|_| if rng.f64() < density { rng.u8(1..) } else { 0 }).collect();
        let x = Tensor::from_bytes(&bytes, pick(&mut rng, &[DType::Bool, DType::I8]), &shape).unwrap();
        let x = if rng.bool() { x.transpose() } else { x }.to_context(&contexts[seed as usize % 3]).unwrap();
        let holds = x.cast(DType::Bool).cast(DType::U8).to_vec::<u8>().unwrap();
        let found: Vec<_> = coordinates(x.shape()).zip(holds).filter(|&(_, holds)| holds != 0).collect();
        assert_grid(x.nonzero(), &[x.rank(), found.len()], seed, |at| (found[at[1]].0[at[0]] as i64).into());
    }
    assert_eq!(Tensor::new([0.0, f64::NAN, -0.0, 1e-320]).nonzero().to_vec::<i64>().unwrap(), [1, 3]);
}

#[test]
fn a_write_by_index_reads_first_and_fails_whole() {
    let x = Buffer::new(Tensor::new([2i64, 0, 1]).unwrap()).unwrap();
    x.write_at(at![x.read().unwrap()], x.read().unwrap()).unwrap();
    assert_eq!(x.read().unwrap().to_vec::<i64>().unwrap(), [0, 1, 2]);

    let mut places = vec![0i64; 5000];
    places[4999] = 3;
    let written = x.write_at(at![Tensor::from_vec(places, [5000]).unwrap()], 9);
    let error = written.and_then(|()| x.read().wait()).unwrap_err().to_string();
    let operands = if draw::on_gpu() { "i64[3], i64[5000]" } else { "i64[3]" };
    assert_eq!(error, format!("index: index 3 is out of range for axis 0: {operands}"));
    assert_eq!(x.read().unwrap().to_vec::<i64>().unwrap(), [0, 1, 2]);

    let mut owned = x.read().unwrap().copy().unwrap();
    let (before, address) = (owned.clone(), |x: &Tensor| x.as_slice::<i64>().ok().map(<[i64]>::as_ptr));
    owned.index_assign(at![Tensor::new([true, false, true]).unwrap()], 7).unwrap();
    let place = address(&owned);
    owned.index_assign(at![Tensor::new([-2]).unwrap()], 8).unwrap();
    assert_eq!((address(&owned), owned.to_vec::<i64>().unwrap()), (place, vec![7, 8, 7]));
    assert_eq!(before.to_vec::<i64>().unwrap(), [0, 1, 2]);
}

#[test]
fn the_first_stray_index_is_the_one_reported() {
    let x = Tensor::zeros([4, 9], DType::F32).unwrap().to_context(&with_threads(4)).unwrap();
    let places = Tensor::arange(0, 400_000, 1, DType::I64).floor_divide(10_000).unwrap();
    for error in [x.take(&places, 1), x.index_add(&places, 1.0, 1), x.index(at![0, &places])].map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Index);
        assert!(error.to_string().contains("index 9 is out of range for axis 1: f32[4, 9], i64[400000]"), "{error}");
    }
}

#[test]
fn no_index_is_too_far_out_to_be_refused() {
    let x = Tensor::zeros([4, 9], DType::F32).unwrap();
    for extreme in [i64::MIN, i64::MAX, 1 << 32, -5] {
        assert_eq!(x.take(&Tensor::new([extreme]).unwrap(), 0).wait().unwrap_err().kind(), ErrorKind::Index);
    }
    let (empty, one) = (Tensor::zeros([0, 2], DType::F32).unwrap(), Tensor::new([0]).unwrap());
    for refused in [empty.take(&one, 0), empty.index_add(&one, 1.0, 0), empty.take(&Tensor::new([2]).unwrap(), 1)] {
        assert_eq!(refused.wait().unwrap_err().kind(), ErrorKind::Index);
    }
    assert_eq!(empty.take(&one, 1).unwrap().shape(), [0, 1]);
}

#[test]
fn a_bad_configuration_names_its_field() {
    let (x, starts) = (Tensor::zeros([3, 4], DType::F32).unwrap(), Tensor::zeros([5, 1], DType::I32).unwrap());
    let rows = GatherConfig {
        offset_dims: &[1],
        collapsed_slice_dims: &[0],
        start_index_map: &[0],
        index_vector_dim: 1,
        slice_sizes: &[1, 4],
        ..Default::default()
    };
    assert_eq!(x.gather(&starts, rows).unwrap().shape(), [5, 4]);
    for (config, field) in [
        (GatherConfig { offset_dims: &[2], ..rows }, "offset_dims"),
        (GatherConfig { offset_dims: &[], ..rows }, "offset_dims"),
        (GatherConfig { offset_dims: &[2, 1], collapsed_slice_dims: &[], ..rows }, "offset_dims to ascend"),
        (GatherConfig { collapsed_slice_dims: &[usize::MAX], ..rows }, "collapsed_slice_dims"),
        (GatherConfig { start_index_map: &[0, 1], ..rows }, "start_index_map"),
        (GatherConfig { index_vector_dim: 3, ..rows }, "index_vector_dim"),
        (GatherConfig { start_indices_batching_dims: &[0], ..rows }, "start_indices_batching_dims"),
        (GatherConfig { slice_sizes: &[2, 4], ..rows }, "slice_sizes"),
        (GatherConfig { slice_sizes: &[1, 5], ..rows }, "slice_sizes"),
        (GatherConfig { slice_sizes: &[1], ..rows }, "slice_sizes"),
    ] {
        let message = x.gather(&starts, config).unwrap_err().to_string();
        assert!(
            message.starts_with("gather: ") && message.contains(field) && message.ends_with("f32[3, 4], i32[5, 1]"),
            "{message}"
        );
    }
    let rows = ScatterConfig {
        update_window_dims: &[1],
        inserted_window_dims: &[0],
        scatter_dims_to_operand_dims: &[0],
        index_vector_dim: 1,
        ..Default::default()
    };
    let scatter =
        |shape: &[usize], dtype| x.scatter(&starts, &Tensor::zeros(shape, dtype).unwrap(), rows, Combine::Add);
    assert!(scatter(&[5, 2], DType::I8).is_ok());
    for shape in [&[5, 5][..], &[4, 4], &[5]] {
        assert!(scatter(shape, DType::F32).unwrap_err().to_string().contains("expected updates of the shape [5, 4]"));
    }
    assert_eq!(scatter(&[5, 4], DType::C64).unwrap_err().kind(), ErrorKind::DType);
}

#[test]
fn a_scatter_in_which_nothing_can_land_changes_nothing() -> strida::Result<()> {
    let (none, one) = (Tensor::zeros([0], DType::I64)?, Tensor::new(1i64)?);
    let point = ScatterConfig { inserted_window_dims: &[0], ..ScatterConfig::default() };
    assert_eq!(none.scatter(&none, &one, point, Combine::Set)?.shape(), [0]);

    let x = Tensor::zeros([1 << 50, 0], DType::I64)?;
    let whole = ScatterConfig { update_window_dims: &[0, 1], scatter_dims_to_operand_dims: &[0], ..Default::default() };
    assert_eq!(x.scatter(&one, &x, whole, Combine::Add)?.shape(), x.shape());
    Ok(())
}

#[test]
fn single_indices_may_have_the_highest_rank() -> strida::Result<()> {
    let config = GatherConfig {
        collapsed_slice_dims: &[0],
        start_index_map: &[0],
        index_vector_dim: 64,
        slice_sizes: &[1],
        ..GatherConfig::default()
    };
    let picked = Tensor::new([5, 7])?.gather(&Tensor::ones([1; 64], DType::I64)?, config)?;
    assert_eq!((picked.rank(), picked.item::<i32>()?), (64, 7));
    Ok(())
}
