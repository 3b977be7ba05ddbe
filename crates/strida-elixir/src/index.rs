//! Indexing by integers, ranges and tensors.

use rustler::types::atom;
use rustler::{Atom, Term};
use strida::{Combine, Index, Selector, Tensor};

use crate::argument::{Argument, Several, choices};
use crate::call::{Call, Outcome, Stop, operations};
use crate::handle::Shared;
use crate::movement::length;
use crate::number::Operand;
use crate::work::{MOVE, Work, extent};

/// What it costs, in additions, to reach an element through an index.
const GATHER: usize = 4 * MOVE;

mod atoms {
    rustler::atoms!(new_axis, ellipsis);
}

choices!(Combine { set: Set, add: Add, multiply: Multiply, max: Max, min: Min });

operations! {
    slice(x: Shared, selectors: Several<Selector>) [selecting(&x, &selectors)] => {
        let basic = |selector: &Selector| if let Selector::Basic(index) = selector { Some(*index) } else { None };
        selectors.iter().map(basic).collect::<Option<Vec<_>>>().map_or_else(|| x.index(&selectors), |view| x.slice(view))
    };
    put_slice(x: Shared, selectors: Several<Selector>, value: Operand)
        [Work::over(&x, MOVE).and(selecting(&x, &selectors))] => {
        let mut result = Tensor::clone(&x);
        result.index_assign(&selectors, &value).map(|()| result)
    };
    take(x: Shared, indices: Shared, axis: isize) [taking(&x, &indices, axis)] => x.take(&indices, axis);
    take_along_axis(x: Shared, indices: Shared, axis: isize) [taking(&x, &indices, axis)]
        => x.take_along_axis(&indices, axis);
    index_add(x: Shared, indices: Shared, updates: Operand, axis: isize)
        [Work::over(&x, MOVE).and(taking(&x, &indices, axis))]
        => x.index_add(&indices, &updates, axis);
    scatter_along(x: Shared, indices: Shared, updates: Operand, axis: isize, combine: Combine)
        [Work::over(&x, MOVE).and(Work::over(&indices, GATHER))]
        => x.scatter_along(&indices, &updates, axis, combine);
    nonzero(x: Shared) [Work::over(&x, GATHER).times(x.rank())] => x.nonzero();
}

fn taking(x: &Tensor, indices: &Tensor, axis: isize) -> Work {
    Work::over(indices, GATHER).times(extent(x.shape()) / length(x, axis).max(1))
}

/// Integers and ranges give a view. Each element of a tensor of indices may select all of `x`.
fn selecting(x: &Tensor, selectors: &[Selector]) -> Work {
    let count = |selector: &Selector| if let Selector::Tensor(indices) = selector { Some(indices.len()) } else { None };
    let selections = selectors.iter().filter_map(count).reduce(usize::saturating_mul);
    selections.map_or(Work::Free, |selections| Work::over(x, GATHER).times(selections))
}

impl<'a> Argument<'a> for Selector {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        const EXPECTED: &str = "an index: an integer, a range, a tensor, :new_axis or :ellipsis";
        let field = |key: Atom| term.map_get(key).and_then(Term::decode::<isize>);
        Ok(if let Ok(position) = term.decode() {
            Index::At(position).into()
        } else if let [Ok(first), Ok(last), Ok(step)] = [atom::first(), atom::last(), atom::step()].map(field) {
            // A range includes its last position, and no integer names the place beyond either end of an axis.
            let stop = if last == if step > 0 { -1 } else { 0 } { None } else { last.checked_add(step.signum()) };
            Index::Range { start: Some(first), stop, step }.into()
        } else if atoms::new_axis() == term {
            Index::NewAxis.into()
        } else if atoms::ellipsis() == term {
            Index::Ellipsis.into()
        } else {
            match Shared::read(term, call) {
                Err(Stop::Expected(..)) => return Err(Stop::Expected(EXPECTED, term)),
                indices => Selector::from(&*indices?),
            }
        })
    }
}
