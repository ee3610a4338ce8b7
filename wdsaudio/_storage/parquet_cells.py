"""Files that lie inside a Parquet table, as Hugging Face stores audio."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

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


def read_cells(
    file: BinaryIO, location: str, groups: list[int], columns: list[str]
) -> Iterator[tuple[tuple[int, int], list[bytes | None]]]:
    """For each row of these row groups, its group and row, and its cells in these columns."""
    import pyarrow  # It is slow to import.
    import pyarrow.parquet

    def cells(batch: Any, column: str) -> Any:
        name, _, field = (column, "", "") if column in batch.schema.names else column.rpartition(".")
        values = batch.column(name)
        return (values.flatten()[values.type.get_field_index(field)] if field else values).to_pylist()

    try:
        table = pyarrow.parquet.ParquetFile(
            file, buffer_size=_BATCH_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        for group in groups:
            described, row = table.metadata.row_group(group), 0
            step = max(1, min(1024, _BATCH_BYTES * described.num_rows // max(1, described.total_byte_size)))
            for batch in table.iter_batches(step, [group], columns, use_threads=False):
                batch.validate(full=True)
                for values in zip(*(cells(batch, column) for column in columns), strict=True):
                    yield (group, row), list(values)
                    row += 1
            if row != described.num_rows:
                raise ValueError(f"{row} of a group's {described.num_rows} rows can be read")
    except (pyarrow.ArrowException, OSError, ValueError, LookupError) as error:
        raise DataError(f"{location} is not a whole Parquet file ({error}). Copy it again.") from None
