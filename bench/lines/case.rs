//! A case as a line of text, which the benchmarks for Rust, C and Elixir all read:
//!
//! ```text
//! fused f32 x=300,7 permute=1,0 y=7,303 crop | multiply=y add=1 tanh sum=0 eval
//! ```
//!
//! After the family and the dtype come the operands, with the shapes that they are stored in and any view that is taken
//! of them. Only the steps after the bar are timed. The first applies to `x`, and each other to the last one's result.

use std::ops::Range;

/// The elements of an operand are uniform over this, where every case that is drawn is well conditioned.
pub(crate) const ELEMENTS: Range<f64> = 0.1..0.9;

pub(crate) struct Case {
    pub(crate) is_single: bool,
    pub(crate) operands: Vec<(Vec<usize>, View)>,
    pub(crate) steps: Vec<Step>,
}

pub(crate) enum View {
    Whole,
    Permute(Vec<usize>),
    /// Leaves out the first element and the last two along the last axis.
    Crop,
}

#[derive(Clone, Copy)]
pub(crate) enum Step {
    Square,
    Sqrt,
    Exp,
    Sin,
    Tanh,
    Add(Argument),
    Subtract(Argument),
    Multiply(Argument),
    Divide(Argument),
    /// Over one axis, or all.
    Sum(Option<usize>),
    Max(usize),
    /// By `y`.
    Matmul,
    /// A vector of the elements in row-major order, and so a dense copy of a permuted view.
    Flatten,
    Softmax,
    /// Decomposes a matrix, and keeps the singular values.
    Svd,
    /// Finishes any work that has been put off.
    Eval,
}

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Operand(usize),
    Number(f64),
}

impl Case {
    pub(crate) fn parse(line: &str) -> Case {
        let (head, steps) = line.split_once('|').expect("a bar before the steps");
        let mut case = Case { is_single: true, operands: Vec::new(), steps: words(steps).map(step).collect() };
        for (name, value) in words(head).skip(1) {
            let list = || value.split(',').map(|item| item.parse().expect("a length or an axis")).collect();
            match (name, case.operands.last_mut()) {
                ("f32" | "f64", _) => case.is_single = name == "f32",
                ("x" | "y", _) => case.operands.push((list(), View::Whole)),
                ("permute", Some((_, view))) => *view = View::Permute(list()),
                ("crop", Some((_, view))) => *view = View::Crop,
                _ => panic!("`{name}` is not a dtype, an operand or a view of one"),
            }
        }
        case
    }
}

/// The name and the value, which may be empty, of each word.
fn words(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace().map(|word| word.split_once('=').unwrap_or((word, "")))
}

fn step((name, value): (&str, &str)) -> Step {
    let axis = || value.parse().expect("an axis");
    let argument = || match value {
        "x" => Argument::Operand(0),
        "y" => Argument::Operand(1),
        _ => Argument::Number(value.parse().expect("an operand or a number")),
    };
    match name {
        "square" => Step::Square,
        "sqrt" => Step::Sqrt,
        "exp" => Step::Exp,
        "sin" => Step::Sin,
        "tanh" => Step::Tanh,
        "add" => Step::Add(argument()),
        "subtract" => Step::Subtract(argument()),
        "multiply" => Step::Multiply(argument()),
        "divide" => Step::Divide(argument()),
        "sum" => Step::Sum((!value.is_empty()).then(axis)),
        "max" => Step::Max(axis()),
        "matmul" => Step::Matmul,
        "flatten" => Step::Flatten,
        "softmax" => Step::Softmax,
        "svd" => Step::Svd,
        "eval" => Step::Eval,
        _ => panic!("no step is named `{name}`"),
    }
}
