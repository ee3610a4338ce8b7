"""`--help` explains each command in whole sentences, and its example is a line that the command takes."""

import re
import shlex

import pytest
import typer.main
from typer.testing import CliRunner

from wdsaudio._cli.app import app
from wdsaudio._ingest.manifests import FORMATS

COMMANDS = typer.main.get_command(app).commands


def test_the_list_of_commands_cuts_no_summary():
    listing = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    for command in COMMANDS.values():
        assert " ".join(command.help.split("\n\n")[0].split()) in listing


@pytest.mark.parametrize("name", ["pack", "index", "annotate"])
def test_the_formats_are_named(name):
    said = re.sub(r"-\n +", "-", CliRunner().invoke(app, [name, "--help"]).output)
    assert set(FORMATS) <= set(re.findall(r"[\w-]+", said))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_example_parses(name):
    example = CliRunner().invoke(app, [name, "--help"]).output.split("Example:")[1]
    program, command, *arguments = shlex.split(example)
    assert (program, command) == ("wdsaudio", name)
    assert any(COMMANDS[name].make_context(name, arguments).params.values())
