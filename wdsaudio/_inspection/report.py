"""The report: one HTML page that needs nothing else. Its cost is bounded whatever the dataset's size."""

import base64
import hashlib
import random
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, TypeVar

import jinja2
import numpy as np

from .._base.progress import Show
from .._format import INDEX_NAME, Index
from .._storage import Store
from . import units
from .cards import PREVIEW_SECONDS, Card, make_card
from .census import Census, parts
from .clips import Clips, Table
from .info import describe
from .plots import duration_histogram
from .suspects import Suspects, find_suspects
from .threads import in_order

T = TypeVar("T")

MOST_COUNTED = 8_000_000  # Clips behind the plots.
MOST_SCREENED = 500_000  # Clips searched for suspects.
MOST_FILES = 256  # Column files, and sidecars, that are read.
_SAMPLES = 12
_CANDIDATES = 120  # Clips from which the samples are chosen to differ in their labels.
_EXAMPLES = 4
_KEYS_LISTED = 100
_LABELS_PLOTTED = 20


def write_report(indexes: Sequence[Index], store: Store, name: str, *, progress: Show) -> None:
    census = Census(_some(list(parts(indexes)), lambda part: part.clips, MOST_COUNTED))
    clips = Clips(indexes)
    shards = _some(clips.shards, lambda place: indexes[place[0]].shards[place[1]].clips, MOST_SCREENED)
    tables = []
    for done, table in enumerate(clips.tables(shards), 1):
        tables.append(table)
        progress("Screening shards", done, len(shards))
    screened = np.concatenate(tables)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = pages.get_template("player.js").render()
    page = pages.get_template("report.html").render(
        title=_title(indexes),
        info=describe(indexes, census),
        census=census,
        histogram=duration_histogram(census) if census.rates else None,
        labels=census.labels.most_common(),
        labels_plotted=_LABELS_PLOTTED,
        screened=len(screened),
        suspects=[
            (found, _examples(clips, found), list(in_order(clips.key, found.clips[:_KEYS_LISTED])))
            for found in find_suspects(screened[screened["rate"] > 0], census.rates)
        ],
        samples=_samples(clips, screened),
        preview_seconds=PREVIEW_SECONDS,
        units=units,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    store.write(name, page.encode(errors="replace"))


def _some(items: list[T], clips_of: Callable[[T], int], most_clips: int) -> list[T]:
    """All items, or a random choice of about `most_clips` clips, in their order."""
    chosen = []
    for position in random.Random(0).sample(range(len(items)), min(len(items), MOST_FILES)):
        chosen.append(position)
        most_clips -= clips_of(items[position])
        if most_clips <= 0:
            break
    return [items[position] for position in sorted(chosen)]


def _title(indexes: Sequence[Index]) -> str:
    """Folder names only: the page is for sharing, and whole paths are private."""
    paths = [PurePath(index.location) for index in indexes]
    names = [path.parent.name if path.name == INDEX_NAME else path.name for path in paths]
    return " + ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"


def _examples(clips: Clips, found: Suspects) -> list[Card]:
    def card(row: int) -> Card:
        return make_card(clips, found.clips[row], None if found.originals is None else found.originals[row])

    return list(in_order(card, range(min(_EXAMPLES, len(found.clips)))))


def _samples(clips: Clips, table: Table) -> list[Card]:
    def label(entry: Any) -> str:
        _, page, row = clips.find(entry)
        return str(page.fields["label"][row]) if "label" in page.fields else ""

    candidates = table[random.Random(0).sample(range(len(table)), min(len(table), _CANDIDATES))]
    labels = list(in_order(label, candidates))
    new_labels_first = sorted(range(len(labels)), key=lambda row: labels[:row].count(labels[row]))
    chosen = sorted(new_labels_first[:_SAMPLES], key=labels.__getitem__)
    return list(in_order(lambda row: make_card(clips, candidates[row]), chosen))
