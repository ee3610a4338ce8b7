"""`verify` names a dataset of the first release that may hold the wrong stretches of Opus recordings."""

import pytest

import wdsaudio
from tests.audio.files import by_libsndfile, example, sound
from tests.foreign.tars import command
from wdsaudio._format import open_index
from wdsaudio._format.index import write_index
from wdsaudio._storage import open_store


def packed(folder, rows, early=True):
    """Rows with the columns that the first release kept, in an index without the streams that came later."""
    wdsaudio.pack([{"id": str(number)} | row for number, row in enumerate(rows)], folder, format="whole")
    index = open_index(open_store(folder))
    if early:
        [section] = index.sections
        later = ("key_text", "text:", "number:", "length:")
        columns = {name: place for name, place in section.columns.items() if not name.startswith(later)}
        write_index(index.store, index.schema, index.shards, [section._replace(columns=columns)])
    return folder


def clip(path, rate=48000, seed=0, **fields):
    """A second of FLAC that names another file as its source."""
    return {"audio": {"bytes": by_libsndfile(sound(rate, seed=seed), rate, "FLAC"), "path": path}} | fields


MISCUT = {
    "Lhotse": [clip("a.opus", text="hello")],
    "Lhotse, resampled": [clip("a.opus", 16000), clip("a.opus", 16000, seed=1)],
    "SpeechBrain": [clip("a.opus", start=16000, stop=64000, duration=3.0)],
}
SOUND = {
    "whole files": [{"audio": {"bytes": example("opus"), "path": "a.opus"}}] * 2,
    "whole files, converted": [clip("a.opus", 16000), clip("b.opus", 16000, seed=1)],
    "cut by seconds": [clip("a.opus", start=2.0, end=3.0)],
    "SpeechBrain at 48 kHz": [clip("a.opus", start=16000, stop=64000, duration=1.0)],
    "another codec": [clip("a.mp3", start=16000, stop=64000, duration=3.0), clip("a.ogg", 44100)],
}


@pytest.mark.parametrize("name", MISCUT)
def test_verify_names_the_dataset(name, tmp_path, capsys):
    status, out, _ = command(capsys, "verify", packed(tmp_path / "early", MISCUT[name]))
    assert status == 1 and out.count("Pack the dataset again") == 1 and str(tmp_path / "early") in out
    assert command(capsys, "verify", packed(tmp_path / "later", MISCUT[name], early=False))[0] == 0


@pytest.mark.parametrize("name", SOUND)
def test_other_datasets_of_the_first_release_pass(name, tmp_path, capsys):
    assert command(capsys, "verify", packed(tmp_path, SOUND[name]))[0] == 0
