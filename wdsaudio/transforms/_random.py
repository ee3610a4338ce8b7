"""A user's own random transform of one column."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._base.errors import SettingsError
from . import _arguments as check
from ._base import Transform
from ._clips import as_tensor
from ._work import Work


class Random(Transform):
    """With probability `p`, replaces each clip's value with `function(value, rng)`.

    It works on "audio", or under a mapping on any column. Even in a batch, each clip gets its own call.

    Args:
        function: Takes the value and the clip's `numpy.random.Generator`, and returns the new value. Of
            audio, and of any tensor in a batch, it gets a copy of the real frames and must keep their shape.
        p: The probability that a clip is changed.
    """

    def __init__(self, function: Callable[[Any, np.random.Generator], Any], *, p: float = 1.0) -> None:
        if not callable(function):
            raise SettingsError(f"Random needs a function of (value, rng), not {function!r}.")
        self._function = function
        self._p = check.probability(p)

    def _run(self, work: Work) -> None:
        value, batch, audio = (
            work.require(self._column, self._name),
            work.is_batch,
            work.is_audio(self._column),
        )
        work.hand_over()
        rngs = work.generators(self._name)
        chosen = self._chosen(work, len(rngs))
        if audio or (batch and isinstance(value, torch.Tensor)):
            rows: Any = as_tensor(value if batch else value[None]).clone()
            for row, real in zip(chosen, self._real(work, rows, chosen), strict=True):
                result = torch.as_tensor(self._call(work, real.clone(), rngs[row]), device=real.device)
                if result.shape != real.shape:
                    raise SettingsError(
                        f"The function of Random turned {self._column!r} of {work.subject} from shape "
                        f"{list(real.shape)} into {list(result.shape)}. To change a length, write a "
                        "transform of the whole sample that also sets the lengths."
                    )
                real.copy_(result)
        else:
            rows = list(value) if batch else [value]
            for row in chosen:
                rows[row] = self._call(work, rows[row], rngs[row])
        work.sample[self._column] = rows if batch else rows[0]
        work.private.discard(self._column)

    def _real(self, work: Work, rows: torch.Tensor, chosen: list[int]) -> list[torch.Tensor]:
        if rows.ndim == 1:
            return [rows[row] for row in chosen]
        time = -1 if work.has_time_last(self._column) else 0
        lengths = work.real_frames(self._column, len(rows), rows[0].shape[time])
        return [rows[row].narrow(time, 0, lengths[row]) for row in chosen]

    def _call(self, work: Work, value: Any, rng: np.random.Generator) -> Any:
        result = self._function(value, rng)
        if result is None:
            raise SettingsError(
                f"The function of Random returned None for {self._column!r} of {work.subject}. "
                "Return the column's new value."
            )
        return result
