import random
from itertools import groupby

import pytest

import wdsaudio
from tests.packing.helpers import encoded, snapshot, stored
from wdsaudio._ingest.packing import sharding


def clips(count=60, start=0):
    draw = random.Random(start)
    return [
        {"id": f"c{n}", "audio": encoded(n, 80), "Speaker": f"s{draw.randrange(9)}"}
        for n in range(start, start + count)
    ]


def runs(out, skip=0):
    """The speakers in the dataset's order, one for each run of clips."""
    fields = stored(out)
    order = [clip["key"] for clip in wdsaudio.Dataset(out)]
    assert sorted(order) == sorted(fields)
    return [speaker for speaker, _ in groupby(fields[key].get("Speaker") for key in order[skip:])]


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("parts", [1, 3])
def test_a_speaker_s_clips_are_neighbours(out, shuffle, parts):
    for part in range(parts):
        wdsaudio.pack(clips(), out, group_by="speaker", shard_clips=7, shuffle=shuffle, part=(part, parts))
    assert wdsaudio.merge(out).clips == 60
    first_seen = list(dict.fromkeys(clip["Speaker"] for clip in clips()))
    assert sorted(runs(out)) == sorted(first_seen)
    assert (runs(out) == first_seen) != shuffle


def test_the_seed_orders_the_groups_and_the_manifest_does_not(tmp_path):
    for name, rows, seed in (("a", clips(), 0), ("b", clips()[::-1], 0), ("c", clips(), 1)):
        wdsaudio.pack(rows, tmp_path / name, group_by="Speaker", seed=seed)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")
    assert runs(tmp_path / "a") != runs(tmp_path / "c")


def test_an_append_groups_its_own_clips_and_rows_without_a_value_are_kept(out):
    wdsaudio.pack(clips(), out, group_by="Speaker")
    wdsaudio.pack([*clips(30, 60), {"id": "x", "audio": encoded(0)}], out, group_by="Speaker", append=True)
    assert len(stored(out)) == 91
    assert len(runs(out, 60)) == len(set(runs(out, 60)))


@pytest.mark.parametrize("before", ["Speaker", None])
def test_a_stopped_pack_goes_on_only_with_the_same_grouping(tmp_path, out, monkeypatch, before):
    wdsaudio.pack(clips(), tmp_path / "whole", group_by="Speaker", shard_clips=10)
    written, real = [], sharding.write_shard

    def write_shard(store, number, *rest):
        written.append(number)
        if written == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return real(store, number, *rest)

    monkeypatch.setattr(sharding, "write_shard", write_shard)
    with pytest.raises(KeyboardInterrupt):
        wdsaudio.pack(clips(), out, group_by=before, shard_clips=10)
    wdsaudio.pack(clips(), out, group_by="Speaker", shard_clips=10)
    assert written[4] == (3 if before else 0)
    assert snapshot(out) == snapshot(tmp_path / "whole")


@pytest.mark.parametrize(
    ("header", "column", "field", "options"),
    [
        ("path,Category", "category", "label", {}),
        ("path,sentence", "Sentence", "text", {}),
        ("path|speaker", "speaker", "label", {"header": "path,label"}),
        ("path,who", "who", "speaker", {"rename": "who=speaker"}),
        ("path,who", "who", "label", {"rename": "who=class"}),
        ("filename,take", "filename", "path", {}),
    ],
)
def test_a_column_is_known_by_its_name_in_the_list(manifest, tmp_path, header, column, field, options):
    separator = "|" if "|" in header else ","
    manifest.write_text("\n".join([header, *(f"clips/{n}.wav{separator}s{n % 3}" for n in range(12))]))
    wdsaudio.pack(manifest, dry_run=True, group_by=column, **options)
    for name in (column, field):
        wdsaudio.pack(manifest, tmp_path / name, group_by=name, **options)
    assert snapshot(tmp_path / column) == snapshot(tmp_path / field)
    values = wdsaudio.Dataset(tmp_path / column).column(field).tolist()
    assert len(list(groupby(values))) == len(set(values))
