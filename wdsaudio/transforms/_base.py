"""What every built-in transform shares: the column it works on, and reading a sample with clear errors."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

from .._base.errors import SettingsError

Sample = dict[str, Any]

_CONTEXT = ("rng", "sample_rate", "epoch_seed", "audio_fields")


def is_batch(sample: Mapping[str, Any]) -> bool:
    return isinstance(sample.get("rng", sample.get("key")), list)


def subject(sample: Mapping[str, Any]) -> str:
    """How a message names the clip or batch."""
    if is_batch(sample):
        return "the batch"
    return f"clip {sample['key']!r}" if "key" in sample else "the sample"


def require(sample: Mapping[str, Any], name: str, user: str) -> Any:
    if name in sample:
        return sample[name]
    if name in _CONTEXT:
        cure = "A Loader sets it for transform= and batch_transform=; anywhere else, set it yourself."
    else:
        columns = ", ".join(repr(column) for column in sample if column not in _CONTEXT)
        cure = f"It has {columns}. Check the name, the Loader's columns= and the order of the transforms."
    raise SettingsError(f"{user} needs {name!r}, which {subject(sample)} lacks. {cure}")


def is_audio(sample: Mapping[str, Any], column: str) -> bool:
    return column in sample.get("audio_fields", ("audio",))


class Transform:
    """Reads one column and returns a new dict. The dict it was given, and its values, stay as they were."""

    _column = "audio"
    _output: str | None = None  # None: the result replaces the column.
    _p = 1.0

    def __call__(self, sample: Mapping[str, Any]) -> Sample:
        require(sample, self._column, self._name)
        return {**sample, **self._changes(sample)}

    def _changes(self, sample: Mapping[str, Any]) -> Sample:
        raise NotImplementedError

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _on(self, column: str) -> Self:
        bound = copy(self)
        bound._column = column
        return bound

    def _generators(self, sample: Mapping[str, Any]) -> list[Any]:
        rng = require(sample, "rng", self._name)
        return list(rng) if is_batch(sample) else [rng]

    def _chosen(self, sample: Mapping[str, Any], count: int) -> list[int]:
        """The rows that the probability selects."""
        if self._p == 1:
            return list(range(count))
        return [row for row, rng in enumerate(self._generators(sample)) if rng.random() < self._p]
