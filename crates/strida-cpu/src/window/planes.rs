//! The adjoints of pooling. A vector's worth of planes, each one channel of one image, is transposed into the lanes of a
//! padded copy, where windows of any shape lie evenly.

use strida_core::op::window::{Slide, Window, lowest};
use strida_core::{Constant, PerAxis, Result, Spec};
use strida_kernels::copy_matrix;
use strida_threads::piece;
use strida_window::{Spread, Spreader, spreader, vector_bytes};

use super::MAX_POOLED;
use crate::blocks::{dense_steps, offsets};
use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Job, Split, Task};

/// The most elements in a padded plane. Each takes two vectors of every thread's scratch.
const MAX_PLANE: usize = 1 << 18;
/// With fewer planes than this, most lanes would be idle.
const FEW_PLANES: usize = 4;

pub(super) struct Planes {
    kernel: Spreader,
    size: usize,
    /// The image that is ranked if there is one, the windows' values, and the result.
    operands: PerAxis<Operand>,
    /// The runs of planes that lie evenly, and the planes in each.
    counts: [usize; 2],
    windows: Vec<isize>,
    taps: Vec<isize>,
    /// The bytes in a padded copy, and those before its first element that is not padding.
    plane_bytes: usize,
    margin: usize,
    padding: Constant,
    split: Split,
}

struct Operand {
    /// From one run of planes to the next, and from one plane to the next.
    steps: [isize; 2],
    /// From the operand to its copy.
    edges: PerAxis<Edge>,
}

impl Planes {
    /// Whether this is a better way than the definition.
    pub(super) fn suits(op: &Window, inputs: &[Spec<'_>]) -> bool {
        let plane = op.slides.iter().fold(1usize, |plane, slide| plane.saturating_mul(slide.padded()));
        let planes = inputs[0].layout.shape().iter().take(2).product::<usize>();
        spreader(inputs[0].dtype).is_some() && plane <= MAX_PLANE && op.taps() <= MAX_POOLED && planes >= FEW_PLANES
    }

    pub(super) fn new(op: &Window, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Planes {
        let (size, width) = (output.dtype.size(), vector_bytes());
        let padded: PerAxis<_> = op.slides.iter().map(Slide::padded).collect();
        let ((steps, plane), all) = (dense_steps(&padded, width / size), || inputs.iter().chain([&output]));
        let [images, channels] = [0, 1].map(|axis| output.layout.shape()[axis]);
        let is_even = all().all(|x| x.layout.strides()[0] == x.layout.strides()[1] * channels as isize);
        // Lanes run across all the planes if they lie evenly, and otherwise along the longer of their axes.
        let (counts, axes) = match is_even {
            true => ([1, images * channels], [0, 1]),
            false if channels >= images.min(width / size) => ([images, channels], [0, 1]),
            false => ([channels, images], [1, 0]),
        };
        let operand = |(place, x): (usize, &Spec<'_>)| {
            let own =
                if place + 1 == inputs.len() { &dense_steps(&x.layout.shape()[2..], width / size).0 } else { &steps };
            let edges = x.layout.axes().skip(2).zip(own).map(|((len, from), &to)| Edge { len, from, to }).collect();
            Operand { steps: axes.map(|axis| x.layout.strides()[axis]), edges }
        };
        let table = |along: fn(&Slide) -> [usize; 2]| {
            offsets(op.slides.iter().zip(&steps).map(|(slide, &step)| {
                let [count, apart] = along(slide);
                (0..count).map(move |index| (index * apart * size) as isize * step)
            }))
        };
        let (windows, taps) =
            (table(|slide| [slide.windows(), slide.stride]), table(|slide| [slide.kernel, slide.dilation]));
        let cost = (2 * plane * size + windows.len() * taps.len() * width) * BYTE_COST;
        Planes {
            kernel: spreader(output.dtype).expect("the dtype suits"),
            size,
            operands: all().enumerate().map(operand).collect(),
            counts,
            windows,
            taps,
            plane_bytes: plane * size,
            margin: op.slides.iter().zip(&steps).map(|(slide, &step)| slide.padding[0] * step as usize * size).sum(),
            padding: Constant::new("max_pool", lowest(output.dtype), output.dtype).expect("it is a float"),
            split: Split::new(counts[0] * counts[1].div_ceil(width / size), cost, threads),
        }
    }

    /// Room for the sums, the image that is ranked, and the values.
    fn seat_bytes(&self) -> usize {
        2 * self.plane_bytes + self.windows.len() * vector_bytes()
    }
}

impl Task for Planes {
    fn scratch_bytes(&self) -> usize {
        self.split.threads * self.seat_bytes()
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let Planes { size, counts: [_, planes], plane_bytes, margin, .. } = *self;
        let (lanes, is_ranked) = (vector_bytes() / size, job.inputs.len() == 2);
        // SAFETY: seats are distinct, and so are the units' planes of the result. Each copy lies within its part of the
        // seat, whose padding and idle lanes are filled first.
        self.split.run(job.pool, |seat, claims| unsafe {
            let sums = job.scratch.get().add(seat * self.seat_bytes());
            let (image, values, rest) =
                (sums.add(plane_bytes), sums.add(2 * plane_bytes), self.seat_bytes() - plane_bytes);
            copy_matrix(size, self.padding.bytes().as_ptr(), [0; 2], image, [0, 1], [1, rest / size]);
            for unit in claims.flatten() {
                let (run, planes) =
                    (unit / planes.div_ceil(lanes), piece(unit % planes.div_ceil(lanes), lanes, planes));
                let part = |start: *mut u8, Operand { steps, edges }: &Operand| {
                    let first = (run as isize * steps[0] + planes.start as isize * steps[1]) * size as isize;
                    let across = Edge { len: planes.len(), from: steps[1], to: 1 };
                    (start.offset(first), edges.clone().into_iter().chain([across]))
                };
                let copies = [image.add(margin), values].into_iter().skip(usize::from(!is_ranked));
                for ((input, operand), copy) in job.inputs.iter().zip(&self.operands).zip(copies) {
                    let (from, edges) = part(input.get(), operand);
                    copy_box(size, from, copy, edges);
                }
                sums.write_bytes(0, plane_bytes);
                let ranked = is_ranked.then_some(image.cast_const());
                (self.kernel)(&Spread { windows: &self.windows, taps: &self.taps, values, sums, ranked });
                let (to, edges) = part(job.outputs[0].get(), &self.operands[job.inputs.len()]);
                copy_box(size, sums.add(margin), to, edges.map(|edge| Edge { from: edge.to, to: edge.from, ..edge }));
            }
        });
        Ok(())
    }
}
