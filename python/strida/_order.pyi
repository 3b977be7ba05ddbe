from typing import Any, Literal, NamedTuple, SupportsIndex

from strida import Array, _ArrayLike, _Integers, _Operand

class _UniqueCounts(NamedTuple):
    values: Array
    counts: Array

class _UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array

class _UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array

def sort(x: _ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Array: ...
def argsort(x: _ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Array: ...
def top_k(
    x: _ArrayLike, k: SupportsIndex, /, *, axis: int | None = -1, mode: Literal["largest", "smallest"] = "largest"
) -> tuple[Array, Array]: ...
def searchsorted(
    x1: _ArrayLike, x2: _Operand, /, side: Literal["left", "right"] = "left", sorter: _ArrayLike | None = None
) -> Array: ...
def bincount(x: _ArrayLike, /, weights: _ArrayLike | None = None, minlength: SupportsIndex = 0) -> Array: ...
def quantile(
    x: _ArrayLike,
    q: _Operand,
    /,
    axis: _Integers | None = None,
    *,
    method: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
    keepdims: bool = False,
) -> Array: ...
def median(x: _ArrayLike, /, axis: _Integers | None = None, *, keepdims: bool = False) -> Array: ...
def unique(
    x: _ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any: ...
def unique_values(x: _ArrayLike, /) -> Array: ...
def unique_counts(x: _ArrayLike, /) -> _UniqueCounts: ...
def unique_inverse(x: _ArrayLike, /) -> _UniqueInverse: ...
def unique_all(x: _ArrayLike, /) -> _UniqueAll: ...
