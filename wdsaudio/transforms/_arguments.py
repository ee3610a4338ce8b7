"""Checks of the arguments that only transforms have. Each returns the value or raises SettingsError."""

import math
from numbers import Real
from typing import Any

from .._base.errors import SettingsError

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


def decibels(name: str, value: Any) -> tuple[float, float]:
    ends = value if isinstance(value, tuple | list) else (value, value)
    levels = [number(name, end, -MAX_DB, MAX_DB) for end in ends]
    if len(levels) != 2 or levels[0] > levels[1]:
        raise SettingsError(f"{name} must be a number or a pair (lowest, highest), not {value!r}.")
    return levels[0], levels[1]


def output_column(value: Any) -> str:
    if isinstance(value, str) and value not in ("", "audio"):
        return value
    raise SettingsError(f"output must be the name of a column other than 'audio', not {value!r}.")
