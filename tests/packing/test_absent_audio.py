"""Audio that a clip lacks is stored as absent, and loads as silence."""

import json

import numpy as np

import wdsaudio
from tests.foreign.tars import command
from tests.packing.helpers import by_key, encoded, keys, noise
from tests.packing.test_sources import stems
from tests.storage.archives import write_archive


def test_a_missing_field_is_stored_as_absent_and_loads_as_silence_wherever_it_goes(tmp_path, out, capsys):
    files = stems(3, lambda name: name)
    del files["s1/bass.wav"]
    pattern = f"{write_archive(tmp_path / 'x.zip', files)}/{{id}}/{{field}}.wav"
    wdsaudio.pack(pattern, out, audio_column="mixture", allow_missing=True)
    wdsaudio.pack(wdsaudio.Dataset(out), tmp_path / "copy", codec="flac")
    wdsaudio.export(wdsaudio.Dataset(out), tmp_path / "exported")
    wdsaudio.pack(tmp_path / "exported", tmp_path / "again")
    for source in out, tmp_path / "copy", out / "shard-000000.tar", tmp_path / "again":
        clips = by_key(source)
        assert (clips["s1"]["bass"].shape, np.asarray(clips["s1"]["bass"]).any()) == ((1, 4000), False)
        assert np.array_equal(np.asarray(clips["s2"]["bass"])[0] * 32768, noise(5, 4000)[:, 0])
    assert json.loads((out / "index.json").read_text())["main_audio"] == "mixture"
    assert json.loads((out / "index.json").read_text())["version"] == 3
    [batch] = wdsaudio.Loader(out, 3, seconds=0.25)
    assert [bool(row.any()) for row in batch["bass"]] == [key != "s1" for key in batch["key"]]
    assert command(capsys, "verify", out)[0] == 0


def test_the_turns_of_a_dialogue_lie_side_by_side_and_may_be_text_alone(tmp_path, out, capsys):
    (tmp_path / "a.wav").write_bytes(encoded(0, 4000))
    turns = [("user", "<audio>"), ("assistant", "hello"), ("user", "<audio>again")]
    messages = [{"role": role, "content": content} for role, content in turns]
    rows = [{"id": f"d{n}", "audios": ["a.wav", "a.wav"], "messages": messages} for n in range(5)]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert wdsaudio.pack(tmp_path / "list.jsonl", out).seconds == 5
    order = [key.split("/")[0] for key in keys(out)][::3]
    assert keys(out) == [f"{dialogue}/{turn}" for dialogue in order for turn in range(3)] != sorted(keys(out))
    for source in out, out / "shard-000000.tar":
        assert wdsaudio.Dataset(source).column("seconds").tolist() == [0.5, 0, 0.5] * 5
        [batch] = wdsaudio.Loader(source, 15, shuffle=False)
        assert batch["lengths"].tolist() == [4000, 0, 4000] * 5
    assert [command(capsys, name, out)[0] for name in ("verify", "info")] == [0, 0]
