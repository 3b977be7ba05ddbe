//! Draws cases at random, as the lines that `case.rs` describes, and sums up the ratios of their times.

use std::process::exit;

const USAGE: &str = "expected --seed N [--count N] [--largest ELEMENTS], with at least one case and one element";

type Family = fn(&mut Sweep) -> String;

const FAMILIES: [(&str, Family); 5] = [
    ("map", Sweep::map),
    ("fused", Sweep::fused),
    ("reduce", Sweep::reduce),
    ("matmul", Sweep::matmul),
    ("move", Sweep::permuted_copy),
];

/// The cases that the command line's `options` ask for, family by family.
pub(crate) fn draw(options: &[String]) -> Vec<String> {
    let Some((mut sweep, count)) = configure(options) else {
        eprintln!("{USAGE}");
        exit(2)
    };
    let mut families = FAMILIES.map(|_| Vec::new());
    for index in (0..FAMILIES.len()).cycle().take(count) {
        let ((name, family), dtype) = (FAMILIES[index], sweep.choose(&["f32", "f64"]));
        families[index].push(format!("{name} {dtype} {} eval", family(&mut sweep)));
    }
    families.concat()
}

fn configure(options: &[String]) -> Option<(Sweep, usize)> {
    let (mut seed, mut count, mut largest) = (None, 100, 1e8);
    for option in options.chunks(2) {
        let value = option.get(1)?;
        match &*option[0] {
            "--seed" => seed = value.parse().ok(),
            "--count" => count = value.parse().ok()?,
            "--largest" => largest = value.parse().ok()?,
            _ => return None,
        }
    }
    (count > 0 && f64::is_finite(largest) && largest >= 1.0).then_some((Sweep { state: seed?, largest }, count))
}

/// Prints the geometric mean and the extremes of each family's ratios, and of all. A name starts with its family.
pub(crate) fn summarise(heading: &str, ratios: &[(String, f64)]) {
    let family = |name: &str| name.split([' ', '/']).next().unwrap_or_default().to_owned();
    println!("\n{heading:20}geometric mean   lowest  highest");
    let families = ratios.chunk_by(|a, b| family(&a.0) == family(&b.0)).map(|group| (family(&group[0].0), group));
    for (name, group) in families.chain([("overall".to_owned(), ratios)]) {
        let ratios = || group.iter().map(|(_, ratio)| *ratio);
        let mean = (ratios().map(f64::ln).sum::<f64>() / group.len() as f64).exp();
        let (lowest, highest) = (ratios().fold(f64::INFINITY, f64::min), ratios().fold(0.0, f64::max));
        println!("{name:20}{mean:14.2}{lowest:9.2}{highest:9.2}");
    }
}

struct Sweep {
    state: u64,
    /// About the most elements in an operand.
    largest: f64,
}

impl Sweep {
    fn map(&mut self) -> String {
        let step = match self.below(2) {
            0 => self.choose(&["square", "sqrt", "exp", "sin", "tanh", "add=3", "multiply=3"]),
            _ => self.choose(&["add=y", "subtract=y", "multiply=y", "divide=y"]),
        };
        let shape = self.shape(1);
        self.elementwise(&shape, step)
    }

    /// Two to five steps that keep their result positive and finite, and sometimes a reduction.
    fn fused(&mut self) -> String {
        let choices =
            ["square", "sqrt", "tanh", "add=1", "multiply=0.5", "multiply=x", "add=y", "multiply=y", "divide=y"];
        let shape = self.shape(1);
        let mut steps: Vec<_> = (0..2 + self.below(4)).map(|_| self.choose(&choices).to_owned()).collect();
        if self.below(3) == 0 {
            steps.push(self.reduction(shape.len()));
        }
        self.elementwise(&shape, &steps.join(" "))
    }

    fn reduce(&mut self) -> String {
        let shape = self.shape(1);
        format!("x={} | {}", self.operand(&shape), self.reduction(shape.len()))
    }

    fn matmul(&mut self) -> String {
        let batch = if self.below(3) == 0 { vec![self.size(2.0, 1e4)] } else { Vec::new() };
        let room = self.largest / batch.iter().product::<usize>() as f64;
        let [m, k, n] = [(); 3].map(|()| self.size(1.0, (room * 100.0).cbrt().min(room.sqrt())));
        let [x, y] = [[m, k], [k, n]].map(|matrix| self.operand(&[&batch[..], &matrix].concat()));
        format!("x={x} y={y} | matmul")
    }

    fn permuted_copy(&mut self) -> String {
        let shape = self.shape(2);
        format!("x={} | flatten", self.permuted(&shape))
    }

    /// Gives `steps` their operands. A `y` may be broadcast.
    fn elementwise(&mut self, shape: &[usize], steps: &str) -> String {
        let x = self.operand(shape);
        if !steps.contains("=y") {
            return format!("x={x} | {steps}");
        }
        let y = match self.below(4) {
            0 => list(shape.iter().map(|&length| self.choose(&[length, 1]))),
            _ => self.operand(shape),
        };
        format!("x={x} y={y} | {steps}")
    }

    fn reduction(&mut self, rank: usize) -> String {
        match self.below(5) {
            0 => "sum".to_owned(),
            _ => format!("{}={}", self.choose(&["sum", "max"]), self.below(rank)),
        }
    }

    /// How an operand is stored, and the view of it that has this `shape`.
    fn operand(&mut self, shape: &[usize]) -> String {
        match (self.below(4), shape) {
            (0, [_, _, ..]) => self.permuted(shape),
            (1, [outer @ .., last]) => format!("{} crop", list(outer.iter().copied().chain([last + 3]))),
            _ => list(shape.iter().copied()),
        }
    }

    fn permuted(&mut self, shape: &[usize]) -> String {
        let mut order = self.shuffled((0..shape.len()).collect());
        if order.is_sorted() {
            order.reverse();
        }
        let mut stored = shape.to_vec();
        order.iter().zip(shape).for_each(|(&axis, &length)| stored[axis] = length);
        format!("{} permute={}", list(stored), list(order))
    }

    /// Up to three axes. Only a vector's can have one element, so that every permutation moves some.
    fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        let (mut left, mut lengths) = (self.size(1.0, self.largest), Vec::new());
        for _ in 1..self.choose(&[1, 2, 2, 3]).max(least_rank) {
            let length = self.size(2.0, left as f64 / 2.0);
            lengths.push(length);
            left = (left / length).max(2);
        }
        lengths.push(left);
        self.shuffled(lengths)
    }

    /// Each decade is as likely as any other. A third are powers of two.
    fn size(&mut self, least: f64, most: f64) -> usize {
        let size = (least * (most.min(self.largest) / least).max(1.0).powf(self.fraction())).round() as usize;
        if self.below(3) == 0 { 1 << size.ilog2() } else { size }
    }

    fn shuffled(&mut self, mut items: Vec<usize>) -> Vec<usize> {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
        items
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn below(&mut self, end: usize) -> usize {
        (self.fraction() * end as f64) as usize
    }

    /// SplitMix64, written out so that a seed means the same cases in both workspaces, whatever their dependencies.
    fn fraction(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }
}

fn list(items: impl IntoIterator<Item = usize>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
