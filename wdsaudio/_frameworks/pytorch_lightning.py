"""`ExactResume` for the package `pytorch_lightning`, whose Trainer takes only its own kind of callback."""

from pytorch_lightning import Callback

from .lightning_hooks import LightningHooks


class ExactResume(LightningHooks, Callback):
    """The same as `wdsaudio.lightning.ExactResume`."""
