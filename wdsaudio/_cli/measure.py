"""`wdsaudio measure`."""

from typing import Annotated

import typer

from .annotate import OneDataset
from .options import StorageOptions, parse_storage_options
from .terminal import say


def measure(
    dataset: OneDataset,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Measure anew, and replace columns of these names.")
    ] = False,
    part: Annotated[str | None, typer.Option(metavar="I/N", help="Measure part I (from 0) of N.")] = None,
    num_workers: Annotated[
        int | None, typer.Option(metavar="N", help="Threads. By default one a core.")
    ] = None,
    storage_options: StorageOptions = None,
) -> None:
    """Store each clip's loudness, peak, bandwidth and active stretches as columns. The tars do not change."""
    from .._computing import measuring

    options = parse_storage_options(storage_options)
    summary = measuring.measure(
        dataset, overwrite=overwrite, part=part, num_workers=num_workers, storage_options=options
    )
    say(str(summary))
