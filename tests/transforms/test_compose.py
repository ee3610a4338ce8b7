import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.transforms.samples import PAD, batch, clip, clips
from wdsaudio import SettingsError
from wdsaudio import transforms as T


def test_public_names():
    assert T.__all__ == [
        "AddNoise",
        "Clipping",
        "Codec",
        "Compose",
        "Fbank",
        "Gain",
        "Keep",
        "LogMel",
        "LowPass",
        "Normalize",
        "OneOf",
        "Random",
        "Rescale",
        "Reverb",
        "SpecAugment",
        "Tokenize",
        "Vocabulary",
        "WhisperFeatures",
    ]


def test_import_leaves_torchaudio_alone():
    code = "import sys, wdsaudio.transforms as T; T.Gain(); sys.exit('torchaudio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_form_runs_in_order():
    def exclaim(sample):
        return sample | {"text": sample["text"] + "!"}

    inner = T.Compose(str.upper, [lambda text: text + "a"])
    sample = {"text": " hi "}
    assert T.Compose([{"text": str.strip}, T.Compose(exclaim, {"text": inner})])(sample) == {"text": "HI!a"}
    assert T.Compose(exclaim)(sample) == {"text": " hi !"}
    assert T.Compose([])(sample) == sample == {"text": " hi "}


def test_one_instance_serves_several_columns():
    double = T.Rescale(2)
    sample = clip(100, 120, clean=torch.ones(1, 120), pitch=np.ones(5), audio_fields=("audio", "clean"))
    result = pickle.loads(pickle.dumps(T.Compose({"clean": double, "pitch": double})))(sample)
    assert result["clean"].tolist() == [[2] * 100 + [1] * 20]
    assert result["pitch"].tolist() == [2] * 5
    assert result["audio"] is sample["audio"]
    assert double(sample)["clean"] is sample["clean"]


def test_a_chain_follows_the_output():
    sample = clip()
    result = T.Compose({"audio": [T.LogMel(output="mel"), T.Normalize("mean"), torch.t]})(sample)
    assert result["audio"] is sample["audio"]
    assert result["mel"].shape == (80, 26)
    assert result["mel"].mean(1).abs().max() < 1e-5


@pytest.mark.parametrize(
    "spec", [None, "gain", [T.Gain(), 3], T.Gain, {1: abs}, {"a": None}, {"a": {"b": abs}}]
)
def test_what_is_no_transform_is_refused(spec):
    with pytest.raises(SettingsError):
        T.Compose(spec)


def forgetful(*_):
    pass


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (forgetful, "forgetful returned None for clip 'clip0'"),
        (lambda sample: sample["audio"], "returned a Tensor for clip 'clip0'"),
        ({"audio": forgetful}, "forgetful returned None for 'audio' of clip 'clip0'"),
        (T.Random(forgetful), "returned None for 'audio' of clip 'clip0'"),
        (T.Random(lambda audio, rng: audio[:, :1]), r"shape \[1, 4000\] into \[1, 1\]"),
        ({"txet": str.lower}, "needs 'txet', which clip 'clip0' lacks. It has 'audio', 'lengths', 'key'"),
        (T.SpecAugment(), "SpecAugment needs 'features'"),
        ({"key": T.Gain()}, "'key' of clip 'clip0' is a str"),
        ({"audio": [torch.squeeze, T.Gain()]}, r"\[channels, frames\].*has shape \[4000\]"),
        ([lambda sample: sample | {"lengths": 5000}, T.Gain()], "must also set 'lengths'"),
        ([T.LogMel(), {"features": T.Fbank()}], "'features' is not an audio field"),
        (lambda sample: sample["text"], "needs 'text', which clip 'clip0' lacks.*unless columns= names it"),
        (T.LogMel(high_hz=9000), "ends at 8000 Hz"),
        (T.Fbank(low_hz=9000), "ends at 8000 Hz"),
        (T.LogMel(n_fft=256), "window of 400 samples"),
    ],
)
def test_mistakes_are_explained(spec, message):
    with pytest.raises(SettingsError, match=message):
        T.Compose(spec)(clip())


@pytest.mark.parametrize(
    "make",
    [
        lambda: T.Gain((3, -3)),
        lambda: T.Gain((1, 2, 3)),
        lambda: T.Gain("loud"),
        lambda: T.Gain(1000),
        lambda: T.Gain(p=1.5),
        lambda: T.Gain(p=float("nan")),
        lambda: T.Normalize("max"),
        lambda: T.Normalize(db=-20),
        lambda: T.Normalize("lufs", max_peak_db="loud"),
        lambda: T.Clipping(3),
        lambda: T.LowPass((4000, 2000)),
        lambda: T.Codec("aac"),
        lambda: T.Codec("mp3", 1),
        lambda: T.Codec("mulaw", 64),
        lambda: T.LogMel(power=3),
        lambda: T.LogMel(hop_length=0),
        lambda: T.Rescale(float("inf")),
        lambda: T.LogMel(0),
        lambda: T.LogMel(80.5),
        lambda: T.LogMel(hop_ms=0),
        lambda: T.LogMel(floor=0),
        lambda: T.LogMel(output="audio"),
        lambda: T.Fbank(low_hz=500, high_hz=400),
        lambda: T.Fbank(window="square"),
        lambda: T.SpecAugment(time_masks=-1),
        lambda: T.SpecAugment(time_fraction=2),
        lambda: T.AddNoise("noise", (20, 5)),
        lambda: T.AddNoise("noise", pool_clips=0),
        lambda: T.Reverb("rooms", pool_seconds=0),
        lambda: T.Reverb(None),
        lambda: T.Random(3),
        lambda: T.Tokenize("bert-base-uncased"),
        lambda: T.Vocabulary("vocab.txt"),
        lambda: T.Vocabulary({"a", "b"}),
        lambda: T.Vocabulary([]),
        lambda: T.Vocabulary(["a", "b", "a"]),
        lambda: T.Vocabulary({"a": "1"}),
        lambda: T.Vocabulary(["a"], unknown="<unk>"),
    ],
)
def test_bad_arguments_fail_at_construction(make):
    with pytest.raises(SettingsError):
        make()


@pytest.mark.parametrize(("step", "key"), [(T.Gain(), "rng"), (T.Fbank(), "sample_rate")])
def test_outside_a_loader_a_step_names_what_the_dict_lacks(step, key):
    with pytest.raises(SettingsError, match=f"needs '{key}'.*set it yourself"):
        step({"audio": clip()["audio"]})
    assert T.Compose(lambda raw: {**raw, **clip(), "seen": list(raw)}, step)({"url": "a"})["seen"] == ["url"]


def test_random_gets_real_frames_and_the_clips_generator():
    sample = clip(100, 130, seed=5)
    result = T.Random(lambda audio, rng: audio.fill_(rng.random()))(sample)
    assert result["audio"][0].tolist() == pytest.approx(
        [np.random.default_rng(5).random()] * 100 + [PAD] * 30
    )
    assert torch.equal(sample["audio"], clip(100, 130, seed=5)["audio"])


def test_random_takes_any_column_of_a_clip_or_batch():
    add = T.Random(lambda value, rng: value + 1)
    transform = T.Compose({"text": T.Random(lambda text, rng: text[::-1]), "label": add, "tokens": add})
    assert transform(clip(text="ab", label=1, tokens=np.array([4])))["text"] == "ba"
    columns = {"text": ["ab", "c"], "label": torch.tensor([1, 2]), "tokens": torch.tensor([[4, 5], [6, -1]])}
    result = transform(batch(clips([10, 10])) | columns | {"tokens_lengths": torch.tensor([2, 1])})
    assert result["text"] == ["ba", "c"]
    assert result["label"].tolist() == [2, 3]
    assert result["tokens"].tolist() == [[5, 6], [7, -1]]


@pytest.mark.parametrize("frames", [2000, 6000])
def test_an_audio_field_of_another_length_has_its_own(frames):
    sample = clip(3000, 4000, v=torch.ones(1, frames), audio_fields=("audio", "v"))
    result = T.Compose({"v": [T.Rescale(2), T.Fbank()]})(sample)
    assert (result["v"] == 2).all() and len(result["features"]) == 1 + (frames - 400) // 160


def test_an_audio_fields_own_lengths_count_even_at_the_same_width():
    sample = batch(clips([3, 4])) | {"v": torch.ones(2, 1, 4), "audio_fields": ("audio", "v")}
    result = T.Compose({"v": T.Rescale(2)})(sample | {"v_lengths": torch.tensor([4, 1])})
    assert result["v"][:, 0].tolist() == [[2, 2, 2, 2], [2, 1, 1, 1]]


def test_steps_do_not_write_into_what_a_function_kept():
    def keep(sample):
        return sample | {"clean": sample["audio"]}

    result = T.Compose(T.Rescale(2), keep, T.Rescale(3))(clip(audio=torch.ones(1, 4000)))
    assert (result["clean"] == 2).all() and (result["audio"] == 6).all()


@pytest.mark.parametrize("inference", [False, True])
def test_lengths_that_a_function_changes_in_place_count(inference):
    def shorten(sample):
        sample["lengths"] -= 1
        return sample

    with torch.inference_mode(inference):
        sample = batch(clips([2, 3])) | {"audio": torch.ones(2, 1, 3)}
        result = T.Compose(T.Rescale(2), shorten, T.Rescale(2))(sample)
    assert result["audio"][:, 0].tolist() == [[4, 2, 1], [4, 4, 2]]


def test_a_subclass_is_called():
    class Marking(T.Gain):
        def __call__(self, sample):
            return super().__call__(sample) | {"marked": True}

    assert T.Compose(Marking())(clip())["marked"]


def test_a_functions_own_kind_of_dict_reaches_the_next_function():
    class Sample(dict):
        pass

    kept = Sample(clip())
    assert T.Compose(T.Gain(), lambda sample: kept, lambda sample: {"same": sample is kept})(clip())["same"]
    assert "features" in T.Compose(lambda sample: kept, T.Fbank())(clip()) and "features" not in kept
