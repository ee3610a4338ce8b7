"""`wdsaudio merge`."""

from typing import Annotated

import typer

from .options import StorageOptions, parse_storage_options
from .terminal import say


def merge(
    out: Annotated[
        str, typer.Argument(metavar="OUT", help="The folder or URL that all parts were packed to.")
    ],
    storage_options: StorageOptions = None,
) -> None:
    """Join the parts of `pack --part I/N` or `index --part I/N` into one dataset, without copying audio."""
    from .._editing import packer

    say(str(packer.merge(out, storage_options=parse_storage_options(storage_options))))
