"""The tutorial, typed into one shell as a reader would, prints what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doc_examples import REPOSITORY, code_blocks

PAGE = "docs/tutorial.md"
LOSS = re.compile(r"(?<=loss )[0-9.]+")
BETWEEN = "=== next command ===\n"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tutorial is written for Linux")


def shown():
    """Each command, with the output that the page gives for it."""
    session = "".join(code_blocks(PAGE, language="console"))
    return [tuple(part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", session)[1:]]


def follow(folder):
    """What each command prints."""
    for script in code_blocks(PAGE):
        if script.startswith("# "):  # The others are cells of a notebook, which has a test of its own.
            (folder / script.split()[1]).write_text(script)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(REPOSITORY),
        "CUDA_VISIBLE_DEVICES": "",
    }
    shell = subprocess.run(
        ["bash", "-ec", "".join(f"{command}\necho {BETWEEN}" for command, _ in shown())],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout
    return shell.stdout.replace(str(folder.resolve()), "/home/you/tutorial").split(BETWEEN)[:-1]


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    return follow(tmp_path_factory.mktemp("tutorial"))


def test_each_command_prints_what_the_page_shows(printed):
    for (command, expected), found in zip(shown(), printed, strict=True):
        assert LOSS.sub("", found) == LOSS.sub("", expected), command
        losses = [list(map(float, LOSS.findall(text))) for text in (found, expected)]
        assert losses[0] == pytest.approx(losses[1], abs=0.005), command


def test_the_resumed_run_is_the_rest_of_the_unbroken_one(printed):
    runs = [text for (command, _), text in zip(shown(), printed, strict=True) if "torchrun" in command]
    unbroken, stopped, resumed, _ = (run.splitlines() for run in runs)
    assert stopped[:-1] + resumed[1:] == unbroken
