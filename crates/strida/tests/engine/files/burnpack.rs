//! Files exchanged with `burn_pack`'s own reader and writer.

use burn_pack::{Bytes, DType as BurnDType, Reader, Scalar, Tensor as Packed, Writer};
use burn_std::{BoolStore, QuantScheme, QuantStore, QuantValue, QuantizedBytes, ScaleDtype};
use fastrand::Rng;
use strida::Context;
use strida::io::{Archive, metadata};
use strida::prelude::*;
use strida::quantized::{Format, ScaleType, Scheme};

use super::{assert_damaged, assert_same, read_as};
use crate::draw;

const DTYPES: [BurnDType; 13] = {
    use BurnDType::*;
    [Bool(BoolStore::Native), I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
};

fn packed(name: &str, dtype: BurnDType, shape: &[usize], bytes: &[u8]) -> Packed {
    Packed::new(name.into(), dtype, shape.to_vec(), Some(7), Bytes::from_bytes_vec(bytes.to_vec()))
}

fn file(tensors: Vec<Packed>) -> Vec<u8> {
    Writer::new(tensors).into_bytes().unwrap().to_vec()
}

/// `bytes` with the one occurrence of `old` replaced.
fn edited(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes[start..][..new.len()].copy_from_slice(new);
    bytes
}

#[test]
fn every_dtype_goes_both_ways_beside_metadata() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(3));
    let mut ours = Archive { metadata: [("producer".into(), "test".into())].into(), ..Archive::default() };
    let mut theirs = Vec::new();
    for (index, (dtype, burn_dtype)) in DType::ALL.into_iter().zip(DTYPES).enumerate() {
        let x = draw::view(rng, [&[5, 7, 3][..], &[], &[0, 2], &[300]][index % 4], dtype, &Context::default());
        theirs.push(packed(dtype.name(), burn_dtype, x.shape(), x.contiguous().unwrap().as_bytes().unwrap()));
        ours.tensors.insert(dtype.name().into(), x);
    }

    let writer = Writer::new(theirs.clone()).with_metadata("producer", "test").with_scalar("step", Scalar::Int(3));
    for read in read_as("bpk", &writer.into_bytes().unwrap()).map(Result::unwrap) {
        assert!(read.metadata == ours.metadata && read.tensors.keys().eq(ours.tensors.keys()));
        read.tensors.values().zip(ours.tensors.values()).for_each(|(got, expected)| assert_same(got, expected));
    }

    let path = folder.path().join("model.bpk");
    ours.save(&path).unwrap();
    let reader = Reader::from_file(&path).unwrap();
    assert_eq!([reader.metadata(), &metadata(&path).unwrap()], [&ours.metadata; 2]);
    let parts = |x: Packed| (x.name.clone(), x.dtype, x.shape.to_vec(), x.into_bytes().unwrap().to_vec());
    theirs.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(reader.into_tensors().unwrap().into_iter().map(parts).eq(theirs.into_iter().map(parts)));
}

#[test]
fn the_other_ways_that_burn_stores_bools_and_floats_load() {
    let contents = file(vec![
        packed("bytes", BurnDType::Bool(BoolStore::U8), &[2], &[0, 9]),
        packed("words", BurnDType::Bool(BoolStore::U32), &[2], &[0, 0, 0, 0, 0, 1, 0, 0]),
        packed("flexible", BurnDType::Flex32, &[], &1.5f32.to_le_bytes()),
    ]);
    for Archive { tensors, .. } in read_as("bpk", &contents).map(Result::unwrap) {
        assert_eq!(["bytes", "words"].map(|name| tensors[name].to_vec::<bool>().unwrap()), [[false, true]; 2]);
        assert_eq!(tensors["flexible"].item::<f32>().unwrap(), 1.5);
    }
}

#[test]
fn a_damaged_file_is_an_error_that_names_the_cause() {
    let good = file(["one", "two"].map(|name| packed(name, BurnDType::U8, &[4], &[0; 4])).into());
    // In CBOR, 0x82 opens a pair, and 0x19 a number of two bytes.
    let second_offsets = [0x82, 0x19, 1, 0, 0x19, 1, 4];
    let cases = [
        (b"some other file".to_vec(), "not a burnpack file"),
        (edited(good.clone(), b"NRUB", b"NRUB\x02"), "version 2"),
        (edited(good.clone(), b"NRUB", b"NRUB\x01\x00\xff\xff\xff\x01"), "its header claims"),
        (edited(good.clone(), b"two", b"one"), "the name `one` appears twice"),
        (edited(good.clone(), &second_offsets, &[0x82, 0x19, 0, 2, 0x19, 0, 6]), "`two` has offsets that overlap"),
        (edited(good.clone(), &second_offsets, &[0x82, 0x19, 1, 0, 0x19, 1, 3]), "`two`: it has 3 bytes"),
        (edited(good.clone(), &second_offsets, &[0x82, 0x19, 9, 0, 0x19, 9, 4]), "truncated"),
    ];
    for (contents, cause) in cases {
        assert_damaged("bpk", &contents, cause);
    }
}

/// Checks that a tensor with these `bytes` loads as the `expected` elements.
#[track_caller]
fn assert_dequantizes(scheme: QuantScheme, shape: &[usize], bytes: &[u8], expected: &[f32]) {
    for read in read_as("bpk", &file(vec![packed("w", BurnDType::QFloat(scheme), shape, bytes)])) {
        let tensor = &read.unwrap().quantized["w"];
        assert_eq!(
            (tensor.shape(), &tensor.dequantize().to_vec::<f32>().unwrap()[..]),
            (shape, expected),
            "{scheme:?}"
        );
    }
}

#[test]
fn quantised_weights_load_as_burn_s_cpu_backends_store_them() {
    use ScaleDtype::*;
    let (codes, scales) = ([1i8, -1, 0, -1, 1, 1], [0.5, 2.0]);
    let stores = [QuantValue::Q8S, QuantValue::Q4F, QuantValue::Q2S].map(|value| (value, QuantStore::Native));
    for (value, store) in stores.into_iter().chain([(QuantValue::Q8F, QuantStore::PackedU32(0))]) {
        for dtype in [F32, F16, BF16, UE8M0, UE4M3] {
            let base = QuantScheme::default().with_value(value).with_store(store);
            let cases = [
                (base.per_tensor(dtype), None, [0.5, -0.5, 0.0, -0.5, 0.5, 0.5]),
                (base.per_block([3], dtype), None, [0.5, -0.5, 0.0, -2.0, 2.0, 2.0]),
                (base.per_block([3], dtype).per_tensor(F32), Some(3.0), [1.5, -1.5, 0.0, -6.0, 6.0, 6.0]),
            ];
            for (scheme, outer, expected) in cases {
                let stored = QuantizedBytes::new(codes.to_vec(), [2, 3], scheme, &scales, outer);
                assert_dequantizes(scheme, &[2, 3], &stored.bytes, &expected);
            }
        }
    }
}

#[test]
fn quantised_weights_load_from_padded_words_along_any_axis() {
    let bytes =
        |words: [u32; 2], scales: &[f32]| [bytemuck::cast_slice(&words), bytemuck::cast_slice(scales)].concat::<u8>();
    let int4 = QuantScheme::default().with_value(QuantValue::Q4S);
    assert_dequantizes(int4, &[2, 3], &bytes([0x3f1, 0x097], &[2.0]), &[2.0, -2.0, 6.0, 14.0, -14.0, 0.0]);

    let columns = int4.with_store(QuantStore::PackedU32(1)).per_block([2, 1], ScaleDtype::F32);
    let stored = bytes([0x3f1, 0x197], &[1.0, 2.0, 4.0, 8.0]);
    assert_dequantizes(columns, &[3, 2], &stored, &[1.0, 28.0, -1.0, -28.0, 6.0, 8.0]);

    let floats = QuantScheme::default().with_value(QuantValue::E4M3);
    assert_dequantizes(floats, &[2, 2], &bytes([0xb830, 0x7e40], &[1.0]), &[0.5, -1.0, 2.0, 448.0]);
}

#[test]
fn a_code_in_a_byte_of_its_own_keeps_its_value_or_is_refused() {
    let scheme = QuantScheme::default().with_value(QuantValue::Q2S).with_store(QuantStore::Native);
    let stored = |codes: [i8; 2]| [&codes.map(i8::cast_unsigned)[..], &0.5f32.to_le_bytes()].concat();
    assert_dequantizes(scheme, &[2], &stored([-2, 1]), &[-1.0, 0.5]);
    for codes in [[0, 2], [-3, 0]] {
        let contents = file(vec![packed("w", BurnDType::QFloat(scheme), &[2], &stored(codes))]);
        assert_damaged("bpk", &contents, "`w`: a code does not fit in 2 bits");
    }
}

#[test]
fn burn_reads_quantised_weights() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(5));
    let mut ours = Archive::default();
    for (index, format) in Format::ALL.into_iter().cycle().take(45).enumerate() {
        let shape = [[6, 32], [32, 16], [3, 5], [4, 12]][index % 4];
        let scheme = [Scheme::per_tensor(format), Scheme::per_block(format, [Scheme::WHOLE])][index / 4 % 2].clone();
        let x = Tensor::from_vec((0..shape[0] * shape[1]).map(|_| rng.f32() - 0.5).collect(), shape).unwrap();
        let tensor = x.quantize(&scheme.with_scale_type(ScaleType::ALL[index % 5])).unwrap();
        ours.quantized.insert(index.to_string(), if index % 7 < 3 { tensor.transpose() } else { tensor });
    }
    let path = folder.path().join("model.bpk");
    ours.save(&path).unwrap();

    for theirs in Reader::from_file(&path).unwrap().into_tensors().unwrap() {
        let (name, BurnDType::QFloat(scheme), shape, _, bytes) = theirs.into_parts().unwrap() else { panic!() };
        assert_eq!(bytes.len(), burn_std::quantized_data_len(&scheme, &shape));
        // Only Burn's GPU backends decode float codes.
        if !matches!(scheme.value, QuantValue::E4M3 | QuantValue::E5M2 | QuantValue::E2M1) {
            let blocks = scheme.block_size().map(|block| burn_std::BlockLayout::new(&shape, &block));
            let (codes, scales) = QuantizedBytes { bytes, scheme, shape }.into_vec_i8();
            let scale = |index| scales.block[blocks.as_ref().map_or(0, |blocks| blocks.block_of(index))];
            let elements: Vec<_> =
                codes.iter().enumerate().map(|(index, &code)| f32::from(code) * scale(index)).collect();
            assert_eq!(elements, ours.quantized[&name].dequantize().to_vec::<f32>().unwrap(), "{scheme:?}");
        }
    }

    let wide = Tensor::ones([2, 256], DType::F32).unwrap().quantize(&Scheme::per_block(Format::Int8, [256])).unwrap();
    ours.quantized.insert("wide".into(), wide);
    assert!(ours.save(&path).unwrap_err().to_string().ends_with("255 elements; .safetensors holds any block"));
}
