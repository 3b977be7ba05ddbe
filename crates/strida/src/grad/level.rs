//! One call of a transform, and the data that is tracked at it.
//!
//! It is storage that is tracked, so a view or a buffer costs nothing and needs no rule. A later level always wraps an
//! earlier one. Once a level has closed, its data acts as the value beneath, so a tensor may outlive its function.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use strida_core::{DType, Error, Kind, Layout, Result, error};

use super::tape::{Edge, Nodes, Source};
use super::views::arranged;
use crate::tensor::Data;
use crate::{Context, Tensor};

static OPENED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static OPEN_HERE: Cell<usize> = const { Cell::new(0) };
}

/// Whether this thread is running a function that is being differentiated.
pub(crate) fn is_differentiating() -> bool {
    OPEN_HERE.get() > 0
}

pub(super) enum Mode {
    Forward,
    Reverse(Nodes),
}

/// What a level is opened for.
pub(super) enum Role {
    Transform,
    /// Finding the transpose of a linear rule. The values are only placeholders.
    Transposition,
    /// The first run of a checkpoint, whose steps are thrown away. A tensor that escapes from it has lost its derivative
    /// at this other level, so it stays tracked, and refuses every operation, for as long as that is open.
    Rehearsal(Arc<Level>),
}

pub(super) struct Level {
    /// Higher for an inner level.
    pub(super) depth: u64,
    pub(super) mode: Mode,
    role: Role,
    is_open: AtomicBool,
}

/// A level, which closes when this is dropped.
pub(super) struct Open(Arc<Level>);

/// Values whose derivative is being taken.
#[derive(Clone)]
pub(crate) struct Tracked {
    pub(super) level: Arc<Level>,
    /// It shows each element of its storage once, and is neither empty nor volatile.
    pub(super) value: Tensor,
    pub(super) derivative: Derivative,
}

#[derive(Clone)]
pub(super) enum Derivative {
    /// It lies in its storage as the value does.
    Tangent(Data),
    Source(Source),
}

/// The derivative of one view of tracked data.
pub(super) enum Link {
    Tangent(Tensor),
    Edge(Edge),
}

impl Link {
    pub(super) fn tangent(self) -> Option<Tensor> {
        if let Link::Tangent(tangent) = self { Some(tangent) } else { None }
    }

    pub(super) fn edge(self) -> Option<Edge> {
        if let Link::Edge(edge) = self { Some(edge) } else { None }
    }
}

impl Level {
    pub(super) fn open(mode: Mode, role: Role) -> Open {
        OPEN_HERE.set(OPEN_HERE.get() + 1);
        Open(Arc::new(Level { depth: OPENED.fetch_add(1, Relaxed), mode, role, is_open: AtomicBool::new(true) }))
    }

    fn still_tracks(&self) -> bool {
        self.is_open.load(Relaxed) || matches!(&self.role, Role::Rehearsal(level) if level.still_tracks())
    }

    /// The innermost level that tracks any of `tensors`.
    pub(super) fn innermost<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Option<Arc<Level>> {
        let levels = tensors.into_iter().filter_map(|tensor| tensor.data.tracked()).map(|tracked| &tracked.level);
        levels.max_by_key(|level| level.depth).cloned()
    }

    /// `tensor` without this level, and its derivative here unless that is zero.
    pub(super) fn peel(self: &Arc<Self>, tensor: &Tensor) -> Result<(Tensor, Option<Link>)> {
        let view = |data: &Data| Tensor { dtype: tensor.dtype, layout: tensor.layout.clone(), data: data.clone() };
        let Some(Tracked { value, derivative, .. }) = self.own(&tensor.data, tensor.dtype)? else {
            return Ok((view(tensor.data.unwrapped()), None));
        };
        let link = (!tensor.is_empty()).then(|| match derivative {
            Derivative::Tangent(tangent) => Link::Tangent(view(tangent)),
            Derivative::Source(source) => Link::Edge(Edge::new(source, &value.layout, &tensor.layout)),
        });
        Ok((view(&value.data), link))
    }

    /// What this level tracks of `data`, which is being read as `dtype`.
    pub(super) fn own<'a>(self: &Arc<Self>, data: &'a Data, dtype: DType) -> Result<Option<&'a Tracked>> {
        match data.tracked() {
            Some(tracked) if !tracked.level.is_open.load(Relaxed) => Err(error!(
                Trace,
                "checkpoint",
                "a value left the function other than as a result; return it, or call `stop_gradient` on it"
            )),
            Some(tracked) if tracked.level.depth > self.depth => {
                Err(error!(Trace, "grad", "the value belongs to a derivative that another thread is still taking"))
            }
            Some(tracked) if tracked.value.dtype != dtype => {
                Err(error!(Trace, "grad", "{} that is being differentiated is read as {dtype}", tracked.value.dtype))
            }
            tracked => Ok(tracked.filter(|tracked| Arc::ptr_eq(&tracked.level, self))),
        }
    }

    /// `value`, tracked with the `derivative` of its layout. Values that can have none are left as they are.
    pub(super) fn track(
        self: &Arc<Self>,
        value: Tensor,
        derivative: impl FnOnce(&Layout) -> Result<Derivative>,
    ) -> Result<Tensor> {
        if !value.can_vary() {
            return Ok(value);
        }
        let value = if value.is_whole() { value } else { value.copy()? };
        let (dtype, layout, derivative) = (value.dtype, value.layout.clone(), derivative(&value.layout)?);
        Ok(Tensor { dtype, layout, data: Data::Tracked(Arc::new(Tracked { level: self.clone(), value, derivative })) })
    }

    /// `value`, with a `tangent` that broadcasts to it.
    pub(super) fn along(self: &Arc<Self>, value: Tensor, tangent: Option<Tensor>) -> Result<Tensor> {
        let Some(tangent) = tangent else { return Ok(value) };
        self.track(value, |layout| Ok(Derivative::Tangent(arranged(tangent, layout)?.data)))
    }
}

impl Deref for Open {
    type Target = Arc<Level>;

    fn deref(&self) -> &Arc<Level> {
        &self.0
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        OPEN_HERE.set(OPEN_HERE.get() - 1);
        self.0.is_open.store(false, Relaxed);
        // After a failure nothing has taken the steps, which tensors that outlive the function must not keep alive.
        if let Mode::Reverse(nodes) = &self.0.mode {
            nodes.take_steps().for_each(drop);
        }
    }
}

impl Tracked {
    /// The values beneath this level.
    #[inline]
    fn beneath(&self) -> &Data {
        &self.value.data
    }

    #[cold]
    pub(crate) fn context(&self) -> &Context {
        self.value.context()
    }

    #[cold]
    pub(crate) fn size(&self) -> usize {
        self.beneath().size()
    }
}

impl Data {
    /// Whether a level that is still open tracks this data.
    #[inline(always)]
    pub(crate) fn is_tracked(&self) -> bool {
        matches!(self, Data::Tracked(_)) && self.tracked().is_some()
    }

    /// What the innermost open level tracks.
    #[cold]
    pub(super) fn tracked(&self) -> Option<&Tracked> {
        if let Data::Tracked(tracked) = self.unwrapped() { Some(tracked) } else { None }
    }

    /// The data without the levels around it that have closed.
    pub(crate) fn unwrapped(&self) -> &Data {
        match self {
            Data::Tracked(tracked) if !tracked.level.still_tracks() => tracked.beneath().unwrapped(),
            _ => self,
        }
    }

    /// The data beneath every level, for looking at its values.
    #[inline(always)]
    pub(crate) fn untracked(&self) -> &Data {
        let mut data = self;
        while let Data::Tracked(tracked) = data {
            data = tracked.beneath();
        }
        data
    }

    /// The data beneath every level, unless taking it would lose a derivative.
    #[cold]
    pub(crate) fn released(&self) -> Result<&Data> {
        if self.is_tracked() {
            return Err(error!(Trace, "grad", "the values are being differentiated, and this use has no derivative"));
        }
        Ok(self.untracked())
    }

    /// Refuses to let `operation` look at values that are only placeholders.
    #[inline(always)]
    pub(crate) fn check_real(&self, operation: &'static str) -> Result<()> {
        let mut data = self;
        while let Data::Tracked(tracked) = data {
            if matches!(tracked.level.role, Role::Transposition) && tracked.level.still_tracks() {
                return Err(refuse_placeholders(operation));
            }
            data = tracked.beneath();
        }
        Ok(())
    }
}

impl Tensor {
    /// Whether the tensor can have a derivative.
    pub(super) fn can_vary(&self) -> bool {
        self.dtype.kind() >= Kind::Float && !self.is_empty()
    }
}

#[cold]
fn refuse_placeholders(operation: &'static str) -> Error {
    error!(Trace, operation, "a custom rule that reads its tangents or cotangents cannot serve the other mode")
}
