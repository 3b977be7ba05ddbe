//! Getting elements out of a file: read straight into pooled storage, or borrowed from a mapping.
//!
//! A format's parser only says where each tensor lies. No storage is handed out before all of it has been written.

#![expect(unsafe_code, reason = "files are mapped, and read into storage that has not been cleared")]

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use memmap2::Mmap;
use strida_core::layout::Order;
use strida_core::reserve::check_room;
use strida_core::{Access, Array, DType, Layout, Storage};
use strida_threads::{Pool, default_threads};

use super::fault::{Outcome, damage, fault};
use crate::{Context, Tensor};

/// The bytes in one read. Fewer cost more system calls; more would leave the cache before they are swapped or summed.
const READ_SIZE: usize = 256 << 10;
/// The fewest bytes that are worth starting another thread for.
const BYTES_PER_THREAD: u64 = 2 << 20;
/// A bound on the bookkeeping for each tensor of a file.
const TENSOR_BYTES: usize = 1536;
/// A bound on the copies that are made of a header's text, as it is parsed or written.
const TEXT_COPIES: usize = 6;

/// Refuses to go on without the memory for the names, shapes and places of so many `tensors`, and for bytes of `text`.
pub(super) fn check_header_room(tensors: usize, text: usize) -> Outcome<()> {
    Ok(check_room("header", tensors.saturating_add(text / (TENSOR_BYTES / TEXT_COPIES)), TENSOR_BYTES)?)
}

/// How the elements get into memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Load,
    /// Only an `unsafe` function asks for this, whose caller promises to leave the file alone.
    Map,
}

impl Mode {
    pub(super) fn name(self) -> &'static str {
        if self == Mode::Map { "map" } else { "load" }
    }
}

/// The packed elements of one tensor, somewhere in a file.
pub(super) struct Region {
    pub(super) dtype: DType,
    layout: Layout,
    pub(super) start: u64,
    pub(super) is_big_endian: bool,
}

impl Region {
    pub(super) fn new(dtype: DType, shape: &[usize], order: Order, start: u64) -> Outcome<Region> {
        let layout = Layout::in_order("load", shape, order).map_err(damage)?;
        Ok(Region { dtype, layout, start, is_big_endian: false })
    }

    pub(super) fn size(&self) -> u64 {
        (self.layout.len() * self.dtype.size()) as u64
    }

    pub(super) fn end(&self) -> u64 {
        self.start.saturating_add(self.size())
    }

    /// Refuses a region that ends beyond `limit`.
    pub(super) fn check_within(&self, limit: u64) -> Outcome<()> {
        if self.end() <= limit {
            return Ok(());
        }
        let (claimed, present) = (self.size(), limit.saturating_sub(self.start));
        Err(fault!(Format, "it is truncated: the header describes {claimed} bytes of data, and there are {present}"))
    }

    /// The tensor whose elements come next in `reader`.
    pub(super) fn read_from(&self, reader: &mut dyn Read) -> Outcome<Tensor> {
        // SAFETY: the storage is dropped unless it has all been written.
        let mut storage = unsafe { self.allocate() }?;
        for piece in pieces(&mut storage) {
            // A reader may look at its buffer.
            piece.fill(0);
            self.fill(piece, reader)?;
        }
        self.over(storage)
    }

    /// # Safety
    ///
    /// The caller writes each byte before anything can read it.
    unsafe fn allocate(&self) -> Outcome<Storage> {
        let context = Context::host();
        // SAFETY: the caller's condition is passed on.
        Ok(unsafe { context.allocate(&context, self.size() as usize) }?)
    }

    fn fill(&self, piece: &mut [u8], reader: &mut dyn Read) -> Outcome<()> {
        reader.read_exact(piece)?;
        match self.dtype.align() {
            2 if self.is_big_endian => swap_each(piece, u16::swap_bytes),
            4 if self.is_big_endian => swap_each(piece, u32::swap_bytes),
            8 if self.is_big_endian => swap_each(piece, u64::swap_bytes),
            _ => {}
        }
        Ok(())
    }

    fn over(&self, storage: Storage) -> Outcome<Tensor> {
        Ok(Tensor::from(Array { dtype: self.dtype, layout: self.layout.clone(), storage }).placed()?)
    }
}

fn pieces(storage: &mut Storage) -> impl Iterator<Item = &mut [u8]> {
    storage.as_mut_bytes().expect("the storage is new").chunks_mut(READ_SIZE)
}

fn swap_each<T: bytemuck::Pod>(bytes: &mut [u8], swap: impl Fn(T) -> T) {
    bytemuck::cast_slice_mut(bytes).iter_mut().for_each(|word| *word = swap(*word));
}

/// An open file.
pub(super) struct Source {
    file: File,
    size: u64,
    mapping: Option<Arc<Mmap>>,
}

impl Source {
    pub(super) fn open(path: &Path, mode: Mode) -> Outcome<Source> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
        }
        // SAFETY: whoever asks for a mapping has promised that the file does not change.
        let mapping = (mode == Mode::Map).then(|| unsafe { Mmap::map(&file) }.map(Arc::new)).transpose()?;
        Ok(Source { file, size: metadata.len(), mapping })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn cursor(&self, position: u64) -> Cursor<'_> {
        Cursor { source: self, position }
    }

    /// The `N` bytes that every file of `format` starts with.
    pub(super) fn prefix<const N: usize>(&self, format: &str) -> Outcome<[u8; N]> {
        if self.size < N as u64 {
            return Err(fault!(Format, "{} bytes are too few for a {format} file", self.size));
        }
        let mut prefix = [0; N];
        self.cursor(0).read_exact(&mut prefix)?;
        Ok(prefix)
    }

    /// The header of `len` bytes at `start`, which `format` limits to `most`.
    pub(super) fn header(&self, format: &str, start: usize, len: u64, most: u64) -> Outcome<Vec<u8>> {
        let size = self.size;
        if len > most.min(size.saturating_sub(start as u64)) {
            return Err(fault!(Format, "its header claims {len} bytes of {size}: it is truncated, or not {format}"));
        }
        check_header_room(0, len as usize)?;
        let mut header = vec![0; len as usize];
        self.cursor(start as u64).read_exact(&mut header)?;
        // Each format has this key once for each tensor.
        check_header_room(header.windows(5).filter(|word| word == b"dtype").count(), header.len())?;
        Ok(header)
    }

    /// The tensor in `region` without a copy, if the file is mapped and the bytes can be used as they are.
    pub(super) fn borrow(&self, region: &Region) -> Outcome<Option<Tensor>> {
        let is_usable = !region.is_big_endian && region.start.is_multiple_of(region.dtype.align() as u64);
        let Some(mapping) = self.mapping.as_ref().filter(|_| is_usable) else { return Ok(None) };
        region.check_within(mapping.len() as u64)?;
        let bytes = &mapping[region.start as usize..region.end() as usize];
        // SAFETY: the mapping keeps the bytes valid. As read-only memory, nothing is deferred over them, so no result
        // reads the file after the caller has dropped its tensors.
        let storage = unsafe {
            Storage::from_raw(&Context::host(), bytes.as_ptr(), bytes.len(), Access::ReadOnly, Arc::clone(mapping))
        }?;
        region.over(storage).map(Some)
    }

    /// The tensors in `regions`, which do not overlap.
    pub(super) fn tensors(&self, regions: &[Region]) -> Outcome<Vec<Tensor>> {
        regions.iter().try_for_each(|region| region.check_within(self.size))?;
        let borrowed = regions.iter().map(|region| self.borrow(region)).collect::<Outcome<Vec<_>>>()?;
        let wanted: Vec<_> = regions.iter().zip(&borrowed).filter(|(_, got)| got.is_none()).map(|(r, _)| r).collect();
        let mut read = self.read(&wanted)?.into_iter();
        Ok(borrowed.into_iter().filter_map(|tensor| tensor.or_else(|| read.next())).collect())
    }

    fn read(&self, regions: &[&Region]) -> Outcome<Vec<Tensor>> {
        // SAFETY: the storages are dropped unless they have all been written.
        let mut storages = regions.iter().map(|region| unsafe { region.allocate() }).collect::<Outcome<Vec<_>>>()?;
        check_header_room(regions.len(), 0)?;
        let reads = regions.iter().zip(&mut storages).flat_map(|(region, storage)| {
            pieces(storage).zip((region.start..).step_by(READ_SIZE)).map(move |(piece, start)| (region, piece, start))
        });
        let size = regions.iter().map(|region| region.size()).sum();
        in_parallel(size, reads, |(region, piece, start)| region.fill(piece, &mut self.cursor(start)))?;
        regions.iter().zip(storages).map(|(region, storage)| region.over(storage)).collect()
    }
}

/// Does `work` on each of `jobs`, which move `bytes` between them, until one fails.
///
/// The threads are its own, since a context's should not wait for a disk.
pub(super) fn in_parallel<J: Send>(
    bytes: u64,
    jobs: impl Iterator<Item = J>,
    work: impl Fn(J) -> Outcome<()> + Sync,
) -> Outcome<()> {
    let jobs: Vec<_> = jobs.map(|job| Mutex::new(Some(job))).collect();
    let useful = jobs.len().min((bytes / BYTES_PER_THREAD) as usize);
    let threads = if useful > 1 { useful.min(default_threads()) } else { 1 };
    let (failure, context) = (OnceLock::new(), Context::current());
    Pool::new(threads).run(threads, jobs.len(), |_, claims| {
        for index in claims.filter(|_| failure.get().is_none()) {
            let job = jobs[index].lock().ok().and_then(|mut job| job.take()).expect("a job is claimed once");
            if let Err(fault) = context.enter(|| work(job)) {
                failure.get_or_init(|| fault);
            }
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// A position in a file. Any number of threads can read through their own.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    source: &'a Source,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.source.size {
            return Ok(0);
        }
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&self.source.file, into, self.position)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&self.source.file, into, self.position)?;
        // Other targets have no threads to share the file's own position.
        #[cfg(not(any(unix, windows)))]
        let count =
            (&self.source.file).seek(SeekFrom::Start(self.position)).and_then(|_| (&self.source.file).read(into))?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.source.size.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
