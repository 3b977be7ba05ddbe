//! Golub and Kahan's singular value decomposition: reflections to a real bidiagonal matrix, and then implicit QR sweeps.

use crate::householder::{accumulate, accumulate_bordered, eliminate};
use crate::iteration::{Band, Block, Rotation, sort};
use crate::lanes::{Mask, Real, Width};
use crate::matrix::{Area, Matrix, Work};
use crate::number::Number;
use crate::packing::{pack, unpack};
use crate::program::{Algorithm, Program, Refused};
use crate::scaling::normalize;
use crate::{MAX_SIDE, Stack};

/// Leaves the singular values in the first row of `band` and, unless their rows are empty, Uᵀ in `left` and Vᴴ in `right`.
struct Svd {
    /// The transpose of a matrix that is not wide.
    a: Area,
    /// The τ of the reflectors on the left, and in a second row those on the right.
    taus: Area,
    band: Area,
    left: Area,
    right: Area,
    packs: bool,
}

pub(crate) fn plan(program: &mut Program, stack: &Stack, vectors: bool, full: bool) {
    // A wide matrix's factors are those of its transpose, transposed and exchanged.
    let wide = stack.rows.0 < stack.columns.0;
    let tall = stack.transposed_if(wide);
    let [m, n] = tall.shape();
    assert!(n <= MAX_SIDE);
    let (a, taus, band) = (program.numbers(n, m), program.numbers(2, n), program.reals(2, n));
    let left = program.numbers(if full { m } else { n }, m * usize::from(vectors));
    let right = program.numbers(n, n * usize::from(vectors));
    let cost = n * n * (160 + 2 * m) + usize::from(vectors) * 4 * n * (left.rows * m + n * n);
    program.stage(
        &tall,
        |i, j| Some(a.slot(j, i)),
        Svd { a, taus, band, left, right, packs: program.packs(left.row_len) },
        cost,
    );
    let (u, v) = if wide { (right, left) } else { (left, right) };
    if vectors {
        program.write(&stack.results([stack.rows.0, u.rows]), |i, j| Some(u.slot(j, i)));
    }
    program.write_reals(&stack.results([1, n]), |_, j| Some(band.slot(0, j)));
    if vectors {
        program.write(&stack.results([v.rows, stack.columns.0]), |i, j| Some(v.slot(i, j)));
    }
}

impl Algorithm for Svd {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let undo = normalize(work.numbers::<T>(self.a).elements())?;
        let (a, taus, band) = (work.numbers::<T>(self.a).transposed(), work.numbers(self.taus), work.reals(self.band));
        // A reflection from the right is one from the left of the transpose, so the steps alternate between the two.
        let mut rest = a;
        for step in 0..2 * a.columns() - 1 {
            taus.set(step % 2, step / 2, eliminate(rest));
            band.set(step % 2, step / 2, rest.at(0, 0).re());
            rest = rest.corner(0, 1).transposed();
        }
        let (left, right) = (work.numbers::<T>(self.left), work.numbers::<T>(self.right));
        if right.columns() > 0 {
            accumulate(a, taus.row(0), left.transposed());
            accumulate_bordered(a.transposed(), taus.row(1), right.transposed());
        }
        diagonalize(work, self)?;
        band.row(0).scale(undo);
        Ok(())
    }
}

/// Iterates and sorts. The rotations are real, so real and complex matrices share this code.
#[inline(never)]
fn diagonalize<W: Width>(work: Work<W>, areas: &Svd) -> Result<(), Refused> {
    W::enter(
        #[inline(always)]
        || {
            let mut band = Band::new(work.reals(areas.band));
            let vectors = [work.reals(areas.left), work.reals(areas.right)];
            let [left, right] = if areas.packs { vectors.map(pack) } else { vectors };
            while let Some(block) = band.next_block()? {
                sweep(&band, &block, left, right);
            }
            for k in 0..band.d.len() {
                right.row(k).scale(Real::one().copysign(band.d.at(k)));
                band.d.set(k, band.d.at(k).abs());
            }
            sort(band.d, &[left, right]);
            if areas.packs {
                vectors.into_iter().for_each(unpack);
            }
            Ok(())
        },
    )
}

/// As [`Rotation::zeroing`], for numbers of any size.
#[inline(always)]
fn zeroing<W: Width>(x: Real<W>, y: Real<W>, lanes: Mask<W>) -> (Rotation<W>, Real<W>) {
    let peak = x.abs().max(y.abs());
    let (undo, scale) = peak.binade();
    let (rotation, r) = Rotation::zeroing(x * scale, y * scale, lanes & Real::zero().below(peak));
    (rotation, r * undo)
}

/// Chases a bulge down each lane's block.
///
/// A zero on the diagonal would stop the bulge. So a block that is singular to working precision takes Demmel and
/// Kahan's sweep without a shift, which carries such a zero to the end. That is the same chase with one element known
/// to vanish, and with a sine that would multiply both arguments of the next rotation kept out of them.
#[inline(always)]
fn sweep<W: Width>(&Band { d, e, .. }: &Band<W>, block: &Block<W>, left: Matrix<Real<W>>, right: Matrix<Real<W>>) {
    let (zero, one) = (Real::zero(), Real::one());
    let unshifted = block.least.at_most(block.greatest * Real::splat(W::EPSILON));
    // The shift is the smaller singular value of the last two rows and columns.
    let [above, beside, last] = block.bottom;
    let (above, square, last) = (above.abs(), beside * beside, last.abs());
    let twice_larger = (above + last).add_square_to(square).sqrt() + (above - last).add_square_to(square).sqrt();
    let shift = (above + above) * (last / twice_larger);
    let shifted_top = (block.top.abs() - shift) * (one.copysign(block.top) + shift / block.top);

    let mut lead = unshifted.select(block.top, shifted_top);
    let (mut before, mut was_inside) = (Rotation { cos: one, sin: zero }, Mask::splat(false));
    for k in 0..e.len() {
        let inside = block.contains(k);
        if !inside.any() {
            continue;
        }
        let bulge = (was_inside & !unshifted).select(before.sin * e.at(k), e.at(k));
        let (columns, r) = zeroing(lead, bulge, inside);
        if k > 0 {
            e.set(k - 1, (inside & was_inside).select(unshifted.select(before.sin * r, r), e.at(k - 1)));
        }
        let (diagonal, beside) = columns.turn(d.at(k), before.cos * e.at(k));
        let (bulge, next) = (columns.sin * d.at(k + 1), columns.cos * d.at(k + 1));
        let (rows, r) = zeroing(diagonal, bulge, inside);
        let (beside, below) = rows.turn(unshifted.select(zero, beside), next);
        d.set(k, inside.select(r, d.at(k)));
        e.set(k, inside.select(beside, e.at(k)));
        d.set(k + 1, inside.select(below, d.at(k + 1)));
        columns.turn_rows(right, k);
        rows.turn_rows(left, k);
        (lead, before, was_inside) = (inside.select(unshifted.select(next, beside), lead), rows, inside);
    }
}
