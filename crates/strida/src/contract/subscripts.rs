//! The labels that an `einsum` gives to axes, and their notation as text.

use std::fmt;

use strida_core::{Result, error};

pub(super) const NAME: &str = "einsum";

/// The name of an axis in an [`Einsum`](super::Einsum). Axes with the same name run together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    /// Stands for all the axes of an operand that have no other label. Those of different operands broadcast.
    Ellipsis,
    /// A letter.
    Letter(char),
    /// A number.
    Number(i64),
}

impl From<i64> for Label {
    fn from(number: i64) -> Label {
        Label::Number(number)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Label::Ellipsis => f.write_str("'...'"),
            Label::Letter(letter) => write!(f, "'{letter}'"),
            Label::Number(number) => write!(f, "{number}"),
        }
    }
}

/// The labels of each operand, and of the result unless they are implied.
#[derive(Clone, Debug, Hash)]
pub(super) struct Subscripts {
    pub(super) operands: Vec<Vec<Label>>,
    pub(super) result: Option<Vec<Label>>,
}

impl Subscripts {
    /// Reads NumPy's notation. Any character beyond ASCII is a letter too, as path optimisers write them.
    pub(super) fn parse(text: &str) -> Result<Subscripts> {
        let mut parsed = Subscripts { operands: vec![Vec::new()], result: None };
        let mut characters = text.chars().enumerate();
        while let Some((position, character)) = characters.next() {
            let refuse = |problem: &str| Err(error!(Value, NAME, "{problem}, at position {position} of {text:?}"));
            let mut continues =
                |rest: &str| rest.chars().all(|wanted| characters.next().is_some_and(|(_, next)| next == wanted));
            let has_result = parsed.result.is_some();
            let term = parsed.result.as_mut().or(parsed.operands.last_mut()).expect("there is an operand");
            match character {
                ',' if has_result => return refuse("expected one result, not a ',' after '->'"),
                ',' => parsed.operands.push(Vec::new()),
                '-' if !continues(">") => return refuse("expected '>' after '-'"),
                '-' if has_result => return refuse("there is a second '->'"),
                '-' => parsed.result = Some(Vec::new()),
                '.' if !continues("..") => return refuse("expected three dots"),
                '.' if term.contains(&Label::Ellipsis) => return refuse("there is a second '...' in one term"),
                '.' => term.push(Label::Ellipsis),
                _ if character.is_ascii_whitespace() => {}
                _ if character.is_ascii_alphabetic() || !character.is_ascii() => term.push(Label::Letter(character)),
                _ => return refuse(&format!("expected a letter, ',', '...' or '->', not {character:?}")),
            }
        }
        Ok(parsed)
    }
}
