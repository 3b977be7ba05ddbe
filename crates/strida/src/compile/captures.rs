//! The buffers that a traced function uses without being passed them, and those that it makes and leaves behind.
//!
//! The function works on a stand-in for each buffer that it finds, so tracing changes none. A buffer starts out as a
//! constant, from which results are folded and weights packed, and the trace holds only while its version does. One
//! that has been seen to change, or is volatile, becomes an input instead. What the function writes is an output.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use strida_core::{Context, DType, Layout, Result, Storage, error};

use crate::arg::Held;
use crate::buffer::cell::Cell;
use crate::tensor::Data;
use crate::{Buffer, Tensor, keepdims};

/// What a trace needs of one cell that the function found.
struct Capture {
    cell: Weak<Cell>,
    dtype: DType,
    /// The version that the trace holds for, or `None` if the cell is an input.
    version: Option<u64>,
    /// What a constant held. It is kept only if the function writes it.
    constant: Option<Tensor>,
    is_written: bool,
    /// The cell and its size, if the function made it over another library's memory, and so nothing else may hold it.
    kept: Option<(Arc<Cell>, usize)>,
}

/// The captures of a function that is being traced. Cells are known by their addresses.
pub(super) struct Capturing {
    /// The cells to make inputs of, in order.
    changing: Vec<Weak<Cell>>,
    next_input: usize,
    /// In the order of their first use, each with its stand-in.
    found: Vec<(Capture, Arc<Cell>)>,
    places: BTreeMap<usize, usize>,
    made: BTreeMap<usize, Weak<Cell>>,
}

impl Capturing {
    pub(super) fn new(arguments: usize, mut changing: Vec<Weak<Cell>>) -> Capturing {
        changing.sort_unstable_by_key(Weak::as_ptr);
        let (found, places, made) = Default::default();
        Capturing { changing, next_input: arguments, found, places, made }
    }

    pub(super) fn note_new(&mut self, cell: &Arc<Cell>) {
        self.made.insert(Arc::as_ptr(cell).addr(), Arc::downgrade(cell));
    }

    pub(super) fn made(&self, cell: &Arc<Cell>) -> bool {
        self.made.contains_key(&Arc::as_ptr(cell).addr())
    }

    /// The cell to use in place of `cell`. `input` makes storage for the input with an index, like some data.
    pub(super) fn stand_in(
        &mut self,
        cell: &Arc<Cell>,
        dtype: DType,
        input: impl FnOnce(usize, &Data) -> Result<Storage>,
    ) -> Result<Arc<Cell>> {
        let address = Arc::as_ptr(cell).addr();
        if let Some(&place) = self.places.get(&address) {
            return Ok(Arc::clone(&self.found[place].1));
        }
        let mut locked = cell.lock("read")?;
        let (version, data) = (locked.version(), locked.data());
        if self.made.contains_key(&address) && !data.is_volatile() {
            return Ok(Arc::clone(cell));
        }
        let is_input =
            data.is_volatile() || self.changing.binary_search_by_key(&Arc::as_ptr(cell), Weak::as_ptr).is_ok();
        let stand_in = Cell::new(if is_input { Data::Stored(input(self.next_input, data)?) } else { data.clone() });
        self.next_input += usize::from(is_input);
        let bytes = data.size();
        let constant = (!is_input).then(|| locked.whole(DType::U8)).transpose()?;
        let kept = self.made.remove(&address).map(|_| (Arc::clone(cell), bytes));
        let capture = Capture {
            cell: Arc::downgrade(cell),
            dtype,
            version: (!is_input).then_some(version),
            constant,
            is_written: false,
            kept,
        };
        self.places.insert(address, self.found.len());
        self.found.push((capture, Arc::clone(&stand_in)));
        Ok(stand_in)
    }

    /// The captures of the finished `trace`. The final bytes of those that it wrote, and then of the traced cells that it
    /// left behind, are added to `outputs`.
    pub(super) fn finish(self, trace: &Context, outputs: &mut Vec<Tensor>) -> Result<Captures> {
        let mut captures = Captures::default();
        for (mut capture, stand_in) in self.found {
            let is_alive = capture.cell.strong_count() > 0;
            capture.is_written = is_alive && stand_in.version() > 0;
            capture.constant.take_if(|_| !capture.is_written);
            if capture.is_written {
                outputs.push(stand_in.lock("read")?.whole(DType::U8)?);
            }
            if is_alive || capture.version.is_none() {
                captures.found.push(capture);
            }
        }
        for cell in self.made.values().filter_map(Weak::upgrade) {
            captures.leaves_buffers = true;
            let bytes = cell.lock("read").and_then(|mut locked| locked.whole(DType::U8));
            if let Some(bytes) = bytes.ok().filter(|bytes| bytes.data.recorder().as_ref() == Some(trace)) {
                outputs.push(bytes);
                captures.left.push(Arc::downgrade(&cell));
            }
        }
        Ok(captures)
    }
}

/// The captures of a finished trace.
#[derive(Default)]
pub(super) struct Captures {
    found: Vec<Capture>,
    /// The cells that the function made and left behind, which wait for their values.
    left: Vec<Weak<Cell>>,
    /// Whether it left any behind, traced or not. A replay would not make them again.
    pub(super) leaves_buffers: bool,
}

impl Capture {
    /// Whether the trace still holds. A cell that is gone has been replaced, by one that the function must find.
    fn holds(&self) -> bool {
        self.cell.upgrade().is_some_and(|cell| self.version.is_none_or(|version| version == cell.version()))
    }

    fn cell(&self) -> Result<Arc<Cell>> {
        self.cell.upgrade().ok_or_else(|| error!(Trace, "compile", "a captured buffer was dropped during the call"))
    }

    /// Its bytes, unless they are being differentiated, which only the function itself would pass on.
    fn read(&self) -> Result<Tensor> {
        let bytes = self.cell()?.lock("read")?.whole(DType::U8)?;
        Ok(Tensor { data: bytes.data.released()?.clone(), ..bytes })
    }
}

impl Captures {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.found.is_empty() && !self.leaves_buffers
    }

    /// Whether every constant is as it was.
    #[inline]
    pub(super) fn hold(&self) -> bool {
        self.found.iter().all(Capture::holds)
    }

    /// The cells that have been written since the trace.
    pub(super) fn changed(&self) -> impl Iterator<Item = Weak<Cell>> {
        self.found.iter().filter(|capture| !capture.holds()).map(|capture| capture.cell.clone())
    }

    /// Whether the function writes another library's memory that it may have made itself, and would make anew each time.
    pub(super) fn writes_its_own(&self) -> bool {
        self.found.iter().any(|capture| capture.is_written && capture.kept.is_some())
    }

    /// The bytes of other libraries' memory that the trace keeps alive.
    pub(super) fn kept_bytes(&self) -> usize {
        self.found.iter().flat_map(|capture| &capture.kept).map(|(_, bytes)| bytes).sum()
    }

    /// The bytes now of those that are inputs.
    pub(super) fn inputs(&self) -> Result<Vec<Tensor>> {
        self.found.iter().filter(|capture| capture.version.is_none()).map(Capture::read).collect()
    }

    /// The bytes now of each, and whether the function writes it.
    pub(super) fn read_all(&self) -> impl Iterator<Item = Result<(Tensor, bool)>> {
        self.found.iter().map(|capture| Ok((capture.read()?, capture.is_written)))
    }

    /// The bytes of the inputs for a run, with a patch added to `patches` for each that the function writes.
    pub(super) fn inputs_to_run(&self, patches: &mut Vec<Patch>) -> Result<Vec<Tensor>> {
        let mut inputs = Vec::new();
        for capture in self.found.iter().filter(|capture| capture.is_written || capture.version.is_none()) {
            let mut bytes = capture.constant.clone().map_or_else(|| capture.read(), Ok)?;
            if capture.is_written {
                patches.push(Patch::new(capture.cell()?, capture.dtype, &mut bytes)?);
            }
            inputs.extend(capture.version.is_none().then_some(bytes));
        }
        Ok(inputs)
    }

    /// The number of cells that were left behind with traced values.
    pub(super) fn left(&self) -> usize {
        self.left.len()
    }

    /// Gives those their `values`.
    pub(super) fn fill_left(&self, values: impl Iterator<Item = Tensor>) -> Result<()> {
        for (cell, bytes) in self.left.iter().zip(values).filter_map(|(cell, bytes)| Some((cell.upgrade()?, bytes))) {
            let data = Buffer::new(bytes)?.read()?.data;
            cell.lock("assign")?.replace(data);
        }
        Ok(())
    }
}

/// Memory that a run is about to write, with what it held when the run began.
pub(super) struct Patch {
    /// A row of bytes for each element.
    target: Buffer,
    before: Tensor,
}

impl Patch {
    /// For the elements of `cell`, of `dtype`, that its `snapshot` spans. That becomes a view of the patch's own copy, so that the run
    /// starts from the very bytes that its result is compared with.
    pub(super) fn new(cell: Arc<Cell>, dtype: DType, snapshot: &mut Tensor) -> Result<Patch> {
        let (bytes, size) = (snapshot.spec().byte_range(), dtype.size());
        let layout = Layout::new("assign", &[bytes.len() / size, size], &[size as isize, 1], bytes.start)?;
        let before = Tensor { dtype: DType::U8, layout: layout.clone(), data: snapshot.data.clone() }.copy()?;
        (snapshot.layout, snapshot.data) = (snapshot.layout.starting_at(0), before.data.clone());
        Ok(Patch { target: Buffer { dtype: DType::U8, layout, cell }, before })
    }

    /// Writes the elements that the run changed to be the bytes `after`. Other threads may have written the rest meanwhile.
    pub(super) fn apply(self, after: Tensor) -> Result<()> {
        let after = after.reshape(self.before.shape())?;
        let is_changed = after.not_equal(&self.before)?.any(keepdims(1))?;
        self.target.write_where(&is_changed, Held::Tensor(after))
    }
}
