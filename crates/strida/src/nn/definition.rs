//! The composites in primitives: what they mean, and what runs where a backend has no kernel.
//!
//! Each takes operands that have passed the operation's rule.

use strida_core::op::Op;
use strida_core::op::rows::Rows;
use strida_core::{DType, Result, op, s};

use crate::{BinaryOp, Tensor, TensorResult, concat, keepdims, select};

/// The result of any composite that has one.
pub(super) fn of(op: &Op<'_>, inputs: &[&Tensor]) -> Result<Tensor> {
    match *op {
        Op::Rows(op) => rows(op, inputs[0], &inputs[1..]),
        Op::Attention(config) => attention(inputs[0], inputs[1], inputs[2], inputs.get(3).copied(), config),
        Op::Window(window) => {
            let specs: Vec<_> = inputs.iter().map(|tensor| tensor.spec()).collect();
            super::window::definition::of(window, inputs, op.infer(&specs, 0)?.layout.shape())
        }
        _ => unreachable!("the operation is a composite"),
    }?
    .into_dtype(inputs[0].dtype)
}

/// The result of any operation on rows that has one, in the dtype of its computation.
pub(crate) fn rows(op: Rows, x: &Tensor, tables: &[&Tensor]) -> Result<Tensor> {
    let (x, axis) = (x.eval()?, op.axis() as isize);
    let along_axis = |vector: &Tensor| vector.broadcast_in_dim(x.shape(), [axis]);
    let affine = |normal: Result<Tensor>| {
        let [weight, bias] = op.tables();
        let scaled = if weight { normal * along_axis(tables[0])? } else { normal };
        if bias { scaled + along_axis(tables[tables.len() - 1])? } else { scaled }
    };
    match op {
        Rows::Softmax { .. } => {
            let peak = widened(&x).max(keepdims(axis))?;
            let powers = || (widened(&x) - &peak).exp();
            // The powers are stored if the result can take their place, and are otherwise computed twice.
            let stored = (x.dtype == x.dtype.compute()).then(|| powers().eval());
            let scale = stored.clone().unwrap_or_else(powers).sum(keepdims(axis)).reciprocal()?;
            stored.unwrap_or_else(powers) * scale
        }
        Rows::LogSoftmax { .. } => {
            let peak = widened(&x).max(keepdims(axis))?;
            let rest = (widened(&x) - &peak).exp().sum(keepdims(axis)).log()?;
            widened(&x) - &peak - rest
        }
        Rows::LogSumExp { .. } => unreachable!("it has two results"),
        Rows::LayerNorm { epsilon, .. } => {
            // Far from zero, the rounding of the first mean is large beside the deviations. The second corrects it.
            let rough = widened(&x).mean(keepdims(axis))?;
            let fine = (widened(&x) - &rough).mean(keepdims(axis))?;
            let centred = || widened(&x) - &rough - &fine;
            let scale = centred().square().mean(keepdims(axis)).add(epsilon.0).rsqrt()?;
            affine(centred() * scale)
        }
        Rows::RmsNorm { epsilon, .. } => {
            affine(widened(&x) * widened(&x).square().mean(keepdims(axis)).add(epsilon.0).rsqrt()?)
        }
        Rows::Rotate { interleaved, .. } => rotate(&widened(&x)?, tables[0], tables[1], interleaved),
    }
}

/// The two results of [`Rows::LogSumExp`].
pub(super) fn log_sum_exp(x: &Tensor, axis: isize) -> Result<[Tensor; 2]> {
    let x = x.eval()?;
    let largest = if x.dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
    let shift = widened(&x).max(keepdims(axis)).clamp(-largest, largest).eval()?;
    let rest = (widened(&x) - &shift).exp().sum(keepdims(axis)).log()?;
    Ok([shift, rest])
}

/// `x` in the dtype of its computation. A cast that is used once is never stored, so each pass takes a new one.
pub(crate) fn widened(x: &Tensor) -> Result<Tensor> {
    x.cast(x.dtype.compute())
}

fn rotate(x: &Tensor, cos: &Tensor, sin: &Tensor, interleaved: bool) -> Result<Tensor> {
    let pairs = cos.shape()[cos.rank() - 1] as isize;
    let width = 2 * pairs;
    let (a, b) = if interleaved {
        (x.slice(s![Ellipsis, 0..width;2])?, x.slice(s![Ellipsis, 1..width;2])?)
    } else {
        (x.slice(s![Ellipsis, ..pairs])?, x.slice(s![Ellipsis, pairs..width])?)
    };
    let axis = if interleaved { -1 } else { -2 };
    let turned = concat(&[(&a * cos - (&b * sin)?).unsqueeze(axis)?, (&a * sin + (&b * cos)?).unsqueeze(axis)?], axis)?;
    concat(&[turned.reshape(x.slice(s![Ellipsis, ..width])?.shape())?, x.slice(s![Ellipsis, width..])?], -1)
}

fn attention(q: &Tensor, k: &Tensor, v: &Tensor, mask: Option<&Tensor>, config: op::Attention) -> Result<Tensor> {
    attention_weights(&widened(q)?, &widened(k)?, mask, config).matmul(&widened(v)?)
}

/// How much each query attends to each key. Both have the dtype of the computation.
pub(crate) fn attention_weights(
    q: &Tensor,
    k: &Tensor,
    mask: Option<&Tensor>,
    config: op::Attention,
) -> Result<Tensor> {
    const HIDDEN: f64 = f64::NEG_INFINITY;
    let (queries, keys) = (q.shape()[q.rank() - 2], k.shape()[k.rank() - 2]);
    let mut scores = q.matmul(&k.swap_axes(-1, -2)?).multiply(config.scale.0)?;
    if keys == 0 {
        return Ok(scores);
    }
    if let Some(mask) = mask {
        scores = if mask.dtype == DType::Bool {
            mask.select(&scores, HIDDEN)
        } else {
            mask.equal(HIDDEN).select(HIDDEN, &scores + mask.cast(scores.dtype))
        }?;
    }
    if config.causal {
        scores = scores.keep_diagonals(
            [scores.rank() - 2, scores.rank() - 1],
            BinaryOp::LessEqual,
            keys as isize - queries as isize,
            HIDDEN,
        )?;
    }
    if mask.is_none() && !(config.causal && queries > keys) {
        return super::softmax(&scores, -1);
    }
    let sees_nothing = scores.eval().max(keepdims(-1)).equal(HIDDEN)?;
    select(&sees_nothing, 0.0, super::softmax(&select(&sees_nothing, 0.0, scores)?, -1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::{self, Attention};

    fn wavy(shape: &[usize], phase: f64) -> Tensor {
        let ramp = Tensor::arange(0, shape.iter().product::<usize>(), 1, DType::F64);
        ramp.square().add(phase).sin().multiply(3.0).reshape(shape).unwrap()
    }

    fn assert_close(kernel: Result<Tensor>, definition: Result<Tensor>) {
        let (kernel, definition) = (kernel.unwrap(), definition.unwrap());
        assert_eq!(kernel.shape(), definition.shape());
        assert!((&kernel - &definition).abs().less(1e-12).all(..).item::<bool>().unwrap(), "{kernel}\n{definition}");
    }

    #[test]
    fn row_kernels_agree_with_their_definitions() {
        for shape in [[1, 1], [70, 3], [9, 100], [2, 5000]] {
            let (x, weight, bias) = (wavy(&shape, 0.0), wavy(&shape[1..], 1.0), wavy(&shape[1..], 2.0));
            let [cos, sin] = [3.0, 4.0].map(|phase| wavy(&[shape[0], shape[1] / 3], phase));
            let (axis, epsilon) = (1, op::Real(1e-5));
            let cases: [(Rows, &[&Tensor]); _] = [
                (Rows::Softmax { axis }, &[&x]),
                (Rows::LogSoftmax { axis }, &[&x]),
                (Rows::LayerNorm { axis, epsilon, weight: false, bias: false }, &[&x]),
                (Rows::LayerNorm { axis, epsilon, weight: false, bias: true }, &[&x, &bias]),
                (Rows::LayerNorm { axis, epsilon, weight: true, bias: true }, &[&x, &weight, &bias]),
                (Rows::RmsNorm { axis, epsilon, weight: true }, &[&x, &weight]),
                (Rows::Rotate { axis, interleaved: false }, &[&x, &cos, &sin]),
                (Rows::Rotate { axis, interleaved: true }, &[&x, &cos, &sin]),
            ];
            for (op, inputs) in cases {
                assert_close(Tensor::apply(&op::Op::Rows(op), inputs), rows(op, &x, &inputs[1..]));
            }
            let parts = Tensor::apply_all::<2>(&op::Op::Rows(Rows::LogSumExp { axis }), &[&x]).unwrap();
            parts.into_iter().zip(log_sum_exp(&x, 1).unwrap()).for_each(|(a, b)| assert_close(Ok(a), Ok(b)));
        }
    }

    #[test]
    fn the_attention_kernel_agrees_with_its_definition() {
        for (queries, keys) in [(1, 1), (1, 300), (17, 17), (40, 130), (130, 40), (3, 0)] {
            let q = wavy(&[2, queries, 3, 8], 0.0).swap_axes(1, 2).unwrap();
            let (k, v) = (wavy(&[2, 1, keys, 8], 1.0), wavy(&[3, keys, 5], 2.0));
            let bias = wavy(&[2, 1, queries, keys], 3.0);
            let keep = wavy(&[queries, keys], 4.0).greater(1.0).unwrap();
            for (mask, causal) in
                [None, Some(&bias), Some(&keep)].into_iter().flat_map(|mask| [(mask, false), (mask, true)])
            {
                let kernel = nn::attention(&q, &k, &v, Attention { mask, causal, scale: Some(0.3) });
                assert_close(kernel, attention(&q, &k, &v, mask, op::Attention { causal, scale: op::Real(0.3) }));
            }
        }
    }
}
