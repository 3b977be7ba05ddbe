"""Tells Dask about Strida's arrays, as soon as a process has imported both. Neither import brings in the other."""

import sys

from strida import Array, eval, release_memory

# Importing `typing` for its own constant would take longer than the rest of the package does.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

AWAITED = "dask.array"
OLDEST_GENERATION = 2


def register() -> None:
    import gc

    import numpy
    from dask.array.chunk_types import register_chunk_type
    from dask.array.dispatch import percentile_lookup
    from dask.sizeof import sizeof

    register_chunk_type(Array)
    percentile_lookup.register(Array, percentile_lookup.dispatch(numpy.ndarray))
    sizeof.register(Array, settled_size)
    gc.callbacks.append(release_pool)


def settled_size(x: Array) -> int:
    """A worker measures each result as its task ends. Work deferred past that would keep operands alive unseen."""
    return sys.getsizeof(eval(x))


def release_pool(phase: str, info: dict[str, int]) -> None:
    """A worker that is short of memory collects garbage, and stays paused until its process shrinks."""
    if phase == "stop" and info["generation"] == OLDEST_GENERATION:
        worker = getattr(sys.modules.get("distributed.worker"), "Worker", None)
        if getattr(worker, "_instances", None):
            release_memory("cpu")


class Watcher:
    """An import hook that leaves finding and loading to the others, and registers once Dask's arrays have loaded."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != AWAITED:
            return None
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None:
            spec.loader = Loader(spec)  # type: ignore[assignment]
        return spec


class Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self.spec, self.own = spec, spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self.own, name)

    def exec_module(self, module: "ModuleType") -> None:
        assert self.own is not None
        module.__loader__ = self.spec.loader = self.own
        self.own.exec_module(module)
        register()


if sys.modules.get(AWAITED):
    register()
else:
    sys.meta_path.insert(0, Watcher())
