"""Cuts written by Lhotse itself, checked against the samples that it loads for them."""

import warnings

import numpy as np
import pytest
import soundfile

from tests.manifests.helpers import faults, fields, rows

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    lhotse = pytest.importorskip("lhotse")

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def recording(data):
    soundfile.write(data / "a.wav", np.random.default_rng(0).uniform(-1, 1, (44100, 2)), 22050)
    return lhotse.Recording.from_file(data / "a.wav")


def cut(recording, start=0.0, duration=1.0, channel=0, supervisions=(), **more):
    return lhotse.MonoCut("c", start, duration, channel, list(supervisions), recording=recording, **more)


def said(start, duration, text, **more):
    return lhotse.SupervisionSegment(text, "a", start, duration, text=text, **more)


def saved(data, *cuts):
    lhotse.CutSet.from_cuts(cuts).to_file(data / "cuts.jsonl.gz")
    return data / "cuts.jsonl.gz"


def test_spans_and_channels_are_the_samples_that_lhotse_loads(recording, data):
    rng = np.random.default_rng(1)
    cuts = [cut(recording, *rng.uniform(0.01, 0.99, 2).round(2).tolist(), channel=i % 2) for i in range(40)]
    cuts += [cut(recording, 1.0, 1.0), recording.to_cut()]
    found = rows(saved(data, *cuts))
    for each, row in zip(cuts, found, strict=True):
        source = row.audio["audio"]
        start, stop = (source.span.start, source.span.stop) if source.span else (0, None)
        samples = soundfile.read(source.content, start=start, stop=stop, dtype="float32")[0].T
        np.testing.assert_array_equal(samples[list(source.channels or (0, 1))], each.load_audio())
    assert (found[-1].audio["audio"].span, found[-1].audio["audio"].channels) == (None, None)


def test_supervisions_become_fields(recording, data):
    one = cut(
        recording, supervisions=[said(0, 1, "hi", speaker="s", custom={"label": "x"})], custom={"snr": 3}
    )
    expected = {"id": "c", "text": "hi", "speaker": "s", "label": "x", "snr": 3}
    assert fields(saved(data, one)) == [{"path": str(data / "a.wav"), **expected}]
    two = cut(recording, supervisions=[said(0.5, 0.5, "there", speaker="t"), said(0, 0.5, "hi", speaker="s")])
    (found,) = fields(saved(data, two))
    assert found["text"] == "hi there"
    assert "speaker" not in found
    assert [s["speaker"] for s in found["supervisions"]] == ["s", "t"]


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c.pad(duration=3),
        lambda c: c.mix(c),
        lambda c: c.resample(8000),
        lambda c: c.perturb_speed(1.1),
        lambda c: c.perturb_volume(2),
        lambda c: lhotse.cut.PaddingCut("p", 1.0, 22050, 0.0, num_samples=22050),
    ],
)
def test_more_than_a_slice_is_refused_with_the_cure(recording, data, change):
    (fault,) = faults(saved(data, change(cut(recording)), cut(recording)))
    assert "line 1" in fault
    assert "save_audios" in fault


def test_a_transcript_of_more_than_the_cut_is_refused(recording, data):
    assert "trim_to_supervisions" in faults(saved(data, cut(recording, supervisions=[said(-1, 2, "hi")])))[0]


def test_recordings_are_not_cuts(recording, data):
    lhotse.RecordingSet.from_recordings([recording]).to_file(data / "recordings.jsonl")
    assert "CutSet.from_manifests" in faults(data / "recordings.jsonl")[0]
