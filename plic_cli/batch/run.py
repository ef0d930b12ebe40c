"""One run of a task over the inputs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from plic_cli.batch.edits import refresh_tables, take_in, vouch
from plic_cli.batch.inputs.arguments import Inputs
from plic_cli.batch.inputs.items import Item, stamp
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.inputs.walk import Walk, check_groups, is_marked, nothing_found
from plic_cli.batch.names import RESERVED, Refusals
from plic_cli.batch.plan import (
    STANDING,
    Need,
    Planner,
    same_folder,
    same_place,
    settings_key,
    vanished,
)
from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.guard import check_companions, check_out
from plic_cli.batch.store.kinds import OWN_FOLDER
from plic_cli.batch.store.records import Head, Record, Records
from plic_cli.batch.store.table_files import check_tables
from plic_cli.batch.task import Task
from plic_cli.batch.workers.executors import Resources, executor_for
from plic_cli.batch.workers.worker import Job, Outcome, cause_of
from plic_cli.errors import PlicError
from plic_cli.formats import ReadOptions
from plic_cli.settings import ALGORITHM

OVERTAKEN = "another run, with other options, has replaced its results"
OUTRUN = "it has changed since {} was edited; --force sets that file aside"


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

    def tell(self, text: str) -> None:
        """Something that the user has to know, though nothing failed."""

    def hint(self, text: str) -> None:
        """Something that a person at a terminal may want to know."""


class Run:
    """`tally` counts the sources that were "done", "up to date", "failed" and "pruned"."""

    def __init__(self, batch: Batch, task: Task, watcher: Watcher) -> None:
        self.tally: Counter[str] = Counter()
        self._batch, self._task, self._watcher = batch, task, watcher
        self._out = Path(os.path.realpath(batch.out))
        self._records = Records(self._out, task.kind)
        self._settings = task.settings() | batch.read.as_settings()
        self._common_key = settings_key(self._settings)
        self._planner = Planner(self._out, self._records, batch.force)
        self._refusals = Refusals(self._records)
        self._begun: dict[str, Head] = {}
        """For each job under way, the state of its source and settings when it began."""
        self._standing: dict[str, str] = {}
        """By name, the state in which each source with good results is tallied."""
        self._vanished: list[Head] = []
        self._closing = ExitStack()

    def execute(self, items: Iterable[Item] | None = None) -> None:
        """Bring the results of the inputs, or of the items given in their place, up to date."""
        with writing_to(self._batch.out), self._closing:
            if items is None:
                check_out(self._out, self._batch.inputs)
            check_tables(self._out, self._task.kind)
            stale = self._stale(self._walk() if items is None else items)
            if self._batch.dry_run:
                return
            if stale:
                self._work_on(stale)
                self._check_standing()
            self._prune()
            if self._refusals:
                self._refusals.save(self._store)
            if self._batch.tables and is_marked(self._out):
                refresh_tables(self._store, self._batch.read.max_memory)

    def _walk(self) -> Iterator[Item]:
        """Every source under the inputs. It is an error if there is none."""
        batch, found = self._batch, False

        def save(path: Path, content: bytes) -> None:
            if (found or is_marked(self._out)) and not batch.dry_run:
                store = self._store
                path.parent.mkdir(exist_ok=True)
                store.write(path, content)

        probes = Probes(self._out / OWN_FOLDER / "probes", save, batch.force)
        walks = [Walk(start, batch.inputs, probes) for start in batch.inputs.starts]
        for walk in walks:
            items = []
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
        check_groups(batch.inputs, walks)
        for pattern in [walk.pattern for walk in walks if walk.pattern][:1]:
            self._watcher.hint(
                f"if these files are parts of images, --group '{pattern}' joins them"
            )

    @cached_property
    def _store(self) -> Store:
        """Opened on first use, so that a refused run leaves no folder behind."""
        return self._closing.enter_context(Store(self._out, self._task.kind, self._watcher.tell))

    def _stale(self, items: Iterable[Item]) -> list[Item]:
        stale = []
        folders: dict[str, str] = {}
        for item in items:
            if item.name in folders:
                if not same_folder(folders[item.name], item.folder):
                    self._fail(item.location, self._refusals.refuse(item, folders[item.name]))
                continue
            check_companions(item, self._out, self._task.kind)
            need = self._planner.need(item, self._key(item.name))
            if need is Need.NAME or item.name.startswith(RESERVED):
                self._refuse_name(item)
                continue
            folders[item.name] = item.folder
            self._refusals.accept(item)
            self._watcher.planned(item.name, need)
            if need is Need.NOTHING:
                self._count(item, "up to date")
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
        try:
            with executor_for(len(items), batch.resources, limit, watcher.compiling) as executor:
                watcher.started(len(items))
                dispatcher = Dispatcher(executor, store.claim, self._prepare, watcher.compiling)
                for job, outcome in dispatcher.outcomes(items):
                    self._commit(job.item, outcome)
                    self._release(job.item)
        except BaseException:  # a stopped run lists what it got done, if it can
            if batch.tables and store.changed:
                with suppress(OSError, PlicError):
                    store.write_tables()
            raise

    def _prepare(self, item: Item) -> Job | None:
        """Look at a claimed source afresh, since another run may have done it meanwhile."""
        old = vouch(self._store, item.name, self._batch.read.max_memory)
        try:
            stamps = _stamps(item)
        except OSError as error:
            self._record_failure(item, item.problem or cause_of(error))
        else:
            need = self._planner.need(item, self._key(item.name))
            if need is Need.NAME:
                self._refuse_name(item)
            elif old and need in STANDING:
                self._keep(item, old, stamps)
            elif item.problem:
                self._record_failure(item, item.problem)
            elif edits := self._edits_of_other_content(item, old):
                self._record_failure(item, OUTRUN.format(edits[0]))
            else:
                begun = self._head(item)._replace(stamp=stamps[0], companion_stamp=stamps[1])
                self._begun[item.name] = begun
                return Job(item, *self._task.for_item(item, self._batch.read), self._store.staging)
        self._release(item)
        return None

    def _commit(self, item: Item, outcome: Outcome) -> None:
        begun, failure = self._begun.pop(item.name), outcome.failure
        try:
            if (begun.stamp, begun.companion_stamp) != _stamps(item):
                failure = "changed while it was read"
        except OSError as error:
            failure = cause_of(error)
        if failure:
            self._record_failure(item, failure)
            return
        head = begun._replace(
            outputs=[file for entry in outcome.entries for file in entry.files],
            digest=outcome.digest,
            companion_digest=outcome.companion_digest,
            framed=any(entry.name != item.name for entry in outcome.entries),
        )
        record = Record(head, outcome.entries, self._settings | self._task.stored())
        self._conclude(item, "done", self._store.commit(record, outcome.staged, self._batch.force))

    def _record_failure(self, item: Item, cause: str) -> None:
        """Earlier results go only with the content that they describe, and never if edited."""
        old = self._records.head(item.name)
        attempt = Record(self._head(item)._replace(failure=cause), [], self._settings)
        outdated = old and same_place(item, old) and _has_changed(item, old)
        if old and old.outputs and (not outdated or self._store.edits_of(old)):
            self._store.fail(attempt, cause)
        else:
            self._store.commit(attempt)
        self._fail(item.location, cause)

    def _edits_of_other_content(self, item: Item, old: Head | None) -> list[str]:
        """New results would pass such an edit off as one of the image that is there now."""
        changed = old and not self._batch.force and _has_changed(item, old)
        return self._store.edits_of(old) if old and changed else []

    def _head(self, item: Item) -> Head:
        head = Head(item.name, item.folder, list(item.files), [], companions=item.companions)
        return head._replace(algorithm=ALGORITHM, settings=self._key(item.name))

    def _key(self, name: str) -> str:
        """Asked afresh each time, since someone may correct an image while the run goes on."""
        own = self._task.own_settings(name)
        return settings_key(self._settings | own) if own else self._common_key

    def _keep(self, item: Item, old: Head, stamps: tuple[str, str]) -> None:
        """The results stand, though the files may have moved or been touched."""
        head = old._replace(folder=item.folder, files=list(item.files), companions=item.companions)
        head = head._replace(stamp=stamps[0], companion_stamp=stamps[1])
        if head != old and head.folder == old.folder:
            self._outdate_inputs(item, head.outputs)
        if head != old or old.failure:
            self._store.update(head._replace(failure=""))
        self._conclude(item, "up to date")

    def _conclude(self, item: Item, state: str, failure: str = "") -> None:
        if failure := failure or take_in(self._store, item.name, self._batch.read.max_memory):
            self._fail(item.location, failure)
        else:
            self._count(item, state)

    def _outdate_inputs(self, item: Item, outputs: list[str]) -> None:
        """`make` asks again for as long as an output is older than its input."""
        with suppress(OSError):
            newest = max(os.stat(path).st_mtime_ns for path in item.paths + item.companion_paths)
            for output in (self._out / output for output in outputs):
                if output.stat().st_mtime_ns < newest:
                    os.utime(output)

    def _check_standing(self) -> None:
        """Of two runs with different options, the last to store a result sees any mixture."""
        for name in list(self._standing):
            if (head := self._records.head(name)) and head.settings != self._key(name):
                self.tally[self._standing.pop(name)] -= 1
                self._fail(name, OVERTAKEN)

    def _prune(self) -> None:
        for gone in self._vanished:
            if self._store.claim(gone.name):
                unchanged = self._records.head(gone.name) == gone
                if unchanged and (head := vouch(self._store, gone.name)):
                    pruned = self._store.remove(head, self._batch.force)
                    self.tally["pruned" if pruned else "kept as edited"] += 1
                self._store.release(gone.name)

    def _release(self, item: Item) -> None:
        self._store.release(item.name)
        self._watcher.finished(item.name)

    def _refuse_name(self, item: Item) -> None:
        old = self._records.head(item.name)
        self._fail(item.location, self._refusals.refuse(item, old.folder if old else None, True))

    def _count(self, item: Item, state: str) -> None:
        self._standing[item.name] = state
        self.tally[state] += 1

    def _fail(self, location: str, cause: str) -> None:
        self.tally["failed"] += 1
        self._watcher.failed(location, cause)


def _stamps(item: Item) -> tuple[str, str]:
    return stamp(item.paths), item.companion_stamp()


def _has_changed(item: Item, old: Head) -> bool:
    """A source that cannot be read, as on a share that has dropped out, may be as it was."""
    try:
        return not old.is_of(item)
    except OSError:
        return False
