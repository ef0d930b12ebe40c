"""Bring OUT/report up to date with the stored results."""

import math
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from plic_cli.batch.edits.intake import refresh_segmented
from plic_cli.batch.run import Watcher
from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.kinds import PAGES_FOLDER, REPORT_INDEX
from plic_cli.batch.store.records import Entry, Head, Record, Records, require_segmented
from plic_cli.batch.store.report_state import has_report
from plic_cli.batch.task import Job
from plic_cli.batch.workers.dispatcher import POLL_SECONDS, Dispatcher
from plic_cli.batch.workers.executors import Executor, Resources, executor_for
from plic_cli.batch.workers.worker import Outcome
from plic_cli.errors import UsageError
from plic_cli.formats.files.sources import Source
from plic_cli.formats.read_options import ReadOptions
from plic_cli.report.measures import Spread
from plic_cli.report.overview import Listing, overview_rows
from plic_cli.report.page_task import REPORT, PageTask, text_pages
from plic_cli.report.pages import shared_files
from plic_cli.report.privacy import discreet, without_folders
from plic_cli.report.staleness import CHANGED, PagePlan, plan_pages

PAGE_PIXELS = 500_000
"""Charts and text take about as long as drawing this many pixels."""
WORTH_WORKERS = 12 * PAGE_PIXELS
"""Less is drawn before workers would have started."""
DRAWN_FILE = re.compile(r"[0-9a-f]{32}\.(html|jpg)")


def write_report(
    out: Path, resources: Resources, max_memory: int | None, watcher: Watcher, force: bool
) -> Path:
    """Draw the pages that are out of date, write the overview, and return its path."""
    require_segmented(out)
    index = out / REPORT_INDEX
    if index.exists() and index.stat().st_size and not has_report(out):
        raise UsageError(f"{index} is not a report of plic, and would be replaced; move it")
    refresh_segmented(out, max_memory, watcher.tell)
    with writing_to(out), Store(out.resolve(), REPORT) as store:
        # One report at a time, so that the overview fits the pages.
        while not store.claim(REPORT_INDEX):
            time.sleep(POLL_SECONDS)
        report = _Report(store, max_memory, watcher)
        began = Path(store.stage(b"")).stat().st_mtime_ns  # by the file system's clock
        stale = report.survey(force)
        if stale:
            report.draw(stale, resources)
        report.publish()
        os.utime(index, ns=(began, began))  # a result stored meanwhile leaves the report behind
    return index


@dataclass
class _Report:
    store: Store
    max_memory: int | None
    watcher: Watcher
    listings: dict[str, list[Listing]] = field(default_factory=dict)
    """By source, as are the records of the pages."""
    drawn: dict[str, Record] = field(default_factory=dict)
    spread: Spread = field(default_factory=Spread)

    def survey(self, force: bool) -> list[PagePlan]:
        """Note every stored result, and return those whose pages are out of date."""
        out, stale = self.store.out, []
        (out / PAGES_FOLDER).mkdir(parents=True, exist_ok=True)
        for record in map(discreet, Records(out)):
            name = record.head.name
            self.listings[name] = Listing.all_of(record)
            plan, old = plan_pages(out, record), self.store.records.get(name)
            self.spread.add(record, plan.measures)
            if old and not force and plan.is_met_by(old.head):
                self.drawn[name] = old
            else:
                stale.append(plan)
        return stale

    def draw(self, plans: list[PagePlan], resources: Resources) -> None:
        """Show the image if possible, or else its labels alone, or else only the tables."""
        work = sum(PAGE_PIXELS + math.prod(one.shape) for plan in plans
                   for one in self.listings[plan.name])  # fmt: skip
        count = len(plans) if work > WORTH_WORKERS else 1
        with executor_for(count, resources, self.max_memory, self.watcher.compiling) as executor:
            self.watcher.started(len(plans))
            while plans:
                plans = list(self._attempt(plans, executor))

    def publish(self) -> None:
        """Write the overview, and then delete what it no longer leads to."""
        out, drawn = self.store.out, self.drawn.values()
        listings = [one for source in self.listings.values() for one in source]
        marks = {e.rows["page"][0]["name"]: e.rows["page"][0] for r in drawn for e in r.entries}
        rows = overview_rows(listings, marks)
        for file, content in shared_files(out.name, _date(out), rows, self.spread.strips()).items():
            self.store.write(out / file, content)
        for head in list(self.store.records.heads()):
            if head.name not in self.drawn:
                self.store.remove(head)
        wanted = {output for record in drawn for output in record.head.outputs}
        for path in (out / PAGES_FOLDER).iterdir():  # those whose record was lost
            if DRAWN_FILE.fullmatch(path.name) and f"{PAGES_FOLDER}/{path.name}" not in wanted:
                path.unlink()

    def _attempt(self, plans: list[PagePlan], executor: Executor) -> Iterator[PagePlan]:
        """Yields a more modest plan for each that could not be met."""
        by_name = {plan.name: plan for plan in plans}

        def prepare(source: Source) -> Job | None:
            plan = by_name[source.name]
            if not plan.labels:
                self._commit(plan, self._text_only(plan))
                return None
            read = ReadOptions() if plan.notice else plan.record.read_options
            task = PageTask(self.store.out, plan.record, plan.notice, plan.measures)
            return Job(source, task, replace(read, max_memory=self.max_memory), self.store.staging)

        dispatcher = Dispatcher(executor, lambda _: True, prepare, self.watcher.compiling)
        for job, outcome in dispatcher.outcomes(plan.source for plan in plans):
            plan = by_name[job.source.name]
            if outcome.failure:
                yield plan.after(
                    f"The image could not be drawn: {without_folders(outcome.failure)}."
                )
            elif not plan.notice and outcome.digest != plan.record.head.digest:
                yield plan.after(CHANGED)
            else:
                self._commit(plan, outcome)

    def _text_only(self, plan: PagePlan) -> Outcome:
        outcome = Outcome()
        for result in text_pages(plan.record, plan.notice):
            outcome.staged.append(f"{self.store.staging}/text.{len(outcome.staged)}")
            self.store.write(outcome.staged[-1], result.files[".html"])
            outcome.entries.append(Entry(result.name, [f"{result.name}.html"], dict(result.rows)))
        return outcome

    def _commit(self, plan: PagePlan, outcome: Outcome) -> None:
        outputs = [file for entry in outcome.entries for file in entry.files]
        head = Head(plan.name, "", [], outputs, settings=plan.version, stamp=plan.labels_stamp)
        record = Record(head._replace(digest=outcome.companion_digest), outcome.entries, {})
        if failure := self.store.commit(record, outcome.staged):
            raise OSError(failure)
        self.drawn[plan.name] = record
        self.watcher.finished(plan.name)


def _date(out: Path) -> str:
    """When a record was last written."""
    seconds = Path(Records(out).folder).stat().st_mtime
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds))
