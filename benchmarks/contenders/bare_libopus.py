"""No loader: one process a core gives packets to the libopus inside PyAV, which decodes at the job's rate.

The packets are in memory and already parsed, and a loop in C passes them on. A crop gets the least pre-roll
that the standard allows, and is not cut to the frame. No loader that uses libopus can be much quicker.
"""

import ctypes
import random
from collections import deque
from functools import cache
from itertools import repeat
from pathlib import Path

import av
import av.codec.codec
import numpy as np

from ..corpora import Corpus
from ..jobs import BATCH_SECONDS, Job
from . import Epochs, files, floor
from .libraries import Samples

PACKETS_A_SECOND, PRE_ROLL_PACKETS, LEAD_IN = 50, 4, 312  # as in every clip of the corpora

prepare = files.prepare


@cache
def packets_of(path: str) -> list[bytes]:
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux() if packet.size]


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    libopus = ctypes.CDLL(av.codec.codec.__file__)
    state = ctypes.create_string_buffer(libopus.opus_decoder_get_size(1))
    clips, step = list(map(packets_of, corpus.paths)), job.rate // PACKETS_A_SECOND
    decoded = np.zeros(BATCH_SECONDS * job.rate, np.float32)
    places = [ctypes.c_void_p(decoded.ctypes.data + 4 * at) for at in range(0, len(decoded), step)]

    def fill(row: Samples, number: int) -> None:
        packets, skipped = clips[number], LEAD_IN * job.rate // 48000
        if job.frames and (spare := len(packets) - job.frames // step - PRE_ROLL_PACKETS) > 0:
            first = random.randrange(spare)
            packets, skipped = packets[first : len(packets) - spare + first], PRE_ROLL_PACKETS * step
        libopus.opus_decoder_init(state, job.rate, 1)
        arguments = repeat(state), packets, map(len, packets), places, repeat(step), repeat(0)
        deque(map(libopus.opus_decode_float, *arguments), maxlen=0)
        samples = decoded[skipped:][: min(len(row), corpus.frames_at(number, job.rate))]
        row[: len(samples)] = samples
        row[len(samples) :] = np.resize(samples, len(row) - len(samples)) if job.frames else 0

    return floor.in_processes(job, corpus, workers, fill)
