"""Warnings about a column that looks like something other than its part, each with the cure."""

from collections.abc import Iterator

from ..._base.wording import option
from . import names
from .reader import Reading
from .records import Columns
from .resemblance import is_number, like_classes, like_sentences
from .rows import Row


def doubts(reading: Reading, label_is_described: bool) -> Iterator[str]:
    """Judged by the first rows. Nothing is doubted that the user has said in so many words."""
    columns, request = reading.columns, reading.request
    rows = [row for row in reading.first_rows if isinstance(row, Row)]
    if columns is None or not rows:
        return
    if columns.audio and not columns.channel and (columns.rule or not request.format):
        yield from _unused(columns, rows)
    if request.header or request.renames or (request.preset.headers and request.format != "segments"):
        return
    label_is_described |= request.label_column is not None
    others = [key for key in other_labels(reading) if "label" in key.lower()]
    if others and not label_is_described and columns.label and "label" not in columns.label.lower():
        yield (
            f"Labels come from {columns.label!r}, and not from {names.listed(others)}. "
            f"To change that, use {option('label_column', others[0])}."
        )
    if columns.text not in (None, "text") and any(_is_events(row.fields.get("text")) for row in rows):
        yield (
            f"The column {columns.text!r} looks like timed events, and is stored as 'text' because of its "
            f"name. To store it as a column of its own, use {option('rename', f'{columns.text}=events')}."
        )
    if len(rows) > 1:
        yield from _misplaced(reading, rows, label_is_described)


def _is_events(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(item, list | dict) for item in value)


def _unused(columns: Columns, rows: list[Row]) -> Iterator[str]:
    channel = names.first_of(names.CHANNEL, columns.keys)
    if channel and any(str(row.fields.get(channel)).lower() in ("0", "1", "a", "b") for row in rows):
        cure = (
            option("rename", f"{channel}=channel_selector") if columns.rule else option("format", "segments")
        )
        yield (
            f"The column {channel!r} is only stored, and clips keep all their channels. If it picks one, "
            f"use {cure}."
        )
    if columns.rule is None and {"id", "duration", "start", "stop"} <= columns.spelling.keys():
        yield f"'start' and 'stop' cut nothing. If they count samples, use {option('format', 'speechbrain')}."


def other_labels(reading: Reading) -> list[str]:
    columns = reading.columns
    words = ("label", "class", "categor", "target", "genre", "emotion", "tags")
    keys = [key for key in columns.keys if key != columns.label] if columns else []
    return [key for key in keys if any(word in key.lower() for word in words)]


def _misplaced(reading: Reading, rows: list[Row], label_is_described: bool) -> Iterator[str]:
    columns, header = reading.columns, reading.source.header
    assert columns

    def cells(field: str) -> list[str]:
        return [str(value) for row in rows if isinstance(value := row.fields.get(field), str | int | float)]

    def cure(**changes: str) -> str:
        if header and set(changes) <= set(header):
            return option("header", ",".join(changes.get(name, name) for name in header))
        return option("rename", ",".join(f"{old}={new}" for old, new in changes.items()))

    label, text, speakers = columns.label, columns.text, cells("speaker")
    if label and not text and not label_is_described and like_sentences(labels := cells("label")):
        yield (
            f"The labels look like transcripts, such as {labels[0]!r:.80}, and each becomes a class. If they "
            f"are transcripts, use {cure(**{label: 'text'})}; if classes, {option('label_type', 'class')}."
        )
    if (
        like_sentences(speakers)
        and not like_sentences(cells("text"))
        and sum(map(len, speakers)) > sum(map(len, cells("text")))
    ):
        swap = {"speaker": "text"} | ({text: "speaker"} if text else {})
        yield f"The speakers look like transcripts, such as {speakers[0]!r:.80}. If so, use {cure(**swap)}."
    elif (
        text and (texts := cells("text")) and (all(map(is_number, texts)) or (header and like_classes(texts)))
    ):
        part = "value" if label else "label"
        yield (
            f"The transcripts look like {'numbers' if is_number(texts[0]) else 'classes'}, such as "
            f"{texts[0]!r:.80}. If they are no transcripts, use {cure(**{text: part})}."
        )
