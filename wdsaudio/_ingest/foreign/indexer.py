"""`index`: write an index for existing tars."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ..._base.arguments import checked_choice
from ..._base.errors import DataError, ManifestError, NotFoundError, SettingsError
from ..._base.escaping import printable
from ..._base.progress import progress_bar
from ..._base.threads import worker_count
from ..._base.wording import option, option_name
from ..._format import INDEX_NAME, Index
from ..._storage import ConflictError, Folder, Store, is_url, open_store, redact
from ..._storage.locations import Location, Url
from ..._storage.options import require_scoped
from ..packing.publishing import COLUMNS_FILE, Publisher, exclusive
from ..packing.rejections import REJECTED_NAME, rejection_lines
from ..packing.settings import Part, parse_part
from ..packing.summary import Summary
from .carrying import new_index, with_earlier_ids
from .catalogue import Catalogue
from .listing import Listing
from .scan import SCAN_FILE, IndexOptions, scan_name, scans
from .sources import Tar, addresses, find_tars

logger = logging.getLogger("wdsaudio")
PARTS_NAME = ".wdsaudio-scan-parts"  # The call that the parts share.
QUICKLY_READ = 500_000_000  # Bytes of tars.
_NEAR = 2  # Folders that a relative name may climb.
_SIDECAR = re.compile(r"tar-[0-9]{6,}(\.new)?(\.[0-9a-f]{16})?\.clips")


class IndexSummary(Summary):
    """What `index` reports."""

    def __str__(self) -> str:
        return "Indexed into" + super().__str__().removeprefix("Packed")


class PartSummary(Summary):
    """What one part of `index` reports. Its clips are counted when the parts are merged."""

    def __str__(self) -> str:
        return printable(
            f"Read {self.shards:,} tars ({self.size / 1e6:,.1f} MB) for {self.location}. Next: merge."
        )


def index(
    shards: Location | Sequence[Location],
    out: Location,
    *,
    manifest: Location | Sequence[Location] | None = None,
    format: str | None = None,
    header: str | Sequence[str] | None = None,
    separator: str | None = None,
    records: str | None = None,
    rename: str | Mapping[str, str] | None = None,
    join: Location | Sequence[Location] | None = None,
    encoding: str | None = None,
    audio_column: str | None = None,
    label_column: str | None = None,
    label_type: str | None = None,
    labels: str | Sequence[str | int] | None = None,
    on_error: str = "raise",
    overwrite: bool = False,
    part: str | tuple[int, int] | None = None,
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Summary:
    """Make existing tars a dataset by writing an index to `out`. The tars are read once and not changed.

    Every clip is decoded once, to check it and to learn its length. The layouts of WebDataset, WeNet, NeMo,
    Lhotse Shar and wdsaudio itself are recognised. If the call is refused or interrupted, a dataset that
    was in `out` stays whole, and the same call goes on from the tars that were finished.

    Args:
        shards: Uncompressed tars: a path, a URL, a brace pattern such as "shard-{000..099}.tar", or a list
            of these.
        out: The folder or URL for the index, which then opens as a dataset. It may be the tars' own folder.
        manifest: Any table that `pack` reads, such as NeMo's manifests or Lhotse's cuts, named like `shards`.
            Only the members that it names become clips, with its columns, and rows with times become
            segments. By default NeMo's and Lhotse's are looked for beside the tars; "none" uses none.
        format: As in `pack`, for the manifest; and so are the next six. Without a manifest, "dialogues" makes
            a clip of each audio file of a sample, with the columns "dialogue" and "turn".
        header: The columns of a list that has no header.
        separator: The character between columns.
        records: Where a JSON document keeps its rows.
        rename: New names for columns.
        join: Tables whose columns are added by id.
        encoding: The text's encoding.
        audio_column: The name of the main audio, if a sample has several audio members.
        label_column: The field, or the extension of a text member, that holds the label.
        label_type: "class", "classes", "number" or "text". By default it is inferred from the labels.
        labels: The class names in the order of their ids, as a list or separated by commas.
        on_error: "raise" stops at the first tar that has a fault. "skip" leaves out bad samples, rows and
            tars, and lists them in `rejected.jsonl`.
        overwrite: Replace the index in `out`. No tar is removed. Annotations are carried over, and classes
            keep their ids unless `labels` gives others.
        part: `(i, n)` or "i/n" reads every `n`th tar, from number `i` on, and writes no index. `merge` then
            writes it, and reads no tar.
        num_workers: The number of threads that decode. By default there is one for each core.
        storage_options: The endpoint, credentials and other settings for URLs.

    Returns:
        The counts of clips, seconds, shards and skipped samples, and the class names. A part counts only the
        tars that it has read, as `shards`, and their `size`.

    Raises:
        DataError: A tar or a sample is damaged or past a limit. The message names it.
        SettingsError: `out` already holds a dataset, or an argument cannot work.
    """
    checked_choice(option_name("on_error"), on_error, ("raise", "skip"))
    options = IndexOptions(
        worker_count(num_workers), audio_column, label_column, label_type, labels, on_error == "skip"
    )
    manifests = None if manifest is None else [] if manifest == "none" else addresses(manifest)
    if format == "dialogues" and not manifests:
        options, manifests = options._replace(dialogues=True), []
    joins = None if join is None else addresses(join)
    reading: dict[str, Any] = {"format": format, "header": header, "separator": separator, "records": records}
    reading |= {"rename": rename, "join": joins, "encoding": encoding}
    if not manifests and (
        given := [name for name, value in reading.items() if value not in (None, "dialogues")]
    ):
        raise SettingsError(f"{option(given[0])} describes a manifest. Name one with {option('manifest')}.")
    store, patterns = open_store(out, storage_options), addresses(shards)
    require_scoped(storage_options, [out, *patterns[:1], *(manifests or ())[:1]])
    if part is not None:
        call = {"shards": patterns, "manifest": "none" if manifests == [] else manifests, **reading}
        call |= {
            name: getattr(options, name) for name in ("audio_column", "label_column", "label_type", "labels")
        }
        call |= {"on_error": on_error, "overwrite": overwrite}
        return _index_part(store, call, parse_part(part), options)
    with exclusive(store), progress_bar() as show:
        publisher = Publisher(store, insist=False)
        _require_room(store, publisher.occupied, overwrite)
        publisher.require_replaceable()
        old, tars = publisher.index, list(find_tars(store, patterns))
        reading |= {"label_column": label_column, "label_is_described": bool(label_type or labels)}
        with closing(Catalogue(tars, options)) as catalogue:
            with (
                _scans_kept_if_costly(store, tars),
                Folder(".", storage_options) as files,
                closing(Listing(files, tars, manifests, reading)) as listing,
                closing(scans(store, tars, options, show, keep=True)) as found,
            ):
                catalogue.read(found, listing, storage_options)
            schema, skipped = catalogue.schema, len(catalogue.rejected)
            schema = with_earlier_ids(schema, old) if old and labels is None else schema
            publisher.require_unchanged()  # Or the names that look free may be those of a rival's sidecars.
            entries = catalogue.write_sidecars(
                store, lambda tar: _shard_name(store.locate(""), tar.location), taken=old.files if old else ()
            )
            if skipped:
                with store.writer(REJECTED_NAME) as file:
                    for line in rejection_lines(catalogue.rejected):
                        file.write(line)
                logger.warning(
                    f"Skipped {skipped:,} samples, rows or tars: see {store.locate(REJECTED_NAME)}."
                )
        with _scans_kept_if_costly(store, tars):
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


def _require_room(store: Store, is_occupied: bool, overwrite: bool) -> None:
    if is_occupied and not overwrite:
        raise SettingsError(
            f"{store.locate('')} already holds a dataset. Use {option('overwrite', True)} to replace its "
            "index, or another folder."
        )


@contextmanager
def _scans_kept_if_costly(store: Store, tars: Sequence[Tar]) -> Iterator[None]:
    """A run that is refused leaves nothing behind, unless reading the tars again would take long."""
    try:
        yield
    except (DataError, ManifestError, SettingsError):
        if sum(tar.size for tar in tars) < QUICKLY_READ and PARTS_NAME not in (names := store.names()):
            for name in filter(SCAN_FILE.fullmatch, names):
                store.delete(name)
        raise


def _index_part(store: Store, call: dict[str, Any], part: Part, options: IndexOptions) -> Summary:
    """Parts share the folder without a lock: each file that they write is whole, whoever writes it."""
    with closing(store), progress_bar() as show:
        _require_room(store, store.exists(INDEX_NAME), call["overwrite"])
        tars = list(find_tars(store, call["shards"][part.number :: part.total]))
        for name in "shards", "manifest", "join":
            call[name] = list(map(redact, call[name])) if isinstance(call[name], list) else call[name]
        document = json.dumps({"parts": part.total, "call": call}, default=list).encode()
        try:
            store.swap(PARTS_NAME, document, None, insist=False)
        except ConflictError:
            if bytes(store.read(PARTS_NAME)) != document:
                raise SettingsError(
                    f"Other parts in {store.locate('')} were indexed from other tars or options. Give all "
                    f"parts the same, or delete {store.locate(PARTS_NAME)} to start anew."
                ) from None
        with closing(scans(store, tars, options, show, keep=True)) as found:
            count = sum(1 for _ in found)
    return PartSummary(store.locate(""), 0, 0.0, count, sum(tar.size for tar in tars), (), 0, None)


def merge_index(out: Location, storage_options: Mapping[str, Any] | None) -> Summary | None:
    """Writes the index for the parts of `index` in this folder. None if it has none."""
    with closing(open_store(out, storage_options)) as store:
        try:
            document = json.loads(bytes(store.read(PARTS_NAME)))
        except NotFoundError:
            return None
        call, total, present = document["call"], document["parts"], set(store.names())
        options = IndexOptions(1, label_column=call["label_column"])
        tars = enumerate(find_tars(store, call["shards"]))
        if missing := sorted({at % total for at, tar in tars if scan_name(tar, options) not in present}):
            raise NotFoundError(
                f"{len(missing)} of {total} parts in {store.locate('')} are missing or unfinished, or their "
                f"tars have changed: {', '.join(f'{number}/{total}' for number in missing):.1000}. Index "
                f"them with {option('part')}, then merge again."
            )
    return index(out=out, storage_options=storage_options, **call)


def _has_secret(address: str) -> bool:
    url = Url.parse(address)
    return bool(url.login or url.query)


def _publish(publisher: Publisher, new: Index, skipped: int) -> None:
    """Replaces an earlier index with its sidecars and columns. Tars and old annotations are left."""
    old, names = publisher.index, publisher.store.names()
    obsolete = {
        name for name in names if _SIDECAR.fullmatch(name) or SCAN_FILE.fullmatch(name) or name == PARTS_NAME
    }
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
