"""A dataset in numbers, from its index and columns alone."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._base.escaping import printable
from .._dataset.columns import Columns
from .._dataset.selection import Selection
from .._format import Index
from . import units
from .census import Census, parts

_MOST_LISTED = 20


def describe(indexes: Sequence[Index], census: Census | None = None) -> dict[str, Any]:
    """The document that `info --json` prints."""
    census = census or Census(list(parts(indexes)))
    columns = Columns(list(map(Selection.of, indexes)))
    clips = sum(index.clips for index in indexes)
    seconds = sum(section.seconds for index in indexes for section in index.sections)
    return {
        "sources": [index.location for index in indexes],
        "clips": clips,
        "hours": seconds / 3600,
        "shards": sum(len(index.shards) for index in indexes),
        "bytes": sum(index.size for index in indexes),
        "seconds": {
            "min": census.duration_at(0),
            "median": census.duration_at(0.5),
            "mean": round(seconds / (sum(index.clips for index in indexes if index.schema.audio) or 1), 3),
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
    }


def _annotation_files(indexes: Sequence[Index]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for part in parts(indexes):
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
        lines += [f"{x['id']:>13}{x['clips']:>12,}  {printable(x['name'])}" for x in labels[:_MOST_LISTED]]
    if len(labels) > _MOST_LISTED:
        lines.append(f"{'':11}and {len(labels) - _MOST_LISTED:,} more; --json lists all")
    return "\n".join(lines)


def _listed(items: Iterable[str]) -> str:
    names = list(items)
    rest = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(printable, names[:_MOST_LISTED])) + rest
