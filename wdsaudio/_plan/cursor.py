"""Where a loader stands in its data, and the plans that lead on from there."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from .._base.arguments import refuse, whole
from .._dataset.selection import Selection
from .._runtime.ranks import Ranks
from . import EpochPlan, Phase, PlannedBatch, Planner, Position
from .ordering import Ordering
from .state import from_state, to_state

_STAND_INS = 32


class Cursor:
    def __init__(self, selections: Sequence[Selection], ordering: Ordering, ranks: Ranks) -> None:
        self._ordering, self._ranks = ordering, ranks
        self._latest = selections, ordering.planner(selections)
        # The current epoch's data, which is older if it was resumed after an append.
        self._current = self._latest
        self._position = Position(0)
        self._plans: dict[tuple[int, Position], EpochPlan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plans": {}}

    @property
    def epoch(self) -> int:
        return self._position.epoch

    @property
    def step(self) -> int:
        return sum(phase.steps for phase in self._here().phases)

    def epoch_steps(self) -> int:
        return self._full_steps(self._current[1])

    def steps_left(self) -> int:
        position = self._here()
        if len(position.phases) == 1:
            return max(0, self.epoch_steps() - position.phases[0].steps)
        return max(0, self.plan().steps(self._ranks.resolve()[0]) - position.phases[-1].steps)

    def finished(self) -> bool:
        return self.step > 0 and not self.steps_left()

    def plan(self) -> EpochPlan:
        return self._plan(self._current[1], self._here())

    def totals(self, step: int) -> tuple[int, int]:
        first = self.step - self._here().phases[-1].steps
        step = whole("step", step, first, self.step + self.steps_left() - 1)
        return self.plan().totals(step - first)

    def move_to(self, epoch: int, step: int = 0) -> None:
        """To a step of an epoch that ran on this hardware from its start."""
        step = whole("step", step, 0, self._full_steps(self._latest[1]) if step else 0)
        self._position = Position(whole("epoch", epoch, 0), (Phase(self._here().phases[-1].hardware, step),))
        self._current = self._latest

    def passed(self, batch: PlannedBatch) -> None:
        if batch.epoch != self.epoch:
            self.move_to(batch.epoch)
        *earlier, last = self._position.phases
        self._position = Position(batch.epoch, (*earlier, Phase(last.hardware, batch.step + 1)))

    def batches(self, more_epochs: bool) -> Iterator[PlannedBatch]:
        """This rank's batches from the position on."""
        self._position = position = self._here()
        rank = self._ranks.resolve()[0]
        drops_all = self._ordering.drop_last and not self.epoch_steps()
        refuse(
            drops_all,
            f"With drop_last=True, {self._current[1].mixture.count} clips do not fill one step of "
            f"{position.phases[-1].hardware.stretches} ranks. Lower batch_size or step_multiple, "
            "or keep the last batch.",
        )
        first = self.plan().batches(rank, position.phases[-1].steps)

        def chain() -> Iterator[PlannedBatch]:
            yield from first
            if more_epochs and self._full_steps(self._latest[1]):
                for epoch in count(position.epoch + 1):
                    yield from self._fresh_plan(epoch).batches(rank, 0)

        return chain()

    def stand_ins(self, batch: PlannedBatch) -> list[PlannedBatch]:
        if not self._ordering.even:
            return []
        plan = self.plan() if batch.epoch == self.epoch else self._fresh_plan(batch.epoch)
        return plan.stand_ins(batch, _STAND_INS)

    def state(self) -> dict[str, Any]:
        return to_state(self._position, self._current[0], self._ordering.settings())

    def facts(self) -> dict[str, Any]:
        """All that ranks must agree on."""
        state = self.state()
        _, turns, batch, step_multiple = self._here().phases[-1].hardware
        return {
            **state.pop("settings"),
            **state,
            "the batch size": batch,
            "virtual ranks a rank": turns,
            "step_multiple": step_multiple,
            "seconds, in frames": self._ordering.fitting.frames,
        }

    def load(self, state: Mapping[str, Any]) -> None:
        position, selections = from_state(state, self._latest[0], self._ordering.settings())
        appended = any(then is not now for then, now in zip(selections, self._latest[0], strict=True))
        current = (
            (selections, self._ordering.planner(selections)) if appended and position.phases else self._latest
        )
        self._plan(current[1], position.on(self._here().phases[-1].hardware))  # Refuses impossible steps.
        self._position, self._current = position, current

    def _here(self) -> Position:
        return self._position.on(self._ordering.hardware(self._ranks.resolve()[1]))

    def _full_steps(self, planner: Planner) -> int:
        rank, world_size = self._ranks.resolve()
        hardware = self._ordering.hardware(world_size)
        return planner.steps(hardware, rank) * hardware.turns

    def _fresh_plan(self, epoch: int) -> EpochPlan:
        return self._plan(self._latest[1], Position(epoch).on(self._here().phases[-1].hardware))

    def _plan(self, planner: Planner, position: Position) -> EpochPlan:
        *earlier, last = position.phases
        key = id(planner), Position(position.epoch, (*earlier, Phase(last.hardware, 0)))
        if key not in self._plans:
            # Only this epoch's plan and the next are in use at one time.
            ahead = position.epoch > self.epoch
            self._plans = {
                old: plan for old, plan in self._plans.items() if ahead and old[1].epoch == self.epoch
            }
            self._plans[key] = EpochPlan(planner, position)
        return self._plans[key]
