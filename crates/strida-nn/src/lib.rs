//! Strida's kernels for the rows of neural networks: softmax and its relatives, norms, and rotary embeddings.
//!
//! Each is single-threaded, and works on a [`Tile`] of `f32` or `f64` rows that suits the cache. A row's bits depend
//! only on its values, its [`Order`] and the instruction set, and never on the rows beside it.

/// A closure that is compiled into its caller, and so for the caller's instruction set.
macro_rules! inlined {
    ($closure:expr) => {
        #[inline(always)]
        $closure
    };
}

mod float;
mod group;
mod line;
mod norm;
mod rotate;
mod softmax;
mod statistic;

use strida_element::DType;
use strida_simd::{Simd, SimdBase, dispatch};

/// The most rows in a tile. More spread the cost of a call over more short rows, and take more of the stack.
pub const MAX_ROWS: usize = 512;

/// What a [`Kernel`] does to each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `exp(x)` over its sum. A row that holds NaN or +∞, or only −∞, gives NaN.
    Softmax,
    /// The logarithm of that.
    LogSoftmax,
    /// Two numbers for each row: a finite `shift`, which is the largest value if it can be, and `log(sum(exp(x −
    /// shift)))`.
    LogSumExp,
    /// `(x − mean) / sqrt(variance + epsilon) × weight + bias`, with the biased variance.
    LayerNorm,
    /// `x / sqrt(mean(x²) + epsilon) × weight`.
    RmsNorm,
    /// Turns the first pairs of elements, and copies the rest. It takes only [`Order::Along`], with rows of any length.
    Rotate {
        /// Whether a pair is two neighbours, and not one element from each half of those that turn.
        interleaved: bool,
    },
}

/// Which way vectors run through a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each row is dense, and fills at least one vector. The output has no gaps.
    Along,
    /// Each row has a lane: first come all the rows' first elements, then their second ones, and so on. Each such run
    /// is padded to a multiple of [`line_rows`], with any numbers, in the input and in the output.
    Across,
}

/// A dense vector for each row of a tile.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// The first row's vector, or null if there is none.
    pub start: *const u8,
    /// Elements from one row's vector to the next.
    pub stride: isize,
}

/// Memory that a later tile will probably need, to be fetched meanwhile. It need not be valid.
#[derive(Clone, Copy, Debug)]
pub struct Ahead {
    /// Where its first run starts.
    pub start: *const u8,
    /// Bytes from one run to the next. There is one for each of this tile's dense runs, and of the same size.
    pub step: isize,
}

/// Some rows, and all that an [`Operation`] needs for them.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    /// The first row's first element.
    pub input: *const u8,
    /// The place for the new rows, or the two places for one number from each row.
    pub outputs: [*mut u8; 2],
    /// The number of rows, from 1 to [`MAX_ROWS`].
    pub rows: usize,
    /// The elements in each, at least 1.
    pub len: usize,
    /// Elements from the start of one row of the input to the next, with [`Order::Along`].
    pub stride: isize,
    /// A norm's weight and bias, which all rows share; or a rotation's cosines and sines.
    pub tables: [Table; 2],
    /// The elements in a table's vector: `len` for a norm, and at most half of it for a rotation.
    pub table_len: usize,
    /// What a norm adds under its root.
    pub epsilon: f64,
    /// The next tile's input and output.
    pub ahead: [Ahead; 2],
}

/// Runs an operation on a tile.
///
/// # Safety
///
/// Each pointer that the operation uses is aligned and valid as [`Tile`] describes, and no output overlaps anything.
pub type Kernel = unsafe fn(&Tile);

/// The kernel of `operation`, if `dtype` is `f32` or `f64` and the operation takes that `order`.
pub fn kernel(operation: Operation, dtype: DType, order: Order) -> Option<Kernel> {
    match (dtype, order) {
        (DType::F32, Order::Along) => find::<f32, false>(operation),
        (DType::F32, Order::Across) => find::<f32, true>(operation),
        (DType::F64, Order::Along) => find::<f64, false>(operation),
        (DType::F64, Order::Across) => find::<f64, true>(operation),
        _ => None,
    }
}

fn find<T: float::Float, const ACROSS: bool>(operation: Operation) -> Option<Kernel> {
    macro_rules! compiled {
        ($function:expr) => {
            // SAFETY: the closure is only called as a `Kernel`, whose contract the function shares.
            Some(|tile| dispatch!(simd => unsafe { $function(simd, tile) }))
        };
    }
    match operation {
        Operation::Softmax => compiled!(softmax::softmax::<_, T, ACROSS>),
        Operation::LogSoftmax => compiled!(softmax::log_softmax::<_, T, ACROSS>),
        Operation::LogSumExp => compiled!(softmax::log_sum_exp::<_, T, ACROSS>),
        Operation::LayerNorm => compiled!(norm::layer_norm::<_, T, ACROSS>),
        Operation::RmsNorm => compiled!(norm::rms_norm::<_, T, ACROSS>),
        Operation::Rotate { .. } if const { ACROSS } => None,
        Operation::Rotate { interleaved: false } => compiled!(rotate::rotate::<_, T, false>),
        Operation::Rotate { interleaved: true } => compiled!(rotate::rotate::<_, T, true>),
    }
}

/// The elements of `dtype` in a vector of the instruction set that kernels run at.
pub fn lanes(dtype: DType) -> usize {
    #[inline(always)]
    fn bytes<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    dispatch!(simd => bytes(simd)) / dtype.size()
}

/// The rows of `dtype` that a kernel works on together, with [`Order::Across`].
pub fn line_rows(dtype: DType) -> usize {
    group::ABREAST * lanes(dtype)
}
