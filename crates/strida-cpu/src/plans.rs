//! Each thread's most recent plans. Loops repeat their shapes, and finding a plan is quicker than making it.
//!
//! A task depends on its operation, its operands' dtypes and strides and the thread count, and never on data, addresses
//! or offsets. The key spells those out in full, so a match is exact.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use strida_core::op::Op;
use strida_core::{Operand, Output, Result};

use crate::task::{self, Task};

/// Plans kept by each thread. A new one replaces whichever had its slot.
const SLOTS: usize = 512;
/// The most operands of a plan that is kept, which bounds the size of each.
const MAX_OPERANDS: usize = 64;

/// Every word that was hashed, and a digest of them.
#[derive(Default)]
struct Key {
    words: Vec<u64>,
    digest: u64,
}

impl Hasher for Key {
    fn finish(&self) -> u64 {
        self.digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u8(byte));
    }

    #[inline]
    fn write_u8(&mut self, word: u8) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.words.push(word);
        self.digest = self.digest.rotate_left(7).wrapping_add(word);
    }
}

/// A key's words, and its plan.
type Entry = (Vec<u64>, Rc<dyn Task>);

struct Plans {
    key: Key,
    slots: Vec<Option<Entry>>,
}

thread_local! {
    static PLANS: RefCell<Plans> = RefCell::new(Plans { key: Key::default(), slots: vec![None; SLOTS] });
}

pub(crate) fn find_or_plan(
    op: &Op<'_>,
    inputs: &[Operand<'_>],
    outputs: &[Output<'_>],
    threads: usize,
) -> Result<Rc<dyn Task>> {
    let plan = || {
        let inputs: Vec<_> = inputs.iter().map(Operand::spec).collect();
        task::plan(op, &inputs, &outputs.iter().map(Output::spec).collect::<Vec<_>>(), threads).map(Rc::from)
    };
    if inputs.len() + outputs.len() > MAX_OPERANDS {
        return plan();
    }
    let find = |plans: &RefCell<Plans>| {
        let Plans { key, slots } = &mut *plans.borrow_mut();
        key.words.clear();
        key.digest = 0;
        (op, threads, inputs.len()).hash(key);
        inputs.iter().for_each(|input| input.spec().hash(key));
        outputs.iter().for_each(|output| output.spec().hash(key));
        match &mut slots[key.finish() as usize % SLOTS] {
            Some((words, task)) if *words == key.words => Ok(Rc::clone(task)),
            slot => plan().inspect(|task| *slot = Some((key.words.clone(), Rc::clone(task)))),
        }
    };
    // A thread that is exiting may have dropped its plans already.
    PLANS.try_with(find).unwrap_or_else(|_| plan())
}
