//! The operands of one operation, taken apart at the innermost level that tracks them, and its results put back.

use std::sync::Arc;

use strida_core::{Result, reserve};

use super::level::{Derivative, Level, Link, Mode, Role};
use super::tape::{Back, OPERAND_BYTES, Tape};
use super::{Deltas, Like, Pull};
use crate::Tensor;
use crate::arg::{Held, Term};

pub(super) struct Split {
    pub(super) level: Arc<Level>,
    /// The operands without the level.
    pub(super) values: Vec<Held>,
    links: Vec<Option<Link>>,
}

impl Split {
    /// `None` if no open level tracks any of `operands`.
    pub(super) fn of(operands: &[Term<'_>]) -> Result<Option<Split>> {
        let Some(level) = Level::innermost(operands.iter().filter_map(|term| term.tensor())) else { return Ok(None) };
        reserve::check_room("grad", operands.len(), OPERAND_BYTES)?;
        let peel = |term: &Term<'_>| match *term {
            Term::Tensor(tensor) => level.peel(tensor).map(|(value, link)| (Held::Tensor(value), link)),
            Term::Constant(constant) => Ok((Held::Constant(*constant), None)),
        };
        let (values, links) = operands.iter().map(peel).collect::<Result<_>>()?;
        Ok(Some(Split { level, values, links }))
    }

    /// Whether the derivative with respect to an operand is needed.
    pub(super) fn wants(&self, operand: usize) -> bool {
        self.links.get(operand).is_some_and(Option::is_some)
    }

    /// The places of the operands whose derivatives are needed.
    pub(super) fn wanted(&self) -> Vec<usize> {
        (0..self.links.len()).filter(|&operand| self.wants(operand)).collect()
    }

    pub(super) fn is_forward(&self) -> bool {
        matches!(self.level.mode, Mode::Forward)
    }

    /// An operand's tangent, in forward mode.
    pub(super) fn tangent(&self, operand: usize) -> Option<&Tensor> {
        if let Some(Link::Tangent(tangent)) = &self.links[operand] { Some(tangent) } else { None }
    }

    /// Tracks `results` in forward mode, given their `tangents`.
    pub(super) fn along(self, results: Vec<Tensor>, tangents: Deltas) -> Result<Vec<Tensor>> {
        results.into_iter().zip(tangents).map(|(result, tangent)| self.level.along(result, tangent)).collect()
    }

    /// Tracks `results`, whose pullback is `pull`.
    pub(super) fn join(mut self, results: Vec<Tensor>, pull: Pull) -> Result<Vec<Tensor>> {
        if !self.is_forward() {
            return self.record(results, Back::Pull(pull));
        }
        let tangents = transpose(&pull, &results, self.links.drain(..).map(|link| link?.tangent()).collect())?;
        self.along(results, tangents)
    }

    /// Tracks `results` in reverse mode.
    pub(super) fn record(self, results: Vec<Tensor>, back: Back) -> Result<Vec<Tensor>> {
        let Mode::Reverse(nodes) = &self.level.mode else { unreachable!("forward mode pushes a tangent instead") };
        nodes.make_room()?;
        let source = nodes.add(self.links.into_iter().map(|link| link?.edge()).collect(), results.len(), back);
        let track = |(place, result)| self.level.track(result, |_| Ok(Derivative::Source(source(place))));
        results.into_iter().enumerate().map(track).collect()
    }
}

/// The tangents of `results` from those of their operands. `pull` is linear, so its own pullback, taken anywhere, is
/// that map.
fn transpose(pull: &Pull, results: &[Tensor], tangents: Deltas) -> Result<Deltas> {
    let (zeros, mut seeds) = (results.iter().map(|result| Like::of(result).zeros()), Vec::new());
    let (_, tape) = Tape::record(Role::Transposition, zeros.collect::<Result<_>>()?, |zeros| {
        let cotangents = pull(zeros.into_iter().map(|zero| zero.can_vary().then_some(zero)).collect())?;
        let mut pulled = Vec::new();
        for (cotangent, tangent) in cotangents.into_iter().zip(tangents).filter_map(|(ours, theirs)| ours.zip(theirs)) {
            seeds.push(Some(tangent.broadcast_to(cotangent.shape())?));
            pulled.push(cotangent);
        }
        Ok(pulled)
    })?;
    tape.into_pull(seeds)
}
