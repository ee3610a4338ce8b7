"""Annotation files: plain Parquet, with "key" and one field, and a row for each clip of a section.

A loader needs a few neighbouring rows at a time, so row groups are small. To check such a read, the footer
holds the checksum of the field's bytes in every row group, and `index.json` holds the checksum of the footer.
"""

import io
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from .._base.errors import DataError, NotFoundError
from .._storage import Store
from .._storage.reader import RangeReader
from . import arrow
from .arrow import Values
from .checks import read_checked
from .entries import Annotation

Read = Callable[[int, int], bytes | memoryview]
_CHECKSUMS = b"wdsaudio.checksums"
_GROUP_ROWS = 2048
_GROUP_BYTES = 1 << 18
_CURE = "Restore the file: the annotated values are nowhere else."


def write_annotation(store: Store, field: str, keys: Values, values: Values) -> Annotation:
    json = values.type == arrow.JSON
    if keys.type == arrow.JSON:  # Some key is not UTF-8. Rows are found by position, so its JSON will do.
        keys = keys.cast(arrow.TEXT)
    name = "meta_key" if field == "key" else field
    table = pa.table({"key": keys, name: values.cast(arrow.TEXT) if json else values})
    group_rows = min(_GROUP_ROWS, 1 + _GROUP_BYTES * len(values) // max(1, values.nbytes))
    # The checksums are known only once the footer is written, so they take the place of a blank.
    blank = b"?" * 16 * -(-len(values) // group_rows)
    file = io.BytesIO()
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(file, table.schema, **options) as writer:
        writer.write_table(table, group_rows)
        writer.add_key_value_metadata({_CHECKSUMS: blank})
    data = file.getbuffer()
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") :]
    metadata = pq.read_metadata(pa.BufferReader(bytes(footer)))
    extents = (_extent(metadata, group) for group in range(metadata.num_row_groups))
    at = bytes(footer).index(blank, bytes(footer).rindex(_CHECKSUMS))
    footer[at : at + len(blank)] = "".join(xxhash.xxh3_64_hexdigest(data[a:b]) for a, b in extents).encode()
    name = _file_name(data)
    store.write(name, data)
    return Annotation(name, len(data), len(footer), xxhash.xxh3_64_hexdigest(footer), json)


def read_annotation(store: Store, annotation: Annotation) -> Values:
    """All values, from one read."""

    def attempt(_: bool) -> Values:
        data = _present(
            store, annotation, lambda start, stop: store.read(annotation.name), 0, annotation.size
        )
        if _file_name(data) != annotation.name:
            raise _damaged(store, annotation)
        return _field(annotation, pq.ParquetFile(pa.BufferReader(data)), None)

    return read_checked(attempt)


class Footer:
    """The checked footer of an annotation file, through which its row groups are read one by one."""

    def __init__(self, store: Store, annotation: Annotation, read: Read) -> None:
        self._store, self._annotation = store, annotation
        start = annotation.size - annotation.footer_size
        footer = self._checked(read, start, annotation.size, annotation.footer_checksum)
        self._metadata = pq.read_metadata(pa.BufferReader(footer))
        self._checksums = self._metadata.metadata[_CHECKSUMS].decode()
        self.group_rows: int = self._metadata.row_group(0).num_rows
        self.nbytes = 16 * annotation.footer_size  # About what Arrow's parsed form takes.

    def group(self, number: int, read: Read) -> Values:
        first, last = _extent(self._metadata, number)
        data = self._checked(read, first, last, self._checksums[16 * number : 16 * (number + 1)])
        source = RangeReader(lambda start, stop: data[start - first : stop - first], self._annotation.size)
        file = pq.ParquetFile(source, metadata=self._metadata, pre_buffer=False)
        return _field(self._annotation, file, number)

    def _checked(self, read: Read, start: int, stop: int, checksum: str) -> bytes:
        data = _present(self._store, self._annotation, read, start, stop)
        if xxhash.xxh3_64_hexdigest(data) != checksum:
            raise _damaged(self._store, self._annotation)
        return bytes(data)


def _file_name(data: bytes | memoryview) -> str:
    return f"annotation-{xxhash.xxh3_64_hexdigest(data)}.parquet"


def _extent(metadata: Any, group: int) -> tuple[int, int]:
    chunk = metadata.row_group(group).column(1)
    return chunk.data_page_offset, chunk.data_page_offset + chunk.total_compressed_size


def _field(annotation: Annotation, file: Any, group: int | None) -> Values:
    groups = range(file.num_row_groups) if group is None else [group]
    values = file.reader.read_row_groups(groups, column_indices=[1], use_threads=False).column(0)
    if annotation.json:
        return values.cast(arrow.JSON)
    # Parquet gives the items of a list another name.
    return values.cast(pa.large_list(values.type.value_type)) if pa.types.is_nested(values.type) else values


def _present(store: Store, annotation: Annotation, read: Read, start: int, stop: int) -> bytes | memoryview:
    try:
        return read(start, stop)
    except NotFoundError:
        raise NotFoundError(
            f"{store.locate(annotation.name)} does not exist, and it holds an annotated column. Copy the "
            ".parquet files together with the index. If the dataset was just replaced, open it again."
        ) from None


def _damaged(store: Store, annotation: Annotation) -> DataError:
    return DataError(f"{store.locate(annotation.name)} does not match its checksum. {_CURE}")
