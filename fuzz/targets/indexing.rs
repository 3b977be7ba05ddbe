//! Configurations of `gather`, `scatter`, `pad` and the dynamic slices, against the constraints and the formulas of
//! StableHLO's specification. A configuration is drawn valid, and may then be damaged.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};

use strida::{Combine, GatherConfig, Padding, ScatterConfig, Tensor};
use strida_fuzz::{Input, Model, SMALL, assert_agrees, confined, indices};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| confined(|| {
    let input = &mut Input(bytes);
    let (run, shape) = ([gather, scatter, pad, dynamic_slices][input.below(4)], input.list(Input::length));
    if let Some((tensor, model)) = input.operand(&shape, |position| position as i64 + 2) {
        run(input, &tensor, model);
    }
}));

/// What a gather's configuration and a scatter's have in common.
#[derive(Clone, Default)]
struct Dimensions {
    window: Vec<usize>,
    dropped: Vec<usize>,
    batching: Vec<usize>,
    index_batching: Vec<usize>,
    starts: Vec<usize>,
    vector: usize,
}

impl Dimensions {
    /// With the indices that they are for.
    fn draw(input: &mut Input, operand: &[usize]) -> Option<(Dimensions, Tensor, Model)> {
        let mut dims = Dimensions::default();
        for axis in 0..operand.len() {
            match input.below(4) {
                0 => dims.batching.push(axis),
                1 => dims.dropped.push(axis),
                _ => {}
            }
        }
        dims.starts = input.permutation(operand.len());
        dims.starts.retain(|axis| !dims.batching.contains(axis) && !input.flag());

        let (mut shape, has_vector) = (input.list(Input::length), dims.starts.len() != 1 || input.flag());
        let free = shape.len();
        shape.extend(dims.batching.iter().map(|&axis| operand[axis]).chain(has_vector.then_some(dims.starts.len())));
        let order = input.permutation(shape.len());
        let place = |old| order.iter().position(|&axis| axis == old).unwrap_or(order.len());
        dims.index_batching = (free..).take(dims.batching.len()).map(place).collect();
        dims.vector = place(free + dims.batching.len());
        let mut shape: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();

        let windows = operand.len() - dims.batching.len() - dims.dropped.len();
        dims.window = input.permutation(windows + free + dims.batching.len())[..windows].to_vec();
        dims.window.sort_unstable();

        let Dimensions { window, dropped, batching, index_batching, starts, vector } = &mut dims;
        for list in [window, dropped, batching, index_batching, starts, &mut shape] {
            damage(input, list);
        }
        *vector = if input.rarely() { input.length() } else { *vector };
        let (tensor, model) = draw_starts(input, &shape)?;
        Some((dims, tensor, model))
    }

    /// The operand's axes that a window runs along.
    fn sliced(&self, rank: usize) -> impl Iterator<Item = usize> {
        (0..rank).filter(|axis| !self.dropped.contains(axis) && !self.batching.contains(axis))
    }

    /// The shape of a gather's result or a scatter's updates, with windows cut from `sizes`, if all is valid.
    fn space(&self, operand: &[usize], starts: &[usize], sizes: &[usize]) -> Option<Vec<usize>> {
        let are_axes = |lists: &[&[usize]], rank| {
            let all = lists.concat();
            BTreeSet::from_iter(&all).len() == all.len() && all.iter().all(|&axis| axis < rank)
        };
        let mut space: Vec<_> =
            (0..starts.len()).filter(|&axis| axis != self.vector).map(|axis| starts[axis]).collect();
        let is_valid = operand.len() == self.window.len() + self.dropped.len() + self.batching.len()
            && self.vector <= starts.len()
            && self.starts.len() == starts.get(self.vector).map_or(1, |&len| len)
            && [&self.window, &self.dropped, &self.batching].iter().all(|axes| axes.is_sorted())
            && are_axes(&[&self.window], space.len() + self.window.len())
            && are_axes(&[&self.dropped, &self.batching], operand.len())
            && are_axes(&[&self.starts, &self.batching], operand.len())
            && are_axes(&[&self.index_batching], starts.len())
            && !self.index_batching.contains(&self.vector)
            && self.batching.len() == self.index_batching.len()
            && self.batching.iter().zip(&self.index_batching).all(|(&ours, &theirs)| operand[ours] == starts[theirs])
            && sizes.len() == operand.len()
            && sizes.iter().zip(operand).all(|(size, len)| size <= len);
        is_valid.then_some(())?;
        self.window.iter().zip(self.sliced(operand.len())).for_each(|(&place, axis)| space.insert(place, sizes[axis]));
        Some(space)
    }

    /// The coordinates of a point of the space on the axes that come from the indices.
    fn batch(&self, point: &[usize]) -> Vec<usize> {
        (0..point.len()).filter(|axis| !self.window.contains(axis)).map(|axis| point[axis]).collect()
    }

    /// The operand's index for a point of the space. `adjust` is given each start, after its axis.
    fn locate(&self, point: &[usize], starts: &Model, rank: usize, adjust: impl Fn(usize, i128) -> i128) -> Vec<i128> {
        let (mut located, mut at) = (vec![0; rank], self.batch(point));
        at.insert(self.vector, 0);
        for (component, &axis) in self.starts.iter().enumerate() {
            at[self.vector] = component;
            located[axis] = adjust(axis, starts.at(&at[..starts.rank()]).into());
        }
        self.batching.iter().zip(&self.index_batching).for_each(|(&axis, &theirs)| located[axis] += at[theirs] as i128);
        self.sliced(rank).zip(&self.window).for_each(|(axis, &place)| located[axis] += point[place] as i128);
        located
    }
}

/// Rarely changes, adds or removes an entry.
fn damage(input: &mut Input, list: &mut Vec<usize>) {
    if input.rarely() {
        let start = input.below(list.len() + 1);
        let end = list.len().min(start + input.below(2));
        list.splice(start..end, input.flag().then(|| input.length()));
    }
}

fn draw_starts(input: &mut Input, shape: &[usize]) -> Option<(Tensor, Model)> {
    let values = [(); 7].map(|()| input.integer() as i64);
    input.operand(shape, |position| values[position % values.len()])
}

/// Lengths that mostly fit in `shape`, and are at most one on the axes in `absent`.
fn draw_sizes(input: &mut Input, shape: &[usize], absent: &[usize]) -> Vec<usize> {
    let most = |(axis, &len): (usize, &usize)| if absent.contains(&axis) { len.min(1) } else { len };
    let mut sizes = shape.iter().enumerate().map(most).map(|most| input.length().min(most)).collect();
    damage(input, &mut sizes);
    sizes
}

/// `index`, if it lies in `shape`.
fn within(index: &[i128], shape: &[usize]) -> Option<Vec<usize>> {
    index.iter().zip(shape).map(|(&i, &len)| usize::try_from(i).ok().filter(|&i| i < len)).collect()
}

fn gather(input: &mut Input, x: &Tensor, model: Model) -> Option<()> {
    let (dims, starts, starts_model) = Dimensions::draw(input, x.shape())?;
    let absent = [&dims.dropped[..], &dims.batching].concat();
    let sizes = draw_sizes(input, x.shape(), &absent);
    let config = GatherConfig {
        offset_dims: &dims.window,
        collapsed_slice_dims: &dims.dropped,
        operand_batching_dims: &dims.batching,
        start_indices_batching_dims: &dims.index_batching,
        start_index_map: &dims.starts,
        index_vector_dim: dims.vector,
        slice_sizes: &sizes,
    };
    let space = dims.space(x.shape(), starts.shape(), &sizes).filter(|_| absent.iter().all(|&axis| sizes[axis] <= 1));
    // The specification lets a collapsed axis have no elements, but then there is none to read.
    let expected = space.filter(|space| !x.is_empty() || space.contains(&0)).and_then(|space| {
        let (dims, sizes, shape) = (dims.clone(), sizes.clone(), model.shape.clone());
        model.view(&space, move |point| {
            let clamp = |axis: usize, start: i128| start.clamp(0, (shape[axis] - sizes[axis].max(1)) as i128);
            within(&dims.locate(point, &starts_model, shape.len(), clamp), &shape).unwrap()
        })
    });
    assert_agrees(|| x.gather(&starts, config), expected);
    Some(())
}

fn scatter(input: &mut Input, x: &Tensor, model: Model) -> Option<()> {
    let (dims, starts, starts_model) = Dimensions::draw(input, x.shape())?;
    let sizes = draw_sizes(input, x.shape(), &[]);
    let mut shape = dims.space(x.shape(), starts.shape(), &sizes).unwrap_or_else(|| input.list(Input::length));
    damage(input, &mut shape);
    let (updates, values) = input.operand(&shape, |position| 3 - position as i64).filter(|(x, _)| x.len() <= SMALL)?;
    let (combine, apply): (_, fn(i64, i64) -> i64) = match input.below(5) {
        0 => (Combine::Set, |_, new| new),
        1 => (Combine::Add, i64::wrapping_add),
        2 => (Combine::Multiply, i64::wrapping_mul),
        3 => (Combine::Max, i64::max),
        _ => (Combine::Min, i64::min),
    };
    let config = ScatterConfig {
        update_window_dims: &dims.window,
        inserted_window_dims: &dims.dropped,
        input_batching_dims: &dims.batching,
        scatter_indices_batching_dims: &dims.index_batching,
        scatter_dims_to_operand_dims: &dims.starts,
        index_vector_dim: dims.vector,
    };
    let suits = |most: &Vec<usize>| {
        most.len() == shape.len()
            && dims.batch(most) == dims.batch(&shape)
            && shape.iter().zip(most).all(|(a, b)| a <= b)
    };
    let expected = dims.space(x.shape(), starts.shape(), x.shape()).filter(suits).and_then(|_| {
        let (mut points, mut changed) = (Vec::from_iter(indices(&shape)), BTreeMap::new());
        points.sort_by_cached_key(|point| dims.batch(point));
        for point in points {
            if let Some(index) = within(&dims.locate(&point, &starts_model, x.rank(), |_, start| start), x.shape()) {
                let element = changed.entry(index).or_insert_with_key(|index| model.at(index));
                *element = apply(*element, values.at(&point));
            }
        }
        Model::new(x.shape(), move |index| changed.get(index).copied().unwrap_or_else(|| model.at(index)))
    });
    assert_agrees(|| x.scatter(&starts, &updates, config, combine), expected);
    Some(())
}

fn pad(input: &mut Input, x: &Tensor, model: Model) -> Option<()> {
    const FILL: i64 = -1;
    let axes = if input.rarely() { input.below(5) } else { x.rank() };
    let draw = |_| Padding { low: input.integer(), high: input.integer(), interior: input.length().wrapping_sub(1) };
    let paddings: Vec<_> = (0..axes).map(draw).collect();
    let padded = |(padding, &len): (&Padding, &usize)| {
        let gaps = (len as i128 - 1).max(0) * padding.interior as i128;
        usize::try_from(padding.low as i128 + len as i128 + gaps + padding.high as i128).ok()
    };
    let shape = paddings.iter().zip(x.shape()).map(padded).collect::<Option<Vec<_>>>().filter(|_| axes == x.rank());
    let expected = shape.and_then(|shape| {
        let paddings = paddings.clone();
        Model::new(&shape, move |index| {
            let source = |(&i, padding): (&usize, &Padding)| {
                let (distance, step) = (i as i128 - padding.low as i128, padding.interior as i128 + 1);
                if distance % step == 0 { distance / step } else { -1 }
            };
            let source: Vec<_> = index.iter().zip(&paddings).map(source).collect();
            within(&source, &model.shape).map_or(FILL, |source| model.at(&source))
        })
    });
    assert_agrees(|| x.pad(&paddings, FILL), expected);
    Some(())
}

fn dynamic_slices(input: &mut Input, x: &Tensor, model: Model) -> Option<()> {
    let (sizes, mut shape) = (draw_sizes(input, x.shape(), &[]), vec![x.rank()]);
    damage(input, &mut shape);
    let ((starts, given), (update, values)) = (draw_starts(input, &shape)?, input.operand(&sizes, |at| -(at as i64))?);
    let clamp =
        |axis: usize| Some(given.at(&[axis]).clamp(0, x.shape()[axis].checked_sub(sizes[axis])? as i64) as usize);
    let is_valid = shape == [x.rank()] && sizes.len() == x.rank();
    let corner = is_valid.then(|| (0..x.rank()).map(clamp).collect::<Option<Vec<_>>>()).flatten();

    let slice = corner.clone().and_then(|corner| {
        model.view(&sizes, move |index| index.iter().zip(&corner).map(|(i, start)| i + start).collect())
    });
    assert_agrees(|| x.dynamic_slice(&starts, &sizes), slice);
    let updated = corner.and_then(|corner| {
        Model::new(x.shape(), move |index| {
            let inside: Vec<_> = index.iter().zip(&corner).map(|(&i, &start)| i as i128 - start as i128).collect();
            within(&inside, &values.shape).map_or_else(|| model.at(index), |inside| values.at(&inside))
        })
    });
    assert_agrees(|| x.dynamic_update_slice(&update, &starts), updated);
    Some(())
}
