//! Threefry of any keys and counters, which are gathered a batch at a time with their words apart.

use strida_core::{Result, Spec};
use strida_kernels::copy_matrix;
use strida_random::PAIRS;

use super::STREAM_BYTE_COST;
use crate::axes::{self, Axes, Axis};
use crate::task::{Job, Split, Task};

pub(super) struct Threefry {
    /// The axes that number the pairs, with the keys' and the counters' strides. There is at least one.
    axes: Axes,
    /// The strides from a pair's first word to its second.
    words: Axis,
    split: Split,
}

impl Threefry {
    pub(super) fn new(keys: Spec<'_>, counters: Spec<'_>, output: Spec<'_>, threads: usize) -> Threefry {
        let (shape, last) = (output.layout.shape(), output.layout.rank() - 1);
        let axis = |axis| Axis::of(shape, axis, [keys.layout, counters.layout].into_iter());
        let mut axes = axes::merge((0..last).map(axis));
        if axes.is_empty() {
            axes.push(Axis::unit(2));
        }
        let split = Split::new(axes::volume(&axes).div_ceil(PAIRS), PAIRS * 16 * STREAM_BYTE_COST, threads);
        Threefry { axes, words: axis(last), split }
    }
}

impl Task for Threefry {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        const APART: [isize; 2] = [PAIRS as isize, 1];
        let (inner, total) = (&self.axes[self.axes.len() - 1], axes::volume(&self.axes));
        // SAFETY: each run of pairs lies evenly in the operands and fits the batch, whose results are this thread's alone.
        self.split.run(pool, |_, claims| unsafe {
            let mut batch = [[[0; PAIRS]; 2]; 2];
            for first in claims.flatten().map(|number| number * PAIRS) {
                let (len, mut at) = (PAIRS.min(total - first), 0);
                while at < len {
                    let run = (len - at).min(inner.len - (first + at) % inner.len);
                    for (operand, pairs) in batch.iter_mut().enumerate() {
                        let from = inputs[operand].get().offset(4 * axes::offset(&self.axes, operand, first + at));
                        let strides = [self.words.strides[operand], inner.strides[operand]];
                        copy_matrix(4, from, strides, pairs.as_mut_ptr().cast::<u8>().add(4 * at), APART, [2, run]);
                    }
                    at += run;
                }
                let [keys, counters] = &mut batch;
                strida_random::threefry(keys, counters, len);
                copy_matrix(4, counters.as_ptr().cast(), APART, outputs[0].get().add(8 * first), [1, 2], [2, len]);
            }
        });
        Ok(())
    }
}
