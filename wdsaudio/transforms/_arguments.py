"""Checks of the arguments that only transforms have. Each returns the value or raises SettingsError."""

import math
from numbers import Real
from typing import Any

from .._base.errors import SettingsError
from .._dataset.columns import OWN_KEYS

Span = float | tuple[float, float]

# Far past any useful level, and short of where powers overflow float32.
MAX_DB = 150


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    limits = "" if low == -math.inf else f" from {low:g} " + ("up" if high == math.inf else f"to {high:g}")
    raise SettingsError(f"{name} must be a finite number{limits}, not {value!r}.")


def probability(value: Any) -> float:
    return number("p", value, 0, 1)


def level(name: str, value: Any) -> float:
    return number(name, value, -MAX_DB, MAX_DB)


def span(name: str, value: Any, low: float, high: float) -> tuple[float, float]:
    ends = [
        number(name, end, low, high) for end in (value if isinstance(value, tuple | list) else [value] * 2)
    ]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise SettingsError(f"{name} must be a number or a pair (lowest, highest), not {value!r}.")
    return ends[0], ends[1]


def decibels(name: str, value: Any) -> tuple[float, float]:
    return span(name, value, -MAX_DB, MAX_DB)


def new_column(name: str, value: Any) -> str:
    if isinstance(value, str) and value not in ("", "audio", *OWN_KEYS):
        return value
    raise SettingsError(f"{name} must name a column, and none that every sample has; got {value!r}.")


def record_column(value: Any) -> str | None:
    return None if value is None else new_column("record", value)
