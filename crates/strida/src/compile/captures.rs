//! The buffers that a traced function uses without being passed them.
//!
//! The function works on a stand-in for each, so tracing changes none. A buffer starts out as a constant, from which
//! results are folded and weights packed, and the trace holds only while its version does. One that has been seen to
//! change, or is volatile, becomes an input instead. What the function writes is an output, copied back after each run.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use strida_core::{DType, Layout, Result, Storage, error};

use crate::buffer::cell::{self, Cell};
use crate::tensor::Data;
use crate::{Buffer, Tensor};

/// What a trace needs of one cell.
pub(super) struct Capture {
    cell: Weak<Cell>,
    dtype: DType,
    /// The version that the trace holds for, or `None` if the cell is an input.
    version: Option<u64>,
    is_written: bool,
    /// The cell, if the function made it over another library's memory, and so nothing else may hold it.
    _kept: Option<Arc<Cell>>,
}

/// The captures of a function that is being traced.
pub(super) struct Capturing {
    epoch: u64,
    /// The cells to make inputs of.
    changing: Vec<Weak<Cell>>,
    next_input: usize,
    /// In the order of their first use, each with its stand-in unless the function made it.
    found: Vec<(Capture, Option<Arc<Cell>>)>,
    places: BTreeMap<usize, usize>,
}

impl Capturing {
    pub(super) fn new(arguments: usize, changing: Vec<Weak<Cell>>) -> Capturing {
        let (found, places) = Default::default();
        Capturing { epoch: cell::begin_epoch(), changing, next_input: arguments, found, places }
    }

    /// The cell to use in place of `cell`. `input` makes storage for the input with an index and a size.
    pub(super) fn stand_in(
        &mut self,
        cell: &Arc<Cell>,
        dtype: DType,
        input: impl FnOnce(usize, usize) -> Result<Storage>,
    ) -> Result<Arc<Cell>> {
        let known = self.places.get(&Arc::as_ptr(cell).addr()).copied();
        if let Some(stand_in) = known.and_then(|place| self.found[place].1.as_ref()) {
            return Ok(Arc::clone(stand_in));
        }
        let mut locked = cell.lock("read")?;
        let (version, data, is_new) = (locked.version(), locked.data(), cell.born >= self.epoch);
        let is_input = data.is_volatile() || self.changing.iter().any(|other| other.as_ptr() == Arc::as_ptr(cell));
        let stand_in = match (is_input, is_new) {
            (true, _) => {
                self.next_input += 1;
                Some(Cell::new(Data::Stored(input(self.next_input - 1, data.size())?)))
            }
            (false, false) => Some(Cell::new(data.clone())),
            // Its values are in no constant, or it has been noted.
            (false, true) if known.is_some() || data.recorder().is_some() => return Ok(Arc::clone(cell)),
            (false, true) => None,
        };
        let (version, _kept) = ((!is_input).then_some(version), (is_input && is_new).then(|| Arc::clone(cell)));
        let capture = Capture { cell: Arc::downgrade(cell), dtype, version, is_written: false, _kept };
        self.places.insert(Arc::as_ptr(cell).addr(), self.found.len());
        self.found.push((capture, stand_in.clone()));
        Ok(stand_in.unwrap_or_else(|| Arc::clone(cell)))
    }

    /// The captures that outlive the function. The final values of those that it wrote are added to `outputs`.
    pub(super) fn finish(self, outputs: &mut Vec<Tensor>) -> Result<Captures> {
        let mut captures = Vec::new();
        for (mut capture, stand_in) in self.found {
            match (capture.cell.upgrade(), stand_in) {
                (Some(cell), None) => capture.version = Some(cell.version()),
                (Some(_), Some(stand_in)) if stand_in.version() > 0 => {
                    capture.is_written = true;
                    outputs.push(stand_in.lock("read")?.whole(capture.dtype)?);
                }
                (None, _) if capture.version.is_some() => continue,
                _ => {}
            }
            captures.push(capture);
        }
        Ok(Captures(captures))
    }
}

/// The captures of a finished trace.
pub(super) struct Captures(Vec<Capture>);

impl Capture {
    /// Whether the trace still holds. A cell that is gone has been replaced, by one that the function must find.
    fn holds(&self) -> bool {
        self.cell.upgrade().is_some_and(|cell| self.version.is_none_or(|version| version == cell.version()))
    }

    fn cell(&self) -> Result<Arc<Cell>> {
        self.cell.upgrade().ok_or_else(|| error!(Trace, "compile", "a captured buffer was dropped during the call"))
    }

    fn read(&self) -> Result<Tensor> {
        self.cell()?.lock("read")?.whole(self.dtype)
    }
}

impl Captures {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every constant is as it was.
    #[inline]
    pub(super) fn hold(&self) -> bool {
        self.0.iter().all(Capture::holds)
    }

    /// The cells that have been written since the trace.
    pub(super) fn changed(&self) -> impl Iterator<Item = Weak<Cell>> {
        self.0.iter().filter(|capture| !capture.holds()).map(|capture| capture.cell.clone())
    }

    pub(super) fn written(&self) -> usize {
        self.0.iter().filter(|capture| capture.is_written).count()
    }

    /// The values now of those that are inputs.
    pub(super) fn inputs(&self) -> Result<Vec<Tensor>> {
        self.0.iter().filter(|capture| capture.version.is_none()).map(Capture::read).collect()
    }

    /// The values now of each, and whether the function writes it.
    pub(super) fn read_all(&self) -> impl Iterator<Item = Result<(Tensor, bool)>> {
        self.0.iter().map(|capture| Ok((capture.read()?, capture.is_written)))
    }

    /// Writes `values` over those that the function writes.
    pub(super) fn write(&self, values: impl IntoIterator<Item = Tensor>) -> Result<()> {
        self.0.iter().filter(|capture| capture.is_written).zip(values).try_for_each(|(capture, value)| {
            Buffer::over(capture.cell()?, capture.dtype, Layout::contiguous("assign", value.shape())?).write(value)
        })
    }
}
