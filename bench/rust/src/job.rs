//! A case that one library is ready to run, and its timing.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// The least time that one sample takes. Longer hides the clock's cost; shorter gives more samples.
const SAMPLE: Duration = Duration::from_micros(200);
/// The least time that one turn takes. Longer is steadier, and makes the whole run longer.
const TURN: Duration = Duration::from_millis(60);
/// The fewest samples in a turn.
const SAMPLES: usize = 3;

pub struct Job {
    /// The elements of each result.
    pub results: Vec<Vec<f64>>,
    repeat: Box<dyn Fn(u32)>,
}

impl Job {
    /// Runs `program` once, and keeps what `read` makes of its output.
    pub fn new<I: 'static, O>(
        inputs: I,
        program: impl Fn(&I) -> O + 'static,
        read: impl FnOnce(O) -> Vec<Vec<f64>>,
    ) -> Job {
        let results = read(program(&inputs));
        let repeat = move |count| (0..count).for_each(|_| drop(black_box(program(black_box(&inputs)))));
        Job { results, repeat: Box::new(repeat) }
    }

    /// The median seconds that a run takes, over one turn.
    pub fn turn(&self) -> f64 {
        let (start, mut count, mut samples) = (Instant::now(), 1, Vec::new());
        while samples.len() < SAMPLES || start.elapsed() < TURN {
            let sample = Instant::now();
            (self.repeat)(count);
            match sample.elapsed() {
                elapsed if elapsed < SAMPLE => count *= 2,
                elapsed => samples.push(elapsed.as_secs_f64() / f64::from(count)),
            }
        }
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    }
}
