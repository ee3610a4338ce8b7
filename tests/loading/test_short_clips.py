"""Short clips are resampled in groups, and none may depend on its neighbours."""

import io

import numpy as np
import pytest
import soundfile
import soxr

import wdsaudio

RATES = [8000, 8000, 8000, 11025, 32000, 44100]
SUBTYPES = ["PCM_16", "PCM_16", "PCM_24", "FLOAT"]


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    rng = np.random.default_rng(0)
    rows, clips = [], {}
    for number, frames in enumerate([1, 2, 3, 16_000, 16_001, *rng.integers(1, 6000, 115)]):
        file, rate = io.BytesIO(), int(rng.choice(RATES))
        samples = rng.uniform(-0.9, 0.9, frames) * (number % 7 != 6)
        soundfile.write(file, samples, rate, format="WAV", subtype=rng.choice(SUBTYPES))
        rows.append({"id": f"clip{number}", "audio": file.getvalue()})
        clips[f"clip{number}"] = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")
    folder = tmp_path_factory.mktemp("short") / "packed"
    wdsaudio.pack(rows, folder)
    return folder, clips


@pytest.mark.parametrize("fit", [{"seconds": 0.6}, {"seconds": 0.6, "short": "pad"}, {}], ids=str)
def test_each_clip_is_what_soxr_gives_it_and_has_the_bits_that_it_has_alone(packed, fit):
    folder, clips = packed
    singly = wdsaudio.Loader(folder, 1, sample_rate=16000, crop="start", **fit)
    singles = {batch["key"][0]: batch["audio"][0, 0] for batch in singly}
    seen = []
    for batch in wdsaudio.Loader(folder, 40, sample_rate=16000, crop="start", **fit):
        for key, audio, total in zip(
            batch["key"], batch["audio"][:, 0], batch["source_lengths"], strict=True
        ):
            seen.append(key)
            np.testing.assert_array_equal(audio[: len(singles[key])], singles[key])
            if total > len(audio):
                continue
            alone = soxr.resample(*clips[key], 16000)
            alone = np.pad(alone, (0, int(total) - len(alone)))
            mode = "wrap" if fit == {"seconds": 0.6} else "constant"
            expected = np.pad(alone, (0, len(audio) - len(alone)), mode)
            np.testing.assert_allclose(audio, expected, rtol=0, atol=1e-5)
    assert sorted(seen) == sorted(clips)
