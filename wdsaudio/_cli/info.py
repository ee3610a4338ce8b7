"""`wdsaudio info`."""

import json
from typing import Annotated

import typer

from .choosing import Where, chosen
from .options import StorageOptions, parse_storage_options
from .terminal import say

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE", help="A dataset's folder, index.json or URL, or a brace pattern."),
]
By = Annotated[
    str | None,
    typer.Option(
        "--by", metavar="COLUMN", help="Also count the clips and hours of each value in this column."
    ),
]


def info(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    where: Where = None,
    by: By = None,
    storage_options: StorageOptions = None,
) -> None:
    """Count a dataset's clips, hours, rates and labels, without reading its audio."""
    from .._inspection import describe, info_text

    document = describe(chosen(sources, where, parse_storage_options(storage_options)), by)
    say(json.dumps(document, indent=2) if as_json else info_text(document))
