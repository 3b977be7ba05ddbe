//! The kinds of matrix that are tested.

use strida_element::c128;

use crate::matrix::Matrix;
use crate::run::Setup;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Random,
    Zero,
    Ones,
    Identity,
    /// A third of the full rank.
    LowRank,
    /// Rank one, and noise a little above rounding error.
    NearlyRankOne,
    /// Singular values that fall from 1 to ε².
    Graded,
    /// Singular values that are within a few ε of 1 or 2.
    Clustered,
    /// Columns whose scales are further apart than the dtype's range.
    ScaledColumns,
    ScaledRows,
    Huge,
    Tiny,
    /// Mostly zeros, and small integers.
    Sparse,
    /// Copies of Wilkinson's tridiagonal matrix, barely joined.
    Glued,
    /// Ones on the diagonal and above it.
    Jordan,
    CyclicShift,
}

use Family::*;

const FAMILIES: [Family; 16] = [
    Random,
    Zero,
    Ones,
    Identity,
    LowRank,
    NearlyRankOne,
    Graded,
    Clustered,
    ScaledColumns,
    ScaledRows,
    Huge,
    Tiny,
    Sparse,
    Glued,
    Jordan,
    CyclicShift,
];

/// Uniform numbers between -1 and 1.
pub(crate) struct Draws(pub(crate) u64);

impl Draws {
    pub(crate) fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    }

    pub(crate) fn matrix(&mut self, setup: Setup, m: usize, n: usize) -> Matrix {
        setup.round(&Matrix::new(m, n, |_, _| c128::new(self.next(), self.next())))
    }

    /// `q a` for a random unitary `q`, which is the product of a few reflectors.
    pub(crate) fn mix(&mut self, setup: Setup, a: &Matrix) -> Matrix {
        (0..4).fold(a.clone(), |a, _| {
            let v = self.matrix(setup, a.rows, 1);
            let factor = 2.0 / v.norm().powi(2);
            &a - &(&v * &(&v.adjoint() * &a).map(|_, _, x| x * factor))
        })
    }

    /// `q a qᴴ`.
    pub(crate) fn rotate(&mut self, setup: Setup, a: &Matrix) -> Matrix {
        let half = Draws(self.0).mix(setup, a).adjoint();
        self.mix(setup, &half).adjoint()
    }
}

impl Family {
    /// A square one from the families that are defined by their values is Hermitian.
    fn make(self, setup: Setup, m: usize, n: usize, draws: &mut Draws) -> Matrix {
        let (k, epsilon, huge, random) = (m.min(n), setup.epsilon(), setup.huge(), draws.matrix(setup, m, n));
        let mut with_values = |value: &dyn Fn(usize) -> f64| {
            let diagonal = Matrix::new(m, n, |i, j| if i == j { value(i) } else { 0.0 });
            if m == n {
                return draws.rotate(setup, &diagonal);
            }
            let half = draws.mix(setup, &diagonal).adjoint();
            draws.mix(setup, &half).adjoint()
        };
        let spread = |index: usize| huge.powf([0.0, -1.0, 1.0, 0.3, -0.6][index % 5]);
        setup.round(&match self {
            Random => random,
            Zero | Ones => Matrix::new(m, n, |_, _| f64::from(self == Ones)),
            Identity => Matrix::new(m, n, |i, j| f64::from(i == j)),
            LowRank => with_values(&|i| if i % 3 == 1 { 1.0 + i as f64 } else { 0.0 }),
            NearlyRankOne => random.map(|i, j, x| x * 100.0 * epsilon + (i as f64).cos() * (j as f64).cos()),
            Graded => with_values(&|i| epsilon.powf(2.0 * i as f64 / k as f64)),
            Clustered => with_values(&|i| (1 + i % 2) as f64 + i as f64 * epsilon),
            ScaledColumns => random.map(|_, j, x| x * spread(j)),
            ScaledRows => random.map(|i, _, x| x * spread(i)),
            Huge => random.map(|_, _, x| x * huge),
            Tiny => random.map(|_, _, x| x / huge),
            Sparse => {
                random.map(
                    |_, _, x| if draws.next().abs() * k as f64 <= 2.0 { (x.re * 2.0).round().into() } else { x * 0.0 },
                )
            }
            Glued => Matrix::new(m, n, |i, j| match i.abs_diff(j) {
                0 => (i % 21).abs_diff(10) as f64,
                1 if i.max(j) % 21 == 0 => epsilon.sqrt(),
                distance => f64::from(distance == 1),
            }),
            Jordan => Matrix::new(m, n, |i, j| f64::from(i == j || i + 1 == j)),
            CyclicShift => Matrix::new(m, n, |i, j| f64::from((j + 1) % m == i)),
        })
    }
}

/// Calls `check` with each family in each dtype. Larger shapes take a share of those, which differs between shapes.
pub(crate) fn for_each_matrix(shapes: &[(usize, usize)], check: impl Fn(Setup, &Matrix, &str)) {
    let effort: usize = std::env::var("STRIDA_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap());
    for (index, &(m, n)) in shapes.iter().enumerate() {
        let one_in = (m * n * m.max(n) / 200_000).min(12) | 1;
        for (number, family) in FAMILIES.into_iter().cycle().take(effort * FAMILIES.len()).enumerate() {
            for (turn, setup) in Setup::each(index + number).enumerate() {
                if (index + 4 * number + turn) % one_in == 0 || (family == Random && turn == index % 4) {
                    let a = family.make(setup, m, n, &mut Draws((index * 1000 + number) as u64));
                    check(setup, &a, &format!("{family:?} {m} × {n}"));
                }
            }
        }
    }
}

/// Orders on both sides of the cache lines, blocks and thresholds.
pub(crate) fn squares() -> Vec<(usize, usize)> {
    [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 49, 64, 79, 80, 96, 97, 128, 129, 160, 161, 257]
        .map(|n| (n, n))
        .to_vec()
}

/// The squares, and tall, wide and empty shapes.
pub(crate) fn rectangles() -> Vec<(usize, usize)> {
    let tall =
        [(3, 0), (2, 1), (40, 1), (3, 2), (31, 20), (32, 20), (300, 15), (300, 33), (150, 100), (290, 70), (200, 170)];
    squares().into_iter().chain([(0, 0)]).chain(tall.into_iter().flat_map(|(m, n)| [(m, n), (n, m)])).collect()
}
