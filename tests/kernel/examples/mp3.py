from itertools import product

import numpy as np

from ..clips import by_lame, signal
from ..mp3_writer import MODES, RATES, write_mp3
from ..reads import Read, random_span
from .fill import call

MONO = {"out_channels": 1}


def make_calls():
    random = np.random.default_rng(0)
    files = [write_mp3(rate, mode, 10, random) for rate, mode in product(RATES, MODES)]
    files += [by_lame(signal("bursts", 16, 2, 12_000, random), rate, b=32_000) for rate in (44100, 16000)]
    for at, data in enumerate(files):
        call([random_span(data, random, checked=at % 8 == 0, fields=MONO if at % 2 else {})])
    for data, rates in zip(files[2::6], [(36000, 16000), (24000, 16000), (8000, 16000)] * 2, strict=False):
        call([Read(data, rates=rates, checked=False, fields=MONO)])

    files += [write_mp3(44100, "joint", 60, random), by_lame(signal("silence", 16, 2, 5000, random), 48000)]
    reads = [Read(data) for data in files]
    for rates in (48000, 16000), (44100, 16000), (24000, 16000):
        reads += [random_span(data, random, rates=rates, fields=MONO) for data in files[::-3]]
        reads.append(Read(files[-2], rates=rates))
    call(reads)
