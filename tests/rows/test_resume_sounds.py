"""Random loaders whose rows hold several sounds, with damage, stopped and resumed on other hardware."""

import json
import random
import shutil
from collections import Counter
from itertools import islice

import pytest

import wdsaudio
from tests.loading.data import RATE, loaders
from tests.rows.data import HOP, assert_true_to_source, codes, number_of, own_rows, plain, unchanged
from tests.rows.dialogues import DIALOGUES, TURNS, make_dialogues, sequences_of
from tests.rows.songs import NAMES, assert_true_stems, make_songs
from tests.rows.test_damage import damage
from wdsaudio import Field, Packed, Partner, Stems, Within

SIZES = {"batch_size": [1, 3, 8], "batch_seconds": [1.1, 2], "batch_tokens": [220, 500]}
PROMPT = Partner("speaker", name="prompt", columns=["codes"])
TOKENS = {"length": "codes", "columns": ["codes"]}
CUT_PROMPT = {
    "rows": Partner("speaker", 0.02, "prompt", ["codes"]),
    "fields": {"codes": Field(rate=RATE / HOP)},
}
KINDS = {
    "sequences": ("talks", "batch_size", {"rows": DIALOGUES}),
    "sequences by duration, with a prompt": ("talks", "batch_seconds", {"rows": [DIALOGUES, PROMPT]}),
    "packed sequences": ("talks", "batch_seconds", {"rows": [DIALOGUES, Packed()]}),
    "sequences of tokens": (
        "talks",
        "batch_tokens",
        {"rows": [DIALOGUES, Packed()], "audio": False} | TOKENS,
    ),
    "a prompt's tokens": ("talks", "batch_tokens", CUT_PROMPT | {"audio": False} | TOKENS),
    "stems": ("songs", "batch_size", {"rows": Stems(*NAMES)}),
    "remixed stems": ("songs", "batch_size", {"rows": Stems(*NAMES, remix=0.5), "seconds": 0.01}),
    "stems within events": (
        "songs",
        "batch_size",
        {"rows": Stems(*NAMES, remix=0.5), "seconds": 0.01, "crop": Within("vocals_active")},
    ),
    "long-form": ("long", "batch_seconds", {"columns": ["text", "previous_text", "segments"]}),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory, recordings):
    """For each name: the dataset, the same with a damaged clip, and that clip's key."""
    folder = tmp_path_factory.mktemp("sounds")
    starts = [(f"clip0{number}", at / 10) for number in (0, 1, 3) for at in range(10)]
    segments = recordings.segments(
        [{"key": name, "start": at, "duration": 0.08, "text": "a"} for name, at in starts]
    )
    found = {"long": (*[segments.joined(max_seconds=0.3, max_gap=1)] * 2, None)}
    for name, make, bad in ("talks", make_dialogues, TURNS[4][1]), ("songs", make_songs, "song03"):
        sound = make(folder / name)
        damage(copy := shutil.copytree(folder / name, folder / f"damaged-{name}"), {bad})
        found[name] = sound, wdsaudio.Dataset(copy), bad
    return found


def contents(batch):
    """All that each row holds, which must not depend on the hardware."""
    for at in (at for at in range(len(batch["key"])) if not batch["filler"][at]):
        parts = [batch[name][at] for name in ("stems_key", "prompt_key", "segments", "text") if name in batch]
        if "audio" in batch:
            parts.append(own_rows(batch)[at][:, : batch["lengths"][at]])
        if "stems" in batch:
            parts.append(batch["stems"][at, ..., : batch["lengths"][at]])
        if "prompt_codes" in batch:
            parts.append(tokens := batch["prompt_codes"][at, : batch["prompt_codes_lengths"][at]])
            assert set(tokens[:, 0].tolist()) == {codes(number_of(batch["prompt_key"][at]))[0, 0]}
        yield batch["key"][at], repr(plain(parts))


def assert_true(batch):
    if "sequence_offsets" in batch:
        assert all(turns in TURNS for turns in sequences_of(batch))
    if "stems" in batch and (batch["speed"] == 1).all():
        assert_true_stems(batch)
    elif "audio" in batch and "stems" not in batch:
        assert_true_to_source(batch)


@pytest.mark.parametrize("trouble", ["none", "a mix", "damage"])
@pytest.mark.parametrize("kind", KINDS)
def test_chains_of_stops_and_resumes_lose_and_repeat_nothing(data, kind, trouble):
    rng, (name, sized_by, options) = random.Random(kind + trouble), KINDS[kind]
    source = data[name][trouble == "damage"]
    keys = sorted(source.column("key"))
    options = {"columns": [], "seed": rng.randrange(99), "on_error": "skip", "max_skips": 999} | options
    if options.get("audio", True):
        options |= {"speed": rng.choice([(1,), (0.9, 1, 1.1)]), "columns": [*options["columns"], "speed"]}
    if trouble == "a mix":
        column = {"talks": "dialogue", "songs": "genre", "long": "recording"}[name]
        values = sorted(set(source.column(column)))
        parts = {
            "few": source.filter(where={column: values[:1]}),
            "many": source.filter(where={column: values[1:]}),
        }
        source = wdsaudio.Mix(parts, repeats={"few": 3})
        keys = sorted(keys + 2 * parts["few"].column("key").tolist())

    def start(state):
        way = {
            "world_size": rng.choice([1, 2, 3]),
            sized_by: rng.choice(SIZES[sized_by]),
            "num_workers": rng.choice([0, 2]),
            "fetch": rng.choice(["windows", "blocks"]),
            "transform": rng.choice([None, unchanged]),
        }
        ranks = loaders(source, **options | way)
        for loader in ranks if state else ():
            loader.load_state_dict(json.loads(json.dumps(state)))
        return ranks

    reference, planned = start(None), []
    for _ in range(2):
        epoch = [list(loader) for loader in reference]
        assert {len(own) for own in epoch} == {len(loader) for loader in reference} == {len(epoch[0])}
        planned.append(Counter(row for own in epoch for batch in own for row in contents(batch)))
        found = sorted(key for key, _ in planned[-1].elements())
        if trouble == "damage" and data[name][2]:
            assert len(set(found)) == len(found) >= len(keys) // 3
            assert data[name][2] not in found or options["rows"].remix
        else:
            assert found == keys

    delivered, state = [Counter(), Counter()], None
    while (ranks := start(state))[0].epoch < 2:
        epoch, left = ranks[0].epoch, ranks[0].steps_left
        steps = rng.choice([2, left // 2 + 2, left + 1])
        taken = [list(islice(loader, steps)) for loader in ranks]
        assert {len(own) for own in taken} == {min(steps, left)}
        for batch in (batch for own in taken for batch in own):
            delivered[epoch].update(contents(batch))
            assert_true(batch)
        state = ranks[0].state_dict()
        assert all(loader.state_dict() == state for loader in ranks)
    assert delivered == planned
