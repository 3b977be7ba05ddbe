//! A WebAssembly module for `check.mjs`, which gives it matrices and compares its results with plain loops.
#![cfg(target_family = "wasm")]

#[path = "../engine/catalogue.rs"]
mod catalogue;

use strida::prelude::*;
use strida::{Buffer, Context, CpuOptions, ErrorKind, Result};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Fills `len` numbers with those of an operand.
    fn fill(operand: usize, numbers: *mut f64, len: usize);
    /// Takes the `len` numbers of a named result.
    fn check(name: *const u8, name_len: usize, numbers: *const f64, len: usize);
    /// Takes the message of a panic.
    fn fail(text: *const u8, len: usize);
}

fn matrix(operand: usize, side: usize) -> Result<Tensor> {
    let mut numbers = vec![0.0; side * side];
    // SAFETY: the host writes that many numbers, and no more.
    unsafe { fill(operand, numbers.as_mut_ptr(), numbers.len()) };
    Tensor::from_vec(numbers, [side, side])
}

fn report(name: &str, result: Result<Tensor>) -> Result<()> {
    let numbers = result.cast(DType::F64).to_vec::<f64>()?;
    // SAFETY: the host only reads them.
    unsafe { check(name.as_ptr(), name.len(), numbers.as_ptr(), numbers.len()) };
    Ok(())
}

fn formulas(side: usize) -> Result<()> {
    let (a, b) = (matrix(0, side)?, matrix(1, side)?);
    report("fused", (&a * b.transpose()).add(1).tanh().exp())?;
    report("sums", a.sum(0))?;
    report("product", a.matmul(&b))?;
    report("single product", a.cast(DType::F32).matmul(&b.cast(DType::F32)?))?;
    report("integers", (&a * 1e6).cast(DType::I64).pow(3).remainder(1009))?;
    report("sorted", a.reshape([-1]).sort(0))?;
    report("softmax", nn::softmax(&a, 1))?;
    report("cosines", fft::fft(&a.slice(s![0])?, 0).real())?;
    report("solved", linalg::solve(&a, &a.matmul(&b)?))?;

    let buffer = Buffer::new(a.clone())?;
    buffer.slice(s![1..])?.write(buffer.read().slice(s![..-1]))?;
    report("shifted", buffer.read())?;

    // There are no threads and no clock here, and asking for them does no harm.
    let threaded = Context::cpu(CpuOptions { threads: 4, ..CpuOptions::default() });
    let (product, profile) = strida::profile(|| threaded.scope(|| threaded.upload(&a).matmul(&b)));
    assert!(profile.calls() > 0);
    report("product", product)
}

/// Every family of operations runs, and gives the same values if it is compiled.
fn families(side: usize) -> Result<()> {
    let (a, b, i) = (matrix(0, side)?, matrix(1, side)?, Tensor::arange(0, side, 1, DType::I64).flip([0])?);
    for (name, operation) in catalogue::for_device(false) {
        let compiled = strida::compile(|[a, b, i]: [Tensor; 3]| operation(&a, &b, &i));
        let (eager, compiled) = (operation(&a, &b, &i).copy()?, compiled.call(&[&a, &b, &i]).copy()?);
        let same = eager.equal(&compiled).logical_or(eager.isnan().logical_and(compiled.isnan()));
        assert!(same.all(..).item::<bool>()?, "{name}");
    }
    catalogue::SHAPED_BY_VALUES.iter().try_for_each(|(_, operation)| operation(&a, &b, &i).map(drop))
}

/// Reports every formula on matrices of `side`.
#[unsafe(no_mangle)]
pub extern "C" fn run(side: usize) {
    std::panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        // SAFETY: the host only reads it.
        unsafe { fail(text.as_ptr(), text.len()) }
    }));
    formulas(side).and_then(|()| families(side)).unwrap();
    assert_eq!(Tensor::zeros([1 << 16, 1 << 16], DType::U8).unwrap_err().kind(), ErrorKind::Shape);
}
