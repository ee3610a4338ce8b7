"""Bringing rows their audio, from sources that cannot give one file at a time.

A bundle is the rows that one pass over a source serves: a streamed tar, a run of row groups of a Parquet
file, or a recording that several rows cut. This thread makes the passes, and hands the workers tasks.
"""

import tempfile
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import IO, Any, NamedTuple

from ..._audio.layout import MAX_BYTES
from ..._base.errors import DataError, SettingsError
from ..._base.hashing import Ints
from ..._base.scratch import DiskTable, Shelf, temporary_space
from ..._base.threads import map_in_order
from ..._base.wording import option
from ..._storage import Folder, redact
from ..._storage.archives import StreamedTar
from ..._storage.parquet_cells import ParquetCell, read_cells
from ..._storage.tar import NOT_IN_PLACE, TarMember, TarReader
from ..manifests.rows import Row
from .survey import Survey, contents, is_cut

Fetched = bytes | IO[bytes] | DataError  # A long recording waits in a temporary file.
NO_READ_AHEAD = 1 << 40  # A task's size that keeps `map_in_order` to one task a worker.
# Small clips go to a worker several at a time: handing over a task costs as much as decoding one.
_TASK_BYTES, _TASK_ROWS = 1 << 20, 32
_IN_MEMORY = 64 << 20
_BUNDLES_AT_ONCE = 2


class RowTask(NamedTuple):
    """Rows for one worker, with those of their files that a pass has fetched."""

    numbers: list[int]
    fetched: dict[str | ParquetCell, Fetched]
    size: int  # About the bytes of its clips.
    is_recording: bool = False  # The rows cut one recording, which is then decoded once for all.


class Fetcher:
    """Turns bundles into tasks. Files that wait for the others of their clip may take `room` bytes."""

    def __init__(self, survey: Survey, files: Folder, room: int) -> None:
        self._survey, self._files, self._room = survey, files, room

    def tasks(self, bundles: Iterable[Ints]) -> Generator[RowTask, None, None]:
        """Each row comes once, in an order that depends on the bundles and their sources alone."""
        joined = RowTask([], {}, 0)
        with closing(self._single_tasks(bundles)) as tasks:
            for task in tasks:
                if joined.numbers and (task.is_recording or task.size >= _TASK_BYTES):
                    yield joined
                    joined = RowTask([], {}, 0)
                if task.is_recording:
                    yield task
                    continue
                joined.numbers.extend(task.numbers)
                joined.fetched.update(task.fetched)
                joined = RowTask(joined.numbers, joined.fetched, joined.size + task.size)
                if joined.size >= _TASK_BYTES or len(joined.numbers) >= _TASK_ROWS:
                    yield joined
                    joined = RowTask([], {}, 0)
        if joined.numbers:
            yield joined

    def _single_tasks(self, bundles: Iterable[Ints]) -> Generator[RowTask, None, None]:
        survey = self._survey
        for kind, alike in groupby(bundles, lambda bundle: survey.kinds[bundle[0]]):
            if kind == survey.PARQUET:
                yield from self._from_parquet(alike)
                continue
            for bundle in alike:
                if kind == survey.STREAM:
                    yield from self._from_streams(bundle)
                else:  # A worker reads the files. On a web server their sizes are unknown.
                    yield RowTask(
                        bundle.tolist(), {}, survey.sizes[bundle[0]] or _TASK_BYTES, len(bundle) > 1
                    )

    def _from_parquet(self, bundles: Iterable[Ints]) -> Iterator[RowTask]:
        def fetch(bundle: Ints) -> Iterable[RowTask]:
            fits = sum(map(self._survey.sizes.__getitem__, bundle)) <= _IN_MEMORY
            return list(self._cells(bundle)) if fits else self._cells(bundle)

        ahead = map_in_order(fetch, ((bundle, NO_READ_AHEAD) for bundle in bundles), _BUNDLES_AT_ONCE)
        with closing(ahead):
            for tasks in ahead:
                yield from tasks

    def _cells(self, bundle: Ints) -> Iterator[RowTask]:
        """The rows of a bundle lie in one file, and the cells of one row in one row of that file."""
        rows = [(number, _cells_of(self._survey.row(number))) for number in bundle.tolist()]
        rows.sort(key=lambda row: (row[1][0].group, row[1][0].row))
        address = rows[0][1][0].file
        columns = sorted({cell.column for _, cells in rows for cell in cells})
        groups = sorted({cells[0].group for _, cells in rows})
        with self._files.open(address, buffered=False) as file:
            stored, place = read_cells(file, redact(address), groups, columns), None
            for number, cells in rows:
                while place != (cells[0].group, cells[0].row):
                    place, values = next(stored, (None, []))
                    if place is None:
                        raise DataError(
                            f"{redact(address)} has changed since its rows were read. Pack again."
                        )
                found = [values[columns.index(cell.column)] for cell in cells]
                fetched = [
                    data or DataError("its cell is empty. Put the file's bytes there.") for data in found
                ]
                size = sum(len(data or b"") for data in found)
                yield RowTask([number], dict(zip(cells, fetched, strict=True)), size)

    def _from_streams(self, bundle: Ints) -> Iterator[RowTask]:
        """A row is ready when all its files have come by. Until then, the first of them wait on disk."""
        with (
            closing(DiskTable[_StreamNeed]()) as wants,
            closing(Shelf[bytes | DataError](self._room)) as shelf,
        ):
            tars: dict[str, StreamedTar] = {}
            for number in bundle.tolist():
                row = self._survey.row(number)
                needs = {}
                for address in contents(row):
                    if isinstance(address, str) and (found := self._files.stream_of(address)):
                        needs[address] = f"{found[0].location}/{found[1]}"
                        tars[found[0].location] = found[0]
                want = _StreamNeed(number, needs, all(map(is_cut, row.audio.values())) and not row.arrays)
                wants.extend((member, want) for member in set(needs.values()))
            waiting, example = _Waiting(shelf), ""
            for tar in tars.values():
                with closing(tar.members()) as members:
                    for member, reader in members:
                        name = f"{tar.location}/{member.name}"
                        example = example or member.name
                        if wants.is_taken(name):
                            raise tar.named_twice(member.name)
                        if found_wants := wants.take(name):
                            yield from waiting.arrive(
                                name, _content(member, reader, found_wants), found_wants
                            )
                            self._require_room(shelf, tar)
            for name, _ in wants.unused():
                if found_wants := [] if wants.is_taken(name) else wants.take(name):
                    fault = f"the archive has no such file. Check the path; its first member is {example!r}."
                    yield from waiting.arrive(name, DataError(fault), found_wants)

    def _require_room(self, shelf: Shelf[Any], tar: StreamedTar) -> None:
        if shelf.nbytes > self._room:
            raise SettingsError(
                f"The files of one clip lie far apart in {tar.location}, which can only be read in order, "
                f"and those that wait have filled the scratch space. Raise {option('scratch_size')} to "
                "three times the archive's size, or unpack it."
            )


class _StreamNeed(NamedTuple):
    """What one row needs of streamed tars."""

    number: int
    members: dict[str, str]  # By the row's address of each.
    is_cut: bool  # It takes only segments of them.


class _Waiting:
    """The members that have come by, while their rows lack others."""

    def __init__(self, shelf: Shelf[bytes | DataError]) -> None:
        self._shelf = shelf
        self._users = Counter[str]()

    def arrive(self, name: str, content: Fetched, wants: list[_StreamNeed]) -> Iterator[RowTask]:
        ready = [want for want in wants if all(m == name or self._users[m] for m in want.members.values())]
        if len(ready) < len(wants):
            assert isinstance(content, bytes | DataError)
            self._shelf.put(name, content)
            self._users[name] = len(wants) - len(ready)
        fetched: dict[str | ParquetCell, Fetched] = {}
        for want in ready:
            for address, member in want.members.items():
                if address not in fetched:
                    fetched[address] = content if member == name else self._shelf.get(member)
            for member in set(want.members.values()) - {name}:
                self._users[member] -= 1
                if not self._users[member]:
                    del self._users[member]
                    self._shelf.remove(member)
        if ready:
            size = sum(len(data) if isinstance(data, bytes) else _TASK_BYTES for data in fetched.values())
            is_recording = len(ready) > 1
            yield RowTask([want.number for want in ready], fetched, size, is_recording)


def _content(member: TarMember, reader: TarReader, wants: list[_StreamNeed]) -> Fetched:
    if not member.plain:
        return DataError(NOT_IN_PLACE)
    if member.size > _IN_MEMORY and all(want.is_cut and len(want.members) == 1 for want in wants):
        return temporary_copy(reader.pieces())
    if member.size > MAX_BYTES:
        return too_large(member.size)
    return reader.content(MAX_BYTES)


def too_large(size: int) -> DataError:
    return DataError(f"its {size:,} bytes are over the limit of {MAX_BYTES:,}. List segments of it.")


def temporary_copy(pieces: Iterable[bytes]) -> IO[bytes]:
    """A file without a name, which a kill cannot leave behind."""
    with temporary_space():
        file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            file.writelines(pieces)
            file.flush()
        except BaseException:
            file.close()
            raise
    return file


def _cells_of(row: Row) -> list[ParquetCell]:
    return [content for content in contents(row) if isinstance(content, ParquetCell)]
