"""Exact resume under Lightning. Needs `wdsaudio[lightning]`."""

from lightning.pytorch import Callback

from ._frameworks.lightning_hooks import LightningHooks

__all__ = ["ExactResume"]


class ExactResume(LightningHooks, Callback):
    """Makes every checkpoint resume right after its last optimizer step, on any world size and batch size.

    Lightning saves a loader's state by itself, but ends epochs by counters of its own. Those lose or repeat
    batches after a checkpoint at an epoch's end or amid accumulated batches, and when `len(loader)` changes.
    The callback also gives the ranks of one tensor-parallel replica the same batches. Lightning adds it to
    every Trainer by itself, and naming it in `callbacks` as well does no harm.
    """
