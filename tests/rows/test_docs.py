import shlex

import numpy as np

import wdsaudio
from tests.doc_examples import code_blocks, run_examples
from tests.packing.helpers import run

PAGE = "docs/rows.md"


def test_the_examples_run(tmp_path, monkeypatch):
    def clip(name, seconds, **columns):
        return {"id": name, "audio": np.ones(16000 * seconds, np.int16), "sample_rate": 16000, **columns}

    monkeypatch.chdir(tmp_path)
    codes = np.zeros((150, 8), np.uint16)
    turns = [
        {"speaker": f"s{n % 4}", "label": "ab"[n % 2], "dialogue": n // 3, "turn": n % 3} for n in range(24)
    ]
    wdsaudio.pack([clip(f"{n}", 3, codes=codes, **turn) for n, turn in enumerate(turns)], "shards")
    stems = dict.fromkeys(["drums", "bass", "vocals"], np.ones(48000, np.int16))
    songs = [clip(f"song{n}", 3, vocals_active=[[0, 1]], **stems) for n in range(5)]
    wdsaudio.pack(songs, "songs", audio_column=["audio", *stems])
    wdsaudio.pack([clip("meeting", 24)], "meetings")
    (tmp_path / "turns.rttm").write_text(code_blocks(PAGE, "Timed events", "text")[0])

    names = run_examples(PAGE)
    assert [names[view].shape[-1] for view in ("first", "second", "third")] == [32000, 32000, 16000]
    assert names["audio"].shape == (3, 4, 1, 16000) and names["prompts"].shape[1:] == (1, 16000)
    assert {part.shape for part in names["clips"]} == {(1, 48000)} and names["codes"].shape == (1, 1800, 8)
    assert names["prompt_codes"].shape == (8, 150, 8) and names["offsets"] == [0, 3, 6]
    assert names["mixture"].shape[1:] == (2, 32000)
    names.clear()

    assert run(*shlex.split(code_blocks(PAGE, language="sh")[0])[1:]).returncode == 0
    speakers = wdsaudio.Dataset("by-speaker").column("speaker")
    assert len(speakers) == 24 and (speakers[1:] != speakers[:-1]).sum() == 3
