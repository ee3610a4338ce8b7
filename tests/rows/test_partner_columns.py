import pytest

import wdsaudio
from tests.loading.data import RATE
from tests.rows.data import HOP, codes, load, number_of, plain, row, unchanged
from wdsaudio import Collate, Field, Packed, Partner

TOKENS = {"batch_tokens": 99, "length": "codes", "audio": False}


@pytest.mark.parametrize(
    "options", [{"batch_size": 8}, TOKENS, TOKENS | {"fetch": "blocks", "rows": [Packed()]}]
)
def test_a_partner_brings_the_columns_that_are_named(clips, options):
    prompt = Partner("speaker", name="prompt", columns=["codes", "score"])
    options = options | {"columns": ["codes"], "collate_fn": Collate({"prompt_codes": -1})}
    options["rows"] = [*options.get("rows", ()), prompt]
    batches = list(load(clips, **options))
    for batch in batches:
        assert ("prompt" in batch) == ("audio" in batch) and not {"score", "prompt_label"} & set(batch)
        numbers = list(map(number_of, batch["prompt_key"]))
        assert batch["prompt_score"].tolist() == [1 + number % 4 for number in numbers]
        for number, tokens, count in zip(
            numbers, batch["prompt_codes"], batch["prompt_codes_lengths"], strict=True
        ):
            assert tokens[:count].tolist() == codes(number).tolist() and (tokens[count:] == -1).all()
    assert plain(load(clips, transform=unchanged, **options)) == plain(batches)


@pytest.mark.parametrize("audio", [False, True])
def test_a_partners_aligned_column_follows_the_partners_crop(clips, audio):
    options = {"fields": {"codes": Field(rate=RATE / HOP)}, "short": "pad", "audio": audio}
    firsts = set()
    for batch in load(clips, 8, rows=Partner("speaker", 5 * HOP / RATE, columns=["codes"]), **options):
        assert batch["partner_codes"].shape[1:] == (5, 2)
        for at, number in enumerate(map(number_of, batch["partner_key"])):
            tokens = batch["partner_codes"][at, : batch["partner_codes_lengths"][at]].tolist()
            firsts.add(first := tokens[0][1])
            assert tokens == codes(number)[first : first + 5].tolist()
            assert not audio or batch["partner"][at, 0, 0] * 32768 % 1024 == first * HOP
    assert len(firsts) > 5


@pytest.mark.parametrize(
    ("partner", "options", "message"),
    [
        (Partner(None, columns=["words"]), {}, "no column 'words'"),
        (Partner(None, 1, columns=["codes"]), {"audio": False}, "would crop nothing"),
    ],
)
def test_what_cannot_work_is_refused(clips, partner, options, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        load(clips, 8, rows=partner, **options)


@pytest.mark.parametrize(("partners", "own"), [(0.01, None), (None, 0.01)])
def test_a_cropped_partner_cannot_bring_its_transcript(tmp_path, partners, own):
    wdsaudio.pack([row(number, text="all of it") for number in range(2)], tmp_path / "set")
    with pytest.raises(wdsaudio.SettingsError, match="'text' of 'partner' would not match"):
        load(tmp_path / "set", 2, seconds=own, rows=Partner(None, partners, columns=["text"]))
