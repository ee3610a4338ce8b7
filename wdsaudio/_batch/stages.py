"""Running WebDataset's filters, or a user's generators, over the samples of one batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._base.arguments import refuse
from .._dataset.columns import CONTEXT_KEYS

Sample = dict[str, Any]
Stage = Callable[[Iterator[Sample]], Iterable[Sample]]


def checked_stages(stages: Any) -> tuple[Stage, ...]:
    refuse(
        not isinstance(stages, list | tuple),
        f"stages takes a list, such as [webdataset.select(keep)]; got {stages!r}.",
    )
    # WebDataset's stage classes have a method where its filters are callable.
    calls = tuple(stage if callable(stage) else getattr(stage, "run", None) for stage in stages)
    refuse(
        not all(map(callable, calls)),
        "Each stage must take an iterator of samples and yield samples, as webdataset.map(f) does; got "
        f"{stages!r}.",
    )
    return calls  # type: ignore[return-value]


def staged(
    stages: Sequence[Stage], samples: list[Sample], urls: Iterable[str], must_keep: bool
) -> tuple[list[Sample], list[int]]:
    """The samples that are left, and for each the row that it came from.

    With `must_keep`, a stage that drops every sample is passed over.
    """
    rows = {sample["key"]: row for row, sample in reversed(list(enumerate(samples)))}
    current = [
        sample | {"__key__": sample["key"], "__url__": url} for sample, url in zip(samples, urls, strict=True)
    ]
    for stage in stages:
        audio = {id(sample.get(name)) for sample in current for name in sample.get("audio_fields", ())}
        after = list(stage(iter([dict(sample) for sample in current])))
        for sample in after:
            refuse(
                not isinstance(sample, dict),
                f"A stage gave a {type(sample).__name__}, and stages must give one dict a sample. The loader "
                "makes the batches; for tuples, use collate_fn=Collate(as_tuple=...).",
            )
            _follow_renamed_audio(sample, audio)
        current = after if after or not must_keep else current
    origins = [rows.get(sample.get("__key__"), at % len(samples)) for at, sample in enumerate(current)]
    restored = []
    for sample, row in zip(current, origins, strict=True):
        context = {name: samples[row][name] for name in CONTEXT_KEYS if name in samples[row]}
        kept = {name: value for name, value in sample.items() if name not in ("__key__", "__url__")}
        restored.append(context | kept | {"filler": samples[row]["filler"]})
    return restored, origins


def _follow_renamed_audio(sample: Sample, audio: set[int]) -> None:
    known = sample.get("audio_fields", ("audio",))
    names = [
        name for name, value in sample.items() if name in known or (value is not None and id(value) in audio)
    ]
    sample["audio_fields"] = tuple(names)
