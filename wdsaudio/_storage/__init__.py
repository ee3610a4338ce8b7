"""Ranged reads and atomic writes, on local disk or remote; and folders, of which an archive is one."""

from .access import Access, revealing
from .archives import is_archive_name
from .backend import CannotSwapError, ConflictError
from .cache import Cache
from .cancel import Cancellation, cancelled_by
from .folders import Folder
from .locations import is_url, redact, split
from .store import Store, open_store

__all__ = [
    "Access",
    "Cache",
    "Cancellation",
    "CannotSwapError",
    "ConflictError",
    "Folder",
    "Store",
    "cancelled_by",
    "is_archive_name",
    "is_url",
    "open_store",
    "redact",
    "revealing",
    "split",
]
