import io
import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.foreign.tars import fields, is_sound, numbered_tars, sound, write_tar

WENET = Path(__file__).parents[3] / "shared/audio/foreign/wenet/shards_000000000.tar"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_emilia(indexed):
    record = {"id": "EN_B0_S0_W0", "wav": "EN_B0/W0.mp3", "text": "Hello.", "speaker": "S0", "dnsmos": 3.25}
    dataset = indexed([("EN_B0_S0_W0.json", record), ("EN_B0_S0_W0.mp3", sound(1, "MP3", 24000, 24000))])
    assert fields(dataset) == {"EN_B0_S0_W0": record}
    assert dataset[0]["audio"].shape == (1, 24000)


def test_laion_audio_with_its_tags_as_classes(indexed):
    members = []
    for number, tags in enumerate([["rain"], ["wind", "rain"]]):
        record = {"text": ["A storm."], "tag": tags, "original_data": {"title": "x"}}
        members += [(f"mnt/v1.0/{number}.flac", sound(number, "FLAC")), (f"mnt/v1.0/{number}.json", record)]
    assert indexed(members)["mnt/v1.0/1"]["text"] == ["A storm."]
    dataset = indexed(members, label_column="tag")
    assert dataset.labels == ["rain", "wind"]
    assert [clip["label"].tolist() for clip in dataset] == [[1, 0], [1, 1]]
    assert is_sound(dataset[1]["audio"], 1)


@pytest.mark.parametrize(
    "transcript",
    [
        ("k.txt", "\ufeff你好\n"),
        ("k.transcript.txt", "你好"),
        ("k.text", "你好"),
        ("k.json", {"sentence": "你好"}),
        ("k.meta.json", {"transcription": "你好"}),
    ],
)
@pytest.mark.parametrize("audio", ["k.wav", "k.audio.wav", "./k.WAV", "k.mp3"])
def test_transcripts_become_text(indexed, audio, transcript):
    dataset = indexed([(audio, sound(3)), transcript])
    assert fields(dataset) == {"k": {"text": "你好"}}
    assert is_sound(dataset[0]["audio"], 3)


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        ("u.1.txt u.1.wav u.2.txt u.2.wav", ["u.1", "u.2"]),
        ("u.txt u.wav u.b.txt u.b.wav", ["u", "u.b"]),
        ("x.mp4.txt x.mp4.wav", ["x.mp4"]),
        ("take2.0.wav take2.1.wav .hidden.wav", ["take2.0", "take2.1", ".hidden"]),
        ("a/1.wav b/1.wav", ["a/1", "b/1"]),
        ("b.txt a.wav b.wav a.txt", ["a", "b"]),
        ("a.wav a.txt a.wav a.txt b.wav b.txt", ["a.tar/a", "a.tar/a~2", "b"]),
        ("a.wav a.wav a.tar/a.wav", ["a.tar/a~2", "a.tar/a~3", "a.tar/a"]),
    ],
)
def test_each_audio_file_is_a_clip_with_its_own_text(indexed, names, keys):
    names = names.split()
    dataset = indexed(
        [(name, name[:-4] if name.endswith("txt") else sound(n)) for n, name in enumerate(names)]
    )
    assert [clip["key"] for clip in dataset] == keys
    for clip, seed in zip(dataset, [n for n, name in enumerate(names) if name.endswith("wav")], strict=True):
        assert is_sound(clip["audio"], seed)
        assert clip.get("text", names[seed][:-4]) == names[seed][:-4]


@pytest.mark.skipif(not WENET.exists(), reason="needs the shared audio")
def test_a_shard_written_by_wenet():
    dataset = wdsaudio.Dataset(WENET)
    assert dataset["test/resources/dataset/aishell-BAC009S0724W0121"]["text"] == "广州市房地产中介协会分析"
    assert [clip["audio"].shape for clip in dataset] == [(1, 68496), (1, 139680)]


def test_several_audio_fields_and_arrays(indexed):
    members = [("k.noisy.wav", sound(1)), ("k.clean.wav", sound(2)), ("k.emb.npy", npy(np.arange(3)))]
    clip = indexed([*members, ("k.json", {"emb": "other"})], audio_column="noisy")["k"]
    assert is_sound(clip["audio"], 1) and is_sound(clip["clean"], 2)
    assert (clip["emb"].tolist(), clip["meta_emb"]) == ([0, 1, 2], "other")
    assert is_sound(indexed(members[:2])["k"]["audio"], 2)
    with pytest.raises(wdsaudio.DataError, match="equal lengths"):
        indexed([members[0], ("k.clean.wav", sound(2, frames=8000))])


def test_class_members_keep_their_ids(indexed):
    members = [("a.wav", sound(1)), ("a.cls", "2"), ("b.wav", sound(2)), ("b.cls", "0\n")]
    assert [clip["label"] for clip in indexed(members)] == [2, 0]
    named = [*members, ("a.json", {"label": "ant"}), ("b.json", {"label": "bee"})]
    assert indexed(named).labels == ["bee", "1", "ant"]
    assert indexed(named, labels="ant,bee")["a"]["label"] == 0
    clashing = [*members, ("a.json", {"label": "ant"}), ("b.json", {"label": "ant"})]
    with pytest.raises(wdsaudio.ManifestError, match='label_column="cls"'):
        indexed(clashing)
    assert [clip["label"] for clip in indexed(clashing, label_column="cls")] == [2, 0]


def test_any_extension_can_hold_the_label(indexed):
    members = [("a.wav", sound(1)), ("a.language_id", "sv"), ("b.wav", sound(2)), ("b.language_id", "de")]
    assert [clip["label"] for clip in indexed(members, label_column="language_id")] == [1, 0]


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_never_run_and_ignored_members_are_reported(indexed, tmp_path, caplog):
    payload = pickle.dumps(Touch(tmp_path / "ran"))
    extras = [(f"k.{ending}", payload) for ending in ("pkl", "pth", "pyd", "jpg")]
    dataset = indexed([("README.md", "Hi"), ("._k.wav", b"\0\5\x16\7"), ("k.wav", sound(1)), *extras])
    assert fields(dataset) == {"k": {}}
    assert "1 .md, 1 .pkl, 1 .pth, 1 .pyd, 1 .jpg" in caplog.text
    with pytest.raises(wdsaudio.DataError, match=r"a\.tar, clip 'k'.*Pickles are never loaded"):
        indexed([("k.audio.pth", payload), ("k.language_id", "sv")])
    with pytest.raises(wdsaudio.DataError, match=r"clip 'k': k\.npy"):
        indexed([("k.wav", sound(1)), ("k.npy", npy(np.array([Touch(tmp_path / "ran")])))])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_and_folders_in_every_tar_format(tmp_path, format):
    folder = tarfile.TarInfo("声" * 30)
    folder.type = tarfile.DIRTYPE
    key = f"{folder.name}/{'x' * 80}\udcff"
    tar = write_tar(tmp_path / "a.tar", [folder, (f"{key}.wav", sound(1)), ("b.wav", sound(2))], format)
    assert [clip["key"] for clip in wdsaudio.Dataset(tar)] == [key, "b"]


def test_keys_are_distinct_across_shards(tmp_path):
    patterns = [numbered_tars(tmp_path / "x", [1, 2]), numbered_tars(tmp_path / "y", [1])]
    assert list(fields(wdsaudio.Dataset(patterns))) == [
        "x/part-0.tar/0",
        "x/part-1.tar/0",
        "1",
        "y/part-0.tar/0",
    ]


@pytest.mark.parametrize("index_beside", [True, False])
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["ZH", "EN", "TW"], {"labels": "TW,ZH,EN"}),
        ([3, 0, 7], {}),
        ([["b", "a"], [], ["c"]], {}),
        ([0.5, 1, 2.25], {}),
        (["one thing", "007", "1.5"], {"label_type": "text"}),
    ],
)
def test_our_own_tars_index_back_to_the_same_dataset(tmp_path, labels, options, index_beside):
    (tmp_path / "clip.wav").write_bytes(sound(9))
    rows = [
        {
            "id": f"dir/take {n}.0",
            "audio": str(tmp_path / "clip.wav"),
            "noisy": sound(n, "FLAC"),
            "label": label,
        }
        | {"emb": np.ones((n + 1, 2), np.float32), "words": "hi", "category": "x", "nested": {"a": [n]}}
        for n, label in enumerate(labels)
    ]
    wdsaudio.pack(rows, tmp_path / "own", shard_clips=2, audio_column="audio,noisy", **options)
    packed = wdsaudio.Dataset(tmp_path / "own")
    expected = json.loads((tmp_path / "own/index.json").read_text())
    if not index_beside:
        (tmp_path / "own/index.json").unlink()
    wdsaudio.index(f"{tmp_path}/own/shard-{{000000..000001}}.tar", tmp_path / "again")
    np.testing.assert_equal(list(wdsaudio.Dataset(tmp_path / "again")), list(packed))
    again = json.loads((tmp_path / "again/index.json").read_text())
    assert again["fingerprint"] == expected["fingerprint"]


def test_some_of_our_tars_keep_the_ids_of_the_whole_dataset(tmp_path):
    rows = [{"audio": sound(n), "label": [name]} for n, name in enumerate("abc")]
    wdsaudio.pack(rows, tmp_path, shard_clips=1, labels="c,unused,b,a")
    assert wdsaudio.Dataset(tmp_path / "shard-000001.tar").labels == ["c", "unused", "b", "a"]
