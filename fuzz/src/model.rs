//! An array as a function of its index, so that one of any size costs nothing.

use std::rc::Rc;

use strida::{ErrorKind, Result, Tensor};

/// The most elements that are compared one by one.
pub const SMALL: usize = 1024;
/// From this many elements, a result must be refused for its memory.
const HUGE: usize = 1 << 32;

#[derive(Clone)]
pub struct Model {
    pub shape: Vec<usize>,
    element: Rc<Element>,
}

type Element = dyn Fn(&[usize]) -> i64;

impl Model {
    /// `None` if no tensor can have `shape`.
    pub fn new(shape: &[usize], element: impl Fn(&[usize]) -> i64 + 'static) -> Option<Model> {
        count(shape).map(|_| Model { shape: shape.to_vec(), element: Rc::new(element) })
    }

    /// The position of each element of a valid layout.
    pub fn strided(shape: &[usize], strides: &[isize], offset: usize) -> Model {
        let strides = strides.to_vec();
        let position = move |index: &[usize]| {
            index.iter().zip(&strides).fold(offset as i64, |sum, (&i, &stride)| sum + i as i64 * stride as i64)
        };
        Model::new(shape, position).unwrap()
    }

    /// The array of `shape` whose elements are this one's at `source` of their index.
    pub fn view(&self, shape: &[usize], source: impl Fn(&[usize]) -> Vec<usize> + 'static) -> Option<Model> {
        let old = self.clone();
        Model::new(shape, move |index| old.at(&source(index)))
    }

    pub fn at(&self, index: &[usize]) -> i64 {
        assert!(index.len() == self.rank() && index.iter().zip(&self.shape).all(|(i, len)| i < len));
        (self.element)(index)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// In row-major order.
    pub fn elements(&self) -> Vec<i64> {
        indices(&self.shape).map(|index| self.at(&index)).collect()
    }
}

/// The elements in `shape`, if it is within the limits that the manual states.
pub fn count(shape: &[usize]) -> Option<usize> {
    let most = shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1)))?;
    (shape.len() <= 64 && most < 1 << 59).then(|| shape.iter().product())
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    std::iter::successors((!shape.contains(&0)).then(|| vec![0; shape.len()]), move |index| {
        let axis = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis])?;
        let mut next = index.clone();
        next[axis] += 1;
        next[axis + 1..].fill(0);
        Some(next)
    })
}

/// Checks that `run` gives `expected`, or an error if that is `None`. Sizes that would only be slow are not run.
#[track_caller]
pub fn assert_agrees(run: impl FnOnce() -> Result<Tensor>, expected: Option<Model>) {
    match expected {
        None => assert!(run().is_err(), "bad input was accepted"),
        Some(expected) if expected.size() <= SMALL => {
            let got = run().unwrap();
            assert_eq!((got.shape(), got.to_vec::<i64>().unwrap()), (&expected.shape[..], expected.elements()));
        }
        Some(expected) if expected.size() >= HUGE => match run() {
            Ok(view) => assert_eq!(view.shape(), expected.shape),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Memory, "{error}"),
        },
        Some(_) => {}
    }
}
