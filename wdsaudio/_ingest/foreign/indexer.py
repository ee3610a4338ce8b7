"""`index`: write an index for existing tars."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from ..._base.errors import SettingsError
from ..._base.progress import progress_bar
from ..._base.threads import worker_count
from ..._base.wording import option, option_name
from ..._format import INDEX_NAME, Index
from ..._storage import is_url, open_store
from ..._storage.locations import Location, Url
from ..packing.publishing import COLUMNS_FILE, Publisher, exclusive
from ..packing.rejections import REJECTED_NAME, rejection_lines
from ..packing.summary import Summary
from .carrying import new_index, with_earlier_ids
from .catalogue import Catalogue
from .scan import Options
from .sources import addresses, find_tars

logger = logging.getLogger("wdsaudio")
_NEAR = 2  # Folders that a relative name may climb.
_SIDECAR = re.compile(r"tar-[0-9]{6,}(\.new)?(\.[0-9a-f]{16})?\.clips")


class IndexSummary(Summary):
    """What `index` reports."""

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

    Every clip is decoded once, to check it and to learn its length. The layouts of WebDataset, WeNet, NeMo,
    Lhotse Shar and wdsaudio itself are recognised. If the call is refused or interrupted, a dataset that
    was in `out` stays whole.

    Args:
        shards: Uncompressed tars: a path, a URL, a brace pattern such as "shard-{000..099}.tar", or a list
            of these.
        out: The folder or URL for the index, which then opens as a dataset. It may be the tars' own folder.
        manifest: NeMo manifests or Lhotse cuts that describe the tars' members, named like `shards`. By
            default they are looked for beside the tars, where their makers leave them; "none" uses none.
        audio_column: The name of the main audio, if a sample has several audio members.
        label_column: The field, or the extension of a text member, that holds the label.
        label_type: "class", "classes", "number" or "text". By default it is inferred from the labels.
        labels: The class names in the order of their ids, as a list or separated by commas.
        on_error: "raise" stops at the first tar that has a fault. "skip" leaves out bad samples, rows and
            tars, and lists them in `rejected.jsonl`.
        overwrite: Replace the index in `out`. No tar is removed. Annotations are carried over, and classes
            keep their ids unless `labels` gives others.
        num_workers: The number of threads that decode. By default there is one for each core.
        storage_options: The endpoint, credentials and other settings for URLs.

    Returns:
        The counts of clips, seconds, shards and skipped samples, and the class names.

    Raises:
        DataError: A tar or a sample is damaged or past a limit. The message names it.
        SettingsError: `out` already holds a dataset, or an argument cannot work.
    """
    if on_error not in ("raise", "skip"):
        raise SettingsError(f"{option_name('on_error')} must be one of raise, skip; got {on_error!r}.")
    workers = worker_count(num_workers)
    options = Options(workers, audio_column, label_column, label_type, labels, skip=on_error == "skip")
    manifests = None if manifest is None else [] if manifest == "none" else addresses(manifest)
    store = open_store(out, storage_options)
    with exclusive(store), progress_bar() as show:
        publisher = Publisher(store, insist=False)
        if publisher.occupied and not overwrite:
            raise SettingsError(
                f"{store.locate('')} already holds a dataset. Use {option('overwrite', True)} to replace its "
                "index, or another folder."
            )
        publisher.require_replaceable()
        old = publisher.index
        tars = list(find_tars(store, shards))
        with closing(Catalogue(tars, options)) as catalogue:
            catalogue.read(store, manifests, storage_options, show)
            schema, skipped = catalogue.schema, len(catalogue.rejected)
            schema = with_earlier_ids(schema, old) if old and labels is None else schema
            publisher.require_unchanged()  # Or the names that look free may be those of a rival's sidecars.
            entries = catalogue.write_sidecars(
                store,
                lambda tar: _shard_name(store.locate(""), tar.location),
                taken=old.files if old else (),
            )
            if skipped:
                with store.writer(REJECTED_NAME) as file:
                    for line in rejection_lines(catalogue.rejected):
                        file.write(line)
                logger.warning(
                    f"Skipped {skipped:,} samples, rows or tars: see {store.locate(REJECTED_NAME)}."
                )
        written = new_index(store, INDEX_NAME, schema, entries, catalogue.beside, old)
        _publish(publisher, written, skipped)
    names = {entry.name for entry in entries}
    if any(tar.location in names and is_url(tar.address) and _has_secret(tar.address) for tar in tars):
        logger.warning(
            "The login or signed query of the tars' URLs is not stored in the index. To load them, "
            "keep the index beside them or give the credentials as storage options."
        )
    seconds = sum(section.seconds for section in written.sections)
    rejected = store.locate(REJECTED_NAME) if skipped else None
    return IndexSummary(
        store.locate(""),
        written.clips,
        seconds,
        len(entries),
        written.size,
        written.schema.labels,
        skipped,
        rejected,
    )


def _has_secret(address: str) -> bool:
    url = Url.parse(address)
    return bool(url.login or url.query)


def _publish(publisher: Publisher, new: Index, skipped: int) -> None:
    """Replaces an earlier index with its sidecars and columns. Tars and annotations cannot be made again."""
    old, names = publisher.index, publisher.store.names()
    obsolete = set(filter(_SIDECAR.fullmatch, names))
    if publisher.occupied and not skipped:
        obsolete |= {REJECTED_NAME}.intersection(names)
    if old:
        obsolete |= {name for shard in old.shards for name in (shard.sidecar, shard.first_sidecar)}
        obsolete.update(filter(COLUMNS_FILE.fullmatch, names))
    publisher.publish(new, obsolete)
    publisher.rename([(shard.name, shard.sidecar.replace(".new.", ".")) for shard in new.shards])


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
