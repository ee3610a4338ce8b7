"""Applying `transform` and `batch_transform`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.errors import SettingsError
from .._dataset.columns import CONTEXT_KEYS
from ..transforms._compose import as_transform
from .cropping import Draws

Sample = dict[str, Any]


class Transforming:
    def __init__(self, transform: Any, batch_transform: Any) -> None:
        self._transform: Callable[[Sample], Sample] | None = (
            None if transform is None else as_transform(transform)
        )
        self._batch_transform = None if batch_transform is None else as_transform(batch_transform)

    def for_workers(self) -> "Transforming":
        """A copy without what only the training thread runs, which need not pickle."""
        return Transforming(self._transform, None)

    @property
    def needs_samples(self) -> bool:
        return self._transform is not None

    def of_sample(self, sample: Sample) -> Sample:
        if self._transform is None:
            return sample
        if "audio" not in sample:
            return self._transform(sample)
        width, length = sample["audio"].shape[-1], sample.get("lengths")
        sample = self._transform(sample)
        shape = getattr(sample.get("audio"), "shape", ())
        if shape and shape[-1] != width and length is not None and sample.get("lengths") == length:
            # The transform changed the audio's length and left "lengths" behind.
            sample["lengths"] = shape[-1] if length == width else min(length, shape[-1])
        return sample

    def in_training_thread(self, batch: Any, context: dict[str, Any], draws: Draws) -> Any:
        if self._batch_transform is None:
            return batch
        if not isinstance(batch, dict):
            raise SettingsError(
                f"batch_transform needs a dict, and collate_fn returned a {type(batch).__name__}. "
                "Return a dict, or use Collate(as_tuple=...), which makes its tuple afterwards."
            )
        # A second stream for each clip, so that it does not repeat the draws of `transform`.
        generators = [np.random.default_rng([draw, 1]) for draw in draws.tolist()]
        changed = self._batch_transform(batch | context | {"rng": generators})
        return {name: value for name, value in changed.items() if name not in CONTEXT_KEYS or name in batch}
