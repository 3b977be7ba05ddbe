"""NumPy's functions and ufuncs, called on Strida's arrays.

A call goes to Strida's function of the same name if that takes its arguments. Any other is left to NumPy, on views of
the arrays, and its results become Strida's.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

import strida as sd

Function = Callable[..., Any]
Options = dict[str, Any]

# The parameters that NumPy takes by position, and the functions that have them. Strida's function has the same name,
# and the same names for all that it does not take only by position.
POSITIONAL = {
    "a": "copy ravel flatnonzero argwhere nonzero",
    "a axis": "squeeze expand_dims count_nonzero",
    "a axes": "transpose",
    "a axis dtype out": "cumsum cumprod nancumsum nancumprod",
    "a axis dtype out keepdims": "sum prod mean nansum nanprod nanmean",
    "a axis dtype out ddof keepdims": "var std nanvar nanstd",
    "a axis out keepdims": "min max amin amax any all argmin argmax nanmin nanmax nanargmin nanargmax ptp",
    "a axis out overwrite_input keepdims": "median nanmedian",
    "a q axis out overwrite_input method keepdims": "quantile percentile nanquantile nanpercentile",
    "a axis kind order": "sort argsort",
    "a axis weights returned": "average",
    "a axis1 axis2": "swapaxes",
    "a source destination": "moveaxis",
    "a shape order": "reshape",
    "a shift axis": "roll",
    "a repeats axis": "repeat",
    "a indices axis out mode": "take",
    "a n axis prepend append": "diff",
    "a offset axis1 axis2 dtype out": "diagonal trace",
    "a decimals out": "round around",
    "a min max out": "clip",
    "a b out": "dot inner vdot outer kron",
    "a b axes": "tensordot",
    "a b rtol atol equal_nan": "isclose allclose",
    "a1 a2 equal_nan": "array_equal",
    "a v side sorter": "searchsorted",
    "a bins range density weights": "histogram",
    "a dtype order": "asarray asanyarray ascontiguousarray",
    "object dtype": "array",
    "A reps": "tile",
    "ar return_index return_inverse return_counts axis": "unique",
    "arr values axis": "append",
    "arr indices axis": "take_along_axis",
    "array shape subok": "broadcast_to",
    "arrays axis out": "concatenate stack",
    "ary indices_or_sections axis": "split array_split",
    "condition a axis out": "compress",
    "element test_elements assume_unique invert": "isin",
    "m axis": "flip flipud fliplr",
    "m k": "tril triu",
    "m y rowvar bias ddof": "cov",
    "n dtype": "identity",
    "N M k dtype": "eye",
    "shape dtype order": "empty zeros ones",
    "shape fill_value dtype order": "full",
    "tup": "vstack hstack dstack column_stack",
    "v k": "diag",
    "val": "real imag",
    "z deg": "angle",
    "x": "matrix_transpose unstack unique_all unique_counts unique_inverse unique_values",
    "x dtype": "astype cumulative_sum cumulative_prod",
    "x copy nan posinf neginf": "nan_to_num",
    "x weights minlength": "bincount",
    "x y rowvar": "corrcoef",
    "a UPLO": "linalg.cholesky linalg.det linalg.slogdet linalg.inv linalg.eigh linalg.eigvalsh",
    "a mode": "linalg.qr",
    "a full_matrices compute_uv hermitian": "linalg.svd",
    "a b": "linalg.solve",
    "a b rcond": "linalg.lstsq",
    "a n": "linalg.matrix_power",
    "a rcond hermitian": "linalg.pinv",
    "A tol hermitian": "linalg.matrix_rank",
    "x ord axis keepdims": "linalg.norm linalg.vector_norm linalg.matrix_norm linalg.svdvals linalg.trace",
    "x p": "linalg.cond linalg.diagonal linalg.matrix_transpose",
    "x1 x2": "linalg.cross linalg.outer linalg.matmul linalg.tensordot linalg.vecdot",
    "a n axis norm out": "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
    "a s axes norm out": "fft.fftn fft.ifftn fft.rfftn fft.irfftn",
    "x axes": "fft.fftshift fft.ifftshift",
}
# Those whose arguments go to Strida as they are.
VARIADIC = "arange atleast_1d atleast_2d atleast_3d broadcast_arrays meshgrid"
# Those that look only at shapes and dtypes.
DESCRIBING = {np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.result_type, np.can_cast, np.common_type}
# Those that write to their first argument, and its name.
WRITING = {
    np.copyto: "dst",
    np.put: "a",
    np.putmask: "a",
    np.place: "arr",
    np.put_along_axis: "arr",
    np.fill_diagonal: "a",
}

# After one of these NumPy gets the call. It may take what Strida does not, and otherwise raises its own exception.
REFUSALS = (TypeError, ValueError)
# The options for which None is not just the default.
NULLABLE = ("axis", "copy")
RENAMED = {"a_min": "min", "a_max": "max"}
# For options that Strida lacks, the values that ask for nothing.
NEUTRAL: dict[str, Collection[object]] = {
    "assume_unique": (False, True),
    "casting": ("same_kind",),
    "copy": (True,),
    "deg": (False,),
    "hermitian": (False,),
    "kind": ("quicksort", "mergesort", "heapsort", "stable"),
    "mode": ("raise",),
    "order": ("C",),
    "overwrite_input": (False, True),
    "subok": (False, True),
    "where": (True,),
}

UFUNCS: dict[object, Function] = {
    **{
        ufunc: getattr(sd, name)
        for name, ufunc in vars(np).items()
        if isinstance(ufunc, np.ufunc) and hasattr(sd, name)
    },
    np.fabs: lambda x: sd.copysign(x, 1.0),
    np.rint: lambda x: sd.round(x * 1.0),
    np.radians: sd.deg2rad,
    np.degrees: sd.rad2deg,
    np.divmod: lambda x, y: (sd.floor_divide(x, y), sd.remainder(x, y)),
}
REDUCTIONS: dict[object, Function] = {
    np.add: sd.sum,
    np.multiply: sd.prod,
    np.minimum: sd.min,
    np.maximum: sd.max,
    np.fmin: sd.nanmin,
    np.fmax: sd.nanmax,
    np.logical_and: sd.all,
    np.logical_or: sd.any,
}
SCANS: dict[object, Function] = {
    np.add: sd.cumulative_sum,
    np.multiply: sd.cumulative_prod,
    np.minimum: sd.cumulative_min,
    np.maximum: sd.cumulative_max,
}


def find(package: object, path: str) -> Any:
    for name in path.split("."):
        package = getattr(package, name)
    return package


FUNCTIONS = {
    find(np, path): (find(sd, path), parameters.split())
    for parameters, paths in POSITIONAL.items()
    for path in paths.split()
}


def where(condition: Any, *choices: Any) -> Any:
    return sd.where(sd.astype(condition, sd.bool, copy=False), *choices)


def einsum(*operands: Any, dtype: Any = None, **options: Any) -> Any:
    if dtype is None:
        return sd.einsum(*operands, **options)
    if not isinstance(operands[0], str) or not all(np.can_cast(sd.asarray(x).dtype, dtype) for x in operands[1:]):
        raise TypeError("NumPy decides whether the operands may be cast")
    return sd.einsum(operands[0], *(sd.astype(x, dtype, copy=False) for x in operands[1:]), **options)


def filled_like(
    default: Function,
    a: sd.Array,
    *fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    device: str | None = None,
) -> Any:
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    if order == "F":
        return filled_like(default, a, *fill_value, dtype=dtype, shape=np.atleast_1d(shape)[::-1], device=device).T
    return default(shape, *fill_value, dtype=dtype, device=device or a.device)


def full(shape: Any, fill_value: Any, *, dtype: Any, device: str) -> sd.Array:
    """Unlike Strida's, it casts `fill_value` whatever it is, and broadcasts it."""
    result = sd.empty(shape, dtype, device=device)
    result[...] = sd.asarray(fill_value, device=device)
    return result


AS_GIVEN: dict[object, Function] = {getattr(np, name): getattr(sd, name) for name in VARIADIC.split()} | {
    np.where: where,
    np.einsum: einsum,
}
# Dask tries a structured dtype on these, and takes the error to mean that it should use a dict.
LIKE: dict[object, tuple[Function, str]] = {
    np.empty_like: (sd.empty, "prototype"),
    np.zeros_like: (sd.zeros, "a"),
    np.ones_like: (sd.ones, "a"),
    np.full_like: (full, "a fill_value"),
}
# They come here only through `like=`, which gives the device.
CREATING = {np.array, np.asarray, np.asanyarray, np.arange, np.empty, np.zeros, np.ones, np.full, np.eye, np.identity}


def apply_function(x: sd.Array, func: Function, types: Collection[type], args: Sequence[Any], kwargs: Options) -> Any:
    if not all(issubclass(kind, sd.Array | np.ndarray) for kind in types):
        return NotImplemented
    if func in DESCRIBING:
        return func(*convert(args, sd.Array, outline), **convert(kwargs, sd.Array, outline))
    if func in LIKE:
        default, leading = LIKE[func]
        options = dict(zip([*leading.split(), "dtype", "order", "subok", "shape"], args, strict=False)) | kwargs
        return filled_like(default, *(options.pop(name) for name in leading.split()), **options)
    # A subclass, such as a masked array, means more than its elements.
    if not all(kind in (sd.Array, np.ndarray) for kind in types):
        return in_numpy(x, func, args, kwargs, keeps=True)
    placed, options = beside(x, args), (kwargs | {"device": x.device} if func in CREATING else kwargs)
    try:
        if func in AS_GIVEN:
            return AS_GIVEN[func](*placed, **options)
        if func in FUNCTIONS and len(args) <= len(FUNCTIONS[func][1]):
            function, names = FUNCTIONS[func]
            options = dict(zip(names, placed, strict=False)) | beside(x, options)
            # NumPy makes arrays of these numbers, and so gives them a dtype.
            options |= {name: adopt(x.device, options[name]) for name in ("prepend", "append") if name in options}
            if func is np.linalg.pinv and options.get("rcond") is None:
                options.setdefault("rtol", 1e-15)
            if func in (np.array, np.copy) and options.get("order") in ("K", "A"):
                del options["order"]
            if options.get("order") != "C" or func not in (np.array, np.asarray, np.asanyarray, np.copy):
                return call(function, names, options)
    except REFUSALS:
        pass
    return in_numpy(x, func, args, kwargs, WRITING.get(func))


def apply_ufunc(x: sd.Array, ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: Options) -> Any:
    kinds = {type(operand) for operand in (*inputs, *kwargs.get("out", ())) if hasattr(operand, "__array_ufunc__")}
    if not all(issubclass(kind, sd.Array | np.ndarray) for kind in kinds):
        return NotImplemented
    is_plain = kinds <= {sd.Array, np.ndarray}
    options = kwargs | {"out": kwargs["out"][0]} if len(kwargs.get("out", ())) == 1 else dict(kwargs)
    try:
        if is_plain and method in ("__call__", "outer") and ufunc in UFUNCS:
            return call_ufunc(UFUNCS[ufunc], spread(*inputs) if method == "outer" else inputs, x, options)
        if is_plain and (function := {"reduce": REDUCTIONS, "accumulate": SCANS}.get(method, {}).get(ufunc)):
            return call(function, ["array"], {"array": inputs[0], "axis": 0} | options)
    except REFUSALS:
        pass
    return in_numpy(x, getattr(ufunc, method), inputs, kwargs, "a" if method == "at" else None, keeps=not is_plain)


def spread(a: Any, b: Any) -> tuple[Any, Any]:
    """The operands of `outer`, with axes that broadcast against each other."""
    return np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), np.reshape(b, np.shape(b))


def call_ufunc(function: Function, inputs: Sequence[Any], x: sd.Array, options: Options) -> Any:
    out, dtype = target(options), options.pop("dtype", None)
    if not all(is_neutral(*option) for option in options.items()):
        raise TypeError("Strida's elementwise functions have no options")
    if dtype is None:
        return deliver(function(*beside(x, inputs)), out)
    operands = [sd.asarray(operand, device=x.device) for operand in inputs]
    if all(np.can_cast(operand.dtype, dtype, "same_kind") for operand in operands):
        result = function(*(operand.astype(dtype, copy=False) for operand in operands))
        if getattr(result, "dtype", None) == np.dtype(dtype):
            return deliver(result, out)
    raise TypeError("the dtype is not that of both the operands and the result")


def call(function: Function, names: Sequence[str], options: Options) -> Any:
    """Calls Strida's `function` with NumPy's `options`, or raises `TypeError` if it lacks one that matters."""
    positions, keywords = parameters(function)
    out = target(options)
    leading = [options.pop(name) for name in names[:positions] if name in options]
    named = {RENAMED.get(name, name): value for name, value in options.items() if value is not np._NoValue}
    kept = {name: value for name, value in named.items() if name in keywords or not is_neutral(name, value)}
    result = function(
        *leading, **{name: value for name, value in kept.items() if value is not None or name in NULLABLE}
    )
    if out is not None and result.dtype != out.dtype:
        raise TypeError("NumPy accumulates in the dtype of `out`")
    return deliver(result, out)


@cache
def parameters(function: Function) -> tuple[int, Collection[str]]:
    """How many `function` takes only by position, and the names of the others."""
    found = inspect.signature(function).parameters.values()
    keywords = {parameter.name for parameter in found if parameter.kind != parameter.POSITIONAL_ONLY}
    return len(found) - len(keywords), keywords


def is_neutral(name: str, value: object) -> bool:
    return value is None or (isinstance(value, bool | str) and value in NEUTRAL.get(name, ()))


def target(options: Options) -> sd.Array | None:
    """Takes `out` from `options`."""
    out = options.pop("out", None)
    if out is not None and not isinstance(out, sd.Array):
        raise TypeError("NumPy writes its own arrays")
    return out


def deliver(result: Any, out: sd.Array | None) -> Any:
    if out is None:
        return result
    if result.shape != out.shape or not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError("NumPy decides whether the result fits")
    out[...] = result
    return out


def convert(value: Any, kind: Any, change: Function) -> Any:
    """`value`, with `change` applied to each instance of `kind` in it, through lists, tuples and dicts."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is dict:
        return {name: convert(item, kind, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(convert(item, kind, change) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(convert(item, kind, change) for item in value)
    return value


def outline(x: sd.Array) -> Any:
    """A NumPy array with the shape and dtype of `x`, and no memory to speak of."""
    return np.broadcast_to(np.empty((), x.dtype), x.shape)


def beside(x: sd.Array, value: Any) -> Any:
    """`value`, with NumPy's arrays in it moved to the device of `x`, unless Strida would put them there anyway."""
    return value if x.device == default_device() else convert(value, np.ndarray, partial(adopt, x.device))


@cache
def default_device() -> str:
    return sd.empty(0).device


def adopt(device: str, value: Any) -> Any:
    """A Strida array for NumPy's array or scalar, if it is a plain one of a dtype that Strida has."""
    try:
        return sd.asarray(value, device=device) if type(value) is np.ndarray or np.isscalar(value) else value
    except TypeError:
        return value


def in_numpy(
    x: sd.Array, func: Function, args: Sequence[Any], kwargs: Options, written: str | None = None, keeps: bool = False
) -> Any:
    """Lets NumPy compute. `written` names a first argument that `func` writes, and `keeps` leaves results NumPy's."""
    views: dict[int, tuple[sd.Array, Any]] = {}

    def view(array: sd.Array) -> Any:
        if id(array) not in views:
            try:
                views[id(array)] = array, np.asarray(array)
            except TypeError as error:
                raise type(error)(f"{func.__name__} is left to NumPy, which cannot have the array: {error}") from None
        return views[id(array)][1]

    first = args[0] if args else kwargs.get(written or "")
    outs = out if type(out := kwargs.get("out")) is tuple else (out,)
    for goal in (*outs, first) if written else outs:
        if isinstance(goal, sd.Array) and goal.device == "cpu" and not view(goal).flags.writeable:
            # A write gives an array over read-only memory some of its own.
            del views[id(goal)]
            goal[...] = goal.copy()
    seen, options = convert(args, sd.Array, view), convert(kwargs, sd.Array, view)
    # An array in some other container would bring the call back here, if NumPy looked for overrides again.
    result = (func if keeps else getattr(func, "_implementation", func))(*seen, **options)
    # NumPy returns what it wrote to, but for the functions that do nothing else.
    targets = [seen[0] if seen else options[written]] if written else [*result] if type(result) is tuple else [result]
    originals = {id(shown): array for array, shown in views.values()}
    for shown in targets:
        if id(shown) in originals and (array := originals[id(shown)]).device != "cpu" and not repeats(array):
            array[...] = shown
    own = set(map(id, outs))

    def restore(value: Any) -> Any:
        if id(value) in originals:
            return originals[id(value)]
        return value if keeps or id(value) in own else adopt(x.device, value)

    return convert(result, np.ndarray | np.generic, restore)


def repeats(x: sd.Array) -> bool:
    """Whether `x` is broadcast, and so cannot have been meant as a target."""
    return any(length > 1 and stride == 0 for length, stride in zip(x.shape, x.strides, strict=True))
