"""Files that lie inside a Parquet table, as Hugging Face stores audio."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from .._base.errors import DataError

_BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class ParquetCell:
    """Where one file's bytes lie. A list is read without them, and `pack` fetches each row group once."""

    file: str  # An address, as `Folder` gives it.
    column: str  # Such as "audio.bytes", for a field of a struct.
    group: int
    row: int  # Within the row group.
    size: int  # About.


def read_cells(file: BinaryIO, location: str, group: int, columns: list[str]) -> Iterator[list[bytes | None]]:
    """For each row of a row group, its cells in these columns. Only their bytes are fetched."""
    import pyarrow  # It is slow to import.
    import pyarrow.compute
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(
            file, buffer_size=_BATCH_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        described = table.metadata.row_group(group)
        step = max(1, min(1024, _BATCH_BYTES * described.num_rows // max(1, described.total_byte_size)))
        for batch in table.iter_batches(step, [group], columns, use_threads=False):
            batch.validate(full=True)
            cells = []
            for column in columns:
                name, _, field = (column, "", "") if column in batch.schema.names else column.rpartition(".")
                values = batch.column(name)
                cells.append((pyarrow.compute.struct_field(values, field) if field else values).to_pylist())
            yield from map(list, zip(*cells, strict=True))
    except (pyarrow.ArrowException, OSError, ValueError, LookupError) as error:
        raise DataError(f"{location} is not a whole Parquet file ({error}). Copy it again.") from None
