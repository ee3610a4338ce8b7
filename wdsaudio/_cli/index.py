"""`wdsaudio index`."""

from typing import Annotated

import typer

from .options import StorageOptions, parse_storage_options
from .pack import Encoding, Format, Header, Join, Records, Rename, Separator, _option, described
from .terminal import say


def index(
    shards: Annotated[
        list[str], typer.Argument(metavar="SHARDS", help="Tars: paths, URLs or 'shard-{000..099}.tar'.")
    ],
    out: Annotated[str, typer.Argument(metavar="OUT", help="The folder or URL to write the index to.")],
    manifest: Annotated[
        list[str] | None,
        _option("FILE", "A table that chooses and describes the members; a pattern, or repeated."),
    ] = None,
    format: Format = None,
    header: Header = None,
    separator: Separator = None,
    records: Records = None,
    rename: Rename = None,
    join: Join = None,
    encoding: Encoding = None,
    audio_column: Annotated[str | None, _option("NAME", "The main audio, if samples have several.")] = None,
    label_column: Annotated[
        str | None, _option("NAME", "The field or extension that holds the label.")
    ] = None,
    label_type: Annotated[
        str | None, _option("class|classes|number|text", "What the label is, if not as inferred.")
    ] = None,
    labels: Annotated[str | None, _option("NAME,...", "Class names in the order of their ids.")] = None,
    on_error: Annotated[str, _option("raise|skip", "Stop at a bad sample, or list it and go on.")] = "raise",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the index in OUT.")] = False,
    part: Annotated[str | None, _option("I/N", "Read part I (from 0) of N, for `wdsaudio merge`.")] = None,
    num_workers: Annotated[int | None, _option("N", "Threads that decode.  [default: all cores]")] = None,
    storage_options: StorageOptions = None,
) -> None:
    """Make existing tars a dataset. Writes only an index, and leaves the tars as they are."""
    from .._ingest import foreign

    summary = foreign.index(
        shards,
        out,
        manifest="none" if manifest == ["none"] else manifest or None,
        audio_column=audio_column,
        label_column=label_column,
        label_type=label_type,
        labels=labels,
        on_error=on_error,
        overwrite=overwrite,
        part=part,
        num_workers=num_workers,
        storage_options=parse_storage_options(storage_options),
        **described(
            format=format,
            header=header,
            separator=separator,
            records=records,
            rename=rename,
            join=join,
            encoding=encoding,
        ),
    )
    say(str(summary))
