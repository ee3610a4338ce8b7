"""`pack-state.json`: how far a pack has come. It goes once the index is written.

It is saved by compare-and-swap, so a pack whose folder another has taken over stops at its next save.
"""

import json
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple

import xxhash

from ..._base.errors import NotFoundError
from ..._format import Schema, Shard
from ..._storage import Store
from ..._storage.backend import revision_of
from .summary import Summary

JOURNAL_NAME = "pack-state.json"
_SMALLEST_SHARD = 2048


class Finished(NamedTuple):
    """A shard that is written in full."""

    shard: Shard
    seconds: float
    end: int  # Rows of the pack's order that are dealt with, up to this shard's end.


@dataclass
class Journal:
    """The state of one pack, from which the same call goes on."""

    job: str  # Hash of the rows and options: equal for all parts of one pack.
    stamps: str  # Hash of the source files' paths and times.
    base: str  # What the folder held at the start.
    first: int  # The number of the first shard.
    schema: Schema
    replaced: list[str] = field(default_factory=list)  # Files that earlier runs may have left.
    finished: list[Finished] = field(default_factory=list)
    rejected: list[tuple[int, int, str]] = field(default_factory=list)  # Position in the order, row, cause.
    skipped: int = 0
    present: int = 0  # Clips that an append passed over.
    rejected_name: str | None = None
    complete: bool = False
    host: str = ""  # The machine whose lock the pack holds, if it holds one.
    revision: str | None = None  # Of the stored journal, and no part of it.

    @property
    def shards(self) -> list[Shard]:
        return [entry.shard for entry in self.finished]

    @property
    def position(self) -> int:
        return self.finished[-1].end if self.finished else 0

    def save(self, store: Store) -> int:
        """Returns the bytes written."""
        data = self._encoded()
        self.revision = store.swap(JOURNAL_NAME, data, self.revision, insist=False)
        return len(data)

    def delete(self, store: Store) -> None:
        if store.revision(JOURNAL_NAME) == self.revision:
            store.delete(JOURNAL_NAME)

    def out_of_reach(self) -> int:
        """The first shard number that this pack cannot write before it next saves.

        It saves as soon as the shards since the last time are as large as the journal.
        """
        return self.first + len(self.finished) + len(self._encoded()) // _SMALLEST_SHARD + 1

    def _encoded(self) -> bytes:
        return json.dumps({name: value for name, value in vars(self).items() if name != "revision"}).encode()

    def intact(self, store: Store) -> int:
        """How many of the shards, from the first on, are still there in full."""
        for count, shard in enumerate(self.shards):
            try:
                sizes = store.size(shard.name), store.size(shard.sidecar)
            except NotFoundError:
                return count
            if sizes != (shard.size, shard.pages * shard.page_size):
                return count
        return len(self.finished)

    def rewind(self, shards: int) -> None:
        del self.finished[shards:]
        self.rejected = [entry for entry in self.rejected if entry[0] < self.position]
        self.complete = False

    def finish(self, store: Store, rows: int) -> None:
        """Every one of the pack's rows is now stored, rejected, or in the dataset from before."""
        self.present = rows - len(self.rejected) - sum(shard.clips for shard in self.shards)
        self.complete = True
        self.save(store)

    def summary(self, store: Store) -> Summary:
        return Summary(
            location=store.locate(""),
            clips=sum(shard.clips for shard in self.shards),
            seconds=sum(entry.seconds for entry in self.finished),
            shards=len(self.finished),
            size=sum(shard.size for shard in self.shards),
            labels=self.schema.labels,
            skipped=self.skipped,
            present=self.present,
            rejected_file=self.rejected_name and store.locate(self.rejected_name),
        )


def job_of(*recipe: object) -> str:
    """Names a job by all that decides what it writes."""
    return xxhash.xxh3_128_hexdigest(ascii((import_module("wdsaudio").__version__, *recipe)).encode())


def load_journal(store: Store) -> Journal | None:
    """None if there is none that can be used."""
    try:
        data = bytes(store.read(JOURNAL_NAME))
        journal = Journal(**json.loads(data), revision=revision_of(data))
        audio, arrays, kind, labels, *rest = journal.schema
        journal.schema = Schema(tuple(audio), tuple(arrays), kind, tuple(labels), *rest)
        journal.finished = [Finished(Shard(*shard), seconds, end) for shard, seconds, end in journal.finished]
    except (NotFoundError, ValueError, TypeError):
        return None
    return journal
