"""Reading one clip, as `Dataset.read` gives it."""

from typing import Any

import numpy as np

from .._audio import Layout, decode
from .._base.errors import DataError
from .._format import ClipReader
from .columns import Columns, Fielded
from .selection import Selection


def frames_of_member(layout: Layout, rate: int, start: int, stop: int | None) -> tuple[int, int]:
    """Frames at `rate` as this member's own. A further audio field may have another rate."""
    scale = layout.rate / rate
    end = layout.frames if stop is None else min(round(stop * scale), layout.frames)
    return min(round(start * scale), end), end


def read_sample(
    reader: ClipReader, selection: Selection, columns: Columns, number: int, start: int, stop: int | None
) -> dict[str, Any]:
    stored, excerpts, schema = number, selection.excerpts, selection.schema
    if excerpts:
        stored, first, frames = (int(values[0]) for values in excerpts.spans(np.array([number])))
        start, stop = first + start, first + (frames if stop is None else min(stop, frames))
    shard, page_number, row = reader.place(stored)
    page = reader.page(shard, page_number)
    place: tuple[Fielded, int] = (
        (excerpts.rows(np.array([number]), [(page, row)]), 0) if excerpts else (page, row)
    )
    sample: dict[str, Any] = {"key": place[0].keys[place[1]]}
    try:
        for member, name in enumerate(schema.members):
            if name in schema.audio:
                layout, read = reader.audio(page, row, member)
                sample.setdefault("sample_rate", layout.rate)
                rate = sample["sample_rate"] if excerpts else layout.rate
                value = decode(layout, read, *frames_of_member(layout, rate, start, stop))
            else:
                value = reader.array(page, row, member)
            sample[columns.output_name(name)] = value
    except DataError as error:
        raise reader.blame(page, row, error) from None
    finally:
        reader.index.store.close()
    return sample | {columns.output_name(name): columns.value(name, place) for name in columns.kinds}
