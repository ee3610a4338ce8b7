"""A loader's source, opened: its datasets, and the tree of names over them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from typing import Any

from .._base.arguments import refuse_if
from .._base.threads import map_reads
from .._dataset.dataset import Dataset, Source
from .._dataset.sources import names_tars
from .._storage import is_url
from .mix import Mix, Rule
from .settings import Sampling

_OPENED_AT_ONCE = 16


@dataclass(frozen=True)
class Branch:
    """A named source. It is a leaf unless it has a rule."""

    name: str
    datasets: range  # Its place among the loader's selections.
    rule: Rule | None = None
    branches: tuple["Branch", ...] = ()  # None under a rule with a column.

    def description(self) -> list[Any]:
        """All that decides its shares, as plain data."""
        rule = self.rule and [self.rule.weights, self.rule.temperature, self.rule.repeats, self.rule.unit]
        column = self.rule and self.rule.column
        return [self.name, len(self.datasets), rule, column, [each.description() for each in self.branches]]


def opened(source: Source | Mix, storage_options: Mapping[str, Any] | None) -> tuple[Dataset, Branch]:
    """All datasets as one, and their tree. A list has no rule, and a branch for each of its places."""
    is_list = isinstance(source, list | tuple) and not all(map(_is_tar, source))
    items: list[Any] = list(_leaves(source) if isinstance(source, Mix) else source if is_list else [source])  # type: ignore[arg-type]
    refuse_if(
        any(isinstance(item, Mix) for item in items),
        "A Mix cannot stand in a list. Put it in another Mix, with a name for each source.",
    )
    open_one = partial(Dataset, storage_options=storage_options)
    are_remote = sum(isinstance(item, str) and is_url(item) for item in items) > 1
    datasets = list(map_reads(open_one, items, _OPENED_AT_ONCE) if are_remote else map(open_one, items))
    sizes = [len(each._selections) for each in datasets]
    if not is_list and not isinstance(source, Mix):
        sizes = [1] * sizes[0]  # A pattern or a Dataset stands for the list of its datasets.
    ends = [0]

    def branch(name: str, item: Any) -> Branch:
        first, branches = ends[-1], []
        if isinstance(item, Mix) and not item._rule.column:
            branches = [branch(*each) for each in item._sources.items()]
        else:
            ends.append(first + sizes[len(ends) - 1])
        return Branch(
            name, range(first, ends[-1]), item._rule if isinstance(item, Mix) else None, (*branches,)
        )

    if isinstance(source, Mix):
        return Dataset(datasets), branch("", source)
    places = tuple(branch(str(place), None) for place in range(len(sizes)))
    return Dataset(datasets), Branch("", range(ends[-1]), None, places)


def as_mix(places: Branch, dataset: Dataset, sampling: Sampling) -> Branch | None:
    """The mix that `weights`, `temperature`, `balance` and `num_samples` stand for, if they stand for one."""
    count, weights, temperature = len(places.datasets), sampling.weights, sampling.temperature
    each_dataset = tuple(Branch(str(number), range(number, number + 1)) for number in range(count))
    if sampling.balance:
        refuse_if(
            sampling.balance is True and not has_classes(dataset),
            'balance=True needs class labels in every dataset. For another column, say balance="speaker".',
        )
        column = "label" if sampling.balance is True else str(sampling.balance)
        return Branch("", places.datasets, Rule(temperature=temperature or math.inf, column=column))
    if isinstance(weights, list):
        branches = each_dataset if len(weights) == count else places.branches
        refuse_if(
            len(weights) != len(branches),
            f"weights needs a number of 0 or more for each of the {len(branches)} datasets, or the name of a "
            f"column; got {weights!r}.",
        )
        by_name = {branch.name: weight for branch, weight in zip(branches, weights, strict=True)}
        return replace(places, rule=Rule(by_name), branches=branches)
    refuse_if(
        temperature and count == 1,
        "temperature evens out several datasets, or the classes with balance=True. This has neither.",
    )
    if weights is None and (temperature or sampling.num_samples):
        return replace(places, rule=Rule(temperature=temperature), branches=each_dataset)
    return None


def has_classes(dataset: Dataset) -> bool:
    return all(selection.schema.label_kind != "none" for selection in dataset._selections)


def _leaves(mix: Mix) -> Iterator[Source]:
    for item in [mix._sources] if mix._rule.column else mix._sources.values():
        yield from _leaves(item) if isinstance(item, Mix) else [item]


def _is_tar(item: Any) -> bool:
    """Bare tars in a list are one dataset together."""
    return isinstance(item, str | PathLike) and names_tars(fspath(item))
