//! Tensors from binaries, and back. Neither changes, so they share their bytes.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustler::{Binary, NewBinary, OwnedEnv, Resource, ResourceArc, Term};
use strida::{DType, Result, Tensor};
use strida_core::error;

use crate::argument::{Argument, Shape};
use crate::call::{Call, Outcome, operations};
use crate::device;
use crate::handle::Shared;
use crate::reply::Reply;
use crate::work::{MOVE, Work};

/// The most bytes that are copied instead of shared. The VM keeps such a binary in a process's heap, and copies it too.
const INLINE_BYTES: usize = 64;
/// How many times its own size a binary may keep alive. More would save copies, and let slices hold whole tensors.
const MOST_KEPT: usize = 2;

/// The bytes of all the binaries that tensors keep alive.
static BORROWED: AtomicUsize = AtomicUsize::new(0);

operations! {
    from_binary(_size: Announced, binary: Binary<'_>, dtype: DType, shape: Shape) [Work::Additions(binary.len())] => {
        import(binary, dtype, &shape).map_err(|error| error.during("from_binary"))
    };
    to_binary(x: Shared) [if is_shareable(&x) { Work::Additions(0) } else { Work::over(&x, MOVE) }] => {
        let x = x.contiguous()?;
        device::readable(&if is_shareable(&x) { x } else { x.copy()? }).map(Bytes)
    };
}

pub(crate) fn borrowed_bytes() -> usize {
    BORROWED.load(Relaxed)
}

fn import(binary: Binary<'_>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let (bytes, size) = (binary.len(), dtype.size());
    if !bytes.is_multiple_of(size) {
        return Err(error!(
            Shape,
            "", "{bytes} bytes are not a whole number of {dtype} elements, which have {size} each"
        ));
    }
    if bytes <= INLINE_BYTES {
        return Tensor::from_bytes(&binary, dtype, shape);
    }
    Tensor::from_owner(Kept::new(binary), dtype, shape)
}

/// Whether a binary can be the very bytes of `x`. Borrowed ones may be a mapped file's, which could change under it.
fn is_shareable(x: &Tensor) -> bool {
    x.layout().is_contiguous() && !x.is_borrowed() && !is_small_part(x)
}

/// Whether the storage of `x` has more than [`MOST_KEPT`] times its elements, and so room for a view of that many.
fn is_small_part(x: &Tensor) -> bool {
    let start = -x.layout().offset().cast_signed();
    x.as_strided([x.len().saturating_mul(MOST_KEPT).saturating_add(1)], [1], start).is_ok()
}

/// The size of the binary that follows. Merely looking at one that starts inside a byte copies it, so a long one moves
/// the call first.
struct Announced;

impl<'a> Argument<'a> for Announced {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let bytes = usize::read(term, call)?;
        call.afford(bytes).map(|()| Announced)
    }
}

/// A binary that outlives its call, in an environment that no process owns and no collector moves.
struct Kept {
    bytes: NonNull<[u8]>,
    _env: OwnedEnv,
}

// SAFETY: such an environment may be freed on any thread, and nothing else is done with it.
unsafe impl Send for Kept {}
// SAFETY: a shared reference reaches only the bytes, which never change.
unsafe impl Sync for Kept {}

impl Kept {
    fn new(binary: Binary<'_>) -> Kept {
        let env = OwnedEnv::new();
        // Copying the term counts a reference to the bytes, and stops an append from growing them in place.
        let bytes = env.run(|env| Binary::from_term(binary.to_term(env)).expect("it is a binary").as_slice().into());
        BORROWED.fetch_add(binary.len(), Relaxed);
        Kept { bytes, _env: env }
    }
}

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: a binary's bytes stay in place for as long as the environment in which it was inspected.
        unsafe { self.bytes.as_ref() }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        BORROWED.fetch_sub(self.bytes.len(), Relaxed);
    }
}

/// A tensor on the host and in row-major order, which becomes a binary. That outlives a `free` of the tensor.
struct Bytes(Tensor);

#[rustler::resource_impl]
impl Resource for Bytes {}

impl Reply for Bytes {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        let bytes = self.0.as_bytes()?;
        if bytes.len() <= INLINE_BYTES {
            return Ok(NewBinary::from_slice(call.env(), bytes).into());
        }
        if self.0.can_mut() {
            call.charge(bytes.len());
        }
        Ok(ResourceArc::new(self).make_binary(call.env(), |x| x.0.as_bytes().expect("it was read above")).into())
    }
}
