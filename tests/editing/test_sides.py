"""A clip stays on its side of a split, whatever happens to other clips."""

import shutil
from dataclasses import replace

import pytest

import wdsaudio
from tests.editing.data import key, keys, make
from tests.loading.data import row
from wdsaudio._format import open_index
from wdsaudio._storage import open_store


def held_out(source, by="key", fraction=0.3, seed=0):
    return set(keys(wdsaudio.Dataset(source).split(fraction, by=by, seed=seed)[1]))


def as_packed_before(folder):
    """Take out the streams that bd6d570 did not write."""
    index = open_index(open_store(folder))
    sections = [
        section._replace(columns={n: p for n, p in section.columns.items() if n not in ("file", "digest")})
        for section in index.sections
    ]
    (folder / "index.json").write_bytes(replace(index, sections=sections).encoded())


@pytest.mark.parametrize("by", ["key", "speaker"])
def test_a_copy_of_an_appended_or_filtered_dataset_splits_as_its_source(dataset, tmp_path, by):
    for name, chosen in {"all": dataset, "some": dataset.filter(where={"take": [0, 1, 3]})[4:]}.items():
        wdsaudio.pack(chosen, tmp_path / name, group_by="take")
        wdsaudio.pack(wdsaudio.Dataset(tmp_path / name)[1:], tmp_path / f"{name} again")
        for seed in range(4):
            assert held_out(tmp_path / name, by, seed=seed) == held_out(chosen, by, seed=seed)
            again = wdsaudio.Dataset(tmp_path / f"{name} again")
            assert held_out(again, by, seed=seed) == held_out(chosen, by, seed=seed) & set(keys(again))


def test_a_copy_of_a_side_splits_again_as_the_side_does(dataset, tmp_path):
    side = dataset.split(0.3, by="speaker")[0]
    wdsaudio.pack(side[2:], tmp_path)
    assert held_out(tmp_path) == held_out(side[2:])
    wdsaudio.annotate(tmp_path, {name: {"room": n % 6} for n, name in enumerate(keys(side[2:]))})
    train, valid = wdsaudio.Dataset(tmp_path).split(0.2)[0].split(0.5, by="room")
    assert set(train.column("room")).isdisjoint(valid.column("room")) and len(set(valid.column("room"))) > 1


@pytest.mark.parametrize(("by", "values"), [("speaker", ["s0", "new"]), ("take", [0, 2.5])])
def test_corrections_move_no_other_clip(folder, dataset, by, values):
    corrected = {key(n) for n in range(12)}
    for at, value in enumerate(values):
        wdsaudio.annotate(folder, {key(n): {by: value} for n in range(6 * at, 6 * at + 6)})
    for seed in range(6):
        assert held_out(folder, by, seed=seed) - corrected == held_out(dataset, by, seed=seed) - corrected


def test_a_column_that_is_filled_bit_by_bit_splits_in_the_asked_shares(folder):
    for numbers in (range(2), range(2, 40)):
        wdsaudio.annotate(folder, {key(n): {"room": f"r{n}"} for n in numbers})
    assert sum(name < key(25) for name in held_out(folder, "room", 0.4)) == 10


def test_one_file_listed_twice_is_on_one_side_in_new_datasets(tmp_path):
    lines = []
    for n in range(20):
        (tmp_path / f"{n}.wav").write_bytes(row(n)["audio"])
        lines += [f"c{n}-{caption},{n}.wav,{caption}\n" for caption in "ab"]
    (tmp_path / "list.csv").write_text("id,path,caption\n" + "".join(lines))
    wdsaudio.pack(tmp_path / "list.csv", tmp_path / "set")
    wdsaudio.pack([row(n, caption=caption) for n in range(20) for caption in "ab"], tmp_path / "one id")

    def files_on_both_sides(source):
        sides = wdsaudio.Dataset(source).split(0.5)
        return set.intersection(*(set(side.column("digest").tolist()) for side in sides))

    assert not files_on_both_sides(tmp_path / "set") and not files_on_both_sides(tmp_path / "one id")
    seconds = wdsaudio.Dataset(tmp_path / "set").filter(where={"caption": "b"})
    wdsaudio.pack(seconds, tmp_path / "copy")
    assert held_out(tmp_path / "copy") == held_out(seconds)
    as_packed_before(tmp_path / "set")
    assert files_on_both_sides(tmp_path / "set")


def test_1_and_1_point_0_are_one_speaker_in_new_datasets(tmp_path, caplog):
    wdsaudio.pack([row(n, speaker=n) for n in range(12)], tmp_path / "set")
    before = held_out(tmp_path / "set", "speaker")
    wdsaudio.pack([row(12 + n, speaker=float(n)) for n in range(12)], tmp_path / "set", append=True)
    assert held_out(tmp_path / "set", "speaker") == before | {key(int(name[4:]) + 12) for name in before}
    assert not caplog.text
    as_packed_before(tmp_path / "set")
    assert held_out(tmp_path / "set", "speaker") > before and "two groups" in caplog.text


@pytest.mark.parametrize("by", ["key", "speaker"])
def test_folds_hold_out_every_group_once(dataset, by):
    folds = [dataset.fold(number, of=4, by=by) for number in range(4)]
    assert sorted(name for _, valid in folds for name in keys(valid)) == keys(dataset)
    for train, valid in folds:
        assert len(train) + len(valid) == 40 and set(train.column(by)).isdisjoint(valid.column(by))
    assert keys(dataset.windows(1).fold(2, 4, by=by)[1]) == keys(folds[2][1].windows(1))
    assert sum(map(len, folds[1][0].split(0.5))) == len(folds[1][0])
    for number, of, message in [(4, 4, "at most 3"), (0, 1, "at least 2"), (0, 50, "only")]:
        with pytest.raises(wdsaudio.SettingsError, match=message):
            dataset.fold(number, of, by=by)


def test_facts_of_the_audio_are_columns_and_unique_keeps_the_first(folder, dataset, tmp_path):
    wdsaudio.pack([row(3) | {"id": "twin"}], tmp_path / "other")
    both = wdsaudio.Dataset([dataset, tmp_path / "other"])
    assert keys(both.unique("digest")) == keys(dataset) and keys(both.unique("speaker"))[-2:] == [
        key(6),
        "twin",
    ]
    assert both.table(["sample_rate", "channels"]).to_pylist() == [{"sample_rate": 8000, "channels": 1}] * 41
    assert keys(both.filter(where={"digest": int(both.column("digest")[3]), "channels": 1})) == [
        key(3),
        "twin",
    ]
    windows = both.windows(0.02)
    assert keys(windows.unique("digest")) == keys(dataset.windows(0.02))
    as_packed_before(old := shutil.copytree(folder, tmp_path / "old"))
    assert wdsaudio.Dataset(old).column("digest").tolist() == dataset.column("digest").tolist()
    wdsaudio.annotate(make(tmp_path / "own", 2), {key(n): {"channels": "left"} for n in range(2)})
    assert wdsaudio.Dataset(tmp_path / "own").column("channels").tolist() == ["left"] * 2


def test_an_export_keeps_its_classes_and_sides_wherever_it_lies(folder, tmp_path):
    wdsaudio.annotate(folder, {key(5): {"label": "ant"}})
    chosen = wdsaudio.Dataset(folder)[3::2]
    wdsaudio.export(chosen, tmp_path / "files")
    archive = shutil.make_archive(tmp_path / "files", "tar", tmp_path, "files")
    ways = [archive, f"{archive}/files/manifest.jsonl", f"file://{tmp_path}/files/manifest.jsonl"]
    for number, way in enumerate(ways):
        assert list(wdsaudio.pack(way, out := tmp_path / str(number)).labels) == chosen.labels
        assert all(held_out(out, seed=seed) == held_out(chosen, seed=seed) for seed in range(4))


def test_exported_windows_of_one_recording_stay_on_one_side(folder, tmp_path):
    wdsaudio.annotate(folder, {key(0): {"peak": -3.5}})
    wdsaudio.export(wdsaudio.Dataset(folder)[:8].windows(0.02), tmp_path / "files")
    wdsaudio.pack(tmp_path / "files", tmp_path / "again")
    train, valid = wdsaudio.Dataset(tmp_path / "again").split(0.4)
    assert set(train.column("recording")).isdisjoint(valid.column("recording"))
    assert "recording_peak" in train.columns and "peak" not in train.columns


def test_a_split_says_when_a_small_first_pack_spoils_its_share(tmp_path, caplog):
    dataset = wdsaudio.Dataset(make(make(tmp_path, 3), range(3, 40), append=True))
    for seed in range(3):
        dataset.split(0.02, seed=seed)
    assert "first pack's 3 clips" in caplog.text


def test_the_turns_of_a_dialogue_stay_on_one_side(tmp_path):
    wdsaudio.pack([row(n, dialogue=f"d.{n // 3}", turn=n % 3) for n in range(30)], tmp_path)
    for train, valid in wdsaudio.Dataset(tmp_path).split(0.3), wdsaudio.Dataset(tmp_path).fold(1, of=3):
        assert set(train.column("dialogue")).isdisjoint(valid.column("dialogue"))
