"""What the first cells of a column look like."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?")
_SENTENCE_END = tuple(".?!。？！…")
_ENOUGH_ROWS = 8


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_sentence(cell: str) -> bool:
    unspaced_script = len(cell.encode(errors="replace")) >= len(cell) + 12  # Six Chinese characters.
    return len(cell.split()) >= 3 or cell.endswith(_SENTENCE_END) or unspaced_script


def like_sentences(cells: Sequence[str]) -> bool:
    """Classes and speakers repeat, and sentences hardly do. Among many rows, short phrases count too."""
    distinct = set(cells)
    if len(cells) >= _ENOUGH_ROWS and len(distinct) == len(cells):
        return 2 * sum(" " in cell or not cell.isascii() or _is_sentence(cell) for cell in cells) > len(cells)
    return 2 * sum(map(_is_sentence, distinct)) > len(cells)


def like_classes(cells: Sequence[str]) -> bool:
    """Single words that repeat."""
    return 2 * len(set(cells)) <= len(cells) and not any(" " in cell or _is_sentence(cell) for cell in cells)
