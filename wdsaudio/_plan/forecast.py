"""What each named source will give in the coming steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .clips import pieces
from .cursor import Cursor
from .lengths import Lengths

# Up to these the steps are planned one by one, which takes some seconds.
_MOST_DRAWS = 5_000_000
_MOST_EPOCHS = 1000


class Forecast(NamedTuple):
    """Sums over all ranks, for each source."""

    clips: NDArray[np.float64]
    frames: NDArray[np.float64]
    lengths: NDArray[np.float64]


def forecast(cursor: Cursor, steps: int, sources: int, lengths: Lengths | None) -> Forecast:
    """Exact for a run that is short enough to plan. A longer one gets the sums of as many average epochs."""
    planner, sums = cursor.planner, np.zeros((3, sources))
    mixture, epochs = planner.batching.rules.mixture, steps / max(1, cursor.epoch_steps())

    def add(clips: Ints, frames: Ints, epoch: int, times: NDArray[np.float64] | float) -> None:
        owners = planner.sources(clips) if planner.sources else np.zeros_like(clips)
        measures = np.ones(len(clips)), frames, lengths.real(clips, epoch) if lengths else frames
        sums[:] += [np.bincount(owners, measure * times, sources) for measure in measures]

    if epochs <= _MOST_EPOCHS and epochs * mixture.count <= _MOST_DRAWS:
        for plan, first, stop in cursor.plans_ahead(steps):
            for clips, frames in plan.delivered(first, stop):
                add(clips, frames, plan.order_epoch, 1.0)
    else:
        members, period = mixture.members(), planner.audio.period if planner.batching.rules.shuffle else 1
        for places in pieces(members.count):
            clips, times = members.clips(places), mixture.mean_draws(places) * (epochs / period)
            for epoch in range(period):
                add(clips, planner.fit.mean(clips, epoch), epoch, times)
    return Forecast(*sums)
