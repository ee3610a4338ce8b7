"""Manifests in JSON: lines (plain, NeMo, WeNet, Lhotse), a list of objects, or SpeechBrain's object."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from ..._base.errors import ManifestError
from . import names
from .files import File
from .json_records import document, line_records
from .lhotse import is_lhotse, read_cuts
from .nemo import rule_chooser
from .paths import resolved
from .records import Records, record_rows
from .request import Request
from .rows import BadRow, Row
from .speechbrain import speechbrain_rows


def is_json(head: str) -> bool:
    """The first line may be a comment or damaged, so the second counts too."""
    return bool(re.match(r"""\s*(?:\[\s*[{\]]|(?:[^|\n]*\n\s*)?\{\s*["'}])""", head))


def read_json(request: Request) -> Iterator[Row | BadRow]:
    records: Records
    if _is_document(request.file):
        content = document(request.file)
        if _is_keyed_by_id(content):
            keyed = (
                (f"{request.file}, entry {key!r}", {"id": key} | value) for key, value in content.items()
            )
            return speechbrain_rows(keyed, request)
        items = content if isinstance(content, list) else [content]
        records = ((f"{request.file}, entry {number}", item) for number, item in enumerate(items, 1))
    else:
        first = (entry[1] for entry in islice(line_records(request.file), 5) if not isinstance(entry, BadRow))
        if is_lhotse(next(first, {})) and not request.audio_columns:
            return read_cuts(request)
        records = line_records(request.file)
    if request.format == "speechbrain":
        raise ManifestError(
            f"{request.file} is not one object keyed by id, as SpeechBrain's is. Drop --format."
        )
    choose_rule = rule_chooser(request.file, forced=request.format == "nemo")
    plain = replace(request, format=None) if request.format == "nemo" else request
    return resolved(record_rows(records, plain, choose_rule), request.folders())


def _is_document(file: File) -> bool:
    head = file.head()
    if re.match(r"\s*(?:\[\s*[{\]]|\{\s*\n\s*\")", head):
        return True
    # {"id": {...}} on one line starts just as a JSON line with a nested object does.
    named_lines = file.name.lower().removesuffix(".gz").endswith(".jsonl")
    nested = re.match(r'\s*\{\s*"[^"\n]*"\s*:\s*\{', head)
    return bool(nested) and not named_lines and not re.match(r"\s*\{.*\}\s*\n\s*\{", head)


def _is_keyed_by_id(content: object) -> bool:
    return (
        isinstance(content, dict)
        and all(isinstance(value, dict) for value in content.values())
        and content.keys().isdisjoint(names.AUDIO)
    )
