"""A report gets sent around, so it does not say where on the machine anything lies."""

import re
from dataclasses import replace

from plic_cli.batch.store.records import Record

FOLDERS = re.compile(r"(?<![^\s'\"(])/(?:[^/\s](?:[^/:;\n]*[^/\s])?/)+")
"""The folders of an absolute path. Their names may hold spaces."""


def without_folders(message: str) -> str:
    return FOLDERS.sub("", message)


def discreet(record: Record) -> Record:
    head = record.head
    frames = {name: without_folders(cause) for name, cause in head.failed_frames.items()}
    head = head._replace(failure=without_folders(head.failure), failed_frames=frames)
    return replace(record, head=head)
