"""How a manifest was read, shown before anything is packed."""

import logging
from collections.abc import Iterable, Iterator

from ..._base.escaping import say
from ..manifests import BadRow, Reading, Row, preview
from .keys import stem
from .survey import Survey, field_value

logger = logging.getLogger("wdsaudio.preview")
_ROWS_CHECKED = 1000


def show_reading(reading: Reading, printed: bool) -> None:
    (say if printed else logger.info)(preview(reading, stem))


def survey_first_rows(survey: Survey, rows: Iterable[Row | BadRow], needed: Iterable[str]) -> bool:
    """Returns whether the list has surely ended. `needed` are the fields that some row must have."""
    survey.read(_first_rows(rows, set(needed)), lambda stage, done, total: None)
    survey.settle()
    count = survey.usable + len(survey.rejected)
    ended = count < _ROWS_CHECKED
    which = f"every row ({count:,})" if ended else f"the first {_ROWS_CHECKED:,} rows"
    say(
        f"Checked the paths and labels of {which}; {len(survey.rejected):,} cannot be packed. "
        "Nothing was written."
    )
    return ended


def _first_rows(rows: Iterable[Row | BadRow], missing: set[str]) -> Iterator[Row | BadRow]:
    """Also the first later row with each field that these lack, or a rare field would pass for a typo."""
    for count, row in enumerate(rows, 1):
        found = {name for name in missing if isinstance(row, Row) and field_value(row, name) is not None}
        missing -= found
        if count <= _ROWS_CHECKED or found:
            yield row
        if count >= _ROWS_CHECKED and not missing:
            return
