"""The tars that a user names, and their bytes."""

import io
import os
import re
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

from ..._base.errors import SettingsError
from ..._base.threads import map_in_order
from ..._format.locations import expand
from ..._storage import Store, is_url, open_store, split
from ..._storage.locations import Location
from ..._storage.reader import PieceReader

_NEMO_RANGE = re.compile(r"_OP_(\d+\.\.\d+)_CL_")
_RANGE_BYTES = 8 << 20
_REQUESTS_AT_ONCE = 8


class Tar(NamedTuple):
    """A tar that the user has named."""

    address: str  # Absolute, with any login or signed query. For requests only.
    location: str  # Free of secrets.
    size: int
    stamp: str  # Changes when it does.


def addresses(patterns: Location | Sequence[Location]) -> list[str]:
    """The absolute paths and URLs that these patterns name."""
    items: Sequence[Any] = patterns if isinstance(patterns, list | tuple) else [patterns]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise SettingsError("Name files by a path, a URL, a brace pattern or a list of these.")
    names = [name for item in items for name in expand(_NEMO_RANGE.sub(r"{\1}", os.fspath(item)))]
    return [name if is_url(name) and not name.startswith("file:") else _absolute(name) for name in names]


def _absolute(path: str) -> str:
    folder, name = split(path)
    return open_store(folder).locate(name)


def find_tars(store: Store, found: Sequence[str]) -> Generator[Tar, None, None]:
    """The tars at these addresses."""
    for location, count in Counter(map(store.locate, found)).most_common(1):
        if count > 1:
            raise SettingsError(f"{location} is named {count} times. Name each tar once.")

    def measure(address: str) -> Tar:
        if os.path.isdir(address):
            raise SettingsError(f"{address} is a folder. Name its tars, as in 'shard-{{000..099}}.tar'.")
        return Tar(address, store.locate(address), *store.status(address))

    return map_in_order(measure, ((address, 0) for address in found), _REQUESTS_AT_ONCE)


def open_each(store: Store, tars: Sequence[Tar]) -> Generator[tuple[int, io.BufferedReader], None, None]:
    """Each tar's number and bytes. Ranges are fetched ahead, also across the end of a tar."""

    def fetch(place: tuple[int, int]) -> tuple[int, bytes | memoryview]:
        number, start = place
        address, _, size, _ = tars[number]
        return number, store.read(address, start, min(start + _RANGE_BYTES, size), size=size) if size else b""

    ranges = (
        ((number, start), min(_RANGE_BYTES, tar.size - start))
        for number, tar in enumerate(tars)
        for start in range(0, max(tar.size, 1), _RANGE_BYTES)
    )
    remote = any(is_url(tar.address) for tar in tars)
    with closing(map_in_order(fetch, ranges, _REQUESTS_AT_ONCE if remote else 1)) as pieces:
        for number, run in groupby(pieces, lambda piece: piece[0]):
            yield number, io.BufferedReader(PieceReader(data for _, data in run))
