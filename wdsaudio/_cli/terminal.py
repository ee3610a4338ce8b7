"""Printing. Text is never read as markup or as control codes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from .._base.escaping import say

__all__ = ["WarningPrinter", "console", "printing", "say"]


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class WarningPrinter(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", stderr=True)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def printing(logger: logging.Logger) -> Iterator[None]:
    """Print what this logger tells."""
    printer, level = _Printer(), logger.level
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)
