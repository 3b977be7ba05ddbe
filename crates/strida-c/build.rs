//! Gives the shared library the name that `scripts/install-c` installs it under.

use std::env;

fn main() {
    // Before version 1, any minor version may change the ABI.
    let abi = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // The pool's threads outlive any call, so `dlclose` must leave their code in place.
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libstrida.so.{abi},-z,nodelete"),
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libstrida.{abi}.dylib"),
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}
