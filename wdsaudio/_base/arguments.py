"""Checks of single arguments, whose messages name the argument and what it may be."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from .errors import SettingsError

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def checked_int(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = "" if most == 2**62 else f" and at most {most:,}"
        raise SettingsError(f"{name} must be a whole number, at least {least:,}{limit}; got {value!r}.")
    return int(value)


def checked_positive(name: str, value: Any, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        limit = "" if most == math.inf else f" and at most {most:,g}"
        raise SettingsError(f"{name} must be a number above 0{limit}; got {value!r}.")
    return float(value)


def checked_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in tuple(choices):
        raise SettingsError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def parse_size(value: int | float | str, name: str) -> int:
    """Turn `256MB`, `1.5GiB` or a number into bytes. `name` is the option, for the message."""
    match = _SIZE.fullmatch(str(value))
    size = 0
    if match:
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = int(float(number) * (1024 if binary else 1000) ** power)
    if size <= 0:
        raise SettingsError(f"{name} must be a size above zero, such as 256MB or 2GiB; got {value!r}.")
    return size


def names(value: Collection[str] | str) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def refuse_if(clash: object, message: str) -> None:
    if clash:
        raise SettingsError(message)
