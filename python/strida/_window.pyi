from collections.abc import Sequence
from typing import Literal, TypeAlias

from strida import Array, _ArrayLike

_PerAxis: TypeAlias = int | Sequence[int]
_Padding: TypeAlias = Literal["valid", "same"] | int | Sequence[int | Sequence[int]]

def conv(
    x: _ArrayLike,
    weight: _ArrayLike,
    /,
    bias: _ArrayLike | None = None,
    *,
    stride: _PerAxis = 1,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Array: ...
def conv_transpose(
    x: _ArrayLike,
    weight: _ArrayLike,
    /,
    bias: _ArrayLike | None = None,
    *,
    stride: _PerAxis = 1,
    padding: _Padding = 0,
    output_padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Array: ...
def max_pool(
    x: _ArrayLike,
    /,
    kernel_size: _PerAxis,
    *,
    stride: _PerAxis | None = None,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
    ceil_mode: bool = False,
) -> Array: ...
def avg_pool(
    x: _ArrayLike,
    /,
    kernel_size: _PerAxis,
    *,
    stride: _PerAxis | None = None,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array: ...
def unfold(
    x: _ArrayLike, /, kernel_size: _PerAxis, *, stride: _PerAxis = 1, padding: _Padding = 0, dilation: _PerAxis = 1
) -> Array: ...
def fold(
    x: _ArrayLike,
    /,
    output_size: _PerAxis,
    kernel_size: _PerAxis,
    *,
    stride: _PerAxis = 1,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
) -> Array: ...
