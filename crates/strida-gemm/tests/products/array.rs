//! Seeded numbers, and strided arrays in memory that faults just beyond them.

use strida_element::{DType, bf16, c64, c128, f16};

/// SplitMix64.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()]
    }

    /// Uniform between -1 and 1.
    pub(crate) fn real(&mut self) -> f64 {
        self.bits() as i64 as f64 / i64::MAX as f64
    }
}

/// Bytes that start as 0xff, which is NaN in every float type. On Unix the next byte faults.
pub(crate) struct Memory {
    pub(crate) start: *mut u8,
    len: usize,
    block: *mut u8,
}

/// A multiple of every page size.
const GUARD: usize = 1 << 16;

impl Memory {
    pub(crate) fn new(len: usize) -> Memory {
        // SAFETY: the block holds `len` bytes, and then the guard.
        unsafe {
            let block = std::alloc::alloc(Memory::layout(len));
            let memory = Memory { start: block.add(len.next_multiple_of(GUARD) - len), len, block };
            memory.start.write_bytes(0xff, len);
            memory.set_guard(true);
            memory
        }
    }

    fn layout(len: usize) -> std::alloc::Layout {
        std::alloc::Layout::from_size_align(len.next_multiple_of(GUARD) + GUARD, GUARD).unwrap()
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    fn set_guard(&self, on: bool) {
        #[cfg(unix)]
        {
            let access = if on { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
            // SAFETY: the guard is whole pages of this block.
            assert_eq!(unsafe { libc::mprotect(self.start.add(self.len).cast(), GUARD, access) }, 0);
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: they were all initialised.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.set_guard(false);
        // SAFETY: the block was allocated with this layout.
        unsafe { std::alloc::dealloc(self.block, Memory::layout(self.len)) };
    }
}

/// How the axes of an array lie in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Rows,
    /// The last two axes exchanged.
    Columns,
    /// Rows that lie a power of two apart.
    Padded,
    /// Every other element, in rows or in columns.
    Stepped,
    SteppedColumns,
    /// Every axis backwards.
    Reversed,
    /// The last or the last but one axis has stride 0.
    RepeatedColumn,
    RepeatedRow,
    /// Every axis before the last two has stride 0.
    RepeatedMatrix,
    /// The rows of the matrices alternate, like the heads of a transformer.
    Interleaved,
}

impl Order {
    /// Every order, with the usual ones more often.
    pub(crate) const MIX: [Order; 14] = {
        use Order::*;
        [
            Rows,
            Rows,
            Rows,
            Columns,
            Columns,
            Columns,
            Padded,
            Stepped,
            SteppedColumns,
            Reversed,
            RepeatedColumn,
            RepeatedRow,
            RepeatedMatrix,
            Interleaved,
        ]
    };

    fn strides(self, shape: &[usize]) -> Vec<isize> {
        let last = shape.len() - 1;
        let mut axes: Vec<usize> = (0..=last).rev().collect();
        match self {
            Order::Columns | Order::SteppedColumns => axes.swap(0, 1),
            Order::Interleaved => axes[1..].rotate_left(1),
            Order::RepeatedColumn => axes.retain(|&axis| axis != last),
            Order::RepeatedRow => axes.retain(|&axis| axis != last - 1),
            Order::RepeatedMatrix => axes.truncate(2),
            _ => {}
        }
        let mut strides = vec![0; shape.len()];
        let mut step = if matches!(self, Order::Stepped | Order::SteppedColumns) { 2 } else { 1 };
        for axis in axes {
            strides[axis] = if self == Order::Reversed { -(step as isize) } else { step as isize };
            step *= shape[axis].max(1);
            if self == Order::Padded && axis == last {
                step = (step + 1).next_power_of_two();
            }
        }
        strides
    }
}

/// An array of two or more axes.
pub(crate) struct Array {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) strides: Vec<isize>,
    pub(crate) memory: Memory,
    /// Each element's place in the memory, in row-major order.
    places: Vec<usize>,
}

impl Array {
    pub(crate) fn blank(dtype: DType, shape: &[usize], order: Order) -> Array {
        let strides = order.strides(shape);
        let mut offsets = vec![0];
        for (&len, &stride) in shape.iter().zip(&strides) {
            offsets = offsets.iter().flat_map(|base| (0..len as isize).map(move |at| base + at * stride)).collect();
        }
        let lowest = offsets.iter().min().unwrap_or(&0);
        let places: Vec<usize> = offsets.iter().map(|offset| (offset - lowest) as usize * dtype.size()).collect();
        let memory = Memory::new(places.iter().max().map_or(0, |last| last + dtype.size()));
        Array { dtype, shape: shape.to_vec(), strides, memory, places }
    }

    /// Floats are between -1 and 1, and integers use all their bits.
    pub(crate) fn random(dtype: DType, shape: &[usize], order: Order, random: &mut Random) -> Array {
        let mut array = Array::blank(dtype, shape, order);
        for index in 0..array.places.len() {
            match dtype.integer_range() {
                Some(_) => array.set_bits(index, random.bits()),
                None => array.set(index, c128::new(random.real(), random.real())),
            }
        }
        array
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    /// The element at index 0.
    pub(crate) fn start(&self) -> *mut u8 {
        self.memory.start.wrapping_add(self.places.first().copied().unwrap_or(0))
    }

    fn element<T>(&self, index: usize) -> *mut T {
        assert_eq!(size_of::<T>(), self.dtype.size());
        self.memory.start.wrapping_add(self.places[index]).cast()
    }

    /// Stores the low bits of an integer.
    pub(crate) fn set_bits(&mut self, index: usize, bits: u64) {
        // SAFETY: every place is in the memory, and has the size that is written.
        unsafe {
            match self.dtype.size() {
                1 => *self.element(index) = bits as u8,
                2 => *self.element(index) = bits as u16,
                4 => *self.element(index) = bits as u32,
                _ => *self.element(index) = bits,
            }
        }
    }

    /// The bits of each integer, in row-major order.
    pub(crate) fn bits(&self) -> Vec<u64> {
        // SAFETY: every place is in the memory, and has the size that is read.
        let get = |index| unsafe {
            match self.dtype.size() {
                1 => u64::from(*self.element::<u8>(index)),
                2 => u64::from(*self.element::<u16>(index)),
                4 => u64::from(*self.element::<u32>(index)),
                _ => *self.element(index),
            }
        };
        (0..self.len()).map(get).collect()
    }

    /// Stores a float. A real type takes the real part.
    pub(crate) fn set(&mut self, index: usize, value: c128) {
        // SAFETY: every place is in the memory, and has the size that is written.
        unsafe {
            match self.dtype {
                DType::F16 => *self.element(index) = f16::from_f64(value.re),
                DType::BF16 => *self.element(index) = bf16::from_f64(value.re),
                DType::F32 => *self.element(index) = value.re as f32,
                DType::F64 => *self.element(index) = value.re,
                DType::C64 => *self.element(index) = c64::new(value.re as f32, value.im as f32),
                _ => *self.element(index) = value,
            }
        }
    }

    /// Each float, in row-major order.
    pub(crate) fn values(&self) -> Vec<c128> {
        // SAFETY: every place is in the memory, and has the size that is read.
        let get = |index| unsafe {
            match self.dtype {
                DType::F16 => (*self.element::<f16>(index)).to_f64().into(),
                DType::BF16 => (*self.element::<bf16>(index)).to_f64().into(),
                DType::F32 => f64::from(*self.element::<f32>(index)).into(),
                DType::F64 => (*self.element::<f64>(index)).into(),
                DType::C64 => {
                    c128::new((*self.element::<c64>(index)).re.into(), (*self.element::<c64>(index)).im.into())
                }
                _ => *self.element(index),
            }
        };
        (0..self.len()).map(get).collect()
    }
}
