"""Race wdsaudio against other loaders: the same clips, whole epochs, each at its best worker count.

    python -m benchmarks.race [--jobs flac wav] [--contenders wdsaudio litdata]

The first run prepares about 12 GB under .bench/. Files are read from the page cache.
"""

import argparse
import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import corpora, machine
from .contenders import CONTENDERS, FLOORS, OURS, USUAL, fastest_peer, prepare
from .isolation import in_own_process, own_process
from .jobs import JOBS, Job
from .standings import Standing, take_turns
from .tables import print_table
from .timing import take_turn

Results = dict[str, dict[str, Any]]  # by contender


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    option = parser.add_argument
    option("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    option("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    option("--repeats", type=int, default=3, help="timed repeats (default: 3)")
    option("--seconds", type=float, default=1, help="least length of a turn (default: 1)")
    option("--scale", type=float, default=1, help="multiplies the number of clips; raise it beyond 4 cores")
    option("--workers", nargs="+", type=int, help="worker counts to try, in place of each contender's own")
    option("--prepare-only", action="store_true", help="write every contender's data and stop")
    option("--json", type=Path, default=corpora.CACHE / "race.json", help="default: .bench/race.json")
    options = parser.parse_args()
    if min(options.repeats, options.seconds, options.scale) <= 0:
        parser.error("--repeats, --seconds and --scale must be positive")
    return options


def library_costs(job: Job, corpus: corpora.Corpus) -> dict[str, float]:
    from .contenders import decoding  # Only the peers need its libraries.

    return decoding.library_costs(job, corpus)


def race(
    job: Job, corpus: corpora.Corpus, processes: Mapping[str, Executor], options: argparse.Namespace
) -> Results:
    results: Results = {name: {} for name in processes}

    def ask(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return processes[name].submit(function, name, *arguments).result()
        except Exception as error:  # One contender's failure should not cost the others' results.
            traceback.print_exc()
            results[name] = {"absent": "failed", "error": repr(error)}
            return None

    def measure(name: str, workers: int) -> float | None:
        first = not standings[name].rates
        turn = ask(name, take_turn, job, corpus, folders[name], workers, options.seconds, first)
        if turn is None:
            return None
        print(f"{job.title}: {name}, {workers} workers: {turn.rate:,.0f}", file=sys.stderr)
        results[name]["padding"] = turn.padding
        return turn.rate

    folders = {}
    for name in processes:
        if reason := CONTENDERS[name].obstacle(corpus):
            results[name] = {"absent": reason}
        elif folder := ask(name, prepare, corpus):
            folders[name] = folder
    if options.prepare_only:
        return results
    os.sync()  # so that no one is timed while new files are written back
    standings = {
        name: Standing(options.workers or CONTENDERS[name].worker_counts(corpus)) for name in folders
    }
    take_turns(standings, options.repeats, measure)
    for name, result in results.items():
        if "absent" not in result:
            result.update(standings[name].result())
    return results


def print_results(jobs: Mapping[str, Mapping[str, Any]]) -> None:
    """A column a job. The peers stand in the order of their speed at the first."""
    columns: list[Results] = [job["results"] for job in jobs.values()]
    ours = [name for name in columns[0] if CONTENDERS[name].package == OURS]
    others = sorted(
        (name for name in columns[0] if name not in ours),
        key=lambda name: (name in FLOORS, -columns[0][name].get("median", 0)),
    )

    def rates(name: str) -> list[str]:
        return [results[name].get("absent") or f"{results[name]['median']:,.0f}" for results in columns]

    def leads(results: Results, peer: str) -> str:
        baseline = results.get(peer, {}).get("median")
        medians = [results[name].get("median") for name in ours]
        return " / ".join(f"{median / baseline:.1f}×" if median and baseline else "–" for median in medians)

    rows = [[f"**{CONTENDERS[name].title}**", *rates(name)] for name in ours]
    rows += [[CONTENDERS[name].title, *rates(name)] for name in others]
    if ours and others:
        who = " / ".join("threads" if name == OURS else name for name in ours)
        rows.append(
            [f"{who} against the fastest peer", *(leads(each, fastest_peer(each)) for each in columns)]
        )
        rows.append([f"{who} against usual webdataset", *(leads(each, USUAL) for each in columns)])
    print_table("Clips a second", ["Loader", *(job["title"] for job in jobs.values())], rows)


def main() -> None:
    options = parse_options()
    report: dict[str, Any] = {"machine": machine.describe(), "arguments": sys.argv[1:], "jobs": {}}
    failures = []
    with ExitStack() as stack:
        processes = {name: stack.enter_context(own_process()) for name in dict.fromkeys(options.contenders)}
        for key in options.jobs:
            job = replace(JOBS[key], clips=512 * max(1, round(JOBS[key].clips * options.scale / 512)))
            corpus, costs = corpora.prepare(job.kind, options.audio, job.clips), {}
            if not options.prepare_only and any(CONTENDERS[name].package != OURS for name in processes):
                costs = in_own_process(library_costs, job, corpus)
                job = replace(job, library=min(costs, key=costs.__getitem__))
                listed = ", ".join(f"{name} {cost:.2f}" for name, cost in costs.items())
                print(f"{job.title}: peers use {job.library}. CPU ms a clip: {listed}", file=sys.stderr)
            results = race(job, corpus, processes, options)
            failures += [f"{name} at {key}" for name, result in results.items() if "error" in result]
            if not options.prepare_only:
                report["jobs"][key] = {
                    "title": job.title,
                    "clips": job.clips,
                    "libraries": costs,
                    "results": results,
                }
                options.json.parent.mkdir(parents=True, exist_ok=True)
                options.json.write_text(json.dumps(report, indent=1) + "\n")
    if report["jobs"]:
        print_results(report["jobs"])
    if failures:
        raise SystemExit(f"Failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
