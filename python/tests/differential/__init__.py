"""Seeded random programs over every family of operations, checked against NumPy and between ways of running them.

A program is drawn while it first runs, with every value read at once. Each step is compared with NumPy on the operands
that Strida itself had, so errors do not add up and tolerances are those of one operation. It then runs with nothing
read until the end, which fuses and reuses memory, and compiled. Both must give the bits of the first run.
"""

# Importing a family adds its steps to those that programs draw from.
from differential import elementwise, fft, habits, indexing, linalg, movement, nn, order, products, reductions, windows  # noqa: F401
from differential.engines import run

__all__ = ["run"]
