"""Hugging Face's Trainer on a `Loader`. Needs `wdsaudio[transformers]`."""

from functools import partial, reduce
from typing import Any, cast
from unittest import mock

import numpy as np
import torch
import transformers
from accelerate.utils import recursively_apply, send_to_device
from transformers.trainer_pt_utils import nested_concat, nested_numpify
from transformers.trainer_utils import EvalLoopOutput, EvalPrediction, denumpify_detensorize

from ._base.arguments import refuse_if
from ._base.errors import SettingsError
from ._frameworks.evaluation import Evaluated, one_pass
from ._frameworks.trainer_position import _LoaderPosition, teach_numbered_cpus
from ._loader.loader import Loader

__all__ = ["Trainer"]


class Trainer(transformers.Trainer):
    """`transformers.Trainer` on `Loader`s, with the loader's state in its checkpoints.

    For another trainer class, derive from both: `class Mine(Trainer, Seq2SeqTrainer)`. Each batch is passed
    as `model(**batch)`. `evaluate` and `predict` count each clip once and no filler, on any number of
    ranks, and give their rows in the order of the loader's dataset.

    Args:
        *args: As for `transformers.Trainer`.
        **kwargs: As for `transformers.Trainer`. `train_dataset` must be a `Loader`, and `eval_dataset` may
            be one, or a dict of them.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.add_callback(_LoaderPosition())

    def train(self, *args: Any, **kwargs: Any) -> Any:
        if hasattr(transformers.Trainer, "get_resumed_dataloader"):
            return super().train(*args, **kwargs)
        # Before 5.25, Trainer skips batches with a function that only takes a DataLoader. And on several
        # CPU ranks, 4.57 loads the optimizer onto "cpu:0", a place that torch.load does not know.
        teach_numbered_cpus()
        with mock.patch.object(transformers.trainer, "skip_first_batches", self.get_resumed_dataloader):
            return super().train(*args, **kwargs)

    def get_train_dataloader(self) -> Any:
        loader: object = self.train_dataset
        if not isinstance(loader, Loader):
            raise SettingsError(f"train_dataset must be a wdsaudio.Loader; got {type(loader).__name__}.")
        return loader

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return dataloader  # _LoaderPosition has moved it already.

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        own: Any = self.eval_dataset
        data = (
            own
            if eval_dataset is None
            else own[eval_dataset]
            if isinstance(eval_dataset, str)
            else eval_dataset
        )
        return data if isinstance(data, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return test_dataset if isinstance(test_dataset, Loader) else super().get_test_dataloader(test_dataset)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        """Trainer's own loop exchanges results at every step, so it needs equal batches on all ranks."""
        usual = partial(super().evaluation_loop, description=description, metric_key_prefix=metric_key_prefix)
        if not isinstance(dataloader, Loader):
            return usual(dataloader, prediction_loss_only=prediction_loss_only, ignore_keys=ignore_keys)
        refuse_if(
            self.is_in_train and dataloader is self.get_train_dataloader(),
            "Evaluating would move the training Loader. Make a second Loader over the same data.",
        )
        no_batches: Any = []
        timings = usual(no_batches).metrics or {}  # Prepares the model, as for any evaluation.
        assert self.model is not None
        model = self._wrap_model(self.model, training=False)
        loss_only = self.args.prediction_loss_only if prediction_loss_only is None else prediction_loss_only
        self.callback_handler.eval_dataloader = dataloader
        # Filler goes through the model too: a sharded model needs every rank at every step.
        own = [self._results(model, step, loss_only, ignore_keys) for step in one_pass(dataloader)]
        steps = [step for each in dataloader._ranks.from_each(own) for step in each if len(step["positions"])]
        found = _joined(steps) if self.args.eval_do_concat_batches else _listed(steps)
        metrics = self._metrics(found)
        if found["losses"] is not None:
            losses = np.hstack(found["losses"])
            if self.args.logging_nan_inf_filter and np.isfinite(losses).any():  # As in Trainer's own loop.
                losses = losses[np.isfinite(losses)]
            metrics["loss"] = losses.mean(dtype=np.float64).item()
        prefix = f"{metric_key_prefix}_"
        metrics = {prefix + name.removeprefix(prefix): value for name, value in metrics.items()}
        clips = sum(len(step["positions"]) for step in steps)
        return EvalLoopOutput(found["predictions"], found["label_ids"], timings | metrics, clips)

    def _results(self, model: Any, step: Evaluated, loss_only: bool, ignore_keys: Any) -> dict[str, Any]:
        batch = step.batch
        if getattr(self.args, "predict_with_generate", False):  # generate() refuses names that it cannot use.
            batch = {name: value for name, value in batch.items() if name not in ("key", "filler")}
        loss, logits, labels = self.prediction_step(model, batch, loss_only, ignore_keys=ignore_keys)
        if logits is not None and self.preprocess_logits_for_metrics:
            logits = self.preprocess_logits_for_metrics(logits, cast(Any, labels))
        self.control = self.callback_handler.on_prediction_step(self.args, self.state, self.control)
        wanted = "inputs" in self.args.include_for_metrics
        inputs = batch[getattr(self.model, "main_input_name", "input_ids")] if wanted else None
        results = {"predictions": logits, "label_ids": labels, "inputs": inputs}
        for name, value in results.items():
            if value is not None:
                value = nested_numpify(send_to_device(value, "cpu"))
                results[name] = _rows(value, step.rows) if step.has_filler else value
        losses = None if loss is None else np.full(len(step.rows), loss.float().mean().item(), np.float32)
        return results | {"losses": losses, "positions": step.positions}

    def _metrics(self, found: dict[str, Any]) -> dict[str, Any]:
        if self.compute_metrics is None or found["predictions"] is None or found["label_ids"] is None:
            return {}
        losses = found["losses"] if "loss" in self.args.include_for_metrics else None
        given = found["predictions"], found["label_ids"], found["inputs"], losses
        compute: Any = self.compute_metrics
        if self.args.batch_eval_metrics:  # It expects tensors, and gets all clips as one last batch.
            given = recursively_apply(torch.from_numpy, given, test_type=_is_array)
            compute = partial(compute, compute_result=True)
        return dict(denumpify_detensorize(compute(EvalPrediction(*given))))


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _rows(value: Any, rows: Any) -> Any:
    return recursively_apply(lambda array: array[rows] if array.ndim else array, value, test_type=_is_array)


def _listed(steps: list[dict[str, Any]]) -> dict[str, Any]:
    names = "predictions", "label_ids", "inputs", "losses", "positions"
    return {name: [step[name] for step in steps if step[name] is not None] or None for name in names}


def _joined(steps: list[dict[str, Any]]) -> dict[str, Any]:
    """All batches as one, padded with -100 as Trainer does, in the dataset's order."""
    found = {name: parts and reduce(nested_concat, parts) for name, parts in _listed(steps).items()}
    order = np.argsort(found["positions"], kind="stable") if steps else np.arange(0)

    def ordered(array: Any) -> Any:
        return array[order] if array.shape[:1] == order.shape else array

    return dict(recursively_apply(ordered, found, test_type=_is_array))
