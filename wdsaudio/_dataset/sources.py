"""Turning what a user names (folders, URLs, patterns, lists) into indexes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.errors import NotFoundError, SettingsError
from .._base.extensions import is_audio_name
from .._format import Index, open_index
from .._format.locations import expand
from .._storage import open_store, split
from .._storage.locations import Location

_TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")


def open_indexes(locations: Sequence[Location], options: Mapping[str, Any] | None) -> list[Index]:
    """One index for each dataset. Bare tars, together, are one dataset."""
    for location in locations:
        if not isinstance(location, str | os.PathLike):
            raise SettingsError(
                f"A source is a folder, index.json, URL, brace pattern or Dataset; got {location!r}."
            )
    texts = [os.fspath(location) for location in locations]
    if texts and all(is_audio_name(text) and os.path.isfile(text) for text in texts):
        raise NotFoundError(
            f"{texts[0]} is an audio file, and not a packed dataset. Pack a list of such paths on the way, "
            'which a second run finds done: wdsaudio.Loader(wdsaudio.pack(paths, "shards/"), ...)'
        )
    if all(map(names_tars, texts)):
        from .._ingest.foreign import open_unindexed

        return [open_unindexed(texts, options)]
    if len(texts) > 1:
        return [index for text in texts for index in open_indexes([text], options)]
    return [_open(text, options) for text in expand(texts[0])]


def names_tars(text: str) -> bool:
    return split(text)[1].lower().endswith(_TAR_ENDINGS) and not os.path.isdir(text)


def _open(location: str, options: Mapping[str, Any] | None) -> Index:
    folder, name = split(location)
    if name.endswith(".json") and not os.path.isdir(location):
        return open_index(open_store(folder, options), name)
    try:
        return open_index(open_store(location, options))
    except NotFoundError:
        from .._ingest.foreign import explain_audio_folder

        explain_audio_folder(location)
        raise
