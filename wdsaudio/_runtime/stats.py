"""Counters of a loader's work."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .._format import ClipReader


@dataclass
class Stats:
    """Totals on this rank since the loader was made. All but the traffic count delivered batches only.

    Attributes:
        clips: The clips that were delivered.
        fillers: The rows that `batch["filler"]` marked.
        skips: The damaged clips that `on_error="skip"` left out.
        audio_seconds: The audio in the batches, without padding.
        padding_seconds: The padding in the batches.
        bytes_read: The bytes that were read from the dataset, also ahead of the loop.
        retries: The requests that were repeated after a fault or a failed checksum.
        wait_seconds: How long the loop has waited for batches.
        sources: The `clips` and `seconds` of each source, by `source_name` or `source_index`, if there are
            several.
    """

    clips: int = 0
    fillers: int = 0
    skips: int = 0
    audio_seconds: float = 0.0
    padding_seconds: float = 0.0
    bytes_read: int = 0
    retries: int = 0
    wait_seconds: float = 0.0
    sources: dict[str | int, "SourceStats"] = field(default_factory=dict)


@dataclass
class SourceStats:
    """What one source has given."""

    clips: int = 0
    seconds: float = 0.0


class Totals(NamedTuple):
    """What all ranks together are planned to deliver, without filler or padding."""

    clips: int
    frames: int


class Traffic(NamedTuple):
    bytes_read: int
    retries: int

    def minus(self, other: "Traffic") -> "Traffic":
        return Traffic(self.bytes_read - other.bytes_read, self.retries - other.retries)


def traffic(readers: Iterable[ClipReader]) -> Traffic:
    pairs = [(reader.bytes_read, reader.rereads + reader.index.store.retries) for reader in readers]
    return Traffic(*map(sum, zip(*pairs, strict=True)))
