"""Public corpora and files of many codecs, where they lie beside the repository."""

import csv

import pytest

import wdsaudio
from tests.packing.helpers import SHARED, needs_shared

pytestmark = needs_shared
KALDI = "speech/wenet-kaldi/test/resources/dataset"


@pytest.mark.parametrize(
    ("manifest", "options", "clips", "labels"),
    [
        ("fsdd/train.txt", {}, 2700, 10),
        ("fsdd/test.txt", {}, 300, 10),
        ("speech/speakers.txt", {}, 260, None),
        ("speech/ljspeech/metadata.csv", {}, 8, 0),
        (KALDI, {"root": SHARED / "speech/wenet-kaldi"}, 2, 0),
        (f"{KALDI}/data.list", {"root": SHARED / "speech/wenet-kaldi"}, 2, 0),
        ("esc10/meta/esc10.csv", {"root": SHARED / "esc10", "label_column": "category"}, 79, 10),
        ("esc10", {}, 79, 10),
    ],
)
def test_manifests(out, manifest, options, clips, labels):
    wdsaudio.pack(SHARED / manifest, out, **options)
    if labels is None:
        labels = len({line.split("|")[1] for line in (SHARED / manifest).read_text().splitlines()})
    dataset = wdsaudio.Dataset(out)
    assert (len(dataset), len(dataset.labels)) == (clips, labels)
    assert dataset[-1]["audio"].shape[1] == round(dataset.durations[-1] * dataset[-1]["sample_rate"])


def test_every_format_packs_and_loads_whole(out):
    with open(SHARED / "formats/EXPECTED.tsv", newline="") as file:
        expected = {row["file"]: row for row in csv.DictReader(file, delimiter="\t") if row["seconds"]}
    wdsaudio.pack([{"audio": name} for name in expected], out, root=SHARED / "formats")
    for clip in wdsaudio.Dataset(out):
        row = expected.pop(clip["path"])
        channels, frames = clip["audio"].shape
        assert channels == int(row["channels"]), row
        # The table is of a full decode, and an M4A ends where its container says, inside its last packet.
        slack = max(0.03, 1024 / clip["sample_rate"] * clip["path"].endswith(".m4a"))
        assert frames / clip["sample_rate"] == pytest.approx(float(row["seconds"]), abs=slack), row
    assert not expected
