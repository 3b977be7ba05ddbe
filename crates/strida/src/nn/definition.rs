//! The composites in primitives: what they mean, and what runs where a backend has no kernel.

use strida_core::{DType, Result, op};

use crate::{Tensor, TensorResult, keepdims, select};

pub(super) fn softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    let x = x.eval()?;
    let powers = (&x - x.max(keepdims(axis))).exp().eval()?;
    &powers / powers.sum(keepdims(axis))
}

pub(super) fn layer_norm(
    x: &Tensor,
    axis: usize,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    epsilon: f64,
) -> Result<Tensor> {
    let (x, axis) = (x.eval()?, axis as isize);
    let along_axis = |vector: &Tensor| vector.broadcast_in_dim(x.shape(), [axis]);
    let normal = (&x - x.mean(keepdims(axis))).multiply(x.var(keepdims(axis), 0.0).add(epsilon).rsqrt())?;
    let scaled = weight.map_or(Ok(normal.clone()), |weight| &normal * along_axis(weight))?;
    bias.map_or(Ok(scaled.clone()), |bias| &scaled + along_axis(bias))
}

pub(super) fn attention(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    mask: Option<&Tensor>,
    config: op::Attention,
) -> Result<Tensor> {
    const HIDDEN: f64 = f64::NEG_INFINITY;
    let (queries, keys) = (q.shape()[q.rank() - 2], k.shape()[k.rank() - 2]);
    let mut scores = q.matmul(&k.swap_axes(-1, -2)?).multiply(config.scale.0)?;
    if keys == 0 {
        return scores.matmul(v);
    }
    if let Some(mask) = mask {
        scores = if mask.dtype == DType::Bool {
            mask.select(&scores, HIDDEN)
        } else {
            mask.equal(HIDDEN).select(HIDDEN, &scores + mask)
        }?;
    }
    if config.causal {
        let places = |count: usize| Tensor::arange(-(count as isize), 0, 1, DType::I64)?.to_context(q.context());
        scores = places(keys).less_equal(places(queries).unsqueeze(-1)).select(&scores, HIDDEN)?;
    }
    let sees_nothing = scores.eval().max(keepdims(-1)).equal(HIDDEN)?;
    select(sees_nothing, 0.0, softmax(&scores, -1)).matmul(v)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::{self, Attention, LayerNorm};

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
            assert_close(nn::softmax(&x, 1), softmax(&x, 1));
            for (weight, bias) in
                [(None, None), (Some(&weight), None), (None, Some(&bias)), (Some(&weight), Some(&bias))]
            {
                let options = LayerNorm { weight, bias, ..LayerNorm::default() };
                assert_close(nn::layer_norm(&x, options), layer_norm(&x, 1, weight, bias, 1e-5));
            }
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
