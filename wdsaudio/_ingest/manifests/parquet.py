"""Parquet files, with paths or with embedded audio as Hugging Face stores it."""

import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from ..._base.errors import ManifestError
from . import names
from .files import File
from .paths import resolved
from .records import record_rows
from .request import Request
from .rows import BadRow, Row

MAX_ROW_GROUP = 2**32
_BATCH_ROWS = 32  # Few, because a row may hold minutes of audio.


def is_parquet(file: File) -> bool:
    with file.open() as stream:
        return stream.read(5) == b"PAR1\x15" or file.name.lower().endswith(".parquet")


def parquet_parts(folder: str) -> list[File]:
    parts = [File(path) for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*.parquet")))]
    splits = names.SPLITS & {word for part in parts for word in re.findall("[a-z]+", part.name.lower())}
    if len(splits) > 1:
        raise ManifestError(
            f"{folder} holds several splits ({', '.join(sorted(splits))}). "
            "Name one file, or put each split in a folder of its own."
        )
    return parts


def read_parquet(request: Request, files: list[File] | None = None) -> Iterator[Row | BadRow]:
    records = (record for file in files or [request.file] for record in _records(file))
    return resolved(record_rows(records, request), request.folders())


def _records(file: File) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise ManifestError(f"{file}: Parquet needs an extra. Run: pip install 'wdsaudio[parquet]'") from None

    name, number = str(file), 0
    with file.open() as stream:
        try:
            table = pyarrow.parquet.ParquetFile(
                stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
            if len(set(table.schema_arrow.names)) < len(table.schema_arrow.names):
                raise ManifestError(f"{name} has two columns of one name. Rename one.")
            if any(
                table.metadata.row_group(i).total_byte_size > MAX_ROW_GROUP
                for i in range(table.num_row_groups)
            ):
                raise ManifestError(f"{name} has a row group past the limit of 4 GiB. Write smaller groups.")
            for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
                batch.validate(full=True)
                for record in batch.to_pylist():
                    number += 1
                    yield f"{name}, row {number}", record
            if number != table.metadata.num_rows:
                raise ValueError(f"{number} of {table.metadata.num_rows} rows can be read")
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise ManifestError(f"{name} is not a whole Parquet file ({error}). Copy it again.") from error
