"""Record a correction of one image, and make ready to redo it as it was last done."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from plic_cli.batch.edits.intake import traced_head
from plic_cli.batch.fingerprints import companion_digest
from plic_cli.batch.store.corrections_file import Wish, add_wish, covers, drop_wish, spelled
from plic_cli.batch.store.folder import Store
from plic_cli.batch.store.records import Record, Records, require_segmented
from plic_cli.batch.tasks.segment import SegmentTask
from plic_cli.corrections import Correction
from plic_cli.errors import UsageError
from plic_cli.formats.files.sources import Source
from plic_cli.settings import DIRICHLET_METHODS
from plic_cli.types import ClassSummary

AGAIN = "run plic segment on it once more, and then correct it"


@dataclass(frozen=True)
class Target:
    """The image that a correction is for."""

    name: str
    record: Record

    @classmethod
    def named(cls, out: Path, name: str) -> "Target":
        """Look up an image of OUT. Raises UsageError unless it has results and can be redone."""
        require_segmented(out)
        records, name = Records(out), spelled(name)
        sources = {spelled(head.name): head.name for head in records.heads()}
        found = [name] if name in sources else [each for each in sources if covers(name, each)]
        if not found or not (record := records.get(sources[found[0]])):
            endings = [each for each in sources if each.endswith(f"/{name}")]
            hints = endings or get_close_matches(name, sources, 1)
            raise UsageError(
                f"{out} has no image {name}" + "".join(f"; is it {h}?" for h in hints[:1])
            )
        target = cls(name, record)
        target._check()
        return target

    @property
    def source(self) -> Source:
        return self.record.head.source._replace(companions=self.record.head.companions)

    @property
    def _shared(self) -> bool:
        return SegmentTask.from_stored(self.record.settings).shares_classes

    def task(self, out: Path) -> SegmentTask:
        return SegmentTask.from_stored(self.record.settings, out)

    def check_unedited(self, store: Store) -> None:
        """Refuse edited labels: they would stay in place and hide the correction."""
        name = self.record.head.name
        if not store.claim(name):
            raise UsageError(f"another run is working on {self.name}; try again when it is done")
        head = traced_head(store, name)
        if head and (edits := [file for file in store.edits_of(head) if ".labels." in file]):
            raise UsageError(f"{edits[0]} was edited; --force sets it aside")

    def lapse_of(self, out: Path, correction: Correction) -> str:
        """The note in the image's message that says why the correction did not apply, if any."""
        record = Records(out).get(self.record.head.name)
        rows = [entry.rows["summary.csv"][0] for entry in record.entries] if record else []
        notes = (note for row in rows for note in row["message"].split("; "))
        return next((note for note in notes if note.startswith(correction.lapsed(""))), "")

    def add(self, store: Store, correction: Correction) -> None:
        """Write a correction to corrections.toml.

        The classes' means go with it, so that a later run can tell whether the numbers still stand
        for the same classes.
        """
        from plic_cli.methods.correcting import pooled

        method = self.record.settings["method"]
        if correction.action == "k" and method in ("model", *DIRICHLET_METHODS):
            raise UsageError(f"--k does not apply, as {method} decides K; see --merge and --split")
        if correction.action != "k":
            classes = pooled(self._classes())
            if absent := [label for label in correction.numbers if label not in classes]:
                raise UsageError(f"{self.name} has no class {absent[0]}")
            correction = replace(
                correction, means=tuple(classes[n].mean[0] for n in correction.numbers)
            )
        add_wish(store, Wish(self.name, correction))

    def undo(self, store: Store) -> None:
        source = self.record.head.name
        if not drop_wish(store, source, self.name.removeprefix(spelled(source)), self._shared):
            raise UsageError(f"{self.name} has no correction to undo")

    def _classes(self) -> list[ClassSummary]:
        """The stored classes of all frames that the correction covers, one for each channel."""
        source = self.record.head.name
        return [
            ClassSummary(row["label"], (row["mean"],), (row["sd"],), row["pixels"], 0)
            for entry in self.record.entries
            if covers(self.name, source, entry.name.removeprefix(source), self._shared)
            for row in entry.rows["classes.csv"]
            if row["mean"] is not None
        ]

    def _check(self) -> None:
        head, settings = self.record.head, self.record.settings
        if not self.record.entries:
            raise UsageError(f"{self.name} has no classes to correct: {head.failure}")
        if self.name not in map(spelled, (head.name, *(e.name for e in self.record.entries))):
            raise UsageError(f"{head.name} has no image {self.name}")
        if (head.companion_digest and not head.companions) or (
            settings["model"] and "model_json" not in settings
        ):
            raise UsageError(f"version 0.1 did not note the mask or model of {self.name}; {AGAIN}")
        try:
            source = self.source
            same = head.is_of(source) and head.companion_digest == companion_digest(source)
        except OSError as error:
            raise UsageError(f"{error.filename}: {error.strerror}; {AGAIN}") from error
        if not same:
            raise UsageError(f"{self.name} or its mask has changed; {AGAIN}")
