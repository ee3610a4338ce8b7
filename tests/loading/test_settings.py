"""The table of clashes, and the partners of clips that have none."""

from pathlib import Path

import pytest

import wdsaudio
from tests.loading.data import keys_of, row
from wdsaudio._loader.settings import CLASHES

MANUAL = Path(__file__).parents[2] / "docs" / "loading.md"


def manual_table():
    lines = ["| Arguments | Why, and the cure |", "|---|---|"]
    return "".join(f"{line}\n" for line in [*lines, *(f"| {c.arguments} | {c.message} |" for c in CLASHES)])


def test_the_manual_has_the_table_of_clashes():
    assert f"\n\n{manual_table()}\n" in MANUAL.read_text(), f"Put this in {MANUAL.name}:\n{manual_table()}"


def test_a_clash_is_told_before_the_data_is_opened(tmp_path):
    with pytest.raises(wdsaudio.SettingsError, match="drop_last does not go"):
        wdsaudio.Loader(tmp_path / "missing", batch_seconds=9, drop_last=True)


def test_a_clip_that_would_be_its_own_partner_is_refused_dropped_or_allowed(tmp_path):
    def load(alone):
        (batch,) = wdsaudio.Loader(tmp_path, 9, rows=wdsaudio.Partner("speaker", alone=alone), num_workers=0)
        return len(keys_of([batch])), sum(map(str.__eq__, batch["key"], batch["partner_key"]))

    wdsaudio.pack([row(n, speaker=speaker) for n, speaker in enumerate("aabbbcd")], tmp_path)
    with pytest.raises(wdsaudio.SettingsError, match=r"2 clips share their 'speaker'.*alone=\"drop\""):
        load(None)
    assert load("drop") == (5, 0) and load("self") == (7, 2)
