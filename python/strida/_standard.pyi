from typing import Literal, NamedTuple, SupportsIndex, TypeAlias

from strida import Array, DType, _ArrayLike, _DTypeLike, _Integers

_Kind: TypeAlias = _DTypeLike | tuple[_DTypeLike, ...]

class _FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    dtype: DType

class _IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType

class _NamespaceInfo:
    def capabilities(self) -> dict[str, bool | int]: ...
    def default_device(self) -> str: ...
    def devices(self) -> tuple[str, ...]: ...
    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]: ...
    def dtypes(self, *, device: str | None = None, kind: _Kind | None = None) -> dict[str, DType]: ...

__array_api_version__: str

# Inspection
def __array_namespace_info__() -> _NamespaceInfo: ...
def finfo(type: _DTypeLike | Array, /) -> _FloatInfo: ...
def iinfo(type: _DTypeLike | Array, /) -> _IntegerInfo: ...
def can_cast(from_: _DTypeLike | Array, to: _DTypeLike, /) -> bool: ...
def isdtype(dtype: _DTypeLike, kind: _Kind) -> bool: ...

# Grids and broadcasting
def linspace(
    start: complex | Array,
    stop: complex | Array,
    /,
    num: SupportsIndex = 50,
    *,
    dtype: _DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array: ...
def meshgrid(*arrays: _ArrayLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]: ...
def broadcast_arrays(*arrays: _ArrayLike) -> tuple[Array, ...]: ...
def broadcast_shapes(*shapes: _Integers) -> tuple[int, ...]: ...

# Differences, counts and membership
def diff(
    x: _ArrayLike,
    /,
    n: SupportsIndex = 1,
    axis: int = -1,
    *,
    prepend: _ArrayLike | None = None,
    append: _ArrayLike | None = None,
) -> Array: ...
def count_nonzero(x: _ArrayLike, /, *, axis: _Integers | None = None, keepdims: bool = False) -> Array: ...
def isin(x1: _ArrayLike, x2: _ArrayLike, /, *, invert: bool = False) -> Array: ...
