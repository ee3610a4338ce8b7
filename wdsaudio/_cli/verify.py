"""`wdsaudio verify`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from .._base.errors import DataError
from .._base.escaping import printable
from .._base.progress import progress_bar
from .info import Sources
from .options import StorageOptions, parse_storage_options
from .terminal import say


def verify(
    sources: Sources,
    decode: Annotated[bool, typer.Option("--decode", help="Also decode every clip.")] = False,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE", help="Also list clips whose audio is in this dataset. May be repeated."
        ),
    ] = None,
    storage_options: StorageOptions = None,
) -> None:
    """Check every checksum, and list all damage by shard and key. Exits with 1 if there is any."""
    from .._dataset.sources import open_indexes
    from .._inspection import find_damage, find_overlap

    options = parse_storage_options(storage_options)
    indexes = open_indexes(sources, options)
    others = open_indexes(against, options) if against else []
    with progress_bar() as show:
        faults = _print_all(find_damage(indexes, decode=decode, progress=show))
        shared = _print_all(find_overlap(indexes, others, progress=show)) if others else 0
    found = {"Faults": faults, "Clips whose audio is in both datasets": shared}
    if faults or shared:
        raise DataError(" ".join(f"{what}: {count:,}." for what, count in found.items() if count))
    say(
        f"OK: {sum(index.clips for index in indexes):,} clips match their checksums"
        f"{' and decode' if decode else ''}.{' No audio is in both datasets.' if others else ''}"
    )


def _print_all(lines: Iterable[str]) -> int:
    count = 0
    for line in lines:
        say(printable(line))
        count += 1
    return count
