"""A pack that is stopped goes on from its finished shards, and only from shards that are still right."""

import os
import signal
import subprocess
import sys

import pytest

import wdsaudio
from tests.packing.helpers import encoded, snapshot
from wdsaudio._ingest.packing import clips
from wdsaudio._storage import Store

# The real command, which says so and waits when it has begun to write its third shard.
PAUSING = """
import signal, sys, time
from wdsaudio._cli.app import main
from wdsaudio._format import SidecarWriter
add, count = SidecarWriter.add, iter(range(1000))
def pausing(*arguments):
    if next(count) == 9:
        print("paused", flush=True)
        time.sleep(120)
    add(*arguments)
SidecarWriter.add = pausing
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
main(sys.argv[1:])
"""


class Killed(BaseException):
    pass


@pytest.fixture
def decodes(monkeypatch):
    calls, real = [], clips.probe
    monkeypatch.setattr(clips, "probe", lambda data: calls.append(1) or real(data))
    return calls


def stopped_at(change, *arguments, **options):
    """Pack, and stop just before this many files have been written or deleted. False if it ended first."""
    left = iter(range(change))

    def counting(real):
        def method(*arguments, **options):
            if next(left, None) is None:
                raise Killed
            return real(*arguments, **options)

        return method

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "writer", counting(Store.writer))
        patch.setattr(Store, "swap", counting(Store.swap))
        patch.setattr(Store, "delete", counting(Store.delete))
        try:
            wdsaudio.pack(*arguments, **options)
        except Killed:
            return True
    return False


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_pack_goes_on_and_ends_byte_identical(manifest, out, tmp_path, decodes, stop):
    arguments = [sys.executable, "-c", PAUSING, "pack", manifest, out, "--shard-clips", "4"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "paused\n" in process.stdout  # After the preview.
            with pytest.raises(wdsaudio.StorageError, match="Another pack is writing"):
                wdsaudio.pack(manifest, out)
        finally:
            process.send_signal(stop)
        ending = process.stderr.read(), process.wait()
    assert ending == (("", -9) if stop == signal.SIGKILL else ("Interrupted.\n", 130))
    with pytest.raises(wdsaudio.NotFoundError):
        wdsaudio.Dataset(out)
    assert wdsaudio.pack(manifest, out, shard_clips=4, num_workers=3).clips == 12
    assert len(decodes) == 4
    wdsaudio.pack(manifest, tmp_path / "unbroken", shard_clips=4)
    assert snapshot(out) == snapshot(tmp_path / "unbroken")


def rewrite_keeping_size_and_time(manifest):
    for number in range(12):
        path = manifest.parent / f"clips/{number}.wav"
        status = path.stat()
        path.write_bytes(encoded(number + 100, 800 + number))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "label": lambda manifest: manifest.write_text(manifest.read_text().replace("dog", "cat", 1)),
    "row": lambda manifest: manifest.write_text(manifest.read_text().split("\n", 1)[1]),
    "audio": rewrite_keeping_size_and_time,
    "seed": {"seed": 1},
    "order": {"shuffle": False},
    "codec": {"codec": "flac"},
    "rate": {"sample_rate": 16000},
    "ids": {"labels": "eel,dog,cat"},
    "size": {"shard_clips": 12},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_shards_are_not_reused_after_a_change(manifest, out, tmp_path, decodes, change):
    assert stopped_at(8, manifest, out, shard_clips=4)
    assert (out / "shard-000001.clips").exists()
    options = {"shard_clips": 4}
    if callable(change):
        change(manifest)
    else:
        options |= change
    decodes.clear()
    assert wdsaudio.pack(manifest, out, **options).clips == len(decodes)
    wdsaudio.pack(manifest, tmp_path / "fresh", **options)
    assert snapshot(out) == snapshot(tmp_path / "fresh")


@pytest.mark.parametrize(("seed", "decoded"), [(0, 2), (9, 4)])
def test_audio_in_the_manifest_is_compared_by_content(out, decodes, seed, decoded):
    clips = [{"id": n, "audio": encoded(n)} for n in range(4)]
    assert stopped_at(4, clips, out, shard_clips=2)
    clips[0]["audio"] = encoded(seed)
    decodes.clear()
    wdsaudio.pack(clips, out, shard_clips=2)
    assert len(decodes) == decoded


def test_a_shard_that_was_cut_short_is_written_again(manifest, out, tmp_path, decodes):
    assert stopped_at(8, manifest, out, shard_clips=4)
    os.truncate(out / "shard-000001.tar", 100)
    decodes.clear()
    wdsaudio.pack(manifest, out, shard_clips=4)
    assert len(decodes) == 8
    wdsaudio.pack(manifest, tmp_path / "fresh", shard_clips=4)
    assert snapshot(out) == snapshot(tmp_path / "fresh")
