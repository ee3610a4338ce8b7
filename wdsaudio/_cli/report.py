"""`wdsaudio report`."""

from typing import Annotated

import typer

from .._base.errors import SettingsError
from .._base.progress import progress_bar
from .choosing import Where, chosen
from .info import By, Sources
from .options import StorageOptions, parse_storage_options
from .terminal import say


def report(
    sources: Sources,
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="FILE", help="The .html file or URL to write.")
    ] = "report.html",
    where: Where = None,
    by: By = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write one self-contained HTML page: plots, suspect clips, and samples to listen to."""
    from .._inspection import write_report
    from .._storage import open_store, split

    options = parse_storage_options(storage_options)
    folder, name = split(out)
    if not name.lower().endswith((".html", ".htm")):  # So that a slip cannot replace a shard or an index.
        raise SettingsError(f"--out must name an .html file; got {name!r}.")
    store = open_store(folder, options)
    with progress_bar() as show:
        write_report(chosen(sources, where, options), store, name, by=by, progress=show)
    say(f"Wrote {store.locate(name)}")
