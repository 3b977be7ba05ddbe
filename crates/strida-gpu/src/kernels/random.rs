//! Draws from a key, with the CPU's bits. Element `i` is made from word `i` of the key's stream, so each is on its own.

use std::slice::from_ref;

use strida_core::op::random::{Distribution, Random, uniform_bounds};
use strida_core::{Constant, DType, Kind, Result};

use super::map::{self, Operands, Point};
use crate::job::Job;
use crate::shader::Slot;
use crate::shader::element::{decode, encode};
use crate::view::View;

pub(super) fn run(job: &mut Job<'_>, random: &Random, inputs: &[View], output: &View) -> Result<bool> {
    let &Random::Draw { distribution, dtype, .. } = random else {
        // Each pair of words is one element here.
        let (last, pairs) = (output.shape.len() - 1, output.strides.iter().map(|stride| stride / 2));
        let output = View { dtype: DType::U64, strides: pairs.collect(), offset: output.offset / 2, ..output.clone() };
        let inputs: Vec<_> = inputs.iter().flat_map(words).collect();
        return draw(job, Sampler::Threefry, &inputs, &output.narrow(last, 0, 1));
    };
    let output = if dtype.kind() == Kind::Complex { output.parts() } else { output.clone() };
    let real = |value: f64| Constant::new("uniform", value.into(), output.dtype.compute()).map(View::constant);
    let (sampler, arguments) = match distribution {
        Distribution::Bits => (Sampler::Bits, vec![]),
        Distribution::Integers { low, last } if dtype.integer_range() == Some((low, last)) => (Sampler::Bits, vec![]),
        Distribution::Integers { low, last } => {
            (Sampler::Integers, vec![View::of(low as u64), View::of((last - low + 1) as u64)])
        }
        Distribution::Uniform { low, high } if job.abilities().computes(dtype) => {
            let [low, last, high] = uniform_bounds(low.0, high.0, dtype)?;
            (Sampler::Uniform, vec![real(low)?, real(high - low)?, real(last)?])
        }
        Distribution::Normal if dtype.real() != DType::F64 => {
            (Sampler::Normal, vec![real(if dtype == output.dtype { 1.0 } else { 0.5 })?])
        }
        Distribution::Bernoulli if inputs[1].len() == 1 => {
            (Sampler::Bernoulli, vec![inputs[1].arranged(&[], |_| None)])
        }
        Distribution::Bernoulli => (Sampler::Bernoulli, vec![inputs[1].clone()]),
        Distribution::Uniform { .. } | Distribution::Normal => return Ok(false),
    };
    let key = words(&inputs[0]).map(|word| word.arranged(&[], |_| None));
    let number = View::counter(&output.shape, 0..output.shape.len());
    draw(job, sampler, &[&key[..], &[number], &arguments].concat(), &output)
}

/// The two words along the last axis of `view`.
fn words(view: &View) -> [View; 2] {
    [0, 1].map(|word| view.clone().narrow(view.shape.len() - 1, word, 1))
}

fn draw(job: &mut Job<'_>, sampler: Sampler, inputs: &[View], output: &View) -> Result<bool> {
    map::run(job, &sampler, Operands { inputs, outputs: from_ref(output), tables: &[] }, &[]).map(|()| true)
}

/// Its inputs are the two words of the key; then those of a counter, or else the element's number and any arguments.
#[derive(Clone, Copy, Hash)]
enum Sampler {
    Threefry,
    Bits,
    Integers,
    Uniform,
    Normal,
    Bernoulli,
}

impl Point for Sampler {
    fn statements(&self, slots: &[Slot]) -> String {
        let dtype = slots[slots.len() - 1].dtype;
        let (size, compute) = (dtype.size(), dtype.compute());
        let argument = |input: usize| decode(compute, &format!("x{input}"));
        let wrapped = |wide: &str| if size == 8 { wide.to_owned() } else { encode(dtype, &format!("{wide}.x")) };
        let bits = match self {
            Sampler::Threefry => "threefry(key, vec2(x2, x3))".to_owned(),
            Sampler::Bits => wrapped(&format!("stream_word(key, x2, {size}u)")),
            Sampler::Integers => wrapped("wide_add(x3, draw_below(key, x2, x4))"),
            Sampler::Uniform => {
                let value =
                    format!("{} + opaque_{compute}(draw_fraction_{compute}(key, x2) * {})", argument(3), argument(4));
                encode(dtype, &format!("minimum_{compute}({value}, {})", argument(5)))
            }
            Sampler::Normal => encode(dtype, &format!("draw_normal(key, x2, {})", argument(3))),
            Sampler::Bernoulli => format!("u32(draw_flip(key, x2, threshold_{}(x3)))", slots[3].dtype),
        };
        format!("let key = vec2(x0, x1); out.y0 = {bits};")
    }
}
