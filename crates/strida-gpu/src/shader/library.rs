//! The WGSL functions that shaders share. Each shader gets only those that it names, which keeps it quick to compile, and
//! free of types that its adapter may lack.
//!
//! An item of the library starts at the margin, with `fn`, `const` or `alias`. A generic file is read once for each of
//! its types, which takes the place of the word `TYPE`, as the type of its parts does of `PART`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

macro_rules! files {
    ($($name:literal $types:tt,)*) => { &[$((include_str!(concat!("../wgsl/", $name, ".wgsl")), &$types)),*] };
}

/// Each file, with the types that it is generic over.
const FILES: &[(&str, &[&str])] = files! {
    "bits" [],
    "wide" [],
    "integer" ["i32", "u32", "i64", "u64"],
    "float" ["f32", "f64"],
    "complex" ["c64", "c128"],
    "lanes" [],
    "random" [],
    "math/activation" [],
    "math/arc" [],
    "math/circular" [],
    "math/complex_algebraic" [],
    "math/complex_inverse" [],
    "math/complex_transcendental" [],
    "math/division" [],
    "math/exponential" [],
    "math/hyperbolic" [],
    "math/logarithm" [],
    "math/power" [],
    "math/precision" [],
};

static ITEMS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let instances = FILES.iter().flat_map(|&(text, types)| {
        let plain = types.is_empty().then(|| text.to_owned());
        let part = |name| if name == "c64" { "f32" } else { "f64" };
        types.iter().map(move |&name| text.replace("TYPE", name).replace("PART", part(name))).chain(plain)
    });
    let mut items = HashMap::<String, String>::new();
    for text in instances {
        let mut name = "";
        for line in code(&text) {
            if let Some(("fn" | "const" | "alias", rest)) = line.split_once(' ') {
                name = words(rest).next().expect("an item has a name");
                assert!(!items.contains_key(name), "the library defines {name} once");
            }
            if !line.trim().is_empty() {
                items.entry(name.to_owned()).or_default().extend([line, "\n"]);
            }
        }
    }
    items
});

/// The lines of `text`, without their comments.
fn code(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

pub(super) fn defines(name: &str) -> bool {
    ITEMS.contains_key(name)
}

pub(super) fn mentions(source: &str, name: &str) -> bool {
    code(source).flat_map(words).any(|word| word == name)
}

/// `source`, followed by the items that it needs.
pub(super) fn link(mut source: String) -> String {
    let (mut linked, mut scanned) = (HashSet::new(), 0);
    while scanned < source.len() {
        let named = code(&source[scanned..]).flat_map(words).filter_map(|word| ITEMS.get_key_value(word));
        let added: String = named.filter(|(name, _)| linked.insert(*name)).map(|(_, item)| item.as_str()).collect();
        scanned = source.len();
        source += &added;
    }
    source
}

/// `source`, after the directives that its types need.
pub(super) fn with_extensions(source: &str) -> String {
    let extensions = [("f64", "wgpu_f64"), ("coopMultiplyAdd", "f16"), ("coopMultiplyAdd", "wgpu_cooperative_matrix")];
    let needed = extensions.iter().filter(|(sign, _)| mentions(source, sign));
    needed.map(|(_, extension)| format!("enable {extension};\n")).collect::<String>() + source
}
