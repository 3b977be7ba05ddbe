//! Devices, and the memory that tensors hold on them.

use std::sync::{Mutex, OnceLock, PoisonError};

use rustler::{Atom, Env, Term};
use strida::{Context, Result, Tensor};

use crate::argument::Argument;
use crate::binary;
use crate::call::{Call, Outcome, Stop, operations};
use crate::handle::Shared;
use crate::reply::Reply;
use crate::work::Work;

/// Whether new tensors are made on the host. Finding out may start a GPU, so only a dirty scheduler does.
static DEFAULT_IS_HOST: OnceLock<bool> = OnceLock::new();
/// The contexts that tensors have been in, the host's aside.
static VISITED: Mutex<Vec<Context>> = Mutex::new(Vec::new());

mod atoms {
    rustler::atoms!(cpu);
}

operations! {
    devices() [Work::Waiting] => Ok(strida::devices().into_iter().map(Name).collect::<Vec<_>>());
    to_device(x: Shared, device: Name) [device.work()] => x.to_device(&device.0);
    memory(device: Name) [device.work()] => {
        let memory = Context::named(&device.0)?.memory_use();
        Ok((memory.live, memory.pooled, memory.peak))
    };
    release_memory(device: Name) [Work::Waiting] => Context::named(&device.0).map(|context| context.release_memory());
}

/// The bytes that tensors keep alive, on every device.
#[rustler::nif]
fn held_bytes() -> usize {
    let visited = VISITED.lock().unwrap_or_else(PoisonError::into_inner);
    let owned: usize = visited.iter().chain([&Context::default()]).map(|context| context.memory_use().live).sum();
    owned + binary::borrowed_bytes()
}

pub(crate) fn find_default() {
    DEFAULT_IS_HOST.get_or_init(|| Context::current().is_host());
}

pub(crate) fn default_is_known_host() -> bool {
    DEFAULT_IS_HOST.get() == Some(&true)
}

/// The values of `x`: computed, on the host and in row-major order.
pub(crate) fn readable(x: &Tensor) -> Result<Tensor> {
    x.contiguous()?.to_cpu()?.eval()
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
    /// The work of reaching the device. A tensor that leaves a GPU makes its call wait in any case.
    fn work(&self) -> Work {
        if self.0 == Context::default().device() { Work::Free } else { Work::Waiting }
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
