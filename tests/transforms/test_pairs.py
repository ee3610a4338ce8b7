"""Targets that stay in step with their mixtures: Keep, tuples of columns, record= and early reflections."""

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import encoded, pcm
from tests.transforms.samples import PAD, batch, clip, clips, decibels
from wdsaudio import SettingsError
from wdsaudio import transforms as T


@pytest.fixture(scope="module")
def speech(pack_waves):
    rng = np.random.default_rng(2)
    return pack_waves([rng.normal(0, 0.1, length) for length in rng.integers(900, 9000, 6)], snr=range(6))


@pytest.fixture(params=["kernel", "plain", "torch"])
def any_engine(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(wdsaudio._kernel, "available", lambda: False)
    elif request.param == "torch":
        monkeypatch.setattr(T._signal, "uses_numpy", lambda tensor: False)


def load(source, **settings):
    with wdsaudio.Loader(source, 6, **{"num_workers": 0, "columns": []} | settings) as loader:
        return next(iter(loader))


@pytest.mark.parametrize("where", ["transform", "batch_transform"])
@pytest.mark.parametrize(
    "settings", [{}, {"seconds": 0.3, "short": "pad"}, {"rows": wdsaudio.Views(0.2, 0.1)}]
)
def test_keep_adds_an_audio_field_that_later_steps_leave_alone(speech, where, settings):
    steps = [T.Rescale(2), T.Keep("clean"), T.Rescale(2), dict, {"clean": T.Rescale(1, 1)}]
    plain, kept = load(speech, **settings), load(speech, **{where: steps}, **settings)
    is_real = torch.arange(plain["audio"].shape[-1]) < plain["lengths"][:, None, None]
    assert torch.equal(kept["audio"], plain["audio"] * 4)
    assert torch.equal(kept["clean"], plain["audio"] * 2 + is_real)
    assert "rows" in settings or kept.keys() - plain.keys() == {"clean"}
    for copy, view in zip(kept.get("views_clean", ()), plain.get("views", ()), strict=True):
        assert torch.equal(copy, view * 2 + (view != 0))


def test_a_kept_copy_is_packed_like_its_audio(speech):
    with wdsaudio.Loader(
        speech, batch_seconds=1, rows=wdsaudio.Packed(), transform=T.Keep("clean")
    ) as loader:
        assert all(torch.equal(each["clean"], each["audio"]) for each in loader)


@pytest.mark.parametrize(
    "make",
    [
        lambda noises, rooms: T.Gain(p=0.7),
        lambda noises, rooms: T.Normalize("peak", db=(-9, -3)),
        lambda noises, rooms: T.Normalize("rms", max_peak_db=3),
        lambda noises, rooms: T.Normalize("lufs", db=(-30, -20)),
        lambda noises, rooms: T.Reverb(rooms),
        lambda noises, rooms: T.OneOf([T.LowPass((1000, 5000)), T.Gain()]),
        lambda noises, rooms: T.Random(lambda audio, rng: audio * rng.random()),
    ],
)
def test_a_tuple_shares_the_draw_and_the_gain_of_its_first_column(make, noises, rooms, any_engine):
    step, lengths = make(noises, rooms), [9000, 700, 4000]
    pair = T.Compose(T.Keep("half"), {"half": T.Rescale(0.5)}, {("audio", "half"): step})(
        batch(clips(lengths))
    )
    assert torch.equal(pair["audio"], step(batch(clips(lengths)))["audio"])
    for row, length in enumerate(lengths):
        torch.testing.assert_close(pair["half"][row, :, :length] * 2, pair["audio"][row, :, :length])
        assert (pair["half"][row, :, length:] == PAD).all()


def test_the_limit_on_peaks_holds_for_every_column_of_a_tuple(any_engine):
    normalize = {("audio", "clean"): T.Normalize("rms", max_peak_db=0)}
    pair = T.Compose(T.Keep("clean"), T.Clipping(-18), normalize)(batch(clips([900, 900])))
    torch.testing.assert_close(pair["clean"].abs().amax((1, 2)), torch.ones(2))


def test_a_tuple_gets_the_very_same_noise_and_limit(noises, any_engine):
    def pair(step):
        steps = T.Compose(T.Keep("half"), {"half": T.Rescale(0.5)}, {("audio", "half"): step})
        return steps(clip(channels=2))

    dry, noisy, clipped = clip(channels=2)["audio"], pair(T.AddNoise(noises)), pair(T.Clipping(-12))
    torch.testing.assert_close(noisy["half"] - dry / 2, noisy["audio"] - dry)
    assert clipped["half"].max() == clipped["audio"].max() == pytest.approx(dry.abs().max() / 10**0.6)


@pytest.mark.parametrize("where", ["transform", "batch_transform"])
def test_record_gives_each_clips_draw(speech, noises, rooms, where):
    choices = [T.AddNoise(noises, (0, 20), record="ratio"), T.Gain(record="gain")]
    steps = [T.Keep("dry"), T.OneOf(choices, record="choice"), {"dry": T.Reverb(rooms, p=0, record="room")}]
    found = load(speech, seconds=0.5, **{where: steps})
    assert found["room"].tolist() == [-1] * 6 and set(found["choice"].tolist()) == {0, 1}
    assert (found["ratio"].dtype, found["choice"].dtype) == (torch.float32, torch.int64)
    for audio, dry, choice, ratio, gain in zip(
        *map(found.get, ["audio", "dry", "choice", "ratio", "gain"]), strict=True
    ):
        if choice:
            assert ratio.isnan() and decibels(audio) - decibels(dry) == pytest.approx(gain.item(), abs=1e-3)
        else:
            assert gain.isnan() and decibels(dry) - decibels(audio - dry) == pytest.approx(
                ratio.item(), abs=1e-3
            )


@pytest.mark.parametrize("step", [T.Gain(record="snr"), T.Keep("snr")])
def test_a_new_column_may_not_replace_a_stored_one(speech, step):
    with pytest.raises(SettingsError, match="would add 'snr'"):
        load(speech, columns=["snr"], transform=step)


@pytest.mark.parametrize(
    "make",
    [
        lambda: T.Keep("audio"),
        lambda: T.Gain(record="lengths"),
        lambda: T.OneOf([T.Keep("clean")]),
        lambda: T.Reverb("rooms", early=0.05),
        lambda: T.Reverb("rooms", early={"audio": 0.05})(clip()),
        *(
            lambda step=step: T.Compose({("a", "b"): step})
            for step in (T.Fbank(), T.Keep("c"), T.Normalize())
        ),
        lambda: T.Compose({"audio": T.LogMel(), "clean": T.LogMel()}),
        lambda: T.Compose({("a", "a"): T.Gain()}),
        lambda: T.Compose({(): T.Gain()}),
    ],
)
def test_what_cannot_work_is_refused(make):
    with pytest.raises(SettingsError):
        make()


@pytest.mark.parametrize("channels", [1, 2])
def test_the_early_target_is_a_part_of_the_same_room_at_the_same_scale(pack_waves, channels, any_engine):
    room = np.random.default_rng(0).normal(0, 0.03, (2000, 2))
    room[100, 0], room[130, 1] = 0.6, -0.9  # The direct sound reaches the second microphone later.
    steps = T.Compose(T.Keep("early"), T.Reverb(pack_waves([room]), early={"early": 0.05}, record="room"))
    found, dry = steps(clip(3000, 3500, channels)), clip(3000, channels=channels)["audio"].numpy()
    peak = [100, 130][channels - 1]

    def convolved(taps):
        return np.stack([np.convolve(dry[at], room[:taps, at])[peak : peak + 3000] for at in range(channels)])

    gain = np.sqrt(np.mean(dry**2) / np.mean(convolved(2000) ** 2))
    np.testing.assert_allclose(found["audio"][:, :3000], convolved(2000) * gain, atol=1e-5)
    np.testing.assert_allclose(found["early"][:, :3000], convolved(peak + 801) * gain, atol=1e-5)
    assert found["room"] == 0


@pytest.mark.parametrize(("channels", "used"), [(1, [0]), (2, [0, 1]), (3, [0, 0, 0])])
def test_noise_with_the_clips_channels_is_added_channel_by_channel(pack_waves, channels, used, any_engine):
    noise = np.random.default_rng(0).normal(0, 0.1, (4000, 2)) * [1, 0.3]
    dry = clip(channels=channels)["audio"]
    added = T.AddNoise(pack_waves([noise]), 6)(clip(channels=channels))["audio"] - dry
    expected = torch.from_numpy(noise.T[used]).float()
    torch.testing.assert_close(added, expected * 10 ** ((decibels(dry) - decibels(expected) - 6) / 20))


@pytest.mark.parametrize("where", ["transform", "batch_transform"])
def test_each_stem_draws_for_itself_unless_it_follows_the_mixture(tmp_path, where):
    rows = [{name: encoded(pcm(2 * n + at, 900 + n)) for at, name in enumerate("ab")} for n in range(6)]
    wdsaudio.pack([row | {"audio": row["a"]} for row in rows], tmp_path, audio_column=["audio", "a", "b"])
    stems = {"rows": wdsaudio.Stems("a", "b"), "seconds": 0.1}
    plain = load(tmp_path, **stems)["stems"]

    own = load(tmp_path, **{where: {"stems": T.OneOf([T.Gain(record="db")])}}, **stems)
    assert own["db"].shape == (6, 2) and len(own["db"].unique()) == 12
    torch.testing.assert_close(own["stems"], plain * 10 ** (own["db"][..., None, None] / 20))
    torch.testing.assert_close(own["audio"], own["stems"].sum(1))

    kept = load(tmp_path, **{where: [{"stems": T.Keep("dry")}, {("stems", "dry"): T.Gain()}]}, **stems)
    assert torch.equal(kept["dry"], kept["stems"]) and not torch.equal(kept["dry"], plain)

    noisy = load(tmp_path, **{where: [T.AddNoise(tmp_path, 10), T.Gain()]}, **stems)
    assert decibels(summed := noisy["stems"].sum(1)) - decibels(noisy["audio"] - summed) == pytest.approx(
        10, abs=0.01
    )
    for steps in [T.Clipping(), {"stems": T.Gain()}], {("stems", "audio"): T.Gain()}:
        with pytest.raises(SettingsError, match="first"):
            load(tmp_path, **{where: steps}, **stems)

    shared = load(tmp_path, **{where: T.Normalize("peak")}, **stems)
    torch.testing.assert_close(shared["stems"], plain / plain.sum(1).abs().amax((1, 2))[:, None, None, None])


def fail(*_):
    raise ZeroDivisionError("oops")


@pytest.mark.parametrize(
    "settings",
    [
        {"transform": [T.Gain(), fail]},
        {"transform": {"audio": fail}, "num_workers": 1, "worker_type": "process"},
        {"transform": {"key": T.Tokenize(fail)}},
        {"batch_transform": T.Random(fail), "num_workers": 2},
        {"batch_transform": fail},
    ],
)
def test_a_users_exception_keeps_its_type_and_names_the_clip(speech, settings):
    key = load(speech)["key"][0]
    with pytest.raises(ZeroDivisionError, match="oops") as raised:
        load(speech, **settings)
    assert any("in the transform" in note and repr(key) in note for note in raised.value.__notes__)
