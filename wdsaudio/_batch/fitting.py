"""The shape that clips are given: rate, channels and length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._base.arguments import checked_choice, checked_int, checked_positive, refuse_if
from .._base.frames import round_up

MAX_SECONDS = 86_400
_LARGEST_MULTIPLE = 1 << 24  # Minutes of audio, and 64 MB for each row and channel.


@dataclass(frozen=True)
class Within:
    """Places crops by a column of timed events, such as voice activity. Give it as `crop=Within("active")`.

    Each crop draws one of its clip's events, a longer one more often. It lies inside that event, at a random
    place. If the event is shorter than the crop, the crop holds all of it, at a random place. Every clip must
    have an event. A remixed stem goes by its own column, such as `vocals_active`, if there is one.

    Args:
        column: The column of events, in any form that `Field(kind="spans")` takes.
    """

    column: str

    def __post_init__(self) -> None:
        refuse_if(not isinstance(self.column, str), f"Within needs a column's name; got {self.column!r}.")


@dataclass(frozen=True)
class Fitting:
    """The checked settings for the rate, the channels and the length of a row's audio."""

    sample_rate: int
    channels: int
    crop: str
    short: str
    frames: tuple[int, int] | None  # The least and most that a step's clips are fitted to.
    max_frames: int | None
    multiple: int
    within: str | None = None  # The column of events that places crops.

    @property
    def repeat(self) -> bool:
        return self.short == "repeat" and self.frames is not None

    @classmethod
    def checked(
        cls,
        seconds: float | Sequence[float] | None,
        sample_rate: int,
        channels: int,
        crop: str | Within,
        short: str,
        max_seconds: float | None = None,
        pad_to_multiple: int = 1,
    ) -> "Fitting":
        rate = checked_int("sample_rate", sample_rate, 1_000, 768_000)
        multiple = checked_int("pad_to_multiple", pad_to_multiple, 1, _LARGEST_MULTIPLE)
        frames = None
        if seconds is not None:
            pair = seconds if isinstance(seconds, Sequence) and len(seconds) == 2 else (seconds, seconds)
            low, high = (to_frames("seconds", value, rate) for value in pair)
            refuse_if(low > high, f"seconds=(shortest, longest) needs the shorter first; got {seconds!r}.")
            frames = round_up(low, multiple), high - high % multiple
            refuse_if(
                frames[0] > frames[1],
                f"seconds={seconds!r} at {rate} Hz holds no multiple of pad_to_multiple={multiple} frames. "
                "Change one of them.",
            )
        return cls(
            sample_rate=rate,
            channels=checked_int("channels", channels, 1, 256),
            crop="random"
            if isinstance(crop, Within)
            else checked_choice("crop", crop, ("random", "center", "start")),
            short=checked_choice("short", short, ("repeat", "pad")),
            frames=frames,
            max_frames=None if max_seconds is None else to_frames("max_seconds", max_seconds, rate),
            multiple=multiple,
            within=crop.column if isinstance(crop, Within) else None,
        )


def to_frames(name: str, seconds: Any, rate: int) -> int:
    return max(1, round(checked_positive(name, seconds, MAX_SECONDS) * rate))
