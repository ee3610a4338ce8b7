"""`wdsaudio export`."""

from typing import Annotated

import typer

from .choosing import Where, chosen
from .info import Sources
from .options import StorageOptions, parse_storage_options
from .terminal import say


def export(
    sources: Sources,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder, or a URL.")],
    where: Where = None,
    num_workers: Annotated[
        int | None, typer.Option(metavar="N", help="Threads that read.  [default: all cores]")
    ] = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write a dataset's clips as files, with a manifest that packs back to the same dataset."""
    from .._editing import exporting

    options = parse_storage_options(storage_options)
    dataset = chosen(sources, where, options)
    say(str(exporting.export(dataset, out, num_workers=num_workers, storage_options=options)))
