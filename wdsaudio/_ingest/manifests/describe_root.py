"""Describing where a list's audio lies: the one folder that its relative paths start from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ..._base.errors import StorageError
from ..._base.extensions import is_audio_name
from ..._storage import Folder, is_url
from .description import Description
from .files import below, folder_of
from .paths import ANCHORED, EVERY_FOLDER, Template, spellings
from .roles import rows
from .rows import Entry, Row

_USUAL_FOLDERS = ("audio", "audios", "clips", "flac", "mp3", "recordings", "wav", "wavs")
_REMOTE_LOOKS = 8  # Each costs a request.
_FIRST_FILES = 100


def with_root(known: Description, storage: Folder, head: list[Entry]) -> Description:
    """The first folder that holds any file of the first rows. If none does, files are searched for."""
    roots = _roots(known, known.layout)
    if known.audio_path and (template := Template(known.audio_path)).searches:
        found = (root for root in roots if (storage / root).is_folder(template.top))
        return replace(known, root=next(found, roots[0]))
    paths = list(_relative_paths(known, head))
    if not paths or known.parser in ("folder", "pattern"):
        return replace(known, root=roots[0])
    for root in roots:
        if _holds_any(known, storage, root, paths):
            return replace(known, root=root)
    if known.audio_path:
        return replace(known, root=roots[0])
    if not (storage / (home := _home(known))).can_list:
        return replace(known, root=roots[0], search=_usual_folders(known) if not known.root else ())
    # Paths with folders of their own may lack only their extension, so then every folder is walked.
    everywhere = (EVERY_FOLDER,) if "/" in "".join(paths) else ()
    return replace(known, root=home, search=_usual_folders(known) + everywhere)


def holds(known: Description, storage: Folder, path: str, *layout: str) -> bool:
    """Whether this text names a file. Only a local folder is asked, where that costs nothing."""
    folders = (storage / root for root in _roots(known, layout or ("",)))
    return not is_url(path) and any(f.is_local and any(map(f.is_file, spellings(path))) for f in folders)


def audio_beside(known: Description, storage: Folder) -> str | None:
    """An audio file in the list's folder, or in a usual folder there."""
    top = storage / _home(known)
    if top.can_list and (known.root or known.parser != "dicts"):
        with suppress(StorageError):  # A bucket may let its objects be read and not be listed.
            for name, is_folder in top.entries():
                is_usual = is_folder and name.lower() in _usual_folders(known)
                inside = (
                    [f"{name}/{path}" for path in islice(top.walk(name), _FIRST_FILES)] if is_usual else []
                )
                for path in filter(is_audio_name, inside if is_folder else [name]):
                    return top.locate(path)
    return None


def _holds_any(known: Description, storage: Folder, root: str, paths: list[str]) -> bool:
    folder, home = storage / root, storage / _home(known)
    if folder.is_streamed and not (storage / known.location).is_streamed:
        # A look for one file could cost a pass over the archive, so its first members must tell.
        step = folder.locate().removeprefix(home.locate()).lstrip("/") if home.is_streamed else ""
        fits = not step or any(path.startswith(f"{step}/") for path in islice(home.walk(), _FIRST_FILES))
        return fits and any(map(is_audio_name, paths))
    looked_for = paths if folder.is_local else paths[:_REMOTE_LOOKS]
    return any(folder.is_file(name) for path in looked_for if not is_url(path) for name in spellings(path))


def _relative_paths(known: Description, head: list[Entry]) -> Iterator[str]:
    for row in rows(head, known, None):
        if isinstance(row, Row):
            files = (*(source.content for source in row.audio.values()), *row.arrays.values())
            yield from islice((f for f in files if isinstance(f, str) and not f.startswith(ANCHORED)), 1)


def _home(known: Description) -> str:
    """The root that the user gave, or else the list's folder."""
    return _real(known.root or folder_of(known.sources[0].location if known.sources else known.location))


def _roots(known: Description, layout: tuple[str, ...]) -> list[str]:
    """Where relative paths may start, best first. `layout` is where a corpus keeps its audio."""
    home = _home(known)
    anchors = [home] if known.root else [".", home] if is_url(home) else [home, "."]
    steps = [step.replace("{list}", _stem(known)) for step in layout if not (known.root and step[:2] == "..")]
    roots = (step if step.startswith(ANCHORED) else below(top, step) for top in anchors for step in steps)
    return list(dict.fromkeys(map(_real, roots)))


def _real(location: str) -> str:
    """Without symbolic links, after which ".." is not the folder that the spelling suggests."""
    return location if is_url(location) else os.path.realpath(location)


def _usual_folders(known: Description) -> tuple[str, ...]:
    return (*_USUAL_FOLDERS, _stem(known).lower(), f"{_stem(known).lower()}_audio")


def _stem(known: Description) -> str:
    return os.path.basename(str(known)).partition(".")[0]
