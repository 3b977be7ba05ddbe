//! The extension module behind the Python package `strida`.
//!
//! It converts arguments, results and errors, and holds no numerics and no shape or indexing rules. Each family of
//! operations is a file with its functions, its methods of [`array::Array`], and a `register` that adds them.
//!
//! A doc comment on anything that Python can see is also its docstring. Its types are in `python/strida/*.pyi`.

mod arguments;
mod array;
mod assign;
mod compile;
mod contract;
mod convert;
mod create;
mod dtype;
mod elementwise;
mod error;
mod exchange;
mod fft;
mod gather;
mod gil;
mod grad;
mod grid;
mod habits;
mod index;
mod inspection;
mod io;
mod iterate;
mod linalg;
mod matmul;
mod movement;
mod nested;
mod nn;
mod number;
mod object;
mod operand;
mod operators;
mod order;
mod profile;
mod quantized;
mod random;
mod read;
mod reduce;
mod runtime;
mod scan;
mod tree;
mod tuple;
mod view;
mod window;
mod wrapper;

use pyo3::prelude::*;
use strida_core::reserve::Reserve;

#[global_allocator]
static HEAP: Reserve = Reserve::behind(std::alloc::System);

/// Adds functions to a module.
macro_rules! add_functions {
    ($module:expr; $($function:ident),* $(,)?) => {
        $($module.add_function(wrap_pyfunction!(self::$function, $module)?)?;)*
    };
}
use add_functions;

#[pymodule]
fn _strida(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    let families = [
        compile::register,
        contract::register,
        convert::register,
        create::register,
        dtype::register,
        elementwise::register,
        error::register,
        exchange::pickle::register,
        gather::register,
        grad::register,
        grid::register,
        inspection::register,
        io::register,
        matmul::register,
        movement::register,
        number::register,
        object::register,
        order::register,
        profile::register,
        quantized::register,
        reduce::register,
        runtime::register,
        scan::register,
        view::register,
    ];
    families.iter().try_for_each(|register| register(module))?;
    habits::register(module)?;
    fft::register(&submodule(module, "fft")?)?;
    linalg::register(&submodule(module, "linalg")?, module)?;
    random::register(&submodule(module, "random")?)?;
    let networks = submodule(module, "nn")?;
    window::register(&networks)?;
    nn::register(&networks, module)
}

/// A new module that is an attribute of the package, and that `import` finds.
fn submodule<'py>(package: &Bound<'py, PyModule>, name: &str) -> PyResult<Bound<'py, PyModule>> {
    let (py, path) = (package.py(), format!("strida.{name}"));
    let module = PyModule::new(py, &path)?;
    package.add(name, &module)?;
    py.import("sys")?.getattr("modules")?.set_item(path, &module)?;
    Ok(module)
}
