"""Reading a user's list in three steps. `pack`, `index`, `annotate` and `segments` all go through them.

    describe(options)          -> Descriptions   the only code that infers: the modules named describe*
    records(description)       -> dicts          parsers that know nothing of what a column is for
    rows(records, description) -> Rows           one pass: names, joins, roles, paths and times

A `Description` is plain data: the user's options, with all that the input settles filled in.
"""

from .description import AmbiguityError, Description
from .formats import FORMATS
from .preview import preview
from .reading import Reading, plain_records, read_manifest, read_records
from .roles import plain_fields
from .rows import AudioSource, BadRow, Row, RowError, Samples, Span

__all__ = [
    "FORMATS",
    "AmbiguityError",
    "AudioSource",
    "BadRow",
    "Description",
    "Reading",
    "Row",
    "RowError",
    "Samples",
    "Span",
    "plain_fields",
    "plain_records",
    "preview",
    "read_manifest",
    "read_records",
]
