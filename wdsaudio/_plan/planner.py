"""All that decides a loader's batches, and the schedule that follows from it for a position."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._base.errors import StateError
from .._base.hashing import Ints, seed_of
from .clips import Lookup
from .cycles import NONE_DUE, Progress
from .lengths import Fit, Frames
from .line import Line
from .partners import Pairing
from .passes import PassMixture
from .position import Position
from .schedules.base import Batching, Remaining, Schedule, Work
from .sequences import SequenceTable
from .state import Entries, Start, entry_of, progress_of


@dataclass(frozen=True, eq=False)
class Planner:
    """Gives the line and the schedule for any position. It has no position of its own."""

    batching: Batching
    audio: Frames
    seed: int
    frames: tuple[int, int] | None = None  # The least and most that a step's clips are fitted to.
    repeat: bool = False
    pairings: tuple[Pairing, ...] = ()
    origin: Mapping[str, Any] = field(default_factory=dict)  # What it was made from, as a state records it.
    is_tail: Lookup | None = None  # Which clips are padded even under `repeat`.
    sources: Lookup | None = None  # Each clip's named source, by number.
    # For each source of a mix whose progress a state keeps, a hash of its clips.
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    sequences: SequenceTable | None = None
    start: Start = field(default_factory=lambda: Start(0, {}))

    @property
    def fit(self) -> Fit:
        return Fit(self.audio, self.frames, self.repeat, self.is_tail)

    def starting(self, start: Start) -> "Planner":
        """The same, with sources that had come so far. One that now has other clips begins a new pass."""
        rules = self.batching.rules
        if start == self.start or not isinstance(mixture := rules.mixture, PassMixture):
            return self
        starts = [
            progress_of(entry, size)
            if (entry := start.sources.get(name)) and entry[0] == self.fingerprints.get(name)
            else Progress()
            for name, size in zip(mixture.names, mixture.pools.sizes.tolist(), strict=True)
        ]
        rules = replace(rules, mixture=mixture.starting(start.epoch, starts))
        return replace(self, batching=self.batching.under(rules), start=start)

    def progress(self, epoch: int, line: Any = None, due: Ints = NONE_DUE, reached: int = 0) -> Entries:
        """How far each named source has come, also one that this mix leaves out. See `PassMixture`."""
        mixture, entries = self.batching.rules.mixture, dict(self.start.sources)
        if self.fingerprints and isinstance(mixture, PassMixture):
            found = mixture.progress(self.order_epoch(epoch), line, due, reached)
            for name, progress in zip(mixture.names, found, strict=True):
                entries.pop(name, None)
                if progress.reached:
                    entries[name] = entry_of(self.fingerprints[name], progress)
        return entries

    def order_epoch(self, epoch: int) -> int:
        return epoch if self.batching.rules.shuffle else 0

    def resume(self, position: Position) -> tuple[Line, Remaining, Schedule]:
        """The epoch's line, what remained of it when the last phase began, and that phase's schedule."""
        epoch = self.order_epoch(position.epoch)
        line = self.batching.rules.mixture.line(epoch)
        remaining = Remaining(line.count)
        for number, phase in enumerate(position.phases):
            seed = seed_of(self.seed, epoch, number, "order")
            schedule = self.batching.schedule(Work(line, remaining, phase.shape, epoch, seed, number == 0))
            most = schedule.steps * phase.shape.stretches_per_rank
            if phase.steps > most:
                raise StateError(
                    f"The state is at step {phase.steps} of {most}, so it was changed after saving."
                )
            if number + 1 < len(position.phases):
                # After a last step nothing remains, not even what drop_last dropped.
                ended = phase.steps == most
                remaining = (
                    Remaining(0) if ended else schedule.remaining_after(remaining, phase.steps_by_stretch())
                )
        return line, remaining, schedule
