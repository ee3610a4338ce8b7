"""The recipes of docs/recipes.md, on manifests that begin with the page's own rows."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import wdsaudio
from tests.doc_examples import code_blocks, run_examples

PAGE = "docs/recipes.md"
pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tone(hz, seconds, rate=16000):
    return 0.2 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)


def write(path, audio, rate=16000):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, subtype="FLOAT")


def write_manifest(path, heading, language, more_rows):
    (shown,) = code_blocks(PAGE, heading, language)
    rows = [*shown.splitlines(), *more_rows]
    Path(path).write_text("".join(f"{row}\n" for row in rows))
    return rows


def loudest_hz(audio, rate=16000):
    return round(int(torch.fft.rfft(audio).abs().argmax()) * rate / len(audio))


def joined(batches, column):
    return [value for batch in batches for value in batch[column]]


def augmentation_of(wet, clean):
    """Which voice `wet` holds, dry or in the test's room, and whether the rest is the hum or nothing."""
    echoed = 0.9 * clean + 0.5 * np.r_[np.zeros(808), clean[:-808]]
    voices = {"dry": clean, "reverb": echoed * np.sqrt(np.sum(clean**2) / np.sum(echoed**2))}
    for name, voice in voices.items():
        if np.abs(wet - voice).max() < 1e-6:
            return name, "quiet"
        spectrum = np.abs(np.fft.rfft(wet - voice)) ** 2
        if spectrum[6000] > 0.999 * spectrum.sum():
            assert -0.001 < 10 * np.log10(np.sum(voice**2) / np.sum((wet - voice) ** 2)) < 15.001
            return name, "noise"
    raise AssertionError("The clip is neither voice, with or without the hum.")


def test_speaker_embedding():
    heading, voices = "Speaker embedding with noise and reverb", {"ann": 300, "bob": 500}
    more = [f"wav/{name}/{n}.wav|{name}" for name in voices for n in range(2, 31)]
    rng = np.random.default_rng(0)
    for row in write_manifest("speakers.txt", heading, "text", more):
        path, name = row.split("|")
        write(path, tone(voices[name], rng.choice([1, 3])))
    write("noises/hum/1.wav", tone(3000, 5, 44100), 44100)
    write("rooms/hall.wav", np.r_[0.9, np.zeros(807), 0.5])

    loader = run_examples(PAGE, heading)["loader"]
    loader.set_epoch(1)
    batches = list(loader)
    with wdsaudio.Loader("shards/speakers", 16, seconds=2) as plain:
        plain.set_epoch(1)
        dry = list(plain)
    assert joined(batches, "key") == joined(dry, "key") and len(set(joined(batches, "key"))) == 60
    assert all(batch["features"].shape[1:] == (198, 80) for batch in batches)
    assert all(batch["features"].mean(dim=1).abs().max() < 1e-3 for batch in batches)

    kinds = Counter()
    for wet, clean, label in zip(
        *(joined(*each) for each in [(batches, "audio"), (dry, "audio"), (batches, "label")]), strict=True
    ):
        assert loudest_hz(clean[0]) == voices[loader.dataset.labels[label]]
        kinds[augmentation_of(wet[0].double().numpy(), clean[0].double().numpy())] += 1
    assert len(kinds) == 4
    assert 25 <= kinds["dry", "noise"] + kinds["reverb", "noise"] <= 47
    assert 14 <= kinds["reverb", "quiet"] + kinds["reverb", "noise"] <= 34
    train, held_out = wdsaudio.Dataset("shards/speakers").split(0.5, by="label")
    assert {clip["label"] for clip in train}.isdisjoint(clip["label"] for clip in held_out)


def test_speech_recognition():
    heading = "Speech recognition with tokens"
    more = [json.dumps({"audio": f"wav/{n}.wav", "text": "Go " * n + "№"}) for n in range(3, 31)]
    rows = [json.loads(row) for row in write_manifest("transcripts.jsonl", heading, "json", more)]
    seconds = {row["text"].lower(): 25 if n == 29 else 1 + n / 4 for n, row in enumerate(rows)}
    for row in rows:
        write(row["audio"], tone(440, seconds[row["text"].lower()], 8000), 8000)

    names = run_examples(PAGE, heading)
    batches, speeds = list(names["loader"]), set()
    assert sorted(joined(batches, "text")) == sorted(text for text in seconds if seconds[text] <= 20)
    for batch in batches:
        assert batch["audio"].numel() <= 60 * 16000
        assert batch["features_lengths"].tolist() == (1 + batch["lengths"] // 160).tolist()
        assert batch["features"].shape[1:] == (batch["features_lengths"].max(), 80)
        for row, text in enumerate(batch["text"]):
            tokens, count = batch["tokens"][row], batch["tokens_lengths"][row]
            assert "".join(names["ALPHABET"][token] for token in tokens[:count]) == text.replace("№", "<unk>")
            assert (tokens[count:] == -1).all()
            speeds.add(round(seconds[text] * 16000 / int(batch["lengths"][row]), 2))
    assert speeds == {0.9, 1.0, 1.1}


def test_enhancement_pairs():
    heading, rng, sources = "Enhancement pairs", np.random.default_rng(0), {}
    more = [f"noisy/{n}.wav,clean/{n}.wav" for n in range(3, 13)]
    for n, row in enumerate(write_manifest("pairs.csv", heading, "csv", more)[1:]):
        noisy, clean = row.split(",")
        sources[noisy] = rng.uniform(-0.4, 0.4, (2, 8000 * (n + 1))).astype(np.float32)
        write(noisy, sources[noisy][0])
        write(clean, sources[noisy][1])

    names = run_examples(PAGE, heading)
    assert names["real"].sum(dim=(1, 2)).tolist() == names["batch"]["lengths"].tolist()
    batches = list(names["loader"])
    assert sorted(joined(batches, "path")) == sorted(sources) and any(joined(batches, "start"))
    for batch in batches:
        for row, (path, start) in enumerate(zip(batch["path"], batch["start"], strict=True)):
            window = sources[path][:, start : start + 32000]
            assert batch["lengths"][row] == window.shape[1]
            pair = torch.cat([batch["audio"][row], batch["clean"][row]])
            np.testing.assert_array_equal(pair, np.pad(window, [(0, 0), (0, 32000 - window.shape[1])]))


def test_multi_label_tagging():
    heading, sounds = "Multi-label tagging", {"dog": 500, "rain": 2000, "wind": 6000}
    more = [f"wav/{n}.wav,{'rain' if n < 6 else 'wind'}" for n in range(3, 31)]
    for row in write_manifest("tags.csv", heading, "csv", more)[1:]:
        path, tags = row.replace('"', "").split(",", 1)
        write(path, sum(tone(sounds[tag], 1) for tag in tags.split(",")))

    loader = run_examples(PAGE, heading)["loader"]
    batches = list(loader)
    assert loader.dataset.labels == list(sounds)
    for batch in batches:
        heard = torch.fft.rfft(batch["audio"][:, 0, :32000]).abs()[:, list(sounds.values())] > 100
        torch.testing.assert_close(batch["label"], heard.float())
        assert batch["features"].shape[2] == 64 and (batch["features_lengths"] == 101).all()
    drawn = Counter(tuple(target.tolist()) for target in joined(batches, "label"))
    assert drawn == {(1, 1, 0): 10, (0, 1, 0): 10, (0, 0, 1): 10}


def test_a_weighted_mix_of_languages():
    heading, languages = (
        "A weighted mix of languages",
        {"en": (300, 16000), "zh": (500, 8000), "hak": (700, 22050)},
    )
    write_manifest("hak.txt", heading, "text", [f"hak/{n}.wav|hak" for n in range(3, 9)])
    for name, count in [("en", 300), ("zh", 60)]:
        Path(f"{name}.txt").write_text("".join(f"{name}/{n}.wav|{name}\n" for n in range(count)))
    for name, (hz, rate) in languages.items():
        for row in Path(f"{name}.txt").read_text().splitlines():
            write(row.partition("|")[0], tone(hz, 0.1, rate), rate)

    loader, draws = run_examples(PAGE, heading)["loader"], Counter()
    for _ in range(3):
        batches = list(loader)
        spoken = [loader.dataset.labels[label] for label in joined(batches, "label")]
        assert Counter(spoken) == {"en": 100, "zh": 60, "hak": 40}
        assert [loudest_hz(clip[0]) for clip in joined(batches, "audio")] == [
            languages[each][0] for each in spoken
        ]
        draws.update(zip(spoken, joined(batches, "key"), strict=True))
    assert {(name, count) for (name, _), count in draws.items()} == {("en", 1), ("zh", 3), ("hak", 15)}
