"""Packing on many machines. A part is a pack in a folder of its own, with no index: `merge` writes that."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._base.errors import DataError, NotFoundError, SettingsError
from ..._base.wording import command, option
from ..._format import INDEX_NAME, Index, write_sections
from ..._storage import Store, is_url, open_store
from ..._storage.locations import Location, Url
from .journal import JOURNAL_NAME, Journal, load_journal
from .publishing import PART_FOLDER, Publisher, exclusive
from .rejections import REJECTED_NAME
from .settings import MAX_PARTS, Part
from .summary import Summary


def open_part(out: Location, part: Part, options: Mapping[str, Any] | None) -> Store:
    if is_url(out):
        return open_store(Url.parse(str(out)).join(part.folder).reveal(), options)
    return open_store(os.path.join(out, part.folder), options)


def require_no_dataset(store: Store) -> None:
    if store.exists(INDEX_NAME):
        raise SettingsError(
            f"{store.locate('')} already holds a dataset, perhaps from an earlier merge. New parts need "
            "a folder without one."
        )


def merge_packs(out: Location, storage_options: Mapping[str, Any] | None) -> Summary:
    """Writes the index for the parts of `pack` in this folder."""
    store = open_store(out, storage_options)
    with exclusive(store):
        publisher = Publisher(store, insist=False)
        require_no_dataset(store)
        journals = _finished_parts(store, out, storage_options)
        whole = replace(next(iter(journals.values())), finished=[], skipped=0, rejected_name=None)
        for folder, journal in journals.items():
            whole.skipped += journal.skipped
            for entry in journal.finished:
                tar, sidecar = f"{folder}/{entry.shard.name}", f"{folder}/{entry.shard.sidecar}"
                whole.finished.append(entry._replace(shard=entry.shard._replace(name=tar, sidecar=sidecar)))
        if not whole.finished:
            raise DataError(f"The parts in {store.locate('')} hold no clips. See their {REJECTED_NAME}.")
        lists = [f"{folder}/{REJECTED_NAME}" for folder, journal in journals.items() if journal.skipped]
        if lists:
            whole.rejected_name = REJECTED_NAME
            with store.writer(REJECTED_NAME) as file:
                for name in lists:
                    file.write(store.read(name))
        sections = write_sections(store, whole.schema, whole.shards)
        index = Index(store, INDEX_NAME, whole.schema, tuple(whole.shards), tuple(sections))
        publisher.publish(index, [*lists, *(f"{folder}/{JOURNAL_NAME}" for folder in journals)])
        return whole.summary(store)


def _finished_parts(store: Store, out: Location, options: Mapping[str, Any] | None) -> dict[str, Journal]:
    where = store.locate("")
    totals = sorted({int(match[2]) for match in map(PART_FOLDER.fullmatch, store.names()) if match})
    if not totals or not 0 < totals[0] <= MAX_PARTS:
        raise NotFoundError(
            f"There are no parts in {where}. Make them with {command('pack')} and {option('part', 'I/N')}."
        )
    if len(totals) > 1:
        raise DataError(
            f"{where} holds parts of packs with N = {totals}. Remove the folders of all but one N."
        )
    journals, missing = {}, []
    for number in range(totals[0]):
        part = Part(number, totals[0])
        folder = open_part(out, part, options)
        journal = load_journal(folder)
        if journal and journal.complete and journal.intact(folder) == len(journal.finished):
            journals[part.folder] = journal
        else:
            missing.append(f"{number}/{part.total}")
        folder.close()
    if missing:
        raise NotFoundError(
            f"{len(missing)} of {totals[0]} parts in {where} are missing or unfinished: "
            f"{', '.join(missing):.1000}. Pack them with {option('part')}, then merge again."
        )
    first, *others = journals
    for other in others:
        if (journals[other].job, journals[other].schema) != (journals[first].job, journals[first].schema):
            raise DataError(
                f"{first} and {other} in {where} were packed from different manifests, files or options. "
                "Pack them again with the same ones."
            )
    return journals
