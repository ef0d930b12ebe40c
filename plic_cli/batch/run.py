"""One run of a task over the inputs."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

from plic_cli.batch.edits.intake import refresh_tables, traced_head
from plic_cli.batch.inputs.arguments import Inputs
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.inputs.walk import Walk, check_groups, is_marked, nothing_found
from plic_cli.batch.ledger import Ledger, head_for, stamped
from plic_cli.batch.parts.progress import Progress, under_way
from plic_cli.batch.plan import (
    STANDING,
    Need,
    Planner,
    same_folder,
    settings_key,
    vanished,
)
from plic_cli.batch.refusals import RESERVED, Refusals
from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.guard import check_companions, check_out
from plic_cli.batch.store.kinds import OWN_FOLDER
from plic_cli.batch.store.records import Head, Records
from plic_cli.batch.store.table_files import check_tables
from plic_cli.batch.task import Job, Task
from plic_cli.batch.workers.executors import Resources, executor_for
from plic_cli.batch.workers.worker import cause_of
from plic_cli.errors import PlicError
from plic_cli.formats.files.sources import Source
from plic_cli.formats.read_options import ReadOptions

OVERTAKEN = "another run, with other options, has replaced its results"


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The inputs, the output folder and the options of a run: all of it but the task."""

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

    def follow(self, steps: Callable[[], Iterable[Progress]]) -> None:
        """Start to show the progress of large images, which `steps` gives when it is called."""

    def compiling(self) -> None: ...

    def finished(self, name: str) -> None:
        """One of the sources that `started` counted has ended, whether done or failed."""

    def failed(self, location: str, cause: str) -> None: ...

    def tell(self, text: str) -> None:
        """Something that the user has to know, though nothing failed."""

    def hint(self, text: str) -> None:
        """Something that a person at a terminal may want to know."""


class Run:
    """Brings one task's results up to date. `tally` counts the sources by how they ended."""

    def __init__(self, batch: Batch, task: Task, watcher: Watcher) -> None:
        self.tally: Counter[str] = Counter()
        self._batch, self._task, self._watcher = batch, task, watcher
        self._out = Path(os.path.realpath(batch.out))
        self._records = Records(self._out, task.kind)
        self._settings = task.settings() | batch.read.as_settings()
        self._common_key = settings_key(self._settings)
        self._planner = Planner(self._out, self._records, batch.force)
        self._refusals = Refusals(self._records)
        self._attempts: dict[str, Head] = {}
        """The heads of the attempts that are under way, by name."""
        self._standing: dict[str, str] = {}
        """For each source with good results, whether it counts as "done" or "up to date"."""
        self._vanished: list[Head] = []
        self._closing = ExitStack()

    def execute(self, sources: Iterable[Source] | None = None) -> None:
        """Bring the results of the inputs, or of the sources given in their place, up to date."""
        with writing_to(self._batch.out), self._closing:
            if sources is None:
                check_out(self._out, self._batch.inputs)
            check_tables(self._out, self._task.kind)
            stale = self._stale(self._walk() if sources is None else sources)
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

    def _walk(self) -> Iterator[Source]:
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
            sources = []
            for source in walk:
                found = True
                if batch.prune:
                    sources.append(source)
                yield source
            for folder, cause in walk.errors:
                self._fail(folder, cause)
            if batch.prune:
                self._vanished += vanished(self._records, walk, sources)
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

    @cached_property
    def _ledger(self) -> Ledger:
        batch, settings = self._batch, self._settings | self._task.stored()
        return Ledger(self._store, settings, batch.force, batch.read.max_memory)

    def _stale(self, sources: Iterable[Source]) -> list[Source]:
        stale, own_settings = [], self._task.own_settings()
        folders: dict[str, str] = {}
        for source in sources:
            if source.name in folders:
                if not same_folder(folders[source.name], source.folder):
                    self._fail(source.location, self._refusals.refuse(source, folders[source.name]))
                continue
            check_companions(source, self._out, self._task.kind)
            need = self._planner.need(source, self._key_with(own_settings(source.name)))
            if need is Need.NAME or source.name.startswith(RESERVED):
                self._fail(source.location, self._refuse_name(source))
                continue
            folders[source.name] = source.folder
            self._refusals.accept(source)
            self._watcher.planned(source.name, need)
            if need is Need.NOTHING:
                self._count(source, "up to date")
            else:
                stale.append(source)
        for head in self._vanished:
            self._watcher.planned(head.name, Need.PRUNE)
        return stale

    def _work_on(self, sources: list[Source]) -> None:
        from plic_cli.batch.workers.dispatcher import Dispatcher

        batch, watcher, store = self._batch, self._watcher, None
        limit = batch.read.max_memory
        try:
            with executor_for(len(sources), batch.resources, limit, watcher.compiling) as executor:
                if self._task.needs_check:
                    executor.check(self._task)
                store = self._store
                watcher.started(len(sources))
                watcher.follow(partial(under_way, store.staging))
                dispatcher = Dispatcher(executor, store.claim, self._prepare, watcher.compiling)
                for job, outcome in dispatcher.outcomes(sources):
                    attempt = self._attempts.pop(job.source.name)
                    self._end(job.source, "done", self._ledger.done(job.source, attempt, outcome))
        except BaseException:  # a stopped run lists what it got done, if it can
            if batch.tables and store and store.changed:
                with suppress(OSError, PlicError):
                    store.write_tables()
            raise

    def _prepare(self, source: Source) -> Job | None:
        """Look at a claimed source afresh, since another run may have done it meanwhile."""
        old = traced_head(self._store, source.name, self._batch.read.max_memory)
        ledger, attempt = self._ledger, head_for(source, self._key(source.name))
        try:
            attempt = stamped(attempt, source)
        except OSError as error:
            self._end(
                source, "failed", ledger.failed(source, attempt, source.problem or cause_of(error))
            )
            return None
        need = self._planner.need(source, attempt.settings)
        if need is Need.NAME:
            self._end(source, "failed", self._refuse_name(source))
        elif old and need in STANDING:
            self._end(source, "up to date", ledger.kept(source, attempt, old))
        elif cause := source.problem or ledger.obstacle(source, old):
            self._end(source, "failed", ledger.failed(source, attempt, cause))
        else:
            self._attempts[source.name] = attempt
            return Job(
                source, *self._task.for_source(source, self._batch.read), self._store.staging
            )
        return None

    def _end(self, source: Source, state: str, failure: str) -> None:
        """Tally a claimed source, and let go of it."""
        if failure:
            self._fail(source.location, failure)
        else:
            self._count(source, state)
        self._store.release(source.name)
        self._watcher.finished(source.name)

    def _key(self, name: str) -> str:
        """The key of a source's settings. Not cached: it may be corrected during the run."""
        return self._key_with(self._task.own_settings()(name))

    def _key_with(self, own: dict[str, Any]) -> str:
        return settings_key(self._settings | own) if own else self._common_key

    def _check_standing(self) -> None:
        """Fail the sources whose results an overlapping run with other options has replaced.

        Both runs check when they end, so the later one sees any mixture.
        """
        for name in list(self._standing):
            if (head := self._records.head(name)) and head.settings != self._key(name):
                self.tally[self._standing.pop(name)] -= 1
                self._fail(name, OVERTAKEN)

    def _prune(self) -> None:
        for gone in self._vanished:
            if self._store.claim(gone.name):
                unchanged = self._records.head(gone.name) == gone
                if unchanged and (head := traced_head(self._store, gone.name)):
                    pruned = self._store.remove(head, self._batch.force)
                    self.tally["pruned" if pruned else "kept as edited"] += 1
                self._store.release(gone.name)

    def _refuse_name(self, source: Source) -> str:
        old = self._records.head(source.name)
        return self._refusals.refuse(source, old.folder if old else None, replaceable=True)

    def _count(self, source: Source, state: str) -> None:
        self._standing[source.name] = state
        self.tally[state] += 1

    def _fail(self, location: str, cause: str) -> None:
        self.tally["failed"] += 1
        self._watcher.failed(location, cause)
