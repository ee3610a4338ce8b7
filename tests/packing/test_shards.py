"""What a pack writes, as other programs see it."""

import io
import json
import os
import random
import subprocess
import sys
import tarfile
import threading
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile
import xxhash

import wdsaudio
from tests.doc_examples import code_blocks
from tests.packing.helpers import by_key, encoded, keys, make_set, members, noise, rows, snapshot
from wdsaudio._ingest.packing.tars import tar_header


def test_files_and_summary(manifest, out):
    summary = wdsaudio.pack(manifest, out, shard_clips=5)
    index = json.loads((out / "index.json").read_text())
    names = [f"shard-00000{n}.{ending}" for n in range(3) for ending in ("clips", "tar")]
    assert sorted(os.listdir(out)) == [
        ".wdsaudio-packed.json",
        index["segments"][0]["name"],
        "index.json",
        *names,
    ]
    assert [shard["clips"] for shard in index["shards"]] == [5, 5, 2]
    for shard in index["shards"]:
        data = (out / shard["name"]).read_bytes()
        assert (shard["size"], shard["checksum"]) == (len(data), xxhash.xxh3_64_hexdigest(data))
    assert (summary.clips, summary.shards, summary.skipped) == (12, 3, 0)
    assert summary.labels == ("cat", "dog", "eel")
    assert summary.seconds == pytest.approx(sum(range(800, 812)) / 8000)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("wdsaudio-pack")]


def test_stock_webdataset_gets_the_source_bytes(manifest, out):
    from webdataset.tariterators import group_by_keys, tar_file_expander

    wdsaudio.pack(manifest, out, shard_clips=5)
    tars = [{"url": str(path), "stream": io.BytesIO(path.read_bytes())} for path in sorted(out.glob("*.tar"))]
    samples = list(group_by_keys(tar_file_expander(tars)))
    assert [sample["__key__"] for sample in samples] == keys(out)
    listed = dict(line.split("|") for line in manifest.read_text().splitlines())
    for sample in samples:
        fields = json.loads(sample["json"])
        assert sample["wav"] == (manifest.parent / fields["path"]).read_bytes()
        assert fields["label"] == listed.pop(fields["path"]) == ["cat", "dog", "eel"][int(sample["cls"])]
    assert not listed


@pytest.mark.skipif(not find_spec("datasets"), reason="datasets is not installed")
def test_hugging_face_datasets_reads_the_shards(manifest, out, tmp_path):
    wdsaudio.pack(manifest, out, shard_clips=5)
    script = """
import datasets, glob, json, sys
files = sorted(glob.glob(sys.argv[1] + "/*.tar"))
text = datasets.Value("string")
# As bytes: its Audio type would need torchcodec and a system FFmpeg.
features = {"__key__": text, "cls": datasets.Value("int64"), "json": {"path": text, "label": text}}
features = datasets.Features(features | {"wav": datasets.Value("binary"), "__url__": text})
rows = datasets.load_dataset("webdataset", data_files=files, split="train", features=features)
print(json.dumps([[row["__key__"], row["cls"], row["json"]["path"], row["wav"].hex()] for row in rows]))
"""
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    done = subprocess.run([sys.executable, "-c", script, out], capture_output=True, env=os.environ | offline)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [
        [clip["key"], clip["label"], clip["path"], (manifest.parent / clip["path"]).read_bytes().hex()]
        for clip in wdsaudio.Dataset(out)
    ]


@pytest.mark.parametrize("codec", ["keep", "flac", "opus"])
def test_equal_input_and_seed_give_equal_bytes(tmp_path, codec):
    manifest = make_set(tmp_path / "source", 70)
    for workers in (0, 2, 7):
        wdsaudio.pack(manifest, tmp_path / str(workers), shard_size="100kB", codec=codec, num_workers=workers)
    assert snapshot(tmp_path / "0") == snapshot(tmp_path / "2") == snapshot(tmp_path / "7")


def test_shuffling_mixes_a_sorted_manifest(tmp_path):
    manifest = make_set(tmp_path / "source", 60)
    for name, options in {"a": {}, "b": {"seed": 1}, "plain": {"shuffle": False}}.items():
        wdsaudio.pack(manifest, tmp_path / name, **options)
    a, b, plain = (keys(tmp_path / name) for name in ("a", "b", "plain"))
    assert plain == [f"clips/{number}" for number in range(60)]
    assert sorted(a) == sorted(b) == sorted(plain)
    assert plain != a != b
    assert len({clip["label"] for clip in list(wdsaudio.Dataset(tmp_path / "a"))[:15]}) == 3


def test_shard_size_is_a_ceiling_except_for_one_large_clip(out):
    clips = [{"audio": encoded(n, 30_000 if n == 7 else 800)} for n in range(20)]
    wdsaudio.pack(clips, out, shard_size="20kB", shuffle=False)
    shards = json.loads((out / "index.json").read_text())["shards"]
    assert [shard["clips"] for shard in shards] == [5, 2, 1, 5, 5, 2]
    assert [shard["size"] > 20_000 for shard in shards] == [False, False, True, False, False, False]


def test_headers_are_those_of_tarfile():
    draw = random.Random(0)
    for length in range(1, 130):
        for letters in ("az/_ .~", "aé"):
            info = tarfile.TarInfo("".join(draw.choices(letters, k=length)))
            info.size, info.uname = draw.randrange(2 ** draw.randint(0, 32)), "wdsaudio"
            assert tar_header(info.name, info.size) == info.tobuf(tarfile.PAX_FORMAT, "utf-8")


def test_extension_follows_the_content(tmp_path, out):
    (tmp_path / "a.mp3").write_bytes(encoded(0, format="FLAC"))
    wdsaudio.pack([{"audio": str(tmp_path / "a.mp3"), "id": "a"}], out)
    assert list(members(out)) == ["a.flac", "a.json"]


def test_codec_and_rate(tmp_path):
    wdsaudio.pack(rows("ab"), tmp_path / "flac", codec="flac")
    samples, _ = soundfile.read(io.BytesIO(members(tmp_path / "flac")["c1.flac"]), dtype="int16")
    assert np.array_equal(samples, noise(1)[:, 0])
    wdsaudio.pack(rows("ab"), tmp_path / "fast", codec="wav", sample_rate=16000)
    clip = wdsaudio.Dataset(tmp_path / "fast")["c1"]
    assert (clip["sample_rate"], clip["audio"].shape) == (16000, (1, 1600))


def test_arrays_and_further_audio(tmp_path, out):
    np.save(tmp_path / "pitch.npy", np.arange(5.0))

    def clips():
        buffer = np.empty(800, np.int16)  # One buffer for all rows, as a generator may well use.
        for n in range(3):
            buffer[:] = noise(n)[:, 0]
            yield {
                "id": f"c{n}",
                "audio": buffer,
                "sample_rate": 8000,
                "clean": encoded(n + 10, 1600, 16000),
                "face/x": np.full((2, 3), n, np.float32),
                "pitch": str(tmp_path / "pitch.npy"),
                "text": "你好",
            }

    wdsaudio.pack(clips(), out, audio_column="audio,clean", shuffle=False)
    assert list(members(out))[:5] == ["c0.flac", "c0.clean.wav", "c0.face_x.npy", "c0.pitch.npy", "c0.json"]
    for n, clip in enumerate(wdsaudio.Dataset(out)):
        assert np.array_equal(clip["audio"] * 32768, noise(n).T)
        assert np.array_equal(clip["clean"] * 32768, noise(n + 10, 1600).T)
        assert np.array_equal(clip["face/x"], np.full((2, 3), n))
        assert (clip["pitch"].tolist(), clip["text"]) == ([0, 1, 2, 3, 4], "你好")


@pytest.mark.parametrize(("frames", "fits"), [(1200, True), (1201, False), (399, False)])
def test_further_audio_lasts_as_long_as_the_main(out, frames, fits):
    clips = [{"id": "a", "audio": encoded(0, 800), "clean": encoded(1, frames)}]
    if fits:
        wdsaudio.pack(clips, out, audio_column=["audio", "clean"])
        assert by_key(out)["a"]["clean"].shape == (1, frames)
    else:
        with pytest.raises(wdsaudio.ManifestError, match=r"item 0: a \(field 'clean'\): it lasts .* 50 ms"):
            wdsaudio.pack(clips, out, audio_column=["audio", "clean"])


def test_the_odd_row_is_the_one_whose_arrays_differ(out):
    clips = [row | {"pitch": np.zeros(2)} for row in rows("aaa")]
    del clips[0]["pitch"]
    with pytest.raises(wdsaudio.ManifestError, match=r"1 row cannot be packed:\n  item 0: .*'pitch'"):
        wdsaudio.pack(clips, out)


def test_fields_that_differ_only_in_case_are_refused(out):
    with pytest.raises(wdsaudio.ManifestError, match="too alike"):
        wdsaudio.pack([{"audio": encoded(0), "f0": np.zeros(2), "F0": np.zeros(2)}], out)


def test_a_script_needs_no_main_guard_and_no_torch(manifest, out, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, wdsaudio\n"
        "print(wdsaudio.pack(*sys.argv[1:], num_workers=3).clips, 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, script, manifest, out], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("12 False\n", "")


def test_the_manual_s_first_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code_blocks("docs/packing.md")[0], {})
    assert (capsys.readouterr().out, sorted(keys("tones"))) == ("2 2.0\n", ["tone2", "tone3"])
