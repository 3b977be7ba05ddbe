from collections.abc import Mapping
from os import PathLike
from typing import Any

from strida import QuantizedArray, _ArrayLike

# The result is an array or a dict of them, as the extension says.
def load(path: str | PathLike[str], mmap: bool = False, *, device: str | None = None) -> Any: ...
def load_metadata(path: str | PathLike[str]) -> dict[str, str]: ...
def save(
    path: str | PathLike[str],
    data: _ArrayLike | Mapping[str, _ArrayLike | QuantizedArray],
    *,
    metadata: dict[str, str] | None = None,
    compress: bool = False,
) -> None: ...
