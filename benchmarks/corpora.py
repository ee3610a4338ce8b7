"""Clips for the benchmarks: real audio, repeated as distinct files and cached under .bench/."""

import argparse
import io
import json
import random
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

REPOSITORY = Path(__file__).resolve().parents[1]
CACHE = REPOSITORY / ".bench"
STEREO_RATE, STEREO_SECONDS = 44100, 10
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


def _as_mp3(path: Path, audio: Path) -> bytes:
    """48 kHz at a constant 64 kbit/s, as in Common Voice."""
    encoded = io.BytesIO()
    speech = soxr.resample(*soundfile.read(path, dtype="float32"), 48000)
    soundfile.write(encoded, speech, 48000, format="MP3", bitrate_mode="CONSTANT", compression_level=0.88)
    return encoded.getvalue()


def _as_stereo(path: Path, audio: Path) -> bytes:
    """A scene in 16-bit FLAC: the speaker stands left of the middle, with another sound on each side."""
    sounds = sorted(audio.glob("esc10/*/*.ogg"))
    if len(sounds) < 2:
        raise SystemExit(f"{audio / 'esc10'} holds no sounds. {AUDIO_NEEDED}")
    voices = []
    for source in path, *random.Random(path.name).sample(sounds, 2):
        samples, rate = soundfile.read(source, dtype="float32", always_2d=True)
        voice = np.resize(soxr.resample(samples[:, 0], rate, STEREO_RATE), STEREO_SECONDS * STEREO_RATE)
        voices.append(voice / np.abs(voice).max())
    gains = [[0.45, 0.25], [0.3, 0.05], [0.05, 0.3]]  # to the left and the right
    encoded = io.BytesIO()
    soundfile.write(encoded, np.stack(voices, axis=1) @ gains, STEREO_RATE, "PCM_16", format="FLAC")
    return encoded.getvalue()


# kind: (manifests in the audio folder, extension, how a source file and that folder give a clip)
KINDS: dict[str, tuple[list[str], str, Callable[[Path, Path], bytes]]] = {
    "flac": (["speech/speakers.txt"], "flac", _as_it_is),
    "wav": (["speech/speakers.txt"], "wav", _as_wav),
    "mp3": (["speech/speakers.txt"], "mp3", _as_mp3),
    "stereo": (["speech/speakers.txt"], "flac", _as_stereo),
    "fsdd": (["fsdd/train.txt", "fsdd/test.txt"], "wav", _as_it_is),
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

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def manifest(self) -> Path:
        """A `path|label` row a clip."""
        return self.folder / "clips" / "manifest.txt"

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
        partial = folder.with_name(folder.name + "-partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


def prepare(kind: str, audio: Path, clips: int, *, shuffled: bool = True, shard_clips: int = 128) -> Corpus:
    """`clips` files of one of KINDS, in random order or sorted by label."""
    folder = CACHE / f"{kind}-{clips}-{'shuffled' if shuffled else 'sorted'}-{shard_clips}"
    files = cached(folder / "clips", lambda out: _write_clips(out, kind, audio, clips, shuffled))
    facts = json.loads((files / "facts.json").read_text())
    facts["paths"] = [str(files / name) for name in facts["paths"]]
    return Corpus(folder, KINDS[kind][1], shuffled, shard_clips, **facts)


def _source_rows(manifest: Path) -> list[tuple[Path, str]]:
    if not manifest.is_file():
        raise SystemExit(f"{manifest} is missing. {AUDIO_NEEDED}")
    rows = (line.split("|") for line in manifest.read_text().splitlines())
    return [(manifest.parent / path, label) for path, label in rows]


def _write_clips(out: Path, kind: str, audio: Path, clips: int, shuffled: bool) -> None:
    manifests, extension, convert = KINDS[kind]
    rows = [row for manifest in manifests for row in _source_rows(audio / manifest)]
    rng = random.Random(0)
    paths, labels = zip(*rng.sample(rows, min(clips, len(rows))), strict=True)
    with ThreadPoolExecutor() as pool:
        encoded = list(pool.map(lambda path: convert(path, audio), paths))
    infos = [soundfile.info(io.BytesIO(data)) for data in encoded]

    by_label = sorted((number % len(paths) for number in range(clips)), key=labels.__getitem__)
    positions = rng.sample(range(clips), clips) if shuffled else list(range(clips))
    sources = [by_label[position] for position in positions]
    names = [f"{number:08}.{extension}" for number in range(clips)]
    with (out / "manifest.txt").open("w") as manifest:
        for name, source in zip(names, sources, strict=True):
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
