"""How wdsaudio's worker threads share the work: one thread against two, and how long the GIL is held.

    python -m benchmarks.threads [--seconds 1]

Rates are measured as in the race. For the GIL, py-spy looks into the running process at random moments,
without stopping it, while one worker thread makes batches and the main thread takes them. The share of looks
that find any thread holding the GIL is then the share of a batch's time. A look that fails counts as held.
py-spy must be allowed to read another process, which on many systems takes root.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from . import corpora
from .contenders import OURS, ours, prepare
from .isolation import in_own_process, own_process
from .jobs import JOBS, Job
from .tables import print_table
from .timing import Receiver, take_turn

PY_SPY = shutil.which("py-spy", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
LOOKS_A_SECOND, LOOKING_SECONDS = 500, 4


def gil_share(work: Callable[[], object]) -> float:
    """The share of the time for which this process holds the GIL while it calls `work` again and again."""
    with tempfile.NamedTemporaryFile() as stacks, tempfile.TemporaryFile("w+") as log:
        command = [
            PY_SPY,
            "record",
            "--gil",
            "--idle",
            "--nonblocking",
            "--format=raw",
            f"--pid={os.getpid()}",
        ]
        command += [f"--rate={LOOKS_A_SECOND}", f"--duration={LOOKING_SECONDS}", f"--output={stacks.name}"]
        with subprocess.Popen(command, stdout=log, stderr=log) as spy:
            while spy.poll() is None:
                work()
        log.seek(0)
        said = log.read()
    counts = re.search(r"Samples: (\d+) Errors: (\d+)", said)
    if not counts:
        raise RuntimeError(f"py-spy failed: {said}")
    return (int(counts[1]) + int(counts[2])) / (LOOKS_A_SECOND * LOOKING_SECONDS)


def loader_gil_share(job: Job, corpus: corpora.Corpus, folder: Path) -> float:
    with closing(ours.epochs(job, corpus, folder, 1)) as epochs:
        receiver = Receiver(epochs)
        receiver.take_clips(len(corpus))
        return gil_share(lambda: receiver.take_clips(len(corpus)))


def measure(job: Job, options: argparse.Namespace) -> list[str]:
    corpus = corpora.prepare(job.kind, options.audio, job.clips)
    rates: dict[int, list[float]] = {1: [], 2: []}
    with own_process() as process:
        folder = process.submit(prepare, OURS, corpus).result()
        for _ in range(options.repeats):
            for workers, earlier in rates.items():
                turn = process.submit(take_turn, OURS, job, corpus, folder, workers, options.seconds)
                earlier.append(turn.result().rate)
    one, two = map(statistics.median, rates.values())
    held = in_own_process(loader_gil_share, job, corpus, folder)
    return [job.title, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}×", f"{held:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=["wav", "flac"])
    parser.add_argument("--repeats", type=int, default=5, help="timed repeats (default: 5)")
    parser.add_argument("--seconds", type=float, default=1, help="least length of a repeat (default: 1)")
    options = parser.parse_args()
    if min(options.repeats, options.seconds) <= 0:
        parser.error("--repeats and --seconds must be positive")
    if not PY_SPY:
        parser.error("py-spy is not installed. It comes with the extra `bench`.")
    rows = [measure(JOBS[key], options) for key in options.jobs]
    print_table("Clips a second", ["Job", "One thread", "Two threads", "Gain", "GIL held"], rows)


if __name__ == "__main__":
    main()
