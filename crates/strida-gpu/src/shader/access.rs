//! How a shader reaches the elements of its operands.
//!
//! A buffer is an array of words, or of two or four of them, whatever the dtype. Elements of one or two bytes share a
//! word with others, which other invocations may be writing, so they are stored by atomic operations.

use strida_core::DType;

use super::element::{bits_type, decode, encode, value_type};
use super::{FIRST_OPERAND, each};
use crate::space::{Role, Space};
use crate::view::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Access {
    Constant,
    Counter,
    Stored(Role),
    /// It is only read, but the launch writes another part of its buffer, which must be bound one way throughout.
    Beside,
    /// It is read just where this other operand is written, and through its binding, so that the two stay in order.
    Through(usize),
}

/// All that a shader's source needs to know of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub(crate) dtype: DType,
    access: Access,
}

impl Slot {
    pub(crate) fn is_bound(&self) -> bool {
        matches!(self.access, Access::Stored(_) | Access::Beside)
    }

    pub(super) fn is_writable(&self) -> bool {
        self.access != Access::Stored(Role::Read)
    }

    pub(super) fn moves(&self) -> bool {
        self.access != Access::Constant
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.access == Access::Constant
    }
}

pub(crate) fn slots(space: &Space) -> Vec<Slot> {
    let written = || space.operands.iter().enumerate().filter(|(_, operand)| operand.role != Role::Read);
    let slot = |operand: &crate::space::Operand| {
        let view = &operand.view;
        let access = match (&view.origin, operand.role) {
            (Origin::Constant(_), _) => Access::Constant,
            (Origin::Counter, _) => Access::Counter,
            (_, Role::Read) => match written().find(|(_, other)| other.view.shares_block(view)) {
                Some((place, other)) if other.view.coincides(view) && other.extent == operand.extent => {
                    Access::Through(place)
                }
                Some(_) => Access::Beside,
                None => Access::Stored(Role::Read),
            },
            (_, role) => Access::Stored(role),
        };
        Slot { dtype: view.dtype, access }
    };
    space.operands.iter().map(slot).collect()
}

/// The bindings, and the functions `load_K` and `store_K`.
pub(super) fn source(slots: &[Slot]) -> String {
    let mut bindings = FIRST_OPERAND..;
    let accessors = each(slots.iter().enumerate(), |(k, &Slot { dtype, access })| {
        let load = |bits: &str| format!("fn load_{k}(position: u32) -> {} {{ return {bits}; }}", bits_type(dtype));
        let role = match access {
            Access::Constant => return load(&format!("params.operands[{k}].{}", &"xyzw"[..dtype.size().div_ceil(4)])),
            Access::Counter => return load(&format!("wide_add(params.operands[{k}].zw, vec2(position, 0u))")),
            Access::Through(other) => return load(&format!("load_{other}(position)")),
            Access::Stored(role) => role,
            Access::Beside => Role::Read,
        };
        let (size, binding) = (dtype.size(), bindings.next().expect("the range has no end"));
        let mode = if slots[k].is_writable() { "read_write" } else { "read" };
        let declare =
            |word: &str| format!("@group(0) @binding({binding}) var<storage, {mode}> data_{k}: array<{word}>;");
        let store = |body: &str| format!("fn store_{k}(position: u32, bits: {}) {{ {body} }}", bits_type(dtype));
        let (word, mask) = (format!("data_{k}[position / {}u]", 4 / size.min(4)), u32::MAX >> (32 - 8 * size.min(4)));
        let shift = format!("(position * {}u % 32u)", 8 * size);
        let items = match (role, size) {
            (Role::Read, ..4) => vec![declare("u32"), load(&format!("({word} >> {shift}) & {mask}u"))],
            (Role::Read, _) => vec![declare(bits_type(dtype)), load(&word)],
            (_, ..4) => vec![
                declare("atomic<u32>"),
                load(&format!("(atomicLoad(&{word}) >> {shift}) & {mask}u")),
                store(&format!("atomicAnd(&{word}, ~({mask}u << {shift})); atomicOr(&{word}, bits << {shift});")),
            ],
            (Role::Write, _) => vec![declare(bits_type(dtype)), load(&word), store(&format!("{word} = bits;"))],
            (Role::Atomic, _) => vec![declare(&format!("atomic<u{}>", 8 * size))],
        };
        items.join("\n")
    });
    accessors + "\n"
}

/// For each of `names`, in the order of the operands, a constant that numbers it and functions of its values: `NAME_at`
/// gives one, and for an operand that is written `set_NAME` stores one.
pub(crate) fn values(slots: &[Slot], names: &[&str]) -> String {
    each(slots.iter().zip(names).enumerate(), |(k, (&Slot { dtype, access }, name))| {
        let (value, constant) = (value_type(dtype), name.to_uppercase());
        let function = match access {
            Access::Stored(Role::Write) => {
                format!(
                    "set_{name}(position: u32, value: {value}) {{ store_{k}(position, {}); }}",
                    encode(dtype, "value")
                )
            }
            _ => {
                let loaded = decode(dtype, &format!("load_{k}(position)"));
                format!("{name}_at(position: u32) -> {value} {{ return {loaded}; }}")
            }
        };
        format!("const {constant} = {k};\nfn {function}\n")
    })
}
