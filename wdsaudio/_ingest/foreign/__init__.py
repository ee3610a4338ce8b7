"""Indexes for tars that others wrote. The tars are read once and never changed.

sources -> scan (members) -> samples, with rows from listing -> catalogue -> sidecars, with what carrying adds
"""

from .indexer import index, merge_index
from .unindexed import explain_audio_folder, open_unindexed

__all__ = ["explain_audio_folder", "index", "merge_index", "open_unindexed"]
