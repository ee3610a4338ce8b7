import io
import os
import random
import subprocess

import pytest

import wdsaudio
from tests.packing.helpers import encoded, keys, members, rejected

PATHS = [
    *("take 2.0.mp3", "take 2.1.mp3", "take 2_0.mp3", ".hidden.wav", "_hidden.wav", "a/1.wav", "b/1.wav"),
    *(
        "a/1.flac",
        "v1.0/x.wav",
        "a#b?c;d.wav",
        "::pipe:ls.wav",
        "C:/x.wav",
        "中文/录音.wav",
        "__meta__/x.wav",
    ),
    *("../up.wav", "up.wav", "x~2.wav", "x.wav", "-rf.wav", "n" * 240 + ".wav", "m" + "n" * 240 + ".wav"),
]


def pack_paths(root, paths, out):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(encoded(PATHS.index(path)))
    wdsaudio.pack([{"audio": path} for path in paths], out, root=root)
    return {clip["path"]: clip["key"] for clip in wdsaudio.Dataset(out)}


def test_awkward_paths_are_distinct_samples(tmp_path, out):
    from webdataset.tariterators import group_by_keys, tar_file_expander

    named = pack_paths(tmp_path / "in" / "root", PATHS, out)
    assert [named[path] for path in ("take 2.1.mp3", "b/1.wav", "中文/录音.wav")] == [
        "take 2_1",
        "b/1",
        "中文/录音",
    ]
    tar = {"url": "", "stream": io.BytesIO((out / "shard-000000.tar").read_bytes())}
    samples = {sample["__key__"]: sample["wav"] for sample in group_by_keys(tar_file_expander([tar]))}
    assert samples == {named[path]: encoded(number) for number, path in enumerate(PATHS)}
    assert len(samples) == len(PATHS)

    (tmp_path / "x").mkdir()
    done = subprocess.run(["tar", "xf", out / "shard-000000.tar"], cwd=tmp_path / "x", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert {key: (tmp_path / "x" / f"{key}.wav").read_bytes() for key in samples} == samples


def test_keys_do_not_depend_on_position(tmp_path):
    root = tmp_path / "in" / "root"
    assert pack_paths(root, PATHS, tmp_path / "a") == pack_paths(root, PATHS[::-1], tmp_path / "b")


@pytest.mark.parametrize("seed", range(3))
def test_any_ids_give_safe_unique_keys(out, seed):
    draw = random.Random(seed)
    pieces = [".", "..", "/", "\\", "~", "~2", "~v2", "_", "__", "a", "é", " ", "\n", "\0", ":", "z" * 100]
    clips = [
        {"id": "".join(draw.choices(pieces, k=draw.randint(1, 4))), "audio": encoded(0)} for _ in range(120)
    ]
    wdsaudio.pack(clips, out)
    before = keys(out)
    for take in 1, 2:
        wdsaudio.pack([clip | {"take": take} for clip in clips], out, append=True)
    after = keys(out)
    assert after[:120] == before
    assert len(set(after)) == 360
    assert all("." not in key and all(key.split("/")) and len(key.encode()) < 220 for key in after)
    assert list(members(out))[::2] == [f"{key}.wav" for key in after]


def test_a_file_listed_twice_is_two_clips_with_a_warning(manifest, out, caplog):
    manifest.write_text("clips/0.wav|a\nclips/1.wav|a\nclips/0.wav|b\n")
    wdsaudio.pack(manifest, out, shuffle=False)
    assert keys(out) == ["clips/0", "clips/1", "clips/0~2"]
    [record] = caplog.records
    assert record.name == "wdsaudio"
    assert all(words in record.message for words in ("Duplicate", "line 3", "clips/0.wav"))


def test_a_repeated_id_is_reported(out, caplog):
    wdsaudio.pack([{"id": "u.1", "audio": encoded(n)} for n in range(2)], out, shuffle=False)
    assert keys(out) == ["u_1", "u_1~2"]
    assert ["share a key" in message for message in caplog.messages] == [True]


def test_a_file_name_that_is_not_utf8_can_be_reported(tmp_path, out):
    (tmp_path / "in" / "dog").mkdir(parents=True)
    name = os.fsdecode(b"caf\xe9.wav")
    for file in (name, "a.wav"):
        (tmp_path / "in" / "dog" / file).write_bytes(encoded(0))
    [row] = rejected(wdsaudio.pack(tmp_path / "in", out, on_error="skip"))
    assert "dog/caf" in row["place"]
