"""Delimited text becomes records. Pipe lists, CSV and TSV differ only in how a `Table` is set up."""

import csv
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from ..._base.errors import ManifestError
from . import names
from .cells import Convert, converters, label_converter, score_converter, spoiler
from .files import MAX_LINE, File
from .renaming import new_names
from .request import BLANKS, Request
from .rows import BadRow, RowError

logger = logging.getLogger("wdsaudio")
_QUOTING = 'Put a cell that holds a quote in quotes, and write the quote twice: "say ""hi""".'


@dataclass(frozen=True)
class Table:
    file: File
    delimiter: str
    quoted: bool
    columns: tuple[str, ...]  # Folded. "" is a column without a name.
    header_line: int = 0  # 0: there is no header.

    def records(self, request: Request) -> Iterator[tuple[str, dict[str, object]] | BadRow]:
        keys = self._keys()
        convert = self._converters(keys, request)
        unnamed = [keys[i] for i, name in enumerate(self.columns) if not name and not self._is_used(i)]
        name = str(self.file)
        for number, cells in self._rows():
            place = f"{name}, line {number}"
            if len(cells) != len(keys):
                yield BadRow(place, self.delimiter.join(cells), self._wrong_width(len(cells)))
                continue
            record: dict[str, object] = dict(zip(keys, cells))  # noqa: B905 (strict is slow)
            for column, converter in convert.items():
                try:
                    record[keys[column]] = converter(cells[column])
                except ValueError:
                    raise ManifestError(f"{name} changed while it was being read. Try again.") from None
            for key in unnamed:
                del record[key]
            yield place, record

    def _keys(self) -> tuple[str, ...]:
        keys = tuple(name or f"column_{number}" for number, name in enumerate(self.columns, 1))
        if len(set(keys)) < len(keys):
            twice = next(key for key in keys if keys.count(key) > 1)
            raise ManifestError(f"{self.file}, line {self.header_line}: two columns {twice!r}. Rename one.")
        return keys

    def _converters(self, keys: tuple[str, ...], request: Request) -> dict[int, Convert]:
        final = new_names(keys, request.renames)
        label = names.first_of((request.label_column,) if request.label_column else names.LABEL, final)
        named = [(name,) for name in (*(request.audio_columns or ()), *request.text_columns)]
        parts = (*named, names.TEXT, names.ID, () if request.audio_columns else names.AUDIO)
        as_written = {label, *(names.first_of(known, final) for known in parts)}
        typed = [i for i, key in enumerate(final) if key not in as_written]
        decimal_comma = self.delimiter == ";"  # A spreadsheet separates with these because it writes 1,5.
        try:
            found = converters(self._whole_rows(), typed, decimal_comma)
        except RowError as error:
            raise ManifestError(f"{self.file}: {error}") from None
        for column in set(typed) - found.keys():
            if cell := spoiler((row[column] for row in self._whole_rows()), decimal_comma):
                logger.warning(
                    f"{self.file}: the column {keys[column]!r} is kept as text, because {cell!r:.80} is not "
                    "a plain number. If the column holds numbers, write them all like 1234.5."
                )
        if label is not None:
            column = final.index(label)
            labels = (cells[column] for cells in self._whole_rows())
            convert = label_converter(labels, names.is_plural(label))
            if not convert and decimal_comma:
                convert = score_converter(row[column] for row in self._whole_rows())
            if convert:
                found[column] = convert
        return found

    def _is_used(self, column: int) -> bool:
        return any(cells[column] for cells in self._whole_rows())

    def _wrong_width(self, width: int) -> str:
        expected = self.delimiter.join(self.columns)
        cure = "Put quotes around" if self.quoted else "Remove the separator from"
        cure = (
            f"{cure} any cell that holds {self.delimiter!r}."
            if width > len(self.columns)
            else "Complete or remove it."
        )
        return f"the row has {width} of {len(self.columns)} columns ({expected!r}). {cure}"

    def _whole_rows(self) -> Iterator[list[str]]:
        return (cells for _, cells in self._rows() if len(cells) == len(self.columns))

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Stripped cells, without empty rows, empty cells past the last column, or a repeated header."""
        width, header = len(self.columns), None
        for number, cells in self._quoted_rows() if self.quoted else self._plain_rows():
            cells = list(map(str.strip, cells))
            if len(cells) > width and not any(cells[width:]):
                del cells[width:]
            if number == self.header_line:
                header = cells
            elif any(cells) and cells != header:
                yield number, cells

    def _plain_rows(self) -> Iterator[tuple[int, list[str]]]:
        for number, line in self.file.lines():
            if line and number >= self.header_line:
                yield number, self._split(line)

    def _split(self, line: str) -> list[str]:
        if self.delimiter == BLANKS:  # The last column takes the rest of the line, as in Kaldi.
            return line.split(None, len(self.columns) - 1)
        return line.split(self.delimiter)

    def _quoted_rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = self.file.lines()
        for number, line in lines:
            if line and number >= self.header_line:
                yield (
                    number,
                    self._unquote(number, line, lines) if '"' in line else line.split(self.delimiter),
                )

    def _unquote(self, number: int, line: str, following: Iterator[tuple[int, str]]) -> list[str]:
        """One row, which takes more lines from `following` while a quote is open."""

        def lines() -> Iterator[str]:
            yield line.rstrip(" ") + "\n" if line.count('"') % 2 == 0 else line + "\n"
            size = 0
            for _, more in following:
                size += len(more) + 1
                looks_like_a_row = more.count(self.delimiter) >= len(self.columns) - 1
                if size > MAX_LINE or (looks_like_a_row and names.AUDIO_NAME.search(more.partition('"')[0])):
                    raise csv.Error("a quote is left open, and would swallow the next row")
                yield more + "\n"

        try:
            return next(csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise ManifestError(f"{self.file}, line {number}: broken quoting ({error}). {_QUOTING}") from None
