//! The calling convention of every elementwise kernel.

/// One input of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The first element.
    pub ptr: *const u8,
    /// Whether `ptr` is one element that stands for all of them, instead of a dense run.
    pub repeats: bool,
}

/// Computes `len` dense elements at `out` from as many operands as the operation has, which start at `operands`.
///
/// Each result depends only on the operands' values at its position, never on `len`, its neighbours or `repeats`.
///
/// # Safety
///
/// Every pointer is aligned for its element type and valid for `len` elements, or for one if it repeats. `out` may be
/// uninitialised. It either overlaps no operand, or equals a dense one whose elements have the same size.
pub type Kernel = unsafe fn(out: *mut u8, operands: *const Operand, len: usize);
