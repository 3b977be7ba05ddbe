//! Files of every format. One is refused as damaged, or else it loads and maps to the same tensors, which survive a save
//! and are those that the format's own library reads.
//!
//! The first byte chooses the format. If the rest has a [`SEPARATOR`], it is a header and data, and gets the right prefix.

#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use safetensors::SafeTensors;
use strida::io::{Archive, metadata, npy};
use strida::prelude::*;
use strida::quantized::{Format, ScaleType, Scheme};
use strida::{ErrorKind, Result};
use strida_fuzz::confined;
use tempfile::TempDir;

const EXTENSIONS: [&str; 5] = ["npy", "npz", "safetensors", "bpk", "json"];
const SEPARATOR: &[u8] = b"<data>";
/// The only file that an index of shards can find.
const SHARD: &str = "shard";

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(init: sow(), |bytes: &[u8]| confined(|| {
    let [format, rest @ ..] = bytes else { return };
    let extension = EXTENSIONS[usize::from(*format) % EXTENSIONS.len()];
    let (path, contents) = (FOLDER.path().join("input").with_extension(extension), framed(extension, rest));
    fs::write(&path, &contents).unwrap();
    let (loaded, mapped, notes) = (load(&path), map(&path), metadata(&path));
    for error in [&loaded, &mapped].into_iter().filter_map(|read| read.as_ref().err()) {
        let is_missing = extension == "json" && matches!(error.kind(), ErrorKind::Io(_));
        assert!(error.kind() == ErrorKind::Format || is_missing, "{error}");
    }
    let Ok(loaded) = loaded else {
        // A mapping verifies no checksum.
        return assert!(mapped.is_err() || extension == "npz");
    };
    assert!(extension == "npy" || notes.unwrap() == loaded.metadata);
    assert_eq!(summary(&loaded), summary(&mapped.unwrap()));
    compare_with_library(extension, contents, &loaded);

    let copy = path.with_file_name("copy").with_extension(if extension == "json" { "safetensors" } else { extension });
    match save(&copy, &loaded) {
        Ok(()) => assert_eq!(summary(&load(&copy).unwrap()), summary(&loaded)),
        Err(error) => return assert_eq!(error.kind(), ErrorKind::Value, "{error}"),
    }
    fs::remove_file(copy).unwrap();
}));

fn is_npy(path: &Path) -> bool {
    path.extension().unwrap() == "npy"
}

fn single(x: Tensor) -> Archive {
    Archive { tensors: [("x".into(), x)].into(), ..Archive::default() }
}

fn load(path: &Path) -> Result<Archive> {
    if is_npy(path) { npy::load(path).map(single) } else { Archive::load(path) }
}

fn map(path: &Path) -> Result<Archive> {
    // SAFETY: the tensors are dropped before the next input is written.
    unsafe { if is_npy(path) { npy::map(path).map(single) } else { Archive::map(path) } }
}

fn save(path: &Path, archive: &Archive) -> Result<()> {
    if is_npy(path) { npy::save(path, &archive.tensors["x"]) } else { archive.save(path) }
}

/// The bytes of the elements, with 1 for every true bool.
fn canonical(dtype: DType, bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|&byte| if dtype == DType::Bool { byte.min(1) } else { byte }).collect()
}

fn elements(x: &Tensor) -> Vec<u8> {
    canonical(x.dtype(), x.contiguous().unwrap().as_bytes().unwrap())
}

fn summary(archive: &Archive) -> BTreeMap<&str, (DType, Vec<usize>, Vec<u8>)> {
    let without_nan = |x: Tensor| strida::select(x.isnan().unwrap(), 0.5, &x).unwrap();
    let values = archive.quantized.iter().map(|(name, x)| (name, without_nan(x.dequantize().unwrap())));
    let all = archive.tensors.iter().map(|(name, x)| (name, x.clone())).chain(values);
    all.map(|(name, x)| (name.as_str(), (x.dtype(), x.shape().to_vec(), elements(&x)))).collect()
}

fn compare_with_library(extension: &str, contents: Vec<u8>, ours: &Archive) {
    let compare = |name: &str, shape: &[usize], bytes: &[u8]| {
        // Burn has bools of four bytes too.
        if let Some(x) = ours.tensors.get(name).filter(|x| x.dtype() != DType::Bool || bytes.len() == x.len()) {
            assert_eq!((x.shape(), elements(x)), (shape, canonical(x.dtype(), bytes)));
        }
    };
    if extension == "safetensors" {
        let theirs = SafeTensors::deserialize(&contents).unwrap();
        assert_eq!(theirs.len(), ours.tensors.len() + 2 * ours.quantized.len());
        theirs.iter().for_each(|(name, x)| compare(name, x.shape(), x.data()));
    } else if extension == "bpk"
        // It also checks the fields that Strida does not read.
        && let Ok(reader) = burn_pack::Reader::from_bytes(burn_pack::Bytes::from_bytes_vec(contents))
    {
        let theirs = reader.into_tensors().unwrap();
        assert_eq!(theirs.len(), ours.tensors.len() + ours.quantized.len());
        theirs.into_iter().for_each(|x| compare(&x.name.clone(), &x.shape.to_vec(), &x.into_bytes().unwrap()));
    }
}

/// What comes before a header's length, the bytes in that, and what the start of the data is a multiple of.
fn framing(extension: &str) -> Option<(&'static [u8], usize, usize)> {
    match extension {
        "npy" => Some((b"\x93NUMPY\x01\x00", 2, 1)),
        "safetensors" => Some((b"", 8, 1)),
        "bpk" => Some((b"NRUB\x01\x00", 4, 256)),
        _ => None,
    }
}

fn framed(extension: &str, bytes: &[u8]) -> Vec<u8> {
    let separator = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
    let Some(((magic, width, alignment), len)) = framing(extension).zip(separator) else { return bytes.to_vec() };
    let mut file = [magic, &(len as u64).to_le_bytes()[..width], &bytes[..len]].concat();
    file.resize(file.len().next_multiple_of(alignment), 0);
    [&file, &bytes[len + SEPARATOR.len()..]].concat()
}

/// The inverse of [`framed`].
fn unframed(extension: &str, file: &[u8]) -> Option<Vec<u8>> {
    let (magic, width, alignment) = framing(extension)?;
    let (start, len) = (magic.len() + width, &file.strip_prefix(magic).unwrap()[..width]);
    let end = start + len.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
    Some([&file[start..end], SEPARATOR, &file[end.next_multiple_of(alignment)..]].concat())
}

/// Starts the corpus with files of Strida's own.
fn sow() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/files");
    fs::create_dir_all(&corpus).unwrap();
    let mut seeds = 0..;
    let mut add = |extension: &str, file: Vec<u8>| {
        let format = EXTENSIONS.iter().position(|&own| own == extension).unwrap() as u8;
        for seed in unframed(extension, &file).into_iter().chain([file]) {
            fs::write(corpus.join(format!("seed{}", seeds.next().unwrap())), [vec![format], seed].concat()).unwrap();
        }
    };
    let x = Tensor::arange(0, 16, 1, DType::F32).reshape([2, 8]).unwrap();
    let plain = DType::ALL.map(|dtype| single(x.slice(s![.., ..2]).cast(dtype).unwrap().transpose()));
    let quantized = Format::ALL.into_iter().zip(ScaleType::ALL.into_iter().cycle()).map(|(format, scale_type)| {
        let scheme = Scheme::per_block(format, [4]).with_scale_type(scale_type);
        let (quantized, metadata) = ([("q".into(), x.quantize(&scheme).unwrap())], [("a".into(), "b".into())]);
        Archive { quantized: quantized.into(), metadata: metadata.into(), ..single(Tensor::new(1u8).unwrap()) }
    });
    for archive in plain.into_iter().chain(quantized) {
        for extension in EXTENSIONS {
            let path = FOLDER.path().join("seed").with_extension(extension);
            save(&path, &archive).into_iter().for_each(|()| add(extension, fs::read(&path).unwrap()));
            archive.save_compressed(&path).into_iter().for_each(|()| add(extension, fs::read(&path).unwrap()));
        }
    }
    fs::rename(FOLDER.path().join("seed.safetensors"), FOLDER.path().join(SHARD)).unwrap();
    add("json", format!(r#"{{"metadata": {{}}, "weight_map": {{"x": "{SHARD}", "q": "./{SHARD}"}}}}"#).into());
    add("json", format!(r#"{{"weight_map": {{"x": "{SHARD}"}}}}"#).into());
}
