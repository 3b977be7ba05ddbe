//! The shape rule of contractions.

use super::{Inferred, Rule, operands};
use crate::{DType, Layout, PerAxis, Result, Spec, error};

/// The sum of products of two operands of one numeric dtype, as in `einsum`. The result is row-major.
///
/// Each axis has a label, and no list repeats one. A label that the result lacks is summed, and is in both operands.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Contract<'a> {
    /// The labels of each operand.
    pub operands: [&'a [u8]; 2],
    /// The labels of the result.
    pub result: &'a [u8],
}

impl Contract<'_> {
    /// The axis of each operand that has `label`.
    #[inline]
    pub fn axes(&self, label: u8) -> [Option<usize>; 2] {
        self.operands.map(|labels| labels.iter().position(|&own| own == label))
    }
}

impl Rule for Contract<'_> {
    fn name(&self) -> &'static str {
        "contract"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let name = self.name();
        let [a, b] = operands(name, inputs)?;
        if a.dtype != b.dtype || a.dtype == DType::Bool {
            return Err(error!(DType, name, "expected one numeric dtype"));
        }
        let malformed = || error!(Axis, name, "the labels {self:?} do not describe a contraction of these operands");
        if self.operands.map(<[u8]>::len) != [a.layout.rank(), b.layout.rank()] {
            return Err(malformed());
        }
        // For each label, a bit for each list that has it.
        let mut lists = [0u8; 256];
        for (bit, labels) in [(1, self.operands[0]), (2, self.operands[1]), (4, self.result)] {
            for &label in labels {
                if lists[usize::from(label)] & bit != 0 {
                    return Err(malformed());
                }
                lists[usize::from(label)] |= bit;
            }
        }
        let is_alone = |label: &u8| lists[usize::from(*label)].is_power_of_two();
        if [self.operands[0], self.operands[1], self.result].into_iter().flatten().any(is_alone) {
            return Err(malformed());
        }
        let mut lens = [0; 256];
        self.operands[0].iter().zip(a.layout.shape()).for_each(|(&label, &len)| lens[usize::from(label)] = len);
        for (axis, (&label, &len)) in self.operands[1].iter().zip(b.layout.shape()).enumerate() {
            if std::mem::replace(&mut lens[usize::from(label)], len) != len && lists[usize::from(label)] & 1 != 0 {
                let own = self.axes(label)[0].expect("the first list has the label");
                return Err(error!(
                    Shape,
                    name, "axis {own} on the left and axis {axis} on the right differ in length"
                ));
            }
        }
        let shape: PerAxis<usize> = self.result.iter().map(|&label| lens[usize::from(label)]).collect();
        Ok(Inferred { dtype: a.dtype, layout: Layout::contiguous(name, &shape)? })
    }
}
