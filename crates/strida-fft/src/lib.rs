//! Discrete Fourier transforms of the lines of a matrix, behind one plain trait.
//!
//! A [`Transform`] says what to compute, and [`plan`] finds or builds its tables. There are two [`Method`]s. *Across*
//! lines, each lane of a vector transforms a line of its own. *Along* a line, rustfft does short ones, and a long one
//! is folded into a matrix whose columns and rows are transformed across. Either way, a length with a large prime
//! factor becomes a convolution, and a real transform of even length a complex one of half the length.
//!
//! The arithmetic depends on the transform, the method and the instruction set, and never on the threads.

mod across;
mod along;
mod butterfly;
mod cache;
mod chirp;
mod folded;
mod halves;
mod library;
mod line;
mod points;
mod radix;
mod table;
mod team;
mod tile;

pub use cache::{forget_plans, plan};
pub use table::Refused;
pub use team::Team;
pub use tile::MAX_TILES;

/// The most slots in a tile, which bounds it at 2 MiB.
const ACROSS_MAX: usize = 16 << 10;
/// The same for dense lines that fill only one tile. Longer ones gain more from sharing them among threads.
const SINGLE_TILE_MAX: usize = 2048;

/// Which sides of a transform are real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Complex values to complex values.
    Complex,
    /// Real values to the whole of their spectrum.
    RealToWhole,
    /// Real values to the first `len / 2 + 1` of their spectrum.
    RealToHalf,
    /// The first `len / 2 + 1` values of a Hermitian sequence to its real spectrum.
    HalfToReal,
}

impl Form {
    /// The real numbers in an element of the input, and in one of the result.
    pub fn parts(self) -> [usize; 2] {
        match self {
            Form::Complex => [2, 2],
            Form::RealToWhole | Form::RealToHalf => [1, 2],
            Form::HalfToReal => [2, 1],
        }
    }
}

/// How lines share the vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A line in each lane. Lines have any strides, and may be transformed in place.
    Across,
    /// One line at a time, on any number of threads. Lines are dense, and do not overlap their results.
    Along,
}

/// An unscaled transform of one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transform {
    /// The number of points, which is not zero.
    pub len: usize,
    /// Which sides are real.
    pub form: Form,
    /// Whether the exponent is positive.
    pub inverse: bool,
    /// Whether numbers are `f64`, and not `f32`.
    pub double: bool,
}

impl Transform {
    /// The lines that [`Method::Across`] transforms at once.
    pub fn lanes(self) -> usize {
        if self.double { points::lanes::<f64>() } else { points::lanes::<f32>() }
    }

    /// The faster method for `count` lines, which are `dense` if their elements are neighbours.
    pub fn method(self, count: usize, dense: bool) -> Method {
        let (len, lanes) = (self.complex_len(), self.lanes());
        let fills_lanes = 3 * count >= 2 * count.next_multiple_of(lanes) || !dense && 2 * count >= lanes;
        // A convolution works in tiles of twice the length.
        let slots = if radix::is_smooth(len) { len } else { len.saturating_mul(2) };
        let fits = slots <= if dense && count <= lanes { SINGLE_TILE_MAX } else { ACROSS_MAX };
        if fills_lanes && fits { Method::Across } else { Method::Along }
    }

    /// Roughly the picoseconds that a line takes.
    pub fn cost(self) -> usize {
        let len = self.complex_len();
        let per_level = if self.double { 120 } else { 60 } * if radix::is_smooth(len) { 1 } else { 4 };
        len.saturating_mul(per_level * (len.ilog2() as usize + 2))
    }

    /// Whether pairs of real values stand as the complex values of a transform of half the length.
    fn is_halved(self) -> bool {
        self.form != Form::Complex && self.len.is_multiple_of(2)
    }

    /// The length of the complex transform that does the work.
    fn complex_len(self) -> usize {
        if self.is_halved() { self.len / 2 } else { self.len }
    }
}

/// Evenly spaced lines of real or complex elements.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    /// The first element of the first line.
    pub at: *mut u8,
    /// The elements in each line.
    pub len: usize,
    /// The elements from one of a line to the next.
    pub step: isize,
    /// The elements from one line to the next.
    pub pitch: isize,
}

/// The tables of one transform by one method.
pub trait Plan: Send + Sync {
    /// The memory that the plan holds.
    fn table_bytes(&self) -> usize;

    /// The working memory of a team of `threads`, in whole cache lines.
    fn scratch_bytes(&self, threads: usize) -> usize;

    /// Transforms `count` lines, and multiplies them by `scale`. Lines that are too short go on with zeros.
    ///
    /// # Safety
    ///
    /// `from` can be read, and is no longer than the transform takes. `to` is as long as it gives, can be written, and
    /// is used by nothing else. Both are aligned and initialised, and suit the [`Method`]. The team has the scratch
    /// that was asked for.
    unsafe fn run(&self, from: Lines, to: Lines, count: usize, scale: f64, team: Team<'_>);
}
