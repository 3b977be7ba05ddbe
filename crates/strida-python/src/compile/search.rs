//! Finds the arrays and settings that a function can reach by name.
//!
//! It follows the function's globals, enclosed variables and defaults, the items of containers, the attributes that any
//! code on the way names, and so the functions and methods that it can call.

use std::collections::{BTreeSet, HashMap, HashSet};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCFunction, PyCode, PyDict, PyFunction, PyList, PyModule, PyString, PyTuple, PyType};

use super::undo::Undo;
use super::watch::{Part, Watch, stored_len};
use crate::array::Array;
use crate::grad::Pullback;
use crate::quantized::QuantizedArray;
use crate::tree::{is_foreign_array, is_number, is_plain};

/// The most objects that one search looks at, and the longest path to one.
const MAX_OBJECTS: usize = 20_000;
const MAX_DEPTH: usize = 48;
/// A container with more items is taken for data. Only those that the code names are watched, since each costs at each call.
const MAX_ITEMS: usize = 256;
/// The attributes that Python itself may use, or Strida.
const IMPLICIT: [&str; 13] = [
    crate::grad::RULES,
    "__call__",
    "__getattr__",
    "__getitem__",
    "__iter__",
    "__len__",
    "__wrapped__",
    "__func__",
    "__self__",
    "fget",
    "func",
    "args",
    "keywords",
];

/// What a function depends on.
pub(super) struct Search<'py> {
    /// For each root that leads to anything, by its index.
    pub(super) watches: Vec<(usize, Watch)>,
    pub(super) undo: Undo<'py>,
    /// Every name and string in the code that has been found.
    names: BTreeSet<String>,
    /// How many of the user's instructions load each.
    loads: HashMap<String, usize>,
    /// The globals that each function's code loads, by its address.
    globals: HashMap<usize, Vec<String>>,
    /// The addresses of the objects on the path, and of all the functions so far.
    entered: HashSet<usize>,
    left: usize,
}

impl<'py> Search<'py> {
    pub(super) fn from(roots: &[Bound<'py, PyAny>]) -> PyResult<Search<'py>> {
        let (watches, undo, loads, globals, entered) = Default::default();
        let mut search =
            Search { watches, undo, names: IMPLICIT.map(String::from).into(), loads, globals, entered, left: 0 };
        // Code that is found late names attributes of objects that were found early.
        loop {
            let known = search.names.len();
            (search.watches, search.undo, search.entered, search.left) =
                (Vec::new(), Undo::default(), HashSet::new(), MAX_OBJECTS);
            for (index, root) in roots.iter().enumerate().filter(|(_, root)| !is_plain(root)) {
                let watch = search.visit(root, None, 0)?;
                search.watches.extend(watch.map(|watch| (index, watch)));
            }
            if search.names.len() == known {
                return Ok(search);
            }
        }
    }

    /// After the function has run: whether it left alone all that it depends on, so that a replay can stand for it. A
    /// value that it only counts up, and so loads once, is not among that.
    pub(super) fn settle(&mut self, roots: &[Bound<'py, PyAny>]) -> bool {
        let is_tally = |name: &str| self.loads.get(name).is_none_or(|&loads| loads <= 1);
        self.watches.iter_mut().for_each(|(root, watch)| watch.excuse_tallies(&roots[*root], &is_tally));
        self.watches.iter().all(|(root, watch)| watch.holds(&roots[*root]))
    }

    fn visit(&mut self, object: &Bound<'py, PyAny>, name: Option<&str>, depth: usize) -> PyResult<Option<Watch>> {
        static ENUM: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        if let Ok(array) = object.cast_exact::<Array>() {
            return Ok(Some(Watch::Array(array.get().memory_id(), array.get().layout().clone())));
        }
        let is_builtin = || {
            object.is_instance_of::<PyCFunction>()
                && Part::named(object.py(), "__self__")
                    .of(object)
                    .is_none_or(|owner| owner.is_none() || owner.is_instance_of::<PyModule>())
        };
        if is_plain(object)
            || is_builtin()
            // These hold tensors out of sight, and never change.
            || object.is_exact_instance_of::<QuantizedArray>()
            || object.is_exact_instance_of::<Pullback>()
            || is_number(object)?
            || object.get_type().is_subclass(ENUM.import(object.py(), "enum", "Enum")?)?
        {
            return Ok(Some(Watch::Setting(object.clone().unbind(), name.map(str::to_owned))));
        }
        if is_foreign_array(object)? {
            return Ok(Some(Watch::Foreign(object.clone().unbind())));
        }
        if self.left == 0 || depth > MAX_DEPTH || !self.entered.insert(object.as_ptr().addr()) {
            return Ok(None);
        }
        self.left -= 1;
        if let Ok(function) = object.cast::<PyFunction>() {
            return Ok(group(self.function(function, depth + 1)?, None));
        }
        let mut parts = self.items(object, depth + 1)?;
        if !(object.is_exact_instance_of::<PyDict>()
            || object.is_exact_instance_of::<PyList>()
            || object.is_exact_instance_of::<PyTuple>())
        {
            parts.extend(self.attributes(object, depth + 1)?);
        }
        self.entered.remove(&object.as_ptr().addr());
        Ok(group(parts, stored_len(object).filter(|&len| len <= MAX_ITEMS)))
    }

    /// The watch on one `part` of `object`, which code knows as `name`.
    fn part(
        &mut self,
        object: &Bound<'py, PyAny>,
        part: Part,
        name: Option<&str>,
        depth: usize,
    ) -> PyResult<Option<(Part, Watch)>> {
        let watch = part.of(object).map(|found| self.visit(&found, name, depth)).transpose()?;
        Ok(watch.flatten().map(|watch| (part, watch)))
    }

    fn items(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> PyResult<Vec<(Part, Watch)>> {
        let (mut parts, len) = (Vec::new(), stored_len(object).unwrap_or(0));
        self.undo.note_items(object)?;
        if let Ok(dict) = object.cast::<PyDict>() {
            for key in dict.keys().iter().filter(|key| is_plain(key) || key.is_exact_instance_of::<PyTuple>()) {
                let name = key.cast::<PyString>().ok().map(ToString::to_string);
                if len <= MAX_ITEMS || name.as_ref().is_some_and(|name| self.names.contains(name)) {
                    parts.extend(self.part(object, Part::Key(key.unbind()), name.as_deref(), depth)?);
                }
            }
        } else if len <= MAX_ITEMS {
            for place in 0..len {
                parts.extend(self.part(object, Part::Place(place), None, depth)?);
            }
        }
        Ok(parts)
    }

    fn function(&mut self, function: &Bound<'py, PyFunction>, depth: usize) -> PyResult<Vec<(Part, Watch)>> {
        let (py, code, globals) = (function.py(), function.getattr("__code__")?, function.getattr("__globals__")?);
        let (is_users, mut named, mut enclosed) =
            (!is_library(code.getattr("co_filename").ok())?, Vec::new(), Vec::new());
        for name in self.read(&code, is_users)? {
            let part = Part::key(py, &name);
            part.of(&globals).into_iter().for_each(|value| self.undo.note_global(&globals, &name, value));
            named.extend(self.part(&globals, part, Some(&name), depth)?);
        }
        let cells: Option<Vec<Bound<'py, PyAny>>> = function.getattr("__closure__")?.extract()?;
        for (place, (cell, name)) in
            cells.iter().flatten().zip(code.getattr("co_freevars")?.extract::<Vec<String>>()?).enumerate()
        {
            let part = Part::named(py, "cell_contents");
            part.of(cell)
                .filter(|_| is_users)
                .into_iter()
                .for_each(|value| self.undo.note_attribute(cell, "cell_contents", value));
            let contents = self.part(cell, part, Some(&name), depth)?;
            enclosed.extend(group(contents.into_iter().collect(), None).map(|cell| (Part::Place(place), cell)));
        }
        let mut parts = Vec::new();
        for name in ["__defaults__", "__kwdefaults__"] {
            parts.extend(
                self.part(function, Part::named(py, name), None, depth)?.filter(|(_, watch)| watch.has_array()),
            );
        }
        parts.extend(within(py, "__globals__", named).into_iter().chain(within(py, "__closure__", enclosed)));
        Ok(parts)
    }

    /// Notes the names in `code`, and gives the globals that it loads. A library's are its own business.
    fn read(&mut self, code: &Bound<'py, PyAny>, is_users: bool) -> PyResult<Vec<String>> {
        if let Some(globals) = self.globals.get(&code.as_ptr().addr()) {
            return Ok(globals.clone());
        }
        // A function's code holds that of the functions and comprehensions within it.
        let (mut codes, mut globals, dis) = (vec![code.clone()], BTreeSet::new(), code.py().import("dis")?);
        while let Some(code) = codes.pop() {
            self.names.extend(code.getattr("co_names")?.extract::<Vec<String>>()?);
            let constants: Vec<Bound<'py, PyAny>> = code.getattr("co_consts")?.extract()?;
            codes.extend(constants.into_iter().filter(|constant| constant.is_instance_of::<PyCode>()));
            if !is_users {
                continue;
            }
            for instruction in dis.call_method1("get_instructions", (code,))?.try_iter()? {
                let instruction = instruction?;
                let operation = instruction.getattr("opname")?.to_string();
                let is_load = operation.starts_with("LOAD_") && !operation.starts_with("LOAD_FAST");
                if let Some(name) =
                    instruction.getattr("argval")?.cast::<PyString>().ok().filter(|_| is_load).map(ToString::to_string)
                {
                    globals.extend((operation == "LOAD_GLOBAL").then(|| name.clone()));
                    *self.loads.entry(name.clone()).or_default() += 1;
                    self.names.insert(name);
                }
            }
        }
        Ok(self.globals.entry(code.as_ptr().addr()).or_insert(globals.into_iter().collect()).clone())
    }

    /// The named attributes that `object` stores, and those of its classes, among which are its methods.
    fn attributes(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> PyResult<Vec<(Part, Watch)>> {
        static SLOT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let (py, class) = (object.py(), object.cast::<PyType>().map_or_else(|_| object.get_type(), Clone::clone));
        let stored = Part::named(py, "__dict__").of(object).filter(|_| !class.is(object));
        let is_module = object.is_instance_of::<PyModule>();
        if is_module && is_library(stored.as_ref().and_then(|globals| globals.get_item("__file__").ok()))? {
            return Ok(Vec::new());
        }
        let (mut parts, mut classes, may_undo) = (Vec::new(), Vec::new(), !is_module && holds_only_data(&class)?);
        if let Some(stored) = stored {
            let mut own = Vec::new();
            for name in self.named(&stored)? {
                own.extend(self.part(&stored, Part::key(py, &name), Some(&name), depth)?);
            }
            parts.extend(within(py, "__dict__", own));
            if may_undo {
                self.undo.note_items(&stored)?;
            }
        }
        for (place, base) in class.mro().iter().enumerate() {
            let (table, mut shared) = (base.getattr("__dict__")?, Vec::new());
            for name in self.named(&table)? {
                let (entry, own) = (table.get_item(&name)?, Part::named(py, &name));
                if entry.get_type().is(SLOT.import(py, "types", "MemberDescriptorType")?) && !class.is(object) {
                    own.of(object)
                        .filter(|_| may_undo)
                        .into_iter()
                        .for_each(|value| self.undo.note_attribute(object, &name, value));
                    parts.extend(self.part(object, own, Some(&name), depth)?);
                } else if !(class.is(object) || entry.get_type().hasattr("__get__")?) {
                    // The object may come to have a value of its own for this.
                    parts.extend(self.part(object, own, Some(&name), depth)?);
                } else if !entry.get_type().hasattr("__objclass__")? {
                    shared.extend(self.part(&table, Part::key(py, &name), Some(&name), depth)?);
                }
            }
            classes.extend(
                group(within(py, "__dict__", shared).into_iter().collect(), None)
                    .map(|base| (Part::Place(place), base)),
            );
        }
        let classes = within(py, "__mro__", classes);
        parts.extend(if class.is(object) { classes } else { within(py, "__class__", classes.into_iter().collect()) });
        Ok(parts)
    }

    /// The keys of `table` that the code names.
    fn named(&self, table: &Bound<'py, PyAny>) -> PyResult<Vec<String>> {
        let keys = table.try_iter()?.filter_map(|key| key.ok()?.extract::<String>().ok());
        Ok(keys
            .filter(|key| self.names.contains(key) && (!key.starts_with("__") || IMPLICIT.contains(&&**key)))
            .collect())
    }
}

fn group(parts: Vec<(Part, Watch)>, len: Option<usize>) -> Option<Watch> {
    (!parts.is_empty() || len.is_some()).then_some(Watch::Parts(parts, len))
}

/// The watch on an `attribute` that has `parts`.
fn within(py: Python<'_>, attribute: &str, parts: Vec<(Part, Watch)>) -> Option<(Part, Watch)> {
    group(parts, None).map(|watch| (Part::named(py, attribute), watch))
}

/// Whether the attributes of an instance of `class` are the user's to keep. A library's may be shared with its threads.
fn holds_only_data(class: &Bound<'_, PyType>) -> PyResult<bool> {
    let modules = class.py().import("sys")?.getattr("modules")?;
    let module = class.getattr("__module__").and_then(|name| modules.get_item(name)).ok();
    let file = module.and_then(|module| Part::named(class.py(), "__file__").of(&module));
    Ok(class.name()? == "SimpleNamespace" || class.module()? == "__main__" || !is_library(file)?)
}

/// Whether code from `file` is built in or installed, and so not the user's.
fn is_library(file: Option<Bound<'_, PyAny>>) -> PyResult<bool> {
    static STANDARD: PyOnceLock<String> = PyOnceLock::new();
    let Some((py, file)) = file.map(|file| (file.py(), file.to_string())) else { return Ok(true) };
    let standard = STANDARD.get_or_try_init(py, || {
        py.import("os.path")?.call_method1("dirname", (py.import("dis")?.getattr("__file__")?,))?.extract::<String>()
    })?;
    Ok(file.starts_with(standard) || file.starts_with("<frozen") || file.contains("-packages"))
}
