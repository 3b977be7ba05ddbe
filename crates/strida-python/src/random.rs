//! The module `strida.random`. A key is an array of two `uint32`.

use std::ops::Bound::{Excluded, Included};

use pyo3::prelude::*;
use strida::random::{self, Key};
use strida::{Arg, DType, Tensor};

use crate::add_functions;
use crate::arguments::Shape;
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::operand::{ArrayLike, operand};
use crate::runtime::Device;

/// A new array with what `job` draws from `key`. An error names `operation`.
fn draw(
    operation: &'static str,
    key: &ArrayLike<'_>,
    work: Work,
    job: impl FnOnce(&Key) -> strida::Result<Tensor> + Send,
) -> Result<Py<Array>> {
    let words = key.read();
    Array::compute(key.0.py(), work, || {
        Key::try_from(words).and_then(|key| job(&key)).map_err(|error| error.during(operation))
    })
}

/// The lengths of a shape that may have been left out.
fn lengths(shape: &Option<Shape>) -> &[usize] {
    shape.as_deref().unwrap_or_default()
}

/// The 64 bits of an integer, which may be signed or not.
fn wrapped(operation: &'static str, number: i128) -> Result<u64> {
    if !(DType::I64.holds(number) || DType::U64.holds(number)) {
        refuse!(Overflow, operation, "the integer {number} does not fit 64 bits");
    }
    Ok(number as u64)
}

/// The key for an integer `seed`. Use each key once, either to draw or to make more keys.
///
/// Draws are made on the key's device.
#[pyfunction(signature = (seed, *, device=None))]
fn key(py: Python<'_>, seed: i128, device: Option<Device>) -> Result<Py<Array>> {
    let seed = wrapped("key", seed)?;
    Device::run(device, || Array::compute(py, Work(0), || Key::new(seed).map(Tensor::from)))
}

/// `num` keys whose draws are independent, as the rows of an array. `num` may also be a shape.
#[pyfunction(signature = (key, num=None), text_signature = "(key, num=2)")]
fn split(key: ArrayLike<'_>, num: Option<Shape>) -> Result<Py<Array>> {
    let shape = num.as_deref().unwrap_or(&[2]);
    draw("split", &key, Work::filling(shape), |key| key.split_stacked(shape))
}

/// The key that `split` would give in the place `data`, such as the number of a step.
#[pyfunction(signature = (key, data))]
fn fold_in(key: ArrayLike<'_>, data: i128) -> Result<Py<Array>> {
    let index = wrapped("fold_in", data)?;
    draw("fold_in", &key, Work(0), |key| key.fold_in(index).map(Tensor::from))
}

/// Random123's Threefry-2x32 with 20 rounds, the function behind every draw.
///
/// The keys and the counters are both `uint32` or both `int32`. Their shapes broadcast, and end in an axis of two words.
#[pyfunction(signature = (key, counter))]
fn threefry(py: Python<'_>, key: ArrayLike<'_>, counter: ArrayLike<'_>) -> Result<Py<Array>> {
    let (keys, counters) = (key.read(), counter.read());
    let work = Work::combining([Arg::Tensor(&keys), Arg::Tensor(&counters)]);
    Array::compute(py, work, || random::threefry(&keys, &counters))
}

/// Integers with every bit random. The default dtype is `uint32`.
#[pyfunction(signature = (key, shape=None, dtype=None), text_signature = "(key, shape=(), dtype=None)")]
fn bits(key: ArrayLike<'_>, shape: Option<Shape>, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
    let (shape, dtype) = (lengths(&shape), DTypeLike::or(dtype, DType::U32));
    draw("bits", &key, Work::filling(shape), |key| random::bits(key, shape, dtype))
}

/// Floats that are spread evenly from `minval` up to `maxval`, which is never drawn. The default dtype is `float64`.
#[pyfunction(signature = (key, shape=None, dtype=None, minval=0.0, maxval=1.0))]
#[pyo3(text_signature = "(key, shape=(), dtype=None, minval=0.0, maxval=1.0)")]
fn uniform(
    key: ArrayLike<'_>,
    shape: Option<Shape>,
    dtype: Option<DTypeLike>,
    #[pyo3(from_py_with = crate::number::setting)] minval: f64,
    #[pyo3(from_py_with = crate::number::setting)] maxval: f64,
) -> Result<Py<Array>> {
    let (shape, dtype) = (lengths(&shape), DTypeLike::or(dtype, DType::F64));
    draw("uniform", &key, Work::filling(shape), |key| random::uniform(key, shape, minval..maxval, dtype))
}

/// Normal values with a mean of zero and a variance of one, of which each part of a complex number has half.
///
/// The default dtype is `float64`.
#[pyfunction(signature = (key, shape=None, dtype=None), text_signature = "(key, shape=(), dtype=None)")]
fn normal(key: ArrayLike<'_>, shape: Option<Shape>, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
    let (shape, dtype) = (lengths(&shape), DTypeLike::or(dtype, DType::F64));
    draw("normal", &key, Work::filling(shape), |key| random::normal(key, shape, dtype))
}

/// Integers that are spread evenly from `low` up to `high`, which is drawn only if `endpoint` is true.
///
/// With no `high`, they run from zero up to `low`. The default dtype is `int64`.
#[pyfunction(signature = (key, shape, low, high=None, dtype=None, *, endpoint=false))]
fn integers(
    key: ArrayLike<'_>,
    shape: Shape,
    low: i128,
    high: Option<i128>,
    dtype: Option<DTypeLike>,
    endpoint: bool,
) -> Result<Py<Array>> {
    let ((low, high), dtype) = (high.map_or((0, low), |high| (low, high)), DTypeLike::or(dtype, DType::I64));
    let range = (Included(low), if endpoint { Included(high) } else { Excluded(high) });
    draw("integers", &key, Work::filling(&shape), |key| random::integers(key, &*shape, range, dtype))
}

/// `integers`, by JAX's names.
#[pyfunction(signature = (key, shape, minval, maxval, dtype=None))]
fn randint(
    key: ArrayLike<'_>,
    shape: Shape,
    minval: i128,
    maxval: i128,
    dtype: Option<DTypeLike>,
) -> Result<Py<Array>> {
    integers(key, shape, minval, Some(maxval), dtype, false)
}

/// Bools that are true with the chance `p`: a number from 0 to 1, or an array of floats that broadcasts to `shape`.
///
/// The default shape is that of `p`. An array's values are not checked: below 0 or NaN is never, and above 1 is always.
#[pyfunction(signature = (key, p=None, shape=None), text_signature = "(key, p=0.5, shape=None)")]
fn bernoulli(key: ArrayLike<'_>, p: Option<&Bound<'_, PyAny>>, shape: Option<Shape>) -> Result<Py<Array>> {
    let mut slot = None;
    let p = p.map_or(Ok(Arg::Scalar(0.5.into())), |p| operand(p, &mut slot, || key.home(), || true))?;
    let shape = shape.as_deref().unwrap_or(if let Arg::Tensor(p) = p { p.shape() } else { &[] });
    draw("bernoulli", &key, Work::filling(shape).max(Work::combining([p])), |key| random::bernoulli(key, p, shape))
}

/// Positions along `axis`, with chances that are the softmax of `logits`. One whose logit is -inf is never drawn.
///
/// The other axes broadcast to `shape`, and are the default. A row that has a NaN, or only -inf, gives some position.
#[pyfunction(signature = (key, logits, axis=-1, shape=None), text_signature = "(key, logits, axis=-1, shape=None)")]
fn categorical(key: ArrayLike<'_>, logits: ArrayLike<'_>, axis: isize, shape: Option<Shape>) -> Result<Py<Array>> {
    let (logits, work) = (logits.read(), Work::filling(lengths(&shape)));
    let job = |key: &Key| random::categorical(key, &logits, axis, shape.as_deref());
    draw("categorical", &key, work.max(Work::reading(&logits)), job)
}

/// The slices of the array `x` along `axis` in a random order, or for an integer the numbers below it.
#[pyfunction(signature = (key, x, axis=0))]
fn permutation(key: ArrayLike<'_>, x: &Bound<'_, PyAny>, axis: isize) -> Result<Py<Array>> {
    match operand(x, &mut None, || key.home(), || false)? {
        Arg::Tensor(x) => draw("permutation", &key, Work::reading(x), |key| random::shuffle(key, x, axis)),
        Arg::Scalar(_) => {
            let len = x.extract::<Shape>()?[0];
            draw("permutation", &key, Work(len), |key| random::permutation(key, len))
        }
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module
        .setattr("__doc__", "Random numbers from explicit keys. A draw depends only on its key and its arguments.")?;
    add_functions!(module; fold_in, key, split, threefry);
    add_functions!(module; bernoulli, bits, categorical, integers, normal, permutation, randint, uniform);
    Ok(())
}
