//! A run allocates nothing on any thread. This is a binary of its own, since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::cast_slice;
use strida_element::DType;
use strida_linalg::{Basis, Form, Operands, Problem, Routine, Sides, Strided};
use strida_threads::{Pool, SharedPtr};

const THREADS: usize = 3;

static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Set on the test's thread and on every worker. The harness's own thread allocates when it likes.
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.fetch_add(usize::from(IS_WATCHED.get()), Relaxed);
        // SAFETY: the caller's conditions are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn allocations_during(code: impl FnOnce()) -> usize {
    let before = COUNT.load(Relaxed);
    code();
    COUNT.load(Relaxed) - before
}

/// A pool whose threads have all started, and are watched.
fn watched_pool() -> Pool {
    let (pool, all_joined) = (Pool::new(THREADS), Barrier::new(THREADS));
    let on_each = |work: &(dyn Fn() + Sync)| {
        pool.run(THREADS, THREADS, |_, chunks| {
            all_joined.wait();
            work();
            chunks.for_each(drop);
        });
    };
    on_each(&|| IS_WATCHED.set(true));
    let seen = allocations_during(|| on_each(&|| drop(std::hint::black_box(Box::new(0)))));
    assert_eq!(seen, THREADS, "the allocator sees every thread");
    pool
}

#[derive(Clone)]
#[repr(align(64))]
struct Line([u8; 64]);

fn memory(bytes: usize) -> Vec<Line> {
    vec![Line([0; 64]); bytes.div_ceil(64)]
}

/// The element at a row and column of a matrix with this many columns, given noise between -1 and 1.
type Family = fn([usize; 3], f64) -> f64;

const RANDOM: Family = |_, noise| noise;
const DEFINITE: Family = |[i, j, n], noise| noise + if i == j { 2.0 * n as f64 } else { 0.0 };
/// It needs exceptional shifts.
const CYCLIC: Family = |[i, j, n], _| f64::from((j + 1) % n == i);
/// Balancing scales it so much that the residual of its eigenvectors is checked.
const UNBALANCED: Family = |[i, j, _], noise| noise * 8f64.powi((i % 5) as i32 - (j % 5) as i32);

fn matrix(Problem { dtype, rows, columns, .. }: Problem, family: Family) -> Vec<Line> {
    let (mut lines, mut state) = (memory(rows * columns * dtype.size()), 1u64);
    let (real, parts) = (dtype.real(), dtype.size() / dtype.real().size());
    let places = lines.iter_mut().flat_map(|line| line.0.chunks_mut(real.size()));
    for (index, place) in (0..rows * columns * parts).map(|part| part / parts).zip(places) {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let value = family([index / columns, index % columns, columns], (state >> 11) as f64 / 2f64.powi(52) - 1.0);
        let (wide, narrow) = ([value], [value as f32]);
        place.copy_from_slice(if real == DType::F32 { cast_slice(&narrow) } else { cast_slice(&wide) });
    }
    lines
}

/// Requires the first run of `problem` to succeed without allocating.
fn check(problem: Problem, family: Family, pool: &Pool) {
    let Problem { routine, rows, columns, .. } = problem;
    let sides = match routine {
        Routine::Solve { sides } | Routine::TriangularSolve { sides, .. } => sides,
        _ => 0,
    };
    let (a, b) = (matrix(problem, family), matrix(Problem { columns: sides, ..problem }, RANDOM));
    let is_full = matches!(routine, Routine::Qr(Some(Basis::Full)) | Routine::Svd(Some(Basis::Full)));
    let most = if is_full { rows.max(columns).pow(2) } else { rows * (columns + sides + 1) + 1 };
    let mut results = [(); 3].map(|()| memory(most * DType::C128.size()));
    let results = results.each_mut().map(|result| result.as_mut_ptr().cast::<u8>());
    let row_major = |start, columns| Strided { start, strides: [columns as isize, 1] };
    let system = [SharedPtr::new(b.as_ptr().cast()), SharedPtr::new(results[0])];
    let sides = Sides { columns: sides, at: &|_| system.map(|start| row_major(start.get(), sides)) };
    let operands = Operands { a: row_major(a.as_ptr().cast_mut().cast(), columns), results: &results, sides };
    let mut scratch = memory(problem.scratch_bytes());
    // SAFETY: the operands have the problem's shapes, each result has room to spare, and the scratch is as it asked.
    let count = allocations_during(|| unsafe { problem.run(&operands, scratch.as_mut_ptr().cast(), pool) }.unwrap());
    assert_eq!(count, 0, "{problem:?}");
}

#[test]
fn a_run_allocates_nothing() {
    // A process reads `STRIDA_ISA` once, into a string.
    strida_simd::Isa::current();
    let pool = watched_pool();
    let check_all = |routine, (rows, columns), family| {
        for dtype in [DType::F32, DType::F64, DType::C64, DType::C128] {
            for threads in [1, THREADS] {
                check(Problem { routine, dtype, rows, columns, threads }, family, &pool);
            }
        }
    };

    // These lie on both sides of the leaves, of early deflation, and of the blocks of reflectors and of LU.
    let squares = [0, 1, 2, 8, 9, 16, 17, 33, 79, 80, 128, 129, 160, 161].map(|n| (n, n));
    for shape in squares {
        check_all(Routine::Cholesky { upper: false }, shape, DEFINITE);
        check_all(Routine::Inverse, shape, RANDOM);
        for sides in [1, 5, 200] {
            let form = Form { upper: true, conjugate: sides == 5, unit_diagonal: false };
            check_all(Routine::TriangularSolve { form, sides }, shape, DEFINITE);
            check_all(Routine::Solve { sides }, shape, RANDOM);
        }
        for vectors in [false, true] {
            check_all(Routine::Eigh { upper: vectors, vectors }, shape, RANDOM);
            check_all(Routine::Eig { vectors }, shape, RANDOM);
        }
    }
    for family in [CYCLIC, UNBALANCED] {
        check_all(Routine::Eig { vectors: true }, (12, 12), family);
        check_all(Routine::Eig { vectors: true }, (100, 100), family);
    }
    // A stable sort of this many values would leave the stack.
    let routine = Routine::Eigh { upper: false, vectors: false };
    check(Problem { routine, dtype: DType::F32, rows: 600, columns: 600, threads: THREADS }, RANDOM, &pool);

    // The SVD starts with QR from the third of these. The last two are cut into strips, and the copies of the last
    // one's transpose into more pieces than are dealt at once.
    let tall = [(3, 0), (31, 20), (32, 20), (300, 33), (9000, 16), (45_000, 3)];
    for shape in squares.into_iter().chain(tall.into_iter().flat_map(|(m, n)| [(m, n), (n, m)])) {
        check_all(Routine::Lu, shape, RANDOM);
        let full = (shape.0.max(shape.1) < 1000).then_some(Some(Basis::Full));
        for basis in [None, Some(Basis::Thin)].into_iter().chain(full) {
            check_all(Routine::Qr(basis), shape, RANDOM);
            check_all(Routine::Svd(basis), shape, RANDOM);
        }
    }
}
