//! The objects that C holds references to.

use strida::quantized::QuantizedTensor;
use strida::{Bindings, Context, Export, Tensor};

use super::buffer::Lockable;
use super::error::Failure;
use super::io::Contents;
use super::kernel::Prepared;
use super::size::Expression;

section! {
    "Handles",

    handles {
        /// An array of any dtype and rank. It is a value: no call changes what another reference to it shows.
        Tensor as tensor;
        /// What a call that failed has to say.
        Failure as error;
        /// A device, with a budget of threads and a pool of memory. Its tensors keep it alive.
        Context as context;
        /// A view of shared memory, which can be written and locked.
        Lockable as buffer;
        /// Keeps a buffer's memory alive and in place.
        Export as pin;
        /// A function that has been checked and planned for the types of its operands.
        Prepared as kernel;
        /// A length that is not known yet.
        Expression as size;
        /// A value for each of some variables.
        Bindings as bindings;
        /// A tensor of `f32` that is stored as small codes and their scales.
        QuantizedTensor as quantized;
        /// The named tensors of a file.
        Contents as archive;
    }
}
