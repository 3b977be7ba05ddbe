//! Prepared kernels.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::{iter, ptr, slice};

use strida::{
    Access, BinaryOp, Bindings, Context, DType, Kernel, Layout, Result, Size, Tensor, TensorType, Tensors, UnaryOp,
};
use strida_core::error;

use super::borrow::detached;
use super::context::{UserData, or_default, within};
use super::error::{Failure, Status, call_back};
use super::index::make_sole;
use super::io::nth;
use super::read::{address, copy_out};
use crate::boundary::{Code, List, Output, Param, Slots, check_list, invalid};

section! {
    "Prepared kernels": "Preparing checks a function and infers its results from the types of its operands alone, before
        there is any data. A run then skips that work, and takes any views of those types.",

    callbacks {
        /// What a kernel computes: it calls Strida's functions on `inputs`, and puts a reference in each of `outputs`.
        ///
        /// It is called with tensors that have no values, to record those calls. The thread that runs the kernel may
        /// call it again: for new layouts or sizes, and with values to explain an error. It borrows `inputs` and
        /// `sizes`. Strida takes over what is in `outputs`, even after a failure. It fails as Strida's functions do,
        /// and `error` is never NULL.
        Body as kernel_fn(
            user_data: *mut c_void, inputs: *const *mut Tensor, sizes: *mut Bindings, outputs: *mut *mut Tensor,
            error: *mut *mut Failure,
        ) -> Code<Status>;
    }

    structs {
        /// The type of an operand.
        Type as tensor_type {
            /// The type of its elements.
            dtype: DType,
            /// The length of each axis.
            shape + rank: List<usize>,
        }

        /// The type of an operand whose lengths are not known yet.
        SymbolicType as symbolic_type {
            /// The type of its elements.
            dtype: DType,
            /// The length of each axis.
            shape + rank: List<Size>,
        }

        /// The caller's memory for one result.
        Destination as destination {
            /// Where its elements go, in row-major order. It overlaps no operand and no other result.
            data: *mut c_void,
            /// Exactly the bytes in those elements.
            size: usize,
        }
    }

    queries {
        /// The number of operands.
        fn kernel_input_count(kernel: &Prepared) -> usize { kernel.kernel.operands().len() }

        /// The number of results.
        fn kernel_output_count(kernel: &Prepared) -> usize { kernel.output_count }
    }

    functions {
        /// Prepares `function`, which has `output_count` results. Errors of shape and dtype come now, and those that
        /// depend on values come from a run.
        fn prepare(
            context: Option<&Context>, inputs + input_count: List<Type>, output_count: usize, function: Body,
            user_data + release: UserData,
        ) -> (out: Prepared) {
            Prepared::fixed(context, &inputs, output_count, move |inputs, sizes| {
                function.call(&user_data, inputs, sizes, output_count)
            })
        }

        /// Prepares `strida_unary`, with no callback.
        fn prepare_unary(context: Option<&Context>, op: UnaryOp, x: Type) -> (out: Prepared) {
            Prepared::fixed(context, &[x], 1, move |inputs, _| inputs[0].unary(op).map(Group::One))
        }

        /// Prepares `strida_binary`, with no callback.
        fn prepare_binary(context: Option<&Context>, op: BinaryOp, x: Type, y: Type) -> (out: Prepared) {
            Prepared::fixed(context, &[x, y], 1, move |pair, _| strida::binary(op, &pair[0], &pair[1]).map(Group::One))
        }

        /// Like `strida_prepare`, for every shape that the `inputs` stand for. A variable that is a whole length is
        /// bound by each run, and any other by `strida_kernel_bind`. The function sees real shapes, and its errors come
        /// then.
        fn prepare_symbolic(
            context: Option<&Context>, inputs + input_count: List<SymbolicType>, output_count: usize, function: Body,
            user_data + release: UserData,
        ) -> (out: Prepared) {
            let types = inputs.into_iter().map(|input| TensorType::symbolic(input.dtype, input.shape)).collect();
            Ok(Prepared::symbolic(context, types, output_count, move |inputs, sizes| {
                function.call(&user_data, inputs, sizes, output_count)
            }))
        }

        /// The kernel with more of its variables bound. If that fixes every operand's shape, it is checked now.
        fn kernel_bind(kernel: &Prepared, sizes: &Bindings) -> (out: Prepared) { kernel.bind(sizes.clone()) }

        /// The type of result `index`, which a symbolic kernel has once it is bound. `shape` lives as long as `kernel`.
        fn kernel_output(kernel: &Prepared, index: usize) -> (dtype: DType, shape: *const i64, rank: usize) {
            nth(kernel.outputs()?, index).map(|output| (output.dtype, output.shape[..].into_c(), output.shape.len()))
        }

        /// Puts the results in `outputs`, as new tensors. The two lists may overlap: a success does not release the
        /// references that it writes over, and a failure leaves those among `inputs` in place.
        fn kernel_run(
            kernel: Option<&Prepared>, inputs: *const *mut Tensor, input_count: i64, outputs + output_count: Slots,
        ) {
            let outputs = outputs.sparing(inputs, input_count);
            let kernel = kernel.ok_or_else(|| invalid("kernel", "is null"))?;
            // SAFETY: the header asks this of the caller.
            match kernel.kernel.run(unsafe { Param::from_c(inputs, input_count, "inputs") }?)? {
                Group::One(tensor) => outputs.fill(iter::once(detached(tensor)?)),
                Group::Many(tensors) => outputs.fill(tensors.into_iter().map(detached).collect::<Result<Vec<_>>>()?),
            }
        }

        /// Writes the results over the tensors in `outputs`, which have their types, as `strida_assign` would. Where
        /// that is in place, no memory is allocated. After an error that depends on values, they may be partly written.
        fn kernel_run_into(
            kernel: &Prepared, inputs: *const *mut Tensor, input_count: i64, outputs: *mut *mut Tensor,
            output_count: i64,
        ) {
            // SAFETY: the header asks this of the caller.
            unsafe { kernel.run_into((inputs, input_count), (outputs, output_count)) }
        }

        /// Writes the results to the caller's memory: directly on the CPU, and by a copy from another device. A
        /// symbolic kernel must be bound first.
        fn kernel_run_into_memory(
            kernel: &Prepared, inputs + input_count: &[&Tensor], outputs + output_count: List<Destination>,
        ) {
            // SAFETY: the header asks this of the caller.
            unsafe { kernel.run_into_memory(inputs, &outputs) }
        }
    }
}

/// A kernel's results. The usual single one costs no list.
enum Group {
    One(Tensor),
    Many(Vec<Tensor>),
}

impl Tensors for Group {
    const COUNT: Option<usize> = None;

    #[inline(always)]
    fn from_list(tensors: impl Iterator<Item = Tensor>) -> Group {
        match tensors.size_hint() {
            (1, Some(1)) => Group::One(Tensor::from_list(tensors)),
            _ => Group::Many(tensors.collect()),
        }
    }

    fn into_list(self) -> Vec<Tensor> {
        match self {
            Group::One(tensor) => vec![tensor],
            Group::Many(tensors) => tensors,
        }
    }

    fn as_mut_list(&mut self) -> &mut [Tensor] {
        match self {
            Group::One(tensor) => slice::from_mut(tensor),
            Group::Many(tensors) => tensors,
        }
    }
}

pub(crate) struct Prepared {
    kernel: Kernel<'static, Group>,
    context: Context,
    output_count: usize,
    /// Kept, since C is lent their shapes.
    outputs: OnceLock<Vec<TensorType>>,
}

impl Prepared {
    fn symbolic(
        context: Option<&Context>,
        inputs: Vec<TensorType<Size>>,
        output_count: usize,
        function: impl Fn(Vec<Tensor>, &Bindings) -> Result<Group> + Send + Sync + 'static,
    ) -> Prepared {
        let kernel = within(context, || strida::prepare_symbolic(inputs, function));
        Prepared { kernel, context: or_default(context), output_count, outputs: OnceLock::new() }
    }

    fn fixed(
        context: Option<&Context>,
        inputs: &[Type],
        output_count: usize,
        function: impl Fn(Vec<Tensor>, &Bindings) -> Result<Group> + Send + Sync + 'static,
    ) -> Result<Prepared> {
        let types = inputs.iter().map(|input| TensorType::symbolic(input.dtype, input.shape.iter().copied())).collect();
        Prepared::symbolic(context, types, output_count, function).bind(Bindings::default())
    }

    fn bind(&self, sizes: Bindings) -> Result<Prepared> {
        Ok(Prepared {
            kernel: self.kernel.bind(sizes)?,
            context: self.context.clone(),
            outputs: OnceLock::new(),
            ..*self
        })
    }

    fn outputs(&self) -> Result<&[TensorType]> {
        match self.outputs.get() {
            Some(outputs) => Ok(outputs),
            None => {
                let (outputs, _hold) = (self.kernel.outputs()?, strida_threads::fork::hold());
                Ok(self.outputs.get_or_init(|| outputs))
            }
        }
    }

    /// # Safety
    ///
    /// Each pair is a list of handles, which may be one list. No other thread is using the references in the second.
    #[inline]
    unsafe fn run_into(&self, inputs: (*const *mut Tensor, i64), outputs: (*mut *mut Tensor, i64)) -> Result<()> {
        // SAFETY: the caller's condition. If changing a slot could change an operand, copies are used.
        unsafe {
            let operands = <&[&Tensor]>::from_c(inputs.0, inputs.1, "inputs")?;
            let slots = match check_list(outputs.0, outputs.1, "outputs")? {
                0 => &mut [][..] as *mut [_],
                count => ptr::slice_from_raw_parts_mut(outputs.0, count),
            };
            let is_operand = |&handle: &*mut Tensor| operands.iter().any(|&operand| ptr::eq(operand, handle));
            if !(*slots).iter().any(is_operand) {
                return overwrite(&mut *slots, |outputs| self.kernel.run_into_list(operands, outputs));
            }
            let copies: List<Tensor> = operands.iter().copied().cloned().collect();
            let operands: List<&Tensor> = copies.iter().collect();
            overwrite(&mut *slots, |outputs| self.kernel.run_into_list(&operands, outputs))
        }
    }

    /// # Safety
    ///
    /// The `destinations` may be written, and overlap neither each other nor the `inputs`.
    unsafe fn run_into_memory(&self, inputs: &[&Tensor], destinations: &[Destination]) -> Result<()> {
        const NAME: &str = "run";
        let (types, is_on_host) = (self.outputs()?, self.context.is_host());
        if destinations.len() != types.len() {
            return Err(error!(Value, NAME, "the kernel has {} results, not {}", types.len(), destinations.len()));
        }
        let mut results = List::new();
        for (&Destination { data, size }, output) in destinations.iter().zip(types) {
            let layout = Layout::contiguous(NAME, &output.shape)?;
            if check_list(data.cast::<u8>(), size as i64, "data")? != layout.len() * output.dtype.size() {
                return Err(error!(Shape, NAME, "{size} bytes are not the size of {output}"));
            }
            if is_on_host {
                // SAFETY: the memory is this tensor's alone until it is dropped, before the call returns.
                results.push(self.context.enter(|| unsafe {
                    Tensor::from_foreign(data.cast(), output.dtype, layout.shape(), layout.strides(), Access::Owned, ())
                })?);
            }
        }
        match is_on_host {
            true => self.kernel.run_into_list(inputs, &mut results)?,
            false => results.extend(self.kernel.run(inputs)?.into_list()),
        }
        for (&Destination { data, size }, result) in destinations.iter().zip(&results) {
            // A tensor is free to move to other memory, as one that is not aligned does.
            if size > 0 && !(is_on_host && address(result)? == data) {
                // SAFETY: the caller's condition, and no tensor shows the memory any longer.
                copy_out(result.clone(), unsafe { slice::from_raw_parts_mut(data.cast(), size) })?;
            }
        }
        Ok(())
    }
}

impl Body {
    fn call(self, user_data: &UserData, inputs: Vec<Tensor>, sizes: &Bindings, count: usize) -> Result<Group> {
        let mut slots = Vec::new();
        slots.try_reserve_exact(count).map_err(|_| invalid("output_count", format_args!("cannot be {count}")))?;
        slots.resize(count, ptr::null_mut());
        let (inputs, sizes) = (inputs.into_iter().map(Arc::new).collect::<Vec<_>>(), Arc::new(sizes.clone()));
        let handles: List<_> = inputs.iter().map(|input| Arc::as_ptr(input).cast_mut()).collect();
        let mut outputs = Vec::new();
        call_back(|error| {
            let sizes = Arc::as_ptr(&sizes).cast_mut();
            // SAFETY: the callback is given what its type promises.
            let status = unsafe { self.0(user_data.get(), handles.as_ptr(), sizes, slots.as_mut_ptr(), error) };
            // SAFETY: what it leaves in the slots are references that it gives up.
            outputs.extend(slots.iter().filter(|slot| !slot.is_null()).map(|&slot| unsafe { Arc::from_raw(slot) }));
            status
        })?;
        if outputs.len() != count {
            return Err(invalid("function", format_args!("gave {} of its {count} results", outputs.len())));
        }
        Ok(Group::Many(outputs.into_iter().map(Arc::unwrap_or_clone).collect()))
    }
}

/// Calls `write` with the tensors of `slots` side by side, once each reference is the only one to its handle.
///
/// # Safety
///
/// Each of `slots` holds null, or a reference that no other thread is using and that is not among the operands.
#[inline]
unsafe fn overwrite(slots: &mut [*mut Tensor], write: impl FnOnce(&mut [Tensor]) -> Result<()>) -> Result<()> {
    /// Tensors that have been moved out of their handles, and go back when this is dropped.
    struct Taken<'a>(&'a [*mut Tensor], List<Tensor>);

    impl Drop for Taken<'_> {
        fn drop(&mut self) {
            // SAFETY: each handle's own tensor was moved out.
            self.0.iter().zip(self.1.drain(..)).for_each(|(handle, tensor)| unsafe { handle.write(tensor) });
        }
    }

    for index in 0..slots.len() {
        if slots[..index].contains(&slots[index]) {
            return Err(invalid("outputs", "has one reference twice"));
        }
        // SAFETY: the caller's condition.
        unsafe { make_sole(&raw mut slots[index], "outputs") }?;
    }
    // SAFETY: nothing else can reach these handles until the call returns.
    unsafe {
        match *slots {
            [handle] => write(slice::from_mut(&mut *handle)),
            _ => write(&mut Taken(slots, slots.iter().map(|handle| handle.read()).collect()).1),
        }
    }
}
