//! The backend itself.

#[path = "../../../../strida-kernels/tests/kernels/fenced.rs"]
#[expect(clippy::undocumented_unsafe_blocks, reason = "as in the tests that it belongs to")]
mod memory;

use std::cell::RefCell;
use std::ops::Range;

use strida::{Context, CpuOptions, DType, MemoryUse, Result};
use strida_core::op::Op;
use strida_core::{Access, Backend, Contents, Context as Core, Place, Plan, Source, Spec, Storage};

use self::memory::Fenced as Pages;
use crate::catalogue;
use crate::naive::assert_identical;
use crate::prepared::operands;

/// Every float that is made of this byte is NaN.
const SPOILT: u8 = 0xff;
/// The alignment of scratch. A plan asks for this much more than it uses, in case it has to skip some.
const CACHE_LINE: usize = 64;

thread_local! {
    /// Memory that no run is using, with its size.
    static SPARES: RefCell<Vec<(Pages, usize)>> = const { RefCell::new(Vec::new()) };
}

/// This runs before `main`, and so before any test makes a tensor.
#[used]
#[unsafe(link_section = ".init_array")]
static INSTALL: extern "C" fn() = {
    extern "C" fn install() {
        if std::env::var_os("STRIDA_TEST_FENCE").is_some() {
            super::as_asked(Context::default()).make_outermost();
        }
    }
    install
};

/// `context`, with a fence after each operand or else before it.
pub(super) fn fenced(context: &Context, is_after: bool) -> Context {
    Context::new(Fenced { inner: (**context).clone(), is_after })
}

struct Fenced {
    inner: Core,
    is_after: bool,
}

// SAFETY: the backend within does the work, and its results are copied back.
unsafe impl Backend for Fenced {
    fn device(&self) -> &str {
        self.inner.device()
    }
    fn threads(&self) -> usize {
        self.inner.threads()
    }
    fn fusion_threshold(&self) -> usize {
        self.inner.fusion_threshold()
    }
    unsafe fn allocate(&self, context: &Core, bytes: usize) -> Result<Storage> {
        // SAFETY: the caller's conditions are passed on, and the bytes are ours to spoil.
        unsafe { self.inner.allocate(context, bytes).inspect(|storage| storage.as_ptr().write_bytes(SPOILT, bytes)) }
    }
    fn freed(&self, bytes: usize) {
        self.inner.freed(bytes);
    }
    fn upload(&self, context: &Core, contents: Contents<'_>) -> Result<Storage> {
        self.inner.upload(context, contents)
    }
    fn download(&self, storage: &Storage, offset: usize, into: &mut [u8]) -> Result<()> {
        self.inner.download(storage, offset, into)
    }
    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool {
        self.inner.overrides(op, inputs)
    }
    fn packed_bytes(&self, left: Spec<'_>, right: Spec<'_>) -> Option<usize> {
        self.inner.packed_bytes(left, right)
    }
    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>> {
        let reach = |spec: &Spec<'_>| {
            let bytes = spec.byte_range();
            (spec.layout.offset() * spec.dtype.size() - bytes.start, bytes.len())
        };
        let (plan, reaches) = (self.inner.plan(op, inputs, outputs)?, inputs.iter().chain(outputs).map(reach));
        Ok(Box::new(FencedPlan { plan, reaches: reaches.collect(), inputs: inputs.len(), is_after: self.is_after }))
    }
    fn memory_use(&self) -> MemoryUse {
        self.inner.memory_use()
    }
    fn release_memory(&self) {
        self.inner.release_memory();
    }
}

struct FencedPlan {
    plan: Box<dyn Plan>,
    /// For each operand, its bytes before the element at index zero, and in all.
    reaches: Vec<(usize, usize)>,
    inputs: usize,
    is_after: bool,
}

/// Some bytes against a fence.
struct Copied {
    original: Range<*mut u8>,
    storage: Storage,
    is_written: bool,
    pages: (Pages, usize),
}

impl Copied {
    /// # Safety
    ///
    /// The bytes can be read.
    unsafe fn of(original: Range<*mut u8>, is_after: bool) -> Copied {
        // SAFETY: the caller vouches for them.
        let bytes = unsafe { std::slice::from_raw_parts(original.start, original.end.addr() - original.start.addr()) };
        let spare = SPARES.with_borrow_mut(Vec::pop).filter(|&(_, size)| size >= bytes.len());
        let mut pages = spare.unwrap_or_else(|| (Pages::new(bytes.len().max(1)), bytes.len()));
        let start = pages.0.place(bytes, is_after).as_mut_ptr();
        // SAFETY: the storage is dropped before the pages are used again.
        let storage = unsafe { Storage::from_raw(&Context::default(), start, bytes.len(), Access::Owned, ()) }.unwrap();
        Copied { original, storage, is_written: false, pages }
    }
}

impl Plan for FencedPlan {
    fn scratch_bytes(&self) -> usize {
        self.plan.scratch_bytes()
    }

    unsafe fn run(&self, places: &[Place<'_>], _: Option<&Storage>) -> Result<()> {
        let mut spoilt = vec![SPOILT; self.scratch_bytes().saturating_sub(CACHE_LINE).next_multiple_of(CACHE_LINE)];
        // SAFETY: the caller vouches for the operands, whose copies overlap as they do. The scratch needs no aligning.
        unsafe {
            let (mut copies, mut moved) = (vec![Copied::of(spoilt.as_mut_ptr_range(), self.is_after)], Vec::new());
            for (operand, (place, &(before, len))) in places.iter().zip(&self.reaches).enumerate() {
                let Source::Stored(storage) = place.source else { continue };
                let start = storage.as_ptr().add(place.offset - before);
                let known = copies.iter().position(|copy| len > 0 && copy.original == (start..start.add(len)));
                let index = known.unwrap_or_else(|| {
                    copies.push(Copied::of(start..start.add(len), self.is_after));
                    copies.len() - 1
                });
                copies[index].is_written |= operand >= self.inputs;
                moved.push((operand, index, before));
            }
            let mut places = places.to_vec();
            for (operand, index, offset) in moved {
                places[operand] = Place { source: Source::Stored(&copies[index].storage), offset };
            }
            let outcome = self.plan.run(&places, Some(&copies[0].storage));

            for Copied { original, storage, is_written, pages } in copies.into_iter().rev() {
                let bytes = storage.as_bytes().unwrap();
                if is_written {
                    original.start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                } else if original != spoilt.as_mut_ptr_range() {
                    assert!(bytes == std::slice::from_raw_parts(original.start, bytes.len()), "an input was written");
                }
                SPARES.with_borrow_mut(|spares| spares.push(pages));
            }
            outcome
        }
    }
}

#[test]
fn no_operation_reaches_past_its_operands_or_depends_on_what_its_memory_held() {
    let plain = Context::cpu(CpuOptions { threads: 3, ..CpuOptions::default() });
    let contexts = [false, true].map(|is_after| fenced(&plain, is_after));
    for (side, dtype) in [(5, DType::F64), (17, DType::F32), (67, DType::F64), (131, DType::F32)] {
        for &(name, operation) in catalogue::for_device(false) {
            for is_turned in [false, true] {
                let run = |context: &Context| {
                    let [a, b, i] = context.enter(|| operands(0, side, dtype));
                    let (a, b) = if is_turned { (a.transpose(), b.flip([0, 1]).unwrap()) } else { (a, b) };
                    context.enter(|| operation(&a, &b, &i)).unwrap()
                };
                let (expected, what) = (run(&plain), format!("{name}, side {side}"));
                contexts.iter().for_each(|context| assert_identical(&run(context), &expected, &what));
            }
        }
    }
}
