"""The labelling recipe of docs/whisper.md, as it is printed."""

import json

import numpy as np
import pytest
import soundfile
import torch

import wdsaudio
from tests.doc_examples import code_blocks, run_examples
from tests.training.launching import torchrun

PAGE = "docs/whisper.md"


def labelled_one_by_one(manifest, folder):
    """Each clip's text and confidence, from its file and with no padding."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    model = WhisperForConditionalGeneration.from_pretrained(folder)
    processor, labels = WhisperProcessor.from_pretrained(folder), {}
    for clip in map(json.loads, manifest.read_text().splitlines()):
        audio, rate = soundfile.read(clip["audio"], dtype="float32")
        if len(audio) <= 30 * rate:
            features = processor(audio, sampling_rate=rate, return_tensors="pt").input_features
            output = model.generate(features, language="en", return_dict_in_generate=True, output_scores=True)
            best, tokens = torch.cat(output.scores).log_softmax(dim=1).max(dim=1)
            text = processor.decode(tokens, skip_special_tokens=True).strip()
            labels[clip["key"]] = text, best[tokens != processor.tokenizer.eos_token_id].mean().exp().item()
    return labels


def test_two_ranks_label_the_clips_and_the_sure_ones_load(manifest, tiny_whisper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wdsaudio.pack(manifest, "shards", num_workers=1, shard_clips=4)
    tars = {path: path.read_bytes() for path in tmp_path.glob("shards/*.tar")}
    texts = list(wdsaudio.Dataset("shards").column("text"))

    (recipe,) = code_blocks(PAGE, "Transcribe")
    (tmp_path / "label.py").write_text(recipe.replace('"openai/whisper-tiny"', repr(str(tiny_whisper))))
    torchrun(2, "label.py", cwd=tmp_path)

    dataset, expected = wdsaudio.Dataset("shards"), labelled_one_by_one(manifest, tiny_whisper)
    assert tars and tars == {path: path.read_bytes() for path in tmp_path.glob("shards/*.tar")}
    assert list(dataset.column("text")) == texts
    for key, text, confidence in zip(*map(dataset.column, ["key", "model_text", "confidence"]), strict=True):
        if key == "clip3":
            assert text is None and np.isnan(confidence)
        else:
            assert (text, confidence) == (expected[key][0], pytest.approx(expected[key][1], abs=1e-3))

    sure = {key: text for key, (text, confidence) in expected.items() if confidence > 0.7 and text}
    assert 0 < len(sure) < len(expected), f"The filter would go untested: {expected}"
    loader = run_examples(PAGE, "Filter and load")["loader"]
    loaded = [pair for batch in loader for pair in zip(batch["key"], batch["model_text"], strict=True)]
    assert sorted(loaded) == sorted(sure.items())
