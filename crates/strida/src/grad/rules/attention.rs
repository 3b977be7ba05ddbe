//! Attention. Its weights are found again a tile at a time, so memory stays linear in the length of the sequence.

use strida_core::op::Attention;
use strida_core::{Layout, PerAxis, Result};

use super::{Call, Rule, rows, together};
use crate::grad::views::accumulate;
use crate::grad::{Deltas, checkpoint};
use crate::nn::definition::{attention_weights, widened};
use crate::{Tensor, TensorResult};

/// The scores in a tile. The few tensors of that size should stay in cache.
const TILE_SCORES: usize = 1 << 18;
/// The same on a GPU, where fewer launches matter more.
const TILE_SCORES_OFF_HOST: usize = 1 << 24;
/// The fewest queries in a tile, however many keys there are, since each tile adds to the cotangent of every key. On the
/// host it is also the most under a causal mask, whose tiles skip the keys that they cannot see.
const TILE_QUERIES: usize = 128;

/// Which axes of the scores, from the last, are the last two of the queries, keys, values, mask and result.
const MATRICES: [[Option<usize>; 2]; 5] = {
    let (by_query, by_key) = ([Some(2), None], [Some(1), None]);
    [by_query, by_key, by_key, [Some(2), Some(1)], by_query]
};

pub(super) fn rule(config: Attention, call: &Call<'_>) -> Result<Rule> {
    let (operands, wanted) = (call.keep_from(0)?, [0, 1, 2, 3].map(|operand| call.wants(operand)));
    together(move |g| pull(config, &operands, wanted, &g.eval()?))
}

fn pull(config: Attention, operands: &[Tensor], wanted: [bool; 4], g: &Tensor) -> Result<Deltas> {
    let (rank, keys) = (g.rank(), operands[1].shape()[operands[1].rank() - 2]);
    let scores: PerAxis<_> = g.shape()[..rank - 1].iter().copied().chain([keys]).collect();
    let wholes = operands.iter().map(|x| x.layout.packed_alike("attention", x.shape())).collect::<Result<Vec<_>>>()?;
    // Under a second derivative, too, only what a tile reads is kept.
    let of_tile = checkpoint(move |tensors: Vec<Tensor>| pull_tile(config, &tensors, wanted));
    let mut sums = vec![None; operands.len()];
    for tile in tiles(&scores, config.causal, g.context().is_host()) {
        let within = |layout: &Layout, kind: usize| part(layout, MATRICES[kind], &tile);
        let parts = operands.iter().enumerate().map(|(kind, x)| x.view(within(&x.layout, kind)));
        let cotangents = of_tile(parts.chain([g.view(within(&g.layout, 4))]).collect())?;
        for (kind, cotangent) in (0..4).filter(|&kind| wanted[kind]).zip(cotangents) {
            accumulate(&mut sums[kind], &wholes[kind], &within(&wholes[kind], kind), cotangent)?;
        }
    }
    sums.into_iter().zip(operands).map(|(sum, x)| sum.map(|sum| sum.into_dtype(x.dtype)).transpose()).collect()
}

/// The start and the length on each axis of the scores.
type Tile = PerAxis<(usize, usize)>;

/// Boxes that cover the `scores` that are not hidden. Each has whole rows.
fn tiles(scores: &[usize], causal: bool, is_host: bool) -> impl Iterator<Item = Tile> {
    let (&keys, outer) = scores.split_last().expect("there are keys");
    let (queries, mut room) =
        (outer[outer.len() - 1], if is_host { TILE_SCORES } else { TILE_SCORES_OFF_HOST } / keys.max(1));
    let mut extents = PerAxis::from_elem(1, outer.len());
    for (axis, &len) in outer.iter().enumerate().rev() {
        let most = match axis + 1 == outer.len() {
            true if causal && is_host => TILE_QUERIES,
            true => room.max(TILE_QUERIES),
            false => room.max(1),
        };
        extents[axis] = len.div_ceil(len.div_ceil(most));
        room /= extents[axis];
    }
    let count = outer.iter().zip(&extents).map(|(len, &extent)| len.div_ceil(extent)).product();
    (0..count).filter_map(move |mut number| {
        let mut tile = Tile::new();
        for (&len, &extent) in outer.iter().zip(&extents).rev() {
            let start = number % len.div_ceil(extent) * extent;
            tile.insert(0, (start, extent.min(len - start)));
            number /= len.div_ceil(extent);
        }
        // The tile's last query is then aligned with its last key, as the whole's is.
        let (start, len) = tile[tile.len() - 1];
        let seen = if causal { (keys + start + len).saturating_sub(queries) } else { keys };
        tile.push((0, seen));
        (seen > 0).then_some(tile)
    })
}

/// The part of an operand that a `tile` reads. Its last two axes are those of the scores that `matrix` names.
fn part(layout: &Layout, matrix: [Option<usize>; 2], tile: &Tile) -> Layout {
    (0..layout.rank()).fold(layout.clone(), |part, axis| {
        let from_last = layout.rank() - axis;
        match if from_last > 2 { Some(from_last) } else { matrix[2 - from_last] } {
            Some(from_last) if layout.shape()[axis] > 1 => {
                let (start, len) = tile[tile.len() - from_last];
                part.narrow(axis, start, len)
            }
            _ => part,
        }
    })
}

/// The cotangents that are `wanted`, from the operands and then the result's cotangent.
fn pull_tile(config: Attention, tensors: &[Tensor], wanted: [bool; 4]) -> Result<Vec<Tensor>> {
    let (g, operands) = tensors.split_last().expect("there is a cotangent");
    let [q, k, v, g] = [widened(&operands[0])?, widened(&operands[1])?, widened(&operands[2])?, widened(g)?];
    let weights = attention_weights(&q, &k, operands.get(3), config)?;
    let scores = rows::softmax(&weights, &g.matmul(&v.swap_axes(-2, -1)?)?, -1)?;
    let cotangent = |kind| match kind {
        0 => scores.matmul(&k).multiply(config.scale.0),
        1 => scores.swap_axes(-2, -1).matmul(&q).multiply(config.scale.0),
        2 => weights.swap_axes(-2, -1).matmul(&g),
        _ => Ok(scores.clone()),
    };
    (0..4).filter(|&kind| wanted[kind]).map(cotangent).collect()
}
