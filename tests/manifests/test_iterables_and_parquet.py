import datetime
from itertools import count, islice

import numpy as np
import pyarrow.parquet
import pytest

from tests.manifests.helpers import faults, fields, paths, rows, spans
from wdsaudio import ManifestError, SettingsError
from wdsaudio._ingest.manifests import Span, read_manifest

TONE = np.linspace(-1, 1, 16, dtype=np.float32)


def test_paths_bytes_and_arrays(data):
    path, encoded, *arrays = rows(
        [
            {"audio": data / "a.wav"},
            {"audio": {"bytes": b"RIFF", "path": "x.wav"}},
            {"audio": TONE, "sample_rate": np.int64(8000)},
            {"audio": (TONE, 8000)},
            {"audio": {"array": TONE.tolist(), "sampling_rate": 8000, "path": None}},
        ]
    )
    assert path.audio["audio"].content == str(data / "a.wav")
    assert (encoded.name, encoded.audio["audio"].content) == ("x.wav", b"RIFF")
    for row in arrays:
        assert row.audio["audio"].content.rate == 8000
        np.testing.assert_array_equal(row.audio["audio"].content.array, TONE)


def test_names_come_from_ids_or_content_never_position():
    first, second = rows([{"audio": b"1"}, {"audio": b"2"}])
    assert first.name != second.name == rows([{"audio": b"2"}])[0].name
    assert rows([{"audio": b"1", "id": 7}])[0].name == "7"


def test_fields_become_json_values_and_arrays():
    record = {"audio": b"1", "label": np.int64(3), "n": np.float32(0.5), "gap": float("nan"), "mel": TONE}
    (row,) = rows([record | {"day": datetime.date(2020, 1, 2), "words": np.array(["a"]), "t": (1, 2)}])
    assert row.fields == {"label": 3, "n": 0.5, "gap": None, "day": "2020-01-02", "text": ["a"], "t": [1, 2]}
    assert type(row.fields["label"]) is int
    np.testing.assert_array_equal(row.arrays["mel"], TONE)


def test_an_endless_generator_that_reuses_its_buffer():
    def clips(buffer):
        for number in count():
            buffer[:] = number
            yield {"audio": buffer, "sample_rate": 8000, "copy": buffer}

    found = list(islice(read_manifest(clips(np.zeros(4))), 3))
    assert [(r.audio["audio"].content.array[0], r.arrays["copy"][0]) for r in found] == [
        (0, 0),
        (1, 1),
        (2, 2),
    ]


def test_segments_share_one_span(data):
    record = {"noisy": "a.wav", "clean": "b.wav", "start": 1, "end": 2}
    (row,) = rows([record], root=data, format="segments", audio_column="noisy,clean")
    assert [source.span for source in row.audio.values()] == [Span(1, 2)] * 2
    assert spans([record], root=data, audio_column="noisy") == [None]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (7, "Give a dict"),
        ({"audio": TONE}, "sample_rate"),
        ({"audio": (TONE, 0.5)}, "sample_rate"),
        ({"audio": None}, "not audio"),
        ({"audio": b"1", "x": object()}, "holds a object"),
        ({"audio": b"1", 1: 2}, "not text"),
    ],
)
def test_bad_items(record, cause):
    (fault,) = faults([{"audio": b"1"}, record])
    assert fault.startswith("item 1: ")
    assert cause in fault


@pytest.mark.parametrize("source", [None, {"audio": "a.wav"}, b"list.txt"])
def test_what_is_not_a_manifest(source):
    with pytest.raises(SettingsError, match="iterable of dicts"):
        rows(source)


def save_parquet(path, records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    return path


def test_parquet_with_paths(data):
    path = save_parquet(data / "list.pq", [{"file_name": "a.wav", "label": 1, "tokens": [1, 2]}] * 70)
    assert paths(path) == [str(data / "a.wav")] * 70
    assert fields(path)[69] == {"path": "a.wav", "label": 1, "tokens": [1, 2]}


def test_a_folder_of_parquet_with_embedded_audio(tmp_path):
    for number in (1, 0):
        audio = {"bytes": b"%d" % number, "path": f"{number}.wav"}
        save_parquet(tmp_path / f"train-{number}.parquet", [{"audio": audio, "sentence": "hi"}])
    assert paths(tmp_path) == [b"0", b"1"]
    assert fields(tmp_path)[1] == {"path": "1.wav", "text": "hi"}
    save_parquet(tmp_path / "test-0.parquet", [{"audio": b"2"}])
    with pytest.raises(ManifestError, match="several splits"):
        rows(tmp_path)


def test_large_clips_are_not_read_far_ahead():
    numbers = count()
    next(iter(read_manifest({"audio": bytes(2**23), "id": number} for number in numbers)))
    assert next(numbers) <= 4
