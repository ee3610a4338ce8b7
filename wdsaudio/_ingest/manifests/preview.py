"""How a manifest was read, in words."""

import json
import logging
from collections.abc import Callable
from itertools import islice

from ..._base.escaping import printable
from ..._base.wording import option
from . import names
from .doubts import doubts, other_labels
from .reader import Reading
from .records import Columns
from .rows import BadRow, Row
from .spans import WHOLE

_ROWS_SHOWN = 3


def preview(reading: Reading, key_of: Callable[[Row], str]) -> str:
    for doubt in doubts(reading, reading.label_is_described):
        logging.getLogger("wdsaudio").warning(doubt)
    source, preset = reading.source, reading.preset
    parts = {"format": source.form + (f", read as {preset.name}" if preset.name else "")}
    if source.header:
        parts["header"] = f"{','.join(source.header)} (change it with {option('header')})"
    if reading.columns:
        parts |= _parts(reading, reading.columns)
    lines = [f"Reading {reading.request.file}", *(f"  {part:8} {text}" for part, text in parts.items())]
    lines.append("The first rows:")
    for row in islice(reading.first_rows, _ROWS_SHOWN):
        lines += [f"  {row.place}: {row.cause}"] if isinstance(row, BadRow) else _row_lines(key_of(row), row)
    return "\n".join(map(printable, lines))


def _parts(reading: Reading, columns: Columns) -> dict[str, str]:
    def named(known: tuple[str, ...], *taken: str | None) -> list[str]:
        return [key for key in columns.keys if names.folded(key) in known and key not in taken]

    def choice(taken: str | None, others: list[str], argument: str, form: str = "{}") -> str:
        advice = f" (or {', '.join(others)}: {option(argument, form.format(others[0]))})" if others else ""
        return (taken or "none") + advice

    audio = ", ".join(columns.audio) or (f"found by {columns.id}" if columns.by_id else None)
    if reading.audio_path:
        audio = ", ".join([reading.audio_path.text, *columns.audio[1:]])
    texts = named((*names.TEXT, "caption", "normalized_text", "text_tn"), columns.text)
    parts = {
        "audio": choice(audio, named(names.AUDIO, *columns.audio), "audio_column"),
        "id": choice(columns.id, named(names.ID, columns.id), "rename", "{}=key"),
        "label": choice(columns.label, other_labels(reading), "label_column"),
        "text": choice(columns.text, texts, "rename", "{}=text"),
    }
    if columns.rule and columns.rule is not WHOLE:
        if times := named(columns.rule.columns):
            parts["times"] = f"{' and '.join(times)}, in {columns.rule.unit}"
    elif len(named(("start", "end"))) == 2:
        parts["times"] = f"none (or start and end: {option('format', 'segments')})"
    if columns.channel:
        parts["channel"] = f"{columns.channel}, counted from 0"
    if others := [name for name in columns.fields if name not in ("label", "text", columns.id)]:
        parts["others"] = ", ".join(others)[:500]
    return parts


def _row_lines(key: str, row: Row) -> list[str]:
    lines = [f"  {key}  {json.dumps(row.fields, ensure_ascii=False):.300}"]
    for name, source in row.audio.items():
        what = [source.content if isinstance(source.content, str) else "in the manifest"]
        if span := source.span:
            stop = "the end" if span.stop is None else f"{span.stop:.10g}"
            what.append(f"{'samples' if span.in_frames else 'seconds'} {span.start:.10g} to {stop}")
        what += [f"channel {number}" for number in source.channels or ()]
        what += ["mixed to mono"] * source.mono + [f"at {source.rate} Hz"] * bool(source.rate)
        lines.append(f"    {name}: {', '.join(what)}")
    for name, array in row.arrays.items():
        lines.append(
            f"    {name}: {array if isinstance(array, str) else f'{array.dtype} {list(array.shape)}'}"
        )
    return lines
