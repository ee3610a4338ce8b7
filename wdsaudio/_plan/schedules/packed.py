"""Batches under a budget on the sum of their clips' lengths, in a number of steps that is known beforehand.

A pile's clips go, longest first, each into the batch that is emptiest. A 10 s clip fails to fit a budget of
200 s only if every batch already holds over 190 s of clips that are as long or longer. So a number of batches
is enough if, for each length, the clips from that length up cannot fill them all that far.
"""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.frames import round_up
from ..._base.hashing import Ints, hashed, seed_of
from ..clips import bounds_of, holding, tabulate
from ..position import StepShape
from .base import Mask, Rules, Schedule, Work
from .budget import Budgeted, cuts_by_cost
from .dealing import DealingSchedule, Dealt
from .piles import pile_edges, roughly_sorted

_BANDS = 200  # Lengths are judged in bands of this share of the budget.
_SPARE = 64  # One batch in so many is added, so that nearly every pile fits by itself.
_FEWEST_PILE_STEPS = 32


class EndToEnd(Budgeted):
    """Batches without padding, for `Packed`."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._batches: dict[int, int] = {}

    def _whole_steps(self, shape: StepShape) -> int:
        mixture, lengths, budget = self.rules.mixture, self.rules.lengths, shape.batch
        if budget not in self._batches:
            self._longest(budget)  # Refuses a clip that fits no batch.
            members = mixture.members()

            def enough(epoch: int) -> int:
                each = tabulate(
                    members.count, lambda at: lengths.padded(members.clips(at), epoch), holding(budget)
                )
                return _enough_batches(each, mixture.count, budget, mixture.most)

            self._batches[budget] = max(map(enough, range(lengths.period)))
        return _steps(self._batches[budget], shape)

    def _schedule(self, work: Work) -> Schedule | None:
        size, shape, measure = work.remaining.size, work.shape, self.rules.lengths.padded
        steps = self._whole_steps(shape)
        lengths = tabulate(
            size, lambda numbers: measure(work.clips(numbers), work.epoch), holding(shape.batch)
        )
        if not work.whole:
            steps = _steps(
                _enough_batches(lengths, size, shape.batch, lambda each: int(each.sum(dtype=np.int64))), shape
            )
        return PackedSchedule(self.rules, work, lengths, steps) if steps * shape.stretches <= size else None


class PackedSchedule(DealingSchedule):
    """Cuts the line into piles of equal length, and deals each pile's clips to its batches."""

    def __init__(self, rules: Rules, work: Work, lengths: NDArray[Any], steps: int) -> None:
        buffered = rules.buffer * steps * work.shape.stretches / len(lengths)
        super().__init__(rules, work, pile_edges(steps, max(_FEWEST_PILE_STEPS, buffered)))
        self._lengths, self._shuffle = lengths, rules.shuffle
        self._cuts = cuts_by_cost(lengths, self._pile_batches)
        self._fits: dict[tuple[int, int], bool] = {}
        self._join_unsuited_piles()

    def _unsuited(self, heaps: Ints) -> Mask:
        pairs = list(zip(heaps.tolist(), heaps[1:].tolist(), strict=False))
        self._fits |= {pair: self._surely_fits(*pair) for pair in pairs if pair not in self._fits}
        return ~np.array([self._fits[pair] for pair in pairs])

    def _surely_fits(self, first_pile: int, stop_pile: int) -> bool:
        budget, batches = (
            self._work.shape.batch,
            self._pile_batches[stop_pile] - self._pile_batches[first_pile],
        )
        lengths = np.sort(self._lengths[self._cuts[first_pile] : self._cuts[stop_pile]])[::-1].astype(
            np.int64
        )
        if len(lengths) < batches:
            return False
        safe = batches * (budget // lengths[0])  # So many fit whatever their lengths.
        return bool((bounds_of(lengths)[:-1] < batches * (budget - lengths + 1))[safe:].all())

    def _window(self, first_pile: int, stop_pile: int) -> tuple[int, int, int]:
        return first_pile, int(self._cuts[first_pile]), int(self._cuts[stop_pile])

    def _members(self, first_pile: int, stop_pile: int) -> Ints:
        return np.arange(self._cuts[first_pile], self._cuts[stop_pile])

    def _deal(self, first_pile: int, stop_pile: int) -> Dealt:
        numbers, seed = self._members(first_pile, stop_pile), self._work.seed
        lengths = self._lengths[numbers].astype(np.int64)
        batches = int(self._pile_batches[stop_pile] - self._pile_batches[first_pile])
        # A stirred order gives other batches in each epoch. Only the strict order is sure to fit.
        for spread in (2 * batches + 2, 4, 0) if self._shuffle else (0,):
            order = roughly_sorted(numbers, lengths, spread, seed, spread > 0)
            hands, fullest = _into_emptiest(lengths[order], batches)
            if fullest <= self._work.shape.batch:
                break
        numbers = numbers[order]
        if self._shuffle:  # Else the first batch would always hold the longest clip, and first.
            hands = np.argsort(hashed(seed_of(seed, first_pile), np.arange(batches)))[hands]
        within = hashed(seed_of(seed, "rows"), numbers) if self._shuffle else numbers
        return Dealt(numbers[np.lexsort((within, hands))], bounds_of(np.bincount(hands, minlength=batches)))


def _enough_batches(
    lengths: NDArray[Any], draws: int, budget: int, most: Callable[[NDArray[Any]], int]
) -> int:
    """`most` gives the highest sum that the draws of an epoch can have, of a value for each clip."""
    longest, band = int(lengths.max()), -(-budget // _BANDS)
    enough = 1
    for low in range(max(0, int(lengths.min())), longest + 1, band):
        total = most(lengths * (lengths >= low))
        if total <= enough * max(budget - longest + 1, low):
            break  # No later band can ask for more.
        enough = max(enough, -(-total // max(budget - min(low + band - 1, longest) + 1, low)))
    return min(enough + enough // _SPARE, -(-draws // (budget // longest)))


def _steps(batches: int, shape: StepShape) -> int:
    return round_up(-(-batches // shape.stretches), shape.step_multiple)


def _into_emptiest(lengths: Ints, batches: int) -> tuple[Ints, int]:
    """Each clip's batch, and the sum of the fullest."""
    loads, hands = list(range(batches)), []  # A batch's sum times `batches`, plus its number.
    for length in (lengths * batches).tolist():
        hands.append(heapq.heapreplace(loads, loads[0] + length))
    return np.array(hands) % batches, max(loads) // batches
