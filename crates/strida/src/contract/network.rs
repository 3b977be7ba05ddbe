//! An `einsum` and its operands' shapes, checked and reduced to a network of numbered indices.

use std::collections::BTreeMap;

use strida_core::{PerAxis, Result, error};

use super::subscripts::{Label, NAME, Subscripts};

/// A label's number in a [`Network`].
pub(super) type Index = u32;

pub(super) struct Network {
    /// The length of each index.
    pub(super) lens: Vec<usize>,
    /// The index of each axis of each operand, or `None` if the axis has one element and so plays no part.
    pub(super) operands: Vec<PerAxis<Option<Index>>>,
    pub(super) result: PerAxis<Index>,
}

/// What an index is called. An ellipsis stands for several, which are numbered backwards from −1 at its end.
type Name = (Label, isize);

/// What is known of a name so far.
struct Known {
    index: Index,
    /// The axes that have it.
    count: usize,
    /// The operand that gave its length.
    source: usize,
}

impl Network {
    pub(super) fn new(subscripts: &Subscripts, shapes: &[&[usize]]) -> Result<Network> {
        let (terms, given) = (subscripts.operands.len(), shapes.len());
        if terms != given || given == 0 {
            return Err(error!(Value, NAME, "the subscripts are for {terms} operands, and there are {given}"));
        }
        let mut network = Network { lens: Vec::new(), operands: Vec::new(), result: PerAxis::new() };
        let mut known = BTreeMap::<Name, Known>::new();
        for (operand, (labels, &shape)) in subscripts.operands.iter().zip(shapes).enumerate() {
            let names = names(labels, shape.len()).ok_or_else(|| {
                let labels: Vec<_> = labels.iter().map(Label::to_string).collect();
                error!(
                    Shape,
                    NAME,
                    "the labels [{}] do not suit operand {operand}, of shape {shape:?}",
                    labels.join(", ")
                )
            })?;
            let mut indices = PerAxis::new();
            for (axis, (&name, &len)) in names.iter().zip(shape).enumerate() {
                let entry = known.entry(name).or_insert_with(|| {
                    network.lens.push(len);
                    Known { index: network.lens.len() as Index - 1, count: 0, source: operand }
                });
                let (label, common) = (name.0, &mut network.lens[entry.index as usize]);
                if let Some(other) = (0..axis).find(|&other| names[other] == name && shape[other] != len) {
                    let lens = format!("{} and {len}", shape[other]);
                    return Err(error!(
                        Shape,
                        NAME, "operand {operand} repeats label {label} on axes of lengths {lens}"
                    ));
                }
                if *common == 1 {
                    (*common, entry.source) = (len, operand);
                } else if len != 1 && len != *common {
                    let first = format!("{common} in operand {}", entry.source);
                    return Err(error!(
                        Shape,
                        NAME, "label {label} has length {first}, and {len} in operand {operand}"
                    ));
                }
                entry.count += 1;
                indices.push((len != 1).then_some(entry.index));
            }
            network.operands.push(indices);
        }
        network.result = match &subscripts.result {
            Some(labels) => result(labels, &known)?,
            None => {
                let is_kept = |(name, entry): &(&Name, &Known)| name.0 == Label::Ellipsis || entry.count == 1;
                known.iter().filter(is_kept).map(|(_, entry)| entry.index).collect()
            }
        };
        Ok(network)
    }

    /// The number of elements that `indices` span. It is a float so that no network is too large to compare.
    pub(super) fn size(&self, indices: impl IntoIterator<Item = Index>) -> f64 {
        indices.into_iter().map(|index| self.lens[index as usize] as f64).product()
    }
}

/// The name of each of `rank` axes, if the labels suit that many.
fn names(labels: &[Label], rank: usize) -> Option<PerAxis<Name>> {
    let ellipses = labels.iter().filter(|&&label| label == Label::Ellipsis).count();
    let spare = rank.checked_sub(labels.len() - ellipses).filter(|&spare| ellipses == 1 || ellipses + spare == 0)?;
    let places = |label| if label == Label::Ellipsis { -(spare as isize)..0 } else { 0..1 };
    Some(labels.iter().flat_map(|&label| places(label).map(move |place| (label, place))).collect())
}

/// The indices of a result that has `labels`.
fn result(labels: &[Label], known: &BTreeMap<Name, Known>) -> Result<PerAxis<Index>> {
    let indices = |label| known.range((label, isize::MIN)..=(label, 0)).map(|(_, entry)| entry.index);
    let mut sorted = labels.to_vec();
    sorted.sort_unstable();
    if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(error!(Value, NAME, "the result repeats label {}", pair[0]));
    }
    if let Some(label) = labels.iter().find(|&&label| label != Label::Ellipsis && indices(label).next().is_none()) {
        return Err(error!(Value, NAME, "the result has label {label}, which no operand has"));
    }
    if !labels.contains(&Label::Ellipsis) && indices(Label::Ellipsis).next().is_some() {
        return Err(error!(Value, NAME, "the operands have axes under '...', so the result needs '...' too"));
    }
    Ok(labels.iter().flat_map(|&label| indices(label)).collect())
}
