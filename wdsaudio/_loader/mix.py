"""`Mix`: a tree of named sources, and how much of each a loader gives."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from .._base.arguments import checked_positive, refuse_if
from .._dataset.dataset import Source

Length = str | Mapping[str, float]


@dataclass(frozen=True)
class Rule:
    """How one level of a mix shares out its draws. With a `column`, its sources are that column's values."""

    weights: dict[str, float] | None = None
    temperature: float | None = None
    repeats: dict[str, float] | None = None
    unit: Length = "clips"
    tags: dict[str, dict[str, Any]] = field(default_factory=dict)
    column: str | None = None

    def require_names(self, names: Collection[str]) -> None:
        known, listed = set(names), f"{list(names)[:20]}{' and more' * (len(names) > 20)}"
        for argument in ("weights", "repeats", "tags"):
            unknown = [name for name in getattr(self, argument) or () if name not in known]
            refuse_if(unknown, f"{argument} names {unknown[:5]}, but the sources here are {listed}.")
        missing = [name for name in names if name not in self.weights] if self.weights else []
        refuse_if(missing, f"weights lacks {missing[:5]}. Give every source a weight; 0 leaves it out.")


class Mix:
    """Named sources, and the share that each has of what a `Loader` gives. A source may be another `Mix`.

    Every source gives all its clips before any comes again, to within the reach of the shuffle. With none of
    `weights`, `temperature` and `repeats`, an epoch holds each clip once. `batch["source_name"]` names each
    row's source, with a slash between the levels: `"emilia/de"`.

    Args:
        sources: For each name, a `Mix` or anything that a `Loader` takes as its source.
        weights: For each name, its share of what the model gets, after cropping. 0 leaves it out.
        temperature: In place of `weights`: shares of the stored sizes to the power `1 / temperature`.
        repeats: In place of `weights`: for some names, how often each clip comes in an epoch.
        unit: What shares and sizes count: `"seconds"`, `"clips"`, or a length as `Loader` takes it.
        tags: For some names, columns that every clip below that name gets, such as `{"task": "transcribe"}`.
            Clips without a tag get None.
    """

    def __init__(
        self,
        sources: "Mapping[str, Source | Mix]",
        *,
        weights: Mapping[str, float] | None = None,
        temperature: float | None = None,
        repeats: Mapping[str, float] | None = None,
        unit: Length = "seconds",
        tags: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        refuse_if(
            not (isinstance(sources, Mapping) and sources and all(isinstance(n, str) and n for n in sources)),
            f'Mix takes a dict from names to sources, as in Mix({{"libri": "shards/"}}); got {sources!r}.',
        )
        self._sources: Any = dict(sources)
        self._rule = _checked_rule(weights, temperature, repeats, unit, tags, None)
        self._rule.require_names(self._sources)

    @classmethod
    def by(
        cls,
        source: Source,
        column: str,
        *,
        weights: Mapping[Any, float] | None = None,
        temperature: float | None = None,
        repeats: Mapping[Any, float] | None = None,
        unit: Length = "seconds",
        tags: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> "Mix":
        """A mix with a source for each value of a column, named by that value.

        Args:
            source: Anything that a `Loader` takes as its source, but for a `Mix`.
            column: Every clip must have a value in it. `"label"` gives the classes, and a clip of several
                counts for its rarest.
            weights: As for `Mix`, by value.
            temperature: As for `Mix`.
            repeats: As for `Mix`, by value.
            unit: As for `Mix`.
            tags: As for `Mix`, by value.
        """
        refuse_if(isinstance(source, Mix), "Mix.by divides a dataset, and not a Mix. Put it inside the Mix.")
        refuse_if(not isinstance(column, str), f"Mix.by needs the name of a column; got {column!r}.")
        mix = cls.__new__(cls)
        mix._sources, mix._rule = source, _checked_rule(weights, temperature, repeats, unit, tags, column)
        return mix

    def __repr__(self) -> str:
        rule = self._rule
        given = {name: getattr(rule, name) for name in ("weights", "temperature", "repeats", "unit", "tags")}
        shown = "".join(
            f", {name}={value!r}" for name, value in given.items() if value and value != "seconds"
        )
        if rule.column:
            return f"Mix.by({self._sources!r}, {rule.column!r}{shown})"
        return f"Mix({self._sources!r}{shown})"


def checked_temperature(name: str, value: Any) -> float:
    refuse_if(checked_positive(name, value) < 0.1, f"{name} must be at least 0.1; got {value}.")
    return float(value)


def checked_length(name: str, value: Any) -> Length:
    """The name of a column, or a weighted sum of such and of "seconds"."""
    if isinstance(value, str):
        return value
    refuse_if(
        not (isinstance(value, Mapping) and value and all(isinstance(column, str) for column in value)),
        f'{name} takes the name of a column, or a weighted sum such as {{"seconds": 50, "text_tokens": 1}}; '
        f"got {value!r}.",
    )
    return {
        column: checked_positive(f"The weight of {column!r} in {name}", each, 1e6)
        for column, each in value.items()
    }


def _checked_rule(weights: Any, temperature: Any, repeats: Any, unit: Any, tags: Any, column: Any) -> Rule:
    refuse_if(
        sum(each is not None for each in (weights, temperature, repeats)) > 1,
        "A Mix takes one of weights, temperature and repeats. To have two, put one Mix inside another.",
    )
    refuse_if(
        not isinstance(tags, Mapping | None)
        or not all(
            isinstance(own, Mapping) and all(isinstance(name, str) for name in own)
            for own in (tags or {}).values()
        ),
        f'tags takes a dict of columns for each name, as in {{"libri": {{"task": "asr"}}}}; got {tags!r}.',
    )
    rule = Rule(
        _numbers("weights", weights),
        None if temperature is None else checked_temperature("temperature", temperature),
        _numbers("repeats", repeats),
        checked_length("unit", unit),
        {str(name): dict(own) for name, own in (tags or {}).items()},
        column,
    )
    refuse_if(rule.weights is not None and not any(rule.weights.values()), "weights needs a weight above 0.")
    return rule


def _numbers(argument: str, given: Any) -> dict[str, float] | None:
    if given is None:
        return None
    refuse_if(
        not isinstance(given, Mapping)
        or not all(isinstance(value, Real) and 0 <= float(value) < math.inf for value in given.values()),
        f"{argument} takes a dict from names to numbers of 0 or more; got {given!r}.",
    )
    return {str(name): float(value) for name, value in given.items()}
