//! The default models against values from PyTorch, transformers and timm. The first run downloads them.

mod classify;
mod embed;
mod folders;
mod generate;
mod gpu;

use std::process::{Command, Output};

/// Runs one of the programs, and gives its standard output, or its standard error if it fails.
fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let Output { status, stdout, stderr } = Command::new(program).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if status.success() { Ok(text(stdout)) } else { Err(text(stderr)) }
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!((a - e).abs() <= tolerance, "element {index} is {a}, not {e}");
    }
}

#[track_caller]
fn assert_refused(outcome: Result<String, String>, message: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(message), "{error}");
}
