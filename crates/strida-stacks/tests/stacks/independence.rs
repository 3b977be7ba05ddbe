//! A matrix's bits are its own: they do not depend on its neighbours, its place or its layout.

use strida_element::DType;
use strida_stacks::{Routine, Triangular};

use crate::DTYPES;
use crate::matrix::Matrix;
use crate::run::{Layout, run, run_laid_out};
use crate::samples::Samples;

/// Enough matrices for several groups and part of one, and a multiple of 3.
const COUNT: usize = 87;

/// Every routine, with operands that suit it.
fn cases() -> Vec<(Routine, DType, Vec<Vec<Matrix>>)> {
    let mut cases = Vec::new();
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [1, 2, 3, 9].map(|n| (dtype, n))) {
        let mut samples = Samples::new(dtype);
        let mut stack = |draw: &dyn Fn(&mut Samples) -> Vec<Matrix>| -> Vec<Matrix> {
            std::iter::repeat_with(|| draw(&mut samples)).flatten().take(COUNT).collect()
        };
        let (square, oblong) = (stack(&|samples| samples.any(n, n)), stack(&|samples| samples.any(n + 1, 4)));
        let (definite, regular) = (stack(&|samples| samples.definite(n)), stack(&|samples| samples.regular(n)));
        let mut add = |routine, operands: &[&Vec<Matrix>]| {
            cases.push((routine, dtype, operands.iter().map(|&stack| stack.clone()).collect()));
        };
        add(Routine::Cholesky { upper: n == 3 }, &[&definite]);
        add(Routine::Determinant, &[&square]);
        add(Routine::Inverse, &[&regular]);
        add(Routine::Eigh { upper: n == 3, vectors: true }, &[&square]);
        for a in [&square, &oblong] {
            add(Routine::Lu, &[a]);
            add(Routine::Qr { vectors: true, full: n == 9 }, &[a]);
            add(Routine::Svd { vectors: true, full: n == 9 }, &[a]);
        }
        for columns in [1, 5, 51] {
            let left = stack(&|samples| vec![samples.random(n, columns)]);
            let form =
                Triangular { upper: n == 3, right: true, transpose: true, conjugate: true, unit_diagonal: n == 2 };
            add(Routine::Solve, &[&regular, &left]);
            add(Routine::Triangular(form), &[&definite, &left.iter().map(Matrix::transposed).collect()]);
        }
    }
    cases
}

/// The results' bits, with every NaN the same.
fn bits(results: &[Vec<Matrix>]) -> Vec<Vec<[u64; 2]>> {
    let plain = |x: f64| if x.is_nan() { f64::NAN } else { x };
    results
        .iter()
        .flatten()
        .map(|matrix| matrix.map(|_, _, x| num_complex::c64(plain(x.re), plain(x.im))).bits())
        .collect()
}

fn run_owned(routine: Routine, dtype: DType, operands: &[Vec<Matrix>]) -> Vec<Vec<Matrix>> {
    run(routine, dtype, &operands.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap()
}

#[test]
fn a_matrix_has_the_same_bits_alone_and_in_any_stack() {
    for (routine, dtype, operands) in cases() {
        let together = run_owned(routine, dtype, &operands);
        for part in (0..COUNT / 2).map(|index| index..index + 1).chain([3..5, 7..COUNT]) {
            let some: Vec<_> = operands.iter().map(|stack| stack[part.clone()].to_vec()).collect();
            let apart = run_owned(routine, dtype, &some);
            assert!(bits(&apart) == bits(&together[part.clone()]), "{routine:?} {dtype} {part:?}: {:?}", some[0][0]);
        }
    }
}

#[test]
fn every_layout_gives_the_same_bits() {
    for (routine, dtype, operands) in cases() {
        let expected = bits(&run_owned(routine, dtype, &operands));
        for layout in [Layout::ColumnMajor, Layout::Sparse, Layout::Interleaved, Layout::Uneven] {
            let laid_out: Vec<_> = operands.iter().map(|stack| (stack.as_slice(), layout)).collect();
            assert!(
                bits(&run_laid_out(routine, dtype, &laid_out).unwrap()) == expected,
                "{routine:?} {dtype} {layout:?}"
            );
        }
    }
}

#[test]
fn broadcast_operands_give_the_bits_of_their_copies() {
    for (routine, dtype, operands) in cases() {
        let accepts_singular = matches!(routine, Routine::Lu | Routine::Qr { .. } | Routine::Svd { .. });
        for (index, stack) in operands.iter().enumerate() {
            let mut copies = vec![(Layout::Broadcast, vec![stack[0].clone(); COUNT])];
            if accepts_singular || index == 1 {
                copies.push((Layout::RepeatedRow, stack.iter().map(|a| a.map(|_, j, _| a.at(0, j))).collect()));
            }
            for (layout, copy) in copies {
                let mut given: Vec<_> = operands.iter().map(|stack| (stack.as_slice(), Layout::RowMajor)).collect();
                given[index].0 = &copy;
                let expected = run_laid_out(routine, dtype, &given).unwrap();
                given[index] = (stack, layout);
                let results = run_laid_out(routine, dtype, &given).unwrap();
                assert!(bits(&results) == bits(&expected), "{routine:?} {dtype} {layout:?} {index}");
            }
        }
    }
}
