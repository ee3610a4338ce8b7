"""`wdsaudio info`."""

import json
from typing import Annotated

import typer

from .options import StorageOptions, parse_storage_options
from .terminal import say

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="A dataset's folder, index.json or URL, or a brace pattern."),
]


def info(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    storage_options: StorageOptions = None,
) -> None:
    """Count a dataset's clips, hours, rates and labels, without reading its audio."""
    from .._dataset.sources import open_indexes
    from .._inspection import describe, info_text

    document = describe(open_indexes(sources, parse_storage_options(storage_options)))
    say(json.dumps(document, indent=2) if as_json else info_text(document))
