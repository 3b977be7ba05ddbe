//! Safetensors files, whole and in shards.

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use strida::ErrorKind;
use strida::io::safetensors::{load, map, save};
use strida::io::{Archive, metadata};
use strida::prelude::*;

use super::{archive, assert_damaged};

/// The result of loading `contents`, and of mapping them.
fn read(contents: &[u8]) -> [strida::Result<BTreeMap<String, Tensor>>; 2] {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    // SAFETY: nothing else knows of the file.
    [load(&file), unsafe { map(&file) }]
}

fn file(header: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{header:<120}");
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn every_dtype_that_the_library_writes_is_read() {
    use Dtype::*;
    let theirs = [BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64];
    let tensors = DType::ALL.map(|dtype| Tensor::arange(0, 6, 1, DType::U8).cast(dtype).unwrap());
    let views = theirs
        .iter()
        .zip(&tensors)
        .map(|(&dtype, x)| (x.dtype().name(), TensorView::new(dtype, vec![2, 3], x.as_bytes().unwrap()).unwrap()));
    let contents = safetensors::serialize(views, Some([("format".into(), "pt".into())].into())).unwrap();

    for (read, is_mapped) in read(&contents).into_iter().zip([false, true]) {
        let read = read.unwrap();
        assert_eq!(read.len(), theirs.len());
        for written in &tensors[..theirs.len()] {
            let x = &read[written.dtype().name()];
            assert_eq!(
                (x.dtype(), x.shape(), x.as_bytes(), x.is_borrowed()),
                (written.dtype(), &[2, 3][..], written.as_bytes(), is_mapped)
            );
        }
    }
}

#[test]
fn only_unaligned_data_is_copied_from_a_mapping() {
    let header = r#"{"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"b":{"dtype":"U16","shape":[1],"data_offsets":[1,3]},
        "none":{"dtype":"F32","shape":[0,2],"data_offsets":[3,3]}}  "#;
    assert_eq!(header.len() % 2, 0);
    let [loaded, mapped] = read(&file(header, &[7, 1, 2])).map(Result::unwrap);
    assert_eq!([mapped["a"].is_borrowed(), mapped["b"].is_borrowed()], [true, false]);
    for read in [loaded, mapped] {
        assert_eq!(
            (read["a"].item::<u8>().unwrap(), read["b"].item::<u16>().unwrap(), read["none"].shape()),
            (7, 513, &[0, 2][..])
        );
    }
}

#[test]
fn a_result_does_not_read_the_file_after_its_tensors_are_gone() {
    let contents =
        |value| file(r#"{"a":{"dtype":"U8","shape":[100000],"data_offsets":[0,100000]}}"#, &[value; 100_000]);
    let path = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&path, contents(1)).unwrap();
    // SAFETY: the tensors are dropped before the file changes.
    let results =
        unsafe { map(&path) }.map(|tensors| [&tensors["a"] + 1, tensors["a"].cast(DType::F32).add(1)]).unwrap();
    std::fs::write(&path, contents(7)).unwrap();
    assert!(results.into_iter().all(|result| result.equal(2).all(..).item().unwrap()));
}

#[test]
fn a_damaged_file_is_an_error_that_names_the_cause() {
    let entry = |name, dtype, shape, offsets| {
        format!(r#""{name}":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    let cases = [
        (vec![1, 2], "too few"),
        (b"PK\x03\x04 a zip archive".to_vec(), "not safetensors"),
        (file("{nonsense", &[]), "bad header"),
        (file(&format!("{{{0},{0}}}", entry("a", "U8", "[1]", "[0,1]")), &[0]), "the name `a` appears twice"),
        (file(&format!("{{{}}}", entry("a", "U8", "[4]", "[0,4]")), &[1, 2]), "is truncated"),
        (file(&format!("{{{}}}", entry("a", "U8", "[1125899906842624]", "[0,1125899906842624]")), &[]), "is truncated"),
        (
            file(&format!("{{{},{}}}", entry("a", "U8", "[2]", "[0,2]"), entry("b", "U8", "[2]", "[1,3]")), &[0; 3]),
            "invalid offset for tensor `b`",
        ),
        (file(&format!("{{{}}}", entry("a", "F32", "[2]", "[0,4]")), &[0; 4]), "invalid shape"),
        (
            file(&format!("{{{}}}", entry("a", "F8_E4M3", "[1]", "[0,1]")), &[0]),
            "`a` has the unsupported dtype F8_E4M3",
        ),
    ];
    for (contents, cause) in cases {
        assert_damaged("safetensors", &contents, cause);
    }
    let missing = load("no/such.safetensors").unwrap_err();
    assert!(
        missing.kind() == ErrorKind::Io(std::io::ErrorKind::NotFound)
            && missing.to_string().starts_with("load: no/such.safetensors: ")
    );
}

#[test]
fn shards_load_as_one_model_and_stay_in_their_folder() {
    let (folder, x) = (tempfile::tempdir().unwrap(), Tensor::new([1u8, 2]).unwrap());
    let (model, outside) = (folder.path().join("model"), folder.path().join("outside.safetensors"));
    std::fs::create_dir(&model).unwrap();
    let first = Archive { metadata: [("format".into(), "pt".into())].into(), ..archive([("a", x.clone())]) };
    first.save(model.join("1.safetensors")).unwrap();
    save(model.join("2.safetensors"), [("b", &x), ("c", &x)]).unwrap();
    save(model.join("again.safetensors"), [("a", &x), ("d", &x)]).unwrap();
    save(&outside, [("b", &x)]).unwrap();
    let index = |others: &str| {
        let path = model.join("model.safetensors.index.json");
        let text = format!(r#"{{"metadata":{{"total_size":6}},"weight_map":{{"a":"1.safetensors",{others}}}}}"#);
        std::fs::write(&path, text).map(|()| path).unwrap()
    };

    let path = index(r#""b":"2.safetensors","c":"2.safetensors""#);
    // SAFETY: nothing else knows of the files.
    let [loaded, mapped] = [load(&path), unsafe { map(&path) }].map(Result::unwrap);
    assert!(loaded.keys().eq(["a", "b", "c"]) && mapped.keys().eq(loaded.keys()));
    assert!(mapped.values().all(|tensor| tensor.is_borrowed() && tensor.as_bytes() == x.as_bytes()));
    assert_eq!([metadata(&path).unwrap(), Archive::load(&path).unwrap().metadata].each_ref(), [&first.metadata; 2]);

    let cases = [
        (r#""b":"../outside.safetensors""#, "is outside the index's folder"),
        (&format!(r#""b":{outside:?}"#), "is outside the index's folder"),
        (r#""b":"3.safetensors""#, "`3.safetensors`: "),
        (r#""d":"2.safetensors""#, "`2.safetensors`: it lacks `d`"),
        (r#""d":"again.safetensors""#, "the name `a` appears twice"),
        (r#""a":"again.safetensors""#, "the name `a` appears twice"),
    ];
    for (others, cause) in cases {
        let message = load(index(others)).unwrap_err().to_string();
        assert!(message.contains("index.json: ") && message.contains(cause), "{message}");
    }
}
