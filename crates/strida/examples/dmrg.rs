//! Finds the ground state of a transverse-field Ising chain by two-site DMRG, and checks its energy against the exact
//! one.
//!
//! The chain's Hamiltonian is H = −Σ Zᵢ Zᵢ₊₁ − h Σ Xᵢ. Its state has 2⁶⁴ amplitudes, and is held as a *matrix product
//! state*: one small tensor for each spin, joined to its neighbours by bonds. A sweep walks along the chain. At each
//! bond it joins two tensors, lowers their energy with the rest held fixed, and parts them again by a truncated SVD.
//!
//! In the contractions, `a` to `d` are bonds of the state, `u` to `w` are bonds of the Hamiltonian, and `p` to `t` are
//! spins.

use std::error::Error;
use std::time::Instant;

use strida::linalg::{Eigen, Triangle, TruncatedSvd, Truncation};
use strida::prelude::*;
use strida::{Result, einsum, stack};

const SPINS: usize = 64;
/// The field h. At 1 the chain is critical, and its ground state is the most entangled.
const FIELD: f64 = 1.0;
const SWEEPS: usize = 8;
const TRUNCATION: Truncation = Truncation { max_rank: Some(40), cutoff: Some(1e-13) };
/// The most Lanczos vectors at a bond. Each sweep starts from the last one's answer, so a few are enough.
const LANCZOS_STEPS: usize = 8;
/// How far the energy may be from the exact one.
const TOLERANCE: f64 = 1e-8;

/// One spin's part of H, with the axes left bond, right bond, spin out and spin in.
///
/// A bond says how much of a term lies to its left: nothing (0), the first Z of a pair (1), or all of it (2).
fn hamiltonian() -> Result<Tensor> {
    let (zero, one) = ([[0.0; 2]; 2], [[1.0, 0.0], [0.0, 1.0]]);
    let (x, z) = (|size: f64| [[0.0, size], [size, 0.0]], |size: f64| [[size, 0.0], [0.0, -size]]);
    Tensor::new([[one, z(1.0), x(-FIELD)], [zero, zero, z(-1.0)], [zero, zero, one]])
}

/// The chain maps to free fermions, whose energies are twice the singular values of a bidiagonal matrix. The ground
/// state lies below zero by half of their sum.
fn exact_energy() -> Result<f64> {
    let couplings = Tensor::eye(SPINS, DType::F64)? * FIELD + Tensor::shifted_eye([SPINS; 2], 1, DType::F64)?;
    linalg::svdvals(&couplings?).sum(..).negative().item()
}

/// The lowest eigenvalue of the symmetric `operator` and its unit eigenvector, as far as a few of Lanczos's steps from
/// the unit vector `guess` find them.
fn lanczos(operator: impl Fn(&Tensor) -> Result<Tensor>, guess: &Tensor) -> Result<(f64, Tensor)> {
    let (mut basis, mut images) = (vec![guess.reshape([-1])?], Vec::new());
    loop {
        let image = operator(&basis[images.len()].reshape(guess.shape())?).reshape([-1])?;
        images.push(image.clone());
        // What is new in the image. The second pass removes what rounding left of the first.
        let known = stack(&basis, 0)?;
        let outside = |x: &Tensor| x - known.matmul(x).matmul(&known);
        let new = outside(&outside(&image)?)?;
        let length = linalg::norm(&new).item::<f64>()?;
        if basis.len() == LANCZOS_STEPS || length < 1e-10 {
            let projected = known.matmul(&stack(&images, 1)?)?;
            let Eigen { values, vectors } = linalg::eigh(&projected, Triangle::Lower)?;
            return Ok((values.slice(s![0]).item()?, vectors.slice(s![.., 0]).matmul(&known).reshape(guess.shape())?));
        }
        basis.push((new / length)?);
    }
}

/// A state in which the first tensor holds the norm, and each of the others is an isometry from its left bond.
struct Chain {
    /// Each spin's tensor, with the axes left bond, spin and right bond.
    spins: Vec<Tensor>,
    /// The Hamiltonian at every spin.
    h: Tensor,
    /// The energy of the last `i` spins, as an operator on the bond before them: the axes are bra, H and ket.
    right: Vec<Tensor>,
    /// The same for no spins at the left end.
    left_end: Tensor,
}

impl Chain {
    /// Every spin along the field.
    fn polarised() -> Result<Chain> {
        let (spin, h) = (Tensor::full([1, 2, 1], 0.5f64.sqrt(), DType::F64)?, hamiltonian()?);
        let end = |bond: isize| Tensor::eye(3, DType::F64).slice(s![NewAxis, bond, .., NewAxis]);
        let mut right = vec![end(2)?];
        for i in 0..SPINS - 2 {
            right.push(extend(&right[i], &spin, &h.swap_axes(0, 1)?)?);
        }
        Ok(Chain { spins: vec![spin; SPINS], h, right, left_end: end(0)? })
    }

    /// Improves each pair of neighbours from left to right, and then turns the chain round for the next sweep. Gives
    /// the energy, and the largest weight that a bond discarded.
    fn sweep(self) -> Result<(Chain, f64, f64)> {
        let Chain { mut spins, h, right, left_end } = self;
        let (mut left, mut energy, mut most_discarded) = (vec![left_end], 0.0, 0f64);
        for i in 0..SPINS - 1 {
            let (before, after) = (&left[i], &right[SPINS - 2 - i]);
            let operator = |pair: &Tensor| einsum("aub,bstd,uvps,vwqt,cwd->apqc", &[before, pair, &h, &h, after]);
            let pair;
            (energy, pair) = lanczos(operator, &einsum("asb,btc->astc", &[&spins[i], &spins[i + 1]])?)?;

            let TruncatedSvd { u, s, vh, discarded } = linalg::svd_split(&pair, [0, 1], TRUNCATION)?;
            most_discarded = most_discarded.max(discarded.item()?);
            left.push(extend(before, &u, &h)?);
            spins[i + 1] = einsum("a,asb->asb", &[&(&s / linalg::norm(&s))?, &vh])?;
            spins[i] = u;
        }
        let spins = spins.iter().rev().map(Tensor::transpose).collect();
        Ok((Chain { spins, h: h.swap_axes(0, 1)?, left_end: right[0].clone(), right: left }, energy, most_discarded))
    }
}

/// The energy of a `block` of spins and the `spin` to its right, as an operator on the bond after them.
fn extend(block: &Tensor, spin: &Tensor, h: &Tensor) -> Result<Tensor> {
    einsum("aub,apc,uvps,bsd->cvd", &[block, spin, h, spin])
}

fn main() -> Result<(), Box<dyn Error>> {
    let (start, exact) = (Instant::now(), exact_energy()?);
    let (mut chain, mut energy) = (Chain::polarised()?, 0.0);
    println!("sweep            energy     error  longest bond  discarded weight");
    for sweep in 1..=SWEEPS {
        let discarded;
        (chain, energy, discarded) = chain.sweep()?;
        let bond = chain.spins.iter().map(|spin| spin.shape()[0]).max().unwrap_or(1);
        println!("{sweep:5} {energy:17.12} {:9.1e} {bond:13} {discarded:17.1e}", energy - exact);
    }
    println!("exact {exact:17.12}\n\n{SPINS} spins took {:.0?}.", start.elapsed());
    if (energy - exact).abs() <= TOLERANCE { Ok(()) } else { Err("the energy is not the exact one".into()) }
}
