"""The options that decide what a pack writes, checked before any work."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._audio.layout import MAX_RATE, MIN_RATE
from ..._base.arguments import checked_choice, checked_int, parse_size
from ..._base.errors import SettingsError
from ..._base.wording import option, option_name

DEFAULT_SHARD_SIZE = "256MB"
DEFAULT_SCRATCH_SIZE = "1GB"
MAX_PARTS = 100_000


class Part(NamedTuple):
    """One of several jobs that share a pack or an index."""

    number: int
    total: int

    @property
    def folder(self) -> str:
        return f"part-{self.number:04d}-of-{self.total:04d}"


@dataclass(frozen=True)
class PackSettings:
    """All options that decide the bytes of the shards. A stopped pack goes on only under the same."""

    shard_size: int | None
    shard_clips: int | None
    codec: str
    sample_rate: int | None
    seed: int
    shuffle: bool
    on_error: str
    scratch_size: int
    group_by: str | None = field(default=None, repr=False)  # The survey hashes it, if it is set.
    main_audio: str = "audio"  # What the list calls the first of several audio fields.
    keeps_group_order: bool = False  # The groups are sequences, whose clips stay in the list's order.


def checked_settings(
    shard_size: int | str | None,
    shard_clips: int | None,
    codec: str,
    sample_rate: int | None,
    seed: int,
    shuffle: bool,
    on_error: str,
    group_by: str | None = None,
    scratch_size: int | str = DEFAULT_SCRATCH_SIZE,
) -> PackSettings:
    if shard_clips is None:
        size = parse_size(DEFAULT_SHARD_SIZE if shard_size is None else shard_size, option_name("shard_size"))
    elif shard_size is None:
        size = None
    else:
        raise SettingsError(f"Give {option('shard_size')} or {option('shard_clips')}, not both.")
    return PackSettings(
        shard_size=size,
        shard_clips=None if shard_clips is None else checked_int(option_name("shard_clips"), shard_clips),
        codec=checked_choice(option_name("codec"), codec, ("keep", "flac", "wav", "opus")),
        sample_rate=None
        if sample_rate is None
        else checked_int(option_name("sample_rate"), sample_rate, MIN_RATE, MAX_RATE),
        seed=checked_int(option_name("seed"), seed, -(2**64), 2**64),
        shuffle=bool(shuffle),
        on_error=checked_choice(option_name("on_error"), on_error, ("raise", "skip")),
        scratch_size=parse_size(scratch_size, option_name("scratch_size")),
        group_by=None if group_by is None else str(group_by),
    )


def parse_part(part: str | tuple[int, int]) -> Part:
    text = "/".join(map(str, part)) if isinstance(part, tuple | list) else str(part)
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not int(match[1]) < int(match[2]) <= MAX_PARTS:
        raise SettingsError(
            f"{option_name('part')} must be I/N with I from 0 to N-1 and N at most {MAX_PARTS:,}, "
            f"such as 0/8; got {part!r}."
        )
    return Part(int(match[1]), int(match[2]))
