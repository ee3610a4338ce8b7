"""Small audio sets, and ways to look at what was packed."""

import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import wdsaudio
from wdsaudio._ingest.packing.destination import RECEIPT_NAME

REPO = Path(__file__).resolve().parents[2]
SHARED = REPO.parent / "shared" / "audio"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no real audio beside the repository")


def noise(seed, frames=800, channels=1):
    return np.random.default_rng(seed).integers(-9000, 9000, (frames, channels), dtype=np.int16)


def encoded(seed, frames=800, rate=8000, format="WAV", channels=1):
    file = io.BytesIO()
    soundfile.write(file, noise(seed, frames, channels), rate, format=format)
    return file.getvalue()


def make_set(folder, count=12, labels=("dog", "cat", "eel"), start=0, name="list.txt", frames=800):
    """A `path|label` manifest, sorted by label, with its WAV files."""
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    lines = []
    for at, number in enumerate(range(start, start + count)):
        (folder / f"clips/{number}.wav").write_bytes(encoded(number, frames + number))
        lines.append(f"clips/{number}.wav|{labels[at * len(labels) // count]}\n")
    (folder / name).write_text("".join(lines))
    return folder / name


def rows(labels):
    return [
        {"id": f"c{n}", "audio": encoded(n)} | ({} if label is None else {"label": label})
        for n, label in enumerate(labels)
    ]


def snapshot(folder):
    """The receipt is left out: it holds the times of the source files."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != RECEIPT_NAME)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def members(folder):
    """Every file in the folder's tars, in order, as the standard library reads them."""
    files = {}
    for path in sorted(folder.rglob("*.tar")):
        with tarfile.open(path) as tar:
            for info in tar:
                assert info.name not in files
                files[info.name] = tar.extractfile(info).read()
    return files


def stored(folder):
    """Each clip's columns by its key, as the tars hold them."""
    files = members(Path(folder))
    return {name[:-5]: json.loads(data) for name, data in files.items() if name.endswith(".json")}


def keys(source, **options):
    return [clip["key"] for clip in wdsaudio.Dataset(source, **options)]


def by_key(source):
    return {clip["key"]: clip for clip in wdsaudio.Dataset(source)}


def rejected(summary):
    return [json.loads(line) for line in Path(summary.rejected_file).read_text().splitlines()]


def command(*arguments):
    return [sys.executable, "-m", "wdsaudio", *map(str, arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120, **options)
