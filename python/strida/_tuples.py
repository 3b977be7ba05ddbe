"""The classes of results that are named tuples. Each is made on first use, so a pickle says how to make it."""

from collections import namedtuple
from functools import cache
from typing import Any


@cache
def named_tuple(name: str, fields: str) -> Any:
    """The class with this name, and with these fields, which are separated by spaces."""
    make: Any = namedtuple  # noqa: PYI024
    made = make(name, fields, module="strida")
    made.__reduce__ = lambda self: (load, (name, fields, tuple(self)))
    return made


def load(name: str, fields: str, items: tuple[object, ...]) -> Any:
    return named_tuple(name, fields)(*items)
