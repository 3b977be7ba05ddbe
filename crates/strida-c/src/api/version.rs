//! What a program asks before it relies on the library.

use std::ffi::CStr;

use crate::boundary::intern;

section! {
    "Version": "Before version 1, a library suits a header that has the same major and minor version.",

    verbatim {
        /// The major version of this header.
        concat!("#define STRIDA_VERSION_MAJOR ", env!("CARGO_PKG_VERSION_MAJOR"));
        /// Its minor version.
        concat!("#define STRIDA_VERSION_MINOR ", env!("CARGO_PKG_VERSION_MINOR"));
        /// Its patch number.
        concat!("#define STRIDA_VERSION_PATCH ", env!("CARGO_PKG_VERSION_PATCH"));
        /// The three, with dots between them.
        concat!("#define STRIDA_VERSION \"", env!("CARGO_PKG_VERSION"), "\"");
    }

    queries {
        /// The `STRIDA_VERSION` of the library that is loaded. The string is static.
        fn version() -> &'static CStr { intern(env!("CARGO_PKG_VERSION")) }

        /// What the CPU's kernels use: "avx512", "avx2", "neon" or "portable". The string is static.
        fn instruction_set() -> &'static CStr { intern(strida::instruction_set()) }
    }
}
