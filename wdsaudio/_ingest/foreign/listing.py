"""A manifest that lies outside the tars. It chooses their members and gives them fields and times.

Rows wait on disk, since one manifest may describe a hundred million clips.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..._base.errors import DataError, ManifestError, StorageError
from ..._base.extensions import is_audio_name
from ..._base.scratch import DiskTable
from ..._base.wording import command, option, option_name
from ..._format import value_hash
from ..._storage import Folder, split
from ..manifests import BadRow, Row, Span, read_manifest
from .samples import Sample, with_fields
from .sources import Tar

ROUNDING = 0.1  # Seconds by which a row's duration may differ from its whole audio.
_REPEAT = re.compile(r"-sub[0-9]+$")  # NeMo's name for a further row of one member.
_SHARD_NUMBER = re.compile(r"([0-9]{1,18})(\.[A-Za-z]+)+$")
_NEMO_TAR = re.compile(r"audio_[0-9]+\.tar")
_SHAR_TAR = re.compile(r"recording(\.[0-9]+)?\.tar")


class ListedRow(NamedTuple):
    """One row of a manifest."""

    number: int
    name: str  # Its audio's path less the extension, or its id.
    manifest: int
    shard_id: int | None  # The number of its tar, if the row or the manifest's own name says so.
    row: Row


class Listing:
    """The rows of the manifests, by the member that each names.

    `given` are the user's manifests, and `reading` their options. With None, each tar's manifest is looked
    for where its maker leaves it.
    """

    def __init__(
        self, files: Folder, tars: Sequence[Tar], given: Sequence[str] | None, reading: Mapping[str, Any]
    ) -> None:
        beside = _beside(files, tars) if given is None else []
        manifests = list(dict.fromkeys(given or filter(None, beside)))
        numbers = {manifest: number for number, manifest in enumerate(manifests)}
        self._is_given = bool(given)
        self._shard_ids = [_number_in(tar.location) for tar in tars]
        paired = beside or (given if given and len(given) == len(tars) else [None] * len(tars))
        self._paired = [numbers.get(manifest or "") for manifest in paired]
        self.faults: list[BadRow] = []
        self.describes_recordings = False  # Lhotse Shar's JSON members do, and hold no fields of the clips.
        self._rows = DiskTable[ListedRow]()
        own_ids = [_number_in(split(manifest)[1]) for manifest in manifests]
        # Manifests that are numbered as the tars are, such as manifest_7.json for audio_7.tar, are one a tar.
        are_numbered = len(manifests) > 1 and own_ids == self._shard_ids
        try:
            for number, manifest in enumerate(manifests):
                self._read(files, manifest, number, own_ids[number] if are_numbered else None, reading)
        except BaseException:
            self.close()
            raise
        self._used = bytearray(len(self._rows))

    def close(self) -> None:
        self._rows.close()

    def covers(self, tar: int) -> bool:
        return self._is_given or self._paired[tar] is not None

    def names(self, stem: str) -> bool:
        """Whether some row names a file of this stem."""
        return _lookup_key(stem) in self._rows

    def take(self, tar: int, key: str, keys: Collection[str]) -> list[ListedRow]:
        """The rows of the sample `key`, one of the `keys` of that tar."""
        shard_id = self._shard_ids[tar]
        found = [
            r for r in self._rows.get(_lookup_key(key)) if shard_id is None or r.shard_id in (None, shard_id)
        ]
        names = [r.name if r.name in keys or _REPEAT.search(key) else _REPEAT.sub("", r.name) for r in found]
        rows = [row for row, name in zip(found, names, strict=True) if name == key]
        # A list may spell more or fewer of a file's folders than the tar does.
        rows = rows or [
            row
            for row, name in zip(found, names, strict=True)
            if name not in keys and (name.endswith(f"/{key}") or key.endswith(f"/{name}"))
        ]
        rows = [row for row in rows if row.manifest == self._paired[tar]] or rows
        if twice := next((row for row in rows if self._used[row.number]), None):
            raise ManifestError(
                f"{twice.row.place}: several members of the tars fit {twice.name!r}. Give the row its "
                "member's whole path, or the number of its tar in a column shard_id."
            )
        for row in rows:
            self._used[row.number] = 1
        return rows

    def left_over(self) -> Iterator[BadRow]:
        """Rows whose audio never came, less those that say they belong to a shard that was not named."""
        named = set(self._shard_ids)
        for _, found in self._rows.items() if 0 in self._used else ():
            if not self._used[found.number] and (found.shard_id in named or None in (found.shard_id, *named)):
                cure = f"Name all of them, or check {option_name('manifest')}."
                yield BadRow(found.row.place, found.name, f"{found.name!r} is in none of the tars. {cure}")

    def _read(
        self, files: Folder, manifest: str, number: int, shard_id: int | None, options: Mapping[str, Any]
    ) -> None:
        reading = read_manifest(manifest, files=files, find_audio=False, **options)
        self.describes_recordings |= reading.description.format == "lhotse"
        for row in reading:
            if isinstance(row, BadRow):
                self.faults.append(row)
                continue
            written = row.audio["audio"].content if row.audio else row.name
            if not isinstance(written, str):
                raise ManifestError(f"{row.place} holds its audio itself. Give it to {command('pack')}.")
            name = (written.rpartition(".")[0] if is_audio_name(written) else written).removeprefix("./")
            stated = row.fields.get("shard_id")
            listed = ListedRow(
                len(self._rows), name, number, stated if type(stated) is int else shard_id, row
            )
            self._rows.add(_lookup_key(name), listed)


def _lookup_key(name: str) -> str:
    return _REPEAT.sub("", posixpath.basename(name))


def _number_in(name: str) -> int | None:
    return int(found[1]) if (found := _SHARD_NUMBER.search(name)) else None


def listed_sample(sample: Sample, listed: ListedRow) -> Sample:
    """The sample with the row's key and fields; and if the row has times, as that stretch of its audio."""
    row, source = listed.row, listed.row.audio.get("audio")
    key = listed.name if _REPEAT.search(listed.name) else sample.key
    sample = with_fields(sample._replace(key=key), sample.fields | row.fields)
    if not (source and sample.audio and (probe := sample.audio["audio"][1].probe)):
        return sample
    frames, rate = probe.layout.frames, probe.layout.rate
    duration = row.fields.get("duration")
    if not source.span and isinstance(duration, int | float) and not duration >= sample.seconds - ROUNDING:
        raise DataError(
            f"{row.place} gives it {duration} of its {sample.seconds:.2f} s, and does not say which. "
            "Correct the duration, or give the row an offset."
        )
    first, stop = _frames(source.span, frames, rate, row.place)
    channels = source.channels if source.channels and probe.layout.channels > 1 else ()
    if channels == tuple(range(probe.layout.channels)):
        channels = ()
    if not first and stop >= frames - ROUNDING * rate and not channels:
        return sample
    if sample.arrays or len(channels) > 1 or max(channels, default=0) >= probe.layout.channels:
        raise DataError(
            f"{row.place} asks for a part of a clip with arrays, or for channels {list(channels)} of its "
            f"{probe.layout.channels}. An index can choose times and one channel, so cut it with "
            f"{command('pack')}."
        )
    if row.name != row.fields.get("path") and not _REPEAT.search(listed.name):
        key = row.name  # The row's id.
    elif key == sample.recording:
        key += f"@{1000 * first / rate:.0f}-{1000 * stop / rate:.0f}"
    excerpt = first, stop - first, channels[0] if channels else -1, 0
    # A segment's digest must not be that of the others of its recording, or they would pass for copies.
    offset, member = sample.audio["audio"]
    member = member._replace(probe=probe._replace(digest=value_hash((probe.digest, excerpt))))
    return sample._replace(key=key, excerpt=excerpt, audio=sample.audio | {"audio": (offset, member)})


def _frames(span: Span | None, frames: int, rate: int, place: str) -> tuple[int, int]:
    if span is None:
        return 0, frames
    scale = (rate / span.rate if span.rate else 1) if span.in_frames else rate
    first, stop = round(span.start * scale), frames if span.stop is None else round(span.stop * scale)
    # Lists often state a whole file's duration too high.
    if not 0 <= first < min(stop, frames) or (first and stop > frames + span.overshoot * rate):
        raise DataError(
            f"{place} asks for {first / rate:.3f} to {stop / rate:.3f} s of its {frames / rate:.3f} s. "
            "Correct the times."
        )
    return first, min(stop, frames)


def _beside(files: Folder, tars: Sequence[Tar]) -> list[str | None]:
    @cache
    def existing(folder: str, name: str) -> str | None:
        try:
            return (files / folder).address(name) if (files / folder).is_file(name) else None
        except StorageError as error:  # A signed URL, or a bucket that may not be listed.
            raise StorageError(
                f"These tars are named as NeMo or Lhotse names them, and it cannot be told whether {name} "
                f"lies beside them. Give {command('index')} the manifest with {option('manifest')}, or say "
                f"that there is none, with {option('manifest', 'none')}. {error}"
            ) from None

    def manifest(folder: str, name: str) -> str | None:
        if shar := _SHAR_TAR.fullmatch(name):
            cuts = f"cuts{shar[1] or ''}.jsonl"
            return existing(folder, f"{cuts}.gz") or existing(folder, cuts)
        return existing(folder, "tarred_audio_manifest.json") if _NEMO_TAR.fullmatch(name) else None

    return [manifest(*split(tar.address)) for tar in tars]
