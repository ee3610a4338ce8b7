"""Printing. Text is never read as markup or as control codes."""

import logging
import sys

from rich.console import Console

from .._base.escaping import printable_lines


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str, *, stderr: bool = False) -> None:
    """Print lines unwrapped, whatever the terminal's encoding and the file names' bytes."""
    stream = sys.stderr if stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(
        printable_lines(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True
    )


class WarningPrinter(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", stderr=True)
