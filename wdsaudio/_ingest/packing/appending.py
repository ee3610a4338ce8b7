"""Finding the clips that a dataset has already, so that the same append can be run twice."""

import logging
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._format import CHUNK, ClipReader, Index, read_column, value_hash
from ..._format.pages import pages_of
from .keys import is_among
from .tars import Clip

logger = logging.getLogger("wdsaudio")


def only_new(clips: Iterable[tuple[int, Clip]], earlier: Index | None) -> Iterator[tuple[int, Clip]]:
    """Passes over the clips that the dataset has already."""
    stored, count, example = None, 0, ""
    for position, clip in clips:
        # Such a clip has come with a key that is taken, and so has a suffix.
        if earlier and "~" in clip.key:
            stored = stored or _PresentClips(earlier)
            if stored.holds(clip):
                continue
            if is_among(stored.keys, value_hash(clip.key.rpartition("~")[0])):
                count, example = count + 1, example or clip.key
        yield position, clip
    if count:
        logger.warning(
            "Clips whose key the dataset has already, with other audio or columns, are added under a new "
            f"key: {count:,}, such as {example!r}."
        )


class _PresentClips:
    """A dataset's clips. It holds a clip if one has its name and content, and all its values."""

    def __init__(self, index: Index) -> None:
        self.keys, self._members = np.sort(read_column(index, "key")), index.schema.members
        contents, wholes = array("Q"), array("Q")
        for page in pages_of(index):
            records = page.table[["rate", "digest", "first_hash", "size"]].tolist()
            files = [d if rate else page.hashes(first, -(-size // CHUNK)) for rate, d, first, size in records]
            for row, key in enumerate(page.keys):
                contents.append(_content_hash(key, files[row * page.width : (row + 1) * page.width]))
                wholes.append(
                    _whole_hash(contents[-1], {name: each[row] for name, each in page.fields.items()})
                )
        self._numbers = np.argsort(contents)
        self._contents, self._wholes = np.array(contents, np.uint64)[self._numbers], np.sort(wholes)
        as_packed = replace(index, sections=tuple(part._replace(annotations={}) for part in index.sections))
        self._readers = ClipReader(index), ClipReader(as_packed)

    def holds(self, clip: Clip) -> bool:
        members = (clip.members[name][1] for name in self._members)
        content = _content_hash(
            clip.key, [each.probe.digest if each.probe else each.hashes for each in members]
        )
        if is_among(self._wholes, _whole_hash(content, clip.fields)):  # The usual case, which reads no page.
            return True
        first, stop = (self._contents.searchsorted(np.uint64(content), side) for side in ("left", "right"))
        for number in self._numbers[first:stop].tolist():
            for reader in self._readers:
                shard, page, row = reader.place(number)
                fields = reader.page(shard, page).fields
                if all(name in fields and fields[name][row] == value for name, value in _values(clip.fields)):
                    return True
        return False


def _values(fields: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Without the path: the same file may be listed under another spelling of it."""
    return sorted((name, value) for name, value in fields.items() if value is not None and name != "path")


def _content_hash(key: str, files: list[int | bytes]) -> int:
    return value_hash(ascii((key.partition("~")[0], files)))


def _whole_hash(content: int, fields: Mapping[str, Any]) -> int:
    return value_hash(ascii((content, _values(fields))))
