"""A loader's arguments in frozen groups, and the one table of those that do not go together.

Each field has the name of the argument that it holds, so `Settings.of` can sort the arguments into groups.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from .._base.arguments import checked_choice, checked_int, checked_positive, refuse_if
from .._base.errors import SettingsError
from .._base.threads import MAX_WORKERS
from .._plan.position import MAX_RANKS, MAX_STEP_MULTIPLE
from .._plan.rows import Rows
from .mix import Length, Mix, checked_length, checked_temperature


class _Group:
    """Arguments that belong together. A group checks each of them alone as it is made."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})  # type: ignore[arg-type]

    def _store(self, **values: Any) -> None:
        vars(self).update(values)


def _optional(check: Callable[..., Any], name: str, value: Any, *limits: Any) -> Any:
    return None if value is None else check(name, value, *limits)


@dataclass(frozen=True)
class StepSettings(_Group):
    """How an epoch's clips are cut into batches."""

    batch_size: int | None
    batch_seconds: float | None
    batch_tokens: int | None
    length: Length | None
    rows: Rows
    bucket: bool
    drop_last: bool
    even: bool
    step_multiple: int
    virtual_ranks: int | None

    def __post_init__(self) -> None:
        self._store(
            batch_size=_optional(checked_int, "batch_size", self.batch_size),
            batch_seconds=_optional(checked_positive, "batch_seconds", self.batch_seconds),
            batch_tokens=_optional(checked_int, "batch_tokens", self.batch_tokens, 1, 2**36),
            length=_optional(checked_length, "length", self.length),
            rows=Rows.checked(self.rows),
            bucket=bool(self.bucket),
            drop_last=bool(self.drop_last),
            even=bool(self.even),
            step_multiple=checked_int("step_multiple", self.step_multiple, 1, MAX_STEP_MULTIPLE),
            virtual_ranks=_optional(checked_int, "virtual_ranks", self.virtual_ranks, 1, MAX_RANKS),
        )

    @property
    def limits(self) -> list[str]:
        """The names of the limits on a batch that were given."""
        names = "batch_size", "batch_seconds", "batch_tokens"
        return [name for name in names if getattr(self, name) is not None]

    @property
    def budgeted(self) -> bool:
        """Whether the number of clips in a batch follows from their lengths."""
        return self.batch_seconds is not None or self.batch_tokens is not None

    @property
    def by_audio_length(self) -> bool:
        """Whether the length of a clip's audio decides which batch it is in."""
        return self.batch_seconds is not None or self.sums_seconds or (self.bucket and self.length is None)

    @property
    def sums_seconds(self) -> bool:
        return isinstance(self.length, Mapping) and "seconds" in self.length

    @property
    def packed_length(self) -> str | None:
        """The column that `Packed` lays end to end, or None for the audio."""
        if isinstance(self.length, Mapping):
            return None if self.sums_seconds else next(iter(self.length))
        return self.length


@dataclass(frozen=True)
class Sampling(_Group):
    """Which clips an epoch draws, and in which order."""

    shuffle: bool
    shuffle_buffer: int | None
    seed: int
    num_samples: int | None
    weights: list[float] | str | None
    temperature: float | None
    balance: bool | str

    def __post_init__(self) -> None:
        refuse_if(
            not isinstance(self.balance, str | Real | np.bool_ | None),
            f"balance takes True for the classes, or the name of one column; got {self.balance!r}.",
        )
        self._store(
            shuffle=bool(self.shuffle),
            shuffle_buffer=_optional(checked_int, "shuffle_buffer", self.shuffle_buffer, 0),
            seed=checked_int("seed", self.seed, -(2**64), 2**64),
            num_samples=_optional(checked_int, "num_samples", self.num_samples, 1, 2**40),
            weights=self.weights if isinstance(self.weights, str | None) else _weights(self.weights),
            temperature=_optional(checked_temperature, "temperature", self.temperature),
            balance=(self.balance or False) if isinstance(self.balance, str) else bool(self.balance),
        )


def _weights(given: Any) -> list[float]:
    weights = list(given) if np.iterable(given) and not isinstance(given, Mapping) else []
    refuse_if(
        not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in weights)
        or not any(weights),
        f"weights needs a number of 0 or more for each dataset, or the name of a column; got {given!r}.",
    )
    return [float(weight) for weight in weights]


@dataclass(frozen=True)
class Audio(_Group):
    """What is done to a clip's audio. `Fitting` checks the numbers, once the data's rate is known."""

    audio: bool
    seconds: float | tuple[float, float] | None
    sample_rate: int | None
    channels: int
    crop: str
    short: str
    max_seconds: float | None
    too_long: str | None
    pad_to_multiple: int
    speed: tuple[float, ...]

    def __post_init__(self) -> None:
        given: Any = self.speed
        factors = tuple(
            checked_positive("speed", each, 4) for each in (given if np.iterable(given) else [given])
        )
        refuse_if(
            not 0 < len(factors) <= 64 or min(factors) < 0.25,
            f"speed takes 1 to 64 factors from 0.25 to 4; got {given!r}.",
        )
        checked_choice("too_long", self.too_long, (None, "crop", "drop"))
        self._store(audio=bool(self.audio), speed=factors)


@dataclass(frozen=True)
class Processing(_Group):
    """What happens to clips between decoding and the batch."""

    columns: Collection[str] | None
    sort: str | None
    stages: Sequence[Any]
    transform: Any
    collate_fn: Callable[[list[dict[str, Any]]], Any] | None
    batch_transform: Any
    exact_crops: bool
    on_error: str
    max_skips: int

    def __post_init__(self) -> None:
        refuse_if(
            not (self.collate_fn is None or callable(self.collate_fn)),
            f"collate_fn must be callable; got {self.collate_fn!r}.",
        )
        refuse_if(
            self.collate_fn is torch.utils.data.default_collate,
            "default_collate cannot batch a sample's generator. Leave collate_fn out: Collate stacks too.",
        )
        checked_choice("sort", self.sort, (None, "ascending", "descending"))
        checked_choice("on_error", self.on_error, ("raise", "skip"))
        self._store(exact_crops=bool(self.exact_crops), max_skips=checked_int("max_skips", self.max_skips, 0))


@dataclass(frozen=True)
class Workers(_Group):
    """Who builds the batches, and where they go."""

    num_workers: int
    worker_type: str
    prefetch: int
    pin_memory: bool | None
    device: torch.device | str | int | None

    def __post_init__(self) -> None:
        checked_choice("worker_type", self.worker_type, ("thread", "process"))
        self._store(
            num_workers=checked_int("num_workers", self.num_workers, 0, MAX_WORKERS),
            prefetch=checked_int("prefetch", self.prefetch, 0, 1024),
        )

    @property
    def in_processes(self) -> bool:
        return self.worker_type == "process" and self.num_workers > 0

    @property
    def depth(self) -> int:
        """The batches that are under way at one time."""
        return self.num_workers + self.prefetch if self.num_workers else 0


@dataclass(frozen=True)
class Fetching(_Group):
    """How bytes come from storage."""

    fetch: str
    memory_budget: int | str
    cache_dir: str | os.PathLike[str] | None
    cache_size: int | str | None

    def __post_init__(self) -> None:
        checked_choice("fetch", self.fetch, ("auto", "blocks", "windows"))


@dataclass(frozen=True)
class Settings:
    """All groups, and the facts about the data that some clashes depend on."""

    steps: StepSettings
    sampling: Sampling
    audio: Audio
    processing: Processing
    workers: Workers
    reading: Fetching
    is_mix: bool
    reads_audio: bool = True
    has_timed_fields: bool = False  # Some delivered column declares a rate.

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Settings":
        kinds = StepSettings, Sampling, Audio, Processing, Workers, Fetching
        groups: Any = [kind.of(arguments) for kind in kinds]
        return cls(*groups, is_mix=isinstance(arguments["source"], Mix))  # type: ignore[misc]

    def require_no_clash(self) -> None:
        for clash in CLASHES:
            if clash.holds(self):
                raise SettingsError(clash.message + clash.cure(self))


class Clash(NamedTuple):
    """Arguments that do not go together. The manual lists `arguments` and `message`."""

    arguments: str
    holds: Callable[[Settings], object]
    message: str
    cure: Callable[[Settings], str] = lambda _: ""  # A further sentence, with the user's own numbers.


CLASHES = (
    Clash(
        "no limit on a batch",
        lambda s: not s.steps.limits,
        "Give either batch_size or batch_seconds or batch_tokens, or several of them.",
    ),
    Clash(
        "`batch_tokens` without `length`",
        lambda s: s.steps.batch_tokens and s.steps.length is None,
        'batch_tokens needs the column whose tokens it counts, as in length="codes".',
    ),
    Clash(
        "`length` alone",
        lambda s: s.steps.length and not (s.steps.batch_tokens or (s.steps.bucket and not s.steps.budgeted)),
        "length says what batch_tokens or bucket=True measures, so it needs one of them.",
    ),
    Clash(
        "`drop_last` and a budget",
        lambda s: s.steps.drop_last and s.steps.budgeted,
        "drop_last does not go with batch_seconds or batch_tokens, whose batches have no fixed size.",
    ),
    Clash(
        "`even=False` and `virtual_ranks` or `step_multiple`",
        lambda s: not s.steps.even and (s.steps.virtual_ranks or s.steps.step_multiple > 1),
        "virtual_ranks and step_multiple need equal steps on all ranks, so they need even=True.",
    ),
    Clash(
        "no audio, and `seconds`, `max_seconds` or `batch_seconds`",
        lambda s: (
            not s.reads_audio
            and (s.audio.seconds or s.audio.max_seconds or s.steps.batch_seconds or s.steps.sums_seconds)
        ),
        "seconds, max_seconds and batch_seconds measure audio, and this loader reads none. Use batch_size or "
        "batch_tokens, and choose clips with Dataset.filter.",
    ),
    Clash(
        "no audio, and `speed`, `sort` or `Views`",
        lambda s: not s.reads_audio and (s.audio.speed != (1,) or s.processing.sort or s.steps.rows.others),
        "speed, sort and Views work on the audio, and this loader reads none. Leave them out.",
    ),
    Clash(
        "`Views` and `seconds`",
        lambda s: s.steps.rows.others and s.audio.seconds is not None,
        "Views gives every crop its length, so leave seconds out.",
    ),
    Clash(
        "`Views` and batches by the audio's length",
        lambda s: s.steps.rows.others and s.steps.by_audio_length,
        "Views gives every crop its length, so it needs batch_size, without bucket=True or Packed().",
    ),
    Clash(
        "`seconds` and batches by the audio's length",
        lambda s: s.audio.seconds is not None and s.steps.by_audio_length,
        "bucket, batch_seconds and a length of seconds group whole clips, so they need seconds=None. Limit "
        "the length with max_seconds.",
    ),
    Clash(
        "`too_long` alone",
        lambda s: s.audio.too_long and s.audio.max_seconds is None,
        "too_long says what max_seconds does, so it needs max_seconds.",
    ),
    Clash(
        "`seconds` and `max_seconds`",
        lambda s: s.audio.max_seconds and s.audio.too_long != "drop" and _crops(s),
        'seconds already crops every clip. With it, max_seconds needs too_long="drop".',
    ),
    Clash(
        "`speed` and a `Field` with a rate",
        lambda s: s.has_timed_fields and s.audio.speed != (1,),
        "speed would shift the audio against the fields that declare a rate.",
    ),
    Clash(
        "`length`, crops and a `Field` with a rate",
        lambda s: s.has_timed_fields and s.steps.length and (_crops(s) or s.audio.max_seconds),
        "length measures whole columns, and seconds or max_seconds would cut those that declare a rate.",
    ),
    Clash(
        "`Packed` without a budget",
        lambda s: s.steps.rows.packed and not s.steps.budgeted,
        "Packed fills a budget, so it needs batch_seconds or batch_tokens.",
    ),
    Clash(
        "`Groups` and a budget, `bucket` or a `batch_size` that splits a group",
        lambda s: (
            (groups := s.steps.rows.groups)
            and (s.steps.budgeted or s.steps.bucket or (s.steps.batch_size or 0) % groups.size)
        ),
        "Groups needs a batch_size that holds whole groups, and no bucket=True or budget.",
        lambda s: f" Choose a multiple of {s.steps.rows.groups and s.steps.rows.groups.size}.",
    ),
    Clash(
        "`Groups` and `sort`",
        lambda s: s.steps.rows.groups and s.processing.sort,
        "sort would break up the runs of rows that Groups makes. Leave it out.",
    ),
    Clash(
        "a `Mix` and `weights`, `temperature` or `balance`",
        lambda s: s.is_mix and (s.sampling.weights or s.sampling.temperature or s.sampling.balance),
        "A Mix sets its own shares, so give weights or a temperature to it. Mix.by evens out a column.",
    ),
    Clash(
        "`Stems` and `Views`, or no audio",
        lambda s: s.steps.rows.stems and (s.steps.rows.others or not s.reads_audio),
        "Stems crops all stems alike, so it needs the audio and does not go with Views.",
    ),
    Clash(
        "`Sequences` and `seconds`, `sort`, `Groups` or `Views`",
        lambda s: s.steps.rows.sequences and (s.steps.rows.groups or s.processing.sort or _crops(s)),
        "Sequences keeps whole clips in order, so it goes with neither seconds, sort, Groups nor Views.",
    ),
    Clash(
        "`Sequences` and `Partner(None)` or `remix`",
        lambda s: (
            (rows := s.steps.rows).sequences
            and (any(not each.column for each in rows.partners) or (rows.stems and rows.stems.remix))
        ),
        "Partner(None) and remix draw from the planned items, which under Sequences are no single clips.",
    ),
    Clash(
        "`weights` and `temperature` or `balance`",
        lambda s: s.sampling.weights is not None and (s.sampling.temperature or s.sampling.balance),
        "weights goes with neither temperature nor balance. A Mix can have both, one at each level.",
    ),
    Clash(
        "one of `cache_dir` and `cache_size`",
        lambda s: (s.reading.cache_dir is None) != (s.reading.cache_size is None),
        'Give both cache_dir and cache_size (such as "100GB").',
    ),
)


def _crops(settings: Settings) -> bool:
    return settings.audio.seconds is not None or bool(settings.steps.rows.others)
