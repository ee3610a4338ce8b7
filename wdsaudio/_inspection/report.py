"""The report: one HTML page that needs nothing else. Its cost is bounded whatever the dataset's size."""

import base64
import hashlib
import random
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._base.progress import Show
from .._base.threads import map_reads
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._format import INDEX_NAME, Index
from .._storage import Store
from . import units
from .cards import PREVIEW_SECONDS, Card, make_card
from .census import Census, by_section
from .clips import ChosenClips, Table
from .info import describe
from .media import TEMPLATES
from .plots import Histogram, duration_histogram, score_histogram
from .suspects import Suspects, find_suspects

T = TypeVar("T")

MOST_COUNTED = 8_000_000  # Clips behind the plots.
MOST_SCREENED = 500_000  # Clips searched for suspects.
MOST_FILES = 256  # Column files, and sidecars, that are read.
_SAMPLES = 12
_CANDIDATES = 120  # Clips from which the samples are chosen to differ in their labels.
_EXAMPLES = 4
_KEYS_LISTED = 100
_LABELS_PLOTTED = 20
_MOST_SCORES = 8
_ENDS = 3  # Clips to hear from each end of a score.
_TIMES = ("offset", "duration", "seconds", "start", "end", "stop")  # Numbers that are no scores.


class Score(NamedTuple):
    """How a column of numbers is distributed, and the clips at its ends."""

    name: str
    missing: int
    quantiles: list[float]  # The lowest value, 5%, the median, 95%, and the highest.
    histogram: Histogram
    lowest: list[Card]
    highest: list[Card]


def write_report(dataset: Dataset, store: Store, name: str, *, by: str | None = None, progress: Show) -> None:
    census = Census(_some(list(by_section(dataset._selections)), len, MOST_COUNTED))
    info, clips = describe(dataset, by, census), ChosenClips(dataset._selections)
    shards = _some(list(clips.shards), clips.shards.__getitem__, MOST_SCREENED)
    tables = []
    for done, table in enumerate(clips.tables(shards), 1):
        tables.append(table)
        progress("Screening shards", done, len(shards))
    screened = np.concatenate(tables)
    script = TEMPLATES.get_template("player.js").render()
    page = TEMPLATES.get_template("report.html").render(
        title=_title([selection.index for selection in dataset._selections]),
        info=info,
        census=census,
        histogram=duration_histogram(census) if census.rates else None,
        labels=census.labels.most_common(),
        labels_plotted=_LABELS_PLOTTED,
        screened=len(screened),
        suspects=[
            (found, _examples(clips, found), list(map_reads(clips.key, found.clips[:_KEYS_LISTED])))
            for found in find_suspects(screened[screened["rate"] > 0], census.rates)
        ],
        scores=_scores(dataset, clips, screened),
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


def _scores(dataset: Dataset, clips: ChosenClips, screened: Table) -> list[Score]:
    """Numbers that were added after the pack come first, and then the packed ones that have fractions."""
    columns, selections = dataset._columns, dataset._selections
    added = {name for each in selections for section in each.index.sections for name in section.annotations}
    names = [
        name
        for name in sorted(columns.kinds, key=lambda name: name not in added)
        if columns.python_type(name) in ((int, float) if name in added else (float,))
        and not (columns.is_class(name) or name in _TIMES)
    ]
    found = []
    for name in names[:_MOST_SCORES]:
        values = np.concatenate(
            [
                _numbers(each, name, screened["clip"][screened["source"] == at])
                for at, each in enumerate(selections)
            ]
        )
        if count := int(np.isfinite(values).sum()):
            order = np.argsort(values, kind="stable")[:count]

            def card(row: int, name: str = name, values: Any = values) -> Card:
                shown = make_card(clips, screened[row])
                return shown._replace(facts=[f"{name} {values[row]:.4g}", *shown.facts])

            ends = (list(map_reads(card, rows[:_ENDS].tolist())) for rows in (order, order[::-1]))
            quantiles = np.quantile(values[order], [0, 0.05, 0.5, 0.95, 1]).tolist()
            histogram = score_histogram(values[order])
            found.append(Score(columns.output_name(name), len(values) - count, quantiles, histogram, *ends))
    return found


def _numbers(selection: Selection, name: str, clips: Any) -> Any:
    from .._format.arrow import to_numpy  # Needs pyarrow, which is slow to import.

    sections = by_section([Selection(selection.source, clips.astype(np.int64))])
    return np.concatenate([[], *(to_numpy(*part.values([name])).astype(np.float64) for part in sections)])


def _examples(clips: ChosenClips, found: Suspects) -> list[Card]:
    def card(row: int) -> Card:
        return make_card(clips, found.clips[row], None if found.originals is None else found.originals[row])

    return list(map_reads(card, range(min(_EXAMPLES, len(found.clips)))))


def _samples(clips: ChosenClips, table: Table) -> list[Card]:
    def label(entry: Any) -> str:
        _, page, row = clips.find(entry)
        return str(page.fields["label"][row]) if "label" in page.fields else ""

    candidates = table[random.Random(0).sample(range(len(table)), min(len(table), _CANDIDATES))]
    labels = list(map_reads(label, candidates))
    new_labels_first = sorted(range(len(labels)), key=lambda row: labels[:row].count(labels[row]))
    chosen = sorted(new_labels_first[:_SAMPLES], key=labels.__getitem__)
    return list(map_reads(lambda row: make_card(clips, candidates[row]), chosen))
