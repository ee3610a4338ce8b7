"""Copies that take stored arrays, such as tokens, straight to their padded places in a batch.

They give what `Collate` would make of the arrays one by one, and cost no Python for each clip. A batch whose
arrays differ in more than their first axis is left to `Collate`.
"""

import math
from contextlib import suppress
from operator import attrgetter, getitem, itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from .._base.errors import Error
from .._base.hashing import Ints
from .._format.arrays import header_of
from .collate import Joiner
from .fields import Fields
from .locating import Clips, Locator
from .resolve import Resolved, place_members, place_rows


class Form(NamedTuple):
    """What the arrays of a column have in common."""

    opening: bytes  # Of the header: its size, the dtype and the order, which come before the shape.
    header_size: int
    dtype: np.dtype[Any]
    frame: tuple[int, ...]  # The shape without its first axis.
    pad: bytes


class Copies(NamedTuple):
    """One column of one batch."""

    table: NDArray[np.void]
    pages: list[bytes]
    sources: list[Any]
    form: Form
    shape: tuple[int, ...]
    lengths: Ints | None  # None if the batch does without them.


class ArrayResolver:
    def __init__(self, locator: Locator, fields: Fields, joiner: Joiner, packed: str | None) -> None:
        self._locator, self._fields, self._joiner, self._packed = locator, fields, joiner, packed
        self._regular = fields.regular()
        self._forms: dict[str, Form | None] = {}

    def resolve(self, resolved: Resolved) -> list[dict[str, Copies] | None]:
        """For each batch, the copies by their keys in it. None unless they cover all of its arrays."""
        fields = self._fields
        if not fields.arrays:
            return [{}] * (len(resolved.bounds) - 1)
        keys = [fields.names[name] for name in fields.arrays]
        columns = [self._column(resolved, name, member) for member, name in fields.array_members]
        return [
            None if None in copies else dict(zip(keys, copies, strict=True))
            for copies in zip(*columns, strict=True)
        ]

    def _column(self, resolved: Resolved, name: str, member: int) -> list[Copies | None]:
        clips, bounds, key = resolved.clips[0], resolved.bounds, self._fields.names[name]
        if name not in self._forms:
            with suppress(Error):  # The worker meets it again, and the next batches try another clip.
                self._forms[name] = self._form(name, clips, member)
        if (form := self._forms.get(name)) is None:
            return [None] * (len(bounds) - 1)
        by_page = map(itemgetter(name), map(attrgetter("first_axes"), clips.pages))
        lengths = np.fromiter(map(getitem, by_page, clips.rows.tolist()), np.int64, len(clips.rows))
        frame_size = form.dtype.itemsize * math.prod(form.frame)
        end_to_end = key == self._packed or key in self._joiner.concatenate
        offsets, widths, extents = place_rows(lengths, bounds, end_to_end)
        table = np.empty(len(lengths), _kernel.COPY)
        place_members(table, clips, member)
        table["skip"] = form.header_size
        table["out_offset"], table["width"] = offsets * frame_size, widths * frame_size
        fits = np.logical_and.reduceat(table["size"] == form.header_size + lengths * frame_size, bounds[:-1])
        pages, sources = clips.tables.tolist(), clips.sources.tolist()
        has_lengths = end_to_end or key not in self._regular
        column: list[Copies | None] = []
        for first, end, extent, is_fit in zip(
            bounds, bounds[1:], extents.tolist(), fits.tolist(), strict=False
        ):
            rows = slice(first, end)
            before = (1,) if key == self._packed else () if end_to_end else (end - first,)
            shape, own_lengths = (*before, extent, *form.frame), lengths[rows] if has_lengths else None
            copies = Copies(table[rows], pages[rows], sources[rows], form, shape, own_lengths)
            column.append(copies if is_fit else None)
        return column

    def _form(self, name: str, clips: Clips, member: int) -> Form | None:
        """Taken from the first clip. The kernel compares every other clip's header with it."""
        key, frame = self._fields.names[name], self._fields.frame_of(name)
        if (
            frame is None
            or self._fields.is_declared(name)
            or key in self._joiner.lists
            or not _kernel.available()
        ):
            return None
        data = self._locator.encoded(clips, 0, member)
        size, _, order, dtype = header_of(data)
        opening = bytes(data[:size]).partition(b"'shape'")[0]
        is_usual = b"'descr'" in opening and b"'fortran_order'" in opening and order == "C"
        pad = is_usual and dtype.isnative and dtype.kind != "c" and self._joiner.padding_bytes(key, dtype)
        return Form(opening, size, dtype, frame, pad) if pad else None
