"""A user's own random transform of one column."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .._base.errors import SettingsError
from . import _arguments as check
from ._base import Sample, Transform, is_audio, is_batch, subject
from ._clips import real_frames


class Random(Transform):
    """With probability `p`, replaces each clip's value with `function(value, rng)`.

    Of audio, and of any tensor in a batch, the function gets a copy of the real frames and keeps their shape.
    """

    def __init__(self, function: Callable[[Any, np.random.Generator], Any], *, p: float = 1.0) -> None:
        if not callable(function):
            raise SettingsError(f"Random needs a function of (value, rng), not {function!r}.")
        self._function = function
        self._p = check.probability(p)

    def _changes(self, sample: Mapping[str, Any]) -> Sample:
        value, batch, audio = sample[self._column], is_batch(sample), is_audio(sample, self._column)
        rngs = self._generators(sample)
        chosen = self._chosen(sample, len(rngs))
        if audio or (batch and isinstance(value, torch.Tensor)):
            rows: Any = torch.as_tensor(value if batch else value[None]).clone()
            for row, real in zip(chosen, self._real(sample, rows, chosen), strict=True):
                result = torch.as_tensor(self._call(sample, real.clone(), rngs[row]))
                if result.shape != real.shape:
                    raise SettingsError(
                        f"The function of Random turned {self._column!r} of {subject(sample)} from shape "
                        f"{list(real.shape)} into {list(result.shape)}. To change a length, write a "
                        "transform of the whole sample that also sets the lengths."
                    )
                real.copy_(result)
        else:
            rows = list(value) if batch else [value]
            for row in chosen:
                rows[row] = self._call(sample, rows[row], rngs[row])
        return {self._column: rows if batch else rows[0]}

    def _real(self, sample: Mapping[str, Any], rows: torch.Tensor, chosen: list[int]) -> list[torch.Tensor]:
        if rows.ndim == 1:
            return [rows[row] for row in chosen]
        time = -1 if is_audio(sample, self._column) else 0
        lengths = real_frames(sample, self._column, len(rows), rows[0].shape[time])
        return [rows[row].narrow(time, 0, lengths[row]) for row in chosen]

    def _call(self, sample: Mapping[str, Any], value: Any, rng: np.random.Generator) -> Any:
        result = self._function(value, rng)
        if result is None:
            raise SettingsError(
                f"The function of Random returned None for {self._column!r} of {subject(sample)}. "
                "Return the column's new value."
            )
        return result
