"""The command line's entry point. Commands import what is heavy inside their functions."""

import logging
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .. import __version__, _kernel
from .._base.errors import Error
from .._base.wording import command_line_words
from .annotate import annotate
from .bench import bench
from .export import export
from .index import index
from .info import info
from .measure import measure
from .merge import merge
from .pack import pack
from .report import report
from .seek_tables import add_seek_tables
from .terminal import WarningPrinter, say
from .verify import verify


class _Commands(TyperGroup):
    """Turns what a user can cause into a message and an exit status."""

    def invoke(self, ctx: Any) -> Any:
        logger, printer = logging.getLogger("wdsaudio"), WarningPrinter()
        logger.addHandler(printer)
        try:
            with command_line_words():
                return super().invoke(ctx)
        except Error as error:
            say(f"Error: {error}", stderr=True)
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            say("Interrupted.", stderr=True)
            raise typer.Exit(130) from None
        finally:
            logger.removeHandler(printer)


app = typer.Typer(
    cls=_Commands,
    help="Pack audio into WebDataset shards, look into them, and edit them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Paths and labels hold square brackets.
)
EXAMPLES: dict[Callable[..., None], str] = {
    pack: "wdsaudio pack train.csv shards/ --root wavs/",
    merge: "wdsaudio merge shards/",
    index: "wdsaudio index 'tars/train-{000000..000099}.tar' indexed/",
    annotate: "wdsaudio annotate shards/ scores.csv",
    measure: "wdsaudio measure shards/",
    export: "wdsaudio export shards/ files/ --where label=dog",
    add_seek_tables: "wdsaudio add-seek-tables shards/",
    info: "wdsaudio info shards/",
    verify: "wdsaudio verify train/ --against test/",
    report: "wdsaudio report shards/ -o report.html",
    bench: "wdsaudio bench shards/ --batch-size 32 --seconds 3",
}
for command, example in EXAMPLES.items():
    # Given no summary, the list of commands would cut each after a few words. "\b" keeps the example's lines.
    summary = " ".join(str(command.__doc__).split("\n\n")[0].split())
    app.command(short_help=summary, epilog=f"\b\nExample:\n  {example}")(command)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"wdsaudio {__version__} ({_kernel.describe()})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, help="Print the version, and which kernel is in use."
        ),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    app(arguments, prog_name="wdsaudio")
