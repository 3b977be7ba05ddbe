//! The coordinates of a mask's true elements: one pass counts each block's, and a second writes them in their places.

use strida_core::{PerAxis, Result, Spec};
use strida_kernels::index::{MASK_BLOCK, count_true, true_places};
use strida_threads::SharedPtr;

use crate::axes::take_digit;
use crate::task::{BYTE_COST, Job, Split, Task};

pub(crate) struct Nonzero {
    shape: PerAxis<usize>,
    len: usize,
    /// The columns of the result.
    count: usize,
    counting: Split,
    writing: Split,
}

impl Nonzero {
    pub(crate) fn new(mask: Spec<'_>, output: Spec<'_>, threads: usize) -> Nonzero {
        let (len, count) = (mask.layout.len(), output.layout.shape()[1]);
        let blocks = len.div_ceil(MASK_BLOCK);
        let written = output.layout.len() * size_of::<i64>() / blocks.max(1);
        let counting = Split::new(blocks, MASK_BLOCK * BYTE_COST, threads);
        let writing = Split::new(blocks, (4 * MASK_BLOCK + written).saturating_mul(2 * BYTE_COST), threads);
        Nonzero { shape: mask.layout.shape().into(), len, count, counting, writing }
    }

    /// Writes the coordinates of the elements at `places` after `start`, in the columns from `first`.
    unsafe fn write(&self, start: usize, places: &[u16], first: *mut i64) {
        let (&width, outer) = self.shape.split_last().expect("a result with elements has a row");
        let (mut row_start, mut row_end, mut row) = (0, 0, PerAxis::from_elem(0, outer.len()));
        // SAFETY: the caller vouches for these columns, and the result has a row for each axis.
        unsafe {
            if outer.is_empty() {
                let flat = |(column, &place)| first.add(column).write((start + usize::from(place)) as i64);
                return places.iter().enumerate().for_each(flat);
            }
            for (column, place) in places.iter().map(|&place| start + usize::from(place)).enumerate() {
                if place >= row_end {
                    let mut number = place / width;
                    (row_start, row_end) = (number * width, (number + 1) * width);
                    row.iter_mut().zip(outer).rev().for_each(|(index, &len)| *index = take_digit(&mut number, len));
                }
                for (axis, &index) in row.iter().enumerate() {
                    first.add(axis * self.count + column).write(index as i64);
                }
                first.add(outer.len() * self.count + column).write((place - row_start) as i64);
            }
        }
    }

    /// Zeroes `len` columns from `first`.
    unsafe fn clear(&self, first: *mut i64, len: usize) {
        // SAFETY: the caller vouches for these columns.
        (0..self.shape.len()).for_each(|axis| unsafe { first.add(axis * self.count).write_bytes(0, len) });
    }
}

impl Task for Nonzero {
    /// Where each block's columns start, and where the last one's end.
    fn scratch_bytes(&self) -> usize {
        (self.len.div_ceil(MASK_BLOCK) + 1) * size_of::<usize>()
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let (starts, blocks) = (SharedPtr::new(scratch.get().cast::<usize>()), self.len.div_ceil(MASK_BLOCK));
        // SAFETY: the mask is contiguous. Each block has a slot in the scratch, and then columns of its own.
        unsafe {
            let mask = std::slice::from_raw_parts(inputs[0].get(), self.len);
            let block = |number: usize| &mask[number * MASK_BLOCK..self.len.min((number + 1) * MASK_BLOCK)];
            self.counting.run(pool, |_, claims| {
                claims.flatten().for_each(|number| starts.get().add(number + 1).write(count_true(block(number))));
            });
            starts.get().write(0);
            let starts = std::slice::from_raw_parts_mut(starts.get(), blocks + 1);
            (0..blocks).for_each(|number| starts[number + 1] = self.count.min(starts[number] + starts[number + 1]));

            let (starts, column) = (&*starts, |number| outputs[0].get().cast::<i64>().add(number));
            self.writing.run(pool, |_, claims| {
                let mut room = [0; _];
                for number in claims.flatten().filter(|&number| starts[number] < starts[number + 1]) {
                    let (first, wanted) = (starts[number], starts[number + 1] - starts[number]);
                    // Someone who shares the mask's memory may have changed it since it was counted.
                    let places = true_places(block(number), &mut room);
                    let found = places.len().min(wanted);
                    self.write(number * MASK_BLOCK, &places[..found], column(first));
                    self.clear(column(first + found), wanted - found);
                }
            });
            self.clear(column(starts[blocks]), self.count - starts[blocks]);
        }
        Ok(())
    }
}
