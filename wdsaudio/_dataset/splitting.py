"""Sides of a dataset that share no group of clips, for validation and cross-validation.

A clip's group is its value in one column, and a group's score is a hash of that value. Thresholds between the
scores divide the sides. They are fitted, so that the shares are as near to those asked for as the groups
allow. No clip may change sides because others come, go or change, so the thresholds are fitted to values
that stay as they are: the basis. That is the dataset's first section, before any filter. A copy stores the
basis of its source, and `annotate` stores a column's basis before it corrects the column.

Two values are one group if they are the keys of one file that was listed twice, or the numbers 1 and 1.0.
An alias maps the later value's hash to the earlier's.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import hashed, seed_of
from .._format import Heritage, Index, read_column
from .._format.streams import read_numbers, with_streams
from .clip_source import Mask, count_distinct, positions_in
from .excerpts import Excerpts
from .selection import Hashes, Selection, Side, stream_of

_NO_ALIASES = np.zeros((0, 2), np.uint64)
_HIGHEST_SCORE = 2**64 - 1


def split(
    selections: Sequence[Selection], shares: Sequence[float], part: int, by: str, seed: int
) -> tuple[list[Selection], list[Selection]]:
    """Cut the groups into parts at these ascending shares. Returns all other parts, and then this one."""
    recordings, columns = zip(*(_recordings(selection, by) for selection in selections), strict=True)
    aliases = _aliases(recordings, columns)
    sides = [Side(column, aliases, seed, 0, _HIGHEST_SCORE) for column in columns]
    for each, column in zip(recordings, columns, strict=True):
        refuse_if(
            gaps := int((each.value_hashes(column) == 0).sum()),
            f"{gaps:,} clips of {each.index.location} have no {by!r}, so a split by it could leak. "
            "Split by a column that every clip has.",
        )
    for values_of in (_basis, _current):  # The basis has too few groups if the others were all added later.
        found = [values_of(each, column) for each, column in zip(recordings, columns, strict=True)]
        values = np.concatenate(found)
        groups, counts = np.unique(_scores(sides[0], values[values != 0]), return_counts=True)
        if len(groups) > len(shares):
            break
    else:
        problem = "All clips have the same" if len(groups) < 2 else f"There are only {len(groups)} values of"
        raise SettingsError(f"{problem} {by!r}, so they cannot be split by it. Use another column.")
    below, high = list(pairwise([-1, *_thresholds(groups, counts, shares), _HIGHEST_SCORE]))[part]
    train, valid = (
        [
            _on_side(selection, each, side._replace(lowest=lowest, highest=highest))
            for selection, each, side in zip(selections, recordings, sides, strict=True)
        ]
        for lowest, highest in [((high + 1) % 2**64, below % 2**64), (below + 1, high)]
    )
    refuse_if(
        not any(train) or not any(valid),
        f"Every {by!r} that the filter keeps falls on one side of this split. Use another seed or "
        "fraction, or loosen the filter.",
    )
    share, held_out = (
        ([*shares, 1][part] - [0, *shares][part]),
        sum(map(len, valid)) / sum(map(len, selections)),
    )
    if 4 * counts.sum() < sum(map(len, recordings)) and not 2 / 3 < held_out / share < 3 / 2:
        logging.getLogger("wdsaudio").warning(
            f"This split holds out {held_out:.1%} of the clips, not {share:.1%}. So that no append moves a "
            f"clip, it is fitted to the first pack's {counts.sum():,} clips. Another seed may come nearer."
        )
    return train, valid


def heritage_of(selections: Sequence[Selection], *, appended: bool = False) -> Heritage:
    """What a copy of these clips must store to split as they do. Appended ones need no basis."""
    streams: dict[str, NDArray[Any]] = {}
    sources = [selection.source for selection in selections]
    recordings = [_recordings(selection, "key")[0] for selection in selections]
    fields = dict.fromkeys(name for each in recordings for fields, _ in each.summaries() for name in fields)
    for column in ["key", *fields]:
        shown = column
        if isinstance(source := sources[0], Excerpts):
            if column in source.kinds:
                continue
            shown = "recording" if column == "key" else source.renamed.get(column, column)
        aliases = _aliases(recordings, [column] * len(recordings), warn=False)
        if len(aliases):
            streams[f"alias:{stream_of(shown)}"] = aliases.ravel()
        if not appended:
            streams[f"basis:{stream_of(shown)}"] = np.concatenate(
                [_basis(each, column) for each in recordings]
            )
    return Heritage(streams, {name: timing for source in sources for name, timing in source.timings.items()})


def with_sides_kept(before: Index, after: Index, field: str, named: Mask) -> Index:
    """`after` has new values in the field for the named clips. Store what keeps all others on their sides."""
    stream, first = stream_of(field), after.sections[0]
    old, new = read_column(before, stream), read_column(after, stream)
    streams: dict[str, Hashes | None] = {}
    if not old[~named | (old == new)].any():  # No clip keeps a value, so the new values are the better basis.
        streams = {f"basis:{stream}": None, f"alias:{stream}": None}
    # A column that is still being filled in would be a poor basis for the whole.
    elif f"basis:{stream}" not in first.columns and 2 * np.count_nonzero(old[: first.clips]) >= first.clips:
        streams[f"basis:{stream}"] = old[: first.clips]
    if (respelt := ~named & (old != new)).any():  # A fraction among integers has made floats of them all.
        stored = _stored_aliases(before, field)
        pairs = np.column_stack([new[respelt], _grouped(old[respelt], stored)])
        streams[f"alias:{stream}"] = np.concatenate([stored, np.unique(pairs, axis=0)]).ravel()
    return replace(after, sections=(with_streams(after, first, streams), *after.sections[1:]))


def _thresholds(groups: Hashes, counts: NDArray[Any], shares: Sequence[float]) -> Iterator[int]:
    """The highest score of each part but the last. Every part gets at least one group."""
    sums, first = np.cumsum(counts), 0
    for done, share in enumerate(shares):
        last = first + int(np.abs(sums[first : done - len(shares)] - share * sums[-1]).argmin())
        yield int(groups[last])
        first = last + 1


def _scores(side: Side, values: Hashes) -> Hashes:
    return hashed(seed_of(side.seed, "split"), _grouped(values, side.aliases))


def _holds(side: Side, values: Hashes) -> Mask:
    """A range that ends before it starts wraps around, as the two ends beside a middle fold do."""
    return _scores(side, values) - np.uint64(side.lowest) <= np.uint64((side.highest - side.lowest) % 2**64)


def _recordings(selection: Selection, by: str) -> tuple[Selection, str]:
    """The clips to split, and their column. Excerpts go where their recording goes."""
    source = selection.source
    if not source.is_cut:
        return selection, by
    cure = (
        f"{by!r} may differ within a recording, and a split keeps each recording on one side. Split by "
        "a column of the recordings, which annotate can add, or choose the sides with filter."
    )
    if isinstance(source, Excerpts):
        refuse_if(by != "recording" and by in source.kinds, cure)
        return source.recordings, by if by == "key" else source.inherited_from(by) or "key"
    if by not in ("key", "recording"):
        owners, values = map(selection.value_hashes, ("recording", by))
        refuse_if(count_distinct(owners) < count_distinct(hashed(0, owners) ^ values), cure)
    return selection, "recording" if by == "key" else by


def _on_side(selection: Selection, recordings: Selection, side: Side) -> Selection:
    kept = recordings.keep(_holds(side, recordings.value_hashes(side.column)))
    kept = replace(kept, sides=(*recordings.sides, side))
    if not isinstance(source := selection.source, Excerpts):
        return kept
    excerpts = Selection(source.of(kept))
    if selection.clips is None:
        return excerpts
    return excerpts.keep(selection.mask()[kept.mask()[source.stored(np.arange(source.total))]])


def _basis(selection: Selection, column: str) -> Hashes:
    first = selection.index.parts[0]

    def read(column: str) -> Hashes:
        if (name := f"basis:{stream_of(column)}") in first.sections[0].columns:
            return read_numbers(first, first.sections[0], name)
        return Selection.of(first).value_hashes(column)

    # A column that was added to a copy has a basis of the copy's clips, and the others one of its source's.
    found = _within_sides(selection, column, read)
    return _current(replace(Selection.of(first), sides=selection.sides), column) if found is None else found


def _current(selection: Selection, column: str) -> Hashes:
    found = _within_sides(selection, column, selection.unfiltered.value_hashes)
    assert found is not None
    return found


def _within_sides(selection: Selection, column: str, read: Callable[[str], Hashes]) -> Hashes | None:
    """The values on the selection's sides of earlier splits. None if the columns differ in length."""
    values = read(column)
    masks = [_holds(side, read(side.column)) for side in selection.sides]
    if any(len(mask) != len(values) for mask in masks):
        return None
    return values[np.logical_and.reduce(masks)] if masks else values


def _grouped(values: Hashes, aliases: Hashes) -> Hashes:
    if not len(aliases):
        return values
    rows = positions_in(aliases[:, 0], values)
    return np.where(rows < 0, values, aliases[rows, 1])


def _stored_aliases(index: Index, column: str) -> Hashes:
    name = f"alias:{stream_of(column)}"
    found = [read_numbers(index, section, name) for section in index.sections if name in section.columns]
    return np.concatenate([_NO_ALIASES.ravel(), *found]).reshape(-1, 2)


def _aliases(selections: Sequence[Selection], columns: Sequence[str], warn: bool = True) -> Hashes:
    """The stored aliases, and one for each value that stands for the same thing as an earlier one."""
    pairs = list(zip((selection.unfiltered for selection in selections), columns, strict=True))
    stored = np.concatenate([_stored_aliases(each.index, column) for each, column in pairs])
    kinds = {kind for each, c in pairs for fields, _ in each.summaries() for kind in fields.get(c, ())}
    if set(columns) == {"key"}:
        things = np.concatenate([each.column("file") for each, _ in pairs])
    elif kinds - {"missing"} == {"int", "float"}:
        things = np.concatenate([_number_ids(each, column) for each, column in pairs])
    else:
        return stored
    ordered = np.sort(things[things != 0])
    repeated = np.isin(things, ordered[1:][ordered[1:] == ordered[:-1]])
    if not repeated.any():
        return stored
    all_values = np.concatenate([each.value_hashes(column) for each, column in pairs])
    values = all_values[repeated]
    _, firsts, inverse = np.unique(things[repeated], return_index=True, return_inverse=True)
    groups = _grouped(values, stored)[firsts[inverse]]
    # Sections that lack the stream "file" were packed when these were two groups, and must keep their sides.
    is_older = np.concatenate([each.column("file") == 0 for each, _ in pairs])
    kept = positions_in(all_values[is_older], values) >= 0
    if warn and (kept & (values != groups)).any() and kinds:
        logging.getLogger("wdsaudio").warning(
            "%r holds one number both as 1 and as 1.0. So that its clips keep the sides that they have "
            "always had, these are two groups. A copy of the dataset joins them.",
            columns[0],
        )
    found = np.unique(np.column_stack([values, groups])[(values != groups) & ~kept], axis=0)
    return np.concatenate([found, stored[~np.isin(stored[:, 0], found[:, 0])]])


def _number_ids(selection: Selection, column: str) -> Hashes:
    """Equal for equal numbers, and 0 for none and for those that a float may have rounded."""
    from .._format.arrow import to_numpy  # Needs pyarrow, which is slow to import.

    numbers = to_numpy(*selection.values([column])).astype(np.float64) + 0.0
    return np.where(abs(numbers) < 2**53, ~numbers.view(np.uint64), np.uint64(0))
