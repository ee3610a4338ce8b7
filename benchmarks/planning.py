"""How the plan's cost grows with classes, samples and ranks, on arrays alone. Times are CPU seconds.

python -m benchmarks.planning [--scale 1]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wdsaudio._plan.cursor import Cursor
from wdsaudio._plan.lengths import Frames, Speeds
from wdsaudio._plan.mixture import PoolMixture
from wdsaudio._plan.planner import Planner
from wdsaudio._plan.pools import Pools
from wdsaudio._plan.position import StepShape
from wdsaudio._plan.schedules.base import Rules
from wdsaudio._plan.schedules.budget import ByBudget
from wdsaudio._plan.schedules.sliding import ByCount

from .tables import print_table

RATE = 16000
BLOCK_CLIPS = 32
CLIPS_A_CLASS = 10


def cursor(
    clips: int, classes: int = 1, samples: int = 0, ranks: int = 1, budget: bool = False, crops: bool = True
) -> Cursor:
    bounds = [np.append(np.arange(0, clips, BLOCK_CLIPS), clips)]
    pools = Pools.of_datasets(bounds, [None])
    if classes > 1:
        ids = np.argsort(np.arange(clips) % classes, kind="stable")
        pools = Pools.of_lists(bounds, ids, np.full(classes, clips // classes))
    audio = Frames(lambda ids: RATE + ids * 7919 % (14 * RATE), RATE, RATE, Speeds((1.0,), 0))
    mixture = PoolMixture(pools, [1] * classes, samples or clips, 0, True, 4 * BLOCK_CLIPS)
    batching = (ByBudget if budget else ByCount)(Rules(mixture, audio, True, 64 * BLOCK_CLIPS, True))
    fitted = crops and not budget
    planner = Planner(batching, audio, 0, (3 * RATE, 3 * RATE) if fitted else None, fitted)
    return Cursor(planner, lambda: (0, StepShape(ranks, 1, 200 * RATE if budget else 32, 1)))


def timed(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def first_batch(**options: Any) -> str:
    return f"{timed(lambda: next(cursor(**options).batches(more_epochs=False))):.3f} s"


def balanced(classes: int, **options: Any) -> str:
    return first_batch(
        clips=CLIPS_A_CLASS * classes, classes=classes, samples=15 * classes + classes // 2, **options
    )


def totals(ranks: int, **options: Any) -> str:
    planned = cursor(10_000 * ranks, ranks=ranks, **options)
    planned.plan()
    first, *later = (timed(partial(planned.totals, step)) for step in range(150))
    return f"first {1000 * first:.1f} ms, then at most {1000 * max(later):.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    scale = parser.parse_args().scale
    jobs: list[tuple[str, int, Callable[[int], str]]] = [
        ("first batch, balanced classes", 10_000, balanced),
        ("the same with batch_seconds", 10_000, partial(balanced, budget=True)),
        (
            "first batch, num_samples of 260 clips",
            10**11,
            lambda samples: first_batch(clips=260, samples=samples),
        ),
        ("totals() of crops, ranks", 102, totals),
        ("totals() of whole clips, ranks", 102, partial(totals, crops=False)),
    ]
    rows = [
        [title, f"{(n := max(2, int(size * scale))):,}", job(n), job(10 * n)] for title, size, job in jobs
    ]
    print_table("The plan's cost", ["Job", "Size", "At that size", "At ten times"], rows)


if __name__ == "__main__":
    main()
