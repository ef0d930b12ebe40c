"""One run of a task over the inputs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from plic_cli.batch.inputs.arguments import Inputs
from plic_cli.batch.inputs.items import Item, stamp
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.inputs.walk import Walk, is_marked, nothing_found
from plic_cli.batch.plan import Need, Planner, vanished
from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.guard import TOP_NAMES, check_companions, check_out
from plic_cli.batch.store.kinds import OWN_FOLDER
from plic_cli.batch.store.records import Head, Record, Records
from plic_cli.batch.task import Task
from plic_cli.batch.workers.executors import Resources, executor_for
from plic_cli.batch.workers.worker import Job, Outcome, cause_of
from plic_cli.formats import ReadOptions
from plic_cli.settings import ALGORITHM

RESERVED = tuple(f"{name}/" for name in (OWN_FOLDER, *TOP_NAMES))


@dataclass(frozen=True, kw_only=True)
class Batch:
    """All of a run but its task."""

    inputs: Inputs
    out: Path
    read: ReadOptions = field(default_factory=ReadOptions)
    resources: Resources = field(default_factory=Resources)
    force: bool = False
    dry_run: bool = False
    prune: bool = False
    tables: bool = True


class Watcher(Protocol):
    """Told what happens, for a terminal to show."""

    def planned(self, name: str, need: Need) -> None:
        """A source was found, or is to be pruned."""

    def started(self, count: int) -> None:
        """Work begins on this many sources."""

    def compiling(self) -> None: ...

    def finished(self, name: str) -> None:
        """One of those is over, for better or worse."""

    def failed(self, location: str, cause: str) -> None: ...


class Run:
    """`tally` counts the sources that were "done", "up to date", "failed" and "pruned"."""

    def __init__(self, batch: Batch, task: Task, watcher: Watcher) -> None:
        self.tally: Counter[str] = Counter()
        self._batch, self._task, self._watcher = batch, task, watcher
        self._out = Path(os.path.realpath(batch.out))
        self._records = Records(self._out, task.kind)
        self._settings = task.settings() | {"axes": batch.read.axes, "slices": batch.read.slices}
        self._planner = Planner(self._out, self._records, self._settings, batch.force)
        self._stamps: dict[str, tuple[str, str]] = {}
        self._vanished: list[Head] = []
        self._closing = ExitStack()

    def execute(self, items: Iterable[Item] | None = None) -> None:
        """Bring the results of the inputs, or of the items given in their place, up to date."""
        with writing_to(self._batch.out), self._closing:
            if items is None:
                check_out(self._out, self._batch.inputs)
            stale = self._stale(self._walk() if items is None else items)
            if self._batch.dry_run:
                return
            if stale:
                self._work_on(stale)
            self._prune()
            if self._batch.tables and is_marked(self._out):
                self._store.write_tables()

    def _walk(self) -> Iterator[Item]:
        """Every source under the inputs. It is an error if there is none."""
        batch, found = self._batch, False

        def save(path: Path, content: bytes) -> None:
            if (found or is_marked(self._out)) and not batch.dry_run:
                store = self._store
                path.parent.mkdir(exist_ok=True)
                store.write(path, content)

        probes = Probes(self._out / OWN_FOLDER / "probes", save, batch.force)
        for start in batch.inputs.starts:
            walk, items = Walk(start, batch.inputs, probes), []
            for item in walk:
                found = True
                if batch.prune:
                    items.append(item)
                yield item
            for folder, cause in walk.errors:
                self._fail(folder, cause)
            self._vanished += vanished(self._records, walk, items)
        if not found:
            raise nothing_found(batch.inputs)

    @cached_property
    def _store(self) -> Store:
        """Opened on first use, so that a refused run leaves no folder behind."""
        return self._closing.enter_context(Store(self._out, self._task.kind))

    def _stale(self, items: Iterable[Item]) -> list[Item]:
        stale = []
        folders: dict[str, str] = {}
        for item in items:
            if item.name in folders:
                if not os.path.samefile(folders[item.name], item.folder):
                    self._refuse(item, f"is also that of a file in {folders[item.name]}")
                continue
            check_companions(item, self._out, self._task.kind)
            need = self._planner.need(item)
            if need is Need.NAME or item.name.startswith(RESERVED):
                self._refuse_name(item)
                continue
            folders[item.name] = item.folder
            self._watcher.planned(item.name, need)
            if need is Need.NOTHING:
                self.tally["up to date"] += 1
            else:
                stale.append(item)
        for head in self._vanished:
            self._watcher.planned(head.name, Need.PRUNE)
        return stale

    def _work_on(self, items: list[Item]) -> None:
        from plic_cli.batch.workers.dispatch import Dispatcher

        self._task.check()
        batch, store, watcher = self._batch, self._store, self._watcher
        limit = batch.read.max_memory
        with executor_for(len(items), batch.resources, limit, watcher.compiling) as executor:
            watcher.started(len(items))
            dispatcher = Dispatcher(executor, store.claim, self._prepare, watcher.compiling)
            for job, outcome in dispatcher.outcomes(items):
                self._commit(job.item, outcome)
                self._release(job.item)

    def _prepare(self, item: Item) -> Job | None:
        """Look at a claimed source afresh, since another run may have done it meanwhile."""
        try:
            stamps = _stamps(item)
        except OSError as error:
            self._cannot_reach(item, error)
        else:
            need = self._planner.need(item)
            if need is Need.NAME:
                self._refuse_name(item)
            elif need in (Need.NOTHING, Need.RECORD):
                self._keep(item, stamps)
            elif item.problem:
                self._commit(item, Outcome(failure=item.problem))
            else:
                self._stamps[item.name] = stamps
                return Job(item, self._task, self._batch.read, self._store.staging)
        self._release(item)
        return None

    def _commit(self, item: Item, outcome: Outcome) -> None:
        stamps = self._stamps.pop(item.name, None)
        try:
            if stamps and stamps != _stamps(item):
                outcome = Outcome(failure="changed while it was read")
        except OSError as error:
            self._cannot_reach(item, error)
            return
        entries = outcome.entries
        outputs = [file for entry in entries for file in entry.files]
        head = Head(item.name, item.folder, list(item.files), outputs, outcome.failure)
        head = head._replace(algorithm=ALGORITHM, settings=self._planner.settings_key)
        if stamps and not outcome.failure:
            head = head._replace(
                stamp=stamps[0],
                companion_stamp=stamps[1],
                digest=outcome.digest,
                companion_digest=outcome.companion_digest,
                framed=any(entry.name != item.name for entry in entries),
            )
        if failure := self._store.commit(Record(head, entries, self._settings), outcome.staged):
            self._fail(item.location, failure)
        else:
            self.tally["done"] += 1

    def _keep(self, item: Item, stamps: tuple[str, str]) -> None:
        """The results stand, though the files may have moved or been touched."""
        self.tally["up to date"] += 1
        if old := self._records.head(item.name):
            head = old._replace(folder=item.folder, files=list(item.files))
            head = head._replace(stamp=stamps[0], companion_stamp=stamps[1])
            if head != old:
                if head.folder == old.folder:
                    self._outdate_inputs(item, head.outputs)
                self._store.update(head)

    def _outdate_inputs(self, item: Item, outputs: list[str]) -> None:
        """`make` asks again for as long as an output is older than its input."""
        with suppress(OSError):
            newest = max(os.stat(path).st_mtime_ns for path in item.paths + item.companion_paths)
            for output in (self._out / output for output in outputs):
                if output.stat().st_mtime_ns < newest:
                    os.utime(output)

    def _cannot_reach(self, item: Item, error: OSError) -> None:
        """A share that drops out in mid-run must not take earlier results with it."""
        old = self._records.head(item.name)
        if old and not old.failure:
            self._fail(item.location, cause_of(error))
        else:
            self._commit(item, Outcome(failure=cause_of(error)))

    def _prune(self) -> None:
        for head in self._vanished:
            if self._store.claim(head.name):
                if self._records.head(head.name) == head:
                    self._store.remove(head)
                    self.tally["pruned"] += 1
                self._store.release(head.name)

    def _release(self, item: Item) -> None:
        self._store.release(item.name)
        self._watcher.finished(item.name)

    def _refuse_name(self, item: Item) -> None:
        old = self._records.head(item.name)
        owner = (
            f"a file in {old.folder}, which --force would replace" if old else "plic's own files"
        )
        self._refuse(item, f"is taken by {owner}")

    def _refuse(self, item: Item, why: str) -> None:
        self._fail(item.location, f"the name {item.name} {why}; --root DIR keeps names apart")

    def _fail(self, location: str, cause: str) -> None:
        self.tally["failed"] += 1
        self._watcher.failed(location, cause)


def _stamps(item: Item) -> tuple[str, str]:
    return stamp(item.paths), item.companion_stamp()
