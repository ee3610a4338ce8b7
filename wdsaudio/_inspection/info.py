"""A dataset in numbers, from its index and columns alone."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.arguments import refuse_if
from .._base.escaping import printable
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._format import Index
from . import units
from .census import Census, by_section

_MOST_LISTED = 20


def describe(dataset: Dataset, by: str | None = None, census: Census | None = None) -> dict[str, Any]:
    """The document that `info --json` prints."""
    selections, columns = dataset._selections, dataset._columns
    refuse_if(not len(dataset), "No clip is chosen. Loosen the conditions.")
    census = census or Census(by_section(selections))
    indexes, seconds = [selection.index for selection in selections], sum(map(_seconds, selections))
    return {
        "sources": [index.location for index in indexes],
        "clips": len(dataset),
        "hours": seconds / 3600,
        "shards": sum(len(index.shards) for index in indexes),
        "bytes": sum(index.size for index in indexes),
        "seconds": {
            "min": census.duration_at(0),
            "median": census.duration_at(0.5),
            "mean": round(seconds / (sum(len(each) for each in selections if each.schema.audio) or 1), 3),
            "max": census.duration_at(1),
        },
        "sample_rates": dict(census.rates.most_common()),
        "channels": dict(census.channels.most_common()),
        "labels": [
            {"id": n, "name": name, "clips": census.labels[name]} for name, n in columns.label_ids.items()
        ],
        "audio": [columns.output_name(name) for name in columns.audio],
        "arrays": [columns.output_name(name) for name in columns.arrays],
        "columns": [columns.output_name(name) for name in columns.kinds],
        "annotations": {
            columns.output_name(name): files for name, files in _annotation_files(indexes).items()
        },
        **({} if by is None else {"by": {"column": by, "values": _groups(dataset, by)}}),
    }


def _seconds(selection: Selection) -> float:
    if selection.clips is None:
        return sum(section.seconds for section in selection.index.sections)
    return sum(float(part.durations().sum()) for part in by_section([selection]))


def _groups(dataset: Dataset, column: str) -> list[dict[str, Any]]:
    """The clips and hours of each value, the largest first."""
    hashes = np.concatenate([each.value_hashes(dataset._stored_name(column)) for each in dataset._selections])
    _, firsts, groups, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    values = dataset.table(column)[column].take(firsts).to_pylist()
    hours = np.bincount(groups, dataset.durations) / 3600
    return [
        {"value": values[at], "clips": int(counts[at]), "hours": float(hours[at])}
        for at in np.lexsort((firsts, -counts, -hours)).tolist()
    ]


def _annotation_files(indexes: Sequence[Index]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for part in (part for index in indexes for part in index.parts):
        for name, annotation in part.sections[0].annotations.items():
            files.setdefault(name, []).append(part.store.locate(annotation.name))
    return files


def info_text(info: dict[str, Any]) -> str:
    labels, seconds = info["labels"], info["seconds"] if info["audio"] else {}
    rows = {
        "Source": _listed(info["sources"]),
        "Clips": f"{info['clips']:,}",
        "Length": units.span(info["hours"] * 3600) if seconds else "no audio",
        "Shards": f"{info['shards']:,} ({units.size(info['bytes'])})",
        "Durations": ", ".join(f"{name} {units.span(value)}" for name, value in seconds.items()),
        "Rates": _listed(f"{units.kilohertz(rate)} ({n:,})" for rate, n in info["sample_rates"].items()),
        "Channels": _listed(f"{units.channel_name(count)} ({n:,})" for count, n in info["channels"].items()),
        "Audio": _listed(info["audio"]) if len(info["audio"]) > 1 else "",
        "Arrays": _listed(info["arrays"]),
        "Columns": _listed(info["columns"]),
        "Annotated": _listed(info["annotations"]),
        "Labels": units.counted(len(labels), "class") if labels else "",
    }
    lines = [f"{name:<11}{value}" for name, value in rows.items() if value]
    if labels:
        lines.append(f"{'id':>13}{'clips':>12}  name")
        lines += _first([f"{x['id']:>13}{x['clips']:>12,}  {printable(x['name'])}" for x in labels])
    if by := info.get("by"):
        lines.append(f"{'By':<11}{printable(by['column'])}: {units.counted(len(by['values']), 'value')}")
        lines.append(f"{'length':>13}{'clips':>12}  value")
        lines += _first(
            [
                f"{units.span(x['hours'] * 3600):>13}{x['clips']:>12,}  {printable(units.value(x['value']))}"
                for x in by["values"]
            ]
        )
    return "\n".join(lines)


def _first(rows: list[str]) -> list[str]:
    rest = len(rows) - _MOST_LISTED
    return rows[:_MOST_LISTED] + ([f"{'':11}and {rest:,} more; --json lists all"] if rest > 0 else [])


def _listed(items: Iterable[str]) -> str:
    names = list(items)
    rest = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(printable, names[:_MOST_LISTED])) + rest
