//! The steps of an `einsum`, which follow from its subscripts and shapes.
//!
//! Each operand is first reduced to distinct indices that something else holds too. Then pairs are contracted: by an
//! elementwise product where nothing is summed, so that it can fuse, and otherwise by [`Contract`].

use std::borrow::Cow;

use smallvec::SmallVec;
use strida_core::op::{Contract, Op};
use strida_core::{DType, Layout, PerAxis, Result, error};

use super::einsum::Path;
use super::network::{Index, Network};
use super::search::{Graph, Legs, Pair};
use super::subscripts::NAME;
use super::{numeric_dtype, promoted};
use crate::Tensor;

/// The index of each axis of a tensor.
type Indices = PerAxis<Index>;

/// A view that gives each axis a new place, or drops it. Axes that share a place give their diagonal, and a place that
/// gets none has one element.
struct Arrangement {
    places: PerAxis<Option<u8>>,
    rank: usize,
}

impl Arrangement {
    /// `None` if nothing would change.
    fn new(from: impl Iterator<Item = Option<Index>>, to: &[Index]) -> Option<Arrangement> {
        let place = |index| to.iter().position(|&own| Some(own) == index).map(|place| place as u8);
        let places: PerAxis<_> = from.map(place).collect();
        let changes = places.iter().copied().ne((0..to.len() as u8).map(Some));
        changes.then_some(Arrangement { places, rank: to.len() })
    }

    fn of(&self, layout: &Layout) -> Result<Layout> {
        let (mut shape, mut strides) = (PerAxis::from_elem(1, self.rank), PerAxis::from_elem(0, self.rank));
        for (place, (len, stride)) in self.places.iter().zip(layout.axes()) {
            if let Some(place) = place.map(usize::from) {
                (shape[place], strides[place]) = (len, strides[place] + stride);
            }
        }
        Layout::new(NAME, &shape, &strides, layout.offset())
    }
}

fn arranged<'a>(tensor: Cow<'a, Tensor>, arrangement: &Option<Arrangement>) -> Result<Cow<'a, Tensor>> {
    Ok(match arrangement {
        Some(arrangement) => Cow::Owned(tensor.view(arrangement.of(&tensor.layout)?)),
        None => tensor,
    })
}

/// What is done to an operand by itself.
struct Preparation {
    arrangement: Option<Arrangement>,
    /// The axes that are then summed.
    summed: PerAxis<isize>,
}

enum Method {
    Multiply([Option<Arrangement>; 2]),
    /// The labels of both operands and of the result.
    Contract([SmallVec<[u8; 16]>; 3]),
}

pub(super) struct Plan {
    operands: Vec<Preparation>,
    steps: Vec<(Pair, Method)>,
    /// From the last tensor to the result.
    finish: Option<Arrangement>,
    shape: PerAxis<usize>,
    /// Whether some index is empty, so that every sum is.
    is_empty: bool,
    multiplications: f64,
    largest: f64,
}

impl Plan {
    /// The `order` is in the terms of [`Path::order`].
    pub(super) fn new(network: &Network, order: Option<&[Vec<usize>]>) -> Result<Plan> {
        let graph = Graph::new(network);
        let pairs = order.map_or_else(|| Ok(graph.search()), |order| pairs_of(order, graph.operands.len()))?;
        let shape_of =
            |indices: &[Index]| indices.iter().map(|&index| network.lens[index as usize]).collect::<PerAxis<_>>();
        let (shape, is_empty) = (shape_of(&network.result), network.lens.contains(&0));
        Layout::contiguous(NAME, &shape)?;
        let has = |legs: &Legs, index: Index| legs.binary_search_by_key(&index, |leg| leg.0).is_ok();

        let (mut operands, mut tensors) = (Vec::new(), Vec::<(Indices, Legs)>::new());
        for (axes, legs) in network.operands.iter().zip(&graph.operands) {
            let mut indices = Indices::new();
            for &index in axes.iter().flatten() {
                indices.extend((!indices.contains(&index)).then_some(index));
            }
            let summed =
                (0..indices.len()).filter(|&axis| !has(legs, indices[axis])).map(|axis| axis as isize).collect();
            operands.push(Preparation { arrangement: Arrangement::new(axes.iter().copied(), &indices), summed });
            indices.retain(|index| has(legs, *index));
            tensors.push((indices, legs.clone()));
        }

        let (mut steps, mut multiplications, mut largest) =
            (Vec::new(), 0.0, network.size(network.result.iter().copied()));
        for (number, &pair) in pairs.iter().enumerate() {
            let [(left, left_legs), (right, right_legs)] = pair.map(|tensor| &tensors[tensor]);
            let joined = graph.join(left_legs, right_legs);
            let is_kept = |index: &Index| has(&joined.legs, *index);
            let indices = if number + 1 == pairs.len() {
                network.result.iter().copied().filter(is_kept).collect()
            } else if network.size(left.iter().copied()) >= network.size(right.iter().copied()) {
                intermediate(left, right, is_kept)
            } else {
                intermediate(right, left, is_kept)
            };
            if !is_empty && Layout::contiguous(NAME, &shape_of(&indices)).is_err() {
                let size = joined.size;
                return Err(error!(Shape, NAME, "step {number} would give {size:.1e} elements, too many to address"));
            }
            let method = if left.iter().all(is_kept) {
                Method::Multiply([left, right].map(|own| Arrangement::new(own.iter().copied().map(Some), &indices)))
            } else {
                let label =
                    |index| left.iter().chain(right).position(|own| own == index).expect("an operand has it") as u8;
                Method::Contract([left, right, &indices].map(|own| own.iter().map(label).collect()))
            };
            steps.push((pair, method));
            (multiplications, largest) = (multiplications + joined.multiplications, joined.size.max(largest));
            tensors.push((indices, joined.legs));
        }
        let (last, _) = tensors.last().expect("there is an operand");
        let finish = Arrangement::new(last.iter().copied().map(Some), &network.result);
        Ok(Plan { operands, steps, finish, shape, is_empty, multiplications, largest })
    }

    /// The result's layout, if it is a view of the only operand.
    pub(super) fn view(&self, layout: &Layout) -> Option<Result<Layout>> {
        let [Preparation { arrangement, summed }] = &self.operands[..] else { return None };
        let mut both = [arrangement, &self.finish].into_iter().flatten();
        summed.is_empty().then(|| both.try_fold(layout.clone(), |layout, arrangement| arrangement.of(&layout)))
    }

    pub(super) fn run(&self, operands: &[&Tensor]) -> Result<Tensor> {
        if let Some(layout) = self.view(&operands[0].layout) {
            return Ok(operands[0].view(layout?));
        }
        let (dtype, context) = (numeric_dtype(NAME, operands)?, operands[0].context());
        if self.is_empty {
            return Tensor::zeroed(NAME, context, &self.shape, dtype);
        }
        // Half precision is rounded once, at the end.
        let sums = self.operands.iter().filter(|operand| !operand.summed.is_empty()).count();
        let working = if sums + self.steps.len() > 1 { dtype.compute() } else { dtype };

        let mut tensors = SmallVec::<[_; 8]>::with_capacity(2 * operands.len() - 1);
        for (&operand, preparation) in operands.iter().zip(&self.operands) {
            tensors.push(Some(preparation.run(operand, dtype, working)?));
        }
        for (pair, method) in &self.steps {
            let [left, right] = pair.map(|tensor| tensors[tensor].take().expect("each tensor is used once"));
            tensors.push(Some(Cow::Owned(match method {
                Method::Multiply([first, second]) => arranged(left, first)?.multiply(&*arranged(right, second)?)?,
                Method::Contract([first, second, result]) => {
                    let op = Op::Contract(Contract { operands: [first, second], result });
                    Tensor::apply(&op, &[&left, &right])?
                }
            })));
        }
        let last = tensors.pop().flatten().expect("the last tensor is the result");
        arranged(last, &self.finish)?.into_owned().into_dtype(dtype)
    }

    pub(super) fn path(&self) -> Path {
        let mut waiting: Vec<usize> = (0..self.operands.len()).collect();
        let step = |(number, (pair, _)): (usize, &(Pair, Method))| {
            let mut places = pair.map(|tensor| waiting.binary_search(&tensor).expect("it is waiting")).to_vec();
            places.sort_unstable();
            places.iter().rev().for_each(|&place| _ = waiting.remove(place));
            waiting.push(self.operands.len() + number);
            places
        };
        let order = self.steps.iter().enumerate().map(step).collect();
        Path { order, multiplications: self.multiplications, largest: self.largest }
    }
}

impl Preparation {
    fn run<'a>(&self, operand: &'a Tensor, dtype: DType, working: DType) -> Result<Cow<'a, Tensor>> {
        let tensor = promoted(promoted(arranged(Cow::Borrowed(operand), &self.arrangement)?, dtype)?, working)?;
        Ok(if self.summed.is_empty() { tensor } else { Cow::Owned(tensor.sum_as(&self.summed[..], working)?) })
    }
}

/// The order of an intermediate's axes. The batch comes first. The rest keeps the order of the larger operand, with the
/// smaller one's axes in place of the last that is summed, so that the larger is read and written in long runs.
fn intermediate(larger: &[Index], smaller: &[Index], is_kept: impl Fn(&Index) -> bool) -> Indices {
    let (before, after) = larger.split_at(larger.iter().rposition(|index| !is_kept(index)).unwrap_or(0));
    let batch = larger.iter().filter(|index| smaller.contains(index));
    let is_own = |index: &&Index| !(larger.contains(index) && smaller.contains(index));
    batch.chain(before.iter().chain(smaller).chain(after).filter(is_own)).copied().filter(is_kept).collect()
}

/// The steps of a given `order` among `count` operands. A step of more than two tensors takes them from left to right.
fn pairs_of(order: &[Vec<usize>], count: usize) -> Result<Vec<Pair>> {
    let (mut waiting, mut pairs): (Vec<usize>, _) = ((0..count).collect(), Vec::new());
    for (number, places) in order.iter().enumerate() {
        let mut sorted = places.clone();
        sorted.sort_unstable();
        if sorted.last().is_none_or(|&last| last >= waiting.len()) || sorted.windows(2).any(|pair| pair[0] == pair[1]) {
            let expected = format!("distinct places among the {} tensors that are left", waiting.len());
            return Err(error!(Value, NAME, "step {number} of the order is {places:?}; expected {expected}"));
        }
        let result = sorted.iter().map(|&place| waiting[place]).reduce(|left, right| {
            pairs.push([left, right]);
            count + pairs.len() - 1
        });
        for &place in sorted.iter().rev() {
            waiting.remove(place);
        }
        waiting.extend(result);
    }
    match waiting.len() {
        1 => Ok(pairs),
        left => Err(error!(Value, NAME, "the order leaves {left} tensors, not one")),
    }
}
