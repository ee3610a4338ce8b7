import json
import re

import pytest

import wdsaudio
from tests.editing.conftest import dataset, folder, original  # noqa: F401
from tests.editing.data import key, run


def test_info_counts_the_chosen_clips_by_value(folder, capsys):  # noqa: F811
    chosen = wdsaudio.Dataset(folder)[20:]
    assert (
        run("info", folder, "--where", "snr>=5", "--where", "sample_rate=8000", "--by", "age", "--json") == 0
    )
    info = json.loads(capsys.readouterr().out)
    assert (info["clips"], info["hours"]) == (20, pytest.approx(chosen.durations.sum() / 3600))
    assert [label["clips"] for label in info["labels"]] == [2] * 10 and info["sample_rates"] == {"8000": 20}
    groups = {group["value"]: group for group in info["by"]["values"]}
    assert (len(groups), groups[None]["clips"], groups[41]["hours"]) == (8, 13, chosen.durations[1] / 3600)
    assert run("info", folder, "--by", "label") == 0
    assert re.search(r"By +label: 10 values\n.*\n.* s +4  class", capsys.readouterr().out)
    assert run("info", folder, "--where", "snr>99") == 1 and "No clip is chosen" in capsys.readouterr().err


def test_the_report_shows_a_score_with_the_clips_at_its_ends(folder, tmp_path):  # noqa: F811
    wdsaudio.Dataset(folder).windows(1).save(tmp_path / "saved")
    names = wdsaudio.Dataset(tmp_path / "saved").column("key").tolist()
    wdsaudio.annotate(tmp_path / "saved", {"key": names[1:], "<mos>": [-n / 2 for n in range(1, 40)]})
    page = tmp_path / "page.html"
    assert run("report", tmp_path / "saved", "--where", "take!=1", "--by", "speaker", "--out", page) == 0
    text = page.read_text(encoding="utf-8")
    mos, snr = re.findall(r'<section class="score">.*?</section>', text, re.DOTALL)
    assert "<h2>&lt;mos&gt;</h2>" in mos and "From -19.5 to -1," in mos and "missing for 1 clip." in mos
    assert re.findall(r'class="key">(\w+)@', mos) == list(map(key, [39, 38, 37, 2, 3, 4]))
    assert mos.count("<audio") == 6 and "<h2>snr</h2>" in snr and "By speaker" in text
    assert f"{key(6)}@" not in text
