"""A user's manifest becomes rows.

reader      chooses one of the format modules (pipe_lists, csv_tables, json_manifests, kaldi ...)
files       the manifest's text, within limits
tables, json_records    text becomes records, which are plain dicts
records     records become rows: which column is the audio, the label, the text, the id
paths       relative paths are resolved, all from one folder
"""

from .json_records import json_lines
from .lhotse import cut_fields
from .nemo import nemo_fields
from .reader import FORMATS, read_manifest
from .records import plain_fields
from .rows import AudioSource, BadRow, Row, RowError, Samples, Span
from .sources import plain_records

__all__ = [
    "FORMATS",
    "AudioSource",
    "BadRow",
    "Row",
    "RowError",
    "Samples",
    "Span",
    "cut_fields",
    "json_lines",
    "nemo_fields",
    "plain_fields",
    "plain_records",
    "read_manifest",
]
