"""How the plan names clips, and cuts a dataset into blocks of neighbouring ones."""

from collections.abc import Sequence

import numpy as np

from .._base.hashing import Ints
from .._format import BLOCK_BYTES, Index

# A clip's id is its dataset's place in the list, shifted, plus its number there: an append changes none.
SOURCE_SHIFT = 40
CLIP_MASK = (1 << SOURCE_SHIFT) - 1

_FEWEST_BLOCKS = 256
_BUFFER_BLOCKS = 64


def block_bounds(index: Index) -> Ints:
    """The first clip of each block, then the total.

    A block is a page of the index. A small dataset has smaller ones, so that every rank still gets many.
    """
    page_clips = np.array([shard.page_clips for shard in index.shards])
    pieces = max(1, _FEWEST_BLOCKS * BLOCK_BYTES // index.size)
    block_clips = -(-page_clips // pieces)
    starts = np.array(index.starts)
    counts = -(-np.diff(starts) // block_clips)
    bounds = np.arange(counts.sum() + 1)
    bounds[:-1] *= np.repeat(block_clips, counts)
    bounds[:-1] += np.repeat(starts[:-1] - (np.cumsum(counts) - counts) * block_clips, counts)
    bounds[-1] = starts[-1]
    return bounds


def default_buffer(indexes: Sequence[Index]) -> int:
    """The clips in 64 full blocks, or 64 clips if they are larger than blocks."""
    clips, size = sum(index.clips for index in indexes), sum(index.size for index in indexes)
    return max(_BUFFER_BLOCKS, _BUFFER_BLOCKS * BLOCK_BYTES * clips // size)
