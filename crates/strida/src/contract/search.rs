//! Chooses the order in which the tensors of a network are contracted, two at a time.
//!
//! Tensors are numbered as they come: the operands, and then the result of each step. A few operands get the cheapest
//! order, by dynamic programming over their subsets. More get the best of several greedy orders, each with its own
//! seeded noise, as in Gray and Kourtis's "Hyper-optimized tensor network contraction".

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::network::{Index, Network};

/// The most operands that get the cheapest order. Each one more takes three times as long to search.
const OPTIMAL_OPERANDS: usize = 10;
/// The multiplications that take as long as writing an element of a result and reading it again.
const WRITE_COST: f64 = 8.0;
/// The most greedy orders that are tried.
const MAX_TRIALS: usize = 256;
/// The multiplications that take as long as weighing one pair. The search ends when it has taken as long as its best
/// order would.
const WEIGHING_COST: f64 = 1000.0;
/// The most holders of an index that a tensor is weighed against. This keeps a widely shared one from making the search
/// quadratic.
const MAX_NEIGHBOURS: usize = 32;

/// A tensor's indices in ascending order, each with the number of its holders that the tensor has absorbed.
pub(super) type Legs = SmallVec<[(Index, u32); 8]>;

/// The numbers of the two tensors that a step contracts.
pub(super) type Pair = [usize; 2];

/// A network in which every index has at least two holders. The result counts as one.
pub(super) struct Graph<'a> {
    network: &'a Network,
    holders: Vec<u32>,
    pub(super) operands: Vec<Legs>,
}

/// The outcome of contracting two tensors.
pub(super) struct Joined {
    pub(super) legs: Legs,
    pub(super) size: f64,
    pub(super) multiplications: f64,
}

impl Joined {
    fn cost(&self) -> f64 {
        self.multiplications + WRITE_COST * self.size
    }
}

impl Graph<'_> {
    /// An index that only one operand has is left out, since that operand sums it alone.
    pub(super) fn new(network: &Network) -> Graph<'_> {
        let distinct = |indices: &strida_core::PerAxis<Option<Index>>| {
            let mut legs: Legs = indices.iter().flatten().map(|&index| (index, 1)).collect();
            legs.sort_unstable();
            legs.dedup();
            legs
        };
        let mut operands: Vec<_> = network.operands.iter().map(distinct).collect();
        let mut holders = vec![0; network.lens.len()];
        for index in operands.iter().flatten().map(|&(index, _)| index).chain(network.result.iter().copied()) {
            holders[index as usize] += 1;
        }
        operands.iter_mut().for_each(|legs| legs.retain(|(index, _)| holders[*index as usize] > 1));
        Graph { network, holders, operands }
    }

    pub(super) fn join<'l>(&self, mut left: &'l [(Index, u32)], mut right: &'l [(Index, u32)]) -> Joined {
        let mut joined = Joined { legs: Legs::new(), size: 1.0, multiplications: 1.0 };
        while let Some(index) = left.first().into_iter().chain(right.first()).map(|&(index, _)| index).min() {
            let mut count = 0;
            for side in [&mut left, &mut right] {
                if side.first().is_some_and(|leg| leg.0 == index) {
                    count += side[0].1;
                    *side = &side[1..];
                }
            }
            let len = self.network.lens[index as usize] as f64;
            joined.multiplications *= len;
            if count < self.holders[index as usize] {
                joined.size *= len;
                joined.legs.push((index, count));
            }
        }
        joined
    }

    pub(super) fn search(&self) -> Vec<Pair> {
        if self.operands.len() <= OPTIMAL_OPERANDS {
            return self.optimal();
        }
        let (mut noise, mut spent) = (Noise::default(), 0.0);
        let mut best = Greedy::run(self, 1.0, 0.0, &mut noise);
        for _ in 1..MAX_TRIALS {
            spent += best.weighings as f64 * WEIGHING_COST;
            if spent >= best.cost {
                break;
            }
            let (thrift, temperature) = (noise.between(0.25, 4.0), noise.between(0.001, 1.0));
            let trial = Greedy::run(self, thrift, temperature, &mut noise);
            if trial.cost < best.cost {
                best = trial;
            }
        }
        best.pairs
    }

    fn optimal(&self) -> Vec<Pair> {
        /// The cheapest way to contract a set of operands: by joining its subset `part` with the rest.
        struct Way {
            legs: Legs,
            cost: f64,
            part: usize,
        }
        fn list(ways: &[Way], set: usize, count: usize, pairs: &mut Vec<Pair>) -> usize {
            if set.is_power_of_two() {
                return set.ilog2() as usize;
            }
            let pair = [set ^ ways[set].part, ways[set].part].map(|part| list(ways, part, count, pairs));
            pairs.push(pair);
            count + pairs.len() - 1
        }

        let count = self.operands.len();
        let mut ways = vec![Way { legs: Legs::new(), cost: 0.0, part: 0 }];
        for set in 1usize..1 << count {
            if set.is_power_of_two() {
                ways.push(Way { legs: self.operands[set.ilog2() as usize].clone(), cost: 0.0, part: 0 });
                continue;
            }
            // Leaving the first operand out of every part visits each division once.
            let (others, mut best) = (set & (set - 1), None::<Way>);
            for part in std::iter::successors(Some(others), |part| Some((part - 1) & others).filter(|&part| part > 0)) {
                let (first, second) = (&ways[set ^ part], &ways[part]);
                let is_better = |cost: f64| best.as_ref().is_none_or(|best| cost < best.cost);
                if is_better(first.cost + second.cost) {
                    let joined = self.join(&first.legs, &second.legs);
                    let cost = first.cost + second.cost + joined.cost();
                    if is_better(cost) {
                        best = Some(Way { legs: joined.legs, cost, part });
                    }
                }
            }
            ways.push(best.expect("a set of several operands has a division"));
        }
        let mut pairs = Vec::new();
        list(&ways, (1 << count) - 1, count, &mut pairs);
        pairs
    }
}

/// An order that always contracts the neighbours whose result shrinks the network most.
struct Greedy {
    pairs: Vec<Pair>,
    cost: f64,
    weighings: usize,
}

impl Greedy {
    /// A `thrift` above one favours small results over large operands. The `temperature` scales the noise in each score.
    fn run(graph: &Graph<'_>, thrift: f64, temperature: f64, noise: &mut Noise) -> Greedy {
        let mut order = Greedy { pairs: Vec::new(), cost: 0.0, weighings: 0 };
        let size = |legs: &Legs| graph.network.size(legs.iter().map(|leg| leg.0));
        let mut tensors: Vec<_> = graph.operands.iter().map(|legs| Some((legs.clone(), size(legs)))).collect();
        let mut holders = vec![Vec::<usize>::new(); graph.holders.len()];
        // Tensors with no neighbour left wait apart, and are multiplied smallest first.
        let (mut candidates, mut waiting, mut weighed) = (BinaryHeap::new(), BinaryHeap::new(), 0);
        let mut neighbours = Vec::new();
        while order.pairs.len() + 1 < graph.operands.len() {
            for new in std::mem::replace(&mut weighed, tensors.len())..tensors.len() {
                let (legs, size) = tensors[new].as_ref().expect("a new tensor has not been contracted");
                for &(index, _) in legs {
                    // Holders that have been contracted are passed over once, and forgotten.
                    let (others, first) = (&mut holders[index as usize], neighbours.len());
                    let live = std::iter::from_fn(|| others.pop()).filter(|&other| tensors[other].is_some());
                    neighbours.extend(live.take(MAX_NEIGHBOURS));
                    others.extend(neighbours[first..].iter().rev().chain([&new]));
                }
                neighbours.sort_unstable();
                neighbours.dedup();
                for other in neighbours.drain(..) {
                    let (other_legs, other_size): &(Legs, f64) =
                        tensors.get(other).and_then(Option::as_ref).expect("it is live");
                    let growth = graph.join(legs, other_legs).size * thrift - (size + other_size) / thrift;
                    let score = growth.abs().ln_1p().copysign(growth) - temperature * noise.gumbel();
                    candidates.push(Reverse((rank(score), [other, new])));
                    order.weighings += 1;
                }
                waiting.push(Reverse((rank(*size), new)));
            }
            let is_live = |tensor: &usize| tensors[*tensor].is_some();
            let best = std::iter::from_fn(|| candidates.pop())
                .map(|Reverse((_, pair))| pair)
                .find(|pair| pair.iter().all(is_live));
            let pair = best.unwrap_or_else(|| {
                let mut smallest =
                    std::iter::from_fn(|| waiting.pop()).map(|Reverse((_, tensor))| tensor).filter(is_live);
                [(); 2].map(|()| smallest.next().expect("two tensors are left"))
            });
            let [left, right] = pair.map(|tensor| tensors[tensor].take().expect("the pair is live").0);
            let joined = graph.join(&left, &right);
            order.cost += joined.cost();
            order.pairs.push(pair);
            tensors.push(Some((joined.legs, joined.size)));
        }
        order
    }
}

/// An integer that sorts as `value` does.
fn rank(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// The same numbers in every search, so that an order depends on the network alone.
struct Noise(fastrand::Rng);

impl Default for Noise {
    fn default() -> Noise {
        Noise(fastrand::Rng::with_seed(0))
    }
}

impl Noise {
    /// Uniform in the logarithm.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.0.f64())
    }

    fn gumbel(&mut self) -> f64 {
        -(-self.0.f64().max(f64::MIN_POSITIVE).ln()).ln()
    }
}
