"""The recipes whose rows hold several sounds, run as the manual shows them."""

import itertools
import json

import numpy as np
import pytest
import torch

from tests.doc_examples import run_examples
from tests.training.test_recipes import PAGE, loudest_hz, tone, write, write_manifest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_long_form_recognition():
    write("talks/lecture.wav", tone(300, 45))
    write_manifest("talks.csv", "Long-form recognition", "csv", ["lecture,22.0,40.0,The moon pulls."])
    names = run_examples(PAGE, "Long-form recognition")
    assert names["inputs"].shape == (2, 80, 3000)
    assert sorted(zip(names["targets"], names["contexts"], strict=True)) == [
        ("<|0.00|>Good morning.<|3.50|><|4.00|>Today we look at tides.<|20.50|>", ""),
        ("<|0.00|>The moon pulls.<|18.00|>", "Good morning. Today we look at tides."),
    ]


def test_synthesis_from_tokens():
    write_manifest(
        "codes.jsonl", "Synthesis from tokens", "json", ['{"speaker": "bob", "text": "Hi", "codes": [1]}']
    )
    names = run_examples(PAGE, "Synthesis from tokens")
    assert sorted(names["texts"]) == ["Good morning", "See you later"]
    assert names["prompt_texts"] == names["texts"][::-1]
    assert torch.equal(names["prompt_codes"], names["codes"].flip(0))


def test_dialogues_and_text(tmp_path):
    write("wav/1.wav", tone(300, 1))
    write("wav/2.wav", tone(500, 2, 8000), 8000)
    (shown,) = write_manifest("dialogues.jsonl", "Dialogues and text", "json", [])
    write_manifest(
        "dialogues.jsonl", "Dialogues and text", "json", [shown.replace("d1", f"d{n}") for n in range(2, 20)]
    )
    (tmp_path / "prose.jsonl").write_text(
        "".join(json.dumps({"text": "word " * n}) + "\n" for n in range(5, 15))
    )
    costs = {"dialogues": 0, "prose": 0}
    for batch in run_examples(PAGE, "Dialogues and text")["loader"]:
        tokens = 25 * batch["lengths"] / 16000 + batch["ids_lengths"]
        assert tokens.sum() <= 512
        turns, offsets = (
            batch["audio"][0, 0].split(batch["cu_seqlens"].diff().tolist()),
            batch["sequence_offsets"],
        )
        for first, end in itertools.pairwise(offsets):
            costs[source := batch["source_name"][first]] += float(tokens[first:end].sum())
            if source == "dialogues":
                assert batch["role"][first:end] == ["system", "user", "assistant"]
                assert batch["lengths"][first:end].tolist() == [0, 16000, 32000]
                assert list(map(loudest_hz, turns[first + 1 : end])) == [300, 500]
            else:
                assert end - first == 1 and not len(turns[first])
    assert 2 < costs["dialogues"] / costs["prose"] < 4


def test_remixed_stems():
    rate = 2000
    for song in range(6):
        stems = {
            name: tone(100 * at + 10 * song, 40, rate)
            for at, name in enumerate(["vocals", "drums", "bass", "other"], 1)
        }
        stems["vocals"] *= (np.arange(40 * rate) // (2 * rate) == 3 * song) * (song > 0)  # For 2 s, or never.
        for name, audio in (stems | {"mixture": sum(stems.values())}).items():
            write(f"musdb/train/song{song}/{name}.wav", np.column_stack([audio, audio]), rate)
    remixed = []
    for batch in run_examples(PAGE, "Remixed stems")["loader"]:
        assert torch.equal(batch["audio"], sum(batch["stems"].unbind(1)))
        assert ((batch["stems"][:, 0, 0] != 0).sum(1) > 1.5 * rate).all()
        for keys, stems in zip(batch["stems_key"], batch["stems"], strict=True):
            remixed.append(len(set(keys)) > 1)
            expected = [100 * at + 10 * int(key[-1]) for at, key in enumerate(keys, 1)]
            assert [loudest_hz(stem[0], rate) for stem in stems] == expected
    assert 20 < sum(remixed) < 44
