//! The native functions of the Elixir library in `elixir/`. They convert arguments, results and errors, and no more.
//!
//! Every operation is a row in a table, and Elixir calls it by name through [`run`], on a normal scheduler. If it
//! would take long, nothing is done: the answer names a dirty scheduler, and Elixir calls again there.

mod argument;
mod binary;
mod call;
mod contract;
mod create;
mod device;
mod elementwise;
mod fft;
mod handle;
mod index;
mod io;
mod linalg;
mod movement;
mod nested;
mod nn;
mod number;
mod random;
mod reduce;
mod reply;
mod work;

use std::sync::OnceLock;

use rustler::sys::ErlNifTerm;
use rustler::{Atom, Env, NifResult, Term};

use crate::call::{Call, Lane, Operation};

const FAMILIES: &[&[Operation]] = &[
    binary::OPERATIONS,
    contract::OPERATIONS,
    create::OPERATIONS,
    device::OPERATIONS,
    elementwise::BINARY,
    elementwise::OPERATIONS,
    elementwise::UNARY,
    fft::OPERATIONS,
    handle::OPERATIONS,
    index::OPERATIONS,
    io::OPERATIONS,
    linalg::OPERATIONS,
    movement::OPERATIONS,
    nested::OPERATIONS,
    nn::OPERATIONS,
    random::OPERATIONS,
    reduce::OPERATIONS,
];

/// Every operation, in the order of the words that stand for their names in this VM.
static BY_NAME: OnceLock<Vec<(ErlNifTerm, Operation)>> = OnceLock::new();

fn dispatch<'a>(lane: Lane, name: Atom, arguments: Term<'a>) -> NifResult<Term<'a>> {
    let operations = BY_NAME.get().ok_or(rustler::Error::BadArg)?;
    let place = operations.binary_search_by_key(&name.as_c_arg(), |row| row.0).map_err(|_| rustler::Error::BadArg)?;
    let (name, run) = operations[place].1;
    Ok(Call::new(lane, name, arguments).answer(run))
}

#[rustler::nif]
fn run<'a>(name: Atom, arguments: Term<'a>) -> NifResult<Term<'a>> {
    dispatch(Lane::Normal, name, arguments)
}

#[rustler::nif(schedule = "DirtyCpu")]
fn run_dirty_cpu<'a>(name: Atom, arguments: Term<'a>) -> NifResult<Term<'a>> {
    dispatch(Lane::DirtyCpu, name, arguments)
}

#[rustler::nif(schedule = "DirtyIo")]
fn run_dirty_io<'a>(name: Atom, arguments: Term<'a>) -> NifResult<Term<'a>> {
    dispatch(Lane::DirtyIo, name, arguments)
}

fn load(env: Env<'_>, _: Term<'_>) -> bool {
    let row = |&operation: &Operation| Ok((Atom::from_str(env, operation.0)?.as_c_arg(), operation));
    let Ok(mut operations) = FAMILIES.iter().copied().flatten().map(row).collect::<NifResult<Vec<_>>>() else {
        return false;
    };
    operations.sort_unstable_by_key(|row| row.0);
    let names_differ = operations.windows(2).all(|pair| pair[0].0 != pair[1].0);
    BY_NAME.get_or_init(|| operations);
    names_differ
}

rustler::init!("Elixir.Strida.Native", load = load);
