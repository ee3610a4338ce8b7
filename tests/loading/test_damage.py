import json
import shutil
import tarfile

import pytest

import wdsaudio
from tests.loading.data import assert_same, keys_of, loaders

FETCHES = pytest.mark.parametrize("fetch", ["windows", "blocks"])


@pytest.fixture
def source(packed, tmp_path):
    return shutil.copytree(packed(30, 10), tmp_path / "set")


def wavs(shard):
    with tarfile.open(shard) as tar:
        return [member for member in tar if member.name.endswith(".wav")]


def flip(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)


def damage_clip(source, at):
    member = wavs(source / "shard-000001.tar")[at]
    flip(source / "shard-000001.tar", member.offset_data + 100)
    return member.name.removesuffix(".wav")


@FETCHES
def test_a_flipped_bit_names_shard_and_key(source, fetch):
    key = damage_clip(source, 4)
    with pytest.raises(wdsaudio.DataError, match=rf"shard-000001\.tar, clip '{key}'.*checksum"):
        list(wdsaudio.Loader(source, 4, fetch=fetch))


@FETCHES
@pytest.mark.parametrize("past_header_start", [0, 100, 600])
def test_a_cut_shard_names_shard_and_key(source, fetch, past_header_start):
    shard = source / "shard-000002.tar"
    member = wavs(shard)[5]
    shard.write_bytes(shard.read_bytes()[: member.offset + past_header_start])
    with pytest.raises(
        wdsaudio.DataError, match=rf"shard-000002\.tar, clip '{member.name[:-4]}'.*ends before"
    ):
        list(wdsaudio.Loader(source, 4, fetch=fetch, shuffle=False))


@FETCHES
def test_swapped_sidecars_are_noticed(source, fetch):
    shutil.copy(source / "shard-000000.clips", source / "shard-000001.clips")
    with pytest.raises(wdsaudio.DataError, match=r"shard-000001\.clips"):
        list(wdsaudio.Loader(source, 4, fetch=fetch))


@FETCHES
def test_skip_shrinks_the_batch_and_leaves_the_rest_as_it_was(source, packed, fetch, caplog):
    key = damage_clip(source, 4)
    loader = wdsaudio.Loader(source, 4, seconds=0.02, on_error="skip", fetch=fetch)
    expected = []
    for batch in wdsaudio.Loader(packed(30, 10), 4, seconds=0.02):
        rows = [at for at, other in enumerate(batch["key"]) if other != key]
        expected.append(
            {name: [v[at] for at in rows] if isinstance(v, list) else v[rows] for name, v in batch.items()}
        )
    assert_same(loader, expected)
    assert (loader.stats.skips, loader.stats.clips) == (1, 29) and key in caplog.text


def test_a_batch_that_is_skipped_whole_becomes_filler(source):
    damaged = {damage_clip(source, at) for at in range(10)}
    ranks = loaders(source, 3, batch_size=2, on_error="skip", shuffle=False)
    epoch = [list(loader) for loader in ranks]
    assert [len(own) for own in epoch] == [5] * 3 and all(
        batch["filler"].tolist() == [True] for batch in epoch[1]
    )
    assert len(keys_of(epoch[0] + epoch[2])) == 20 and not damaged & {batch["key"][0] for batch in epoch[1]}
    assert list(loaders(source, 3, batch_size=2, on_error="skip", shuffle=False, even=False)[1]) == []


def test_skipping_stops_at_its_cap(source):
    for at in range(4):
        damage_clip(source, at)
    with pytest.raises(wdsaudio.DataError, match="max_skips=3"):
        list(wdsaudio.Loader(source, 4, on_error="skip", max_skips=3))
    loader = wdsaudio.Loader(source, 4, on_error="skip", max_skips=4)
    assert [len(keys_of(loader)) for _ in range(2)] == [26, 26]


@FETCHES
def test_skip_hides_neither_a_missing_shard_nor_a_bug(source, fetch):
    with pytest.raises(ZeroDivisionError):
        list(wdsaudio.Loader(source, 4, on_error="skip", fetch=fetch, transform=lambda sample: 1 / 0))
    (source / "shard-000001.tar").unlink()
    with pytest.raises(wdsaudio.NotFoundError, match=r"shard-000001\.tar"):
        list(wdsaudio.Loader(source, 4, on_error="skip", fetch=fetch))


def test_a_newer_format_is_refused(source):
    index = source / "index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 4}))
    with pytest.raises(wdsaudio.DataError, match="Upgrade wdsaudio"):
        wdsaudio.Dataset(source)
