//! Detection of the instruction set, and the `STRIDA_ISA` override.

use std::sync::LazyLock;

/// The token for code that runs on every processor of the target architecture.
#[cfg(target_arch = "x86_64")]
pub type Portable = fearless_simd::Sse2;
/// The token for code that runs on every processor of the target architecture.
#[cfg(not(target_arch = "x86_64"))]
pub type Portable = fearless_simd::Fallback;

/// An instruction set, with the token that proves that this processor has it.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    /// 512-bit vectors: Ice Lake, Zen 4 and later.
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    /// 256-bit vectors, with FMA and F16C.
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    /// 128-bit vectors on 64-bit Arm.
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    /// The architecture's baseline, without fused multiply-add.
    Portable(Portable),
}

/// Every level's name, widest first.
const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "portable"];

static CURRENT: LazyLock<Isa> = LazyLock::new(|| {
    let limit = std::env::var("STRIDA_ISA").unwrap_or_default().to_lowercase();
    let allowed = NAMES.iter().position(|name| *name == limit).unwrap_or_else(|| {
        if !limit.is_empty() {
            eprintln!("strida: ignoring STRIDA_ISA={limit}: expected one of {}", NAMES.join(", "));
        }
        0
    });
    Isa::available().find(|isa| NAMES[allowed..].contains(&isa.name())).expect("the portable level is always allowed")
});

impl Isa {
    /// The level that kernels run at: the widest that the processor has and `STRIDA_ISA` allows.
    #[inline(always)]
    pub fn current() -> Isa {
        *CURRENT
    }

    /// The levels that this processor has, widest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        let level = fearless_simd::Level::new();
        #[cfg(target_arch = "x86_64")]
        let levels =
            [level.as_avx512().map(Isa::Avx512), level.as_avx2().map(Isa::Avx2), level.as_sse2().map(Isa::Portable)];
        #[cfg(target_arch = "aarch64")]
        let levels = [level.as_neon().map(Isa::Neon), Some(Isa::Portable(Portable::new()))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let levels = [Some(Isa::Portable(Portable::new()))];
        levels.into_iter().flatten()
    }

    /// The level's name, as `STRIDA_ISA` spells it.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => "neon",
            Isa::Portable(_) => "portable",
        }
    }
}
