//! Improves the matrix products of a fused tape: packs constant weights, and takes in the steps that follow.

use strida_core::op::{ElementOp, Epilogue, HasSpec, Op, Pack, Product, Program};
use strida_core::{Array, Context, DType, Layout, Operand, Result, Spec, Storage, apply};
use strida_threads::sync::Mutex;

use super::tape::{Origin, Read, Step, Tape, View, Write};

/// The weights that the traces of one function have packed, so that each is packed once for all shapes.
#[derive(Default)]
pub(super) struct PackedWeights(Mutex<Vec<Packed>>);

struct Packed {
    source: Storage,
    dtype: DType,
    layout: Layout,
    bytes: Storage,
}

impl PackedWeights {
    fn get(&self, context: &Context, spec: Spec<'_>, source: &Storage, bytes: usize) -> Result<Storage> {
        let is_it = |packed: &&Packed| {
            (&packed.source, packed.dtype, &packed.layout, packed.bytes.context())
                == (source, spec.dtype, spec.layout, context)
        };
        let all = || self.0.lock();
        if let Some(packed) = all().iter().find(is_it) {
            return Ok(packed.bytes.clone());
        }
        let Array { storage, .. } = apply(context, &Op::Pack(Pack { bytes }), &[Operand::stored(spec, source)])?;
        all().push(Packed {
            source: source.clone(),
            dtype: spec.dtype,
            layout: spec.layout.clone(),
            bytes: storage.clone(),
        });
        Ok(storage)
    }

    /// Forgets the weights that no trace uses, and those that no later trace can come upon.
    pub(super) fn prune(&self) {
        let is_spent = |packed: &mut Packed| packed.bytes.handles() == 1 || packed.source.handles() == 1;
        let _spent: Vec<_> = self.0.lock().extract_if(.., is_spent).collect();
    }
}

pub(super) fn improve(tape: &mut Tape, context: &Context, weights: &PackedWeights) {
    let mut steps = std::mem::take(&mut tape.steps);
    steps
        .iter_mut()
        .filter(|step| matches!(step.op(), Some(Op::Matmul)))
        .for_each(|step| pack(step, tape, context, weights));
    tape.steps = steps;

    let (uses, mut stays) = (tape.uses(), Vec::new());
    for place in 0..tape.steps.len() {
        let merger = with_epilogue(tape, place, &uses, context);
        stays.push(merger.map(|(consumer, merged)| tape.steps[consumer] = merged).is_none());
    }
    let mut stays = stays.into_iter();
    tape.steps.retain(|_| stays.next() == Some(true));
}

fn pack(step: &mut Step, tape: &mut Tape, context: &Context, weights: &PackedWeights) {
    // Without the memory for a packed copy, the product still runs.
    if let [left, Read::View(right)] = &mut step.reads[..]
        && let Origin::Constant(source) = &tape.values[right.value].origin
        && !source.is_volatile()
        && let Some(bytes) = context.packed_bytes(left.spec(), right.spec())
        && let Ok(packed) = weights.get(context, right.spec(), source, bytes)
        && let Ok(layout) = Layout::contiguous("pack", &[bytes])
    {
        step.action = Op::Product(&Product { packed: Some(right.layout.clone()), epilogue: None }).into();
        *right = View { value: tape.add_value(Origin::Constant(packed), bytes), dtype: DType::U8, layout };
    }
}

/// If the step at `place` is a product that one elementwise step alone uses: that step's place, and the two as one.
fn with_epilogue(tape: &Tape, place: usize, uses: &[usize], context: &Context) -> Option<(usize, Step)> {
    let step = &tape.steps[place];
    let packed = match step.op()? {
        Op::Matmul => None,
        Op::Product(Product { packed, epilogue: None }) => packed.clone(),
        _ => return None,
    };
    let (product, later) = (&step.writes[0].view, &tape.steps[place + 1..]);
    let distance = later.iter().position(|other| other.uses().any(|value| value == product.value))?;
    let consumer @ Step { writes, .. } = &later[distance];
    let [Write { view: result, .. }] = &writes[..] else { return None };

    // The product moves down to its consumer, so its operands must last until then.
    let mut overwritten = later[..distance].iter().flat_map(|other| &other.writes).filter_map(|write| write.over);
    if consumer.uses().filter(|&value| value == product.value).count() < uses[product.value]
        || result.spec() != product.spec()
        || !tape.is_covered_by(result)
        || overwritten.any(|value| step.uses().any(|operand| operand == value))
    {
        return None;
    }
    let is_product = |read: &Read| read.view().is_some_and(|view| view.value == product.value);
    let mut places = (0..consumer.reads.len()).filter(|&place| is_product(&consumer.reads[place]));
    let only =
        places.next().filter(|&only| places.next().is_none() && consumer.reads[only].spec() == product.spec())?;
    let program = match consumer.op()? {
        Op::Fused(program) => program.clone(),
        Op::Element(op) => single_step(op, &consumer.input_specs(), &result.layout).ok()?,
        _ => return None,
    };
    let product = Product { packed, epilogue: Some(Epilogue { program, product: only }) };
    let merged = Step {
        action: Op::Product(&product).into(),
        reads: step.reads.iter().chain(consumer.reads.iter().filter(|read| !is_product(read))).cloned().collect(),
        writes: vec![Write { view: result.clone(), over: None }],
    };
    let (op, inputs) = (Op::Product(&product), merged.input_specs());
    (op.infer(&inputs, 0).is_ok() && context.overrides(&op, &inputs)).then_some((place + 1 + distance, merged))
}

fn single_step(op: ElementOp, inputs: &[Spec<'_>], layout: &Layout) -> Result<Program> {
    let mut program = Program::default();
    let operands: Vec<_> = inputs.iter().map(|input| program.input(input.dtype)).collect();
    let result = program.apply(op, &operands)?;
    program.output(result, layout.clone());
    Ok(program)
}
