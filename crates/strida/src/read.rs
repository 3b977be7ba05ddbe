//! Reading elements. Each read may have to run deferred work, so each returns a `Result`.

use strida_core::layout::Order;
use strida_core::{Constant, DType, Element, Layout, Result, Scalar, Storage, error};

use crate::Tensor;
use crate::compile::Recorder;

/// # Reading
///
/// The type that is asked for must be the tensor's own: [`cast`](Self::cast) first for any other. A read from a GPU
/// waits for it and copies the elements, so the methods that borrow them in place are errors there.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1, 2], [3, 4]])?;
/// assert_eq!(x.as_slice::<i32>()?, [1, 2, 3, 4]);
/// assert_eq!(x.transpose().iter::<i32>()?.collect::<Vec<_>>(), [1, 3, 2, 4]);
/// assert_eq!(x.slice(s![-1, 0]).item::<i32>()?, 3);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The only element.
    pub fn item<T: Element>(&self) -> Result<T> {
        self.expect_dtype("item", T::DTYPE)?;
        self.to_scalar().map(T::from_scalar)
    }

    /// The only element, whatever its dtype.
    pub fn to_scalar(&self) -> Result<Scalar> {
        if self.len() != 1 {
            return Err(error!(Shape, "item", "expected one element").with([self.spec()]));
        }
        self.scalar_at(self.layout.offset())
    }

    /// The elements in place, if they are contiguous and in row-major order.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect_dtype("as_slice", T::DTYPE)?;
        self.expect_contiguous("as_slice")?;
        self.span("as_slice")
    }

    /// The elements' bytes in place, if they are contiguous and in row-major order.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        self.expect_contiguous("as_bytes")?;
        self.span("as_bytes")
    }

    /// A copy of the elements, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.to_vec_in(Order::RowMajor)
    }

    /// A copy of the elements, in `order`.
    pub fn to_vec_in<T: Element>(&self, order: Order) -> Result<Vec<T>> {
        self.expect_dtype("to_vec", T::DTYPE)?;
        let mut values = Vec::new();
        let grow = || values.try_reserve_exact(self.len()).map_err(|_| self.len() * size_of::<T>());
        strida_core::reserve::retry(grow).map_err(|error| error.during("to_vec").with([self.spec()]))?;
        self.data.check_real("to_vec")?;
        let values_alone = self.stop_gradient();
        let ordered = if order == Order::RowMajor { values_alone } else { values_alone.transpose() };
        // Comparing gives every true bool the byte 1, which is the only one that Rust allows.
        let valid = if self.dtype == DType::Bool { ordered.not_equal(false)? } else { ordered };
        values.extend_from_slice(valid.contiguous()?.on_host("to_vec")?.as_slice()?);
        Ok(values)
    }

    /// The elements, in row-major order.
    pub fn iter<T: Element>(&self) -> Result<impl ExactSizeIterator<Item = T>> {
        self.expect_dtype("iter", T::DTYPE)?;
        let Tensor { layout, data, .. } = self.on_host("iter")?;
        let storage = data.untracked().storage()?.clone();
        Ok(layout.positions().map(move |position| {
            T::from_bytes(&storage.as_bytes().expect("it is on the host")[position * size_of::<T>()..])
        }))
    }

    /// The values in the host's memory, for `operation` to look at. What a broadcast repeats is copied once.
    fn on_host(&self, operation: &'static str) -> Result<Tensor> {
        match self.readable(operation)?.as_bytes() {
            Some(_) => self.eval(),
            None => self.unbroadcast().to_cpu()?.broadcast_to(self.shape()),
        }
    }

    /// The element at `position` in the storage.
    pub(crate) fn scalar_at(&self, position: usize) -> Result<Scalar> {
        let (storage, size, mut bytes) = (self.readable("item")?, self.dtype.size(), [0; 16]);
        storage.context().download(storage, position * size, &mut bytes[..size])?;
        Ok(Constant::from_bytes(self.dtype, &bytes).value())
    }

    /// The elements at `positions` in the storage. A GPU gathers them, so that it is waited for once.
    pub(crate) fn scalars_at(&self, positions: &mut dyn Iterator<Item = usize>) -> Result<Vec<Scalar>> {
        if self.context().is_host() {
            return positions.map(|position| self.scalar_at(position)).collect();
        }
        let positions: Vec<_> = positions.map(|position| position as i64).collect();
        let indices = self.context().enter(|| Tensor::from_slice(&positions, [positions.len()]))?;
        let all = self.view(Layout::contiguous("item", &[self.data.size() / self.dtype.size()])?);
        all.take(&indices, 0)?.to_cpu()?.scalars_at(&mut (0..positions.len()))
    }

    /// The storage from the lowest element to the highest. `T` is the element type, or `u8`.
    pub(crate) fn span<T: Element>(&self, operation: &'static str) -> Result<&[T]> {
        let bytes = &self.host_bytes(operation)?[self.spec().byte_range()];
        bytemuck::checked::try_cast_slice(bytes).map_err(|_| {
            error!(Value, operation, "a bool is stored as a byte above 1; use `to_vec`").with([self.spec()])
        })
    }

    /// The storage, computed, for `operation` to look at its values.
    #[inline]
    pub(crate) fn readable(&self, operation: &'static str) -> Result<&Storage> {
        match self.data.recorder() {
            None => self.data.check_real(operation).and_then(|()| self.data.untracked().storage()),
            Some(trace) => Err(Recorder::of(&trace).refuse_read(operation).with([self.spec()])),
        }
    }

    pub(crate) fn host_bytes(&self, operation: &'static str) -> Result<&[u8]> {
        let bytes = self.readable(operation)?.as_bytes();
        bytes.ok_or_else(|| {
            error!(Device, operation, "the tensor is on {}; call `to_cpu` first", self.context().device())
        })
    }

    fn expect_contiguous(&self, operation: &'static str) -> Result<()> {
        if self.layout.is_contiguous() {
            return Ok(());
        }
        let problem = error!(Shape, operation, "the elements are not in row-major order; call `contiguous` first");
        Err(problem.with([self.spec()]))
    }

    pub(crate) fn expect_dtype(&self, operation: &'static str, dtype: DType) -> Result<()> {
        if dtype == self.dtype {
            return Ok(());
        }
        Err(error!(DType, operation, "the elements are not {dtype}; cast them first").with([self.spec()]))
    }
}
