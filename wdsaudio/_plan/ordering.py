"""The settings that decide which clips meet in which batch, and the planner that they make."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import refuse
from .._batch.fitting import Fitting
from .._dataset.selection import Selection
from .._format import Index, read_column
from . import Hardware, Lengths, Mixture, Planner, Speeds, default_buffer
from .mixing import Mixing


@dataclass(frozen=True)
class Ordering:
    batching: Literal["count", "bucket", "duration"]
    batch: int
    virtual_ranks: int | None
    step_multiple: int
    seed: int
    shuffle: bool
    shuffle_buffer: int | None
    drop_last: bool
    even: bool
    speed: tuple[float, ...]
    mixing: Mixing
    fitting: Fitting

    def __post_init__(self) -> None:
        refuse(
            self.batching != "count" and self.fitting.frames,
            "bucket and batch_seconds group whole clips by length, so they need seconds=None. "
            "Limit the length with max_seconds.",
        )
        refuse(
            self.batching == "duration" and self.drop_last,
            "drop_last does not go with batch_seconds, whose batches have no fixed size.",
        )
        refuse(
            not self.even and (self.virtual_ranks or self.step_multiple > 1),
            "virtual_ranks and step_multiple need equal steps on all ranks, so they need even=True.",
        )

    def hardware(self, world_size: int) -> Hardware:
        stretches = self.virtual_ranks or world_size
        refuse(
            stretches % world_size,
            f"virtual_ranks={stretches} must be a multiple of the world size, which is {world_size}.",
        )
        return Hardware(world_size, stretches // world_size, self.batch, self.step_multiple)

    def settings(self) -> dict[str, Any]:
        """What must stay the same for a saved position to mean the same clips, by the user's names."""
        settings = {
            "seed": self.seed,
            "shuffle": self.shuffle,
            "shuffle_buffer": self.shuffle_buffer,
            "drop_last": self.drop_last,
            "even": self.even,
            "batching": {"count": "batch_size", "bucket": "bucket", "duration": "batch_seconds"}[
                self.batching
            ],
            **asdict(self.mixing),
        }
        if self.batching != "count":
            fitting = self.fitting
            settings["sample_rate"] = fitting.sample_rate
            settings["max_seconds"] = fitting.max_frames and fitting.max_frames / fitting.sample_rate
            settings["pad_to_multiple"] = fitting.multiple
            settings["speed"] = list(self.speed)
        return settings

    def buffer(self, indexes: Sequence[Index]) -> int:
        return default_buffer(indexes) if self.shuffle_buffer is None else self.shuffle_buffer

    def planner(self, selections: Sequence[Selection]) -> Planner:
        indexes = [selection.index for selection in selections]
        rates = source_rates(indexes)
        lengths = Lengths(
            read=partial(_joined_column, indexes),
            source_sizes=[index.clips for index in indexes],
            only_rate=rates[0] if len(rates) == 1 else None,
            sample_rate=self.fitting.sample_rate,
            speeds=Speeds(self.speed, self.seed),
            max_frames=self.fitting.max_frames,
            multiple=self.fitting.multiple,
        )
        return Planner(
            mixture=Mixture(self.mixing.shares(selections), self.seed, self.shuffle),
            lengths=lengths,
            batching=self.batching,
            frames=self.fitting.frames,
            repeat=self.fitting.repeat,
            seed=self.seed,
            shuffle=self.shuffle,
            buffer=self.buffer(indexes),
            buffer_is_default=self.shuffle_buffer is None,
            drop_last=self.drop_last,
            even=self.even,
        )


def source_rates(indexes: Sequence[Index]) -> list[int]:
    return sorted({rate for index in indexes for segment in index.segments for rate in segment.rates})


def _joined_column(indexes: Sequence[Index], name: str) -> NDArray[Any]:
    columns = [read_column(index, name) for index in indexes]
    return columns[0] if len(columns) == 1 else np.concatenate(columns)
