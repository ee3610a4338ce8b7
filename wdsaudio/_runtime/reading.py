"""Setting up how each dataset is read: crop by crop, or by blocks ahead of the plan."""

import logging
import os
import shlex
from collections.abc import Sequence

import numpy as np

from .._base.arguments import parse_size
from .._batch.layout import Layout
from .._batch.locate import Locator
from .._dataset.selection import Selection
from .._format import BLOCK_BYTES, ClipReader, block_bounds
from .._format.pages import weight_of
from .._storage import Cache
from .fetch import FetchRules

_log = logging.getLogger("wdsaudio")
_WASTEFUL_SHARE = 0.5
_SCATTERED_SHARE = 0.25
_FEWEST_PAGES = 256
_PAGE_CACHE_BYTES = 256 << 20
_BRIDGED_GAP = 1 << 15


def open_readers(
    selections: Sequence[Selection],
    layout: Layout,
    buffered_clips: int,
    cache_dir: str | os.PathLike[str] | None,
    cache_size: int | str | None,
) -> list[ClipReader]:
    cache = Cache(cache_dir, parse_size(cache_size, "cache_size")) if cache_dir and cache_size else None
    fields = layout.stored_fields()
    needs = [_page_bytes(selection, len(fields), buffered_clips) for selection in selections]
    share = min(1, _PAGE_CACHE_BYTES / sum(needs))
    return [
        ClipReader(
            selection.index,
            cache,
            int(need * share),
            [*fields, *(name for name, shown in selection.source.renamed.items() if shown in fields)],
            not _skips_audio(selection, layout),
            arrays=layout.members(),
        )
        for selection, need in zip(selections, needs, strict=True)
    ]


def _page_bytes(selection: Selection, fields: int, buffered_clips: int) -> int:
    """Room for the pages of a few shuffle buffers, or every clip would read its page again."""
    page_clips, page_sizes = map(selection.index.of_shards, ("page_clips", "page_size"))
    counts = -(-selection.index.of_shards("clips") // page_clips)
    pages = int(counts.sum())
    kept = min(
        max(_FEWEST_PAGES, 3 * buffered_clips * pages // max(1, len(selection))),
        _FEWEST_PAGES + 3 * buffered_clips,
    )
    weight = int((counts * weight_of(page_sizes, page_clips, fields)).sum())
    return 2 * weight * kept // pages  # Twice, for annotated fields.


def _skips_audio(selection: Selection, layout: Layout) -> bool:
    return bool(selection.index.schema.audio) and not layout.fields.audio


def fetch_rules(
    selections: Sequence[Selection],
    locator: Locator,
    layout: Layout,
    fetch: str,
    memory_budget: int | str,
    scattered: bool,
    exact_crops: bool,
) -> FetchRules | None:
    budget = parse_size(memory_budget, "memory_budget")
    wanted = [
        list(map(locator.members.index, layout.members(role))) for role in range(len(layout.role_fields))
    ]
    members = {
        source: [tuple(member for member in own if places[member] >= 0) for own in wanted]
        for source, (reader, places) in enumerate(zip(locator.readers, locator.places, strict=True))
        if fetch == "blocks" or (fetch == "auto" and (reader.index.remote or reader.cached))
    }
    members = {source: by_role for source, by_role in members.items() if any(by_role)}
    for source in members:
        _warn_if_wasteful(selections[source], scattered)
    is_cut = layout.fitting.frames or layout.fitting.max_frames or locator.excerpts
    largest_clip = BLOCK_BYTES if is_cut else max(BLOCK_BYTES, budget // 16)
    # A scattered order draws a block's clips at many times, so no rank has a block to itself.
    claimed = [
        np.empty(0, np.int64) if scattered else None if selection.excerpts else selection.clips
        for selection in selections
    ]
    chooses_audio = layout.has_stems or any(_skips_audio(selection, layout) for selection in selections)
    gap = 0 if chooses_audio else _BRIDGED_GAP
    return FetchRules(locator, members, claimed, budget, gap, largest_clip, exact_crops) if members else None


def _warn_if_wasteful(selection: Selection, scattered: bool) -> None:
    cause = "balance and weights by clip take few clips from each block" if scattered else None
    if selection.clips is not None and len(selection) and not selection.excerpts:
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


def warn_if_ungrouped(selection: Selection, column: str, stored_name: str, kind: str) -> None:
    """Groups and partners bring a value's clips together, which costs little if they lie together."""
    if not selection.index.remote or selection.excerpts or not len(selection):
        return
    values = selection.value_hashes(stored_name)
    distinct, runs = len(np.unique(values)), 1 + np.count_nonzero(values[1:] != values[:-1])
    # Of the clips that could follow one with their value, this many do not.
    if runs - distinct > _SCATTERED_SHARE * (len(values) - distinct):
        _log.warning(
            "Reads from %s will be small and many, because %s needs clips with the same %r, and those are "
            "not stored together. For full speed, copy the dataset with `wdsaudio pack --group-by %s`.",
            selection.index.location,
            kind,
            column,
            shlex.quote(column),
        )
