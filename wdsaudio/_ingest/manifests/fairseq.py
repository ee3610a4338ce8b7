"""fairseq's wav2vec list: a root folder, then path and frame count, with transcripts in a .wrd file."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ..._base.errors import ManifestError
from .files import File
from .names import AUDIO_NAME
from .request import Request, Source
from .rows import BadRow

_ROW = re.compile(r"([^\t]+)\t *([0-9]{1,18})")


def is_fairseq(head: str) -> bool:
    root, _, rest = head.strip().partition("\n")
    row = _ROW.fullmatch(rest.lstrip().partition("\n")[0].strip())
    return bool(row and AUDIO_NAME.search(row[1])) and _is_folder_line(root)


def _is_folder_line(line: str) -> bool:
    return "\t" not in line.strip() and not AUDIO_NAME.search(line)


def open_fairseq(request: Request) -> Source:
    lines = request.file.filled_lines()
    top = next(lines, ("", ""))[1]
    if not _is_folder_line(top):
        raise ManifestError(f"{request.file}: the first line must be the audio's folder. Add it.")
    folders = request.folders(top) if request.root is None else request.folders()
    return Source("fairseq", _records(request.file, lines), folders=folders)


def _records(file: File, lines: Iterator[tuple[str, str]]) -> Iterator[tuple[str, Any] | BadRow]:
    words = file.sibling(os.path.splitext(file.name.removesuffix(".gz"))[0] + ".wrd")
    if words:
        rows, transcripts = sum(1 for _ in file.filled_lines()) - 1, sum(1 for _ in words.lines())
        if rows != transcripts:
            raise ManifestError(f"{words} has {transcripts} lines, but {file} has {rows} rows. Align them.")
    texts = ({"text": line.strip()} for _, line in (words.lines() if words else ()))
    for place, line in lines:
        text = next(texts, {})
        if row := _ROW.fullmatch(line):
            yield place, {"path": row[1], "n_frames": int(row[2]), **text}
        else:
            yield BadRow(place, line, "not a fairseq row. Write a path, a tab and the number of frames.")
