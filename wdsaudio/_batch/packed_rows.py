"""The keys of a batch whose clips lie end to end in one row."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.hashing import Ints
from .buffers import Buffers


def packed_keys(widths: Ints, buffers: Buffers) -> dict[str, Any]:
    """What variable-length attention needs to keep clips of these lengths apart."""
    ends = widths.cumsum()
    array, tensor = buffers.take(1, int(ends[-1]))
    positions = array.view(np.int32)[0].data
    counting = _counting(int(widths.max()).bit_length()).data
    for end, width in zip(ends.tolist(), widths.tolist(), strict=True):
        positions[end - width : end] = counting[:width]
    return {
        "cu_seqlens": torch.from_numpy(np.append(0, ends).astype(np.int32)),
        "position_ids": tensor.view(torch.int32),
        "max_seqlen": int(widths.max()),
    }


@lru_cache(maxsize=4)
def _counting(bits: int) -> NDArray[np.int32]:
    return np.arange(1 << bits, dtype=np.int32)
