//! Tensors from nested lists, and back.

use rustler::{Env, Term};
use strida::{DType, Error, Result, Scalar, Tensor};
use strida_core::layout::MAX_RANK;
use strida_core::reserve::check_room;
use strida_core::{Constant, PerAxis, error};

use crate::argument::{Argument, Shape, each};
use crate::call::{Call, Outcome, operations};
use crate::handle::Shared;
use crate::reply::Reply;
use crate::work::{TERM, Work, extent};
use crate::{device, number};

/// A cell of a list and a float in it, in bytes.
const ITEM_BYTES: usize = 32;

operations! {
    tensor(values: Values) [Work::Free] => values.tensor(&values.shape);
    buffer(values: Values, shape: Shape) [Work::Waiting] => values.tensor(&shape)?.to_gpu();
    to_list(x: Shared) [Work::over(&x, TERM)] => Lists::of(&x);
    to_number(x: Shared) [Work::Additions(0)] => x.to_scalar().map_err(|error| error.during("to_number"));
}

/// Two arguments: a number or nested lists of them, and a dtype or `nil`.
struct Values {
    name: &'static str,
    bytes: Vec<u8>,
    dtype: DType,
    shape: PerAxis<usize>,
}

impl Values {
    fn tensor(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_bytes(&self.bytes, self.dtype, shape).map_err(|error| error.during(self.name))
    }
}

impl<'a> Argument<'a> for Values {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let (name, asked, shape) = (call.name, call.argument::<Option<DType>>()?, leading_shape(term, call)?);
        call.afford(extent(&shape).saturating_mul(TERM))?;
        // Lists that share their levels may stand for more than can be walked, so memory is asked for first.
        let mut bytes = Vec::new();
        let mut reserve = |size: usize| {
            let total = extent(&shape).saturating_mul(size);
            bytes.try_reserve_exact(total).map_err(|_| Error::out_of_memory(total).during(name))
        };
        reserve(asked.map_or(1, DType::size))?;
        let dtype = asked.map_or_else(|| infer(term, &shape, call), Ok)?;
        reserve(dtype.size())?;
        walk(term, &shape, call, &mut |value| {
            Constant::new(name, value, dtype).map(|element| bytes.extend_from_slice(element.bytes()))
        })?;
        Ok(Values { name, bytes, dtype, shape })
    }
}

/// The lengths of `term`, of its first item, of that one's first item, and so on.
fn leading_shape<'a>(mut term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, PerAxis<usize>> {
    let mut shape = PerAxis::new();
    while term.is_list() {
        if shape.len() == MAX_RANK {
            return Err(error!(Shape, call.name, "the lists nest more than {MAX_RANK} deep").into());
        }
        shape.push(each(term, call, |_, _| Ok(()))?);
        let Ok((first, _)) = term.list_get_cell() else { break };
        term = first;
    }
    Ok(shape)
}

/// The dtype for the highest kind of number in `term`. Floats have 32 bits, as they do in Nx.
fn infer<'a>(term: Term<'a>, shape: &[usize], call: &mut Call<'a>) -> Outcome<'a, DType> {
    let mut highest = None;
    walk(term, shape, call, &mut |value| {
        highest = highest.max(Some(value.kind()));
        Ok(())
    })?;
    Ok(match highest {
        Some(strida::Kind::Bool) => DType::Bool,
        Some(strida::Kind::Integer) => DType::I64,
        Some(strida::Kind::Float) | None => DType::F32,
        Some(strida::Kind::Complex) => DType::C64,
    })
}

/// Passes the numbers in `term`, which must have `shape`, to `visit` in order.
fn walk<'a>(
    term: Term<'a>,
    shape: &[usize],
    call: &mut Call<'a>,
    visit: &mut impl FnMut(Scalar) -> Result<()>,
) -> Outcome<'a, ()> {
    let name = call.name;
    let ragged = || error!(Shape, name, "the lists are ragged: expected an item of shape {shape:?}").into();
    match (shape.split_first(), term.is_list()) {
        (None, false) => Ok(visit(Scalar::read(term, call)?)?),
        (Some((&len, inner)), true) => {
            let mut left = len;
            each(term, call, |item, call| {
                left = left.checked_sub(1).ok_or_else(ragged)?;
                walk(item, inner, call, visit)
            })?;
            if left == 0 { Ok(()) } else { Err(ragged()) }
        }
        _ => Err(ragged()),
    }
}

/// A tensor on the host and in row-major order, which becomes nested lists.
struct Lists(Tensor);

impl Lists {
    fn of(x: &Tensor) -> Result<Lists> {
        // The axes after an empty one make no lists.
        let listed = x.shape().iter().position(|&len| len == 0).unwrap_or(x.rank());
        check_room("to_list", extent(&x.shape()[..listed]), ITEM_BYTES)?;
        device::readable(x).map(Lists)
    }
}

impl Reply for Lists {
    fn reply<'a>(self, call: &mut Call<'a>) -> Outcome<'a, Term<'a>> {
        Ok(nest(call.env(), self.0.as_bytes()?, self.0.dtype(), self.0.shape()))
    }
}

fn nest<'a>(env: Env<'a>, bytes: &[u8], dtype: DType, shape: &[usize]) -> Term<'a> {
    let Some((&len, inner)) = shape.split_first() else {
        return number::encode(env, Constant::from_bytes(dtype, bytes).value());
    };
    let size = bytes.len() / len.max(1);
    let item = |index: usize| nest(env, &bytes[index * size..][..size], dtype, inner);
    (0..len).rev().fold(Term::list_new_empty(env), |list, index| list.list_prepend(item(index)))
}
