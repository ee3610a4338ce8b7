"""Keeping a sample true after the user's code has changed only a part of it.

A column and its first view are one array, and a length follows its audio. Each function compares the sample
with a `snapshot` from before that code ran, and gives the entries that must change.
"""

from typing import Any

import numpy as np

from ._views import has_views, viewed_columns, views_of
from ._work import Sample


def snapshot(sample: Sample) -> Sample:
    """A copy that stays as it is when the sample, or a list of its views, is changed in place."""
    lists = (*map(views_of, viewed_columns(sample)), "views_lengths") if has_views(sample) else ()
    return sample | {name: sample[name][:] for name in lists if isinstance(sample.get(name), list)}


def first_view_repairs(sample: Sample, before: Sample) -> Sample:
    """If only a column or only its first view was replaced, the other follows."""
    repairs: Sample = {}
    viewed_before = viewed_columns(before) if has_views(before) else []
    for column in filter(viewed_before.__contains__, viewed_columns(sample)):
        name = views_of(column)
        is_column_new = sample[column] is not before[column]
        is_view_new = sample[name][0] is not before[name][0]
        if is_view_new and not is_column_new:
            repairs[column] = sample[name][0]
        elif is_column_new and not is_view_new:
            repairs[name] = [sample[column], *sample[name][1:]]
    return repairs


def length_keys(sample: Sample) -> dict[str, str]:
    """For each audio field that has a length, the key of that length."""
    fields = sorted(sample.get("audio_fields", ["audio"]), key="audio".__ne__)  # The main audio first.
    own = {name: f"{name}_lengths" for name in fields if name != "audio" and f"{name}_lengths" in sample}
    return dict.fromkeys(fields[:1], "lengths") | own


def length_repairs(sample: Sample, before: Sample) -> Sample:
    """For one clip. In a batch, the width does not tell each row's length."""
    repairs = {
        key: _followed(sample.get(name), sample[key], before.get(name), before[key])
        for name, key in length_keys(before).items()
        if key in sample and key in before and not np.ndim(before[key])
    }
    parts = [each.get(name, ()) for each in (sample, before) for name in ("views", "views_lengths")]
    # Code that adds or drops views answers for their lengths.
    if has_views(sample) and has_views(before) and len(set(map(len, parts))) == 1:
        lengths = list(map(int, map(_followed, *parts)))
        if "lengths" in repairs and sample["lengths"] != before["lengths"]:
            lengths[0] = int(repairs["lengths"])
        repairs["lengths"] = lengths[0]
        repairs |= {} if lengths == list(parts[1]) else {"views_lengths": lengths}
    return {key: value for key, value in repairs.items() if value is not sample.get(key)}


def _followed(audio: Any, length: Any, old_audio: Any, old_length: Any) -> Any:
    shape, old_shape = getattr(audio, "shape", ()), getattr(old_audio, "shape", ())
    if not shape or not old_shape or shape[-1] == old_shape[-1] or length != old_length:
        return length
    if shape[-1] < length:
        return shape[-1]
    is_longer = length == old_shape[-1] and audio[..., length:].any()  # Zeros at the end are padding.
    return shape[-1] if is_longer else length
