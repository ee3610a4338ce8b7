"""The adapter for users' code, which sees dicts: stages, functions of a sample or a batch, and `collate_fn`.

Only here are lengths inferred. Such code may cut the audio and leave its length as it was, or replace a
column and not its first view. So each sample is compared with a snapshot, and the rest is made to follow.

A stage may also drop, reorder, copy or rebuild samples. So after each stage, every sample is traced to the
one that it was made from, and gets back what the loader and the next stage need.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
import webdataset

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import seed_of
from .._dataset.columns import CONTEXT_KEYS
from .batch import Batch, Sample, lengths_key, main_audio, sum_of_stems, viewed_columns, views_key
from .column import AUDIO, Entry
from .cropping import Draws

Stage = Callable[[Iterator[Sample]], Iterable[Sample]]

_STEMS_VERSION = "__stems_version__"  # In a snapshot, so that a change in place is noticed.
_WEBDATASET_KEYS = ("__key__", "__url__")
_RESTORED = ("key", "__url__", *CONTEXT_KEYS)
# They can leave out every trace of a sample's origin, but always answer the sample that they took last.
_RENAMERS = (webdataset.filters.rename.f, webdataset.filters.rename_keys.f)


class _Traced(NamedTuple):
    """A sample, and the row that it was made from."""

    row: int
    sample: Sample


def on_samples(batch: Batch, functions: Sequence[Callable[[Sample], Sample]]) -> Batch:
    """Lengths are repaired after the last function, since one may cut the audio and the next its length."""
    samples = batch.samples()
    for at, sample in enumerate(samples):
        first = before = _snapshot(sample)
        for function in functions:
            sample = function(sample)
            if "views_start" in before or _STEMS_VERSION in before:
                sample = {**sample, **_followers(sample, before)}
                before = _snapshot(sample)
        samples[at] = {**sample, **_length_repairs(sample, first)}
    return Batch.from_samples(samples, batch)


def on_dict(batch: Batch, function: Callable[[Sample], Sample]) -> Batch:
    """Runs a function of the whole batch. Its result is delivered as it is, but for the context."""
    given = require_dict(batch).as_dict()
    before = _snapshot(given)
    result = function(given | batch.context() | {"rng": list(batch.generators())})
    result = {**result, **_followers(result, before)}
    batch.hand_over(
        {name: value for name, value in result.items() if name not in CONTEXT_KEYS or name in given}
    )
    batch.sample_rate = result.get("sample_rate", batch.sample_rate)
    audio = tuple(result.get("audio_fields", batch.audio_fields))
    batch.entries |= dict.fromkeys(batch.audio_fields, Entry()) | dict.fromkeys(audio, AUDIO)
    return batch


def collated_by(collate_fn: Any, batch: Batch) -> Batch:
    return batch.hand_over(collate_fn(batch.samples()))


def require_dict(batch: Batch) -> Batch:
    if not (batch.columns or isinstance(batch.collated, dict)):
        raise SettingsError(
            f"batch_transform needs a dict, and collate_fn returned a {type(batch.collated).__name__}. "
            "Return a dict, or use Collate(as_tuple=...), which makes its tuple afterwards."
        )
    return batch


def checked_stages(stages: Any) -> tuple[Stage, ...]:
    refuse_if(
        not isinstance(stages, list | tuple),
        f"stages takes a list, such as [webdataset.select(keep)]; got {stages!r}.",
    )
    # WebDataset's stage classes have a method where its filters are callable.
    calls: tuple[Any, ...] = tuple(
        stage if callable(stage) else getattr(stage, "run", None) for stage in stages
    )
    refuse_if(
        not all(map(callable, calls)),
        "Each stage must take an iterator of samples and yield samples, as webdataset.map(f) does; got "
        f"{stages!r}.",
    )
    return calls


def through_stages(
    batch: Batch, stages: Sequence[Stage], urls: Sequence[str], must_keep: bool
) -> tuple[Batch, list[int]]:
    """What the stages leave, and the row that each of its rows was made from.

    With `must_keep`, a stage that drops all samples is passed over.
    """
    current = [
        _Traced(row, sample | {"__key__": sample["key"], "__url__": url})
        for row, (sample, url) in enumerate(zip(batch.samples(), urls, strict=True))
    ]
    for stage in stages:
        current = list(_through(stage, current)) or (current if must_keep else [])
    if not (rows := [row for row, _ in current]):
        return batch, rows
    left = [
        {name: value for name, value in sample.items() if name not in _WEBDATASET_KEYS}
        for _, sample in current
    ]
    sequences = None if batch.sequences is None else batch.sequences[rows]
    batch = Batch.from_samples(left, replace(batch, draws=_own_draws(batch.draws, rows), sequences=sequences))
    return batch, rows


def _through(stage: Stage, samples: list[_Traced]) -> Iterator[_Traced]:
    source = _StageInput(samples)
    results = stage(source)
    if isinstance(results, Mapping) or not isinstance(results, Iterable):
        raise SettingsError(
            f"The stage {_name(stage)} returned a {type(results).__name__}, and a stage must yield samples. "
            "Wrap a function of one sample in webdataset.map or webdataset.select."
        )
    for sample in results:
        if not isinstance(sample, dict) or isinstance(sample.get("__key__"), list):
            raise SettingsError(
                f"The stage {_name(stage)} must give one dict a sample, and gave {sample!r:.60}. The loader "
                "makes the batches; for tuples, use collate_fn=Collate(as_tuple=...)."
            )
        row, before = source.origin(sample, stage)
        yield _Traced(row, _restored(sample, before))


class _StageInput(Iterator[Sample]):
    """What a stage reads. It hands out copies, so that each sample can be compared with what it was."""

    def __init__(self, samples: list[_Traced]) -> None:
        self._waiting = iter(samples)
        self._last: _Traced | None = None
        self._by_key: dict[Any, _Traced] = {}
        self._by_rng: dict[int, _Traced] = {}

    def __next__(self) -> Sample:
        row, sample = next(self._waiting)
        self._last = taken = _Traced(row, _snapshot(sample))
        self._by_key[taken.sample["__key__"]] = self._by_rng[id(taken.sample["rng"])] = taken
        return _copy(sample)

    def __getitem__(self, name: Any) -> NoReturn:
        raise SettingsError(
            f"A stage gets an iterator of samples, and one asked it for {name!r}. Wrap a function of one "
            "sample in webdataset.map or webdataset.select."
        )

    def origin(self, sample: Sample, stage: Stage) -> _Traced:
        key = sample.get("__key__") or sample.get("key")
        by_key, by_rng = self._by_key.get(key), self._by_rng.get(id(sample.get("rng")))
        # Keys repeat in a batch that has a clip twice, and generators where a stage made copies.
        if by_key and (not by_rng or by_key.row == by_rng.row):
            return by_key
        if by_rng:
            return by_rng
        if self._last is None or "rng" in sample:
            raise SettingsError(
                f"The stage {_name(stage)} gave a sample, {key!r}, that is not of this batch. Stages run on "
                "each batch apart and must keep nothing for the next, or clips would be lost or repeated."
            )
        if key is None and getattr(stage, "f", None) not in _RENAMERS:
            raise SettingsError(
                f"The stage {_name(stage)} gave a sample without a key, so the loader cannot tell which clip "
                'it is. Add "__key__": sample["__key__"] to the dict that it yields.'
            )
        return self._last


def _restored(sample: Sample, before: Sample) -> Sample:
    sample = sample | {name: before[name] for name in _RESTORED if name not in sample}
    sample["filler"] = before["filler"] or bool(sample.get("filler"))
    if sample.get("__key__") not in (None, before["__key__"]):
        sample["key"] = sample["__key__"]
    sample["__key__"] = sample["key"]

    if viewed_columns(before) and isinstance(views := sample.get("views"), list) and views:
        lost = {name: before[name] for name in ("views_start", "views_lengths")} | {"audio": views[0]}
        sample |= {name: value for name, value in lost.items() if name not in sample}
    sample |= _followers(sample, before)

    sources, old_keys = _audio_sources(sample, before), _length_keys(before)
    sample["audio_fields"] = tuple(sources)
    renamed = before | {name: before[source] for name, source in sources.items()}
    renamed["audio_fields"] = sample["audio_fields"]
    for name, source in sources.items():
        if (old_key := old_keys.get(source)) in before:
            key = old_key if old_key == "lengths" else f"{name}_lengths"
            renamed[key] = before[old_key]
            sample.setdefault(key, sample.get(old_key, before[old_key]))
    for source in set(old_keys).intersection(sources.values()).difference(sources):
        sample.pop(f"{source}_lengths", None)
    return sample | _length_repairs(sample, renamed)


def _audio_sources(sample: Sample, before: Sample) -> dict[str, str]:
    """Each field that holds audio, and the name that it had before the stage. The main audio is first."""
    sources: dict[str, str] = {}
    for source in before["audio_fields"]:
        renamed = [name for name, value in sample.items() if value is before[source]]
        sources |= {name: source for name in (source, *renamed) if getattr(sample.get(name), "ndim", 0)}
    return sources


def _copy(sample: Sample) -> Sample:
    """It stays as it is when the sample, or a list of its views, is changed in place."""
    if not (viewed := viewed_columns(sample)):
        return dict(sample)
    lists = (*map(views_key, viewed), "views_lengths")
    return sample | {name: sample[name][:] for name in lists if isinstance(sample.get(name), list)}


def _snapshot(sample: Sample) -> Sample:
    if "present" in sample and getattr(sample.get("stems"), "ndim", 0) >= 3 and "audio" in sample:
        return sample | {_STEMS_VERSION: _version(sample["stems"])}
    return _copy(sample)


def _version(values: Any) -> int | None:
    """torch counts the writes to a tensor, except in inference mode."""
    return None if not isinstance(values, torch.Tensor) or values.is_inference() else values._version


def _followers(sample: Sample, before: Sample) -> Sample:
    """A column and its first view follow each other, and audio that was left alone follows its stems."""
    repairs: Sample = {}
    stems = sample.get("stems")
    if _STEMS_VERSION in before and hasattr(stems, "shape") and sample.get("audio") is before["audio"]:
        is_written = before[_STEMS_VERSION] is None or before[_STEMS_VERSION] != _version(stems)
        if stems is not before["stems"] or is_written:
            repairs["audio"] = sum_of_stems(stems)
    for column in filter(viewed_columns(before).__contains__, viewed_columns(sample)):
        name = views_key(column)
        if sample[column] is not before[column]:
            repairs[name] = [sample[column], *sample[name][1:]]
        else:
            repairs[column] = sample[name][0]
    return repairs


def _length_keys(sample: Sample) -> dict[str, str]:
    """For each audio field that has a length, the key of that length."""
    main = main_audio(fields := sample.get("audio_fields", ["audio"]))
    return {name: key for name in fields if (key := lengths_key(name, main)) in sample}


def _length_repairs(sample: Sample, before: Sample) -> Sample:
    repairs = {
        key: _followed(sample.get(name), sample[key], before.get(name), before[key])
        for name, key in _length_keys(before).items()
        if key in sample and not np.ndim(before[key])
    }
    if "views_start" not in before or "views_start" not in sample:
        return repairs
    parts = [each.get(name, ()) for each in (sample, before) for name in ("views", "views_lengths")]
    if len(set(map(len, parts))) == 1 and len(parts[0]):  # Code that adds or drops views sets their lengths.
        lengths = list(map(int, map(_followed, *parts)))
        if "lengths" in repairs and sample["lengths"] != before["lengths"]:
            lengths[0] = int(repairs["lengths"])
        repairs |= {"lengths": lengths[0], "views_lengths": lengths}
    return repairs


def _followed(audio: Any, length: Any, old_audio: Any, old_length: Any) -> Any:
    """The length of audio that may have become shorter or longer, unless the code has set it."""
    shape, old_shape = getattr(audio, "shape", ()), getattr(old_audio, "shape", ())
    if not shape or not old_shape or shape[-1] == old_shape[-1] or length != old_length:
        return length
    if shape[-1] < length:
        return shape[-1]
    is_longer = length == old_shape[-1] and audio[..., length:].any()  # Zeros at the end are padding.
    return shape[-1] if is_longer else length


def _own_draws(draws: Draws, rows: list[int]) -> Draws:
    """Samples that were made from one clip must not all get the same augmentation."""
    own, seen = draws[rows], Counter[int]()
    for at, row in enumerate(rows):
        if seen[row]:
            own[at] = seed_of(int(draws[row]), seen[row])
        seen[row] += 1
    return own


def _name(stage: Stage) -> str:
    function = getattr(stage, "f", stage)
    return str(getattr(function, "__qualname__", function)).lstrip("_")
