"""The kernel's resampler beside soxr HQ, on one core: time for a clip, and the largest difference.

Both take whole clips of full-scale noise, as floats in memory, and write them into a batch. Each gets its
best of several turns, in CPU time. soxr is timed in both of its ways, and the faster counts.
"""

import argparse
from collections.abc import Callable
from time import thread_time

import numpy as np
import soxr

from wdsaudio import _kernel
from wdsaudio._audio.layout import PCM
from wdsaudio._base.frames import output_frames

from .tables import print_table

FLOATS = 16 | 4  # The `detail` of PCM that is little-endian floats from its first byte.
CASES = [  # Title, rate, new rate, seconds.
    ("44.1 to 16 kHz", 44100, 16000, 3),
    ("48 to 16 kHz", 48000, 16000, 3),
    ("22.05 to 24 kHz", 22050, 24000, 3),
    ("8 to 16 kHz", 8000, 16000, 3),
    ("8 to 16 kHz, short clips", 8000, 16000, 0.44),
    ("speed 0.9 at 16 kHz", 14400, 16000, 3),
    ("speed 1.1 at 16 kHz", 17600, 16000, 3),
]


def by_kernel(clips: np.ndarray, rate: int, out_rate: int, batch: np.ndarray) -> Callable[[], None]:
    (count, frames), width = clips.shape, batch.shape[1]
    fields = dict.fromkeys(("stored_frames", "frames", "source_stop"), frames)
    fields |= dict.fromkeys(("count", "period", "length", "width", "out_stride"), width)
    fields |= {"size": 4 * frames, "codec": PCM, "detail": FLOATS, "channels": 1, "out_channels": 1}
    reads = _kernel.read_from_memory(rate=rate, filter=0, **fields).repeat(count)
    reads["out_offset"] = width * np.arange(count)
    filters, statuses = [_kernel.resampling_filter(rate, out_rate)], bytearray(count)

    def work() -> None:
        _kernel.run("fill", reads, statuses, [batch], [b""] * count, list(clips), filters)
        assert not any(statuses)

    return work


def by_soxr(clips: np.ndarray, rate: int, out_rate: int, batch: np.ndarray) -> list[Callable[[], None]]:
    stream = soxr.ResampleStream(rate, out_rate, 1)

    def afresh() -> None:
        for clip, row in zip(clips, batch, strict=True):
            row[:] = soxr.resample(clip, rate, out_rate)

    def reusing_a_stream() -> None:
        for clip, row in zip(clips, batch, strict=True):
            stream.clear()
            row[:] = stream.resample_chunk(clip, last=True)

    return [afresh, reusing_a_stream]


def seconds_of(work: Callable[[], object]) -> float:
    start = thread_time()
    work()
    return thread_time() - start


def compare(rate: int, out_rate: int, seconds: float, count: int, turns: int) -> list[str]:
    clips = np.random.default_rng(0).uniform(-1, 1, (count, round(rate * seconds))).astype(np.float32)
    ours, theirs = np.zeros((2, count, output_frames(clips.shape[1], rate, out_rate)), np.float32)
    _kernel.resampling_filter.cache_clear()
    preparation = seconds_of(lambda: _kernel.resampling_filter(rate, out_rate))
    works = [by_kernel(clips, rate, out_rate, ours), *by_soxr(clips, rate, out_rate, theirs)]
    kernel, *others = np.min([[seconds_of(work) for work in works] for _ in range(turns)], axis=0) / count
    return [
        f"{kernel * 1e6:,.0f} µs",
        f"{min(others) * 1e6:,.0f} µs",
        f"{min(others) / kernel:.1f}x",
        f"{np.abs(ours - theirs).max():.1e}",
        f"{preparation * 1e3:.0f} ms",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=32)
    parser.add_argument("--turns", type=int, default=30)
    options = parser.parse_args()
    if not _kernel.available():
        parser.error(f"there is {_kernel.describe()}")
    print_table(
        f"Batches of {options.clips} clips of 3 s (short: 0.44 s), {_kernel.describe()}",
        ["Resampling", "kernel", "soxr HQ", "lead", "largest difference", "measuring the filter, once"],
        [[title, *compare(*case, options.clips, options.turns)] for title, *case in CASES],
    )


if __name__ == "__main__":
    main()
