"""One read of a clip, as the loader would put it in a table."""

import numpy as np

from wdsaudio import _kernel
from wdsaudio._audio import choose_decoders
from wdsaudio._batch.cropping import Crops, aim


def kernel_arguments(clip, out_rate, start, count):
    """Those of `fill`, for `count` frames from `start` at `out_rate`."""
    layout = clip.layout
    reads = _kernel.read_from_memory(
        size=layout.size,
        codec=layout.codec,
        detail=layout.detail,
        stored_frames=layout.frames,
        seek_words=len(layout.seek),
        **dict.fromkeys(("channels", "out_channels"), layout.channels),
        **dict.fromkeys(("width", "out_stride"), count),
    )
    crops = Crops(*np.array([[start + count], [start], [count]]))
    aim(reads, np.array([layout.frames]), np.array([layout.rate]), out_rate, crops, crops.lengths)
    choose_decoders(reads, out_rate, exact=False)
    rate = int(reads["rate"][0])
    filters = [] if rate == out_rate else [_kernel.resampling_filter(rate, out_rate)]
    reads["filter"] = 0 if filters else _kernel.NO_FILTER
    output = np.zeros((layout.channels, count), np.float32)
    return reads, bytearray(1), [output], [layout.seek.tobytes()], [clip.data], filters
