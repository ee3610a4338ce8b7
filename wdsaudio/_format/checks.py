"""Reading again when bytes fail their checksum."""

from collections.abc import Callable
from typing import TypeVar

from .._base.errors import DataError

T = TypeVar("T")
_REREADS = 6


def read_checked(attempt: Callable[[bool], T]) -> T:
    """Call `attempt(again)` until it raises no DataError: bytes may have been damaged on their way.

    `again` tells the attempt to distrust copies, such as a cache.
    """
    try:
        return attempt(False)
    except DataError as error:
        return reread(attempt, error)


def reread(attempt: Callable[[bool], T], error: DataError) -> T:
    for _ in range(_REREADS):
        try:
            return attempt(True)
        except DataError as latest:
            error = latest
    raise error from None
