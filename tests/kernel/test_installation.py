"""Each way to install builds the kernel, and without a compiler the package still works."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("setuptools", minversion="77")
pytest.importorskip("pip")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

REPOSITORY = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
BUILDS = ["baseline", "avx2"] if platform.machine() == "x86_64" else ["baseline"]

# Reads a clip twice, so that a warning could come twice, and prints the kernel that did it.
PROGRAM = """
import sys, tempfile
import numpy as np
import wdsaudio

assert wdsaudio.__file__.startswith(sys.argv[1])
audio = np.arange(-9000, 9000, dtype=np.int16)
with tempfile.TemporaryDirectory() as folder:
    wdsaudio.pack([{"id": "a", "audio": audio, "sample_rate": 16000}], folder + "/shards")
    for _ in range(2):
        assert (np.asarray(wdsaudio.Dataset(folder + "/shards")[0]["audio"]) == audio / 32768).all()
print(wdsaudio._kernel.describe())
"""


def run(*command, cwd, **variables):
    kept = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "WDSAUDIO_KERNEL")
    }
    variables = {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=kept | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def use(site, program=PROGRAM, **variables):
    return run(sys.executable, "-c", program, site, cwd=site, PYTHONPATH=site, **variables)


def describe(site, **variables):
    return use(site, "from wdsaudio import _kernel; print(_kernel.describe())", **variables)


def copy_sources(folder):
    shutil.copytree(
        REPOSITORY / "wdsaudio", folder / "wdsaudio", ignore=shutil.ignore_patterns("*.so", "__pycache__")
    )
    for name in "pyproject.toml", "setup.py", "MANIFEST.in", "README.md":
        shutil.copy(REPOSITORY / name, folder)
    return folder


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    """It does not optimise, which is quick, and it fails on a warning."""
    script = tmp_path_factory.mktemp("compiler") / "quick-cc"
    script.write_text('#!/bin/sh\nexec cc "$@" -O0 -Wall -Wextra -Wno-missing-field-initializers -Werror\n')
    script.chmod(0o755)
    return script


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, compiler):
    """Built from the sdist, which must therefore hold every source."""
    folder = copy_sources(tmp_path_factory.mktemp("sources"))
    run(sys.executable, "-c", "from setuptools import build_meta; build_meta.build_sdist('dist')", cwd=folder)
    (sdist,) = folder.glob("dist/*.tar.gz")
    run(*PIP, "wheel", *OFFLINE, sdist, cwd=sdist.parent, CC=compiler)
    (wheel,) = folder.glob("dist/*.whl")
    return wheel


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, wheel, cwd=site)
    return site


def test_one_wheel_serves_every_python_and_has_all_files(wheel, site):
    assert "-cp311-abi3-" in wheel.name
    expected = [f"_kernel/_{name}.abi3.so" for name in BUILDS] + ["py.typed"]
    expected += [f"_inspection/page/{name}" for name in ("report.html", "report.css", "player.js")]
    assert [name for name in expected if not (site / "wdsaudio" / name).exists()] == []
    done = use(site)
    assert done.stdout.startswith("C kernel with")
    assert "kernel" not in done.stderr


def test_a_variable_chooses_the_kernel(site):
    assert describe(site, WDSAUDIO_KERNEL="Baseline").stdout.split()[-1] in ("SSE2", "NEON", "vectors")
    done = describe(site, WDSAUDIO_KERNEL="python")
    assert (done.stdout, done.stderr) == ("no C kernel, because WDSAUDIO_KERNEL=python\n", "")
    with pytest.raises(AssertionError, match=r"WDSAUDIO_KERNEL.*baseline"):
        describe(site, WDSAUDIO_KERNEL="fastest")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_url_builds_the_kernel(tmp_path, compiler):
    folder, site = copy_sources(tmp_path / "repository"), tmp_path / "site"
    shutil.copy(REPOSITORY / ".gitignore", folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init"], ["add", "."], [*author, "commit", "-m", "Copy the sources"]:
        run("git", *command, cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    url = f"git+{folder.as_uri()}"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, url, cwd=tmp_path, CC=compiler)
    assert describe(site).stdout.startswith("C kernel with")


def test_without_a_compiler_python_serves_and_says_so_once(tmp_path):
    folder, site = copy_sources(tmp_path / "sources"), tmp_path / "site"
    run(
        *PIP,
        "install",
        *OFFLINE,
        "--no-compile",
        "--target",
        site,
        folder,
        cwd=tmp_path,
        CC=tmp_path / "none",
    )
    done = use(site)
    assert done.stdout == "no C kernel, because it was not built\n"
    assert done.stderr.count("without its C kernel") == 1
    assert "Install a C compiler" in done.stderr


def test_the_baseline_serves_without_the_avx2_build(site, tmp_path):
    shutil.copytree(site / "wdsaudio", tmp_path / "wdsaudio", ignore=shutil.ignore_patterns("_avx2.*"))
    done = describe(tmp_path)
    assert done.stdout.startswith("C kernel with")
    assert not done.stdout.startswith("C kernel with AVX2")
    assert done.stderr == ""


def test_a_build_that_does_not_load_says_why(site, tmp_path):
    shutil.copytree(site / "wdsaudio", tmp_path / "wdsaudio")
    (tmp_path / "wdsaudio/_kernel/_baseline.abi3.so").write_bytes(b"for another machine")
    done = describe(tmp_path)
    assert done.stdout.startswith("no C kernel, because it does not load (")
    assert "compiler" not in done.stderr


def test_python_started_in_a_clone_is_told_how_to_build_the_kernel_there(tmp_path, compiler):
    clone = copy_sources(tmp_path / "clone")
    advice = describe(clone).stderr
    assert f"imported the source folder {clone}" in advice
    assert "pip install -e ." in advice
    run(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", "-e", ".", cwd=clone, CC=compiler)
    done = describe(clone)
    assert (done.stdout.startswith("C kernel with"), done.stderr) == (True, "")


def test_free_threaded_python_is_not_asked_for_the_stable_abi():
    """It has none, and both its headers and setuptools refuse the request."""
    program = """
import setuptools, sysconfig
sysconfig.get_config_vars()["Py_GIL_DISABLED"] = 1
setuptools.setup = lambda ext_modules, options, **_: print(options, [vars(each) for each in ext_modules])
import setup
"""
    settings = run(sys.executable, "-B", "-c", program, cwd=REPOSITORY).stdout
    assert settings.startswith("{} ")
    assert settings.count("'py_limited_api': False") == len(BUILDS)
    assert "Py_LIMITED_API" not in settings
