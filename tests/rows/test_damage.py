import shutil
import tarfile

import pytest

import wdsaudio
from tests.loading.data import keys_of
from tests.loading.test_damage import flip
from tests.rows.data import CLIPS, KINDS, assert_true_to_source, codes, key, load, make, number_of, plain

DAMAGED = {key(3), key(10), key(24), key(41)}
OF_CLIPS = [kind for kind in KINDS if kind != "windows"]


def damage(folder, names):
    """Spoil the audio and the tokens of these clips."""
    for shard in folder.glob("*.tar"):
        with tarfile.open(shard) as tar:
            members = [member for member in tar if member.name[:6] in names]
        for member in members:
            if member.name.endswith((".wav", ".flac", ".npy")):
                flip(shard, member.offset_data + member.size // 2)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return make(tmp_path_factory.mktemp("sound") / "set", shuffle=False)


@pytest.fixture(params=["clips", "page"])
def damaged(request, sound, tmp_path):
    folder = shutil.copytree(sound, tmp_path / "set")
    if request.param == "clips":
        damage(folder, DAMAGED)
        return folder, DAMAGED
    flip(folder / "shard-000001.clips", 50)
    return folder, set(map(key, range(17, 34)))


@pytest.mark.parametrize("fetch", ["windows", "blocks"])
@pytest.mark.parametrize("kind", OF_CLIPS)
def test_a_skip_costs_only_the_rows_that_need_the_damaged_clip(sound, damaged, kind, fetch):
    (folder, bad), whole = damaged, list(load(sound, **KINDS[kind]))
    with pytest.raises(wdsaudio.DataError, match="checksum"):
        list(load(folder, **KINDS[kind], fetch=fetch))
    loader = load(folder, **KINDS[kind], fetch=fetch, on_error="skip")
    batches = list(loader)
    expected = [
        name
        for batch in whole
        for at, name in enumerate(batch["key"])
        if not batch["filler"][at] and bad.isdisjoint(batch[own][at] for own in batch if own.endswith("key"))
    ]
    assert keys_of(batches) == expected and len(batches) == len(whole)
    assert loader.stats.clips == len(expected) and loader.stats.skips >= CLIPS - len(expected)
    for batch in batches:
        if "audio" in batch:
            assert_true_to_source(batch)
        else:
            assert batch["codes"][0].tolist() == [
                token for name in batch["key"] for token in codes(number_of(name)).tolist()
            ]


@pytest.mark.parametrize("names", [DAMAGED, set(map(key, range(3, CLIPS, 7)))], ids=["some", "a speaker's"])
def test_filler_keeps_a_group_whole(sound, tmp_path, names):
    damage(folder := shutil.copytree(sound, tmp_path / "set"), names)
    options = KINDS["groups"] | {"columns": ["speaker"]}
    skipping = load(folder, **options, on_error="skip")
    for batch, whole in zip(skipping, load(sound, **options), strict=True):
        assert batch["speaker"] == [name for name in batch["speaker"][::4] for _ in range(4)]
        for at, name in enumerate(whole["key"]):
            if name in names:
                assert batch["filler"][at]
            else:
                assert plain([batch[own][at] for own in batch]) == plain([whole[own][at] for own in batch])


def test_a_damaged_partner_names_the_row_that_it_costs(sound, tmp_path):
    damage(folder := shutil.copytree(sound, tmp_path / "set"), {key(7)})
    pair = wdsaudio.Dataset(folder).select([key(0), key(7)])
    with pytest.raises(wdsaudio.DataError, match=r"clip 'clip07'.*the partner of clip 'clip00'"):
        list(load(pair, 1, rows=wdsaudio.Partner("speaker"), shuffle=False))


def test_damage_in_a_recording_costs_only_the_windows_near_it(recordings, tmp_path):
    folder = shutil.copytree(recordings._selections[0].index.store.locate(""), tmp_path / "set")
    with tarfile.open(shard := folder / "shard-000000.tar") as tar:
        flip(shard, tar.getmember("clip00.wav").offset_data + 36_000)  # In the third 16 kB.
    windows = wdsaudio.Dataset(folder).windows(0.5)
    batches = list(load(windows, 4, on_error="skip"))
    assert set(windows.column("key")) - set(keys_of(batches)) == {"clip00@2000-2500"}
    for batch in batches:
        assert_true_to_source(batch)
