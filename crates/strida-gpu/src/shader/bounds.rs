//! A sanitizer for shaders, which `STRIDA_CHECK_SHADERS` turns on.
//!
//! Shaders run without bounds checks. A software driver forgives a stray index, where hardware may fault. So this
//! rewrites a shader to compare each computed index with its array's length, and to record one that is beyond it.

use std::collections::BTreeMap;

use wgpu::naga::proc::IndexableLength;
use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};
use wgpu::naga::{self, Expression};

use super::{Module, faults_declaration};

/// The bytes of an expression's text that are recorded.
const QUOTE_BYTES: usize = 16;

/// It fills the eight words that follow those of an ordinary fault. Of several strays, their words may be mixed.
const CHECK: &str = "
fn within_bounds(index: u32, len: u32, quote: vec4<u32>) -> u32 {
    if index < len { return index; }
    note(4, 1u); note(5, index); note(6, len);
    note(8, quote.x); note(9, quote.y); note(10, quote.z); note(11, quote.w);
    return 0u;
}
";

/// `module` with its indices checked. One that does not compile is left for the compiler to report.
pub(crate) fn checked(mut module: Module) -> Module {
    let Some(insertions) = insertions(&module.source) else { return module };
    for (place, text) in insertions.into_iter().rev() {
        module.source.insert_str(place, &text);
    }
    // No atomic operation is added to a shader that may have cooperative matrices.
    let (declaration, store) = match std::mem::replace(&mut module.reports_faults, true) {
        true => (String::new(), "atomicStore(&faults[word], value)"),
        false => (faults_declaration("u32"), "faults[word] = value"),
    };
    module.source += &format!("{CHECK}{declaration}fn note(word: u32, value: u32) {{ {store}; }}");
    module
}

/// The text to put at each place in `source`, if that is valid.
fn insertions(source: &str) -> Option<BTreeMap<usize, String>> {
    let module = naga::front::wgsl::parse_str(source).ok()?;
    let types = Validator::new(ValidationFlags::empty(), Capabilities::all()).validate(&module).ok()?;
    let mut insertions = BTreeMap::new();
    // The entry point indexes nothing.
    for (name, function) in module.functions.iter() {
        for (access, expression) in function.expressions.iter() {
            let &Expression::Access { base, .. } = expression else { continue };
            let span = function.expressions.get_span(access).to_range().expect("an access has its text");
            let array = array_of(&source[span.clone()]);
            let len = match types[name][base]
                .ty
                .inner_with(&module.types)
                .indexable_length(&module)
                .expect("it is indexed")
            {
                IndexableLength::Known(len) => format!("{len}u"),
                IndexableLength::Dynamic => format!("arrayLength(&{array})"),
            };
            let mut quote = source.as_bytes()[span.clone()].to_vec();
            quote.resize(QUOTE_BYTES, b' ');
            let [a, b, c, d]: [u32; 4] = bytemuck::pod_read_unaligned(&quote);
            insertions.insert(span.start + array.len() + 1, "within_bounds(u32(".to_owned());
            insertions.insert(span.end - 1, format!("), {len}, vec4({a}u, {b}u, {c}u, {d}u))"));
        }
    }
    Some(insertions)
}

/// The first part of `array[index]`.
fn array_of(access: &str) -> &str {
    let mut depth = 0;
    let is_opening = |letter| {
        depth += i32::from(letter == ']') - i32::from(letter == '[');
        depth == 0
    };
    &access[..access.rfind(is_opening).expect("brackets are paired")]
}

/// What a check has written in its `record`, if anything.
pub(crate) fn finding(record: [u32; 8]) -> Option<String> {
    let [is_raised, index, len, _, quote @ ..] = record;
    let quote = || String::from_utf8_lossy(bytemuck::cast_slice(&quote));
    (is_raised != 0).then(|| format!("a shader took index {index} of {len} at `{}`", quote().trim_end()))
}
