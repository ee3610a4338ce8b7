"""Reading one clip, as `Dataset.read` gives it."""

from typing import Any

import numpy as np

from .._audio import decode
from .._base.errors import DataError
from .._format import ClipReader
from .columns import Columns, Fielded
from .selection import Selection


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
                # A further audio field may have another rate than the main one, in which excerpts count.
                scale = layout.rate / sample["sample_rate"] if excerpts else 1
                end = layout.frames if stop is None else min(round(stop * scale), layout.frames)
                value = decode(layout, read, min(round(start * scale), end), end)
            else:
                value = reader.array(page, row, member)
            sample[columns.output_name(name)] = value
    except DataError as error:
        raise reader.blame(page, row, error) from None
    finally:
        reader.index.store.close()
    return sample | {columns.output_name(name): columns.value(name, place) for name in columns.kinds}
