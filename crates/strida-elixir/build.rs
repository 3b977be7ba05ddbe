//! Keeps the native library in memory once it has been loaded.

fn main() {
    // The VM closes a library whose module is purged, and the pool's threads would go on running its code.
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
