//! Devices, and the memory that tensors hold on them.

use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustler::{Atom, Env, Term};
use strida::{Context, CpuOptions, Result, Tensor};

use crate::argument::Argument;
use crate::binary;
use crate::call::{Call, Outcome, Stop, operations};
use crate::handle::Shared;
use crate::reply::Reply;
use crate::work::Work;

/// The context of `:cpu`. Unless a count is given, it leaves a core to the VM: a scheduler that waits for work keeps
/// yielding its core, and if every core is busy it wakes its processes tenths of a second late.
static HOST: LazyLock<Context> = LazyLock::new(|| {
    let usual = CpuOptions::default();
    let is_set = |name| std::env::var_os(name).is_some_and(|count| !count.is_empty());
    let spared = usize::from(!is_set("STRIDA_NUM_THREADS") && !is_set("OMP_NUM_THREADS"));
    Context::cpu(CpuOptions { threads: (usual.threads - spared).max(1), ..usual })
});
/// Whether new tensors are made on the host. Finding out may start a GPU, so only a dirty scheduler does.
static DEFAULT_IS_HOST: OnceLock<bool> = OnceLock::new();
/// The contexts that tensors have been in, the host's aside.
static VISITED: Mutex<Vec<Context>> = Mutex::new(Vec::new());

mod atoms {
    rustler::atoms!(cpu);
}

operations! {
    devices() [Work::Waiting] => Ok(strida::devices().into_iter().map(Name).collect::<Vec<_>>());
    to_device(x: Shared, device: Name) [device.work()] => {
        let context = device.context().map_err(|error| error.during("to_device"))?;
        if x.context().device() == context.device() { Ok(Tensor::clone(&x)) } else { x.to_context(&context) }
    };
    threads() [Work::Free] => Ok(HOST.threads());
    memory(device: Name) [device.work()] => {
        let memory = device.context()?.memory_use();
        Ok((memory.live, memory.pooled, memory.peak))
    };
    release_memory(device: Name) [Work::Waiting] => device.context().map(|context| context.release_memory());
}

/// The bytes that tensors keep alive, on every device.
#[rustler::nif]
fn held_bytes() -> usize {
    let visited = VISITED.lock().unwrap_or_else(PoisonError::into_inner);
    let owned: usize = visited.iter().chain([&*HOST]).map(|context| context.memory_use().live).sum();
    owned + binary::borrowed_bytes()
}

pub(crate) fn find_default() {
    DEFAULT_IS_HOST.get_or_init(|| Context::current().is_host());
}

pub(crate) fn default_is_known_host() -> bool {
    DEFAULT_IS_HOST.get() == Some(&true)
}

/// Runs `job`, whose new tensors are made on the default device.
#[inline]
pub(crate) fn on_default(job: &mut dyn FnMut()) {
    if default_is_known_host() { HOST.enter(job) } else { job() }
}

/// The values of `x`: computed, on the host and in row-major order.
pub(crate) fn readable(x: &Tensor) -> Result<Tensor> {
    let x = x.contiguous()?;
    if x.context().is_host() { x.eval() } else { x.to_context(&HOST)?.eval() }
}

/// The name of the device of `context`, whose memory counts from now on.
#[inline]
pub(crate) fn visit(env: Env<'_>, context: &Context) -> Atom {
    if context.is_host() {
        return atoms::cpu();
    }
    let mut visited = VISITED.lock().unwrap_or_else(PoisonError::into_inner);
    if !visited.contains(context) {
        visited.push(context.clone());
    }
    atom(env, context.device())
}

fn atom(env: Env<'_>, name: &str) -> Atom {
    Atom::from_str(env, name).expect("a device's name is short")
}

/// A device's name, which is an atom in Elixir.
struct Name(String);

impl Name {
    fn context(&self) -> Result<Context> {
        if self.0 == HOST.device() { Ok(HOST.clone()) } else { Context::named(&self.0) }
    }

    /// The work of reaching the device. A tensor that leaves a GPU makes its call wait in any case.
    fn work(&self) -> Work {
        if self.0 == HOST.device() { Work::Free } else { Work::Waiting }
    }
}

impl<'a> Argument<'a> for Name {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        term.atom_to_string().map(Name).map_err(|_| Stop::Expected("a device, such as :cpu or :gpu", term))
    }
}

impl Reply for Name {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        Ok(atom(call.env(), &self.0).to_term(call.env()))
    }
}
