//! Conversion to and from the arrays of the `ndarray` crate, which keeps the strides and shares the memory where it can.

#![expect(unsafe_code, reason = "a tensor borrows the memory of a shared array or a view")]

use std::any::Any;

use ndarray::{ArcArray, Array, ArrayView, ArrayViewMut, Axis, Dimension, ShapeBuilder, StrideShape};
use strida_core::{Access, Element, Error, Layout, Result, Storage, error};

use crate::tensor::Data;
use crate::{Context, Tensor};

const FROM: &str = "from_ndarray";

/// Takes over the array's memory, whatever its strides.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Tensor> {
        let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
        let (values, offset) = array.into_raw_vec_and_offset();
        let layout = Layout::new(FROM, &shape, &strides, offset.unwrap_or(0))?;
        Tensor { dtype: T::DTYPE, layout, data: Data::Stored(Storage::from_vec(&Context::host(), values)?) }.placed()
    }
}

/// Takes over the array's memory if nothing else holds it, and otherwise shares it until either side writes.
impl<T: Element, D: Dimension + 'static> TryFrom<ArcArray<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: ArcArray<T, D>) -> Result<Tensor> {
        match array.try_into_owned_nocopy() {
            Ok(owned) => owned.try_into(),
            // SAFETY: the clone keeps the whole allocation alive, and makes every other holder copy before it writes.
            Err(shared) => unsafe { borrow(shared.view(), Access::Frozen, shared.clone()) },
        }
    }
}

/// Copies the elements, since a tensor may outlive the view. Those that broadcasting repeats are copied once.
impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor {
    type Error = Error;

    fn try_from(view: ArrayView<'_, T, D>) -> Result<Tensor> {
        let mut distinct = view.clone();
        for axis in (0..view.ndim()).map(Axis).filter(|&axis| view.stride_of(axis) == 0 && view.len_of(axis) > 1) {
            distinct.collapse_axis(axis, 0);
        }
        Tensor::try_from(distinct.to_owned())?.broadcast_to(view.shape()).map_err(|error| error.during(FROM))
    }
}

/// # `ndarray`
///
/// With the feature `ndarray`, an `Array`, `ArcArray` or `ArrayView` becomes a tensor by [`TryFrom`], and these methods
/// go the other way. The element type must be the tensor's own, and so must the rank, unless it is `IxDyn`.
///
/// ```
/// use ndarray::{ArrayView2, array};
/// use strida::prelude::*;
///
/// let x = Tensor::try_from(array![[1, 2], [3, 4]])?.flip([1])?;
/// let view: ArrayView2<i32> = x.as_ndarray()?;
/// assert_eq!((view.strides(), view), (&[2, -1][..], array![[2, 1], [4, 3]].view()));
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// Views the memory of `view` without a copy, whatever its strides. A write to the tensor goes to a copy.
    ///
    /// # Safety
    ///
    /// While the tensor, or a view of it, is alive, the memory from the lowest element to the highest stays valid and
    /// initialised, and nothing writes it. Results that were computed from the tensor do not count.
    pub unsafe fn from_ndarray_view<T: Element, D: Dimension>(view: ArrayView<'_, T, D>) -> Result<Tensor> {
        // SAFETY: the caller's conditions are passed on. Nothing is deferred over read-only memory.
        unsafe { borrow(view, Access::ReadOnly, ()) }
    }

    /// The elements in place, whatever their strides.
    pub fn as_ndarray<T: Element, D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        const NAME: &str = "as_ndarray";
        let shape = self.stride_shape::<T, D>(NAME)?;
        Ok(ArrayView::from_shape(shape, self.span(NAME)?).expect("the span holds every element"))
    }

    /// The elements in place, for writing. They are copied first unless the tensor [`can_mut`](Self::can_mut).
    pub fn as_ndarray_mut<T: Element, D: Dimension>(&mut self) -> Result<ArrayViewMut<'_, T, D>> {
        const NAME: &str = "as_ndarray_mut";
        self.stride_shape::<T, D>(NAME)?;
        self.data.storage()?;
        self.data.settle();
        if !self.can_mut() {
            *self = self.copy()?;
        }
        let shape = self.stride_shape::<T, D>(NAME)?;
        let (start, len) = (self.layout.start(), self.span::<T>(NAME)?.len());
        let Data::Stored(storage) = &mut self.data else { unreachable!("the tensor has settled") };
        let bytes = storage.as_mut_bytes().expect("the storage is on the host, and has no other owner");
        let span = bytemuck::checked::cast_slice_mut(&mut bytes[start * size_of::<T>()..][..len * size_of::<T>()]);
        Ok(ArrayViewMut::from_shape(shape, span).expect("the span holds every element once"))
    }

    /// An array that owns the elements. A tensor that is the only owner of the memory of an `Array` or a `Vec` gives it
    /// back, unless it skips the first element there. Any other is copied.
    pub fn into_ndarray<T: Element, D: Dimension>(self) -> Result<Array<T, D>> {
        const NAME: &str = "into_ndarray";
        let (shape, lengths) = (self.stride_shape::<T, D>(NAME)?, self.layout.shape());
        let dimension = dimension::<D>(lengths.iter().copied());
        let fits = !self.is_empty() && self.layout.start() == 0 && !self.layout.may_overlap();
        let array = match if fits { self.take_vec() } else { Err(self) } {
            Ok(values) => Array::from_shape_vec(shape, values),
            Err(tensor) => Array::from_shape_vec(dimension, tensor.to_vec().map_err(|error| error.during(NAME))?),
        };
        Ok(array.expect("the vector holds every element once"))
    }

    /// The vector that the storage was made from, if nothing else holds it.
    fn take_vec<T: Element>(self) -> Result<Vec<T>, Tensor> {
        match self.data {
            Data::Stored(storage) => storage.into_vec().map_err(|kept| Tensor { data: Data::Stored(kept), ..self }),
            _ => Err(self),
        }
    }

    /// The shape and strides as `ndarray` takes them, with the dtype and rank checked.
    fn stride_shape<T: Element, D: Dimension>(&self, operation: &'static str) -> Result<StrideShape<D>> {
        self.expect_dtype(operation, T::DTYPE)?;
        if let Some(rank) = D::NDIM.filter(|&rank| rank != self.rank()) {
            return Err(error!(Shape, operation, "expected {rank} axes").with([self.spec()]));
        }
        let shape = dimension::<D>(self.shape().iter().copied());
        // A negative stride is passed as its bits. An empty array may not step beyond its memory, so it gets the defaults.
        let strides = dimension(self.layout.strides().iter().map(|stride| stride.cast_unsigned()));
        Ok(if self.is_empty() { shape.into() } else { shape.strides(strides) })
    }
}

fn dimension<D: Dimension>(values: impl ExactSizeIterator<Item = usize>) -> D {
    let mut dimension = D::zeros(values.len());
    values.enumerate().for_each(|(axis, value)| dimension[axis] = value);
    dimension
}

/// # Safety
///
/// As for [`Tensor::from_foreign`].
unsafe fn borrow<T: Element, D: Dimension>(
    view: ArrayView<'_, T, D>,
    access: Access,
    release: impl Any + Send + Sync,
) -> Result<Tensor> {
    // SAFETY: the caller's conditions are passed on.
    unsafe { Tensor::from_foreign(view.as_ptr().cast(), T::DTYPE, view.shape(), view.strides(), access, release) }
        .map_err(|error| error.during(FROM))
}
