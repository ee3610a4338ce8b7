import pickle

import numpy as np
import pytest
import torch
import webdataset

import wdsaudio
from tests.loading.data import encoded, frames_of, number_of, pcm, row, waveform
from wdsaudio import Collate, Field


def rich_row(number):
    frames = frames_of(number)
    return row(
        number,
        clean=encoded(pcm(number, frames) // 2 * -1),
        text=f"words {number}",
        tokens=list(range(number % 4)),
        score=[1, 0.5][number % 2],
        maybe=number if number == 3 else None,
        start=number,
        embedding=np.full(3, number, np.float32),
        pitch=np.arange(-(-frames // 40), dtype=np.float32)[:, None].repeat(2, 1),
    )


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rich") / "set"
    wdsaudio.pack(map(rich_row, range(12)), folder, audio_column=["audio", "clean"], shuffle=False)
    return folder


@pytest.mark.parametrize("transform", [None, lambda sample: sample])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_every_batch_has_the_same_fields_and_types(rich, batch_size, transform):
    collate = Collate({"tokens": -100})
    for batch in wdsaudio.Loader(rich, batch_size, collate_fn=collate, transform=transform):
        numbers = list(map(number_of, batch["key"]))
        assert batch["text"] == [f"words {n}" for n in numbers]
        assert batch["maybe"] == [3 if n == 3 else None for n in numbers]
        assert batch["meta_start"].tolist() == numbers and not batch["start"].any()
        assert batch["score"].dtype == torch.float32 and batch["tokens"].dtype == torch.int64
        assert batch["tokens_lengths"].tolist() == [n % 4 for n in numbers]
        width = batch["tokens"].shape[1]
        assert batch["tokens"].tolist() == [[*range(n % 4), *[-100] * (width - n % 4)] for n in numbers]
        assert batch["embedding"].tolist() == [[n] * 3 for n in numbers]
        assert {name for name in batch if name.endswith("_lengths")} == {
            "source_lengths",
            "tokens_lengths",
            "pitch_lengths",
        }


@pytest.mark.parametrize("short", ["repeat", "pad"])
def test_audio_fields_and_aligned_arrays_get_the_same_crop(rich, short):
    fields = {"pitch": Field(shape=(None, 2), dtype="float32", rate=200)}
    for batch in wdsaudio.Loader(rich, 1, seconds=0.05, short=short, fields=fields):
        start, total = int(batch["start"]), int(batch["source_lengths"])
        assert torch.equal(batch["clean"], -torch.floor(batch["audio"] * 16384) / 32768)
        times = [
            (start + 40 * frame) % total for frame in range(10) if short == "repeat" or 40 * frame < total
        ]
        assert start % 40 == 0 and batch["pitch"].shape == (1, 10, 2) and batch["pitch_lengths"] == len(times)
        assert batch["pitch"][0, : len(times), 0].tolist() == [time // 40 for time in times]


@pytest.mark.parametrize(
    ("name", "field", "problem"),
    [
        ("embedding", Field(shape=(4,)), r"shape \(3,\)"),
        ("embedding", Field(dtype=torch.float16), "dtype float32"),
        ("score", Field(dtype="int64"), "dtype float64"),
        ("text", Field(shape=()), "not numbers"),
        ("pitch", Field(rate=2000), "rate=2000"),
    ],
)
def test_a_broken_declaration_names_key_and_field(rich, name, field, problem):
    with pytest.raises(wdsaudio.DataError, match=rf"clip 'clip0000\d': the field '{name}' .*{problem}"):
        list(wdsaudio.Loader(rich, 4, fields={name: field}, shuffle=False))


def test_a_declared_dtype_sets_the_width_of_plain_numbers(rich):
    batch = next(
        iter(
            wdsaudio.Loader(rich, 4, fields={"score": Field(dtype="float64"), "tokens": Field(dtype="int32")})
        )
    )
    assert (batch["score"].dtype, batch["tokens"].dtype) == (torch.float64, torch.int32)


def test_columns_that_are_not_selected_are_not_read(rich):
    everything, chosen = wdsaudio.Loader(rich, 12), wdsaudio.Loader(rich, 12, columns=["text"])
    (_,), (batch,) = everything, chosen
    assert set(batch) == {"audio", "lengths", "start", "source_lengths", "key", "filler", "text"}
    assert everything.stats.bytes_read - chosen.stats.bytes_read > 2 * sum(map(frames_of, range(12)))


def test_collate_keeps_lists_concatenates_and_makes_tuples(rich):
    collate = Collate(
        lists=["pitch"], concatenate=["tokens", "audio"], as_tuple=["audio", "tokens", "pitch", "extra"]
    )
    loader = wdsaudio.Loader(
        rich, 4, shuffle=False, collate_fn=collate, batch_transform=lambda b: b | {"extra": len(b["rng"])}
    )
    audio, tokens, pitch, extra = next(iter(loader))
    assert np.array_equal(audio[0], np.concatenate([waveform(f"clip{n}") for n in range(4)]))
    assert tokens.tolist() == [0, 0, 1, 0, 1, 2] and [len(each) for each in pitch] == [
        -(-frames_of(n) // 40) for n in range(4)
    ]
    assert extra == 4


def test_collate_says_what_it_cannot_batch():
    with pytest.raises(wdsaudio.SettingsError, match=r"'x' of the clips \['a', 'b'\].*lists="):
        Collate()([{"key": "a", "x": np.zeros(2)}, {"key": "b", "x": np.zeros((2, 2))}])
    with pytest.raises(wdsaudio.SettingsError, match="'tokns'"):
        Collate({"tokns": 1})([{"tokens": [1]}])


def test_any_callable_collates(rich):
    samples = next(iter(wdsaudio.Loader(rich, 3, collate_fn=lambda samples: samples)))
    assert [sample["audio"].shape for sample in samples] == [(1, sample["lengths"]) for sample in samples]
    assert isinstance(samples[0]["rng"], np.random.Generator) and len(samples) == 3


def test_a_transform_that_changes_a_list_does_not_change_the_next_epoch(tmp_path):
    wdsaudio.pack([row(0, tags=["a"])], tmp_path / "set")
    loader = wdsaudio.Loader(
        tmp_path / "set", 1, transform=lambda sample: sample["tags"].append("b") or sample
    )
    assert [batch["tags"] for _ in range(2) for batch in loader] == [[["a", "b"]]] * 2


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_decode_and_collate_work_in_a_stock_webdataset_pipeline(rich):
    decode, collate = pickle.loads(pickle.dumps((wdsaudio.Decode(seconds=0.05, sample_rate=8000), Collate())))
    shards = webdataset.WebDataset([str(file) for file in rich.glob("*.tar")], shardshuffle=False)
    (batch,) = shards.map(decode).batched(12, collation_fn=collate)
    for key, audio, start in zip(batch["key"], batch["audio"], batch["start"], strict=True):
        assert np.array_equal(audio[0], np.resize(waveform(key)[start:], 400))
    assert batch["label"].tolist() == [n % 10 for n in range(12)] and batch["meta_start"].tolist() == list(
        range(12)
    )
    assert batch["clean"].shape == (12, 1, 400) and batch["embedding"].shape == (12, 3)
    with pytest.raises(wdsaudio.DataError, match="'bad'"):
        decode({"__key__": "bad", "wav": b"nothing"})


def test_a_seeded_decode_repeats_its_crops_until_the_epoch_changes():
    decode = wdsaudio.Decode(seconds=0.01, sample_rate=8000, seed=1)
    raw = {"__key__": "a", "wav": encoded(pcm(0, 8000))}
    first = decode(raw)["start"]
    assert decode(raw)["start"] == first
    decode.set_epoch(1)
    assert decode(raw)["start"] != first


@pytest.mark.parametrize(
    ("dtype", "pad", "wider"),
    [
        ("uint16", -100, torch.int32),
        ("uint8", -1, torch.int16),
        ("uint8", 256, torch.int16),
        ("uint32", -1, torch.int64),
        ("int8", 1024, torch.int16),
        ("int16", 65535, torch.int32),
        ("bool", -100, torch.int8),
        ("uint16", 1024, torch.uint16),
    ],
)
@pytest.mark.parametrize("as_tensors", [False, True])
def test_a_pad_value_that_the_type_cannot_hold_widens_it(dtype, pad, wider, as_tensors):
    top = 1 if dtype == "bool" else np.iinfo(dtype).max
    arrays = [np.full(length, top, dtype) for length in (2, 1)]
    samples = [{"codes": torch.from_numpy(array) if as_tensors else array} for array in arrays]
    codes = Collate(pad_value={"codes": pad})(samples)["codes"]
    assert codes.tolist() == [[top, top], [top, pad]] and codes.dtype == wider
    assert Collate(pad_value={"codes": pad})(samples[:1])["codes"].dtype == wider


@pytest.mark.parametrize(
    ("dtype", "pad"),
    [("uint64", -1), ("int64", 2**63), ("int16", 0.5), ("int32", float("nan")), ("float16", -1e9)],
)
def test_a_pad_value_that_no_wider_type_holds_is_refused(dtype, pad):
    with pytest.raises(wdsaudio.SettingsError, match=r"'codes'.*pad_value"):
        Collate(pad_value={"codes": pad})([{"codes": np.ones(length, dtype)} for length in (2, 1)])


def test_stored_tokens_are_padded_with_the_value_asked_for(tmp_path):
    rows = [row(n, codes=np.full((n + 1, 2), 65_000, np.uint16)) for n in range(2)]
    wdsaudio.pack(rows, tmp_path / "set", shuffle=False)
    (batch,) = wdsaudio.Loader(tmp_path / "set", 2, shuffle=False, collate_fn=Collate({"codes": -100}))
    assert batch["codes"][..., 0].tolist() == [[65_000, -100], [65_000, 65_000]]


def test_a_pad_value_beyond_the_stored_floats_is_refused(tmp_path):
    wdsaudio.pack([row(n, scores=np.ones((n + 1, 2), np.float16)) for n in range(2)], tmp_path / "set")
    with pytest.raises(wdsaudio.SettingsError, match=r"'scores'.*beyond the range"):
        list(wdsaudio.Loader(tmp_path / "set", 2, collate_fn=Collate({"scores": -1e9})))
    (batch,) = wdsaudio.Loader(tmp_path / "set", 2, collate_fn=Collate({"scores": -np.inf}))
    assert sorted(batch["scores"][:, 1, 0].tolist()) == [-np.inf, 1]


def add_doubled(sample):
    doubled = sample["audio"][:, : sample["lengths"]].repeat(1, 2)
    return sample | {"doubled": doubled, "audio_fields": (*sample["audio_fields"], "doubled")}


@pytest.mark.parametrize("options", [{}, {"seconds": 0.05, "short": "pad"}])
def test_audio_that_a_transform_adds_keeps_its_own_lengths(rich, options):
    halve = {"doubled": wdsaudio.transforms.Gain((-6.0206, -6.0206))}
    seen = []
    steps = [halve, lambda batch: seen.append(batch["audio_fields"]) or batch]
    for batch in wdsaudio.Loader(
        rich, 4, columns=[], transform=add_doubled, batch_transform=steps, **options
    ):
        assert batch["doubled_lengths"].tolist() == (2 * batch["lengths"]).tolist()
        for audio, doubled, length in zip(batch["audio"], batch["doubled"], batch["lengths"], strict=True):
            assert torch.allclose(doubled[:, : 2 * length], audio[:, :length].repeat(1, 2) / 2, atol=1e-5)
            assert not doubled[:, 2 * length :].any()
    assert seen == [("audio", "doubled")] * 3
