"""A row with a list of audio files and their messages becomes a record for each turn."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import xxhash

from . import names
from .rows import AudioSource, BadRow, Entry, RowError
from .values import audio_content

MESSAGES = ("messages", "conversations", "conversation", "turns")
_MARK = re.compile(r"<audio>|<\|audio\|>|<sound>|<speech>", re.IGNORECASE)


def turn_records(entries: Iterable[Entry], column: str) -> Iterator[Entry]:
    """Each has "dialogue", "turn", "role" and "text", and the row's other columns. `column` has the files."""
    for entry in entries:
        if isinstance(entry, BadRow) or not isinstance(entry[1], Mapping):
            yield entry
            continue
        try:
            yield from [(f"{entry[0]}, turn {turn['turn']}", turn) for turn in _turns(dict(entry[1]), column)]
        except RowError as error:
            yield BadRow(entry[0], reprlib.repr(entry[1]), str(error))


def _turns(record: dict[str, Any], column: str) -> Iterator[dict[str, Any]]:
    keys = tuple(record)
    column = names.first_of((column,), keys) or column
    files = record.pop(column, None) or []
    files = files if isinstance(files, list) else [files]
    messages = record.pop(names.first_of(MESSAGES, keys) or "", None)
    parts = list(_parts(messages)) if messages else [(None, True, None)] * len(files)
    if (marks := sum(has_audio for _, has_audio, _ in parts)) != len(files) or not parts:
        raise RowError(
            f"it has {len(files)} audio files, and its messages mark {marks}. "
            "Write <audio> where each belongs."
        )
    dialogue = record.pop(names.first_of(names.ID, keys) or "", None)
    if dialogue is None:  # Named by its content, so that its keys do not depend on its position.
        contents = [audio_content(file, column, record)[0] for file in files]
        data = (content.array.tobytes() if hasattr(content, "array") else content for content in contents)
        dialogue = xxhash.xxh3_64_hexdigest(ascii((parts, *data)).encode())
    remaining = iter(files)
    for number, (role, has_audio, text) in enumerate(parts):
        turn = {"id": f"{dialogue}/{number}", "dialogue": str(dialogue), "turn": number}
        turn |= {"role": role, "text": text} if messages else {}
        turn[column] = next(remaining) if has_audio else AudioSource(None)
        yield names.merged(turn, record)


def _parts(messages: Any) -> Iterator[tuple[Any, bool, str | None]]:
    """A role, whether it has audio, and its text. A message is parted before each of its further marks."""
    for message in messages if isinstance(messages, list) else [None]:
        message = message if isinstance(message, Mapping) else {"message": message}
        text = message.get("content", message.get("value"))
        if not isinstance(text, str):
            raise RowError(
                f"{reprlib.repr(message)} is not a message. Give it a role, and text as its content."
            )
        role, (before, *after) = message.get("role", message.get("from")), _MARK.split(text)
        for piece in [" ".join(filter(None, map(str.strip, (before, *after[:1])))), *after[1:]]:
            yield role, bool(after), piece.strip()
