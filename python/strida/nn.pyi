from collections.abc import Sequence
from typing import Literal, TypeAlias

from strida import Array, _ArrayLike
from strida import relu as relu
from strida import sigmoid as sigmoid
from strida import silu as silu
from strida import tanh as tanh
from strida._window import *

_Reduction: TypeAlias = Literal["mean", "sum", "none"]

def gelu(x: _ArrayLike, /, approximate: Literal["none", "tanh"] = "none") -> Array: ...
def softmax(x: _ArrayLike, /, axis: int = -1) -> Array: ...
def log_softmax(x: _ArrayLike, /, axis: int = -1) -> Array: ...
def logsumexp(x: _ArrayLike, /, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Array: ...
def layer_norm(
    x: _ArrayLike,
    /,
    weight: _ArrayLike | None = None,
    bias: _ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    axis: int = -1,
) -> Array: ...
def rms_norm(x: _ArrayLike, /, weight: _ArrayLike | None = None, *, eps: float = 1e-5, axis: int = -1) -> Array: ...
def batch_norm(
    x: _ArrayLike,
    /,
    mean: _ArrayLike | None = None,
    var: _ArrayLike | None = None,
    weight: _ArrayLike | None = None,
    bias: _ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    axis: int = 1,
) -> Array: ...
def batch_statistics(x: _ArrayLike, /, *, axis: int = 1) -> tuple[Array, Array]: ...
def dropout(x: _ArrayLike, /, p: float, key: _ArrayLike) -> Array: ...
def rope(
    x: _ArrayLike,
    /,
    positions: _ArrayLike | None = None,
    *,
    offset: int = 0,
    base: float = 10000.0,
    interleaved: bool = False,
    width: int | None = None,
) -> Array: ...
def cross_entropy(
    logits: _ArrayLike, targets: _ArrayLike, /, *, reduction: _Reduction = "mean", ignore_index: int | None = None
) -> Array: ...
def mse(predictions: _ArrayLike, targets: _ArrayLike, /, *, reduction: _Reduction = "mean") -> Array: ...
def attention(
    q: _ArrayLike,
    k: _ArrayLike,
    v: _ArrayLike,
    /,
    *,
    mask: _ArrayLike | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Array: ...
