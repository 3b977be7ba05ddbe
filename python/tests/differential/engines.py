"""The ways of running a program, which must all give the same bits."""

from contextlib import suppress

import numpy as np

import strida as sd
from differential.expect import Mismatch, identical
from differential.program import Program

# The share of small programs that are compiled too, and the size from which compiling fuses and so all are.
COMPILED_SHARE, FUSED_SIZE = 0.3, 1024


def player(program, kept):
    """The program as a function of its sources. It lets go of each value that is not `kept` after its last use."""
    last = {slot: call for call in program.calls for slot in (*call.results, *call.operands) if slot not in kept}
    script = [(call, [slot for slot, user in last.items() if user is call]) for call in program.calls]

    def play(slots):
        for call, dead in script:
            slots.update(zip(call.results, call.run(slots), strict=True))
            for slot in dead:
                del slots[slot]
        return [slots[slot] for slot in kept]

    return play


def compare(program, engine, slots, arrays):
    for slot, array in zip(slots, arrays, strict=True):
        try:
            identical(np.asarray(array), program.mirrors[slot])
        except Mismatch as mismatch:
            raise Mismatch(f"{engine}, v{slot}: {mismatch}") from None


def inputs(program, sources):
    return {source.slot: source.view.of(source.make(program.device, source.base)) for source in sources}


def unobserved(program, play, kept):
    results = play(inputs(program, program.sources))
    if program.chance(0.3):
        sd.eval(results)
    compare(program, "unobserved", kept, results)


def compiled(program, play, kept):
    """Tells whether the second call was a replay, and not a call of the function itself."""
    captured = [source for source in program.sources if program.chance(0.25)]
    bases = [source.make(program.device, source.base) for source in captured]
    constants = {source.slot: source.view.of(base) for source, base in zip(captured, bases, strict=True)}
    passed = [source for source in program.sources if source.slot not in constants]
    calls = []

    def function(arguments):
        calls.append(None)
        return play(constants | arguments)

    function = sd.compile(function)
    if program.chance(0.3):
        compare(program, "traced", kept, function(inputs(program, passed)))
    else:
        # A trace must hold for other values, which may well be ones that a step refuses.
        decoys = [source._replace(base=np.flip(source.base)[...].copy()) for source in passed if source.base.ndim]
        with suppress(ValueError, IndexError, ZeroDivisionError):
            function(inputs(program, passed) | inputs(program, decoys))
    if program.writes:
        for source, base in zip(captured, bases, strict=True):
            base[...] = source.base
    before, arguments = len(calls), inputs(program, passed)
    compare(program, "compiled", kept, function(arguments))
    if program.writes:
        compare(program, "left by compiled", [*arguments, *constants], [*arguments.values(), *constants.values()])
    return len(calls) == before


def run(seed, device, tally, size=None):
    """Runs one program in every way, and counts what ran in `tally`. An exception gets the program as a note."""
    program = Program(seed, device, size)
    try:
        program.draw_steps()
        tally.update(eager=1, steps=len(program.calls))
        if not program.repeats:
            return
        used = {slot for call in program.calls for slot in call.operands}
        kept = [slot for slot in range(len(program.arrays)) if program.chance(0.2 if slot in used else 0.95)]
        program.rng.shuffle(kept)
        play = player(program, kept)
        unobserved(program, play, kept)
        tally["unobserved"] += 1
        if program.compiles and (program.size >= FUSED_SIZE or program.chance(COMPILED_SHARE)):
            tally["replayed"] += compiled(program, play, kept)
            tally["compiled"] += 1
    except BaseException as error:
        error.add_note(f"seed {seed}, size {program.size}, on the {device}:\n{program}")
        raise
