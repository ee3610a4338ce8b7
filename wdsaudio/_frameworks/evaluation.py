"""One pass over a loader, for callers that must know which clip each row is, whatever made the batches."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base.hashing import Ints
from .._loader.columns import PlanColumns
from .._loader.loader import Loader


class Evaluated(NamedTuple):
    batch: Any
    rows: Ints  # Those that are not filler.
    positions: Ints  # Of their clips, in the loader's dataset.
    has_filler: bool


def one_pass(loader: Loader) -> Iterator[Evaluated]:
    """Epoch 0, so that every pass has the same crops."""
    ids, keys = PlanColumns(loader.dataset._selections).ids(), None
    loader.seek(0)
    for batch in loader:
        planned = loader._cursor.last_passed
        assert planned is not None
        positions = np.searchsorted(ids, planned.clips)
        real = np.full(len(positions), not planned.filler)
        if planned.filler_rows is not None:
            real &= ~planned.filler_rows
        elif isinstance(batch, Mapping) and "key" in batch:  # Rows may have been sorted or dropped.
            keys = loader.dataset.column("key") if keys is None else keys
            by_key = dict(zip(keys[positions], positions, strict=True))
            positions = np.array([by_key.get(key, positions[0]) for key in batch["key"]])
            real = np.full(len(positions), not planned.filler)
        if isinstance(batch, Mapping) and len(batch.get("filler", ())) == len(real):
            real &= ~np.array(
                batch["filler"].tolist() if hasattr(batch["filler"], "tolist") else batch["filler"]
            )
        yield Evaluated(batch, np.flatnonzero(real), positions[real], not real.all())
