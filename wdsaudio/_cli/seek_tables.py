"""`wdsaudio add-seek-tables`."""

from typing import Annotated

import typer

from .annotate import OneDataset
from .options import StorageOptions, parse_storage_options
from .terminal import say


def add_seek_tables(
    dataset: OneDataset,
    num_workers: Annotated[
        int | None, typer.Option(metavar="N", help="Threads that decode.  [default: all cores]")
    ] = None,
    storage_options: StorageOptions = None,
) -> None:
    """Make crops cheap in an older dataset of Opus, Vorbis, M4A or telephone audio.

    The tars do not change, and saved states and caches stay good.
    """
    from .._editing import seek_tables

    options = parse_storage_options(storage_options)
    gained = seek_tables.add_seek_tables(dataset, num_workers=num_workers, storage_options=options)
    say(f"Added seek tables for {gained:,} audio files." if gained else "No clip needs a seek table.")
