"""Telling a dataset that was replaced under its reader from one that is damaged."""

from .._base.errors import Error, NotFoundError, StorageError
from .index import Index, open_index


def check_not_replaced(index: Index) -> None:
    """Call it when a read has failed. Raises if the dataset no longer has the shards that `index` names.

    The error is a StorageError, so that `on_error="skip"` cannot skip a whole dataset clip by clip.
    """
    if not index.name.endswith(".json"):
        return  # Bare tars, whose index is in memory.
    _check_sources(index)
    try:
        current = open_index(index.store, index.name)
    except Error:
        return
    kept = {(shard.name, shard.id) for shard in current.shards}
    if any((shard.name, shard.id) not in kept for shard in index.shards):
        raise StorageError(
            f"The dataset in {index.store.locate('')} was replaced after it had been opened. Open it again. "
            "To keep a running job going, write a new version of its data to another folder."
        ) from None


def _check_sources(index: Index) -> None:
    """A saved choice of clips has no tars of its own."""
    sources = [source for source in index.saved_from if source.endswith(".json")]
    owned, gone = set(), []
    for source in sources:
        try:
            owned |= {shard.checksum for shard in open_index(index.store, source).shards}
        except NotFoundError:
            gone.append(source)
        except Error:
            return
    if sources and any(shard.checksum not in owned for shard in index.shards):
        raise StorageError(
            f"{index.store.locate('')} was saved from {' and '.join(gone or sources)}, whose tars it reads. "
            f"That dataset {'is gone' if gone else 'has been replaced'}. Put it back, or save the clips anew."
        ) from None
