//! Views: new layouts over the same storage.

use strida_core::layout::{Index, Order, Pieces, resolve_shape};
use strida_core::{Layout, PerAxis, Result, try_collect};

use crate::Tensor;

/// A length in a shape for [`Tensor::reshape`]: a `usize`, or a signed integer so that one can be −1.
pub trait Length: Copy + TryInto<isize> {}

impl Length for usize {}
impl Length for isize {}
impl Length for i32 {}
impl Length for i64 {}

/// Lengths that are too large to be signed become ones that no shape can have.
#[inline]
pub(crate) fn signed<L: Length>(lengths: &[L]) -> PerAxis<isize> {
    lengths.iter().map(|&len| len.try_into().unwrap_or(isize::MAX)).collect()
}

/// # Views
///
/// These copy no elements, except where `reshape` must. Negative axes count from the end.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::arange(0, 12, 1, DType::I64).reshape([3, -1])?;
/// assert_eq!(x.slice(s![1.., ..;-2]).to_vec::<i64>()?, [7, 5, 11, 9]);
/// assert_eq!(x.transpose().slice(s![0, NewAxis])?.shape(), [1, 3]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The elements that `indices` select. The [`s!`](crate::s) macro builds them.
    pub fn slice(&self, indices: impl AsRef<[Index]>) -> Result<Tensor> {
        self.try_view(self.layout.slice(indices.as_ref()))
    }

    /// The same elements, read and laid out in row-major order, as `shape`. One length may be −1, and is inferred.
    ///
    /// This is a view where strides can express it, and otherwise a copy.
    pub fn reshape<L: Length>(&self, shape: impl AsRef<[L]>) -> Result<Tensor> {
        self.reshape_in(shape, Order::RowMajor)
    }

    /// Like [`reshape`](Self::reshape), with the elements read and laid out in `order`.
    pub fn reshape_in<L: Length>(&self, shape: impl AsRef<[L]>, order: Order) -> Result<Tensor> {
        self.reshaped(&signed(shape.as_ref()), order)
    }

    fn reshaped(&self, request: &[isize], order: Order) -> Result<Tensor> {
        let mut shape = resolve_shape(request, self.len()).map_err(|error| error.with([self.spec()]))?;
        if order == Order::ColumnMajor {
            shape.reverse();
            return Ok(self.transpose().reshape(shape)?.transpose());
        }
        match self.layout.reshape(&shape) {
            Some(layout) => Ok(self.view(layout)),
            None => Ok(self.contiguous()?.view(Layout::contiguous("reshape", &shape)?)),
        }
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
    pub fn permute(&self, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        self.try_view(self.layout.permute(axes.as_ref()))
    }

    /// Exchanges two axes.
    pub fn swap_axes(&self, a: isize, b: isize) -> Result<Tensor> {
        self.try_view(self.layout.swap_axes(a, b))
    }

    /// Moves axis `from[i]` to the place `to[i]`. The other axes keep their order.
    pub fn move_axes(&self, from: impl AsRef<[isize]>, to: impl AsRef<[isize]>) -> Result<Tensor> {
        self.try_view(self.layout.move_axes(from.as_ref(), to.as_ref()))
    }

    /// Reverses the order of all the axes.
    pub fn transpose(&self) -> Tensor {
        self.view(self.layout.transpose())
    }

    /// Reverses the elements along `axes`.
    pub fn flip(&self, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        self.try_view(self.layout.flip(axes.as_ref()))
    }

    /// Removes `axes`, which must have one element each.
    pub fn squeeze(&self, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        self.try_view(self.layout.squeeze(axes.as_ref()))
    }

    /// Inserts an axis of one element, which becomes `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Tensor> {
        self.try_view(self.layout.unsqueeze(axis))
    }

    /// Repeats elements to fill `shape`, with the last axes aligned.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        self.try_view(self.layout.broadcast_to(shape.as_ref()))
    }

    /// Repeats elements to fill `shape`, with axis `i` becoming axis `axes[i]`, as in StableHLO.
    pub fn broadcast_in_dim(&self, shape: impl AsRef<[usize]>, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        self.try_view(self.layout.broadcast_in_dim(shape.as_ref(), axes.as_ref()))
    }

    /// Cuts `axis` into `pieces`.
    pub fn split(&self, pieces: Pieces<'_>, axis: isize) -> Result<Vec<Tensor>> {
        self.try_views(self.layout.split(pieces, axis))
    }

    /// The slice at each index along `axis`, without that axis.
    pub fn unstack(&self, axis: isize) -> Result<Vec<Tensor>> {
        self.try_views(self.layout.unstack(axis))
    }

    /// Any view of this tensor's storage. `strides` and `offset` are in elements, and `offset` counts from this
    /// tensor's first element. A view that would leave the storage is an error.
    pub fn as_strided(
        &self,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
        offset: isize,
    ) -> Result<Tensor> {
        self.try_view(self.layout.as_strided(
            shape.as_ref(),
            strides.as_ref(),
            offset,
            self.data.size() / self.dtype.size(),
        ))
    }

    /// The same elements without the repeats that broadcasting made.
    pub(crate) fn unbroadcast(&self) -> Tensor {
        self.view(self.layout.unbroadcast())
    }

    /// `layout` lies within the storage.
    #[inline]
    pub(crate) fn view(&self, layout: Layout) -> Tensor {
        Tensor { dtype: self.dtype, layout, data: self.data.clone() }
    }

    #[inline]
    pub(crate) fn try_view(&self, layout: Result<Layout>) -> Result<Tensor> {
        layout.map(|layout| self.view(layout)).map_err(|error| error.with([self.spec()]))
    }

    fn try_views(&self, layouts: Result<Vec<Layout>>) -> Result<Vec<Tensor>> {
        let views = |layouts: Vec<_>| try_collect("split", layouts.into_iter().map(|layout| Ok(self.view(layout))));
        layouts.and_then(views).map_err(|error| error.with([self.spec()]))
    }
}
