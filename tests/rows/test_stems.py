import tarfile

import pytest
import torch
import webdataset

import wdsaudio
from tests.loading.data import RATE, encoded, keys_of
from tests.rows.data import load, plain, unchanged
from tests.rows.songs import NAMES, SONGS, active, assert_true_stems, make_songs, origin, stem
from wdsaudio import Packed, Partner, Stems, Views, Within
from wdsaudio import transforms as T

CROPS = {"batch_size": 5, "seconds": 0.01}


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    return make_songs(tmp_path_factory.mktemp("songs") / "set")


@pytest.mark.parametrize("remix", [0, 0.5])
@pytest.mark.parametrize(
    "options", [CROPS, CROPS | {"channels": 2, "fetch": "blocks"}, {"batch_size": 4, "sort": "descending"}]
)
def test_stems_are_cropped_alike_and_the_audio_is_their_sum(songs, options, remix):
    options = options | {"rows": Stems(*NAMES, remix=remix)}
    batches = list(load(songs, **options))
    assert len(set(keys_of(batches))) == SONGS
    for batch in batches:
        assert batch["stems"].shape[:3] == (len(batch["key"]), 3, options.get("channels", 1))
        assert batch["present"].all() and not {*NAMES, "stems_lengths"} & set(batch)
        assert ("genre" in batch) == ("stems_key" not in batch) == (not remix)
        assert_true_stems(batch)
    assert plain(load(songs, transform=unchanged, **options)) == plain(batches)


def test_that_share_of_rows_takes_each_stem_from_another_song(songs):
    loader = load(songs, **CROPS, rows=Stems(*NAMES, remix=0.25), num_samples=600, columns=["genre"])
    rows = [
        {key, *keys} for batch in loader for key, keys in zip(batch["key"], batch["stems_key"], strict=True)
    ]
    assert {len(each) for each in rows} == {1, 4}
    assert 120 < sum(len(each) == 4 for each in rows) < 180


@pytest.mark.parametrize("fetch", ["windows", "blocks"])
def test_only_the_named_stems_are_read(songs, fetch):
    loader = load(songs, 4, rows=Stems("vocals"), fetch=fetch)
    for batch in loader:
        assert_true_stems(batch, ["vocals"])
    store, stored = songs._selections[0].index.store, 0
    for shard in songs._selections[0].index.shards:
        with tarfile.open(store.locate(shard.name)) as tar:
            stored += shard.pages * shard.page_size + sum(each.size for each in tar if "vocals" in each.name)
    assert loader.stats.bytes_read <= stored
    assert "bass" in next(iter(load(songs, 4, rows=Stems("vocals"), columns=["bass"])))


def test_a_stem_that_a_song_lacks_is_silent_and_marked(songs, tmp_path):
    sources = [songs[:3], make_songs(tmp_path / "set", [SONGS], ["bass"])]
    (batch,) = load(sources, 4, seconds=0.01, rows=Stems(*NAMES), shuffle=False, columns=[])
    assert batch["present"][batch["key"].index(f"song{SONGS}")].tolist() == [False, True, False]
    assert batch["present"].sum() == 10
    assert_true_stems(batch)


def test_packed_stems_lie_end_to_end(songs):
    for batch in load(songs, batch_seconds=0.3, rows=[Stems(*NAMES), Packed()]):
        assert batch["stems"].shape == (1, 3, 1, batch["cu_seqlens"][-1])
        assert torch.equal(batch["audio"], sum(batch["stems"].unbind(1)))
        for key, first in zip(batch["key"], batch["cu_seqlens"], strict=False):
            found = [origin(each[:, first:]) for each in batch["stems"][0]]
            assert found == [(int(key[4:]), name, 0) for name in NAMES]


def silence_the_bass(sample):
    sample["stems"][..., 1, :, :] = 0
    return sample


@pytest.mark.parametrize(
    "changes",
    [
        {"transform": silence_the_bass},
        {"batch_transform": silence_the_bass},
        {"stages": [webdataset.map(silence_the_bass)]},
        {"transform": {"stems": lambda stems: stems * torch.tensor([1, 0, 1])[:, None, None]}},
    ],
)
def test_the_audio_follows_stems_that_a_function_changes(songs, changes):
    for batch in load(songs, **CROPS, rows=Stems(*NAMES), **changes):
        assert not batch["stems"][:, 1].any()
        assert torch.equal(batch["audio"], batch["stems"][:, 0] + batch["stems"][:, 2])


@pytest.mark.parametrize("where", ["transform", "batch_transform"])
def test_a_transform_draws_for_each_stem_and_later_ones_get_the_new_sum(songs, where):
    options = CROPS | {"rows": Stems(*NAMES)}
    steps = [{"stems": T.Gain()}, T.Rescale(2)]
    for changed, clean in zip(load(songs, **options, **{where: steps}), load(songs, **options), strict=True):
        gains = changed["stems"].norm(dim=(2, 3)) / clean["stems"].norm(dim=(2, 3))
        assert len(gains.round(decimals=4).unique()) == gains.numel()
        assert torch.equal(changed["audio"], 2 * sum(changed["stems"].unbind(1)))


@pytest.mark.parametrize("target", ["audio", "vocals"])
def test_each_remixed_stem_is_cropped_within_its_own_stretches(songs, target):
    crop = Within(f"{target}_active".removeprefix("audio_"))
    for batch in load(songs, **CROPS, rows=Stems(*NAMES, remix=0.5), crop=crop, num_samples=60):
        assert_true_stems(batch)
        for key, keys, stems in zip(batch["key"], batch["stems_key"], batch["stems"], strict=True):
            for song, name, start in map(origin, stems):
                first, last = active(song, target if key in keys else name)
                assert first <= start <= last - 80


def test_a_partner_brings_its_audio_fields_with_its_own_crop(songs):
    for batch in load(songs, 4, rows=Partner("genre", 0.01, columns=["bass"]), columns=[]):
        for key, audio, bass in zip(
            batch["partner_key"], batch["partner"], batch["partner_bass"], strict=True
        ):
            assert origin(bass) == (int(key[4:]), "bass", origin(audio)[2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda songs: Stems(), "names each audio field once"),
        (lambda songs: Stems(["drums", "bass"]), "names each audio field once"),
        (lambda songs: Stems("drums", remix=50), "from 0 to 1"),
        (lambda songs: load(songs, 2, rows=Stems("piano")), "'piano', which is no audio field.*'drums'"),
        (lambda songs: load(songs, 2, rows=Stems("bass"), audio=False), "needs the audio"),
        (lambda songs: load(songs, 2, rows=[Stems("bass"), Views(1, 1)]), "does not go with Views"),
    ],
)
def test_what_cannot_work_is_refused(songs, make, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        make(songs)


def test_the_first_audio_field_keeps_its_own_name(tmp_path):
    audio = {name: encoded(stem(0, name)) for name in NAMES}
    events = {"active": [[300 / RATE, 380 / RATE]]}  # As `measure` names those of the first field.
    wdsaudio.pack([{"id": "song00", **audio, **events}], tmp_path / "set", audio_column=list(NAMES))
    (batch,) = load(tmp_path / "set", **CROPS, rows=Stems(*NAMES), crop=Within("drums_active"), columns=[])
    assert_true_stems(batch)
    assert batch["present"].all() and batch["start"] == 300
