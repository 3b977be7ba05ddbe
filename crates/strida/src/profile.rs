//! Seeing what ran.

pub use strida_core::profile::{Entry as ProfileEntry, Profile, Profiler};

/// Runs `code`, and gives its result with the kernels that it ran from this thread.
///
/// Work that is still pending when `code` returns has not run, so [`eval`](crate::eval) the results inside.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::ones([1000, 100], DType::F32)?;
/// let (loss, profile) = strida::profile(|| (&x - 3.0).square().sum(..));
/// assert_eq!(loss.item::<f32>()?, 400_000.0);
///
/// let [pass] = profile.entries() else { panic!("{profile}") };
/// assert_eq!((&pass.operations[..], pass.bytes), (&["subtract", "square", "sum"][..], 400_008));
/// # Ok::<(), strida::Error>(())
/// ```
pub fn profile<T>(code: impl FnOnce() -> T) -> (T, Profile) {
    let profiler = Profiler::start();
    (code(), profiler.finish())
}
