"""`index`: write an index for existing tars."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from ..._base.errors import DataError, NotFoundError, SettingsError
from ..._base.progress import progress_bar
from ..._base.threads import worker_count
from ..._format import INDEX_NAME, open_index, write_index, write_segments
from ..._format.locations import Location
from ..._storage import Store, is_url, open_store
from ..._storage.locations import Url
from ..packing.destination import exclusive
from ..packing.rejections import REJECTED_NAME, rejection_lines
from ..packing.summary import Summary
from .catalogue import Catalogue
from .scan import Options
from .sources import addresses, find_tars

logger = logging.getLogger("wdsaudio")
_NEAR = 2  # Folders that a relative name may climb.
_INDEX_FILE = re.compile(r"[^/]+\.clips|columns-[0-9a-f]{16}\.bin")


class IndexSummary(Summary):
    def __str__(self) -> str:
        return "Indexed into" + super().__str__().removeprefix("Packed")


def index(
    shards: Location | Sequence[Location],
    out: Location,
    *,
    manifest: Location | Sequence[Location] | None = None,
    audio_column: str | None = None,
    label_column: str | None = None,
    label_type: str | None = None,
    labels: str | Sequence[str | int] | None = None,
    on_error: str = "raise",
    overwrite: bool = False,
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Summary:
    """Make existing tars a dataset by writing an index to `out`. The tars are read once and not changed.

    `shards` and `manifest` are paths, URLs, brace patterns or lists of these. The options are those of
    `wdsaudio index`.
    """
    if on_error not in ("raise", "skip"):
        raise SettingsError(f"on_error must be one of raise, skip; got {on_error!r}.")
    workers = worker_count(num_workers)
    options = Options(workers, audio_column, label_column, label_type, labels, skip=on_error == "skip")
    manifests = [] if manifest is None else addresses(manifest)
    store = open_store(out, storage_options)
    with exclusive(store), progress_bar() as show:
        if not overwrite and store.exists(INDEX_NAME):
            raise SettingsError(
                f"{store.locate('')} already holds a dataset. Use --overwrite to replace its index, or "
                "another folder."
            )
        tars = list(find_tars(store, shards))
        with closing(Catalogue(tars, options)) as catalogue:
            catalogue.read(store, manifests, storage_options, show)
            _remove_index(store)
            schema, skipped = catalogue.schema, len(catalogue.rejected)
            entries = catalogue.write_sidecars(store, lambda tar: _shard_name(store.locate(""), tar.location))
            if skipped:
                with store.writer(REJECTED_NAME) as file:
                    for line in rejection_lines(catalogue.rejected):
                        file.write(line)
                logger.warning(
                    f"Skipped {skipped:,} samples, rows or tars: see {store.locate(REJECTED_NAME)}."
                )
        written = write_index(store, schema, entries, write_segments(store, schema, entries))
    names = {entry.name for entry in entries}
    if any(tar.location in names and is_url(tar.address) and _has_secret(tar.address) for tar in tars):
        logger.warning(
            "The login or signed query of the tars' URLs is not stored in the index. To load them, "
            "keep the index beside them or give the credentials as storage options."
        )
    seconds = sum(segment.seconds for segment in written.segments)
    rejected = store.locate(REJECTED_NAME) if skipped else None
    return IndexSummary(
        store.locate(""), written.clips, seconds, len(entries), written.size, schema.labels, skipped, rejected
    )


def _has_secret(address: str) -> bool:
    url = Url.parse(address)
    return bool(url.login or url.query)


def _remove_index(store: Store) -> None:
    """Remove an earlier index with its sidecars and columns; never a tar."""
    names = []
    with suppress(NotFoundError, DataError):
        old = open_index(store)
        names = [shard.sidecar for shard in old.shards] + [segment.name for segment in old.segments]
    if store.exists(INDEX_NAME):
        for name in [INDEX_NAME, REJECTED_NAME, *filter(_INDEX_FILE.fullmatch, names)]:
            store.delete(name)


def _shard_name(folder: str, tar: str) -> str:
    """Relative if the tar is in or near the index's folder, so that the two can move together."""
    if is_url(folder) != is_url(tar):
        return tar
    if is_url(folder):
        relative = Url.parse(tar).name_in(Url.parse(folder))
    else:
        # ".." leaves the folder that a link points to. The tar itself may be a link into a download cache.
        real = os.path.join(os.path.realpath(os.path.dirname(tar)), os.path.basename(tar))
        relative = os.path.relpath(real, os.path.realpath(folder))
        if os.path.commonpath([real, os.path.realpath(folder)]) == os.sep:
            return tar
    return relative if relative.split("/").count("..") <= _NEAR else tar
