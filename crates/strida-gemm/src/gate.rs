//! A small operand applied to a large one, in one pass that packs nothing, for callers that do their own threading.
//!
//! The result is covered by vectors of adjacent elements. A vector is named by a *row*, which picks elements of the small
//! operand, and a *place*, which picks elements of the large one. Its lanes may differ in both.

use strida_element::{DType, Kind};

use crate::kernel::{GateKernels, Kernels, PLACES, Sweep};

/// The offsets of a product's parts, in bytes. Each entry has one in the small operand, and then another.
#[derive(Clone, Copy, Debug)]
pub struct GateLayout<'a> {
    /// For each lane, in the large operand. These span no more than a vector.
    pub lanes: &'a [[isize; 2]],
    /// For each row, in the result.
    pub rows: &'a [[isize; 2]],
    /// For each step along k, in the large operand.
    pub steps: &'a [[isize; 2]],
}

/// A planned [`GateLayout`]. Each element of the result is summed in the order of the steps.
#[derive(Clone, Debug)]
pub struct Gate {
    kernels: GateKernels,
    size: usize,
    parts: usize,
    vector_bytes: usize,
    tables: [[u8; 64]; 2],
    bytes: [usize; 2],
    rows: Vec<isize>,
    steps: Vec<isize>,
    /// The offsets in the small operand of each row and step, and of each lane.
    weights: [Vec<isize>; 2],
}

impl Gate {
    /// The elements in a vector, if `dtype` has a kernel and the processor can permute one.
    pub fn lanes(dtype: DType) -> Option<usize> {
        let kernels = Kernels::of(dtype);
        let lanes = kernels.widths().0;
        let permutes = lanes * kernels.size > 16 || cfg!(target_arch = "aarch64");
        (kernels.gate.is_some() && permutes).then_some(lanes)
    }

    /// # Panics
    ///
    /// The layout's lanes do not fit those of [`Gate::lanes`].
    pub fn new(dtype: DType, GateLayout { lanes, rows, steps }: GateLayout<'_>) -> Gate {
        let (size, parts) = (dtype.size(), if dtype.kind() == Kind::Complex { 2 } else { 1 });
        let vector_bytes = Gate::lanes(dtype).expect("the dtype has a kernel") * size;
        let lowest = lanes.iter().map(|lane| lane[1]).min().expect("there is a lane");
        let bytes =
            [lanes.iter().map(|lane| (lane[1] - lowest) as usize).fold(0, usize::max) + size, lanes.len() * size];
        assert!(bytes.iter().all(|&bytes| bytes <= vector_bytes), "the lanes do not fit a vector");
        let mut tables = [[0; 64]; 2];
        for (part, table) in tables.iter_mut().enumerate().take(parts) {
            for (byte, source) in table.iter_mut().enumerate().take(bytes[1]) {
                *source =
                    ((lanes[byte / size][1] - lowest) as usize + part * size / parts + byte % (size / parts)) as u8;
            }
        }
        let vectors = rows.iter().flat_map(|row| steps.iter().map(|step| row[0] + step[0])).collect();
        Gate {
            kernels: Kernels::of(dtype).gate.expect("the dtype has a kernel"),
            size,
            parts,
            vector_bytes,
            tables,
            bytes,
            rows: rows.iter().map(|row| row[1]).collect(),
            steps: steps.iter().map(|step| step[1] + lowest).collect(),
            weights: [vectors, lanes.iter().map(|lane| lane[0]).collect()],
        }
    }

    /// The memory that [`Gate::spread`] fills.
    pub fn weight_bytes(&self) -> usize {
        self.weights[0].len() * self.parts * self.vector_bytes
    }

    /// Lays the `small` operand out as `weights`.
    ///
    /// # Safety
    ///
    /// The operand is valid at the layout's offsets, and `weights` for [`Gate::weight_bytes`]. Both are aligned.
    pub unsafe fn spread(&self, small: *const u8, weights: *mut u8) {
        let [vectors, lanes] = &self.weights;
        // SAFETY: the caller vouches for both, and each vector has a part for each that the dtype has.
        unsafe {
            weights.write_bytes(0, self.weight_bytes());
            for (vector, &offset) in vectors.iter().enumerate() {
                for (lane, &own) in lanes.iter().enumerate() {
                    let to = weights.add(vector * self.parts * self.vector_bytes + lane * self.size);
                    to.copy_from_nonoverlapping(small.offset(offset + own), self.size);
                    if self.parts == 2 {
                        (self.kernels.rotate)(to, to.add(self.vector_bytes));
                    }
                }
            }
        }
    }

    /// Computes every row at each of `places`, which are offsets in bytes from `large` and from `out`.
    ///
    /// # Safety
    ///
    /// The `weights` have been spread. The large operand is valid from the lowest to the highest lane of each step at each
    /// place, and nothing else uses those parts of the result.
    pub unsafe fn run(&self, weights: *const u8, places: &[[isize; 2]], large: *const u8, out: *mut u8) {
        let Gate { tables, bytes, rows, steps, .. } = self;
        let (groups, rest) = places.as_chunks();
        let sweep = Sweep { tables, bytes: *bytes, weights, rows, steps, places: groups, large, out };
        // SAFETY: the caller's promise is passed on.
        unsafe {
            (self.kernels.sweep)(&sweep);
            if let Some(&last) = rest.last() {
                let group: [_; PLACES] = std::array::from_fn(|place| rest.get(place).copied().unwrap_or(last));
                (self.kernels.sweep)(&Sweep { places: &[group], ..sweep });
            }
        }
    }
}
