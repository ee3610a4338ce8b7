"""Keeping a sample's lengths true after the user's code has made its audio longer or shorter."""

from collections.abc import Mapping
from typing import Any

from ..transforms._views import has_views, lengths_of

Sample = dict[str, Any]


def copy_of(sample: Sample) -> Sample:
    """For the user's code to change, so that the original still shows what it was."""
    lists = ("views", "views_lengths") if has_views(sample) else ()
    return sample | {name: list(sample[name]) for name in lists if name in sample}


def follow_lengths(sample: Sample, before: Sample, sources: Mapping[str, str]) -> None:
    """`sources` has each field that holds audio, and the name that it had `before`."""
    for name, source in sources.items():
        key = "lengths" if source == before["audio_fields"][0] else lengths_of(source)
        if key in sample and key in before:
            sample[key] = _followed(sample.get(name), sample[key], before[source], before[key])
    if has_views(sample) and has_views(before):
        parts = [each.get(name, ()) for each in (sample, before) for name in ("views", "views_lengths")]
        if len(set(map(len, parts))) == 1:  # Code that adds or drops views answers for their lengths.
            sample["views_lengths"] = list(map(_followed, *parts))


def _followed(audio: Any, length: Any, old_audio: Any, old_length: int) -> Any:
    """A length that the user's code has set itself stays."""
    shape, old_width = getattr(audio, "shape", ()), old_audio.shape[-1]
    if not shape or shape[-1] == old_width or length != old_length:
        return length
    return shape[-1] if length == old_width else min(length, shape[-1])
