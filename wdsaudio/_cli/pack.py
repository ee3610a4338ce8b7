"""`wdsaudio pack`."""

from typing import Annotated, Any

import typer

from .._base.errors import DataError, NotFoundError, SettingsError
from .choosing import Where, chosen
from .options import StorageOptions, parse_storage_options
from .terminal import printing, say


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def pack(
    manifest: Annotated[
        str, typer.Argument(metavar="MANIFEST", help="A file, URL or folder that lists clips, or a dataset.")
    ],
    out: Annotated[str | None, typer.Argument(metavar="OUT", help="The folder or URL to write to.")] = None,
    root: Annotated[str | None, _option("DIR", "Where relative audio paths start.")] = None,
    format: Annotated[str | None, _option("NAME", "The manifest's format, if it is not recognised.")] = None,
    header: Annotated[str | None, _option("NAME,...", "The columns of a list that has no header.")] = None,
    separator: Annotated[str | None, _option("CHARACTER|tab|blanks", "What parts the columns.")] = None,
    audio_path: Annotated[
        str | None, _option("PATTERN", "The path, from a row's columns: 'wavs/{id}.wav', '**/{id}.flac'.")
    ] = None,
    records: Annotated[str | None, _option("KEY.KEY", "Where a JSON document keeps its rows.")] = None,
    rename: Annotated[
        list[str] | None, _option("OLD=NEW,...", "Give columns other names, and so other parts.")
    ] = None,
    join: Annotated[
        list[str] | None, _option("TABLE", "Add a table's columns, by id. May be repeated.")
    ] = None,
    encoding: Annotated[str | None, _option("NAME", "The text's encoding.  [default: UTF-8]")] = None,
    audio_column: Annotated[str | None, _option("NAME,...|none", "The columns that hold audio.")] = None,
    label_column: Annotated[str | None, _option("NAME", "The column that holds the label.")] = None,
    label_type: Annotated[
        str | None, _option("class|classes|number|text", "What the label is, if not as inferred.")
    ] = None,
    labels: Annotated[str | None, _option("NAME,...", "Class names in the order of their ids.")] = None,
    labels_from: Annotated[str | None, _option("DATASET", "Take the class ids of a packed dataset.")] = None,
    shard_size: Annotated[str | None, _option("SIZE", "Bytes a shard.  [default: 256MB]")] = None,
    shard_clips: Annotated[int | None, _option("N", "Clips a shard, in place of a size.")] = None,
    codec: Annotated[str, _option("keep|flac|wav|opus", "How to store the audio.")] = "keep",
    sample_rate: Annotated[int | None, _option("HZ", "Resample the audio to this rate.")] = None,
    seed: Annotated[int, _option("N", "Chooses the order of the clips.")] = 0,
    shuffle: Annotated[bool, typer.Option(help="Shuffle the clips, or keep the manifest's order.")] = True,
    group_by: Annotated[str | None, _option("COLUMN", "Store clips with the same value together.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the manifest is read, and write nothing.")
    ] = False,
    on_error: Annotated[str, _option("raise|skip", "Stop at a bad row, or list it and go on.")] = "raise",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the dataset in OUT.")] = False,
    append: Annotated[bool, typer.Option("--append", help="Add to the dataset in OUT.")] = False,
    part: Annotated[str | None, _option("I/N", "Pack part I (from 0) of N, for `wdsaudio merge`.")] = None,
    num_workers: Annotated[int | None, _option("N", "Threads that decode.  [default: all cores]")] = None,
    where: Where = None,
    storage_options: StorageOptions = None,
) -> None:
    """Check every clip of a manifest and write WebDataset shards with their index.

    If a pack is interrupted, the same command goes on from its finished shards.
    """
    from .._editing import packer
    from .._ingest.packing import preview

    options = parse_storage_options(storage_options)
    try:
        source = chosen([manifest], where, options) if where else manifest
    except (DataError, NotFoundError) as error:
        raise SettingsError(
            f"--where chooses from a packed dataset, so pack a manifest first. {error}"
        ) from None
    with printing(preview.logger):
        summary = packer.pack(
            source,
            out,
            root=root,
            format=format,
            header=header,
            separator=separator,
            audio_path=audio_path,
            records=records,
            rename=",".join(rename) if rename else None,
            join=join,
            encoding=encoding,
            audio_column=audio_column,
            label_column=label_column,
            label_type=label_type,
            labels=labels,
            labels_from=labels_from,
            shard_size=_with_unit(shard_size),
            shard_clips=shard_clips,
            codec=codec,
            sample_rate=sample_rate,
            seed=seed,
            shuffle=shuffle,
            group_by=group_by,
            dry_run=dry_run,
            on_error=on_error,
            overwrite=overwrite,
            append=append,
            part=part,
            num_workers=num_workers,
            storage_options=options,
        )
    if not dry_run:
        say(str(summary))


def _with_unit(size: str | None) -> str | None:
    if size and size.isdecimal() and len(size) < 5:
        raise SettingsError(f"--shard-size {size} would be {size} bytes. Add a unit, as in {size}MB.")
    return size
