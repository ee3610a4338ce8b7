"""`Mix` through the public API. tests/loading/test_new_mix.py has the resumes."""

import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import RATE, assert_same, keys_of, loaders, row
from wdsaudio import Mix


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """ "short" has 120 clips of 100 frames, and "long" 60 of 1,000, a third of them German."""
    folder = tmp_path_factory.mktemp("mix")
    wdsaudio.pack([row(n, 100, count=2 + n % 5) for n in range(120)], folder / "short")
    rows = [row(n, 1000, count=20, language="en" if n % 3 else "de", take=n % 2) for n in range(200, 260)]
    wdsaudio.pack(rows, folder / "long")
    return {name: folder / name for name in ("short", "long")}


def load(source, *arguments, **options):
    return wdsaudio.Loader(source, *arguments, **{"num_workers": 0} | options)


def sources_of(batches):
    return Counter(name for batch in batches for name in batch["source_name"])


@pytest.mark.parametrize(
    ("rule", "options", "clips"),
    [
        ({}, {}, (120, 60)),
        ({"repeats": {"long": 2, "short": 0.5}}, {}, (60, 120)),
        ({"weights": {"short": 1, "long": 1}}, {"num_samples": 110}, (100, 10)),
        ({"weights": {"short": 1, "long": 0}}, {}, (120, 0)),
        ({"weights": {"short": 1, "long": 1}, "unit": "clips"}, {}, (90, 90)),
        ({"weights": {"short": 1, "long": 1}, "unit": "count"}, {}, (150, 30)),
        (
            {"weights": {"short": 1, "long": 1}, "unit": {"seconds": 80, "count": 1}},
            {"num_samples": 70},
            (60, 10),
        ),
        # A share is of what the model gets.
        ({"weights": {"short": 1, "long": 1}}, {"seconds": 0.025}, (90, 90)),
        ({"weights": {"short": 1, "long": 1}}, {"seconds": 0.025, "short": "pad"}, (120, 60)),
        ({"weights": {"short": 1, "long": 1}}, {"max_seconds": 0.0625}, (150, 30)),
        # A temperature goes by the stored seconds, which are 1 to 5.
        ({"temperature": 1}, {"seconds": 0.025}, (30, 150)),
        ({"temperature": 0.5, "unit": "clips"}, {}, (144, 36)),
    ],
)
def test_an_epoch_has_the_shares_and_the_plan_foretells_them(sets, rule, options, clips):
    loader = load(Mix(sets, **rule), 32, **options)
    plan, counts = loader.plan().to_pydict(), sources_of(loader)
    assert (counts["short"], counts["long"]) == tuple(plan["clips"]) == clips
    assert plan["source"] == ["short", "long"] and plan["passes"] == [clips[0] / 120, clips[1] / 60]
    for name, own in loader.stats.sources.items():
        at = plan["source"].index(name)
        assert own.clips == clips[at] and own.seconds == pytest.approx(plan["seconds"][at])
    if weights := rule.get("weights"):
        assert plan["share"] == pytest.approx(np.array([*weights.values()]) / sum(weights.values()), abs=0.02)


def test_a_tree_names_and_tags_its_leaves(sets):
    inner = Mix.by(sets["long"], "language", weights={"de": 1, "en": 2}, tags={"de": {"task": "translate"}})
    mix = Mix(
        {"talk": inner, "words": [sets["short"]]},
        weights={"talk": 1, "words": 1},
        unit="clips",
        tags={"talk": {"task": "transcribe", "level": 2}},
    )
    loader = load(mix, 16, sort="descending", columns=["language", "task"])
    rows = Counter(
        each
        for batch in loader
        for each in zip(*map(batch.get, ("source_name", "language", "task", "level")), strict=True)
    )
    assert rows == {
        ("talk/de", "de", "translate", 2): 30,
        ("talk/en", "en", "transcribe", 2): 60,
        ("words", None, None, None): 90,
    }
    assert "source_index" not in loader.peek()
    assert repr(mix).startswith("Mix({'talk': Mix.by(") and "'language', weights={'de': 1.0" in repr(mix)
    assert repr(loader) == (
        "<wdsaudio.Loader of 180 clips from 3 sources, batch_size=16, rank 0 of 1, "
        "at step 0 of 12 in epoch 1>"
    )


def test_classes_and_numbers_name_the_sources_of_by(sets):
    assert sources_of(load(Mix.by(sets["short"], "label"), 60)) == {f"class{n}": 12 for n in range(10)}
    assert sources_of(load(Mix.by(sets["long"], "take", repeats={1: 2}), 60)) == {"0": 30, "1": 60}


def test_weights_are_a_short_way_to_write_a_mix(sets):
    mix = Mix({"0": sets["short"], "1": sets["long"]}, weights={"0": 1, "1": 3}, unit="clips")
    assert keys_of(load([*sets.values()], 16, weights=[1, 3])) == keys_of(load(mix, 16))


def test_source_index_is_the_place_in_the_list(sets):
    both = wdsaudio.Dataset([*sets.values()])
    loader = load([both, sets["long"]], 80)
    assert Counter(int(n) for batch in loader for n in batch["source_index"]) == {0: 180, 1: 60}
    assert {place: own.clips for place, own in loader.stats.sources.items()} == {0: 180, 1: 60}
    assert load([both, sets["long"]], 80, weights=[1, 2]).plan()["clips"].to_pylist() == [80, 160]


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("num_samples", [48, 180, 6000, 10**12])
def test_a_source_gives_all_its_clips_before_any_comes_again(sets, world_size, num_samples):
    ranks = loaders(
        sets["short"], world_size, batch_size=12 // world_size, num_samples=num_samples, audio=False
    )
    keys = keys_of(
        batch for step in islice(zip(*(r.endless() for r in ranks), strict=True), 30) for batch in step
    )
    passes = [keys[at : at + 120] for at in (0, 120, 240)]
    assert [len(set(own)) for own in passes] == [120] * 3 and len(set(map(tuple, passes))) == 3


def test_an_endless_run_has_no_small_batches_and_counts_its_steps(sets):
    loader = load(Mix(sets), 16, step_multiple=4, audio=False)
    assert {len(batch["key"]) for batch in islice(loader.endless(), 30)} == {15}
    assert (loader.epoch, loader.step, loader.global_step) == (2, 6, 30)
    resumed = load(Mix(sets), 4, audio=False)
    resumed.load_state_dict(loader.state_dict())
    left = len(list(resumed))
    list(islice(resumed, 3))
    list(islice(resumed, 2))
    assert resumed.global_step == 30 + left + 5
    loader.seek(*divmod(17, len(loader)))
    assert loader.global_step == 17


def test_a_plan_for_a_long_run_has_the_shares(sets):
    plan = load(Mix(sets, weights={"short": 1, "long": 3}), 10).plan(steps=10**9).to_pydict()
    assert sum(plan["clips"]) == 10**10 and plan["share"] == pytest.approx([0.25, 0.75])
    assert plan["seconds"] == pytest.approx([plan["clips"][0] * 100 / RATE, plan["clips"][1] * 1000 / RATE])


@pytest.mark.parametrize("packed", [False, True])
def test_all_limits_hold_together(packed, tmp_path):
    rng = np.random.default_rng(0)
    sizes = zip(rng.integers(80, 900, 200).tolist(), rng.integers(1, 40, 200).tolist(), strict=True)
    wdsaudio.pack([row(n, f, codes=np.ones(t, np.int16)) for n, (f, t) in enumerate(sizes)], tmp_path)
    limits = {"batch_seconds": 0.5, "batch_tokens": 200, "length": "codes"}
    loader = load(tmp_path, 8, **limits, rows=wdsaudio.Packed() if packed else None)
    batches = list(loader)
    used = np.array(
        [
            (len(b["key"]) / 8, b["lengths"].sum() if packed else b["audio"].numel(), b["codes"].numel())
            for b in batches
        ]
    )
    used /= 1, 0.5 * RATE, 200
    assert len(batches) == len(loader) and len(set(keys_of(batches))) == 200
    assert used.max() <= 1 and (used.max(axis=0) > 0.7).all() and used.max(axis=1).mean() > 0.65
    assert loader.peek("largest")["codes"].numel() == max(batch["codes"].numel() for batch in loader)


@pytest.mark.parametrize("packed", [False, True])
def test_a_weighted_length_follows_the_speed(sets, packed):
    length, rows = {"seconds": 400, "count": 2}, wdsaudio.Packed() if packed else None
    loader = load([*sets.values()], batch_tokens=600, length=length, speed=(0.5, 1.25), rows=rows)
    for batch in loader:
        tokens = np.ceil(batch["lengths"].numpy() / 20 + 2 * batch["count"].numpy())
        assert (tokens.sum() if packed else tokens.max() * len(tokens)) <= 600
        assert loader.totals() == (len(tokens), tokens.sum()) and ("cu_seqlens" in batch) == packed


@pytest.mark.parametrize("workers", [0, 2])
def test_a_peek_is_the_next_batch_and_moves_nothing(sets, workers):
    loader, expected = (load(Mix(sets), batch_seconds=2, num_workers=workers) for _ in range(2))
    epochs = [list(expected) for _ in range(3)]
    assert_same([loader.peek(), loader.peek()], epochs[0][:1] * 2)
    assert loader.peek("largest")["audio"].numel() == max(batch["audio"].numel() for batch in epochs[0])
    assert loader.state_dict() == load(Mix(sets), batch_seconds=2).state_dict() and not loader.stats.clips
    pairs = [(batch, loader.peek()) for batch in loader]
    assert_same([batch for batch, _ in pairs], epochs[0])
    assert_same([peeked for _, peeked in pairs], [*epochs[0][1:], epochs[1][0]])
    list(islice(loader, 2))
    assert_same([loader.peek()], epochs[2][:1])
    assert_same(islice(pickle.loads(pickle.dumps(loader)), 2), epochs[2][:2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: Mix([*s.values()]), "dict from names to sources"),
        (lambda s: Mix(s, weights=[1, 2]), "dict from names to numbers"),
        (lambda s: Mix(s, weights={"short": 1}), r"lacks \['long'\]"),
        (lambda s: Mix(s, weights={"short": 0, "long": 0}), "above 0"),
        (lambda s: Mix(s, repeats={"lonk": 2}), r"names \['lonk'\]"),
        (lambda s: Mix(s, repeats={"long": 2}, temperature=2), "one of weights"),
        (lambda s: Mix(s, tags={"task": "asr"}), "dict of columns for each name"),
        (lambda s: Mix(s, repeats={"long": 1e13}), "Lower the repeats"),
        (lambda s: Mix(s, repeats={"long": 0, "short": 0}), "no clip to give"),
        (lambda s: Mix(s, temperature=2, unit="hours"), "no column 'hours'"),
        (lambda s: Mix(s, temperature=2, unit="take"), "'short' would count for nothing.*unit=\"clips\""),
        (lambda s: Mix(s, tags={"long": {"count": 1}}), "'count', which the clips already have"),
        (lambda s: Mix.by([*s.values()], "language"), "120 clips have no 'language'"),
        (lambda s: Mix.by(s["long"], "language", weights={"fr": 1}), r"sources here are \['de', 'en'\]"),
        (lambda s: [Mix(s), s["long"]], "cannot stand in a list"),
        (lambda s: Mix({"a": Mix.by(s["long"], "language"), "a/de": s["short"]}), "same name"),
    ],
)
def test_a_mix_that_cannot_work_is_refused_with_the_cure(sets, make, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        load(make(sets), 8)


def test_a_source_that_no_budget_measures_is_refused(sets):
    with pytest.raises(wdsaudio.SettingsError, match=r"short.* count for nothing under batch_tokens"):
        load(Mix(sets), batch_tokens=50, length="take")
    load(Mix(sets, repeats={"short": 0}), batch_tokens=50, length="take")
    assert max(len(batch["key"]) for batch in load(Mix(sets), 9, batch_tokens=50, length="take")) <= 9
    with pytest.raises(wdsaudio.SettingsError, match="sets its own shares"):
        load(Mix(sets), 8, weights=[1, 2])


def test_text_alone_mixes_with_audio_and_tokens_with_clips_that_lack_them(sets, tmp_path):
    wdsaudio.pack([{"id": f"t{n}", "codes": np.ones(5, np.int16)} for n in range(20)], tmp_path)
    sources, length = {"text": tmp_path, "long": sets["long"]}, {"seconds": 80, "codes": 1}
    mix = Mix(sources, weights={"text": 1, "long": 1}, unit=length)
    loader = load(mix, batch_tokens=60, length=length, columns=["codes"], num_samples=60, sample_rate=16000)
    rows = Counter(
        each
        for b in loader
        for each in zip(b["source_name"], b["lengths"].tolist(), b["codes_lengths"].tolist(), strict=True)
    )
    assert rows == {("text", 0, 5): 40, ("long", 2000, 0): 20}
    with pytest.raises(wdsaudio.SettingsError, match="'text' would count for nothing"):
        load(Mix(sources, temperature=2), 8, columns=["codes"])
    with pytest.raises(wdsaudio.SettingsError, match="count for nothing under batch_seconds"):
        load(Mix(sources), batch_seconds=1, columns=["codes"])
