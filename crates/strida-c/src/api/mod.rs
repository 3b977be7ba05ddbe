//! The interface, a section of the header to each module.

mod borrow;
mod buffer;
mod closure;
mod context;
mod contract;
mod create;
mod device;
mod dlpack;
mod dtype;
mod elementwise;
pub(crate) mod error;
mod fft;
mod handle;
mod index;
mod io;
mod kernel;
mod linalg;
mod movement;
mod nn;
mod order;
mod quantized;
mod random;
mod read;
mod reduce;
mod scalar;
mod size;
mod version;
mod view;
mod window;

/// Adds every section to `header`, each after those whose types it uses.
pub(crate) fn declare(header: &mut crate::boundary::Header) {
    let sections = [
        version::declare,
        handle::declare,
        error::declare,
        dtype::declare,
        scalar::declare,
        context::declare,
        device::declare,
        create::declare,
        read::declare,
        borrow::declare,
        dlpack::declare,
        elementwise::unary::declare,
        elementwise::binary::declare,
        elementwise::declare,
        closure::declare,
        reduce::declare,
        view::declare,
        movement::declare,
        index::declare,
        order::declare,
        contract::declare,
        linalg::declare,
        fft::declare,
        random::declare,
        nn::declare,
        window::declare,
        quantized::declare,
        io::declare,
        buffer::declare,
        size::declare,
        kernel::declare,
    ];
    sections.iter().for_each(|declare| declare(header));
}
