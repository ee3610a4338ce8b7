"""Exact resume under Lightning. Needs `wdsaudio[lightning]`."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from ._base.errors import SettingsError
from ._loader.loader import Loader

__all__ = ["ExactResume"]


class ExactResume(Callback):
    """Makes every checkpoint resume right after its last optimizer step, on any world size and batch size.

    Lightning saves a loader's state by itself, but ends epochs by counters of its own. Those lose or repeat
    batches after a checkpoint at an epoch's end or amid accumulated batches, and when `len(loader)` changes.
    """

    def __init__(self) -> None:
        self._loop_state: dict[str, Any] | None = None
        self._global_step = 0

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._loop_state = checkpoint.get("loops", {}).get("fit_loop")

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader, loop = trainer.train_dataloader, trainer.fit_loop
        if not isinstance(loader, Loader):
            raise SettingsError(
                f"ExactResume needs one wdsaudio.Loader as the training data; got {type(loader).__name__}. "
                "To mix datasets, give a list of them to one Loader."
            )
        self._global_step = trainer.global_step
        self._loop_state = self._loop_state or loop.state_dict()
        if loop.restarted_mid_epoch:
            # Lightning ends the epoch when its count reaches len(loader), so leave it just the steps left.
            batches = loop.epoch_loop.batch_progress.current
            batches.increment_by(len(loader) - loader.steps_left - batches.ready)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Accumulated gradients are not saved, so their batches must come again.
        if trainer.global_step != self._global_step:
            self._global_step = trainer.global_step
            self._loop_state = trainer.fit_loop.state_dict()
            if trainer.is_last_batch:
                _move_to_next_epoch(self._loop_state)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self._loop_state:
            checkpoint["loops"]["fit_loop"] = self._loop_state


def _move_to_next_epoch(state: dict[str, Any]) -> None:
    """From the end of an epoch's last batch to the point where the next epoch has not begun."""
    for epochs in state["epoch_progress"].values():
        epochs.update(dict.fromkeys(epochs, epochs["processed"] + 1))
    batches = state["epoch_loop.batch_progress"]
    batches["total"]["completed"] += 1
    batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)
    state["epoch_loop.state_dict"]["_batches_that_stepped"] += 1
    del state["state_dict"]["combined_loader"]
