"""What a 3 s crop of lossy and telephone audio costs: against a plain loop, and in an hour against 10 s.

    python -m benchmarks.crops [--crops 96] [--minutes 60]

Every figure is CPU time a crop on one core, delivered at 16 kHz: the least of nine turns. wdsaudio reads its
shards from the page cache and checks them. The plain loop has each file in memory, knows its length, seeks
with whichever of soundfile, PyAV and torchcodec is quickest for the codec, and resamples with soxr.
The first run also spends some minutes on encoding the long clips.
"""

import argparse
import io
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import soundfile
import soxr
import torch
from numpy.typing import NDArray

import wdsaudio

from . import corpora
from .tables import print_table

Samples = NDArray[np.float32]

RATE, SECONDS, BATCH_SIZE, TURNS = 16000, 3, 32, 9
SHORT_SECONDS, SHORT_CLIPS = 10, 32
# What RFC 7845 asks a player to decode before the place that it seeks. It also covers an AAC frame.
PRE_ROLL_SECONDS = 0.08


def _by_libsndfile(audio: Samples, rate: int, **options: Any) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, audio, rate, **options)
    return file.getvalue()


def _by_ffmpeg(audio: Samples, rate: int, container: str, encoder: str, kbps: int, **options: str) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        track: Any = output.add_stream(encoder, rate=rate, layout="mono", options=options)
        track.codec_context.bit_rate = 1000 * kbps
        for start in range(0, len(audio), rate):
            frame = av.AudioFrame.from_ndarray(audio[None, start : start + rate], "flt", "mono")
            frame.sample_rate, frame.pts = rate, start
            output.mux(track.encode(frame))
        output.mux(track.encode(None))
    return file.getvalue()


def _vorbis(audio: Samples, rate: int) -> bytes:
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", rate, 1, format="OGG") as output:
        for start in range(0, len(audio), rate):  # libsndfile overflows its stack on one long write.
            output.write(audio[start : start + rate])
    return file.getvalue()


class Codec(NamedTuple):
    name: str
    rate: int
    encode: Callable[[Samples, int], bytes]


_opus = partial(_by_ffmpeg, container="ogg", encoder="libopus", compression_level="2")
_aac = partial(_by_ffmpeg, container="mp4", encoder="aac", kbps=48, aac_coder="fast")
CODECS = {
    "mp3": Codec("MP3, 48 kHz", 48000, partial(_by_ffmpeg, container="mp3", encoder="libmp3lame", kbps=64)),
    "m4a": Codec("M4A, 16 kHz", 16000, partial(_aac, aac_pns="0")),
    "noisy-m4a": Codec("M4A, 44.1 kHz, with noise bands", 44100, _aac),
    "opus": Codec("Opus, 48 kHz", 48000, partial(_opus, kbps=64)),
    "speech-opus": Codec("Opus, speech mode", 16000, partial(_opus, kbps=24, application="voip")),
    "vorbis": Codec("Vorbis", 16000, _vorbis),
    "sphere": Codec("PCM SPHERE", 16000, partial(_by_libsndfile, format="NIST", subtype="PCM_16")),
    "mu-law": Codec("µ-law SPHERE", 8000, partial(_by_libsndfile, format="NIST", subtype="ULAW")),
    "a-law": Codec("A-law WAV", 8000, partial(_by_libsndfile, format="WAV", subtype="ALAW")),
}
RACES = [
    *((kind, SHORT_SECONDS) for kind in ("mp3", "m4a", "noisy-m4a", "opus", "speech-opus")),
    ("opus", 240),
]


def prepare(kind: str, seconds: int, audio: Path) -> Path:
    """A folder of files cut from one long run of speech, and their shards."""
    codec, count = CODECS[kind], SHORT_CLIPS if seconds == SHORT_SECONDS else 1

    def write(folder: Path) -> None:
        paths, speech = cycle(sorted((audio / "speech").rglob("*.flac"))), []
        while sum(map(len, speech)) < count * seconds * RATE:
            speech.append(soundfile.read(next(paths), dtype="float32")[0])
        files = [folder / f"{number}.audio" for number in range(count)]
        for file, clip in zip(
            files, np.split(np.concatenate(speech)[: count * seconds * RATE], count), strict=True
        ):
            file.write_bytes(codec.encode(soxr.resample(clip, RATE, codec.rate), codec.rate))
        wdsaudio.pack([{"audio": file} for file in files], folder / "shards")

    return corpora.cached(corpora.CACHE / f"crops-{kind}-{seconds}", write)


def with_soundfile(data: bytes, start: float) -> tuple[Samples, int]:
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        file.seek(int(start * file.samplerate))
        return file.read(SECONDS * file.samplerate, "float32"), file.samplerate


def with_pyav(data: bytes, start: float) -> tuple[Samples, int]:
    with av.open(io.BytesIO(data), "r") as container:
        track: Any = container.streams.audio[0]
        track.codec_context.thread_count = 1
        origin, rate = (start - PRE_ROLL_SECONDS) / track.time_base, track.codec_context.rate
        container.seek(max(0, int(origin)), stream=track)
        fifo, wanted, skipped = av.AudioFifo(), SECONDS * rate, None
        for packet in container.demux(track):
            if packet.size and packet.pts + packet.duration < origin:
                continue
            for frame in packet.decode():
                if skipped is None:
                    skipped = max(0, round((start - frame.time) * rate))
                frame.pts = None
                fifo.write(frame)
            if skipped is not None and fifo.samples >= skipped + wanted:
                break
        return fifo.read().to_ndarray()[0, skipped:][:wanted], rate


def with_torchcodec(data: bytes, start: float) -> tuple[Samples, int]:
    from torchcodec.decoders import AudioDecoder

    samples = AudioDecoder(data).get_samples_played_in_range(start, start + SECONDS)
    return samples.data[0].numpy(), samples.sample_rate


LIBRARIES = {"soundfile": with_soundfile, "PyAV": with_pyav, "torchcodec": with_torchcodec}


def plain_loop(
    read: Callable[..., tuple[Samples, int]], files: list[bytes], seconds: int, crops: int
) -> float:
    """Milliseconds a crop."""
    rng, batch = random.Random(0), np.empty((BATCH_SIZE, SECONDS * RATE), np.float32)
    began = time.process_time()
    for row, data in islice(zip(cycle(batch), cycle(files)), crops):
        samples, rate = read(data, rng.uniform(0, seconds - SECONDS))
        if rate != RATE:
            samples = soxr.resample(samples, rate, RATE)
        row[: len(samples)] = samples[: len(row)]
    return (time.process_time() - began) * 1000 / crops


def quickest_library(files: list[bytes], seconds: int) -> str:
    costs = {}
    for name, read in LIBRARIES.items():
        # libsndfile has no M4A, and torchcodec may lack its FFmpeg.
        with suppress(soundfile.LibsndfileError, ImportError, RuntimeError):
            costs[name] = min(plain_loop(read, files, seconds, 8) for _ in range(TURNS))
    return min(costs, key=costs.__getitem__)


def _loader(folder: Path, crops: int, exact: bool) -> wdsaudio.Loader:
    options = {"seconds": SECONDS, "sample_rate": RATE, "num_samples": crops, "exact_crops": exact}
    return wdsaudio.Loader(folder / "shards", BATCH_SIZE, num_workers=0, **options)


def quick_error(folder: Path, crops: int) -> str:
    """The power of a quick crop's error against that of the exact crop, in the median and at worst."""
    with _loader(folder, crops, False) as quick_loader, _loader(folder, crops, True) as exact_loader:
        quick, exact = (
            torch.cat([batch["audio"] for batch in each]) for each in (quick_loader, exact_loader)
        )
    decibels = 10 * torch.log10((quick - exact).square().sum(2) / exact.square().sum(2))
    return " / ".join(
        f"{level:.0f} dB" if level.isfinite() else "none" for level in (decibels.median(), decibels.max())
    )


def ours(folder: Path, crops: int, exact: bool) -> tuple[float, float]:
    """Milliseconds and bytes read a crop."""
    with _loader(folder, crops, exact) as loader:
        next(iter(loader))
        loader.set_epoch(1)
        began, before = time.process_time(), loader.stats.bytes_read
        count = sum(len(batch["audio"]) for batch in loader)
        return (time.process_time() - began) * 1000 / count, (loader.stats.bytes_read - before) / count


def race(kind: str, seconds: int, audio: Path, crops: int) -> list[str]:
    folder = prepare(kind, seconds, audio)
    files = [path.read_bytes() for path in sorted(folder.glob("*.audio"))]
    library = quickest_library(files, seconds)
    turns = [
        (
            plain_loop(LIBRARIES[library], files, seconds, crops),
            ours(folder, crops, exact=False)[0],
            ours(folder, crops, exact=True)[0],
        )
        for _ in range(TURNS)
    ]
    theirs, quick, exact = np.min(turns, axis=0)
    leads = (f"{cost:.2f} ({theirs / cost:.2f}×)" for cost in (quick, exact))
    return [
        f"{CODECS[kind].name}, {seconds} s",
        f"{theirs:.2f} ({library})",
        *leads,
        quick_error(folder, crops),
    ]


def long_against_short(kind: str, seconds: int, audio: Path, crops: int) -> list[str]:
    folders = prepare(kind, SHORT_SECONDS, audio), prepare(kind, seconds, audio)
    row = [CODECS[kind].name]
    for exact in (False, True):
        if exact and kind == "noisy-m4a":  # Each crop would decode half an hour.
            row += ["from the start"] * 2
            continue
        short, long = np.min(
            [[ours(folder, crops, exact) for folder in folders] for _ in range(TURNS)], axis=0
        )
        row += [f"{ratio:.2f}×" for ratio in long / short]
    index_bytes = sum(path.stat().st_size for path in (folders[1] / "shards").glob("*.clips"))
    return [*row, f"{index_bytes / 1000:.0f} kB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--crops", type=int, default=96, help="crops in a turn")
    parser.add_argument("--minutes", type=int, default=60, help="length of the long clips")
    corpora.add_audio_option(parser)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print_table(
        "Milliseconds a crop, and wdsaudio's lead",
        ["Clips", "Plain loop", "`exact_crops=False`", "Exact", "Error if not exact: median / worst"],
        [race(kind, seconds, args.audio, args.crops) for kind, seconds in RACES],
    )
    print_table(
        f"A crop of {args.minutes} minutes against one of {SHORT_SECONDS} s",
        ["Codec", "Time", "Bytes", "Time, exact", "Bytes, exact", "The long clip's index page"],
        [long_against_short(kind, 60 * args.minutes, args.audio, args.crops) for kind in CODECS],
    )


if __name__ == "__main__":
    main()
