//! The kernels stay within operands that touch unreadable pages, and a row's bits do not depend on its neighbours.
//!
//! Their values are tested through `strida::nn`.
#![cfg(unix)]

#[path = "../../strida-kernels/tests/kernels/fenced.rs"]
#[allow(clippy::undocumented_unsafe_blocks, reason = "each call's operands are built just above it")]
mod fenced;

use fenced::Fenced;
use strida_element::DType;
use strida_nn::Operation::{self, *};
use strida_nn::{Ahead, Order, Table, Tile, kernel, lanes, line_rows};

/// The bytes of each row's results, with every operand against its upper fence or its lower one.
fn run(operation: Operation, dtype: DType, rows: &[Vec<f64>], is_across: bool, high: bool) -> Vec<Vec<u8>> {
    let (size, len) = (dtype.size(), rows[0].len());
    let encode = |values: &[f64]| -> Vec<u8> {
        let bytes = |&x: &f64| if size == 4 { (x as f32).to_ne_bytes().to_vec() } else { x.to_ne_bytes().to_vec() };
        values.iter().flat_map(bytes).collect()
    };
    let padded = rows.len().next_multiple_of(if is_across { line_rows(dtype) } else { 1 });
    let place = |row: usize, column: usize| if is_across { column * padded + row } else { row * len + column };
    let mut values = vec![f64::NAN; padded * len];
    for (number, row) in rows.iter().enumerate() {
        row.iter().enumerate().for_each(|(column, &x)| values[place(number, column)] = x);
    }
    let table_len = if matches!(operation, Rotate { .. }) { len / 2 } else { len };
    let output = vec![0; size * if operation == LogSumExp { rows.len() } else { values.len() }];
    let contents = [encode(&values), encode(&vec![0.75; table_len]), output.clone(), output];
    let mut memory = contents.each_ref().map(|bytes| Fenced::new(bytes.len().max(1)));
    let mut placed = memory.iter_mut().zip(&contents).map(|(memory, bytes)| memory.place(bytes, high));
    let [input, table, first, second] = [(); 4].map(|()| placed.next().unwrap());
    let tile = Tile {
        input: input.as_ptr(),
        outputs: [first.as_mut_ptr(), second.as_mut_ptr()],
        rows: rows.len(),
        len,
        stride: len as isize,
        tables: [Table { start: table.as_ptr(), stride: 0 }; 2],
        table_len,
        epsilon: 1e-5,
        ahead: [Ahead { start: std::ptr::null(), step: 64 }; 2],
    };
    // SAFETY: the tile describes those buffers.
    unsafe { kernel(operation, dtype, if is_across { Order::Across } else { Order::Along }).unwrap()(&tile) };
    let results = |row: usize| match operation {
        LogSumExp => [&first[row * size..][..size], &second[row * size..][..size]].concat(),
        _ => (0..len).flat_map(|column| &first[place(row, column) * size..][..size]).copied().collect(),
    };
    (0..rows.len()).map(results).collect()
}

#[test]
fn a_row_has_the_same_bits_alone_and_between_fences() {
    let rotations = [Rotate { interleaved: false }, Rotate { interleaved: true }];
    for operation in [Softmax, LogSoftmax, LogSumExp, LayerNorm, RmsNorm].into_iter().chain(rotations) {
        for dtype in [DType::F32, DType::F64] {
            for (count, len) in [(300, 1), (37, 3), (17, 10), (33, 16), (19, 37), (3, 64), (5, 1100)] {
                // Every third row is far from zero, and takes layer norm's longer way.
                let value =
                    |row: usize, column: usize| ((row * 31 + column * column) as f64).sin() + [0.0, 0.0, 99.0][row % 3];
                let rows: Vec<Vec<f64>> = (0..count).map(|row| (0..len).map(|at| value(row, at)).collect()).collect();
                let rotates = rotations.contains(&operation);
                for (is_across, is_allowed) in [(true, !rotates), (false, rotates || len >= lanes(dtype))] {
                    if !is_allowed {
                        continue;
                    }
                    let all = run(operation, dtype, &rows, is_across, true);
                    for row in [0, count - 1] {
                        let alone = run(operation, dtype, &rows[row..=row], is_across, false);
                        assert_eq!(all[row], alone[0], "{operation:?} {dtype} {count} x {len}");
                    }
                }
            }
        }
    }
}
