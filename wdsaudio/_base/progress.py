"""A progress bar for long jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Show = Callable[[str, int, int | None], None]


@contextmanager
def progress_bar() -> Iterator[Show]:
    """Gives `show(stage, done, total)`, which draws on stderr if that is a terminal."""
    screen = Console(stderr=True)
    if not screen.is_terminal:
        yield lambda stage, done, total: None
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(
        *columns, TimeRemainingColumn(), console=screen, transient=True, redirect_stdout=False
    ) as bar:
        current: str | None = None

        def show(stage: str, done: int, total: int | None) -> None:
            nonlocal current
            if stage != current:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total, completed=done)
                current = stage
            bar.update(bar.task_ids[0], completed=done, total=total)

        yield show
