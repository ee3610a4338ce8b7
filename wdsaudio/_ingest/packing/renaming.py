"""Giving a published dataset's files the names that the dataset before it had taken."""

from collections.abc import Sequence
from dataclasses import replace

from .publishing import Publisher


def rename(publisher: Publisher, names: Sequence[tuple[str, str]]) -> bool:
    """Give each shard's tar and sidecar these names, of which none may be in use for another file.

    Each file has both names while the index changes. That takes hard links: on storage without them
    nothing changes, and the result is False.
    """
    store, index = publisher.store, publisher.index
    assert index
    shards = []
    for shard, (name, sidecar) in zip(index.shards, names, strict=True):
        for old, new in (shard.name, name), (shard.sidecar, sidecar):
            if old != new and not store.link(old, new):
                return False
        shards.append(shard._replace(name=name, sidecar=sidecar))
    if tuple(shards) != index.shards:
        publisher.publish(replace(index, shards=tuple(shards)), index.files)
    return True
