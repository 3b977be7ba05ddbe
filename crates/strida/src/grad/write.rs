//! A write into tracked data, or of tracked values. It is in place when nothing needs the old values, as any write is.

use std::sync::Arc;

use strida_core::{Layout, Result, Spec, error};

use super::level::{Derivative, Level, Link, Mode, Tracked};
use super::tape::{Back, Edge};
use super::views::arranged;
use super::{Deltas, Like};
use crate::Arg;
use crate::arg::Held;
use crate::tensor::Data;

const NAME: &str = "assign";

/// Writes `value`, which broadcasts to `target`, over those elements of `data`. Either may be tracked.
pub(crate) fn overwrite(data: &mut Data, target: Spec<'_>, value: Held) -> Result<()> {
    data.settle();
    let Some(level) = Level::innermost(value.tensor().into_iter().chain([&data.whole(target.dtype)?])) else {
        return data.write(target, value);
    };
    if data.stored().is_some_and(|storage| storage.is_shared_mutably()) {
        return Err(error!(
            Trace,
            NAME, "another library shares the memory, so it cannot hold a derivative; copy it first"
        ));
    } else if target.layout.is_empty() {
        return Ok(());
    }
    let (value, link) = match value {
        Held::Tensor(tensor) => level.peel(&tensor).map(|(value, link)| (Held::Tensor(value), link))?,
        constant => (constant, None),
    };
    if let Mode::Reverse(nodes) = &level.mode {
        nodes.make_room()?;
    }
    let is_new = level.own(data, target.dtype)?.is_none();
    if is_new {
        let start = |_: &Layout| match &level.mode {
            Mode::Forward => Ok(Derivative::Tangent(Like::of(&data.whole(target.dtype)?).zeros()?.data)),
            Mode::Reverse(nodes) => Ok(Derivative::Source(nodes.add(Vec::new(), 1, Back::Pull(Box::new(Ok)))(0))),
        };
        *data = level.track(data.whole(target.dtype)?, start)?.data;
    }
    let Data::Tracked(tracked) = data else { unreachable!("the level tracks the data") };
    let Tracked { value: whole, derivative, .. } = Arc::make_mut(tracked);
    overwrite(&mut whole.data, target, value)?;
    match (derivative, &level.mode) {
        (Derivative::Tangent(tangents), _) => {
            let tangent = link.and_then(Link::tangent).map(Held::Tensor);
            overwrite(tangents, target, tangent.map_or_else(|| zero(target), Ok)?)
        }
        (Derivative::Source(source), Mode::Reverse(nodes)) => {
            let (whole, view, is_wanted) = (whole.layout.clone(), target.layout.clone(), link.is_some());
            let edges = vec![(!is_new).then(|| Edge::new(source, &whole, &whole)), link.and_then(Link::edge)];
            let pull = move |mut cotangents: Deltas| {
                let mut g = arranged(cotangents.pop().flatten().expect("there is one result"), &whole)?;
                let written = is_wanted.then(|| g.view(view.clone()).copy()).transpose()?;
                let target = Spec { dtype: g.dtype, layout: &view };
                (!is_new).then(|| overwrite(&mut g.data, target, zero(target)?)).transpose()?;
                Ok(vec![Some(g), written])
            };
            *source = nodes.add(edges, 1, Back::Pull(Box::new(pull)))(0);
            Ok(())
        }
        (Derivative::Source(_), Mode::Forward) => unreachable!("forward mode has tangents"),
    }
}

fn zero(target: Spec<'_>) -> Result<Held> {
    Arg::Scalar(0.into()).to_held(target.dtype, NAME)
}
