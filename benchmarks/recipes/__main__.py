"""Whole training recipes: CPU time a clip against a plain loop and Lhotse, and one thread against two.

    python -m benchmarks.recipes [--clips 2048] [--repeats 3]

speaker      2 s crops, a 0.5 s room for 40% of them, noise for 60%, 80 Kaldi filter banks, the mean removed
recognition  batches of 200 s at three speeds, 80 Kaldi filter banks, unit variance, SpecAugment
whisper      whole clips as Whisper's 80 x 3000 input
enhancement  4 s pairs: a room with an early target, noise, clipping or a low pass for half, one loudness

Each contender runs in a process of its own with one maths thread. After a warm-up it is timed over whole
epochs. The contenders take turns, and the tables show medians.
"""

import argparse
import statistics
from collections import defaultdict
from contextlib import ExitStack

from .. import corpora
from ..isolation import own_process
from ..tables import print_table
from . import jobs
from .timing import Turn, take_turn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    parser.add_argument("--jobs", nargs="+", choices=jobs.TITLES, default=list(jobs.TITLES))
    parser.add_argument(
        "--clips", type=int, default=2048, help="crops, or twice the whole clips (default: 2048)"
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed repeats (default: 3)")
    parser.add_argument("--seconds", type=float, default=1, help="least length of a repeat (default: 1)")
    options = parser.parse_args()
    if min(options.clips, options.repeats, options.seconds) <= 0:
        parser.error("--clips, --repeats and --seconds must be positive")

    entrants = [("ours", 0), ("plain_loop",), ("lhotse_cuts",), ("ours", 1), ("ours", 2)]
    costs, scaling = [], []
    with ExitStack() as stack:
        processes = {name: stack.enter_context(own_process()) for name in {name for name, *_ in entrants}}
        for job in options.jobs:
            is_cropped = job in ("speaker", "enhancement")
            data = jobs.prepare(options.audio, options.clips if is_cropped else -(-options.clips // 2))
            turns = defaultdict(list)
            for name, *threads in entrants * options.repeats:
                if name != "lhotse_cuts" or job in ("speaker", "recognition"):
                    turn = processes[name].submit(take_turn, name, job, data, options.seconds, *threads)
                    turns[name, *threads].append(turn.result())
            medians = {
                key: Turn(*map(statistics.median, zip(*taken, strict=True))) for key, taken in turns.items()
            }
            ours, plain, lhotse, one, two = map(medians.get, entrants)
            peers = [
                f"{peer.cpu * 1e6:,.0f} ({peer.cpu / ours.cpu:.1f}×)" if peer else ""
                for peer in (plain, lhotse)
            ]
            costs.append([jobs.TITLES[job], f"{ours.cpu * 1e6:,.0f}", *peers])
            scaling.append(
                [
                    jobs.TITLES[job],
                    f"{1 / one.wall:,.0f}",
                    f"{1 / two.wall:,.0f}",
                    f"{one.wall / two.wall:.2f}×",
                ]
            )
    print_table("CPU time a clip, in µs", ["Job", "wdsaudio", "Plain loop", "Lhotse"], costs)
    print_table("Clips a second", ["Job", "One thread", "Two threads", "Gain"], scaling)


if __name__ == "__main__":
    main()
