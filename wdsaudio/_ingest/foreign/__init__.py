"""Indexes for tars that others wrote. The tars are read once and never changed.

sources -> tar -> members -> grouping -> samples (with rows from listing) -> catalogue -> sidecars
"""

from .indexer import index
from .unindexed import open_unindexed

__all__ = ["index", "open_unindexed"]
