"""How many clips an epoch draws from each dataset or class."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from .._base.arguments import positive, refuse, whole
from .._base.hashing import Ints
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from . import SOURCE_SHIFT, Share, apportion, block_bounds


@dataclass(frozen=True)
class Mixing:
    num_samples: int | None
    weights: list[float] | None
    temperature: float | None
    balance: bool

    @classmethod
    def checked(
        cls,
        dataset: Dataset,
        num_samples: int | None,
        weights: Sequence[float] | None,
        temperature: float | None,
        balance: bool,
    ) -> "Mixing":
        sources = len(dataset._selections)
        if weights is not None:
            refuse(temperature is not None or balance, "weights goes with neither temperature nor balance.")
            weights = list(weights)
            refuse(
                len(weights) != sources
                or not all(isinstance(weight, Real) and 0 <= weight < np.inf for weight in weights)
                or not any(weights),
                f"weights needs a number of 0 or more for each of the {sources} datasets; got {weights!r}.",
            )
        if temperature is not None:
            refuse(
                sources == 1 and not balance,
                "temperature evens out several datasets, or the classes with balance=True. This has neither.",
            )
            refuse(
                positive("temperature", temperature) < 0.1,
                f"temperature must be at least 0.1; got {temperature}.",
            )
        refuse(
            balance and any(selection.index.schema.label_kind == "none" for selection in dataset._selections),
            "balance=True needs class labels in every dataset.",
        )
        return cls(
            None if num_samples is None else whole("num_samples", num_samples, 1, 2**40),
            None if weights is None else [float(weight) for weight in weights],
            None if temperature is None else float(temperature),
            bool(balance),
        )

    def shares(self, selections: Sequence[Selection]) -> list[Share]:
        bounds = [
            block_bounds(each.index) + (source << SOURCE_SHIFT) for source, each in enumerate(selections)
        ]
        pools: list[tuple[Ints, Ints | None]] = [
            (edges, None if each.clips is None else each.clips + edges[0])
            for edges, each in zip(bounds, selections, strict=True)
        ]
        if self.balance:
            all_bounds = np.concatenate(bounds)
            pools = [(all_bounds, clips) for clips in _clips_by_class(selections)]
        sizes = [int(edges[-1] - edges[0]) if clips is None else len(clips) for edges, clips in pools]
        power = 1 / self.temperature if self.temperature else 0 if self.balance else 1
        weights = self.weights or [size**power if size else 0 for size in sizes]
        quotas = apportion(self.num_samples or sum(sizes), weights)
        for number, (size, weight, quota) in enumerate(zip(sizes, weights, quotas, strict=True)):
            refuse(weight and not size, f"Dataset {number} has no clips left, so its weight must be 0.")
            refuse(
                weight and not quota,
                f"An epoch of {sum(quotas)} clips is too short to hold even one clip of "
                f"{'each class' if self.balance else f'dataset {number}'}. Raise num_samples.",
            )
        return [Share(*pool, quota) for pool, quota in zip(pools, quotas, strict=True)]


def _clips_by_class(selections: Sequence[Selection]) -> list[Ints]:
    """Classes are matched by name, and a clip of several counts for its rarest."""
    names = sorted({name for each in selections for name in each.index.schema.labels})
    ids = {name: number for number, name in enumerate(names)}
    owners, classes = [], []
    for source, each in enumerate(selections):
        clips, labels = each.label_pairs()
        owners.append(clips + (source << SOURCE_SHIFT))
        # The last entry serves label -1: clips with no class are a class of their own.
        classes.append(np.array([*(ids[name] for name in each.index.schema.labels), len(ids)])[labels])
    owner, label = np.concatenate(owners), np.concatenate(classes)
    rarest_first = np.lexsort((label, np.bincount(label)[label], owner))
    chosen = rarest_first[np.diff(owner[rarest_first], prepend=-1) != 0]
    chosen = chosen[np.argsort(label[chosen], kind="stable")]
    return np.split(owner[chosen], np.flatnonzero(np.diff(label[chosen])) + 1)
