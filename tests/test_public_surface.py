import subprocess
import sys
from importlib.metadata import version

import wdsaudio


def test_the_public_names_are_these():
    errors = ["DataError", "Error", "ManifestError", "NotFoundError", "SettingsError", "StateError"]
    errors += ["StorageError", "WorkerError"]
    others = ["Collate", "Dataset", "Decode", "Field", "Loader", "index", "merge", "pack", "transforms"]
    others += ["annotate", "compute", "export", "gather", "measure", "Mix"]
    others += ["Groups", "Packed", "Partner", "Sequences", "Stems", "Views", "Within"]
    assert sorted(wdsaudio.__all__) == sorted(errors + others)
    assert all(issubclass(getattr(wdsaudio, name), wdsaudio.Error) for name in errors)
    assert all(getattr(wdsaudio, name) for name in others)


def test_the_command_prints_the_version():
    printed = subprocess.check_output([sys.executable, "-m", "wdsaudio", "--version"], text=True)
    assert printed.startswith(f"wdsaudio {version('wdsaudio')} (") and "C kernel" in printed
