"""A progress bar for long jobs, on a terminal or in a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

Show = Callable[[str, int, int | None], None]
_NOTEBOOK_PAUSE_SECONDS = 0.25


class _RateColumn(ProgressColumn):
    """How many of the counted things are done a second."""

    def render(self, task: Task) -> Text:
        rate = task.finished_speed or task.speed
        return Text("" if rate is None else f"{rate:,.{int(rate < 100)}f}/s")


@contextmanager
def progress_bar() -> Iterator[Show]:
    """Gives `show(stage, done, total)`, which draws in a notebook, or on stderr if that is a terminal."""
    screen = Console(stderr=True)
    if not (screen.is_terminal or screen.is_jupyter):
        yield lambda stage, done, total: None
        return
    stage_name = TextColumn("{task.description}", markup=False)
    columns = stage_name, BarColumn(), MofNCompleteColumn(), _RateColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=screen, transient=True, redirect_stdout=False)
    with _in_notebook(bar) if screen.is_jupyter else bar as redraw:

        def show(stage: str, done: int, total: int | None) -> None:
            if is_new := [task.description for task in bar.tasks] != [stage]:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total, completed=done)
            bar.update(bar.task_ids[0], completed=done, total=total)
            if callable(redraw):
                redraw(is_new)

        yield show


@contextmanager
def _in_notebook(bar: Progress) -> Iterator[Callable[[bool], None]]:
    """Gives a function that redraws the bar. Rich's own display would need ipywidgets."""
    from IPython.display import display

    output, drawn_at = display({"text/plain": ""}, raw=True, display_id=True), 0.0

    def redraw(at_once: bool) -> None:
        nonlocal drawn_at
        if at_once or time.monotonic() - drawn_at > _NOTEBOOK_PAUSE_SECONDS:
            drawn_at = time.monotonic()
            output.update(bar.make_tasks_table(bar.tasks))

    try:
        yield redraw
    finally:
        output.update({"text/plain": ""}, raw=True)
