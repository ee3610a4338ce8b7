"""The one pass over the tars: this thread walks them, and workers decode their members."""

import shlex
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._audio.layout import MAX_BYTES
from ..._base.errors import DataError
from ..._base.escaping import printable
from ..._base.extensions import is_audio_name
from ..._base.progress import Show
from ..._base.threads import map_in_order
from ..._base.wording import command, option
from ..._storage import Store, split
from ..._storage.archives import compression_of
from ..._storage.tar import TarMember, TarReader
from ..manifests import BadRow, RowError
from .grouping import group
from .listing import Listing, listed_sample
from .members import Described, describe, is_worth_reading, size_fault
from .samples import OWN, Sample, make_sample, with_own_fields
from .sources import Tar, open_each

# Small members go to a worker several at a time: handing over a task costs as much as decoding one.
_TASK_BYTES = 1 << 20
_TASK_MEMBERS = 64


class Options(NamedTuple):
    workers: int
    audio_column: str | None = None
    label_column: str | None = None
    label_type: str | None = None
    labels: str | Sequence[str | int] | None = None
    skip: bool = False


@dataclass
class Scanned:
    number: int
    checksum: str = ""
    own: bool = False  # Whether `pack` wrote it.
    samples: list[Sample] = field(default_factory=list)
    faults: list[BadRow] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)  # By extension.


class _Task(NamedTuple):
    members: list[tuple[TarMember, bytes | None]]
    finished: Scanned | None = None  # With the last members of a tar.


def skip_hint() -> str:
    skip = option("on_error", "skip")
    return f"To leave these out and list them in a file, use {command('index')} with {skip}."


def scan(
    store: Store, tars: Sequence[Tar], listing: Listing, options: Options, show: Show
) -> Generator[Scanned, None, None]:
    def work(task: _Task) -> tuple[list[Described], Scanned | None]:
        return [describe(*member, options.label_column) for member in task.members], task.finished

    members: list[Described] = []
    done, total = 0, sum(tar.size for tar in tars)
    with (
        closing(_tasks(store, tars, options)) as tasks,
        closing(map_in_order(work, tasks, options.workers)) as results,
    ):
        for described, finished in results:
            members += described
            if finished:
                if not finished.faults:
                    _gather(finished, tars[finished.number].location, members, listing, options)
                yield finished
                members, done = [], done + tars[finished.number].size
            show("Indexing, MB", (done + (members[-1].offset if members else 0)) // 10**6, total // 10**6)


def _tasks(store: Store, tars: Sequence[Tar], options: Options) -> Generator[tuple[_Task, int], None, None]:
    def wanted(location: str, name: str, size: int) -> bool:
        if not options.skip and (fault := size_fault(name, size, options.label_column)):
            raise DataError(f"{printable(f'{location}, member {fault}')}\n{skip_hint()}")
        return is_worth_reading(name, size, options.label_column)

    with closing(open_each(store, tars)) as files:
        for number, file in files:
            tar = tars[number]
            reader = TarReader(file, tar.size, tar.location)
            members: list[tuple[TarMember, bytes | None]] = []
            size = 0
            try:
                _require_tar(tar.location, file.peek(512)[:512])
                for member in reader:
                    is_read = wanted(tar.location, member.name, member.size) and member.plain
                    members.append((member, reader.content(MAX_BYTES) if is_read else None))
                    size += member.size * is_read
                    if size >= _TASK_BYTES or len(members) == _TASK_MEMBERS:
                        yield _Task(members), size
                        members, size = [], 0
            except DataError as error:
                if not options.skip:
                    raise
                fault = BadRow(tar.location, "", f"the whole tar is left out: {error}")
                yield _Task([], Scanned(number, faults=[fault])), 0
            else:
                yield _Task(members, Scanned(number, reader.checksum)), size


def _require_tar(location: str, head: bytes) -> None:
    """Says what a file is that is sound but no plain tar, so that it is not taken for a damaged one."""
    packing = f"Pack it where it lies: `wdsaudio pack {shlex.quote(location)} OUT`"
    if compression := compression_of(head):
        program = compression.replace("bz2", "bzip2")
        raise DataError(
            f"{location} is compressed with {program}, so its clips cannot be read by range. {packing}. Or "
            f"decompress it (`{program} -dc FILE > NAME.tar`) and index the plain tar."
        )
    if head[257:262] == b"ustar":
        return
    if head.startswith((b"PAR1", b"PK\3\4")):
        raise DataError(
            f"{location} is a {'Parquet' if head[1:2] == b'A' else 'zip'} file, not a tar. {packing}."
        )
    if head.startswith((b"OggS", b"RIFF", b"fLaC", b"ID3")) or is_audio_name(location):
        folder = shlex.quote(split(location)[0])
        raise DataError(
            f"{location} is an audio file, not a tar. Pack its folder: `wdsaudio pack {folder} OUT`."
        )


def _gather(
    tar: Scanned, location: str, members: list[Described], listing: Listing, options: Options
) -> None:
    def reject(key: str, error: Exception) -> None:
        tar.faults.append(BadRow(f"{location}, clip {key!r}", key, str(error)))

    def listed(sample: Sample) -> Iterator[Sample]:
        rows = listing.take(tar.number, sample.key, keys)
        if not rows:
            raise DataError("the manifest has no row for it. Check that the manifest is of these tars.")
        for row in rows:
            try:
                yield listed_sample(sample, row, options.label_column)
            except (DataError, RowError) as error:
                reject(row.name, error)

    covered = listing.covers(tar.number)
    groups = group(members, keep_dots=covered)
    keys = {key for key, _ in groups}
    tar.own = bool(members) and members[0].owner == OWN
    tar.ignored.update(member.extension for member in members if member.ignored)
    for key, family in groups:
        if len(family) == 1 and family[0].kind == "other":  # Such as a README.
            continue
        try:
            sample = make_sample(key, family, options.audio_column)
            tar.samples += (
                listed(sample) if covered else [with_own_fields(sample, family, options.label_column)]
            )
        except (DataError, RowError) as error:
            listing.take(tar.number, key, keys)  # So that its rows are not reported as well.
            reject(key, error)
    if not tar.samples and not tar.faults:
        names = ", ".join(member.name for member in members[:5]) or "nothing"
        tar.faults.append(BadRow(location, "", f"it holds no audio, only {names}. Leave it out."))
