"""`measure`, on clips whose answers are known."""

import io

import numpy as np
import pytest
import soundfile
import soxr

import wdsaudio
from tests.editing.data import run
from tests.transforms.samples import bursts, reference_loudness
from wdsaudio._computing import measuring


def wav(audio, rate):
    file = io.BytesIO()
    soundfile.write(file, audio.T, rate, "PCM_16", format="WAV")
    return file.getvalue()


def noise(seconds, rate):
    return np.random.default_rng(0).normal(0, 0.1, (1, round(seconds * rate)))


def measured(folder, rows, **options):
    wdsaudio.pack(rows, folder, shuffle=False, **options)
    wdsaudio.measure(folder)
    return wdsaudio.Dataset(folder).table().to_pylist()


@pytest.mark.parametrize("steps_a_read", [300, 7])
def test_loudness_and_peak_are_those_of_each_clips_own_rate_and_channels(tmp_path, monkeypatch, steps_a_read):
    monkeypatch.setattr(measuring, "_STEPS_A_READ", steps_a_read)
    clips = [(bursts(rate, channels), rate) for rate, channels in [(48000, 2), (8000, 1), (22050, 5)]]
    rows = measured(tmp_path, [{"audio": wav(*each)} for each in clips])
    for row, (audio, rate) in zip(rows, clips, strict=True):
        assert row["loudness"] == pytest.approx(reference_loudness(audio, rate), abs=0.1)
        assert row["peak"] == pytest.approx(20 * np.log10(abs(audio).max()), abs=0.01)


def test_bandwidth_shows_an_upsampled_file(tmp_path):
    upsampled = soxr.resample(noise(1, 16000)[0], 16000, 48000)
    sounds = [noise(1, 48000), upsampled, upsampled * 0.02, noise(0.001, 48000), noise(1, 48000) * 0]
    rows = measured(tmp_path, [{"audio": wav(each, 48000)} for each in sounds])
    assert [row["bandwidth"] for row in rows] == pytest.approx([24000, 8000, 8000, 24000, 0], abs=300)
    assert (rows[-1]["loudness"], rows[-1]["peak"]) == (-70, -120)


def test_each_audio_field_gets_its_active_stretches_which_follow_a_crop(tmp_path):
    time = np.arange(4 * 8000 + 200) / 8000
    is_sung = ((time >= 0.5) & (time < 1.45)) | ((time >= 1.7) & (time < 1.95)) | (time >= 3)
    vocals = noise(len(time) / 8000, 8000) * np.where(is_sung, 1, 0.01)
    rows = [{"audio": wav(vocals * 0, 8000), "vocals": wav(vocals, 8000)}]
    measured(tmp_path, rows, audio_column=["audio", "vocals"])
    clip = wdsaudio.Dataset(tmp_path)[0]
    assert not len(clip["active"]) and clip["vocals_active"] == [[0.5, 2.0], [3.0, 4.025]]
    assert clip["loudness"] == -70 < clip["vocals_loudness"]
    with wdsaudio.Loader(tmp_path, 1, seconds=1, crop="center", num_workers=0) as loader:
        assert next(iter(loader))["vocals_active"] == [[[0, 0.4875]]]


def test_the_command_runs_in_parts_and_then_measures_only_new_clips(tmp_path, capsys):
    rows = [{"id": f"c{at}", "audio": wav(noise(0.5, 8000) / 2**at, 8000)} for at in range(5)]
    wdsaudio.pack(rows[:4], tmp_path, shard_clips=2, shuffle=False)

    def printed(*flags):
        assert not run("measure", tmp_path, *flags)
        return " ".join(capsys.readouterr().out.split())

    assert "when the last part ends" in printed("--part", "1/2") and "are in the dataset" in printed(
        "--part", "0/2"
    )
    wdsaudio.pack(rows[4:], tmp_path, append=True)
    assert "for 1 clips" in printed()
    assert np.diff(wdsaudio.Dataset(tmp_path).column("loudness")) == pytest.approx([-6.02] * 4, abs=0.02)


def test_saved_windows_are_measured_each_by_itself(tmp_path):
    wdsaudio.pack([{"audio": wav(noise(2, 8000) * (np.arange(16000) >= 12000), 8000)}], tmp_path / "set")
    wdsaudio.Dataset(tmp_path / "set").windows(1).save(tmp_path / "windows")
    wdsaudio.measure(tmp_path / "windows")
    assert [clip["active"] for clip in wdsaudio.Dataset(tmp_path / "windows")] == [[], [[0.5, 1.0]]]
