"""The folder that a pack writes to: which numbers its shards get, and which files it makes obsolete.

New shards are numbered after all that are there, so nothing in use is touched before they are published.
"""

import json
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from ..._base.errors import NotFoundError, SettingsError, StorageError
from ..._base.wording import command, option
from ..._format import INDEX_NAME, Heritage, Index, Schema, open_index, write_sections
from ..._storage import ConflictError, Store
from .journal import JOURNAL_NAME, Journal, load_journal
from .publishing import ANNOTATION_FILE, COLUMNS_FILE, OWN_TAR, PART_FOLDER, REJECTED_FILE, Publisher
from .rejections import REJECTED_NAME
from .summary import Summary
from .tars import SHARD_FILE, sidecar_name, tar_name, written_by_pack

RECEIPT_NAME = ".wdsaudio-packed.json"  # It lets the same pack, run again, find its work done.
Mode = Literal["create", "overwrite", "append"]


def nothing_to_append_to(store: Store) -> SettingsError:
    return SettingsError(
        f"There is no dataset in {store.locate('')} to add to. Leave out {option('append', True)}."
    )


class Destination:
    """The folder of one pack. Make it under `exclusive`, which tells whether the folder `is_locked`."""

    def __init__(self, store: Store, mode: Mode, is_locked: bool) -> None:
        self.store, self._mode = store, mode
        self.gives_receipt = True  # False if a later run could not tell whether the sources have changed.
        self._host = socket.gethostname() if is_locked else ""
        self._publisher = Publisher(store, insist=False)
        self._journal_revision = store.revision(JOURNAL_NAME)  # Also of one that cannot be used.
        self._journal = load_journal(store)
        self._index = self._publisher.index
        if mode == "append" and not self._index:
            if self._publisher.occupied:
                open_index(store)  # Raises what is wrong with it.
            raise nothing_to_append_to(store)
        if mode == "overwrite":
            self._publisher.require_replaceable()
        self._receipt = self._read_receipt() if mode == "create" else None
        if self._journal is None and self._receipt is None:
            self._require_room()

    @property
    def earlier(self) -> Index | None:
        """The dataset that grows."""
        return self._index if self._mode == "append" else None

    @property
    def overwritten(self) -> Index | None:
        """The dataset that is replaced."""
        return self._index if self._mode == "overwrite" else None

    def require_no_added_columns(self) -> None:
        """Annotated and computed columns are in no manifest, and may have taken days to make."""
        old = self.overwritten
        sections = old.sections if old else ()
        names = sorted({name for section in sections for name in (*section.annotations, *section.arrays)})
        if old and names:
            files = " ".join(
                self.store.locate(f.name) for section in sections for f in section.annotations.values()
            )
            back = f", and there give each of these files to {command('annotate')}: {files:.2000}" * bool(
                files
            )
            raise SettingsError(
                f"{self.store.locate('')} has the added columns {names}, which {option('overwrite', True)} "
                f"would delete. To keep them, pack to another folder{back}. To do without them, delete "
                f"{old.location} and run this again."
            )

    def published(self, job: str, stamps: str) -> Summary | None:
        """If this very pack has written the index, its summary. What a stop left undone is finished."""
        journal, index = self._journal, self._index
        if not (journal and index and journal.complete and (journal.job, journal.stamps) == (job, stamps)):
            if not (self._receipt and index and self._receipt["input"] == [job, stamps]):
                return None
            rejected = self._receipt["skipped"] and self.store.locate(REJECTED_NAME)
            seconds = self._receipt["seconds"]
            counts = index.clips, seconds, len(index.shards), index.size, index.schema.labels
            return Summary(self.store.locate(""), *counts, self._receipt["skipped"], rejected or None)
        found = index.shards[-len(journal.shards) :] if self.earlier else index.shards
        # An overwrite may have renamed its shards by now, or may replace a dataset of the same clips.
        is_new = journal.base != index.content_id or list(found) == journal.shards
        if not is_new or [shard.checksum for shard in found] != [shard.checksum for shard in journal.shards]:
            return None
        self._finish(journal)
        return journal.summary(self.store)

    def begin(self, job: str, stamps: str, schema: Schema) -> Journal:
        """The journal to go on with. Shards are kept only from a run with the same input and options."""
        if self._publisher.occupied:
            self._require_room()
        base = self._index.content_id if self._index else ""
        found = self._journal
        # Only a lock that both packs took on one machine proves that the other has ended. One that is
        # complete would publish without saving again, so no claim could stop it.
        may_be_running = bool(found and (found.complete or not self._host or found.host != self._host))
        if found:
            found.host = self._host
        if found and (found.job, found.stamps, found.base, found.schema) == (job, stamps, base, schema):
            self._resume(found)
            return found
        first, strays = 0, []
        if found and self._index and may_be_running:
            # It stops when it next saves its journal; until then it writes under its own numbers, and
            # could yet publish.
            first = found.out_of_reach()
            strays = [*found.replaced, *map(tar_name, range(found.first, first))]
        elif found:
            self._discard(found, 0)
            self._require_room()
        journal = Journal(job, stamps, base, max(first, _next_number(self.store.names())), schema, strays)
        journal.host = self._host
        journal.revision = found.revision if found else self._journal_revision
        self._claim(journal)
        return journal

    def abandon(self, journal: Journal) -> None:
        self._discard(journal, 0)
        journal.delete(self.store)

    def rejected_name(self, journal: Journal) -> str:
        return f"rejected-{journal.first:06d}.jsonl" if self.earlier else REJECTED_NAME

    def publish(self, journal: Journal, heritage: Heritage | None = None) -> None:
        store, earlier = self.store, self.earlier
        if not journal.finished:  # The dataset had all the clips already.
            self.abandon(journal)
            return
        if (intact := journal.intact(store)) < len(journal.finished):
            raise StorageError(
                f"{store.locate(journal.shards[intact].name)} was changed or removed during this pack, "
                "perhaps by another one. Run this pack again."
            )
        shards, sections = journal.shards, write_sections(store, journal.schema, journal.shards, heritage)
        if earlier:
            shards, sections = [*earlier.shards, *shards], [*earlier.sections, *sections]
        index = Index(store, INDEX_NAME, journal.schema, tuple(shards), tuple(sections))
        self._publisher.publish(index, self._obsolete(journal))
        self._finish(journal)

    def _finish(self, journal: Journal) -> None:
        if self._mode == "overwrite" and self.store.local:
            self._renumber()
        if not self.gives_receipt:
            self.store.delete(RECEIPT_NAME)
        elif self._mode != "append" and (index := self._publisher.index):
            summary = journal.summary(self.store)
            receipt: dict[str, Any] = {"input": [journal.job, journal.stamps], "dataset": index.content_id}
            receipt |= {"seconds": summary.seconds, "skipped": summary.skipped}
            self.store.write(RECEIPT_NAME, json.dumps(receipt).encode())
        journal.delete(self.store)

    def _read_receipt(self) -> dict[str, Any] | None:
        """Which input the dataset was packed from, unless it has gained or changed clips since."""
        if self._index:
            with suppress(NotFoundError, ValueError, LookupError, TypeError):
                receipt: dict[str, Any] = json.loads(bytes(self.store.read(RECEIPT_NAME)))
                if receipt["dataset"] == self._index.content_id and {"input", "seconds", "skipped"} <= {
                    *receipt
                }:
                    return receipt
        return None

    def _require_room(self) -> None:
        if self._mode != "create":
            return
        folder, overwrite = self.store.locate(""), option("overwrite", True)
        if self._publisher.occupied:
            other = ", from other files or options" if self._receipt else ""
            raise SettingsError(
                f"{folder} already holds a dataset{other}. Use {overwrite} to replace it, "
                f"{option('append', True)} to add to it, or another folder."
            )
        for name in self.store.names():
            if SHARD_FILE.fullmatch(name) or PART_FOLDER.fullmatch(name):
                raise SettingsError(
                    f"{folder} already holds {name}, without an index. Use another folder; or {overwrite}, "
                    f"which removes only shards that wdsaudio packed; or, for parts, {command('merge')}."
                )

    def _claim(self, journal: Journal) -> None:
        """Make sure that no other pack has taken the folder over, or has published under these numbers."""
        self._publisher.require_unchanged()
        journal.save(self.store)
        self._publisher.require_unchanged()

    def _resume(self, journal: Journal) -> None:
        intact = journal.intact(self.store)
        damaged = [shard.name for shard in journal.shards[intact:]]  # They may no longer say who wrote them.
        self._discard(journal, intact, damaged)
        if _next_number(self.store.names()) > journal.first + len(journal.finished):
            raise SettingsError(f"{self.store.locate('')} has gained shards from elsewhere. Move them away.")
        journal.save(self.store)

    def _discard(self, journal: Journal, keep: int, known: Iterable[str] = ()) -> None:
        """Remove what a run wrote beyond its first `keep` shards."""
        journal.rewind(keep)
        try:
            self._claim(journal)
        except StorageError as error:
            # A full disk has no room for the journal until these files are gone.
            if isinstance(error, ConflictError) or self.store.revision(JOURNAL_NAME) != journal.revision:
                raise
            self._publisher.require_unchanged()
        in_use, known = self._index.files if self._index else set(), set(known)
        for name in set(self.store.names()) - in_use:
            match = SHARD_FILE.fullmatch(name)
            if not match or int(match[1]) < journal.first + keep:
                continue
            if match[2] == "clips" or name in known or written_by_pack(self.store, name):
                self.store.delete(name)
        # Unless it is the list of the dataset that is there.
        if journal.rejected_name and (not self._publisher.occupied or self._is_unpublished_append(journal)):
            self.store.delete(journal.rejected_name)

    def _is_unpublished_append(self, journal: Journal) -> bool:
        return (
            bool(self._index and self._index.content_id == journal.base)
            and journal.rejected_name != REJECTED_NAME
        )

    def _obsolete(self, journal: Journal) -> set[str]:
        names, old = set(self.store.names()), self._index
        if self._mode != "overwrite":
            return {file for tar in journal.replaced for file in (tar, sidecar_name(tar))} & names
        obsolete = set(journal.replaced) & names
        for tar in filter(OWN_TAR.fullmatch, names):
            if sidecar_name(tar) in names and written_by_pack(self.store, tar):
                obsolete.add(sidecar_name(tar))
            obsolete.add(tar)
        if old:  # Without a sound index, nothing says whose the other files are.
            obsolete |= old.files | {shard.first_sidecar for shard in old.shards}
            for kind in COLUMNS_FILE, ANNOTATION_FILE, REJECTED_FILE:
                obsolete.update(filter(kind.fullmatch, names))
            # Tars that were indexed in place belong to the user, whoever wrote them.
            obsolete -= {s.name for s in old.shards if s.first_sidecar != sidecar_name(s.name)}
        return obsolete - {journal.rejected_name}

    def _renumber(self) -> None:
        """Give the shards the names that they would have had in a fresh folder."""
        index = self._publisher.index
        assert index
        others = set(filter(SHARD_FILE.fullmatch, self.store.names())) - index.files
        own = {self._identity(name) for name in index.files}
        for name in [name for name in others if self._identity(name) in own]:  # Links of a stopped run.
            self.store.delete(name)
            others.remove(name)
        start, end, count = _next_number(others), _next_number(index.files), len(index.shards)
        if start >= end - count:
            return
        # If the new numbers overlap the present ones, the way leads over numbers beyond both.
        for first in [start] if start + count <= end - count else [end, start]:
            tars = map(tar_name, range(first, first + count))
            if not self._publisher.rename([(tar, sidecar_name(tar)) for tar in tars]):
                return

    def _identity(self, name: str) -> tuple[int, int] | str:
        with suppress(OSError):
            status = os.lstat(self.store.locate(name))
            return status.st_dev, status.st_ino
        return name


def _next_number(names: Iterable[str]) -> int:
    return max((int(match[1]) + 1 for match in map(SHARD_FILE.fullmatch, names) if match), default=0)
