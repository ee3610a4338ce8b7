"""What each kind of row costs beside plain crops: in CPU time, and from S3.

    python -m benchmarks.rows [--clips 2048] [--parts cost traffic]

The clips are LibriSpeech's FLAC files again and again, under made-up speakers of 50 clips each, packed with
`group_by="speaker"`, and each speaker's clips make dialogues of five turns. The recordings are the same
speech, joined to ten minutes each. A song is four of the files, cut to one length, and three are stems.

Cost is the CPU time for a second of delivered audio, where each view, partner and stem counts, on one core
with the files in the page cache: the least of several epochs, which the kinds take in turn. Traffic is what 4
ranks fetch in an epoch, index included, for a byte of the audio files that they use: a file counts once for a
rank, however many rows use it, and a window counts as its share of the recording. It needs SeaweedFS's `weed`
on PATH.
"""

import argparse
import io
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import wdsaudio
from tests.storage.servers import S3Server
from wdsaudio import Field, Groups, Packed, Partner, Sequences, Stems, Views, Within

from .corpora import AUDIO_NEEDED, CACHE, add_audio_option, cached
from .storage import upload
from .tables import print_table

RATE = 16000
SPEAKER_CLIPS, TURNS = 50, 5
RECORDING_SECONDS, CLIPS_A_RECORDING = 600, 256
BUDGET = 200
EPOCHS, RANKS = 5, 4
PARTS = ("cost", "traffic")
CROPS = {"batch_size": 32, "seconds": 3}
PROMPT = Partner("speaker", seconds=3)
TARGETS = {"columns": ["turns"], "fields": {"turns": Field(kind="spans", rate=50, classes=4)}}

DIALOGUES, STEMS = Sequences("dialogue", order="turn"), ("drums", "bass", "vocals")

# title: ("clips", "songs" or the seconds of a window; the Loader's options)
KINDS: dict[str, tuple[str | float, dict[str, Any]]] = {
    "plain crops of 3 s": ("clips", CROPS),
    'crops Within("active")': ("clips", CROPS | {"crop": Within("active")}),
    "Views(3, 3, 2, 2)": ("clips", {"batch_size": 32, "rows": Views(3, 3, 2, 2)}),
    'Groups("speaker", 4)': ("clips", CROPS | {"rows": Groups("speaker", 4)}),
    'Partner("speaker")': ("clips", CROPS | {"rows": PROMPT}),
    "Partner with its columns": ("clips", CROPS | {"rows": Partner("speaker", columns=["speaker", "turn"])}),
    "Partner(None)": ("clips", CROPS | {"rows": Partner(None)}),
    "Packed()": ("clips", {"batch_seconds": BUDGET, "rows": Packed()}),
    "Packed() with a prompt": ("clips", {"batch_seconds": BUDGET, "rows": [Packed(), PROMPT]}),
    "Sequences": ("clips", {"batch_size": 4, "rows": DIALOGUES}),
    "Sequences, packed": ("clips", {"batch_seconds": BUDGET, "rows": [DIALOGUES, Packed()]}),
    "Stems": ("songs", CROPS | {"batch_size": 16, "rows": Stems(*STEMS)}),
    "Stems, half remixed": ("songs", CROPS | {"batch_size": 16, "rows": Stems(*STEMS, remix=0.5)}),
    "windows of 3 s": (3, CROPS),
    "windows of 10 s with frame targets": (10, {"batch_size": 32, "seconds": 10} | TARGETS),
}
Sources = dict[str, Any]  # The clips, the recordings and the songs.


def clip_rows(files: list[Path], clips: int) -> Iterator[dict[str, Any]]:
    for number, file in enumerate(islice(cycle(files), clips)):
        seconds = soundfile.info(file).duration
        yield {
            "id": f"clip{number}",
            "audio": file.read_bytes(),
            "speaker": f"s{number // SPEAKER_CLIPS}",
            "dialogue": number // TURNS,
            "turn": number % TURNS,
            "active": [
                [round(seconds * at, 2) for at in span] for span in ((0.1, 0.5), (0.6, 0.7), (0.8, 1))
            ],
        }


def song_rows(files: list[Path], songs: int) -> Iterator[dict[str, Any]]:
    speech = cycle(soundfile.read(file, dtype="int16")[0] for file in files)
    for number in range(songs):
        audio = next(speech)
        stems = {name: np.resize(next(speech), len(audio)) for name in STEMS}
        yield {"id": f"song{number}", "audio": audio, "sample_rate": RATE, **stems}


def recording_rows(files: list[Path], recordings: int) -> Iterator[dict[str, Any]]:
    speech = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])
    turns = [[start, start + 2.5, f"s{start % 3}"] for start in range(0, RECORDING_SECONDS - 2, 2)]
    for number in range(recordings):
        samples = np.resize(np.roll(speech, -number * RECORDING_SECONDS * RATE), RECORDING_SECONDS * RATE)
        soundfile.write(file := io.BytesIO(), samples, RATE, format="FLAC")
        yield {"id": f"recording{number}", "audio": file.getvalue(), "turns": turns}


def loader_of(kind: str, sources: Sources, **options: Any) -> Any:
    source, own = KINDS[kind]
    dataset = sources[source] if isinstance(source, str) else sources["recordings"].windows(source)
    return wdsaudio.Loader(dataset, **{"columns": [], "num_workers": 0} | own | options)


def frames_of(batch: dict[str, Any]) -> int:
    own = batch["views_lengths" if "views" in batch else "lengths"].sum() * (
        len(STEMS) if "stems" in batch else 1
    )
    return int(own + (batch["partner_lengths"].sum() if "partner" in batch else 0))


def costs(sources: Sources) -> dict[str, float]:
    """Microseconds of CPU time for a second of audio."""
    loaders = {kind: loader_of(kind, sources) for kind in KINDS}
    # Counted apart, so that the timed loop only takes the batches. Every epoch has as many frames.
    seconds = {kind: sum(map(frames_of, loader)) / RATE for kind, loader in loaders.items()}
    least = dict.fromkeys(KINDS, np.inf)
    for _ in range(EPOCHS):
        for kind, loader in loaders.items():
            start = time.process_time()
            for _batch in loader:
                pass
            least[kind] = min(least[kind], 1e6 * (time.process_time() - start) / seconds[kind])
    return least


def files_of(batch: dict[str, Any]) -> list[str]:
    if "stems" not in batch:
        return [*batch["key"], *batch.get("partner_key", ())]
    songs = batch.get("stems_key") or [[key] * len(STEMS) for key in batch["key"]]
    return [f"{key}.{stem}" for keys in songs for key, stem in zip(keys, STEMS, strict=True)]


def fetched_for_a_used_byte(kind: str, sources: Sources, sizes: dict[str, int]) -> float:
    fetched = used = 0.0
    for rank in range(RANKS):
        with loader_of(kind, sources, rank=rank, world_size=RANKS, num_workers=2) as loader:
            keys = {key for batch in loader for key in files_of(batch)}
            fetched += loader.stats.bytes_read
        share = 1 if isinstance(source := KINDS[kind][0], str) else source / RECORDING_SECONDS
        used += share * sum(sizes[key.partition("@")[0]] for key in keys)
    return fetched / used


def file_sizes(folders: Sequence[Path]) -> dict[str, int]:
    sizes = {}
    for shard in (shard for folder in folders for shard in folder.glob("*.tar")):
        with tarfile.open(shard) as tar:
            sizes |= {file.name.removesuffix(".flac"): file.size for file in tar}
    return sizes


def traffic(folders: Sequence[Path]) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=CACHE) as data, S3Server(data) as server:
        for folder in folders:
            upload(server, folder)
        sources = {
            f.name: wdsaudio.Dataset(f"s3://{server.bucket}/{f.name}", server.options) for f in folders
        }
        sizes = file_sizes(folders)
        return {kind: fetched_for_a_used_byte(kind, sources, sizes) for kind in KINDS}


def packed_share(clips: Any, world_size: int) -> float:
    loader = loader_of("Packed()", {"clips": clips}, rank=0, world_size=world_size)
    return float(clips.durations.sum() / (len(loader) * world_size * BUDGET))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_audio_option(parser)
    parser.add_argument("--clips", type=int, default=2048)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    if not (files := sorted(options.audio.glob("speech/**/*.flac"))):
        parser.error(AUDIO_NEEDED)
    home, count = CACHE / f"kinds-of-rows-{options.clips}", options.clips
    long = recording_rows(files, -(-count // CLIPS_A_RECORDING))
    songs = song_rows(files, count // 4)
    folders = (
        cached(home / "clips", lambda out: wdsaudio.pack(clip_rows(files, count), out, group_by="speaker")),
        cached(home / "recordings", lambda out: wdsaudio.pack(long, out)),
        cached(
            home / "songs",
            lambda out: wdsaudio.pack(songs, out, audio_column=["audio", *STEMS], codec="flac"),
        ),
    )
    sources = {folder.name: wdsaudio.Dataset(folder) for folder in folders}
    header, cells = ["Rows"], {kind: [kind] for kind in KINDS}
    if "cost" in options.parts:
        header += ["µs for a second of audio", "Against plain crops"]
        for kind, cost in (found := costs(sources)).items():
            cells[kind] += [f"{cost:.1f}", f"{cost / found['plain crops of 3 s']:.2f}"]
    if "traffic" in options.parts:
        header += ["Bytes from S3 for a byte of audio"]
        for kind, ratio in traffic(folders).items():
            cells[kind] += [f"{ratio:.2f}"]
    print_table("Rows that are more than one crop", header, cells.values())
    alone, together = (packed_share(sources["clips"], world_size) for world_size in (1, RANKS))
    print(f"\nPacked() fills {alone:.1%} of {BUDGET} s on one rank, and {together:.1%} on {RANKS}.")


if __name__ == "__main__":
    main()
