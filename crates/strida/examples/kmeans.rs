//! Finds the palette of a picture by k-means, and prints the picture in those colours.
//!
//! Every line is plain array code. The distances from 480,000 pixels to each centre are written as one broadcast
//! difference of 11 million elements, which Strida reduces as it computes it, and never stores.

use std::io::IsTerminal;
use std::time::Instant;

use strida::Result;
use strida::prelude::*;

const HEIGHT: usize = 600;
const WIDTH: usize = 800;
const COLOURS: usize = 8;
const ROUNDS: usize = 20;

/// The Mandelbrot set, as one row of red, green and blue for each pixel.
fn picture() -> Result<Tensor> {
    let axis =
        |len, from: f64, to: f64| Tensor::arange(0, len, 1, DType::F32).multiply((to - from) / len as f64).add(from);
    let c = axis(WIDTH, -2.2, 1.0).complex(axis(HEIGHT, -1.2, 1.2).unsqueeze(1))?;
    let (mut z, mut steps) = (c.clone(), Tensor::zeros(c.shape(), DType::F32)?);
    for _ in 0..40 {
        let inside = z.abs().less(2.0)?;
        z = inside.select(z.square() + &c, &z)?;
        steps = (steps + inside)?;
    }
    let phases = Tensor::new([3.0f32, 2.3, 1.6])?;
    (steps.reshape([-1, 1]).sqrt() + phases).cos().multiply(0.5).add(0.5)
}

/// The centre that is nearest to each point.
fn nearest(points: &Tensor, centres: &Tensor) -> Result<Tensor> {
    (points.slice(s![.., NewAxis]) - centres).square().sum(-1).argmin(-1)
}

/// Moves each centre to the mean of the points that are nearest to it.
fn improve(points: &Tensor, centres: &Tensor) -> Result<Tensor> {
    let numbers = Tensor::arange(0, COLOURS, 1, DType::I64).unsqueeze(1);
    let members = nearest(points, centres).equal(numbers).cast(DType::F32).eval()?;
    let counts = members.sum(keepdims(1))?;
    counts.greater(0).select(members.matmul(points) / &counts, centres)
}

fn main() -> Result<()> {
    let pixels = picture()?.eval()?;
    let shades = Tensor::arange(0, COLOURS, 1, DType::F32).divide(COLOURS).unsqueeze(1)?;
    let mut centres = (&shades * pixels.max(0)).add((1 - &shades) * pixels.mean(0)?)?;

    let start = Instant::now();
    for _ in 0..ROUNDS {
        centres = improve(&pixels, &centres)?;
    }
    let elapsed = start.elapsed();

    let labels = nearest(&pixels, &centres)?;
    let palette = (&centres * 255).round().cast(DType::U8)?;
    let colours = palette.as_slice::<u8>()?.as_chunks::<3>().0;
    for row in labels.reshape([HEIGHT, WIDTH]).slice(s![12..;25, 5..;10]).to_vec::<i64>()?.chunks(WIDTH / 10) {
        let paint = |&label: &i64| match colours[label as usize] {
            [r, g, b] if std::io::stdout().is_terminal() => format!("\x1b[48;2;{r};{g};{b}m \x1b[0m"),
            _ => char::from(b" .:-=+*#"[label as usize]).to_string(),
        };
        println!("{}", row.iter().map(paint).collect::<String>());
    }
    let error = (&pixels - centres.take(&labels, 0)).square().mean(..).sqrt().item::<f32>()?;
    println!("\nThe palette:\n{palette}\n");
    println!("{ROUNDS} rounds on {} pixels took {elapsed:.0?} with {}.", HEIGHT * WIDTH, strida::instruction_set());
    println!("The picture is within {:.1}% of the original, by root mean square.", 100.0 * error);
    Ok(())
}
