"""Copies of a field's values for the columns file, so that a query need not read every sidecar.

A copy is optional. `add` returns False once the values do not fit it, and readers then use the sidecars.
Each begins with a zlib stream of 8 bytes a clip, since the first release's `verify` reads every column so.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_EXACT_INTEGERS = 2**53
_MEAN_TEXT_BYTES = 128  # Keys, paths and speakers fit. Long transcripts would hold too much of the memory.
_SPARE_TEXT_BYTES = 1 << 20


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
