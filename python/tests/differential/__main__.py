"""Runs any number of programs, and prints each that fails. `scripts/differential` starts it."""

import argparse
import sys
import time
import traceback
from collections import Counter

import numpy as np

import strida as sd
from differential import run

parser = argparse.ArgumentParser(description="Checks random programs against NumPy, on the device of new arrays.")
parser.add_argument("count", type=int)
parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
parser.add_argument("--size", type=int, help="the elements in every program's arrays, instead of a mix of sizes")
options = parser.parse_args()

np.seterr(all="ignore")
device, tally, start = sd.empty(0).device, Counter(), time.process_time()
for seed in range(options.first, options.first + options.count):
    try:
        run(seed, device, tally, options.size)
    except Exception:
        tally["failed"] += 1
        print(traceback.format_exc(-3), flush=True)
ways = ", ".join(f"{tally[way]} {way}" for way in ("steps", "eager", "unobserved", "compiled", "replayed", "failed"))
print(
    f"{device}, {sd.instruction_set()}, {sd.num_threads()} threads: {options.count} programs of {tally['steps']} steps"
)
print(f"{ways}; {time.process_time() - start:.0f} s of processor time")
sys.exit(tally["failed"] > 0)
