"""No column reaches a batch that it does not describe."""

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import encoded
from wdsaudio import Field, SettingsError
from wdsaudio import transforms as T
from wdsaudio._dataset.transcripts import is_transcript

RATE = 8000
SECONDS = [1.0, 1.3, 1.5, 2.0]
TEXTS = {"text", "normalized_text", "ids"}
TIMED = {"pitch", "codes", "alignment"}
TIMELESS = {"caption", "caption_tokens", "embedding", "tags", "speaker", "turns"}


def audio(seconds):
    return encoded(np.full((round(seconds * RATE), 1), 1000, np.int16), rate=RATE)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech") / "set"
    rows = [
        {
            "id": f"c{at}",
            "audio": audio(seconds),
            "text": "Hi!",
            "normalized_text": "hi",
            "ids": [1] * [10, 30, 22, 50][at],
            "pitch": np.zeros(round(seconds * 100) - 2, np.float32),
            "codes": [7] * round(seconds * 40),
            "alignment": [{"start": 0.1, "end": 0.3, "word": "hi"}],
            "turns": [[0.0, 0.25, "ann"], [0.75, 1.0, "bob"]],
            "caption": "a greeting",
            "caption_tokens": [1] * (at + 1),
            "embedding": np.zeros(192, np.float32),
            "tags": [1] * [3, 1, 4, 2][at],
            "speaker": "ann",
        }
        for at, seconds in enumerate(SECONDS)
    ]
    wdsaudio.pack(rows, folder, shuffle=False)
    return folder


def first(source, **settings):
    with wdsaudio.Loader(source, 4, num_workers=0, shuffle=False, **settings) as loader:
        return next(iter(loader))


@pytest.mark.parametrize(
    ("settings", "left_out"),
    [
        ({}, set()),
        ({"seconds": 1.5}, TEXTS | TIMED),
        ({"seconds": 2}, TEXTS | TIMED),
        ({"seconds": 1.9, "short": "pad"}, TEXTS | TIMED),
        ({"seconds": (1, 3), "short": "pad"}, TEXTS | TIMED),
        ({"rows": wdsaudio.Views(1, 1)}, TEXTS | TIMED),
        ({"seconds": 2, "short": "pad"}, set()),
        ({"seconds": 1.5, "short": "pad", "max_seconds": 1.5, "too_long": "drop"}, set()),
        ({"seconds": 1, "max_seconds": 1, "too_long": "drop"}, set()),
        ({"max_seconds": 1.2, "too_long": "crop"}, TIMED),
        ({"speed": (1, 1.1)}, TIMED),
        ({"seconds": 2, "short": "pad", "speed": (0.9, 1)}, TEXTS | TIMED),
        ({"seconds": 1, "columns": [*TEXTS, *TIMED, *TIMELESS]}, set()),
        ({"seconds": 1, "fields": {"pitch": Field(rate=100)}}, TEXTS | TIMED - {"pitch"}),
    ],
)
def test_what_would_not_match_is_left_out_and_logged(speech, caplog, settings, left_out):
    every = TEXTS | TIMED | TIMELESS
    assert every - first(speech, **settings).keys() == left_out
    assert {line.split("'")[1] for line in caplog.messages if "is left out" in line} == left_out


def test_the_log_has_the_cure(speech, caplog):
    first(speech, seconds=1)
    for cure in "'pitch': wdsaudio.Field(rate=100)", "Field(rate=40)", 'Field(kind="spans")', "in columns=":
        assert cure in caplog.text


def test_windows_and_segments_get_nothing_of_the_whole_recording(speech):
    dataset = wdsaudio.Dataset(speech)
    windows = first(dataset.windows(0.5))
    assert not (TEXTS | TIMED) & windows.keys() and windows.keys() >= TIMELESS
    assert windows["turns"][:2] == [[[0, 0.25, "ann"]], [[0.25, 0.5, "bob"]]]
    segments = first(dataset.segments([{"key": "c1", "start": 0.5, "end": 1.0, "text": "own"}]))
    assert segments["text"] == ["own"] and segments["turns"] == [[[0.25, 0.5, "bob"]]]
    assert not TIMED & segments.keys()


def test_turns_are_cut_with_a_crop(speech):
    assert first(speech, seconds=0.8, crop="start")["turns"] == [[[0, 0.25, "ann"], [0.75, 0.8, "bob"]]] * 4


def test_a_recording_without_turns_has_none_in_a_crop(tmp_path):
    wdsaudio.pack([{"id": name, "audio": audio(1)} for name in "ab"], tmp_path / "set", shuffle=False)
    (tmp_path / "b.rttm").write_text("SPEAKER b 1 0.25 0.5 <NA> <NA> ann <NA> <NA>\n")
    wdsaudio.annotate(tmp_path / "set", tmp_path / "b.rttm")
    assert first(tmp_path / "set", seconds=0.5, crop="start")["turns"] == [[], [[0.25, 0.5, "ann"]]]


def test_frames_are_told_from_an_embedding_in_equally_long_clips(tmp_path):
    row = {"audio": audio(5), "mel": np.zeros((498, 4), np.float32), "voice": np.zeros(512, np.float32)}
    wdsaudio.pack([row | {"codes": np.zeros((2, 9 + at), np.int16)} for at in range(2)], tmp_path)
    assert {"mel", "voice", "codes"} & first(tmp_path, seconds=1).keys() == {"voice"}


@pytest.mark.parametrize(
    "steps",
    [
        {"transform": T.Tokenize(list)},
        {"transform": [T.Gain(), {"normalized_text": str.lower}]},
        {"batch_transform": {"pitch": T.Normalize()}},
    ],
)
def test_a_transform_that_needs_what_is_left_out_is_refused(speech, steps):
    with pytest.raises(SettingsError, match=r"needs '\w+'.*would not match.*columns="):
        wdsaudio.Loader(speech, 4, seconds=1, **steps)


def test_whisper_may_not_cut_a_clip_with_text(tmp_path):
    wdsaudio.pack([{"audio": audio(seconds), "text": "hi"} for seconds in (1, 35)], tmp_path)
    settings = {"sample_rate": 16000, "batch_transform": T.WhisperFeatures(4)}
    with pytest.raises(SettingsError, match=r"longest has 35 s.*max_seconds=30"):
        wdsaudio.Loader(tmp_path, 2, **settings)
    assert first(tmp_path, max_seconds=30, too_long="drop", **settings)["text"] == ["hi"]
    assert first(tmp_path, columns=[], **settings)["input_features_lengths"].tolist() in (
        [100, 3000],
        [3000, 100],
    )


def test_decode_leaves_out_the_text_of_a_clip_that_it_refits(caplog):
    raw = {
        "__key__": "a",
        "wav": audio(1),
        "txt": b"hi",
        "json": b'{"normalized_text": "hi", "caption": "c"}',
    }

    def kept(**settings):
        return wdsaudio.Decode(**settings)(raw).keys() & {"text", "normalized_text", "caption"}

    assert len(kept()) == len(kept(seconds=2, short="pad")) == 3 and not caplog.text
    assert kept(seconds=0.5) == kept(seconds=2) == {"caption"} and "columns=" in caplog.text
    assert kept(seconds=0.5, columns=["text"]) == {"text"}


def test_transcripts_are_known_by_their_names():
    spoken = (
        "text TXT Sentence normalized_text text_original normalizedText tgt_text phonemes token_ids lyrics"
    )
    others = (
        "caption text_caption recording_text sentence_id sentence_domain context keyword n_tokens speaker"
    )
    assert all(map(is_transcript, spoken.split())) and not any(map(is_transcript, others.split()))
