"""A command's errors name its flags, and a call's errors its arguments."""

import numpy as np
import pytest

import wdsaudio
from tests.packing.helpers import run

# Each is refused before any request is made.
BUCKET = "--storage-option endpoint=http://127.0.0.1:9 --storage-option key=a --storage-option secret=b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wording")
    wdsaudio.pack([{"audio": np.zeros(16000, np.int16), "sample_rate": 8000}], folder / "shards")
    return folder


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("export shards files --num-workers -1", "--num-workers must be"),
        ("bench shards --batch-size 0", "--batch-size must be"),
        ("bench shards --batch-seconds 1", "2.00 s. Raise --batch-seconds"),
        (f"info s3://ann:pw@bucket/data {BUCKET}", "credentials in --storage-option"),
        (f"info s3://bucket/data {BUCKET} --storage-option retry_deadline=x", "option retry_deadline must"),
    ],
)
def test_a_command_names_its_flags(line, words, folder):
    result = run(*line.split(), cwd=folder)
    assert result.returncode == 1 and words in result.stderr


def test_a_call_names_its_arguments(folder):
    with pytest.raises(wdsaudio.SettingsError, match=r"^num_workers must be"):
        wdsaudio.export(folder / "shards", folder / "more", num_workers=-1)
    with pytest.raises(wdsaudio.SettingsError, match=r'storage_options\["retry_deadline"\] must'):
        wdsaudio.Dataset("http://127.0.0.1:9/data", {"retry_deadline": "x"})
