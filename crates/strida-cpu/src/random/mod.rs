//! Draws from a key. Any part of one can be computed on its own, so threads simply share the elements.

mod threefry;

use std::mem::MaybeUninit;

use strida_core::op::ElementOp;
use strida_core::op::random::{Distribution, Random, uniform_bounds};
use strida_core::{DType, Kind, Result, Spec};
use strida_kernels::{Kernel, Operand};
use strida_random::{GRAIN, Interval, Part};

use self::threefry::Threefry;
use crate::task::{Job, Split, Task};

/// The picoseconds that it takes to make a byte of the stream, and to use it.
const STREAM_BYTE_COST: usize = 160;

pub(crate) fn plan(op: &Random, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    Ok(match *op {
        Random::Threefry => Box::new(Threefry::new(inputs[0], inputs[1], outputs[0], threads)),
        Random::Draw { distribution, .. } => Box::new(Draw::new(distribution, inputs, outputs[0], threads)?),
    })
}

/// A kernel, and its arguments.
#[derive(Clone, Copy)]
enum Sampler {
    Bits,
    Integers { low: u64, count: u64 },
    Uniform(Interval),
    Normal { variance: f64 },
    Bernoulli { chances: DType, repeats: bool },
}

struct Draw {
    sampler: Sampler,
    /// The dtype and the number of the values, of which a complex number is two.
    dtype: DType,
    len: usize,
    /// For half precision, the cast from `f32`.
    narrow: Option<Kernel>,
    key_stride: isize,
    split: Split,
}

impl Draw {
    fn new(distribution: Distribution, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Result<Draw> {
        let (dtype, parts) = (output.dtype.real(), if output.dtype.kind() == Kind::Complex { 2 } else { 1 });
        let sampler = match distribution {
            Distribution::Bits => Sampler::Bits,
            Distribution::Integers { low, last } if dtype.integer_range() == Some((low, last)) => Sampler::Bits,
            Distribution::Integers { low, last } => {
                Sampler::Integers { low: low as u64, count: (last - low + 1) as u64 }
            }
            Distribution::Uniform { low, high } => {
                let [low, last, high] = uniform_bounds(low.0, high.0, dtype)?;
                Sampler::Uniform(Interval { low, width: high - low, last })
            }
            Distribution::Normal => Sampler::Normal { variance: 1.0 / parts as f64 },
            Distribution::Bernoulli => {
                Sampler::Bernoulli { chances: inputs[1].dtype, repeats: inputs[1].layout.len() == 1 }
            }
        };
        let word_bytes = if let Sampler::Integers { .. } = sampler { 4 } else { dtype.compute().size() };
        let len = output.layout.len() * parts;
        Ok(Draw {
            sampler,
            dtype,
            len,
            narrow: strida_kernels::element(ElementOp::Cast(dtype), DType::F32).filter(|_| dtype != dtype.compute()),
            key_stride: inputs[0].layout.strides()[0],
            split: Split::new(len.div_ceil(GRAIN), GRAIN * word_bytes * STREAM_BYTE_COST, threads),
        })
    }

    /// Writes `part` in the dtype that the values are computed in.
    unsafe fn sample(&self, job: Job<'_>, part: Part) {
        let dtype = self.dtype.compute();
        // SAFETY: the caller vouches for the part, and the rule for a chance for each element or for all.
        unsafe {
            match self.sampler {
                Sampler::Bits => strida_random::bits(part, dtype.size()),
                Sampler::Integers { low, count } => strida_random::integers(part, dtype.size(), low, count),
                Sampler::Uniform(interval) => strida_random::uniform(part, dtype, interval),
                Sampler::Normal { variance } => strida_random::normal(part, dtype, variance),
                Sampler::Bernoulli { chances, repeats } => {
                    let ptr = job.inputs[1].get().add(if repeats { 0 } else { part.first * chances.size() });
                    strida_random::bernoulli(part, Operand { ptr, repeats }, chances);
                }
            }
        }
    }
}

impl Task for Draw {
    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        // SAFETY: the rule has seen that the key has two words.
        let key = [0, self.key_stride].map(|word| unsafe { job.inputs[0].get().cast::<u32>().offset(word).read() });
        let part = |start: usize, end: usize| {
            let (first, out) = (start * GRAIN, job.outputs[0].get().wrapping_add(start * GRAIN * self.dtype.size()));
            Part { key, first, len: self.len.min(end * GRAIN) - first, out }
        };
        // SAFETY: each claim is whole grains of the output that are this thread's alone, and a grain fits the buffer.
        self.split.run(job.pool, |_, claims| unsafe {
            let Some(narrow) = self.narrow else {
                return claims.for_each(|claim| self.sample(job, part(claim.start, claim.end)));
            };
            let mut buffer = MaybeUninit::<[f32; GRAIN]>::uninit();
            for part in claims.flatten().map(|grain| part(grain, grain + 1)) {
                let out = buffer.as_mut_ptr().cast();
                self.sample(job, Part { out, ..part });
                narrow(part.out, &Operand { ptr: out, repeats: false }, part.len);
            }
        });
        Ok(())
    }
}
