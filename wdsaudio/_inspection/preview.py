"""`Loader.show`: a batch after augmentation, to look at and listen to."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.console import Console

from .._base.errors import SettingsError
from .._base.escaping import say
from .._batch.batch import Batch
from .._batch.column import Column
from . import media, units

MOST_ROWS, MOST_SECONDS = 16, 30  # They bound the page's size.


class Panel(NamedTuple):
    """One sound of a row with its spectrogram, or a picture of its features."""

    caption: str
    picture: str
    sound: str = ""


class ShownRow(NamedTuple):
    """What the page shows of one row of the batch."""

    panels: list[Panel]
    facts: dict[str, str]


def show_batch(batch: Batch, labels: Sequence[str], path: str | os.PathLike[str] | None) -> None:
    if not isinstance(batch.collated, Mapping):
        raise SettingsError(
            f"show needs a batch that is a dict, and this loader gives a {type(batch.collated).__name__}. "
            "Call it on a loader without that collate_fn or batch_transform."
        )
    keys = batch.collated.get("key", ())
    rows = [
        ShownRow([], _facts(batch.collated, at, labels))
        for at in range(min(MOST_ROWS, len(keys) or len(batch)))
    ]
    for name in batch.collated:
        for caption, values in _arrays(batch, name):
            for row, value in zip(rows, values, strict=False):
                row.panels.extend(
                    _panels(caption, value, batch.entry(name).kind == "audio", batch.sample_rate)
                )
    summary = f"{len(rows)} of the {len(keys) or len(batch)} rows of the next batch"
    in_notebook = path is None and Console().is_jupyter
    page = media.TEMPLATES.get_template("batch.html").render(
        rows=rows, summary=summary, is_page=not in_notebook
    )
    if in_notebook:
        from IPython.display import display

        display({"text/html": page, "text/plain": summary}, raw=True)
        return
    if path is None:
        path = Path(tempfile.mkdtemp(prefix="wdsaudio-"), "batch.html")
        say(f"Open {path.as_uri()} in a browser.")
    try:
        Path(path).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise SettingsError(f"show cannot write {os.fspath(path)}: {error.strerror}.") from None


def _arrays(batch: Batch, name: str) -> Iterator[tuple[str, list[Any]]]:
    """The rows of a column of audio or features without their padding, once for each view."""
    value, entry = batch.collated[name], batch.entries.get(name)
    if entry is None or not (
        isinstance(value, torch.Tensor) and value.is_floating_point() and value.ndim > 2
    ):
        return
    column = batch.padded(name)
    if entry.join == "pack":
        bounds = pairwise(batch.collated["cu_seqlens"].tolist())
        yield name, [value[0].narrow(entry.time_axis, start, stop - start) for start, stop in bounds]
        return
    views: tuple[Column, ...] = (column, *(column.views or ()))
    for number, view in enumerate(views):
        # Time goes last in audio, and first in features.
        rows = [row.T if entry.time_axis and entry.kind != "audio" else row for row in view.rows()]
        yield f"{name}, view {number}" if len(views) > 1 else name, rows


def _panels(caption: str, value: torch.Tensor, is_audio: bool, rate: int) -> Iterator[Panel]:
    array = np.nan_to_num(value.detach().cpu().float().numpy())
    if not array.size:
        return
    if not is_audio:
        if array.ndim == 2:
            yield Panel(f"{caption} · {len(array)} frames of {array.shape[1]}", media.heat_map(array))
    elif array.ndim > 2:
        for number, stem in enumerate(value):
            yield from _panels(f"{caption} {number}", stem, True, rate)
    else:
        mono, length = array[:, : MOST_SECONDS * rate].mean(axis=0), array.shape[1] / rate
        cut = f", the first {MOST_SECONDS} s" if length > MOST_SECONDS else ""
        yield Panel(
            f"{caption} · {units.span(length)}{cut}", media.spectrogram(mono, rate), media.sound(mono, rate)
        )


def _facts(batch: Mapping[str, Any], row: int, labels: Sequence[str]) -> dict[str, str]:
    """A row's texts, classes and floats, such as a recorded draw. Whole numbers are mostly bookkeeping."""
    facts = {}
    for name, values in batch.items():
        has_rows = isinstance(values, list) or getattr(values, "ndim", 0) != 0
        value = values[row] if has_rows and row < len(values) else None
        if isinstance(value, str):
            facts[name] = value
        elif name == "label" and labels and isinstance(value, torch.Tensor):
            ids = value.nonzero().flatten().tolist() if value.ndim else [int(value)]
            facts[name] = ", ".join(labels[at] if 0 <= at < len(labels) else str(at) for at in ids)
        elif isinstance(value, torch.Tensor) and not value.ndim and value.is_floating_point():
            facts[name] = f"{value.item():.4g}"
    return facts
