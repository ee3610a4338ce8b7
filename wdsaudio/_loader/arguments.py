"""What a Loader's arguments come to, given its dataset, and which of them do not go together."""

import logging
from collections.abc import Sequence
from typing import Any

from .._base.arguments import one_of, positive, refuse, whole
from .._batch.fields import Fields
from .._batch.fitting import Fitting, to_frames
from .._dataset.dataset import Dataset
from .._plan.rows import Rows
from .._runtime.reading import warn_if_ungrouped

_log = logging.getLogger("wdsaudio")


def batch_limit(size: int | None, seconds: float | None, tokens: int | None, rate: int) -> dict[str, Any]:
    if seconds is not None:
        return {"sized_by": "batch_seconds", "batch": to_frames("batch_seconds", seconds, rate)}
    name, limit = ("batch_size", size) if tokens is None else ("batch_tokens", tokens)
    return {"sized_by": name, "batch": whole(name, limit, 1, 2**62 if tokens is None else 2**36)}


def output_rate(wanted: int | None, stored: list[int], audio: bool) -> int:
    if wanted is not None:
        return wanted
    refuse(
        audio and len(stored) > 1,
        f"The clips have several sample rates ({stored}). Choose one with sample_rate=.",
    )
    return stored[0] if stored else 16_000  # Without audio, any rate will do.


def own_seconds(seconds: Any, views: Sequence[float]) -> Any:
    """Views set the length of the rows' own crops."""
    refuse(views and seconds is not None, "Views gives every crop its length, so leave seconds out.")
    return views[0] if views else seconds


def warn_of_scattered_values(dataset: Dataset, rows: Rows) -> None:
    kinds = {
        kind.column: type(kind).__name__ for kind in (*rows.partners, rows.groups) if kind and kind.column
    }
    for column, kind in kinds.items():
        for selection in dataset._selections:
            warn_if_ungrouped(selection, column, dataset._stored_name(column), kind)


def checked_speeds(speed: Sequence[float], fields: Fields) -> tuple[float, ...]:
    factors = tuple(
        positive("speed", factor, 4) for factor in (speed if isinstance(speed, Sequence) else [speed])
    )
    refuse(
        not 0 < len(factors) <= 64 or min(factors) < 0.25,
        f"speed takes 1 to 64 factors from 0.25 to 4; got {speed!r}.",
    )
    refuse(
        fields.aligned and factors != (1,),
        "speed would shift the audio against the fields that declare a rate.",
    )
    refuse(not fields.audio and factors != (1,), "speed changes the audio, and this loader reads none.")
    return factors


def without_outliers(
    dataset: Dataset,
    max_seconds: float | None,
    too_long: str | None,
    speeds: tuple[float, ...],
    fields: Fields,
    fitting: Fitting,
) -> Dataset:
    one_of("too_long", too_long, (None, "crop", "drop"))
    refuse(too_long and max_seconds is None, "too_long says what max_seconds does, so it needs max_seconds.")
    refuse(
        max_seconds is not None and too_long is None and fields.has_text,
        'These clips have text, which a crop would falsify. With max_seconds, say too_long="drop" or "crop".',
    )
    refuse(
        max_seconds is not None and too_long != "drop" and fitting.frames,
        'seconds already crops every clip. With it, max_seconds needs too_long="drop".',
    )
    if max_seconds is not None and too_long == "drop":
        kept = dataset.filter(max_seconds=max_seconds * min(speeds))
        if len(kept) < len(dataset):
            _log.warning(
                "Dropped %d of %d clips as longer than %g s%s.",
                len(dataset) - len(kept),
                len(dataset),
                max_seconds,
                "" if min(speeds) == 1 else f" at speed {min(speeds):g}",
            )
        dataset = kept
    refuse(not len(dataset), "No clip is left to load. Loosen the filter or max_seconds.")
    return dataset
