"""What the user asked for, as every reader gets it."""

import os
from dataclasses import dataclass

from ..._storage import is_url
from .files import File


@dataclass(frozen=True)
class Request:
    file: File
    format: str | None = None
    root: str | None = None
    audio_columns: tuple[str, ...] = ()
    label_column: str | None = None

    def folders(self, *layout: str) -> list[str]:
        """Where relative paths may start, best first. `layout` is where a corpus keeps its audio."""
        if self.root is not None:
            anchors, layout = [self.root], tuple(below for below in layout if not below.startswith(".."))
        elif is_url(self.file.location):
            anchors = ["."]
        else:
            anchors = [os.path.dirname(self.file.location), "."]
        # realpath, because ".." after a symbolic link is not the folder that the spelling suggests.
        folders = (os.path.realpath(os.path.join(a, below)) for a in anchors for below in layout or [""])
        return list(dict.fromkeys(folders))
