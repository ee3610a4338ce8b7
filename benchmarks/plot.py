"""Draw the race: python -m benchmarks.plot [--json .bench/race.json] [--out docs/benchmarks.svg]"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .contenders import CONTENDERS, FLOORS, OURS, fastest_peer
from .corpora import CACHE, REPOSITORY

COLOURS = {OURS: "#1f6feb", "processes": "#79b0ff", **dict.fromkeys(FLOORS, "#e3e6ea")}
PEER_COLOUR, INK, FAINT_INK = "#9aa4b0", "#1f2328", "#656d76"
STYLE = {
    "font.size": 9.5,
    "text.color": INK,
    "svg.hashsalt": "wdsaudio",
}  # the salt makes the file repeatable


def draw_job(axes: Axes, title: str, results: dict[str, dict[str, Any]]) -> None:
    # That a peer cannot do a job is a finding. That a floor is for another codec is not.
    names = [name for name, result in results.items() if name not in FLOORS or "absent" not in result]
    names.sort(key=lambda name: (name in FLOORS, -results[name].get("median", 0)))
    peer = fastest_peer(results)
    widest = max((rate for result in results.values() for rate in result.get("repeats", ())), default=1)
    for row, name in enumerate(names):
        result = results[name]
        if "absent" in result:
            axes.text(0, row, result["absent"], va="center", color=FAINT_INK, style="italic")
            continue
        axes.barh(row, result["median"], height=0.7, color=COLOURS.get(name, PEER_COLOUR))
        axes.hlines(row, min(result["repeats"]), max(result["repeats"]), color=INK, linewidth=0.9)
        label = f"{result['median']:,.0f}"
        if CONTENDERS[name].package == OURS and peer:
            label += f" ({result['median'] / results[peer]['median']:.1f}×)"
        weight = "bold" if name == OURS else "normal"
        axes.text(max(result["repeats"]) + 0.02 * widest, row, label, va="center", weight=weight)
    axes.set_yticks(range(len(names)), [CONTENDERS[name].title for name in names])
    axes.set(xlim=(0, 1.65 * widest), ylim=(len(names) - 0.5, -0.6), xticks=[])
    axes.set_title(title, loc="left", weight="bold", size=10.5)
    axes.tick_params(length=0, pad=6, labelcolor=INK)
    axes.spines[:].set_visible(False)


def draw(report: dict[str, Any]) -> Figure:
    jobs, machine = list(report["jobs"].values()), report["machine"]
    rows = math.ceil(len(jobs) / 2)
    bars = max(len(job["results"]) for job in jobs)
    figure = Figure(figsize=(10.5, (0.5 + 0.22 * bars) * rows + 0.5), layout="constrained")
    panels = list(figure.subplots(rows, 2, gridspec_kw={"hspace": 0.08}).flat)
    for axes, job in zip(panels, jobs, strict=False):
        draw_job(axes, job["title"], job["results"])
    for axes in panels[len(jobs) :]:
        axes.set_axis_off()
    key = (
        "Clips a second; longer is better, and each panel has its own scale. "
        "Bars are medians, and lines the range of the repeats.\n"
        f"In brackets: wdsaudio against the fastest peer. {machine['cores']} cores of {machine['cpu']}."
    )
    figure.supxlabel(key, color=FAINT_INK, size=9.5, linespacing=1.5)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=CACHE / "race.json")
    parser.add_argument("--out", type=Path, default=REPOSITORY / "docs" / "benchmarks.svg")
    options = parser.parse_args()
    if not options.json.is_file():
        raise SystemExit(f"{options.json} is missing. Run `python -m benchmarks.race` first.")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):
        draw(json.loads(options.json.read_text())).savefig(options.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
