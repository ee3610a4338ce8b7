"""A clip or a batch on its way through some steps, with what the built-in ones know of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.errors import SettingsError
from ._generators import Generators

Sample = dict[str, Any]

_CONTEXT = ("rng", "sample_rate", "epoch_seed", "audio_fields")


def send(array: np.ndarray[Any, Any], device: torch.device) -> torch.Tensor:
    """Host data on a device. From pinned memory, the copy need not wait for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class _HostCopy(NamedTuple):
    tensor: torch.Tensor
    version: int | None  # Counts writes to the tensor, except in inference mode.
    lengths: list[int]


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


class Work:
    """Built-in steps update `sample`, which is a copy of the dict that was given."""

    def __init__(self, sample: Mapping[str, Any]) -> None:
        self.time_last: set[str] = set()  # Columns that are not audio, yet are [bins, frames].
        self.rows: list[int] | None = None  # Inside OneOf, the rows that chose this branch.
        self._host_copies: dict[str, _HostCopy] = {}
        self.take_back(sample)

    def hand_over(self) -> Sample:
        """The sample, for code that is not built in."""
        if isinstance(self.sample.get("rng"), Generators):
            self.sample["rng"] = list(self.sample["rng"])
        return self.sample

    def take_back(self, sample: Mapping[str, Any]) -> None:
        self.sample = dict(sample)
        self.is_batch = isinstance(sample.get("rng", sample.get("key")), list | Generators)
        self.private: set[str] = set()  # Columns whose memory nothing else refers to, so it may be written.
        self._host_copies = {
            name: copy for name, copy in self._host_copies.items() if copy.version is not None
        }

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

    def remember(self, name: str, lengths: Sequence[int]) -> None:
        """Spares reading a column of lengths back from its device, for as long as it stays as it is."""
        tensor = self.sample[name]
        self._host_copies[name] = _HostCopy(tensor, _version(tensor), list(lengths))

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
        copy = self._host_copies.get(name)
        if copy is None or copy.tensor is not value or copy.version != _version(value):
            self.remember(name, value.tolist() if value.ndim == 1 else value.reshape(-1).tolist())
        return self._host_copies[name].lengths
