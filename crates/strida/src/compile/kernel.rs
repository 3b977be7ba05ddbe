//! Prepared kernels: functions that are checked and planned from the types of their operands, before there is any data.

use std::marker::PhantomData;
use std::sync::Arc;

use strida_core::recent::Key;
use strida_core::{Error, ErrorKind, Layout, Result, Spec, error, is_watched};

use super::cache::{Budget, Cache};
use super::executable::Input;
use super::trace::{Trace, Traced};
use super::types::gather;
use super::{Bindings, Operands, Size, TensorType, Tensors};
use crate::{Context, Tensor};

const NAME: &str = "run";

/// Checks and plans `function` for `operands` of these types, in the current context.
///
/// The function is one eager call or many, and is traced as by [`compile`](super::compile()). Errors of shape and dtype
/// come now, and those that depend on values come from a run.
///
/// ```
/// use strida::{TensorType, prelude::*};
///
/// let types = [TensorType::new(DType::F32, [2, 3]), TensorType::new(DType::F32, [3])];
/// let product = strida::prepare(types, |[a, x]| a.matmul(&x))?;
/// assert_eq!(product.outputs()?, [TensorType::new(DType::F32, [2])]);
///
/// let (a, x) = (Tensor::ones([2, 3], DType::F32)?, Tensor::new([1.0f32, 2.0, 3.0])?);
/// let mut y = product.run(&[&a, &x])?;
/// product.run_into(&[&a, &(&x * 2.0)?], &mut y)?;
/// assert_eq!(y.to_vec::<f32>()?, [12.0, 12.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn prepare<'f, O: Operands<usize>, R: Tensors>(
    operands: O,
    function: impl Fn(O::Tensors) -> Result<R> + Send + Sync + 'f,
) -> Result<Kernel<'f, R>> {
    let symbolic = |TensorType { dtype, shape }: TensorType| TensorType::symbolic(dtype, shape);
    let operands = operands.into_list().into_iter().map(symbolic).collect();
    Kernel::new(operands, move |tensors, _| function(tensors)).bind(Bindings::default())
}

/// Like [`prepare`], for every shape that the `operands` stand for.
///
/// A variable that is an operand's whole length is bound by each run, and any other by [`Kernel::bind`]. The function
/// sees tensors of real shapes, and is given the bindings. It is traced for each new set of them, at a few microseconds
/// an operation, and so its errors come then.
///
/// ```
/// use strida::{Size, TensorType, prelude::*};
///
/// let batch = Size::variable("batch", 1..=64);
/// let images = TensorType::symbolic(DType::U8, [batch.clone(), 4.into(), 4.into()]);
/// let rows = strida::prepare_symbolic(images, move |x, sizes| x.reshape([sizes.size(&(&batch * 4))?, 4]).max(1));
///
/// assert_eq!(rows.run(&[&Tensor::ones([3, 4, 4], DType::U8)?])?.shape(), [12]);
/// assert_eq!(rows.bind([("batch", 5)])?.outputs()?[0].shape, [20]);
/// assert!(rows.run(&[&Tensor::ones([65, 4, 4], DType::U8)?]).is_err());
/// # Ok::<(), strida::Error>(())
/// ```
pub fn prepare_symbolic<'f, O: Operands<Size>, R: Tensors>(
    operands: O,
    function: impl Fn(O::Tensors, &Bindings) -> Result<R> + Send + Sync + 'f,
) -> Kernel<'f, R> {
    Kernel::new(operands.into_list(), function)
}

/// A function that has been [prepared](prepare). Clones share its plans, and threads may run it at once.
///
/// It takes any views of its operands' types. It is planned for row-major ones, and again when it first meets others.
pub struct Kernel<'f, R = Tensor> {
    bound: Bound<'f>,
    _results: PhantomData<fn() -> R>,
}

/// All of a kernel that does not depend on how its results are grouped, and so is compiled once.
#[derive(Clone)]
struct Bound<'f> {
    shared: Arc<Shared<'f>>,
    bindings: Bindings,
    /// The words of `bindings`.
    key: Vec<u64>,
    /// The trace for row-major operands, if their shapes are known.
    planned: Option<Arc<Trace<()>>>,
}

type Function<'f> = dyn Fn(Vec<Tensor>, &Bindings) -> Result<Vec<Tensor>> + Send + Sync + 'f;

struct Shared<'f> {
    operands: Vec<TensorType<Size>>,
    function: Box<Function<'f>>,
    context: Context,
    cache: Cache<()>,
}

impl<R> Clone for Kernel<'_, R> {
    fn clone(&self) -> Self {
        Kernel { bound: self.bound.clone(), _results: PhantomData }
    }
}

impl<'f, R: Tensors> Kernel<'f, R> {
    fn new<A: Tensors>(
        operands: Vec<TensorType<Size>>,
        function: impl Fn(A, &Bindings) -> Result<R> + Send + Sync + 'f,
    ) -> Self {
        let function = Box::new(move |tensors, sizes: &Bindings| function(gather(tensors)?, sizes).map(R::into_list));
        let shared = Shared { operands, function, context: Context::current(), cache: Cache::new(Budget::PREPARED) };
        let (shared, bindings) = (Arc::new(shared), Bindings::default());
        Kernel {
            bound: Bound { shared, key: Key::words_of(&bindings), bindings, planned: None },
            _results: PhantomData,
        }
    }

    /// This kernel with more of its variables bound. If that fixes every operand's shape, it is checked and planned now.
    pub fn bind(&self, sizes: impl Into<Bindings>) -> Result<Self> {
        let Bound { shared, mut bindings, .. } = self.bound.clone();
        bindings.extend(sizes.into());
        let (key, is_fixed) = (Key::words_of(&bindings), shared.lengths().all(|size| bindings.covers(size)));
        let planned = is_fixed.then(|| shared.plan(&bindings, &key)).transpose()?;
        Ok(Kernel { bound: Bound { shared, bindings, key, planned }, _results: PhantomData })
    }

    /// The types of the operands.
    pub fn operands(&self) -> &[TensorType<Size>] {
        &self.bound.shared.operands
    }

    /// The types of the results. A symbolic kernel has them once it is [bound](Self::bind).
    pub fn outputs(&self) -> Result<Vec<TensorType>> {
        let Bound { shared, bindings, key, planned } = &self.bound;
        let trace = planned.clone().map_or_else(|| shared.plan(bindings, key), Ok)?;
        let outputs = trace.executable.outputs().take(trace.results);
        Ok(outputs.map(|spec| TensorType::new(spec.dtype, spec.layout.shape())).collect())
    }

    /// The results for `operands`, as new tensors.
    #[inline]
    pub fn run(&self, operands: &[&Tensor]) -> Result<R> {
        let Bound { shared, .. } = &self.bound;
        match self.bound.ready(operands).map(|trace| trace.executable.run(operands, &shared.cache.workspaces)) {
            Some(Ok(results)) => Ok(results),
            Some(Err(error)) => gather(self.bound.recover(error, operands)?),
            None => self.bound.run(self.bound.select(operands)?, operands),
        }
    }

    /// Writes the results for `operands` over `outputs`, which must have their dtypes and shapes.
    ///
    /// After the first run this allocates nothing, if each output [is the only owner](Tensor::can_mut) of its memory. One
    /// that is laid out as [`run`](Self::run) would give it is written directly, and any other from working memory.
    /// After an error that depends on values, the outputs may be partly written.
    #[inline]
    pub fn run_into(&self, operands: &[&Tensor], outputs: &mut R) -> Result<()> {
        self.run_into_list(operands, outputs.as_mut_list())
    }

    /// Like [`run_into`](Self::run_into), for `outputs` that are not grouped as the results are.
    #[inline]
    pub fn run_into_list(&self, operands: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        self.bound.run_into(operands, outputs)
    }
}

impl Bound<'_> {
    fn run_into(&self, operands: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let workspaces = &self.shared.cache.workspaces;
        match self.ready(operands).map(|trace| trace.executable.run_into(operands, outputs, workspaces)) {
            Some(Ok(true)) => Ok(()),
            Some(Err(error)) => assign(self.recover(error, operands)?, outputs),
            _ => self.select_and_run_into(operands, outputs),
        }
    }

    #[inline(never)]
    fn select_and_run_into(&self, operands: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let trace = match self.select(operands)? {
            Some(trace) if trace.is_pure() => trace,
            other => return assign(self.run(other, operands)?, outputs),
        };
        let (executable, workspaces) = (&trace.executable, &self.shared.cache.workspaces);
        check_outputs(executable.outputs(), outputs)?;
        let outcome = executable.run_into(operands, outputs, workspaces).and_then(|is_done| match is_done {
            true => Ok(()),
            false => executable.run_and_copy(operands, outputs, workspaces),
        });
        drop(trace);
        outcome.or_else(|error| assign(self.recover(error, operands)?, outputs))
    }

    /// Runs `trace`, or else calls the function.
    #[inline(never)]
    fn run<R: Tensors>(&self, trace: Option<Arc<Trace<()>>>, operands: &[&Tensor]) -> Result<R> {
        match trace.map(|trace| self.shared.cache.run(trace, operands)).transpose()?.flatten() {
            Some(results) => Ok(results),
            None => gather(self.call(operands)?),
        }
    }

    /// Calls the function, in place of a run that has failed with `error`.
    #[cold]
    fn recover(&self, error: Error, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.shared.cache.recover(error)?;
        self.call(operands)
    }

    /// Calls the function as plain code, and computes its results.
    fn call(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
        let bindings = self.shared.check(&self.bindings, operands)?;
        let results = (self.shared.function)(operands.iter().copied().cloned().collect(), &bindings)?;
        crate::eval(&results).map(|()| results)
    }

    /// The trace that was planned ahead, if nothing stands in the way of running it.
    #[inline(always)]
    fn ready(&self, operands: &[&Tensor]) -> Option<&Trace<()>> {
        self.planned.as_deref().filter(|trace| trace.is_pure() && trace.suits(operands) && !is_watched())
    }

    fn select(&self, operands: &[&Tensor]) -> Result<Option<Arc<Trace<()>>>> {
        let (Shared { function, cache, .. }, bindings) =
            (&*self.shared, || self.shared.check(&self.bindings, operands));
        cache.select(&self.key, operands, |()| true, |tensors| function(tensors, &bindings()?).map(Traced::of))
    }
}

impl Shared<'_> {
    fn lengths(&self) -> impl Iterator<Item = &Size> {
        self.operands.iter().flat_map(|operand| &operand.shape)
    }

    /// The trace for row-major operands of the shapes that `bindings` give.
    fn plan(&self, bindings: &Bindings, key: &[u64]) -> Result<Arc<Trace<()>>> {
        let input = |TensorType { dtype, shape }: &TensorType<Size>| {
            let layout = Layout::contiguous("prepare", &bindings.shape(shape)?)?;
            Ok(Input { dtype: *dtype, layout, context: (*self.context).clone() })
        };
        let inputs = self.operands.iter().map(input).collect::<Result<Vec<_>>>()?;
        self.cache.plan(key, inputs, |tensors| (self.function)(tensors, bindings).map(Traced::of))
    }

    /// Refuses `operands` that are not of the kernel's types, and gives the `known` bindings with those that they add.
    fn check(&self, known: &Bindings, operands: &[&Tensor]) -> Result<Bindings> {
        if operands.len() != self.operands.len() {
            return Err(error!(
                Value,
                NAME,
                "the kernel takes {} operands, not {}",
                self.operands.len(),
                operands.len()
            ));
        }
        let (mut bindings, pairs) = (known.clone(), || self.operands.iter().zip(operands).enumerate());
        let refusal = |kind, index: usize, expected: &dyn std::fmt::Display| {
            Error::new(kind, NAME, format!("expected operand {index} to be {expected}")).with([operands[index].spec()])
        };
        for (index, (expected, tensor)) in pairs() {
            if (expected.dtype, expected.shape.len()) != (tensor.dtype, tensor.rank()) {
                return Err(refusal(kind_of_mismatch(expected.dtype == tensor.dtype), index, expected));
            }
            for (name, &len) in
                expected.shape.iter().zip(tensor.shape()).filter_map(|(size, len)| Some((size.name()?, len)))
            {
                bindings.bind(name, bindings.get(name).unwrap_or(len));
            }
        }
        for (index, (expected, tensor)) in pairs() {
            let shape = bindings.shape(&expected.shape).map_err(|error| error.during(NAME).with([tensor.spec()]))?;
            if shape != tensor.shape() {
                return Err(refusal(ErrorKind::Shape, index, &TensorType { dtype: expected.dtype, shape }));
            }
        }
        Ok(bindings)
    }
}

fn assign(results: Vec<Tensor>, outputs: &mut [Tensor]) -> Result<()> {
    check_outputs(results.iter().map(Tensor::spec), outputs)?;
    outputs.iter_mut().zip(results).try_for_each(|(output, result)| output.slice_assign([], result))
}

fn check_outputs<'a>(results: impl ExactSizeIterator<Item = Spec<'a>>, outputs: &[Tensor]) -> Result<()> {
    if results.len() != outputs.len() {
        return Err(error!(Value, NAME, "the kernel has {} results, not {}", results.len(), outputs.len()));
    }
    for (index, (result, output)) in results.zip(outputs).enumerate() {
        if result.dtype != output.dtype || !result.layout.same_shape(&output.layout) {
            let problem = format!("expected output {index} to be {result}");
            return Err(Error::new(kind_of_mismatch(result.dtype == output.dtype), NAME, problem).with([output.spec()]));
        }
    }
    Ok(())
}

fn kind_of_mismatch(has_dtype: bool) -> ErrorKind {
    if has_dtype { ErrorKind::Shape } else { ErrorKind::DType }
}
