"""The rows of NeMo's manifests, for tars whose audio is elsewhere."""

from collections.abc import Mapping
from typing import Any

from .records import plain_fields


def nemo_fields(record: Mapping[str, Any], label_column: str | None = None) -> dict[str, Any]:
    """A row's fields, with "path", without looking for its audio. A bad value raises RowError."""
    paths = [key for key in ("audio_filepath", "audio_filename") if key in record]
    fields = plain_fields({key: value for key, value in record.items() if key not in paths}, label_column)
    return {"path": record[paths[0]], **fields} if paths else fields
