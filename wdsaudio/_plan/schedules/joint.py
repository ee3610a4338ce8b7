"""Batches under several limits at once: on their clips, their frames and their tokens.

Each clip gets one length that stands for all limits, under a budget of `JOINT_BUDGET`. If 64 of a clip fit
batch_size, 20 fit batch_seconds and 16 fit batch_tokens, that length is a sixteenth of the budget.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._base.arguments import refuse_if
from ..._base.hashing import Ints
from ..lengths import Lengths
from ..position import StepShape
from .base import Batching, Rules, Schedule, Work

JOINT_BUDGET = 1 << 30


@dataclass(frozen=True)
class _JointLengths:
    """Lengths such that a batch within `JOINT_BUDGET` is within every limit."""

    budgets: tuple[tuple[Lengths, int], ...]
    most_clips: int
    packed: bool

    @property
    def period(self) -> int:
        return max(lengths.period for lengths, _ in self.budgets)

    def real(self, clips: Ints, epoch: int) -> Ints:
        return self.padded(clips, epoch)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        fitting, parts = np.full(len(clips), self.most_clips), np.zeros(len(clips))
        for lengths, budget in self.budgets:
            each = lengths.padded(clips, epoch)
            refuse_if((longest := int(each.max(initial=0))) > budget, lengths.over_budget(longest, budget))
            fitting, parts = np.minimum(fitting, budget // each), np.maximum(parts, each / budget)
        least: Ints = JOINT_BUDGET // (fitting + 1) + 1  # So that one more does not fit.
        if self.packed:
            return np.clip((parts * JOINT_BUDGET).astype(np.int64) + 1, least, JOINT_BUDGET)
        # Clips of which equally many fit still differ a little, so that like ones are sorted together.
        leeway: Ints = np.maximum(JOINT_BUDGET // fitting - least, 0)
        joint: Ints = least + (leeway * np.minimum(parts * fitting, 1)).astype(np.int64)
        return joint

    def over_budget(self, longest: int, budget: int) -> str:
        return "A clip fits no batch."  # `padded` has named the limit before this can be used.


class UnderLimits(Batching):
    """Serves each set of limits with a batching of the given kind, since a resume may change the limits."""

    def __init__(self, rules: Rules, kind: Callable[[Rules], Batching], audio: Lengths, packed: bool) -> None:
        super().__init__(rules)
        self._kind, self._audio, self._packed = kind, audio, packed
        self._batchings: dict[tuple[int, ...], Batching] = {}

    def under(self, rules: Rules) -> Batching:
        return UnderLimits(rules, self._kind, self._audio, self._packed)

    def require_plannable(self, shape: StepShape) -> None:
        self._batching(shape.limits).require_plannable(shape)

    def steps(self, shape: StepShape, stretch: int) -> int:
        return self._batching(shape.limits).steps(shape, stretch)

    def schedule(self, work: Work) -> Schedule:
        return self._batching(work.shape.limits).schedule(work)

    def _batching(self, limits: tuple[int, ...]) -> Batching:
        if limits not in self._batchings:
            clips, frames, tokens = limits
            budgets = tuple(pair for pair in ((self._audio, frames), (self.rules.lengths, tokens)) if pair[1])
            lengths = _JointLengths(budgets, min(clips or JOINT_BUDGET, JOINT_BUDGET), self._packed)
            self._batchings[limits] = self._kind(replace(self.rules, lengths=lengths))
        return self._batchings[limits]
