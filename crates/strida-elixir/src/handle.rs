//! `%Strida.Tensor{}`: a resource that holds a tensor until it is freed or collected, beside its type, shape and device.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustler::{Encoder, Resource, ResourceArc, Term};
use strida::Tensor;

use crate::argument::{Argument, List, dtype_atom};
use crate::call::{Call, Outcome, Stop, operations};
use crate::device;
use crate::reply::Reply;
use crate::work::Work;

mod atoms {
    rustler::atoms!(__struct__, device, shape, reference = "ref", dtype = "type", module = "Elixir.Strida.Tensor");
}

/// A tensor as an argument. The call shares it, so it may be freed meanwhile, and the lock is never held for long.
pub(crate) type Shared = Arc<Tensor>;

struct Handle(Mutex<Option<Shared>>);

#[rustler::resource_impl]
impl Resource for Handle {}

impl Handle {
    fn of(term: Term<'_>) -> Outcome<'_, &Handle> {
        let resource = term.map_get(atoms::reference()).ok().and_then(|reference| reference.try_get_resource());
        resource.ok_or(Stop::Expected("a tensor of this node", term))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Shared>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Argument<'a> for Shared {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let tensor = Handle::of(term)?.lock().clone().ok_or(Stop::Freed)?;
        call.meet(&tensor);
        Ok(tensor)
    }
}

impl Reply for Tensor {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        // A view has no memory of its own, nor has an expression until it runs.
        if !self.is_pending() && (self.can_mut() || self.is_borrowed()) {
            call.charge(self.len() * self.dtype().size());
        }
        let env = call.env();
        let shape = self.shape().iter().rev().fold(Term::list_new_empty(env), |list, len| list.list_prepend(len));
        let (dtype, device) = (dtype_atom(self.dtype()), device::visit(env, self.context()));
        let reference = ResourceArc::new(Handle(Mutex::new(Some(Arc::new(self))))).encode(env);
        let keys = [atoms::__struct__(), atoms::dtype(), atoms::shape(), atoms::device(), atoms::reference()];
        let values = [atoms::module().to_term(env), dtype.to_term(env), shape, device.to_term(env), reference];
        Ok(Term::map_from_term_arrays(env, &keys.map(|key| key.to_term(env)), &values).expect("the keys differ"))
    }
}

/// A handle that may have been freed, and the work of freeing it.
struct Freeing<'a>(&'a Handle, Work);

impl<'a> Argument<'a> for Freeing<'a> {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        let handle = Handle::of(term)?;
        let work = match &*handle.lock() {
            Some(tensor) if !tensor.context().is_host() => Work::Waiting,
            // Unmapping takes time by the page.
            tensor => Work::Additions(tensor.as_ref().map_or(0, |tensor| tensor.len() / 16)),
        };
        Ok(Freeing(handle, work))
    }
}

impl Freeing<'_> {
    fn free(&self) {
        let tensor = self.0.lock().take();
        // The lock has been released by now.
        drop(tensor);
    }
}

operations! {
    free(x: Freeing<'_>) [x.1] => {
        x.free();
        Ok(())
    };
    eval(tensors: List<Shared>) [Work::Additions(0)] => {
        strida::eval(&tensors)?;
        tensors.iter().try_for_each(|x| x.wait().map(drop))
    };
    byte_size(x: Shared) [Work::Free] => Ok(x.len() * x.dtype().size());
    is_borrowed(x: Shared) [Work::Free] => Ok(x.is_borrowed());
}
