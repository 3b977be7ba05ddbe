//! One deferred operation. It has an expression until it has a value.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;
use strida_core::op::ElementOp;
use strida_core::{Context, DType, Layout, Reader, Result, Storage};
use strida_threads::sync::{Mutex, MutexGuard, OnceLock};

use super::footprint::Footprint;
use crate::arg::Held;
use crate::tensor::Data;

/// The highest cost, in additions, at which computing an element again is as quick as reading it from memory.
const CHEAP: usize = 4;
/// How many times larger than its operands a result must be for them to count as staying in cache.
const EXPANSION: usize = 8;

pub(crate) struct Node {
    context: Context,
    pub(super) dtype: DType,
    /// Packed, with positive strides.
    pub(super) layout: Layout,
    pub(super) footprint: Footprint,
    value: OnceLock<Storage>,
    expression: Mutex<Option<Expression>>,
}

pub(super) struct Expression {
    pub(super) op: ElementOp,
    /// A pending one shows each element of its node once, and is not broadcast.
    pub(super) operands: Vec<Held>,
    /// Whether a pass has computed this without storing it.
    pub(super) has_run: bool,
    /// The nodes that have this one as an operand. They become readers of its storage.
    parents: SmallVec<[Weak<Node>; 1]>,
}

impl Node {
    pub(super) fn new(
        context: &Context,
        op: ElementOp,
        operands: Vec<Held>,
        dtype: DType,
        layout: Layout,
        footprint: Footprint,
    ) -> Arc<Node> {
        Arc::new_cyclic(|node: &Weak<Node>| {
            for tensor in operands.iter().filter_map(Held::tensor) {
                register(node, &tensor.data);
            }
            let expression = Mutex::new(Some(Expression { op, operands, has_run: false, parents: SmallVec::new() }));
            Node { context: context.clone(), dtype, layout, footprint, value: OnceLock::new(), expression }
        })
    }

    /// Gives the node its value, in exchange for its `expression`, which is locked.
    pub(super) fn resolve(&self, storage: Storage, expression: &mut Option<Expression>) -> Option<Expression> {
        for parent in expression.iter_mut().flat_map(|expression| expression.parents.drain(..)) {
            storage.add_reader(parent);
        }
        self.value.get_or_init(|| storage);
        expression.take()
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// The bytes that the value takes.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    #[inline]
    pub(crate) fn value(&self) -> Option<&Storage> {
        self.value.get()
    }

    /// The value, computed if need be. After an error the node is still pending.
    pub(crate) fn evaluate(self: &Arc<Self>) -> Result<&Storage> {
        super::graph::evaluate(self, &[])?;
        Ok(self.value().expect("the pass stored its root"))
    }

    /// Whether this is a little arithmetic on small, broadcast operands, which is quicker to repeat than to read back.
    pub(super) fn is_cheap_expansion(&self) -> bool {
        self.footprint.cost <= CHEAP && self.footprint.held_bytes() <= self.size() / EXPANSION
    }

    /// Whether a pass may have the node in hand.
    pub(super) fn is_locked(&self) -> bool {
        self.expression.is_locked()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Option<Expression>> {
        self.expression.lock()
    }
}

/// Lets a write to `data`, now or once it is stored, find the `reader` that holds it.
fn register(reader: &Weak<Node>, data: &Data) {
    if let Some(source) = data.pending()
        && let Some(Expression { parents, .. }) = &mut *source.lock()
    {
        if parents.len() == parents.capacity() {
            // Keeping half the room free spreads this sweep over many additions.
            parents.retain(|parent| parent.strong_count() > 0);
            parents.reserve(parents.len());
        }
        parents.push(reader.clone());
    } else if let Some(storage) = data.stored() {
        storage.add_reader(reader.clone());
    }
}

impl Expression {
    pub(super) fn tensors(&self) -> impl Iterator<Item = &crate::Tensor> {
        self.operands.iter().filter_map(Held::tensor)
    }
}

impl Reader for Node {
    fn finish(self: Arc<Self>) -> Result<()> {
        self.evaluate().map(drop)
    }
}
