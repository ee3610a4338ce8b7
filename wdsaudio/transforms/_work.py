"""A clip or a batch on its way through some steps, with what the built-in ones know of it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import SettingsError
from ._generators import Generators

Sample = dict[str, Any]
# Gives uninitialised floats of a shape, as an array and as a tensor.
Allocate = Callable[..., tuple[NDArray[np.float32], torch.Tensor]]

_CONTEXT = ("rng", "sample_rate", "epoch_seed", "audio_fields")


def send(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Host data on a device. From pinned memory, the copy need not wait for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def send_lengths(lengths: NDArray[np.int64], device: torch.device) -> torch.Tensor:
    """On another device they carry their values along, like the lengths that a loader moves there."""
    tensor = send(lengths, device)
    if not tensor.is_cpu:
        vars(tensor)["host_values"] = lengths.ravel().tolist()
    return tensor


def _fresh_memory(*shape: int) -> tuple[NDArray[np.float32], torch.Tensor]:
    array = np.empty(shape, np.float32)
    return array, torch.from_numpy(array)


class Work:
    """Built-in steps update `sample`, once `detach` has made it a copy of the user's dict."""

    def __init__(self, sample: Mapping[str, Any]) -> None:
        self.time_last: set[str] = set()  # Columns that are not audio, yet are [bins, frames].
        self.rows: list[int] | None = None  # Inside OneOf, the rows that chose this branch.
        self.allocate: Allocate = _fresh_memory
        self.before_users_code: Sample | None = None  # The clip as it was when its lengths were last true.
        self.take_back(sample)

    def hand_over(self) -> Sample:
        """The sample, for code that is not built in."""
        if isinstance(self.sample.get("rng"), Generators):
            self.sample["rng"] = list(self.sample["rng"])
        return self.sample

    def take_back(self, sample: Mapping[str, Any]) -> None:
        self.sample: Sample = sample if isinstance(sample, dict) else dict(sample)
        self._is_detached = False
        self.is_batch = isinstance(sample.get("rng", sample.get("key")), list | Generators)
        self.private: set[str] = set()  # Columns whose memory nothing else refers to, so it may be written.
        self.is_untouched = False  # Whether the sample came from a loader and met only built-in steps since.

    def detach(self) -> None:
        if not self._is_detached:
            self.sample, self._is_detached = dict(self.sample), True

    @property
    def subject(self) -> str:
        """How a message names the clip or batch."""
        if self.is_batch:
            return "the batch"
        return f"clip {self.sample['key']!r}" if "key" in self.sample else "the sample"

    def require(self, name: str, user: str) -> Any:
        if name in self.sample:
            return self.sample[name]
        if name in _CONTEXT:
            cure = "A Loader sets it for transform= and batch_transform=; anywhere else, set it yourself."
        else:
            columns = ", ".join(repr(column) for column in self.sample if column not in _CONTEXT)
            cure = f"It has {columns}. Check the name, the Loader's columns= and the order of the transforms."
        raise SettingsError(f"{user} needs {name!r}, which {self.subject} lacks. {cure}")

    def generators(self, user: str) -> list[np.random.Generator]:
        rng = self.require("rng", user)
        return list(rng) if self.is_batch else [rng]

    def is_audio(self, column: str) -> bool:
        return column in self.sample.get("audio_fields", ("audio",))

    def has_time_last(self, column: str) -> bool:
        return column in self.time_last or self.is_audio(column)

    def real_frames(self, column: str, count: int, frames: int) -> list[int]:
        """For each of `count` clips, how many of the column's `frames` come before the padding."""
        name = self._lengths_of(column, frames)
        if name not in self.sample:
            return [frames] * count
        lengths = self.on_host(name)
        if len(lengths) != count or max(lengths) > frames or min(lengths) < 0:
            raise SettingsError(
                f"{column!r} of {self.subject} has {frames} frames, but {name!r} is {lengths}. "
                f"A transform that changes the length must also set {name!r}."
            )
        return lengths

    def _lengths_of(self, column: str, frames: int) -> str:
        """An audio field shares the main audio's lengths only if it has none of its own, and is as wide."""
        own = f"{column}_lengths"
        if not self.is_audio(column) or (column != "audio" and own in self.sample):
            return own
        main_shape = getattr(self.sample.get("audio"), "shape", None)
        return own if main_shape and main_shape[-1] != frames else "lengths"

    def on_host(self, name: str) -> list[int]:
        """A column of lengths as one flat list."""
        value = self.sample[name]
        if not isinstance(value, torch.Tensor):
            lengths: list[int] = [value] if type(value) is int else np.ravel(value).tolist()
            return lengths
        # Reading them back would wait for the device. torch counts writes, except in inference mode.
        known = getattr(value, "host_values", None)
        if known is not None and (self.is_untouched if value.is_inference() else not value._version):
            return list(known)
        return value.tolist() if value.ndim == 1 else value.reshape(-1).tolist()
