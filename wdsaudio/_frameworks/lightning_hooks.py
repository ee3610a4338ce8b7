"""The hooks of `ExactResume`.

Lightning adds that callback to every Trainer through an entry point in pyproject.toml. So this module loads
little, and the hooks do nothing to a Trainer that has no `Loader`.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._base.errors import StateError
from .._runtime import replicas

if TYPE_CHECKING:
    from .._loader.loader import Loader


class LightningHooks:
    """Keeps Lightning's counters and its loaders' positions in step, in checkpoints and after a resume."""

    def __init__(self) -> None:
        self._loaded_state: dict[str, Any] | None = None
        self._loop_state: dict[str, Any] | None = None  # As it was after the last optimizer step.
        self._loader_states: list[Callable[[], Any]] | None = None  # Worked out only for a checkpoint.
        self._global_step = 0

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        # What Lightning would give a DistributedSampler.
        ranks = trainer.distributed_sampler_kwargs
        is_split = ranks and ranks["num_replicas"] < trainer.world_size
        replicas.announce((ranks["rank"], ranks["num_replicas"]) if is_split else None)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        replicas.announce(None)

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":
            self._loaded_state = checkpoint.get("loops", {}).get("fit_loop")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        loop, loaded, self._loaded_state = trainer.fit_loop, self._loaded_state, None
        if loaders := _loaders(loop._combined_loader.flattened):
            self._global_step = trainer.global_step
            if loaded:
                self._loop_state, self._loader_states = loaded, None
                _resume(loop, loaders)
            elif not self._loop_state:
                self._loop_state, self._loader_states = _snapshot(loop)
        else:
            self._loop_state = None

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        # Accumulated gradients are not saved, so their batches must come again.
        if self._loop_state and trainer.global_step != self._global_step:
            self._global_step = trainer.global_step
            self._loop_state, self._loader_states = _snapshot(trainer.fit_loop)
            if trainer.is_last_batch:
                _move_to_next_epoch(self._loop_state)
                if trainer.reload_dataloaders_every_n_epochs:  # The next epoch's loader may hold other data.
                    self._loader_states = None

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._loop_state and "loops" in checkpoint:
            if self._loader_states:
                self._loop_state["state_dict"]["combined_loader"] = [get() for get in self._loader_states]
            checkpoint["loops"]["fit_loop"] = self._loop_state


def _loaders(iterables: list[Any]) -> "list[Loader]":
    module = sys.modules.get("wdsaudio._loader.loader")
    return [each for each in iterables if module and isinstance(each, module.Loader)]


def _snapshot(loop: Any) -> tuple[dict[str, Any], list[Callable[[], Any]]]:
    """The loop's state without its loaders', and a function for each of those. A mix's takes milliseconds."""
    combined, loop._combined_loader = loop._combined_loader, None
    try:
        state = loop.state_dict()
    finally:
        loop._combined_loader = combined
    stateful = [each for each in combined.flattened if hasattr(each, "load_state_dict")]
    return state, [each._state_later() if _loaders([each]) else each.state_dict().copy for each in stateful]


def _resume(loop: Any, loaders: "list[Loader]") -> None:
    # Lightning loads these as it sets up its data. If `estimated_stepping_batches` made it do that before it
    # read the checkpoint, or the checkpoint is of an epoch's end, they are still waiting.
    waiting, loop._combined_loader_states_to_load = loop._combined_loader_states_to_load, []
    if loop.restarting or not loop.trainer.reload_dataloaders_every_n_epochs:
        loop._combined_loader._load_state_dicts(waiting)
    epoch, batches = loop.epoch_progress.current.processed, loop.epoch_loop.batch_progress.current
    if not loop.restarted_mid_epoch or loop.epoch_loop.batch_progress.is_last_batch:
        for loader in loaders:
            if loader.epoch != epoch:
                loader.seek(epoch)
    elif len(loop._combined_loader.flattened) == 1:
        # Lightning ends the epoch when its count reaches len(loader), so leave it just the steps left.
        batches.increment_by(len(loaders[0]) - loaders[0].steps_left - batches.ready)
    elif any((each.epoch, len(each) - each.steps_left) != (epoch, batches.ready) for each in loaders):
        raise StateError(
            f"Lightning resumes all training loaders at step {batches.ready} of epoch {epoch}, but a Loader "
            "among them stands elsewhere, so clips would be lost or repeated. Resume with the checkpoint's "
            "world size and batch sizes, or from the end of an epoch. One Loader over a list of datasets "
            "resumes anywhere."
        )


def _move_to_next_epoch(state: dict[str, Any]) -> None:
    """From the end of an epoch's last batch to the point where the next epoch has not begun."""
    for epochs in state["epoch_progress"].values():
        epochs.update(dict.fromkeys(epochs, epochs["processed"] + 1))
    batches = state["epoch_loop.batch_progress"]
    batches["total"]["completed"] += 1
    batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)
    state["epoch_loop.state_dict"]["_batches_that_stepped"] += 1
