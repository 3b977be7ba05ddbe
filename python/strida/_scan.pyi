from strida import Array, _ArrayLike, _DTypeLike

def cumulative_sum(
    x: _ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: _DTypeLike | None = None,
    include_initial: bool = False,
    reverse: bool = False,
) -> Array: ...
def cumulative_prod(
    x: _ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: _DTypeLike | None = None,
    include_initial: bool = False,
    reverse: bool = False,
) -> Array: ...
def cumulative_min(
    x: _ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: _DTypeLike | None = None,
    include_initial: bool = False,
    reverse: bool = False,
) -> Array: ...
def cumulative_max(
    x: _ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: _DTypeLike | None = None,
    include_initial: bool = False,
    reverse: bool = False,
) -> Array: ...
def cumsum(x: _ArrayLike, /, axis: int | None = None, dtype: _DTypeLike | None = None) -> Array: ...
def cumprod(x: _ArrayLike, /, axis: int | None = None, dtype: _DTypeLike | None = None) -> Array: ...
