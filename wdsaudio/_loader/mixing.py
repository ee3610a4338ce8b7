"""The settings that say how many clips an epoch draws from each dataset, class or clip."""

from dataclasses import dataclass

import numpy as np

from .._base.arguments import refuse
from .._base.errors import SettingsError
from .._dataset.dataset import Dataset
from .._plan.clips import stable_order
from .._plan.mixture import Mixture, PoolMixture
from .._plan.pools import Pools
from .._plan.quotas import apportion
from .._plan.weighted import ClipMixture
from .columns import PlanColumns
from .settings import Sampling


@dataclass(frozen=True)
class Mixing:
    """The arguments of `Sampling` that choose an epoch's clips, checked against the data."""

    num_samples: int | None
    weights: list[float] | str | None
    temperature: float | None
    balance: bool | str

    @classmethod
    def checked(cls, dataset: Dataset, sampling: Sampling) -> "Mixing":
        sources, weights, balance = len(dataset._selections), sampling.weights, sampling.balance
        classed = all(selection.schema.label_kind != "none" for selection in dataset._selections)
        balance = (balance == "label" and classed) or balance
        refuse(
            isinstance(weights, list) and len(weights) != sources,
            f"weights needs a number of 0 or more for each of the {sources} datasets, or the name of a "
            f"column; got {weights!r}.",
        )
        refuse(
            sampling.temperature and sources == 1 and not balance,
            "temperature evens out several datasets, or the classes with balance=True. This has neither.",
        )
        refuse(
            balance is True and not classed,
            'balance=True needs class labels in every dataset. For another column, say balance="speaker".',
        )
        return cls(sampling.num_samples, weights, sampling.temperature, balance)

    @property
    def by_clip(self) -> bool:
        return isinstance(self.weights, str)

    def mixture(
        self, columns: PlanColumns, seed: int, shuffle: bool, longest_run: int, order: int
    ) -> Mixture:
        count = self.num_samples or len(columns.dataset)
        if isinstance(self.weights, str):
            return _by_clip(columns, self.weights, count, seed, shuffle)
        pools = self._classes(columns) if self.balance else columns.datasets()
        sizes = pools.sizes.tolist()
        power = 1 / self.temperature if self.temperature else 0 if self.balance else 1
        weights = self.weights or [size**power if size else 0 for size in sizes]
        for number, (size, weight, quota) in enumerate(
            zip(sizes, weights, apportion(count, weights), strict=True)
        ):
            if weight and not (size and quota):
                refuse(not size, f"Dataset {number} has no clips left, so its weight must be 0.")
                each = f"each {'class' if self.balance is True else repr(self.balance)}"
                raise SettingsError(
                    f"An epoch of {count} clips is too short to hold even one clip of "
                    f"{each if self.balance else f'dataset {number}'}. Raise num_samples.",
                )
        return PoolMixture(pools, weights, count, seed, shuffle, longest_run, order)

    def _classes(self, columns: PlanColumns) -> Pools:
        classes = columns.kinds(self.balance) if isinstance(self.balance, str) else columns.rarest_classes()
        order = stable_order(classes)
        ids, sizes = columns.ids()[order], np.bincount(classes)
        columns.record("balance", ids, sizes[sizes > 0])
        return Pools.of_lists(columns.bounds, ids, sizes[sizes > 0])


def _by_clip(columns: PlanColumns, name: str, count: int, seed: int, shuffle: bool) -> Mixture:
    weights = columns.dataset.column(name)
    refuse(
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
    refuse(not weights.any(), f"weights={name!r} is 0 for every clip, so none could be drawn.")
    columns.record("weights", weights)
    if weights.all():
        return ClipMixture(columns.datasets(), weights, count, seed, shuffle)
    ids = columns.ids()[weights > 0]
    pools = Pools.of_lists(columns.bounds, ids, np.array([len(ids)]))
    return ClipMixture(pools, weights[weights > 0], count, seed, shuffle)
