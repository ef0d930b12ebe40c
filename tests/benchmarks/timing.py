"""What the benchmarks share: a stopwatch, the real images' folder and Markdown tables."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from threadpoolctl import threadpool_limits

PLIC = Path(sys.executable).with_name("plic")
DATA = Path(os.environ["PLIC_BENCH_DATA"]) if "PLIC_BENCH_DATA" in os.environ else None


def plic(*arguments, **environment):
    subprocess.run(
        [PLIC, *arguments], check=True, capture_output=True, env=os.environ | environment
    )


def timed(job, repeats=3, enough=5):
    """Return the least time that a job takes, and its result. Slow jobs are repeated less."""
    times = []
    while len(times) < repeats and (len(times) < 1 or sum(times) < enough):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


@contextmanager
def one_core():
    """Hold plic and its peers, and the processes that they start, to one core. Linux only."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
