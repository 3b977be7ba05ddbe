//! Scans against a naive loop, on values for which the order of a sum makes no difference.

use strida_element::{DType, Kind};
use strida_kernels::{Block, Fold, ScanKernels, Slab, Target, column_state_bytes, scan};

use crate::fenced::Fenced;
use crate::reduce::{combine, lay_out, position, shapes, split, transposed};
use crate::value::Value::{self, *};
use crate::value::{Random, decode, encode};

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

fn every_scan() -> impl Iterator<Item = (Fold, DType, ScanKernels)> {
    let of = |kind| DType::ALL.into_iter().filter_map(move |dtype| Some((kind, dtype, scan(kind, dtype)?)));
    [Fold::Sum, Fold::Prod, Fold::Min, Fold::Max].into_iter().flat_map(of)
}

#[test]
fn scans_match_a_loop_however_they_are_cut() {
    let ([mut memory, mut results, mut states], mut random) = ([(); 3].map(|()| Fenced::new(1 << 20)), Random(9));
    for (kind, dtype, kernels) in every_scan() {
        let size = dtype.size();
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

#[test]
fn packed_slabs_match_a_loop() {
    let ([mut memory, mut results], mut random) = ([(); 2].map(|()| Fenced::new(1 << 16)), Random(10));
    for (kind, dtype, kernels) in every_scan() {
        let Some(kernel) = kernels.slabs else { continue };
        for (rows, cols) in [(1, 1), (2, 1), (3, 1), (7, 1), (4, 3), (2, 32), (9, 7), (64, 1)] {
            for count in [1, 2, 3, 12, 17, 50] {
                let values: Vec<_> = (0..count * rows * cols).map(|_| value(&mut random, kind, dtype)).collect();
                let from = memory.place(&encode(&values, dtype), count % 2 == 0);
                let out = results.place(&vec![0xa5; from.len()], true);
                unsafe { kernel(out.as_mut_ptr(), from.as_ptr(), values.len(), Slab { rows, cols }) };
                let scanned = |slab: &[Value]| {
                    let lines = transposed(&slab.chunks(cols).map(Vec::from).collect::<Vec<_>>());
                    transposed(&lines.iter().map(|line| running(kind, line, dtype)).collect::<Vec<_>>()).concat()
                };
                let expected: Vec<_> = values.chunks(rows * cols).flat_map(scanned).collect();
                assert!(decode(out, dtype) == expected, "{kind:?} of {dtype}[{count}, {rows}, {cols}]");
            }
        }
    }
}
