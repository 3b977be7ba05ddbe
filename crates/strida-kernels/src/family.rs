//! Families of dtypes, so that one line of the table serves several types.

/// The kernel of the first family that holds `$dtype`, with `$T` bound to its Rust type, or `None`.
///
/// `wrapping` reads every integer as the unsigned one of its size, and `bits` does so for anything of up to 8 bytes.
macro_rules! families {
    ($dtype:expr, $T:ident; $($($family:ident)|+ => $kernel:expr),+ $(,)?) => {
        'found: {
            $($(families!(@$family 'found, $dtype, $T, $kernel);)+)+
            None
        }
    };
    (@bool $($rest:tt)*) => { families!(@match [Bool => u8] $($rest)*) };
    (@signed $($rest:tt)*) => { families!(@match [I8 => i8, I16 => i16, I32 => i32, I64 => i64] $($rest)*) };
    (@unsigned $($rest:tt)*) => { families!(@match [U8 => u8, U16 => u16, U32 => u32, U64 => u64] $($rest)*) };
    (@wrapping $($rest:tt)*) => {
        families!(@match [I8 | U8 => u8, I16 | U16 => u16, I32 | U32 => u32, I64 | U64 => u64] $($rest)*)
    };
    (@bits $($rest:tt)*) => {
        families!(@match [
            Bool | I8 | U8 => u8, I16 | U16 | F16 | BF16 => u16, I32 | U32 | F32 => u32, I64 | U64 | F64 => u64
        ] $($rest)*)
    };
    (@half $($rest:tt)*) => { families!(@match [F16 => half::f16, BF16 => half::bf16] $($rest)*) };
    (@float $($rest:tt)*) => { families!(@match [F32 => f32, F64 => f64] $($rest)*) };
    (@complex $($rest:tt)*) => { families!(@match [C64 => strida_element::c64, C128 => strida_element::c128] $($rest)*) };
    (@match [$($($variant:ident)|+ => $type:ty),+] $found:lifetime, $dtype:expr, $T:ident, $kernel:expr) => {
        match $dtype {
            $($(strida_element::DType::$variant)|+ => {
                #[allow(dead_code, reason = "some kernels are the same for the whole family")]
                type $T = $type;
                break $found Some($kernel);
            })+
            _ => {}
        }
    };
}
pub(crate) use families;
