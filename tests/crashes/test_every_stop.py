"""Wherever a command is stopped, the old or the new dataset opens whole, and a rerun finishes the work."""

import importlib
import itertools
import pkgutil
import shutil
from functools import partial

import pytest

import wdsaudio
from tests.crashes import operations
from tests.crashes.stopping import stopped
from tests.packing.helpers import snapshot
from wdsaudio._ingest.packing.publishing import LOCK_NAME

OPERATIONS = [
    operation
    for module in pkgutil.iter_modules(operations.__path__, f"{operations.__name__}.")
    for operation in importlib.import_module(module.name).OPERATIONS
]


def everything(folder):
    """But for the empty file that a killed command had locked, which is in nobody's way."""
    files = {name: data for name, data in snapshot(folder).items() if not name.endswith(LOCK_NAME)}
    return files, sorted(path.relative_to(folder) for path in folder.rglob("*") if path.name != LOCK_NAME)


@pytest.mark.parametrize("how", ["kill", "full disk"])
@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_a_stop_at_any_file_operation_loses_nothing(operation, how, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    source, before, out = tmp_path / "source", tmp_path / "before", tmp_path / "out"
    source.mkdir()
    operation.prepare(before, source)
    run = partial(operation.run, out, source)

    def reset():
        shutil.rmtree(out, ignore_errors=True)
        if before.exists():
            shutil.copytree(before, out)

    reset()
    old = operation.state(out)
    run()
    new, finished = operation.state(out), everything(out)

    for point in itertools.count():
        reset()
        if not stopped(run, out, point, how):
            break
        found = operation.state(out)
        assert found in (old, new), point
        if everything(out) != finished:
            try:
                run()
            except wdsaudio.SettingsError as error:  # Only the tidying was left, and that it has done.
                assert (found, "already holds" in str(error)) == (new, True), point
        assert everything(out) == finished, point
    assert point > 4
