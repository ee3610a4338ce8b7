"""Columns that would stop matching their audio once it is cropped, repeated, sped up or cut into windows.

This is the one place that decides what becomes of them. Turns, and what was stored with its timing, are cut
with the audio. The others are left out, unless `columns=` names them or a `Field` says how they follow it.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import refuse_if
from .._batch.fields import Field, ImpliedField
from .._batch.fitting import Fitting
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._dataset.transcripts import follows_duration, is_transcript
from ..transforms._compose import columns_needed, leaves, steps_of
from ..transforms._whisper import WHISPER_SECONDS, WhisperFeatures

_log = logging.getLogger("wdsaudio")


class Delivery(NamedTuple):
    """A loader's `columns` and `fields`, as they must be for every column to match its audio."""

    columns: Collection[str] | None
    fields: Mapping[str, Field]


class _RowLengths(NamedTuple):
    """What a loader does to the lengths of its clips."""

    dataset: Dataset
    fitting: Fitting
    speeds: Sequence[float]

    def longest_row(self) -> float:
        """In seconds, with repeats and without padding."""
        fitting = self.fitting
        limit = (fitting.frames[1] if fitting.frames else fitting.max_frames or np.inf) / fitting.sample_rate
        longest = np.inf if fitting.repeat else self.dataset.durations.max() / min(self.speeds)
        return float(min(limit, longest))

    def refits(self) -> bool:
        """Whether some clip is cropped or repeated."""
        fitting = self.fitting
        least, most = fitting.frames or (fitting.max_frames, None)
        if least is None:
            return False

        def misfits(shortest: float, longest: float) -> bool:
            per_second = fitting.sample_rate / np.array(self.speeds)
            is_repeated = fitting.repeat and (shortest * per_second < (most or 0) - 0.5).any()
            return bool(is_repeated or (longest * per_second > least + 0.5).any())

        # A section's mean lies among its durations, and mostly settles it without reading them.
        whole = [each for each in self.dataset._selections if each.clips is None and not each.excerpts]
        means = [part.seconds / part.clips for each in whole for part in each.index.sections if part.clips]
        if means and misfits(min(means), max(means)):
            return True
        durations = np.concatenate([each.durations() for each in self.dataset._selections])
        return misfits(durations.min(), durations.max())


def delivery(
    dataset: Dataset,
    columns: Collection[str] | None,
    fields: Mapping[str, Field],
    *,
    audio: bool,
    fitting: Fitting,
    speeds: Sequence[float],
    too_long: str | None,
    transforms: Sequence[Any],
) -> Delivery:
    """`dataset` has only the clips that are loaded. `transforms` are the user's, in the order that they run.

    Raises:
        SettingsError: A transform needs a column that is left out, or would itself falsify a transcript.
    """
    known, lengths = dataset._columns, _RowLengths(dataset, fitting, speeds)
    stored = known.by_name([*known.arrays, *known.kinds])
    named = {columns} if isinstance(columns, str) else columns
    chosen = dict.fromkeys(stored.values() if named is None else map(stored.get, named))
    timed = {stored.get(name) for name, field in fields.items() if _is_timed(field)}
    candidates = [name for name in chosen if name and name not in timed and _may_mismatch(dataset, name)]
    if not candidates:
        return Delivery(columns, fields)
    transcripts = list(filter(is_transcript, candidates))
    refuse_if(
        transcripts and audio and fitting.max_frames and not fitting.frames and too_long is None,
        'These clips have text, which a crop would falsify. With max_seconds, say too_long="drop" or "crop".',
    )
    refits, is_sped = audio and lengths.refits(), any(speed != 1 for speed in speeds)
    withheld: dict[str, str] = {}
    for name in candidates:
        inherits = any(_spans_the_recording(each, name) for each in dataset._selections)
        cuts_text = inherits or (refits and too_long != "crop")
        if not (inherits or refits or is_sped):
            continue
        if implied := _implied_field(dataset, name, is_sped):
            fields = {name: implied, **fields}
        elif columns is None and (cure := _cure(dataset, name, cuts_text)):
            cause = "windows or segments" if inherits else "crops or repeats" if refits else "other speeds"
            shown = known.output_name(name)
            withheld[shown] = f"{shown!r} would not match the audio of {cause}, so it is left out. {cure}"

    steps = [step for given in transforms for step in steps_of(given)]
    for step, name in columns_needed(steps):
        refuse_if(name in withheld, f"The transform {step} needs {name!r}. {withheld.get(name)}")
    delivered = [name for name in transcripts if known.output_name(name) not in withheld]
    if delivered and audio and any(isinstance(step, WhisperFeatures) for step in leaves(steps)):
        refuse_if(
            (longest := lengths.longest_row()) > WHISPER_SECONDS + 0.5 / fitting.sample_rate,
            f"WhisperFeatures keeps the first {WHISPER_SECONDS} s of a clip, and the longest has {longest:g} "
            f"s, whose {delivered[0]!r} would no longer match. Give the Loader max_seconds={WHISPER_SECONDS} "
            'and too_long="drop", or leave the text out of columns=.',
        )
    for reason in withheld.values():
        _log.warning("%s", reason)
    if withheld:
        every = [*(known.audio if audio else ()), *known.arrays, *known.kinds]
        columns = [name for name in every if known.output_name(name) not in withheld]
    return Delivery(columns, fields)


def _is_timed(field: Any) -> bool:
    return isinstance(field, Field) and (field.kind == "spans" or field.rate is not None)


def _spans_the_recording(selection: Selection, name: str) -> bool:
    """For windows and segments. Even their own events count from the start of the recording."""
    source = selection.source
    return source.inherits and (name not in source.kinds or name in source.timings)


def _implied_field(dataset: Dataset, name: str, is_sped: bool) -> Field | None:
    """RTTM files give "turns", in seconds. Events that only look like such may count in other units."""
    timing = dataset._columns.timing(name)
    is_certain = name == "turns" or any(name in each.source.timings for each in dataset._selections)
    if timing is None or not is_certain or (timing.kind == "array" and is_sped):
        return None
    return ImpliedField(kind=timing.kind, rate=timing.rate)


def _may_mismatch(dataset: Dataset, name: str) -> bool:
    """A class or a single number holds for any part of its clip, and so does text that is no transcript."""
    known = dataset._columns
    if name in known.arrays:
        return True
    kinds = known.kinds[name]
    is_listed = bool(kinds & {"ints", "floats", "other"})
    return not known.is_class(name) and (is_listed or ("text" in kinds and is_transcript(name)))


def _having(dataset: Dataset, name: str) -> list[Selection]:
    return [
        each
        for each in dataset._selections
        if name in each.schema.arrays or any(name in kinds for kinds, _ in each.summaries())
    ]


def _cure(dataset: Dataset, name: str, cuts_text: bool) -> str | None:
    """How to get a column that would not match. None for one that would."""
    shown, selections = dataset._columns.output_name(name), _having(dataset, name)
    as_stored = "To get it as it is stored, name it in columns=."

    def declare(arguments: str) -> str:
        return f"To have it follow the audio, say fields={{{shown!r}: wdsaudio.Field({arguments})}}. "

    if timing := dataset._columns.timing(name):
        return declare('kind="spans"') + as_stored if timing.kind == "spans" else as_stored
    kinds = dataset._columns.kinds.get(name, {"floats"})
    growths = [follows_duration(each, name) for each in selections if kinds & {"ints", "floats"}]
    if rate := next((growth.rate for growth in growths if growth and growth.rate), None):
        return declare(f"rate={rate:.4g}") + as_stored
    if cuts_text and is_transcript(name):
        return f'To keep it true, load whole clips: max_seconds= with too_long="drop" caps them. {as_stored}'
    if cuts_text and any(growths):
        return "If its first axis is time, give its frames a second in a Field(rate=...). " + as_stored
    return None
