"""How a manifest was read, shown before anything is packed."""

import json
import logging
from collections.abc import Iterable, Iterator
from itertools import islice

from ..._base.escaping import printable, say
from ..._base.wording import option
from ..manifests import BadRow, Reading, Row, names
from ..manifests.doubts import doubts, other_labels
from ..manifests.records import Columns
from ..manifests.spans import WHOLE
from .keys import stem
from .survey import Survey, field_value

logger = logging.getLogger("wdsaudio.preview")
_ROWS_SHOWN = 3
_ROWS_CHECKED = 1000


def show_reading(reading: Reading, printed: bool, label_is_described: bool) -> None:
    (say if printed else logger.info)(_preview(reading))
    for doubt in doubts(reading, label_is_described):
        logging.getLogger("wdsaudio").warning(doubt)


def survey_first_rows(survey: Survey, rows: Iterable[Row | BadRow], needed: Iterable[str]) -> bool:
    """Returns whether the list has surely ended. `needed` are the fields that some row must have."""
    survey.read(_first_rows(rows, set(needed)), lambda stage, done, total: None)
    survey.settle()
    count = survey.usable + len(survey.rejected)
    ended = count < _ROWS_CHECKED
    which = f"every row ({count:,})" if ended else f"the first {_ROWS_CHECKED:,} rows"
    say(
        f"Checked the paths and labels of {which}; {len(survey.rejected):,} cannot be packed. "
        "Nothing was written."
    )
    return ended


def _first_rows(rows: Iterable[Row | BadRow], missing: set[str]) -> Iterator[Row | BadRow]:
    """Also the first later row with each field that these lack, or a rare field would pass for a typo."""
    for count, row in enumerate(rows, 1):
        found = {name for name in missing if isinstance(row, Row) and field_value(row, name) is not None}
        missing -= found
        if count <= _ROWS_CHECKED or found:
            yield row
        if count >= _ROWS_CHECKED and not missing:
            return


def _preview(reading: Reading) -> str:
    source, preset = reading.source, reading.preset
    parts = {"format": source.form + (f", read as {preset.name}" if preset.name else "")}
    if source.header:
        parts["header"] = f"{','.join(source.header)} (change it with {option('header')})"
    if reading.columns:
        parts |= _parts(reading, reading.columns)
    lines = [f"Reading {reading.request.file}", *(f"  {part:8} {text}" for part, text in parts.items())]
    lines.append("The first rows:")
    for row in islice(reading.first_rows, _ROWS_SHOWN):
        lines += [f"  {row.place}: {row.cause}"] if isinstance(row, BadRow) else _row_lines(row)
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


def _row_lines(row: Row) -> list[str]:
    lines = [f"  {stem(row)}  {json.dumps(row.fields, ensure_ascii=False):.300}"]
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
