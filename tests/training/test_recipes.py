"""The recipes of docs/recipes.md, on manifests that begin with the page's own rows."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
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
    heading, voices = "Speaker", {"ann": 300, "bob": 500}
    more = [f"wav/{name}/{n}.wav|{name}" for name in voices for n in range(2, 31)]
    rng = np.random.default_rng(0)
    for row in write_manifest("speakers.txt", heading, "text", more):
        path, name = row.split("|")
        write(path, tone(voices[name], rng.choice([1, 3])))
    write("noises/hum/1.wav", tone(3000, 5, 44100), 44100)
    write("rooms/hall.wav", np.r_[0.9, np.zeros(807), 0.5])

    names = run_examples(PAGE, heading)
    loader = names["loader"]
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

    pitches = [voices[name] for name in loader.dataset.labels]
    _, speeds_loop = code_blocks(PAGE, "Speeds as new speakers")[0].split("for batch in with_speeds:")
    classes = set()
    for batch in names["with_speeds"]:
        exec(f"if True:{speeds_loop}", names, found := {"batch": batch})
        for audio, number in zip(batch["audio"], found["classes"].tolist(), strict=True):
            assert loudest_hz(audio[0]) == pytest.approx(
                pitches[number // 3] * names["SPEEDS"][number % 3], abs=1
            )
            classes.add(number)
    assert classes == set(range(6))

    groups = list(names["grouped"])
    assert names["groups"].shape[1:] == (4, 198, 80) and names["counted"].shape == names["groups"].shape[:2]
    assert all((batch["label"].view(-1, 4).diff() == 0).all() for batch in groups)
    counted = [
        key for key, filler in zip(joined(groups, "key"), joined(groups, "filler"), strict=True) if not filler
    ]
    assert sorted(counted) == sorted(joined(dry, "key"))

    assert names["teacher"].shape[1:] == (198, 80) and names["student"].shape[1:] == (98, 80)
    with wdsaudio.Loader("shards/speakers", 16, rows=wdsaudio.Views(2, 1)) as plain:
        names["viewed"].set_epoch(1)
        plain.set_epoch(1)
        for wet, clean in zip(names["viewed"], plain, strict=True):
            assert torch.equal(wet["views"][0], clean["views"][0])
            assert (wet["views"][1] != clean["views"][1]).any(2).all()


def test_speech_recognition():
    heading = "Recognition"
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
    assert names["inputs"].shape == (len(names["texts"]), 80, 3000)
    heard = list(names["whisper"])
    assert [int(frames) for frames in joined(heard, "input_features_lengths")] == [
        round(100 * seconds[text.lower()]) for text in joined(heard, "text")
    ]


def test_speech_synthesis():
    heading, voices = "Synthesis", {"ann": 300, "bob": 500}
    more = [f"wav/{n}.wav,{'bob' if n % 2 else 'ann'},Line {n}" for n in range(3, 13)]
    for n, row in enumerate(write_manifest("voices.csv", heading, "csv", more)[1:]):
        path, speaker, _ = row.split(",")
        write(path, tone(voices[speaker], 1 + n % 4))

    batches = list(run_examples(PAGE, heading)["loader"])
    assert len(set(joined(batches, "key"))) == 12
    assert all(batch["prompt"].shape[1:] == (1, 72000) for batch in batches)
    assert all(
        own != other for own, other in zip(joined(batches, "key"), joined(batches, "prompt_key"), strict=True)
    )
    for audio, prompt in zip(joined(batches, "audio"), joined(batches, "prompt"), strict=True):
        assert loudest_hz(prompt[0], 24000) == loudest_hz(audio[0], 24000)


def test_diarisation():
    heading = "Diarisation"
    write_manifest("meetings.jsonl", heading, "json", [])
    write("wav/1.wav", tone(440, 24))

    (batch,) = run_examples(PAGE, heading)["loader"]
    assert batch["turns"].shape == (4, 500, 4)
    spoken = dict(zip(batch["offset"].tolist(), (batch["turns"].sum(1) / 50).tolist(), strict=True))
    assert spoken == {0: [10, 0, 0, 0], 5: [7.5, 4, 0, 0], 10: [2.5, 9, 0, 0], 15: [9, 0, 0, 0]}


def test_packed_tokens():
    heading = "Speech language models"
    more = [json.dumps({"audio": f"wav/{n}.wav", "codes": [n] * 5 * n}) for n in range(3, 21)]
    rows = [json.loads(row) for row in write_manifest("tokens.jsonl", heading, "json", more)]
    for row in rows:
        write(row["audio"], tone(440, 0.1))

    clips = []
    for batch in run_examples(PAGE, heading)["loader"]:
        lengths = batch["cu_seqlens"].diff().tolist()
        assert batch["codes"].shape == (1, sum(lengths)) and sum(lengths) <= 512
        assert batch["position_ids"].tolist() == [[at for length in lengths for at in range(length)]]
        clips += [codes.tolist() for codes in batch["codes"][0].split(lengths)]
    assert sorted(clips) == sorted(row["codes"] for row in rows)


def test_separation():
    rng = np.random.default_rng(0)
    for row in write_manifest("songs.csv", "Separation", "csv", [])[1:]:
        sources = rng.uniform(-0.3, 0.3, (2, 8 * 8000, 2))
        for path, audio in zip(row.split(","), [sources.sum(0), *sources], strict=True):
            write(path, audio, 8000)

    batch = run_examples(PAGE, "Separation")["batch"]
    assert batch["vocals"].shape == (2, 2, 48000) and (batch["vocals"].amax((1, 2)) - 0.3).abs().min() > 1e-3
    torch.testing.assert_close(batch["vocals"] + batch["backing"], batch["audio"])


def test_enhancement_pairs_equal_scipys():
    signal, pyloudnorm = pytest.importorskip("scipy.signal"), pytest.importorskip("pyloudnorm")
    rng, meter = np.random.default_rng(0), pyloudnorm.Meter(48000, filter_class="DeMan")
    for n in range(24):
        write(f"speech/{n}.wav", tone(200 + 20 * n, 4.2) + rng.normal(0, 0.02, 67200))
    for n in range(3):
        room = rng.normal(0, 0.05, 4000) * np.logspace(0, -2, 4000)
        room[40 * n] = 0.8
        write(f"rooms/{n}.wav", room)
    # It is as long as a crop, so all of it is added. Its top is empty, for the meter's resampling.
    noise = signal.resample(rng.normal(0, 0.1, 48000), 64000)
    write("noises/1.wav", noise)

    exec(code_blocks(PAGE, "Enhancement")[0], names := {})
    names["loader"].set_epoch(0)
    rooms, faults = wdsaudio.Dataset("shards/rooms"), set()
    for batch in names["loader"]:
        for row in map(dict, zip(*([(name, each) for each in batch[name]] for name in batch), strict=True)):
            dry = wdsaudio.Dataset("shards/speech")[row["key"]]["audio"][0, row["start"] :][:64000].astype(
                float
            )
            room = rooms[int(row["room"])]["audio"][0]
            peak = abs(room).argmax()
            wet, early = (signal.fftconvolve(dry, taps)[peak:][:64000] for taps in (room, room[: peak + 801]))
            wet, early = np.array([wet, early]) * np.linalg.norm(dry) / np.linalg.norm(wet)
            mix = wet + noise * np.linalg.norm(wet) / np.linalg.norm(noise) / 10 ** (float(row["snr"]) / 20)
            faults.add(fault := int(row["fault"]))
            if fault == 0:
                limit = abs(mix).max() * 10 ** (float(row["limit"]) / 20)
                mix = mix.clip(-limit, limit)
            if fault == 1:
                taps = signal.firwin(257, float(row["hz"]), window=("kaiser", 8), fs=16000)
                mix = signal.fftconvolve(mix, taps, "same")
            audio, clean = row["audio"][0].double().numpy(), row["clean"][0].double().numpy()
            gain = np.linalg.norm(clean) / np.linalg.norm(early)
            np.testing.assert_allclose(clean, early * gain, atol=1e-5)
            if fault == 2:  # SciPy has no MP3.
                assert signal.correlate(audio, mix).argmax() == len(mix) - 1
            else:
                np.testing.assert_allclose(audio, mix * gain, atol=1e-5)
            loudness = meter.integrated_loudness(signal.resample(audio, 3 * len(audio)))
            assert loudness == pytest.approx(float(row["lufs"]), abs=0.1)
    assert faults == {-1, 0, 1, 2}


def test_codecs_and_vocoders():
    hiss = np.random.default_rng(0).normal(0, 0.1, 24000)
    write("audio/wide.wav", hiss, 24000)
    write("audio/narrow.wav", soxr.resample(hiss, 16000, 48000), 48000)

    batch = run_examples(PAGE, "Codecs and vocoders")["batch"]
    assert batch["key"] == ["wide"] and batch["audio"].shape == (1, 1, 16384)
    assert batch["features"].shape == (1, 65, 100) and 0.02 < batch["audio"].std() < 0.06


def test_stored_pairs():
    heading, rng, sources = "Stored pairs", np.random.default_rng(0), {}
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
    heading, sounds = "Tagging", {"dog": 500, "rain": 2000, "wind": 6000}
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
