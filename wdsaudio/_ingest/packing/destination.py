"""The folder that a pack writes to: what is in it, what may be removed, and publishing.

New shards are numbered after all that are there, so nothing in use is touched before `index.json` is
replaced, which is atomic.
"""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal

from ..._base.errors import DataError, SettingsError, StorageError
from ..._format import INDEX_NAME, Index, Schema, open_index, write_index, write_segments
from ..._storage import Store
from .journal import JOURNAL_NAME, Journal, load_journal
from .rejections import REJECTED_NAME
from .tars import SHARD_FILE, sidecar_name, tar_name, written_by_pack

Mode = Literal["create", "overwrite", "append"]
PART_FOLDER = re.compile(r"part-([0-9]{4,})-of-([0-9]{4,})")
_OWN_TAR = re.compile(rf"(?:{PART_FOLDER.pattern}/)?shard-[0-9]{{6,}}\.tar")
_OWN_EXTRA = re.compile(r"[^/]+\.clips|columns-[0-9a-f]{16}\.bin")
_REJECTED = re.compile(r"rejected(-[0-9]{6,})?\.jsonl")
_DRAFT = re.compile(r"\.wdsaudio-[0-9a-f]+\.tmp")


@contextmanager
def exclusive(store: Store) -> Iterator[None]:
    """Keep other packs out of a local folder. The lock ends with the process, however that ends."""
    with ExitStack() as stack:
        stack.callback(store.close)
        if store.local:
            path = store.locate("")
            if not os.path.exists(path):
                stack.callback(_remove_if_empty, path)
            try:
                os.makedirs(path, exist_ok=True)
                descriptor = os.open(path, os.O_RDONLY)
            except OSError as error:
                raise StorageError(
                    f"Cannot use {path} as a folder: {error.strerror}. The last argument names the folder "
                    "to write to; choose another."
                ) from None
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StorageError(f"Another pack is writing to {path}. Wait until it ends.") from None
            except OSError:
                pass  # Network file systems may have no locks for folders.
        yield


def _remove_if_empty(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)


class Destination:
    def __init__(self, store: Store, mode: Mode) -> None:
        self.store, self._mode = store, mode
        self._journal = load_journal(store)
        self._occupied = store.exists(INDEX_NAME)
        self._index: Index | None = None
        if mode == "append":
            if not self._occupied:
                raise SettingsError(
                    f"There is no dataset in {store.locate('')} to add to. Leave out --append."
                )
            self._index = open_index(store)
        elif self._occupied:
            with suppress(DataError):  # A damaged index can be overwritten.
                self._index = open_index(store)
        if self._journal is None:
            self._require_room()

    @property
    def earlier(self) -> Index | None:
        """The dataset that grows."""
        return self._index if self._mode == "append" else None

    def published(self, job: str, stamps: str) -> Journal | None:
        """The journal of this very pack, if it was stopped just after it had written the index."""
        journal, index = self._journal, self._index
        if not (journal and index and journal.complete and self._mode != "overwrite"):
            return None
        same = (journal.job, journal.stamps) == (job, stamps)
        return journal if same and list(index.shards[-len(journal.shards) :]) == journal.shards else None

    def begin(self, job: str, stamps: str, schema: Schema) -> Journal:
        """The journal to go on with. Shards are kept only from a run with the same input and options."""
        if self._occupied:
            self._require_room()
        base = self._index.content_id if self._index else ""
        journal = self._journal
        if journal and (journal.job, journal.stamps, journal.base, journal.schema) == (
            job,
            stamps,
            base,
            schema,
        ):
            intact = journal.intact(self.store)
            for shard in journal.shards[intact:]:  # A damaged tar may no longer say who wrote it.
                self.store.delete(shard.name)
            journal.rewind(intact)
            self._remove_leftovers(journal)
            if _next_number(self.store.names()) > journal.first + len(journal.finished):
                raise SettingsError(
                    f"{self.store.locate('')} has gained shards from elsewhere. Move them away."
                )
        else:
            if journal:
                self.abandon(journal)
                self._require_room()
            replaced = set(journal.replaced if journal else ())  # A stopped overwrite may have left some.
            if self._mode == "overwrite" and self._index:
                replaced |= _files(self._index)
            journal = Journal(job, stamps, base, _next_number(self.store.names()), schema, sorted(replaced))
        journal.save(self.store)
        return journal

    def abandon(self, journal: Journal) -> None:
        journal.rewind(0)
        self._remove_leftovers(journal)
        self.store.delete(JOURNAL_NAME)

    def rejected_name(self, journal: Journal) -> str:
        return f"rejected-{journal.first:06d}.jsonl" if self.earlier else REJECTED_NAME

    def publish(self, journal: Journal) -> None:
        store, earlier = self.store, self.earlier
        shards, segments = journal.shards, write_segments(store, journal.schema, journal.shards)
        if earlier:
            shards, segments = [*earlier.shards, *shards], [*earlier.segments, *segments]
        index = write_index(store, journal.schema, shards, segments)
        if self._mode == "overwrite":
            self._remove_replaced(index, journal)
            if store.local:
                self._renumber(index, journal.first)
        store.delete(JOURNAL_NAME)

    def _require_room(self) -> None:
        if self._mode != "create":
            return
        folder = self.store.locate("")
        if self._occupied:
            raise SettingsError(
                f"{folder} already holds a dataset. Use --overwrite to replace it, --append to add to it, "
                "or another folder."
            )
        for name in self.store.names():
            if SHARD_FILE.fullmatch(name) or PART_FOLDER.fullmatch(name):
                raise SettingsError(
                    f"{folder} already holds {name}, without an index. Use another folder; or --overwrite, "
                    "which removes only shards that wdsaudio packed; or, for parts, `wdsaudio merge`."
                )

    def _remove_leftovers(self, journal: Journal) -> None:
        """Remove what an interrupted run wrote beyond the journal's shards."""
        in_use = _files(self._index) if self._index else set()
        for name in self.store.names():
            match = SHARD_FILE.fullmatch(name)
            if match and int(match[1]) >= journal.first + len(journal.finished) and name not in in_use:
                if match[2] == "clips" or written_by_pack(self.store, name):
                    self.store.delete(name)
            elif _DRAFT.fullmatch(name) or (name == journal.rejected_name and not self._occupied):
                self.store.delete(name)

    def _remove_replaced(self, new: Index, journal: Journal) -> None:
        store, names = self.store, self.store.names()
        keep, old = {*_files(new), journal.rejected_name}, set(journal.replaced)
        if self._index:  # Tars that were indexed in place belong to the user, whoever wrote them.
            keep |= {shard.name for shard in self._index.shards if shard.sidecar != sidecar_name(shard.name)}
        for name in sorted({*names, *old} - keep):
            if _OWN_TAR.fullmatch(name) and written_by_pack(store, name):
                store.delete(name)
                store.delete(sidecar_name(name))
            elif (name in old and _OWN_EXTRA.fullmatch(name)) or (old and _REJECTED.fullmatch(name)):
                store.delete(name)
        if store.local:
            for name in filter(PART_FOLDER.fullmatch, names):
                _remove_if_empty(store.locate(name))

    def _renumber(self, index: Index, first: int) -> None:
        """Give the shards the names that they would have had in a fresh folder. Buckets cannot rename."""
        start = _next_number(set(self.store.names()) - _files(index))
        if start >= first:
            return
        self.store.delete(INDEX_NAME)
        shards = []
        for number, shard in enumerate(index.shards, start):
            shards.append(shard._replace(name=tar_name(number), sidecar=sidecar_name(tar_name(number))))
            os.replace(self.store.locate(shard.name), self.store.locate(shards[-1].name))
            os.replace(self.store.locate(shard.sidecar), self.store.locate(shards[-1].sidecar))
        write_index(self.store, index.schema, shards, index.segments)


def _files(index: Index) -> set[str]:
    names = {name for shard in index.shards for name in (shard.name, shard.sidecar)}
    return names | {segment.name for segment in index.segments}


def _next_number(names: Iterable[str]) -> int:
    return max((int(match[1]) + 1 for match in map(SHARD_FILE.fullmatch, names) if match), default=0)
