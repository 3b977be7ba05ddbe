"""A tensor runtime in which plain, eager array code is fused, vectorised and threaded.

The package is an Array API namespace. Everything in it comes straight from the extension module, so that no call pays
for a Python wrapper.
"""

from strida._strida import *  # noqa: F403
from strida._strida import __all__ as __all__

__import__("strida._dask")
