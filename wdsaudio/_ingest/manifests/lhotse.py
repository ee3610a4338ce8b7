"""Lhotse cuts that are a slice of one file. Anything more is refused with the cure."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .commands import command_source
from .names import free_name
from .rows import AudioSource, RowError, Span
from .spans import frames_span, time_value
from .values import json_value

_RENDER = "Render the cuts to files with CutSet.save_audios() and pack the cuts that it returns."
_NOT_A_CUT = "not a Lhotse cut. Build cuts with CutSet.from_manifests() and save them with to_file()."
_OVERHANG = 0.02  # Seconds by which rounding may put a supervision outside its cut.
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def cut_record(cut: Mapping[str, Any]) -> dict[str, Any]:
    """A cut's columns, with its slice of a file under "audio"."""
    try:
        source, record = _source(cut), _columns(cut)
    except _MALFORMED as error:
        raise RowError(_NOT_A_CUT) from error
    return {free_name(key, {"audio"}): value for key, value in record.items()} | {"audio": source}


def _columns(cut: Mapping[str, Any]) -> dict[str, Any]:
    supervisions = sorted(cut.get("supervisions", ()), key=lambda s: s["start"])
    described = [
        {k: s[k] for k in ("text", "speaker", "language", "gender") if k in s} | (s.get("custom") or {})
        for s in supervisions
    ]
    record = {"id": cut["id"]}
    for key, value in described[0].items() if described else ():
        if all(other.get(key) == value for other in described):
            record[key] = value
    if len(supervisions) > 1:
        record["supervisions"] = supervisions
        if texts := [s["text"] for s in supervisions if s.get("text")]:
            record["text"] = " ".join(texts)
    return record | dict(cut.get("custom") or {})


def _source(cut: Mapping[str, Any]) -> AudioSource:
    if cut["type"] not in ("MonoCut", "MultiCut", "Cut"):
        raise RowError(f"a {cut['type']!r} is more than a slice of a file. {_RENDER}")
    if "recording" not in cut:
        raise RowError("the cut has no recording. Attach its audio with CutSet.from_manifests().")
    recording = cut["recording"]
    if recording.get("transforms"):
        raise RowError(f"the recording is resampled or perturbed on the fly. {_RENDER}")
    channels = cut["channel"] if isinstance(cut["channel"], list) else [cut["channel"]]
    source = next((s for s in recording["sources"] if channels and set(channels) <= set(s["channels"])), None)
    if source is None:
        raise RowError(f"no one file holds the channels {channels!r}. {_RENDER}")
    if str(source["type"]).startswith("shar"):  # A member of a tar, named by the cut's id.
        return AudioSource(str(cut["id"]), _span(cut))
    if source["type"] not in ("file", "command") or not isinstance(source["source"], str):
        raise RowError(f"the audio comes from a {source['type']!r} source, not a file. {_RENDER}")
    picked = None if channels == source["channels"] else tuple(map(source["channels"].index, channels))
    text = json_value(source["source"], "source")
    audio = AudioSource(text) if source["type"] == "file" else command_source(text)
    return replace(audio, span=_span(cut), channels=audio.channels or picked)


def _span(cut: Mapping[str, Any]) -> Span | None:
    duration = time_value(cut["duration"], "duration")
    for s in cut.get("supervisions", ()):
        if s.get("text") and (s["start"] < -_OVERHANG or s["start"] + s["duration"] > duration + _OVERHANG):
            raise RowError("a transcript reaches outside the cut. Use CutSet.trim_to_supervisions().")
    rate = time_value(cut["recording"]["sampling_rate"], "sampling_rate")
    # Lhotse rounds the start and the length each to the nearest frame, halves up.
    start, length = (
        math.floor(round(t * rate, 8) + 0.5) for t in (time_value(cut["start"], "start"), duration)
    )
    if length == 0:
        raise RowError("the cut is empty. Remove it.")
    span = frames_span(start, None if start + length == cut["recording"]["num_samples"] else start + length)
    return span and replace(span, rate=rate)
