//! `.npy` and `.npz` files that today's NumPy would not write.

use std::io::{Cursor, Write};

use strida::prelude::*;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{assert_damaged, read_as};

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn npz(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(contents).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// `zip` with the field at `offset` in the last entry of its directory set to `value`.
fn with_field(mut zip: Vec<u8>, offset: usize, value: u32) -> Vec<u8> {
    let entry = zip.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    zip[entry + offset..][..4].copy_from_slice(&value.to_le_bytes());
    zip
}

#[test]
fn unaligned_data_is_copied_from_a_mapping_and_any_bool_byte_is_safe() {
    let contents = npy("'<u2'", "(1,) ", &[1, 2]);
    assert_eq!(contents.len() % 2, 1);
    for read in read_as("npy", &contents) {
        let x = &read.unwrap().tensors["x"];
        assert_eq!((x.is_borrowed(), x.as_slice::<u16>().unwrap()), (false, &[513][..]));
    }
    for read in read_as("npy", &npy("'|b1'", "(3,)", &[0, 2, 255])) {
        let x = &read.unwrap().tensors["x"];
        assert_eq!((x.to_vec::<bool>().unwrap(), x.sum(..).item::<i64>().unwrap()), (vec![false, true, true], 2));
        assert!(x.as_slice::<bool>().is_err());
    }
}

#[test]
fn a_header_from_python_2_loads() {
    for read in read_as("npy", &npy("'|u1'", "(1L, 2L)", &[7, 9])) {
        assert_eq!(read.unwrap().tensors["x"].to_string(), "[[7 9]]");
    }
}

#[test]
fn a_damaged_npy_file_is_an_error_that_names_the_cause() {
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let cases = [
        (b"a text file".to_vec(), "not a .npy file"),
        (b"\x93NUMPY\x04\x00".to_vec(), "version 4"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "truncated"),
        (npy("'<f4'", "(3,)", &[0; 11]), "describes 12 bytes of data, and there are 11"),
        (npy("'<f4'", "(1125899906842624,)", &[]), "truncated"),
        (npy("'<f4'", "(1099511627776, 1099511627776)", &[]), "too many elements"),
        (npy("'<f4'", "(0xffffffffff, 0xffffffffff)", &[]), "not a plain decimal"),
        (npy("'<f4'", "(4_294_967_296, 4_294_967_296)", &[]), "not a plain decimal"),
        (npy("'<f4'", "(18446744073709551616 - 1, 2)", &[]), "not a plain decimal"),
        (npy("'<f4'", "(-1,)", &[]), "negative"),
        (npy("'<f4'", &format!("({})", "1,".repeat(65)), &[0; 4]), "65 axes"),
        (npy("'<f4'", &nested, &[]), "too deeply nested"),
        (npy("'<f16'", "()", &[0; 16]), "unsupported dtype <f16"),
    ];
    for (contents, cause) in cases {
        assert_damaged("npy", &contents, cause);
    }
}

#[test]
fn a_damaged_npz_file_is_an_error_that_names_the_cause() {
    use CompressionMethod::{Deflated, Stored};
    const CHECKSUM: usize = 16;
    const COMPRESSED_SIZE: usize = 20;
    const SIZE: usize = 24;
    const START: usize = 42;

    let (small, huge) = (npy("'|u1'", "(2,)", &[1, 2]), npy("'|u1'", "(2000000000,)", &[]));
    let cases = [
        (small.clone(), "not a .npz file"),
        (npz(Stored, &[("notes.txt", b"some words")]), "`notes.txt`: it is not a .npy file"),
        (npz(Stored, &[("a", &small), ("a.npy", &small)]), "the name `a` appears twice"),
        (npz(Deflated, &[("a.npy", &huge)]), "`a.npy`: it is truncated"),
        (with_field(npz(Deflated, &[("a.npy", &huge)]), SIZE, 2_100_000_000), "cannot hold"),
        (with_field(npz(Stored, &[("a.npy", &small)]), COMPRESSED_SIZE, 2_100_000_000), "claim more bytes"),
        (with_field(npz(Stored, &[("a.npy", &small), ("b.npy", &small)]), START, 0), "overlap"),
        (with_field(npz(Deflated, &[("a.npy", &small)]), CHECKSUM, 0), "checksum"),
    ];
    for (contents, cause) in cases {
        assert_damaged("npz", &contents, cause);
    }
}
