"""The lengths of a loader's clips, in the units that its budgets and its mix count."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from .._base.arguments import refuse_if
from .._base.hashing import Ints
from .._batch.fitting import Fitting
from .._plan.lengths import Fit, Frames, Lengths, Speeds, Tokens, WeightedSum
from .._plan.sequences import SequenceFrames, SequenceTable, SequenceTokens, SharedSpeeds
from .columns import PlanColumns, source_rates
from .mix import Length


class Measures:
    """Each column is read once, however many budgets and levels of a mix count it."""

    def __init__(
        self, columns: PlanColumns, fitting: Fitting, speeds: Speeds, sequences: SequenceTable | None = None
    ) -> None:
        kind: Callable[..., Frames] = Frames
        if sequences:
            kind, speeds = (
                partial(SequenceFrames, table=sequences),
                SharedSpeeds(speeds.factors, speeds.seed, sequences),
            )
        self._columns, selections = columns, columns.selections
        rates = source_rates(selections) or [fitting.sample_rate]
        self.audio = kind(
            columns.stored("frames"),
            rates[0] if len(rates) == 1 else columns.stored("rate"),
            fitting.sample_rate,
            speeds,
            fitting.max_frames,
            fitting.multiple,
            some_lack_audio=not all(each.schema.audio for each in selections),
        )
        self.fit = Fit(self.audio, fitting.frames, fitting.repeat, columns.tails())
        self._tokens: dict[str, tuple[Tokens, list[Ints]]] = {}

    def lengths(self, length: Length, audio: Frames | None = None) -> Lengths:
        """`audio` measures the seconds of a weighted sum, if those are not the loader's own."""
        audio = audio or self.audio
        if isinstance(audio, SequenceFrames):
            return SequenceTokens(self.lengths(length, audio.of_clips), audio.table)
        if not isinstance(length, Mapping):
            return self._column(length)[0]
        return WeightedSum(
            tuple(
                (audio, weight / audio.sample_rate) if name == "seconds" else (self._column(name)[0], weight)
                for name, weight in length.items()
            )
        )

    def record(self, argument: str, length: Length) -> None:
        """Keeps a hash of the columns in this length, for the state."""
        self._columns.record(argument, *(own for name in _names(length) for own in self._column(name)[1]))

    def counts_for_something(self, length: Length | None) -> list[bool]:
        """For each dataset, whether any of its clips has a length. None measures the audio."""
        by_audio = length is None or (isinstance(length, Mapping) and "seconds" in length)
        columns = [self._column(name)[1] for name in _names(length or {})]
        return [
            (by_audio and bool(each.schema.audio)) or any(own[number].any() for own in columns)
            for number, each in enumerate(self._columns.selections)
        ]

    def _column(self, name: str) -> tuple[Tokens, list[Ints]]:
        if name not in self._tokens:
            parts = self._columns.lengths(name)
            counts = np.concatenate(parts)
            refuse_if(
                counts.min() < 0, f"{name!r} needs lengths of 0 or more, and one clip has {counts.min()}."
            )
            self._tokens[name] = Tokens(self._columns.by_clip(counts), name), parts
        return self._tokens[name]


def _names(length: Length) -> list[str]:
    return [name for name in length if name != "seconds"] if isinstance(length, Mapping) else [length]
