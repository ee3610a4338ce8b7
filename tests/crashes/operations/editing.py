import shutil
from pathlib import Path

import wdsaudio
from tests.crashes.operations import Operation
from tests.editing.data import key, make
from tests.packing.helpers import snapshot
from wdsaudio._editing.seek_tables import add_seek_tables

LOSSY = Path(__file__).parents[2] / "pinned/data/lossy"


def packed(out, source):
    make(out, 3)
    make(out, range(3, 5), append=True)


def annotate(out, source):
    wdsaudio.annotate(out, {key(0): {"text": "mended", "label": "owl"}, key(4): {"text": "too"}})


def annotated_source(out, source):
    packed(source / "set", source)
    annotate(source / "set", source)


def both(out, source):
    annotated_source(out, source)
    make(out, range(10, 13), shard_clips=1)


def copy(**options):
    return lambda out, source: wdsaudio.pack(
        wdsaudio.Dataset(source / "set")[::2], out, shard_clips=2, num_workers=1, **options
    )


def export(out, source):
    wdsaudio.export(wdsaudio.Dataset(source / "set")[::2], out, num_workers=1)


def exported(folder):
    """Without the manifest, which is written last, a user finds no export."""
    return snapshot(folder) if (folder / "manifest.jsonl").exists() else None


OPERATIONS = [
    Operation("annotate", packed, annotate),
    Operation("copy", annotated_source, copy()),
    Operation("copy by append", both, copy(append=True)),
    Operation("copy by overwrite", both, copy(overwrite=True)),
    Operation("export", annotated_source, export, exported),
    Operation("seek tables", lambda out, _: shutil.copytree(LOSSY, out), lambda out, _: add_seek_tables(out)),
]
