"""`wdsaudio annotate`."""

from typing import Annotated

import typer

from .options import StorageOptions, parse_storage_options
from .pack import Encoding, Format, Header, Join, Records, Rename, Separator, described
from .terminal import say

OneDataset = Annotated[
    str, typer.Argument(metavar="DATASET", help="The dataset's folder, index.json or URL.")
]


def annotate(
    dataset: OneDataset,
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="A table with keys, ids or file names; or timed annotations, as a file or folder.",
        ),
    ],
    format: Format = None,
    header: Header = None,
    separator: Separator = None,
    records: Records = None,
    rename: Rename = None,
    join: Join = None,
    encoding: Encoding = None,
    storage_options: StorageOptions = None,
) -> None:
    """Add columns to a dataset, or correct their values, by key. The tars do not change."""
    from .._editing import annotating

    options = described(
        format=format,
        header=header,
        separator=separator,
        records=records,
        rename=rename,
        join=join,
        encoding=encoding,
    )
    say(
        str(
            annotating.annotate(
                dataset, table, storage_options=parse_storage_options(storage_options), **options
            )
        )
    )
