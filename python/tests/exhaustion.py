"""Work in a process whose heap is all but full, which `test_exhaustion.py` starts. It needs Linux."""

import ctypes
import random
import resource
from itertools import count
from pathlib import Path

import numpy as np
from differential.engines import compare, inputs, player
from differential.program import Program

import strida as sd

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.malloc.argtypes, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_size_t], [ctypes.c_void_p]
USUAL = resource.getrlimit(resource.RLIMIT_AS)


def with_room(room, work):
    """What `work` gives, or `MemoryError`, when only `room` more bytes can be had."""
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    taken, filled, roomy = (ctypes.c_void_p * 100_000)(), 0, (size + room, USUAL[1])
    resource.setrlimit(resource.RLIMIT_AS, (size, USUAL[1]))
    try:
        for piece in (1 << 20, 1 << 15, 1 << 10, 64, 16):
            while filled < len(taken) and (address := libc.malloc(piece)):
                taken[filled] = address
                filled += 1
        resource.setrlimit(resource.RLIMIT_AS, roomy)
        return work()
    except MemoryError:
        return MemoryError
    finally:
        resource.setrlimit(resource.RLIMIT_AS, USUAL)
        for address in taken[:filled]:
            libc.free(address)


def is_refused(seed):
    """Runs a random program. Unless it is refused, its results are right."""
    np.seterr(all="ignore")
    program = Program(seed, "cpu", random.Random(seed).choice([None, None, 20_000, 70_000]))
    program.draw_steps()
    kept = list(range(len(program.arrays)))
    play, arguments = player(program, kept), inputs(program, program.sources)
    function = sd.compile(lambda slots: play(dict(slots))) if program.compiles and program.chance(0.3) else play
    sd.release_memory()
    results = with_room(program.pick(0, 1 << 17, 1 << 18, 1 << 19, 1 << 21), lambda: sd.eval(function(arguments)))
    if results is not MemoryError and program.repeats:
        compare(program, "short of memory", kept, results)
    return results is MemoryError


def chain(x):
    for _ in count():
        x = sd.sin(x)


def writes(x):
    x = x.copy()
    for _ in count():
        x[0] = 1.0


LARGE, SMALL = sd.zeros(1 << 24, dtype=sd.float32), sd.ones(3)
MANY, FOREIGN, PLAIN = [SMALL] * 1_000_000, [np.ones(2)] * 100_000, [[1, 2]] * 300_000
SHAPES, PLACES = ((3,),) * 200_000, [0] * 5_000_000
# Each takes memory in small pieces, and more than it is given.
GREEDY = {
    "elements": lambda: list(LARGE),
    "views": lambda: [LARGE[1:] for _ in count()],
    "expressions": lambda: [LARGE + 1 for _ in count()],
    "pieces": lambda: sd.unstack(LARGE),
    "parts": lambda: sd.stack(MANY),
    "lists": lambda: sd.asarray(MANY),
    "arguments": lambda: sd.compile(len)(MANY),
    "other libraries' arguments": lambda: sd.grad(len)(FOREIGN),
    "plain arguments": lambda: sd.compile(len)(PLAIN),
    "shapes": lambda: sd.broadcast_shapes(*SHAPES),
    "an index": lambda: LARGE[PLACES],
    "numbers": lambda: LARGE[: 1 << 20].tolist(),
    "exports": lambda: [SMALL.__dlpack__() for _ in count()],
    "a plan": lambda: sd.nn.conv(LARGE[:600_000].reshape((1, 1, -1)), LARGE[:500_000].reshape((1, 1, -1))),
    "tracked parts": lambda: sd.grad(lambda x: sd.stack([x] * 30_000).sum())(SMALL),
    "a tape": lambda: sd.grad(chain)(SMALL),
    "tracked writes": lambda: sd.grad(writes)(SMALL),
    "a trace": lambda: sd.compile(chain)(SMALL),
    "traced writes": lambda: sd.compile(writes)(SMALL),
}
