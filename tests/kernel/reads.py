"""Tables of reads for the kernel's `fill`, built without the loader."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import xxhash

from wdsaudio import _kernel
from wdsaudio._audio import flac_frames, mp3, wav
from wdsaudio._base.frames import output_frames

CHUNK = 16384
DONE = 0
UNTOUCHED = 7.0
_GAP = 3  # Floats around each row, which must stay untouched. It also keeps rows from being aligned.

needs_kernel = pytest.mark.skipif(not _kernel.available(), reason=_kernel.describe())


def layout_of(data):
    return (
        flac_frames.parse(data)
        or wav.parse(lambda start, stop: data[start:stop], len(data))
        or mp3.parse(data)
    )


def flipped(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


def checksums(data):
    hashes = [xxhash.xxh3_64_intdigest(data[at : at + CHUNK]) for at in range(0, len(data), CHUNK)]
    return np.array(hashes, "<u8").tobytes()


@dataclass
class Read:
    """Output frames `start` to `start + count` of a file. `fields` overrule those of its row in the table."""

    data: bytes
    start: int = 0
    count: int | None = None
    rates: tuple[int, int] = (1, 1)
    checked: bool = True
    source: bytes | None = None  # What the kernel gets in place of `data`, from which the index is made.
    seek: list[int] | None = None
    fields: dict = field(default_factory=dict)

    def row_and_page(self, filters):
        layout, (rate, out_rate) = layout_of(self.data), self.rates
        frames = self.fields.get("frames", layout.frames)
        count = output_frames(frames, rate, out_rate) - self.start if self.count is None else self.count
        margin = 0 if rate == out_rate else 128 * rate // min(self.rates)
        hashes, seek = checksums(self.data), np.array(self.seek or layout.seek, "<u4")
        row = dict.fromkeys(_kernel.READ.names, 0) | {
            "descriptor": _kernel.IN_MEMORY,
            "size": len(self.data),
            "hashes_at": 0 if self.checked else _kernel.UNCHECKED,
            "codec": layout.codec,
            "detail": layout.detail,
            "stored_frames": layout.frames,
            "stored_rate": layout.rate,
            "channels": layout.channels,
            "seek_at": len(hashes),
            "seek_words": len(seek),
            "frames": frames,
            "rate": rate,
            "filter": filters.index(self.rates) if margin else _kernel.NO_FILTER,
            "source_start": max(0, self.start * rate // out_rate - margin),
            "source_stop": min(frames, (self.start + count) * rate // out_rate + margin),
            "start": self.start,
            "out_channels": layout.channels,
        }
        row |= dict.fromkeys(("count", "period", "length", "width"), count)
        return row | self.fields, hashes + seek.tobytes()


def arguments(reads, spare=0, background=UNTOUCHED):
    """Those of `fill`, with one output for all reads that ends in `spare` more floats."""
    filters = sorted({read.rates for read in reads if read.rates[0] != read.rates[1]})
    rows, pages = zip(*(read.row_and_page(filters) for read in reads), strict=True)
    size = _GAP
    for row in rows:
        row["out_offset"], row["out_stride"] = size, row["width"] + _GAP
        size += row["out_channels"] * row["out_stride"]
    return [
        np.array([tuple(row.values()) for row in rows], _kernel.READ),
        bytearray(len(reads)),
        [np.full(size + spare, background, np.float32)],
        list(pages),
        [read.data if read.source is None else read.source for read in reads],
        [_kernel.resampling_filter(*rates) for rates in filters],
    ]


def attempt(reads, spare=0):
    """For each read, floats [channels, width], or None if the kernel left it to Python."""
    table, statuses, (output,), *_ = given = arguments(reads, spare)
    _kernel.run("fill", *given)
    results = []
    for row, status in zip(table, statuses, strict=True):
        rows = output[row["out_offset"] :][: row["out_channels"] * row["out_stride"]]
        audio = rows.reshape(-1, row["out_stride"])[:, : row["width"]]
        results.append(audio.copy() if status == DONE else None)
        audio[:] = UNTOUCHED
    assert (output == UNTOUCHED).all(), "the kernel wrote outside a read's rows"
    return results


def fill(reads, spare=0):
    results = attempt(reads, spare)
    assert [at for at, result in enumerate(results) if result is None] == [], "these were left to Python"
    return results


def random_span(data, random, **settings):
    frames = output_frames(layout_of(data).frames, *settings.get("rates", (1, 1)))
    start = int(random.integers(frames))
    return Read(data, start, int(random.integers(1, frames - start + 1)), **settings)


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual.view(np.uint32), np.asarray(expected, np.float32).view(np.uint32))
