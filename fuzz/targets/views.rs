//! Chains of views of any layout, against a model in which a view only maps indices to indices.

#![no_main]

use std::collections::BTreeSet;

use strida::{Index, Layout, Pieces};
use strida_fuzz::{Input, Model, SMALL, count, indices};

const MAX_STEPS: usize = 6;
/// One past the highest position that a layout may reach.
const POSITIONS: i128 = (1 << 59) - 1;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    let mut state = (Layout::SCALAR, Model::strided(&[], &[], 0));
    for _ in 0..MAX_STEPS {
        match step(input, &state.0, &state.1) {
            (Some(layout), Some(model)) => state = (layout, model),
            (None, None) => continue,
            (layout, model) => panic!("{:?} gave {layout:?}, not {:?}", state.0, model.map(|model| model.shape)),
        }
        check(input, &state.0, &state.1);
    }
});

fn step(input: &mut Input, layout: &Layout, model: &Model) -> (Option<Layout>, Option<Model>) {
    let rank = model.rank();
    match input.below(12) {
        0 => {
            let (shape, strides) = input.list(|input| (input.length(), input.integer())).into_iter().unzip();
            let (shape, strides): (Vec<_>, Vec<_>) = (shape, strides);
            let (offset, available) = (input.integer(), input.length().wrapping_mul(64));
            let start = layout.offset() as i128 + offset as i128;
            let expected = strided(&shape, &strides, start, POSITIONS.min(available as i128));
            (layout.as_strided(&shape, &strides, offset, available).ok(), expected)
        }
        1 => {
            let entries = input.list(entry);
            (layout.slice(&entries).ok(), slice(model, &entries))
        }
        2 => {
            let order = input.permutation(rank).into_iter();
            let axes: Vec<_> = order.map(|axis| if input.rarely() { input.integer() } else { axis as isize }).collect();
            let expected = resolve(&axes, rank).filter(|axes| axes.len() == rank).and_then(|axes| pick(model, axes));
            (layout.permute(&axes).ok(), expected)
        }
        3 => {
            let (from, to) = (input.list(Input::integer), input.list(Input::integer));
            (layout.move_axes(&from, &to).ok(), move_axes(model, &from, &to))
        }
        4 => {
            let axes = input.list(Input::integer);
            (layout.flip(&axes).ok(), flip(model, &axes))
        }
        5 => {
            let axes = input.list(Input::integer);
            let removed = resolve(&axes, rank).filter(|axes| axes.iter().all(|&axis| model.shape[axis] == 1));
            let kept = removed.map(|removed| (0..rank).filter(|axis| !removed.contains(axis)).collect());
            (layout.squeeze(&axes).ok(), kept.and_then(|kept| pick(model, kept)))
        }
        6 => {
            let axis = input.integer();
            let before = resolve(&[axis], rank + 1).map(|axes| vec![Index::from(..); axes[0]]);
            let expected = before.and_then(|before| slice(model, &[before, vec![Index::NewAxis]].concat()));
            (layout.unsqueeze(axis).ok(), expected)
        }
        7 => {
            let (a, b, shift) = (input.integer(), input.integer(), input.integer());
            (layout.diagonal(a, b, shift).ok(), diagonal(model, a, b, shift))
        }
        8 => {
            let mut shape = input.list(Input::length);
            shape.extend(model.shape.iter().map(|&len| if input.flag() { input.length() } else { len }));
            let axes: Vec<_> = (-(rank as isize)..0).collect();
            (layout.broadcast_to(&shape).ok(), broadcast(model, &shape, &axes))
        }
        9 => {
            let (shape, axes) = (input.list(Input::length), input.list(Input::integer));
            (layout.broadcast_in_dim(&shape, &axes).ok(), broadcast(model, &shape, &axes))
        }
        10 => {
            let (cuts, axis) = (input.list(Input::integer), input.integer());
            let piece = input.below(cuts.len() + 1);
            let (start, stop) = (piece.checked_sub(1).map(|before| cuts[before]), cuts.get(piece).copied());
            let before = resolve(&[axis], rank).map(|axes| vec![Index::from(..); axes[0]]);
            let entries = before.map(|before| [before, vec![Index::Range { start, stop, step: 1 }]].concat());
            let got = layout.split(Pieces::At(&cuts), axis).ok().map(|mut pieces| pieces.remove(piece));
            (got, entries.and_then(|entries| slice(model, &entries)))
        }
        _ => {
            let mut shape = input.list(Input::length);
            if let Some(rest) = count(&shape).and_then(|known| model.size().checked_div(known)) {
                shape.insert(input.below(shape.len() + 1), rest);
            }
            let got = layout.reshape(&shape);
            let expected = reshape(model, &shape).filter(|new| match new.size() {
                1..=SMALL => has_strides(new),
                0 => true,
                _ => got.is_some(),
            });
            (got, expected)
        }
    }
}

fn check(input: &mut Input, layout: &Layout, model: &Model) {
    assert_eq!((layout.shape(), layout.len()), (&model.shape[..], model.size()));
    if model.size() > SMALL {
        let index: Vec<_> =
            model.shape.iter().map(|&len| if input.flag() { input.below(len) } else { len - 1 }).collect();
        let position = Model::strided(layout.shape(), layout.strides(), layout.offset()).at(&index);
        assert_eq!(position, model.at(&index));
        return assert!((layout.start()..layout.end()).contains(&(position as usize)));
    }
    let positions: Vec<_> = model.elements().into_iter().map(|position| position as usize).collect();
    assert_eq!(layout.positions().collect::<Vec<_>>(), positions);
    assert_eq!(layout.is_contiguous(), positions.windows(2).all(|pair| pair[0] + 1 == pair[1]));

    let distinct = BTreeSet::from_iter(positions);
    let (start, end) = (distinct.first().map_or(0, |&low| low), distinct.last().map_or(0, |high| high + 1));
    assert_eq!((layout.start(), layout.end()), (start, end));
    assert!(layout.may_overlap() || distinct.len() == layout.len());
    assert_eq!(layout.is_packed(), distinct.len() == layout.len() && end - start == layout.len());
}

fn entry(input: &mut Input) -> Index {
    match input.below(8) {
        0 => Index::NewAxis,
        1 => Index::Ellipsis,
        2 => Index::At(input.integer()),
        _ => {
            let [start, stop] = [(); 2].map(|()| input.flag().then(|| input.integer()));
            Index::Range { start, stop, step: input.integer().wrapping_add(1) }
        }
    }
}

/// Distinct axes among `rank`.
fn resolve(axes: &[isize], rank: usize) -> Option<Vec<usize>> {
    let rank = rank as isize;
    let resolved = axes.iter().map(|axis| (-rank..rank).contains(axis).then(|| axis.rem_euclid(rank) as usize));
    resolved.collect::<Option<Vec<_>>>().filter(|all| BTreeSet::from_iter(all).len() == all.len())
}

fn strided(shape: &[usize], strides: &[isize], offset: i128, limit: i128) -> Option<Model> {
    if count(shape)? == 0 {
        return Model::new(shape, |_| unreachable!());
    }
    let spans = || shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * stride as i128);
    let (low, high): (i128, i128) = (spans().filter(|&span| span < 0).sum(), spans().filter(|&span| span > 0).sum());
    (offset + low >= 0 && offset + high < limit).then(|| Model::strided(shape, strides, offset as usize))
}

/// Only `axes`, in that order, with the others at index zero.
fn pick(model: &Model, axes: Vec<usize>) -> Option<Model> {
    let (shape, rank): (Vec<_>, _) = (axes.iter().map(|&axis| model.shape[axis]).collect(), model.rank());
    model.view(&shape, move |index| {
        (0..rank).map(|axis| axes.iter().position(|&own| own == axis).map_or(0, |place| index[place])).collect()
    })
}

fn move_axes(model: &Model, from: &[isize], to: &[isize]) -> Option<Model> {
    let (from, to) = (resolve(from, model.rank())?, resolve(to, model.rank()).filter(|to| to.len() == from.len())?);
    let mut order: Vec<_> = (0..model.rank()).filter(|axis| !from.contains(axis)).collect();
    for (place, axis) in BTreeSet::from_iter(to.into_iter().zip(from)) {
        order.insert(place, axis);
    }
    pick(model, order)
}

fn flip(model: &Model, axes: &[isize]) -> Option<Model> {
    let (axes, shape) = (resolve(axes, model.rank())?, model.shape.clone());
    model.view(&model.shape, move |index| {
        let mut index = index.to_vec();
        axes.iter().for_each(|&axis| index[axis] = shape[axis] - 1 - index[axis]);
        index
    })
}

fn slice(model: &Model, entries: &[Index]) -> Option<Model> {
    let named = entries.iter().filter(|entry| !matches!(entry, Index::NewAxis | Index::Ellipsis)).count();
    let rest = vec![Index::from(..); model.rank().checked_sub(named)?];
    let parts: Vec<_> = entries.split(|&entry| entry == Index::Ellipsis).collect();
    let entries = match parts[..] {
        [all] => [all, &rest].concat(),
        [before, after] => [before, &rest, after].concat(),
        _ => return None,
    };
    // For each old axis: its first index, its step, and the new axis that it follows.
    let (mut shape, mut walks) = (Vec::new(), Vec::new());
    for entry in entries {
        let len = model.shape.get(walks.len()).map_or(0, |&len| len as i128);
        let from_start = |position: isize| position as i128 + if position < 0 { len } else { 0 };
        match entry {
            Index::At(position) => walks.push((Some(from_start(position)).filter(|i| (0..len).contains(i))?, 0, None)),
            Index::Range { start, stop, step } => {
                let step = Some(step as i128).filter(|&step| step != 0)?;
                let (first, last) = match step > 0 {
                    true => (start.map_or(0, from_start).max(0), stop.map_or(len, from_start).min(len) - 1),
                    false => (start.map_or(len, from_start).min(len - 1), stop.map_or(-1, from_start).max(-1) + 1),
                };
                walks.push((first, step, Some(shape.len())));
                shape.push(if (last - first) * step.signum() < 0 { 0 } else { ((last - first) / step + 1) as usize });
            }
            _ => shape.push(1),
        }
    }
    model.view(&shape, move |index| {
        let walked = |&(first, step, axis): &(i128, i128, Option<usize>)| {
            (first + step * axis.map_or(0, |axis| index[axis] as i128)) as usize
        };
        walks.iter().map(walked).collect()
    })
}

fn diagonal(model: &Model, a: isize, b: isize, shift: isize) -> Option<Model> {
    let [a, b] = resolve(&[a, b], model.rank())?[..] else { unreachable!() };
    let (skip_a, skip_b) = (shift.min(0).unsigned_abs(), shift.max(0).unsigned_abs());
    let mut shape = model.shape.clone();
    shape[a.min(b)] = shape[a].saturating_sub(skip_a).min(shape[b].saturating_sub(skip_b));
    shape.remove(a.max(b));
    model.view(&shape, move |index| {
        let (mut old, along) = (index.to_vec(), index[a.min(b)]);
        old.insert(a.max(b), 0);
        (old[a], old[b]) = (along + skip_a, along + skip_b);
        old
    })
}

fn broadcast(model: &Model, shape: &[usize], axes: &[isize]) -> Option<Model> {
    let axes = resolve(axes, shape.len()).filter(|axes| axes.len() == model.rank())?;
    let pairs: Vec<_> = axes.into_iter().zip(model.shape.clone()).collect();
    pairs.iter().all(|&(axis, len)| len == 1 || len == shape[axis]).then_some(())?;
    model.view(shape, move |index| pairs.iter().map(|&(axis, len)| index[axis] % len).collect())
}

fn reshape(model: &Model, shape: &[usize]) -> Option<Model> {
    count(shape).filter(|&count| count == model.size())?;
    let (old, new) = (model.shape.clone(), shape.to_vec());
    model.view(shape, move |index| {
        let mut number = index.iter().zip(&new).fold(0, |number, (i, len)| number * len + i);
        let mut digits = vec![0; old.len()];
        for (digit, len) in digits.iter_mut().zip(&old).rev() {
            (*digit, number) = (number % len, number / len);
        }
        digits
    })
}

/// Whether the positions step evenly along each axis.
fn has_strides(model: &Model) -> bool {
    let origin = model.at(&vec![0; model.rank()]);
    let stride = |axis| {
        let next: Vec<_> = (0..model.rank()).map(|other| usize::from(other == axis && model.shape[axis] > 1)).collect();
        i128::from(model.at(&next) - origin)
    };
    let strides: Vec<_> = (0..model.rank()).map(stride).collect();
    indices(&model.shape).all(|index| {
        let distance: i128 = index.iter().zip(&strides).map(|(&i, stride)| i as i128 * stride).sum();
        distance == (model.at(&index) - origin).into()
    })
}
