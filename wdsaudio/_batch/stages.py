"""Running WebDataset's filters, or a user's generators, over the samples of one batch.

A stage may drop, reorder, copy or rebuild samples. So after each stage, every sample is traced to the one
that it was made from, and gets back what the loader and the next stage need.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import webdataset

from .._base.arguments import refuse
from .._base.errors import SettingsError
from .._base.hashing import seed_of
from .._dataset.columns import CONTEXT_KEYS
from ..transforms._repairs import first_view_repairs, length_keys, length_repairs, snapshot
from ..transforms._views import has_views
from ..transforms._work import Sample
from .cropping import Draws

Stage = Callable[[Iterator[Sample]], Iterable[Sample]]

_WEBDATASET_KEYS = ("__key__", "__url__")
_RESTORED = ("key", "__url__", *CONTEXT_KEYS)
# They can leave out every trace of a sample's origin, but always answer the sample that they took last.
_RENAMERS = (webdataset.filters.rename.f, webdataset.filters.rename_keys.f)


class Staged(NamedTuple):
    samples: list[Sample]
    rows: list[int]  # The row that each sample was made from.
    draws: Draws


class _Traced(NamedTuple):
    row: int
    sample: Sample


def checked_stages(stages: Any) -> tuple[Stage, ...]:
    refuse(
        not isinstance(stages, list | tuple),
        f"stages takes a list, such as [webdataset.select(keep)]; got {stages!r}.",
    )
    # WebDataset's stage classes have a method where its filters are callable.
    calls: tuple[Any, ...] = tuple(
        stage if callable(stage) else getattr(stage, "run", None) for stage in stages
    )
    refuse(
        not all(map(callable, calls)),
        "Each stage must take an iterator of samples and yield samples, as webdataset.map(f) does; got "
        f"{stages!r}.",
    )
    return calls


def staged(
    stages: Sequence[Stage], samples: list[Sample], urls: Iterable[str], draws: Draws, must_keep: bool
) -> Staged:
    """The samples that the stages leave. With `must_keep`, a stage that drops them all is passed over."""
    current = [
        _Traced(row, sample | {"__key__": sample["key"], "__url__": url})
        for row, (sample, url) in enumerate(zip(samples, urls, strict=True))
    ]
    for stage in stages:
        current = list(_through(stage, current)) or (current if must_keep else [])
    rows = [row for row, _ in current]
    left = [
        {name: value for name, value in sample.items() if name not in _WEBDATASET_KEYS}
        for _, sample in current
    ]
    return Staged(left, rows, _own_draws(draws, rows))


def _through(stage: Stage, samples: list[_Traced]) -> Iterator[_Traced]:
    source = _Source(samples)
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


class _Source(Iterator[Sample]):
    """What a stage reads. It hands out copies, so that each sample can be compared with what it was."""

    def __init__(self, samples: list[_Traced]) -> None:
        self._waiting = iter(samples)
        self._last: _Traced | None = None
        self._by_key: dict[Any, _Traced] = {}
        self._by_rng: dict[int, _Traced] = {}

    def __next__(self) -> Sample:
        self._last = taken = next(self._waiting)
        self._by_key[taken.sample["__key__"]] = self._by_rng[id(taken.sample["rng"])] = taken
        return snapshot(taken.sample)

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

    if has_views(before) and isinstance(views := sample.get("views"), list) and views:
        lost = {name: before[name] for name in ("views_start", "views_lengths")} | {"audio": views[0]}
        sample |= {name: value for name, value in lost.items() if name not in sample}
    sample |= first_view_repairs(sample, before)

    sources, old_keys = _audio_sources(sample, before), length_keys(before)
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
    return sample | length_repairs(sample, renamed)


def _audio_sources(sample: Sample, before: Sample) -> dict[str, str]:
    """Each field that holds audio, and the name that it had before the stage. The main audio is first."""
    sources: dict[str, str] = {}
    for source in before["audio_fields"]:
        renamed = [name for name, value in sample.items() if value is before[source]]
        sources |= {name: source for name in (source, *renamed) if getattr(sample.get(name), "ndim", 0)}
    return sources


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
