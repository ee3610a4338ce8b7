"""How a list was read, in words, with the options that read it so."""

import json
from collections.abc import Callable, Iterator

from ..._base.escaping import printable
from ..._base.wording import option
from ..._storage import redact
from . import names
from .reading import Reading
from .roles import Roles
from .rows import BadRow, Row

_ROWS_SHOWN = 3


def preview(reading: Reading, key_of: Callable[[Row], str]) -> str:
    description = reading.description
    known_as = description.corpus or description.format or description.times
    parts = {
        "format": description.parser
        + (f", read as {known_as}" if known_as not in (None, description.parser) else ""),
        "options": " ".join(description.flags()),
    }
    if description.keys:
        roles = Roles(description.keys, description)
        texts = [key for key in roles.keys if names.folded(key) in ("caption", "normalized_text", "text_tn")]
        advice = (
            f" (or {texts[0]}: {option('rename', f'{texts[0]}=text')})" if texts and not roles.text else ""
        )
        parts |= {
            "audio": ", ".join(filter(None, [description.audio_path, *roles.audio])) or "none",
            "id": roles.id or "none",
            "label": roles.label or "none",
            "text": (roles.text or "none") + advice,
            "others": ", ".join(n for n in roles.fields if n not in ("label", "text", roles.id))[:500],
        }
    more = f" and {len(reading.descriptions) - 1:,} more" if reading.descriptions[1:] else ""
    name = redact(description.sources[0].location) if more and description.sources else description
    lines = [f"Reading {name}{more}", *(f"  {part:8} {text}" for part, text in parts.items() if text)]
    lines.append("The first rows:")
    for row in reading.first_rows[:_ROWS_SHOWN]:
        lines += [f"  {row.place}: {row.cause}"] if isinstance(row, BadRow) else _row_lines(key_of(row), row)
    return "\n".join(map(printable, lines))


def _row_lines(key: str, row: Row) -> Iterator[str]:
    yield f"  {key}  {json.dumps(row.fields, ensure_ascii=False):.300}"
    for name, source in row.audio.items():
        content = source.content
        what = [
            redact(content)
            if isinstance(content, str)
            else "absent"
            if content is None
            else "in the manifest"
        ]
        if span := source.span:
            stop = "the end" if span.stop is None else f"{span.stop:.10g}"
            what.append(f"{'samples' if span.in_frames else 'seconds'} {span.start:.10g} to {stop}")
        what += [f"channel {number}" for number in source.channels or ()]
        what += ["mixed to mono"] * source.mono + [f"at {source.rate} Hz"] * bool(source.rate)
        yield f"    {name}: {', '.join(what)}"
    for name, array in row.arrays.items():
        shown = redact(array) if isinstance(array, str) else f"{array.dtype} {list(array.shape)}"
        yield f"    {name}: {shown}"
