//! Reference-counted bytes, on the host or behind a backend's handle.
//!
//! Shared storage never changes, with one exception: *volatile* storage, which something outside may write at any
//! moment between operations. Nothing is deferred over it, and it is never moved or donated.
//!
//! The count is kept by hand so that a small tensor's header and bytes are one allocation.

use std::alloc;
use std::any::Any;
use std::ptr::NonNull;
use std::sync::Weak;

use strida_threads::fork::Foreign;
use strida_threads::sync::Mutex;
use strida_threads::sync::atomic::{AtomicU32, AtomicUsize, Ordering, fence};

use crate::collect::push_weak;
use crate::{Context, Error, Result, reserve};

/// Inline bytes from this size on start on a cache line, so that no vector load straddles two.
const ALIGN_FROM: usize = 256;
const CACHE_LINE: usize = 64;

/// Who may write to memory that storage wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It belongs to the storage, which may write it.
    Owned,
    /// It is borrowed, and nobody writes it. A write goes to a copy.
    Frozen,
    /// It is borrowed, and only its owner writes it. A write goes to a copy.
    ReadOnly,
    /// It is borrowed, and both sides write it. A buffer's write goes to the memory itself.
    Shared,
}

/// Deferred work that reads some storage.
pub trait Reader: Send + Sync {
    /// Does the work now, and lets go of the storage.
    fn finish(self: std::sync::Arc<Self>) -> Result<()>;
}

#[repr(align(16))]
struct Header {
    handles: AtomicUsize,
    /// Null when the bytes are not on the host.
    data: *mut u8,
    len: usize,
    /// Bytes that follow the header in its allocation.
    trailing: usize,
    context: Context,
    /// Keeps bytes that are not inline alive, or is a backend's handle to them.
    keeper: Option<Box<dyn Any + Send + Sync>>,
    readers: Mutex<Vec<Weak<dyn Reader>>>,
    pins: AtomicU32,
    access: Access,
    /// Whether the backend is told when this is freed.
    is_counted: bool,
}

/// A handle to bytes that tensors view. Clones share them.
pub struct Storage(NonNull<Header>);

// SAFETY: the header is immutable or synchronised, and the bytes are written only by `unsafe` code that excludes races.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    /// Host memory in one allocation with its header. If it `is_counted`, dropping it calls
    /// [`Backend::freed`](crate::Backend::freed).
    ///
    /// # Safety
    ///
    /// The storage is uninitialised: the caller writes each byte before anything can read it.
    #[inline]
    pub unsafe fn inline(context: &Context, len: usize, is_counted: bool) -> Result<Storage> {
        let align = if len < ALIGN_FROM { align_of::<Header>() } else { CACHE_LINE };
        let data = |end: *mut u8| end.map_addr(|address| (address + align - 1) & !(align - 1));
        let trailing = len.saturating_add(align - align_of::<Header>());
        let mut storage = Storage::with_header(context, len, trailing, data, Access::Owned, None)?;
        // SAFETY: no other handle can reach the header.
        unsafe { storage.0.as_mut() }.is_counted = is_counted;
        Ok(storage)
    }

    /// Host memory that stays valid until `keeper` is dropped.
    ///
    /// # Safety
    ///
    /// `data` is not null, and is valid for `len` bytes as `access` describes. Whoever else writes them does so only
    /// while no operation runs on them and no slice of them is borrowed.
    pub unsafe fn from_raw(
        context: &Context,
        data: *const u8,
        len: usize,
        access: Access,
        keeper: impl Any + Send + Sync,
    ) -> Result<Storage> {
        Storage::with_header(context, len, 0, |_| data.cast_mut(), access, Some(Box::new(keeper)))
    }

    /// Takes over a vector's memory.
    pub fn from_vec<T: crate::Element>(context: &Context, mut values: Vec<T>) -> Result<Storage> {
        let (data, len) = (values.as_mut_ptr().cast(), size_of_val(&values[..]));
        // SAFETY: moving a vector does not move its elements, which have no padding.
        unsafe { Storage::from_raw(context, data, len, Access::Owned, values) }
    }

    /// Gives back the vector that [`from_vec`](Self::from_vec) took, if this is its only handle.
    pub fn into_vec<T: crate::Element>(mut self) -> Result<Vec<T>, Storage> {
        let is_whole =
            |values: &Vec<T>| values.as_ptr().cast() == self.as_ptr() && size_of_val(&values[..]) == self.size();
        let is_valid = |bytes| bytemuck::checked::try_cast_slice::<u8, T>(bytes).is_ok();
        if !(self.can_mut() && self.keeper().is_some_and(is_whole) && self.as_bytes().is_some_and(is_valid)) {
            return Err(self);
        }
        // SAFETY: no other handle can reach the header, and this one is dropped without reading the bytes again.
        let keeper = unsafe { self.0.as_mut() }.keeper.take();
        Ok(*keeper.and_then(|keeper| keeper.downcast().ok()).expect("it was just seen to be the vector"))
    }

    /// Borrows the bytes of `owner`, such as a static slice or a mapped file.
    pub fn from_owner(context: &Context, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Storage> {
        let owner = std::sync::Arc::new(owner);
        let bytes = (*owner).as_ref();
        // SAFETY: the owner no longer moves, and nothing else can reach it, so the borrow lasts until it is dropped.
        unsafe { Storage::from_raw(context, bytes.as_ptr(), bytes.len(), Access::Frozen, Foreign::new(owner)) }
    }

    /// Device memory, which only the backend can interpret.
    ///
    /// # Safety
    ///
    /// `handle` is what the backend of `context` expects of `len` bytes of its own storage.
    pub unsafe fn from_handle(context: &Context, len: usize, handle: impl Any + Send + Sync) -> Result<Storage> {
        Storage::with_header(context, len, 0, |_| std::ptr::null_mut(), Access::Owned, Some(Box::new(handle)))
    }

    #[inline]
    fn with_header(
        context: &Context,
        len: usize,
        trailing: usize,
        data: impl FnOnce(*mut u8) -> *mut u8,
        access: Access,
        keeper: Option<Box<dyn Any + Send + Sync>>,
    ) -> Result<Storage> {
        reserve::check()?;
        let layout = allocation(trailing).ok_or_else(|| Error::out_of_memory(len))?;
        // SAFETY: the allocation's size is not zero, since it includes the header.
        let header = reserve::retry(|| NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(len))?.cast::<Header>();
        // SAFETY: the allocation starts with room for a header.
        unsafe {
            header.write(Header {
                handles: AtomicUsize::new(1),
                data: data(header.add(1).as_ptr().cast()),
                len,
                trailing,
                context: context.clone(),
                keeper,
                readers: Mutex::default(),
                pins: AtomicU32::new(0),
                access,
                is_counted: false,
            });
        }
        Ok(Storage(header))
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: this handle keeps the header alive.
        unsafe { self.0.as_ref() }
    }

    /// The context that the storage belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.header().context
    }

    /// A number that no other living storage has.
    #[inline]
    pub fn id(&self) -> usize {
        self.0.addr().get()
    }

    /// The number of bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.header().len
    }

    /// The address of the bytes, or null if they are not on the host.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.header().data
    }

    /// The bytes, if they are on the host.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: the constructors' conditions make the bytes valid and initialised, and keep them still meanwhile.
        NonNull::new(self.as_ptr()).map(|data| unsafe { std::slice::from_raw_parts(data.as_ptr(), self.size()) })
    }

    /// The bytes, if they are on the host and [`can_mut`](Self::can_mut).
    pub fn as_mut_bytes(&mut self) -> Option<&mut [u8]> {
        let data = NonNull::new(self.as_ptr()).filter(|_| self.can_mut())?;
        // SAFETY: the memory is ours, and this is the only handle.
        Some(unsafe { std::slice::from_raw_parts_mut(data.as_ptr(), self.size()) })
    }

    /// The value given to [`from_handle`](Self::from_handle).
    pub fn handle<T: Any>(&self) -> Option<&T> {
        // What keeps host memory is never lent: it may be a vector whose elements are being written, or are invalid.
        self.keeper().filter(|_| self.as_ptr().is_null())
    }

    fn keeper<T: Any>(&self) -> Option<&T> {
        self.header().keeper.as_ref()?.downcast_ref()
    }

    /// Who may write the bytes.
    #[inline]
    pub fn access(&self) -> Access {
        self.header().access
    }

    /// The number of handles, this one included.
    #[inline]
    pub fn handles(&self) -> usize {
        self.header().handles.load(Ordering::Acquire)
    }

    /// Whether the memory is owned and this is its only handle, so that a write is seen by nothing else.
    #[inline]
    pub fn can_mut(&self) -> bool {
        self.access() == Access::Owned && self.handles() == 1
    }

    /// Whether something outside may write the bytes.
    #[inline]
    pub fn is_volatile(&self) -> bool {
        self.access() == Access::ReadOnly || self.is_shared_mutably()
    }

    /// Whether something outside sees writes to the bytes, and expects to.
    #[inline]
    pub fn is_shared_mutably(&self) -> bool {
        self.access() == Access::Shared || self.header().pins.load(Ordering::Acquire) > 0
    }

    /// Makes the storage volatile while the pin lives, so that its address can be handed out for writing.
    ///
    /// # Safety
    ///
    /// The memory is writable, and every holder of a handle expects it to change from now on.
    pub unsafe fn pin(&self) -> Pin {
        self.header().pins.fetch_add(1, Ordering::AcqRel);
        Pin(self.clone())
    }

    /// A pin that keeps the storage [shared mutably](Self::is_shared_mutably), if it is so now.
    pub fn pin_if_shared(&self) -> Option<Pin> {
        let is_shared = |pins| pins > 0 || self.access() == Access::Shared;
        let pinned = self
            .header()
            .pins
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, |pins| is_shared(pins).then(|| pins + 1));
        pinned.ok().map(|_| Pin(self.clone()))
    }

    /// Notes deferred work that holds a handle, so that a write can ask it to let go.
    pub fn add_reader(&self, reader: Weak<dyn Reader>) {
        push_weak(&mut self.header().readers.lock(), reader);
    }

    /// Finishes the deferred work that reads this storage, newest first.
    pub fn finish_readers(&self) -> Result<()> {
        let readers = std::mem::take(&mut *self.header().readers.lock());
        readers.iter().rev().filter_map(Weak::upgrade).try_for_each(Reader::finish)
    }
}

#[inline]
fn allocation(trailing: usize) -> Option<alloc::Layout> {
    alloc::Layout::from_size_align(size_of::<Header>().checked_add(trailing)?, align_of::<Header>()).ok()
}

impl Clone for Storage {
    #[inline]
    fn clone(&self) -> Storage {
        let before = self.header().handles.fetch_add(1, Ordering::Relaxed);
        // Forgotten handles could wrap a narrow count, and the bytes would then be freed under the others.
        if usize::BITS < 64 && before > isize::MAX as usize {
            std::process::abort();
        }
        Storage(self.0)
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        // The last handle cannot be cloned by anyone else, so it skips the costlier atomic write.
        if self.handles() == 1 || self.header().handles.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            if self.header().is_counted {
                self.context().freed(self.size());
            }
            let layout = allocation(self.header().trailing).expect("it was allocated");
            // SAFETY: no other handle is left, and this is the layout that the header was allocated with.
            unsafe {
                self.0.drop_in_place();
                alloc::dealloc(self.0.as_ptr().cast(), layout);
            }
        }
    }
}

/// Handles are equal when they share their bytes.
impl PartialEq for Storage {
    #[inline]
    fn eq(&self, other: &Storage) -> bool {
        self.0 == other.0
    }
}

impl Eq for Storage {}

/// Keeps storage alive, in place and volatile.
pub struct Pin(Storage);

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.header().pins.fetch_sub(1, Ordering::AcqRel);
    }
}
