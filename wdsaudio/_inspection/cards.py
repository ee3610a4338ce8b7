"""One clip as the report shows it."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import DataError
from . import media, units
from .clips import ChosenClips
from .suspects import FULL_SCALE

PREVIEW_SECONDS = 10


class Card(NamedTuple):
    """What the page shows of a clip. `sound` and `picture` are data URLs."""

    key: str
    labels: list[Any]
    text: Any
    facts: list[str]
    note: str
    sound: str = ""
    picture: str = ""


def make_card(clips: ChosenClips, entry: Any, original: Any = None) -> Card:
    reader, page, row = clips.find(entry)
    label, text = (page.fields[name][row] if name in page.fields else None for name in ("label", "text"))
    labels = [] if label is None else label if isinstance(label, list) else [label]
    if isinstance(text, list):
        text = " / ".join(map(str, text))
    if not entry["rate"]:
        return Card(
            page.keys[row],
            labels,
            text,
            [f"{name} {shapes[row]}" for name, shapes in page.shapes.items()],
            "",
        )
    layout = reader.audio(page, row, 0)[0]
    frames = page.excerpts[row][1] if page.excerpts else layout.frames
    peak = float(entry["peak"])
    facts = [
        units.span(frames / layout.rate),
        units.kilohertz(layout.rate),
        units.channel_name(layout.channels),
        f"peak {20 * math.log10(peak):z.1f} dB" if peak else "all zeros",
    ]
    card = Card(page.keys[row], labels, text, facts, "")
    try:
        audio = clips.at(entry).audio(0, 0, PREVIEW_SECONDS * layout.rate)[0]
    except DataError as error:
        return card._replace(note=f"Cannot be read: {error}")
    notes = []
    if original is not None:
        notes.append(f"Same audio as {clips.key(original)}")
    if at_limit := np.count_nonzero(np.abs(audio) >= FULL_SCALE):
        notes.append(f"{units.counted(int(at_limit), 'sample')} at full scale")
    mono = audio.clip(-1, 1).mean(axis=0)
    return card._replace(
        note="; ".join(notes),
        sound=media.sound(mono, layout.rate),
        picture=media.spectrogram(mono, layout.rate),
    )
