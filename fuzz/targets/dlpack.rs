//! DLPack descriptors: a sound one gives the bytes that its formula names, there and back, and any other is refused.
//! Either way its deleter is called once. Those that only lie about where their memory ends cannot be told, and are not run.

#![no_main]

use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLPackVersion, DLTensor,
};
use dlpark::{DlpackFlags, Managed};
use strida::{Access, DType, Tensor};
use strida_dlpack::{Import, export};
use strida_fuzz::{Input, Model, SMALL, confined, count};

/// The type codes and widths of dlpack.h.
const DTYPES: [(u8, u8, DType); 15] = [
    (0, 8, DType::I8),
    (0, 16, DType::I16),
    (0, 32, DType::I32),
    (0, 64, DType::I64),
    (1, 8, DType::U8),
    (1, 16, DType::U16),
    (1, 32, DType::U32),
    (1, 64, DType::U64),
    (2, 16, DType::F16),
    (2, 32, DType::F32),
    (2, 64, DType::F64),
    (4, 16, DType::BF16),
    (5, 64, DType::C64),
    (5, 128, DType::C128),
    (6, 8, DType::Bool),
];
/// The CPU, and the pinned memory of CUDA and of ROCm.
const HOSTS: [u32; 3] = [1, 3, 11];
const SIZE: usize = 4096;

#[repr(align(16))]
struct Memory([u8; SIZE]);

static MEMORY: Memory = {
    let (mut bytes, mut position) = ([0; SIZE], 0);
    while position < SIZE {
        bytes[position] = (position % 251) as u8;
        position += 1;
    }
    Memory(bytes)
};
static DELETIONS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn delete(_: *mut DLManagedTensorVersioned) {
    DELETIONS.fetch_add(1, Ordering::Relaxed);
}

enum Verdict {
    /// With each element's distance in bytes from the start of [`MEMORY`].
    Sound(DType, Model),
    Unsound,
    Lie,
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| confined(|| {
    let input = &mut Input(bytes);
    let axes = input.list(|input| (input.length() as i64, input.integer() as i64));
    let (mut shape, mut strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
    let (code, bits, _) = DTYPES[input.below(DTYPES.len())];
    let mut mostly = |usual: u8| if input.rarely() { input.byte() } else { usual };
    let [major, minor, device, code, bits, lanes] = [1, 1, 1, code, bits, 1].map(&mut mostly);
    let mut raw = DLManagedTensorVersioned {
        version: DLPackVersion { major: major.into(), minor: minor.into() },
        manager_ctx: null_mut(),
        deleter: Some(delete),
        flags: DlpackFlags::from_bits_retain(input.byte().into()),
        dl_tensor: DLTensor {
            data: if input.rarely() { null_mut() } else { MEMORY.0[input.below(SIZE)..].as_ptr().cast_mut().cast() },
            device: DLDevice { device_type: DLDeviceType(device.into()), device_id: 0 },
            ndim: if input.rarely() { -1 - i32::from(input.byte()) } else { shape.len() as i32 },
            dtype: DLDataType { code: DLDataTypeCode(code), bits, lanes: lanes.into() },
            shape: if input.rarely() { null_mut() } else { shape.as_mut_ptr() },
            strides: if input.flag() { null_mut() } else { strides.as_mut_ptr() },
            byte_offset: input.integer() as u64,
        },
    };
    let verdict = judge(&raw, &shape, &strides);
    if matches!(verdict, Verdict::Lie) {
        return;
    }
    // SAFETY: the struct and its lists outlive the tensor.
    let tensor = unsafe { Managed::from_raw(&raw mut raw) }.ok().and_then(import);
    match (tensor, verdict) {
        (Some(tensor), Verdict::Sound(dtype, places)) => {
            check(&tensor, dtype, &places);
            check(&import(exported(tensor)).unwrap(), dtype, &places);
        }
        (tensor, verdict) => assert!(tensor.is_none() && matches!(verdict, Verdict::Unsound), "{raw:?}"),
    }
    assert_eq!(DELETIONS.swap(0, Ordering::Relaxed), 1);
}));

fn import(managed: Managed<DLManagedTensorVersioned>) -> Option<Tensor> {
    // SAFETY: the description is true, or is one that is refused.
    unsafe { Import::new(managed.validate()).ok()?.tensor(Access::ReadOnly, managed) }.ok()
}

fn exported(x: Tensor) -> Managed<DLManagedTensorVersioned> {
    let first = if x.is_empty() { x.clone() } else { x.as_strided([], [], 0).unwrap() };
    // SAFETY: the tensor keeps its elements in place.
    unsafe { export(first.as_bytes().unwrap().as_ptr(), x.dtype(), x.layout(), DlpackFlags::READ_ONLY, x.clone()) }
        .unwrap()
}

fn check(tensor: &Tensor, dtype: DType, places: &Model) {
    assert_eq!((tensor.dtype(), tensor.shape()), (dtype, &places.shape[..]));
    if places.size() <= SMALL {
        let bytes = places.elements().into_iter().flat_map(|place| &MEMORY.0[place as usize..][..dtype.size()]);
        let canonical = |&byte: &u8| if dtype == DType::Bool { byte.min(1) } else { byte };
        assert!(tensor.contiguous().unwrap().as_bytes().unwrap().iter().map(canonical).eq(bytes.map(canonical)));
    }
}

fn judge(raw: &DLManagedTensorVersioned, shape: &[i64], strides: &[i64]) -> Verdict {
    let DLTensor { data, device, ndim, dtype, byte_offset, .. } = raw.dl_tensor;
    let (has_strides, shape) =
        (!raw.dl_tensor.strides.is_null(), Vec::from_iter(shape.iter().map(|&len| len as usize)));
    let known = DTYPES.into_iter().find(|&(code, bits, _)| (code, bits, 1) == (dtype.code.0, dtype.bits, dtype.lanes));
    let is_complete =
        ndim == 0 || (ndim > 0 && !raw.dl_tensor.shape.is_null() && (has_strides || raw.version.minor < 2));
    let is_usable = is_complete && raw.version.major == 1 && HOSTS.contains(&device.device_type.0);
    let (Some((.., dtype)), Some(count), true) = (known, count(&shape), is_usable) else { return Verdict::Unsound };

    let (size, first) = (dtype.size() as i128, data.addr() as i128 + i128::from(byte_offset));
    if first > usize::MAX as i128 || count.checked_mul(8 * dtype.size()).is_none() || (data.is_null() && count > 0) {
        return Verdict::Unsound;
    } else if count == 0 {
        return Verdict::Sound(dtype, Model::strided(&shape, &[], 0));
    }
    let stride = |axis: usize| match shape[axis] {
        1 => 0,
        _ if has_strides => i128::from(strides[axis]),
        _ => shape[axis + 1..].iter().product::<usize>() as i128,
    };
    let spans = || (0..shape.len()).map(|axis| (shape[axis] as i128 - 1) * stride(axis));
    let (low, high): (i128, i128) = (spans().filter(|&span| span < 0).sum(), spans().filter(|&span| span > 0).sum());
    let memory = MEMORY.0.as_ptr().addr() as i128;
    if high - low >= (1 << 59) - 1 || first + low * size <= 0 || first + (high + 1) * size > usize::MAX as i128 {
        Verdict::Unsound
    } else if first + low * size < memory || first + (high + 1) * size > memory + SIZE as i128 {
        Verdict::Lie
    } else {
        let strides: Vec<_> = (0..shape.len()).map(|axis| (stride(axis) * size) as isize).collect();
        Verdict::Sound(dtype, Model::strided(&shape, &strides, (first - memory) as usize))
    }
}
