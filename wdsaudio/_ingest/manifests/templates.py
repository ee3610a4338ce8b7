"""A path made from a row's columns, such as wavs/{id}.wav. Only names are looked up; nothing is evaluated."""

import os
import re
import string
from collections.abc import Mapping
from typing import Any

from ..._base.errors import SettingsError
from ..._base.wording import option
from . import names
from .rows import RowError

_NUMBER_FORMAT = re.compile(r"(0?[0-9]{0,2}(\.[0-9])?[df])?")


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        before, stars, after = os.path.expanduser(text).partition("**/")
        self.searches = bool(stars)
        try:
            self._before, self._after = (list(string.Formatter().parse(part)) for part in (before, after))
            fields = [part for part in self._before + self._after if part[1] is not None]
        except ValueError:
            fields = []
        self.columns = tuple(name or "" for _, name, _, _ in fields)
        plain = all(
            name and not how and _NUMBER_FORMAT.fullmatch(form or "") for _, name, form, how in fields
        )
        stars_fit = "*" not in before + after and (not stars or (after and before[-1:] in ("", "/")))
        if not (fields and plain and stars_fit):
            raise SettingsError(
                f"{option('audio_path', text)} is not a path with columns in braces, such as wavs/{{id}}.wav "
                "or {n:05d}.flac. One folder in it may be **, and there is no other wildcard."
            )
        # All that a search has to walk.
        self.top = before[: before.partition("{")[0].rfind("/") + 1]

    def parts(self, record: Mapping[str, Any]) -> tuple[str, str]:
        """The path before ** and after it. Without **, the first is the whole path."""
        before, after = (
            "".join(text + (_cell(record, name, form or "") if name else "") for text, name, form, _ in part)
            for part in (self._before, self._after)
        )
        return before, after


def _cell(record: Mapping[str, Any], name: str, form: str) -> str:
    value = record.get(name if name in record else names.first_of((name,), tuple(record)) or name)
    if value == "" or not isinstance(value, str | int | float | os.PathLike):
        raise RowError(f"the path needs the row's {name!r}, which is {value!r:.80}. Fill it in.")
    try:
        return format(float(value) if "f" in form else int(str(value)), form) if form else str(value)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        raise RowError(f"{name!r} is {value!r:.80}, which is not a number for :{form}. Correct it.") from None
