"""Giving seek tables to the clips of a dataset that was made before their codecs had any."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._audio import AudioLayout, agrees_with_index, may_gain_table, probe
from .._base.errors import DataError
from .._base.progress import progress_bar
from .._base.threads import map_in_order, worker_count
from .._format import ClipReader, Index, Shard
from .._format.pages import parse_page
from .._format.revising import revised_body, write_revised
from .._storage.locations import Location
from .committing import commit, editable_index

logger = logging.getLogger("wdsaudio")
_COMMIT_SECONDS = 60  # So that an interrupted run over terabytes loses little.


class _Revision(NamedTuple):
    """What became of one page."""

    body: bytes
    gained: int
    different: list[str]  # Keys of clips that no longer decode to the length that the index holds.


def add_seek_tables(
    dataset: Location, *, num_workers: int | None = None, storage_options: Mapping[str, Any] | None = None
) -> int:
    """Returns how many audio files gained a table."""
    index, workers = editable_index(dataset, storage_options), worker_count(num_workers)
    revise = partial(_revise, ClipReader(index, page_bytes=1 << 20, fields=()))
    revised: dict[Shard, list[bytes]] = {}
    gained, different, committed = 0, [], time.monotonic()
    with (
        closing(index.store),
        closing(map_in_order(revise, _pages(index), workers)) as pages,
        progress_bar() as show,
    ):
        for done, shard in enumerate(index.shards, 1):
            revisions = list(islice(pages, shard.pages))
            different += [key for revision in revisions for key in revision.different]
            if count := sum(revision.gained for revision in revisions):
                revised[shard] = [revision.body for revision in revisions]
                gained += count
            if revised and (done == len(index.shards) or time.monotonic() > committed + _COMMIT_SECONDS):
                commit(index, partial(_with_revised, revised))
                revised.clear()
                committed = time.monotonic()
            show("Reading shards", done, len(index.shards))
    if different:
        logger.warning(
            f"{len(different):,} clips, such as {different[:5]}, now decode to another length than when they "
            "were packed, and get no table. Pack them again."
        )
    return gained


def _with_revised(bodies: dict[Shard, list[bytes]], index: Index) -> Index:
    shards = (
        write_revised(index.store, shard, bodies[shard]) if shard in bodies else shard
        for shard in index.shards
    )
    return replace(index, shards=tuple(shards))


def _pages(index: Index) -> Iterator[tuple[tuple[int, int], int]]:
    for number, shard in enumerate(index.shards):
        yield from (((number, page), shard.page_size) for page in range(shard.pages))


def _revise(reader: ClipReader, place: tuple[int, int]) -> _Revision:
    page, layouts, different = reader.page(*place), dict[int, AudioLayout](), []
    table = page.table
    lacks_table = may_gain_table(table["codec"], table["detail"], table["seek_words"])
    for number in np.flatnonzero(lacks_table & (table["size"] > 0)).tolist():  # Absent audio has size 0.
        row, member = divmod(number, page.width)
        if member >= len(reader.index.schema.audio):
            continue
        try:
            found = probe(bytes(reader.encoded(page, row, member)))
        except DataError as error:
            raise reader.blame(page, row, error) from None
        layout, record = found.layout, table[number]
        if not agrees_with_index(found, *record[["frames", "rate", "channels"]].item()):
            different.append(page.keys[row])
        elif (layout.codec, layout.detail, len(layout.seek)) != (record["codec"], 0, 0):
            layouts[number] = layout
    size = page.shard.page_size
    stored = bytes(reader.index.store.read(page.shard.sidecar, page.number * size, (page.number + 1) * size))
    parse_page(reader.index.store, page.shard, page.number, stored)  # Damage must not get a new checksum.
    return _Revision(revised_body(stored, layouts), len(layouts), different)
