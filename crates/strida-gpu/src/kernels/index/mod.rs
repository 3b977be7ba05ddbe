//! Reading and writing by index.
//!
//! The data is a table, in which each point of the space works out its own position, in 64 bits. A table larger than a
//! window is bound a part at a time, and each launch takes the points that land in its part.

mod scatter;

use std::ops::Range;
use std::slice::from_ref;

use strida_core::op::{Addressing, BinaryOp, Bounds, Combine, Scatter};
use strida_core::{DType, PerAxis, Result};

pub(super) use self::scatter::scatter;
use super::fused::{copy, has_room};
use super::map::{self, Operands, Point};
use super::scan;
use crate::fault::INDEX_CODE;
use crate::job::Job;
use crate::shader::{Slot, each};
use crate::space::Role;
use crate::view::View;

/// The inputs that describe one index: itself, and its axis's length, last start of a window, stride and fault code.
const PER_INDEX: usize = 5;

/// How the points find their elements. Their first inputs are the position that they walk to, the start of the table's
/// part, and [`PER_INDEX`] for each index.
#[derive(Clone, Copy, Hash)]
struct Finder {
    bounds: Bounds,
    indices: usize,
}

impl Finder {
    fn new(addressing: &Addressing) -> Finder {
        Finder { bounds: addressing.bounds, indices: addressing.indexed.len() }
    }

    /// Its inputs, with which a point finds its place in the part of `data` that starts at position `start`.
    fn inputs(addressing: &Addressing, data: &View, indices: &[View], start: usize) -> Vec<View> {
        let walked = data.arranged(&addressing.shape, |axis| addressing.walks[axis]).positions();
        // A window that is longer than its axis lands nowhere, and must not walk below zero meanwhile.
        let fits = (0..data.shape.len()).all(|axis| addressing.window(axis) <= data.shape[axis]);
        let mut inputs = vec![if fits { walked } else { View::counter(&[], 0..0) }, View::of(start as u64)];
        for (index, &axis) in indices.iter().zip(&addressing.indexed) {
            let (len, window) = (data.shape[axis] as i64, addressing.window(axis) as i64);
            let about = [len, len - window, data.strides[axis] as i64, i64::from(INDEX_CODE) + axis as i64];
            inputs.extend([index.clone()].into_iter().chain(about.map(View::of)));
        }
        inputs
    }

    /// The number of the first input after its own.
    fn next_input(self) -> usize {
        2 + PER_INDEX * self.indices
    }

    /// Statements that set `place`, within the table's part, or else do `otherwise`. They report a fault if they `check`.
    fn statements(self, check: bool, otherwise: &str) -> String {
        let steps = each((2..self.next_input()).step_by(PER_INDEX), |x| {
            let [given, len, last, stride, code] = std::array::from_fn(|input| format!("x{}", x + input));
            let index = match self.bounds {
                Bounds::Check => format!("select({given}, wide_add({given}, {len}), wide_is_negative({given}))"),
                Bounds::Clamp => format!(
                    "select(select({given}, {last}, wide_less({last}, {given})), Wide(), wide_is_negative({given}))"
                ),
                Bounds::Drop => given.clone(),
            };
            let report = if check && self.bounds == Bounds::Check {
                format!("raise({code}.x, {given});")
            } else {
                String::new()
            };
            format!(
                "{{ let index = {index};
                if wide_is_negative({last}) | wide_less({last}, index) {{ {report} {otherwise} }}
                position = wide_add(position, wide_multiply(index, {stride})); }}"
            )
        });
        format!(
            "var position = wide_subtract(x0, x1);
            {steps}
            if position.y != 0u || position.x >= params.extent {{ return out; }}
            let place = position.x;\n"
        )
    }
}

/// The positions of `data` in parts of at `most` so many.
fn parts(data: &View, most: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let span = if data.len() == 0 { 0..1 } else { data.span() };
    span.clone().step_by(most).map(move |start| start..span.end.min(start + most))
}

pub(super) fn gather(job: &mut Job<'_>, addressing: &Addressing, inputs: &[View], output: &View) -> Result<bool> {
    let (data, indices) = (&inputs[0], &inputs[1..]);
    if !has_room(job.abilities(), &Finder::inputs(addressing, data, indices, 0), 2) {
        return Ok(false);
    }
    for part in parts(data, job.abilities().window / data.dtype.size()) {
        let inputs = Finder::inputs(addressing, data, indices, part.start);
        let operands =
            Operands { inputs: &inputs, tables: &[data.table(part.clone(), Role::Read)], outputs: from_ref(output) };
        map::run(job, &Gather(Finder::new(addressing)), operands, &[("extent", part.len())])?;
    }
    Ok(true)
}

#[derive(Hash)]
struct Gather(Finder);

impl Point for Gather {
    fn statements(&self, _: &[Slot]) -> String {
        let table = self.0.next_input();
        // An index out of range gives zeros, and never what the memory held before.
        self.0.statements(true, "out.is_written = true; return out;")
            + &format!("out.y0 = load_{table}(first()[{table}] + place);")
    }
}

/// Each true element's rank among them is its column, to which its coordinates are scattered.
pub(super) fn nonzero(job: &mut Job<'_>, mask: &View, output: &View) -> Result<bool> {
    let (shape, len) = (&mask.shape, mask.len());
    if u32::try_from(len).is_err() {
        return Ok(false);
    }
    copy(job, &View::of(0i64), output)?;
    if len == 0 {
        return Ok(true);
    }
    let order: PerAxis<usize> = (0..shape.len()).collect();
    let (ranks, columns) = (job.scratch(DType::U32, shape, &order)?, job.scratch(DType::I64, shape, &order)?);
    let flat = |view: &View| View { shape: [len][..].into(), strides: [1][..].into(), ..view.clone() };
    scan::along(job, BinaryOp::Add, 0, &flat(mask), &flat(&ranks))?;
    map::run(job, &Column, Operands { inputs: &[mask.clone(), ranks], outputs: from_ref(&columns), tables: &[] }, &[])?;

    let addressing = Addressing {
        shape: shape.clone(),
        walks: PerAxis::from_elem(None, shape.len()),
        indexed: [0][..].into(),
        bounds: Bounds::Drop,
    };
    for axis in order {
        let row = output.clone().narrow(0, axis, 1).arranged(&output.shape[1..], |_| Some(1));
        let inputs = [row.clone(), View::counter(shape, axis..axis + 1), columns.clone()];
        scatter(job, Scatter { addressing: &addressing, combine: Combine::Set, unique: true }, &inputs, &row)?;
    }
    Ok(true)
}

/// One less than the count of true elements so far, or −1 for a false one.
#[derive(Hash)]
struct Column;

impl Point for Column {
    fn statements(&self, _: &[Slot]) -> String {
        "out.y0 = select(Wide(~0u), Wide(x1 - 1u, 0u), x0 != 0u);".to_owned()
    }
}
