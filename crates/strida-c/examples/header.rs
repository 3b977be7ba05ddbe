//! Prints `strida.h`.

fn main() {
    print!("{}", strida_c::header());
}
