"""Times indexing, iteration, conversion to numbers and building from lists, beside NumPy.

usage: access.py [PATTERN]    runs the statements that match the regular expression

Each time is the best of five turns, in nanoseconds.
"""

import re
import sys
import timeit
from types import ModuleType

import numpy as np

import strida as sd

TURNS = 5
TURN_SECONDS = 0.005

SETUP = """
v, m = xp.arange(1000.0), xp.arange(10000.0).reshape((100, 100))
short, few, many = xp.arange(8.0), xp.asarray([3, 1, 4, 1, 5]), xp.arange(0, 1000, 2)
mask, short_mask, number, place = v > 500, short > 3, xp.asarray(2.5), xp.asarray(3)
floats, ints, rows = v.tolist(), list(range(1000)), m[:, :10].tolist()
long, far = xp.arange(1e6), xp.arange(200_000) * 7919 % 1_000_000
long_mask = long * 7919 % 10 < 5
"""
FAMILIES = {
    "elements": ["v[3]", "m[3, 4]", "v[place]", "v[3] = 1.0", "m[3, 4] = 2.0", "v[3] += 1"],
    "slices": ["m[3]", "m[1:5]", "m[:, 2]", "m[1:5, ::2]", "m[..., None]", "m[3] = 1.0", "m[1:3] = m[4:6]"],
    "short indices": ["v[few]", "v[[1, 2, 3]]", "m[few]", "m[few, few]", "v[many]", "v[few] = 1.0"],
    "short masks": ["v[mask]", "short[short_mask]", "v[mask] = 0.0", "short[short_mask] = 0.0"],
    "long indices and masks": ["long[far]", "long[long_mask]", "long[far] = 1.0"],
    "iteration": ["for _ in v: pass", "for _ in m: pass", "list(v)"],
    "conversion": ["float(number)", "int(place)", "bool(place)", "number.item()", "v.tolist()", "short.tolist()"],
    "building": [f"xp.asarray({values})" for values in ("1.0", "[1, 2, 3]", "floats", "ints", "rows", "range(100)")],
}


def timer(statement: str, xp: ModuleType) -> timeit.Timer:
    names = {"xp": xp}
    exec(SETUP, names)
    return timeit.Timer(statement, globals=names)


def main(pattern: str = "") -> None:
    print(f"{'':28}{'Strida':>9}{'NumPy':>9}  speed-up")
    for family, statements in FAMILIES.items():
        ratios = []
        for statement in filter(re.compile(pattern).search, statements):
            timers = [timer(statement, xp) for xp in (sd, np)]
            count = 1 + int(TURN_SECONDS / min(timers[1].repeat(TURNS, 1)))
            ours, theirs = np.min([[each.timeit(count) / count for each in timers] for _ in range(TURNS)], axis=0)
            ratios.append(theirs / ours)
            print(f"{statement:28}{ours * 1e9:9.0f}{theirs * 1e9:9.0f}{ratios[-1]:10.2f}")
        if ratios:
            print(f"{family + ', geometric mean':46}{np.exp(np.log(ratios).mean()):10.2f}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
