"""The settings that decide which clips meet in which batch, and the planner that they make."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from .._base.arguments import refuse
from .._base.errors import SettingsError
from .._batch.fitting import Fitting
from .._dataset.selection import Selection
from .._format import BLOCK_BYTES
from .._plan.lengths import Frames, Lengths, Speeds, Tokens
from .._plan.partners import AnyClip, Pairing, SameValue
from .._plan.planner import Planner
from .._plan.position import StepShape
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

_log = logging.getLogger("wdsaudio")
_BUFFER_BLOCKS = 64
_RUNS_A_BUFFER = 16  # With fewer, a batch's share of each dataset strays further than chance would have it.
_MOST_LISTED_DRAWS = 250_000_000


@dataclass(frozen=True)
class Ordering:
    sized_by: Literal["batch_size", "batch_seconds", "batch_tokens"]
    batch: int
    bucket: bool
    lengths_column: str | None
    rows: Rows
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
            self._by_audio_length and self.rows.others,
            "Views gives every crop its length, so it needs batch_size, without bucket=True or Packed().",
        )
        refuse(
            self._by_audio_length and self.fitting.frames,
            "bucket and batch_seconds group whole clips by length, so they need seconds=None. "
            "Limit the length with max_seconds.",
        )
        refuse(
            self._budgeted and self.drop_last,
            f"drop_last does not go with {self.sized_by}, whose batches have no fixed size.",
        )
        refuse(
            not self.even and (self.virtual_ranks or self.step_multiple > 1),
            "virtual_ranks and step_multiple need equal steps on all ranks, so they need even=True.",
        )
        refuse(
            self.sized_by == "batch_tokens" and not isinstance(self.lengths_column, str),
            'batch_tokens needs the column whose tokens it counts, as in length="codes".',
        )
        refuse(
            self.lengths_column is not None and self._batching not in ("batch_tokens", "bucket"),
            "length says what batch_tokens or bucket=True measures, so it needs one of them.",
        )
        refuse(
            self.rows.packed and not self._budgeted,
            "Packed fills a budget, so it needs batch_seconds or batch_tokens in place of batch_size.",
        )
        if groups := self.rows.groups:
            refuse(
                self._batching != "batch_size" or self.batch % groups.size,
                f"{groups} needs a batch_size that is a multiple of {groups.size}, and no bucket=True.",
            )

    @property
    def scattered(self) -> bool:
        """Whether the clips of one block are drawn at different times, so that no rank has it to itself."""
        return bool(self.mixing.balance or self.mixing.by_clip)

    @property
    def _budgeted(self) -> bool:
        return self.sized_by != "batch_size"

    @property
    def _batching(self) -> str:
        return "bucket" if self.bucket and not self._budgeted else self.sized_by

    @property
    def _by_audio_length(self) -> bool:
        return self._batching != "batch_size" and self.lengths_column is None

    def shape(self, world_size: int) -> StepShape:
        stretches = self.virtual_ranks or world_size
        if stretches % world_size:
            raise SettingsError(
                f"virtual_ranks={stretches} must be a multiple of the world size, which is {world_size}.",
            )
        return StepShape(world_size, stretches // world_size, self.batch, self.step_multiple)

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
            "seed": self.seed,
            "shuffle": self.shuffle,
            "shuffle_buffer": self.shuffle_buffer,
            "drop_last": self.drop_last,
            "even": self.even,
            "batching": self._batching,
            **asdict(self.mixing),
        }
        if self._by_audio_length:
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
        return _default_buffer(selections) if self.shuffle_buffer is None else self.shuffle_buffer

    def planner(self, selections: Sequence[Selection], order: int = ORDER) -> Planner:
        columns, fitting, buffer = PlanColumns(selections), self.fitting, self.buffer(selections)
        self._require_listable(len(columns.dataset))
        rates = source_rates(selections) or [fitting.sample_rate]
        audio = Frames(
            columns.stored("frames"),
            rates[0] if len(rates) == 1 else columns.stored("rate"),
            fitting.sample_rate,
            Speeds(self.speed, self.seed),
            fitting.max_frames,
            fitting.multiple,
        )
        longest_run = max(buffer, _default_buffer(selections)) // _RUNS_A_BUFFER
        rules = Rules(
            mixture=self.mixing.mixture(columns, self.seed, self.shuffle, longest_run, order),
            lengths=audio if self.lengths_column is None else _tokens(columns, self.lengths_column),
            shuffle=self.shuffle,
            buffer=buffer,
            buffer_is_default=self.shuffle_buffer is None,
            drop_last=self.drop_last,
            even=self.even,
        )
        batching = self._batching_of(rules, columns)
        pairings = tuple(_pairing(partner, columns, rules) for partner in self.rows.partners)
        data = [(len(each.index.shards), each.index.content_id, each.choice_id) for each in selections]
        origin = {"order": order, "data": data, "settings": self.settings(), "columns": columns.hashes}
        return Planner(batching, audio, self.seed, fitting.frames, fitting.repeat, pairings, origin)

    def _batching_of(self, rules: Rules, columns: PlanColumns) -> Batching:
        if groups := self.rows.groups:
            columns.record("rows", kinds := columns.kinds(groups.column, needed_by="Groups"))
            return InGroups(rules, columns.by_clip(kinds), groups.size)
        if self._budgeted:
            return EndToEnd(rules) if self.rows.packed else ByBudget(rules)
        return ByBucket(rules) if self.bucket else ByCount(rules)

    def _require_listable(self, clips: int) -> None:
        most = max(_MOST_LISTED_DRAWS, 4 * clips)
        refuse(
            (self.mixing.num_samples or 0) > most
            and (self._batching != "batch_size" or self.rows.groups or self.mixing.by_clip),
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
    pairing = SameValue(partner.name, columns.datasets(), values)
    if pairing.alone:
        _log.warning(
            "%d clips share their %r with no other, so each is its own %r. To avoid that, leave them out.",
            pairing.alone,
            partner.column,
            partner.name,
        )
    return pairing
