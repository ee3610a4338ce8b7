"""The files below a folder, walked once and then found by the ends of their paths."""

import os
from collections.abc import Callable, Iterator

from ..._base.errors import ManifestError
from ..._base.scratch import Spool
from .lookup import Positions
from .names import without_extension


def is_visible(folder_name: str) -> bool:
    return not folder_name.startswith(".") and folder_name != "__MACOSX"


def entries(folder: str) -> Iterator[tuple[str, bool]]:
    """Each name in a folder, and whether it is a folder. Links are followed."""
    try:
        with os.scandir(folder) as found:
            yield from ((entry.name, entry.is_dir()) for entry in found)
    except OSError as error:
        raise ManifestError(f"{folder}: cannot list the folder ({error.strerror}). Check it.") from error


class Tree:
    """`enters` chooses among the folders that lie directly in `top`."""

    def __init__(self, top: str, enters: Callable[[str], bool] = is_visible) -> None:
        self._top, self._enters = top, enters
        self._paths: Spool[str] = Spool()
        self._positions: dict[tuple[int, int], Positions] = {}

    def close(self) -> None:
        self._paths.close()

    def fitting(self, start: str, end: str) -> list[str]:
        """The paths that lead from the folders of `start` to `end`, which may lack its audio extension."""
        if not self._positions:
            for path in self._walk("", ()):
                self._paths.append(path)
        shape = start.count("/"), end.count("/") + 1
        if shape not in self._positions:
            self._positions[shape] = Positions(_ends(path, *shape) for path in self._paths)
        paths = (self._paths[at] for at in self._positions[shape].of(_ends(start + end, *shape)))
        rests = ((path, "/" + path[len(start) :]) for path in paths if path.startswith(start))
        return sorted(
            p for p, rest in rests if rest.endswith(f"/{end}") or without_extension(rest).endswith(f"/{end}")
        )

    def _walk(self, below: str, above: tuple[str, ...]) -> Iterator[str]:
        folder = os.path.join(self._top, below)
        if (real := os.path.realpath(folder)) not in above and os.path.isdir(folder):
            for name, is_folder in entries(folder):
                if not is_folder:
                    yield below + name
                elif is_visible(name) and (below or self._enters(name)):
                    yield from self._walk(f"{below}{name}/", (*above, real))


def _ends(path: str, first: int, last: int) -> tuple[str, ...]:
    parts = without_extension(path).split("/")
    return (*parts[:first], *parts[-last:])
