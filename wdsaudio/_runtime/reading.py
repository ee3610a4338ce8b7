"""Setting up how each dataset is read: window by window, or by blocks ahead of the plan."""

import logging
import os
from collections.abc import Sequence

import numpy as np

from .._base.arguments import one_of, refuse
from .._base.sizes import parse_size
from .._batch.fields import Fields
from .._dataset.selection import Selection
from .._format import BLOCK_BYTES, ClipReader
from .._format.blocks import block_bounds
from .._storage import Cache
from .fetch import FetchRules

_log = logging.getLogger("wdsaudio")
_WASTEFUL_SHARE = 0.5
_FEWEST_PAGES = 256


def open_readers(
    selections: Sequence[Selection],
    buffered_clips: int,
    cache_dir: str | os.PathLike[str] | None,
    cache_size: int | str | None,
) -> list[ClipReader]:
    refuse(
        (cache_dir is None) != (cache_size is None), 'Give both cache_dir and cache_size (such as "100GB").'
    )
    cache = Cache(cache_dir, parse_size(cache_size, "cache_size")) if cache_dir and cache_size else None
    readers = []
    for selection in selections:
        # Room for the pages of a few buffers, or every clip would read its page again.
        pages = sum(shard.pages for shard in selection.index.shards)
        capacity = max(_FEWEST_PAGES, 3 * buffered_clips * pages // max(1, len(selection)))
        readers.append(ClipReader(selection.index, cache, min(capacity, _FEWEST_PAGES + 3 * buffered_clips)))
    return readers


def fetch_rules(
    selections: Sequence[Selection],
    readers: Sequence[ClipReader],
    fields: Fields,
    fetch: str,
    memory_budget: int | str,
    crops: bool,
    balanced: bool,
) -> FetchRules | None:
    one_of("fetch", fetch, ("auto", "blocks", "windows"))
    budget = parse_size(memory_budget, "memory_budget")
    members = {
        source: list(fields.members[source].values())
        for source, reader in enumerate(readers)
        if fetch == "blocks" or (fetch == "auto" and (reader.index.remote or reader.cached))
    }
    for source in members:
        _warn_if_wasteful(selections[source], balanced)
    largest_clip = BLOCK_BYTES if crops else max(BLOCK_BYTES, budget // 16)
    # Balancing draws each class's clips of a block at another time, so no rank has a block to itself.
    claimed = [np.empty(0, np.int64) if balanced else selection.clips for selection in selections]
    return FetchRules(readers, members, claimed, budget, largest_clip) if members else None


def _warn_if_wasteful(selection: Selection, balanced: bool) -> None:
    cause = "balance=True takes few clips from each block" if balanced else None
    if selection.clips is not None and len(selection):
        bounds = block_bounds(selection.index)
        touched = np.diff(np.searchsorted(selection.clips, bounds)) > 0
        share = len(selection) / np.diff(bounds)[touched].sum()
        if share < _WASTEFUL_SHARE:
            cause = f"the chosen clips are {share:.0%} of the blocks that they lie in"
    if cause:
        _log.warning(
            "Reads from %s will be small and many, because %s. For full speed use cache_dir, or pack the "
            "wanted clips as datasets of their own.",
            selection.index.location,
            cause,
        )
