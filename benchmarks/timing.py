"""What the benchmarks share: the clock, the tables and the way results are printed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("PRODROMA_SHARED", ROOT.parent / "shared"))
# A child starts with its parent's peak memory, so a small process stands between them.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def cpu_seconds(work, repeats=1):
    """The least CPU time of a few calls on one thread, and the last result."""
    best = float("inf")
    with threadpool_limits(1):
        for _ in range(repeats):
            started = time.process_time()
            result = work()
            best = min(best, time.process_time() - started)
    return best, result


def measure(command, of_cpu=False, **options):
    """Wall or CPU seconds, and peak megabytes of the largest process, for a command run afresh."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
    said = subprocess.run(launch, stdout=subprocess.PIPE, check=True, **options).stdout
    wall, cpu, kilobytes = map(float, said.split())
    return cpu if of_cpu else wall, kilobytes / 1024


def prodroma(*arguments):
    return [sys.executable, "-m", "prodroma", *map(str, arguments)]


def simulated_table(n, p, seed, strength=1.0):
    """Simulated correlated predictors, a few of them discrete, and a yes/no outcome."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    x[:, 1::4] = np.round(x[:, 1::4])
    risk = strength * (x[:, 0] - 0.7 * x[:, 1 % p] + 0.5 * x[:, 2 % p] * (x[:, 3 % p] > 0)) - 0.5
    return x, (rng.logistic(size=n) < risk).astype(float)


def print_row(*cells):
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def print_heading(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
