"""The limits that Linux's control groups set, as containers, SLURM and systemd use them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIPS = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that sets them: this process's, or one above."""
    for group in _groups(controller):
        with suppress(OSError, ValueError):  # no such file, or "max"
            yield [int(word) for name in names for word in (group / name).read_text().split()]


def _groups(controller: str) -> Iterator[Path]:
    """Version 2 has one tree, and lists no controllers. Version 1 has a tree for each."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                tree, own = MOUNT / controller if controllers else MOUNT, Path(path.lstrip("/"))
                yield from (tree / group for group in (own, *own.parents))
