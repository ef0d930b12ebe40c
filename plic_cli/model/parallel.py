"""Share independent pieces of one image's work among threads. The kernels release the GIL."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], threads: int
) -> Iterator[Result]:
    """Yield each piece's result in turn, and keep none that has been yielded."""
    if min(threads, len(pieces)) <= 1:
        yield from map(work, pieces)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, pieces)


def all_results(
    work: Callable[[Piece], Result], pieces: Sequence[Piece], threads: int
) -> list[Result]:
    """The same as a list, for small results. It waits once for them all.

    Waking for each result would take a core and the GIL from the work.
    """
    if min(threads, len(pieces)) <= 1:
        return [*map(work, pieces)]
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(work, piece) for piece in pieces]
        wait(futures, return_when=FIRST_EXCEPTION)
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
