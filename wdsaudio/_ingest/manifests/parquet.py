"""Parquet files, with paths or with embedded audio as Hugging Face stores it."""

import glob
import json
import os
import re
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.parquet

from ..._base.errors import ManifestError
from . import names
from .files import File
from .request import Source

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


def open_parquet(files: list[File]) -> Source:
    classes: dict[str, tuple[str, ...]] = {}
    records = (record for file in files for record in _records(file, classes))
    return Source("parquet", records, classes=classes, has_offsets=lambda: True)  # So durations always cut.


def _class_names(metadata: dict[bytes, bytes] | None) -> dict[str, tuple[str, ...]]:
    """The names behind each column of class ids, which Hugging Face keeps in the schema."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        inner = {k: f[0] if isinstance(f, list) else f.get("feature", f) for k, f in features.items()}
        labels = {k: f for k, f in inner.items() if isinstance(f, dict) and f.get("_type") == "ClassLabel"}
        named = {column: tuple(map(str, feature["names"])) for column, feature in labels.items()}
        # A name that is empty or comes twice cannot stand for its id.
        return {column: found for column, found in named.items() if len(set(found) - {""}) == len(found)}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}


def _records(file: File, classes: dict[str, tuple[str, ...]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """`classes` is kept true for the file that is being read."""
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
            classes.clear()
            classes.update(_class_names(table.schema_arrow.metadata))
            for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
                batch.validate(full=True)
                for record in batch.to_pylist():
                    number += 1
                    yield f"{name}, row {number}", record
            if number != table.metadata.num_rows:
                raise ValueError(f"{number} of {table.metadata.num_rows} rows can be read")
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise ManifestError(f"{name} is not a whole Parquet file ({error}). Copy it again.") from error
