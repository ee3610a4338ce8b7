"""Writing `index.json`, the one step at which a folder changes from one dataset to the next.

Every command that writes keeps to the same order: new files first, under names that the present index
does not use; then the index, by compare-and-swap; and only then does it delete what is obsolete. So
wherever it is stopped, the old or the new dataset opens whole.

The obsolete files are listed in a note before the swap, since afterwards no index names them. If a
command is stopped among its deletions, the next one finds the note and finishes them.
"""

import fcntl
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..._base.errors import DataError, NotFoundError, StorageError
from ..._format import INDEX_NAME, Index, open_index
from ..._storage import ConflictError, Store
from ..._storage.revisions import revision_of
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
    rf"{OWN_TAR.pattern}|{COLUMNS_FILE.pattern}|{ANNOTATION_FILE.pattern}"
    rf"|{_IN_PART}(?:[^/]+\.clips|pack-state\.json|{REJECTED_FILE.pattern})"
)
_DRAFT = re.compile(r"\.wdsaudio-[0-9a-f]+\.tmp")


@contextmanager
def exclusive(store: Store) -> Iterator[None]:
    """Keep other writers out of a local folder. The lock ends with the process, however that ends."""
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
                    f"Cannot use {path} as a folder: {error.strerror}. Choose another folder to write to."
                ) from None
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StorageError(
                    f"Another pack is writing to {path}, or another command is. Wait until it ends."
                ) from None
            except OSError:
                pass  # Network file systems may have no locks for folders.
        yield


def _remove_if_empty(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)


class Publisher:
    """Make it under `exclusive`, before anything is read or written. It clears what a stopped run left.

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
