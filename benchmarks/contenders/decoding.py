"""Window decoding for the peers that leave it to their user: the same tuned code for all of them.

Only the crop is decoded, straight into the batch where it can be, by the quickest way found for each codec:
dr_flac for FLAC, the bare samples for WAV, and soundfile for MP3. All of them release the GIL.
"""

import io
import os
import random
import threading
from collections.abc import Callable
from math import gcd
from typing import Any

import numpy as np
import soundfile
import soxr
from miniaudio import ffi, lib
from numpy.typing import NDArray

from ..corpora import Corpus
from ..jobs import Job

Samples = NDArray[np.float32]
# Fills [frames] or [frames, channels] from a path or bytes, starting at a frame.
Reader = Callable[[Any, int, Samples], None]

PCM_SCALE = np.float32(2**-15)
WAV_HEADER = 44  # bytes, in every clip of the corpora
SOXR_LAG = 2048  # more output frames than a stream holds back, at the rates of the jobs


def read_pcm(source: str | bytes, start: int, out: Samples) -> None:
    """Mono 16-bit WAV, for a user who knows the files so well that no header need be parsed."""
    offset = WAV_HEADER + 2 * start
    if isinstance(source, str):
        file = os.open(source, os.O_RDONLY)
        source, offset = os.pread(file, 2 * len(out), offset), 0
        os.close(file)
    np.multiply(np.frombuffer(source, "<i2", len(out), offset), PCM_SCALE, out=out)


def read_soundfile(source: str | bytes, start: int, out: Samples) -> None:
    with soundfile.SoundFile(source if isinstance(source, str) else io.BytesIO(source)) as file:
        if start:
            file.seek(start)
        file.read(out=out, fill_value=0)


def read_dr_flac(source: str | bytes, start: int, out: Samples) -> None:
    """Through miniaudio's C bindings. Of a file, only what the seek and the crop touch is read."""
    if isinstance(source, str):
        flac = lib.ma_dr_flac_open_file(os.fsencode(source), ffi.NULL)
    else:
        flac = lib.ma_dr_flac_open_memory(source, len(source), ffi.NULL)
    lib.ma_dr_flac_seek_to_pcm_frame(flac, start)
    frames = lib.ma_dr_flac_read_pcm_frames_f32(flac, len(out), ffi.from_buffer("float[]", out))
    lib.ma_dr_flac_close(flac)
    if frames != len(out):
        raise ValueError(f"dr_flac gave {frames} of {len(out)} frames")


READERS: dict[str, Reader] = {"wav": read_pcm, "flac": read_dr_flac, "mp3": read_soundfile}


class Resampler(threading.local):
    """One soxr stream a thread, which runs on from clip to clip with silence between them.

    Building soxr's filter takes about as long as resampling a crop, and `clear()` would build it again.
    """

    def __init__(self, rate: int, out_rate: int) -> None:
        self.rate, self.out_rate = rate, out_rate
        self.stream = soxr.ResampleStream(rate, out_rate, 1)
        self.period = rate // gcd(rate, out_rate)  # A clip must begin where both clocks tick together.
        self.owed = 0  # output frames of earlier silence that are still in the stream

    def blank(self, frames: int) -> Samples:
        """Room for a clip, followed by the silence that pushes it through the stream."""
        length = frames + SOXR_LAG * self.rate // self.out_rate
        samples = np.empty(length + -length % self.period, np.float32)
        samples[frames:] = 0
        return samples

    def resample(self, samples: Samples, out: Samples) -> None:
        """Fills `out` from an array that `blank` gave."""
        resampled = self.stream.resample_chunk(samples)
        out[:] = resampled[self.owed : self.owed + len(out)]
        self.owed += len(samples) * self.out_rate // self.rate - len(resampled)


class Decoder:
    """Knows each clip's length beforehand, as a user with a good manifest does."""

    def __init__(self, job: Job, corpus: Corpus, read: Reader | None = None) -> None:
        self.read = read or READERS[corpus.extension]
        self.job, self.corpus = job, corpus
        self.resampler = Resampler(corpus.rate, job.rate) if corpus.rate != job.rate else None
        self.mean = np.full(corpus.channels, 1 / corpus.channels, np.float32)

    def shape(self, numbers: list[int]) -> tuple[int, int, int]:
        return len(numbers), 1, self.job.frames or max(self.corpus.frames[number] for number in numbers)

    def fill(self, row: Samples, source: str | bytes, number: int) -> None:
        frames, rate = self.corpus.frames[number], self.corpus.rate
        wanted = min(frames, len(row) * rate // self.job.rate)
        start = random.randint(0, frames - wanted)
        filled = wanted * self.job.rate // rate
        if self.resampler:
            samples = self.resampler.blank(wanted)
            self._read_mono(source, start, samples[:wanted])
            self.resampler.resample(samples, row[:filled])
        else:
            self._read_mono(source, start, row[:filled])
        if self.job.seconds is None:
            row[filled:] = 0
        elif filled < len(row):
            copies, rest = divmod(len(row), filled)
            row[filled : copies * filled].reshape(-1, filled)[:] = row[:filled]
            row[copies * filled :] = row[:rest]

    def _read_mono(self, source: str | bytes, start: int, out: Samples) -> None:
        if self.corpus.channels == 1:
            self.read(source, start, out)
        else:
            channels = np.empty((len(out), self.corpus.channels), np.float32)
            self.read(source, start, channels)
            np.matmul(channels, self.mean, out=out)  # many times quicker than mean(axis=1)
