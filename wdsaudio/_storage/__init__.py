"""Ranged reads and atomic writes, on local disk or remote. Knows nothing of audio or tar."""

from .cache import Cache
from .cancel import cancelled_by
from .locations import is_url, redact, split
from .revisions import CannotSwapError, ConflictError
from .store import Store, open_store

__all__ = [
    "Cache",
    "CannotSwapError",
    "ConflictError",
    "Store",
    "cancelled_by",
    "is_url",
    "open_store",
    "redact",
    "split",
]
