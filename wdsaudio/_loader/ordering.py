"""The settings that decide which clips meet in which batch, and the planner that they make."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import seed_of
from .._batch.fitting import Fitting, to_frames
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._format import BLOCK_BYTES
from .._plan.clips import SOURCE_SHIFT
from .._plan.lengths import Speeds
from .._plan.mixture import Mixture, PoolMixture
from .._plan.partners import AnyClip, Pairing, Remix, SameValue
from .._plan.passes import PassMixture
from .._plan.planner import Planner
from .._plan.position import MAX_RANK_STEPS, StepShape
from .._plan.quotas import apportion
from .._plan.rows import Rows
from .._plan.schedules.base import Batching, Rules
from .._plan.schedules.budget import ByBudget
from .._plan.schedules.groups import InGroups
from .._plan.schedules.joint import JOINT_BUDGET, UnderLimits
from .._plan.schedules.packed import EndToEnd
from .._plan.schedules.piles import ByBucket
from .._plan.schedules.sliding import ByCount
from .._plan.state import ORDER
from .._runtime.ranks import Ranks
from .columns import PlanColumns
from .measures import Measures
from .mixing import Leaves, by_clip_weights
from .named_sources import NamedSources
from .sequences import sequence_table
from .settings import Sampling, Settings, StepSettings
from .sources import Branch, as_mix, has_classes

_BUFFER_BLOCKS = 64
_RUNS_A_BUFFER = 16  # With fewer, a batch's share of each dataset strays further than chance would have it.
_BUFFERS_A_PASS = 4  # So that the default buffer mixes little of one pass with the next.
_MOST_LISTED_DRAWS = 250_000_000
_LARGEST_BATCH = 1 << 24
_MOST_DRAWS = 1 << 40


@dataclass(frozen=True)
class Ordering:
    """The settings that a plan follows from."""

    steps: StepSettings
    sampling: Sampling
    tree: Branch
    fitting: Fitting
    speed: tuple[float, ...]

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings, tree: Branch, fitting: Fitting) -> "Ordering":
        sampling = settings.sampling
        if sampling.balance == "label" and has_classes(dataset):
            sampling = replace(sampling, balance=True)
        return cls(settings.steps, sampling, tree, fitting, settings.audio.speed)

    @property
    def scattered(self) -> bool:
        """Whether the clips of one block are drawn at different times, so that no rank has it to itself."""
        return bool(self.sampling.balance or isinstance(self.sampling.weights, str))

    def locate(self, ranks: Ranks) -> tuple[int, StepShape]:
        """This rank, and the shape of its steps."""
        rank, world_size = ranks.resolve()
        stretches, multiple = self.steps.virtual_ranks or world_size, self.steps.step_multiple
        if stretches % world_size:
            raise SettingsError(
                f"virtual_ranks={stretches} must be a multiple of the world size, which is {world_size}."
            )
        if stretches * multiple > MAX_RANK_STEPS:
            raise SettingsError(f"The ranks times step_multiple can be at most {MAX_RANK_STEPS:,}.")
        batch, limits = self._limits
        return rank, StepShape(world_size, stretches // world_size, batch, multiple, limits)

    def in_order(self, order: int) -> "Ordering":
        """These settings as that order reads them: in order 1, any `balance` means the classes."""
        balance = bool(self.sampling.balance) if order == 1 else self.sampling.balance
        return replace(self, sampling=replace(self.sampling, balance=balance))

    def settings(self) -> dict[str, Any]:
        """What must stay the same for a saved position to mean the same clips, by the user's names."""
        steps, fitting = self.steps, self.fitting
        settings = vars(self.sampling) | {"drop_last": steps.drop_last, "even": steps.even}
        settings["batching"] = "bucket" if steps.bucket and not steps.budgeted else " and ".join(steps.limits)
        if self.tree.rule:
            settings["mix"] = f"{seed_of(json.dumps(self.tree.description(), sort_keys=True)):016x}"
        if steps.by_audio_length:
            settings["sample_rate"] = fitting.sample_rate
            settings["max_seconds"] = fitting.max_frames and fitting.max_frames / fitting.sample_rate
            settings["pad_to_multiple"] = fitting.multiple
            settings["speed"] = list(self.speed)
        if steps.length is not None:
            settings["length"] = steps.length
        groups, sequences = steps.rows.groups, steps.rows.sequences
        rows: list[Any] = ["Sequences", sequences.column, sequences.order] if sequences else []
        rows += ["Groups", groups.column, groups.size] if groups else ["Packed"] if steps.rows.packed else []
        if rows:
            settings["rows"] = rows
        return settings

    def buffer(self, selections: Sequence[Selection]) -> int:
        given = self.sampling.shuffle_buffer
        return _default_buffer(selections) if given is None else given

    def planner(self, selections: Sequence[Selection], order: int = ORDER) -> tuple[Planner, NamedSources]:
        clips, steps, sampling = PlanColumns(selections), self.steps, self.sampling
        table, columns = (
            sequence_table(clips, steps.rows.sequences) if steps.rows.sequences else (None, clips)
        )
        measures = Measures(clips, self.fitting, Speeds(self.speed, sampling.seed), table)
        tree = self.tree if self.tree.rule else as_mix(self.tree, columns.dataset, sampling)
        leaves = Leaves(tree, columns, measures, named=tree is self.tree) if tree else None
        mixture = self._mixture(columns, leaves, order)
        self._require_listable(mixture.count, len(columns.dataset))
        lengths = measures.audio if steps.length is None else measures.lengths(steps.length)
        if steps.length is not None:
            measures.record("length", steps.length)
        self._require_measurable(selections, measures, mixture)
        rules = Rules(
            mixture,
            lengths,
            sampling.shuffle,
            *self._buffer(selections, mixture, len(columns.dataset) / len(clips.dataset)),
            steps.drop_last,
            steps.even,
        )
        batching = self._batching(rules, columns, measures)
        data = [(len(each.index.shards), each.index.content_id, each.choice_id) for each in selections]
        sources = NamedSources.of(self.tree, selections, leaves, measures)
        planner = Planner(
            batching,
            measures.audio,
            sampling.seed,
            self.fitting.frames,
            self.fitting.repeat,
            _pairings(steps.rows, clips, mixture, self.buffer(selections)),
            origin={"order": order, "data": data, "settings": self.settings(), "columns": columns.hashes},
            is_tail=measures.fit.is_tail,
            sources=sources.lookup,
            sequences=table,
            # A state has no room for the classes of `balance`, of which there may be 100,000.
            fingerprints=leaves.fingerprints() if leaves and mixture.abreast and not sampling.balance else {},
        )
        return planner, sources

    @cached_property
    def _limits(self) -> tuple[int, tuple[int, ...]]:
        """The `batch` and `limits` of a `StepShape`."""
        steps, rate = self.steps, self.fitting.sample_rate
        frames = to_frames("batch_seconds", steps.batch_seconds, rate) if steps.batch_seconds else 0
        limits = steps.batch_size or 0, frames, steps.batch_tokens or 0
        return (JOINT_BUDGET, limits) if len(steps.limits) > 1 else (max(limits), ())

    def _mixture(self, columns: PlanColumns, leaves: Leaves | None, order: int) -> Mixture:
        sampling, seed, shuffle = self.sampling, self.sampling.seed, self.sampling.shuffle
        count = sampling.num_samples or len(columns.dataset)
        if isinstance(sampling.weights, str):
            return by_clip_weights(columns, sampling.weights, count, seed, shuffle)
        longest_run = (
            max(self.buffer(columns.selections), _default_buffer(columns.selections)) // _RUNS_A_BUFFER
        )
        if leaves is None:
            pools = columns.datasets()
            return PoolMixture(pools, pools.sizes.tolist(), count, seed, shuffle, longest_run, order)
        draws = leaves.draws
        leaves.record()
        if self.tree.rule:
            count = sampling.num_samples or max(1, round(min(draws.sum(), 2 * _MOST_DRAWS)))
            refuse_if(
                count > _MOST_DRAWS, f"An epoch can hold at most {_MOST_DRAWS:,} clips. Lower the repeats."
            )
        else:
            self._require_a_clip_of_each(draws.tolist(), count)
        if order < ORDER:
            return PoolMixture(
                leaves.pools, leaves.weights().tolist(), count, seed, shuffle, longest_run, order
            )
        return PassMixture(leaves.pools, leaves.names, draws, count, seed, shuffle, longest_run)

    def _buffer(
        self, selections: Sequence[Selection], mixture: Mixture, items_a_clip: float
    ) -> tuple[int, bool]:
        """The shuffle buffer, and whether piles may outgrow it to save padding."""
        is_default = self.sampling.shuffle_buffer is None
        buffer = math.ceil(self.buffer(selections) * (items_a_clip if is_default else 1))
        if not (is_default and isinstance(mixture, PassMixture)):
            return buffer, is_default
        steps, shortest = self.steps, mixture.shortest_pass()
        if mixture.shuffles_clips and not (steps.budgeted or steps.bucket or steps.rows.groups):
            return 0, False
        if shortest and shortest // _BUFFERS_A_PASS < buffer:
            return shortest // _BUFFERS_A_PASS, False
        return buffer, True

    def _batching(self, rules: Rules, columns: PlanColumns, measures: Measures) -> Batching:
        steps = self.steps
        if groups := steps.rows.groups:
            columns.record("rows", kinds := columns.kinds(groups.column, needed_by="Groups"))
            return InGroups(rules, columns.by_clip(kinds), groups.size)
        if not steps.budgeted:
            return ByBucket(rules) if steps.bucket else ByCount(rules)
        kind = EndToEnd if steps.rows.packed else ByBudget
        return (
            UnderLimits(rules, kind, measures.audio, steps.rows.packed) if steps.limits[1:] else kind(rules)
        )

    def _require_a_clip_of_each(self, draws: list[float], count: int) -> None:
        balance = self.sampling.balance
        for number, (weight, quota) in enumerate(zip(draws, apportion(count, draws), strict=True)):
            if weight and not quota:
                each = f"each {'class' if balance is True else repr(balance)}"
                raise SettingsError(
                    f"An epoch of {count} clips is too short to hold even one clip of "
                    f"{each if balance else f'dataset {number}'}. Raise num_samples.",
                )

    def _require_measurable(
        self, selections: Sequence[Selection], measures: Measures, mixture: Mixture
    ) -> None:
        """Under budgets alone, any number of clips without a length would fit one batch."""
        steps, pools = self.steps, mixture.pools
        if steps.batch_size or not selections[1:]:
            return
        measured = np.zeros(len(selections), bool)
        if steps.batch_seconds:
            measured |= measures.counts_for_something(None)
        if steps.batch_tokens:
            measured |= measures.counts_for_something(steps.length)
        if not measured.all():
            drawn = (pools.starts if pools.ids is None else pools.ids[pools.starts]) >> SOURCE_SHIFT
            for number in drawn[~measured[drawn]][:1].tolist():
                raise SettingsError(
                    f"The clips of {selections[number].index.location} would count for nothing under "
                    f"{' and '.join(steps.limits)}. Give batch_size too, or batch_tokens with a length that "
                    'they have, such as length={"seconds": 50, "tokens": 1}.'
                )

    def _require_listable(self, draws: int, clips: int) -> None:
        steps, most = self.steps, max(_MOST_LISTED_DRAWS, 4 * clips)
        refuse_if(
            min(steps.batch_size or 0, draws) > _LARGEST_BATCH,
            f"A batch can hold at most {_LARGEST_BATCH:,} clips. Lower batch_size.",
        )
        refuse_if(
            min(self.sampling.shuffle_buffer or 0, draws) > most,
            f"The shuffle buffer can hold at most {most:,} clips. Lower shuffle_buffer.",
        )
        looks_at_each = steps.budgeted or steps.bucket or steps.rows.groups
        refuse_if(
            draws > most and (looks_at_each or isinstance(self.sampling.weights, str)),
            "Batches by length, Groups and weights from a column look at each draw of an epoch, so "
            f"num_samples can be at most {most:,} here. For a longer run, use more epochs or endless().",
        )


def _default_buffer(selections: Sequence[Selection]) -> int:
    """The clips in 64 full blocks, or 64 clips if they are larger than blocks."""
    clips, size = sum(each.total for each in selections), sum(each.size for each in selections)
    return max(_BUFFER_BLOCKS, _BUFFER_BLOCKS * BLOCK_BYTES * clips // size)


def _pairings(rows: Rows, columns: PlanColumns, mixture: Mixture, buffer: int) -> tuple[Pairing, ...]:
    """Those of the partners, and then those of the remixed stems."""
    distance = max(buffer, _BUFFER_BLOCKS) // 2
    partners: list[Pairing] = [
        AnyClip(each.name, mixture.pools, distance)
        if each.column is None
        else SameValue(each.name, columns.datasets(), columns.by_clip(columns.kinds(each.column, "Partner")))
        for each in rows.partners
    ]
    remixes: list[Remix] = []
    if rows.stems and rows.stems.remix:
        for name in rows.stems.names:
            remixes.append(Remix(rows.stems.remix, AnyClip(f"stem {name}", mixture.pools, distance), remixes))
    return (*partners, *remixes)
