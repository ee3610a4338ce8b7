"""A tiny Whisper with random weights, and clips for it, so that these tests need no network."""

import json
import string

import numpy as np
import pytest
import soundfile
import torch

SPECIAL = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "notimestamps"]


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    """The folder of a model whose tokens are letters."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("tiny-whisper")
    special = [f"<|{name}|>" for name in SPECIAL]
    ids = {token: at for at, token in enumerate([*string.ascii_lowercase, "Ġ", *special])}  # Ġ is a space.
    (folder / "vocab.json").write_text(json.dumps(ids))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.WhisperTokenizer.from_pretrained(folder, pad_token=special[0])
    tokenizer.add_special_tokens({"additional_special_tokens": special[1:]})
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer).save_pretrained(folder)

    end, start, english, translate, transcribe, no_timestamps = map(ids.get, special)
    marks = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    sizes = {
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in [("layers", 1), ("attention_heads", 1), ("ffn_dim", 16)]
    }
    torch.manual_seed(1)
    model = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(
            vocab_size=len(ids), d_model=16, init_std=1.0, begin_suppress_tokens=None, **sizes, **marks
        )
    )
    model.generation_config = transformers.GenerationConfig(
        max_length=16,
        is_multilingual=True,
        lang_to_id={"<|en|>": english},
        task_to_id={"translate": translate, "transcribe": transcribe},
        no_timestamps_token_id=no_timestamps,
        suppress_tokens=[start, english, translate, transcribe, no_timestamps],
        **marks,
    )
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Seven clips that Whisper hears whole, so that 2 ranks need filler, and one of 31 s."""
    folder, rng, lines = tmp_path_factory.mktemp("speech"), np.random.default_rng(0), []
    for number, seconds in enumerate([3, 29, 12, 31, 20, 7, 25, 16]):
        times = np.arange(16000 * seconds) / 16000
        tone = 0.3 * np.sin(2 * np.pi * 400 * (number + 1) * times)
        path = folder / f"clip{number}.flac"
        soundfile.write(path, tone + rng.normal(0, 0.3 ** (number + 2), len(times)), 16000)
        text = " ".join(rng.choice(["on", "off", "up", "go"], 1 + number % 3))
        lines.append(json.dumps({"key": path.stem, "audio": str(path), "text": text}) + "\n")
    (folder / "clips.jsonl").write_text("".join(lines))
    return folder / "clips.jsonl"
