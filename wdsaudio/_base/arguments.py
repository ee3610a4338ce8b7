"""Checks of single arguments, whose messages name the argument and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from .errors import SettingsError


def whole(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = "" if most == 2**62 else f" and at most {most:,}"
        raise SettingsError(f"{name} must be a whole number, at least {least:,}{limit}; got {value!r}.")
    return int(value)


def positive(name: str, value: Any, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        limit = "" if most == math.inf else f" and at most {most:,g}"
        raise SettingsError(f"{name} must be a number above 0{limit}; got {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in tuple(choices):
        raise SettingsError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def names(value: Collection[str] | str) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def refuse(clash: object, message: str) -> None:
    if clash:
        raise SettingsError(message)
