"""`compute`: run a function over a dataset's batches, and store what it returns as columns."""

import logging
import re
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch

from .._base.arguments import checked_int, refuse_if
from .._base.errors import StorageError
from .._base.escaping import printable
from .._base.hashing import Ints
from .._base.progress import progress_bar
from .._batch.fields import Field
from .._dataset.added_arrays import shard_keys
from .._dataset.dataset import Dataset
from .._editing.committing import editable_index
from .._format import Index, Timing, open_index
from .._loader.loader import Loader
from .._runtime.ranks import Ranks
from .._storage.locations import Location
from .job import ComputeJob, by_shard, computed_columns, covered, digest, receipts_in
from .outputs import Outputs

_Results = tuple[list[int], dict[str, list[Any]]]  # A batch's rows in their shard, and their values.
# These would crop, repeat or leave out clips, or make a clip's batch depend on the ranks.
_NOT_FOR_WHOLE_CLIPS = (
    "seconds", "speed", "rows", "shuffle", "shuffle_buffer", "num_samples", "weights", "temperature",
    "balance", "drop_last", "even", "step_multiple", "virtual_ranks",
)  # fmt: skip
# These change no value, so a job may go on with others.
_OF_THE_MACHINE = (
    "num_workers", "worker_type", "prefetch", "pin_memory", "device", "on_error", "max_skips", "fetch",
    "memory_budget", "cache_dir", "cache_size",
)  # fmt: skip


@dataclass(frozen=True)
class ComputeSummary:
    """What a call of `compute` did: it ran `clips` clips. Once `finished`, the dataset has the `columns`."""

    location: str
    columns: tuple[str, ...]
    clips: int
    finished: bool

    def __str__(self) -> str:
        state = "They are in the dataset." if self.finished else "They appear when the last part ends."
        columns = ", ".join(self.columns) or "nothing"
        return printable(f"Computed {columns} for {self.clips:,} clips of {self.location}. {state}")


def compute(
    dataset: Location | Dataset,
    function: Callable[[Any], Mapping[str, Any]],
    batch_size: int | None = None,
    *,
    fields: Mapping[str, Field] | None = None,
    version: str = "",
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> ComputeSummary:
    """Run a function over batches of whole clips, and store what it returns as columns. No tar changes.

    Under `torchrun` each rank takes its share of the shards, and none waits for another. The columns appear
    together when the last rank or part ends. If the job is stopped, the same call goes on from the shards
    that were finished, on any number of ranks. After an append, it computes only the new clips. A batch holds
    clips of one shard, and is the same whatever the ranks and restarts.

    Args:
        dataset: A dataset's folder or URL, or a `Dataset`, which may be a choice of clips. Save windows and
            segments first.
        function: Gets a batch, without gradients, and returns a dict of columns. Each is a tensor, array or
            list with one row a clip: a number, text, an array, a list, or None for no value. A padded
            column is cut along its first axis to the lengths in `"<name>_lengths"`.
        batch_size: Clips in a batch. Or give `batch_seconds` or `batch_tokens`.
        fields: A `Field` for any returned column. Its `dtype` is the one that is stored, and its `rate` or
            `kind="spans"` is stored too, so that the column follows crops and windows.
        version: Any text that names the model. Results of different versions or options are never mixed.
        overwrite: Computes columns anew that the dataset already has.
        part: `(i, n)` does part `i` of `n`, counted from 0, for a Slurm array or for Ray tasks.
        storage_options: Settings for remote storage.
        **options: The arguments of `Loader` that keep clips whole, such as `batch_seconds`, `sample_rate`,
            `transform` and `device`.

    Returns:
        A summary with the `columns`, the count of `clips` that this call ran, and whether the job is
        `finished`.

    Raises:
        SettingsError: A column exists already, or a value does not fit. The message names the clip.
    """
    refuse_if(
        not callable(function), f"compute takes a dataset, then a function of a batch; got {function!r:.80}."
    )
    for name in options.keys() & _NOT_FOR_WHOLE_CLIPS:
        refuse_if(True, f"compute gives the function every clip once and whole, so it takes no {name}=.")
    rank, size = _own_part(part, *(options.pop(name, None) for name in ("rank", "world_size", "group")))
    fields = dict(fields or {})
    for name, field in fields.items():
        refuse_if(not isinstance(field, Field), f"fields[{name!r}] must be a wdsaudio.Field; got {field!r}.")
    options["batch_size"] = batch_size
    decisive = {name: value for name, value in options.items() if name not in _OF_THE_MACHINE}
    recipe = digest(_described(decisive), _described(fields), str(version))
    dataset = _whole_clips(Dataset(dataset, storage_options), options)
    index = _current_index(dataset)
    chosen = np.zeros(index.clips, bool)
    chosen[dataset._selections[0].numbers()] = True
    own = list(by_shard(index, chosen).items())[rank::size]
    runner = _Runner(dataset, function, fields, options)
    with closing(index.store), torch.no_grad(), progress_bar() as show:
        # Only the function knows its columns' names, and what is left to do depends on them.
        begun = _begin(runner, index, dict(own), recipe, overwrite)
        if begun is None:
            return ComputeSummary(index.location, (), 0, False)
        first_shard, first_clips, first, rest = begun
        with closing(rest):
            timings = {name: timing for name, field in fields.items() if (timing := _timing(field))}
            job = ComputeJob(index, chosen, recipe, list(first[1]), runner.outputs.padded, timings, overwrite)
            for name in fields.keys() - {*job.names, *runner.inputs}:
                refuse_if(
                    True, f"fields names {name!r}, and the function returned {job.names}. Correct the name."
                )
            todo = sorted(
                (shard for shard, _ in own if job.is_pending(shard)), key=lambda s: s != first_shard
            )
            done, total = 0, sum(len(job.shards[shard]) for shard in todo)
            for shard in todo:
                goes_on = shard == first_shard and np.array_equal(job.shards[shard], first_clips)
                columns: dict[str, dict[int, Any]] = {}
                with closing(rest if goes_on else runner.run(shard, job.shards[shard])) as results:
                    for rows, values in chain([first] if goes_on else [], results):
                        for name, each in values.items():
                            job.require_same_kind(name, each)
                            columns.setdefault(name, {}).update(zip(rows, each, strict=True))
                        show("Computing", done := done + len(rows), total)
                job.record(shard, runner.keys(shard), columns)
        if not job.shards and size == 1:
            logging.getLogger("wdsaudio").warning(
                f"{job.names} were computed with these options before. To do so anew, say overwrite=True."
            )
        return ComputeSummary(index.location, tuple(job.names), done, job.finish())


class _Runner:
    """Runs the function over the clips of one shard at a time. Each shard gets a loader of its own."""

    def __init__(
        self,
        dataset: Dataset,
        function: Callable[[Any], Any],
        fields: Mapping[str, Field],
        options: dict[str, Any],
    ) -> None:
        (self._selection,) = dataset._selections
        self._dataset, self._function, self.outputs = dataset, function, Outputs(fields)
        known, computed = dataset._columns, computed_columns(self._selection.index)
        stored = known.by_name([*known.arrays, *known.kinds])
        self.inputs = {name: field for name, field in fields.items() if name in stored.keys() - computed}
        """The declarations that concern stored columns, which the loader gets."""
        self._options: dict[str, Any] = options | {
            "fields": self.inputs,
            "shuffle": False,
            "even": False,
            "world_size": 1,
        }
        self._keys: tuple[int, list[str]] = -1, []

    def keys(self, shard: int) -> list[str]:
        if self._keys[0] != shard:
            self._keys = shard, shard_keys(self._selection.index, shard)
        return self._keys[1]

    def run(self, shard: int, clips: Ints) -> Generator[_Results, None, None]:
        selection, keys = replace(self._selection, clips=clips), self.keys(shard)
        rows = (clips - selection.index.starts[shard]).tolist()
        places = {
            keys[row]: place for row, *place in zip(rows, rows, selection.durations().tolist(), strict=True)
        }
        with Loader(self._dataset._with([selection]), **self._options) as loader:
            for batch in loader:
                refuse_if(
                    not isinstance(batch, Mapping) or "key" not in batch,
                    'compute needs batches that are dicts with the clips\' "key". Keep it in the collate_fn.',
                )
                names = list(batch["key"])
                own, seconds = zip(*map(places.__getitem__, names), strict=True)
                yield list(own), self.outputs.values(self._function(batch), names, seconds)


def _begin(
    runner: _Runner, index: Index, shards: dict[int, Ints], recipe: str, overwrite: bool
) -> tuple[int, Ints, _Results, Generator[_Results, None, None]] | None:
    """Run a first batch, if possible of clips that no job with this recipe has done, so that it counts."""
    done = np.zeros(index.clips, bool) if overwrite else covered(index, f"computed:{recipe}")
    begun = {int(parts[2]) for name in receipts_in(index) if (parts := name.split("-"))[1] == recipe}
    fresh = [(shard, clips[~done[clips]]) for shard, clips in shards.items() if shard not in begun]
    for shard, clips in [*fresh, *shards.items()]:
        results = runner.run(shard, clips)
        if len(clips) and (first := next(results, None)):
            return shard, clips, first, results
    return None


def _own_part(part: Any, rank: int | None, world_size: int | None, group: Any) -> tuple[int, int]:
    if part is None:
        ranks = Ranks(rank, world_size, group)
        ranks.require_split()
        return ranks.resolve()
    refuse_if(
        not isinstance(part, tuple | list) or len(part) != 2 or (rank, world_size, group) != (None,) * 3,
        f"part is a pair such as (0, 8), and takes the place of rank, world_size and group; got {part!r}.",
    )
    size = checked_int("The count of parts", part[1])
    return checked_int("The part's number", part[0], 0, size - 1), size


def _whole_clips(dataset: Dataset, options: dict[str, Any]) -> Dataset:
    """Drops long clips here, for all shards at once, since a loader refuses a shard that has only such."""
    if (longest := options.pop("max_seconds", None)) is not None:
        refuse_if(
            options.pop("too_long", None) != "drop",
            'compute keeps clips whole, so max_seconds needs too_long="drop". For long recordings, save '
            "their windows and compute on those.",
        )
        dataset = dataset.filter(max_seconds=longest)
    refuse_if(not len(dataset), "No clip is chosen. Loosen the filter.")
    return dataset


def _current_index(dataset: Dataset) -> Index:
    """A `Dataset` keeps what it opened, and an earlier run may have finished columns since."""
    opened = editable_index(dataset, None)
    index = open_index(opened.store)
    if [shard.id for shard in index.shards[: len(opened.shards)]] != [shard.id for shard in opened.shards]:
        raise StorageError(f"{index.location} was replaced after it had been opened. Open it again.")
    return index


def _timing(field: Field) -> Timing | None:
    if field.kind == "spans":
        return Timing("spans")
    return Timing("array", float(field.rate)) if field.rate else None


def _described(value: Any) -> Any:
    """The same in every process for arguments that mean the same. A function counts by its name."""
    if isinstance(value, Mapping):
        return sorted((str(name), _described(each)) for name, each in value.items() if each is not None)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-f]+", "", repr(value))
