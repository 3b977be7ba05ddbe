//! Scans against a naive loop, on values for which the order of a sum makes no difference.

use strida_element::{DType, Kind};
use strida_kernels::{Block, Fold, Target, column_state_bytes, scan};

use crate::fenced::Fenced;
use crate::reduce::{combine, lay_out, position, shapes, split, transposed};
use crate::value::Value::{self, *};
use crate::value::{Random, decode};

fn running(kind: Fold, line: &[Value], dtype: DType) -> Vec<Value> {
    let mut results = line.to_vec();
    for at in 1..line.len() {
        let pair = [results[at - 1], line[at]];
        results[at] = match kind {
            Fold::Sum | Fold::Prod => combine(kind, pair[0], pair[1], dtype),
            Fold::Min | Fold::Max => pair[position(kind, &pair)],
        };
    }
    results
}

fn value(random: &mut Random, kind: Fold, dtype: DType) -> Value {
    let value = match (dtype.kind(), kind) {
        (Kind::Integer, _) => Int((random.next() | 1).into()),
        (Kind::Complex, _) => Complex(random.unit() * 1.5, random.unit() * 1.5),
        _ if random.below(2000) == 0 => Real([f64::NAN, f64::INFINITY, f64::NEG_INFINITY][random.below(3)]),
        (_, Fold::Sum) => Real(random.below(200) as f64 - 100.0),
        _ => Real(random.unit() * 2.7),
    };
    value.to(dtype)
}

#[test]
fn scans_match_a_loop_however_they_are_cut() {
    let ([mut memory, mut results, mut states], mut random) = ([(); 3].map(|()| Fenced::new(1 << 20)), Random(9));
    let kinds = [Fold::Sum, Fold::Prod, Fold::Min, Fold::Max];
    for (kind, dtype) in kinds.into_iter().flat_map(|kind| DType::ALL.map(|dtype| (kind, dtype))) {
        let (Some(kernels), size) = (scan(kind, dtype), dtype.size()) else { continue };
        for (rows, cols) in shapes() {
            let case = format!("{kind:?} of {dtype}[{rows}, {cols}]");
            let values: Vec<Vec<_>> =
                (0..rows).map(|_| (0..cols).map(|_| value(&mut random, kind, dtype)).collect()).collect();
            let block = lay_out(&mut memory, &mut random, &values, dtype);
            let out = results.place(&vec![0xa5; rows * cols * size], true);
            let origin = out.as_mut_ptr();
            let at = |offset: usize| Target { ptr: origin.wrapping_add(offset * size), row_stride: cols as isize };

            let state = states.place(&vec![0xa5; column_state_bytes(cols * size)], true).as_mut_ptr();
            let cut = random.below(rows);
            for (first, band) in [0, cut].into_iter().zip(split(block, cut, dtype)).filter(|(_, band)| band.rows > 0) {
                unsafe { (kernels.columns)(at(first * cols), band, state, first) };
            }
            let expected: Vec<_> = transposed(&values).iter().map(|line| running(kind, line, dtype)).collect();
            assert!(decode(out, dtype) == transposed(&expected).concat(), "down the columns: {case}");

            let Some(along) = kernels.rows else { continue };
            let (mut carries, step) = (vec![along.start; rows], cols / 3 + 1 + random.below(cols));
            for first in (0..cols).step_by(step) {
                let piece = Block { ptr: block.ptr.wrapping_add(first * size), cols: step.min(cols - first), ..block };
                unsafe { (along.pieces)(at(first), piece) };
                for (row, carry) in carries.iter_mut().enumerate() {
                    let (own, before) = (at(row * cols + first).ptr, *carry);
                    *carry = unsafe { (along.advance)(before, own.add((piece.cols - 1) * size)) };
                    unsafe { (along.offset)(own, own, piece.cols, before) };
                }
            }
            let expected: Vec<_> = values.iter().flat_map(|line| running(kind, line, dtype)).collect();
            assert!(decode(out, dtype) == expected, "along the rows: {case}");
        }
    }
}
