"""Training and validation sides that share no group of clips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._base.errors import SettingsError
from .._base.hashing import hashed, seed_of
from .selection import Mask, Selection


def split(
    selections: Sequence[Selection], fraction: float, by: str, seed: int
) -> tuple[list[Selection], list[Selection]]:
    """A group is held out when the hash of its value is under a threshold, so it is on one side everywhere.

    The threshold is fitted before any filter, to each dataset's first section, which no append changes:
    the share is as near to `fraction` as the groups allow, and no group ever changes sides.
    """
    scored, fitted, named = [], [], []
    for selection in selections:
        recordings, column = _recordings(selection, by)
        whole = recordings.unfiltered
        values, chosen = whole.value_hashes(column), recordings.among(whole)
        if gaps := int((values[chosen] == 0).sum()):
            raise SettingsError(
                f"{gaps:,} clips of {selection.index.location} have no {by!r}, so a split by it could leak. "
                "Split by a column that every clip has."
            )
        scores = hashed(seed_of(seed, "split"), values)
        scored.append((selection, whole, chosen, scores))
        named.append(scores[values != 0])
        fitted.append(scores[(values != 0) & (whole.numbers() < whole.index.sections[0].clips)])
    groups, counts = np.unique(np.concatenate(fitted), return_counts=True)
    if len(groups) < 2:  # The other groups were all appended later.
        groups, counts = np.unique(np.concatenate(named), return_counts=True)
    if len(groups) < 2:
        raise SettingsError(
            f"All clips have the same {by!r}, so they cannot be split by it. Use another column."
        )
    threshold = groups[np.abs(np.cumsum(counts[:-1]) - fraction * counts.sum()).argmin()]
    train = [_side(each, whole, chosen, scores > threshold) for each, whole, chosen, scores in scored]
    valid = [_side(each, whole, chosen, scores <= threshold) for each, whole, chosen, scores in scored]
    if not any(train) or not any(valid):
        raise SettingsError(
            f"Every {by!r} that the filter keeps falls on one side of this split. Use another seed or "
            "fraction, or loosen the filter."
        )
    return train, valid


def _recordings(selection: Selection, by: str) -> tuple[Selection, str]:
    """The stored clips to split, and their column. Excerpts go where their recording goes."""
    if not selection.excerpts:
        return selection, by
    if by != "recording" and by in selection.excerpts.kinds:
        raise SettingsError(
            f"{by!r} may differ within a recording, and a split keeps each recording on one side. Split by "
            "a column of the recordings, which annotate can add, or choose the sides with filter."
        )
    return selection.excerpts.recordings, "key" if by == "recording" else by


def _side(selection: Selection, whole: Selection, chosen: Mask, mask: Mask) -> Selection:
    """Both masks are over `whole`. The side forgets the other, so that it can be split again."""
    side = replace(whole.keep(mask), before_filters=None).keep(chosen[mask])
    if not (excerpts := selection.excerpts):
        return side
    excerpted = Selection(side.index, excerpts=excerpts.of(side))
    if selection.clips is None:
        return excerpted
    return excerpted.keep(selection.mask()[side.mask()[excerpts.stored(np.arange(excerpts.total))]])
