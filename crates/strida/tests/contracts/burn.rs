//! Burn's `NdArrayTensor`: one type for every dtype, whose storage is owned, or borrowed until it is first written.

use std::fmt::Debug;

use strida::prelude::*;
use strida::quantized::{Format, QuantizedTensor, Scheme};
use strida::{Element, ErrorKind, Result};

use crate::check::{exact, refused};

/// Its `dtype`, `shape`, `rank`, `is_borrowed`, `can_mut`, `Clone` and `Debug` already have Burn's names.
type NdArrayTensor = Tensor;

struct TensorData<B> {
    bytes: B,
    shape: Vec<usize>,
    dtype: DType,
}

fn from_data(data: TensorData<impl AsRef<[u8]> + Send + Sync + 'static>) -> Result<NdArrayTensor> {
    Tensor::from_owner(data.bytes, data.dtype, data.shape)
}

fn device(tensor: &NdArrayTensor) -> &str {
    tensor.context().device()
}

fn scheme(tensor: &QuantizedTensor) -> &Scheme {
    tensor.scheme()
}

fn address(tensor: &NdArrayTensor) -> *const u8 {
    tensor.as_bytes().unwrap().as_ptr()
}

/// Calls the generic function `$check` with two values of each variant's element type.
macro_rules! for_each_variant {
    ($check:ident) => {
        for_each_variant!($check: F64 f64, F32 f32, I64 i64, I32 i32, I16 i16, I8 i8, U64 u64, U32 u32, U16 u16, U8 u8);
        $check(DType::Bool, [false, true])?;
    };
    ($check:ident: $($dtype:ident $T:ty),*) => {
        $($check(DType::$dtype, [<$T>::MIN, <$T>::MAX])?;)*
    };
}

#[test]
fn every_variant_is_made_from_data_and_describes_itself() -> Result<()> {
    fn check<T: Element + PartialEq + Debug + bytemuck::NoUninit>(dtype: DType, values: [T; 2]) -> Result<()> {
        let x = from_data(TensorData { bytes: bytemuck::cast_slice(&values).to_vec(), shape: vec![2, 1], dtype })?;
        assert_eq!((x.dtype(), x.rank(), device(&x)), (dtype, 2, "cpu"));
        exact(Ok(x), &[2, 1], &values);
        Ok(())
    }
    for_each_variant!(check);
    refused(from_data(TensorData { bytes: [0; 7], shape: vec![2], dtype: DType::F32 }), ErrorKind::Shape);
    assert_eq!(format!("{:?}", Tensor::new([1i16, 2])?), "Tensor([1, 2], i16[2])");
    Ok(())
}

static WEIGHTS: [u32; 3] = [0x0101_0101, 0x0202_0202, 0x0202_0202];

#[test]
fn aligned_bytes_are_borrowed_until_written() -> Result<()> {
    let bytes: &[u8] = bytemuck::cast_slice(&WEIGHTS);
    let mut x = from_data(TensorData { bytes, shape: vec![3], dtype: DType::U32 })?;
    exact(x.max(..), &[], &[0x0202_0202u32]);
    assert_eq!((x.is_borrowed(), x.can_mut(), address(&x)), (true, false, bytes.as_ptr()));
    assert!(x.slice(s![1..])?.is_borrowed() && !(&x + 1)?.is_borrowed());

    let untouched = x.clone();
    x.slice_assign(s![1], 5)?;
    assert_eq!((x.is_borrowed(), x.can_mut(), untouched.is_borrowed()), (false, true, true));
    exact(Ok(x), &[3], &[0x0101_0101u32, 5, 0x0202_0202]);
    exact(Ok(untouched), &[3], &[0x0101_0101u32, 0x0202_0202, 0x0202_0202]);
    Ok(())
}

#[test]
fn misaligned_bytes_are_copied() -> Result<()> {
    let bytes = &bytemuck::cast_slice::<_, u8>(&WEIGHTS)[5..9];
    let x = from_data(TensorData { bytes, shape: vec![1], dtype: DType::U32 })?;
    assert_eq!((x.is_borrowed(), x.can_mut()), (false, true));
    exact(Ok(x), &[1], &[0x0202_0202u32]);
    Ok(())
}

#[test]
fn only_a_sole_owner_writes_in_place() -> Result<()> {
    let (mut x, mut other) = (Tensor::new([1, 2])?, Tensor::new(0.5)?);
    let first = address(&x);
    x.slice_assign(s![0], 10)?;
    assert_eq!((x.can_mut(), address(&x)), (true, first));

    other.clone_from(&x);
    assert_eq!((x.can_mut(), other.can_mut(), address(&other)), (false, false, first));
    x.slice_assign(s![1], 20)?;
    assert_eq!((x.can_mut(), other.can_mut(), address(&other)), (true, true, first));
    exact(Ok(x), &[2], &[10, 20]);
    exact(Ok(other), &[2], &[10, 2]);
    Ok(())
}

#[test]
fn a_quantised_tensor_has_its_scheme() -> Result<()> {
    // The largest code is 7, so the rows' scales are 1 and 2.
    let x = Tensor::new([[7.0f32, -2.2], [3.1, -14.0]]).quantize(&Scheme::per_block(Format::Int4, [2]))?;
    assert_eq!((scheme(&x).format(), scheme(&x).block()), (Format::Int4, Some(&[2][..])));
    exact(x.dequantize(), &[2, 2], &[7.0f32, -2.0, 4.0, -14.0]);
    Ok(())
}

#[test]
#[cfg(feature = "ndarray")]
fn shared_arrays_of_every_variant_convert_without_a_copy() -> Result<()> {
    fn check<T: Element + PartialEq + Debug>(dtype: DType, values: [T; 2]) -> Result<()> {
        let array = ndarray::ArcArray::from_shape_vec(ndarray::IxDyn(&[1, 2]), values.to_vec()).unwrap();
        let first = array.as_ptr().cast();
        let shared = NdArrayTensor::try_from(array.clone())?;
        assert_eq!((shared.dtype(), shared.can_mut(), address(&shared)), (dtype, false, first));
        exact(Ok(shared), &[1, 2], &values);
        let owned = NdArrayTensor::try_from(array)?;
        assert_eq!((owned.is_borrowed(), owned.can_mut(), address(&owned)), (false, true, first));
        exact(Ok(owned), &[1, 2], &values);
        Ok(())
    }
    for_each_variant!(check);
    Ok(())
}

#[test]
#[cfg(feature = "burnpack")]
fn a_mapped_burnpack_file_is_borrowed_until_written() -> Result<()> {
    use burn_pack::{Bytes, Writer};
    use strida::io::burnpack;

    let folder = tempfile::tempdir().unwrap();
    let (path, bytes) = (folder.path().join("model.bpk"), [1.5f32, -2.0].map(f32::to_le_bytes).concat());
    let weight = burn_pack::Tensor::new("w".into(), burn_pack::DType::F32, vec![2], None, Bytes::from_bytes_vec(bytes));
    std::fs::write(&path, &*Writer::new(vec![weight]).into_bytes().unwrap()).unwrap();

    // SAFETY: the folder is this test's own, and nothing writes the file again.
    let mut x = unsafe { burnpack::map(&path) }?.remove("w").unwrap();
    assert_eq!((x.is_borrowed(), x.can_mut()), (true, false));
    x.slice_assign(s![0], 9)?;
    assert_eq!((x.is_borrowed(), x.can_mut()), (false, true));
    exact(Ok(x), &[2], &[9.0f32, -2.0]);

    let loaded = burnpack::load(&path)?.remove("w").unwrap();
    assert!(!loaded.is_borrowed());
    exact(Ok(loaded), &[2], &[1.5f32, -2.0]);
    Ok(())
}
