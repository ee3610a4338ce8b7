"""The streams of a section's columns file, each of which holds one fact of all its clips.

A stream is little-endian numbers, compressed with zlib. docs/format.md lists them. Some are copies of a
field's values, so that a query need not read every sidecar. A copy is optional: its `add` returns False once
the values do not fit it, and readers then use the sidecars.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.errors import DataError, NotFoundError
from .._base.wording import command
from .._storage import Store
from .checks import read_checked
from .entries import Section, StreamPlaces
from .index import Index

_TYPES = {"frames": "<u4", "rate": "<u4", "channels": "<u2", "label": "<i4", "label_count": "<u2"}
_EXACT_INTEGERS = 2**53
_MEAN_TEXT_BYTES = 128  # Keys, paths and speakers fit. Long transcripts would hold too much of the memory.
_SPARE_TEXT_BYTES = 1 << 20


def stream_type(name: str) -> str:
    return _TYPES.get(name, "<u8")


def compressed(name: str, numbers: Any) -> bytes:
    return zlib.compress(np.ascontiguousarray(numbers, stream_type(name)).data, 1)


def write_streams(store: Store, streams: Iterable[tuple[str, bytes]]) -> tuple[str, StreamPlaces]:
    """Write a columns file, and return its name and where each stream lies in it."""
    data, places = bytearray(), {}
    for name, stream in streams:
        places[name] = (len(data), len(stream), xxhash.xxh3_64_hexdigest(stream))
        data += stream
    file = f"columns-{xxhash.xxh3_64_hexdigest(data)}.bin"
    store.write(file, memoryview(data))
    return file, places


def with_streams(index: Index, section: Section, changes: Mapping[str, NDArray[Any] | None]) -> Section:
    """The section with a new columns file, in which these streams are added, replaced or (for None) gone."""
    changes = {name: new for name, new in changes.items() if new is not None or name in section.columns}
    if not changes:
        return section
    kept = [(name, _read(index, section, name, bytes)) for name in section.columns if name not in changes]
    added = [(name, compressed(name, numbers)) for name, numbers in changes.items() if numbers is not None]
    file, places = write_streams(index.store, kept + added)
    return section._replace(name=file, columns=places)


def read_stream(index: Index, section: Section, name: str) -> bytes:
    """A stream's content. A copy of texts is two zlib streams, which come joined."""

    def decompressed(data: bytes | memoryview) -> bytes:
        first = zlib.decompressobj()
        return first.decompress(data) + (zlib.decompress(first.unused_data) if first.unused_data else b"")

    return _read(index, section, name, decompressed)


def read_numbers(index: Index, section: Section, name: str) -> NDArray[Any]:
    return np.frombuffer(read_stream(index, section, name), stream_type(name))


def _read(index: Index, section: Section, name: str, unpack: Callable[[bytes | memoryview], bytes]) -> bytes:
    offset, size, checksum = section.columns[name]
    location = index.store.locate(section.name)
    cure = f"Restore the file, or index the shards again with {command('index')}."

    def attempt(_: bool) -> bytes:
        try:
            data = index.store.read(section.name, offset, offset + size)
        except NotFoundError:
            raise NotFoundError(f"{location} does not exist, and the index needs it. {cure}") from None
        if xxhash.xxh3_64_hexdigest(data) != checksum:
            raise DataError(f"{location}: the column {name!r} does not match its checksum. {cure}")
        return unpack(data)

    return read_checked(attempt)


class _Stream:
    """Compresses in large pieces, so that a field that has no use for it costs nothing."""

    def __init__(self) -> None:
        self.size = 0
        self._waiting = bytearray()
        self._packed = bytearray()
        self._compressor: Any = None

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._waiting += data
        if len(self._waiting) >= 1 << 20:
            self._compress()

    def finish(self) -> bytes:
        self._compress()
        return bytes(self._packed + self._compressor.flush())

    def _compress(self) -> None:
        self._compressor = self._compressor or zlib.compressobj(1)
        self._packed += self._compressor.compress(self._waiting)
        self._waiting.clear()


class NumberCopy:
    """A float64 a clip, NaN for none."""

    def __init__(self, name: str) -> None:
        self._name, self._numbers = name, _Stream()

    def add(self, values: Sequence[Any], kinds: set[str]) -> bool:
        if not kinds <= {"int", "float", "bool"}:
            return False
        numbers = np.array(values, "<f8")
        self._numbers.add(numbers.tobytes())
        return "int" not in kinds or not (abs(numbers) >= _EXACT_INTEGERS).any()

    def streams(self) -> Iterator[tuple[str, bytes]]:
        yield self._name, self._numbers.finish()


class TextCopy:
    """An int64 a clip: its text's size, or -1 for none. A second stream has the UTF-8 texts, end to end."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._texts, self._sizes = _Stream(), _Stream()
        self._fits = True

    def add(self, values: Sequence[Any], kinds: set[str]) -> bool:
        self._fits = self._fits and kinds <= {"text"} and self._append(values)
        return self._fits

    def _append(self, values: Sequence[str | None]) -> bool:
        try:
            texts = [None if value is None else value.encode() for value in values]
        except UnicodeEncodeError:  # A file name that is not UTF-8.
            return False
        self._texts.add(b"".join(filter(None, texts)))
        self._sizes.add(np.array([-1 if text is None else len(text) for text in texts], "<i8").tobytes())
        return self._texts.size <= _SPARE_TEXT_BYTES + _MEAN_TEXT_BYTES * self._sizes.size // 8

    def streams(self) -> Iterator[tuple[str, bytes]]:
        if self._fits:
            yield self._name, self._sizes.finish() + self._texts.finish()


class LengthCopy:
    """A uint64 a clip: the length of its list."""

    def __init__(self, name: str) -> None:
        self._name, self._lengths = name, _Stream()

    def add(self, values: Sequence[Any], kinds: set[str]) -> bool:
        if not all(isinstance(value, list) for value in values):
            return False
        self._lengths.add(np.array([len(value) for value in values], "<u8").tobytes())
        return True

    def streams(self) -> Iterator[tuple[str, bytes]]:
        yield self._name, self._lengths.finish()
