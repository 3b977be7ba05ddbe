//! Any text as `einsum`'s subscripts, in the order that it chooses and in a given one, against a loop over every label.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};

use strida::Einsum;
use strida_fuzz::{Input, Model, SMALL, assert_agrees, confined, count, indices};

/// What most bytes of the text stand for, so that mutations seldom leave the notation.
const TOKENS: [&str; 16] = ["a", "b", "c", "d", "e", "B", "é", "a", ",", ",", "->", "...", " ", ".", "-", ">"];
const MAX_OPERANDS: usize = 14;
/// What takes the place of `...` in a term.
const ELLIPSIS: char = '.';

/// A letter, or an axis of the ellipsis. Their order is that of an implied result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Broadcast(isize),
    Letter(char),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| confined(|| {
    let input = &mut Input(bytes);
    let token = |input: &mut Input| match input.rarely() {
        true => char::from(input.byte()).to_string(),
        false => TOKENS[input.below(TOKENS.len())].to_owned(),
    };
    let text: String = (0..input.below(80)).map(|_| token(input)).collect();
    let shapes = draw_shapes(input, &text);
    let spread = |position: usize| (position as i64 + 1).wrapping_mul(0x2545_f491_4f6c_dd1d);
    let Some((tensors, models)) =
        shapes.iter().map(|shape| input.operand(shape, spread)).collect::<Option<(Vec<_>, Vec<_>)>>()
    else {
        return;
    };
    let (tensors, shapes) = (Vec::from_iter(&tensors), Vec::from_iter(shapes.iter().map(Vec::as_slice)));

    let (mut einsum, mut summation) = (Einsum::new(&text), Summation::new(&text, &shapes));
    if input.flag() {
        let order: Vec<_> = (1..shapes.len()).map(|_| input.list(|input| input.below(shapes.len() + 1))).collect();
        summation = summation.filter(|_| is_complete(&order, shapes.len()));
        einsum = einsum.order(order);
    }
    let path = einsum.path(&shapes);
    if let Ok(path) = &path {
        assert!(is_complete(&path.order, shapes.len()), "{path:?}");
    }
    match summation {
        Some(summation) if count(&summation.lens(summation.lens.keys())).is_none_or(|terms| terms > SMALL) => {}
        summation => assert_agrees(|| einsum.run(&tensors), summation.and_then(|summation| summation.of(models))),
    }
}));

/// Shapes that mostly suit `text`.
fn draw_shapes(input: &mut Input, text: &str) -> Vec<Vec<usize>> {
    let lens = [(); 8].map(|()| input.length());
    let terms = text.split("->").next().unwrap().split(',').take(MAX_OPERANDS);
    let shape = |term: &str| {
        let mut shape = Vec::new();
        for label in term.replace("...", ".").chars().filter(|label| !label.is_ascii_whitespace()) {
            match label {
                _ if input.rarely() => shape.extend(input.list(Input::length)),
                ELLIPSIS => shape.extend(&lens[lens.len() - input.below(3)..]),
                _ => shape.push(lens[label as usize % lens.len()]),
            }
        }
        shape
    };
    terms.map(shape).collect()
}

/// Whether `order` leaves one of `left` tensors.
fn is_complete(order: &[Vec<usize>], left: usize) -> bool {
    let step = |left: usize, places: &Vec<usize>| {
        let distinct = BTreeSet::from_iter(places);
        (distinct.len() == places.len() && **distinct.last()? < left).then(|| left + 1 - places.len())
    };
    order.iter().try_fold(left, step) == Some(1)
}

/// The name of every axis, and the length of every name.
struct Summation {
    operands: Vec<Vec<Name>>,
    result: Vec<Name>,
    lens: BTreeMap<Name, usize>,
}

impl Summation {
    fn new(text: &str, shapes: &[&[usize]]) -> Option<Summation> {
        let (terms, result) = text.split_once("->").map_or((text, None), |(terms, result)| (terms, Some(result)));
        let terms = terms.split(',').map(labels).collect::<Option<Vec<_>>>().filter(|all| all.len() == shapes.len())?;
        let (mut operands, mut lens) = (Vec::new(), BTreeMap::new());
        for (term, shape) in terms.iter().zip(shapes) {
            let names = names(term, (shape.len() + 1).saturating_sub(term.len()));
            let mut own = BTreeMap::new();
            (names.len() == shape.len()).then_some(())?;
            for (&name, &len) in names.iter().zip(*shape) {
                let common = lens.entry(name).or_insert(1);
                *common = if *common == 1 { len } else { *common };
                (*own.entry(name).or_insert(len) == len && (len == 1 || len == *common)).then_some(())?;
            }
            operands.push(names);
        }
        let is_broadcast = |name: &&Name| matches!(name, Name::Broadcast(_));
        let is_single = |name: &&Name| operands.iter().flatten().filter(|other| other == name).count() == 1;
        let result = match result {
            Some(result) => names(&labels(result)?, lens.keys().filter(is_broadcast).count()),
            None => lens.keys().filter(|name| is_broadcast(name) || is_single(name)).copied().collect(),
        };
        let is_valid = BTreeSet::from_iter(&result).len() == result.len()
            && result.iter().all(|name| lens.contains_key(name))
            && lens.keys().filter(is_broadcast).all(|name| result.contains(name));
        is_valid.then_some(Summation { operands, result, lens })
    }

    fn lens<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Vec<usize> {
        names.into_iter().map(|name| self.lens[name]).collect()
    }

    fn of(self, operands: Vec<Model>) -> Option<Model> {
        let summed: Vec<_> = self.lens.keys().filter(|name| !self.result.contains(name)).copied().collect();
        Model::new(&self.lens(&self.result), move |outer| {
            let product = |inner: Vec<usize>| {
                let point = BTreeMap::from_iter(self.result.iter().zip(outer).chain(summed.iter().zip(&inner)));
                let factor = |(names, operand): (&Vec<Name>, &Model)| {
                    operand.at(&Vec::from_iter(names.iter().zip(&operand.shape).map(|(name, len)| point[name] % len)))
                };
                self.operands.iter().zip(&operands).map(factor).fold(1, i64::wrapping_mul)
            };
            indices(&self.lens(&summed)).map(product).fold(0, i64::wrapping_add)
        })
    }
}

/// The letters of a term, with its [`ELLIPSIS`].
fn labels(term: &str) -> Option<Vec<char>> {
    let letters = |part: &str| {
        let letters: Vec<_> = part.chars().filter(|letter| !letter.is_ascii_whitespace()).collect();
        letters.iter().all(|letter| letter.is_ascii_alphabetic() || !letter.is_ascii()).then_some(letters)
    };
    match term.split_once("...") {
        Some((before, after)) => Some([letters(before)?, vec![ELLIPSIS], letters(after)?].concat()),
        None => letters(term),
    }
}

/// The names of the axes, if an ellipsis has `spare` of them.
fn names(labels: &[char], spare: usize) -> Vec<Name> {
    let expand = |&label: &char| match label {
        ELLIPSIS => (-(spare as isize)..0).map(Name::Broadcast).collect(),
        letter => vec![Name::Letter(letter)],
    };
    labels.iter().flat_map(expand).collect()
}
