"""Changing a dataset in place. New files get new names, and one swap of `index.json` puts them to use.

Nothing is deleted, so a loader keeps the dataset that it opened.
"""

import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from .._base.arguments import refuse_if
from .._base.wording import command
from .._dataset.dataset import Dataset
from .._dataset.sources import names_tars
from .._format import INDEX_NAME, Index, open_index
from .._ingest.labels import Labels
from .._ingest.packing.publishing import Publisher, exclusive
from .._storage import ConflictError
from .._storage.locations import Location

_PATIENCE = 120  # Seconds to wait for other writers. Several ranks may annotate one after another.


def editable_index(dataset: Location | Dataset, options: Mapping[str, Any] | None) -> Index:
    cure = f"These tars have no index to change. Make one with {command('index')}, and name its folder."
    refuse_if(not isinstance(dataset, Dataset) and names_tars(str(dataset)), cure)
    first, *others = Dataset(dataset, options)._selections
    refuse_if(names_tars(first.index.name), cure)
    refuse_if(others, "This names several datasets. Change them one at a time.")
    refuse_if(
        first.source.inherits,
        "Windows and segments are not stored. Store them with Dataset.save and name that folder, or name the "
        "dataset of their recordings.",
    )
    refuse_if(
        first.index.name != INDEX_NAME,
        f"Only a folder's {INDEX_NAME} can be changed. Rename {first.index.location}.",
    )
    return first.index


def commit(index: Index, change: Callable[[Index], Index]) -> None:
    """Apply `change` to the dataset as it is now. If another writer comes first, apply it again."""
    store, started = index.store, time.monotonic()
    while True:
        try:
            with exclusive(store):
                publisher = Publisher(store)
                current = publisher.index or open_index(store)  # The second says why there is none.
                if (changed := change(current)) != current:
                    publisher.publish(changed)
                return
        except ConflictError:
            if (waited := time.monotonic() - started) > _PATIENCE:
                raise
        time.sleep(random.SystemRandom().uniform(0, min(2, 0.05 + waited / 2)))


def labels_in(index: Index) -> Labels:
    """The labels of a dataset that exists, which new and corrected ones must fit."""
    if index.schema.label_kind != "none":
        return Labels(index.schema.label_kind, index.schema.labels)
    kinds = {kind for section in index.sections for kind in section.fields.get("label", ())}
    return Labels("text" if "text" in kinds else "number" if kinds & {"float", "floats"} else None)
