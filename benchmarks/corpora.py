"""Clips for the benchmarks: real audio, repeated as distinct files and cached under .bench/."""

import argparse
import io
import json
import random
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

REPOSITORY = Path(__file__).resolve().parents[1]
CACHE = REPOSITORY / ".bench"
STEREO_RATE, STEREO_SECONDS = 44100, 10
LOOP_SECONDS = 20  # A long file is this much speech again and again.
AUDIO_NEEDED = (
    "The benchmarks need real audio: pass --audio a folder that holds speech/speakers.txt (16 kHz "
    "LibriSpeech FLACs) and fsdd/train.txt and fsdd/test.txt (the Free Spoken Digit Dataset), each with one "
    "`path|label` row a clip, and esc10/ (the Ogg files of ESC-10, in a folder a class)."
)


def _as_it_is(path: Path, audio: Path) -> bytes:
    return path.read_bytes()


def _as_wav(path: Path, audio: Path) -> bytes:
    encoded = io.BytesIO()
    soundfile.write(encoded, *soundfile.read(path, dtype="int16"), format="WAV")
    return encoded.getvalue()


def _mp3(samples: NDArray[np.floating], rate: int, kbps: int) -> bytes:
    """At a constant bit rate, which libsndfile takes as a share of the range that the sample rate has."""
    most, least = (320, 32) if rate >= 32000 else (160, 8)
    encoded, level = io.BytesIO(), (most - kbps - 1) / (most - least)
    soundfile.write(encoded, samples, rate, format="MP3", bitrate_mode="CONSTANT", compression_level=level)
    return encoded.getvalue()


def _as_mp3(path: Path, audio: Path, rate: int) -> bytes:
    """64 kbit/s: at 48 kHz as in Common Voice, or at Emilia's 24 kHz."""
    return _mp3(soxr.resample(*soundfile.read(path, dtype="float32"), rate), rate, 64)


def _scene(path: Path, audio: Path, rate: int) -> NDArray[np.floating]:
    """The speaker stands left of the middle, with another sound on each side."""
    sounds = sorted(audio.glob("esc10/*/*.ogg"))
    if len(sounds) < 2:
        raise SystemExit(f"{audio / 'esc10'} holds no sounds. {AUDIO_NEEDED}")
    voices = []
    for source in path, *random.Random(path.name).sample(sounds, 2):
        samples, own_rate = soundfile.read(source, dtype="float32", always_2d=True)
        voice = np.resize(soxr.resample(samples[:, 0], own_rate, rate), STEREO_SECONDS * rate)
        voices.append(voice / np.abs(voice).max())
    gains = [[0.45, 0.25], [0.3, 0.05], [0.05, 0.3]]  # to the left and the right
    return np.stack(voices, axis=1) @ gains


def _as_stereo(path: Path, audio: Path) -> bytes:
    encoded = io.BytesIO()
    soundfile.write(encoded, _scene(path, audio, STEREO_RATE), STEREO_RATE, "PCM_16", format="FLAC")
    return encoded.getvalue()


def _as_stereo_mp3(path: Path, audio: Path) -> bytes:
    return _mp3(_scene(path, audio, STEREO_RATE), STEREO_RATE, 128)


def _opus(samples: NDArray[np.floating], rate: int, kbps: int, loops: int = 1, **options: str) -> bytes:
    """Mono. Its packets are written `loops` times over, which is far quicker than encoding them again."""
    encoded = io.BytesIO()
    with av.open(encoded, "w", format="ogg") as output:
        track: Any = output.add_stream(
            "libopus", rate=rate, layout="mono", options={"b": f"{kbps}k", **options}
        )
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        packets = track.encode(frame)
        if loops == 1:
            output.mux([*packets, *track.encode(None)])
        for number, data in enumerate(list(map(bytes, packets)) * loops if loops > 1 else ()):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.duration = track, Fraction(1, 48000), 960
            packet.pts = packet.dts = 960 * number - 312
            output.mux(packet)
    return encoded.getvalue()


def _as_opus(path: Path, audio: Path) -> bytes:
    """From 16 kHz at 32 kbit/s, as in GigaSpeech. The encoder then chooses its speech mode."""
    return _opus(*soundfile.read(path), 32)


def _as_opus_hour(path: Path, audio: Path) -> bytes:
    samples, rate = soundfile.read(path)
    return _opus(np.resize(samples, LOOP_SECONDS * rate), rate, 32, loops=3600 // LOOP_SECONDS)


def _as_hybrid_opus(path: Path, audio: Path) -> bytes:
    """The encoder chooses this mode only for speech with something above 8 kHz, so a faint hiss is added."""
    speech = soxr.resample(*soundfile.read(path), 48000)
    hiss = np.random.default_rng(0).normal(0, speech.std() / 30, len(speech))
    return _opus(speech + hiss, 48000, 32, application="voip")


def _as_music_opus(path: Path, audio: Path) -> bytes:
    return _opus(_scene(path, audio, 48000).mean(axis=1), 48000, 64)


class Kind(NamedTuple):
    """How the clips of a corpus are made."""

    extension: str
    convert: Callable[[Path, Path], bytes]  # gives a clip from a source file and the audio folder
    sources: int | None = None  # Where encoding is slow, only this many files are used.
    manifests: Sequence[str] = ("speech/speakers.txt",)  # in the audio folder
    is_long: bool = False  # Its files are not copied: many clips name each, and are its crops.


KINDS = {
    "flac": Kind("flac", _as_it_is),
    "wav": Kind("wav", _as_wav),
    "stereo": Kind("flac", _as_stereo),
    "fsdd": Kind("wav", _as_it_is, manifests=("fsdd/train.txt", "fsdd/test.txt")),
    "mp3": Kind("mp3", partial(_as_mp3, rate=48000)),
    "mp3-24": Kind("mp3", partial(_as_mp3, rate=24000), 64),
    "mp3-stereo": Kind("mp3", _as_stereo_mp3, 32),
    "opus": Kind("opus", _as_opus, 64),
    "opus-hour": Kind("opus", _as_opus_hour, 2, is_long=True),
    "opus-hybrid": Kind("opus", _as_hybrid_opus, 32),
    "opus-music": Kind("opus", _as_music_opus, 32),
}


@dataclass(frozen=True)
class Corpus:
    """Clips of one rate and channel count. A clip's number is its position in the lists."""

    folder: Path
    extension: str
    shuffled: bool
    shard_clips: int
    rate: int
    paths: list[str]
    labels: list[str]
    frames: list[int]
    sorted_positions: list[int]  # where each clip stands when the set is sorted by label
    channels: int = 1
    is_long: bool = False

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def manifest(self) -> Path:
        """A `path|label` row a clip."""
        return self.folder / "clips" / "manifest.txt"

    def frames_at(self, number: int, rate: int) -> int:
        return (2 * self.frames[number] * rate + self.rate) // (2 * self.rate)

    def read(self, number: int) -> bytes:
        return Path(self.paths[number]).read_bytes()


def add_audio_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--audio",
        type=Path,
        default=REPOSITORY.parent / "shared" / "audio",
        help="folder with speech/speakers.txt (LibriSpeech), fsdd/ and esc10/ (default: ../shared/audio)",
    )


def cached(folder: Path, write: Callable[[Path], object]) -> Path:
    """`folder`, which `write` fills the first time. An interrupted write is never taken for a whole one."""
    if not folder.exists():
        draft = folder.with_name(folder.name + "-partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        write(draft)
        draft.rename(folder)
    return folder


def prepare(kind: str, audio: Path, clips: int, *, shuffled: bool = True, shard_clips: int = 128) -> Corpus:
    """`clips` files of one of KINDS, in random order or sorted by label."""
    folder = CACHE / f"{kind}-{clips}-{'shuffled' if shuffled else 'sorted'}-{shard_clips}"
    files = cached(folder / "clips", lambda out: _write_clips(out, kind, audio, clips, shuffled))
    facts = json.loads((files / "facts.json").read_text())
    facts["paths"] = [str(files / name) for name in facts["paths"]]
    return Corpus(folder, KINDS[kind].extension, shuffled, shard_clips, is_long=KINDS[kind].is_long, **facts)


def _source_rows(manifest: Path) -> list[tuple[Path, str]]:
    if not manifest.is_file():
        raise SystemExit(f"{manifest} is missing. {AUDIO_NEEDED}")
    rows = (line.split("|") for line in manifest.read_text().splitlines())
    return [(manifest.parent / path, label) for path, label in rows]


def _write_clips(out: Path, kind: str, audio: Path, clips: int, shuffled: bool) -> None:
    extension, convert, most, manifests, is_long = KINDS[kind]
    rows = [row for manifest in manifests for row in _source_rows(audio / manifest)]
    rng = random.Random(0)
    paths, labels = zip(*rng.sample(rows, min(clips, most or clips, len(rows))), strict=True)
    with ThreadPoolExecutor() as pool:
        encoded = list(pool.map(lambda path: convert(path, audio), paths))
    infos = [soundfile.info(io.BytesIO(data)) for data in encoded]

    by_label = sorted((number % len(paths) for number in range(clips)), key=labels.__getitem__)
    positions = rng.sample(range(clips), clips) if shuffled else list(range(clips))
    sources = [by_label[position] for position in positions]
    if is_long:
        sources = [number % len(paths) for number in range(clips)]
    names = [f"{number:08}.{extension}" for number in (sources if is_long else range(clips))]
    with (out / "manifest.txt").open("w") as manifest:
        for name, source in zip(names, sources, strict=True):
            if not (out / name).exists():
                (out / name).write_bytes(encoded[source])
            print(name, labels[source], sep="|", file=manifest)
    facts = {
        "rate": infos[0].samplerate,
        "channels": infos[0].channels,
        "paths": names,
        "labels": [labels[source] for source in sources],
        "frames": [infos[source].frames for source in sources],
        "sorted_positions": positions,
    }
    (out / "facts.json").write_text(json.dumps(facts))
