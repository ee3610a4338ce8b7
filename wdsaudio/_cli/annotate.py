"""`wdsaudio annotate`."""

from typing import Annotated

import typer

from .options import StorageOptions, parse_storage_options
from .terminal import say

OneDataset = Annotated[
    str, typer.Argument(metavar="DATASET", help="The dataset's folder, index.json or URL.")
]


def annotate(
    dataset: OneDataset,
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE", help="A CSV, TSV, JSON or Parquet file with the column 'key', or RTTM."
        ),
    ],
    storage_options: StorageOptions = None,
) -> None:
    """Add columns to a dataset, or correct their values, by key. The tars do not change."""
    from .._editing import annotating

    say(str(annotating.annotate(dataset, table, storage_options=parse_storage_options(storage_options))))
