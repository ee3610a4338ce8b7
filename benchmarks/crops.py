"""3 s crops of lossy and telephone audio: a seek's error, M4A's time, and an hour against 10 s.

    python -m benchmarks.crops [--tables errors m4a long] [--crops 96] [--minutes 60]

The times of MP3 and Opus against other loaders are in the race.
A time here is CPU time a crop on one core, delivered at 16 kHz: the least of nine turns. wdsaudio reads its
shards from the page cache and checks them. The plain loop has each file in memory, knows its length, seeks
with whichever of PyAV and torchcodec is quicker, and resamples with soxr.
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
PRE_ROLL_SECONDS = 0.08  # It covers an AAC frame.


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
    """How speech is stored for a row of a table."""

    name: str
    rate: int
    encode: Callable[[Samples, int], bytes]
    hiss: float = 0  # The level of added noise. Without any above 8 kHz, Opus does not choose hybrid mode.


_opus = partial(_by_ffmpeg, container="ogg", encoder="libopus", compression_level="5")
_aac = partial(_by_ffmpeg, container="mp4", encoder="aac", kbps=48, aac_coder="fast")
CODECS = {
    "mp3": Codec("MP3, 48 kHz", 48000, partial(_by_ffmpeg, container="mp3", encoder="libmp3lame", kbps=64)),
    "m4a": Codec("M4A, 16 kHz", 16000, partial(_aac, aac_pns="0")),
    "noisy-m4a": Codec("M4A, 44.1 kHz, with noise bands", 44100, _aac),
    "opus": Codec("Opus, music mode", 48000, partial(_opus, kbps=64)),
    # Only at a high level of effort does the encoder notice that it is given speech.
    "speech-opus": Codec("Opus, speech mode", 16000, partial(_opus, kbps=32, compression_level="10")),
    "hybrid-opus": Codec("Opus, hybrid mode", 48000, partial(_opus, kbps=32, application="voip"), hiss=1e-3),
    "vorbis": Codec("Vorbis", 16000, _vorbis),
    "sphere": Codec("PCM SPHERE", 16000, partial(_by_libsndfile, format="NIST", subtype="PCM_16")),
    "mu-law": Codec("µ-law SPHERE", 8000, partial(_by_libsndfile, format="NIST", subtype="ULAW")),
    "a-law": Codec("A-law WAV", 8000, partial(_by_libsndfile, format="WAV", subtype="ALAW")),
}
INEXACT = ("speech-opus", "hybrid-opus", "opus", "noisy-m4a")
TABLES = ("errors", "m4a", "long")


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
            source = soxr.resample(clip, RATE, codec.rate)
            source += np.random.default_rng(0).normal(0, codec.hiss, len(source))
            file.write_bytes(codec.encode(source, codec.rate))
            if seconds == SHORT_SECONDS:
                np.save(file.with_suffix(".npy"), soxr.resample(source, codec.rate, RATE))
        wdsaudio.pack([{"id": file.stem, "audio": file} for file in files], folder / "shards")

    return corpora.cached(corpora.CACHE / f"seeks-{kind}-{seconds}", write)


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


LIBRARIES = {"PyAV": with_pyav, "torchcodec": with_torchcodec}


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
        with suppress(ImportError, RuntimeError):  # torchcodec may lack its FFmpeg.
            costs[name] = min(plain_loop(read, files, seconds, 8) for _ in range(TURNS))
    return min(costs, key=costs.__getitem__)


def _loader(folder: Path, crops: int, exact: bool = False) -> wdsaudio.Loader:
    options = {"seconds": SECONDS, "sample_rate": RATE, "num_samples": crops, "exact_crops": exact}
    return wdsaudio.Loader(folder / "shards", BATCH_SIZE, num_workers=0, **options)


def errors(kind: str, audio: Path, crops: int) -> list[str]:
    """A crop's difference from the exact crop: against its power, and against the codec's own error."""
    folder, powers = prepare(kind, SHORT_SECONDS, audio), []
    with _loader(folder, crops) as seeking, _loader(folder, crops, exact=True) as from_start:
        for batch, exact in zip(seeking, from_start, strict=True):
            rows = zip(
                batch["key"],
                batch["start"],
                batch["audio"][:, 0].numpy(),
                exact["audio"][:, 0].numpy(),
                strict=True,
            )
            for key, start, found, right in rows:
                source = np.load(folder / f"{key}.npy")[start:][: len(right)]
                powers.append([np.square(each).sum() for each in (found - right, right, right - source)])
    error, *references = np.transpose(powers)
    levels = [10 * np.log10(np.maximum(error / reference, 1e-20)) for reference in references]
    return [CODECS[kind].name, *(f"{np.median(each):.0f} dB / {each.max():.0f} dB" for each in levels)]


def ours(folder: Path, crops: int) -> tuple[float, float]:
    """Milliseconds and bytes read a crop."""
    with _loader(folder, crops) as loader:
        next(iter(loader))
        loader.set_epoch(1)
        began, before = time.process_time(), loader.stats.bytes_read
        count = sum(len(batch["audio"]) for batch in loader)
        return (time.process_time() - began) * 1000 / count, (loader.stats.bytes_read - before) / count


def race(kind: str, audio: Path, crops: int) -> list[str]:
    folder = prepare(kind, SHORT_SECONDS, audio)
    files = [path.read_bytes() for path in sorted(folder.glob("*.audio"))]
    library = quickest_library(files, SHORT_SECONDS)
    turns = [
        (plain_loop(LIBRARIES[library], files, SHORT_SECONDS, crops), ours(folder, crops)[0])
        for _ in range(TURNS)
    ]
    theirs, own = np.min(turns, axis=0)
    return [CODECS[kind].name, f"{theirs:.2f} ({library})", f"{own:.2f} ({theirs / own:.2f}×)"]


def long_against_short(kind: str, seconds: int, audio: Path, crops: int) -> list[str]:
    folders = prepare(kind, SHORT_SECONDS, audio), prepare(kind, seconds, audio)
    short, long = np.min([[ours(folder, crops) for folder in folders] for _ in range(TURNS)], axis=0)
    index_bytes = sum(path.stat().st_size for path in (folders[1] / "shards").glob("*.clips"))
    return [CODECS[kind].name, *(f"{ratio:.2f}×" for ratio in long / short), f"{index_bytes / 1000:.0f} kB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--crops", type=int, default=96, help="crops in a turn")
    parser.add_argument("--minutes", type=int, default=60, help="length of the long clips")
    corpora.add_audio_option(parser)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if "errors" in args.tables:
        print_table(
            "A crop's difference from the whole clip: median / worst",
            ["Clips", "Against the crop's power", "Against the codec's own error"],
            [errors(kind, args.audio, args.crops) for kind in INEXACT],
        )
    if "m4a" in args.tables:
        print_table(
            "Milliseconds a crop, and wdsaudio's lead",
            ["Clips", "Plain loop", "wdsaudio"],
            [race(kind, args.audio, args.crops) for kind in ("m4a", "noisy-m4a")],
        )
    if "long" in args.tables:
        print_table(
            f"A crop of {args.minutes} minutes against one of {SHORT_SECONDS} s",
            ["Codec", "Time", "Bytes", "The long clip's index page"],
            [long_against_short(kind, 60 * args.minutes, args.audio, args.crops) for kind in CODECS],
        )


if __name__ == "__main__":
    main()
