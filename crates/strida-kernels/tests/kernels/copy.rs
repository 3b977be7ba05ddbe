//! Strided copies against an element-by-element loop.

use strida_kernels::copy_matrix;

use crate::fenced::Fenced;
use crate::value::Random;

const SIDES: [usize; 22] = [0, 1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 64, 65, 67, 100, 131, 270];

/// The first element's offset from the lowest, and the number of elements from the lowest to the highest.
fn extent(shape: [usize; 2], strides: [isize; 2]) -> (isize, usize) {
    let reach = [0, 1].map(|axis| shape[axis].saturating_sub(1) as isize * strides[axis]);
    (-reach[0].min(0) - reach[1].min(0), reach[0].unsigned_abs() + reach[1].unsigned_abs() + 1)
}

/// Strides that never name an element twice: either axis innermost, with steps, gaps and reversals.
fn strides(random: &mut Random, shape: [usize; 2], inner: usize) -> [isize; 2] {
    let mut strides = [0; 2];
    strides[inner] = [1, 1, 1, 1, 1, -1, 2, 3, 4, -2, 5][random.below(11)];
    let pitch = shape[inner] as isize * isize::abs(strides[inner]) + [0, 0, 0, 1, 3, 16][random.below(6)];
    strides[1 - inner] = if random.below(6) == 0 { -pitch } else { pitch };
    strides
}

#[test]
fn any_layout_copies_its_own_elements_and_touches_no_others() {
    let (mut source, mut target, mut random) = (Fenced::new(1 << 23), Fenced::new(1 << 23), Random(3));
    let noise: Vec<_> = (0..1 << 20).flat_map(|_| random.next().to_le_bytes()).collect();
    for (size, rows, cols) in
        [1, 2, 4, 8, 16].into_iter().flat_map(|size| SIDES.map(|rows| SIDES.map(|cols| (size, rows, cols)))).flatten()
    {
        for case in 0..if rows * cols > 3000 { 12 } else { 48 } {
            let shape = [rows, cols];
            let mut from_strides = strides(&mut random, shape, case % 2);
            match random.below(8) {
                axis @ (0 | 1) => from_strides[axis] = 0,
                2 => from_strides = [random.below(9) as isize - 2, random.below(9) as isize - 2],
                _ => {}
            }
            let to_strides = if case % 3 == 0 { strides(&mut random, shape, case / 2 % 2) } else { [cols as isize, 1] };
            let ((from_start, from_len), (to_start, to_len)) = (extent(shape, from_strides), extent(shape, to_strides));
            let from = source.place(&noise[..from_len * size], random.below(4) > 0);
            let to = target.place(&noise[7..][..to_len * size], random.below(4) > 0);

            let offset = |start: isize, [down, across]: [isize; 2], row: usize, col: usize| {
                (start + row as isize * down + col as isize * across) as usize * size
            };
            let mut want = to.to_vec();
            for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
                want[offset(to_start, to_strides, row, col)..][..size]
                    .copy_from_slice(&from[offset(from_start, from_strides, row, col)..][..size]);
            }
            unsafe {
                let (from, to) =
                    (from.as_ptr().add(from_start as usize * size), to.as_mut_ptr().add(to_start as usize * size));
                copy_matrix(size, from, from_strides, to, to_strides, shape);
            }
            assert!(*to == *want, "{shape:?} of {size} bytes, from {from_strides:?} to {to_strides:?}");
        }
    }
}
