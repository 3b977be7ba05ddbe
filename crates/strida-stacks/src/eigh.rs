//! Hermitian eigenproblems: reflections to a real tridiagonal matrix, and then QR sweeps with Wilkinson's shift.

use crate::householder::{accumulate_bordered, reflect_both_sides, reflector};
use crate::iteration::{Band, Block, Rotation, sort};
use crate::lanes::{Mask, Real, Width};
use crate::matrix::{Area, Matrix, Work};
use crate::number::Number;
use crate::packing::{pack, unpack};
use crate::program::{Algorithm, Program, Refused};
use crate::scaling::normalize;
use crate::{MAX_SIDE, Stack};

/// Leaves the descending eigenvalues in the first row of `band`, and the eigenvectors, if any, in the rows of `vectors`.
struct Eigh {
    /// The lower triangle. The rest stays zero.
    a: Area,
    /// Whether `a` was transposed, and so has to be conjugated.
    upper: bool,
    /// A row for the reflectors' τ, and a spare one.
    taus: Area,
    band: Area,
    vectors: Area,
    packs: bool,
}

pub(crate) fn plan(program: &mut Program, stack: &Stack, upper: bool, with_vectors: bool) {
    let [n, _] = stack.shape();
    assert!(n <= MAX_SIDE);
    let len = if with_vectors { n } else { 0 };
    let (a, taus) = (program.numbers(n, n), program.numbers(2, n));
    let (band, vectors) = (program.reals(2, n), program.numbers(n, len));
    let (eigh, cost) =
        (Eigh { a, upper, taus, band, vectors, packs: program.packs(vectors.row_len) }, n * n * (80 + n + 4 * len));
    program.stage(&stack.transposed_if(upper), |i, j| (j <= i).then(|| a.slot(i, j)), eigh, cost);
    program.write_reals(&stack.results([1, n]), |_, j| Some(band.slot(0, n - 1 - j)));
    if with_vectors {
        program.write(&stack.results([n, n]), |i, j| Some(vectors.slot(n - 1 - j, i)));
    }
}

impl Algorithm for Eigh {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let (a, taus, band) = (work.numbers::<T>(self.a), work.numbers::<T>(self.taus), work.reals(self.band));
        if T::PARTS > 1 {
            for x in a.diagonal().cells() {
                x.set(T::real(x.get().re()));
            }
            if self.upper {
                for x in a.elements().cells() {
                    x.set(x.get().conj());
                }
            }
        }
        let undo = normalize(a.elements())?;
        for k in 0..a.rows() {
            band.set(0, k, a.at(k, k).re());
            let v = a.column(k).skip(k + 1);
            if v.len() > 0 {
                let tau = reflector(v);
                taus.set(0, k, tau);
                band.set(1, k, v.at(0).re());
                // One number is its own reflection from both sides.
                if v.len() > 1 {
                    v.set(0, T::one());
                    reflect_both_sides(tau, v, a.corner(k + 1, k + 1), taus.row(1));
                }
            }
        }
        let vectors = work.numbers::<T>(self.vectors);
        if vectors.columns() > 0 {
            accumulate_bordered(a, taus.row(0), vectors.transposed());
        }
        diagonalize(work, self)?;
        band.row(0).scale(undo);
        Ok(())
    }
}

/// Iterates and sorts. The rotations are real, so real and complex matrices share this code.
#[inline(never)]
fn diagonalize<W: Width>(work: Work<W>, areas: &Eigh) -> Result<(), Refused> {
    W::enter(
        #[inline(always)]
        || {
            let (mut band, vectors) = (Band::new(work.reals(areas.band)), work.reals(areas.vectors));
            let turned = if areas.packs { pack(vectors) } else { vectors };
            while let Some(block) = band.next_block()? {
                sweep(&band, &block, turned);
            }
            sort(band.d, &[turned]);
            if areas.packs {
                unpack(vectors);
            }
            Ok(())
        },
    )
}

/// One QR step on each lane's block. The shift is explicit, so every rotation is made from an element of `e` as it
/// stands, whose square cannot underflow.
#[inline(always)]
fn sweep<W: Width>(&Band { d, e, .. }: &Band<W>, block: &Block<W>, vectors: Matrix<Real<W>>) {
    let [above, beside, last] = block.bottom;
    let (half_gap, square) = ((above - last) * Real::splat(0.5), beside * beside);
    let shift = last - square / (half_gap + half_gap.add_square_to(square).sqrt().copysign(half_gap));
    // `pivot` is what the rotations so far have left on the diagonal of the shifted matrix.
    let mut pivot = block.top - shift;
    let (mut before, mut was_inside) = (Rotation { cos: Real::one(), sin: Real::zero() }, Mask::splat(false));
    for k in 0..e.len() {
        let inside = block.contains(k);
        if !inside.any() {
            continue;
        }
        let (rotation, r) = Rotation::zeroing(pivot, e.at(k), inside);
        if k > 0 {
            e.set(k - 1, (inside & was_inside).select(before.sin * r, e.at(k - 1)));
        }
        let (_, next_pivot) = rotation.turn(before.cos * e.at(k), d.at(k + 1) - shift);
        let (shifted, next_shifted) = (before.cos * pivot, rotation.cos * next_pivot);
        // The trace is kept. The last two elements stand only if the block ends here. Otherwise the next step replaces them.
        d.set(k, inside.select(d.at(k + 1) + (shifted - next_shifted), d.at(k)));
        e.set(k, inside.select(rotation.sin * next_pivot, e.at(k)));
        d.set(k + 1, inside.select(next_shifted + shift, d.at(k + 1)));
        rotation.turn_rows(vectors, k);
        (pivot, before, was_inside) = (inside.select(next_pivot, pivot), rotation, inside);
    }
}
