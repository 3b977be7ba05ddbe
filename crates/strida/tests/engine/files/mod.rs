//! What all the file formats share. Python's tests exchange files with NumPy and the safetensors package.

#[cfg(feature = "burnpack")]
mod burnpack;
mod numpy;
mod quantized;
mod safetensors;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use strida::io::{Archive, npy, npz};
use strida::prelude::*;
use strida::{Context, ErrorKind, Kind, Result};

use crate::draw;

const EXTENSIONS: &[&str] = &[
    "npy",
    "npz",
    "safetensors",
    #[cfg(feature = "burnpack")]
    "bpk",
];

fn holds(extension: &str, dtype: DType) -> bool {
    match extension {
        "safetensors" => dtype != DType::C128,
        "bpk" => dtype.kind() != Kind::Complex,
        _ => dtype != DType::BF16,
    }
}

fn archive<const N: usize>(tensors: [(&str, Tensor); N]) -> Archive {
    Archive { tensors: tensors.map(|(name, tensor)| (name.to_owned(), tensor)).into(), ..Archive::default() }
}

fn is_npy(path: &Path) -> bool {
    path.extension().unwrap() == "npy"
}

/// Saves one tensor, as `x` where it needs a name.
fn save(path: &Path, x: &Tensor) -> Result<()> {
    if is_npy(path) { npy::save(path, x) } else { archive([("x", x.clone())]).save(path) }
}

/// The result of loading the file, and of mapping it.
fn load_and_map(path: &Path) -> [Result<Archive>; 2] {
    // SAFETY: no test changes a file in place while it has tensors of it.
    unsafe {
        if is_npy(path) {
            [npy::load(path), npy::map(path)].map(|x| Ok(archive([("x", x?)])))
        } else {
            [Archive::load(path), Archive::map(path)]
        }
    }
}

/// The result of loading a file with `contents`, and of mapping it.
fn read_as(extension: &str, contents: &[u8]) -> [Result<Archive>; 2] {
    let file = tempfile::NamedTempFile::with_suffix(format!(".{extension}")).unwrap();
    fs::write(&file, contents).unwrap();
    load_and_map(file.path())
}

#[track_caller]
fn assert_damaged(extension: &str, contents: &[u8], cause: &str) {
    for error in read_as(extension, contents).map(Result::unwrap_err) {
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Format, "{message}");
        assert!(message.contains(&format!(".{extension}: ")) && message.contains(cause), "{message}, not {cause}");
    }
}

#[track_caller]
fn assert_same(got: &Tensor, expected: &Tensor) {
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()));
    let [got, expected] = [got, expected].map(|x| x.contiguous().to_cpu().unwrap());
    assert!(got.as_bytes().unwrap() == expected.as_bytes().unwrap(), "{got}\n{expected}");
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name()).collect();
    names.sort();
    names.into_iter().map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn any_view_of_any_dtype_comes_back_or_is_refused() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(1));
    for extension in EXTENSIONS {
        let path = folder.path().join("x").with_extension(extension);
        for dtype in DType::ALL {
            for shape in [vec![], vec![3, 0], draw::shape(rng, 500), draw::shape(rng, 5000)] {
                let x = draw::view(rng, &shape, dtype, &Context::default());
                if !holds(extension, dtype) {
                    let error = save(&path, &x).unwrap_err();
                    assert!(error.kind() == ErrorKind::DType && error.to_string().contains(dtype.name()), "{error}");
                    continue;
                }
                save(&path, &x).unwrap();
                let [loaded, mapped] = load_and_map(&path).map(|read| read.unwrap().tensors.remove("x").unwrap());
                assert!(loaded.can_mut() && mapped.is_borrowed() != draw::on_gpu(), "{extension}, {dtype}");
                assert_same(&loaded, &x);
                assert_same(&mapped, &x);
            }
        }
    }
}

#[test]
fn large_views_are_saved_piece_by_piece() {
    let (folder, context) = (tempfile::tempdir().unwrap(), draw::with_threads(2));
    let base = Tensor::arange(0, 3 * 700_001, 1, DType::I32).unwrap().to_context(&context).unwrap();
    let views = [
        base.reshape([-1, 3]).flip([0]),
        base.reshape([-1, 3]).swap_axes(0, 1).slice(s![.., 1..]),
        base.slice(s![..1001, NewAxis]).broadcast_to([2, 1001, 1003]),
    ];
    for (extension, x) in EXTENSIONS.iter().cycle().zip(views.iter().cycle()).take(EXTENSIONS.len()) {
        let (path, x) = (folder.path().join("x").with_extension(extension), x.as_ref().unwrap());
        context.release_memory();
        save(&path, x).unwrap();
        let memory = context.memory_use();
        assert!(memory.peak - memory.live < x.len() * 4 / 2, "{memory:?}");
        load_and_map(&path).into_iter().for_each(|read| assert_same(&read.unwrap().tensors["x"], x));
    }
}

#[test]
fn pending_tensors_are_computed_one_at_a_time() {
    let (folder, context) = (tempfile::tempdir().unwrap(), draw::with_threads(1));
    let base = Tensor::arange(0, 1 << 16, 1, DType::I32).reshape([256, 256]).unwrap().to_context(&context).unwrap();
    let sums: BTreeMap<_, _> = (0..8).map(|step| (step.to_string(), (&base + step).unwrap().transpose())).collect();
    let path = folder.path().join("sums.npz");
    npz::save_compressed(&path, &sums).unwrap();
    assert!(context.memory_use().peak <= 3 * base.len() * 4, "{:?}", context.memory_use());
    let loaded = npz::load(&path).unwrap();
    sums.iter().for_each(|(name, sum)| assert_same(&loaded[name], sum));
}

#[test]
fn a_true_bool_is_saved_as_one_whatever_its_byte() {
    let (folder, x) = (tempfile::tempdir().unwrap(), Tensor::from_bytes(&[0, 1, 2, 255], DType::Bool, [4]).unwrap());
    for extension in EXTENSIONS {
        let path = folder.path().join("x").with_extension(extension);
        save(&path, &x).unwrap();
        let [loaded, _] = load_and_map(&path);
        assert_eq!(loaded.unwrap().tensors["x"].to_cpu().unwrap().as_bytes().unwrap(), [0, 1, 1, 1]);
    }
}

#[test]
fn saving_over_a_file_leaves_its_mapped_tensors_their_values() {
    let (folder, x) = (tempfile::tempdir().unwrap(), Tensor::arange(0, 5000, 1, DType::F32).unwrap());
    for extension in EXTENSIONS {
        let path = folder.path().join("x").with_extension(extension);
        save(&path, &x).unwrap();
        let [_, mapped] = load_and_map(&path).map(|read| read.unwrap().tensors.remove("x").unwrap());
        save(&path, &mapped.slice(s![..;-7]).unwrap()).unwrap();
        assert_same(&mapped, &x);
        let [loaded, _] = load_and_map(&path);
        assert_same(&loaded.unwrap().tensors["x"], &x.slice(s![..;-7]).unwrap());
    }
}

#[test]
fn a_save_that_fails_leaves_the_old_file_and_nothing_else() {
    let (folder, old) = (tempfile::tempdir().unwrap(), Tensor::new([1, 2]).unwrap());
    let path = folder.path().join("x.npz");
    save(&path, &old).unwrap();
    let before = fs::read(&path).unwrap();
    let long_name = "z".repeat(70_000);
    let failures = [
        // This one fails after the first tensor has been written.
        (npz::save(&path, [("a", &old), (&long_name, &old)]), "name"),
        (npz::save(&path, [("a", &old), ("a", &old)]), "the name `a` appears twice"),
        (npz::save(&path, [("a\0b", &old)]), "zero byte"),
        (Archive { metadata: [("a".into(), "b".into())].into(), ..Archive::default() }.save(&path), "no metadata"),
        (archive([]).save_compressed(path.with_extension("safetensors")), "only a .npz"),
        (archive([("__metadata__", old.clone())]).save(path.with_extension("safetensors")), "reserved"),
        (archive([]).save(path.with_extension("txt")), "expected a name that ends in"),
        (archive([]).save(folder.path().join("missing/x.npz")), "missing/x.npz"),
    ];
    for (result, cause) in failures {
        let message = result.unwrap_err().to_string();
        assert!(message.starts_with("save: ") && message.contains(cause), "{message}");
    }
    assert_eq!((fs::read(&path).unwrap(), names_in(folder.path())), (before, vec!["x.npz".to_owned()]));
}

#[cfg(unix)]
#[test]
fn a_save_follows_links_and_keeps_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, x) = (tempfile::tempdir().unwrap(), Tensor::new([1, 2]).unwrap());
    let [link, target, plain, circle] =
        ["link.npy", "target", "plain", "circle.npy"].map(|name| folder.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    symlink("target", &link).unwrap();
    fs::write(&plain, []).unwrap();
    npy::save(&link, &x).unwrap();
    assert_eq!(mode(&target), mode(&plain));

    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    npy::save(&link, &x.flip([0]).unwrap()).unwrap();
    assert!(link.is_symlink() && mode(&target) == 0o640);
    assert_eq!(npy::load(&target).to_vec::<i32>().unwrap(), [2, 1]);

    symlink("circle.npy", &circle).unwrap();
    assert!(matches!(npy::save(&circle, &x).unwrap_err().kind(), ErrorKind::Io(_)));
    assert_eq!(npy::save(folder.path(), &x).unwrap_err().kind(), ErrorKind::Io(std::io::ErrorKind::IsADirectory));
    assert_eq!(names_in(folder.path()), ["circle.npy", "link.npy", "plain", "target"]);
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_no_changed_byte_panics() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(2));
    for extension in EXTENSIONS {
        let path = folder.path().join("x").with_extension(extension);
        save(&path, &Tensor::ones([2, 3], DType::F32).unwrap()).unwrap();
        let whole = fs::read(&path).unwrap();
        for position in 0..whole.len() {
            assert_damaged(extension, &whole[..position], "");
            let mut changed = whole.clone();
            changed[position] = rng.u8(..);
            for error in read_as(extension, &changed).into_iter().filter_map(Result::err) {
                assert_eq!(error.kind(), ErrorKind::Format, "{error}");
            }
        }
    }
}
