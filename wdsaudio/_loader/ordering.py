"""The settings that decide which clips meet in which batch, and the planner that they make."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from .._base.arguments import refuse
from .._base.errors import SettingsError
from .._batch.fitting import Fitting, to_frames
from .._dataset.selection import Selection
from .._format import BLOCK_BYTES
from .._plan.lengths import Frames, Lengths, Speeds, Tokens
from .._plan.partners import AnyClip, Pairing, SameValue
from .._plan.planner import Planner
from .._plan.position import MAX_RANK_STEPS, StepShape
from .._plan.rows import Partner, Rows
from .._plan.schedules.base import Batching, Rules
from .._plan.schedules.budget import ByBudget
from .._plan.schedules.groups import InGroups
from .._plan.schedules.packed import EndToEnd
from .._plan.schedules.piles import ByBucket
from .._plan.schedules.sliding import ByCount
from .._plan.state import ORDER
from .._runtime.ranks import Ranks
from .columns import PlanColumns, source_rates
from .mixing import Mixing
from .settings import Sampling, Steps

_BUFFER_BLOCKS = 64
_RUNS_A_BUFFER = 16  # With fewer, a batch's share of each dataset strays further than chance would have it.
_MOST_LISTED_DRAWS = 250_000_000
_LARGEST_BATCH = 1 << 24


@dataclass(frozen=True)
class Ordering:
    """The settings that a plan follows from."""

    steps: Steps
    sampling: Sampling
    mixing: Mixing
    fitting: Fitting
    speed: tuple[float, ...]

    @property
    def rows(self) -> Rows:
        return self.steps.rows

    @property
    def lengths_column(self) -> str | None:
        return self.steps.length

    @property
    def scattered(self) -> bool:
        """Whether the clips of one block are drawn at different times, so that no rank has it to itself."""
        return bool(self.mixing.balance or self.mixing.by_clip)

    @cached_property
    def _batch(self) -> int:
        """The limit on a batch, in clips, frames or tokens."""
        steps = self.steps
        if steps.batch_seconds is not None:
            return to_frames("batch_seconds", steps.batch_seconds, self.fitting.sample_rate)
        return steps.batch_tokens or steps.batch_size or 0

    @property
    def _batching(self) -> str:
        return "bucket" if self.steps.bucket and not self.steps.budgeted else self.steps.limits[0]

    def shape(self, world_size: int) -> StepShape:
        stretches, multiple = self.steps.virtual_ranks or world_size, self.steps.step_multiple
        if stretches % world_size:
            raise SettingsError(
                f"virtual_ranks={stretches} must be a multiple of the world size, which is {world_size}."
            )
        if stretches * multiple > MAX_RANK_STEPS:
            raise SettingsError(f"The ranks times step_multiple can be at most {MAX_RANK_STEPS:,}.")
        return StepShape(world_size, stretches // world_size, self._batch, multiple)

    def locate(self, ranks: Ranks) -> tuple[int, StepShape]:
        rank, world_size = ranks.resolve()
        return rank, self.shape(world_size)

    def in_order(self, order: int) -> "Ordering":
        """These settings as that order reads them: in order 1, any `balance` means the classes."""
        return (
            replace(self, mixing=replace(self.mixing, balance=bool(self.mixing.balance)))
            if order == 1
            else self
        )

    def settings(self) -> dict[str, Any]:
        """What must stay the same for a saved position to mean the same clips, by the user's names."""
        settings = {
            "seed": self.sampling.seed,
            "shuffle": self.sampling.shuffle,
            "shuffle_buffer": self.sampling.shuffle_buffer,
            "drop_last": self.steps.drop_last,
            "even": self.steps.even,
            "batching": self._batching,
            **asdict(self.mixing),
        }
        if self.steps.by_audio_length:
            fitting = self.fitting
            settings["sample_rate"] = fitting.sample_rate
            settings["max_seconds"] = fitting.max_frames and fitting.max_frames / fitting.sample_rate
            settings["pad_to_multiple"] = fitting.multiple
            settings["speed"] = list(self.speed)
        if self.lengths_column is not None:
            settings["length"] = self.lengths_column
        if self.rows.groups or self.rows.packed:
            groups = self.rows.groups
            settings["rows"] = ["Groups", groups.column, groups.size] if groups else ["Packed"]
        return settings

    def buffer(self, selections: Sequence[Selection]) -> int:
        return (
            _default_buffer(selections)
            if self.sampling.shuffle_buffer is None
            else self.sampling.shuffle_buffer
        )

    def planner(self, selections: Sequence[Selection], order: int = ORDER) -> Planner:
        columns, fitting, buffer = PlanColumns(selections), self.fitting, self.buffer(selections)
        self._require_listable(len(columns.dataset))
        rates = source_rates(selections) or [fitting.sample_rate]
        audio = Frames(
            columns.stored("frames"),
            rates[0] if len(rates) == 1 else columns.stored("rate"),
            fitting.sample_rate,
            Speeds(self.speed, self.sampling.seed),
            fitting.max_frames,
            fitting.multiple,
        )
        longest_run = max(buffer, _default_buffer(selections)) // _RUNS_A_BUFFER
        rules = Rules(
            mixture=self.mixing.mixture(
                columns, self.sampling.seed, self.sampling.shuffle, longest_run, order
            ),
            lengths=audio if self.lengths_column is None else _tokens(columns, self.lengths_column),
            shuffle=self.sampling.shuffle,
            buffer=buffer,
            buffer_is_default=self.sampling.shuffle_buffer is None,
            drop_last=self.steps.drop_last,
            even=self.steps.even,
        )
        batching = self._batching_of(rules, columns)
        pairings = tuple(_pairing(partner, columns, rules) for partner in self.rows.partners)
        data = [(len(each.index.shards), each.index.content_id, each.choice_id) for each in selections]
        origin = {"order": order, "data": data, "settings": self.settings(), "columns": columns.hashes}
        return Planner(batching, audio, self.sampling.seed, fitting.frames, fitting.repeat, pairings, origin)

    def _batching_of(self, rules: Rules, columns: PlanColumns) -> Batching:
        if groups := self.rows.groups:
            columns.record("rows", kinds := columns.kinds(groups.column, needed_by="Groups"))
            return InGroups(rules, columns.by_clip(kinds), groups.size)
        if self.steps.budgeted:
            return EndToEnd(rules) if self.rows.packed else ByBudget(rules)
        return ByBucket(rules) if self.steps.bucket else ByCount(rules)

    def _require_listable(self, clips: int) -> None:
        most, draws = max(_MOST_LISTED_DRAWS, 4 * clips), self.mixing.num_samples or clips
        refuse(
            min(self.steps.batch_size or 0, draws) > _LARGEST_BATCH,
            f"A batch can hold at most {_LARGEST_BATCH:,} clips. Lower batch_size.",
        )
        refuse(
            min(self.sampling.shuffle_buffer or 0, draws) > most,
            f"The shuffle buffer can hold at most {most:,} clips. Lower shuffle_buffer.",
        )
        refuse(
            draws > most and (self._batching != "batch_size" or self.rows.groups or self.mixing.by_clip),
            "Batches by length, Groups and weights from a column look at each draw of an epoch, so "
            f"num_samples can be at most {most:,} here. For a longer run, use more epochs or endless().",
        )


def _default_buffer(selections: Sequence[Selection]) -> int:
    """The clips in 64 full blocks, or 64 clips if they are larger than blocks."""
    clips, size = sum(each.total for each in selections), sum(each.size for each in selections)
    return max(_BUFFER_BLOCKS, _BUFFER_BLOCKS * BLOCK_BYTES * clips // size)


def _tokens(columns: PlanColumns, name: str) -> Lengths:
    counts = columns.dataset._lengths(name)
    refuse(counts.min() < 0, f"length={name!r} needs lengths of 0 or more, and one clip has {counts.min()}.")
    columns.record("length", counts)
    return Tokens(columns.by_clip(counts), name)


def _pairing(partner: Partner, columns: PlanColumns, rules: Rules) -> Pairing:
    if partner.column is None:
        return AnyClip(partner.name, rules.mixture.pools, max(rules.buffer, _BUFFER_BLOCKS) // 2)
    values = columns.by_clip(columns.kinds(partner.column, needed_by="Partner"))
    return SameValue(partner.name, columns.datasets(), values)
