//! Devices by name.

use std::ffi::CStr;

use strida::{Context, Result, Tensor};

use super::context::pool_limit;
use crate::boundary::{Options, intern};

section! {
    "Devices": "They are \"cpu\", and then any GPUs, best first: \"gpu\", \"gpu:1\" and so on. Listing or naming a GPU
        loads the graphics drivers, which nothing else does. A GPU works in the background, so an error that depends on
        values may come from a later read of a result.",

    structs {
        /// The resources of a GPU context.
        Resources as gpu_options {
            /// Which GPU to use. By default the best, which is 0.
            adapter: usize,
            /// The most bytes of freed memory that are kept for reuse; none if it is negative. By default 4 GiB on a
            /// GPU with memory of its own, and otherwise 512 MiB.
            pool_limit: isize,
            /// The most bytes that are live and pooled together. By default there is no limit.
            memory_limit: usize,
        }
    }

    queries {
        /// The number of devices, which is at least one.
        fn device_count() -> usize { strida::devices().len() }

        /// The name of device `index`, or NULL if there is none. The string is static.
        fn device_name(index: usize) -> Option<&'static CStr> { strida::devices().get(index).map(|name| intern(name)) }
    }

    functions {
        /// The context that the whole process shares on `device`.
        fn context_named(device: &str) -> (out: Context) { Context::named(device) }

        /// A new context on a GPU, with a pool of memory of its own.
        fn context_gpu(options: Options<Resources>) -> (out: Context) { options.open() }

        /// The values of `x` on `device`. If they are there already, nothing is copied.
        fn to_device(x: &Tensor, device: &str) -> (out: Tensor) { x.to_device(device) }

        /// The values of `x` in the host's memory.
        fn to_cpu(x: &Tensor) -> (out: Tensor) { x.to_cpu() }

        /// The values of `x` on the best GPU.
        fn to_gpu(x: &Tensor) -> (out: Tensor) { x.to_gpu() }

        /// Computes `x`, and returns once its device has finished, with any error that its values depend on.
        fn wait(x: &Tensor) { x.wait().map(drop) }
    }
}

impl Resources {
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
    fn open(&self) -> Result<Context> {
        let (adapter, pool_limit) = (self.adapter, pool_limit(self.pool_limit));
        let memory_limit = (self.memory_limit > 0).then_some(self.memory_limit);
        #[cfg(feature = "gpu")]
        return Context::gpu(&strida::GpuOptions { adapter, pool_limit, memory_limit, ..Default::default() });
        // This says which feature the build lacks.
        #[cfg(not(feature = "gpu"))]
        Context::named("gpu")
    }
}
