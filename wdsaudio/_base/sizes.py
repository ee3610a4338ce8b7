"""Byte counts as people write them."""

import re

from .errors import SettingsError

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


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
