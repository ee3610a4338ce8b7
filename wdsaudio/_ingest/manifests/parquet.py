"""Parquet becomes records. Embedded files stay where they lie, and a record says where that is."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import xxhash

from ..._base.errors import ManifestError
from ..._storage.parquet_cells import ParquetCell
from .description import Description
from .files import File
from .rows import BadRow, Entry

MAX_ROW_GROUP = 2**32
_BATCH_ROWS = 32  # Few, because a row may hold minutes of audio.
_SMALL_CELL = 64  # Bytes, below which a cell is no audio file and is simply read.


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow as pa  # It is slow to import.
    import pyarrow.parquet as pq

    with file.open(buffered=False) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise ManifestError(f"{file} is not a whole Parquet file ({error}). Copy it again.") from error


def whole_table(file: File) -> Any:
    with _opened(file) as table:
        return table.read(use_threads=False)


def schema_classes(file: File) -> dict[str, tuple[str, ...]]:
    with _opened(file) as table:
        return _class_names(table)


def _class_names(table: Any) -> dict[str, tuple[str, ...]]:
    """The names behind each column of class ids, which Hugging Face keeps in the schema."""
    try:
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        inner = {k: f[0] if isinstance(f, list) else f.get("feature", f) for k, f in features.items()}
        labels = {k: f for k, f in inner.items() if isinstance(f, dict) and f.get("_type") == "ClassLabel"}
        named = {column: tuple(map(str, feature["names"])) for column, feature in labels.items()}
        # A name that is empty or comes twice cannot stand for its id.
        return {column: found for column, found in named.items() if len(set(found) - {""}) == len(found)}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def parquet_records(file: File, description: Description) -> Iterator[Entry]:
    name, number = str(file), 0
    with _opened(file) as table:
        columns = table.schema_arrow.names
        if len(set(columns)) < len(columns):
            raise ManifestError(f"{name} has two columns of one name. Rename one.")
        classes = {
            k: v for k, v in _class_names(table).items() if k in set(columns) - {*description.id_columns}
        }
        for group in range(table.num_row_groups):
            for record in _group_records(file, table, group, description.hash_cells):
                number += 1
                yield _with_names(f"{name}, row {number}", {key: record[key] for key in columns}, classes)
        if number != table.metadata.num_rows:
            raise ValueError(f"{number} of {table.metadata.num_rows} rows can be read")


def _group_records(file: File, table: Any, group: int, hash_cells: bool) -> Iterator[dict[str, Any]]:
    import pyarrow as pa

    facts, address = table.metadata.row_group(group), file.storage.address(file.location)
    if facts.total_byte_size > MAX_ROW_GROUP:
        raise ManifestError(f"{file} has a row group past the limit of 4 GiB. Write smaller groups.")
    chunks = {chunk.path_in_schema: chunk for chunk in map(facts.column, range(facts.num_columns))}
    embedded, read = {}, []
    for field in table.schema_arrow:
        parts = {f"{field.name}.{p.name}": p for p in field.type} if pa.types.is_struct(field.type) else {}
        path = f"{field.name}.bytes" if f"{field.name}.bytes" in parts else field.name
        if parts.get(path, field).type in (pa.binary(), pa.large_binary()) and (chunk := chunks.get(path)):
            size = chunk.total_uncompressed_size // max(1, facts.num_rows)
            # Where the bytes are null, the path beside them names a file. Only reading them tells where.
            if size >= _SMALL_CELL and not (chunk.statistics and chunk.statistics.null_count):
                embedded[field.name] = path, size
        is_left = field.name in embedded and not hash_cells
        read += [part for part in parts if part != path] if is_left else [field.name]
    batches = table.iter_batches(_BATCH_ROWS, [group], read, use_threads=False)
    records = (record for batch in batches for record in batch.validate(full=True) or batch.to_pylist())
    for row, record in enumerate(records if read else map(dict, repeat({}, facts.num_rows))):
        for column, (path, size) in embedded.items():
            cell = value if isinstance(value := record.get(column), dict) else {"bytes": value}
            digest = {"digest": xxhash.xxh3_64_hexdigest(cell["bytes"] or b"")} if hash_cells else {}
            record[column] = cell | digest | {"bytes": ParquetCell(address, path, group, row, size)}
        yield record


def _with_names(place: str, record: dict[str, Any], classes: dict[str, tuple[str, ...]]) -> Entry:
    for column, known in classes.items():
        ids = value if isinstance(value := record[column], list) else [value]
        if value in (-1, None):  # Hugging Face's mark for no class.
            del record[column]
        elif all(type(number) is int and 0 <= number < len(known) for number in ids):
            record[column] = [known[number] for number in ids] if ids is value else known[value]
        else:
            fault = f"{value!r:.80} is not one of the schema's {len(known)} classes. Correct it."
            return BadRow(place, column, fault)
    return place, record
