"""Manifests that lie outside the tars: NeMo's, and the cuts of Lhotse Shar.

Rows wait in a temporary SQLite file, since one manifest may describe a hundred million clips.
"""

import json
import posixpath
import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..._base.errors import DataError, ManifestError, StorageError
from ..._base.wording import command, option, option_name
from ..._storage import Store, is_url, split
from ..._storage.locations import Url
from ..manifests import BadRow, cut_fields, json_lines, nemo_fields
from .samples import Sample, with_fields
from .sources import Tar

ROUNDING = 0.1  # Seconds by which a row's duration may fall short of its whole audio.
_REPEAT = re.compile(r"-sub[0-9]+$")  # NeMo's name for a further row of one member.
_SHARD_NUMBER = re.compile(r"([0-9]{1,18})\.[A-Za-z]+$")
_NEMO_TAR = re.compile(r"audio_[0-9]+\.tar")
_SHAR_TAR = re.compile(r"recording(\.[0-9]+)?\.tar")


class _Row(NamedTuple):
    id: int
    name: str
    manifest: int
    shard_id: int | None
    place: str
    record: dict[str, Any]


class Listing:
    """`given` are the user's manifests. With None, each tar's is looked for where its maker leaves it."""

    def __init__(
        self,
        store: Store,
        tars: Sequence[Tar],
        given: Sequence[str] | None,
        options: Mapping[str, Any] | None,
    ) -> None:
        self._given = bool(given)
        beside = _beside(store, tars) if given is None else []
        given = given or []
        manifests = list(dict.fromkeys(given or filter(None, beside)))
        numbers = {manifest: number for number, manifest in enumerate(manifests)}
        paired = beside or (given if len(given) == len(tars) else [None] * len(tars))
        self._paired = [numbers.get(manifest or "") for manifest in paired]
        self._shard_ids = [int(m[1]) if (m := _SHARD_NUMBER.search(tar.location)) else None for tar in tars]
        self._database = sqlite3.connect("")
        try:
            self._database.execute("CREATE TABLE rows (member, name, manifest, shard_id, content, used)")
            for manifest, number in numbers.items():
                rows = (_stored(*line, number) for line in json_lines(manifest, options))
                self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, 0)", rows)
            self._database.execute("CREATE INDEX by_member ON rows (member)")
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.OperationalError):
                raise StorageError(f"Cannot keep the manifest's rows: {error}. Set TMPDIR.") from None
            raise

    def close(self) -> None:
        self._database.close()

    def covers(self, tar: int) -> bool:
        return self._given or self._paired[tar] is not None

    def take(self, tar: int, key: str, keys: Collection[str]) -> list[_Row]:
        """The rows of the member `key`, one of the `keys` of that tar."""
        found = self._rows("member = ?", _bytes(_REPEAT.sub("", key)))
        rows = [r for r in found if r.name == key or (r.name not in keys and _REPEAT.sub("", r.name) == key)]
        # Names may come again in other shards.
        rows = [row for row in rows if row.manifest == self._paired[tar]] or rows
        rows = [row for row in rows if row.shard_id == self._shard_ids[tar]] or rows
        self._database.executemany("UPDATE rows SET used = 1 WHERE rowid = ?", [(row.id,) for row in rows])
        return rows

    def left_over(self) -> Iterator[BadRow]:
        """Rows whose audio never came, less those that say they belong to a shard that was not named."""
        named = set(self._shard_ids)
        for row in self._rows("used = ?", 0):
            if row.shard_id is None or row.shard_id in named or None in named:
                yield BadRow(row.place, row.name, f"{row.name!r} is in none of the tars. Name all of them.")

    def _rows(self, condition: str, value: bytes | int) -> Iterator[_Row]:
        query = f"SELECT rowid, name, manifest, shard_id, content FROM rows WHERE {condition} ORDER BY rowid"
        for number, name, manifest, shard_id, content in self._database.execute(query, [value]):
            yield _Row(number, name.decode(errors="surrogatepass"), manifest, shard_id, *json.loads(content))


def listed_sample(sample: Sample, row: _Row, label_column: str | None) -> Sample:
    is_cut = _audio_path(row.record) is None
    start, duration = row.record.get("start" if is_cut else "offset") or 0, row.record.get("duration")
    if not isinstance(start, int | float) or not isinstance(duration, int | float | None):
        raise DataError(f"the times in {row.place} are not numbers. Correct them.")
    if start or (duration is not None and not duration >= sample.seconds - ROUNDING):
        raise DataError(
            f"{row.place} asks for a part of it (start {start}, duration {duration}, of "
            f"{sample.seconds:.2f} s), and an index holds only whole files. Extract the tars and cut the "
            f"parts with {command('pack')}."
        )
    fields = (cut_fields if is_cut else nemo_fields)(row.record, label_column)
    return with_fields(sample._replace(key=row.name), fields)


def _stored(place: str, record: dict[str, Any], manifest: int) -> tuple[Any, ...]:
    path = _audio_path(record)
    if isinstance(path, str):
        name = posixpath.splitext(path)[0].removeprefix("./")
    elif path is None and isinstance(record.get("id"), str) and "type" in record:
        name = record["id"]
    else:
        raise ManifestError(
            f"{place} is neither a NeMo row (with audio_filepath) nor a Lhotse cut. "
            f"Check {option_name('manifest')}."
        )
    shard_id = record.get("shard_id")
    shard_id = shard_id if isinstance(shard_id, int) and 0 <= shard_id < 1 << 63 else None
    return _bytes(_REPEAT.sub("", name)), _bytes(name), manifest, shard_id, json.dumps([place, record])


def _audio_path(record: dict[str, Any]) -> Any:
    return record.get("audio_filepath", record.get("audio_filename"))


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogatepass")  # SQLite's text must be Unicode, and file names need not be.


def _beside(store: Store, tars: Sequence[Tar]) -> list[str | None]:
    @cache
    def existing(folder: str, name: str) -> str | None:
        address = Url.parse(folder).join(name).reveal() if is_url(folder) else posixpath.join(folder, name)
        try:
            return address if store.exists(address) else None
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
