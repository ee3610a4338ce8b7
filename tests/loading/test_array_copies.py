"""Arrays that the kernel pads must equal those that Collate joins one by one."""

import random

import numpy as np
import pytest
import torch

import wdsaudio
from wdsaudio import Collate, _kernel
from wdsaudio._batch.fill import Filler


def tokens(rng, dtype, frame, length=None):
    length = rng.choice([0, 1, 5, 70, 2500]) if length is None else length
    return np.random.default_rng(rng.randrange(1000)).integers(0, 100, (length, *frame)).astype(dtype)


def assert_same_batches(folder, **options):
    by_sample = wdsaudio.Loader(folder, transform=lambda sample: sample, **options)
    for ours, expected in zip(wdsaudio.Loader(folder, **options), by_sample, strict=True):
        assert list(ours) == list(expected)
        for name, value in expected.items():
            if isinstance(value, torch.Tensor):
                assert (ours[name].dtype, ours[name].shape) == (value.dtype, value.shape), name
                assert ours[name].tolist() == value.tolist(), name
            else:
                np.testing.assert_equal(ours[name], value, name)


@pytest.mark.parametrize("seed", range(40))
def test_any_type_padding_and_joining(tmp_path, seed):
    rng = random.Random(seed)
    dtype = rng.choice(["u1", "u2", "i2", "i4", "i8", "f2", "f4", "f8", "bool", "c8", ">i2"])
    frame, length = rng.choice([(), (8,), (2, 3), (150,)]), rng.choice([None, None, 4])
    rows = [
        {"codes": tokens(rng, dtype, frame, length), "voice": tokens(rng, "f4", (), 3)} for _ in range(11)
    ]
    wdsaudio.pack(rows, tmp_path / "set", shard_clips=4)
    apart = rng.choice([{}, {}, {"concatenate": ["codes"]}, {"lists": ["codes"]}])
    options = rng.choice([{"batch_size": 1}, {"batch_size": 4}, {"batch_tokens": 5000, "length": "codes"}])
    if "length" in options and not apart and rng.random() < 0.7:
        options["rows"] = wdsaudio.Packed()
    collate = Collate({"codes": rng.choice([0, 1, -100, 1024])}, **apart)
    assert_same_batches(tmp_path / "set", collate_fn=collate, seed=seed, **options)


@pytest.mark.parametrize("at", [0, 5])
@pytest.mark.parametrize(
    "odd",
    [
        lambda array: array.astype("f2"),
        lambda array: array.astype("i4"),
        lambda array: array.astype(">i2"),
        lambda array: array[:, :3],
        np.asfortranarray,
    ],
)
def test_one_array_of_another_form_is_not_misread(tmp_path, odd, at):
    rng = random.Random(0)
    rows = []
    for number in range(8):
        array, path = tokens(rng, "i2", (4,), 3 + number), tmp_path / f"{number}.npy"
        np.save(path, odd(array) if number == at else array)
        rows.append({"codes": path})
    wdsaudio.pack(rows, tmp_path / "set", shuffle=False)
    assert_same_batches(tmp_path / "set", batch_size=4, shuffle=False)


def test_unsigned_and_signed_tokens_share_a_type_that_holds_both(tmp_path):
    wdsaudio.pack([{"codes": np.array([65535], "u2")}, {"codes": np.array([-1], "i2")}], tmp_path / "set")
    [batch] = wdsaudio.Loader(tmp_path / "set", 2)
    assert batch["codes"].dtype == torch.int32
    assert sorted(batch["codes"].tolist()) == [[-1], [65535]]


@pytest.mark.parametrize("at", [0, 5])
def test_a_damaged_array_is_named_or_skipped(tmp_path, at):
    arrays = [np.full((20 + number, 4), 1000 + number, np.int16) for number in range(8)]
    rows = [{"id": f"clip{number}", "codes": array} for number, array in enumerate(arrays)]
    wdsaudio.pack(rows, tmp_path / "set", shuffle=False)
    [tar] = (tmp_path / "set").glob("*.tar")
    tar.write_bytes(tar.read_bytes().replace(arrays[at].tobytes(), (arrays[at] + 1).tobytes()))
    with pytest.raises(wdsaudio.DataError, match=f"clip{at}.*checksum"):
        list(wdsaudio.Loader(tmp_path / "set", 4, shuffle=False))
    batches = wdsaudio.Loader(tmp_path / "set", 4, shuffle=False, on_error="skip")
    firsts = [int(codes[0, 0]) for batch in batches for codes in batch["codes"]]
    assert firsts == [1000 + number for number in range(8) if number != at]


@pytest.mark.skipif(not _kernel.available(), reason="needs the kernel")
def test_usual_tokens_need_no_array_for_each_clip(tmp_path, monkeypatch):
    rng = random.Random(0)
    wdsaudio.pack([{"codes": tokens(rng, "u2", (8,))} for _ in range(10)], tmp_path / "set")
    monkeypatch.delattr(Filler, "_arrays")
    assert sum(len(batch["codes"]) for batch in wdsaudio.Loader(tmp_path / "set", 4)) == 10
