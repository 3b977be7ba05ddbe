//! Views, and the operations that copy elements to new places.

use rustler::Term;
use strida::{Padding, Pieces, Tensor};
use strida_core::reserve::check_room;

use crate::argument::{Argument, List, Several, Shape};
use crate::call::{Call, Outcome, Stop, operations};
use crate::handle::Shared;
use crate::number::Operand;
use crate::work::{MOVE, Work, extent};

/// What it costs, in additions and in bytes, to make a tensor's term or to take one as a piece.
const PIECE: usize = 1024;

operations! {
    reshape(x: Shared, shape: Shape<isize>)
        [if x.layout().is_contiguous() { Work::Free } else { Work::over(&x, MOVE) }]
        => x.reshape(&shape);
    transpose(x: Shared, a: isize, b: isize) [Work::Free] => x.swap_axes(a, b);
    permute(x: Shared, axes: List<isize>) [Work::Free] => x.permute(&axes);
    flip(x: Shared, axes: Several<isize>) [Work::Free] => x.flip(&axes);
    squeeze(x: Shared, axes: Several<isize>) [Work::Free] => x.squeeze(&axes);
    unsqueeze(x: Shared, axis: isize) [Work::Free] => x.unsqueeze(axis);
    broadcast_to(x: Shared, shape: Shape) [Work::Free] => x.broadcast_to(&shape);
    split_equally(x: Shared, count: usize, axis: isize) [Work::filling(&[count], PIECE)] => {
        check_room("split", count, PIECE)?;
        x.split(Pieces::Equal(count), axis)
    };
    split(x: Shared, sizes: List<usize>, axis: isize) [Work::filling(&[sizes.len()], PIECE)]
        => x.split(Pieces::Sizes(&sizes), axis);
    unstack(x: Shared, axis: isize) [Work::filling(&[length(&x, axis)], PIECE)] => {
        check_room("unstack", length(&x, axis), PIECE)?;
        x.unstack(axis)
    };

    copy(x: Shared) [Work::over(&x, MOVE)] => x.copy();
    concat(parts: List<Shared>, axis: isize) [joining(&parts)] => strida::concat(&parts, axis);
    stack(parts: List<Shared>, axis: isize) [joining(&parts)] => strida::stack(&parts, axis);
    pad(x: Shared, paddings: List<Padding>, value: Operand) [padding(&x, &paddings)] => x.pad(&paddings, &value);
    tile(x: Shared, counts: Shape) [Work::over(&x, MOVE).times(extent(&counts))] => x.tile(&counts);
    roll(x: Shared, shifts: Several<isize>, axes: Several<isize>) [Work::over(&x, MOVE).times(axes.len())]
        => x.roll(&shifts, &axes);
    tril(x: Shared, k: isize) [Work::over(&x, 2 * MOVE)] => x.tril(k);
    triu(x: Shared, k: isize) [Work::over(&x, 2 * MOVE)] => x.triu(k);
}

/// The length of `axis`, or 1 if there is no such axis, which the operation then reports.
pub(crate) fn length(x: &Tensor, axis: isize) -> usize {
    strida_core::layout::resolve_axis("", axis, x.rank()).map_or(1, |axis| x.shape()[axis])
}

fn joining(parts: &[Shared]) -> Work {
    parts.iter().map(|part| Work::over(part, MOVE)).fold(Work::filling(&[parts.len()], PIECE), Work::and)
}

fn padding(x: &Tensor, paddings: &[Padding]) -> Work {
    let padded = paddings.iter().zip(x.shape()).map(|(padding, &len)| padding.padded(len).unwrap_or(len));
    padded.fold(Work::Additions(MOVE), Work::times).and(Work::over(x, MOVE))
}

impl<'a> Argument<'a> for Padding {
    fn read(term: Term<'a>, _: &mut Call<'a>) -> Outcome<'a, Self> {
        let amounts = term.decode().or_else(|_| term.decode().map(|(low, high)| (low, high, 0)));
        let (low, high, interior) =
            amounts.map_err(|_| Stop::Expected("{low, high} or {low, high, interior}", term))?;
        Ok(Padding { low, high, interior })
    }
}
