"""A progress bar for the step that a large image is at."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from plic_cli.batch.parts.progress import Progress
from plic_cli.cli.process import printable

POLL_SECONDS = 0.3


@contextmanager
def showing(steps: Callable[[], Iterable[Progress]]) -> Iterator[None]:
    """Show the bars from a thread, since the main one may be busy with the image."""

    def show() -> None:
        bars: dict[tuple[str, str], Any] = {}
        while bars or not over.is_set():
            now = {} if over.wait(POLL_SECONDS) else {(s.name, s.step): s for s in steps()}
            for key in bars.keys() - now.keys():
                bars.pop(key).close()
            for key, (name, step, done, total) in now.items():
                if key not in bars:
                    title = printable(f"{name}: {step}")
                    bars[key] = tqdm(
                        desc=title, total=total, leave=False, unit="part", initial=done
                    )
                bars[key].update(done - bars[key].n)

    over, thread = threading.Event(), threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
