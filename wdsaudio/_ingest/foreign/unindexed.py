"""Small tars without an index get one in memory."""

import io
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ..._base.errors import SettingsError
from ..._base.threads import worker_count
from ..._format import Index
from ..._storage import Access, Store, redact, split
from .carrying import new_index
from .catalogue import Catalogue
from .scan import Options
from .sources import addresses, find_tars

MAX_UNINDEXED_BYTES = 500_000_000  # Every process that opens them decodes all of it.


def open_unindexed(patterns: Sequence[str], options: Mapping[str, Any] | None) -> Index:
    """Depends on the tars and the index beside them alone, so every rank gets the same."""
    first = addresses(patterns[0])[0]
    store = _MemoryStore(split(first)[0], options, {}, {})
    tars, size = [], 0
    with closing(find_tars(store, list(patterns))) as found:
        for tar in found:
            tars.append(tar)
            if (size := size + tar.size) > MAX_UNINDEXED_BYTES:
                named = shlex.join(map(redact, patterns[:3])) + (" ..." if len(patterns) > 3 else "")
                raise SettingsError(
                    f"These tars have no index, and hold more than the {MAX_UNINDEXED_BYTES // 10**6} MB "
                    f"that are indexed on opening. Run `wdsaudio index {named} OUT` once, and open OUT."
                )
    store.addresses.update((tar.location, tar.address) for tar in tars)
    with closing(store), closing(Catalogue(tars, Options(worker_count(None)))) as catalogue:
        catalogue.read(store, None, options, lambda *_: None)
        shards = catalogue.write_sidecars(store, lambda tar: tar.location)
    return new_index(store, split(patterns[0])[1], catalogue.schema, shards, catalogue.beside, None)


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
