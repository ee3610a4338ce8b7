import io
import shutil
import tarfile

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import keys_of
from tests.rows.data import CLIPS, codes, key, load, number_of, plain, row, unchanged
from wdsaudio import Groups


def assert_codes(batches, count=CLIPS):
    assert sorted(keys_of(batches)) == list(map(key, range(count)))
    for batch in batches:
        assert not {"audio", "lengths", "start", "source_lengths"} & set(batch)
        for name, tokens, length in zip(batch["key"], batch["codes"], batch["codes_lengths"], strict=True):
            assert np.array_equal(tokens[:length], codes(number_of(name)))


@pytest.fixture(scope="module")
def around(tmp_path_factory):
    """Long audio, with arrays whose names sort before and after it."""
    folder = tmp_path_factory.mktemp("around") / "set"
    rows = [row(n, 9000) | {"codes": codes(n), "zeros": np.zeros(3)} for n in range(40)]
    wdsaudio.pack(rows, folder, shard_clips=17, codec="wav")
    return folder


@pytest.mark.parametrize("fetch", ["windows", "blocks"])
def test_no_byte_of_audio_is_read(around, fetch):
    loader = load(around, 8, audio=False, fetch=fetch)
    batches = list(loader)
    assert_codes(batches, 40)
    pages = sum(file.stat().st_size for file in around.glob("*.clips"))
    sizes = {}
    for shard in around.glob("*.tar"):
        with tarfile.open(shard) as tar:
            sizes |= {member.name: member.size for member in tar if member.name.endswith(".npy")}
    extra = loader.stats.bytes_read - pages - sum(sizes.values())
    if fetch == "blocks":  # A long read also takes the tar's header and padding between a clip's two arrays.
        assert 0 <= extra <= 40 * 1024
    else:  # The first clip's arrays are read twice, to learn their types.
        first = batches[0]["key"][0]
        assert extra == sizes[f"{first}.codes.npy"] + sizes[f"{first}.zeros.npy"]
    assert (loader.stats.clips, loader.stats.audio_seconds) == (40, 0)


def test_columns_of_the_index_need_no_tar(around, tmp_path):
    folder = shutil.copytree(around, tmp_path / "set", ignore=shutil.ignore_patterns("*.tar"))
    (batch,) = load(folder, 40, audio=False, columns=["speaker", "label"])
    assert batch["label"].tolist() == [number_of(name) % 3 for name in batch["key"]]
    assert set(batch) == {"key", "filler", "speaker", "label"}


def test_mixed_rates_and_datasets_without_audio_load_together(clips, tmp_path):
    rows = [{"id": key(n), "codes": codes(n)} for n in range(CLIPS, CLIPS + 2)]
    fast = {"audio": np.zeros(99, np.int16), "sample_rate": 44100}
    wdsaudio.pack(rows[:1], tmp_path / "bare")
    wdsaudio.pack([rows[1] | fast], tmp_path / "fast")
    sources = [clips, tmp_path / "bare", tmp_path / "fast"]
    assert_codes(
        list(load(sources, batch_tokens=99, length="codes", audio=False, columns=["codes"])), CLIPS + 2
    )


@pytest.mark.parametrize("options", [{}, {"transform": unchanged}, {"fetch": "blocks", "num_workers": 2}])
def test_a_dataset_without_any_member(tmp_path, options):
    rows = [{"id": key(n), "text": f"words {n}", "speaker": n % 3, "ids": [n] * n} for n in range(12)]
    wdsaudio.pack(rows, tmp_path / "set", audio_column="none")
    batches = list(load(tmp_path / "set", 4, rows=Groups("speaker", 2), **options))
    assert sorted(keys_of(batches)) == list(map(key, range(12)))
    for batch in batches:
        numbers = list(map(number_of, batch["key"]))
        assert batch["text"] == [f"words {n}" for n in numbers] and batch["ids_lengths"].tolist() == numbers
        assert batch["speaker"][::2].tolist() == batch["speaker"][1::2].tolist()


def test_transforms_and_stages_get_samples_without_audio(clips):
    options = {"batch_tokens": 99, "length": "codes", "audio": False}
    assert plain(load(clips, stages=[iter], transform=unchanged, **options)) == plain(load(clips, **options))
    assert_codes(list(load(clips, batch_transform=unchanged, **options)))


@pytest.mark.parametrize(
    "change",
    [np.asfortranarray, lambda array: array.astype(">u2"), lambda array: array.reshape(-1, 2, *[1] * 25)],
)
def test_arrays_of_any_layout_keep_their_values_when_their_header_comes_again(tmp_path, change):
    arrays = [change(codes(number, 200)) for number in range(3)]
    files = [io.BytesIO() for _ in arrays]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        for number, file in enumerate(files):
            for name, data in {"wav": row(number)["audio"], "codes.npy": file.getvalue()}.items():
                member = tarfile.TarInfo(f"{key(number)}.{name}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    wdsaudio.index(tmp_path / "shard.tar", tmp_path / "set")
    batches = list(load(tmp_path / "set", 1, audio=False, shuffle=False))
    assert [batch["codes"][0].tolist() for batch in batches] == [array.tolist() for array in arrays]
