"""Keys: readable, unique, and the same wherever a row stands in the manifest.

A key is the row's id, or its path less the extension, made safe for tar and WebDataset. "~" starts a suffix,
and appears nowhere else:

    take_2~5f0c81d2   different rows would share this key, so each gets a hash of what it names
    take_2~3          the third listing of one row
    take_2~v2         the dataset had this key before its first append
"""

import re
from array import array

import numpy as np
from numpy.typing import NDArray

from ..._format import Index, read_column, value_hash
from ..manifests.rows import AudioSource, Row

MAX_STEM_BYTES = 180  # With suffixes, within the 255 bytes that `tar x` can give a file's name.
_MAX_KEY_BYTES = MAX_STEM_BYTES + 30
_NO_AUDIO = AudioSource("")
_EXTENSION = re.compile(r"(?<=[^/\\])\.(?=[0-9]*[A-Za-z])[A-Za-z0-9]{1,5}$")
_UNSAFE = re.compile("[.:\x00-\x1f\x7f\ud800-\udfff]")
_PLAIN_KEY = re.compile(r"[A-Za-z0-9][\w~@-]{0,99}(/[\w~@-]{1,99})?", re.ASCII)  # Most keys, told quickly.


def stem(row: Row) -> str:
    """The row's key, before any suffix."""
    name = row.name
    if row.is_key:
        return name
    if name == row.fields.get("path"):
        name = _EXTENSION.sub("", name)
        if row.audio and (span := row.audio["audio"].span):
            scale = 1 if span.in_frames else 1000
            name += f"@{span.start * scale:.0f}-{'end' if span.stop is None else f'{span.stop * scale:.0f}'}"
    return _safe(name.replace("~", "_"), MAX_STEM_BYTES)


def member_stem(key: str) -> str:
    """How the names of a clip's files start: with the key, unless another program made an unsafe one."""
    if _PLAIN_KEY.fullmatch(key) or (safe := _safe(key, _MAX_KEY_BYTES)) == key:
        return key
    return f"{_safe(safe, MAX_STEM_BYTES)}~{value_hash(key):016x}"


def _safe(name: str, most_bytes: int) -> str:
    folders = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    safe = _UNSAFE.sub("_", "/".join(folders)).encode()[-most_bytes:].decode(errors="ignore")
    # WebDataset passes over members under a folder like "__meta__".
    return re.sub("^__+", "_", safe.lstrip("/")) or "clip"


class Keys:
    """Add every row, then `settle`; from then on `key` answers for any row, on any thread."""

    def __init__(self, earlier: Index | None) -> None:
        self._stems = array("Q")
        self._identities = array("Q")
        self._earlier = np.sort(read_column(earlier, "key")) if earlier else np.zeros(0, np.uint64)
        self._version = len(earlier.sections) + 1 if earlier else 1

    def add(self, row: Row) -> None:
        audio = row.audio.get("audio", _NO_AUDIO)
        self._stems.append(value_hash(stem(row)))
        self._identities.append(value_hash((row.name, row.fields.get("path"), audio.span, audio.channels)))

    def settle(self) -> None:
        stems = np.array(self._stems, np.uint64)
        # The bits that a suffix shows are all that may tell two rows apart.
        self._marks = np.array(self._identities, np.uint64).astype(np.uint32)
        self.copies = earlier_equals(stems ^ self._marks)
        firsts, counts = np.unique(stems[self.copies == 0], return_counts=True)
        self.contested = np.isin(stems, firsts[counts > 1])
        self.draws = np.array(self._identities, np.uint64) + self.copies  # One number a row, for shuffling.

    def key(self, number: int, row: Row) -> str:
        key = stem(row)
        if self.contested[number]:
            key += f"~{self._marks[number]:08x}"
        if self.copies[number]:
            key += f"~{self.copies[number] + 1}"
        while len(self._earlier) and is_among(self._earlier, value_hash(key)):
            key += f"~v{self._version}"
        return key


def is_among(ordered: NDArray[np.uint64], value: int) -> bool:
    wanted = np.uint64(value)
    return bool(len(ordered) and ordered.take(ordered.searchsorted(wanted), mode="clip") == wanted)


def earlier_equals(values: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """For each value, how many before it are the same."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    counts = np.empty(len(values), np.uint32)
    counts[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return counts
