"""Resuming Hugging Face's Trainer. It needs that package, so only `wdsaudio.transformers` imports this."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import transformers
from transformers.trainer_callback import ExportableState

from .._base.errors import StateError
from .._loader.loader import Loader


class _LoaderPosition(transformers.TrainerCallback, ExportableState):
    """Keeps the loader's state in checkpoints. Its name is a key in trainer_state.json, so it must stay."""

    position: dict[str, Any] | None = None
    _after_last_step: Callable[[], dict[str, Any]] | None = None  # A mix's state takes milliseconds to make.

    def state(self) -> dict[str, Any]:
        position = self._after_last_step() if self._after_last_step else self.position
        return {"args": {}, "attributes": {"position": position}}

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._after_last_step = kwargs["train_dataloader"]._state_later()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._after_last_step = None
        saved = state.stateful_callbacks.setdefault(type(self).__name__, self.state())
        if not state.global_step or args.ignore_data_skip:
            return
        self.position = saved["attributes"]["position"]
        if self.position is None:
            raise StateError(
                "This checkpoint has no loader state, as wdsaudio's Trainer did not write it. "
                "To start its epoch from the top, set ignore_data_skip=True."
            )
        loader = kwargs["train_dataloader"]
        loader.load_state_dict(self.position)
        _require_same_place(loader, state.global_step, args.gradient_accumulation_steps)


def _require_same_place(loader: Loader, global_step: int, accumulated: int) -> None:
    """Trainer finds its place from global_step alone, and would cut the epoch short or skip whole epochs."""
    epoch, updates = divmod(global_step, math.ceil(len(loader) / accumulated))
    expected = epoch, len(loader) - updates * accumulated
    found = (loader.epoch, loader.steps_left) if loader.steps_left else (loader.epoch + 1, len(loader))
    if found != expected:
        raise StateError(
            f"At step {global_step} Trainer expects {expected[1]} more batches of epoch {expected[0]}, but "
            f"the loader has {found[1]} of epoch {found[0]}. Resume with the checkpoint's world size, batch "
            "size, gradient_accumulation_steps and data. To be able to change the world size, train with "
            "virtual_ranks= from the start."
        )


@cache
def teach_numbered_cpus() -> None:
    def restore(storage: Any, place: str) -> Any:
        return storage if place.startswith("cpu:") else None

    torch.serialization.register_package(1000, lambda _: None, restore)
