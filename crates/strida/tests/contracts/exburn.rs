//! ExBurn's `BurnBridge`. A tensor is a handle that may be freed while others refer to it, so it is a [`Buffer`]. Draws
//! take no key. The GPU is the one that `STRIDA_DEVICE` names, or else a second CPU context. An Nx tensor is its binary, type and shape.

use std::f64::consts::{E, LN_2};

use strida::nn::{CrossEntropy, LayerNorm, Reduction};
use strida::prelude::*;
use strida::random::{self, Key};
use strida::{Axes, Buffer, Context, CpuOptions, ErrorKind, Result, f16};

use crate::check::{self, refused};
use crate::{computed, signed, t};

#[derive(Debug, PartialEq)]
struct Nx {
    binary: Vec<u8>,
    dtype: DType,
    shape: Vec<usize>,
}

computed! {
    fn zeros(; shape: &[usize], dtype: DType) = Tensor::zeros(shape, dtype);
    fn ones(; shape: &[usize], dtype: DType) = Tensor::ones(shape, dtype);
    fn from_nx(; nx: &Nx) = Tensor::from_bytes(&nx.binary, nx.dtype, &nx.shape);
    fn add(x, y) = x + y;
    fn sub(x, y) = x - y;
    fn mul(x, y) = x * y;
    fn div(x, y) = x / y;
    fn neg(x) = -x;
    fn abs(x) = x.abs();
    fn exp(x) = x.exp();
    fn log(x) = x.log();
    fn sqrt(x) = x.sqrt();
    fn relu(x) = x.relu();
    fn sigmoid(x) = x.sigmoid();
    fn matmul(x, y) = x.matmul(&y);
    fn reshape(x; shape: &[usize]) = x.reshape(shape);
    fn transpose(x; a: isize, b: isize) = x.swap_axes(a, b);
    fn sum(x; axes: Option<&[usize]>) = x.sum(or_all(axes));
    fn mean(x; axes: Option<&[usize]>) = x.mean(or_all(axes));
    fn softmax(x; axis: isize) = nn::softmax(&x, axis);
    fn layer_norm(x; axis: isize, epsilon: f64) = nn::layer_norm(&x, LayerNorm { axis, epsilon, ..Default::default() });
    fn mse(predictions, targets) = nn::mse(&predictions, &targets, Reduction::Mean);
    fn cross_entropy(logits, targets) = nn::cross_entropy(&logits, &targets, CrossEntropy::default());
    fn to_cpu(x) = x.to_context(&Context::default());
}

fn or_all(axes: Option<&[usize]>) -> Axes {
    axes.map_or((..).into(), |axes| signed(axes).into())
}

fn to_nx(x: &Buffer) -> Result<Nx> {
    Ok(Nx { binary: read_buffer(x)?, dtype: x.dtype(), shape: x.shape().to_vec() })
}

fn free(x: &Buffer) -> Result<()> {
    x.free()
}

fn buffer_shape(buffer: &Buffer) -> &[usize] {
    buffer.shape()
}

fn buffer_size(buffer: &Buffer) -> usize {
    buffer.byte_len()
}

fn read_buffer(buffer: &Buffer) -> Result<Vec<u8>> {
    let mut binary = vec![0; buffer_size(buffer)];
    buffer.copy_to_bytes(&mut binary).map(|()| binary)
}

/// What a binding keeps for its process.
struct Bridge {
    key: Key,
    gpu: Context,
}

impl Bridge {
    fn seeded(seed: u64) -> Result<Bridge> {
        let gpu = match Context::current().device() {
            #[cfg(feature = "gpu")]
            "gpu" => Context::gpu(&strida::GpuOptions::default())?,
            _ => Context::cpu(CpuOptions::default()),
        };
        Ok(Bridge { key: Key::new(seed)?, gpu })
    }

    fn next_key(&mut self) -> Result<Key> {
        let [kept, given] = self.key.split()?;
        self.key = kept;
        Ok(given)
    }

    fn rand(&mut self, shape: &[usize], dtype: DType, low: f64, high: f64) -> Result<Buffer> {
        Buffer::new(random::uniform(&self.next_key()?, shape, low..high, dtype)?)
    }

    fn dropout(&mut self, x: &Buffer, p: f64, training: bool) -> Result<Buffer> {
        Buffer::new(if training { nn::dropout(&x.read()?, p, &self.next_key()?) } else { x.read() }?)
    }

    fn to_gpu(&self, x: &Buffer) -> Result<Buffer> {
        x.to_context(&self.gpu)
    }

    /// `buffer!` is the same, with its error raised.
    fn buffer(&self, values: &[f64], shape: &[usize], dtype: DType) -> Result<Buffer> {
        Buffer::new(Tensor::from_slice(values, shape).cast(dtype).to_context(&self.gpu)?)
    }
}

#[track_caller]
fn is(x: Result<Buffer>, shape: &[usize], expected: &[f64]) {
    check::near(x.unwrap().read(), shape, expected);
}

#[test]
fn tensors_are_created_and_exchanged_as_binaries() -> Result<()> {
    let nx = |values: &[f32], shape: &[usize]| Nx {
        binary: bytemuck::cast_slice(values).to_vec(),
        dtype: DType::F32,
        shape: shape.to_vec(),
    };
    assert_eq!(to_nx(&add(&zeros(&[3, 3], DType::F32)?, &ones(&[3, 3], DType::F32)?)?)?, nx(&[1.0; 9], &[3, 3]));
    let x = from_nx(&nx(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3]))?;
    assert_eq!(to_nx(&transpose(&x, 0, 1)?)?, nx(&[1.0, 4.0, 2.0, 5.0, 3.0, 6.0], &[3, 2]));
    assert_eq!(to_nx(&reshape(&x, &[3, 2])?)?, nx(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[3, 2]));
    Ok(())
}

#[test]
fn arithmetic_and_activations() {
    let (x, y) = (t([-1.0, 2.0]), t([4.0, 0.25]));
    is(add(&x, &y), &[2], &[3.0, 2.25]);
    is(sub(&x, &y), &[2], &[-5.0, 1.75]);
    is(mul(&x, &y), &[2], &[-4.0, 0.5]);
    is(div(&x, &y), &[2], &[-0.25, 8.0]);
    is(neg(&x), &[2], &[1.0, -2.0]);
    is(abs(&x), &[2], &[1.0, 2.0]);
    is(exp(&x), &[2], &[1.0 / E, E * E]);
    is(log(&y), &[2], &[2.0 * LN_2, -2.0 * LN_2]);
    is(sqrt(&y), &[2], &[2.0, 0.5]);
    is(relu(&x), &[2], &[0.0, 2.0]);
    is(sigmoid(&t([0.0, LN_2, -1000.0])), &[3], &[0.5, 2.0 / 3.0, 0.0]);
}

#[test]
fn products_and_reductions() {
    let x = t([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    is(matmul(&x, &t([[1.0], [10.0], [100.0]])), &[2, 1], &[321.0, 654.0]);
    is(sum(&x, None), &[], &[21.0]);
    is(sum(&x, Some(&[0])), &[3], &[5.0, 7.0, 9.0]);
    is(mean(&x, None), &[], &[3.5]);
    is(mean(&x, Some(&[1])), &[2], &[2.0, 5.0]);
}

#[test]
fn layers_and_losses() {
    // The probabilities along the rows are [1/2, 1/2] and [1/4, 3/4].
    let logits = t([[0.0, 0.0], [0.0, 3f64.ln()]]);
    is(softmax(&logits, 1), &[2, 2], &[0.5, 0.5, 0.25, 0.75]);
    is(softmax(&logits, 0), &[2, 2], &[0.5, 0.25, 0.5, 0.75]);
    is(cross_entropy(&logits, &t([1i64, 0])), &[], &[1.5 * LN_2]);
    is(cross_entropy(&logits, &t([[0.5, 0.5], [1.0, 0.0]])), &[], &[1.5 * LN_2]);
    is(mse(&t([1.0, 2.0]), &t([2.0, 5.0])), &[], &[5.0]);
    // The columns' biased variances are 16 and 0.
    is(layer_norm(&t([[1.0, 2.0], [9.0, 2.0]]), 0, 9.0), &[2, 2], &[-0.8, 0.0, 0.8, 0.0]);
}

/// How many elements are drawn. A share of them has a standard deviation of at most 0.005.
const DRAWS: usize = 10_000;

#[track_caller]
fn assert_share(values: &[f32], holds: impl Fn(f32) -> bool, expected: f64) {
    let share = values.iter().filter(|&&x| holds(x)).count() as f64 / DRAWS as f64;
    assert!((share - expected).abs() < 0.02, "{share} is not {expected}");
}

#[test]
fn keyless_draws_differ_from_call_to_call_and_repeat_with_the_seed() -> Result<()> {
    let draw = |bridge: &mut Bridge| bridge.rand(&[DRAWS], DType::F32, -1.0, 3.0)?.read().to_vec::<f32>();
    let mut bridge = Bridge::seeded(1)?;
    let first = draw(&mut bridge)?;
    assert!(first != draw(&mut bridge)? && first == draw(&mut Bridge::seeded(1)?)?);
    for low in [-1.0, 0.0, 1.0, 2.0] {
        assert_share(&first, |x| (low..low + 1.0).contains(&x), 0.25);
    }
    assert!(first.iter().all(|x| (-1.0..3.0).contains(x)));
    Ok(())
}

#[test]
fn dropout_scales_what_it_keeps_and_only_in_training() -> Result<()> {
    let (mut bridge, x) = (Bridge::seeded(2)?, ones(&[DRAWS], DType::F32)?);
    let dropped = bridge.dropout(&x, 0.75, true)?.read().to_vec::<f32>()?;
    assert!(dropped.iter().all(|&x| x == 0.0 || x == 4.0));
    assert_share(&dropped, |x| x == 0.0, 0.75);
    check::exact(bridge.dropout(&x, 0.75, false)?.read(), &[DRAWS], &[1f32; DRAWS]);
    Ok(())
}

#[test]
fn tensors_move_between_contexts_and_a_freed_one_is_an_error() -> Result<()> {
    let (bridge, x) = (Bridge::seeded(0)?, t([1.0, 2.0]));
    let there = bridge.to_gpu(&x)?;
    let (squares, alias) = (mul(&there, &there)?, there.clone());
    let back = to_cpu(&squares)?;
    assert_eq!([squares.read()?.context(), back.read()?.context()], [&bridge.gpu, &Context::default()]);

    free(&there)?;
    free(&squares)?;
    assert_eq!(bridge.gpu.memory_use().live, 0);
    refused(neg(&alias), ErrorKind::Value);
    is(Ok(x), &[2], &[1.0, 2.0]);
    is(Ok(back), &[2], &[1.0, 4.0]);
    Ok(())
}

#[test]
fn a_device_buffer_has_a_shape_a_size_and_bytes() -> Result<()> {
    let bridge = Bridge::seeded(0)?;
    let buffer = bridge.buffer(&[1.0, -2.0, 0.5], &[3, 1], DType::F16)?;
    assert_eq!((buffer_shape(&buffer), buffer_size(&buffer)), (&[3, 1][..], 6));
    assert_eq!(read_buffer(&buffer)?, [1.0, -2.0, 0.5].map(|x| f16::from_f32(x).to_ne_bytes()).concat());
    refused(bridge.buffer(&[1.0], &[2], DType::F32), ErrorKind::Shape);
    Ok(())
}
