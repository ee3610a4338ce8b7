"""A dataset's columns as whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._base.errors import SettingsError
from .._format import arrow
from .._format.arrow import Values
from .columns import Columns
from .selection import Selection


def joined_values(selections: Sequence[Selection], fields: Sequence[str | None]) -> list[Values]:
    """Each field's values over all selections. The field None gives the keys."""
    return [arrow.joined(parts) for parts in zip(*(each.values(fields) for each in selections), strict=True)]


def field_array(selections: Sequence[Selection], columns: Columns, field: str | None) -> NDArray[Any]:
    if field is not None and columns.is_class(field):
        return _label_array(selections, columns)
    return arrow.to_numpy(*joined_values(selections, [field]))


def _label_array(selections: Sequence[Selection], columns: Columns) -> NDArray[Any]:
    arrays = []
    for selection in selections:
        if selection.schema.label_kind == "none":
            raise SettingsError(
                f"{selection.index.location} has no class labels, and others have. Open them apart."
            )
        numbers, labels = selection.label_pairs()
        ids = np.array([columns.label_ids[name] for name in selection.schema.labels], np.int64)
        if columns.multi_hot:
            arrays.append(np.zeros((len(selection), len(columns.label_ids)), bool))
            rows = np.searchsorted(selection.numbers(), numbers[labels >= 0])
            arrays[-1][rows, ids[labels[labels >= 0]]] = True
        else:
            arrays.append(ids[labels])
    return np.concatenate(arrays)


def arrow_table(columns: dict[str, Values | NDArray[Any]]) -> Any:
    table = pa.table(columns)
    return table.cast(
        pa.schema((f.name, arrow.TEXT if f.type == arrow.JSON else f.type) for f in table.schema)
    )
