//! The arrays and plain values that a function can reach by name, watched for being replaced.
//!
//! The engine sees a write to an array, but not `model.weight = other`. So before a trace, a search follows the function's
//! globals, enclosed variables and defaults, the attributes that its code names, the code that it can call that way, and
//! the items of containers. Each path that ends in an array or a plain value is followed again at each call.

use std::collections::{BTreeSet, HashSet};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCode, PyDict, PyFunction, PyList, PyModule, PyString, PyTuple, PyType};
use strida::Layout;

use super::tree::{is_number, is_plain};
use crate::array::Array;

/// The most objects that one search looks at, and the longest path to one.
const MAX_OBJECTS: usize = 20_000;
const MAX_DEPTH: usize = 48;
/// The plain values of a longer list or tuple are taken for data that is only added to, and are not watched.
const SHORT: usize = 16;
/// The attributes through which any object may be called.
const CALLED: [&str; 8] = ["__call__", "__wrapped__", "__func__", "__self__", "fget", "func", "args", "keywords"];

/// What one object must be like.
pub(super) enum Watch {
    /// An array, by its memory and layout, so that it is not kept alive.
    Array(usize, Layout),
    /// A plain value, or another library's array.
    Same(Py<PyAny>),
    /// Anything, with these parts; and of this length, if it is a container of arrays.
    Parts(Vec<(Part, Watch)>, Option<usize>),
}

pub(super) enum Part {
    Attribute(Py<PyString>),
    Item(Py<PyAny>),
}

impl Part {
    #[inline]
    fn of<'py>(&self, object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        match self {
            Part::Attribute(name) => object.getattr(name).ok(),
            // Indexing would add the key to a `defaultdict`.
            Part::Item(key) => {
                object.cast::<PyDict>().map_or_else(|_| object.get_item(key).ok(), |dict| dict.get_item(key).ok()?)
            }
        }
    }
}

impl Watch {
    /// What to watch of each of `roots`, by its index.
    pub(super) fn over(roots: &[Bound<'_, PyAny>]) -> PyResult<Vec<(usize, Watch)>> {
        let mut search = Search { names: CALLED.map(String::from).into(), seen: HashSet::new(), left: 0 };
        // Code that is found late names attributes of objects that were found early.
        loop {
            let known = search.names.len();
            (search.seen, search.left) = (HashSet::new(), MAX_OBJECTS);
            let mut watches = Vec::new();
            for (index, root) in roots.iter().enumerate().filter(|(_, root)| !is_plain(root)) {
                watches.extend(search.visit(root, 0)?.map(|watch| (index, watch)));
            }
            if search.names.len() == known {
                return Ok(watches);
            }
        }
    }

    /// Whether `object` is as it was.
    pub(super) fn holds(&self, object: &Bound<'_, PyAny>) -> bool {
        match self {
            Watch::Array(memory, layout) => object
                .cast_exact::<Array>()
                .is_ok_and(|array| array.get().memory_id() == *memory && array.get().layout() == layout),
            Watch::Same(seen) => seen.is(object) || is_same_value(seen.bind(object.py()), object),
            Watch::Parts(parts, len) => {
                len.is_none_or(|len| object.len().is_ok_and(|now| now == len))
                    && parts.iter().all(|(part, watch)| part.of(object).is_some_and(|part| watch.holds(&part)))
            }
        }
    }

    /// Stops watching the plain values that the function has just changed itself, such as a count of its calls.
    pub(super) fn excuse_changes(&mut self, object: &Bound<'_, PyAny>) {
        if let Watch::Parts(parts, _) = self {
            parts.retain_mut(|(part, watch)| match (part.of(object), &mut *watch) {
                (now, Watch::Same(seen)) if is_plain(seen.bind(object.py())) => {
                    now.is_some_and(|now| watch.holds(&now))
                }
                (now, _) => {
                    now.inspect(|now| watch.excuse_changes(now));
                    true
                }
            });
        }
    }

    fn has_array(&self, py: Python<'_>) -> bool {
        match self {
            Watch::Array(..) => true,
            Watch::Same(object) => !is_plain(object.bind(py)),
            Watch::Parts(parts, _) => parts.iter().any(|(_, watch)| watch.has_array(py)),
        }
    }
}

#[cold]
fn is_same_value(seen: &Bound<'_, PyAny>, now: &Bound<'_, PyAny>) -> bool {
    let text = |object: &Bound<'_, PyAny>| object.repr().map(|text| text.to_string()).ok();
    is_plain(seen) && seen.get_type().is(now.get_type()) && text(seen).is_some_and(|seen| Some(seen) == text(now))
}

struct Search {
    /// Every name in the code that has been found.
    names: BTreeSet<String>,
    /// The addresses of the objects whose parts have been searched.
    seen: HashSet<usize>,
    left: usize,
}

impl Search {
    fn visit(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Option<Watch>> {
        if self.left == 0 || depth > MAX_DEPTH {
            return Ok(None);
        }
        self.left -= 1;
        if let Ok(array) = object.cast_exact::<Array>() {
            return Ok(Some(Watch::Array(array.get().memory_id(), array.get().layout().clone())));
        }
        if is_plain(object) || is_number(object)? || object.get_type().hasattr("__dlpack__")? {
            return Ok(Some(Watch::Same(object.clone().unbind())));
        }
        if !self.seen.insert(object.as_ptr().addr()) {
            return Ok(None);
        }
        let (py, item) = (object.py(), |key: Bound<'_, PyAny>| Part::Item(key.unbind()));
        if let Ok(function) = object.cast::<PyFunction>() {
            self.function(function, depth)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            let keys = dict.keys().iter().filter(is_plain).take(self.left).map(item).collect();
            self.container(object, keys, true, depth)
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            let len = object.len()?;
            let places = (0..len.min(self.left)).map(|place| Ok(item(place.into_pyobject(py)?.into_any())));
            self.container(object, places.collect::<PyResult<_>>()?, len <= SHORT, depth)
        } else if object.is_instance_of::<PyModule>() && is_library(object.getattr_opt("__file__")?)? {
            Ok(None)
        } else {
            self.attributes(object, depth)
        }
    }

    fn parts(&mut self, object: &Bound<'_, PyAny>, parts: Vec<Part>, depth: usize) -> PyResult<Vec<(Part, Watch)>> {
        let mut watches = Vec::new();
        for part in parts {
            let watch = part.of(object).map(|found| self.visit(&found, depth + 1)).transpose()?.flatten();
            watches.extend(watch.map(|watch| (part, watch)));
        }
        Ok(watches)
    }

    fn container(
        &mut self,
        object: &Bound<'_, PyAny>,
        items: Vec<Part>,
        is_short: bool,
        depth: usize,
    ) -> PyResult<Option<Watch>> {
        let (py, mut parts) = (object.py(), self.parts(object, items, depth)?);
        parts.retain(|(_, watch)| is_short || watch.has_array(py));
        let len = parts.iter().any(|(_, watch)| watch.has_array(py)).then(|| object.len()).transpose()?;
        Ok(group(parts, len))
    }

    fn function(&mut self, function: &Bound<'_, PyFunction>, depth: usize) -> PyResult<Option<Watch>> {
        // A function's code holds that of the functions and comprehensions within it.
        let (py, code) = (function.py(), function.getattr("__code__")?);
        let (is_library, mut codes, mut own) =
            (is_library(Some(code.getattr("co_filename")?))?, vec![code], BTreeSet::new());
        while let Some(code) = codes.pop() {
            own.extend(code.getattr("co_names")?.extract::<Vec<String>>()?);
            let constants: Vec<Bound<'_, PyAny>> = code.getattr("co_consts")?.extract()?;
            codes.extend(constants.into_iter().filter(|constant| constant.is_instance_of::<PyCode>()));
        }
        self.names.extend(own.iter().cloned());

        // A library's globals are its own business.
        let named =
            own.iter().filter(|_| !is_library).map(|name| Part::Item(PyString::intern(py, name).into_any().unbind()));
        let globals = self.parts(&function.getattr("__globals__")?, named.collect(), depth)?;
        let mut parts = self.parts(
            function,
            ["__closure__", "__defaults__", "__kwdefaults__"].map(|name| attribute(py, name)).into(),
            depth,
        )?;
        parts.retain(|(_, watch)| !matches!(watch, Watch::Same(_)));
        parts.extend(group(globals, None).map(|globals| (attribute(py, "__globals__"), globals)));
        Ok(group(parts, None))
    }

    /// Reads only what is stored, since a property could do anything.
    fn attributes(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Option<Watch>> {
        static SLOT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static CELL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = object.py();
        if object.is_instance(CELL.import(py, "types", "CellType")?)? {
            return Ok(group(self.parts(object, vec![attribute(py, "cell_contents")], depth)?, None));
        }
        let class = object.cast::<PyType>().map_or_else(|_| object.get_type(), Clone::clone);
        let tables = class.mro().iter().map(|class| class.getattr("__dict__")).collect::<PyResult<Vec<_>>>()?;
        let stored = if class.is(object) { None } else { object.getattr_opt("__dict__").ok().flatten() };
        let (mut own, mut shared) = (Vec::new(), Vec::new());
        for name in self.names.iter().filter(|&name| !name.starts_with("__") || CALLED.contains(&&**name)) {
            let in_class =
                tables.iter().find(|table| table.contains(name).unwrap_or(false)).map(|table| table.get_item(name));
            match in_class.transpose()? {
                _ if stored.as_ref().is_some_and(|stored| stored.contains(name).unwrap_or(false)) => {
                    own.push(attribute(py, name))
                }
                Some(entry) if entry.is_instance(SLOT.import(py, "types", "MemberDescriptorType")?)? => {
                    own.push(attribute(py, name))
                }
                Some(entry) if !entry.get_type().hasattr("__get__")? => own.push(attribute(py, name)),
                Some(entry) if entry.is_instance_of::<PyFunction>() || entry.hasattr("fget")? => {
                    shared.push(attribute(py, name))
                }
                _ => {}
            }
        }
        let (mut parts, shared) = (self.parts(object, own, depth)?, self.parts(&class, shared, depth)?);
        match class.is(object) {
            true => parts.extend(shared),
            false => parts.extend(group(shared, None).map(|shared| (attribute(py, "__class__"), shared))),
        }
        Ok(group(parts, None))
    }
}

fn attribute(py: Python<'_>, name: &str) -> Part {
    Part::Attribute(PyString::intern(py, name).unbind())
}

fn group(parts: Vec<(Part, Watch)>, len: Option<usize>) -> Option<Watch> {
    (!parts.is_empty()).then_some(Watch::Parts(parts, len))
}

/// Whether code from `file` is built in or installed, and so not the user's.
fn is_library(file: Option<Bound<'_, PyAny>>) -> PyResult<bool> {
    static STANDARD: PyOnceLock<String> = PyOnceLock::new();
    let Some((py, file)) = file.and_then(|file| Some((file.py(), file.extract::<String>().ok()?))) else {
        return Ok(true);
    };
    let standard = STANDARD.get_or_try_init(py, || {
        let os = py.import("os")?;
        os.getattr("path")?
            .call_method1("dirname", (os.getattr_opt("__file__")?.map_or("<frozen".into(), |file| file.to_string()),))?
            .extract::<String>()
    })?;
    Ok((!standard.is_empty() && file.starts_with(standard))
        || file.starts_with("<frozen")
        || file.contains("-packages"))
}
