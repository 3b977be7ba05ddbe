//! New tensors, in the current context.

use strida_core::layout::Order;
use strida_core::op::Op;
use strida_core::{
    Array, Constant, Contents, DType, Element, Kind, Layout, Nested, Result, Scalar, Spec, Storage, error,
};

use crate::arg::Term;
use crate::{Context, Tensor};

/// # Creation
///
/// ```
/// use strida::prelude::*;
///
/// let written = Tensor::new([[1u8, 0], [0, 1]])?;
/// let built = Tensor::from_vec(vec![1u8, 0, 0, 1], [2, 2])?;
/// assert!(Tensor::eye(2, DType::U8).equal(&written).logical_and(built.equal(&written)).all(..).item::<bool>()?);
/// assert_eq!(Tensor::arange(1.0, 0.0, -0.25, DType::F32).to_vec::<f32>()?, [1.0, 0.75, 0.5, 0.25]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// A copy of one element, which has no axes, or of nested arrays.
    pub fn new<N: Nested>(values: N) -> Result<Tensor> {
        let mut shape = Vec::new();
        N::push_shape(&mut shape);
        Tensor::from_slice(N::flatten(std::slice::from_ref(&values)), shape)
    }

    /// Takes over `values`, which are in row-major order. On the CPU nothing is copied.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        Tensor::from_vec_in(values, shape, Order::RowMajor)
    }

    /// Takes over `values`, which are in `order`. On the CPU nothing is copied.
    pub fn from_vec_in<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>, order: Order) -> Result<Tensor> {
        let layout = filled_layout("from_vec", T::DTYPE, shape.as_ref(), order, size_of_val(&values[..]))?;
        Tensor::from(Array { dtype: T::DTYPE, layout, storage: Storage::from_vec(&Context::host(), values)? }).placed()
    }

    /// A copy of `values`, which are in row-major order.
    pub fn from_slice<T: Element>(values: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor> {
        Tensor::from_bytes(bytemuck::cast_slice(values), T::DTYPE, shape).map_err(|error| error.during("from_slice"))
    }

    /// A copy of `bytes`, which hold elements in row-major and native byte order. Any byte but zero is a true bool.
    pub fn from_bytes(bytes: &[u8], dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let layout = filled_layout("from_bytes", dtype, shape.as_ref(), Order::RowMajor, bytes.len())?;
        Tensor::upload("from_bytes", &Context::current(), dtype, layout, Contents::Copy(bytes))
    }

    /// Like [`from_bytes`](Self::from_bytes), but borrows the bytes of `owner`, such as a static slice or a mapped
    /// file, until the tensor is first written. Bytes that are not aligned for `dtype` are copied at once, as they
    /// are to a GPU.
    pub fn from_owner(
        owner: impl AsRef<[u8]> + Send + Sync + 'static,
        dtype: DType,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor> {
        let storage = Storage::from_owner(&Context::host(), owner)?;
        let layout = filled_layout("from_owner", dtype, shape.as_ref(), Order::RowMajor, storage.size())?;
        Tensor::aligned("from_owner", dtype, layout, storage)?.placed()
    }

    /// Zeros.
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        Tensor::zeroed("zeros", &Context::current(), shape.as_ref(), dtype)
    }

    /// A tensor to be written over. Its elements are zeros, since safe code never sees uninitialised memory.
    pub fn empty(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        Tensor::zeroed("empty", &Context::current(), shape.as_ref(), dtype)
    }

    /// Ones.
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        Tensor::filled("ones", &Context::current(), shape.as_ref(), 1.into(), dtype)
    }

    /// `value` everywhere.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Scalar>, dtype: DType) -> Result<Tensor> {
        Tensor::filled("full", &Context::current(), shape.as_ref(), value.into(), dtype)
    }

    /// The identity matrix of `size` rows.
    pub fn eye(size: usize, dtype: DType) -> Result<Tensor> {
        Tensor::shifted_eye([size, size], 0, dtype)
    }

    /// A matrix of zeros, with ones on the diagonal that is `shift` places above the main one.
    pub fn shifted_eye([rows, columns]: [usize; 2], shift: isize, dtype: DType) -> Result<Tensor> {
        let matrix = Tensor::zeroed("eye", &Context::current(), &[rows, columns], dtype)?;
        let (row, column) = (shift.min(0).unsigned_abs().min(rows), shift.max(0).unsigned_abs().min(columns));
        let len = (rows - row).min(columns - column);
        let diagonal = Layout::new("eye", &[len], &[columns as isize + 1], row * columns + column)?;
        let writer = matrix.data.sole_writer(None).expect("new zeros have one owner");
        writer.write(Spec { dtype, layout: &diagonal }, Term::Constant(&Constant::new("eye", 1.into(), dtype)?))?;
        Ok(matrix)
    }

    /// The values from `start`, `step` apart, that come before `stop`. Integer arguments are never rounded.
    pub fn arange(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Tensor> {
        arange([start.into(), stop.into(), step.into()], dtype)
    }

    pub(crate) fn zeroed(operation: &'static str, context: &Context, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let layout = Layout::contiguous(operation, shape)?;
        let size = layout.len() * dtype.size();
        Tensor::upload(operation, context, dtype, layout, Contents::Zeros(size))
    }

    pub(crate) fn filled(
        operation: &'static str,
        context: &Context,
        shape: &[usize],
        value: Scalar,
        dtype: DType,
    ) -> Result<Tensor> {
        let value = Constant::new(operation, value, dtype)?;
        Tensor::copy_of(operation, context, Term::Constant(&value), Layout::contiguous(operation, shape)?)
    }

    pub(crate) fn upload(
        operation: &'static str,
        context: &Context,
        dtype: DType,
        layout: Layout,
        contents: Contents<'_>,
    ) -> Result<Tensor> {
        match (**context).upload(context, contents) {
            Ok(storage) => Ok(Array { dtype, layout, storage }.into()),
            Err(error) => Err(error.during(operation).with([Spec { dtype, layout: &layout }])),
        }
    }

    /// A tensor that was made in [`Context::host`], in the current context.
    pub(crate) fn placed(self) -> Result<Tensor> {
        let current = Context::current();
        if current.is_host() { Ok(self) } else { self.to_context(&current) }
    }

    /// The integers from `start` up to `stop`, on this tensor's device.
    pub(crate) fn range_beside(
        &self,
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Tensor> {
        self.context().enter(|| Tensor::arange(start, stop, 1, dtype))
    }

    /// A tensor over host `storage`, or over a copy if it is not aligned for `dtype`.
    pub(crate) fn aligned(operation: &'static str, dtype: DType, layout: Layout, storage: Storage) -> Result<Tensor> {
        match storage.as_bytes() {
            Some(bytes) if !bytes.as_ptr().addr().is_multiple_of(dtype.align()) => {
                Tensor::upload(operation, Context::wrapping(storage.context()), dtype, layout, Contents::Copy(bytes))
            }
            _ => Ok(Array { dtype, layout, storage }.into()),
        }
    }
}

/// The layout of `shape`, which `bytes` bytes must fill exactly.
fn filled_layout(operation: &'static str, dtype: DType, shape: &[usize], order: Order, bytes: usize) -> Result<Layout> {
    let layout = Layout::in_order(operation, shape, order)?;
    if layout.len() * dtype.size() != bytes {
        let (len, size) = (layout.len(), dtype.size());
        let error = match bytes % size {
            0 => error!(Shape, operation, "expected {len} elements, not {}", bytes / size),
            _ => error!(Shape, operation, "expected {} bytes, not {bytes}", len * size),
        };
        return Err(error.with([Spec { dtype, layout: &layout }]));
    }
    Ok(layout)
}

fn arange(bounds: [Scalar; 3], dtype: DType) -> Result<Tensor> {
    const NAME: &str = "arange";
    let [start, stop, step] = bounds.map(Scalar::to_f64);
    if bounds.iter().any(|bound| bound.kind() == Kind::Complex) {
        return Err(error!(DType, NAME, "expected real bounds"));
    }
    if step == 0.0 || step.is_nan() || !(stop - start).is_finite() {
        return Err(error!(
            Value,
            NAME, "expected finite bounds and a step that is not zero, not {start}, {stop}, {step}"
        ));
    }
    let exact = bounds.map(|bound| match bound {
        Scalar::Integer(value) if value.unsigned_abs() <= u64::MAX.into() => Some(value),
        _ => None,
    });
    let (len, start, step) = match exact {
        [Some(start), Some(stop), Some(step)] => {
            let len = (((stop - start) * step.signum()).max(0).unsigned_abs()).div_ceil(step.unsigned_abs());
            let ends = [start, start + (len as i128 - 1) * step];
            for end in ends.into_iter().filter(|_| len > 0) {
                Constant::new(NAME, Scalar::Integer(end), dtype)?;
            }
            // Wrapping arithmetic gives the right bits for any integer dtype, but a float needs the right value.
            if dtype.kind() == Kind::Integer || ends.iter().all(|&end| DType::I64.holds(end)) {
                (len, Constant::of(start as i64), Constant::of(step as i64))
            } else {
                (len, Constant::of(start as f64), Constant::of(step as f64))
            }
        }
        _ => (((stop - start) / step).ceil() as u128, Constant::of(start), Constant::of(step)),
    };
    let op = Op::Arange(strida_core::op::Arange {
        start: &start,
        step: &step,
        len: len.try_into().unwrap_or(usize::MAX),
        dtype,
    });
    strida_core::apply(&Context::current(), &op, &[])
}
