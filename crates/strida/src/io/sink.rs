//! Getting elements into a file. A file is written under another name, and takes its own only when it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use strida_core::{DType, Layout, s};
use tempfile::NamedTempFile;

use super::fault::{Outcome, fault};
use crate::Tensor;
use crate::arg::Term;

/// The most bytes of a view that are packed at once. Fewer cut a transpose into thin strips; more leave the cache.
const PIECE_SIZE: usize = 2 << 20;
/// Writes below this size are gathered, which costs a copy and saves a system call.
const BUFFER_SIZE: usize = 64 << 10;
/// The most symbolic links that are followed, as on Linux.
const MAX_LINKS: usize = 40;

pub(super) type Sink<'a> = BufWriter<Draft<'a>>;

/// A file that is being written. After one failure it only pretends, since a zip writer that is dropped goes on writing
/// and prints its errors.
pub(super) struct Draft<'a> {
    file: &'a File,
    failure: Option<io::ErrorKind>,
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.failure {
            None => self.file.write_all(bytes).inspect_err(|error| self.failure = Some(error.kind()))?,
            Some(_) => self.file.seek_relative(bytes.len() as i64)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Draft<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// Makes `path` a file that holds what `write` writes, which is `least_size` bytes or more. On an error, nothing changes.
///
/// The result is as if the old file had been written over: links lead to it, its permissions stay, and one that may not
/// be written is refused.
pub(super) fn replace(path: &Path, least_size: u64, write: impl FnOnce(&mut Sink<'_>) -> Outcome<()>) -> Outcome<()> {
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() || old.is_dir() => Some(File::options().write(true).open(path).map(|_| old)?),
        Ok(_) => return Err(fault!(Value, "it is not a regular file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let target = follow_links(path);
    let folder = target.parent().unwrap_or(&target);
    let draft = match &old {
        Some(old) => NamedTempFile::new_in(folder).and_then(|draft| inherit(draft.as_file(), old).map(|()| draft))?,
        // A temporary file would be private; this one gets the permissions of any new file.
        None => tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?,
    };
    reserve(draft.as_file(), least_size)?;
    let mut sink = BufWriter::with_capacity(BUFFER_SIZE, Draft { file: draft.as_file(), failure: None });
    write(&mut sink)?;
    if let Some(failure) = sink.into_inner().map_err(io::Error::from)?.failure {
        return Err(io::Error::from(failure).into());
    }
    if old.is_some() {
        // Otherwise the new name may reach the disk before the new contents, and a power cut lose both versions.
        draft.as_file().sync_all()?;
    }
    draft.persist(target).map_err(io::Error::from)?;
    Ok(())
}

/// Where `path` leads, whether or not there is a file there.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1).last().expect("there is a first")
}

fn inherit(file: &File, old: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only a privileged process may give a file away, and only a member may choose its group.
        let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
    if file.metadata()?.permissions() == old.permissions() { Ok(()) } else { file.set_permissions(old.permissions()) }
}

/// Claims `size` bytes of the disk, where that can be done. A full disk then shows at once, and writing is quicker.
#[cfg(target_os = "linux")]
fn reserve(file: &File, size: u64) -> io::Result<()> {
    use rustix::io::Errno;
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, size.min(i64::MAX as u64)) {
        Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(full.into()),
        _ => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn reserve(_: &File, _: u64) -> io::Result<()> {
    Ok(())
}

/// The bytes that the elements of `tensor` take in a file.
pub(super) fn size_of_elements(tensor: &Tensor) -> u64 {
    (tensor.len() * tensor.dtype.size()) as u64
}

/// Where `size` bytes from `start` end.
pub(super) fn advance(start: u64, size: u64) -> Outcome<u64> {
    let end = start.checked_add(size).filter(|&end| end <= isize::MAX as u64);
    end.ok_or_else(|| fault!(Shape, "the tensors have more bytes than a file can hold"))
}

/// Writes the elements of `tensor` in row-major order.
pub(super) fn write_elements(tensor: &Tensor, sink: &mut dyn Write) -> Outcome<()> {
    if tensor.is_pending() && tensor.data.is_covered_by(tensor.dtype, &tensor.layout) {
        // The copy is freed before the next tensor is computed, where the tensor itself would keep its values.
        let layout = Layout::contiguous("save", tensor.shape())?;
        return write_elements(&Tensor::copy_of("save", tensor.context(), Term::Tensor(tensor), layout)?, sink);
    }
    let size = size_of_elements(tensor) as usize;
    if size <= PIECE_SIZE {
        // Comparing gives every true bool the byte 1, which is the only one that other readers allow.
        let valid = if tensor.dtype == DType::Bool { tensor.not_equal(false)? } else { tensor.clone() };
        return Ok(sink.write_all(valid.contiguous()?.to_cpu()?.as_bytes()?)?);
    }
    let rows = tensor.shape()[0];
    match PIECE_SIZE / (size / rows) {
        0 => (0..rows).try_for_each(|row| write_elements(&tensor.slice(s![row])?, sink)),
        step => (0..rows).step_by(step).try_for_each(|row| write_elements(&tensor.slice(s![row..row + step])?, sink)),
    }
}
