"""`wdsaudio pack`."""

import inspect
import shlex
from typing import Annotated, Any

import typer

from .._base.errors import DataError, ManifestError, NotFoundError, SettingsError
from .._base.wording import option
from .._ingest.manifests import FORMATS, AmbiguityError
from .._storage import redact
from .choosing import Where, chosen
from .options import StorageOptions, parse_storage_options
from .terminal import printing, say


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


# The options that describe a list, which `annotate` and `index` take too. A list shows one that comes twice.
Given = list[str] | None
Format = Annotated[
    Given, _option("NAME", f"The list's format, if it is not recognised: {', '.join(FORMATS)}.")
]
Header = Annotated[Given, _option("NAME,...", "The columns of a list that has no header.")]
Separator = Annotated[Given, _option("CHARACTER|tab|blanks", "What parts the columns.")]
Records = Annotated[Given, _option("KEY.KEY", "Where a JSON document keeps its rows.")]
Rename = Annotated[Given, _option("OLD=NEW,...", "Give columns other names, and so other roles.")]
Join = Annotated[Given, _option("TABLE", "Add a table's columns, by id. May be repeated.")]
Encoding = Annotated[Given, _option("NAME", "The text's encoding.  [default: UTF-8]")]


def described(**given: Given) -> dict[str, Any]:
    """The arguments for the describing options that were given."""
    for name, values in given.items():
        if values and values[1:] and name not in ("rename", "join"):
            raise SettingsError(
                f"{option(name)} is given {len(values)} times, and only one can hold. Keep one."
            )
    return {name: values if name == "join" else ",".join(values) for name, values in given.items() if values}


def pack(
    manifest: Annotated[
        str, typer.Argument(metavar="MANIFEST", help="A list, folder, archive, pattern or URL, or a dataset.")
    ],
    out: Annotated[str | None, typer.Argument(metavar="OUT", help="The folder or URL to write to.")] = None,
    root: Annotated[Given, _option("FOLDER", "Where relative paths start: a folder, archive or URL.")] = None,
    format: Format = None,
    header: Header = None,
    separator: Separator = None,
    audio_path: Annotated[
        Given, _option("PATTERN", "The path, from a row's columns: 'wavs/{id}.wav', '**/{id}.flac'.")
    ] = None,
    records: Records = None,
    rename: Rename = None,
    join: Join = None,
    encoding: Encoding = None,
    audio_column: Annotated[Given, _option("NAME,...|none", "The columns or fields that hold audio.")] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Store a further audio field that a clip lacks as absent.")
    ] = False,
    label_column: Annotated[Given, _option("NAME", "The column that holds the label.")] = None,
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
    scratch_size: Annotated[
        str | None, _option("SIZE", "The most audio that waits in the temporary folder.  [default: 1GB]")
    ] = None,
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
    arguments = described(
        root=root,
        format=format,
        header=header,
        separator=separator,
        audio_path=audio_path,
        records=records,
        rename=rename,
        join=join,
        encoding=encoding,
        audio_column=audio_column,
        label_column=label_column,
    ) | {
        "allow_missing": allow_missing,
        "label_type": label_type,
        "labels": labels,
        "labels_from": labels_from,
        "shard_size": _with_unit("shard_size", shard_size),
        "scratch_size": _with_unit("scratch_size", scratch_size),
        "shard_clips": shard_clips,
        "codec": codec,
        "sample_rate": sample_rate,
        "seed": seed,
        "shuffle": shuffle,
        "group_by": group_by,
        "dry_run": dry_run,
        "on_error": on_error,
        "overwrite": overwrite,
        "append": append,
        "part": part,
        "num_workers": num_workers,
    }
    defaults = {name: each.default for name, each in inspect.signature(packer.pack).parameters.items()}
    given: dict[str, Any] = {
        name: value for name, value in arguments.items() if value not in (None, defaults[name])
    }
    try:
        with printing(preview.logger):
            summary = packer.pack(source, out, storage_options=options, **given)
    except AmbiguityError as error:
        given |= {"storage_option": [f"{name}=..." for name in options or ()]}  # Their values may be secret.
        lines = [error.fault]
        for condition, changes in error.readings.items():
            lines += [f"{condition}:", f"  {_command(out, **{'manifest': manifest} | given | dict(changes))}"]
        raise ManifestError("\n".join(lines)) from None
    if not dry_run:
        say(str(summary))


def _command(out: str | None, manifest: str, **options: Any) -> str:
    """A line to paste."""
    words = ["wdsaudio pack", *(shlex.quote(redact(place)) for place in (manifest, out) if place)]
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            words.append(option(name, redact(value) if isinstance(value, str) else value))
    return " ".join(words)


def _with_unit(name: str, size: str | None) -> str | None:
    if size and size.isdecimal() and len(size) < 5:
        raise SettingsError(f"{option(name, size)} would be {size} bytes. Add a unit, as in {size}MB.")
    return size
