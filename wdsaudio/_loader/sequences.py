"""Finding the sequences of a loader's datasets from their columns."""

import numpy as np

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import Ints
from .._dataset.dataset import Dataset
from .._dataset.selection import Mask, Selection
from .._plan.clips import bounds_of
from .._plan.rows import Sequences
from .._plan.sequences import SequenceTable
from .columns import PlanColumns


def sequence_table(columns: PlanColumns, kind: Sequences) -> tuple[SequenceTable, PlanColumns]:
    """The table, and the columns of the clips that its sequences are planned as."""
    _require_whole(columns.dataset, kind.column)
    numbers, ids = _sequence_numbers(columns.dataset, kind.column), columns.ids()
    counts = np.bincount(numbers)
    order = _in_order(columns.dataset, kind, numbers, counts[numbers] > 1)
    is_item = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    table = SequenceTable(ids[order], bounds_of(counts), ids[is_item], columns.by_clip(numbers))
    columns.record("rows", table.clips, table.bounds)
    items = PlanColumns(columns.dataset._keep(is_item)._selections)
    items.hashes = columns.hashes
    return table, items


def whole_sequences(dataset: Dataset, kept: Mask, kind: Sequences | None) -> Mask:
    """`kept` without the clips whose sequence would have a gap."""
    if kind is None:
        return kept
    numbers = _sequence_numbers(dataset, kind.column)
    return ~np.isin(numbers, numbers[~kept])


def _sequence_numbers(dataset: Dataset, column: str) -> Ints:
    """Each clip's sequence, numbered by first appearance."""
    name, parts, total = dataset._stored_name(column), [], 0
    for each in dataset._selections:
        hashes = each.value_hashes(name) if _has(each, name) else np.zeros(len(each), np.uint64)
        _, firsts, values = np.unique(hashes, return_index=True, return_inverse=True)
        _, numbers = np.unique(np.where(hashes, firsts[values], np.arange(len(each))), return_inverse=True)
        parts.append(numbers + total)
        total += int(numbers.max(initial=-1)) + 1
    return np.concatenate(parts)


def _require_whole(dataset: Dataset, column: str) -> None:
    """A dialogue with turns missing would pass for a whole one."""
    name, broken = dataset._stored_name(column), 0
    for each in dataset._selections:
        if each.clips is not None and _has(each, name):
            hashes, chosen = each.unfiltered.value_hashes(name), each.mask()
            broken += int(np.count_nonzero(np.intersect1d(hashes[chosen], hashes[~chosen])))
    refuse_if(
        broken,
        f"The chosen clips hold only a part of {broken:,} of the sequences. Split with by={column!r}, "
        f"and filter by {column!r} alone. If the parts are meant, make them a dataset with Dataset.save.",
    )


def _has(selection: Selection, name: str) -> bool:
    return name == "key" or any(name in fields for fields, _ in selection.summaries())


def _in_order(dataset: Dataset, kind: Sequences, numbers: Ints, has_company: Mask) -> Ints:
    """The clips' positions, sequence by sequence."""
    dataset._stored_name(kind.order)
    turns = np.zeros(len(numbers))
    if has_company.any():
        sharing = dataset._keep(has_company)
        found = Dataset._of([each for each in sharing._selections if len(each)]).column(kind.order)
        refuse_if(
            found.dtype.kind not in "iuf" or found.ndim != 1 or np.isnan(found).any(),
            f"Sequences needs a number in {kind.order!r} for every clip that shares its {kind.column!r}. "
            "Give them one with annotate.",
        )
        turns = turns.astype(found.dtype)
        turns[has_company] = found
    order = np.lexsort((turns, numbers))
    ties = np.flatnonzero((np.diff(numbers[order]) == 0) & (np.diff(turns[order]) == 0))
    if len(ties):
        keys = dataset.select(order[ties[0] : ties[0] + 2]).column("key").tolist()
        raise SettingsError(
            f"The clips {keys[0]!r} and {keys[1]!r} have the same {kind.column!r} and the same "
            f"{kind.order!r}, so their order is not known. Correct them with annotate."
        )
    return order
