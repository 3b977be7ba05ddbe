from collections.abc import Sequence
from typing import ClassVar, Literal, TypeAlias, TypedDict, final

from strida import Array, _ArrayLike, _Operand

_Format: TypeAlias = Literal["int8", "int8_full", "int4", "int4_full", "int2", "int2_full", "e4m3", "e5m2", "e2m1"]
_ScaleType: TypeAlias = Literal["f32", "f16", "bf16", "ue8m0", "ue4m3"]

class _Scheme(TypedDict):
    format: _Format
    block: tuple[int, ...] | None
    scale_type: _ScaleType

@final
class QuantizedArray:
    __array_ufunc__: ClassVar[None]
    @staticmethod
    def from_parts(
        codes: _ArrayLike,
        scales: _ArrayLike,
        shape: int | Sequence[int],
        /,
        format: _Format = "int8",
        *,
        block: int | Sequence[int] | None = None,
        scale_type: _ScaleType = "f32",
        packed_axis: int = -1,
    ) -> QuantizedArray: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def scheme(self) -> _Scheme: ...
    @property
    def codes(self) -> Array: ...
    @property
    def scales(self) -> Array: ...
    @property
    def packed_axis(self) -> int: ...
    @property
    def T(self) -> QuantizedArray: ...
    @property
    def mT(self) -> QuantizedArray: ...
    def __copy__(self) -> QuantizedArray: ...
    def __deepcopy__(self, _memo: object, /) -> QuantizedArray: ...
    def dequantize(self) -> Array: ...
    def __matmul__(self, other: _Operand, /) -> Array: ...
    def __rmatmul__(self, other: _Operand, /) -> Array: ...

def quantize(
    x: _ArrayLike,
    /,
    format: _Format = "int8",
    *,
    block: int | Sequence[int] | None = None,
    scale_type: _ScaleType = "f32",
    scales: _ArrayLike | None = None,
) -> QuantizedArray: ...
def dequantize(x: QuantizedArray, /) -> Array: ...
def scheme(x: QuantizedArray, /) -> _Scheme: ...
