"""Where a loader stands in its data, and the plans that lead on from there."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from .._base.arguments import checked_int, refuse_if
from .epoch import EpochPlan, PlannedBatch
from .planner import Planner
from .position import Phase, Position, StepShape
from .state import Entries

_STAND_INS = 32
_MOST_SEARCHED_STEPS = 100_000


class Mark(NamedTuple):
    """A place that a cursor can go back to."""

    position: Position
    planner: Planner
    steps_before: int


class Cursor:
    """One rank's position, which it moves on as batches are delivered.

    `locate` gives this rank and the shape of its steps. It is asked at each use, as both may change.
    """

    def __init__(self, planner: Planner, locate: Callable[[], tuple[int, StepShape]]) -> None:
        self._locate = locate
        # This epoch's planner differs from that of later ones after a resume with older data or order.
        self.planner = self._later = planner
        self.position = Position(0)
        self.steps_before = 0  # Those of all earlier epochs.
        self.last_passed: PlannedBatch | None = None
        self._plans: dict[tuple[Planner, Position], EpochPlan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}

    @property
    def epoch(self) -> int:
        return self.position.epoch

    @property
    def step(self) -> int:
        return sum(phase.steps for phase in self._here().phases)

    def epoch_steps(self) -> int:
        return self._full_steps(self.planner)

    def steps_left(self) -> int:
        return self._steps_left(self._locate()[0])

    def finished(self) -> bool:
        return self.step > 0 and not self.steps_left()

    def plan(self) -> EpochPlan:
        return self._plan(self.planner, self._here())

    def totals(self, step: int) -> tuple[int, int]:
        first = self.step - self._here().phases[-1].steps
        step = checked_int("step", step, first, self.step + self.steps_left() - 1)
        return self.plan().totals(step - first)

    def require_step(self, epoch: int, step: int) -> None:
        checked_int("epoch", epoch, 0)
        checked_int("step", step, 0, self._full_steps(self._later) if step else 0)

    def move_to(self, epoch: int, step: int = 0) -> None:
        """To a step of an epoch that had steps of the present shape from its start."""
        self.require_step(epoch, step)
        epoch, step = int(epoch), int(step)
        if epoch < self.epoch:
            self.steps_before = epoch * self._full_steps(self._later, rank=0)
        elif epoch > self.epoch:
            # An epoch that was passed over counts in full, and one that was left early as far as it came.
            taken = self.step + self._steps_left(0) * self.finished()
            self.steps_before += taken + (epoch - self.epoch - bool(taken)) * self._full_steps(self._later, 0)
        self.position = Position(epoch, (Phase(self._locate()[1], step),))
        self.planner = self._later

    def load(
        self, position: Position, planner: Planner, later: Planner, steps_before: int | None = None
    ) -> None:
        self._plans = {}  # A plan refuses impossible steps only as it is made.
        self._plan(planner, position.on(self._locate()[1]))
        self.position, self.planner, self._later = position, planner, later
        self.steps_before = (
            position.epoch * self._full_steps(planner, 0) if steps_before is None else steps_before
        )

    def mark(self) -> Mark:
        return Mark(self.position, self.planner, self.steps_before)

    def back_to(self, mark: Mark) -> None:
        self.position, self.planner, self.steps_before = mark

    def passed(self, batch: PlannedBatch) -> None:
        if batch.epoch != self.position.epoch:
            self.move_to(batch.epoch)
        phases, self.last_passed = self.position.phases, batch
        self.position = Position(batch.epoch, (*phases[:-1], Phase(phases[-1].shape, batch.step + 1)))

    def batches(self, more_epochs: bool) -> Iterator[PlannedBatch]:
        """This rank's batches from the position on."""
        self.position = position = self._here()
        rank, shape = self._locate()
        rules = self.planner.batching.rules
        refuse_if(
            rules.drop_last and not self.epoch_steps(),
            f"With drop_last=True, {rules.mixture.count} clips do not fill one step of "
            f"{shape.stretches} ranks. Lower batch_size or step_multiple, or keep the last batch.",
        )
        first = self.plan().batches(rank, position.phases[-1].steps)

        def chain() -> Iterator[PlannedBatch]:
            yield from first
            if self._full_steps(self._later):
                for epoch in count(position.epoch + 1):
                    yield from self._fresh_plan(epoch).batches(rank, 0)

        return chain() if more_epochs else first

    def plans_ahead(self, steps: int) -> Iterator[tuple[EpochPlan, int, int]]:
        """The plans of the next steps, each with the first and the stop of those that lie in it."""
        plan, first = self.plan(), self._here().phases[-1].steps
        for epoch in count(self.epoch + 1):
            stop = min(first + steps, max(first, plan.steps(0)))
            yield plan, first, stop
            if not (steps := steps - (stop - first)) or not self._full_steps(self._later, 0):
                return
            plan, first = EpochPlan(self._later, Position(epoch).on(self._locate()[1])), 0

    def largest_batch(self, packed: bool) -> PlannedBatch | None:
        """The batch of this whole epoch that takes most room on this rank."""
        rank, shape = self._locate()
        plan = self._plan(self.planner, Position(self.epoch).on(shape))
        return next(plan.batches(rank, plan.largest(rank, _MOST_SEARCHED_STEPS, packed)), None)

    def progress_later(self) -> Callable[[], Entries | None]:
        """A function that gives how far each named source had come at this moment."""
        if not self.step or not self._steps_left(0):
            return partial(self.planner.progress, self.epoch + bool(self.step))
        return partial(self.plan().progress, self._here().phases[-1].steps)

    def stand_ins(self, batch: PlannedBatch) -> list[PlannedBatch]:
        if not self.planner.batching.rules.even:
            return []
        plan = self.plan() if batch.epoch == self.epoch else self._fresh_plan(batch.epoch)
        return plan.stand_ins(batch, _STAND_INS)

    def _here(self) -> Position:
        return self.position.on(self._locate()[1])

    def _steps_left(self, rank: int) -> int:
        """Where ranks may differ in their steps, rank 0 has the most."""
        *earlier, last = self._here().phases
        return max(
            0, (self.plan().steps(rank) if earlier else self._full_steps(self.planner, rank)) - last.steps
        )

    def _full_steps(self, planner: Planner, rank: int | None = None) -> int:
        own, shape = self._locate()
        return planner.batching.steps(shape, own if rank is None else rank) * shape.stretches_per_rank

    def _fresh_plan(self, epoch: int) -> EpochPlan:
        return self._plan(self._later, Position(epoch).on(self._locate()[1]))

    def _plan(self, planner: Planner, position: Position) -> EpochPlan:
        *earlier, last = position.phases
        key = planner, Position(position.epoch, (*earlier, Phase(last.shape, 0)))
        if key not in self._plans:
            # Only this epoch's plan and the next are in use at one time.
            ahead = position.epoch > self.epoch
            self._plans = {
                old: plan for old, plan in self._plans.items() if ahead and old[1].epoch == self.epoch
            }
            self._plans[key] = EpochPlan(planner, position)
        return self._plans[key]
