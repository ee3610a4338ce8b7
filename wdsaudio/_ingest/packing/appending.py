"""Finding the clips that a dataset has already, so that the same append can be run twice."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._format import CHUNK, Index, read_column, value_hash
from ..._format.pages import pages_of
from .keys import is_among
from .tars import Clip

logger = logging.getLogger("wdsaudio")


def only_new(clips: Iterable[tuple[int, Clip]], earlier: Index | None) -> Iterator[tuple[int, Clip]]:
    """Passes over the clips that the dataset has already, with the same name, content and packed columns."""
    stored, count, example = None, 0, ""
    for position, clip in clips:
        # Such a clip has come with a key that is taken, and so has a suffix.
        if earlier and "~" in clip.key:
            if stored is None:
                stored, keys = _stored_identities(earlier), np.sort(read_column(earlier, "key"))
            members = (clip.members[name][1] for name in earlier.schema.members)
            contents = [member.probe.digest if member.probe else member.hashes for member in members]
            if is_among(stored, _identity(clip.key, clip.fields, contents)):
                continue
            if is_among(keys, value_hash(clip.key.rpartition("~")[0])):
                count, example = count + 1, example or clip.key
        yield position, clip
    if count:
        logger.warning(
            "Clips whose key the dataset has already, with other audio or columns, are added under a new "
            f"key: {count:,}, such as {example!r}."
        )


def _identity(key: str, fields: Mapping[str, Any], contents: list[int | bytes]) -> int:
    """The same file may be listed under another spelling of its path."""
    columns = sorted((name, value) for name, value in fields.items() if value is not None and name != "path")
    return value_hash(ascii((key.partition("~")[0], columns, contents)))


def _stored_identities(index: Index) -> NDArray[np.uint64]:
    def identities() -> Iterator[int]:
        for page in pages_of(index):
            records = page.table[["rate", "digest", "first_hash", "size"]].tolist()
            contents = [
                d if rate else page.hashes(first, -(-size // CHUNK)) for rate, d, first, size in records
            ]
            for row, key in enumerate(page.keys):
                fields = {name: values[row] for name, values in page.fields.items()}
                yield _identity(key, fields, contents[row * page.width : (row + 1) * page.width])

    return np.sort(np.fromiter(identities(), np.uint64, index.clips))
