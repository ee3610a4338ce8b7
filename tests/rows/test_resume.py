"""Random loaders with every kind of row, stopped and resumed on other hardware."""

import json
import random
from collections import Counter
from itertools import islice

import pytest

import wdsaudio
from tests.loading.data import loaders
from tests.rows.data import CLIPS, KINDS, assert_true_to_source, make, own_rows, plain, unchanged
from wdsaudio import Field, Groups, Packed, Partner, Views

PROMPT, ANY = Partner("speaker", 0.02, "prompt", alone="self"), Partner(None)
SIZES = {"batch_size": [4, 8, 12], "batch_seconds": [0.3, 0.5, 1.5], "batch_tokens": [30, 70, 300]}
ROWS = {
    "views": ("batch_size", {"rows": [Views(0.03, 0.03, 0.01)]}),
    "groups": ("batch_size", {"rows": [Groups("speaker", 4)], "seconds": 0.02}),
    "groups, views and a prompt": ("batch_size", {"rows": [Groups("label", 2), Views(0.02, 0.01), PROMPT]}),
    "partners": ("batch_size", {"rows": [PROMPT, ANY], "seconds": 0.02, "short": "pad"}),
    "a prompt by duration": ("batch_seconds", {"rows": [PROMPT]}),
    "packed": ("batch_seconds", {"rows": [Packed()], "pad_to_multiple": 8}),
    "packed with partners": ("batch_seconds", {"rows": [Packed(), PROMPT, ANY]}),
    "packed tokens": ("batch_tokens", {"rows": [Packed()], "length": "codes", "audio": False}),
    "tokens with a prompt": ("batch_tokens", {"rows": [PROMPT], "length": "codes"}),
    "groups without audio": ("batch_size", {"rows": [Groups("speaker", 2)], "audio": False}),
}
CHOICES = ["all", "filter", "selection", "mixed", "weights", "balance", "windows", "segments"]


@pytest.fixture(scope="module")
def more_clips(tmp_path_factory):
    return wdsaudio.Dataset(make(tmp_path_factory.mktemp("more") / "set", range(CLIPS, CLIPS + 4)))


def data_for(choice, rng, clips, more_clips, recordings):
    """A source, and the options that draw from it."""
    spans = {"fields": {"turns": Field(kind="spans", rate=rng.choice([None, 50]))}}
    match choice:
        case "filter":
            return clips.filter(min_seconds=0.03, where={"score": lambda scores: scores > 1}), {}
        case "selection":
            return clips.select(rng.sample(range(CLIPS), 33)), {}
        case "mixed":
            return [clips, more_clips], {"weights": [3, 1], "num_samples": 50}
        case "weights":
            return clips[5:], {"weights": rng.choice(["seconds", "score"])}
        case "balance":
            return clips[:45], {"balance": "speaker", "num_samples": 70}
        case "windows":
            return recordings.windows(0.125, hop=0.15).filter(min_seconds=0.05), spans
        case "segments":
            starts = [(f"clip0{number}", at / 10) for number in (0, 1, 3) for at in range(10)]
            rows = [{"key": name, "start": at, "duration": rng.randint(2, 12) / 100} for name, at in starts]
            return recordings.segments(rows), spans
    return clips, {}


def contents(batch):
    """All that each row holds, which must not depend on the hardware."""
    audio = own_rows(batch) if "audio" in batch else None
    for at, name in enumerate(batch["key"]):
        if not batch["filler"][at]:
            sounds = [audio[at][:, : batch["lengths"][at]]] if audio else []
            sounds += [view[at] for view in batch.get("views", ())]
            for partner in {"partner", "prompt"} & set(batch):
                sounds.append(batch[partner][at, :, : batch[f"{partner}_lengths"][at]])
            yield name, *sorted(sound.numpy().tobytes() for sound in sounds)


@pytest.mark.parametrize(
    ("kind", "choice"),
    [
        (kind, choice)
        for kind in ROWS
        for choice in CHOICES
        if not ("tokens" in kind and choice in CHOICES[-2:])
    ],
)
def test_chains_of_stops_and_resumes_lose_and_repeat_nothing(clips, more_clips, recordings, kind, choice):
    rng, (sized_by, options) = random.Random(kind + choice), ROWS[kind]
    source, drawing = data_for(choice, rng, clips, more_clips, recordings)
    options = options | drawing | {"seed": rng.randrange(99), "shuffle_buffer": rng.choice([None, 6, 25])}
    if options.get("audio", True):
        stored = ["speaker", "label", *["codes"] * ("length" in options), *options.get("fields", ())]
        options |= {"speed": rng.choice([(1,), (0.9, 1, 1.1)]), "columns": [*stored, "speed"]}

    def hardware():
        return {"world_size": rng.choice([1, 2, 3]), sized_by: rng.choice(SIZES[sized_by])}

    def start(state):
        way = {
            "num_workers": rng.choice([0, 2]),
            "fetch": rng.choice(["windows", "blocks"]),
            "transform": rng.choice([None, unchanged]),
        }
        ranks = loaders(source, **options | machine | way)
        for loader in ranks if state else ():
            loader.load_state_dict(json.loads(json.dumps(state)))
        return ranks

    machine, planned = hardware(), []
    reference = start(None)
    for _ in range(2):
        epoch = [list(loader) for loader in reference]
        assert {len(own) for own in epoch} == {len(loader) for loader in reference} == {len(epoch[0])}
        planned.append(Counter(row for own in epoch for batch in own for row in contents(batch)))
        assert planned[-1].total() == options.get("num_samples", len(reference[0].dataset))
        if not {"weights", "balance"} & set(options):
            assert sorted(row[0] for row in planned[-1]) == sorted(source.column("key"))

    delivered, state, unbroken = [Counter(), Counter()], None, None
    while (ranks := start(state))[0].epoch < 2:
        epoch, left = ranks[0].epoch, ranks[0].steps_left
        assert {loader.steps_left for loader in ranks} == {left}
        steps = rng.choice([1, left // 3, left // 2, left - 1, left + 1, left + 1]) if left else 1
        taken = [list(islice(loader, steps)) for loader in ranks]
        assert {len(own) for own in taken} == {min(steps, left)}
        for own, expected in zip(taken, unbroken or taken, strict=True):
            assert plain(own) == plain(expected[: len(own)])
        for batch in (batch for own in taken for batch in own):
            delivered[epoch].update(contents(batch))
            if "audio" in batch:
                assert_true_to_source(batch)
            for groups in (each for each in options["rows"] if isinstance(each, Groups)):
                values = list(batch[groups.column])
                assert values == [value for value in values[:: groups.size] for _ in range(groups.size)]
        previous, state, unbroken = state, ranks[0].state_dict(), None
        assert all(loader.state_dict() == state for loader in ranks)
        if rng.random() < 0.7:
            machine = hardware()
        elif steps <= left:
            unbroken = [list(loader)[steps:] for loader in start(previous)]
    assert delivered == planned


@pytest.mark.parametrize("kind", KINDS)
def test_totals_and_stats_count_neither_partners_nor_views_nor_filler(clips, recordings, kind):
    source = recordings.windows(0.25) if kind == "windows" else clips
    ranks, frames = loaders(source, 3, **KINDS[kind], step_multiple=4), 0
    for batches in zip(*ranks, strict=True):
        lengths = [
            batch["lengths" if "audio" in batch else "codes_lengths"][~batch["filler"]] for batch in batches
        ]
        expected = sum(map(len, lengths)), int(sum(map(sum, lengths)))
        assert {loader.totals() for loader in ranks} == {expected}
        frames += expected[1] * ("audio" in batches[0])
    assert sum(loader.stats.clips for loader in ranks) == len(source)
    assert sum(loader.stats.audio_seconds for loader in ranks) == pytest.approx(frames / 8000)


@pytest.mark.parametrize("rows", [None, Groups("label", 4), Groups("speaker", 2)])
def test_a_state_is_refused_under_other_groups(clips, rows):
    state = loaders(clips, 1, **KINDS["groups"])[0].state_dict()
    with pytest.raises(wdsaudio.StateError, match="rows"):
        loaders(clips, 1, **KINDS["groups"] | {"rows": rows})[0].load_state_dict(state)
