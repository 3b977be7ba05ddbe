//! Symbolic sizes, and the values that their variables are bound to.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Div, Mul, RangeInclusive, Sub};
use std::sync::Arc;

use strida_core::{Result, error};

/// A length that is not known yet: a constant, a named variable with bounds, or arithmetic on those.
///
/// Division rounds down. Parts of an expression may be negative, and the whole may not.
///
/// ```
/// use strida::{Bindings, Size};
///
/// let length = Size::variable("length", 1..=512);
/// let windows = (&length - 3) / 2 + 1;
/// assert_eq!(windows.to_string(), "((length - 3) / 2) + 1");
/// assert_eq!(Bindings::from([("length", 10)]).size(&windows)?, 4);
/// assert!(Bindings::from([("length", 513)]).size(&windows).is_err());
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Size(Term);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Term {
    Constant(usize),
    Variable(Arc<str>, RangeInclusive<usize>),
    Operation(Operator, Arc<[Size; 2]>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operator {
    Add,
    Sub,
    Mul,
    Div,
}

impl Size {
    /// The variable `name`, which may be bound to any of `bounds`. Variables with one name are the same variable.
    pub fn variable(name: &str, bounds: RangeInclusive<usize>) -> Size {
        Size(Term::Variable(name.into(), bounds))
    }

    /// The name, if this is a variable and nothing more.
    pub(super) fn name(&self) -> Option<&str> {
        if let Term::Variable(name, _) = &self.0 { Some(name) } else { None }
    }
}

impl From<usize> for Size {
    fn from(value: usize) -> Size {
        Size(Term::Constant(value))
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Size {
        size.clone()
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident),*) => {$(
        operators!(@each $Trait $method: Size, Size; Size, &Size; Size, usize; &Size, Size; &Size, &Size; &Size, usize;
            usize, Size; usize, &Size);
    )*};
    (@each $Trait:ident $method:ident: $($Left:ty, $Right:ty);*) => {$(
        impl $Trait<$Right> for $Left {
            type Output = Size;

            fn $method(self, right: $Right) -> Size {
                Size(Term::Operation(Operator::$Trait, Arc::new([self.into(), right.into()])))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nested =
            |size: &Size| if let Term::Operation(..) = size.0 { format!("({size})") } else { size.to_string() };
        match &self.0 {
            Term::Constant(value) => value.fmt(f),
            Term::Variable(name, _) => name.fmt(f),
            Term::Operation(operator, sides) => {
                write!(f, "{} {} {}", nested(&sides[0]), ['+', '-', '*', '/'][*operator as usize], nested(&sides[1]))
            }
        }
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A value for each of some variables, by name. See [`Size`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bindings(BTreeMap<String, usize>);

impl<const N: usize> From<[(&str, usize); N]> for Bindings {
    fn from(values: [(&str, usize); N]) -> Bindings {
        Bindings(values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

impl Bindings {
    /// Gives the variable `name` a value, in place of any that it had.
    pub fn bind(&mut self, name: &str, value: usize) {
        self.0.insert(name.to_owned(), value);
    }

    /// The value of the variable `name`, if it has one.
    pub fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).copied()
    }

    /// The value of `size`. A variable that is unbound or out of its bounds is an error.
    pub fn size(&self, size: &Size) -> Result<usize> {
        let value = self.evaluate(size)?;
        value.try_into().map_err(|_| error!(Shape, "bind", "`{size}` is {value}, which is not a length"))
    }

    /// The value of each of `sizes`.
    pub fn shape(&self, sizes: &[Size]) -> Result<Vec<usize>> {
        sizes.iter().map(|size| self.size(size)).collect()
    }

    /// Adds all of `others`.
    pub(super) fn extend(&mut self, others: Bindings) {
        self.0.extend(others.0);
    }

    /// Whether every variable of `size` has a value.
    pub(super) fn covers(&self, size: &Size) -> bool {
        match &size.0 {
            Term::Constant(_) => true,
            Term::Variable(name, _) => self.0.contains_key(&**name),
            Term::Operation(_, sides) => sides.iter().all(|side| self.covers(side)),
        }
    }

    fn evaluate(&self, size: &Size) -> Result<i128> {
        let (operator, [left, right]) = match &size.0 {
            Term::Constant(value) => return Ok(*value as i128),
            Term::Variable(name, bounds) => {
                return match self.get(name) {
                    Some(value) if bounds.contains(&value) => Ok(value as i128),
                    Some(value) => Err(error!(Shape, "bind", "`{name}` is {value}, outside its bounds {bounds:?}")),
                    None => Err(error!(Shape, "bind", "the size `{name}` is not bound")),
                };
            }
            Term::Operation(operator, sides) => (operator, [self.evaluate(&sides[0])?, self.evaluate(&sides[1])?]),
        };
        let value = match operator {
            Operator::Add => left.checked_add(right),
            Operator::Sub => left.checked_sub(right),
            Operator::Mul => left.checked_mul(right),
            Operator::Div if right == 0 => return Err(error!(ZeroDivision, "bind", "`{size}` divides by zero")),
            Operator::Div => {
                left.checked_div(right).map(|whole| whole - i128::from(left % right != 0 && (left < 0) != (right < 0)))
            }
        };
        value.ok_or_else(|| error!(Shape, "bind", "`{size}` overflows"))
    }
}
