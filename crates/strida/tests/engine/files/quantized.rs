//! Quantised tensors, in the formats that hold them.

use std::fs;

use fastrand::Rng;
use strida::io::{Archive, metadata, safetensors};
use strida::prelude::*;
use strida::quantized::{Format, QuantizedTensor, ScaleType, Scheme};
use strida::{Context, ErrorKind};

use super::{EXTENSIONS, archive, load_and_map, read_as};
use crate::{draw, naive};

fn extensions() -> impl Iterator<Item = &'static str> {
    EXTENSIONS.iter().copied().filter(|extension| !extension.starts_with("np"))
}

fn model() -> Archive {
    let scheme = Scheme::per_block(Format::Int4, [2, 4]).with_scale_type(ScaleType::F16);
    let weight = Tensor::ones([2, 8], DType::F32).unwrap().quantize(&scheme).unwrap();
    Archive { quantized: [("w".into(), weight)].into(), ..Archive::default() }
}

#[test]
fn every_scheme_comes_back_beside_plain_tensors() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(6));
    let mut saved = archive([("bias", Tensor::new([1.5f32]).unwrap())]);
    saved.metadata.insert("step".into(), "3".into());
    for (index, format) in Format::ALL.into_iter().cycle().take(180).enumerate() {
        let shape = draw::pick(rng, &[&[][..], &[0, 3], &[33], &[5, 16], &[16, 7], &[3, 4, 6]]);
        let block: Vec<_> = shape.iter().map(|_| draw::pick(rng, &[1, 2, 16, Scheme::WHOLE])).collect();
        let scheme = if rng.bool() { Scheme::per_block(format, block) } else { Scheme::per_tensor(format) };
        let x =
            draw::view(rng, shape, DType::F32, &Context::default()).multiply(draw::pick(rng, &[1.0, 1e-39, f64::NAN]));
        let tensor = x.unwrap().quantize(&scheme.with_scale_type(ScaleType::ALL[index % 5])).unwrap();
        saved.quantized.insert(index.to_string(), if rng.bool() { tensor.transpose() } else { tensor });
    }
    for extension in extensions() {
        let path = folder.path().join("model").with_extension(extension);
        saved.save(&path).unwrap();
        assert_eq!(metadata(&path).unwrap(), saved.metadata);
        for read in load_and_map(&path).map(Result::unwrap) {
            assert!(read.tensors.keys().eq(["bias"]) && read.metadata == saved.metadata);
            for (name, expected) in &saved.quantized {
                let got = &read.quantized[name];
                assert_eq!((got.shape(), got.scheme().format()), (expected.shape(), expected.scheme().format()));
                assert!(got.scheme() == expected.scheme() || extension == "bpk");
                let values = |tensor: &QuantizedTensor| tensor.to_context(&Context::default())?.dequantize();
                let [got, expected] = [got, expected].map(|tensor| naive::elements(&values(tensor).unwrap()));
                assert!(got.into_iter().zip(expected).all(|(a, b)| naive::identical(a, b)), "{extension}: {name}");
            }
        }
    }
}

#[test]
fn mapped_codes_are_borrowed_and_no_changed_byte_panics() {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::with_seed(7));
    for extension in extensions() {
        let path = folder.path().join("model").with_extension(extension);
        model().save(&path).unwrap();
        let borrowed = load_and_map(&path).map(|read| read.unwrap().quantized["w"].parts().codes.is_borrowed());
        assert_eq!(borrowed, [false, true]);

        let whole = fs::read(&path).unwrap();
        for position in 0..whole.len() {
            for byte in [9, draw::pick(rng, &[0, b'0', b'7', 255])] {
                let mut changed = whole.clone();
                changed[position] = byte;
                for error in read_as(extension, &changed).into_iter().filter_map(Result::err) {
                    assert_eq!(error.kind(), ErrorKind::Format, "{error}");
                }
            }
        }
    }
}

#[test]
fn a_place_that_cannot_hold_one_names_one_that_can() {
    let (folder, mut model) = (tempfile::tempdir().unwrap(), model());
    let path = folder.path().join("model.safetensors");
    model.save(&path).unwrap();
    assert!(safetensors::load(&path).unwrap_err().to_string().ends_with("read the file as an `Archive`"));
    assert!(model.save(path.with_extension("npz")).unwrap_err().to_string().ends_with(".safetensors has"));

    model.tensors.insert("w".into(), Tensor::new(1).unwrap());
    for extension in extensions() {
        assert!(model.save(path.with_extension(extension)).unwrap_err().to_string().ends_with("`w` appears twice"));
    }
}
