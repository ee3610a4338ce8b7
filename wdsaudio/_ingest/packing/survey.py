"""All that is learnt from a manifest without reading audio: faults, labels, keys and the order of clips."""

import logging
import os
from array import array
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from ..._base.errors import ManifestError, SettingsError
from ..._base.hashing import hashed, seed_of
from ..._base.progress import Show
from ..._base.scratch import Spool
from ..._base.wording import option
from ..._format import Index, Schema, value_hash
from ..._storage import Folder, is_url, redact
from ..._storage.parquet_cells import ParquetCell
from ..labels import LabelError, LabelSurvey
from ..manifests import names
from ..manifests.rows import AudioSource, BadRow, Row, Samples
from .keys import Keys, earlier_equals
from .rejections import spelling
from .rounding import Rounding
from .settings import PackSettings, Part

logger = logging.getLogger("wdsaudio")
_RUNS_A_ROUND = 64  # Shorter runs of row groups would mix better, but each costs a read of its file's footer.
Members = tuple[tuple[str, ...], tuple[str, ...]]  # The names of a row's audio fields and of its arrays.


class _Facts(NamedTuple):
    """What can only be judged once all rows are known."""

    place: str
    text: str
    label: Any
    members: Members


def is_cut(source: AudioSource) -> bool:
    return source.span is not None or source.channels is not None


def field_value(row: Row, name: str) -> Any:
    """The field of this name, in any letter case."""
    return row.fields.get(names.first_of((name,), tuple(row.fields)) or name)


def _normal(address: str) -> str:
    return address if is_url(address) else os.path.normpath(address)


def _members(audio: Iterable[str], arrays: Iterable[str]) -> Members:
    return tuple(sorted(audio, key=lambda name: (name != "audio", name))), tuple(sorted(arrays))


def contents(row: Row) -> list[Any]:
    """Where each of the row's audio files and arrays comes from."""
    return [*(source.content for source in row.audio.values()), *row.arrays.values()]


class Survey:
    """What a pack learns from its rows. Call `read`, then `settle`.

    Rows are numbered in the manifest's order, less its malformed ones. Each belongs to a bundle, the rows
    that one pass over a source serves, which is of one of three kinds.
    """

    FILE, STREAM, PARQUET = range(3)

    def __init__(
        self, settings: PackSettings, part: Part, labels: LabelSurvey, earlier: Index | None, files: Folder
    ) -> None:
        self.rows: Spool[Row | None] = Spool()  # None for rows that are known to be another part's.
        self.rejected: Spool[BadRow] = Spool()
        self.keys = Keys(earlier)
        self.sizes = array("Q")  # Bytes of each row's files; of its whole tar, if that is a stream.
        self.columns: set[str] = set()
        self.bundles, self.kinds = array("Q"), array("B")
        self.is_remote = False  # Whether workers must fetch files one by one.
        self.joins_streams = False  # Whether a row takes several files from streams.
        self.content = xxhash.xxh3_128()  # The same on any machine that has this manifest and these files.
        self.stamps = xxhash.xxh3_128()  # Changes when one of the files does.
        self.sees_changes = True  # False if some file has no stamp, as those of a web server have none.
        self._facts: Spool[_Facts | BadRow] = Spool()
        self._sources = array("Q")
        self._lots = array("I")  # The part of each row.
        self._containers: dict[str, int] = {}  # The streams and Parquet files, numbered as they come.
        self._run: tuple[str, int, int, int] = "", 0, 0, 0  # Of row groups: file, last group, bytes, number.
        self._groups = array("Q")  # With `group_by`, the hash of each row's value; 0 if it has none.
        self._rounding = Rounding()
        self._members: Counter[Members] = Counter()
        self._settings, self._part, self._label_survey, self._earlier = settings, part, labels, earlier
        self._files = files

    def close(self) -> None:
        for spool in (self.rows, self.rejected, self._facts):
            spool.close()

    def read(self, rows: Iterable[Row | BadRow], show: Show) -> None:
        for row in rows:
            if isinstance(row, BadRow):
                self._facts.append(row)
            else:
                self._add(row)
            show("Reading rows", len(self._facts), None)
        self.keys.settle()

    def _add(self, row: Row) -> None:
        number, label = len(self.rows), row.fields.get("label")
        with suppress(LabelError):  # It comes again in `settle`.
            self._label_survey.add(label)
        self._rounding.add(row.fields)
        self.columns.update(row.fields)
        members = _members(row.audio, row.arrays)
        self._members[members] += 1
        self._facts.append(_Facts(row.place, spelling(row), label, members))
        self.keys.add(row)
        cuts = {name: (source.span, source.channels) for name, source in row.audio.items()}
        weights = {name: self._weigh(source.content) for name, source in row.audio.items()}
        weights |= {name: self._weigh(content) for name, content in row.arrays.items()}
        self.content.update(ascii((row.name, row.fields, cuts, weights)).encode())
        for source in row.audio.values():
            if any(changes := (source.rate, source.mono, source.span and source.span.rate)):
                self.content.update(ascii(changes).encode())

        main = row.audio.get("audio")
        file = _normal(main.content) if main and isinstance(main.content, str) else None
        self._sources.append(
            value_hash((file or (row.name, weights.get("audio", weights)), cuts.get("audio")))
        )
        kind, container = self._add_bundle(row, sum(size for size, _ in weights.values()))
        if column := self._settings.group_by:  # A group goes to one part, so that it stays together.
            lot = value_hash(field_value(row, column))
            self._groups.append(lot)
        elif container:  # So that one machine fetches it.
            lot = self._containers[container]
        else:  # A recording's segments go to one part, so that one machine decodes it.
            lot = value_hash(os.path.basename(redact(file))) if main and file and main.span else number
        self._lots.append(lot % self._part.total)
        may_be_mine = (
            not self._settings.shuffle or kind == self.PARQUET or self._lots[-1] == self._part.number
        )
        self.rows.append(row if may_be_mine else None)

    def _add_bundle(self, row: Row, size: int) -> tuple[int, str | None]:
        """Returns its kind, and the stream or Parquet file."""
        items = contents(row)
        streams = [
            found[0] for item in items if isinstance(item, str) and (found := self._files.stream_of(item))
        ]
        kind, container = self.FILE, None
        if cell := next((item for item in items if isinstance(item, ParquetCell)), None):
            file, group, held, run = self._run
            if file != cell.file or (
                group != cell.group and held >= self._settings.scratch_size // _RUNS_A_ROUND
            ):
                held, run = 0, run + 1
            self._run = cell.file, cell.group, held + size, run
            kind, container, bundle = self.PARQUET, cell.file, value_hash(("run", run))
            if container not in self._containers:
                self.stamps.update(ascii((redact(container), self._files.stamp(container))).encode())
        elif streams:
            kind, container, bundle, size = (
                self.STREAM,
                streams[0].address,
                value_hash(streams[0].address),
                streams[0].size,
            )
            self.joins_streams |= len(streams) > 1
        else:
            cut = next(
                (s.content for s in row.audio.values() if is_cut(s) and isinstance(s.content, str)), None
            )
            bundle = value_hash(cut) if cut else len(self.rows)
            self.is_remote = self.is_remote or any(map(is_url, items))
        if container:
            self._containers.setdefault(container, len(self._containers))
        self.sizes.append(size)
        self.bundles.append(bundle)
        self.kinds.append(kind)
        return kind, container

    def _weigh(self, item: str | bytes | Samples | ParquetCell | NDArray[Any] | None) -> tuple[int, str]:
        """A file's size, or the size and hash of data that came in the manifest."""
        if isinstance(item, str):
            size, stamp = self._files.status(item)  # A file that is missing is reported when it is read.
            self.stamps.update(ascii((redact(item), stamp)).encode())
            self.sees_changes &= bool(stamp) or not is_url(item)
            return size, ""
        if isinstance(item, ParquetCell):
            return item.size, f"{item.group} {item.row}"
        if item is None:
            return 0, "absent"
        form = ""
        if isinstance(item, Samples):
            form, item = f"{item.rate} Hz ", item.array
        if isinstance(item, np.ndarray):
            form, item = f"{form}{item.dtype}{item.shape}", item.tobytes()
        return len(item), form + xxhash.xxh3_128_hexdigest(item)

    def settle(self) -> None:
        """Sets `labels`, `schema` and `order`, this part's row numbers as they go into shards."""
        self.labels = self._label_survey.settle() if len(self.rows) else LabelSurvey().settle()
        if self._earlier:
            audio, arrays = self._earlier.schema.audio, self._earlier.schema.arrays
        else:
            audio, arrays = max(self._members, key=self._members.__getitem__, default=(("audio",), ()))
        main = self._settings.main_audio if len(audio) > 1 else "audio"
        main = self._earlier.schema.main_audio if self._earlier else main
        self.schema = Schema(audio, arrays, self.labels.kind, self.labels.names, main)
        wanted = _members(audio, arrays)
        usable = array("B")
        for facts in self._facts:
            fault = facts if isinstance(facts, BadRow) else self._fault(facts, wanted)
            if fault:
                self.rejected.append(fault)
            if not isinstance(facts, BadRow):
                usable.append(fault is None)
        self.usable = sum(usable)
        numbers = np.flatnonzero(np.array(usable, bool) & self._mine())
        self._rounding.check(self._earlier)
        if self._settings.shuffle and not self._settings.keeps_group_order:
            draws = hashed(seed_of(self._settings.seed, "pack"), self.keys.draws[numbers])
            numbers = numbers[np.argsort(draws, kind="stable")]
        if self._settings.group_by and self.usable:
            numbers = self._grouped(numbers, self._settings.group_by)
        part, parts = (0, 1) if self._settings.shuffle else self._part
        self.order = numbers[len(numbers) * part // parts : len(numbers) * (part + 1) // parts]
        bundles = np.frombuffer(self.bundles, np.uint64)[self.order]
        self.is_bundled = bool(self._containers) or len(np.unique(bundles)) < len(bundles)

    def _mine(self) -> NDArray[np.bool_]:
        """The rows of this part. Without shuffling, parts are stretches of the whole order instead."""
        lots, kinds = np.frombuffer(self._lots, np.uintc), np.frombuffer(self.kinds, np.uint8)
        if self._part.total > 1 and len(self._containers) == 1 and (kinds == self.STREAM).all():
            raise SettingsError(
                f"{redact(next(iter(self._containers)))} can only be read from its start, so each part "
                f"would read all of it. Leave out {option('part')}, or unpack it first."
            )
        if len(self._containers) < self._part.total and not self._settings.group_by:
            cells = kinds == self.PARQUET  # There are too few files to go round, so row groups are dealt out.
            runs = np.frombuffer(self.bundles, np.uint64)[cells]
            lots[cells] = np.cumsum(np.diff(runs, prepend=runs[:1]) != 0) % self._part.total
        mine: NDArray[np.bool_] = (lots == self._part.number) | (not self._settings.shuffle)
        return mine

    def _grouped(self, numbers: NDArray[np.int64], column: str) -> NDArray[np.int64]:
        """Each group keeps its order. The groups are shuffled, or follow their first rows."""
        groups = np.frombuffer(self._groups, np.uint64)
        if not groups.any():
            some = f" among {names.listed(self.row(int(numbers[0])).fields)}" if len(numbers) else ""
            raise ManifestError(f"There is no column {column!r}{some}. Give {option('group_by')} another.")
        self.content.update(groups.data)
        if self._settings.shuffle:
            places = hashed(seed_of(self._settings.seed, "groups"), groups[numbers])
        else:
            _, firsts, which = np.unique(groups[numbers], return_index=True, return_inverse=True)
            places = firsts[which].astype(np.uint64)
        return numbers[np.argsort(places, kind="stable")]

    def _fault(self, facts: _Facts, wanted: Members) -> BadRow | None:
        try:
            self.labels.stored(facts.label)
        except LabelError as error:
            return BadRow(facts.place, facts.text, str(error))
        if facts.members == wanted:
            return None
        return BadRow(
            facts.place,
            facts.text,
            f"it has audio {list(facts.members[0])} and arrays {list(facts.members[1])}, "
            f"where other clips have {list(wanted[0])} and {list(wanted[1])}. Give every row the same.",
        )

    def row(self, number: int) -> Row:
        row = self.rows[number]
        assert row is not None
        return row

    def warn_of_repeats(self) -> None:
        sources = np.array(self._sources, np.uint64)
        repeated = earlier_equals(sources) > 0
        namesakes = (self.keys.contested | (self.keys.copies > 0)) & ~np.isin(sources, sources[repeated])
        for found, what in (
            (repeated, "Duplicate rows, whose audio is listed more than once, are packed as further clips"),
            (namesakes, "Rows that would share a key get a suffix"),
        ):
            numbers = self.order[found[self.order]]
            if len(numbers):
                first = int(numbers.min())
                row = self.row(first)
                example = f"{spelling(row)} ({row.place}), with the key {self.keys.key(first, row)!r}"
                logger.warning(f"{what}: {len(numbers):,}, such as {example}.")
