from typing import Literal

from strida import Array, _ArrayLike
from strida import relu as relu
from strida import sigmoid as sigmoid
from strida import silu as silu
from strida import tanh as tanh
from strida._window import *

def gelu(x: _ArrayLike, /, approximate: Literal["none", "tanh"] = "none") -> Array: ...
def softmax(x: _ArrayLike, /, axis: int = -1) -> Array: ...
def layer_norm(
    x: _ArrayLike,
    /,
    weight: _ArrayLike | None = None,
    bias: _ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    axis: int = -1,
) -> Array: ...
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
