//! Lays out the text of the header.

/// The longest line, unless one word or argument is longer.
const WIDTH: usize = 120;

const PREAMBLE: &str = include_str!("preamble.h");
const ENDING: &str = "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";

/// The declarations so far.
#[derive(Default)]
pub(crate) struct Header(String);

impl Header {
    pub(crate) fn finish(self) -> String {
        [PREAMBLE, &self.0, ENDING].concat()
    }

    pub(crate) fn section(&mut self, title: &str, about: &str) {
        self.0 += &format!("\n/* {:=<1$}\n", format!("==== {title} "), WIDTH - 3);
        if !about.is_empty() {
            self.0 += &format!("{}\n", wrap(" * ", " * ", about.split_whitespace()));
        }
        self.0 += " */\n";
    }

    pub(crate) fn item(&mut self, doc: &[&str], text: &str) {
        self.0 += &format!("\n{}{text}\n", comment("", doc));
    }

    pub(crate) fn handle(&mut self, doc: &[&str], name: &str) {
        let handle = format!("strida_{name}");
        self.item(doc, &format!("typedef struct {handle} {handle};"));
        self.0 += &format!(
            "/** Adds a reference, and returns its argument. */\n{handle} *{handle}_retain({handle} *{name});\n"
        );
        self.0 += &format!("/** Gives up a reference. */\nvoid {handle}_release({handle} *{name});\n");
    }

    /// The type is an integer rather than the enum, whose size would be the compiler's choice.
    pub(crate) fn enumeration(&mut self, doc: &[&str], name: &str, prefix: &str, constants: &[(&[&str], &str)]) {
        let mut lines = String::new();
        for (number, (about, constant)) in constants.iter().enumerate() {
            let constant = format!("{prefix}_{constant}").to_uppercase();
            lines += &format!("{}    {constant} = {number},\n", comment("    ", about));
        }
        self.item(doc, &format!("typedef int32_t {name};\nenum {{\n{lines}}};"));
    }

    pub(crate) fn structure(&mut self, doc: &[&str], name: &str, fields: &[(&[&str], Vec<String>)]) {
        let mut lines = String::new();
        for (about, declarations) in fields {
            lines += &comment("    ", about);
            lines.extend(declarations.iter().map(|declaration| format!("    {declaration};\n")));
        }
        self.item(doc, &format!("typedef struct {name} {{\n{lines}}} {name};"));
    }

    pub(crate) fn function(&mut self, doc: &[&str], head: &str, arguments: &[Vec<String>]) {
        let list = if arguments.is_empty() { "void".into() } else { arguments.concat().join(",\n") };
        self.item(doc, &wrap(&format!("{head}("), "    ", format!("{list});").lines()));
    }
}

/// A doc comment, with its paragraphs filled anew.
fn comment(indent: &str, doc: &[&str]) -> String {
    let paragraphs: Vec<_> = doc.split(|line| line.is_empty()).map(<[&str]>::concat).collect();
    let short = format!("{indent}/**{} */\n", paragraphs[0]);
    if paragraphs.len() == 1 && short.trim_end().chars().count() <= WIDTH {
        return short;
    }
    let margin = format!("{indent} * ");
    let filled: Vec<_> = paragraphs.iter().map(|text| wrap(&margin, &margin, text.split_whitespace())).collect();
    format!("{indent}/**\n{}\n{indent} */\n", filled.join(&format!("\n{indent} *\n")))
}

/// `words` in lines, of which the first starts with `start` and the others with `margin`.
fn wrap<'a>(start: &str, margin: &str, mut words: impl Iterator<Item = &'a str>) -> String {
    let (mut text, mut line) = (String::new(), format!("{start}{}", words.next().unwrap_or_default()));
    for word in words {
        if line.chars().count() + 1 + word.chars().count() > WIDTH {
            text += &format!("{line}\n");
            line = format!("{margin}{word}");
        } else {
            line += &format!(" {word}");
        }
    }
    text + &line
}
