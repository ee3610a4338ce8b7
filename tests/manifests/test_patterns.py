"""Patterns as manifests, and trees of Parquet files."""

import json

import pyarrow
import pyarrow.parquet
import pytest
import xxhash

from tests.manifests.helpers import column, faults, fields, paths, rows, touch, write
from wdsaudio import ManifestError
from wdsaudio._ingest.manifests import AudioSource, read_manifest

FILES = (
    "en/ann/1.wav",
    "en/bob/2.wav",
    "de/cid/1.flac",
    "de/cid/deep/3.wav",
    "en/ann/._1.wav",
    "en/ann/1.txt",
)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("en/*/*.wav", ["ann/1.wav", "bob/2.wav"]),
        ("*/*/1.*", ["de/cid/1.flac", "en/ann/1.wav"]),
        ("**/*.wav", ["de/cid/deep/3.wav", "en/ann/1.wav", "en/bob/2.wav"]),
        ("de/**", ["cid/1.flac", "cid/deep/3.wav"]),
        ("en/{bob,ann}/?.wav", ["bob/2.wav", "ann/1.wav"]),
        ("en/*/{1..2}.wav", ["ann/1.wav", "bob/2.wav"]),
        ("en/*/[!1].wav", ["bob/2.wav"]),
        ("en/[a-b]*/_OP_2..2_CL_.wav", ["bob/2.wav"]),
    ],
)
def test_globs_and_ranges(tmp_path, pattern, found):
    touch(tmp_path, *FILES)
    assert column(f"{tmp_path}/{pattern}", "path") == found


def test_names_become_columns(tmp_path):
    touch(tmp_path, "007/dog_007_1.wav", "008/cat_007_2.wav")
    assert fields(f"{tmp_path}/{{speaker}}/{{label}}_{{speaker}}_*.wav") == [
        {"path": "007/dog_007_1.wav", "label": "dog", "speaker": "007"}
    ]


@pytest.mark.parametrize("pattern", ["en/*/{1..3}.wav", "fr/*.wav", "en/ann/{1,9}.wav"])
def test_a_part_of_a_pattern_that_fits_nothing_is_an_error(tmp_path, pattern):
    touch(tmp_path, *FILES)
    with pytest.raises(ManifestError, match="No file fits"):
        rows(f"{tmp_path}/{pattern}")


def test_a_name_that_exists_is_no_pattern(tmp_path):
    touch(tmp_path, "take [1]/a.wav", "take 1/b.wav")
    assert column(tmp_path / "take [1]", "path") == ["a.wav"]


def test_each_list_of_a_pattern_has_its_own_header_and_root(tmp_path):
    touch(tmp_path, "de/clips/1.mp3", "en/clips/1.mp3")
    write(tmp_path / "de/train.tsv", "client_id\tpath\tsentence\nc\t1.mp3\tJa\n")
    write(tmp_path / "en/train.tsv", "sentence\tpath\tclient_id\nYes\t1.mp3\tc\n")
    found = rows(f"{tmp_path}/{{language}}/train.tsv")
    assert [(row.fields["language"], row.fields["text"], row.audio["audio"].content) for row in found] == [
        ("de", "Ja", str(tmp_path / "de/clips/1.mp3")),
        ("en", "Yes", str(tmp_path / "en/clips/1.mp3")),
    ]


@pytest.mark.parametrize(
    "pattern", ["{id}/{field}.wav", "{field}/{id}.wav", "{id}_{field}.wav", "{field}_set/**/{id}.wav"]
)
def test_field_joins_parallel_files(tmp_path, pattern):
    def path(id, field):
        return tmp_path / pattern.replace("**", "x/y").format(id=id, field=field)

    touch(tmp_path, *(path(id, field) for id in ("a", "b") for field in ("mix", "bass", "Drums")))
    source = f"{tmp_path}/{pattern}"
    with pytest.raises(ManifestError, match=r"(?s)'bass', 'drums', 'mix'.*audio_column=.mix"):
        rows(source)
    first, second = rows(source, audio_column="mix")
    assert (first.name, second.name) == ("a", "b")
    assert second.audio == {
        name: AudioSource(str(path("b", field)))
        for name, field in (("audio", "mix"), ("bass", "bass"), ("drums", "Drums"))
    }
    assert list(rows(source, audio_column="drums,mix")[0].audio) == ["audio", "mix"]
    path("a", "bass").unlink()
    assert (
        "no file for the field 'bass'. Add one, or use allow_missing=True"
        in faults(source, audio_column="mix")[0]
    )
    assert rows(source, audio_column="mix", allow_missing=True)[0].audio["bass"] == AudioSource(None)
    assert len(faults(source, audio_column="bass", allow_missing=True)) == 1


def test_an_empty_cell_of_a_further_field_may_be_allowed(manifest):
    path = manifest("noisy,clean\na.wav,\n")
    assert "cell is empty" in faults(path, audio_column="noisy,clean")[0]
    assert rows(path, audio_column="noisy,clean", allow_missing=True)[0].audio["clean"] == AudioSource(None)


def test_a_list_of_paths(data):
    assert paths([data / "b.wav", str(data / "a.wav")]) == [str(data / "b.wav"), str(data / "a.wav")]


def save(path, records, **classes):
    path.parent.mkdir(parents=True, exist_ok=True)
    features = {name: {"_type": "ClassLabel", "names": names} for name, names in classes.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.Table.from_pylist(records).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, path, row_group_size=2)
    return path


def test_a_tree_gives_its_folders_columns_and_every_class_name(tmp_path):
    classes = {"gender": ["male", "female"], "label": ["yes", "no", "up"]}
    for language in ("de", "en"):
        record = {"audio": {"bytes": b"RIFF", "path": "1.wav"}, "gender": 1, "label": 1, "language": "German"}
        save(tmp_path / language / "year=2024/train-00000-of-00001.parquet", [record], **classes)
    shared = {"path": "1.wav", "label": "no", "gender": "female", "year": "2024"}
    assert fields(tmp_path)[1] == shared | {"config": "en", "language": "German"}
    reading = read_manifest(f"{tmp_path}/{{language}}/*/train-*.parquet")
    assert next(iter(reading)).fields == shared | {"language": "de", "meta_language": "German"}
    assert reading.classes == ("yes", "no", "up")


def test_a_pattern_may_mix_the_splits_that_it_names(tmp_path):
    for split in ("train", "dev", "test"):
        save(tmp_path / f"{split}-0.parquet", [{"id": split, "audio": b"RIFF"}])
    assert column(f"{tmp_path}/{{train,dev}}-*.parquet", "id") == ["train", "dev"]
    assert column(f"{tmp_path}/{{split}}-*.parquet", "split") == ["dev", "test", "train"]
    with pytest.raises(ManifestError, match="several splits"):
        rows(f"{tmp_path}/*.parquet")


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: {"bytes": data, "path": None}])
def test_embedded_audio_without_a_name_is_named_by_its_bytes(tmp_path, wrap):
    files = [bytes([n]) * 500 for n in range(3)]
    found = rows(save(tmp_path / "a.parquet", [{"audio": wrap(data)} for data in files]))
    assert [row.name for row in found] == list(map(xxhash.xxh3_64_hexdigest, files))


def test_a_cell_without_bytes_names_a_file(data):
    cells = [{"bytes": bytes(range(250)), "path": "x.wav"}, {"bytes": None, "path": "a.wav"}]
    assert paths(save(data / "a.parquet", [{"audio": cell} for cell in cells]))[1] == str(data / "a.wav")
