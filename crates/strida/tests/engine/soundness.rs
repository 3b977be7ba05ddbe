//! Safe calls that come close to undefined behaviour: odd bools, any strides, panics and shared outputs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use strida::prelude::*;
use strida::{Access, BinaryOp, Buffer, Combine, Context, CpuOptions, Result, TensorType, Top, UnaryOp, Unique};
use strida::{Interpolation, Side, c64, concat, prepare};
use strida_core::Storage;

use crate::draw;
use crate::naive::assert_identical;

fn assert_same_outcome(got: Result<Tensor>, expected: Result<Tensor>, what: &str) {
    match (got, expected) {
        (Ok(got), Ok(expected)) => assert_identical(&got, &expected, what),
        (got, expected) => assert_eq!(got.err().map(|error| error.kind()), expected.err().map(|error| error.kind())),
    }
}

type OnBools = fn(&Tensor, &Tensor) -> Result<Tensor>;

macro_rules! on_bools {
    ($x:ident, $y:ident; $($body:expr,)*) => {
        &[$((stringify!($body), |$x, $y| {
            let _ = $y;
            $body
        }),)*]
    };
}

/// They take two matrices of bools with one shape.
const ON_BOOLS: &[(&str, OnBools)] = on_bools! { x, y;
    x.select(x, y),
    x.select(1.5, y.cast(DType::F16)),
    x.clamp(y, x),
    x.sum(0).add(x.prod(0)).add(x.count_nonzero(..)),
    x.mean(1).add(x.var(1, 0.0)),
    x.max(1).equal(y.min(1)).cast(DType::U8),
    x.any(0).cast(DType::U8).add(y.all(0).cast(DType::U8)),
    x.argmax(0).add(y.argmin(0)),
    x.argmax(1).add(y.argmin(1)).add(x.argmax(..)),
    x.cumulative_sum(1).add(y.cumulative_prod(0)),
    x.cumulative_max(0).cast(DType::U8).add(y.cumulative_min(1).cast(DType::U8)),
    x.diff(1),
    x.sort(1),
    x.argsort(1).add(y.argsort(0)),
    x.top_k(2, 1, Top::default()).map(|(_, positions)| positions),
    x.slice(s![0]).sort(0).searchsorted(y, Side::default(), None),
    x.quantile(0.7, 1, Interpolation::Linear),
    x.unique(Unique { counts: true, ..Unique::default() }).map(|distinct| distinct.counts.unwrap()),
    x.unique(Unique { axis: Some(1), inverse: true, ..Unique::default() }).map(|distinct| distinct.inverse.unwrap()),
    x.isin(y.slice(s![0, ..1])),
    x.reshape([-1]).bincount(None, 0),
    x.array_equal(&x.not_equal(false)?, false).and_then(Tensor::new),
    x.nonzero(),
    x.index(at![y.clone()]),
    x.compress(&y.slice(s![0])?, 1),
    x.slice(s![0]).repeat(y.slice(s![0]), 0),
    x.scatter_along(&y.cast(DType::I64)?, y, 0, Combine::Add),
    x.scatter_along(&y.cast(DType::I64)?, y, 1, Combine::Min),
    x.matmul(&y.transpose()),
    concat(&[x, y], 1).pad(&[(1, 1).into(); 2], true).tril(2).sum(1),
    nn::max_pool(&x.slice(s![NewAxis, NewAxis])?, &[2, 2], Default::default()).cast(DType::U8),
    {
        let (q, k) = (x.cast(DType::F32)?, x.transpose().cast(DType::F32).slice(s![.., ..1])?);
        nn::attention(&q.slice(s![.., ..1])?, &k, &k, nn::Attention { mask: Some(y), ..Default::default() })
    },
};

#[test]
fn a_true_bool_acts_the_same_whatever_its_byte() {
    let mut rng = Rng::with_seed(1);
    for shape in [[2, 3], [19, 70], [33, 700]] {
        let mut draw = || {
            let bytes: Vec<_> =
                (0..shape[0] * shape[1]).map(|_| draw::pick(&mut rng, &[0, 0, 1, 2, 128, 255])).collect();
            let clean: Vec<_> = bytes.iter().map(|&byte| byte != 0).collect();
            [Tensor::from_bytes(&bytes, DType::Bool, shape).unwrap(), Tensor::from_vec(clean, shape).unwrap()]
        };
        let ([x, clean_x], [y, clean_y]) = (draw(), draw());
        let check = |what: &str, operation: &dyn Fn(&Tensor, &Tensor) -> Result<Tensor>| {
            assert_same_outcome(operation(&x, &y), operation(&clean_x, &clean_y), what);
        };
        ON_BOOLS.iter().for_each(|(name, operation)| check(name, operation));
        DType::ALL.into_iter().for_each(|dtype| check(dtype.name(), &|x, _| x.cast(dtype)));
        UnaryOp::ALL.iter().for_each(|&op| check(op.name(), &|x, _| x.unary(op).cast(DType::F64)));
        for &op in BinaryOp::ALL {
            check(op.name(), &|x, y| strida::binary(op, x, y).cast(DType::C128));
        }
        assert_eq!(x.to_string(), clean_x.to_string());
        assert_eq!(x.to_vec::<bool>().unwrap(), clean_x.iter::<bool>().unwrap().collect::<Vec<_>>());
        assert!(x.as_slice::<bool>().is_err());
    }
}

#[test]
fn storage_never_lends_the_vector_whose_bools_may_have_become_invalid() {
    let mut storage = Storage::from_vec(&Context::default(), vec![true]).unwrap();
    storage.as_mut_bytes().unwrap()[0] = 2;
    assert!(storage.handle::<Vec<bool>>().is_none() && storage.into_vec::<bool>().is_err());
}

#[test]
#[should_panic(expected = "the bytes are in the storage")]
fn a_download_from_an_offset_that_wraps_is_refused() {
    let context = Context::default();
    let storage = Storage::from_vec(&context, vec![0_u8; 16]).unwrap();
    _ = (*context).download(&storage, usize::MAX - 7, &mut [0; 8]);
}

#[test]
fn any_strides_are_refused_or_read_their_own_positions() {
    const LEN: i128 = 600;
    let (mut rng, mut accepted) = (Rng::with_seed(2), 0);
    let stored = Tensor::arange(0, LEN as i64, 1, DType::I32).unwrap();
    let wild = [isize::MIN, isize::MIN + 1, -(1 << 30), isize::MAX / 4 + 1, isize::MAX / 2 + 1, isize::MAX];
    for _ in 0..3000 {
        let shape: Vec<_> = (0..rng.usize(..4)).map(|_| draw::pick(&mut rng, &[1, 1, 2, 3, 5, 17, 70])).collect();
        let mut number =
            |most: isize| if rng.u8(..8) == 0 { draw::pick(&mut rng, &wild) } else { rng.isize(-most..most) };
        let (strides, offset): (Vec<_>, _) = (shape.iter().map(|_| number(9)).collect(), number(300));
        let positions = shape.iter().zip(&strides).fold(vec![LEN / 2 + offset as i128], |outer, (&len, &stride)| {
            outer.iter().flat_map(|base| (0..len as i128).map(move |index| base + index * stride as i128)).collect()
        });
        let is_inside = positions.iter().all(|position| (0..LEN).contains(position));
        let view = stored.slice(s![LEN as usize / 2..]).unwrap().as_strided(&shape, &strides, offset);
        assert_eq!(view.is_ok(), is_inside, "{shape:?} by {strides:?} from {offset}");
        let Ok(view) = view else { continue };

        accepted += 1;
        assert!(view.to_vec::<i32>().unwrap().into_iter().map(i128::from).eq(positions.iter().copied()));
        assert_eq!(view.transpose().sum(..).item::<i64>().map(i128::from).unwrap(), positions.iter().sum());
        // A write through a view that repeats elements would race with itself.
        let buffer = Buffer::new(stored.clone()).unwrap();
        let target = buffer.as_strided(&shape, &strides, offset + LEN as isize / 2).unwrap();
        let mut expected: Vec<_> = (0..LEN as i32).collect();
        if target.update(BinaryOp::Add, 1000).is_ok() {
            positions.iter().for_each(|&position| expected[position as usize] += 1000);
        }
        assert_eq!(buffer.read().to_vec::<i32>().unwrap(), expected);
    }
    assert!(accepted > 1000);
}

#[test]
fn outputs_that_share_memory_with_anything_get_their_own() {
    for side in [4, 200] {
        let values = || Tensor::arange(0, side * side, 1, DType::I32).reshape([side, side]).unwrap();
        let function = |x: Tensor| Ok([x.transpose().add(1)?.contiguous()?, x.matmul(&x)?]);
        let (x, expected) = (values(), function(values()).unwrap());
        let kernel = prepare(TensorType::of(&x), function).unwrap();
        let (other, row) = (values(), values().slice(s![0]).copy().unwrap());
        for mut outputs in [
            [x.clone(), x.transpose()],
            [other.clone(), other],
            [row.broadcast_to([side; 2]).unwrap(), values().as_strided([side; 2], [1, 1], 0).unwrap()],
        ] {
            kernel.run_into(&[&x], &mut outputs).unwrap();
            outputs.iter().zip(&expected).for_each(|(got, expected)| assert_identical(got, expected, "an output"));
            assert_identical(&x, &values(), "the operand");
        }
    }
}

#[test]
fn a_panic_on_a_worker_leaves_the_kernel_and_its_memory_sound() {
    let context = Context::cpu(CpuOptions { threads: 2, ..CpuOptions::default() });
    let (caller, has_panicked) = (std::thread::current().id(), Arc::new(AtomicBool::new(false)));
    let once = move |x: i32| {
        if std::thread::current().id() != caller && !has_panicked.swap(true, Relaxed) {
            resume_unwind(Box::new("from a worker"));
        }
        while !has_panicked.load(Relaxed) {
            std::thread::yield_now();
        }
        -x
    };
    context.enter(|| {
        let x = Tensor::arange(0, 100_000, 1, DType::I32).unwrap();
        let kernel = prepare(TensorType::of(&x), |x| x.flip([0]).add(1).map_elements(once.clone()).sort(0)).unwrap();
        let mut output = x.copy().unwrap();
        let panic = catch_unwind(AssertUnwindSafe(|| kernel.run_into(&[&x], &mut output))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"from a worker"));
        assert_identical(&output, &x, "the output");

        kernel.run_into(&[&x], &mut output).unwrap();
        assert_identical(&output, &(&x - 100_000).unwrap(), "the next run");
    });
    assert_eq!(context.memory_use().live, 0);
}

#[test]
fn memory_is_not_donated_to_a_dtype_that_it_is_not_aligned_for() {
    const LEN: usize = 1 << 15;
    let mut words = vec![0_u64; LEN + 1];
    let first = words.as_mut_ptr().cast::<u8>().wrapping_add(align_of::<c64>());
    // SAFETY: the elements lie within the vector, which is the release handle.
    let z = unsafe { Tensor::from_foreign(first, DType::C64, &[LEN], &[1], Access::Owned, words) }.unwrap();
    let pending = z.add(1).abs().cast(DType::F64).unwrap();
    drop(z);
    assert_eq!(pending.eval().sum(..).item::<f64>().unwrap(), LEN as f64);
}
