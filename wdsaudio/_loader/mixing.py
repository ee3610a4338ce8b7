"""From a tree of sources to its leaves: their clips, and how many of each an epoch draws."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import Ints, seed_of
from .._plan.clips import (
    CLIP_MASK,
    SOURCE_SHIFT,
    ByDataset,
    FlatLookup,
    Lookup,
    bounds_of,
    pieces,
    stable_order,
)
from .._plan.lengths import Speeds
from .._plan.mixture import Mixture
from .._plan.pools import Pools
from .._plan.weighted import ClipMixture
from .columns import PlanColumns
from .measures import Measures
from .mix import Length, Rule
from .sources import Branch, has_classes

Floats = NDArray[np.float64]


class _Level(NamedTuple):
    """One rule, and the leaves of its sources."""

    rule: Rule
    path: str
    names: list[str]
    bounds: Ints  # Of each source's leaves.


class Leaves:
    """The leaves of a tree, in its order, as pools. Without `named`, a column's values are only numbered."""

    def __init__(self, tree: Branch, columns: PlanColumns, measures: Measures, named: bool) -> None:
        self._columns, self._measures, self._named = columns, measures, named
        self.names: list[str] = []
        self.tags: list[dict[str, Any]] = []
        self._levels: list[_Level] = []  # Each after those below it.
        # Each leaf or column: its datasets, and for a column the clips value by value, and their counts.
        self._parts: list[tuple[range, tuple[Ints, Ints] | None]] = []
        self._sums: dict[tuple[str, bool], Floats] = {}
        self._add(tree, "", {})
        refuse_if(
            len(set(self.names)) < len(self.names),
            "Two sources of the Mix come to the same name. Use names without a slash.",
        )
        self.pools = self._pools()

    @cached_property
    def draws(self) -> Floats:
        """Each leaf's draws in an epoch of the default length."""
        sizes = self.pools.sizes.astype(np.float64)
        draws = sizes.copy()
        for level in self._levels:
            own, rule = slice(level.bounds[0], level.bounds[-1]), level.rule
            if rule.weights is None and rule.temperature is None:
                repeats = [(rule.repeats or {}).get(name, 1) for name in level.names]
                draws[own] *= np.repeat(repeats, np.diff(level.bounds))
                continue
            given = _by_source(level, draws / np.maximum(sizes, 1) * self._sum(rule.unit, stored=False))
            weights = self.weights(level, draws > 0)
            for source in np.flatnonzero((weights > 0) & (given == 0))[:1].tolist():
                raise self._counts_for_nothing(level, source)
            draws[own] *= np.repeat(weights / np.where(given > 0, given, 1), np.diff(level.bounds))
            if total := math.fsum(draws[own]):
                draws[own] *= sizes[own][draws[own] > 0].sum() / total
        refuse_if(not draws.any(), "The Mix has no clip to give. Raise some source's repeats above 0.")
        return draws

    def weights(self, level: _Level | None = None, drawn: Any = True) -> Floats:
        """Those of a level's sources, by default the top one's. A temperature counts the leaves `drawn`."""
        level = level or self._levels[-1]
        rule = level.rule
        if rule.weights is not None:
            return np.array([rule.weights[name] for name in level.names])
        stored = _by_source(level, self._sum(rule.unit, stored=True) * drawn).tolist()
        clips, power = _by_source(level, self.pools.sizes * drawn).tolist(), 1 / (rule.temperature or 1)
        # A source with clips but no size keeps a weight, so that it is refused and not lost in silence.
        return np.array(
            [(size or 1) ** power if some else 0 for size, some in zip(stored, clips, strict=True)]
        )

    def record(self) -> None:
        """Keeps a hash of all that was read to settle the leaves and their draws, for the state."""
        values = [array for _, part in self._parts for array in part or ()]
        if self._named:
            self._columns.record("mix", *values, *self._sums.values())
        elif values:
            self._columns.record("balance", values[0], values[1][values[1] > 0])

    def fingerprints(self) -> dict[str, str]:
        """For each leaf, a hash of its clips that is the same in any mix."""
        found = []
        for datasets, part in self._parts:
            selections = [self._columns.selections[number] for number in datasets]
            data = seed_of(*(f"{each.index.content_id}:{each.choice_id}" for each in selections))
            ids = np.split(part[0] - (datasets[0] << SOURCE_SHIFT), np.cumsum(part[1][:-1])) if part else []
            found += [xxhash.xxh3_64_intdigest(own.astype("<i8").data, data) for own in ids] or [data]
        return {name: f"{hashed >> 32:08x}" for name, hashed in zip(self.names, found, strict=True)}

    def lookup(self) -> Lookup:
        """Each clip's leaf."""
        totals = [each.total for each in self._columns.selections]
        if all(part is None for _, part in self._parts):
            return ByDataset(np.repeat(np.arange(len(self.names)), [len(each) for each, _ in self._parts]))
        leaves, firsts = (
            np.zeros(sum(totals), np.min_scalar_type(len(self.names))),
            bounds_of(np.array(totals)),
        )
        line, ends = self.pools.line(), np.cumsum(self.pools.sizes)
        for places in pieces(line.count):
            clips = line.clips(places)
            leaves[firsts[clips >> SOURCE_SHIFT] + (clips & CLIP_MASK)] = np.searchsorted(
                ends, places, "right"
            )
        return FlatLookup(leaves.view, totals)

    def _add(self, branch: Branch, path: str, tags: dict[str, Any]) -> None:
        rule, bounds = branch.rule, [len(self.names)]
        if rule is None or rule.column:
            part, names = self._divided(branch.datasets, rule.column) if rule and rule.column else (None, [])
            self._parts.append((branch.datasets, part))
            if rule is None:
                self.names.append(path.removesuffix("/"))
                self.tags.append(tags)
                return
            rule.require_names(names)
            self.names += [path + name for name in names]
            self.tags += [tags | rule.tags[name] if name in rule.tags else tags for name in names]
            bounds = list(range(bounds[0], len(self.names) + 1))
        else:
            names = [each.name for each in branch.branches]
            for each in branch.branches:
                self._add(each, f"{path}{each.name}/", tags | rule.tags.get(each.name, {}))
                bounds.append(len(self.names))
        self._levels.append(_Level(rule, path, names, np.array(bounds)))

    def _divided(self, datasets: range, column: str) -> tuple[tuple[Ints, Ints], list[str]]:
        """The datasets' clips value by value, how many each value has, and the values' names."""
        own = PlanColumns([self._columns.selections[number] for number in datasets])
        refuse_if(not len(own.dataset), f"Mix.by has no clips left to divide by {column!r}. Take it out.")
        by_class = column == "label" and has_classes(own.dataset)
        values = own.rarest_classes() if by_class else own.kinds(column, "Mix.by" if self._named else None)
        sizes = np.bincount(values)
        present = np.flatnonzero(sizes)
        names = list(map(str, present.tolist()))
        if self._named:
            found = own.class_names()[present] if by_class else own.first_values(column, values)
            by_name = sorted(range(len(present)), key=lambda at: str(found[at]))
            names, present = [str(found[at]) for at in by_name], present[by_name]
            places = np.zeros(len(sizes), np.int64)
            places[present] = np.arange(len(present))
            values = places[values]
        return (own.ids()[stable_order(values)] + (datasets[0] << SOURCE_SHIFT), sizes[present]), names

    def _pools(self) -> Pools:
        columns = self._columns
        if all(part is None for _, part in self._parts):
            pools = columns.datasets()
            return replace(pools, blocks=np.add.reduceat(pools.blocks, [each[0] for each, _ in self._parts]))
        ids, sizes = [], []
        for datasets, part in self._parts:
            if part is None:
                whole = PlanColumns([columns.selections[number] for number in datasets]).ids()
                part = whole + (datasets[0] << SOURCE_SHIFT), np.array([len(whole)])
            ids.append(part[0])
            sizes.append(part[1])
        return Pools.of_lists(
            columns.bounds, np.concatenate(ids) if ids[1:] else ids[0], np.concatenate(sizes)
        )

    def _sum(self, unit: Length, stored: bool) -> Floats:
        """Each leaf's size in a unit: as stored, or as the model gets it when every clip comes once."""
        if unit == "clips":
            return self.pools.sizes.astype(np.float64)
        measures = self._measures
        audio = replace(measures.audio, speeds=Speeds((1,), 0), max_frames=None) if stored else measures.audio
        if (
            key := (repr(unit), stored and (audio, None) != (measures.audio, measures.fit.frames))
        ) not in self._sums:
            measure: Callable[[Ints, int], Ints] = audio.real if stored else measures.fit.mean
            if unit != "seconds":
                measure = measures.lengths(unit, audio).real
            line, firsts, sums = (
                self.pools.line(),
                bounds_of(self.pools.sizes),
                np.zeros(len(self.names), np.int64),
            )
            for places in pieces(line.count):
                clips = line.clips(places)
                first, last = np.searchsorted(firsts, places[[0, -1]], side="right") - 1
                owners = first + np.flatnonzero(self.pools.sizes[first : last + 1])
                for epoch in range(audio.period):
                    sums[owners] += np.add.reduceat(
                        measure(clips, epoch), np.maximum(firsts[owners] - places[0], 0)
                    )
            self._sums[key] = sums / audio.period
        return self._sums[key]

    def _counts_for_nothing(self, level: _Level, source: int) -> SettingsError:
        name, unit = level.path + level.names[source], level.rule.unit
        if not _by_source(level, self.pools.sizes)[source]:
            shown = repr(name) if self._named else f"Dataset {name}"
            return SettingsError(f"{shown} has no clips left, so its weight must be 0.")
        return SettingsError(
            f"The source {name!r} would count for nothing in unit={unit!r}, so it can have no share of that. "
            'Give its Mix unit="clips", or a length that it has, such as unit={"seconds": 50, "tokens": 1}.'
        )


def _by_source(level: _Level, values: NDArray[Any]) -> Floats:
    """Sums of a value for each leaf."""
    sums: Floats = np.add.reduceat(values[: level.bounds[-1]], level.bounds[:-1])
    return sums


def by_clip_weights(columns: PlanColumns, name: str, count: int, seed: int, shuffle: bool) -> Mixture:
    weights = columns.dataset.column(name)
    refuse_if(
        weights.dtype.kind not in "biuf" or weights.ndim != 1 or (name == "label" and columns.dataset.labels),
        f"weights={name!r} needs a column of numbers. To even out its values, say balance={name!r}.",
    )
    weights = weights.astype(np.float64, copy=False)
    if len(unfit := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise SettingsError(
            f"weights={name!r} needs a number of 0 or more for every clip, and {len(unfit):,} have none, "
            f"such as {columns.dataset.select(unfit[:1]).column('key')[0]!r}. Correct them with annotate, "
            "or leave them out with Dataset.filter.",
        )
    refuse_if(not weights.any(), f"weights={name!r} is 0 for every clip, so none could be drawn.")
    columns.record("weights", weights)
    if weights.all():
        return ClipMixture(columns.datasets(), weights, count, seed, shuffle)
    ids = columns.ids()[weights > 0]
    pools = Pools.of_lists(columns.bounds, ids, np.array([len(ids)]))
    return ClipMixture(pools, weights[weights > 0], count, seed, shuffle)
