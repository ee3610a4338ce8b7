"""NeMo's JSON lines: `offset` and `duration`, in seconds, cut the file that `audio_filepath` names."""

import re
from collections.abc import Mapping
from typing import Any

from .files import File
from .records import ChooseRule, plain_fields
from .spans import NEMO, SpanRule, rule_by_keys

_OFFSET = re.compile(r'"\s*offset\s*"', re.IGNORECASE)


def rule_chooser(file: File, forced: bool) -> ChooseRule:
    """In a manifest without any offset, durations are rounded lengths of whole files and cut nothing."""
    has_offsets: bool | None = None

    def choose(keys: Mapping[str, str]) -> SpanRule | None:
        nonlocal has_offsets
        rule = NEMO if forced else rule_by_keys(keys)
        if rule is not NEMO or "offset" in keys:
            return rule
        if has_offsets is None:
            has_offsets = any(_OFFSET.search(line) for _, line in file.lines())
        return NEMO if has_offsets else None

    return choose


def nemo_fields(record: Mapping[str, Any], label_column: str | None = None) -> dict[str, Any]:
    """A row's fields, with "path", without looking for its audio. A bad value raises RowError."""
    paths = [key for key in ("audio_filepath", "audio_filename") if key in record]
    fields = plain_fields({key: value for key, value in record.items() if key not in paths}, label_column)
    return {"path": record[paths[0]], **fields} if paths else fields
