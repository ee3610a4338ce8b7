"""Where and how `transform` and `batch_transform` run."""

import pickle
from collections.abc import Collection
from typing import Any

from .._base.errors import SettingsError
from .._dataset.columns import CONTEXT_KEYS
from ..transforms._compose import Compose, name_of, outputs_of, repair_lengths
from ..transforms._generators import Generators
from ..transforms._placement import (
    first_built_in_on,
    run_in_loader,
    split_leading,
    suits_whole_batch,
    time_last_outputs,
)
from ..transforms._work import Sample, Work
from .buffers import Buffers
from .cropping import Draws


class Transforming:
    def __init__(
        self, transform: Any, batch_transform: Any, buffers: Buffers, *, on_cpu: bool, in_processes: bool
    ) -> None:
        """`buffers` gives the memory for a batch's features."""
        self._transform = None if transform is None else Compose(transform)
        self._leading, self._rest = None, None if batch_transform is None else Compose(batch_transform)
        self.buffers = buffers
        self._time_last = time_last_outputs(Compose(self._transform or []))
        if self._rest and on_cpu:
            leading, rest = split_leading(self._rest)
            if leading and (not in_processes or _pickles(leading)):
                self._leading, self._rest = leading, rest
        self._time_last_for_rest = self._time_last | time_last_outputs(Compose(self._leading or []))
        self._has_rest = self._rest is not None

    def __getstate__(self) -> dict[str, Any]:
        """Worker processes go without what only the training thread runs, which need not pickle."""
        return vars(self) | {"_rest": None}

    def refuse_packed(self, columns: Collection[str]) -> None:
        if step := first_built_in_on(columns, Compose(self._leading or [], self._rest or [])):
            raise SettingsError(
                f"Packed() lays the clips end to end in one row, so {name_of(step)} in batch_transform= "
                "would cross their borders. Move it to transform=, which runs on each clip before packing."
            )

    def added_to_whole_batch(self, audio_fields: Collection[str]) -> list[str] | None:
        """The columns that `of_whole_batch` would add. None if `transform` needs a dict for each clip."""
        if self._transform is None:
            return []
        return outputs_of(self._transform) if suits_whole_batch(self._transform, audio_fields) else None

    @property
    def has_transform(self) -> bool:
        return self._transform is not None

    def of_sample(self, sample: Sample) -> Sample:
        if self._transform is None:
            return sample
        work = Work(sample)
        self._transform._run(work)
        repair_lengths(work)
        return work.sample

    def of_whole_batch(self, batch: Sample, context: Sample, draws: Draws) -> Sample:
        """What `of_sample` and collation would give. It writes into the batch's audio."""
        if self._transform is None:
            return batch
        return self._run(self._transform, batch, context, Generators(draws), set(), context["audio_fields"])

    def in_worker(self, batch: Any, context: Sample, draws: Draws) -> tuple[Any, Generators | None]:
        """The batch after the leading steps, and the generators with which the rest goes on."""
        # A second stream for each clip, so that it does not repeat the draws of `transform`.
        generators = Generators(draws, 1) if self._leading or self._has_rest else None
        if self._leading and generators is not None:
            batch = self._run(self._leading, batch, context, generators, self._time_last)
        return batch, generators if self._has_rest else None

    def in_training_thread(self, batch: Any, context: Sample, generators: Generators | None) -> Any:
        if self._rest is None or generators is None:
            return batch
        return self._run(self._rest, batch, context, generators, self._time_last_for_rest)

    def _run(
        self,
        steps: Compose,
        batch: Any,
        context: Sample,
        generators: Generators,
        time_last: set[str],
        private: Collection[str] = (),
    ) -> Sample:
        if not isinstance(batch, dict):
            raise SettingsError(
                f"batch_transform needs a dict, and collate_fn returned a {type(batch).__name__}. "
                "Return a dict, or use Collate(as_tuple=...), which makes its tuple afterwards."
            )
        sample = batch | context | {"rng": generators}
        changed = run_in_loader(steps, sample, self.buffers.take, time_last, private)
        return {name: value for name, value in changed.items() if name not in CONTEXT_KEYS or name in batch}


def _pickles(steps: Compose) -> bool:
    try:
        pickle.dumps(steps)
    except Exception:
        return False
    return True
