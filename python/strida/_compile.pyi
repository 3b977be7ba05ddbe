from collections.abc import Callable
from typing import NamedTuple, ParamSpec, Self, TypeVar, final

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

def compile(function: Callable[_Parameters, _Result], /) -> Callable[_Parameters, _Result]: ...

class _ProfileEntry(NamedTuple):
    operations: tuple[str, ...]
    signature: str
    calls: int
    seconds: float
    bytes: int
    dispatches: int
    through_host: bool

@final
class Profile:
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    @property
    def entries(self) -> list[_ProfileEntry]: ...

def profile() -> Profile: ...
