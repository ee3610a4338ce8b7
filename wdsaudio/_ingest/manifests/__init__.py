"""A user's manifest becomes rows, in the same steps for every format.

request, presets    what the user said; the named formats, as ready-made answers
sources             a file or folder becomes records, which are plain dicts (delimited, json_manifests ...)
renaming, joins, templates    records get their final columns
records             records become rows: which column is the audio, the label, the text, the id
paths               relative paths are resolved, all from one folder
reader              chains these steps, and keeps what they understood
"""

from .json_records import json_lines
from .lhotse import cut_fields
from .nemo import nemo_fields
from .presets import FORMATS
from .preview import preview
from .reader import Reading, read_manifest
from .records import plain_fields
from .rows import AudioSource, BadRow, Row, RowError, Samples, Span
from .sources import plain_records

__all__ = [
    "FORMATS",
    "AudioSource",
    "BadRow",
    "Reading",
    "Row",
    "RowError",
    "Samples",
    "Span",
    "cut_fields",
    "json_lines",
    "nemo_fields",
    "plain_fields",
    "plain_records",
    "preview",
    "read_manifest",
]
