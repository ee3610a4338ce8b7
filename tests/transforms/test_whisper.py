import numpy as np
import pytest
import torch

from tests.transforms.samples import batch, clip, clips
from wdsaudio import SettingsError
from wdsaudio import transforms as T

# Around the first frame, the mirror at 30 s, and the cut.
LENGTHS = [1, 120, 121, 16000, 50001, 479_700, 479_990, 480_000, 490_000]


@pytest.mark.parametrize("bins", [80, 128])
def test_they_are_the_extractors(bins, engine):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(bins)
    samples = clips(LENGTHS)
    samples[3]["audio"][:, :16000] *= torch.logspace(0, -7, 16000)  # Down to below the floor.
    samples[4]["audio"][:, :50001] = 0
    waves = [sample["audio"][0, : sample["lengths"]].numpy() for sample in samples]
    expected = extractor(waves, sampling_rate=16000, return_tensors="pt", return_attention_mask=True)
    found = T.WhisperFeatures(bins)(batch(samples))
    torch.testing.assert_close(found["input_features"], expected["input_features"], rtol=0, atol=1e-4)
    assert found["input_features_lengths"].tolist() == expected["attention_mask"].sum(1).tolist()


def test_a_long_clip_is_cut_unless_it_has_a_transcript():
    transform = T.WhisperFeatures()
    transform(clip(480_000, text="fits"))
    assert transform(clip(496_000, caption="rain"))["input_features_lengths"] == 3000
    with pytest.raises(SettingsError, match=r"clip 'clip0' has 31.0 s, so its 'text'"):
        transform(clip(496_000, text="too long"))


def test_another_rate_is_refused():
    with pytest.raises(SettingsError, match="sample_rate=16000"):
        T.WhisperFeatures()(clip(rate=8000))


def test_later_steps_know_that_time_is_last(engine):
    masking = T.SpecAugment(freq_masks=1, freq_width=5, time_masks=1, time_fraction=0.5, fill=9)
    transform = T.Compose(T.WhisperFeatures(), dict, {"input_features": masking})
    masked = np.array(
        [transform(clip(16000, seed=seed))["input_features"].numpy() == 9 for seed in range(20)]
    )
    assert not masked[..., 100:].any()
    assert masked[..., :100].all(2).sum(1).max() == 5
    assert 30 < masked.all(1).sum(1).max() <= 50
