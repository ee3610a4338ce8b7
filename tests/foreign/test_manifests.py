"""NeMo's tarred datasets and Lhotse Shar."""

import json
import warnings

import numpy as np
import pytest

import wdsaudio
from tests.foreign.tars import fields, is_sound, sound, write_lines, write_tar


def row(name, shard, **more):
    return {"audio_filepath": name, "duration": 1.0, "text": f"{name} {shard}", "shard_id": shard, **more}


@pytest.fixture
def nemo(tmp_path):
    write_tar(
        tmp_path / "audio_0.tar", [("_d_a.wav", sound(0, frames=8000)), ("_d_b.flac", sound(1, "FLAC"))]
    )
    write_tar(tmp_path / "audio_1.tar", [("_d_a.wav", sound(2, frames=8000))])
    rows = [row("_d_a.wav", 1), row("_d_b.wav", 0), row("_d_a.wav", 0)]
    return f"{tmp_path}/audio__OP_0..1_CL_.tar", rows


def texts(source):
    return {key: clip["text"] for key, clip in fields(wdsaudio.Dataset(source)).items()}


TEXTS = {"audio_0.tar/_d_a": "_d_a.wav 0", "_d_b": "_d_b.wav 0", "audio_1.tar/_d_a": "_d_a.wav 1"}


def test_nemo_rows_find_their_members(nemo, tmp_path):
    pattern, rows = nemo
    wdsaudio.index(pattern, tmp_path / "out", manifest=write_lines(tmp_path / "m.json", rows))
    assert texts(tmp_path / "out") == TEXTS
    assert is_sound(wdsaudio.Dataset(tmp_path / "out")["audio_1.tar/_d_a"]["audio"], 2, 8000)


def test_nemo_manifests_one_a_shard(nemo, tmp_path):
    pattern, rows = nemo
    for shard in (0, 1):
        own = [row | {"shard_id": None} for row in rows if row["shard_id"] == shard]
        write_lines(tmp_path / f"manifest_{shard}.json", own)
    wdsaudio.index(pattern, tmp_path / "out", manifest=f"{tmp_path}/manifest__OP_0..1_CL_.json")
    assert texts(tmp_path / "out") == TEXTS


def test_the_manifest_beside_is_found_also_for_some_of_its_shards(nemo, tmp_path):
    pattern, rows = nemo
    write_lines(tmp_path / "tarred_audio_manifest.json", rows)
    assert texts(pattern) == TEXTS
    assert texts(tmp_path / "audio_1.tar") == {"_d_a": "_d_a.wav 1"}


def test_a_further_row_of_a_whole_file_is_a_further_clip(tmp_path):
    tar = write_tar(tmp_path / "audio_0.tar", [("a.wav", sound(0)), ("a-sub2.wav", sound(1))])
    rows = [row(name, 0, offset=0) for name in ("a.wav", "a-sub1.wav", "a-sub2.wav")]
    write_lines(tmp_path / "tarred_audio_manifest.json", rows)
    clips = list(wdsaudio.Dataset(tar))
    assert [clip["text"] for clip in clips] == ["a.wav 0", "a-sub1.wav 0", "a-sub2.wav 0"]
    assert all(is_sound(clip["audio"], seed) for clip, seed in zip(clips, [0, 0, 1], strict=True))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (
            row("_d_a-sub1.wav", 0, offset=0.5, duration=2),
            r"audio_0\.tar, clip '_d_a-sub1'.*line 4.*2.500 s of",
        ),
        (row("_d_a-sub1.wav", 0, duration=0.5), "0.5 of its 1.00 s, and does not say which"),
        (row("_d_c.wav", 1), r"line 4: '_d_c' is in none of the tars"),
    ],
)
def test_a_row_that_cannot_be_served_is_refused_or_listed(nemo, tmp_path, extra, message):
    pattern, rows = nemo
    write_lines(tmp_path / "tarred_audio_manifest.json", [*rows, extra])
    with pytest.raises(wdsaudio.DataError, match=message):
        wdsaudio.Dataset(pattern)
    assert wdsaudio.index(pattern, tmp_path / "out", on_error="skip").skipped == 1
    assert texts(tmp_path / "out") == TEXTS
    assert json.loads((tmp_path / "out/rejected.jsonl").read_text())["row"] == extra["audio_filepath"][:-4]


def test_the_wrong_manifest(nemo, tmp_path):
    with pytest.raises(wdsaudio.DataError, match="'other' is in none of the tars"):
        wdsaudio.index(
            nemo[0], tmp_path / "out", manifest=write_lines(tmp_path / "m.json", [row("other.wav", 0)])
        )


def test_a_filtered_list_chooses_its_members(nemo, tmp_path, caplog):
    pattern, rows = nemo
    summary = wdsaudio.index(pattern, tmp_path / "out", manifest=write_lines(tmp_path / "m.json", rows[:1]))
    assert (texts(tmp_path / "out"), summary.skipped) == ({"_d_a": "_d_a.wav 1"}, 0)
    assert is_sound(wdsaudio.Dataset(tmp_path / "out")[0]["audio"], 2, 8000)
    assert "does not name: 2" in caplog.text

    unsure = write_lines(tmp_path / "m.json", [rows[0] | {"shard_id": None}])
    with pytest.raises(wdsaudio.ManifestError, match="several members of the tars fit '_d_a'"):
        wdsaudio.index(pattern, tmp_path / "other", manifest=unsure)


def test_rows_with_offsets_become_segments_with_no_copy(nemo, tmp_path):
    pattern, _ = nemo
    rows = [row("_d_a.wav", 0, offset=0, duration=0.25), row("_d_a-sub1.wav", 0, offset=0.5, duration=0.5)]
    rows += [row("_d_a.wav", 1, offset=0), row("_d_b.wav", 0, offset=0.01, duration=0.02)]
    wdsaudio.index(pattern, tmp_path / "out", manifest=write_lines(tmp_path / "m.json", rows))
    assert not list((tmp_path / "out").glob("*.tar"))
    dataset = wdsaudio.Dataset(tmp_path / "out")
    whole = wdsaudio.Dataset(write_tar(tmp_path / "whole.tar", [("a.wav", sound(0, frames=8000))]))[0][
        "audio"
    ]
    assert [clip["key"] for clip in dataset] == ["_d_a@0-250", "_d_a-sub1", "_d_b@10-30", "_d_a"]
    np.testing.assert_equal([dataset[0]["audio"], dataset[1]["audio"]], [whole[:, :2000], whole[:, 4000:]])
    [batch] = wdsaudio.Loader(dataset, 4, shuffle=False)
    assert (batch["lengths"].tolist(), batch["text"][1]) == ([2000, 4000, 160, 8000], "_d_a-sub1.wav 0")
    for seed in range(4):
        sides = [{clip["key"] for clip in side} for side in dataset.split(0.5, seed=seed)]
        assert any(side >= {"_d_a@0-250", "_d_a-sub1"} for side in sides)


def test_any_table_chooses_samples_and_adds_to_their_own_fields(tmp_path):
    files = [
        (f"en/{n}.{kind}", data)
        for n in range(3)
        for kind, data in (("noisy.wav", sound(n)), ("clean.wav", sound(9)), ("json", b'{"snr": 5}'))
    ]
    (tmp_path / "keep.txt").write_text("2;dog\n0;cat\n")
    options = {"header": "id,label", "separator": ";", "audio_column": "noisy"}
    wdsaudio.index(
        write_tar(tmp_path / "a.tar", files), tmp_path / "out", manifest=tmp_path / "keep.txt", **options
    )
    clips = list(wdsaudio.Dataset(tmp_path / "out"))
    assert [(clip["key"], clip["label"], clip["snr"]) for clip in clips] == [("en/0", 0, 5), ("en/2", 1, 5)]
    assert is_sound(clips[1]["audio"], 2) and is_sound(clips[1]["clean"], 9)


@pytest.mark.parametrize("format", ["flac", "original"])
def test_shards_written_by_lhotse(tmp_path, format):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lhotse = pytest.importorskip("lhotse")
        (tmp_path / "long.wav").write_bytes(sound(5, frames=40000))
        whole = lhotse.Recording.from_file(tmp_path / "long.wav").to_cut()
        cuts = []
        for n in range(5):
            cut = whole.truncate(offset=n, duration=0.5 + n / 10).with_id(f"cut_sp0.9-{n}")
            said = {"text": f"words {n}", "speaker": "ab"[n % 2]}
            cut.supervisions = [lhotse.SupervisionSegment(f"s{n}", "long", 0, cut.duration, **said)]
            cuts.append(cut)
        lhotse.CutSet(cuts).to_shar(tmp_path, fields={"recording": format}, shard_size=2)
        expected = [cut.load_audio() for cut in cuts]
    pattern = f"{tmp_path}/recording.{{000000..000002}}.tar"
    assert texts(pattern) == {cut.id: f"words {n}" for n, cut in enumerate(cuts)}
    manifest = f"{tmp_path}/cuts.{{000000..000002}}.jsonl.gz"
    wdsaudio.index(pattern, tmp_path / "out", manifest=manifest, label_column="speaker")
    dataset = wdsaudio.Dataset(tmp_path / "out")
    assert [clip["label"] for clip in dataset] == [0, 1, 0, 1, 0]
    np.testing.assert_equal([clip["audio"] for clip in dataset], expected)
