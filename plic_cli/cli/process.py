"""How the command's process starts and ends."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from plic_cli.errors import PlicError, RunError

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
"""Has glibc keep one image's arrays for the next. Fresh pages cost a worker a fifth of its time."""
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
OBJECTS_PER_COLLECTION = 20_000
"""Loading numba makes very many objects and little garbage, so frequent collections waste time."""


def start_and_end_fast() -> None:
    """Call this before numpy loads. Workers inherit the environment."""
    # plic's matrices are tiny, so BLAS threads would only compete with its own.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    for name, value in KEPT_MEMORY.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    # Skip the garbage collection at exit, which would go through all of numba's objects.
    atexit.register(gc.freeze)


def printable(text: object) -> str:
    """Text as one line, with control characters escaped so a file's name cannot move the cursor."""
    from plic_cli.batch.store.text import legible

    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in legible(str(text)))


def complain(text: object) -> None:
    """Write one line to stderr."""
    click.echo(f"plic: {printable(text)}", err=True)


@contextmanager
def exits_plainly() -> Iterator[None]:
    """Turn errors into one line and an exit code, and let a signal unwind the stack."""
    codes: list[int] = []

    def stop(number: int, _frame: object) -> None:
        codes.append(128 + number)
        sys.exit(codes[0])

    # Under nohup, SIGHUP is ignored, and has to stay so.
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    before = {number: signal.signal(number, stop) for number in (*STOP_SIGNALS, *hangup)}
    try:
        yield
    except PlicError as error:
        complain(error)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        raise  # click ends quietly when the reader has gone, as after `| head`
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(RunError.exit_code)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if codes:  # a library's callback may have swallowed the exception, or changed it
            sys.exit(codes[0])
