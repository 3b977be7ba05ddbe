//! The one way round for an operation that has no kernel: its operands go to the host, and its results come back.

use strida_core::op::{Inferred, Op};
use strida_core::{Activity, Contents, Layout, Operand, Output, Result, Spec, Storage};

use crate::job::Job;
use crate::kernels::copy;
use crate::transfer;
use crate::view::{Origin, View};

/// A view whose elements are fewer than this fraction of what they span is packed before it is copied.
const SPARSE: usize = 2;

pub(crate) fn run(job: &mut Job<'_>, op: &Op<'_>, inputs: &[View], outputs: &[View]) -> Result<()> {
    Activity::count(|counts| counts.host_runs += 1);
    let host = &job.gpu.host;
    let fetched = inputs.iter().map(|input| fetch(job, input)).collect::<Result<Vec<_>>>()?;
    let operands: Vec<_> = (inputs.iter().zip(&fetched))
        .map(|(input, fetched)| match (&input.origin, fetched) {
            (_, Some((layout, storage))) => Operand::stored(Spec { dtype: input.dtype, layout }, storage),
            (Origin::Constant(constant), None) => Operand::constant(constant),
            _ => unreachable!("only a kernel has a counter among its operands"),
        })
        .collect();

    let mut results = Vec::new();
    for result in 0..outputs.len() {
        let Inferred { dtype, layout } = op.infer(&operands, result)?;
        // SAFETY: the layout is packed, so the run below writes every byte.
        results.push((unsafe { host.allocate(host, layout.len() * dtype.size()) }?, dtype, layout));
    }
    let places: Vec<_> =
        results.iter().map(|(storage, dtype, layout)| Output::new(Spec { dtype: *dtype, layout }, storage)).collect();
    // SAFETY: the outputs are what the rule gave for these operands, and nothing else has seen them.
    unsafe { host.execute(host, op, &operands, &places) }?;

    for ((storage, dtype, layout), output) in results.iter().zip(outputs) {
        let arrived = job.scratch(*dtype, &[layout.len()], &[0])?;
        let bytes = storage.as_bytes().expect("the storage is on the host");
        transfer::upload(arrived.block().expect("scratch is stored"), Contents::Copy(bytes))?;
        copy(job, &View::new(*dtype, layout, arrived.origin), output)?;
    }
    Ok(())
}

/// The elements of `view` on the host, if they are stored.
fn fetch(job: &mut Job<'_>, view: &View) -> Result<Option<(Layout, Storage)>> {
    if view.block().is_none() {
        return Ok(None);
    }
    let (host, size, mut view) = (&job.gpu.host, view.dtype.size(), view.clone());
    if view.len() > 0 && view.span().len() > SPARSE * view.unbroadcast().len() {
        let packed = job.scratch_like(view.dtype, &view)?;
        copy(job, &view.unbroadcast(), &packed.unbroadcast())?;
        packed.block().expect("scratch is stored").doubts().join(&view.block().expect("it is stored").doubts());
        view = packed;
    }
    job.commit()?;
    let layout = Layout::spanning("download", &view.shape, &view.strides)?;
    let mut storage = host.upload(host, Contents::Zeros(layout.end() * size))?;
    let bytes = storage.as_mut_bytes().expect("the storage is new, and on the host");
    transfer::download(view.block().expect("it is stored"), view.span().start * size, bytes)?;
    Ok(Some((layout, storage)))
}
