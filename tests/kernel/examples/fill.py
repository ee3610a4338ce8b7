from itertools import product

import numpy as np

from wdsaudio import _kernel

from ..clips import SIGNALS, by_libsndfile, signal
from ..flac_writer import write_flac
from ..reads import Read, arguments, flipped, random_span

RATES = [(8000, 16000), (48000, 16000), (17600, 16000), (15200, 16000), (16800, 16000), (13000, 16000)]


def call(reads, spare=0):
    _kernel.run("fill", *arguments(reads, spare, background=0))


def make_calls():
    random = np.random.default_rng(0)
    files = [
        write_flac(signal(name, depth, channels, 150, random), depth, random.choice([18, 64, 128]), random)
        for name, (depth, channels) in product(SIGNALS, [(12, 3), (16, 1), (16, 2), (24, 2)])
    ]
    files += [by_libsndfile(signal("tones", 16, channels, 700, random), 16) for channels in (1, 2)]
    for subtype, endian in product(
        ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"], ["LITTLE", "BIG"]
    ):
        samples = signal("noise", 32, random.integers(1, 4), 100, random)
        files.append(by_libsndfile(samples, 32, "WAV", subtype, endian=endian))

    for at, data in enumerate(files):
        call([Read(data, checked=at % 4 == 0)])
    for data in files[::6]:
        fields = {"out_channels": random.integers(1, 5), "period": 160, "length": 400, "width": 410}
        call([Read(data, 3, 90, checked=False, fields=fields)], spare=1 << 19)
        call([Read(data, 0, 1)])
    for rates, data in zip(RATES, files[::8], strict=True):
        call([Read(data, rates=rates, checked=False)])
    call([Read(data, checked=False) for data in files[:8]])
    call([Read(files[1], checked=False, source=flipped(files[1], 500))])

    for name, depth, channels in product(SIGNALS[:4], [16, 24], [1, 2]):
        files.append(by_libsndfile(signal(name, depth, channels, 20_000, random), depth))
    reads = [Read(data) for data in files]
    for rates in [*RATES, (44100, 16000)]:
        reads += [random_span(data, random, rates=rates, fields={"out_channels": 1}) for data in files[::5]]
        reads.append(Read(files[-1], rates=rates))
    call(reads)
