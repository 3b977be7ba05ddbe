//! Safetensors files, loaded and mapped.

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use strida::ErrorKind;
use strida::io::safetensors::{load, map};
use strida::prelude::*;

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
        for error in read(&contents).map(Result::unwrap_err) {
            assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
        }
    }
    let missing = load("no/such.safetensors").unwrap_err();
    assert!(
        missing.kind() == ErrorKind::Io(std::io::ErrorKind::NotFound)
            && missing.to_string().starts_with("load: no/such.safetensors: ")
    );
}
