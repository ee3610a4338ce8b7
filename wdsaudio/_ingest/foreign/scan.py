"""The one pass over the tars: this thread walks them, and workers decode their members.

What it finds in each tar is kept in the index's folder until the index is written. So a stopped run goes on
from its finished tars, and several machines can share the pass.
"""

import base64
import json
import re
import shlex
import zlib
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from ..._audio import AudioLayout, Probe
from ..._audio.layout import MAX_BYTES
from ..._base.errors import DataError, NotFoundError
from ..._base.escaping import printable
from ..._base.extensions import is_audio_name
from ..._base.progress import Show
from ..._base.threads import map_in_order
from ..._base.wording import command, option
from ..._format import Member
from ..._storage import Store, split
from ..._storage.archives import compression_of
from ..._storage.tar import TarMember, TarReader
from ..manifests.names import is_passed_over
from ..packing.journal import job_of
from .members import Described, describe, is_worth_reading, size_fault
from .sources import Tar, open_each

SCAN_FILE = re.compile(r"\.wdsaudio-scan-[0-9a-f]{32}")
# Small members go to a worker several at a time: handing over a task costs as much as decoding one.
_TASK_BYTES = 1 << 20
_TASK_MEMBERS = 64


class IndexOptions(NamedTuple):
    """The arguments of `index` that say how the tars are read."""

    workers: int
    audio_column: str | None = None
    label_column: str | None = None
    label_type: str | None = None
    labels: str | Sequence[str | int] | None = None
    skip: bool = False
    dialogues: bool = False  # Each audio file of a sample is a clip.


class Scan(NamedTuple):
    """What one tar holds, or why it cannot be read."""

    members: list[Described]
    checksum: str = ""
    fault: str | None = None


def skip_hint() -> str:
    skip = option("on_error", "skip")
    return f"To leave these out and list them in a file, use {command('index')} with {skip}."


def scan_name(tar: Tar, options: IndexOptions) -> str:
    """It changes with the tar, and with all else that decides what a scan finds."""
    job = job_of(tar.location, tar.size, tar.stamp, (options.label_column or "").lower())
    return f".wdsaudio-scan-{job}"


def scans(
    store: Store, tars: Sequence[Tar], options: IndexOptions, show: Show, *, keep: bool
) -> Generator[Scan, None, None]:
    """One for each tar. With `keep` they are written to `store`, and those found there are used."""
    present = set(store.names()) if keep else set()
    names = [scan_name(tar, options) for tar in tars]
    unread = [tar for tar, name in zip(tars, names, strict=True) if name not in present]
    with closing(_read(store, unread, options, show)) as fresh:
        for tar, name in zip(tars, names, strict=True):
            scan = _load(store, name) if name in present else None
            if scan is None:
                [scan] = _read(store, [tar], options, show) if name in present else [next(fresh)]
                if keep:
                    store.write(name, zlib.compress(json.dumps(scan, default=_as_text).encode(), 1))
            if scan.fault and not options.skip:
                raise DataError(scan.fault)
            yield scan


def _as_text(value: Any) -> str:
    """For a member's checksums and its seek table."""
    return base64.b64encode(
        value if isinstance(value, bytes) else np.asarray(value, "<u4").tobytes()
    ).decode()


def _load(store: Store, name: str) -> Scan | None:
    """None if the file is damaged, which zlib's checksum shows."""

    def member(size: int, hashes: str, probe: Any, shape: list[int] | None) -> Member:
        if probe:
            *numbers, seek = probe[0]
            table = np.frombuffer(base64.b64decode(seek), "<u4") if isinstance(seek, str) else seek
            probe = Probe(AudioLayout(*numbers, table), *probe[1:])  # type: ignore[call-arg]
        return Member(size, base64.b64decode(hashes), probe, None if shape is None else tuple(shape))

    with suppress(NotFoundError, zlib.error, ValueError, TypeError):
        members, checksum, fault = json.loads(zlib.decompress(store.read(name)))
        found = (Described(*values) for values in members)
        files = ("audio", "array")
        whole = [m._replace(value=member(*m.value)) if m.kind in files and m.value else m for m in found]
        return Scan(whole, checksum, fault)
    return None


class _Task(NamedTuple):
    """Members for one worker, each with its bytes if they are wanted."""

    members: list[tuple[TarMember, bytes | None]]
    end: Scan | None = None  # With the last members of a tar.


def _read(
    store: Store, tars: Sequence[Tar], options: IndexOptions, show: Show
) -> Generator[Scan, None, None]:
    def work(task: _Task) -> tuple[list[Described], Scan | None]:
        return [describe(*member, options.label_column) for member in task.members], task.end

    members: list[Described] = []
    sizes, done, total = (tar.size for tar in tars), 0, sum(tar.size for tar in tars)
    with (
        closing(_tasks(store, tars, options)) as tasks,
        closing(map_in_order(work, tasks, options.workers)) as results,
    ):
        for described, end in results:
            members += described
            if end:
                yield end if end.fault else end._replace(members=members)
                members, done = [], done + next(sizes)
            show("Indexing, MB", (done + (members[-1].offset if members else 0)) // 10**6, total // 10**6)


def _tasks(
    store: Store, tars: Sequence[Tar], options: IndexOptions
) -> Generator[tuple[_Task, int], None, None]:
    with closing(open_each(store, tars)) as files:
        for number, file in files:
            tar = tars[number]
            reader = TarReader(file, tar.size, tar.location)
            members: list[tuple[TarMember, bytes | None]] = []
            size = 0
            try:
                _require_tar(tar.location, file.peek(512)[:512])
                for member in reader:
                    *folders, name = member.name.split("/")
                    if is_passed_over(name, False) or "__MACOSX" in folders:
                        continue
                    if not options.skip and (
                        fault := size_fault(member.name, member.size, options.label_column)
                    ):
                        raise DataError(f"{printable(f'{tar.location}, member {fault}')}\n{skip_hint()}")
                    is_read = member.plain and is_worth_reading(
                        member.name, member.size, options.label_column
                    )
                    members.append((member, reader.content(MAX_BYTES) if is_read else None))
                    size += member.size * is_read
                    if size >= _TASK_BYTES or len(members) == _TASK_MEMBERS:
                        yield _Task(members), size
                        members, size = [], 0
            except DataError as error:
                if not options.skip:
                    raise
                yield _Task([], Scan([], fault=str(error))), 0
            else:
                yield _Task(members, Scan([], reader.checksum)), size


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
