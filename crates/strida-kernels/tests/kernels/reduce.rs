//! Folds and searches against naive loops.

use strida_element::{DType, Kind};
use strida_kernels::{Block, Fold, arg_fold, fold};

use crate::fenced::Fenced;
use crate::value::Value::{self, *};
use crate::value::{Random, decode, encode};

/// Shapes on both sides of every vector width, tile and pass.
pub(crate) fn shapes() -> impl Iterator<Item = (usize, usize)> {
    let cols = (1..=18).chain([24, 31, 32, 33, 50, 63, 64, 65, 100, 129, 257]);
    let extremes = [(2100, 2), (1500, 3), (600, 10), (3, 1024), (10, 4200), (1, 20_011)];
    cols.flat_map(|cols| [1, 2, 9, 17, 70].map(|rows| (rows, cols))).chain(extremes)
}

/// Lays rows out between fences, densely, with gaps or last to first.
pub(crate) fn lay_out(memory: &mut Fenced, random: &mut Random, rows: &[Vec<Value>], dtype: DType) -> Block {
    let (gap, backwards) = [(0, false), (0, false), (3, false), (1, true)][random.below(4)];
    let mut lines: Vec<_> = rows.iter().map(|row| encode(row, dtype)).collect();
    if backwards {
        lines.reverse();
    }
    let (cols, placed) =
        (rows[0].len(), memory.place(&lines.join(&vec![0xff; gap * dtype.size()][..]), random.below(3) > 0));
    let start = if backwards { placed.len() - cols * dtype.size() } else { 0 };
    let row_stride = (cols + gap) as isize * if backwards { -1 } else { 1 };
    Block { ptr: placed.as_ptr().wrapping_add(start), rows: rows.len(), cols, row_stride }
}

/// The rows of `block` from `first`, and those before it.
pub(crate) fn split(block: Block, first: usize, dtype: DType) -> [Block; 2] {
    let ptr = block.ptr.wrapping_offset((first * dtype.size()) as isize * block.row_stride);
    [Block { rows: first, ..block }, Block { ptr, rows: block.rows - first, ..block }]
}

pub(crate) fn transposed(rows: &[Vec<Value>]) -> Vec<Vec<Value>> {
    (0..rows[0].len()).map(|col| rows.iter().map(|row| row[col]).collect()).collect()
}

pub(crate) fn combine(kind: Fold, a: Value, b: Value, dtype: DType) -> Value {
    let round = |x: f64| Real(x).to(dtype.real()).parts().0;
    match (kind, a, b) {
        (Fold::Sum, Int(a), Int(b)) => Int(a + b),
        (Fold::Sum, Real(a), Real(b)) => Real(a + b),
        (Fold::Sum, Complex(a, b), Complex(c, d)) => Complex(a + c, b + d),
        (_, Int(a), Int(b)) => Int(a.wrapping_mul(b)),
        (_, Real(a), Real(b)) => Real(a * b),
        (_, Complex(a, b), Complex(c, d)) => Complex(round(a * c) - round(b * d), round(a * d) + round(b * c)),
        _ => unreachable!("the values share a dtype"),
    }
    .to(dtype)
}

pub(crate) fn position(kind: Fold, line: &[Value]) -> usize {
    let beats = |a: Value, b: Value| match (a, b) {
        (Int(a), Int(b)) => [a < b, a > b][usize::from(kind == Fold::Max)],
        (Real(a), Real(b)) => !b.is_nan() && (a.is_nan() || [a < b, a > b][usize::from(kind == Fold::Max)]),
        _ => unreachable!("the values are ordered"),
    };
    (0..line.len()).fold(0, |best, at| if beats(line[at], line[best]) { at } else { best })
}

#[test]
fn sums_and_products_keep_their_order() {
    let (mut memory, mut results, mut random) = (Fenced::new(1 << 20), Fenced::new(1 << 20), Random(4));
    for dtype in [DType::I64, DType::U64, DType::F32, DType::F64, DType::C64, DType::C128] {
        for (kind, (rows, cols)) in shapes().flat_map(|shape| [(Fold::Sum, shape), (Fold::Prod, shape)]) {
            let mut value = |_| match dtype.kind() {
                Kind::Integer => Int((random.next() | 1).into()).to(dtype),
                Kind::Float => Real(1.0 + random.unit() / 16.0).to(dtype),
                _ => Complex(1.0 + random.unit() / 16.0, random.unit() / 16.0).to(dtype),
            };
            let values: Vec<Vec<_>> = (0..rows).map(|_| (0..cols).map(&mut value).collect()).collect();
            let block = lay_out(&mut memory, &mut random, &values, dtype);
            let (kernels, size) = (fold(kind, dtype).unwrap(), dtype.size());
            let total =
                |line: &Vec<Value>, dtype| line.iter().copied().reduce(|a, b| combine(kind, a, b, dtype)).unwrap();
            let case = format!("{kind:?} of {rows} x {cols} {dtype}");

            let out = results.place(&vec![0; cols * size], true);
            let parts = split(block, 1 + random.below(rows), dtype);
            for (index, part) in parts.into_iter().enumerate().filter(|(_, part)| part.rows > 0) {
                unsafe { (kernels.columns)(out.as_mut_ptr(), part, index > 0) };
            }
            let want: Vec<_> = transposed(&values).iter().map(|column| total(column, dtype)).collect();
            assert_eq!(decode(out, dtype), want, "{case}");

            let out = results.place(&vec![0; rows * size], true);
            unsafe { (kernels.rows)(out.as_mut_ptr(), block) };
            for (row, got) in decode(out, dtype).into_iter().enumerate() {
                let mut alone = [0u64; 2];
                unsafe { (kernels.rows)(alone.as_mut_ptr().cast(), Block { rows: 1, ..split(block, row, dtype)[1] }) };
                assert_eq!(decode(alone.map(u64::to_le_bytes).as_flattened(), dtype)[0], got, "{case}");
                if dtype.kind() == Kind::Integer {
                    assert_eq!(got, total(&values[row], dtype), "{case}");
                    continue;
                }
                let wide = if dtype.kind() == Kind::Float { DType::F64 } else { DType::C128 };
                let ((a, b), (c, d)) = (got.parts(), total(&values[row], wide).parts());
                let is_single = dtype.real() == DType::F32;
                let steps = if is_single && kind == Fold::Sum { 4.0 } else { 4.0 * (cols as f64).sqrt() };
                let epsilon = if is_single { f32::EPSILON.into() } else { f64::EPSILON };
                assert!((a - c).hypot(b - d) <= steps * epsilon * c.hypot(d), "{case}: {got:?}");
            }
        }
    }
}

#[test]
fn extremes_find_the_first_among_equals_and_the_first_nan() {
    let (mut memory, mut random) = (Fenced::new(1 << 20), Random(5));
    let (mut results, mut indices) = (Fenced::new(1 << 20), Fenced::new(1 << 20));
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype.kind() != Kind::Complex && dtype.compute() == dtype) {
        for (kind, (rows, cols)) in shapes().flat_map(|shape| [(Fold::Min, shape), (Fold::Max, shape)]) {
            let (usual, rarity) = (random.awkward(dtype), [1, rows, cols][random.below(3)]);
            let mut value = |_| if random.below(rarity) == 0 { random.awkward(dtype) } else { usual };
            let values: Vec<Vec<_>> = (0..rows).map(|_| (0..cols).map(&mut value).collect()).collect();
            let block = lay_out(&mut memory, &mut random, &values, dtype);
            let (plain, arg) = (fold(kind, dtype).unwrap(), arg_fold(kind, dtype).unwrap());
            let parts = split(block, 1 + random.below(rows), dtype);

            for (along_rows, lines) in [(false, transposed(&values)), (true, values)] {
                let case = format!("{kind:?} of {rows} x {cols} {dtype}, along rows: {along_rows}");
                let best = results.place(&vec![7; lines.len() * dtype.size()], true);
                let index = indices.place(&vec![7; lines.len() * 8], true);
                let mut extremes = vec![0u64; lines.len()];
                let pointers = (best.as_mut_ptr(), index.as_mut_ptr().cast(), extremes.as_mut_ptr().cast());
                let extremes = unsafe {
                    let (best, index, out) = pointers;
                    if along_rows {
                        (arg.rows)(best, index, block, 1 << 40);
                        (plain.rows)(out, block);
                    }
                    for (step, part) in parts.into_iter().enumerate().filter(|(_, part)| !along_rows && part.rows > 0) {
                        (arg.columns)(best, index, part, (1 << 40) + (step * parts[0].rows) as i64, step > 0);
                        (plain.columns)(out, part, step > 0);
                    }
                    decode(std::slice::from_raw_parts(out, lines.len() * dtype.size()), dtype)
                };
                let (best, index) = (decode(best, dtype), decode(index, DType::I64));
                for (at, line) in lines.iter().enumerate() {
                    let want = position(kind, line);
                    assert_eq!((best[at], index[at]), (line[want], Int((1 << 40) + want as i128)), "{case}");
                    let both_zero = extremes[at].parts().0 == 0.0 && line[want].parts().0 == 0.0;
                    assert!(extremes[at] == line[want] || both_zero, "{case}: {:?}", extremes[at]);
                }
            }
        }
    }
}
