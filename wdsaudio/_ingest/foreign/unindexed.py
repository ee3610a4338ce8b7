"""What is opened without an index. Small tars get one in memory, and a folder of audio gets advice."""

import io
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any

from ..._base.errors import NotFoundError, SettingsError, StorageError
from ..._base.extensions import is_audio_name
from ..._base.threads import worker_count
from ..._format import Index
from ..._storage import Access, Folder, Store, is_url, redact, split
from .carrying import new_index
from .catalogue import Catalogue
from .listing import Listing
from .scan import IndexOptions, scans
from .sources import addresses, find_tars

_NAMES_TO_JUDGE_BY = 1000
MAX_UNINDEXED_BYTES = 500_000_000  # Every process that opens them decodes all of it.


def open_unindexed(patterns: Sequence[str], options: Mapping[str, Any] | None) -> Index:
    """Depends on the tars and the index beside them alone, so every rank gets the same."""
    first = addresses(patterns[0])[0]
    store = _MemoryStore(split(first)[0], options, {}, {})
    tars, size = [], 0
    with closing(find_tars(store, addresses(list(patterns)))) as found:
        for tar in found:
            tars.append(tar)
            if (size := size + tar.size) > MAX_UNINDEXED_BYTES:
                named = shlex.join(map(redact, patterns[:3])) + (" ..." if len(patterns) > 3 else "")
                raise SettingsError(
                    f"These tars have no index, and hold more than the {MAX_UNINDEXED_BYTES // 10**6} MB "
                    f"that are indexed on opening. Run `wdsaudio index {named} OUT` once, and open OUT."
                )
    store.addresses.update((tar.location, tar.address) for tar in tars)
    defaults = IndexOptions(worker_count(None))
    with (
        closing(store),
        Folder(".", options) as files,
        closing(Listing(files, tars, None, {})) as listing,
        closing(scans(store, tars, defaults, lambda *_: None, keep=False)) as found_in_tars,
        closing(Catalogue(tars, defaults)) as catalogue,
    ):
        catalogue.read(found_in_tars, listing, options)
        shards = catalogue.write_sidecars(store, lambda tar: tar.location)
    return new_index(store, split(patterns[0])[1], catalogue.schema, shards, catalogue.beside, None)


def explain_audio_folder(location: str) -> None:
    """Call it for a place that has no index. Raises with the line to run if it holds audio instead."""
    if is_url(location) or not os.path.isdir(os.path.expanduser(location)):
        return
    first = []
    with Folder(location) as folder, suppress(StorageError):
        first = list(islice(folder.walk(), _NAMES_TO_JUDGE_BY))
    if any(map(is_audio_name, first)):
        packed = f'wdsaudio.pack({json.dumps(location, ensure_ascii=False)}, "shards/")'
        raise NotFoundError(
            f"{location} holds audio files, and is not a packed dataset. Pack it on the way, which a second "
            f"run finds done: wdsaudio.Loader({packed}, ...)"
        ) from None


class _MemoryStore(Store):
    """Keeps what is written to it. `addresses` gives the tars their secrets back."""

    def __init__(
        self,
        folder: str,
        options: Mapping[str, Any] | None,
        files: dict[str, bytes],
        addresses: dict[str, str],
    ) -> None:
        super().__init__(folder, options)
        self._files = files
        self.addresses = addresses

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (Access([self.access.location, self.addresses], self.access.options), self._files)

    def read(
        self, name: str, start: int = 0, stop: int | None = None, *, size: int | None = None
    ) -> bytes | memoryview:
        if name in self._files:
            return self._files[name][start:stop]
        return super().read(self.addresses.get(name, name), start, stop, size=size)

    def size(self, name: str) -> int:
        return super().size(self.addresses.get(name, name))

    @contextmanager
    def writer(self, name: str) -> Iterator[io.BytesIO]:
        file = io.BytesIO()
        yield file
        self._files[name] = file.getvalue()


def _reopen(access: Access, files: dict[str, bytes]) -> _MemoryStore:
    folder, addresses = access.location
    return _MemoryStore(folder, access.options, files, addresses)
