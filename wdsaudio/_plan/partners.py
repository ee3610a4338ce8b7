"""Choosing each clip's partner. It follows from the clip's draw, so it is the same on any hardware."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, fractions, hashed, seed_of
from .clips import Lookup, equal_runs, stable_order, tabulate
from .line import Line
from .pools import Pools

_ENOUGH_NEIGHBOURS = 4
_TRIES = 8


class Pairing(Protocol):
    """Chooses a partner for each draw, given its place in the line, its clip and its randomness."""

    def partners(self, line: Line, places: Ints, clips: Ints, draws: NDArray[np.uint64]) -> Ints: ...


class AnyClip:
    """Another clip from nearby in the epoch's line, which the same rank is reading anyway."""

    def __init__(self, name: str, pools: Pools, distance: int) -> None:
        self._name, self._members, self._distance = name, pools.line(), distance

    def partners(self, line: Line, places: Ints, clips: Ints, draws: NDArray[np.uint64]) -> Ints:
        span = min(2 * self._distance + 1, line.count)
        firsts = np.clip(places - self._distance, 0, line.count - span)
        partners = clips.copy()
        for attempt in range(_TRIES):
            if not len(same := np.flatnonzero(partners == clips)):
                return partners
            partners[same] = line.clips(firsts[same] + _below(span, draws[same], self._name, attempt))
        same = np.flatnonzero(partners == clips)  # The line repeats these clips, or holds few others.
        count = self._members.count
        numbers = _below(count, draws[same], self._name, _TRIES)
        numbers += self._members.clips(numbers) == clips[same]
        partners[same] = self._members.clips(numbers % count)
        return partners


class Remix:
    """The clip that one stem comes from: for a share of the draws another clip, and else the row's own.

    `earlier` are those of the stems before it, whose clips it avoids where the data allows.
    """

    def __init__(self, share: float, choice: AnyClip, earlier: Sequence["Remix"]) -> None:
        self._share, self._choice, self._earlier = share, choice, tuple(earlier)

    def partners(self, line: Line, places: Ints, clips: Ints, draws: NDArray[np.uint64]) -> Ints:
        rows = np.flatnonzero(fractions(seed_of("remix"), draws) < self._share)
        places, own, draws = places[rows], clips[rows], draws[rows]
        taken: list[Ints] = []
        for stem in (*self._earlier, self):
            chosen = stem._choice.partners(line, places, own, draws)
            for attempt in range(_TRIES if taken else 0):
                if not len(again := np.flatnonzero(np.any(chosen == np.array(taken), axis=0))):
                    break
                chosen[again] = stem._choice.partners(
                    line, places[again], own[again], hashed(attempt, draws[again])
                )
            taken.append(chosen)
        partners = clips.copy()
        partners[rows] = taken[-1]
        return partners


class SameValue:
    """Another clip with the same value: of the clip's own block if that has enough, and else any.

    A clip that is alone with its value is its own partner.
    """

    def __init__(self, name: str, pools: Pools, values: Lookup) -> None:
        self._name = name
        self._clips = tabulate(pools.size, pools.line().clips, np.int64)  # Ascending.
        found = values(self._clips)
        self._by_value = stable_order(found)
        self._ranks = np.empty_like(self._by_value)
        self._ranks[self._by_value] = np.arange(pools.size)
        blocks = np.repeat(np.arange(len(pools.counts)), pools.counts)
        found = found[self._by_value]
        self._all, self._near = equal_runs(found), equal_runs(found, blocks[self._by_value])

    def partners(self, line: Line, places: Ints, clips: Ints, draws: NDArray[np.uint64]) -> Ints:
        ranks = self._ranks[np.searchsorted(self._clips, clips)]
        near, every = _run_of(self._near, ranks), _run_of(self._all, ranks)
        firsts, sizes = np.where(near[1] > _ENOUGH_NEIGHBOURS, near, every)
        onward = 1 + _below(np.maximum(sizes - 1, 1), draws, self._name, 0)
        partners: Ints = self._clips[self._by_value[firsts + (ranks - firsts + onward) % sizes]]
        return partners


def _run_of(bounds: Ints, numbers: Ints) -> tuple[Ints, Ints]:
    after = np.searchsorted(bounds, numbers, side="right")
    return bounds[after - 1], bounds[after] - bounds[after - 1]


def _below(limits: Ints | int, draws: NDArray[np.uint64], name: str, attempt: int) -> Ints:
    return (hashed(seed_of("partner", name, attempt), draws) >> np.uint64(1)).astype(np.int64) % limits
