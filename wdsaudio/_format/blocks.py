"""Blocks: the runs of neighbouring clips that an epoch shuffles, and that one request reads."""

import numpy as np

from .._base.hashing import Ints
from .index import Index
from .pages import BLOCK_BYTES

_FEWEST_BLOCKS = 256


def block_bounds(index: Index) -> Ints:
    """The first clip of each block, then the total.

    A block is a page of the index. A small dataset has smaller ones, so that every rank still gets many.
    """
    page_clips = index.of_shards("page_clips")
    pieces = max(1, _FEWEST_BLOCKS * BLOCK_BYTES // index.size)
    block_clips = -(-page_clips // pieces)
    starts = np.array(index.starts)
    counts = -(-np.diff(starts) // block_clips)
    bounds = np.arange(counts.sum() + 1)
    bounds[:-1] *= np.repeat(block_clips, counts)
    bounds[:-1] += np.repeat(starts[:-1] - (np.cumsum(counts) - counts) * block_clips, counts)
    bounds[-1] = starts[-1]
    return bounds
