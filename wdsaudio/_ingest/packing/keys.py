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
_UNSAFE = re.compile("[.~:\x00-\x1f\x7f\ud800-\udfff]")


def stem(row: Row) -> str:
    name = row.name
    if name == row.fields.get("path") and not row.is_key:
        name = _EXTENSION.sub("", name)
        if row.audio and (span := row.audio["audio"].span):
            scale = 1 if span.in_frames else 1000
            name += f"@{span.start * scale:.0f}-{'end' if span.stop is None else f'{span.stop * scale:.0f}'}"
    folders = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    pieces = "/".join(folders).split("~") if row.is_key else ["/".join(folders)]
    safe = "~".join(_UNSAFE.sub("_", piece) for piece in pieces)
    safe = safe.encode()[-(_MAX_KEY_BYTES if row.is_key else MAX_STEM_BYTES) :].decode(errors="ignore")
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
        self.taken = np.isin(stems, self._earlier)
        self.draws = np.array(self._identities, np.uint64) + self.copies  # One number a row, for shuffling.

    def key(self, number: int, row: Row) -> str:
        key = stem(row)
        if self.contested[number]:
            key += f"~{self._marks[number]:08x}"
        if self.copies[number]:
            key += f"~{self.copies[number] + 1}"
        while self._is_earlier(key):
            key += f"~v{self._version}"
        return key

    def _is_earlier(self, key: str) -> bool:
        if not len(self._earlier):
            return False
        wanted = np.uint64(value_hash(key))
        return bool(self._earlier.take(self._earlier.searchsorted(wanted), mode="clip") == wanted)


def earlier_equals(values: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """For each value, how many before it are the same."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    counts = np.empty(len(values), np.uint32)
    counts[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return counts
