//! Lists the instruction sets that this processor has, as `STRIDA_ISA` spells them.

fn main() {
    strida_simd::Isa::available().for_each(|isa| println!("{}", isa.name()));
}
