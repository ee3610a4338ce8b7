"""Changing a dataset in place. New files get new names, and one swap of `index.json` puts them to use.

Nothing is deleted, so a loader keeps the dataset that it opened.
"""

import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from .._base.arguments import refuse
from .._base.wording import command
from .._dataset.dataset import Dataset
from .._dataset.sources import names_tars
from .._format import Index, open_index
from .._format.locations import Location
from .._storage import ConflictError

_ATTEMPTS = 20
_LONGEST_PAUSE = 0.1  # Seconds, for each attempt so far.


def editable_index(dataset: Location | Dataset, options: Mapping[str, Any] | None) -> Index:
    cure = f"These tars have no index to change. Make one with {command('index')}, and name its folder."
    refuse(not isinstance(dataset, Dataset) and names_tars(str(dataset)), cure)
    first, *others = Dataset(dataset, options)._selections
    refuse(names_tars(first.index.name), cure)
    refuse(others, "This names several datasets. Change them one at a time.")
    refuse(first.excerpts, "Windows and segments are not stored. Name the dataset of their recordings.")
    return first.index


def commit(index: Index, change: Callable[[Index], Index]) -> Index:
    """Apply `change` to the dataset as it is now. If another writer comes first, apply it again."""
    store, attempt = index.store, 0
    while True:
        revision = store.revision(index.name)
        current = open_index(store, index.name)
        changed = change(current)
        try:
            if changed != current:
                store.swap(index.name, changed.encoded(), revision)
            return changed
        except ConflictError:
            attempt += 1
            if attempt == _ATTEMPTS:
                raise
            time.sleep(random.SystemRandom().uniform(0, attempt * _LONGEST_PAUSE))
