"""The options that decide what a pack writes, checked before any work."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from ..._audio.layout import MAX_RATE, MIN_RATE
from ..._base.arguments import one_of, whole
from ..._base.errors import SettingsError
from ..._base.sizes import parse_size

DEFAULT_SHARD_SIZE = "256MB"
MAX_PARTS = 100_000


class Part(NamedTuple):
    number: int
    total: int

    @property
    def folder(self) -> str:
        return f"part-{self.number:04d}-of-{self.total:04d}"


@dataclass(frozen=True)
class Settings:
    shard_size: int | None
    shard_clips: int | None
    codec: str
    sample_rate: int | None
    seed: int
    shuffle: bool
    on_error: str


def checked_settings(
    shard_size: int | str | None,
    shard_clips: int | None,
    codec: str,
    sample_rate: int | None,
    seed: int,
    shuffle: bool,
    on_error: str,
) -> Settings:
    if shard_clips is None:
        size = parse_size(DEFAULT_SHARD_SIZE if shard_size is None else shard_size, "shard_size")
    elif shard_size is None:
        size = None
    else:
        raise SettingsError("Give shard_size or shard_clips, not both.")
    return Settings(
        shard_size=size,
        shard_clips=None if shard_clips is None else whole("shard_clips", shard_clips),
        codec=one_of("codec", codec, ("keep", "flac", "wav", "opus")),
        sample_rate=None if sample_rate is None else whole("sample_rate", sample_rate, MIN_RATE, MAX_RATE),
        seed=whole("seed", seed, -(2**64), 2**64),
        shuffle=bool(shuffle),
        on_error=one_of("on_error", on_error, ("raise", "skip")),
    )


def parse_part(part: str | tuple[int, int]) -> Part:
    text = "/".join(map(str, part)) if isinstance(part, tuple | list) else str(part)
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not int(match[1]) < int(match[2]) <= MAX_PARTS:
        raise SettingsError(
            f"part must be I/N with I from 0 to N-1 and N at most {MAX_PARTS:,}, such as 0/8; got {part!r}."
        )
    return Part(int(match[1]), int(match[2]))
