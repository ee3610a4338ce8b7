"""Decoded audio as it passes between the modules of this package.

`Samples` are [frames, channels], in the type that the codec gave: float at full scale 1.0, or signed
integers that use their type's whole range. Conversion waits until the destination is known.
"""

from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError

Samples = NDArray[Any]
Floats = NDArray[np.float32]

# Some programs write floats at integer scale. Far larger values overflow when mixed or squared.
MAX_PEAK = 2.0**32
MAX_MP4_PADDING = 4096  # No lossy codec in MP4 has packets of more frames.

_SCALES = {size: np.float32(2.0 ** (1 - 8 * size)) for size in (1, 2, 4, 8)}


class Stream(NamedTuple):
    """A file being decoded from its start. Use it as a context manager."""

    extension: str
    rate: int
    channels: int
    lossy: bool
    claimed: int  # Frames according to the header, or 0 if it has no count to be trusted.
    blocks: Iterable[Samples] = ()  # None of them is empty.

    @staticmethod
    def begin(decoding: Generator[Any, None, None]) -> "Stream":
        """From a generator that yields a Stream with no blocks, and then the blocks."""
        head: Stream = next(decoding)
        return head._replace(blocks=decoding)

    def length(self, decoded: int) -> int:
        """The clip's frames among those that were decoded. A lossy MP4 ends inside its last packet."""
        is_padded = self.extension == "m4a" and self.lossy and 0 < decoded - self.claimed < MAX_MP4_PADDING
        return self.claimed if is_padded and self.claimed else decoded

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self.blocks, Generator):
            self.blocks.close()


def as_floats(samples: Samples) -> Floats:
    """The samples as contiguous float32, copied only if they are not that already."""
    if samples.dtype.kind == "f":
        return np.ascontiguousarray(samples, np.float32)
    scaled: Floats = np.multiply(samples, _SCALES[samples.itemsize], dtype=np.float32, order="C")
    return scaled


def channels_first(samples: Samples) -> Floats:
    floats = as_floats(samples.T)
    # Float WAV may still be a view of the caller's bytes.
    return floats if floats.flags.owndata else floats.copy()


def signed(samples: Samples) -> Samples:
    """Centre unsigned PCM on zero."""
    if samples.dtype.kind != "u":
        return samples
    centred: Samples = (samples ^ (1 << 8 * samples.itemsize - 1)).view(f"i{samples.itemsize}")
    return centred


def checked_peak(samples: Samples) -> float:
    """The largest magnitude, at full scale 1.0. Refuses values that would poison a model."""
    with np.errstate(invalid="ignore"):
        peak = max(float(samples.max()), -float(samples.min()))
    if samples.dtype.kind != "f":
        return peak * float(_SCALES[samples.itemsize])
    if not peak <= MAX_PEAK:
        raise DataError(
            f"the audio has non-finite (NaN, infinite) or absurdly large samples, such as {peak:g}; "
            "repair it or remove it"
        )
    return peak
