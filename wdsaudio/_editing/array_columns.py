"""The arrays among the rows that `annotate` gets. They are stored in tars, as packed arrays are."""

import os
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .._dataset.added_arrays import ArrayTar, read_array_tar, shard_keys, with_array_tars, write_array_tar
from .._dataset.tables import Table
from .._format import Index, arrow
from .._ingest.manifests.values import is_array


def as_numpy(value: Any) -> NDArray[Any]:
    """An array, or a tensor on any device. NumPy has no bfloat16, which becomes float32 without loss."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
        return np.asarray(value.numpy())
    array = np.asarray(value)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


class ArrayCells:
    """Takes the arrays out of a user's rows, and leaves in each one's place its number in `arrays`."""

    def __init__(self, fields: Collection[str]) -> None:
        self._fields = {*fields, "key", "label"}  # An array that corrects a column of lists stays a list.
        self._counts: dict[str, int] = {}
        self._arrays: list[NDArray[Any]] = []

    @property
    def names(self) -> Collection[str]:
        return self._counts

    def taken_from(self, rows: Any) -> Any:
        if hasattr(rows, "assign") and hasattr(rows, "columns"):  # pandas
            cells = {
                name: self._column(name, column.tolist())
                for name, column in rows.items()
                if column.dtype == object
            }
            return rows.assign(**{name: cells[name] for name in self._counts})
        if isinstance(rows, Mapping):
            return {
                name: self._row(value) if isinstance(value, Mapping) else self._column(name, value)
                for name, value in rows.items()
            }
        is_opaque = isinstance(rows, str | os.PathLike) or hasattr(rows, "__arrow_c_stream__")
        return rows if is_opaque or not isinstance(rows, Iterable) else map(self._row, rows)

    def store(self, index: Index, table: Table, name: str, clips: Ints) -> Index:
        """The index in which the table's `clips` have their arrays in this column. None removes one."""
        rows = np.flatnonzero(table.given.get(name, np.ones(len(clips), bool)))
        cells = arrow.to_python(table.columns[name].take(rows))
        if sum(cell is not None for cell in cells) != self._counts.get(name, 0):
            raise table.fault(
                rows[0], f"{name!r} is a column of arrays. Give every row a NumPy array or a tensor."
            )
        arrays = [None if cell is None else self._arrays[int(cell)] for cell in cells]
        model = self._model(index, name, len(rows), arrays)
        for row, array in zip(rows, arrays, strict=True):
            if array is not None and (
                array.dtype.kind not in "biufc" or (array.dtype.str, array.ndim) != model
            ):
                raise table.fault(
                    int(row),
                    f"its {name!r} has the dtype {array.dtype} and {array.ndim} axes, and the column has "
                    f"{np.dtype(model[0])} and {model[1]}. Give all clips arrays of numbers, alike in both.",
                )
        shards = np.searchsorted(index.starts, clips[rows], "right") - 1
        tars = {}
        for shard, own in groupby(np.argsort(shards).tolist(), shards.tolist().__getitem__):
            changes = {int(clips[rows[at]]) - index.starts[shard]: arrays[at] for at in own}
            tars[shard] = merged_tar(index, name, shard, changes)
        return with_array_tars(index, name, tars)

    def _model(self, index: Index, name: str, given: int, arrays: list[Any]) -> tuple[str, int]:
        """The dtype and the count of axes that the column's arrays must have."""
        if name in index.added_shards and given < index.clips:
            dtype, shape = index.added_form(name)
            return dtype, len(shape or ())
        return next(((array.dtype.str, array.ndim) for array in arrays if array is not None), ("", 0))

    def _row(self, row: Any) -> Any:
        return (
            {name: self._cell(name, cell) for name, cell in row.items()} if isinstance(row, Mapping) else row
        )

    def _column(self, name: str, cells: Any) -> Any:
        has_arrays = isinstance(cells, list | tuple) or getattr(cells, "ndim", 0) > 1 or _holds_objects(cells)
        if name in self._fields or not has_arrays or not any(map(is_array, cells)):
            return cells
        return [self._cell(name, cell) for cell in cells]

    def _cell(self, name: str, cell: Any) -> Any:
        if name in self._fields or not is_array(cell):
            return cell
        self._counts[name] = self._counts.get(name, 0) + 1
        self._arrays.append(as_numpy(cell).copy())  # A generator may fill the same buffer for its next row.
        return len(self._arrays) - 1


def _holds_objects(cells: Any) -> bool:
    return getattr(getattr(cells, "dtype", None), "kind", "") == "O"


def merged_tar(
    index: Index, name: str, shard: int, changes: Mapping[int, NDArray[Any] | None]
) -> ArrayTar | None:
    """Write a shard's arrays anew, with those of some rows replaced or removed. None if none is left."""
    merged = {**read_array_tar(index, name, shard), **changes}
    arrays = {row: array for row, array in merged.items() if array is not None}
    page_clips = index.shards[shard].page_clips
    return (
        write_array_tar(index.store, name, shard_keys(index, shard), page_clips, arrays) if arrays else None
    )
