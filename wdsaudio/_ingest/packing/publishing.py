"""Writing `index.json`, the one step at which a folder changes from one dataset to the next.

Every command that writes keeps to the same order: new files first, under names that the present index
does not use; then the index, by compare-and-swap; and only then does it delete what is obsolete. So
wherever it is stopped, the old or the new dataset opens whole.

The obsolete files are listed in a note before the swap, since afterwards no index names them. If a
command is stopped among its deletions, the next one finds the note and finishes them.
"""

import errno
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from ..._base.errors import DataError, NotFoundError, StorageError
from ..._format import INDEX_NAME, Index, open_index
from ..._format.index import FORMAT_VERSION
from ..._storage import ConflictError, Store
from ..._storage.backend import revision_of
from ..._storage.local import locked
from .tars import written_by_pack

PART_FOLDER = re.compile(r"part-([0-9]{4,})-of-([0-9]{4,})")
NOTE_NAME = ".wdsaudio-obsolete.json"
_IN_PART = rf"(?:{PART_FOLDER.pattern}/)?"
OWN_TAR = re.compile(rf"{_IN_PART}shard-[0-9]{{6,}}\.tar")
COLUMNS_FILE = re.compile(r"columns-[0-9a-f]{16}\.bin")
ANNOTATION_FILE = re.compile(r"annotation-[0-9a-f]{16}\.parquet")
REJECTED_FILE = re.compile(r"rejected(-[0-9]{6,})?\.jsonl")
# An index or a note may name any file, and no other kind is ever deleted.
_OWN_FILE = re.compile(
    rf"{OWN_TAR.pattern}|{COLUMNS_FILE.pattern}|{ANNOTATION_FILE.pattern}|\.wdsaudio-scan-[0-9a-z]+|arrays/[^/]+\.(?:tar|clips)"
    rf"|{_IN_PART}(?:[^/]+\.clips|pack-state\.json|{REJECTED_FILE.pattern})"
)
LOCK_NAME = ".wdsaudio-lock.tmp"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)
_DRAFT = re.compile(r"\.wdsaudio-[0-9a-f]+\.tmp")


class BusyError(ConflictError):
    """Another command holds the folder's lock."""


@contextmanager
def exclusive(store: Store) -> Iterator[bool]:
    """Keep other writers out of a local folder, and say whether that worked. A kill ends the lock too."""
    with ExitStack() as stack:
        stack.callback(store.close)
        is_locked = False
        if store.local:
            path, lock = store.locate(""), store.locate(LOCK_NAME)
            if not os.path.exists(path):
                stack.callback(_remove_if_empty, path)
            try:
                os.makedirs(path, exist_ok=True)
                stack.enter_context(locked(lock, 0))  # A file, since NFS locks a folder on one host only.
                is_locked = True
            except TimeoutError:
                raise BusyError(
                    f"Another pack is writing to {path}, or another command is. Wait until it ends."
                ) from None
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise StorageError(
                        f"Cannot use {path} as a folder: {error.strerror}. Choose another folder to write to."
                    ) from None
            stack.callback(store.delete, LOCK_NAME)
        yield is_locked


def _remove_if_empty(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)


class Publisher:
    """Replaces a folder's index, and deletes what that makes obsolete.

    Make it under `exclusive`, before anything is read or written. It clears what a stopped run left.
    With `insist=False` it also publishes to storage that has no compare-and-swap: see `Store.swap`.
    """

    def __init__(self, store: Store, *, insist: bool = True) -> None:
        self.store, self._insist = store, insist
        self._revision = store.revision(INDEX_NAME)
        self.index: Index | None = None
        """The dataset in the folder, unless there is none or its index is damaged."""
        if self.occupied:
            with suppress(DataError):
                self.index = open_index(store)
        names = store.names()
        for name in filter(_DRAFT.fullmatch, names):
            store.delete(name)
        if NOTE_NAME in names:
            self._delete(self._noted())

    @property
    def occupied(self) -> bool:
        return self._revision is not None

    def require_replaceable(self) -> None:
        """An index that does not open may be replaced if it is damaged, but not if it is unknown."""
        if self.occupied and not self.index:
            with suppress(ValueError, RecursionError):
                document = json.loads(bytes(self.store.read(INDEX_NAME)))
                is_ours = isinstance(document, dict) and "fingerprint" in document and "shards" in document
                if not is_ours or (
                    isinstance(version := document.get("version"), int) and version > FORMAT_VERSION
                ):
                    raise StorageError(
                        f"{self.store.locate(INDEX_NAME)} is from another program or a newer wdsaudio, and "
                        "overwriting would destroy it. Choose another folder, or delete that file."
                    )

    def require_unchanged(self) -> None:
        if self.store.revision(INDEX_NAME) != self._revision:
            raise ConflictError.at(self.store.locate(INDEX_NAME))

    def publish(self, index: Index, obsolete: Iterable[str] = ()) -> None:
        """Make `index` the folder's dataset, and then delete those of `obsolete` that it does not use."""
        content, names = index.encoded(), self._deletable(obsolete, index)
        if names:
            self.store.write(NOTE_NAME, json.dumps({"once": revision_of(content), "delete": names}).encode())
        self._revision = self.store.swap(INDEX_NAME, content, self._revision, insist=self._insist)
        self.index = index
        if names:
            self._delete(names)

    def rename(self, names: Sequence[tuple[str, str]]) -> bool:
        """Give each shard's tar and sidecar these names, of which none may be in use for another file.

        Each file has both names while the index changes. That takes hard links: on storage without them
        nothing changes, and the result is False.
        """
        index, shards = self.index, []
        assert index
        for shard, (name, sidecar) in zip(index.shards, names, strict=True):
            for old, new in (shard.name, name), (shard.sidecar, sidecar):
                if old != new and not self.store.link(old, new):
                    return False
            shards.append(shard._replace(name=name, sidecar=sidecar))
        if tuple(shards) != index.shards:
            self.publish(replace(index, shards=tuple(shards)), index.files)
        return True

    def _noted(self) -> list[str]:
        """Nothing if the index that the note was written for never came."""
        with suppress(NotFoundError, ValueError, KeyError, TypeError):
            note = json.loads(bytes(self.store.read(NOTE_NAME)))
            if self.index and note["once"] == self._revision:
                return self._deletable(note["delete"], self.index)
        return []

    def _deletable(self, names: Iterable[str], index: Index) -> list[str]:
        unused = sorted(filter(_OWN_FILE.fullmatch, set(names) - index.files))
        return [name for name in unused if not name.endswith(".tar") or written_by_pack(self.store, name)]

    def _delete(self, names: Collection[str]) -> None:
        for name in names:
            self.store.delete(name)
        if self.store.local:
            for folder in filter(PART_FOLDER.fullmatch, self.store.names()):
                _remove_if_empty(self.store.locate(folder))
        self.store.delete(NOTE_NAME)
